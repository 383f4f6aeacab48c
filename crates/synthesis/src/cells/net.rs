//! The routes between children and parents in a cell's tree.

use hcclang_ir::Rank;
use hcclang_topology::LinkId;

use crate::problem::Problem;
use crate::wiring;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// Data moves from children to parents.
    Sum,
    Spread,
}

pub struct Hop {
    pub links: Vec<LinkId>,
    /// Seconds for a byte, with the route to itself.
    pub pace: f64,
    /// The parent's. Only a CCU's sums must keep a cell to one die in a stage, but for all others
    /// that is a good start too: it gives both stages work, where the search would keep to one.
    pub die: u8,
}

pub struct Net {
    pub phase: Phase,
    pub ranks: u32,
    /// By link: seconds for a byte.
    pub paces: Vec<f64>,
    /// By rank: those whom one link joins it to.
    pub neighbours: Vec<Vec<Rank>>,
    /// The largest pace of a route.
    pub slowest: f64,
    /// The most seconds from the end of a transfer to the first byte of one that waited for it.
    pub turnaround: f64,
    hops: Vec<Option<Hop>>,
}

impl Net {
    /// Each pair keeps to its lowest layer.
    pub fn new(problem: &Problem, phase: Phase) -> Self {
        let (topology, ranks) = (problem.request.topology, problem.ranks());
        let paces = Vec::from_iter(topology.links().iter().map(|link| link.bandwidth.recip()));
        let mut neighbours = vec![Vec::new(); ranks as usize];
        let (mut hops, mut latency) = (Vec::new(), 0.0_f64);
        for (child, parent) in (0..ranks).flat_map(|child| (0..ranks).map(move |it| (child, it))) {
            let (from, to) = if phase == Phase::Sum { (child, parent) } else { (parent, child) };
            hops.push(wiring::between(topology, from, to).into_iter().next().map(|wire| {
                let links = wire.route.links.to_vec();
                latency = latency.max(wire.route.latency);
                neighbours[child as usize].extend((links.len() == 1).then_some(parent));
                Hop {
                    pace: links.iter().map(|&link| paces[link as usize]).fold(0.0, f64::max),
                    die: topology.die(parent, child, None).unwrap_or(0),
                    links,
                }
            }));
        }
        let slowest = hops.iter().flatten().map(|hop| hop.pace).fold(0.0, f64::max);
        let turnaround = 2.0 * latency + topology.costs().flag + topology.costs().step;
        Self { phase, ranks, paces, neighbours, slowest, turnaround, hops }
    }

    pub fn hop(&self, child: Rank, parent: Rank) -> Option<&Hop> {
        self.hops[(child * self.ranks + parent) as usize].as_ref()
    }
}
