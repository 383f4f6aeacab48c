//! Makes every rank's exit follow every rank's entry.
//!
//! A launch reuses the scratch and the cells of the last but one, so that launch must have ended on
//! all ranks. The data of most collectives brings this order with it. The others get flags for it,
//! which travel beside the data and delay no transfer.

use fixedbitset::FixedBitSet;
use hcclang_ir::{Action, Interrupt, Interrupted, Plan, Rank};
use hcclang_topology::Topology;
use rustc_hash::FxHashMap;

use crate::unused_flags::UnusedFlags;

/// Up to this many ranks tell each other directly. More take several rounds.
const RADIX: u32 = 16;

/// Flags, as their senders and receivers, that may all be in flight at once.
type BarrierRound = Vec<(Rank, Rank)>;

/// The streams must be detached.
pub fn add_missing_flags(
    plan: &mut Plan,
    topology: Option<&Topology>,
    interrupt: &Interrupt,
) -> Result<(), Interrupted> {
    let known = entries_before_exits(plan, interrupt)?;
    if known.iter().all(FixedBitSet::is_full) {
        return Ok(());
    }
    let mut rounds = dissemination(plan.collective.ranks());
    if let [only] = &mut rounds[..] {
        only.retain(|&(from, to)| !known[to as usize].contains(from as usize));
    }
    if let Some(topology) = topology.filter(|it| it.ranks() == plan.collective.ranks()) {
        let joins = |a, b| topology.route(a, b, None).is_ok() && topology.route(b, a, None).is_ok();
        if !rounds.iter().flatten().all(|&(from, to)| joins(from, to)) {
            // If no tree spans the ranks either, the checker names the missing path.
            let tree = topology.reach(joins);
            if tree.len() + 1 == known.len() {
                let inward = tree.iter().rev().map(|&(near, far)| (far, near));
                rounds = inward.chain(tree.iter().copied()).map(|flag| vec![flag]).collect();
            }
        }
    }
    insert(plan, &rounds);
    Ok(())
}

/// By rank: the ranks that have surely entered when its blocks end.
fn entries_before_exits(
    plan: &Plan,
    interrupt: &Interrupt,
) -> Result<Vec<FixedBitSet>, Interrupted> {
    let ranks = plan.ranks.len();
    let mut known = Vec::from_iter(plan.ranks.iter().enumerate().map(|(rank, part)| {
        let mut itself = FixedBitSet::with_capacity(ranks);
        itself.insert(rank);
        vec![itself; part.queues.len()]
    }));
    let mut in_flight = FxHashMap::default();
    plan.walk::<Interrupted>(interrupt, |here @ (rank, queue, _), step, setter| {
        let own = &mut known[rank as usize][queue];
        if let Action::Signal(_) = step.action {
            in_flight.insert(here, own.clone());
        } else if let Some(theirs) = setter.and_then(|signal| in_flight.remove(&signal)) {
            own.union_with(&theirs);
        }
        Ok(())
    })?;
    let all =
        |blocks: Vec<FixedBitSet>| blocks.into_iter().reduce(|a, b| &a | &b).unwrap_or_default();
    Ok(known.into_iter().map(all).collect())
}

/// In round `k`, each rank signals those that follow it at multiples of `RADIX` to the power `k`.
fn dissemination(ranks: u32) -> Vec<BarrierRound> {
    let strides = std::iter::successors(Some(1), |stride| Some(stride * RADIX));
    let round = |stride: u32| {
        let distances = (1..RADIX).map(|n| n * stride).take_while(|&distance| distance < ranks);
        distances.flat_map(|it| (0..ranks).map(move |from| (from, (from + it) % ranks))).collect()
    };
    strides.take_while(|&stride| stride < ranks).map(round).collect()
}

/// Puts the flags in one more block of each rank. Those of a single round go around the work of the
/// peer's block instead, where there is one.
fn insert(plan: &mut Plan, rounds: &[BarrierRound]) {
    let mut flags = UnusedFlags::of(plan);
    let mut peer_blocks = FxHashMap::default();
    for (rank, part) in (0..).zip(&plan.ranks).filter(|_| rounds.len() == 1) {
        for (queue, steps) in part.queues.iter().enumerate() {
            for peer in steps.iter().filter_map(|step| step.peer(rank)) {
                peer_blocks.entry((rank, peer)).or_insert(queue);
            }
        }
    }
    let mut added = vec![Vec::new(); plan.ranks.len()];
    for round in rounds {
        let mut waits = Vec::new();
        for &(from, to) in round {
            let [signal, wait] = flags.take(from, to);
            match peer_blocks.get(&(from, to)) {
                Some(&queue) => plan.ranks[from as usize].queues[queue].insert(0, signal),
                None => added[from as usize].push(signal),
            }
            waits.push((from, to, wait));
        }
        for (from, to, wait) in waits {
            match peer_blocks.get(&(to, from)) {
                Some(&queue) => plan.ranks[to as usize].queues[queue].push(wait),
                None => added[to as usize].push(wait),
            }
        }
    }
    for (part, steps) in plan.ranks.iter_mut().zip(added).filter(|(_, steps)| !steps.is_empty()) {
        part.queues.push(steps);
    }
}
