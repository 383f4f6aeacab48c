//! Puts tasks in their queues and adds the signals between the queues, so that calls can follow one
//! another without a barrier.
//!
//! Only ranks that exchange data exchange signals. Nothing touches or signals a peer before that
//! peer has entered the call, and no rank exits while a peer still touches its memory. On a banked
//! Target, that concerns the peer's input and output alone.

use hcclang_ir::aicpu::ChannelMap;
use hcclang_ir::{Interrupt, Interrupted, Place, Rank, Target};
use rustc_hash::FxHashMap;

use crate::dependencies::Dependencies;
use crate::graph::{NodeId, Reachability};
use crate::orbits::Image;
use crate::queues::{QueueId, QueueRole, QueueTable};
use crate::task::{NONE, Task, TaskId, TaskList};

/// A point in a queue: before a node's task, or after it and before its signals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct QueuePoint {
    pub node: NodeId,
    pub after_task: bool,
}

pub struct SyncGraph {
    /// Node `r` starts rank `r`'s first queue.
    pub graph: Reachability,
    pub queues: QueueTable,
    /// Where the ready flag of which peer is awaited, ascending.
    pub ready_waits: Vec<(QueuePoint, Rank)>,
    /// The nodes that wait for the done flag of a task. Other tasks block their queue.
    pub completions: FxHashMap<NodeId, TaskId>,
    /// The nodes that read what a write over RoCE has brought. Its source is in use until then.
    pub roce_reads: FxHashMap<NodeId, Image>,
    /// The edges between ranks whose flags are settled, each with its flag.
    pub peer_flags: Vec<(u32, u32)>,
}

impl SyncGraph {
    pub fn new(graph: Reachability, queues: QueueTable) -> Self {
        let (completions, roce_reads) = Default::default();
        Self {
            graph,
            queues,
            ready_waits: Vec::new(),
            completions,
            roce_reads,
            peer_flags: Vec::new(),
        }
    }
}

/// How one queue depends on one peer.
pub struct PeerAccess {
    /// From here on the peer is known to have entered.
    entered: QueuePoint,
    /// Whether that takes a wait on its ready flag.
    waits: bool,
    /// The queue's last access to the peer's memory.
    last_access: Option<NodeId>,
}

pub struct SyncBuilder<'a> {
    target: &'a Target,
    pub graph: Reachability,
    pub queues: QueueTable,
    peer_accesses: FxHashMap<(QueueId, Rank), PeerAccess>,
}

/// Builds the graph, assuming that any queue may signal any other, on any number of flags.
pub fn synchronize(
    work: &TaskList,
    dependencies: &Dependencies,
    (queues, queue_of): (QueueTable, &[QueueId]),
    order: &[TaskId],
    target: &Target,
    channels: Option<&ChannelMap>,
    interrupt: &Interrupt,
) -> Result<SyncGraph, Interrupted> {
    let mut builder = SyncBuilder::new(work, queues, target);
    let mut node_of = vec![NONE; work.tasks.len()];
    let mut roce_reads = FxHashMap::default();
    // Each is a rank, and a node of another rank that must precede its exit.
    let mut remote_accesses = Vec::new();
    let mut wanted = Vec::new();
    for &id in order {
        interrupt.poll()?;
        let (task, before) = (&work.tasks[id as usize], dependencies.before(id));
        wanted.clear();
        let node_image = |task: Image| Image { id: node_of[task.id as usize], ..task };
        wanted.extend(before.iter().map(|edge| node_image(edge.image())));
        let written = before.iter().filter(|edge| edge.wrote_src).map(|edge| edge.image());
        let landed = written.into_iter().find(|write| work.tasks[write.id as usize].over_roce);
        let direct = landed.map(node_image);
        let queue = queue_of[id as usize];
        let node = builder.add_task(queue, (id, task), channels, &mut wanted, direct);
        node_of[id as usize] = node;
        if let Some(write) = landed {
            roce_reads.insert(node, write);
            let sender = work.orbits.apply(write.shift, work.tasks[write.id as usize].src().rank);
            remote_accesses.push((sender, node));
        }
    }
    builder.add_exits(remote_accesses, interrupt)?;
    Ok(SyncGraph { roce_reads, ..builder.finish() })
}

impl<'a> SyncBuilder<'a> {
    /// The graph has only the start of each rank.
    pub fn new(work: &TaskList, queues: QueueTable, target: &'a Target) -> Self {
        let mut graph = Reachability::new(work.tasks.len(), work.orbits.clone());
        for rank in 0..work.ranks() {
            graph.push(rank, NONE, [rank; 2], &[], None);
        }
        Self { target, graph, queues, peer_accesses: FxHashMap::default() }
    }

    pub fn finish(self) -> SyncGraph {
        SyncGraph { ready_waits: self.ready_waits(), ..SyncGraph::new(self.graph, self.queues) }
    }

    /// `direct` is a node that must signal this one itself, even if the order seems implied. After
    /// a write over RoCE, a signal on any other path could overtake the data.
    fn add_task(
        &mut self,
        queue: QueueId,
        (id, task): (TaskId, &Task),
        channels: Option<&ChannelMap>,
        wanted: &mut Vec<Image>,
        direct: Option<Image>,
    ) -> NodeId {
        let (rank, peer) = task.ranks();
        let mut continues = wanted.iter().copied().max();
        self.drop_implied(queue, wanted);
        if let Some((Err(position), node)) = direct.map(|node| (wanted.binary_search(&node), node))
        {
            wanted.insert(position, node);
        }
        // A third rank that used the peer's memory may have no link to this one: the peer relays.
        let ranks = |node: Image| self.graph.ranks(node);
        if wanted.iter().any(|&node| ranks(node)[0] != peer && !ranks(node).contains(&rank)) {
            let orbits = &self.graph.orbits;
            let far = wanted
                .extract_if(.., |node| ranks(*node)[0] == peer || !ranks(*node).contains(&rank))
                .map(|node| orbits.shifted(orbits.shift_from(peer), node))
                .collect();
            let role = QueueRole::link(task, peer, channels, orbits);
            let relay_queue = self.queues.get(orbits.representative(peer), role);
            let shift = orbits.shift_to(peer);
            continues = Some(Image { id: self.add_relay(relay_queue, far), shift });
            wanted.extend(continues);
        }
        let node =
            self.add(queue, if task.is_stage_end() { NONE } else { id }, peer, wanted, continues);
        let needs_entry = |place: Place| !self.target.banked || place.buffer.side().is_some();
        if task.places().any(|place| place.rank != rank && needs_entry(place)) {
            self.require_entry(QueuePoint { node, after_task: false }, peer).last_access =
                Some(node);
        }
        node
    }

    /// Adds a node that only waits.
    fn add_relay(&mut self, queue: QueueId, mut wanted: Vec<Image>) -> NodeId {
        let continues = wanted.iter().copied().max();
        self.drop_implied(queue, &mut wanted);
        self.add(queue, NONE, self.queues.owner(queue), &wanted, continues)
    }

    /// Reduces `wanted` to what the queue's next node really has to wait for. A new queue also
    /// waits for its rank's start.
    pub fn drop_implied(&mut self, queue: QueueId, wanted: &mut Vec<Image>) {
        if self.graph.tail(queue).is_none() {
            let start = self.queues.owner(queue);
            if self.target.brackets_queues {
                self.graph.push(queue, NONE, [start; 2], &[start.into()], None);
            } else {
                wanted.push(start.into());
            }
        }
        self.graph.drop_implied(queue, wanted);
    }

    fn add(
        &mut self,
        queue: QueueId,
        task: TaskId,
        peer: Rank,
        wanted: &[Image],
        continues: Option<Image>,
    ) -> NodeId {
        let rank = self.queues.owner(queue);
        for &node in wanted {
            let [from, to] = self.graph.ranks(node);
            if from != rank && to != rank && !self.target.banked {
                let peer = self.graph.orbits.pair(from, rank).1;
                self.require_entry(QueuePoint { node: node.id, after_task: true }, peer);
            }
        }
        self.graph.push(queue, task, [rank, peer], wanted, continues)
    }

    /// Makes sure that `peer` has entered by a point.
    pub fn require_entry(&mut self, point: QueuePoint, peer: Rank) -> &mut PeerAccess {
        let never = QueuePoint { node: NONE, after_task: true };
        let key = (self.graph.node(point.node).queue, peer);
        let access = self.peer_accesses.entry(key).or_insert(PeerAccess {
            entered: never,
            waits: false,
            last_access: None,
        });
        if point < access.entered {
            access.entered = point;
            // Without banks, both ranks of a task have entered by its end.
            let entered =
                |[own, other]: [Rank; 2]| own == peer || (other == peer && !self.target.banked);
            access.waits = !self.graph.follows(point.node, entered);
        }
        access
    }

    /// Ends each rank's first queue after its other queues and after its peers' last accesses.
    fn add_exits(
        &mut self,
        mut remote_accesses: Vec<(Rank, NodeId)>,
        interrupt: &Interrupt,
    ) -> Result<(), Interrupted> {
        for (&(_, peer), access) in &self.peer_accesses {
            remote_accesses.extend(access.last_access.map(|node| (peer, node)));
        }
        let orbits = self.graph.orbits.clone();
        let mut by_rank = vec![Vec::new(); self.queues.ranks() as usize];
        for (peer, id) in remote_accesses {
            let access = Image { id, shift: orbits.shift_from(peer) };
            by_rank[orbits.representative(peer) as usize].push(access);
        }
        for rank in orbits.representatives() {
            interrupt.poll()?;
            let mut wanted = std::mem::take(&mut by_rank[rank as usize]);
            let tails = self.queues.of(rank).iter().filter_map(|&queue| self.graph.tail(queue));
            wanted.extend(tails.map(Image::from));
            self.drop_implied(rank, &mut wanted);
            self.add(rank, NONE, rank, &wanted, None);
        }
        Ok(())
    }

    /// A ready flag is set once, so if several queues need it the rank waits before it forks them.
    fn ready_waits(&self) -> Vec<(QueuePoint, Rank)> {
        let mut points: FxHashMap<(Rank, Rank), QueuePoint> = FxHashMap::default();
        for (&(queue, peer), access) in self.peer_accesses.iter().filter(|entry| entry.1.waits) {
            let rank = self.queues.owner(queue);
            let start = QueuePoint { node: rank, after_task: false };
            points.entry((rank, peer)).and_modify(|point| *point = start).or_insert(access.entered);
        }
        let mut waits = Vec::from_iter(points.into_iter().map(|((_, peer), point)| (point, peer)));
        waits.sort_unstable();
        waits
    }
}
