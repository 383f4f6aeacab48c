//! Makes a Plan of one call, or of all that some ranks did. A unit is a byte.
//!
//! Each stream and thread becomes a queue, and so does the host. What orders them besides notifies
//! becomes a flag that is used once: a task follows the host's earlier deeds, a kernel's tasks
//! follow its launch, and the host follows a stream that it has waited for.

use std::ops::Range;
use std::sync::Arc;

use hcclang_ir::{
    self as ir, Action, BufferId, Collective, Counts, FlagKind, Interrupt, Layout, Origin, Piece,
    Plan, Rank, RankPlan, Shape, Slot, SlotKind, Step, Target, limits,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

use crate::JudgeError;
use crate::device::{Deed, Device};
use crate::event::{BuiltIn, CommId, Flag, LaunchId, Memory, Place, QueueId, Task};
use crate::recording::{DeviceId, Recording};
use crate::tokens::Tokens;

/// The built-in calls that no rank leaves before all have entered.
const MEETINGS: [&str; 5] =
    ["HcclBarrier", "HcclAllReduce", "HcclAllGather", "HcclReduceScatter", "HcclAlltoAll"];

/// By rank: the addresses of the input buffer and of the output buffer.
pub type Homes = Vec<[Range<u64>; 2]>;

/// What a Plan holds, and what it claims.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Everything, and no result.
    History,
    /// One call, with all user memory as the input: a position there is an address.
    Flow,
    /// One call of a collective.
    Call(&'a Layout, &'a Homes),
}

/// One rank of a Plan: a device, and which of its calls.
pub type Seat = Option<(DeviceId, u32)>;

/// Why a step is there.
#[derive(Debug, Clone, Copy)]
pub enum Role {
    /// It does the deed of this entry.
    Deed(usize),
    /// It orders two queues, on account of this entry.
    Launch(usize),
    Enqueue(usize),
    Sync(usize),
}

#[derive(Default)]
pub struct Legend {
    /// `None` is the host.
    pub queues: Vec<(Option<QueueId>, Vec<Role>)>,
    /// Each slot's allocation, or `None` for the host's own memory.
    pub slots: Vec<Option<usize>>,
}

/// A Plan, with what its parts stand for.
pub struct Lowered<'a> {
    pub plan: Plan,
    pub recording: &'a Recording,
    pub seats: &'a [Seat],
    pub legends: Vec<Legend>,
}

pub fn lower<'a>(
    recording: &'a Recording,
    seats: &'a [Seat],
    scope: Scope,
    tokens: &Tokens,
    interrupt: &Interrupt,
) -> Result<Lowered<'a>, JudgeError> {
    let mut whole = Whole {
        lowered: Lowered {
            plan: empty_plan(seats.len(), scope)?,
            recording,
            seats,
            legends: seats.iter().map(|_| Legend::default()).collect(),
        },
        scope,
        ranks: (0..).zip(seats).filter_map(|(rank, seat)| Some(((*seat)?.0, rank))).collect(),
        slots: FxHashMap::default(),
        channels: FxHashMap::default(),
    };
    for (rank, seat) in (0..).zip(seats) {
        let Some((id, call)) = *seat else { continue };
        let mut part = Part::new(&mut whole, rank, id, call);
        let device = part.device;
        if let Scope::History = scope {
            for index in 0..device.entries.len() {
                interrupt.poll()?;
                part.add(index)?;
            }
            part.take_leftovers(tokens)?;
        } else {
            for &index in
                device.call(call).iter().filter(|&&index| !tokens.carried.contains(&(id, index)))
            {
                interrupt.poll()?;
                part.add(index)?;
            }
        }
        part.finish(call);
    }
    for part in whole.lowered.plan.ranks.iter_mut().filter(|part| part.queues.is_empty()) {
        part.queues.push(Vec::new());
    }
    Ok(whole.lowered)
}

/// A collective in which each rank has this many input blocks, and no output.
pub fn no_claim(ranks: usize, blocks: u32) -> Result<Collective, JudgeError> {
    Collective::custom(String::new(), vec![blocks; ranks], vec![Vec::new(); ranks])
        .map_err(JudgeError::of)
}

fn empty_plan(ranks: usize, scope: Scope) -> Result<Plan, JudgeError> {
    let (collective, count, element_bytes, layout) = match scope {
        Scope::History => (no_claim(ranks, 0)?, 1, 1, None),
        Scope::Flow => (no_claim(ranks, 1)?, limits::GRAIN, 1, None),
        Scope::Call(layout, _) => {
            let (collective, count) = (layout.collective().clone(), layout.longest());
            let listed = collective.kind().is_varied() || count == 0;
            (
                collective,
                count,
                layout.call().element_bytes,
                listed.then(|| Arc::new(layout.clone())),
            )
        }
    };
    Ok(Plan {
        name: "recording".to_owned(),
        collective,
        // The toolkit has held each call to the engine's limits already.
        target: Target::GENERIC,
        origin: Origin::Recorded,
        counts: Counts::Exactly { count, element_bytes, layout },
        grain: (count * element_bytes).max(1),
        ranks: vec![RankPlan::default(); ranks],
    })
}

/// Flags on a peer are numbered in series of this many: one for each channel, as it numbers them.
const SERIES: u32 = 1 << 16;

/// What has a series: a channel's `pair`, or with `None` the built-in calls of a communicator.
type Series = (CommId, Option<u64>);

/// What the ranks of a Plan in the making share.
struct Whole<'a, 'b> {
    lowered: Lowered<'a>,
    scope: Scope<'b>,
    ranks: FxHashMap<DeviceId, Rank>,
    /// By rank, and by allocation or else the queue whose host memory it stands for.
    slots: FxHashMap<(Rank, Result<usize, usize>), BufferId>,
    /// By pair of ranks, the lower first.
    channels: FxHashMap<(Rank, Rank), Vec<Series>>,
}

impl Whole<'_, '_> {
    fn rank(&self, device: Option<DeviceId>) -> Result<Rank, JudgeError> {
        device.and_then(|device| self.ranks.get(&device).copied()).ok_or(JudgeError::Unrelated)
    }

    /// Slots grow to what is used of them.
    fn slot(
        &mut self,
        rank: Rank,
        key: Result<usize, usize>,
        kind: SlotKind,
        units: Range<u64>,
    ) -> ir::Place {
        let slots = &mut self.lowered.plan.ranks[rank as usize].slots;
        let buffer = *self.slots.entry((rank, key)).or_insert_with(|| {
            self.lowered.legends[rank as usize].slots.push(key.ok());
            slots.push(Slot { kind, shape: Shape { blocks: 1, width: 0 } });
            BufferId::slot(slots.len() as u32 - 1)
        });
        if let Some(slot) = buffer.slot_index() {
            slots[slot].shape.width = slots[slot].shape.width.max(units.end);
        }
        ir::Place { rank, buffer, at: units.start }
    }

    fn place(
        &mut self,
        owner: Option<(DeviceId, usize)>,
        bytes: Range<u64>,
    ) -> Result<ir::Place, JudgeError> {
        let (device, holder) = owner.ok_or(JudgeError::Unrelated)?;
        let rank = self.rank(Some(device))?;
        let allocation = &self.lowered.recording.devices[device].allocations[holder];
        match self.scope {
            Scope::Flow if allocation.kind == Memory::User => {
                return Ok(ir::Place { rank, buffer: BufferId::INPUT, at: bytes.start });
            }
            Scope::Call(_, homes) => {
                for (home, buffer) in
                    homes[rank as usize].iter().zip([BufferId::INPUT, BufferId::OUTPUT])
                {
                    if bytes.start.max(home.start) < bytes.end.min(home.end) {
                        // What starts before the buffer is put at its end, where it is out of range too.
                        let at =
                            bytes.start.checked_sub(home.start).unwrap_or(home.end - home.start);
                        return Ok(ir::Place { rank, buffer, at });
                    }
                }
            }
            _ => {}
        }
        let kind =
            if allocation.kind == Memory::OnChip { SlotKind::OnChip } else { SlotKind::Scratch };
        let at = bytes.start.saturating_sub(allocation.range.start);
        Ok(self.slot(rank, Ok(holder), kind, at..at + (bytes.end - bytes.start)))
    }

    fn peer_flag(&mut self, rank: Rank, peer: Rank, series: Series, index: u32) -> ir::Flag {
        let all = self.channels.entry((rank.min(peer), rank.max(peer))).or_default();
        let nth = all.iter().position(|&known| known == series).unwrap_or_else(|| {
            all.push(series);
            all.len() - 1
        });
        plain(peer, (nth as u32).wrapping_mul(SERIES).wrapping_add(index))
    }
}

fn plain(peer: Rank, index: u32) -> ir::Flag {
    ir::Flag { peer, kind: FlagKind::Plain, index }
}

/// One rank's part in the making.
struct Part<'w, 'a, 'b> {
    whole: &'w mut Whole<'a, 'b>,
    rank: Rank,
    id: DeviceId,
    device: &'a Device,
    queues: FxHashMap<Option<QueueId>, usize>,
    flags: FxHashMap<Flag, u32>,
    next_flag: u32,
    /// By launch: the queues to which its kernel adds tasks, and later the flags that release them.
    launched: FxHashMap<LaunchId, Vec<(QueueId, Option<ir::Flag>)>>,
    /// The queues that follow all of the host's steps so far.
    informed: FxHashSet<usize>,
    /// The waits for streams that have begun, each with its entry and its flags.
    syncs: Vec<(Option<QueueId>, usize, Vec<ir::Flag>)>,
}

impl<'w, 'a, 'b> Part<'w, 'a, 'b> {
    fn new(whole: &'w mut Whole<'a, 'b>, rank: Rank, id: DeviceId, call: u32) -> Self {
        let device = &whole.lowered.recording.devices[id];
        let is_history = matches!(whole.scope, Scope::History);
        let entries = match is_history {
            true => Vec::from_iter(&device.entries),
            false => device.call(call).iter().map(|&index| &device.entries[index]).collect(),
        };
        let (mut launched, mut stream) = (FxHashMap::<_, Vec<_>>::default(), None);
        for entry in entries {
            let Deed::Task { queue, launch, .. } = entry.deed else { continue };
            stream = stream.or(Some(queue).filter(|queue| device.streams.contains(queue)));
            let queues = launch.map(|launch| launched.entry(launch).or_default());
            if let Some(queues) = queues.filter(|queues| !queues.contains(&(queue, None))) {
                queues.push((queue, None));
            }
        }
        let mut part = Self {
            whole,
            rank,
            id,
            device,
            queues: FxHashMap::default(),
            flags: FxHashMap::default(),
            next_flag: 0,
            launched,
            informed: FxHashSet::default(),
            syncs: Vec::new(),
        };
        // Our own caller's stream is the first. Another program's is the first that a call uses.
        let own = device.streams.first().filter(|_| !device.notes.is_empty());
        part.queue(own.copied().or(stream).filter(|_| !is_history));
        part
    }

    fn queue(&mut self, queue: Option<QueueId>) -> usize {
        *self.queues.entry(queue).or_insert_with(|| {
            let Lowered { plan, legends, .. } = &mut self.whole.lowered;
            legends[self.rank as usize].queues.push((queue, Vec::new()));
            plan.ranks[self.rank as usize].queues.push(Vec::new());
            plan.ranks[self.rank as usize].queues.len() - 1
        })
    }

    fn push(&mut self, queue: Option<QueueId>, action: Action, role: Role) {
        if queue.is_none() && !matches!(action, Action::Signal(_)) {
            self.informed.clear();
        }
        let queue = self.queue(queue);
        let (Role::Deed(entry) | Role::Launch(entry) | Role::Enqueue(entry) | Role::Sync(entry)) =
            role;
        let Lowered { plan, legends, recording, .. } = &mut self.whole.lowered;
        let source = recording.stacks.source(self.device.entries[entry].stack);
        plan.ranks[self.rank as usize].queues[queue].push(Step { action, source });
        legends[self.rank as usize].queues[queue].1.push(role);
    }

    /// Has a queue set a fresh flag.
    fn signal(&mut self, queue: Option<QueueId>, role: Role) -> ir::Flag {
        self.next_flag += 1;
        let flag = plain(self.rank, self.next_flag - 1);
        self.push(queue, Action::Signal(flag), role);
        flag
    }

    fn flag(&mut self, flag: Flag) -> Result<ir::Flag, JudgeError> {
        if let Flag::Channel { channel, index } = flag {
            let (channel, peer) = self
                .whole
                .lowered
                .recording
                .far_end(self.id, channel)
                .ok_or(JudgeError::Unrelated)?;
            let peer = self.whole.rank(Some(peer))?;
            return Ok(self.whole.peer_flag(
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

    fn add(&mut self, index: usize) -> Result<(), JudgeError> {
        let entry = &self.device.entries[index];
        match entry.deed {
            Deed::Task { queue, launch, ref task } => {
                match launch {
                    Some(launch) => self.follow_launch(queue, launch),
                    None => self.follow_host(queue, index),
                }
                self.task(queue, task, index)?;
            }
            Deed::Access { from, to, bytes } => self.access(None, from, to, bytes, index)?,
            Deed::Free { address } => {
                let freed = self
                    .device
                    .holder(address, entry.position)
                    .map(|holder| &self.device.allocations[holder]);
                if let Some(freed) = freed.filter(|freed| freed.kind == Memory::User) {
                    self.access(
                        None,
                        None,
                        Some(address),
                        freed.range.end - freed.range.start,
                        index,
                    )?;
                }
            }
            Deed::SyncBegin(waited) => {
                let streams = self
                    .device
                    .streams
                    .iter()
                    .filter(|&&stream| waited.is_none_or(|own| own == stream));
                let used = Vec::from_iter(
                    streams.filter(|&&stream| self.queues.contains_key(&Some(stream))),
                );
                let flags = used
                    .into_iter()
                    .map(|&stream| self.signal(Some(stream), Role::Sync(index)))
                    .collect();
                self.syncs.push((waited, index, flags));
            }
            Deed::SyncEnd(waited) => {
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
            self.push(None, Action::Wait(flag), Role::Sync(index));
        }
    }

    fn follow_host(&mut self, queue: QueueId, index: usize) {
        let own = self.queue(Some(queue));
        if self.queues.contains_key(&None) && self.informed.insert(own) {
            let flag = self.signal(None, Role::Enqueue(index));
            self.push(Some(queue), Action::Wait(flag), Role::Enqueue(index));
        }
    }

    fn follow_launch(&mut self, queue: QueueId, launch: LaunchId) {
        let mut queues = self.launched.get_mut(&launch).into_iter().flatten();
        let flag = queues.find(|known| known.0 == queue).and_then(|known| known.1.take());
        if let Some((flag, &index)) = flag.zip(self.device.launches.get(&launch)) {
            self.push(Some(queue), Action::Wait(flag), Role::Launch(index));
        }
    }

    fn task(&mut self, queue: QueueId, task: &Task, index: usize) -> Result<(), JudgeError> {
        let action = match task {
            Task::Record(flag) => Action::Signal(self.flag(*flag)?),
            Task::Wait(flag) => Action::Wait(self.flag(*flag)?),
            Task::Transfer(transfer) => {
                let done = transfer.done.map(|flag| self.flag(flag)).transpose()?;
                if transfer.bytes == 0 {
                    done.into_iter().for_each(|done| {
                        self.push(Some(queue), Action::Signal(done), Role::Deed(index))
                    });
                    return Ok(());
                }
                let mut ends = transfer.sources.iter().chain([&transfer.dst]);
                let layer = ends.find_map(|end| self.device.channels.get(&end.channel?)?.layer);
                let mut place = |&place| self.place(place, transfer.bytes, index);
                let (dst, sources) = (
                    place(&transfer.dst)?,
                    transfer.sources.iter().map(place).collect::<Result<_, _>>()?,
                );
                moving(dst, sources, transfer.bytes, layer, done.map(|flag| flag.index))
            }
            Task::Launch { launch, .. } => {
                let mut queues = self.launched.remove(launch).unwrap_or_default();
                for (_, flag) in queues.iter_mut().filter(|known| known.0 != queue) {
                    *flag = Some(self.signal(Some(queue), Role::Launch(index)));
                }
                self.launched.insert(*launch, queues);
                return Ok(());
            }
            Task::BuiltIn(built_in) => return self.built_in(Some(queue), built_in, index),
        };
        self.push(Some(queue), action, Role::Deed(index));
        Ok(())
    }

    fn place(&mut self, place: Place, bytes: u64, index: usize) -> Result<ir::Place, JudgeError> {
        let owner = self.whole.lowered.recording.owner(self.id, index, place);
        self.whole.place(owner, place.address..place.address + bytes)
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
        // Neither a context nor a margin is any Plan's business.
        let ends = [from, to].map(|end| {
            let held = &device.allocations[device.holder(end?, position)?];
            end.filter(|address| held.kind != Memory::Context && held.range.contains(address))
        });
        if bytes == 0 || ends == [None; 2] {
            return Ok(());
        }
        let own = self.queue(queue);
        let [src, dst] = ends.map(|end| match end {
            Some(address) => self.place(Place { channel: None, address }, bytes, index),
            None => Ok(self.whole.slot(self.rank, Err(own), SlotKind::Scratch, 0..bytes)),
        });
        self.push(queue, moving(dst?, smallvec![src?], bytes, None, None), Role::Deed(index));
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
        if let Some(comm) = call.comm.filter(|_| MEETINGS.contains(&&*call.call)) {
            self.meet(queue, comm, index)?;
        }
        call.writes
            .iter()
            .try_for_each(|&(to, bytes)| self.access(queue, None, Some(to), bytes, index))
    }

    /// A barrier: all report to the communicator's first rank, which then answers.
    fn meet(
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
            let peer = self.whole.rank(self.whole.lowered.recording.member(comm, peer))?;
            flags.push(self.whole.peer_flag(self.rank, peer, (comm, None), 0));
        }
        let phases = if own.rank == 0 {
            [Action::Wait, Action::Signal]
        } else {
            [Action::Signal, Action::Wait]
        };
        for action in phases.into_iter().flat_map(|phase| flags.iter().copied().map(phase)) {
            self.push(queue, action, Role::Deed(index));
        }
        Ok(())
    }

    /// Waits, at the very end, for the tokens that the next call would have taken.
    fn take_leftovers(&mut self, tokens: &Tokens) -> Result<(), JudgeError> {
        while !self.syncs.is_empty() {
            self.end_sync(0);
        }
        let recording = self.whole.lowered.recording;
        for leftover in &tokens.leftovers {
            let (sender, record) = leftover.record;
            let Deed::Task { task: Task::Record(flag), .. } =
                recording.devices[sender].entries[record].deed
            else {
                continue;
            };
            let flag = match flag {
                Flag::Channel { channel, index } => {
                    let far_end = recording.far_end(sender, channel).filter(|end| end.1 == self.id);
                    let Some((channel, _)) = far_end else { continue };
                    let peer = self.whole.rank(Some(sender))?;
                    self.whole.peer_flag(self.rank, peer, (channel.comm, Some(channel.pair)), index)
                }
                _ if sender == self.id => self.flag(flag)?,
                _ => continue,
            };
            // It must follow the flag's last wait, and must hold nothing up.
            let last = leftover.after.map(|(_, wait)| (wait, &self.device.entries[wait].deed));
            let (wait, queue) = match last {
                Some((wait, &Deed::Task { queue, .. })) => (wait, queue),
                _ => (0, QueueId::MAX),
            };
            self.push(Some(queue), Action::Wait(flag), Role::Deed(wait));
        }
        Ok(())
    }

    /// What the caller enqueues next follows all that the host did in this call.
    fn finish(mut self, call: u32) {
        while !self.syncs.is_empty() {
            self.end_sync(0);
        }
        let stream = self.whole.lowered.legends[self.rank as usize].queues[0].0;
        if let Some((stream, &last)) = stream.zip(self.device.call(call).last()) {
            self.follow_host(stream, last);
        }
    }
}

fn moving(
    dst: ir::Place,
    sources: SmallVec<[ir::Place; 2]>,
    bytes: u64,
    layer: Option<u8>,
    done: Option<u32>,
) -> Action {
    let piece = Piece { length: 0, from: 0, to: bytes, blocks: 1 };
    Action::Transfer(Box::new(ir::Transfer { piece, dst, sources, layer, done }))
}
