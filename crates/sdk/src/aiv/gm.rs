//! The device memory that a kernel can reach: its own device's, and what peers have offered.

use std::ops::Range;
use std::sync::Arc;

use hcclang_recording::event::{ChannelId, CoreFault, DeviceAddress, MemoryKind, Pipe};

use super::block::Block;
use super::journal::Journal;
use super::trap::{TrapResult, require};
use crate::abi::Address;
use crate::device::Device;
use crate::memory::{DeviceMemory, DeviceSpan};
use crate::one_sided::has_queues;

/// One allocation, or one range of a peer.
pub struct Window {
    pub span: DeviceSpan,
    /// The address of the span, which every access looks for.
    start: Address,
    channel: Option<ChannelId>,
    name: String,
    /// Whether it may be an engine context, which keeps its contents even without data.
    pub may_be_context: bool,
    pub journal: Journal,
}

/// An address of this process, with the window that it lies in.
#[derive(Clone, Copy)]
pub struct GmPlace {
    pub window: usize,
    pub address: Address,
    pub logged: DeviceAddress,
}

impl GmPlace {
    pub fn skip(self, bytes: u64) -> Self {
        let logged = DeviceAddress { address: self.logged.address + bytes, ..self.logged };
        Self { address: self.address + bytes, logged, ..self }
    }

    pub fn range(self, bytes: u64) -> Range<Address> {
        self.address..self.address + bytes
    }
}

/// By their addresses, ascending.
pub struct Windows(Vec<Window>);

impl Windows {
    pub fn of(device: &Device) -> Self {
        let window =
            |span: DeviceSpan, memory: &Arc<DeviceMemory>, channel, name, may_be_context| Window {
                start: span.address(),
                span,
                channel,
                name,
                may_be_context,
                journal: Journal::of(memory),
            };
        let mut all = Vec::from_iter(device.heap.allocations().into_iter().map(|span| {
            let name = match span.kind() {
                Some(MemoryKind::Scratch(_)) => "the HCCL buffer",
                Some(MemoryKind::Context) => "a context",
                _ => "an allocation",
            };
            let is_context = span.kind() == Some(MemoryKind::Context);
            window(span, &device.heap.arena, None, name.to_owned(), is_context)
        }));
        let comms = device.comms.lock().clone();
        let channels = comms.iter().flat_map(|comm| comm.open_channels());
        for channel in channels.filter(|channel| !has_queues(channel.protocol)) {
            for (nth, (name, span)) in channel.remote_memories().into_iter().enumerate() {
                all.push(window(span, &channel.peer.arena, Some(channel.id), name, nth > 0));
            }
        }
        all.sort_by_key(|it| (it.span.address(), u64::MAX - it.span.bytes, it.channel));
        all.dedup_by(|next, last| last.span.part(next.span.address(), next.span.bytes).is_some());
        Self(all)
    }

    pub fn get(&self, place: GmPlace) -> &Window {
        &self.0[place.window]
    }

    /// The last window that starts at or before an address.
    fn before(&self, address: Address) -> Option<usize> {
        self.0.partition_point(|window| window.start <= address).checked_sub(1)
    }

    pub fn find(&self, address: Address, bytes: u64) -> Option<GmPlace> {
        let window = self.before(address)?;
        let Window { span, channel, .. } = &self.0[window];
        let skip = address - span.address();
        let logged = DeviceAddress { channel: *channel, address: span.home().wrapping_add(skip) };
        (skip.checked_add(bytes)? <= span.bytes).then_some(GmPlace { window, address, logged })
    }

    /// The window that an address lies in, or else just outside of.
    pub fn near(&self, address: Address) -> Option<&Window> {
        let near = self.0.iter().skip(self.before(address).unwrap_or(0)).take(2);
        let distance = |it: &&Window| {
            let (start, end) = (it.span.address(), it.span.address() + it.span.bytes);
            start.saturating_sub(address).max(address.saturating_sub(end))
        };
        near.min_by_key(distance).filter(|window| window.span.is_near(address))
    }

    pub fn span(&self, place: GmPlace, bytes: u64) -> DeviceSpan {
        self.get(place).span.part(place.address, bytes).expect("the range was checked")
    }
}

impl Block {
    /// Checks that a range is aligned, and lies in one window.
    pub(super) fn gm_place(
        &self,
        pipe: Pipe,
        address: Address,
        bytes: u64,
        alignment: u64,
    ) -> TrapResult<GmPlace> {
        let windows = &self.launch.windows;
        let Some(place) = windows.find(address, bytes) else {
            let what = windows
                .near(address)
                .and_then(|it| it.span.describe_overrun(address, bytes, &it.name))
                .unwrap_or_else(|| {
                    format!("starts at {address:#x}, outside this device's allocations and what its peers have offered")
                });
            let is_users =
                windows.near(address).is_some_and(|it| it.span.kind() == Some(MemoryKind::User));
            let fault = if is_users { CoreFault::OutsideAllocation } else { CoreFault::Range };
            return Err(self.trap(fault, pipe, format!("uses a range that {what}")));
        };
        let is_aligned = address.is_multiple_of(alignment);
        require!(
            self,
            is_aligned,
            Operand,
            pipe,
            "uses {}, which is not aligned to its elements of {alignment} bytes",
            self.describe(place.range(bytes))
        );
        Ok(place)
    }

    /// Names a range of UB or of a window.
    pub(super) fn describe(&self, range: Range<Address>) -> String {
        let window = self.launch.windows.find(range.start, 1).map(|it| self.launch.windows.get(it));
        let (start, name) =
            window.map_or((self.ub.start(), "UB"), |it| (it.span.address(), &it.name));
        format!("bytes {}..{} of {name}", range.start - start, range.end - start)
    }
}
