//! The messages for a Plan that is not well formed.

use hcclang_ir::{Evidence, Fault, FaultCode, Plan, Rank, counted, limits};

use super::steps::fraction;
use crate::events::LocatedStep;
use crate::violation::{FormViolation, PlacedPiece};
use crate::vocabulary::Vocabulary;

/// What breaks the rule.
#[derive(Clone, Copy)]
pub enum Culprit<'a> {
    Header,
    Rank(Rank),
    Step(LocatedStep<'a>),
}

pub fn fault(
    plan: &Plan,
    vocabulary: Option<&dyn Vocabulary>,
    violation: FormViolation,
    culprit: Culprit,
) -> Fault {
    let (code, title) = heading(violation);
    let (fault, detail) = (Fault::new(code, title), detail(plan, violation));
    let (fault, rank) = match culprit {
        Culprit::Header => return fault.note(detail),
        Culprit::Rank(rank) => (fault.note(format!("rank {rank} {detail}")), rank),
        Culprit::Step(step) => {
            let label = match vocabulary {
                Some(vocabulary) => step.label_in(vocabulary, ""),
                None => step.label(plan, &detail),
            };
            (fault.label(label), step.rank)
        }
    };
    add_evidence(fault, plan, rank, violation)
}

/// The code and the title.
pub fn heading(violation: FormViolation) -> (FaultCode, &'static str) {
    use FaultCode as Code;
    use FormViolation::*;
    match violation {
        RankCount => (Code::InconsistentHeader, "the ranks do not match the collective"),
        GrainOutOfRange => (Code::InconsistentHeader, "the grain is out of range"),
        LengthsMismatch { .. } => (Code::InconsistentHeader, "the lengths do not match the count"),
        IndivisibleBlock { .. } => (Code::InconsistentHeader, "the grain does not divide a block"),
        NoQueue => (Code::MissingQueue, "a rank has no queue"),
        TooManyQueues { .. } => (Code::TooManyQueues, "a rank has too many queues"),
        SlotTooLarge { .. } => (Code::PlanTooLarge, "a slot is too large"),
        PeerOutOfRange(_) => (Code::InvalidPeer, "a peer is out of range"),
        NoSuchReadyFlag(_) => (Code::UnsupportedFlag, "there is no such ready flag"),
        PacingFlag(_) => (Code::UnsupportedFlag, "the target has no pacing flags"),
        DoneFlag => (Code::UnsupportedFlag, "the target has no done flags"),
        FlagOutOfRange { .. } => (Code::TooManyFlags, "the target has too few flags"),
        QueueNotOpened => (Code::UnbracketedQueue, "a queue does not open with a local wait"),
        QueueNotClosed => (Code::UnbracketedQueue, "a queue does not close with a local signal"),
        NoSource => (Code::InvalidTransfer, "a transfer has no source"),
        InvalidPiece(_) => (Code::InvalidTransfer, "a piece is not part of a block"),
        LengthOutOfRange(_) => (Code::InvalidTransfer, "a block length is out of range"),
        SelfOverlap(_) => (Code::OverlappingTransfer, "a source overlaps the destination"),
        Fold { .. } => (Code::UnsupportedTransfer, "the target has no such transfer"),
        AtomicUnsupported => (Code::UnsupportedTransfer, "the target has no atomic reductions"),
        AtomicShape => (Code::InvalidTransfer, "an atomic transfer is not a reduction"),
        BothEndsRemote { .. } => (Code::UnsupportedTransfer, "both ends of a transfer are remote"),
        UnknownBuffer(_) => (Code::UnknownBuffer, "a buffer does not exist"),
        UnsharedBuffer(_) => (Code::UnsharedBuffer, "a peer may not address this buffer"),
        OutOfBounds(..) => (Code::OutOfBounds, "a transfer runs out of its buffer"),
        TwoTenants(_) => (Code::MisplacedPiece, "a slot holds two tenants at once"),
        WrongFraction { .. } => (Code::MisplacedPiece, "data does not sit at its own fraction"),
        WrongLength { .. } => (Code::MisplacedPiece, "data sits in a block of another length"),
        TooDeepInSlot { .. } => (Code::MisplacedPiece, "a piece sits too deep in its slot"),
        SplitElement { .. } => (Code::SplitElement, "a reduction cuts an element"),
    }
}

/// A clause whose subject is the culprit.
fn detail(plan: &Plan, violation: FormViolation) -> String {
    use FormViolation::*;
    let (collective, grain, target) = (&plan.collective, plan.grain, plan.target.name);
    let fraction = |units| fraction(plan, units);
    let buffer = |PlacedPiece { place, .. }| format!("rank {}'s {}", place.rank, place.buffer);
    match violation {
        RankCount => {
            format!("the Plan has {}, for {collective}", counted(plan.ranks.len(), "rank"))
        }
        GrainOutOfRange => format!("it is {grain}, and must be from 1 to {}", limits::GRAIN),
        LengthsMismatch { count, longest, element_bytes } => format!(
            "they are for {}, with at most {longest} elements of {element_bytes} bytes in a block, and the count is {count}",
            plan.layout().map_or(collective, |layout| layout.collective())
        ),
        IndivisibleBlock { count, element_bytes } => {
            format!(
                "a block has {count} elements of {element_bytes} bytes, and the grain is {grain}"
            )
        }
        NoQueue => "needs at least queue 0, the caller's stream".to_owned(),
        TooManyQueues { queues, limit } => {
            format!("has {queues}, and target {target} allows {limit}")
        }
        SlotTooLarge { slot, shape } => format!(
            "has slot{slot} with {} of width {}",
            counted(shape.blocks, "block"),
            fraction(shape.width)
        ),
        PeerOutOfRange(flag) => {
            format!("names rank {}, but the ranks are 0 to {}", flag.peer, collective.ranks() - 1)
        }
        NoSuchReadyFlag(_) => {
            "names one that does not exist: each ordered pair of different ranks has one".to_owned()
        }
        PacingFlag(flag) => format!("uses {flag} on target {target}"),
        DoneFlag => format!("has one, but transfers block their queue on target {target}"),
        FlagOutOfRange { flag, limit } => {
            format!("uses {flag}, and target {target} has flags 0 to {}", limit - 1)
        }
        QueueNotOpened => format!("comes first, which target {target} does not allow"),
        QueueNotClosed => format!("comes last, which target {target} does not allow"),
        NoSource => "needs at least one".to_owned(),
        InvalidPiece(piece) => format!(
            "moves {}..{} of {}",
            fraction(piece.from),
            fraction(piece.to),
            counted(piece.blocks, "block")
        ),
        LengthOutOfRange(piece) => {
            format!("names length {}, of {}", piece.length, collective.lengths())
        }
        SelfOverlap(PlacedPiece { place, .. }) => {
            format!("reads and writes {} at different positions that overlap", place.buffer)
        }
        Fold { sources } => format!(
            "folds {sources} sources; target {target} only copies, or reduces into the destination"
        ),
        AtomicUnsupported => format!("is atomic, which target {target} does not allow"),
        AtomicShape => "must reduce one other place into its destination".to_owned(),
        BothEndsRemote { from, to } => format!("moves data from rank {from} to rank {to}"),
        UnknownBuffer(PlacedPiece { place, .. }) => {
            let hint = match collective.in_place() && place.buffer.side().is_some() {
                true => {
                    "; in place, a rank's one buffer goes by the name of its larger side, or by input"
                }
                false => "",
            };
            format!(
                "names {} of rank {}, which this Plan for {collective} does not have{hint}",
                place.buffer, place.rank
            )
        }
        UnsharedBuffer(PlacedPiece { place, .. }) => format!(
            "addresses {} of rank {}, which target {target} does not share",
            place.buffer, place.rank
        ),
        OutOfBounds(access @ PlacedPiece { place, piece }, shape) => format!(
            "needs {} of width {} from block {}, offset {} of {}, which has {} of width {}",
            counted(piece.blocks, "block"),
            fraction(piece.width()),
            place.at / shape.width.max(1),
            fraction(place.at % shape.width.max(1)),
            buffer(access),
            counted(shape.blocks, "block"),
            fraction(shape.width)
        ),
        TwoTenants(PlacedPiece { place, .. }) => {
            format!("has its piece at two offsets of {}", place.buffer)
        }
        WrongFraction { access, offset } => format!(
            "has piece {}..{} at {} of a block of {}, where it does not fit at every count",
            fraction(access.piece.from),
            fraction(access.piece.to),
            fraction(offset),
            buffer(access)
        ),
        WrongLength { access, block } => format!(
            "has a piece of length {} in {}[{block}], whose length is another",
            access.piece.length,
            buffer(access)
        ),
        TooDeepInSlot { access, offset } => format!(
            "has a piece that starts at {} at offset {} of {}",
            fraction(access.piece.from),
            fraction(offset),
            buffer(access)
        ),
        SplitElement { access, element_bytes } => format!(
            "does not keep to whole elements of {element_bytes} bytes in {}",
            buffer(access)
        ),
    }
}

fn add_evidence(fault: Fault, plan: &Plan, rank: Rank, violation: FormViolation) -> Fault {
    use FormViolation::*;
    match violation {
        TooManyQueues { queues, limit } => fault.limit(queues as u64, limit.into()).help(format!(
            "a saved Plan keeps its queues; compile its source for target {}",
            plan.target.name
        )),
        PeerOutOfRange(flag) | NoSuchReadyFlag(flag) | PacingFlag(flag) => {
            fault.evidence([Evidence::Flag { rank, flag }])
        }
        FlagOutOfRange { flag, limit } => fault
            .evidence([Evidence::Flag { rank, flag }])
            .limit(u64::from(flag.index) + 1, limit.into()),
        SelfOverlap(access)
        | TwoTenants(access)
        | UnknownBuffer(access)
        | UnsharedBuffer(access)
        | OutOfBounds(access, _)
        | WrongFraction { access, .. }
        | WrongLength { access, .. }
        | TooDeepInSlot { access, .. }
        | SplitElement { access, .. } => {
            let PlacedPiece { place, piece } = access;
            let units = place.at..place.at.saturating_add(piece.width());
            fault.evidence([Evidence::Memory { rank: place.rank, buffer: place.buffer, units }])
        }
        _ => fault,
    }
}
