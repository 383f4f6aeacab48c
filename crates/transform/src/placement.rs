//! Converts Plans between in place and out of place.

use std::sync::Arc;

use hcclang_ir::{
    Action, BufferId, BufferShape, Collective, Flag, FlagKind, Piece, Place, Plan, Rank, RankPlan,
    Side, Slot, SlotKind, Source, Step, Transfer,
};

/// The same collective in place or out of place, if it has that form.
pub fn with_placement(collective: &Collective, in_place: bool) -> Option<Collective> {
    let root = collective.root().unwrap_or(0);
    Collective::new(collective.kind(), collective.ranks(), root, in_place).ok()
}

/// A copy of a Plan, with another collective and other steps.
pub fn with_ranks(plan: &Plan, collective: Collective, ranks: Vec<RankPlan>) -> Plan {
    let (&Plan { target, origin, grain, .. }, counts) = (plan, plan.counts.clone());
    Plan { name: plan.name.clone(), collective, target, origin, counts, grain, ranks }
}

/// Applies a change to each end of a transfer.
pub fn relocate(transfer: &mut Transfer, mut change: impl FnMut(Place) -> Place) {
    for place in std::iter::once(&mut transfer.dst).chain(&mut transfer.sources) {
        *place = change(*place);
    }
}

/// The block of a rank's input at which its output starts in place, and how many it covers.
pub fn covered_input(collective: &Collective, rank: Rank) -> (u32, u32) {
    let [inputs, outputs] = [Side::Input, Side::Output].map(|side| collective.blocks(rank, side));
    (if inputs > outputs { rank } else { 0 }, inputs.min(outputs))
}

/// Whether two steps in a row make `output = source op input`, for the input that the output covers
/// in place. In a call in place, the copy would destroy that input, so one reduction must
/// do the work of both steps. Returns the copy.
pub fn fusable_copy<'a>(plan: &Plan, steps: &'a [Step]) -> Option<&'a Transfer> {
    let [
        Step { action: Action::Transfer(copy), .. },
        Step { action: Action::Transfer(sum), .. },
        ..,
    ] = steps
    else {
        return None;
    };
    let (&[source], &[_, addend]) = (&copy.sources[..], &sum.sources[..]) else { return None };
    let dst = copy.dst;
    let at = dst.at + u64::from(covered_input(&plan.collective, dst.rank).0) * plan.grain;
    let covered = Place { buffer: BufferId::INPUT, at, ..dst };
    let fits = dst.buffer == BufferId::OUTPUT
        && (sum.dst, sum.piece, addend) == (dst, copy.piece, covered)
        && source.rank == dst.rank
        && source != covered;
    fits.then_some(copy)
}

/// Where a place of an out-of-place Plan lies when the call is in place.
pub fn aliased_place(plan: &Plan, in_place: &Collective, place: Place) -> Place {
    let Some(side) = place.buffer.side() else { return place };
    let (buffer, first) = in_place.home(place.rank, side);
    Place { buffer, at: place.at + u64::from(first) * plan.grain, ..place }
}

/// What an out-of-place Plan does when each output aliases its input, as in `collective`. That may
/// be wrong, as the Plan may overwrite input that it still needs.
pub fn to_in_place(plan: &Plan, collective: Collective) -> Plan {
    let queue = |steps: &Vec<Step>| {
        let (mut rest, mut overlaid) = (&steps[..], Vec::new());
        while let Some(mut step) = rest.first().cloned() {
            let is_fused = fusable_copy(plan, rest).is_some();
            rest = &rest[1 + usize::from(is_fused)..];
            if let Action::Transfer(transfer) = &mut step.action {
                if is_fused {
                    transfer.sources.insert(0, transfer.dst);
                }
                relocate(transfer, |place| aliased_place(plan, &collective, place));
                if transfer.sources[..] == [transfer.dst] {
                    let Some(index) = transfer.done else { continue };
                    let peer = transfer.dst.rank;
                    step.action = Action::Signal(Flag { peer, kind: FlagKind::Plain, index });
                }
            }
            overlaid.push(step);
        }
        overlaid
    };
    let part = |part: &RankPlan| RankPlan {
        slots: part.slots.clone(),
        queues: part.queues.iter().map(queue).collect(),
    };
    let ranks = plan.ranks.iter().map(part).collect();
    with_ranks(plan, collective, ranks)
}

/// An in-place Plan in a form out of place, in which each rank works on copies of its input. `None`
/// if it is out of place already.
///
/// The Plan must be proved, or come from the compiler.
pub fn to_out_of_place(plan: &Plan) -> Option<Plan> {
    let collective =
        with_placement(&plan.collective, false).filter(|_| plan.collective.in_place())?;
    let mut parts = plan.ranks.clone();
    let inputs = |rank| plan.collective.blocks(rank, Side::Input) as usize;
    let mut changed =
        Vec::from_iter((0..plan.collective.ranks()).map(|rank| vec![false; inputs(rank)]));
    for (_, Transfer { dst, piece, .. }) in plan.transfers() {
        if dst.buffer == BufferId::INPUT {
            let first = (dst.at / plan.grain) as usize;
            changed[dst.rank as usize][first..][..piece.blocks as usize].fill(true);
        }
    }
    let copies = (0..).zip(&mut parts).zip(changed);
    let copies = Vec::from_iter(
        copies.map(|((rank, part), changed)| working_copies(plan, rank, part, &changed)),
    );
    (0..).zip(&mut parts).for_each(|(rank, part)| redirect_input(plan, rank, part, &copies));
    Some(with_ranks(plan, collective, parts))
}

/// Where the steps work on each block of a rank's input: in the output, if that covers the block; in
/// new scratch, if the steps change it; and otherwise in the input itself.
fn working_copies(plan: &Plan, rank: Rank, part: &mut RankPlan, changed: &[bool]) -> Vec<Place> {
    let (collective, grain) = (&plan.collective, plan.grain);
    let place = |buffer, block: u32| Place { rank, buffer, at: u64::from(block) * grain };
    let mut copies =
        Vec::from_iter((0..changed.len() as u32).map(|block| place(BufferId::INPUT, block)));
    let (first, covered) = covered_input(collective, rank);
    let in_output = collective.home(rank, Side::Input).1;
    for nth in 0..covered {
        copies[(first + nth) as usize] = place(BufferId::OUTPUT, in_output + nth);
    }
    let known = part.slots.len();
    for (copy, &changed) in copies.iter_mut().zip(changed) {
        if changed && copy.buffer == BufferId::INPUT {
            // Blocks of different lengths cannot share a slot.
            if part.slots.len() == known || collective.kind().is_varied() {
                let shape = BufferShape { blocks: 0, width: grain };
                part.slots.push(Slot { kind: SlotKind::Scratch, shape });
            }
            let slot = part.slots.len() - 1;
            let blocks = &mut part.slots[slot].shape.blocks;
            *copy = place(BufferId::slot(slot as u32), std::mem::replace(blocks, *blocks + 1));
        }
    }
    copies
}

/// Makes a rank start by filling its working copies, and redirects its accesses to any rank's input
/// to that rank's working copies.
fn redirect_input(plan: &Plan, rank: Rank, part: &mut RankPlan, copies: &[Vec<Place>]) {
    let (collective, grain) = (&plan.collective, plan.grain);
    let place = |buffer, block: u32| Place { rank, buffer, at: u64::from(block) * grain };
    let moved = |place: Place| match place.buffer {
        BufferId::INPUT => {
            let copy = copies[place.rank as usize][(place.at / grain) as usize];
            Place { at: copy.at + place.at % grain, ..copy }
        }
        _ => place,
    };
    for (index, queue) in part.queues.iter_mut().enumerate() {
        let mut steps = Vec::new();
        for (block, &dst) in (0..).zip(&copies[rank as usize]).filter(|_| index == 0) {
            let length = collective.length_of(rank, Side::Input, block);
            let piece = Piece { length, from: 0, to: grain, blocks: 1 };
            let sources = [place(BufferId::INPUT, block)].into_iter().collect();
            if dst.buffer != BufferId::INPUT {
                let copy = Transfer { piece, dst, sources, layer: None, done: None, atomic: false };
                push_coalesced(plan, &mut steps, copy, None);
            }
        }
        for step in queue.drain(..) {
            let Action::Transfer(whole) = &step.action else {
                steps.push(step);
                continue;
            };
            let mut parts = Vec::new();
            for mut one in single_blocks(plan, whole) {
                relocate(&mut one, moved);
                push_coalesced(plan, &mut parts, one, step.source.clone());
            }
            steps.extend(parts);
        }
        *queue = steps;
    }
}

/// A transfer as one for each of its blocks.
pub fn single_blocks(plan: &Plan, whole: &Transfer) -> impl Iterator<Item = Transfer> {
    (0..u64::from(whole.piece.blocks)).map(move |nth| {
        let mut one = Transfer { piece: Piece { blocks: 1, ..whole.piece }, ..whole.clone() };
        relocate(&mut one, |place| Place { at: place.at + nth * width(plan, place), ..place });
        one
    })
}

/// The units in a block of a buffer. A slot that the Plan lacks is a new one, and is a block wide.
fn width(plan: &Plan, place: Place) -> u64 {
    plan.shape(place.rank, place.buffer).map_or(plan.grain, |shape| shape.width)
}

/// Adds a transfer of one block, and coalesces it with the last if the two are adjacent.
fn push_coalesced(
    plan: &Plan,
    steps: &mut Vec<Step>,
    transfer: Transfer,
    source: Option<Arc<Source>>,
) {
    if let Some(Step { action: Action::Transfer(last), .. }) = steps.last_mut() {
        let blocks = u64::from(last.piece.blocks);
        let next = |place: Place| Place { at: place.at + blocks * width(plan, place), ..place };
        if last.piece.length == transfer.piece.length
            && last.places().map(next).eq(transfer.places())
        {
            last.piece.blocks += 1;
            return;
        }
    }
    steps.push(Step { action: Action::Transfer(Box::new(transfer)), source });
}
