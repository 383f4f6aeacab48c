//! The rank graph: a topology, restricted to a communicator's ranks.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use hcclang_ir::Rank;
use hcclang_topology::{Chip, Layer, Location, Protocol, TopoType, Topology};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::abi::{AbiHeader, Address, CommLink, EndpointDesc, HcclChannelDesc, PROTOCOLS};
use crate::error::{ApiResult, ErrorCode, ensure, refuse};

/// Marks an endpoint's address as synthetic. It identifies a port, and is not a network address.
const MARK: u32 = u32::from_ne_bytes(*b"hcl\0");
/// The remote rank of a port that leads to a switch. Its high byte is byte 5 of the EID, where 127
/// marks a group of ports. HCCL looks for that mark on a Clos inside a server.
const SWITCH: u32 = 0x7FFF;

/// A mesh or a Clos, as one of its ranks sees it.
pub struct TopoInstance {
    pub layer: u8,
    pub id: u32,
    pub is_mesh: bool,
    /// Ranks of the communicator, in ascending order.
    pub ranks: Vec<Rank>,
    protocols: Vec<Protocol>,
    pub on_host: bool,
    /// The number of ports of one endpoint.
    pub ports: u32,
}

/// A link from one rank to another.
#[derive(Clone, Copy)]
pub struct RankLink {
    pub layer: u8,
    pub is_mesh: bool,
    pub protocol: Protocol,
    /// The die of the local end.
    pub die: u32,
    ends: [EndpointDesc; 2],
}

/// By layer, source and destination.
type LinkArrays = FxHashMap<(u8, Rank, Rank), Box<[CommLink]>>;

pub struct RankGraph {
    pub topology: Topology,
    /// Each rank's rank in the topology, and the reverse.
    places: Vec<Rank>,
    ranks: FxHashMap<Rank, Rank>,
    instances: Vec<OnceLock<Vec<TopoInstance>>>,
    /// The arrays that were returned to callers. They stay valid as long as the communicator.
    numbers: Mutex<BTreeSet<Box<[u32]>>>,
    links: Mutex<LinkArrays>,
}

fn number(protocol: Protocol) -> u32 {
    PROTOCOLS.iter().position(|&known| known == protocol).map_or(u32::MAX, |at| at as u32)
}

impl RankGraph {
    pub fn new(topology: Topology, places: Vec<Rank>) -> Self {
        Self {
            topology,
            ranks: places.iter().copied().zip(0..).collect(),
            instances: places.iter().map(|_| OnceLock::new()).collect(),
            places,
            numbers: Mutex::default(),
            links: Mutex::default(),
        }
    }

    pub fn place(&self, rank: Rank) -> Rank {
        self.places[rank as usize]
    }

    fn members(&self, places: &[Rank]) -> Vec<Rank> {
        let ranks = places.iter().filter_map(|place| self.ranks.get(place).copied());
        BTreeSet::from_iter(ranks).into_iter().collect()
    }

    pub fn layer(&self, number: u32) -> ApiResult<&Layer> {
        let layers = self.topology.layers();
        layers.iter().find(|layer| u32::from(layer.number) == number).map(Ok).unwrap_or_else(|| {
            let known = Vec::from_iter(layers.iter().map(|layer| layer.number));
            refuse!(ErrorCode::Parameter, "there is no layer {number}; the layers are {known:?}")
        })
    }

    /// The groups into which a layer cuts the ranks.
    pub fn groups(&self, layer: &Layer) -> Vec<Vec<Rank>> {
        let groups = layer.instances.iter().map(|places| self.members(places));
        BTreeSet::from_iter(groups.filter(|ranks| !ranks.is_empty())).into_iter().collect()
    }

    /// The meshes and Clos networks of a rank.
    pub fn instances(&self, rank: Rank) -> &[TopoInstance] {
        self.instances[rank as usize].get_or_init(|| {
            let place = self.place(rank);
            self.by_levels(place).unwrap_or_else(|| self.by_links(place))
        })
    }

    fn instance(&self, layer: u8, id: u32, is_mesh: bool, places: &[Rank]) -> TopoInstance {
        let protocols = match self.topology.chip() {
            Chip::Ascend950 | Chip::Other => vec![Protocol::UbCtp, Protocol::UbMem],
            _ if layer == 0 => vec![Protocol::Hccs],
            _ => vec![Protocol::Roce],
        };
        let (ranks, ports) = (self.members(places), if is_mesh { 1 } else { 4 });
        TopoInstance { layer, id, is_mesh, ranks, protocols, on_host: false, ports }
    }

    fn by_levels(&self, place: Rank) -> Option<Vec<TopoInstance>> {
        let levels = self.topology.levels(place).ok()?;
        let instances = levels.into_iter().filter_map(|level| {
            let is_mesh = level.kind? == TopoType::Mesh1d;
            let mut instance =
                self.instance(level.net_layer, level.topo_instance?, is_mesh, &level.ranks);
            instance.on_host = level.location == Some(Location::Host);
            if !level.protocols.is_empty() && self.topology.chip() != Chip::Other {
                instance.protocols = level.protocols;
            }
            if let Some(&most) = level.ports.first() {
                let all = level.ports.iter().map(|&ports| u32::from(ports)).sum();
                instance.ports = if is_mesh { most.into() } else { all };
            }
            Some(instance)
        });
        Some(instances.collect())
    }

    /// For a cluster without physical levels: a 2D mesh's axes, or whatever the links reach.
    fn by_links(&self, place: Rank) -> Vec<TopoInstance> {
        let mut instances = Vec::new();
        for (index, layer) in self.topology.layers().iter().enumerate() {
            let reached = |direct| {
                let ranks = 0..self.topology.ranks();
                let is_direct = |to| self.is_direct(layer.number, place, to);
                Vec::from_iter(ranks.filter(|&to| to == place || is_direct(to) == Some(direct)))
            };
            let meshes = match self.topology.mesh_axes().filter(|_| index == 0) {
                Some(axes) => [axes.rows, axes.columns].concat(),
                None => vec![reached(true)],
            };
            let all = meshes.into_iter().map(|mesh| (true, mesh)).chain([(false, reached(false))]);
            for (id, (is_mesh, places)) in (0..).zip(all) {
                if places.len() > 1 && places.contains(&place) {
                    instances.push(self.instance(layer.number, id, is_mesh, &places));
                }
            }
        }
        instances
    }

    /// Whether a layer connects two ranks of the topology without a switch. `None` if it does not
    /// connect them.
    fn is_direct(&self, layer: u8, from: Rank, to: Rank) -> Option<bool> {
        self.topology.route(from, to, Some(layer)).ok().map(|route| route.links.len() == 1)
    }

    fn endpoint(
        &self,
        rank: Rank,
        instance: &TopoInstance,
        to: Rank,
        protocol: Protocol,
    ) -> EndpointDesc {
        let (place, servers) = (self.place(rank), self.topology.servers());
        let server = servers.iter().position(|ranks| ranks.contains(&place)).unwrap_or_default();
        let device = servers[server].iter().position(|&each| each == place).unwrap_or_default();
        let (mut address, mut location) = ([0; 9], [0; 15]);
        let to = if instance.is_mesh { to } else { SWITCH };
        address[..4].copy_from_slice(&[MARK, rank << 16 | to, instance.layer.into(), instance.id]);
        location[..3].copy_from_slice(&[device as u32, place, server as u32]);
        let location_type = instance.on_host.into();
        EndpointDesc {
            protocol: number(protocol),
            address_type: 3,
            address,
            location_type,
            location,
            raws: [0; 52],
        }
    }

    /// A rank's ports in one of its instances.
    pub fn endpoints(&self, rank: Rank, instance: &TopoInstance) -> Vec<EndpointDesc> {
        let others = instance.ranks.iter().copied().filter(|&other| other != rank);
        let far = if instance.is_mesh { others.collect() } else { vec![SWITCH] };
        let each =
            |&to| instance.protocols.iter().map(move |&by| self.endpoint(rank, instance, to, by));
        far.iter().flat_map(each).collect()
    }

    /// The instance of which an endpoint is a port.
    pub fn instance_of(&self, rank: Rank, endpoint: &EndpointDesc) -> ApiResult<&TopoInstance> {
        let [mark, ends, layer, id, ..] = endpoint.address;
        let mut instances = self.instances(rank).iter();
        match instances.find(|each| (u32::from(each.layer), each.id) == (layer, id)) {
            Some(instance) if mark == MARK && ends >> 16 == rank => Ok(instance),
            _ => refuse!(ErrorCode::NotFound, "the endpoint is not one of rank {rank}'s"),
        }
    }

    /// The die of one of a rank's ports. No route uses a switch if a mesh of the same layer joins all
    /// of its ranks.
    pub fn die(&self, rank: Rank, instance: &TopoInstance, endpoint: &EndpointDesc) -> u32 {
        let (place, layer) = (self.place(rank), instance.layer);
        let is_switched = |to: &Rank| self.is_direct(layer, place, *to) == Some(false);
        let to = match endpoint.address[1] & SWITCH {
            SWITCH => (0..self.topology.ranks()).filter(|&to| to != place).find(is_switched),
            to => self.places.get(to as usize).copied(),
        };
        let routed = to.and_then(|to| self.topology.die(place, to, Some(layer)));
        routed.or_else(|| self.topology.attachment_die(place, layer)).unwrap_or(0).into()
    }

    fn links(&self, layer: u8, from: Rank, to: Rank) -> Vec<RankLink> {
        let Some(direct) = self.is_direct(layer, self.place(from), self.place(to)) else {
            return Vec::new();
        };
        let waiting_kernels = |rank, other| {
            let instances = self.instances(rank).iter();
            instances.filter(move |each| each.layer == layer && each.ranks.contains(&other))
        };
        let mut links = Vec::new();
        for near in waiting_kernels(from, to).filter(|near| direct || !near.is_mesh) {
            let alike = waiting_kernels(to, from).filter(|far| far.is_mesh == near.is_mesh);
            let Some(far) = alike.min_by_key(|far| far.id != near.id) else { continue };
            links.extend(near.protocols.iter().filter(|by| far.protocols.contains(by)).map(
                |&protocol| {
                    let ends = [
                        self.endpoint(from, near, to, protocol),
                        self.endpoint(to, far, from, protocol),
                    ];
                    let die = self.die(from, near, &ends[0]);
                    RankLink { layer, is_mesh: near.is_mesh, protocol, die, ends }
                },
            ));
        }
        links
    }

    pub fn has_link(&self, from: Rank, to: Rank, protocol: Protocol) -> bool {
        let layers = self.topology.layers().iter();
        layers
            .flat_map(|layer| self.links(layer.number, from, to))
            .any(|it| it.protocol == protocol)
    }

    /// The link that a descriptor asks for. An A2 or A3 ignores the endpoints, and also serves a
    /// request for HCCS with the SIO link between two dies.
    pub fn link_for(&self, rank: Rank, desc: &HcclChannelDesc) -> ApiResult<RankLink> {
        let peer = desc.peer;
        let protocol = match PROTOCOLS.get(desc.protocol as usize) {
            Some(Protocol::HccsOnly) => Protocol::Hccs,
            Some(&protocol) => protocol,
            None => return refuse!(ErrorCode::Parameter, "channelProtocol is not set"),
        };
        let layers = self.topology.layers().iter();
        let mut links =
            Vec::from_iter(layers.flat_map(|layer| self.links(layer.number, rank, peer)));
        links.retain(|link| {
            link.protocol == protocol
                || (link.protocol, protocol) == (Protocol::Sio, Protocol::Hccs)
        });
        ensure!(!links.is_empty(), Parameter, "no {protocol} link joins this rank to rank {peer}");
        let given = [desc.local.address, desc.remote.address];
        let is_meant = |link: &&RankLink| {
            !self.topology.chip().is_950() || link.ends.map(|end| end.address) == given
        };
        match links.iter().find(is_meant) {
            Some(&link) => Ok(link),
            None => refuse!(
                ErrorCode::Parameter,
                "the endpoints are not those of a link from this rank to rank {peer}; \
                 take them from HcclRankGraphGetLinks"
            ),
        }
    }

    /// Stores these numbers as a C array for the communicator's lifetime, and returns its address
    /// and length.
    pub fn c_array(&self, numbers: Vec<u32>) -> (Address, u32) {
        let mut kept = self.numbers.lock();
        kept.insert(numbers.as_slice().into());
        kept.get(&*numbers).map_or((0, 0), |array| (array.as_ptr() as Address, array.len() as u32))
    }

    /// Whether a rank's graph has the links of another. A 950's has only those of its own server.
    pub fn knows_links_of(&self, rank: Rank, other: Rank) -> bool {
        let [near, far] = [rank, other].map(|rank| self.place(rank));
        !self.topology.chip().is_950()
            || self.topology.layers()[0]
                .instances
                .iter()
                .any(|it| it.contains(&near) && it.contains(&far))
    }

    /// The same as [`Self::c_array`] for the links between two ranks.
    pub fn c_links(&self, layer: u8, from: Rank, to: Rank) -> (Address, u32) {
        let header = AbiHeader {
            version: 1,
            magic: 0x0f0e_0f0f,
            size: size_of::<CommLink>() as u32,
            reserved: 0,
        };
        let convert = |RankLink { is_mesh, ends: [src, dst], .. }| {
            let hop = if is_mesh { 1 } else { 2 };
            CommLink { header, src, dst, protocol: src.protocol, hop, raws: [0xFF; 123] }
        };
        let mut kept = self.links.lock();
        let array = kept.entry((layer, from, to));
        let array =
            array.or_insert_with(|| self.links(layer, from, to).into_iter().map(convert).collect());
        (if array.is_empty() { 0 } else { array.as_ptr() as Address }, array.len() as u32)
    }
}
