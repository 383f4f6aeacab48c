//! Channels: a link to a peer, notifies at both ends, and the peer's memory that may be addressed.

mod acquire;
mod flag;
mod link;
mod reach;
mod sharing;

use std::ffi::CString;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use hcclang_recording::event::{ChannelId, ChannelTransport};
use hcclang_topology::Protocol;
use parking_lot::Mutex;

use super::Thread;
use super::control_block::{CommControlBlock, NotifyMessage};
use crate::abi::{Address, CommMem, Handle, HandleObject};
use crate::device::{Device, Peer};
use crate::error::{ApiResult, ErrorCode, ensure, refuse};
use crate::memory::DeviceSpan;
pub(super) use acquire::{Channels, is_awaiting};
pub use flag::NotifyFlag;
pub(super) use sharing::HcclChannels;

/// This end of a channel.
pub struct Channel {
    pub id: ChannelId,
    pub peer: Arc<Peer>,
    /// The die of this end, for a CCU channel.
    pub die: Option<u32>,
    pub protocol: Protocol,
    pub transport: ChannelTransport,
    first_acquirer: FirstAcquirer,
    ring: link::PostOrder,
    own: Arc<Peer>,
    /// Each end's index in its control block, and its number of notifies.
    local_end: (u32, u32),
    remote_end: (u32, u32),
    memories: Mutex<Memories>,
}

/// Who acquired a channel first, and so fixed its number of notifies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum FirstAcquirer {
    Hccl,
    /// An operator, though in another job HCCL could acquire it first.
    Operator,
    /// An operator, and HCCL never uses such a channel.
    OperatorAlone,
}

#[derive(Default)]
struct Memories {
    offered: Vec<Handle>,
    /// This end's scratch, and the memory of the offered handles.
    local: Vec<DeviceSpan>,
    /// The peer's memory, starting with its scratch.
    remote: Vec<(CString, DeviceSpan)>,
    /// `remote` as C arrays.
    listed: (Vec<CommMem>, Vec<Address>),
}

impl HandleObject for Channel {
    const KIND: &str = "a channel";
}

impl Thread {
    /// Finds a channel that this thread may use: any of its device's, except the CCU's. The 950's
    /// AIV channels only map memory.
    pub fn channel(&self, handle: Handle) -> ApiResult<Arc<Channel>> {
        let channel = Channel::of(self.device(), handle)?;
        ensure!(channel.die.is_none(), Parameter, "the channel is the CCU's, for its kernels only");
        let is_mapping = channel.protocol == Protocol::UbMem;
        ensure!(!is_mapping, Parameter, "the channel is the AIV's, for its kernels only");
        Ok(channel)
    }
}

impl Channel {
    /// Finds a channel, which must belong to this device.
    pub fn of(device: &Device, handle: Handle) -> ApiResult<Arc<Self>> {
        let channel = device.process.find::<Self>(handle)?;
        let owner = &channel.own;
        ensure!(owner.device == device.id, Parameter, "the channel is rank {}'s", owner.rank);
        Ok(channel)
    }

    /// Whether a range of this end lies in the HCCL buffer, or in memory that this end offered.
    pub fn has_registered(&self, address: Address, bytes: u64) -> bool {
        let offered = &self.memories.lock().local;
        offered.iter().any(|span| span.part(address, bytes).is_some())
    }

    /// Sets bits at the remote end, and returns those that were set already.
    pub fn signal(&self, bits: u64) -> u64 {
        let before = CommControlBlock::of(&self.peer).channels[self.remote_end.0 as usize]
            .fetch_or(bits, SeqCst);
        self.peer.status().wake();
        before & bits
    }

    /// Clears bits at this end, if all of them are set.
    pub fn take(&self, bits: u64) -> bool {
        let flags = &CommControlBlock::of(&self.own).channels[self.local_end.0 as usize];
        flags
            .fetch_update(SeqCst, SeqCst, |set| (set & bits == bits).then_some(set & !bits))
            .is_ok()
    }

    /// Sends a message to the remote end, and returns false if its ring is full.
    pub fn post(&self, message: NotifyMessage) -> bool {
        let notify_ring = CommControlBlock::notify_ring(&self.peer, self.remote_end.0 as usize);
        let has_room = !notify_ring.is_full();
        if has_room {
            notify_ring.post(message);
            self.peer.status().wake();
        }
        has_room
    }

    /// Takes the next message for this end.
    pub fn collect(&self) -> Option<NotifyMessage> {
        let notify_ring = CommControlBlock::notify_ring(&self.own, self.local_end.0 as usize);
        let (was_full, message) = (notify_ring.is_full(), notify_ring.take());
        if was_full {
            self.peer.status().wake();
        }
        message
    }

    /// A range that must lie in memory that the peer offered on this channel.
    pub fn remote(&self, role: &str, address: Address, bytes: u64) -> ApiResult<DeviceSpan> {
        ensure!(address != 0, Pointer, "{role} is null");
        let (memories, peer) = (&self.memories.lock().remote, self.peer.rank);
        if let Some(span) = memories.iter().find_map(|(_, span)| span.part(address, bytes)) {
            return Ok(span);
        }
        let missed = memories.iter().enumerate().find_map(|(index, (tag, span))| {
            let name =
                if index == 0 { "HCCL buffer".to_owned() } else { format!("memory {tag:?}") };
            span.describe_overrun(address, bytes, &format!("rank {peer}'s {name}"))
        });
        match missed {
            Some(missed) => refuse!(ErrorCode::Internal, "{role} {missed}"),
            None => refuse!(
                ErrorCode::Internal,
                "{role}, {address:#x}, is in no memory that rank {peer} offered on this channel"
            ),
        }
    }

    /// The number of the peer's memories, and the addresses of C arrays of them and of their tags.
    /// Without `has_tags`, as on an A2 or A3, all have one fixed tag.
    pub fn list_remote(&self, has_tags: bool) -> (u32, Address, Address) {
        let Memories { remote, listed, .. } = &mut *self.memories.lock();
        if listed.0.len() != remote.len() {
            let entry = |(tag, span): &(CString, DeviceSpan)| {
                (
                    CommMem { kind: 0, address: span.address(), size: span.bytes },
                    if has_tags { tag.as_c_str() } else { c"HcclBuffer" }.as_ptr() as Address,
                )
            };
            *listed = remote.iter().map(entry).unzip();
        }
        (remote.len() as u32, listed.0.as_ptr() as Address, listed.1.as_ptr() as Address)
    }
}
