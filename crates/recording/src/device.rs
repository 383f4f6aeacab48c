//! One device's log, sorted into tables.

use std::ops::Range;

use hcclang_ir::{Interrupt, Interrupted, IntervalMap, Rank, Side};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::caller_note::{CallerNote, NoteKind};
use crate::event::{
    ChannelId, ChannelTransport, CommId, CoreEvent, CoreEventKind, LaunchId, LogEvent, MemoryKind,
    QueueId, QueuedTask, SiteId,
};
use crate::stacks::{StackId, Stacks};

/// A device's calls count from 1. This stands for what happens outside them.
pub const NO_CALL: u32 = 0;

#[derive(Debug)]
pub struct AllocationInfo {
    /// Without the margins that our own caller leaves around a buffer.
    pub range: Range<u64>,
    pub kind: MemoryKind,
    /// Which of our own caller's buffers it is.
    pub side: Option<Side>,
    /// The same for a buffer that is only a workspace, and so no buffer of the Plan.
    pub workspace: Option<Side>,
    pub stack: StackId,
    /// The position of the first entry after it.
    first_entry: u32,
}

#[derive(Debug, Clone, Copy)]
pub struct Membership {
    pub comm: CommId,
    pub rank: Rank,
    pub ranks: u32,
    /// The device's rank in the topology.
    pub topology_rank: Rank,
}

#[derive(Debug, Clone, Copy)]
pub struct ChannelInfo {
    pub comm: CommId,
    pub peer: Rank,
    pub pair: u64,
    pub layer: Option<u8>,
    pub transport: ChannelTransport,
}

#[derive(Debug, Clone, Copy)]
pub struct QueueInfo {
    /// Among the device's streams, or among its threads.
    pub number: usize,
    /// `None` for a stream.
    pub comm: Option<CommId>,
}

/// As [`LogEvent::Preparation`].
#[derive(Debug, Clone, Copy)]
pub struct Preparation {
    pub stream: Option<QueueId>,
    pub stack: StackId,
    /// The position of the first entry after it.
    pub position: u32,
}

/// A logged operation that becomes steps of a Plan.
#[derive(Debug)]
pub struct TraceEntry {
    pub op: TraceOp,
    pub stack: StackId,
    pub call: u32,
    /// Its position among the entries, in the order of the log.
    pub position: u32,
}

#[derive(Debug)]
pub enum TraceOp {
    QueuedTask {
        queue: QueueId,
        launch: Option<LaunchId>,
        task: QueuedTask,
    },
    Access {
        from: Option<u64>,
        to: Option<u64>,
        bytes: u64,
        is_zero: bool,
    },
    Free {
        address: u64,
    },
    SyncBegin(Option<QueueId>),
    SyncEnd(Option<QueueId>),
    /// The host has seen that a record of an `aclrtEvent` is complete.
    Reached(u32),
    /// A kernel's code waits for the tasks of a thread.
    Join {
        queue: QueueId,
        launch: LaunchId,
    },
}

/// An event that reports a problem.
#[derive(Debug)]
pub struct Incident {
    pub event: LogEvent,
    pub stack: Option<StackId>,
    /// The latest call that our own caller had begun.
    pub call: u32,
    /// The position of the first entry after it.
    pub position: u32,
}

#[derive(Debug)]
pub struct DeviceTrace {
    pub process: u32,
    /// What messages call it: its rank, or its number where ranks would be ambiguous.
    pub rank: Option<Rank>,
    pub memberships: Vec<Membership>,
    pub allocations: Vec<AllocationInfo>,
    pub queues: FxHashMap<QueueId, QueueInfo>,
    pub streams: Vec<QueueId>,
    pub preparations: Vec<Preparation>,
    pub channels: FxHashMap<ChannelId, ChannelInfo>,
    /// The numbers of the queues that are loop engines.
    pub engines: FxHashMap<QueueId, u32>,
    /// The die of each CCU kernel's launch that has started.
    pub dies: FxHashMap<LaunchId, u32>,
    /// The numbers of the queues that are blocks of vector kernels.
    pub blocks: FxHashMap<QueueId, u32>,
    /// The launches of vector kernels that have ended.
    pub vector_launches: FxHashSet<LaunchId>,
    /// What the blocks of paused kernels wait for when the log ends.
    pub paused: Vec<Incident>,
    /// Each time that the host has met a peer to acquire a channel: the position of the next entry.
    pub acquisitions: Vec<u32>,
    /// By site.
    sites: Vec<StackId>,
    pub entries: Vec<TraceEntry>,
    /// By launch: the index of its entry.
    pub launches: FxHashMap<LaunchId, usize>,
    /// By call: the indices of its entries.
    pub calls: Vec<Vec<usize>>,
    pub incidents: Vec<Incident>,
    /// The events that have a [`LogEvent::Time`], with it.
    pub timeline: Vec<(u64, LogEvent)>,
    /// The wait for a peer's end of a channel, if it is still pending when the log ends.
    pub acquiring: Option<Incident>,
    pub notes: Vec<CallerNote>,
    /// The names in [`LogEvent::Algorithm`], each with the position of the first entry after it.
    pub algorithms: Vec<(u32, String)>,
    /// The kernels whose code is running when the log ends.
    pub running: Vec<LaunchId>,
    /// The allocations that ever held each address, oldest first.
    holders: IntervalMap<SmallVec<[usize; 2]>>,
}

impl DeviceTrace {
    pub fn new(
        process: u32,
        events: impl Iterator<Item = LogEvent>,
        stacks: &mut Stacks,
        interrupt: &Interrupt,
    ) -> Result<Self, Interrupted> {
        let device = Self {
            process,
            rank: None,
            memberships: Vec::new(),
            allocations: Vec::new(),
            queues: FxHashMap::default(),
            streams: Vec::new(),
            preparations: Vec::new(),
            channels: FxHashMap::default(),
            engines: FxHashMap::default(),
            dies: FxHashMap::default(),
            blocks: FxHashMap::default(),
            vector_launches: FxHashSet::default(),
            paused: Vec::new(),
            acquisitions: Vec::new(),
            sites: Vec::new(),
            entries: Vec::new(),
            launches: FxHashMap::default(),
            calls: Vec::new(),
            incidents: Vec::new(),
            timeline: Vec::new(),
            acquiring: None,
            notes: Vec::new(),
            algorithms: Vec::new(),
            running: Vec::new(),
            holders: IntervalMap::new(SmallVec::new()),
        };
        let unknown = stacks.intern(Vec::new());
        let mut reader = TraceReader { device, stacks, unknown, begun: NO_CALL, in_call: false };
        let mut time = None;
        for event in events {
            interrupt.poll()?;
            reader.device.timeline.extend(time.take().map(|time| (time, event.clone())));
            if let LogEvent::Time(next) = event {
                time = Some(next);
            }
            reader.take(event);
        }
        let mut device = reader.device;
        device.place_kernel_tasks();
        device.index_calls();
        Ok(device)
    }

    /// Moves the tasks that a kernel puts on its own queue or on its own parts to where it was launched.
    fn place_kernel_tasks(&mut self) {
        let mut launches = FxHashMap::default();
        self.entries.sort_by_cached_key(|entry| match entry.op {
            TraceOp::QueuedTask { queue, task: QueuedTask::Launch { launch, .. }, .. } => {
                launches.entry(launch).or_insert((queue, entry.position)).1
            }
            TraceOp::QueuedTask { queue, launch: Some(launch), .. } => {
                let is_own = |own: &&(_, _)| {
                    own.0 == queue
                        || self.engines.contains_key(&queue)
                        || self.blocks.contains_key(&queue)
                };
                launches.get(&launch).filter(is_own).map_or(entry.position, |own| own.1)
            }
            _ => entry.position,
        });
        for (index, entry) in self.entries.iter().enumerate() {
            if let TraceOp::QueuedTask { task: QueuedTask::Launch { launch, .. }, .. } = entry.op {
                self.launches.insert(launch, index);
            }
        }
    }

    /// Gives each kernel's tasks the call of its launch, and lists each call's entries.
    pub fn index_calls(&mut self) {
        self.calls.clear();
        for index in 0..self.entries.len() {
            if let TraceOp::QueuedTask { launch: Some(launch), .. } | TraceOp::Join { launch, .. } =
                self.entries[index].op
            {
                self.entries[index].call = self.launch(launch).map_or(NO_CALL, |entry| entry.call);
            }
            let call = self.entries[index].call as usize;
            self.calls.resize_with(self.calls.len().max(call + 1), Vec::new);
            self.calls[call].push(index);
        }
    }

    pub fn stack(&self, site: SiteId) -> Option<StackId> {
        self.sites.get(site.0 as usize).copied()
    }

    /// Whether a launch is of a kernel that only enqueues tasks.
    pub fn is_on_aicpu(&self, launch: LaunchId) -> bool {
        !self.dies.contains_key(&launch) && !self.vector_launches.contains(&launch)
    }

    pub fn launch(&self, launch: LaunchId) -> Option<&TraceEntry> {
        self.launches.get(&launch).map(|&index| &self.entries[index])
    }

    /// The name and the die of the CCU kernel that performs this operation.
    pub fn ccu_kernel(&self, op: &TraceOp) -> Option<(&str, u32)> {
        let &TraceOp::QueuedTask { launch: Some(launch), .. } = op else { return None };
        let TraceOp::QueuedTask { task: QueuedTask::Launch { kernel, .. }, .. } =
            &self.launch(launch)?.op
        else {
            return None;
        };
        Some((kernel, *self.dies.get(&launch)?))
    }

    /// The indices of a call's entries.
    pub fn call(&self, call: u32) -> &[usize] {
        self.calls.get(call as usize).filter(|_| call != NO_CALL).map_or(&[], Vec::as_slice)
    }

    /// The algorithm that was named last before a call's last launch. HCCL names none when it
    /// launches CCU kernels that it has kept from an earlier call, so that call's name stands.
    pub fn algorithm(&self, call: u32) -> Option<&str> {
        let last = self.call(call).iter().map(|&index| &self.entries[index]).rfind(|entry| {
            matches!(entry.op, TraceOp::QueuedTask { task: QueuedTask::Launch { .. }, .. })
        })?;
        let named = self.algorithms.iter().rfind(|(position, _)| *position <= last.position);
        named.map(|(_, name)| name.as_str())
    }

    /// The numbers of each of the caller's notes of one kind.
    pub fn notes(&self, kind: NoteKind) -> impl Iterator<Item = &[u64]> {
        self.notes.iter().filter(move |note| note.kind == kind).map(|note| &note.numbers[..])
    }

    /// The allocation that held an address at a position of the log.
    pub fn holder(&self, address: u64, position: u32) -> Option<usize> {
        let holders = self.holders(address);
        let first_entry =
            holders.partition_point(|&holder| self.allocations[holder].first_entry <= position);
        holders.get(first_entry.saturating_sub(1)).copied()
    }

    /// The allocation that a peer in a communicator means by an address, during one of its calls.
    pub fn holder_for_peer(&self, address: u64, comm: CommId, call: u32) -> Option<usize> {
        let is_scratch =
            |&holder: &usize| self.allocations[holder].kind == MemoryKind::Scratch(comm);
        self.holders(address).iter().copied().find(is_scratch).or_else(|| {
            let position = self.call(call).last().map(|&last| self.entries[last].position);
            self.holder(address, position.unwrap_or(u32::MAX))
        })
    }

    fn holders(&self, address: u64) -> &[usize] {
        self.holders.get(address..address.saturating_add(1)).next().map_or(&[], |found| found.1)
    }

    /// Whether the host is waiting for a stream when the log ends.
    pub fn is_syncing(&self) -> bool {
        let change = |entry: &TraceEntry| match entry.op {
            TraceOp::SyncBegin(_) => 1,
            TraceOp::SyncEnd(_) => -1,
            _ => 0_i64,
        };
        self.entries.iter().map(change).sum::<i64>() > 0
    }
}

struct TraceReader<'a> {
    device: DeviceTrace,
    stacks: &'a mut Stacks,
    unknown: StackId,
    begun: u32,
    in_call: bool,
}

impl TraceReader<'_> {
    fn stack(&self, site: SiteId) -> StackId {
        self.device.stack(site).unwrap_or(self.unknown)
    }

    fn take(&mut self, event: LogEvent) {
        let device = &mut self.device;
        match event {
            LogEvent::Site(frames) => device.sites.push(self.stacks.intern(frames)),
            LogEvent::Time(_) | LogEvent::OneSided(_) => {}
            LogEvent::Note(text) => self.note(&text),
            LogEvent::Algorithm(name) => {
                device.algorithms.push((device.entries.len() as u32, name))
            }
            LogEvent::Allocate { address, bytes, kind, site } => {
                self.allocate(address..address.saturating_add(bytes), kind, site)
            }
            LogEvent::Communicator { comm, rank, ranks, device: topology_rank } => {
                device.memberships.push(Membership { comm, rank, ranks, topology_rank });
            }
            LogEvent::Stream { queue } => {
                device.queues.insert(queue, QueueInfo { number: device.streams.len(), comm: None });
                device.streams.push(queue);
            }
            LogEvent::Thread { queue, comm } => {
                let number = device.queues.len().saturating_sub(device.streams.len());
                device.queues.insert(queue, QueueInfo { number, comm: Some(comm) });
            }
            LogEvent::Channel { channel, comm, peer, pair, layer, transport } => {
                device.acquisitions.push(device.entries.len() as u32);
                device.channels.insert(channel, ChannelInfo { comm, peer, pair, layer, transport });
            }
            LogEvent::Preparation { stream, site } => {
                let (position, stack) = (device.entries.len() as u32, self.stack(site));
                self.device.preparations.push(Preparation { stream, stack, position });
            }
            LogEvent::LoopEngine { queue, number } => drop(device.engines.insert(queue, number)),
            LogEvent::BlockQueue { queue, block } => drop(device.blocks.insert(queue, block)),
            LogEvent::Core(CoreEvent {
                kind: CoreEventKind::Polls { .. } | CoreEventKind::Meets,
                site,
                ..
            }) => {
                let incident = self.incident(event, Some(site));
                self.device.paused.push(incident);
            }
            LogEvent::KernelPaused { launch } => device.running.retain(|&other| other != launch),
            LogEvent::QueuedTask { queue, launch, task, site } => {
                device.vector_launches.extend(launch.filter(|_| task == QueuedTask::StartBlocks));
                if let (Some(launch), &QueuedTask::Start { die }) = (launch, &task) {
                    device.dies.insert(launch, die);
                }
                self.enter(TraceOp::QueuedTask { queue, launch, task }, Some(site))
            }
            LogEvent::HostAccess { from, to, bytes, is_zero, site } => {
                self.enter(TraceOp::Access { from, to, bytes, is_zero }, Some(site))
            }
            LogEvent::Free { address, site } => self.enter(TraceOp::Free { address }, Some(site)),
            LogEvent::SyncBegin { queue, site } => {
                self.enter(self.join(queue).unwrap_or(TraceOp::SyncBegin(queue)), Some(site))
            }
            LogEvent::SyncEnd { queue, .. } if self.join(queue).is_some() => {}
            LogEvent::SyncEnd { queue, .. } => self.enter(TraceOp::SyncEnd(queue), None),
            LogEvent::Reached { moment, site } => self.enter(TraceOp::Reached(moment), Some(site)),
            LogEvent::KernelBegin { launch, .. } => {
                self.device.running.push(launch);
                self.device
                    .paused
                    .retain(|it| !matches!(&it.event, LogEvent::Core(own) if own.launch == launch));
            }
            LogEvent::KernelEnd { launch, status } => {
                self.device.running.retain(|&other| other != launch);
                if status != 0 {
                    self.report(event, None);
                }
            }
            LogEvent::Exhausted { .. } => self.report(event, None),
            LogEvent::TimedOut { site, .. } => self.report(event, site),
            LogEvent::Acquiring { site, .. } => {
                self.device.acquiring = Some(self.incident(event, Some(site)))
            }
            LogEvent::Acquired => {
                self.device.acquiring = None;
                self.device.acquisitions.push(self.device.entries.len() as u32);
            }
            LogEvent::Refused { site, .. }
            | LogEvent::Breach { site, .. }
            | LogEvent::Unimplemented { site, .. }
            | LogEvent::DirectAccess { site, .. }
            | LogEvent::KernelFault { site, .. }
            | LogEvent::Core(CoreEvent { site, .. })
            | LogEvent::Crashed { site, .. } => self.report(event, Some(site)),
        }
    }

    fn join(&self, queue: Option<QueueId>) -> Option<TraceOp> {
        let queue = queue.filter(|queue| !self.device.streams.contains(queue))?;
        Some(TraceOp::Join { queue, launch: *self.device.running.last()? })
    }

    fn allocate(&mut self, range: Range<u64>, kind: MemoryKind, site: SiteId) {
        let stack = self.stack(site);
        let DeviceTrace { allocations, holders, entries, .. } = &mut self.device;
        holders.update(range.clone(), |_, holders| holders.push(allocations.len()));
        allocations.push(AllocationInfo {
            range,
            kind,
            side: None,
            workspace: None,
            stack,
            first_entry: entries.len() as u32,
        });
    }

    fn enter(&mut self, op: TraceOp, site: Option<SiteId>) {
        let stack = site.map_or(self.unknown, |site| self.stack(site));
        let call = if self.in_call { self.begun } else { NO_CALL };
        let entries = &mut self.device.entries;
        entries.push(TraceEntry { op, stack, call, position: entries.len() as u32 });
    }

    fn incident(&self, event: LogEvent, site: Option<SiteId>) -> Incident {
        let (stack, position) = (site.map(|site| self.stack(site)), self.device.entries.len());
        Incident { event, stack, call: self.begun, position: position as u32 }
    }

    fn report(&mut self, event: LogEvent, site: Option<SiteId>) {
        self.device.incidents.push(self.incident(event, site));
    }

    fn note(&mut self, text: &str) {
        let note = CallerNote::parse(text);
        let device = &mut self.device;
        match (note.kind, &note.numbers[..]) {
            (NoteKind::Call, _) => (self.begun, self.in_call) = (self.begun + 1, true),
            (NoteKind::Returned, _) => self.in_call = false,
            (NoteKind::Buffer | NoteKind::Workspace, &[side, address, bytes]) => {
                if let Some(holder) = device.holder(address, u32::MAX) {
                    let allocation = &mut device.allocations[holder];
                    allocation.range = address..address.saturating_add(bytes);
                    let side = Side::ALL.get(side as usize).copied();
                    match note.kind {
                        NoteKind::Buffer => allocation.side = side,
                        _ => allocation.workspace = side,
                    }
                }
            }
            _ => {}
        }
        device.notes.push(note);
    }
}
