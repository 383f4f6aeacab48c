//! Numbers the flags, reusing them where the Target has too few.
//!
//! The signals from one queue to another cycle through a window of flags. A flag is binary, so it
//! may be signalled again only after its last wait. Where nothing implies that order, the waiting
//! queue sends an acknowledgement on a flag of its own. The first flag in turn protects the reuse
//! of that one.

use hcclang_ir::{Interrupt, Interrupted, Rank, Target};
use rustc_hash::FxHashMap;

use crate::graph::{Reachability, SignalEdge};
use crate::lists::AdjacencyLists;
use crate::queues::{QueueId, QueueTable};
use crate::sync::SyncGraph;
use crate::task::NONE;

/// The way from one queue to another.
#[derive(Debug, Clone, Copy)]
pub struct SignalRoute {
    pub from: QueueId,
    pub to: QueueId,
    /// The sender and the receiver, in the sender's frame.
    pub forth: (Rank, Rank),
    /// The receiver and the sender, in the receiver's frame.
    pub back: (Rank, Rank),
}

impl SignalRoute {
    fn of(edge: SignalEdge, graph: &Reachability) -> Self {
        let (from, to) = (graph.node(edge.from.id), graph.node(edge.to));
        Self {
            from: from.queue,
            to: to.queue,
            forth: (from.ranks[0], graph.receiver(edge)),
            back: (to.ranks[0], graph.ranks(edge.from)[0]),
        }
    }

    pub fn is_local(&self) -> bool {
        self.forth.0 == self.forth.1
    }
}

/// Given the routes and the edges of each: how many flags each route may use. `None` is for a route
/// whose flags are already settled.
pub type WindowRule =
    fn(&[SignalRoute], &AdjacencyLists, &QueueTable, &Target) -> Vec<Option<usize>>;

/// The flag of one edge.
#[derive(Debug, Clone, Copy)]
pub struct EdgeFlag {
    pub index: u32,
    /// The next edge on the same flag, if that edge needs an acknowledgement of this one's wait.
    pub releases: u32,
    /// The flag of the acknowledgement that this edge awaits before it signals.
    pub released_by: u32,
}

impl EdgeFlag {
    pub fn new(index: u32) -> Self {
        Self { index, releases: NONE, released_by: NONE }
    }
}

/// The flags of each edge of the graph.
pub fn number(
    SyncGraph { graph, queues, peer_flags, .. }: &mut SyncGraph,
    target: &Target,
    windows: WindowRule,
    interrupt: &Interrupt,
) -> Result<Vec<EdgeFlag>, Interrupted> {
    let mut used: FxHashMap<(Rank, Rank), u32> = FxHashMap::default();
    let mut take = |pair: (Rank, Rank), flags: usize| {
        let used = used.entry(pair).or_default();
        std::mem::replace(used, *used + flags as u32)
    };
    if target.peer_flags.or(target.local_flags).is_none() {
        let pair = |edge: SignalEdge| (graph.node(edge.from.id).ranks[0], graph.receiver(edge));
        return Ok(graph.edges.iter().map(|&edge| EdgeFlag::new(take(pair(edge), 1))).collect());
    }

    let (routes, edges) = group_by_route(graph);
    let windows = windows(&routes, &edges, queues, target);
    let mut flags = vec![EdgeFlag::new(0); graph.edges.len()];
    peer_flags.iter().for_each(|&(edge, index)| flags[edge as usize].index = index);
    for ((route, SignalRoute { forth, back, .. }), window) in (0..).zip(routes).zip(windows) {
        let edges = edges.of(route);
        let Some(window) = window.map(|window| window.min(edges.len())) else { continue };
        let first = take(forth, window);
        let mut first_acknowledgement = None;
        for (nth, &edge) in edges.iter().enumerate() {
            interrupt.poll()?;
            let turn = (nth % window) as u32;
            flags[edge as usize].index = first + turn;
            let Some(earlier) = nth.checked_sub(window).map(|nth| edges[nth]) else { continue };
            let (waited, signalled) =
                (graph.edges[earlier as usize].to, graph.edges[edge as usize].from);
            if !graph.precede(&[waited.into()], signalled) {
                flags[earlier as usize].releases = edge;
                flags[edge as usize].released_by =
                    *first_acknowledgement.get_or_insert_with(|| take(back, window)) + turn;
            }
        }
    }
    Ok(flags)
}

/// Gives each route an equal share of the flags in its direction. Acknowledgements take a share of
/// those in the other direction.
pub fn even_windows(
    routes: &[SignalRoute],
    _: &AdjacencyLists,
    _: &QueueTable,
    target: &Target,
) -> Vec<Option<usize>> {
    let mut shares: FxHashMap<(Rank, Rank), u32> = FxHashMap::default();
    for route in routes {
        *shares.entry(route.forth).or_default() += 1;
        *shares.entry(route.back).or_default() += 1;
    }
    let window = |route: &SignalRoute| {
        let limit = if route.is_local() {
            target.local_flags
        } else {
            target.peer_flags.map(|all| all - 1)
        };
        Some(limit.map_or(usize::MAX, |limit| (limit / shares[&route.forth]).max(1) as usize))
    };
    routes.iter().map(window).collect()
}

/// The pairs of queues that edges join, and the edges of each in the order of their waits.
fn group_by_route(graph: &Reachability) -> (Vec<SignalRoute>, AdjacencyLists) {
    let mut routes = Vec::new();
    let mut known = FxHashMap::default();
    let route_of = Vec::from_iter(graph.edges.iter().map(|&edge| {
        let route = (graph.node(edge.from.id).queue, edge.from.shift, graph.node(edge.to).queue);
        *known.entry(route).or_insert_with(|| {
            routes.push(SignalRoute::of(edge, graph));
            routes.len() as u32 - 1
        })
    }));
    let edges = AdjacencyLists::group(routes.len(), route_of.iter().copied().zip(0..));
    (routes, edges)
}
