//! What each kind of link allows a channel, and the order of the posts to a channel.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use hcclang_ir::aicpu::CHANNEL_NOTIFIES;
use hcclang_recording::event::{ChannelTransport, QueuedTask};
use hcclang_topology::Protocol;

use super::Channel;
use crate::abi::CommEngine;
use crate::comm::Comm;
use crate::device::{Device, Queue, StepResult, TaskBody, WarningKind};
use crate::error::{ApiResult, ensure};
use crate::event_log::CallStack;
use crate::kernel;

/// The notifies that an A2 or A3 reserves on a channel over RoCE, and on any other channel.
const OWN_ROCE_NOTIFIES: u32 = 3;
const OWN_NOTIFIES: u32 = 2;
/// The most notifies of a channel over RoCE, including the reserved ones.
const ROCE_NOTIFIES: u32 = 24;

pub(super) fn transport(engine: CommEngine, protocol: Protocol) -> ChannelTransport {
    use Protocol::*;
    match protocol {
        _ if engine == CommEngine::Ccu => ChannelTransport::Direct,
        Roce => ChannelTransport::Roce,
        UbCtp | UbTp | UbRtp | Uboe => ChannelTransport::Ub,
        _ => ChannelTransport::Direct,
    }
}

impl Comm {
    pub(super) fn require_protocol(&self, engine: CommEngine, protocol: Protocol) -> ApiResult {
        let is_usual = self.graph.topology.chip().aicpu_protocols().contains(&protocol);
        if engine == CommEngine::Ccu {
            let is_ub = matches!(protocol, Protocol::UbCtp | Protocol::UbTp);
            ensure!(is_ub, Parameter, "the CCU cannot use {protocol}");
        } else if engine == CommEngine::Aiv && self.is_950() {
            let is_mapped = matches!(protocol, Protocol::UbMem | Protocol::Pcie);
            let is_served = is_mapped || crate::one_sided::has_queues(protocol);
            ensure!(is_served, Parameter, "the 950 has no AIV channels over {protocol}");
        } else if engine == CommEngine::Aiv {
            let is_mapped = matches!(protocol, Protocol::Hccs | Protocol::HccsOnly | Protocol::Sio);
            ensure!(is_mapped, Parameter, "an A2 or A3 has no AIV channels over {protocol}");
        } else if self.is_950() {
            let is_served = is_usual || protocol == Protocol::Pcie;
            ensure!(is_served, Unsupported, "the 950's AICPU cannot use {protocol}");
        } else {
            ensure!(is_usual, Parameter, "an A2 or A3 has no channels over {protocol}");
        }
        Ok(())
    }

    /// How many of the device's notifies a new channel takes. Fails if its link does not allow that
    /// many.
    pub(super) fn notifies_taken(
        &self,
        engine: CommEngine,
        protocol: Protocol,
        asked: u32,
    ) -> ApiResult<u32> {
        if protocol != Protocol::Roce {
            return Ok(asked + OWN_NOTIFIES);
        }
        let most = ROCE_NOTIFIES - OWN_ROCE_NOTIFIES;
        if self.is_950() {
            ensure!(
                asked == CHANNEL_NOTIFIES,
                Parameter,
                "notifyNum is {asked}, and the 950's channels over RoCE have exactly {CHANNEL_NOTIFIES}"
            );
        } else if engine == CommEngine::Aicpu {
            ensure!(
                asked <= most,
                Internal,
                "notifyNum is {asked}, and a channel over RoCE has at most {most}"
            );
        }
        Ok(asked + OWN_ROCE_NOTIFIES)
    }
}

/// A channel's send queue: how many posts have entered it, how many have run, and the thread of the
/// last.
#[derive(Default)]
pub(super) struct PostOrder {
    entered: AtomicU64,
    run: AtomicU64,
    last_queue: AtomicU32,
}

/// A write, read or record that must run in the order posted.
struct OrderedPost<W> {
    work: W,
    channel: Arc<Channel>,
    number: u64,
    /// Kept only for a post that follows another thread's, since only such a post can be the first
    /// out of order.
    stack: Option<CallStack>,
}

impl<W: TaskBody> TaskBody for OrderedPost<W> {
    fn step(&mut self, device: &Arc<Device>) -> ApiResult<StepResult> {
        if self.channel.ring.run.fetch_add(1, SeqCst) < self.number {
            let (peer, place) =
                (self.channel.peer.rank, self.stack.as_ref().map(CallStack::location_with_callers));
            let warning = format_args!(
                "a post to the channel with rank {peer} runs before one that was enqueued earlier, which an NPU would release with it{}",
                place.unwrap_or_default()
            );
            device.warn(WarningKind::PostOrder, warning);
        }
        self.work.step(device)
    }
}

impl Channel {
    /// Enqueues a write, read or record, whose work never waits. In a recording, the checker
    /// verifies the order of posts instead.
    pub fn enqueue(
        self: &Arc<Self>,
        device: &Device,
        queue: &Arc<Queue>,
        work: impl TaskBody + 'static,
        entry: QueuedTask,
    ) {
        if self.transport == ChannelTransport::Direct
            || device.event_log.is_on()
            || kernel::running().is_none()
        {
            return device.enqueue(queue, work, Some(entry));
        }
        let number = self.ring.entered.fetch_add(1, SeqCst);
        let stack = (self.ring.last_queue.swap(queue.id, SeqCst) != queue.id).then(CallStack::here);
        device.enqueue(
            queue,
            OrderedPost { work, channel: self.clone(), number, stack },
            Some(entry),
        );
    }
}
