//! The topology, as the page needs it.

use hcclang_ir::Rank;
use hcclang_topology::{Node, Topology};
use serde::Serialize;

/// The most directed links that the page draws.
const MAX_LINKS: usize = 40_000;

/// A value for each link, run-length encoded as pairs of a value and a count.
pub(super) type RunLengths = Vec<(u64, u32)>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageCluster<'a> {
    name: &'a str,
    ranks: u32,
    servers: &'a [Vec<Rank>],
    /// The rows of a 2D mesh.
    rows: Vec<Vec<Rank>>,
    switches: Vec<String>,
    down: &'a [String],
    link_count: usize,
    /// From, to, bandwidth, latency and layer. Empty if there are more than [`MAX_LINKS`]. Switches
    /// are numbered after the ranks.
    links: Vec<(u32, u32, f64, f64, u8)>,
}

impl<'a> PageCluster<'a> {
    pub fn new(topology: &'a Topology) -> Self {
        let (name, topology) = (topology.name(), topology.whole());
        let (ranks, link_count) = (topology.ranks(), topology.links().len());

        let drawn = if link_count <= MAX_LINKS { topology.links() } else { &[] };
        let links = drawn.iter().map(|link| {
            (link.from.index(ranks), link.to.index(ranks), link.bandwidth, link.latency, link.layer)
        });
        let switches = (0..topology.switches()).map(|at| topology.node_name(Node::Switch(at)));
        Self {
            name,
            ranks,
            servers: topology.servers(),
            rows: topology.mesh_axes().map(|axes| axes.rows).unwrap_or_default(),
            switches: switches.collect(),
            down: topology.links_down(),
            link_count,
            links: links.collect(),
        }
    }

    /// Evaluates `value` for each link that is drawn.
    pub fn column(&self, value: impl Fn(usize) -> u64) -> RunLengths {
        let values = Vec::from_iter((0..self.links.len()).map(value));
        values.chunk_by(u64::eq).map(|run| (run[0], run.len() as u32)).collect()
    }
}
