//! A regular cluster as a grid, in which each digit of a rank's number has its own kind of link.

use hcclang_ir::{Axis, Engine, Rank};
use hcclang_topology::{Node, Protocol, Topology};

use crate::request::SynthesisRequest;

/// Ranks that differ only in this digit are peers on this level.
#[derive(Debug, Clone, Copy)]
pub struct GridLevel {
    pub axis: Axis,
    /// Whether each peer has a link of its own. Otherwise all share the link to a switch.
    pub is_mesh: bool,
    /// Whether the engine can only write across it, from scratch to scratch.
    pub is_roce: bool,
}

impl GridLevel {
    /// The rank that is so many steps further on this level.
    pub fn peer(&self, rank: Rank, steps: u32) -> Rank {
        let (Axis { stride, length }, digit) = (self.axis, self.axis.digit(rank));
        rank - digit * stride + (digit + steps) % length * stride
    }

    /// A rank's peers, from the next one on.
    pub fn peers(&self, rank: Rank) -> impl Iterator<Item = Rank> + Clone {
        (1..self.axis.length).map(move |steps| self.peer(rank, steps))
    }
}

/// The levels, innermost first. `None` if servers or pods differ in size, or their ranks interleave.
/// Slow and failed links change nothing.
pub fn levels(request: &SynthesisRequest) -> Option<Vec<GridLevel>> {
    let topology = request.topology;
    let (mesh, server) = (mesh_size(topology), common_size(topology.servers())?);
    let mut spans = vec![1, server, topology.ranks()];
    spans.extend(server.is_multiple_of(mesh).then_some(mesh));
    for layer in topology.layers() {
        spans.push(common_size(&layer.instances)?);
    }
    spans.sort_unstable();
    spans.dedup();
    let mut levels = Vec::<GridLevel>::new();
    for pair in spans.windows(2) {
        let axis = Axis { stride: pair[0], length: pair[1] / pair[0] };
        let mut level = GridLevel { axis, is_mesh: pair[1] == mesh, is_roce: false };
        if !pair[1].is_multiple_of(pair[0]) {
            return None;
        }
        let channel = |rank| topology.channel(rank, level.peer(rank, 1), None).ok();
        level.is_roce = request.target.engine == Engine::Aicpu
            && samples(topology).filter_map(channel).all(|it| it.protocol == Protocol::Roce);
        match levels.last_mut() {
            Some(inner) if !inner.is_mesh && share_ports(topology, inner, &level) => {
                inner.axis.length *= axis.length;
            }
            _ => levels.push(level),
        }
    }
    Some(levels)
}

/// Whether all servers are alike, and no link or rank differs from the others.
pub fn is_uniform(topology: &Topology) -> bool {
    let has_alike_groups =
        topology.layers().iter().all(|layer| common_size(&layer.instances).is_some());
    has_alike_groups
        && !is_damaged(topology)
        && topology.last_entry_time() == 0.0
        && topology.is_representative()
}

/// Whether every prediction has to simulate thousands of ranks.
pub fn is_slow_to_time(topology: &Topology) -> bool {
    topology.ranks() > 1024 && !is_uniform(topology)
}

/// Whether any link is slow or down.
pub fn is_damaged(topology: &Topology) -> bool {
    !topology.links_down().is_empty() || !topology.links_slow().is_empty()
}

/// The size of these groups, if all have one size and are runs of consecutive ranks.
fn common_size(groups: &[Vec<Rank>]) -> Option<u32> {
    let size = groups.first()?.len() as u32;
    let is_run =
        |(nth, group): (u32, &Vec<Rank>)| group.iter().copied().eq(nth * size..(nth + 1) * size);
    (0..).zip(groups).all(is_run).then_some(size)
}

/// One more than the most direct links of a rank.
fn mesh_size(topology: &Topology) -> u32 {
    let mut degrees = vec![0; topology.ranks() as usize];
    for link in topology.links() {
        if let (Node::Rank(from), Node::Rank(_)) = (link.from, link.to) {
            degrees[from as usize] += 1;
        }
    }
    degrees.into_iter().max().unwrap_or(0) + 1
}

/// A few ranks from all over the cluster, so that some have no failed link.
pub fn samples(topology: &Topology) -> impl Iterator<Item = Rank> {
    (0..topology.ranks()).step_by((topology.ranks() as usize / 16) | 1)
}

/// Whether most ranks reach their peers on both levels through one port.
fn share_ports(topology: &Topology, inner: &GridLevel, outer: &GridLevel) -> bool {
    let port = |rank, level: &GridLevel| {
        topology.route(rank, level.peer(rank, 1), None).ok().map(|route| route.links[0])
    };
    let shared = samples(topology).filter(|&rank| port(rank, inner) == port(rank, outer));
    2 * shared.count() > samples(topology).count()
}
