//! Puts a graph's nodes and its signals between ranks in one order, by a rough time.

use hcclang_ir::Rank;
use hcclang_ir::aicpu::ChannelMap;
use hcclang_topology::Topology;
use rustc_hash::FxHashMap;

use crate::graph::{NodeId, Reachability, SignalEdge};
use crate::orbits::Orbits;
use crate::order::duration;
use crate::task::{Task, TaskList};

/// A signal that is queued behind a transfer costs most in large calls, where shared links are
/// slower than their nominal speed. So local work and transfers are timed as for a larger call.
const LOCAL_SCALE: u64 = 8;
const REMOTE_SCALE: u64 = 32;

/// One direction of a channel, in the sender's frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ChannelDirection {
    pub from: Rank,
    pub to: Rank,
    /// Its number among the pair's channels.
    pub channel: u32,
}

impl ChannelDirection {
    /// It is the same direction if one shift swaps the two ends.
    pub fn reversed(self, orbits: &Orbits) -> Self {
        let (from, to) = orbits.pair(self.to, self.from);
        Self { from, to, ..self }
    }

    /// The direction of an edge between ranks. Its channel is that of the transfer that it follows,
    /// or else of the one that it precedes, or else the pair's first.
    pub fn of(
        edge: SignalEdge,
        graph: &Reachability,
        work: &TaskList,
        channels: &ChannelMap,
    ) -> Option<Self> {
        let (from, to) = (graph.node(edge.from.id).ranks[0], graph.receiver(edge));
        let channel = |(node, peer): (NodeId, Rank)| {
            let node = Some(graph.node(node)).filter(|node| node.ranks[1] == peer)?;
            Some(channels.of_transfer(from, to, work.tasks.get(node.task as usize)?.control.layer))
        };
        (from != to).then(|| {
            let ends = [(edge.from.id, to), (edge.to, graph.ranks(edge.from)[0])];
            let channel = ends.into_iter().find_map(channel);
            Self { from, to, channel: channel.unwrap_or(0) }
        })
    }
}

/// What happens to a node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodePhase {
    /// It starts in its queue.
    Start,
    /// It is done, and sends a signal in this direction.
    Send(ChannelDirection),
    /// That signal has arrived.
    Arrive(ChannelDirection),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimedEvent {
    pub time: u64,
    pub node: NodeId,
    pub phase: NodePhase,
}

/// Each event follows all that it depends on. A signal arrives last of all that happens at its time,
/// so that a node which can start at once has taken it by then.
///
/// A signal cannot pass a transfer of its channel. So a transfer lets those go first that become
/// ready while it would run, if that ends the call sooner.
pub fn events(
    graph: &Reachability,
    work: &TaskList,
    channels: &ChannelMap,
    topology: Option<&Topology>,
) -> Vec<TimedEvent> {
    let task = |node: NodeId| work.tasks.get(graph.node(node).task as usize);
    let nodes = 0..graph.nodes.len() as NodeId;
    let scale = |task: &Task| if task.is_local() { LOCAL_SCALE } else { REMOTE_SCALE };
    let lasts = |node| task(node).map_or(0, |task| duration(task, work, scale(task), topology));
    let durations = Vec::from_iter(nodes.clone().map(lasts));
    let before = |node| {
        let edges = graph.edges[graph.waits(node)].iter().map(|edge| edge.from.id);
        edges.chain(graph.previous(node)).map(|node| node as usize)
    };
    // By node: when it ends, and the longest path from its start to the end of the call.
    let (mut ends, mut tails) = (durations.clone(), durations.clone());
    for node in nodes.clone() {
        ends[node as usize] += before(node).map(|other| ends[other]).max().unwrap_or(0);
    }
    for node in nodes.clone().rev() {
        for other in before(node) {
            tails[other] = tails[other].max(durations[other] + tails[node as usize]);
        }
    }

    let mut events = Vec::with_capacity(2 * graph.nodes.len());
    // By direction: when each signal is ready, and the longest path from there.
    let mut signals = FxHashMap::<ChannelDirection, Vec<(u64, u64)>>::default();
    for &edge in &graph.edges {
        let Some(direction) = ChannelDirection::of(edge, graph, work, channels) else { continue };
        let (node, time) = (edge.from.id, ends[edge.from.id as usize]);
        events.extend(
            [NodePhase::Send(direction), NodePhase::Arrive(direction)].map(|phase| TimedEvent {
                time,
                node,
                phase,
            }),
        );
        signals.entry(direction).or_default().push((time, tails[edge.to as usize]));
    }
    signals.values_mut().for_each(|times| times.sort_unstable());
    for node in nodes {
        let (end, tail) = (ends[node as usize], tails[node as usize]);
        let (start, [from, to]) = (end - durations[node as usize], graph.node(node).ranks);
        let direction = task(node).filter(|_| from != to).map(|task| ChannelDirection {
            from,
            to,
            channel: channels.of_transfer(from, to, task.control.layer),
        });
        let signals =
            direction.and_then(|direction| signals.get(&direction)).map_or(&[][..], Vec::as_slice);
        let during = signals[signals.partition_point(|signal| signal.0 < start)..].iter();
        let during = during.take_while(|signal| signal.0 + 1 < end);
        let last_urgent = during.filter(|(ready, rest)| ready + tail < end + rest).last();
        let time = last_urgent.map_or(start, |signal| signal.0 + 1);
        events.push(TimedEvent { time, node, phase: NodePhase::Start });
    }
    events.sort_unstable_by_key(|&TimedEvent { time, node, phase }| {
        (time, matches!(phase, NodePhase::Arrive(_)), node, phase)
    });
    events.dedup();
    events
}
