//! The cost of transfers on the vector cores.
//!
//! A core moves data by loading it and storing it again. So a transfer is one *pass* for each
//! operand, and the passes follow one another.

use hcclang_ir::{CallSizes, Collective, Rank, Scope, Transfer};
use hcclang_topology::{CoreCosts, FigureKey, Route, Topology};

/// One operand's way through a core.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pass {
    /// Within the core's rank.
    Local { reduces: bool },
    /// From a peer.
    Load(Rank),
    /// To a peer.
    Store(Rank),
}

impl Pass {
    /// Those of a transfer that `rank` performs, in order. An operand that is also the destination stays
    /// where it is, and the store to a peer takes one local operand with it.
    pub fn all(rank: Rank, Transfer { dst, sources, .. }: &Transfer) -> impl Iterator<Item = Self> {
        let operands =
            sources.iter().filter(move |source| *source != dst).map(|source| source.rank);
        let store = (dst.rank != rank).then_some(Self::Store(dst.rank));
        let locals = operands.clone().filter(move |&at| at == rank).skip(store.iter().len());
        let local = Self::Local { reduces: sources.len() > 1 };
        let loads = operands.filter(move |&at| at != rank).map(Self::Load);
        loads.chain(locals.map(move |_| local)).chain(store)
    }

    /// The sender and the receiver of its data.
    pub fn ends(self, rank: Rank) -> (Rank, Rank) {
        match self {
            Self::Local { .. } => (rank, rank),
            Self::Load(peer) => (peer, rank),
            Self::Store(peer) => (rank, peer),
        }
    }
}

/// The costs of the vector cores in one call.
#[derive(Debug, Clone, Copy)]
pub(super) struct CoreModel {
    pub costs: CoreCosts,
    /// Whether the call's buffers fit the cache, so that the rate of memory does not limit it.
    pub is_cached: bool,
}

impl CoreModel {
    /// `None` if the chip has no vector cores.
    pub fn new(collective: &Collective, call: &CallSizes, topology: &Topology) -> Option<Self> {
        let costs = Some(topology.costs().aiv).filter(|costs| costs.local > 0.0)?;
        Some(Self { costs, is_cached: Scope::bytes_of(collective, call) as f64 <= costs.cache })
    }

    /// The most bytes a second that one core moves in a pass, and the figure that says so.
    pub fn core_rate(&self, route: &Route) -> (f64, FigureKey) {
        match route.links.len() {
            0 => (self.costs.local, FigureKey::AivLocal),
            1 => (self.costs.mesh, FigureKey::AivMesh),
            _ => (self.costs.clos, FigureKey::AivClos),
        }
    }

    /// The rate of such passes on a link over its bandwidth, and the figure that sets it, if one does.
    pub fn link_ratio(&self, pass: Pass) -> (f64, Option<FigureKey>) {
        let (ratio, key) = match pass {
            Pass::Local { .. } => return (1.0, None),
            Pass::Load(_) => (self.costs.read, FigureKey::AivRead),
            Pass::Store(_) => (self.costs.write, FigureKey::AivWrite),
        };
        if ratio > 1.0 && !self.is_cached { (1.0, None) } else { (ratio, Some(key)) }
    }

    /// By how much the cores can exceed the links' bandwidths. It is at least 1.
    pub fn link_gain(&self) -> f64 {
        self.link_ratio(Pass::Load(0)).0.max(self.link_ratio(Pass::Store(0)).0).max(1.0)
    }

    /// The capacity of a core as a shared resource. No pass uses more than all of it for each unit
    /// of its flow.
    pub fn core_capacity(&self) -> f64 {
        self.costs.local.min(self.costs.mesh).min(self.costs.clos) / self.link_gain()
    }

    /// Seconds before a pass moves its first byte. A load waits for its data, and a store for its
    /// acknowledgement, so both take a round trip. All loads of a transfer are issued at once.
    pub fn pass_latency(&self, pass: Pass, is_first: bool, route: &Route) -> f64 {
        let round_trip = 2.0 * self.costs.latency * route.latency;
        match pass {
            _ if is_first => self.costs.step + round_trip,
            Pass::Store(_) => round_trip,
            Pass::Local { .. } | Pass::Load(_) => 0.0,
        }
    }

    /// Seconds from a signal to the end of its wait.
    pub fn flag_latency(&self, route_latency: f64) -> f64 {
        self.costs.flag + self.costs.latency * route_latency
    }
}
