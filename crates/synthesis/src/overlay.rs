//! A cluster without its switches: edges from rank to rank, each with a rate of its own.

use hcclang_ir::Rank;
use hcclang_topology::{Node, Topology};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::wiring::{Wire, seating};

/// An index into [`Overlay::edges`].
pub type EdgeId = u32;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Edge {
    pub from: Rank,
    pub to: Rank,
    pub layer: Option<u8>,
    /// Bytes a second, while all edges are busy.
    pub rate: f64,
    pub latency: f64,
    /// The seconds lost between two transfers. Edges that share a link fill each other's gaps.
    pub pause: f64,
}

impl Edge {
    /// How long a transfer takes that follows another without a gap.
    pub fn busy(&self, bytes: f64) -> f64 {
        self.pause + bytes / self.rate
    }
}

#[derive(Debug, Clone)]
pub struct Overlay {
    pub edges: Vec<Edge>,
    /// The rank in each seat, and the seat of each rank.
    pub seated: Vec<Rank>,
    pub seats: Vec<u32>,
    /// Moving every rank on by `ranks / turns` seats maps the overlay onto itself, and each edge
    /// onto the one `edges / turns` later.
    pub turns: u32,
}

impl Overlay {
    /// Keeps the order of the wires, and looks for no symmetry.
    pub fn new(topology: &Topology, wires: &[Wire]) -> Self {
        let users = users(topology, wires);
        let edges = wires.iter().zip(fair_rates(topology, wires)).map(|(wire, rate)| {
            let Wire { from, to, layer, ref route } = *wire;
            let sharers = route.links.iter().map(|&link| users[link as usize]).min().unwrap_or(1);
            let pause = topology.costs().step / f64::from(sharers);
            Edge { from, to, layer, rate, latency: route.latency, pause }
        });
        let seated = seating(topology);
        let mut seats = vec![0; seated.len()];
        (0..).zip(&seated).for_each(|(seat, &rank)| seats[rank as usize] = seat);
        Self { edges: edges.collect(), seated, seats, turns: 1 }
    }

    pub fn ranks(&self) -> u32 {
        self.seats.len() as u32
    }

    /// The same with as many turns as it allows.
    pub fn with_symmetry(self) -> Self {
        let ranks = self.ranks();
        let seat = |rank: Rank| self.seats[rank as usize];
        let by_ends = self.edges.iter().map(|it| ((seat(it.from), seat(it.to), it.layer), it));
        let by_ends = FxHashMap::from_iter(by_ends);
        let turned = |edge: &Edge, by: u32| {
            let key = ((seat(edge.from) + by) % ranks, (seat(edge.to) + by) % ranks, edge.layer);
            let alike = |a: f64, b: f64| (a - b).abs() <= 1e-6 * a;
            let image = **by_ends.get(&key)?;
            (alike(edge.rate, image.rate) && alike(edge.latency, image.latency)).then_some(image)
        };
        let mut periods = (1..ranks).filter(|&period| ranks.is_multiple_of(period));
        let fits = |&period: &u32| self.edges.iter().all(|edge| turned(edge, period).is_some());
        let Some(period) = periods.find(fits) else { return self };
        let first = Vec::from_iter(self.edges.iter().filter(|edge| seat(edge.to) < period));
        let all = (0..ranks / period).flat_map(|turn| first.iter().map(move |edge| (edge, turn)));
        let edges: Option<Vec<_>> = all.map(|(edge, turn)| turned(edge, turn * period)).collect();
        match edges {
            Some(edges) => Self { edges, turns: ranks / period, ..self },
            None => self,
        }
    }

    /// Every edge the other way, under the same number.
    pub fn reversed(&self) -> Self {
        let edges = self.edges.iter().map(|edge| Edge { from: edge.to, to: edge.from, ..*edge });
        Self { edges: edges.collect(), ..self.clone() }
    }

    /// The seats in one turn.
    pub fn period(&self) -> u32 {
        self.ranks() / self.turns
    }

    /// The edges of the first turn, which stand for all.
    pub fn first_edges(&self) -> &[Edge] {
        &self.edges[..self.edges.len() / self.turns as usize]
    }

    pub fn turn_edge(&self, edge: EdgeId, turns: u32) -> EdgeId {
        (edge + turns * self.first_edges().len() as u32) % self.edges.len() as u32
    }

    pub fn turn_rank(&self, rank: Rank, turns: u32) -> Rank {
        self.seated[((self.seats[rank as usize] + turns * self.period()) % self.ranks()) as usize]
    }
}

/// Drops routes that take bandwidth from the weakest ranks: those that can send the least or, without
/// `sending`, receive the least. Links are shared equally, and such a rank needs more than its share.
pub fn favour_weakest(topology: &Topology, wires: &mut Vec<Wire>, sending: bool) {
    const PASSES: usize = 8;
    let mut widths = vec![0.0; topology.ranks() as usize];
    for link in topology.links() {
        if let Node::Rank(rank) = if sending { link.from } else { link.to } {
            widths[rank as usize] += link.bandwidth;
        }
    }
    let weak = 1.02 * widths.iter().copied().fold(f64::INFINITY, f64::min);
    let is_weak = |wire: &Wire| widths[if sending { wire.from } else { wire.to } as usize] <= weak;
    for _ in 0..PASSES {
        let mut loads = vec![0.0; topology.links().len()];
        for (wire, rate) in wires.iter().zip(fair_rates(topology, wires)) {
            wire.route.links.iter().for_each(|&link| loads[link as usize] += rate);
        }
        let is_full =
            |link: u32| loads[link as usize] > 0.995 * topology.links()[link as usize].bandwidth;
        let port =
            |wire: &Wire| wire.route.links[if sending { 0 } else { wire.route.links.len() - 1 }];
        let held_back = wires.iter().filter(|wire| is_weak(wire) && !is_full(port(wire)));
        let links = held_back.flat_map(|wire| wire.route.links.iter().copied());
        let mut crowded = FxHashSet::from_iter(links.filter(|&link| is_full(link)));
        let before = wires.len();
        // In one pass, a link and a port each lose at most one.
        let mut spared = FxHashSet::default();
        wires.retain(|wire| {
            let clash = wire.route.links.iter().find(|link| crowded.contains(*link));
            let goes = !is_weak(wire) && clash.is_some() && spared.insert(port(wire));
            clash.filter(|_| goes).is_none_or(|link| !crowded.remove(link))
        });
        if wires.len() == before {
            return;
        }
    }
}

/// By link: the wires on it.
fn users(topology: &Topology, wires: &[Wire]) -> Vec<u32> {
    let mut users = vec![0; topology.links().len()];
    wires.iter().flat_map(|wire| &wire.route.links).for_each(|&link| users[link as usize] += 1);
    users
}

/// Max-min fair rates, by progressive filling.
fn fair_rates(topology: &Topology, wires: &[Wire]) -> Vec<f64> {
    let mut room = Vec::from_iter(topology.links().iter().map(|link| link.bandwidth));
    let mut users = users(topology, wires);
    let mut rates = vec![0.0; wires.len()];
    let mut open = Vec::from_iter(0..wires.len());
    while !open.is_empty() {
        let share = |wire: usize| {
            let links = wires[wire].route.links.iter().map(|&link| link as usize);
            links.map(|link| room[link] / f64::from(users[link])).fold(f64::INFINITY, f64::min)
        };
        let least = open.iter().map(|&wire| share(wire)).fold(f64::INFINITY, f64::min);
        // Rates within a thousandth are settled together, which bounds the number of passes.
        let settled = Vec::from_iter(open.extract_if(.., |wire| share(*wire) <= least * 1.001));
        for wire in settled {
            rates[wire] = least;
            for &link in &wires[wire].route.links {
                room[link as usize] -= least;
                users[link as usize] -= 1;
            }
        }
    }
    rates
}
