//! Minimum cuts between a set of ranks and all other ranks.

use hcclang_ir::{Interrupt, Interrupted, Rank};
use hcclang_topology::{Link, Node, Topology};

use super::maxflow::FlowGraph;

/// The direction in which data crosses the boundary of a set of ranks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum CutDirection {
    Out,
    In,
}

impl CutDirection {
    pub const BOTH: [Self; 2] = [Self::Out, Self::In];

    pub fn opposite(self) -> Self {
        if self == Self::Out { Self::In } else { Self::Out }
    }

    /// A link's end on the set's side, and its other end.
    fn ends(self, link: &Link) -> (Node, Node) {
        if self == Self::Out { (link.from, link.to) } else { (link.to, link.from) }
    }
}

/// A set of ranks, with both a list and a membership test.
pub(super) struct RankSet {
    ranks: Vec<Rank>,
    all: u32,
    /// Empty for a set that is so small that a search of the list is faster than filling this.
    holds: Vec<bool>,
}

impl RankSet {
    /// `ranks` must have no duplicates.
    pub fn new(ranks: Vec<Rank>, all: u32) -> Self {
        let mut holds = Vec::new();
        if ranks.len().pow(2) * 64 >= all as usize {
            holds.resize(all as usize, false);
            ranks.iter().for_each(|&rank| holds[rank as usize] = true);
        }
        Self { ranks, all, holds }
    }

    pub fn ranks(&self) -> &[Rank] {
        &self.ranks
    }

    pub fn holds(&self, rank: Rank) -> bool {
        self.holds.get(rank as usize).copied().unwrap_or_else(|| self.ranks.contains(&rank))
    }

    /// How many ranks it does not hold.
    pub fn outside(&self) -> usize {
        self.all as usize - self.ranks.len()
    }

    pub fn others(&self) -> impl Iterator<Item = Rank> {
        (0..self.all).filter(|&rank| !self.holds(rank))
    }
}

/// Finds minimum cuts in one direction. For [`CutDirection::In`] all links are reversed, so the
/// code is written for outgoing data.
///
/// A cut may put each switch on either side. The set is contracted to one node and the other ranks
/// to another, so the flow graph is only as large as the number of switches.
pub(super) struct CutFinder<'a> {
    topology: &'a Topology,
    direction: CutDirection,
    /// For each node: the links that leave it.
    leaving: Vec<Vec<u32>>,
    /// For each rank: the links that come to it from a switch.
    arriving: Vec<Vec<u32>>,
    /// Its nodes are the switches, then the set, then all other ranks.
    graph: FlowGraph,
    switches: Vec<CutSwitch>,
    /// The switches that have links to the last set.
    touched: Vec<u32>,
}

struct CutSwitch {
    /// Its arcs in the graph: from the set, and to the other ranks.
    arcs: [usize; 2],
    /// Its bandwidth to all ranks.
    to_ranks: f64,
    has_trunks: bool,
    /// Its bandwidth from the last set and to the other ranks, if it has links to that set.
    loads: Option<[f64; 2]>,
}

impl CutSwitch {
    fn loads(&self) -> [f64; 2] {
        self.loads.unwrap_or([0.0, self.to_ranks])
    }

    /// Whether it gets as much from the set as it can deliver to other ranks, or more.
    fn is_full(&self) -> bool {
        self.loads.is_some_and(|[from_set, to_others]| from_set >= to_others)
    }
}

impl<'a> CutFinder<'a> {
    pub fn new(topology: &'a Topology, direction: CutDirection) -> Self {
        let count = topology.switches();
        let mut graph = FlowGraph::new(count as usize + 2);
        let mut switches = Vec::from_iter((0..count).map(|at| {
            let arcs = [graph.add(count, at, 0.0), graph.add(at, count + 1, 0.0)];
            CutSwitch { arcs, to_ranks: 0.0, has_trunks: false, loads: None }
        }));
        let mut leaving = vec![Vec::new(); (topology.ranks() + count) as usize];
        let mut arriving = vec![Vec::new(); topology.ranks() as usize];
        for (id, link) in (0..).zip(topology.links()) {
            leaving[direction.ends(link).0.index(topology.ranks()) as usize].push(id);
            match direction.ends(link) {
                (Node::Rank(_), _) => {}
                (Node::Switch(switch), Node::Rank(rank)) => {
                    arriving[rank as usize].push(id);
                    switches[switch as usize].to_ranks += link.bandwidth;
                }
                (Node::Switch(from), Node::Switch(to)) => {
                    switches[from as usize].has_trunks = true;
                    graph.add(from, to, link.bandwidth);
                }
            }
        }
        Self { topology, direction, leaving, arriving, graph, switches, touched: Vec::new() }
    }

    /// The bandwidth of the minimum cut around a set.
    pub fn capacity(&mut self, group: &RankSet) -> f64 {
        let direct = self.attach(group);
        if self.is_local() {
            let passed = self.touched.iter().map(|&at| self.switches[at as usize].loads());
            return direct
                + passed
                    .map(|[from_set, to_others]| from_set.min(to_others).max(0.0))
                    .sum::<f64>();
        }
        for switch in &self.switches {
            switch
                .arcs
                .into_iter()
                .zip(switch.loads())
                .for_each(|(arc, load)| *self.graph.capacity(arc) = load);
        }
        let group_node = self.topology.switches();
        direct + self.graph.flow(group_node, group_node + 1, f64::INFINITY)
    }

    /// Computes the switches' loads for a set, and returns the bandwidth of its links to other ranks.
    fn attach(&mut self, group: &RankSet) -> f64 {
        self.touched.drain(..).for_each(|at| self.switches[at as usize].loads = None);
        let mut direct = 0.0;
        for &rank in group.ranks() {
            for &id in self.leaving[rank as usize].iter().chain(&self.arriving[rank as usize]) {
                let link = &self.topology.links()[id as usize];
                let (at, change) = match self.direction.ends(link) {
                    (Node::Switch(at), _) => (at, [0.0, -link.bandwidth]),
                    (_, Node::Switch(at)) => (at, [link.bandwidth, 0.0]),
                    (_, Node::Rank(peer)) => {
                        direct += if group.holds(peer) { 0.0 } else { link.bandwidth };
                        continue;
                    }
                };
                let switch = &mut self.switches[at as usize];
                let [from_set, to_others] = switch.loads();
                if switch.loads.replace([from_set + change[0], to_others + change[1]]).is_none() {
                    self.touched.push(at);
                }
            }
        }
        direct
    }

    /// Whether no trunk can add to the flow from the last set, so that no search is needed.
    fn is_local(&self) -> bool {
        let mut touched = self.touched.iter().map(|&at| &self.switches[at as usize]);
        touched.all(|switch| !(switch.has_trunks && switch.is_full()))
    }

    /// The links of the minimum cut around a set.
    pub fn cut(&mut self, group: &RankSet) -> Vec<u32> {
        self.capacity(group);
        let is_local = self.is_local();
        let is_inside = |node| match node {
            Node::Rank(rank) => group.holds(rank),
            Node::Switch(switch) if is_local => self.switches[switch as usize].is_full(),
            Node::Switch(switch) => !self.graph.is_with_sink(switch),
        };
        let switches =
            if is_local { self.touched.clone() } else { (0..self.topology.switches()).collect() };
        let switches = switches.into_iter().filter(|&at| is_inside(Node::Switch(at)));
        let nodes =
            group.ranks().iter().copied().chain(switches.map(|at| self.topology.ranks() + at));
        let crosses =
            |&id: &u32| !is_inside(self.direction.ends(&self.topology.links()[id as usize]).1);
        nodes.flat_map(|node| &self.leaving[node as usize]).copied().filter(crosses).collect()
    }

    /// Among all sets that exclude one of `sinks`, finds the one with the highest ratio of weight
    /// to cut capacity, if that is more than `floor` seconds.
    ///
    /// A source supplies each rank with its weight divided by the longest time so far. If a sink
    /// cannot absorb the whole supply, it is behind a worse cut, and the time is raised. If it can,
    /// it is inside every cut that is worse still. It is then merged into the source, which keeps
    /// later flows short.
    pub fn worst_group(
        &mut self,
        weights: &[f64],
        sinks: impl Iterator<Item = Rank>,
        floor: f64,
        interrupt: &Interrupt,
    ) -> Result<Option<RankSet>, Interrupted> {
        let ranks = self.topology.ranks();
        let source = ranks + self.topology.switches();
        let mut graph = FlowGraph::new(source as usize + 1);
        for link in self.topology.links() {
            let (from, to) = self.direction.ends(link);
            graph.add(from.index(ranks), to.index(ranks), link.bandwidth);
        }
        let offer = |rank| graph.add(source, rank, weights[rank as usize] / floor);
        let offers = Vec::from_iter((0..ranks).map(offer));
        let (total, mut time, mut worst) = (weights.iter().sum::<f64>(), floor, None);
        graph.clear_flow();
        for sink in sinks {
            loop {
                interrupt.poll()?;
                let enough = total / time * (1.0 - 1e-12);
                if graph.more_flow(source, sink, enough) >= enough {
                    break;
                }
                let inside = (0..ranks).filter(|&rank| !graph.is_with_sink(rank));
                let group = RankSet::new(inside.collect(), ranks);
                let weight: f64 = group.ranks().iter().map(|&rank| weights[rank as usize]).sum();
                let longer = weight / self.capacity(&group);
                if weight == 0.0 || longer <= time {
                    break;
                }
                offers.iter().for_each(|&arc| *graph.capacity(arc) *= time / longer);
                graph.clear_flow();
                (time, worst) = (longer, Some(group));
                if time.is_infinite() {
                    return Ok(worst);
                }
            }
            graph.open(offers[sink as usize]);
        }
        Ok(worst)
    }
}
