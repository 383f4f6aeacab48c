//! Turns one device's entries into one rank's queues.

use hcclang_ir::{self as ir, Action, Piece, Rank, SlotKind, Step};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use super::lowered::{LoweredTrace, SlotBacking, StepRole, TraceScope};
use super::shared::{SharedLowering, plain};
use crate::carried_notifies::CarriedNotifies;
use crate::device::{DeviceTrace, TraceOp};
use crate::error::JudgeError;
use crate::event::{
    BuiltIn, CommId, DeviceAddress, LaunchId, MemoryKind, QueueId, QueuedTask, SyncObject,
};
use crate::recording::DeviceId;

/// The built-in calls that no rank leaves before all have entered.
const BARRIER_CALLS: [&str; 5] =
    ["HcclBarrier", "HcclAllReduce", "HcclAllGather", "HcclReduceScatter", "HcclAlltoAll"];

/// Stands for the host's memory that no step writes, and that so holds undefined data.
pub(super) const UNKNOWN: usize = usize::MAX - 1;

/// The same for zeros.
pub(super) const ZEROS: usize = usize::MAX - 2;

/// Builds one rank's part of the Plan.
pub(super) struct RankLowering<'w, 'a, 'b> {
    pub shared: &'w mut SharedLowering<'a, 'b>,
    pub rank: Rank,
    pub id: DeviceId,
    pub device: &'a DeviceTrace,
    /// For the transfers that set no bit or several: by those bits, a queue that sets them.
    pub relays: FxHashMap<SyncObject, QueueId>,
    queues: FxHashMap<Option<QueueId>, usize>,
    flags: FxHashMap<SyncObject, u32>,
    next_flag: u32,
    /// The bytes that [`Self::discard_place`] has handed out.
    discarded: u64,
    /// By launch: the queues to which its kernel adds tasks, and later the flags that release them.
    launched: FxHashMap<LaunchId, Vec<(QueueId, Option<ir::Flag>)>>,
    /// The threads that get tasks from AICPU kernels on more than one stream.
    shared_threads: FxHashSet<QueueId>,
    /// By moment: how many wait for it, and once it is recorded a flag for each.
    moments: FxHashMap<u32, (usize, Vec<ir::Flag>)>,
    /// The queues that follow all of the host's steps so far.
    ordered_after_host: FxHashSet<usize>,
    /// The waits for streams that have begun, each with its entry and its flags.
    syncs: Vec<(Option<QueueId>, usize, Vec<ir::Flag>)>,
}

impl<'w, 'a, 'b> RankLowering<'w, 'a, 'b> {
    pub fn new(
        shared: &'w mut SharedLowering<'a, 'b>,
        rank: Rank,
        id: DeviceId,
        call: u32,
    ) -> Self {
        let device = &shared.lowered.recording.devices[id];
        let is_history = matches!(shared.scope, TraceScope::History);
        let entries = match is_history {
            true => Vec::from_iter(&device.entries),
            false => device.call(call).iter().map(|&index| &device.entries[index]).collect(),
        };
        let (mut launched, mut stream) = (FxHashMap::<_, Vec<_>>::default(), None);
        let mut moments = FxHashMap::<_, (usize, Vec<_>)>::default();
        for entry in entries {
            if let TraceOp::Reached(moment)
            | TraceOp::QueuedTask {
                task: QueuedTask::Wait(SyncObject::Moment(moment)), ..
            } = entry.op
            {
                moments.entry(moment).or_default().0 += 1;
            }
            let TraceOp::QueuedTask { queue, launch, .. } = entry.op else { continue };
            stream = stream.or(Some(queue).filter(|queue| device.streams.contains(queue)));
            // A loop engine or a block is started by its kernel.
            let launch = launch.filter(|_| {
                !device.engines.contains_key(&queue) && !device.blocks.contains_key(&queue)
            });
            let queues = launch.map(|launch| launched.entry(launch).or_default());
            if let Some(queues) = queues.filter(|queues| !queues.contains(&(queue, None))) {
                queues.push((queue, None));
            }
        }
        let mut part = Self {
            shared,
            rank,
            id,
            device,
            relays: FxHashMap::default(),
            queues: FxHashMap::default(),
            flags: FxHashMap::default(),
            next_flag: 0,
            discarded: 0,
            shared_threads: if is_history {
                shared_threads(device, &launched)
            } else {
                FxHashSet::default()
            },
            launched,
            moments,
            ordered_after_host: FxHashSet::default(),
            syncs: Vec::new(),
        };
        // Our own caller's stream is the first. Another program's is the first that a call uses.
        let own = device.streams.first().filter(|_| !device.notes.is_empty());
        part.queue(own.copied().or(stream).filter(|_| !is_history));
        part
    }

    pub fn queue(&mut self, queue: Option<QueueId>) -> usize {
        *self.queues.entry(queue).or_insert_with(|| {
            let LoweredTrace { plan, provenance, .. } = &mut self.shared.lowered;
            provenance[self.rank as usize].queues.push((queue, Vec::new()));
            plan.ranks[self.rank as usize].queues.push(Vec::new());
            plan.ranks[self.rank as usize].queues.len() - 1
        })
    }

    pub fn push(&mut self, queue: Option<QueueId>, action: Action, role: StepRole) {
        if queue.is_none() && !matches!(action, Action::Signal(_)) {
            self.ordered_after_host.clear();
        }
        let queue = self.queue(queue);
        let LoweredTrace { plan, provenance, recording, .. } = &mut self.shared.lowered;
        let source = role
            .entry()
            .and_then(|entry| recording.stacks.source(self.device.entries[entry].stack));
        plan.ranks[self.rank as usize].queues[queue].push(Step { action, source });
        provenance[self.rank as usize].queues[queue].1.push(role);
    }

    pub fn fresh_flag(&mut self) -> ir::Flag {
        self.next_flag += 1;
        plain(self.rank, self.next_flag - 1)
    }

    /// Adds a step to a queue that sets a fresh flag.
    fn signal(&mut self, queue: Option<QueueId>, role: StepRole) -> ir::Flag {
        let flag = self.fresh_flag();
        self.push(queue, Action::Signal(flag), role);
        flag
    }

    pub fn flag(&mut self, flag: SyncObject) -> Result<ir::Flag, JudgeError> {
        if let SyncObject::Channel { channel, index } = flag {
            let (channel, peer) = self
                .shared
                .lowered
                .recording
                .far_end(self.id, channel)
                .ok_or(JudgeError::Unrelated)?;
            let peer = self.shared.rank(Some(peer))?;
            return Ok(self.shared.peer_flag(
                self.rank,
                peer,
                (channel.comm, Some(channel.pair)),
                index,
            ));
        }
        let index = *self.flags.entry(flag).or_insert_with(|| {
            self.next_flag += 1;
            self.next_flag - 1
        });
        Ok(plain(self.rank, index))
    }

    pub fn add(&mut self, index: usize) -> Result<(), JudgeError> {
        let entry = &self.device.entries[index];
        match entry.op {
            TraceOp::QueuedTask { queue, launch, ref task } => {
                match launch {
                    Some(launch) => self.follow_launch(queue, launch),
                    None => self.follow_host(queue, index),
                }
                self.task(queue, task, index)?;
            }
            TraceOp::Access { from, to, bytes, .. } => self.access(None, from, to, bytes, index)?,
            TraceOp::Free { address } => {
                let freed = self
                    .device
                    .holder(address, entry.position)
                    .map(|holder| &self.device.allocations[holder]);
                if let Some(freed) = freed.filter(|freed| freed.kind == MemoryKind::User) {
                    self.access(
                        None,
                        None,
                        Some(address),
                        freed.range.end - freed.range.start,
                        index,
                    )?;
                }
            }
            TraceOp::SyncBegin(waited) => {
                let mut queues =
                    waited.map_or_else(|| self.device.streams.clone(), |queue| vec![queue]);
                queues.retain(|&queue| self.queues.contains_key(&Some(queue)));
                let flags = queues
                    .into_iter()
                    .map(|queue| self.signal(Some(queue), StepRole::Sync(index)))
                    .collect();
                self.syncs.push((waited, index, flags));
            }
            TraceOp::Reached(moment) => self.follow_moment(None, moment, index),
            TraceOp::Join { queue, launch } => {
                let others = self.launched.get(&launch).cloned().unwrap_or_default();
                for (other, _) in others.into_iter().filter(|other| other.0 != queue) {
                    let flag = self.signal(Some(queue), StepRole::Sync(index));
                    self.push(Some(other), Action::Wait(flag), StepRole::Sync(index));
                }
            }
            TraceOp::SyncEnd(waited) => {
                if let Some(begun) = self.syncs.iter().position(|sync| sync.0 == waited) {
                    self.end_sync(begun);
                }
            }
        }
        Ok(())
    }

    fn end_sync(&mut self, begun: usize) {
        let (_, index, flags) = self.syncs.remove(begun);
        for flag in flags {
            self.push(None, Action::Wait(flag), StepRole::Sync(index));
        }
    }

    fn follow_host(&mut self, queue: QueueId, index: usize) {
        let own = self.queue(Some(queue));
        if self.queues.contains_key(&None) && self.ordered_after_host.insert(own) {
            let flag = self.signal(None, StepRole::Enqueue(index));
            self.push(Some(queue), Action::Wait(flag), StepRole::Enqueue(index));
        }
    }

    fn follow_moment(&mut self, queue: Option<QueueId>, moment: u32, index: usize) {
        if let Some(flag) = self.moments.get_mut(&moment).and_then(|known| known.1.pop()) {
            self.push(queue, Action::Wait(flag), StepRole::Op(index));
        }
    }

    fn follow_launch(&mut self, queue: QueueId, launch: LaunchId) {
        let mut queues = self.launched.get_mut(&launch).into_iter().flatten();
        let flag = queues.find(|known| known.0 == queue).and_then(|known| known.1.take());
        if let Some((flag, &index)) = flag.zip(self.device.launches.get(&launch)) {
            self.push(Some(queue), Action::Wait(flag), StepRole::Launch(index));
        }
    }

    fn task(&mut self, queue: QueueId, task: &QueuedTask, index: usize) -> Result<(), JudgeError> {
        let action = match task {
            QueuedTask::Record(SyncObject::Moment(moment)) => {
                let waits = self.moments.get(moment).map_or(0, |known| known.0);
                let flags =
                    (0..waits).map(|_| self.signal(Some(queue), StepRole::Op(index))).collect();
                self.moments.insert(*moment, (waits, flags));
                return Ok(());
            }
            QueuedTask::Wait(SyncObject::Moment(moment)) => {
                self.follow_moment(Some(queue), *moment, index);
                return Ok(());
            }
            QueuedTask::Record(flag) => Action::Signal(self.flag(*flag)?),
            QueuedTask::Wait(flag) => Action::Wait(self.flag(*flag)?),
            QueuedTask::Transfer(transfer) => {
                let done = transfer.done.map(|flag| self.done(flag, index)).transpose()?;
                if transfer.bytes == 0 {
                    done.into_iter().for_each(|done| {
                        self.push(Some(queue), Action::Signal(done), StepRole::Op(index))
                    });
                    return Ok(());
                }
                let mut ends = transfer.sources.iter().chain([&transfer.dst]);
                let layer = ends.find_map(|end| self.device.channels.get(&end.channel?)?.layer);
                let dst = self.place(transfer.dst, transfer.bytes, index)?;
                let source = |&place| self.source(place, transfer.bytes, index);
                let sources = transfer.sources.iter().map(source).collect::<Result<_, _>>()?;
                // A copy onto itself changes nothing, so others may read those bytes meanwhile.
                let is_idle = transfer.sources[..] == [transfer.dst];
                let dst = if is_idle { self.discard_place(transfer.bytes) } else { dst };
                let done = done.map(|flag| flag.index);
                let mut action = transfer_action(dst, sources, transfer.bytes, layer, done);
                if let Action::Transfer(moved) = &mut action {
                    moved.atomic = transfer.atomic;
                }
                action
            }
            QueuedTask::Launch { launch, .. } => {
                let mut queues = self.launched.remove(launch).unwrap_or_default();
                for &(thread, _) in &queues {
                    self.claim(queue, thread, index);
                }
                for (_, flag) in queues.iter_mut().filter(|known| known.0 != queue) {
                    *flag = Some(self.signal(Some(queue), StepRole::Launch(index)));
                }
                self.launched.insert(*launch, queues);
                return Ok(());
            }
            QueuedTask::Start { .. } | QueuedTask::StartBlocks => Action::Launch,
            QueuedTask::StoreLiteral(store) => return self.store_literal(queue, store, index),
            QueuedTask::ReadCell(_) => return self.read_cell(queue, index),
            QueuedTask::Drain(_) => return Ok(()),
            &QueuedTask::Touch { resource, writes } => {
                self.touch(queue, resource, writes, index)?
            }
            QueuedTask::BuiltIn(built_in) => return self.built_in(Some(queue), built_in, index),
        };
        self.push(Some(queue), action, StepRole::Op(index));
        Ok(())
    }

    /// The recording has a thread's tasks in the order in which the kernels happened to run. So each
    /// launch writes a unit that stands for the thread, and unordered launches show as a race.
    fn claim(&mut self, stream: QueueId, thread: QueueId, index: usize) {
        if self.shared_threads.contains(&thread) {
            let own = SlotBacking::Host(self.queue(Some(stream)));
            let [dst, src] = [SlotBacking::Thread(thread), own]
                .map(|backing| self.shared.slot(self.rank, backing, SlotKind::Scratch, 0..1));
            self.push(
                Some(stream),
                transfer_action(dst, smallvec![src], 1, None, None),
                StepRole::Op(index),
            );
        }
    }

    /// Memory that no other step uses.
    fn discard_place(&mut self, bytes: u64) -> ir::Place {
        self.discarded += bytes;
        let units = self.discarded - bytes..self.discarded;
        self.shared.slot(self.rank, SlotBacking::Host(usize::MAX), SlotKind::Scratch, units)
    }

    pub fn place(
        &mut self,
        place: DeviceAddress,
        bytes: u64,
        index: usize,
    ) -> Result<ir::Place, JudgeError> {
        let owner = self.shared.lowered.recording.owner(self.id, index, place);
        self.shared.place(owner, place.address..place.address + bytes)
    }

    /// A copy between the device's memory and, for an end that is not given, the host's.
    fn access(
        &mut self,
        queue: Option<QueueId>,
        from: Option<u64>,
        to: Option<u64>,
        bytes: u64,
        index: usize,
    ) -> Result<(), JudgeError> {
        let (device, position) = (self.device, self.device.entries[index].position);
        // A Plan models neither contexts nor the margins around buffers.
        let ends = [from, to].map(|end| {
            let held = &device.allocations[device.holder(end?, position)?];
            end.filter(|address| held.kind != MemoryKind::Context && held.range.contains(address))
        });
        if bytes == 0 || ends == [None; 2] {
            // It may still set a cell, and then the next task must be seen to follow it.
            if queue.is_none() && to.is_some() && !device.blocks.is_empty() {
                self.ordered_after_host.clear();
            }
            return Ok(());
        }
        let own = self.queue(queue);
        // The host may change data between reading and writing it, so what it writes counts as
        // undefined.
        let fill = if device.entries[index].writes_zeros() && !device.blocks.is_empty() {
            ZEROS
        } else {
            UNKNOWN
        };
        let [src, dst] = [(ends[0], fill), (ends[1], own)].map(|(end, host)| match end {
            Some(address) => self.place(DeviceAddress { channel: None, address }, bytes, index),
            None => Ok(self.shared.slot(
                self.rank,
                SlotBacking::Host(host),
                SlotKind::Scratch,
                0..bytes,
            )),
        });
        self.push(
            queue,
            transfer_action(dst?, smallvec![src?], bytes, None, None),
            StepRole::Op(index),
        );
        Ok(())
    }

    fn built_in(
        &mut self,
        queue: Option<QueueId>,
        call: &BuiltIn,
        index: usize,
    ) -> Result<(), JudgeError> {
        if let (None, &[(from, bytes)], &[(to, _)]) = (call.comm, &call.reads[..], &call.writes[..])
        {
            return self.access(queue, Some(from), Some(to), bytes, index);
        }
        for &(from, bytes) in &call.reads {
            self.access(queue, Some(from), None, bytes, index)?;
        }
        if let Some(comm) = call.comm.filter(|_| BARRIER_CALLS.contains(&&*call.call)) {
            self.barrier(queue, comm, index)?;
        }
        call.writes
            .iter()
            .try_for_each(|&(to, bytes)| self.access(queue, None, Some(to), bytes, index))
    }

    /// A barrier: all report to the communicator's first rank, which then answers.
    fn barrier(
        &mut self,
        queue: Option<QueueId>,
        comm: CommId,
        index: usize,
    ) -> Result<(), JudgeError> {
        let Some(own) = self.device.memberships.iter().find(|own| own.comm == comm) else {
            return Ok(());
        };
        let mut flags = Vec::new();
        for peer in if own.rank == 0 { 1..own.ranks } else { 0..1 } {
            let peer = self.shared.rank(self.shared.lowered.recording.member(comm, peer))?;
            flags.push(self.shared.peer_flag(self.rank, peer, (comm, None), 0));
        }
        let phases = if own.rank == 0 {
            [Action::Wait, Action::Signal]
        } else {
            [Action::Signal, Action::Wait]
        };
        for action in phases.into_iter().flat_map(|phase| flags.iter().copied().map(phase)) {
            self.push(queue, action, StepRole::Op(index));
        }
        Ok(())
    }

    /// Waits, at the very end, for the carried notifies that the next call would have taken.
    pub fn take_leftovers(&mut self, notifies: &CarriedNotifies) -> Result<(), JudgeError> {
        while !self.syncs.is_empty() {
            self.end_sync(0);
        }
        let recording = self.shared.lowered.recording;
        for leftover in &notifies.leftovers {
            let (sender, record) = leftover.record;
            let TraceOp::QueuedTask { task: QueuedTask::Record(flag), .. } =
                recording.devices[sender].entries[record].op
            else {
                continue;
            };
            let flag = match flag {
                SyncObject::Channel { channel, index } => {
                    let far_end = recording.far_end(sender, channel).filter(|end| end.1 == self.id);
                    let Some((channel, _)) = far_end else { continue };
                    let peer = self.shared.rank(Some(sender))?;
                    self.shared.peer_flag(
                        self.rank,
                        peer,
                        (channel.comm, Some(channel.pair)),
                        index,
                    )
                }
                _ if sender == self.id => self.flag(flag)?,
                _ => continue,
            };
            // It must follow the flag's last wait, and must not delay any other step.
            let last = leftover.after.map(|(_, wait)| (wait, &self.device.entries[wait].op));
            let (wait, queue) = match last {
                Some((wait, &TraceOp::QueuedTask { queue, .. })) => (wait, queue),
                _ => (0, QueueId::MAX),
            };
            self.push(Some(queue), Action::Wait(flag), StepRole::Op(wait));
        }
        Ok(())
    }

    /// What the caller enqueues next follows all that the host did in this call.
    pub fn finish(mut self, call: u32) {
        while !self.syncs.is_empty() {
            self.end_sync(0);
        }
        let stream = self.shared.lowered.provenance[self.rank as usize].queues[0].0;
        if let Some((stream, &last)) = stream.zip(self.device.call(call).last()) {
            self.follow_host(stream, last);
        }
    }
}

fn shared_threads(
    device: &DeviceTrace,
    launched: &FxHashMap<LaunchId, Vec<(QueueId, Option<ir::Flag>)>>,
) -> FxHashSet<QueueId> {
    let (mut first_streams, mut shared_threads) = (FxHashMap::default(), FxHashSet::default());
    for (launch, threads) in launched.iter().filter(|it| device.is_on_aicpu(*it.0)) {
        let op = device.launches.get(launch).map(|&entry| &device.entries[entry].op);
        let Some(&TraceOp::QueuedTask { queue: stream, .. }) = op else { continue };
        for &(thread, _) in threads {
            if *first_streams.entry(thread).or_insert(stream) != stream {
                shared_threads.insert(thread);
            }
        }
    }
    shared_threads
}

pub(super) fn transfer_action(
    dst: ir::Place,
    sources: SmallVec<[ir::Place; 2]>,
    bytes: u64,
    layer: Option<u8>,
    done: Option<u32>,
) -> Action {
    let piece = Piece { length: 0, from: 0, to: bytes, blocks: 1 };
    Action::Transfer(Box::new(ir::Transfer { piece, dst, sources, layer, done, atomic: false }))
}
