//! The channels that an AICPU or AIV operator can acquire between two ranks.

use hcclang_ir::Rank;

use crate::layers::TopoInstanceView;
use crate::{Chip, Layer, Location, NoPath, Protocol, TopoType, Topology};

/// A link that carries a channel.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AicpuChannel {
    /// Its net layer. An A2 or A3 has at most one RoCE channel and one HCCS or SIO channel to a
    /// peer. For them, this is the lowest layer with a link of that kind.
    pub layer: u8,
    /// Its protocol.
    pub protocol: Protocol,
}

/// Why two ranks have no channel.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum NoChannel {
    /// A link is missing in at least one direction.
    #[error("{0}, and a channel needs links both ways")]
    Path(#[from] NoPath),
    /// The links are of a kind that the engine cannot use.
    #[error(
        "on {topology}, rank {a} reaches rank {b} over {link}, which carries no {engine} channel"
    )]
    Link {
        /// The topology's name.
        topology: String,
        /// One rank.
        a: Rank,
        /// The other.
        b: Rank,
        /// The kind of link.
        link: String,
        /// The engine, in capitals.
        engine: &'static str,
    },
}

/// The links that an engine's channels can use.
#[derive(Clone, Copy)]
struct Carriers {
    engine: &'static str,
    protocols: &'static [Protocol],
}

impl Chip {
    /// Whether it is an Ascend 950. An unnamed chip is treated as one.
    pub fn is_950(self) -> bool {
        matches!(self, Self::Ascend950 | Self::Other)
    }

    /// The protocols over which its AICPU channels can write, the preferred one first. The 910 has
    /// none, and the 950 drops writes over PCIe.
    pub fn aicpu_protocols(self) -> &'static [Protocol] {
        use Protocol::*;
        match self {
            Self::Ascend910 => &[],
            Self::A2 | Self::A3 => &[Hccs, HccsOnly, Sio, Roce],
            Self::Ascend950 | Self::Other => &[UbCtp, Uboe, UbRtp, UbTp, Roce],
        }
    }

    /// The protocols that map a peer's memory, so that its vector cores can address it.
    pub fn aiv_protocols(self) -> &'static [Protocol] {
        use Protocol::*;
        match self {
            Self::Ascend910 => &[],
            Self::A2 | Self::A3 => &[Hccs, HccsOnly, Sio],
            Self::Ascend950 | Self::Other => &[UbMem],
        }
    }

    /// The protocol of a link for which the cluster's file names none.
    pub fn usual_protocol(self, layer: u8) -> Protocol {
        match layer {
            _ if self.is_950() => Protocol::UbCtp,
            0 => Protocol::Hccs,
            _ => Protocol::Roce,
        }
    }
}

impl Topology {
    /// The AICPU channel between two different ranks on a layer, or on the lowest layer that has one.
    pub fn channel(&self, a: Rank, b: Rank, layer: Option<u8>) -> Result<AicpuChannel, NoChannel> {
        let protocols = self.chip().aicpu_protocols();
        self.find_channel(Carriers { engine: "AICPU", protocols }, a, b, layer)
    }

    /// The same for the vector cores. They reach one mesh of an A2, one super pod of an A3, and on
    /// the 950 the peers that have a `UB_MEM` link.
    pub fn aiv_channel(
        &self,
        a: Rank,
        b: Rank,
        layer: Option<u8>,
    ) -> Result<AicpuChannel, NoChannel> {
        let protocols = self.chip().aiv_protocols();
        self.find_channel(Carriers { engine: "AIV", protocols }, a, b, layer)
    }

    fn find_channel(
        &self,
        carriers: Carriers,
        a: Rank,
        b: Rank,
        layer: Option<u8>,
    ) -> Result<AicpuChannel, NoChannel> {
        let (mut found, mut cause) = (Vec::new(), None);
        for each in self.layers().iter().filter(|each| layer.is_none_or(|it| each.number <= it)) {
            match self.channel_on(carriers, each, a, b) {
                Ok(channel) if layer.is_none() => return Ok(channel),
                Ok(channel) => found.push(channel),
                Err(error @ NoChannel::Link { .. }) if layer.is_none_or(|it| it == each.number) => {
                    cause = Some(error);
                }
                Err(_) => {}
            }
        }
        if let Some(&wanted) = found.last().filter(|channel| Some(channel.layer) == layer) {
            let is_roce = |channel: &AicpuChannel| channel.protocol == Protocol::Roce;
            let is_same =
                |it: &AicpuChannel| !self.chip().is_950() && is_roce(it) == is_roce(&wanted);
            return Ok(found.into_iter().find(is_same).unwrap_or(wanted));
        }
        let (from, to) = if self.route(a, b, layer).is_ok() { (b, a) } else { (a, b) };
        let no_path = || NoPath { topology: self.name().to_owned(), from, to, layer }.into();
        Err(cause.unwrap_or_else(no_path))
    }

    /// Whether channels connect all ranks, directly or through other ranks.
    pub fn is_joined_by_channels(&self) -> bool {
        let pairs = self.reach(|near, far| self.channel(near, far, None).is_ok());
        !self.chip().aicpu_protocols().is_empty() && pairs.len() + 1 == self.ranks() as usize
    }

    /// The lowest layer on which HCCL's rank graph has both ranks in one net instance. It ignores
    /// which links are down.
    pub fn lowest_common_layer(&self, a: Rank, b: Rank) -> Option<u8> {
        self.layers().iter().find(|layer| layer.joins(a, b)).map(|layer| layer.number)
    }

    fn channel_on(
        &self,
        Carriers { engine, protocols: usable }: Carriers,
        layer: &Layer,
        a: Rank,
        b: Rank,
    ) -> Result<AicpuChannel, NoChannel> {
        let (chip, number) = (self.chip(), layer.number);
        let is_direct = self.route(a, b, Some(number))?.is_direct();
        self.route(b, a, Some(number))?;
        let joins = |topo_inst: &&TopoInstanceView| {
            (is_direct || topo_inst.kind != TopoType::Mesh1d)
                && layer.rank_lists[topo_inst.rank_list].binary_search(&b).is_ok()
        };
        let (mut protocols, mut on_host) = (Vec::new(), false);
        for topo_inst in layer.topo_insts[a as usize].iter().filter(joins) {
            match topo_inst.location {
                Some(Location::Host) => on_host = true,
                _ => protocols.extend(topo_inst.protocols.to_vec()),
            }
        }
        if protocols.is_empty() && !on_host {
            protocols.push(chip.usual_protocol(number));
            protocols.extend(chip.is_950().then_some(Protocol::UbMem));
        }
        match usable.iter().find(|it| protocols.contains(it)) {
            Some(&protocol) => Ok(AicpuChannel { layer: number, protocol }),
            None => {
                let link = protocols.first().map_or("its host".to_owned(), Protocol::to_string);
                Err(NoChannel::Link { topology: self.name().to_owned(), a, b, link, engine })
            }
        }
    }
}
