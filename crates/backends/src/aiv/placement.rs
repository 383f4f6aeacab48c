//! Lets one Plan serve calls in place and out of place.
//!
//! Peers cannot address a rank's own buffers, so each rank adapts alone, by flags between its own
//! blocks. Either a write to the output waits for the reads of the input that it covers, or all
//! blocks wait until the first has copied that input to scratch.

use std::collections::BTreeMap;

use hcclang_check::Proved;
use hcclang_ir::aiv::{CELLS, LaneRule};
use hcclang_ir::{Action, BufferId, Collective, Interrupt, Place, Plan, Rank, Transfer};
use hcclang_transform::placement::{
    aliased_place, covered_input, fusable_copy, to_in_place, with_placement, with_ranks,
};

use super::guards::{Guard, StepId, with_guards};
use crate::common::operator::InPlaceMode;
use crate::common::proof::try_prove;
use crate::error::Error;

/// How a Plan that is out of place serves calls in place, if those are `wanted`.
pub fn in_place_mode(
    proved: &Proved,
    wanted: bool,
    interrupt: &Interrupt,
) -> Result<InPlaceMode, Error> {
    let plan = proved.plan();
    let Some(collective) = with_placement(&plan.collective, true).filter(|_| wanted) else {
        return Ok(InPlaceMode::Never);
    };
    // `to_in_place` would fuse such a copy, and the kernel does not.
    let mut queues = plan.ranks.iter().flat_map(|part| &part.queues);
    if queues.any(|steps| steps.windows(2).any(|pair| fusable_copy(plan, pair).is_some())) {
        return Ok(InPlaceMode::Staged);
    }
    if try_prove(to_in_place(plan, collective.clone()), interrupt)?.is_some() {
        return Ok(InPlaceMode::Direct);
    }
    let room = CELLS / u64::from(LaneRule::of(plan).most);
    let guarded = (0..).zip(&plan.ranks).map(|(rank, part)| {
        let guards = overwrite_guards(plan, &collective, rank);
        (guards.len() as u64 <= room).then(|| with_guards(rank, part, &guards))
    });
    let Some(parts) = guarded.collect() else { return Ok(InPlaceMode::Staged) };
    let guarded = to_in_place(&with_ranks(plan, plan.collective.clone(), parts), collective);
    Ok(if try_prove(guarded, interrupt)?.is_some() {
        InPlaceMode::Guarded
    } else {
        InPlaceMode::Staged
    })
}

/// The flags that a rank uses only in a call in place.
pub fn guards(plan: &Plan, mode: InPlaceMode, rank: Rank) -> Vec<Guard> {
    match (mode, with_placement(&plan.collective, true)) {
        (InPlaceMode::Guarded, Some(collective)) => overwrite_guards(plan, &collective, rank),
        // The copy to scratch stands right after the step that opens the first block.
        (InPlaceMode::Staged, _) if covered_input(&plan.collective, rank).1 > 0 => {
            let others = 2..plan.ranks[rank as usize].queues.len();
            others.map(|queue| Guard { after: (1, 0), before: (queue, 1) }).collect()
        }
        _ => Vec::new(),
    }
}

/// For each write to the output, and each other block: the last read of the input that it covers.
fn overwrite_guards(plan: &Plan, in_place: &Collective, rank: Rank) -> Vec<Guard> {
    let queues = plan.ranks[rank as usize].queues.iter().enumerate();
    let transfers = queues.flat_map(|(queue, steps)| {
        steps.iter().enumerate().filter_map(move |(index, step)| match &step.action {
            Action::Transfer(transfer) => Some(((queue, index), &**transfer)),
            _ => None,
        })
    });
    let units = |transfer: &Transfer, place: Place| {
        transfer.piece.ranges(aliased_place(plan, in_place, place).at, plan.grain)
    };
    let mut reads = Vec::new();
    for (id, transfer) in transfers.clone() {
        let inputs = transfer.sources.iter().filter(|source| source.buffer == BufferId::INPUT);
        reads.extend(inputs.flat_map(|&source| units(transfer, source)).map(|range| (id, range)));
    }
    let mut guards = Vec::new();
    for (before, transfer) in transfers.filter(|(_, it)| it.dst.buffer == BufferId::OUTPUT) {
        let written = Vec::from_iter(units(transfer, transfer.dst));
        let conflicts = reads.iter().filter(|(id, read)| {
            id.0 != before.0 && written.iter().any(|it| it.start < read.end && read.start < it.end)
        });
        let last_reads = BTreeMap::from_iter(conflicts.map(|&(id, _)| id));
        guards.extend(last_reads.into_iter().map(|after: StepId| Guard { before, after }));
    }
    guards
}
