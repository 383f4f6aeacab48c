//! Multi-commodity routing: finds paths for blocks that each have one sender and one receiver, and
//! divides the blocks among them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hcclang_ir::{CollectiveKind as Kind, Interrupt, Interrupted, Rank};

use crate::problem::Problem;
use crate::split::{ResourceLoad, SplitOption, split};
use crate::wiring::{self, Wire};

/// Indices into [`PathFinder::wires`], from the sender to the receiver.
pub type WirePath = Vec<u32>;

/// A block that must move to another rank, and the paths that are known for it.
#[derive(Debug, Clone)]
pub struct BlockDemand {
    pub from: Rank,
    pub to: Rank,
    /// Its bytes over those of the mean block.
    pub weight: f64,
    /// Each with its share of the block.
    pub paths: Vec<(WirePath, f64)>,
}

pub struct PathFinder<'a> {
    problem: &'a Problem<'a>,
    interrupt: &'a Interrupt,
    pub wires: Vec<Wire>,
    /// Whether searches start at the receivers, and for each rank the wires that a search follows
    /// from it.
    backward: bool,
    onward: Vec<Vec<u32>>,
    /// For each link: the seconds that a block takes.
    seconds: Vec<f64>,
}

impl<'a> PathFinder<'a> {
    pub fn new(problem: &'a Problem<'a>, interrupt: &'a Interrupt) -> Result<Self, Interrupted> {
        let (topology, backward) = (problem.request.topology, problem.request.kind == Kind::Gather);
        let (mut wires, mut onward) = (Vec::new(), Vec::new());
        for near in 0..problem.ranks() {
            interrupt.poll()?;
            let first = wires.len() as u32;
            for far in 0..problem.ranks() {
                let (from, to) = if backward { (far, near) } else { (near, far) };
                wires.append(&mut wiring::usable(&problem.request, from, to));
            }
            onward.push(Vec::from_iter(first..wires.len() as u32));
        }
        let block = problem.block.max(1.0);
        let seconds = topology.capacities().iter().map(|rate| block / rate).collect();
        Ok(Self { problem, interrupt, wires, backward, onward, seconds })
    }

    /// The ranks at which searches start.
    fn hubs(&self) -> std::ops::Range<Rank> {
        self.problem.collective.root().map_or(0..self.problem.ranks(), |root| root..root + 1)
    }

    /// The links of a path, each with the seconds that a block on the path keeps it busy.
    fn links<'b>(&'b self, path: &'b [u32]) -> impl Iterator<Item = (usize, f64)> + 'b {
        let loads = path.iter().flat_map(|&wire| self.wires[wire as usize].route.loads());
        loads.map(|(link, share)| (link, share * self.seconds[link]))
    }

    fn add_load(&self, loads: &mut [f64], path: &[u32], share: f64) {
        self.links(path).for_each(|(link, seconds)| loads[link] += share * seconds);
    }

    /// Each link's busy seconds.
    fn loads(&self, demands: &[BlockDemand]) -> Vec<f64> {
        let mut loads = vec![0.0; self.seconds.len()];
        for BlockDemand { paths, weight, .. } in demands {
            paths.iter().for_each(|(path, share)| self.add_load(&mut loads, path, weight * share));
        }
        loads
    }

    /// The seconds of the busiest link.
    pub fn time(&self, demands: &[BlockDemand]) -> f64 {
        self.loads(demands).into_iter().fold(0.0, f64::max)
    }

    /// The cheapest path between a hub and each other rank, by Dijkstra's algorithm. `least` is a
    /// lower bound on the cost of a wire.
    fn cheapest(&self, hub: Rank, least: f64, cost: impl Fn(&Wire) -> f64) -> Vec<WirePath> {
        let ends =
            |wire: &Wire| if self.backward { (wire.to, wire.from) } else { (wire.from, wire.to) };
        let mut best = vec![(f64::INFINITY, u32::MAX); self.onward.len()];
        best[hub as usize].0 = 0.0;
        let mut frontier = BinaryHeap::from([Reverse((0, hub))]);
        let mut max_cost = f64::INFINITY;
        while let Some(Reverse((known, rank))) = frontier.pop() {
            let known = f64::from_bits(known);
            if known + least >= max_cost {
                break;
            }
            if known > best[rank as usize].0 {
                continue;
            }
            for &id in &self.onward[rank as usize] {
                let wire = &self.wires[id as usize];
                let (far, total) = (ends(wire).1, known + cost(wire));
                if total < best[far as usize].0 {
                    best[far as usize] = (total, id);
                    frontier.push(Reverse((total.to_bits(), far)));
                }
            }
            max_cost = best.iter().map(|best| best.0).fold(0.0, f64::max);
        }
        let path = |mut rank: Rank| {
            let mut path = WirePath::new();
            while rank != hub {
                path.push(best[rank as usize].1);
                rank = ends(&self.wires[best[rank as usize].1 as usize]).0;
            }
            if !self.backward {
                path.reverse();
            }
            path
        };
        (0..self.problem.ranks()).filter(|&rank| rank != hub).map(path).collect()
    }

    /// A block that is empty in the samples may not be so in every call, and gets a short path too.
    fn weight(&self, from: Rank, to: Rank) -> f64 {
        const LEAST: f64 = 1.0 / 64.0;
        match self.problem.request.kind {
            Kind::All2AllV => (self.problem.input_bytes(from, to) / self.problem.block).max(LEAST),
            _ => 1.0,
        }
    }

    /// Routes every block on a path with the fewest hops.
    pub fn shortest(&self) -> Result<Vec<BlockDemand>, Interrupted> {
        let mut demands = Vec::new();
        for hub in self.hubs() {
            self.interrupt.poll()?;
            demands.extend(self.cheapest(hub, 1.0, |_| 1.0).into_iter().map(|path| {
                let from = self.wires[path[0] as usize].from;
                let to = self.wires[path[path.len() - 1] as usize].to;
                BlockDemand { from, to, weight: self.weight(from, to), paths: vec![(path, 1.0)] }
            }));
        }
        Ok(demands)
    }

    /// Finds more paths. In each pass, each hub moves some of its data to the paths that are
    /// cheapest under congestion prices. Returns `false` if the cluster is too large for even one
    /// pass.
    pub fn generate_paths(&self, demands: &mut [BlockDemand]) -> Result<bool, Interrupted> {
        /// The most wire visits in all passes together.
        const MAX_VISITS: usize = 1 << 27;
        let passes = (MAX_VISITS / (self.hubs().len() * self.wires.len())).min(64);
        let mut loads = self.loads(demands);
        for pass in 0..passes {
            let moved = 1.0 / (pass + 3) as f64;
            for (hub, demands) in self.hubs().zip(demands.chunks_mut(self.onward.len() - 1)) {
                self.interrupt.poll()?;
                let busiest = loads.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
                let price =
                    |(load, seconds): (&f64, &f64)| seconds * congestion_price(load / busiest);
                let prices = Vec::from_iter(loads.iter().zip(&self.seconds).map(price));
                let cost = |wire: &Wire| {
                    wire.route.loads().map(|(link, share)| share * prices[link]).sum()
                };
                for (demand, path) in demands.iter_mut().zip(self.cheapest(hub, 0.0, cost)) {
                    for (path, share) in &mut demand.paths {
                        self.add_load(&mut loads, path, -*share * moved * demand.weight);
                        *share *= 1.0 - moved;
                    }
                    self.add_load(&mut loads, &path, moved * demand.weight);
                    match demand.paths.iter_mut().find(|known| known.0 == path) {
                        Some(known) => known.1 += moved,
                        None => demand.paths.push((path, moved)),
                    }
                }
            }
        }
        Ok(passes > 0)
    }

    /// The optimal shares of the known paths, or `None` if there are too many for the LP. If all
    /// blocks took one relay, the objective would grow by the fraction `relay_penalty`.
    pub fn optimal(
        &self,
        demands: &[BlockDemand],
        relay_penalty: f64,
    ) -> Result<Option<Vec<BlockDemand>>, Interrupted> {
        const MAX_OPTIONS: usize = 6000;
        if demands.iter().map(|demand| demand.paths.len()).sum::<usize>() > MAX_OPTIONS {
            return Ok(None);
        }
        let relay_penalty = relay_penalty * self.time(demands) / demands.len() as f64;
        let options = (0..).zip(demands).flat_map(|(demand, BlockDemand { paths, weight, .. })| {
            let load = move |(link, seconds): (usize, f64)| ResourceLoad {
                stage: 0,
                resource: link as u32,
                seconds: weight * seconds,
            };
            paths.iter().enumerate().map(move |(nth, (path, _))| SplitOption {
                demand,
                loads: self.links(path).map(load).collect(),
                penalty: relay_penalty
                    * weight
                    * ((path.len() - 1) as f64 + if nth == 0 { 0.0 } else { 0.1 }),
            })
        });
        let Some(shares) = split(&Vec::from_iter(options), self.interrupt)? else {
            return Ok(None);
        };
        let mut demands = demands.to_vec();
        let paths = demands.iter_mut().flat_map(|demand| &mut demand.paths);
        paths.zip(shares).for_each(|(path, share)| path.1 = share);
        Ok(Some(demands))
    }

    /// Cuts each block into `parts` equal parts, and moves them one by one to the path that adds
    /// least congestion.
    pub fn rounded(
        &self,
        demands: &[BlockDemand],
        parts: usize,
    ) -> Result<Vec<BlockDemand>, Interrupted> {
        const PASSES: usize = 8;
        let (mut demands, share) = (demands.to_vec(), 1.0 / parts as f64);
        for (nth, (_, held)) in demands.iter_mut().flat_map(|it| it.paths.iter_mut().enumerate()) {
            *held = f64::from(nth == 0);
        }
        let mut loads = self.loads(&demands);
        let mut taken = vec![0; demands.len() * parts];
        for part in (0..PASSES).flat_map(|_| 0..parts) {
            let busiest = loads.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
            for (BlockDemand { paths, weight, .. }, taken) in
                demands.iter_mut().zip(taken.chunks_mut(parts))
            {
                self.interrupt.poll()?;
                let load = share * *weight;
                self.add_load(&mut loads, &paths[taken[part]].0, -load);
                paths[taken[part]].1 -= share;
                let rise = |(link, seconds): (usize, f64)| {
                    let added = load * seconds;
                    added * congestion_price((loads[link] + added / 2.0) / busiest)
                };
                let cost = |nth: usize| self.links(&paths[nth].0).map(rise).sum::<f64>();
                let costs = (0..paths.len()).map(|nth| (cost(nth).to_bits(), nth));
                taken[part] = costs.min().map_or(0, |cheapest| cheapest.1);
                self.add_load(&mut loads, &paths[taken[part]].0, load);
                paths[taken[part]].1 += share;
            }
        }
        Ok(demands)
    }
}

/// The price of a second on a link whose load is this fraction of the busiest link's. The price is
/// never 0, so no path is longer than necessary.
fn congestion_price(load: f64) -> f64 {
    1e-3 + (0..5).fold(load.min(1e3), |power, _| power * power)
}
