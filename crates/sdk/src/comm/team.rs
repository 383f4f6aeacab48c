//! The teams and symmetric windows of asc-comm.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use hcclang_ir::Rank;
use hcclang_recording::event::{MemoryKind, OneSidedEvent};
use hcclang_topology::Protocol;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Comm;
use super::wire::{ControlTag, decode, encode, hash};
use crate::abi::{Handle, HandleObject};
use crate::error::{ApiResult, ensure};
use crate::memory::DeviceSpan;
use crate::one_sided::Route;

const MAX_BARRIERS: u32 = 1024;
const MAX_CHANNELS: u32 = 1024;

/// One buffer of each rank of a communicator.
pub struct SymmetricWindow {
    pub comm: Arc<Comm>,
    /// By rank.
    pub spans: Vec<DeviceSpan>,
}

/// Its members are numbered by their place in `ranks`.
pub struct Team {
    pub comm: Arc<Comm>,
    pub ranks: Vec<Rank>,
    pub own: u32,
    /// By context, and then by member. This member has none.
    pub channels: Vec<Vec<Option<Handle>>>,
    /// By member: a word for each barrier and each member.
    pub counters: Vec<DeviceSpan>,
    /// How often this member has entered each barrier.
    pub entered: Vec<AtomicU64>,
}

struct TeamChannel;

impl HandleObject for SymmetricWindow {
    const KIND: &str = "a symmetric window";
}

impl HandleObject for Team {
    const KIND: &str = "a team";
}

impl HandleObject for TeamChannel {
    const KIND: &str = "a channel of a team";
}

/// What all members of a team must ask for alike.
pub struct TeamTerms {
    pub ranks: Vec<Rank>,
    pub barriers: u32,
    pub channels: u32,
}

impl Comm {
    /// Gives each of these ranks a value, and returns theirs.
    fn swap_values<T: Serialize + DeserializeOwned>(
        &self,
        tag: ControlTag,
        ranks: &[Rank],
        own: &T,
    ) -> ApiResult<Vec<T>> {
        let (bytes, name) =
            (encode(own), |from: Rank, to: Rank| hash((self.id, tag as u32, from, to)));
        for &peer in ranks.iter().filter(|&&peer| peer != self.rank) {
            self.device.log_one_sided(OneSidedEvent::Sends(name(self.rank, peer)));
            self.group.send(peer, tag as u32, &bytes, &[])?;
        }
        let receive = |&peer: &Rank| {
            if peer == self.rank {
                return decode(&bytes);
            }
            let (bytes, _) = self.group.receive(peer, tag as u32)?;
            self.device.log_one_sided(OneSidedEvent::Received(name(peer, self.rank)));
            decode(&bytes)
        };
        ranks.iter().map(receive).collect()
    }

    /// All ranks must call it.
    pub fn register_window(self: &Arc<Self>, own: DeviceSpan) -> ApiResult<Handle> {
        self.require_950()?;
        let ranks = Vec::from_iter(0..self.ranks());
        let places = self.swap_values(ControlTag::Window, &ranks, &(own.offset, own.bytes))?;
        let spans = self
            .peers
            .iter()
            .zip(places)
            .map(|(peer, (offset, bytes))| DeviceSpan::of_peer(&peer.arena, offset, bytes));
        Ok(self.register(Arc::new(SymmetricWindow { comm: self.clone(), spans: spans.collect() })))
    }

    /// All members must call it.
    pub fn create_team(self: &Arc<Self>, terms: TeamTerms) -> ApiResult<Handle> {
        self.require_950()?;
        let TeamTerms { ranks, barriers, channels } = terms;
        ranks.iter().try_for_each(|&rank| self.peer(rank).map(drop))?;
        let is_distinct = BTreeSet::from_iter(&ranks).len() == ranks.len();
        ensure!(is_distinct, Parameter, "rankIds has a rank twice: {ranks:?}");
        let own = ranks.iter().position(|&rank| rank == self.rank);
        ensure!(own.is_some(), Parameter, "this rank is not among rankIds, {ranks:?}");
        ensure!(barriers <= MAX_BARRIERS, Parameter, "barrierCount is past {MAX_BARRIERS}");
        let has_channels = (1..=MAX_CHANNELS).contains(&channels);
        ensure!(
            has_channels,
            Parameter,
            "channelCnt is {channels}, and not from 1 to {MAX_CHANNELS}"
        );
        for &peer in ranks.iter().filter(|&&peer| peer != self.rank) {
            let is_linked = self.graph.has_link(self.rank, peer, Protocol::UbCtp);
            ensure!(is_linked, Parameter, "no UB_CTP link joins this rank to rank {peer}");
        }

        let bytes = 8 * u64::from(barriers.max(1)) * ranks.len() as u64;
        let counters = self.device.allocate(bytes, MemoryKind::Context)?;
        counters.write(&vec![0; bytes as usize]);
        let asked = (ranks.clone(), barriers, channels);
        let offers = self.swap_values(ControlTag::Team, &ranks, &(asked.clone(), counters.offset));
        let counters_of = |(&rank, (other, offset)): (&Rank, (_, u64))| {
            let what = "rankIds, barrierCount or channelCnt";
            ensure!(other == asked, Parameter, "rank {rank} gives other {what}: {other:?}");
            Ok(match rank == self.rank {
                true => counters.clone(),
                false => DeviceSpan::of_peer(&self.peers[rank as usize].arena, offset, bytes),
            })
        };
        let all = offers.and_then(|offers| ranks.iter().zip(offers).map(counters_of).collect());
        let counters = all.inspect_err(|_| self.device.free(&counters))?;

        self.device.begin_one_sided();
        let channel = |&rank: &Rank| (rank != self.rank).then(|| self.team_channel(rank));
        Ok(self.register(Arc::new(Team {
            comm: self.clone(),
            own: own.unwrap_or_default() as u32,
            channels: (0..channels).map(|_| ranks.iter().map(channel).collect()).collect(),
            counters,
            entered: (0..barriers).map(|_| AtomicU64::new(0)).collect(),
            ranks,
        })))
    }

    fn team_channel(&self, rank: Rank) -> Handle {
        let (handle, peer) =
            (self.register(Arc::new(TeamChannel)), self.peers[rank as usize].clone());
        let queue = self.device.new_send_queue(Protocol::UbCtp);
        let route = Route { comm: self.id, peer, queue, channel: None };
        self.device.aiv.one_sided.add_route(handle, route);
        handle
    }
}

impl Team {
    pub fn destroy(&self) {
        let device = &self.comm.device;
        self.channels
            .iter()
            .flatten()
            .flatten()
            .for_each(|&it| device.aiv.one_sided.remove_route(it));
        device.free(&self.counters[self.own as usize]);
    }
}
