//! Keeps the rules of the AICPU's channels.
//!
//! A channel has one ring, so one queue must post all of its writes, reads and signals. It has two
//! plain flags in each direction, which [`super::signals`] allocates. Transfers are already in the
//! queues of their channels. This pass copies the graph in the order of its [`timeline`], and posts
//! each signal between ranks from the queue of its channel, at the time when it is sent. Waits post
//! nothing, so they can be in any queue.

use hcclang_ir::aicpu::ChannelMap;
use hcclang_ir::{Interrupt, Interrupted, Rank, Target};
use hcclang_topology::Topology;
use rustc_hash::FxHashMap;

use super::signals::SignalAllocator;
use super::timeline::{self, ChannelDirection, NodePhase, TimedEvent};
use crate::graph::{NodeId, QueueNode};
use crate::orbits::Image;
use crate::sync::{QueuePoint, SyncBuilder, SyncGraph};
use crate::task::{NONE, TaskList};

/// A graph with every ordering of `unrouted`, that also keeps the rules.
pub fn route_signals(
    work: &TaskList,
    unrouted: SyncGraph,
    channels: &ChannelMap,
    target: &Target,
    topology: Option<&Topology>,
    interrupt: &Interrupt,
) -> Result<SyncGraph, Interrupted> {
    let SyncGraph { graph: unrouted, queues, .. } = unrouted;
    let events = timeline::events(&unrouted, work, channels, topology);
    let sends = events.iter().filter_map(|event| match event.phase {
        NodePhase::Send(direction) => Some((direction, event.time)),
        _ => None,
    });
    let mut signals = SignalAllocator::new(SyncBuilder::new(work, queues, target), sends);
    // Both graphs begin with the start of each rank.
    let mut copies = Vec::from_iter(0..work.ranks());
    copies.resize(unrouted.nodes.len(), NONE);
    let mut sent = FxHashMap::default();
    for &TimedEvent { time, node, phase } in &events {
        interrupt.poll()?;
        match phase {
            NodePhase::Send(direction) => {
                sent.insert(
                    (node, direction),
                    signals.send(direction, copies[node as usize], time),
                );
            }
            NodePhase::Arrive(direction) => signals.arrive(sent[&(node, direction)]),
            NodePhase::Start if node < work.ranks() => {}
            NodePhase::Start => {
                let QueueNode { queue, ranks, .. } = *unrouted.node(node);
                // The join takes the place of an exit's local waits.
                let is_exit = unrouted.tail(ranks[0]) == Some(node);
                let wanted = unrouted.edges[unrouted.waits(node)].iter().filter_map(|&edge| {
                    match ChannelDirection::of(edge, &unrouted, work, channels) {
                        Some(direction) => {
                            Some(signals.take(sent[&(edge.from.id, direction)], queue))
                        }
                        None => (!is_exit).then(|| copies[edge.from.id as usize]),
                    }
                });
                let wanted = wanted.map(Image::from).collect();
                copies[node as usize] = copy(&mut signals.builder, unrouted.node(node), wanted);
            }
        }
    }
    let (mut builder, peer_flags) = signals.finish();
    work.orbits.representatives().for_each(|rank| join(&mut builder, rank));
    Ok(SyncGraph { peer_flags, ..builder.finish() })
}

fn copy(builder: &mut SyncBuilder, node: &QueueNode, mut wanted: Vec<Image>) -> NodeId {
    let (&QueueNode { queue, task, ranks, .. }, continues) = (node, wanted.iter().copied().max());
    builder.drop_implied(queue, &mut wanted);
    let copy = builder.graph.push(queue, task, ranks, &wanted, continues);
    if ranks[0] != ranks[1] {
        builder.require_entry(QueuePoint { node: copy, after_task: false }, ranks[1]);
    }
    copy
}

/// Ends a rank's first queue after its others. A signal may be held back for its flag, so the
/// join needs nodes of its own after all others.
fn join(SyncBuilder { graph, queues, .. }: &mut SyncBuilder, rank: Rank) {
    let mut closed = Vec::new();
    for &queue in &queues.of(rank)[1..] {
        if graph.tail(queue).is_some() {
            closed.push(graph.push(queue, NONE, [rank; 2], &[], None).into());
        }
    }
    graph.push(rank, NONE, [rank; 2], &closed, None);
}
