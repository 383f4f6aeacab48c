//! Shares out the notifies of a rank's threads.

use hcclang_ir::aicpu::THREAD_NOTIFIES;
use hcclang_ir::{Rank, Target};
use rustc_hash::FxHashMap;

use crate::flags::SignalRoute;
use crate::lists::AdjacencyLists;
use crate::queues::{QueueId, QueueTable};

/// By route within a rank: the widest window at which no thread of that rank runs out of notifies.
/// Routes between ranks have their flags already.
pub fn thread_windows(
    routes: &[SignalRoute],
    edges: &AdjacencyLists,
    queues: &QueueTable,
    target: &Target,
) -> Vec<Option<usize>> {
    /// The notifies that one rank allows itself. An A2 or A3 has only 8,192 for all of its
    /// communicators.
    const RANK_NOTIFIES: u32 = 1024;
    let budget = target.local_flags.map_or(RANK_NOTIFIES, |all| all.min(RANK_NOTIFIES)) as usize;
    let local = (0..).zip(routes).filter(|route| route.1.is_local());
    let by_rank =
        AdjacencyLists::group(queues.count(), local.map(|(id, route)| (route.forth.0, id)));
    let mut windows = vec![None; routes.len()];
    for own in (0..queues.count() as Rank).map(|rank| by_rank.of(rank)) {
        let fits = |window: usize| {
            let mut notifies = FxHashMap::<QueueId, usize>::default();
            for &route in own {
                let (SignalRoute { from, to, .. }, signals) =
                    (routes[route as usize], edges.of(route).len());
                *notifies.entry(to).or_default() += signals.min(window);
                *notifies.entry(from).or_default() += if signals > window { window } else { 0 };
            }
            notifies.values().all(|&count| count < THREAD_NOTIFIES as usize)
                && notifies.values().sum::<usize>() <= budget
        };
        let mut halved = std::iter::successors(Some(128), |&wide| (wide > 1).then_some(wide / 2));
        let window = halved.find(|&window| fits(window)).unwrap_or(1);
        own.iter().for_each(|&route| windows[route as usize] = Some(window));
    }
    windows
}
