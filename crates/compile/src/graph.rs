//! The happens-before order that queues and flags impose, and a search for what it already implies.
//!
//! The search has a budget, so it may miss a path. That costs a needless wait or slot, never a fault.

use std::collections::BinaryHeap;
use std::sync::Arc;

use hcclang_ir::{Rank, Shift};
use rustc_hash::FxHashMap;

use crate::orbits::{Image, Orbits};
use crate::queues::QueueId;
use crate::task::{NONE, TaskId};

/// An index into [`Reachability::nodes`]. A node follows only nodes with smaller numbers.
pub type NodeId = u32;

/// One position in a queue: its waits, its task if it has one, then its signals.
#[derive(Debug, Clone, Copy)]
pub struct QueueNode {
    pub queue: QueueId,
    /// The transfer, or `NONE`.
    pub task: TaskId,
    /// The queue's rank and the task's other rank.
    pub ranks: [Rank; 2],
    previous: NodeId,
    /// Nodes of one chain lie on one path, which follows a piece of data from rank to rank.
    /// Comparing chains answers in one step what would otherwise take a walk round a whole ring.
    chain: Image,
    ends_chain: bool,
    first_edge: u32,
}

/// A signal after one node and its wait before another, in another queue.
#[derive(Debug, Clone, Copy)]
pub struct SignalEdge {
    /// In the frame of `to`.
    pub from: Image,
    pub to: NodeId,
}

/// The latest node of a queue or chain that the search has reached, if `search` is the current one.
#[derive(Debug, Clone, Copy, Default)]
struct SearchMark {
    search: u32,
    latest: NodeId,
}

/// A mark for each queue or chain, and for those of their images that the search has reached.
#[derive(Debug, Default)]
struct SearchMarks {
    own: Vec<SearchMark>,
    images: FxHashMap<Image, NodeId>,
}

impl SearchMarks {
    fn covers(&self, search: u32, line: Image, node: NodeId) -> bool {
        if line.shift != Shift::NONE {
            return self.images.get(&line).is_some_and(|&latest| latest >= node);
        }
        let mark = self.own[line.id as usize];
        mark.search == search && mark.latest >= node
    }

    /// Returns whether the node is the latest reached.
    fn raise(&mut self, search: u32, line: Image, node: NodeId) -> bool {
        let raised = !self.covers(search, line, node);
        if raised && line.shift == Shift::NONE {
            self.own[line.id as usize] = SearchMark { search, latest: node };
        } else if raised {
            self.images.insert(line, node);
        }
        raised
    }

    fn forget_images(&mut self) {
        // Clearing costs as much as the capacity, which one wide search may have blown up.
        match self.images.len() {
            0 => {}
            used if 16 * used.max(16) < self.images.capacity() => {
                self.images = FxHashMap::default()
            }
            _ => self.images.clear(),
        }
    }
}

#[derive(Debug)]
pub struct Reachability {
    pub orbits: Arc<Orbits>,
    pub nodes: Vec<QueueNode>,
    /// By waiting node, then by signalling node.
    pub edges: Vec<SignalEdge>,
    tails: Vec<NodeId>,
    budget: usize,
    search: u32,
    queue_marks: SearchMarks,
    chain_marks: SearchMarks,
    frontier: BinaryHeap<Image>,
    /// Reached nodes with too many waits to follow them all.
    hubs: Vec<Image>,
}

impl Reachability {
    /// Small Plans are searched to the end; large ones near each node, to keep the cost linear.
    pub fn new(tasks: usize, orbits: Arc<Orbits>) -> Self {
        let images = tasks * orbits.symmetry.order() as usize;
        Self {
            orbits,
            nodes: Vec::with_capacity(2 * tasks),
            edges: Vec::with_capacity(2 * tasks),
            tails: Vec::new(),
            budget: search_budget(images),
            search: 0,
            queue_marks: SearchMarks::default(),
            chain_marks: SearchMarks { own: Vec::with_capacity(tasks), ..SearchMarks::default() },
            frontier: BinaryHeap::new(),
            hubs: Vec::new(),
        }
    }

    pub fn node(&self, id: NodeId) -> &QueueNode {
        &self.nodes[id as usize]
    }

    /// The rank that performs an image of a node, and its task's other rank.
    pub fn ranks(&self, node: Image) -> [Rank; 2] {
        let [own, other] = self.node(node.id).ranks;
        [self.orbits.apply(node.shift, own), self.orbits.apply(node.shift, other)]
    }

    /// The rank that an edge signals, in the frame of the signalling node.
    pub fn receiver(&self, edge: SignalEdge) -> Rank {
        self.orbits.apply(self.orbits.inverse(edge.from.shift), self.node(edge.to).ranks[0])
    }

    /// The last node of a queue so far.
    pub fn tail(&self, queue: QueueId) -> Option<NodeId> {
        self.tails.get(queue as usize).copied().filter(|&tail| tail != NONE)
    }

    /// The node before this one in its queue.
    pub fn previous(&self, id: NodeId) -> Option<NodeId> {
        Some(self.node(id).previous).filter(|&previous| previous != NONE)
    }

    /// The indices of the edges that a node waits for.
    pub fn waits(&self, id: NodeId) -> std::ops::Range<usize> {
        let end = self
            .nodes
            .get(id as usize + 1)
            .map_or(self.edges.len(), |next| next.first_edge as usize);
        self.node(id).first_edge as usize..end
    }

    /// Appends a node that waits for `after`, ascending, and continues the data of `continues`.
    pub fn push(
        &mut self,
        queue: QueueId,
        task: TaskId,
        ranks: [Rank; 2],
        after: &[Image],
        continues: Option<Image>,
    ) -> NodeId {
        let id = self.nodes.len() as NodeId;
        if self.tails.len() <= queue as usize {
            self.tails.resize(queue as usize + 1, NONE);
            self.queue_marks.own.resize(queue as usize + 1, SearchMark::default());
        }
        let chain = match continues.map(|it| (&mut self.nodes[it.id as usize], it.shift)) {
            Some((before, shift)) if before.ends_chain => {
                before.ends_chain = false;
                self.orbits.shifted(shift, before.chain)
            }
            _ => {
                self.chain_marks.own.push(SearchMark::default());
                Image::from(self.chain_marks.own.len() as u32 - 1)
            }
        };
        let previous = std::mem::replace(&mut self.tails[queue as usize], id);
        self.nodes.push(QueueNode {
            queue,
            task,
            ranks,
            previous,
            chain,
            ends_chain: true,
            first_edge: self.edges.len() as u32,
        });
        self.edges.extend(after.iter().map(|&from| SignalEdge { from, to: id }));
        id
    }

    /// Sorts `wanted`, and drops those that precede the queue's tail or another of them.
    pub fn drop_implied(&mut self, queue: QueueId, wanted: &mut Vec<Image>) {
        self.start_search(self.tail(queue).map(Image::from));
        wanted.sort_unstable_by(|a, b| b.cmp(a));
        wanted.retain(|&node| {
            let needed = !self.reaches_back_to(node);
            if needed {
                self.reach(node);
            }
            needed
        });
        wanted.reverse();
    }

    /// Lets each search go as far as in a graph of so many tasks.
    pub fn set_effort(&mut self, tasks: usize) {
        self.budget = search_budget(tasks);
    }

    /// Whether all of `earlier`, descending, are known to be done before `later` starts.
    pub fn precede(&mut self, earlier: &[Image], later: Image) -> bool {
        self.start_search(Some(later));
        earlier.iter().all(|&node| node.id < later.id && self.reaches_back_to(node))
    }

    /// Whether a node is known to start after one whose ranks satisfy `wanted`.
    pub fn follows(&mut self, node: NodeId, wanted: impl Fn([Rank; 2]) -> bool) -> bool {
        self.start_search(None);
        self.expand(node.into());
        for _ in 0..self.budget {
            let Some(&latest) = self.frontier.peek() else { break };
            if wanted(self.ranks(latest)) {
                return true;
            }
            self.advance();
        }
        false
    }

    fn start_search(&mut self, from: Option<Image>) {
        self.search += 1;
        self.queue_marks.forget_images();
        self.chain_marks.forget_images();
        self.frontier.clear();
        self.hubs.clear();
        from.into_iter().for_each(|node| self.reach(node));
    }

    /// Walks back, latest node first, as far as `target`. Later calls must ask for earlier targets.
    fn reaches_back_to(&mut self, target: Image) -> bool {
        let (queue, chain) = self.queue_and_chain(target);
        let mut budget = self.budget;
        loop {
            let waits_for_it = |hub: &Image| {
                let target = self.orbits.shifted(self.orbits.inverse(hub.shift), target);
                self.edges[self.waits(hub.id)].binary_search_by_key(&target, |it| it.from).is_ok()
            };
            if self.queue_marks.covers(self.search, queue, target.id)
                || self.chain_marks.covers(self.search, chain, target.id)
                || self.hubs.iter().any(waits_for_it)
            {
                return true;
            }
            if budget == 0 || self.frontier.peek().is_none_or(|latest| latest.id < target.id) {
                return false;
            }
            budget = budget.saturating_sub(self.advance());
        }
    }

    /// Expands the latest node of the frontier, and returns the cost.
    fn advance(&mut self) -> usize {
        let Some(latest) = self.frontier.pop() else { return 1 };
        while self.frontier.peek() == Some(&latest) {
            self.frontier.pop();
        }
        self.expand(latest)
    }

    fn expand(&mut self, node: Image) -> usize {
        const HUBS: usize = 4;
        let previous = Image { id: self.node(node.id).previous, ..node };
        if previous.id != NONE {
            self.mark(previous);
            self.frontier.push(previous);
        }
        let waits = self.waits(node.id);
        if waits.len() > self.budget {
            self.hubs.extend((self.hubs.len() < HUBS).then_some(node));
            return 1;
        }
        for edge in waits.clone() {
            self.reach(self.orbits.shifted(node.shift, self.edges[edge].from));
        }
        1 + waits.len()
    }

    fn reach(&mut self, node: Image) {
        // Otherwise the walk down its queue comes to it anyway.
        if self.mark(node) {
            self.frontier.push(node);
        }
    }

    /// Returns whether the node is the latest reached in its queue.
    fn mark(&mut self, node: Image) -> bool {
        let (queue, chain) = self.queue_and_chain(node);
        self.chain_marks.raise(self.search, chain, node.id);
        self.queue_marks.raise(self.search, queue, node.id)
    }

    fn queue_and_chain(&self, node: Image) -> (Image, Image) {
        let QueueNode { queue, chain, .. } = *self.node(node.id);
        (Image { id: queue, ..node }, self.orbits.shifted(node.shift, chain))
    }
}

/// The nodes that one search may visit in a graph of so many tasks.
fn search_budget(tasks: usize) -> usize {
    ((1 << 21) / tasks.max(1)).max(32)
}
