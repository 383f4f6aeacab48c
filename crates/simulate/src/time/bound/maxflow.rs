//! Minimum cuts, by Dinic's algorithm.

const UNREACHED: u32 = u32::MAX;

/// A directed graph with capacities. Arc `a ^ 1` is the reverse of arc `a`.
pub(super) struct FlowGraph {
    arcs_of: Vec<Vec<u32>>,
    heads: Vec<u32>,
    capacities: Vec<f64>,
    residual: Vec<f64>,
    levels: Vec<u32>,
    /// For each node: how many of its arcs are exhausted in this phase.
    tried: Vec<u32>,
    /// The nodes that the last search reached, the nearest to the sink first.
    found: Vec<u32>,
}

impl FlowGraph {
    pub fn new(nodes: usize) -> Self {
        Self {
            arcs_of: vec![Vec::new(); nodes],
            heads: Vec::new(),
            capacities: Vec::new(),
            residual: Vec::new(),
            levels: vec![UNREACHED; nodes],
            tried: vec![0; nodes],
            found: Vec::new(),
        }
    }

    /// Adds an arc and returns its index.
    pub fn add(&mut self, from: u32, to: u32, capacity: f64) -> usize {
        let arc = self.heads.len();
        self.arcs_of[from as usize].push(arc as u32);
        self.arcs_of[to as usize].push(arc as u32 + 1);
        self.heads.extend([to, from]);
        self.capacities.extend([capacity, 0.0]);
        arc
    }

    pub fn capacity(&mut self, arc: usize) -> &mut f64 {
        &mut self.capacities[arc]
    }

    /// The maximum flow. It may stop early once the flow reaches `enough`.
    pub fn flow(&mut self, source: u32, sink: u32, enough: f64) -> f64 {
        self.clear_flow();
        self.more_flow(source, sink, enough)
    }

    pub fn clear_flow(&mut self) {
        self.residual.clone_from(&self.capacities);
    }

    /// Gives an arc from the source an infinite capacity, and keeps the flow.
    pub fn open(&mut self, arc: usize) {
        (self.capacities[arc], self.residual[arc]) = (f64::INFINITY, f64::INFINITY);
    }

    /// The same as [`Self::flow`], on top of earlier flows whose sinks have an [open](Self::open) arc.
    /// No cut separates those from the source, so their flows change no cut's capacity.
    pub fn more_flow(&mut self, source: u32, sink: u32, enough: f64) -> f64 {
        let mut total = 0.0;
        while total < enough && self.level(source, sink) {
            total = self.block(source, sink, total, enough);
        }
        total
    }

    /// Whether a node is on the sink's side of a minimum cut. Valid only after a flow below
    /// `enough`.
    pub fn is_with_sink(&self, node: u32) -> bool {
        self.levels[node as usize] != UNREACHED
    }

    /// Breadth-first search from the sink. It stops at the source, which is usually near.
    fn level(&mut self, source: u32, sink: u32) -> bool {
        for node in self.found.drain(..) {
            (self.levels[node as usize], self.tried[node as usize]) = (UNREACHED, 0);
        }
        self.levels[sink as usize] = 0;
        self.found.push(sink);
        let mut done = 0;
        while let Some(&node) = self.found.get(done).filter(|_| !self.is_with_sink(source)) {
            done += 1;
            let level = self.levels[node as usize];
            for &arc in &self.arcs_of[node as usize] {
                let tail = self.heads[arc as usize];
                if self.residual[arc as usize ^ 1] > 0.0 && self.levels[tail as usize] == UNREACHED
                {
                    self.levels[tail as usize] = level + 1;
                    self.found.push(tail);
                }
            }
        }
        self.is_with_sink(source)
    }

    /// Adds a blocking flow to `total`, or less if that is `enough`. Each push leaves one arc at
    /// exactly 0, so rounding cannot cause an endless loop.
    fn block(&mut self, source: u32, sink: u32, mut total: f64, enough: f64) -> f64 {
        let mut path = Vec::<usize>::new();
        while total < enough {
            let node = path.last().map_or(source, |&arc| self.heads[arc]) as usize;
            if node == sink as usize {
                let push = path.iter().map(|&arc| self.residual[arc]).fold(f64::INFINITY, f64::min);
                for arc in path.drain(..) {
                    self.residual[arc] -= push;
                    self.residual[arc ^ 1] += push;
                }
                total += push;
                continue;
            }
            let Some(&arc) = self.arcs_of[node].get(self.tried[node] as usize) else {
                self.levels[node] = UNREACHED;
                if path.pop().is_none() {
                    return total;
                }
                continue;
            };
            let (arc, head) = (arc as usize, self.heads[arc as usize] as usize);
            if self.residual[arc] > 0.0 && self.levels[head] == self.levels[node] - 1 {
                path.push(arc);
            } else {
                self.tried[node] += 1;
            }
        }
        total
    }
}
