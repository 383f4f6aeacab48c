//! Lets a Plan use one-way links.
//!
//! A compiled sender waits for its receiver's ready flag, which cannot travel back over a one-way
//! link. In that case, all ranks first run a barrier along the links that exist.

use hcclang_ir::{Action, Flag, FlagKind, Plan, Rank, Step};
use hcclang_topology::Topology;
use rustc_hash::FxHashSet;

use crate::unused_flags::UnusedFlags;

/// Whether some link has none that leads back.
pub fn has_one_way_links(topology: &Topology) -> bool {
    let links = FxHashSet::from_iter(topology.links().iter().map(|link| (link.from, link.to)));
    links.iter().any(|&(from, to)| !links.contains(&(to, from)))
}

/// Replaces the ready flags by a barrier, if one of them runs against a one-way link and a barrier
/// can reach all ranks. If it cannot, the Plan is left as it is, and the checker names the missing
/// path.
pub fn insert_if_needed(plan: &mut Plan, topology: &Topology) {
    let joins = |from, to| topology.route(from, to, None).is_ok();
    let has_no_path = |(rank, step): (Rank, &Step)| match step.action {
        Action::Signal(Flag { peer, kind: FlagKind::Ready, .. }) => {
            !joins(rank, peer) && joins(peer, rank)
        }
        _ => false,
    };
    if plan.ranks.len() != topology.ranks() as usize || !plan.steps().any(has_no_path) {
        return;
    }
    let (inward, outward) = (topology.reach(|near, far| joins(far, near)), topology.reach(joins));
    if inward.len().min(outward.len()) + 1 < plan.ranks.len() {
        return;
    }
    let mut barrier_steps = vec![Vec::new(); plan.ranks.len()];
    let mut add_flag = |from: Rank, to: Rank, [signal, wait]: [Step; 2]| {
        barrier_steps[from as usize].push(signal);
        barrier_steps[to as usize].push(wait);
    };
    // Only ready flags may be set before rank 0 has heard from all.
    let ready = |peer| Flag { peer, kind: FlagKind::Ready, index: 0 };
    for (near, far) in inward.into_iter().rev() {
        let actions = [Action::Signal(ready(near)), Action::Wait(ready(far))];
        add_flag(far, near, actions.map(|action| Step { action, source: None }));
    }
    let mut unused = UnusedFlags::of(plan);
    for (near, far) in outward {
        add_flag(near, far, unused.take(near, far));
    }
    let is_ready = |step: &Step| matches!(step.action, Action::Signal(flag) | Action::Wait(flag) if flag.kind == FlagKind::Ready);
    for (part, barrier) in plan.ranks.iter_mut().zip(barrier_steps) {
        part.queues.iter_mut().for_each(|steps| steps.retain(|step| !is_ready(step)));
        if let Some(first) = part.queues.first_mut() {
            first.splice(..0, barrier);
        }
    }
}
