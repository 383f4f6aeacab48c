//! What the blocks of one launch share, and what a device keeps from one launch to the next.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use hcclang_recording::LogEvent;
use hcclang_recording::event::{CoreEvent, CoreEventKind, MemoryKind, Pipe, QueueId, QueuedTask};
use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::clock::{Clock, Stamp};
use super::gm::{GmPlace, Windows};
use super::journal::JournalIndexes;
use super::sites::{Site, Sites};
use super::trap::Location;
use crate::abi::Address;
use crate::comm::KeptMemory;
use crate::device::{Device, IdKind};
use crate::event_log::CallStack;
use crate::kernel::KernelLaunch;
use crate::one_sided::OneSidedState;

/// Each stream has a made-up region, in which a recording keeps the data that waits in UB.
const REGION: u64 = 1 << 48;
const FIRST_REGION: u64 = 1 << 61;

#[derive(Default)]
pub struct AivState {
    pub kept: Mutex<Vec<KeptMemory>>,
    pub one_sided: OneSidedState,
    pub journals: Mutex<JournalIndexes>,
    streams: Mutex<FxHashMap<QueueId, StreamState>>,
    /// What follows all launches that have ended.
    ended: Mutex<Clock>,
}

#[derive(Default)]
struct StreamState {
    epoch: u32,
    /// The bytes of its made-up region that are taken.
    staged: u64,
    /// By block: the queue that stands for it in the log.
    queues: Vec<QueueId>,
}

pub struct Launch {
    pub device: Arc<Device>,
    pub kernel: Arc<KernelLaunch>,
    pub stream: QueueId,
    pub blocks: u32,
    pub windows: Windows,
    pub sites: RefCell<Sites>,
    pub is_recorded: bool,
    /// The stores and the reads of cells so far.
    pub operations: Cell<u64>,
    /// Whether a block has stored anything since the peers were last woken.
    pub has_stored: Cell<bool>,
    epoch: Cell<u32>,
    remarks: RefCell<FxHashSet<Site>>,
    /// By address: what is read through plain pointers, with the first block and call that did so.
    raw_reads: RefCell<FxHashMap<Address, (GmPlace, u64, u32, Site)>>,
}

impl Launch {
    pub fn new(
        device: Arc<Device>,
        kernel: Arc<KernelLaunch>,
        stream: QueueId,
        blocks: u32,
        host: CallStack,
    ) -> Self {
        Self {
            windows: Windows::of(&device),
            is_recorded: device.event_log.is_on(),
            device,
            kernel,
            stream,
            blocks,
            sites: RefCell::new(Sites::new(host)),
            operations: Cell::new(0),
            has_stored: Cell::new(false),
            epoch: Cell::new(0),
            remarks: RefCell::default(),
            raw_reads: RefCell::default(),
        }
    }

    pub fn stamp(&self, block: u32, serial: u32) -> Stamp {
        let stream = [self.device.process.id, self.device.id, self.stream];
        Stamp { stream, epoch: self.epoch.get(), block, serial }
    }

    /// Begins an epoch that follows these clocks, and returns its own.
    pub fn next_epoch<'a>(&self, clocks: impl IntoIterator<Item = &'a Clock>) -> Clock {
        let mut streams = self.device.aiv.streams.lock();
        let epoch = &mut streams.entry(self.stream).or_default().epoch;
        *epoch += 1;
        self.epoch.set(*epoch);
        Clock::join([&Clock::join(clocks), &Clock::up_to(self.stamp(0, 0))])
    }

    /// The clock at which the blocks start.
    pub fn begin(&self) -> Clock {
        self.next_epoch([&*self.device.aiv.ended.lock()])
    }

    pub fn end<'a>(&self, clocks: impl IntoIterator<Item = &'a Clock>) {
        let mut ended = self.device.aiv.ended.lock();
        *ended = Clock::join([&self.next_epoch(clocks), &*ended]);
    }

    /// Takes so many bytes of the stream's made-up region.
    pub fn stage(&self, bytes: u64) -> Address {
        let mut streams = self.device.aiv.streams.lock();
        let staged = &mut streams.entry(self.stream).or_default().staged;
        *staged += bytes.next_multiple_of(super::ub::ALIGNMENT);
        self.region() + *staged - bytes.next_multiple_of(super::ub::ALIGNMENT)
    }

    fn region(&self) -> u64 {
        FIRST_REGION + u64::from(self.stream) * REGION
    }

    /// By block: the queue that stands for it. A new one is introduced to the log.
    pub fn queues(&self) -> Vec<QueueId> {
        let (mut streams, log) = (self.device.aiv.streams.lock(), &self.device.event_log);
        let queues = &mut streams.entry(self.stream).or_default().queues;
        if queues.is_empty() {
            let (address, bytes, kind) = (self.region(), REGION, MemoryKind::Ub);
            self.log(Site::default(), |site| LogEvent::Allocate { address, bytes, kind, site });
        }
        for block in queues.len() as u32..self.blocks {
            let queue = self.device.next(IdKind::Queues);
            log.write(LogEvent::BlockQueue { queue, block });
            queues.push(queue);
        }
        queues[..self.blocks as usize].to_vec()
    }

    fn log(&self, site: Site, event: impl FnOnce(hcclang_recording::event::SiteId) -> LogEvent) {
        if let Some(site) = self.sites.borrow_mut().logged(site, &self.device.event_log) {
            self.device.event_log.write(event(site));
        }
    }

    pub fn log_task(&self, queue: QueueId, site: Site, task: QueuedTask) {
        let launch = Some(self.kernel.id);
        self.log(site, |site| LogEvent::QueuedTask { queue, launch, task, site });
    }

    pub fn log_event(&self, kind: CoreEventKind, location: &Location) {
        let (launch, &Location { block, pipe, site, ref what }) = (self.kernel.id, location);
        let what = what.clone();
        self.log(site, |site| LogEvent::Core(CoreEvent { launch, block, pipe, kind, what, site }));
    }

    /// Logs an event, unless its place has had one in this launch.
    pub fn remark(&self, kind: CoreEventKind, location: &Location) {
        if self.remarks.borrow_mut().insert(location.site) {
            self.log_event(kind, location);
        }
    }

    pub fn note_raw_read(&self, place: GmPlace, bytes: u64, block: u32, site: Site) {
        if self.is_recorded {
            let mut all = self.raw_reads.borrow_mut();
            let known = all.entry(place.address).or_insert((place, bytes, block, site));
            known.1 = known.1.max(bytes);
        }
    }

    /// Logs one event for each run of adjacent reads.
    pub fn log_raw_reads(&self) {
        let mut all = Vec::from_iter(self.raw_reads.take().into_values());
        all.sort_unstable_by_key(|read| read.0.address);
        all.dedup_by(|next, last| {
            let skip = next.0.address - last.0.address;
            let is_adjacent = skip <= last.1;
            last.1 = if is_adjacent { last.1.max(skip + next.1) } else { last.1 };
            is_adjacent
        });
        for (place, bytes, block, site) in all {
            let what = "reads through a plain pointer what a kernel or a task writes".to_owned();
            let kind = CoreEventKind::RawRead { src: place.logged, bytes };
            self.log_event(kind, &Location { block, pipe: Pipe::S, site, what });
        }
    }

    /// `core 3, pipe MTE2 ... (at kernel.o+0x1234)`.
    pub fn describe(&self, Location { block, pipe, site, what }: &Location) -> String {
        let place = self.sites.borrow().stack(*site).location_with_callers();
        format!("core {block}, pipe {pipe}, {what}{place}")
    }
}
