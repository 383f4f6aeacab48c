//! Splits virtual slots so that a shift moves each as a whole.
//!
//! A virtual slot moves like a user buffer, and its parts may move apart. A real slot stays where it
//! is, so it can only hold data that moves together. Rigid pieces that overlap do, and their union is
//! rigid too.

use std::ops::Range;

use hcclang_ir::{BufferId, Rank};
use rustc_hash::FxHashSet;

use crate::task::TaskList;

/// One place of one task, in the frame of the slot's rank.
struct SlotAccess {
    slot: (Rank, BufferId),
    blocks: Range<u64>,
    units: Range<u64>,
    task: usize,
    /// Among the task's places.
    position: usize,
}

/// Gives each set of overlapping accesses a virtual slot of its own.
pub fn split(work: &mut TaskList) {
    let mut accesses = Vec::new();
    for (id, task) in work.tasks.iter().enumerate() {
        for (position, place) in task.places().enumerate().filter(|it| it.1.buffer.side().is_none())
        {
            let home = work.at_home(place, task.piece);
            let (block, from) = (home.at / work.grain, home.at % work.grain);
            accesses.push(SlotAccess {
                slot: (home.rank, home.buffer),
                blocks: block..block + u64::from(task.piece.blocks),
                units: from..from + task.piece.width(),
                task: id,
                position,
            });
        }
    }
    accesses.sort_unstable_by_key(|access| access.slot);
    let messages = FxHashSet::from_iter(work.messages.iter().copied());
    for accesses in accesses.chunk_by_mut(|a, b| a.slot == b.slot) {
        let slot @ (rank, buffer) = accesses[0].slot;
        let rows = overlapping(accesses, |access| &access.blocks);
        // The first set keeps the slot.
        for accesses in rows.flat_map(|row| overlapping(row, |access| &access.units)).skip(1) {
            let fresh = work.fresh_slot(rank);
            work.messages.extend(messages.contains(&slot).then_some((rank, fresh)));
            for access in accesses {
                let task = &mut work.tasks[access.task];
                let mut places = std::iter::once(&mut task.dst).chain(&mut task.sources);
                let place = places.nth(access.position).expect("a place of the task");
                debug_assert_eq!(place.buffer, buffer);
                place.buffer = fresh;
            }
        }
    }
}

/// Sorts the accesses, and cuts them wherever no range reaches across.
fn overlapping(
    mut accesses: &mut [SlotAccess],
    range: fn(&SlotAccess) -> &Range<u64>,
) -> impl Iterator<Item = &mut [SlotAccess]> {
    accesses.sort_unstable_by_key(|access| range(access).start);
    std::iter::from_fn(move || {
        let mut end = range(accesses.first()?).end;
        let joins = |access: &&SlotAccess| {
            let joins = range(access).start < end;
            end = end.max(range(access).end);
            joins
        };
        let count = accesses.iter().take_while(joins).count();
        accesses.split_off_mut(..count)
    })
}
