//! The facts about a cluster on which HCCL's selectors and executors decide.

use hcclang_ir::Rank;
use hcclang_topology::{Chip, Level, Level0Shape, Location, Protocol, TopoType, Topology};
use num_integer::gcd;

use crate::{ModelError, not_covered};

/// Servers that are each a full mesh, with Clos layers above them.
#[derive(Debug, Clone)]
pub(crate) struct ClusterShape {
    pub ranks: u32,
    /// The net layers up to the first that joins all ranks.
    pub levels: usize,
    /// The greatest common divisor of the servers' sizes. HCCL cuts servers into meshes this large.
    pub mesh_size: u32,
    /// The same for the pods. Without pods, it is all ranks.
    pub pod_size: u32,
    /// Whether the servers are of one size, and the pods too.
    pub is_symmetric: bool,
    /// The net layer above the servers. A single server may have one too.
    pub clos_layer: Option<u8>,
    /// Whether only RoCE joins the pods. HCCL asks for no channel over it.
    pub needs_roce: bool,
    /// The ports of one mesh link, and of a rank's attachment to the Clos.
    pub ports: [u32; 2],
}

impl ClusterShape {
    pub fn of(topology: &Topology) -> Result<Self, ModelError> {
        let (name, layers) = (topology.name(), topology.layers());
        if topology.chip() != Chip::Ascend950 {
            not_covered!("only the 950 is modelled, and {name} is of another chip");
        }
        if topology.ranks() == 1 {
            not_covered!("HCCL picks no algorithm for one rank");
        }
        if !topology.links_down().is_empty() {
            not_covered!("HCCL does not route around links that are down");
        }
        let levels = layers.iter().take_while(|layer| layer.instances.len() > 1).count() + 1;
        let is_plain = |rank| {
            let chain = wired_levels(topology, rank);
            chain.len() == layers.len() && (0..).zip(&chain).all(is_modelled_level)
        };
        let mut firsts = layers[0].instances.iter().map(|server| server[0]);
        if topology.level0_shape() != Level0Shape::Mesh1d
            || levels > layers.len().min(3)
            || !firsts.all(is_plain)
        {
            not_covered!("only full meshes under Clos layers are modelled, and {name} is not that");
        }
        if layers[0].instances.iter().any(|server| spans_dies(topology, server)) {
            not_covered!("a mesh whose links are on both dies is not modelled");
        }
        let chain = wired_levels(topology, 0);
        let ports = |nth: usize| chain.get(nth).map_or(&[][..], |level| &level.ports);
        let clos_ports: u32 = ports(1).iter().copied().map(u32::from).sum();
        Ok(Self {
            ranks: topology.ranks(),
            levels,
            mesh_size: layers[0].sizes().into_iter().fold(0, gcd),
            pod_size: layers
                .get(1)
                .map_or(topology.ranks(), |pods| pods.sizes().into_iter().fold(0, gcd)),
            is_symmetric: layers.iter().all(|layer| layer.sizes().is_sorted_by(|a, b| a == b)),
            clos_layer: layers.get(1).map(|layer| layer.number),
            needs_roce: chain
                .iter()
                .take(levels)
                .any(|it| !it.protocols.contains(&Protocol::UbCtp)),
            // A preset states no ports. The toolkit then reports these.
            ports: [
                ports(0).first().copied().map_or(1, u32::from),
                if clos_ports == 0 { 4 } else { clos_ports },
            ],
        })
    }

    /// How many meshes the ranks form.
    pub fn meshes(&self) -> u32 {
        self.ranks / self.mesh_size
    }
}

/// A rank's levels that are a mesh or a Clos. A Clos in planes joins only a part of its layer.
fn wired_levels(topology: &Topology, rank: Rank) -> Vec<Level> {
    let mut chain = topology.levels(rank).unwrap_or_default();
    chain.retain(|level| level.kind.is_some() || level.net_layer == topology.layers()[0].number);
    chain
}

/// HCCL has other algorithms for PCIe, for UBoE and for a host's own network.
fn is_modelled_level((nth, level): (usize, &Level)) -> bool {
    let kind = if nth == 0 { TopoType::Mesh1d } else { TopoType::Clos };
    let protocol = if nth < 2 { Protocol::UbCtp } else { Protocol::Roce };
    // Only the AIV uses UB_MEM.
    let others = level.protocols.iter().filter(|&&it| it != Protocol::UbMem);
    level.kind == Some(kind)
        && level.location != Some(Location::Host)
        && (level.protocols.contains(&protocol) || others.eq(&[Protocol::UbCtp]))
}

fn spans_dies(topology: &Topology, server: &[Rank]) -> bool {
    let dies = server[1..].iter().map(|&peer| topology.die(server[0], peer, None));
    !dies.is_sorted_by(|a, b| a == b)
}
