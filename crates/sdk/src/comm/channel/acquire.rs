//! Opens channels: both ends validate a descriptor, and exchange offers.

use std::cell::Cell;
use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use hcclang_ir::aicpu::CHANNEL_NOTIFIES;
use hcclang_ir::{Rank, counted};
use hcclang_recording::LogEvent;
use hcclang_recording::event::{CommId, OneSidedEvent};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::{Channel, FirstAcquirer, Memories, link};
use crate::abi::{CommEngine, Handle, HandleObject, HcclChannelDesc};
use crate::comm::Comm;
use crate::comm::control_block::CHANNELS;
use crate::comm::graph::RankLink;
use crate::comm::wire::{ControlTag, decode, encode, hash};
use crate::device::tasks::WaitUntil;
use crate::device::{IdKind, Peer, WarningKind};
use crate::error::{ApiError, ApiResult, ErrorCode, ensure, refuse};
use crate::memory::DeviceSpan;

const MAX_NOTIFIES: u32 = 64;
const MAX_MEMORIES: u32 = 256;

/// What an `HcclMemHandle` names.
struct RegisteredMemory {
    comm: CommId,
    tag: String,
    span: DeviceSpan,
}

impl HandleObject for RegisteredMemory {
    const KIND: &str = "registered memory";
}

/// One end's half of a channel, as it is sent to the other.
#[derive(Serialize, Deserialize)]
struct ChannelOffer {
    pair: u64,
    slot: u32,
    notifies: u32,
    /// The tag, offset and size of each registered memory.
    memories: Vec<(String, u64, u64)>,
}

#[derive(Default)]
pub struct Channels {
    open: FxHashMap<(Rank, u64), Handle>,
    /// Offers that arrived before this end asked for the channel.
    early: FxHashMap<(Rank, u64), ChannelOffer>,
    slots: u32,
    /// By peer and link: the lists of memory with which an A2 or A3 has asked for an AIV channel.
    memory_lists: FxHashMap<(Rank, u64), Vec<Vec<Handle>>>,
}

impl Channels {
    /// Numbers the different lists of memory for one link, in the order of their first use.
    fn number_of_list(&mut self, request: &ChannelRequest) -> usize {
        let lists = self.memory_lists.entry((request.peer, request.pair)).or_default();
        lists.iter().position(|list| *list == request.memories).unwrap_or_else(|| {
            lists.push(request.memories.clone());
            lists.len() - 1
        })
    }
}

/// A descriptor that has been validated.
struct ChannelRequest {
    peer: Rank,
    pair: u64,
    engine: CommEngine,
    link: RankLink,
    first_acquirer: FirstAcquirer,
    die: Option<u32>,
    notifies: u32,
    memories: Vec<Handle>,
}

thread_local! {
    static AWAITING: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread waits for a peer's offer.
pub fn is_awaiting() -> bool {
    AWAITING.get()
}

impl Comm {
    pub fn register_memory(&self, tag: String, span: DeviceSpan) -> ApiResult<Handle> {
        let mut tags = self.memory_tags.lock();
        ensure!(!tags.contains(&tag), Parameter, "memory is already registered as {tag:?}");
        tags.push(tag.clone());
        Ok(self.register(Arc::new(RegisteredMemory { comm: self.id, tag, span })))
    }

    fn validate(&self, engine: CommEngine, desc: &HcclChannelDesc) -> ApiResult<ChannelRequest> {
        let HcclChannelDesc { peer, notifies, memory_count, .. } = *desc;
        ensure!(
            desc.header.magic == 0x0f0f_0f0f,
            Parameter,
            "it has not been through HcclChannelDescInit"
        );
        self.peer(peer)?;
        ensure!(peer != self.rank, Parameter, "remoteRank {peer} is this rank");
        ensure!(
            notifies <= MAX_NOTIFIES,
            Parameter,
            "{notifies} notifies are past a channel's {MAX_NOTIFIES}"
        );
        ensure!(
            memory_count <= MAX_MEMORIES,
            Parameter,
            "{memory_count} memHandles are past a channel's {MAX_MEMORIES}"
        );
        let link = self.graph.link_for(self.rank, desc)?;
        self.require_protocol(engine, link.protocol)?;
        let die = (engine == CommEngine::Ccu).then_some(link.die);
        ensure!(
            self.is_950() || engine != CommEngine::Aicpu || memory_count == 0,
            Unsupported,
            "before the 950, an AICPU channel takes no registered memory"
        );
        let memories = desc.memories.array(memory_count as usize)?;
        for &handle in &memories {
            let ours = self.device.process.find::<RegisteredMemory>(handle)?.comm == self.id;
            ensure!(ours, Parameter, "a memHandle is of another communicator");
        }
        // An A2 or A3 has one channel to a peer for each protocol, whatever the layer.
        let pair = match self.is_950() {
            true => hash((engine, link.layer, link.is_mesh, link.protocol, desc.path_mode())),
            false => hash((engine, desc.protocol)),
        };
        let (first_acquirer, notifies) = match engine {
            // A CCU channel always has the same notifies, whatever was requested, and only kernels
            // use them.
            CommEngine::Ccu => (FirstAcquirer::OperatorAlone, 0),
            _ if engine != CommEngine::Aicpu || !self.is_shared(link.protocol) => {
                (FirstAcquirer::OperatorAlone, notifies)
            }
            _ if self.hccl_came_first(peer) => (FirstAcquirer::Hccl, CHANNEL_NOTIFIES),
            _ => (FirstAcquirer::Operator, notifies),
        };
        Ok(ChannelRequest { peer, pair, engine, link, first_acquirer, die, notifies, memories })
    }

    /// Sends all offers before it waits for any, so that ranks may list their channels in any
    /// order.
    pub fn acquire_channels(
        &self,
        engine: CommEngine,
        descs: &[HcclChannelDesc],
    ) -> ApiResult<Vec<Handle>> {
        self.require_primitives()?;
        match engine {
            CommEngine::Aicpu | CommEngine::Aiv => {}
            CommEngine::Ccu => self.require_950()?,
            CommEngine::CpuTs => {
                ensure!(!self.is_950(), Unsupported, "the 950 has no CPU_TS channels")
            }
            _ => {
                return refuse!(
                    ErrorCode::Unimplemented,
                    "channels of the {engine:?} engine are not emulated"
                );
            }
        }
        let Some(mut channels) = self.channels.try_lock() else {
            return refuse!(
                ErrorCode::Unavailable,
                "another thread is in this call, on this communicator"
            );
        };
        let (mut request, mut repeats) = (Vec::new(), FxHashMap::<_, u32>::default());
        for (index, desc) in descs.iter().enumerate() {
            let mut one = self.validate(engine, desc).map_err(|mut error| {
                error.reason = format!("descriptor {index}: {}", error.reason);
                error
            })?;
            // On the 950, the same link again in one call is another channel.
            let repeat = repeats.entry((one.peer, one.pair)).or_default();
            ensure!(
                self.is_950() || *repeat == 0,
                Parameter,
                "descriptor {index}: an earlier one has the same peer and protocol, and an A2 or A3 has only one such channel"
            );
            one.pair = hash((one.pair, *repeat));
            *repeat += 1;
            // For other memory an A2 or A3 opens another channel, where the 950 adds it to the old one.
            if engine == CommEngine::Aiv && !self.is_950() {
                one.pair = hash((one.pair, channels.number_of_list(&one)));
            }
            request.push(one);
        }
        let is_new = |one: &&ChannelRequest| !channels.open.contains_key(&(one.peer, one.pair));
        let total = channels.slots as usize + request.iter().filter(is_new).count();
        ensure!(
            total <= CHANNELS as usize,
            Unavailable,
            "that makes {total} channels; the limit is {CHANNELS}"
        );
        let taken =
            |one: &ChannelRequest| self.notifies_taken(engine, one.link.protocol, one.notifies);
        self.take_notifies(request.iter().filter(is_new).map(taken).sum::<ApiResult<_>>()?)?;
        let dies = Vec::from_iter(request.iter().filter(is_new).filter_map(|one| one.die));
        self.claim_ccu_channels(&dies)?;

        let slots: Vec<_> =
            request.iter().map(|one| self.offer(&mut channels, one)).collect::<ApiResult<_>>()?;
        for (one, slot) in request.iter().zip(slots) {
            if let Some(slot) = slot {
                self.complete(&mut channels, one, slot)?;
            }
        }
        let handles =
            Vec::from_iter(request.iter().map(|one| channels.open[&(one.peer, one.pair)]));
        for (&handle, desc) in handles.iter().zip(descs).filter(|_| engine == CommEngine::Aiv) {
            self.add_route(handle, self.channel(handle)?);
            if desc.path_mode().is_some() {
                self.device.begin_one_sided();
            }
        }
        Ok(handles)
    }

    /// Sends an offer and returns its slot, unless the channel exists and has no new memory.
    fn offer(&self, channels: &mut Channels, request: &ChannelRequest) -> ApiResult<Option<u32>> {
        let process = self.device.process;
        let slot = match channels.open.get(&(request.peer, request.pair)) {
            Some(&handle) => {
                let channel = process.find::<Channel>(handle)?;
                let (has, peer) = (channel.local_end.1, request.peer);
                if request.notifies > has {
                    self.device.warn(
                        WarningKind::ChannelReuse,
                        format_args!(
                            "the channel with rank {peer} exists, and keeps its {}",
                            counted(has, "notify")
                        ),
                    );
                }
                let offered = &channel.memories.lock().offered;
                if request.memories.iter().all(|memory| offered.contains(memory)) {
                    return Ok(None);
                }
                channel.local_end.0
            }
            None => {
                channels.slots += 1;
                channels.slots - 1
            }
        };
        let describe = |&handle: &Handle| {
            let memory = process.find::<RegisteredMemory>(handle)?;
            Ok((memory.tag.clone(), memory.span.offset, memory.span.bytes))
        };
        let memories = request.memories.iter().map(describe).collect::<ApiResult<_>>()?;
        let offer = ChannelOffer { pair: request.pair, slot, notifies: request.notifies, memories };
        let name = hash((self.id, self.rank, request.peer, request.pair));
        self.device.log_one_sided(OneSidedEvent::Sends(name));
        self.group.send(request.peer, ControlTag::Channel as u32, &encode(&offer), &[])?;
        Ok(Some(slot))
    }

    fn complete(&self, channels: &mut Channels, request: &ChannelRequest, slot: u32) -> ApiResult {
        let (key, peer) = ((request.peer, request.pair), self.peer(request.peer)?);
        let offer = loop {
            if let Some(offer) = channels.early.remove(&key) {
                break offer;
            }
            let offer = self.await_offer(peer, &request.link)?;
            channels.early.insert((peer.rank, offer.pair), offer);
        };
        let name = hash((self.id, request.peer, self.rank, request.pair));
        self.device.log_one_sided(OneSidedEvent::Received(name));
        let handle = *channels.open.entry(key).or_insert_with(|| {
            let (id, pair, layer) =
                (self.device.next(IdKind::Channels), request.pair, Some(request.link.layer));
            let transport = link::transport(request.engine, request.link.protocol);
            self.device.event_log.write(LogEvent::Channel {
                channel: id,
                comm: self.id,
                peer: peer.rank,
                pair,
                layer,
                transport,
            });
            if request.first_acquirer == FirstAcquirer::Operator {
                self.note_opened(peer.rank, request.notifies);
            }
            let remote = vec![(c"HcclBuffer".to_owned(), peer.scratch.clone())];
            self.register(Arc::new(Channel {
                id,
                peer: peer.clone(),
                die: request.die,
                protocol: request.link.protocol,
                transport,
                first_acquirer: request.first_acquirer,
                ring: link::PostOrder::default(),
                own: self.own().clone(),
                local_end: (slot, request.notifies),
                remote_end: (offer.slot, offer.notifies),
                memories: Mutex::new(Memories {
                    local: vec![self.scratch.clone()],
                    remote,
                    ..Memories::default()
                }),
            }))
        });
        let channel = self.channel(handle)?;
        let mut memories = channel.memories.lock();
        memories.offered.extend(&request.memories);
        for &handle in &request.memories {
            memories.local.push(self.device.process.find::<RegisteredMemory>(handle)?.span.clone());
        }
        for (tag, offset, bytes) in offer.memories {
            let tag = CString::new(tag).unwrap_or_default();
            if memories.remote[1..].iter().all(|known| known.0 != tag) {
                memories.remote.push((tag, DeviceSpan::of_peer(&peer.arena, offset, bytes)));
            }
        }
        Ok(())
    }

    /// Waits for a peer's offer. The wait is also enqueued as a task, so that the device's watchdog
    /// can end it.
    fn await_offer(&self, peer: &Arc<Peer>, link: &RankLink) -> ApiResult<ChannelOffer> {
        let over = Arc::new(AtomicBool::new(false));
        let what = format!(
            "rank {} to acquire its end of the {} channel on layer {}",
            peer.rank, link.protocol, link.layer
        );
        let seen = over.clone();
        let wait = WaitUntil {
            holds: move || seen.load(SeqCst),
            what: what.clone(),
            peer: Some(peer.clone()),
        };
        self.device.enqueue(&self.device.new_queue("the host".to_owned()), wait, None);
        let (comm, event_log) = (self.id, &self.device.event_log);
        event_log.write_here(|site| LogEvent::Acquiring {
            comm,
            peer: peer.rank,
            what: what.clone(),
            site,
        });
        AWAITING.set(true);
        let received = self.group.receive(peer.rank, ControlTag::Channel as u32);
        AWAITING.set(false);
        over.store(true, SeqCst);
        self.device.status().wake();
        self.device.health()?;
        let lost =
            |error| ApiError::new(ErrorCode::Stuck, format!("it waits for {what}, but {error}"));
        let offer = decode(&received.map_err(lost)?.0);
        event_log.write(LogEvent::Acquired);
        offer
    }

    pub fn channel(&self, handle: Handle) -> ApiResult<Arc<Channel>> {
        let channel = self.device.process.find::<Channel>(handle)?;
        let ours = Arc::ptr_eq(&channel.own, self.own());
        ensure!(ours, Parameter, "the channel is of another communicator or rank");
        Ok(channel)
    }
}
