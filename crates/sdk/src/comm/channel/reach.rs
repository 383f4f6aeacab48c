//! The peers' memory that a kernel on the vector cores can address.

use std::sync::Arc;

use super::Channel;
use crate::comm::Comm;
use crate::memory::DeviceSpan;

impl Comm {
    pub fn open_channels(&self) -> Vec<Arc<Channel>> {
        let handles = self.handles.lock().clone();
        handles.into_iter().filter_map(|it| self.device.process.find::<Channel>(it).ok()).collect()
    }
}

impl Channel {
    /// What this end has offered, starting with its HCCL buffer.
    pub fn local_memories(&self) -> Vec<DeviceSpan> {
        self.memories.lock().local.clone()
    }

    /// What the peer has offered, starting with its HCCL buffer. Each has its name in messages.
    pub fn remote_memories(&self) -> Vec<(String, DeviceSpan)> {
        let (memories, peer) = (self.memories.lock(), self.peer.rank);
        Vec::from_iter(memories.remote.iter().enumerate().map(|(index, (tag, span))| match index {
            0 => (format!("rank {peer}'s HCCL buffer"), span.clone()),
            _ => (format!("rank {peer}'s memory {tag:?}"), span.clone()),
        }))
    }
}
