//! Runs a Plan of equal units in one order, with each unit a list of the input units summed in it.

use std::collections::{HashMap, HashSet};

use hcclang_ir::{Action, BufferId, Flag, Plan, Rank, Side, Transfer};

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Right,
    Wrong,
    Stuck,
}

type Memory = HashMap<(Rank, BufferId, u64), Vec<(Rank, u64)>>;

/// Panics if a signal is lost or left over, or if a transfer leaves its buffers.
pub fn run(plan: &Plan) -> Outcome {
    let (collective, grain) = (&plan.collective, plan.grain);
    let units = |rank, side| {
        let (buffer, first) = collective.home(rank, side);
        let all = 0..u64::from(collective.blocks(rank, side)) * grain;
        all.map(move |unit| (unit, (rank, buffer, u64::from(first) * grain + unit)))
    };
    let inputs = (0..collective.ranks()).flat_map(|rank| units(rank, Side::Input));
    let mut memory = Memory::from_iter(inputs.map(|(unit, cell)| (cell, vec![(cell.0, unit)])));
    if !execute(plan, &mut memory) {
        return Outcome::Stuck;
    }
    let mut outputs = (0..collective.ranks()).flat_map(|rank| units(rank, Side::Output));
    let right = outputs.all(|(unit, cell)| {
        let blocks = collective.contributions(cell.0, (unit / grain) as u32).iter();
        let wanted =
            blocks.map(|block| (block.rank, u64::from(block.index) * grain + unit % grain));
        let mut held = memory.remove(&cell).unwrap_or_default();
        held.sort_unstable();
        wanted.len() == 0 || wanted.eq(held)
    });
    if right { Outcome::Right } else { Outcome::Wrong }
}

/// Returns whether every queue ended.
fn execute(plan: &Plan, memory: &mut Memory) -> bool {
    let ranks = (0..).zip(&plan.ranks);
    let queues = ranks.flat_map(|(rank, part)| part.queues.iter().map(move |q| (rank, &q[..])));
    let mut queues = Vec::from_iter(queues);
    let mut set: HashSet<(Rank, Flag)> = HashSet::new();
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for (rank, queue) in &mut queues {
            while let [step, rest @ ..] = *queue {
                match &step.action {
                    Action::Wait(flag) if !set.remove(&(*rank, *flag)) => break,
                    Action::Wait(_) | Action::Launch => {}
                    Action::Signal(flag) => {
                        assert!(set.insert((flag.peer, Flag { peer: *rank, ..*flag })));
                    }
                    Action::Transfer(transfer) => fold(plan, transfer, memory),
                }
                (*queue, moved) = (rest, true);
            }
        }
    }
    let ended = queues.iter().all(|(_, queue)| queue.is_empty());
    assert!(!ended || set.is_empty(), "flags are left set: {set:?}");
    ended
}

fn fold(plan: &Plan, transfer: &Transfer, memory: &mut Memory) {
    const UNDEFINED: (Rank, u64) = (Rank::MAX, 0);
    for place in transfer.places() {
        let size = plan.shape(place.rank, place.buffer).unwrap().units();
        assert!(transfer.piece.blocks == 1 && place.at + transfer.piece.width() <= size);
    }
    for unit in 0..transfer.piece.width() {
        let sum = Vec::from_iter(transfer.sources.iter().flat_map(|source| {
            let held = memory.get(&(source.rank, source.buffer, source.at + unit));
            held.cloned().unwrap_or(vec![UNDEFINED])
        }));
        memory.insert((transfer.dst.rank, transfer.dst.buffer, transfer.dst.at + unit), sum);
    }
}
