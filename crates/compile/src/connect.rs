//! Puts tasks in their queues and connects the queues, so that calls can follow one another without
//! a barrier.
//!
//! Only ranks that exchange data exchange signals. Nothing touches or signals a peer before that
//! peer has entered the call, and no rank exits while a peer still touches its memory. On a banked
//! Target, that concerns the peer's input and output alone.

use hcclang_ir::{Interrupt, Interrupted, Place, Rank, Target};
use rustc_hash::FxHashMap;

use crate::depend::Dependencies;
use crate::graph::{Graph, NodeId};
use crate::queues::{Purpose, QueueId, Queues};
use crate::task::{NONE, Task, TaskId, Work};

/// A point in a queue: before a node's task, or after it and before its signals.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    pub node: NodeId,
    pub after_task: bool,
}

pub struct Connected {
    /// Node `r` starts rank `r`'s first queue.
    pub graph: Graph,
    pub queues: Queues,
    /// Where the ready flag of which peer is awaited, ascending.
    pub ready_waits: Vec<(Point, Rank)>,
    /// The nodes that wait for the done flag of a task. Other tasks block their queue.
    pub completions: FxHashMap<NodeId, TaskId>,
}

/// What one queue has to do with one peer.
struct Contact {
    /// From here on the peer is known to have entered.
    entered: Point,
    /// Whether that takes a wait on its ready flag.
    waits: bool,
    /// The queue's last access to the peer's memory.
    last_access: Option<NodeId>,
}

struct Connector<'a> {
    target: &'a Target,
    graph: Graph,
    queues: Queues,
    contacts: FxHashMap<(QueueId, Rank), Contact>,
    /// By ordered pair of ranks: the pairs of queues between which it signals.
    routes: FxHashMap<(Rank, Rank), Vec<(QueueId, QueueId)>>,
}

pub fn connect(
    work: &Work,
    dependencies: &Dependencies,
    queues: Queues,
    queue_of: &[QueueId],
    order: &[TaskId],
    target: &Target,
    interrupt: &Interrupt,
) -> Result<Connected, Interrupted> {
    let mut graph = Graph::new(work.tasks.len());
    for rank in 0..work.ranks() {
        graph.push(rank, NONE, [rank; 2], &[], None);
    }
    let mut connector = Connector {
        target,
        graph,
        queues,
        contacts: FxHashMap::default(),
        routes: FxHashMap::default(),
    };
    let mut node_of = vec![NONE; work.tasks.len()];
    let mut wanted = Vec::new();
    for &id in order {
        interrupt.poll()?;
        wanted.clear();
        wanted.extend(dependencies.before(id).iter().map(|edge| node_of[edge.on as usize]));
        node_of[id as usize] =
            connector.add_task(queue_of[id as usize], id, &work.tasks[id as usize], &mut wanted);
    }
    connector.add_exits(work.ranks(), interrupt)?;
    let ready_waits = connector.ready_waits();
    let Connector { graph, queues, .. } = connector;
    Ok(Connected { graph, queues, ready_waits, completions: FxHashMap::default() })
}

impl Connector<'_> {
    fn add_task(
        &mut self,
        queue: QueueId,
        id: TaskId,
        task: &Task,
        wanted: &mut Vec<NodeId>,
    ) -> NodeId {
        let (rank, peer) = task.ranks();
        let mut continues = wanted.iter().copied().max();
        self.narrow(queue, wanted);
        // A third rank that used the peer's memory may have no link to this one: the peer relays.
        let ranks = |node: NodeId| self.graph.node(node).ranks;
        if wanted.iter().any(|&node| ranks(node)[0] != peer && !ranks(node).contains(&rank)) {
            let far = wanted
                .extract_if(.., |node| ranks(*node)[0] == peer || !ranks(*node).contains(&rank))
                .collect();
            let link = Purpose::Link {
                peer: rank,
                inbound: task.dst.rank == peer,
                layer: task.control.layer,
            };
            let gate = self.queues.get(peer, link);
            continues = Some(self.add_relay(gate, far));
            wanted.extend(continues);
        }
        let node =
            self.add(queue, if task.is_stage_end() { NONE } else { id }, peer, wanted, continues);
        let lent = |place: Place| !self.target.banked || place.buffer.side().is_some();
        if task.places().any(|place| place.rank != rank && lent(place)) {
            self.require_entry(Point { node, after_task: false }, peer).last_access = Some(node);
        }
        node
    }

    /// Adds a node that only waits.
    fn add_relay(&mut self, queue: QueueId, mut wanted: Vec<NodeId>) -> NodeId {
        let continues = wanted.iter().copied().max();
        self.narrow(queue, &mut wanted);
        self.add(queue, NONE, self.queues.owner(queue), &mut wanted, continues)
    }

    /// Leaves in `wanted` what the queue's next node really has to wait for, its fork included.
    fn narrow(&mut self, queue: QueueId, wanted: &mut Vec<NodeId>) {
        if self.graph.tail(queue).is_none() {
            let start = self.queues.owner(queue);
            if self.target.brackets_queues {
                self.graph.push(queue, NONE, [start; 2], &[start], None);
            } else {
                wanted.push(start);
            }
        }
        self.graph.drop_implied(queue, wanted);
    }

    fn add(
        &mut self,
        queue: QueueId,
        task: TaskId,
        peer: Rank,
        wanted: &mut Vec<NodeId>,
        continues: Option<NodeId>,
    ) -> NodeId {
        let rank = self.queues.owner(queue);
        for node in wanted.iter_mut() {
            let from = self.graph.node(*node).ranks[0];
            if from != rank && !self.admit_route(self.graph.node(*node).queue, queue) {
                let (near, far) = self.shared_route(from, rank);
                let sent = self.add_relay(near, vec![*node]);
                *node = self.add_relay(far, vec![sent]);
            }
        }
        if self.target.peer_flags.is_some() {
            wanted.retain(|&node| self.graph.node(node).queue != queue);
            wanted.sort_unstable();
        }
        for &node in wanted.iter() {
            let [from, to] = self.graph.node(node).ranks;
            if from != rank && to != rank && !self.target.banked {
                self.require_entry(Point { node, after_task: true }, rank);
            }
        }
        self.graph.push(queue, task, [rank, peer], wanted, continues)
    }

    /// Whether one queue may signal a queue of another rank directly.
    ///
    /// A flag is reused only between the same two queues, or two waits could compete for it. Each
    /// such route takes a flag in both directions, so a pair of ranks can afford only so many.
    fn admit_route(&mut self, from: QueueId, to: QueueId) -> bool {
        let Some(flags) = self.target.peer_flags else { return true };
        let pair = (self.queues.owner(from), self.queues.owner(to));
        let routes = self.routes.entry(pair).or_default();
        if routes.contains(&(from, to)) {
            return true;
        }
        if routes.len() + 1 < flags as usize / 4 {
            routes.push((from, to));
            return true;
        }
        self.shared_route(pair.0, pair.1) == (from, to)
    }

    /// The route that carries all other signals from one rank to another.
    fn shared_route(&mut self, from: Rank, to: Rank) -> (QueueId, QueueId) {
        let link = |peer, inbound| Purpose::Link { peer, inbound, layer: None };
        (self.queues.get(from, link(to, false)), self.queues.get(to, link(from, true)))
    }

    /// Makes sure that `peer` has entered by a point.
    fn require_entry(&mut self, point: Point, peer: Rank) -> &mut Contact {
        let never = Point { node: NONE, after_task: true };
        let key = (self.graph.node(point.node).queue, peer);
        let contact = self.contacts.entry(key).or_insert(Contact {
            entered: never,
            waits: false,
            last_access: None,
        });
        if point < contact.entered {
            contact.entered = point;
            // Without banks, both ranks of a task have entered by its end.
            let entered =
                |[own, other]: [Rank; 2]| own == peer || (other == peer && !self.target.banked);
            contact.waits = !self.graph.follows(point.node, entered);
        }
        contact
    }

    /// Ends each rank's first queue after its other queues and after its peers' last accesses.
    fn add_exits(&mut self, ranks: u32, interrupt: &Interrupt) -> Result<(), Interrupted> {
        let mut visitors = vec![Vec::new(); ranks as usize];
        for (&(_, peer), contact) in &self.contacts {
            visitors[peer as usize].extend(contact.last_access);
        }
        // Where signals may be relayed or held back for a flag, a queue's last node is not its
        // last step, and the join needs a node of its own after all others.
        let closes = self.target.brackets_queues
            || self.target.peer_flags.or(self.target.local_flags).is_some();
        for (rank, mut wanted) in (0..).zip(visitors) {
            interrupt.poll()?;
            wanted.extend(self.queues.of(rank).iter().filter_map(|&queue| self.graph.tail(queue)));
            self.narrow(rank, &mut wanted);
            wanted.retain(|&node| !closes || self.graph.node(node).ranks[0] != rank);
            self.add(rank, NONE, rank, &mut wanted, None);
        }
        for rank in (0..ranks).filter(|_| closes) {
            let mut closed = Vec::new();
            for &queue in &self.queues.of(rank)[1..] {
                if self.graph.tail(queue).is_some() {
                    closed.push(self.graph.push(queue, NONE, [rank; 2], &[], None));
                }
            }
            self.graph.push(rank, NONE, [rank; 2], &closed, None);
        }
        Ok(())
    }

    /// A ready flag is set once, so if several queues need it the rank waits before it forks them.
    fn ready_waits(&self) -> Vec<(Point, Rank)> {
        let mut points: FxHashMap<(Rank, Rank), Point> = FxHashMap::default();
        for (&(queue, peer), contact) in self.contacts.iter().filter(|entry| entry.1.waits) {
            let rank = self.queues.owner(queue);
            let start = Point { node: rank, after_task: false };
            points
                .entry((rank, peer))
                .and_modify(|point| *point = start)
                .or_insert(contact.entered);
        }
        let mut waits = Vec::from_iter(points.into_iter().map(|((_, peer), point)| (point, peer)));
        waits.sort_unstable();
        waits
    }
}
