//! How each chip's servers are wired, for presets and for the rank tables that list no links.

use hcclang_ir::Rank;

use crate::builder::TopologyBuilder;
use crate::graph::{LinkKind, Medium};
use crate::layers::TopoInstanceView;
use crate::names::Protocols;
use crate::{Chip, Layer, Protocol, TopoType, TopologyError};

/// A server's devices, each as its physical id and its rank.
pub(crate) type Server = Vec<(u32, Rank)>;

/// A unified bus also maps the peer's memory, as the first two layers of an Atlas 850 do.
pub(crate) fn topo_instance_with(id: u32, kind: TopoType, protocol: Protocol) -> TopoInstanceView {
    let mapped = (protocol == Protocol::UbCtp).then_some(Protocol::UbMem);
    TopoInstanceView::new(id, kind, Protocols::from_iter([protocol].into_iter().chain(mapped)))
}

pub(crate) fn ranks_of(devices: &[(u32, Rank)]) -> Vec<Rank> {
    devices.iter().map(|device| device.1).collect()
}

/// Wires servers together. `pods` lists each pod's servers by index, and is empty without pods.
pub(crate) fn wire(
    name: &str,
    chip: Chip,
    mut servers: Vec<Server>,
    pods: &[Vec<usize>],
) -> Result<TopologyBuilder, TopologyError> {
    servers.iter_mut().for_each(|devices| devices.sort_unstable());
    let ranks = Vec::from_iter(servers.iter().map(|devices| ranks_of(devices)));
    let pods = Vec::from_iter(
        pods.iter().map(|pod| Vec::from_iter(pod.iter().flat_map(|&at| ranks[at].iter().copied()))),
    );
    let mut builder = TopologyBuilder::new(name, chip, ranks.clone());
    let mut inner = Layer::new(0, ranks.clone());
    for (index, devices) in servers.iter().enumerate() {
        inside(&mut builder, &mut inner, index, devices)?;
    }
    builder.layout.layers.push(inner);

    let all = [Vec::from_iter(0..builder.layout.ranks)];
    let several = servers.len() > 1;
    if chip == Chip::A3 {
        // One HCCS attachment carries a die's traffic both within its server and within its pod.
        let top = u8::from(several && !pods.is_empty());
        let domains = if pods.is_empty() { &ranks } else { &pods };
        stars(&mut builder, "hccs", domains, LinkKind { top, ..Medium::CLOS.attachment(0, 1.0) })?;
        if top == 1 {
            fabric(&mut builder, 1, &pods, Protocol::Hccs);
        }
        if several && pods.len() != 1 {
            stars(&mut builder, "roce", &all, Medium::ROCE.attachment(top + 1, 1.0))?;
            fabric(&mut builder, top + 1, &all, Protocol::Roce);
        }
    } else if several {
        let protocol = if chip == Chip::Ascend950 { Protocol::UbCtp } else { Protocol::Roce };
        let domains = if pods.is_empty() { &all[..] } else { &pods };
        stars(&mut builder, "clos", domains, Medium::CLOS.attachment(1, 1.0))?;
        fabric(&mut builder, 1, domains, protocol);
        if pods.len() > 1 {
            stars(&mut builder, "roce", &all, Medium::ROCE.attachment(2, 1.0))?;
            fabric(&mut builder, 2, &all, Protocol::Roce);
        }
    }
    Ok(builder)
}

/// The direct links and topo instances of one server.
fn inside(
    builder: &mut TopologyBuilder,
    layer: &mut Layer,
    index: usize,
    devices: &Server,
) -> Result<(), TopologyError> {
    let chip = builder.layout.chip;
    let mesh_size = match chip {
        Chip::A3 => 2,
        // HCCL derives a card's module from its id, even if the table lists only a few cards.
        Chip::A2 => 8,
        Chip::Ascend910 => 4,
        _ => u32::MAX,
    };
    let meshes =
        Vec::from_iter(devices.chunk_by(|a, b| a.0 / mesh_size == b.0 / mesh_size).map(ranks_of));
    for mesh in &meshes {
        builder.mesh(mesh, Medium::MESH.direct(0, 1.0))?;
    }
    let all = ranks_of(devices);
    if chip == Chip::A3 {
        layer.add(all, topo_instance_with(0, TopoType::Clos, Protocol::Hccs));
        return Ok(());
    }
    if meshes.len() > 1 {
        builder.star(format!("pcie {index}"), &all, Medium::PCIE.attachment(0, 1.0))?;
        layer.add(all, topo_instance_with(meshes.len() as u32, TopoType::Clos, Protocol::Pcie));
    }
    let protocol = if chip == Chip::Ascend950 { Protocol::UbCtp } else { Protocol::Hccs };
    for (id, mesh) in (0..).zip(meshes) {
        layer.add(mesh, topo_instance_with(id, TopoType::Mesh1d, protocol));
    }
    Ok(())
}

fn stars(
    builder: &mut TopologyBuilder,
    name: &str,
    domains: &[Vec<Rank>],
    link_kind: LinkKind,
) -> Result<(), TopologyError> {
    for (index, ranks) in domains.iter().enumerate() {
        let name = if domains.len() == 1 { name.to_owned() } else { format!("{name} {index}") };
        builder.star(name, ranks, link_kind)?;
    }
    Ok(())
}

/// Adds a layer in which each instance is one Clos.
fn fabric(builder: &mut TopologyBuilder, number: u8, instances: &[Vec<Rank>], protocol: Protocol) {
    let mut layer = Layer::new(number, instances.to_vec());
    for ranks in instances {
        layer.add(ranks.clone(), topo_instance_with(0, TopoType::Clos, protocol));
    }
    builder.layout.layers.push(layer);
}
