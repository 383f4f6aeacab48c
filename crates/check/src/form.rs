//! Well-formedness: ranges, peers, fit and the Target's limits.
//!
//! Everything later in the proof, and every consumer of a proved Plan, may index without checking.

use hcclang_ir::{
    Action, Counts, Flag, FlagKind, Interrupt, Place, Plan, Rank, RankPlan, SlotKind, Symmetry,
    Transfer, limits,
};

use crate::error::CheckError;
use crate::events::LocatedStep;
use crate::messages::form::{self as messages, Culprit};
use crate::messages::steps::unit_bytes;
use crate::tally::{Site, Tally};
use crate::violation::{FormViolation, PlacedPiece};
use crate::vocabulary::Vocabulary;

fn require(holds: bool, violation: FormViolation) -> Result<(), FormViolation> {
    if holds { Ok(()) } else { Err(violation) }
}

pub fn check(
    plan: &Plan,
    vocabulary: Option<&dyn Vocabulary>,
    interrupt: &Interrupt,
) -> Result<(), CheckError> {
    check_representatives(plan, &Symmetry::none(plan.collective.ranks()), vocabulary, interrupt)
}

/// The same for a Plan that lists only the representatives of a symmetry.
pub fn check_representatives(
    plan: &Plan,
    symmetry: &Symmetry,
    vocabulary: Option<&dyn Vocabulary>,
    interrupt: &Interrupt,
) -> Result<(), CheckError> {
    let parts = || (0..).map(|orbit| symmetry.representative(orbit)).zip(&plan.ranks);
    let fault = |violation, culprit| messages::fault(plan, vocabulary, violation, culprit);
    let key = |violation, step| (messages::heading(violation).1, [Site::of(step), Site::Unknown]);
    if let Err(violation) = header(plan, symmetry) {
        return Err(CheckError::Faults(vec![fault(violation, Culprit::Header)]));
    }
    let mut tally = Tally::default();
    for (rank, part) in parts() {
        if let Err(violation) = resources(plan, part) {
            tally.add(key(violation, None), [rank], || fault(violation, Culprit::Rank(rank)));
        }
    }
    tally.finish()?;

    let mut tally = Tally::default();
    let mut size = 0_usize;
    for (rank, part) in parts() {
        for (queue, steps) in part.queues.iter().enumerate() {
            size += 2;
            for (index, step) in steps.iter().enumerate() {
                interrupt.poll()?;
                let here = LocatedStep { rank, queue, index, step };
                let cost = match &step.action {
                    Action::Transfer(moved) => transfer(plan, symmetry, rank, moved)
                        .map(|()| moved.piece.blocks as usize + 2),
                    Action::Signal(named) | Action::Wait(named) => {
                        flag(plan, rank, *named).map(|()| 1)
                    }
                    Action::Launch => Ok(1),
                };
                match cost.and_then(|cost| bracket(plan, here, steps.len()).map(|()| cost)) {
                    Ok(cost) => size += cost,
                    Err(violation) => tally.add(key(violation, Some(step)), [rank], || {
                        fault(violation, Culprit::Step(here))
                    }),
                }
            }
        }
    }
    tally.finish()?;
    if size > limits::STEPS { Err(CheckError::TooLarge) } else { Ok(()) }
}

fn header(plan: &Plan, symmetry: &Symmetry) -> Result<(), FormViolation> {
    require(plan.ranks.len() == symmetry.orbits() as usize, FormViolation::RankCount)?;
    require((1..=limits::GRAIN).contains(&plan.grain), FormViolation::GrainOutOfRange)?;
    match plan.counts {
        Counts::Exactly { count, element_bytes, layout: Some(ref layout) } => {
            let own = (layout.collective(), layout.longest(), layout.call().element_bytes);
            require(
                own == (&plan.collective, count, element_bytes),
                FormViolation::LengthsMismatch { count, longest: own.1, element_bytes: own.2 },
            )
        }
        Counts::Exactly { count, element_bytes, layout: None } => {
            let bytes = count
                .checked_mul(element_bytes)
                .filter(|&bytes| element_bytes > 0 && bytes <= limits::BUFFER_BYTES);
            require(
                bytes.is_some_and(|bytes| bytes.is_multiple_of(plan.grain)),
                FormViolation::IndivisibleBlock { count, element_bytes },
            )
        }
        _ => Ok(()),
    }
}

fn resources(plan: &Plan, part: &RankPlan) -> Result<(), FormViolation> {
    let queues = part.queues.len();
    require(queues > 0, FormViolation::NoQueue)?;
    if let Some(limit) = plan.target.queues {
        require(queues <= limit as usize, FormViolation::TooManyQueues { queues, limit })?;
    }
    let widest = if plan.counts == Counts::Any { plan.grain } else { limits::BUFFER_UNITS };
    for (slot, shape) in part.slots.iter().map(|slot| slot.shape).enumerate() {
        let fits = shape.width <= widest && shape.units() <= limits::BUFFER_UNITS;
        require(fits, FormViolation::SlotTooLarge { slot, shape })?;
    }
    Ok(())
}

fn flag(plan: &Plan, rank: Rank, flag: Flag) -> Result<(), FormViolation> {
    let Flag { peer, kind, index } = flag;
    require(peer < plan.collective.ranks(), FormViolation::PeerOutOfRange(flag))?;
    if kind == FlagKind::Ready {
        return require(peer != rank && index == 0, FormViolation::NoSuchReadyFlag(flag));
    }
    let limit = if peer == rank {
        plan.target.local_flags
    } else {
        crate::engine::plain_peer_flags(&plan.target)
    };
    let Some(limit) = limit else { return Ok(()) };
    require(kind == FlagKind::Plain, FormViolation::PacingFlag(flag))?;
    require(index < limit, FormViolation::FlagOutOfRange { flag, limit })
}

/// On some Targets, every queue but the first must start with a fork and end with a join.
fn bracket(
    plan: &Plan,
    LocatedStep { rank, queue, index, step }: LocatedStep,
    steps: usize,
) -> Result<(), FormViolation> {
    if queue == 0 || !plan.target.brackets_queues {
        return Ok(());
    }
    let opens = matches!(step.action, Action::Wait(flag) if flag.peer == rank);
    let closes = matches!(step.action, Action::Signal(flag) if flag.peer == rank);
    require(index > 0 || opens, FormViolation::QueueNotOpened)?;
    require(index + 1 < steps || closes, FormViolation::QueueNotClosed)
}

fn transfer(
    plan: &Plan,
    symmetry: &Symmetry,
    rank: Rank,
    transfer: &Transfer,
) -> Result<(), FormViolation> {
    let (piece, dst, target) = (transfer.piece, transfer.dst, &plan.target);
    let &last = transfer.sources.last().ok_or(FormViolation::NoSource)?;
    let any = plan.counts == Counts::Any;
    require(
        piece.from <= piece.to && piece.blocks > 0 && (!any || piece.to <= plan.grain),
        FormViolation::InvalidPiece(piece),
    )?;
    require(piece.length < plan.collective.lengths(), FormViolation::LengthOutOfRange(piece))?;
    let stride = place(plan, symmetry, rank, transfer, dst)?;
    for &src in transfer.sources.iter().filter(|&&src| src != dst) {
        place(plan, symmetry, rank, transfer, src)?;
        if (src.rank, src.buffer) == (dst.rank, dst.buffer) && piece.width() > 0 {
            let (blocks, offset) =
                (src.at.abs_diff(dst.at) / stride, src.at.abs_diff(dst.at) % stride);
            let overlaps = match u64::from(piece.blocks) {
                1 => src.at.abs_diff(dst.at) < piece.width(),
                all => {
                    (blocks < all && offset < piece.width())
                        || (blocks + 1 < all && stride - offset < piece.width())
                }
            };
            let access = PlacedPiece { place: dst, piece };
            require(!overlaps, FormViolation::SelfOverlap(access))?;
            require(!any || offset == 0, FormViolation::TwoTenants(access))?;
        }
    }
    if !target.folds {
        let sources = transfer.sources.len();
        let is_plain = sources == 1 || (sources == 2 && transfer.sources[0] == dst);
        require(is_plain, FormViolation::Fold { sources })?;
        require(
            last.rank == rank || dst.rank == rank,
            FormViolation::BothEndsRemote { from: last.rank, to: dst.rank },
        )?;
    }
    if transfer.atomic {
        require(target.has_atomics(), FormViolation::AtomicUnsupported)?;
        require(transfer.sources[..] == [dst, last] && last != dst, FormViolation::AtomicShape)?;
    }
    if let Some(index) = transfer.done {
        require(target.done_flags, FormViolation::DoneFlag)?;
        flag(plan, rank, Flag { peer: rank, kind: FlagKind::Plain, index })?;
    }
    Ok(())
}

/// Returns the width of the buffer's blocks.
fn place(
    plan: &Plan,
    symmetry: &Symmetry,
    rank: Rank,
    transfer: &Transfer,
    place: Place,
) -> Result<u64, FormViolation> {
    let (Place { rank: owner, buffer, at }, piece) = (place, transfer.piece);
    let access = PlacedPiece { place, piece };
    let orbit = symmetry.orbit_of(owner).ok_or(FormViolation::UnknownBuffer(access))?;
    let shape = plan.shape(orbit, buffer).ok_or(FormViolation::UnknownBuffer(access))?;
    let kind = buffer.slot_index().map(|slot| plan.ranks[orbit as usize].slots[slot].kind);
    if owner != rank {
        let shared = kind == Some(SlotKind::Scratch)
            || (plan.target.shares_user_buffers && kind != Some(SlotKind::OnChip));
        require(shared, FormViolation::UnsharedBuffer(access))?;
    }

    let (block, offset) = (at / shape.width.max(1), at % shape.width.max(1));
    let end = u128::from(at)
        + u128::from(piece.blocks - 1) * u128::from(shape.width)
        + u128::from(piece.width());
    let crosses_blocks = match plan.counts {
        Counts::Any => offset + piece.width() > shape.width,
        _ => piece.blocks > 1 && (piece.width() > shape.width || plan.layout().is_some()),
    };
    let beyond = end > shape.units().into()
        || (plan.counts == Counts::Any && block + u64::from(piece.blocks) > shape.blocks.into());
    require(!beyond && !crosses_blocks, FormViolation::OutOfBounds(access, shape))?;

    match (&plan.counts, buffer.side()) {
        (Counts::Any, Some(side)) => {
            require(offset == piece.from, FormViolation::WrongFraction { access, offset })?;
            let checked = if plan.collective.kind().is_varied() { piece.blocks } else { 0 };
            for block in (block as u32..).take(checked as usize) {
                let length = plan.collective.length_of(owner, side, block);
                require(length == piece.length, FormViolation::WrongLength { access, block })?;
            }
        }
        (Counts::Any, None) => {
            require(offset <= piece.from, FormViolation::TooDeepInSlot { access, offset })?
        }
        (&Counts::Exactly { element_bytes, .. }, _) if transfer.sources.len() > 1 => {
            let unit = unit_bytes(plan).unwrap_or(1);
            let whole =
                |units: u64| (u128::from(units) * unit).is_multiple_of(element_bytes.into());
            require(
                whole(at) && whole(piece.width()) && (piece.blocks == 1 || whole(shape.width)),
                FormViolation::SplitElement { access, element_bytes },
            )?;
        }
        _ => {}
    }
    Ok(shape.width)
}
