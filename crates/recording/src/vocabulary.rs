//! Describes a Plan's steps and buffers in the terms that the operator's author knows.

use std::ops::Range;

use hcclang_check::{Heading, Vocabulary};
use hcclang_ir::{
    Action, BufferId, Evidence, FaultCode, Label, Place, Rank, StepPosition, Transfer,
};

use crate::device::{DeviceTrace, NO_CALL, TraceEntry, TraceOp};
use crate::event::{self, CcuResource, MemoryKind, QueuedTask, SyncObject};
use crate::lower::{LoweredTrace, SlotBacking, StepRole};
use crate::names::{actor, entry_actor, flag_name};
use crate::recording::Recording;

/// The size of one of a CCU's on-chip buffers.
const BUFFER_BYTES: u64 = 4096;

/// `Variable 3`, `Variables 3 to 5`.
fn numbered(noun: &str, first: u64, last: u64) -> String {
    if first >= last { format!("{noun} {first}") } else { format!("{noun}s {first} to {last}") }
}

/// `input`, `HCCL buffer`, `buffer from main.cc:54`.
pub fn allocation_name(recording: &Recording, device: &DeviceTrace, holder: usize) -> String {
    let allocation = &device.allocations[holder];
    match (allocation.side.or(allocation.workspace), allocation.kind) {
        (Some(side), _) => side.to_string(),
        (_, MemoryKind::Scratch(_)) => "HCCL buffer".to_owned(),
        (_, MemoryKind::Context) => "context".to_owned(),
        (_, MemoryKind::OnChip) => "on-chip buffer".to_owned(),
        (_, MemoryKind::Ub) => "UB".to_owned(),
        (_, MemoryKind::User) => match recording.stacks.source(allocation.stack) {
            Some(source) => format!("buffer from {source}"),
            None => format!("buffer at {:#x}", allocation.range.start),
        },
    }
}

impl LoweredTrace<'_> {
    fn is_on_host(&self, Place { rank, buffer, .. }: Place) -> bool {
        buffer.slot_index().is_some_and(|slot| {
            matches!(self.provenance[rank as usize].slots[slot], SlotBacking::Host(_))
        })
    }

    fn transfer(&self, transfer: &Transfer) -> String {
        let name = |place: Place| {
            self.memory(place.rank, place.buffer, place.at..place.at + transfer.piece.width())
        };
        let dst = transfer.dst;
        match transfer.sources[..] {
            [src] if self.is_on_host(src) => format!("writes {}", name(dst)),
            [src] if self.is_on_host(dst) => format!("reads {}", name(src)),
            [src] => format!("copies {} to {}", name(src), name(dst)),
            [first, src] if first == dst => format!("reduces {} into {}", name(src), name(dst)),
            ref sources => format!("reduces {} sources into {}", sources.len(), name(dst)),
        }
    }

    fn op(&self, device: &DeviceTrace, op: &TraceOp, action: &Action) -> String {
        let task = if let TraceOp::QueuedTask { task, .. } = op { Some(task) } else { None };
        let name = |own, peer| flag_name(device, op, own, peer);
        match (task, action) {
            (Some(QueuedTask::Touch { resource: CcuResource::Mission { .. }, .. }), _) => {
                "is launched".to_owned()
            }
            (Some(QueuedTask::Launch { .. }), Action::Transfer(_)) => {
                "launches a kernel that adds tasks to a thread".to_owned()
            }
            (
                Some(&QueuedTask::Transfer(event::TransferTask {
                    done: Some(own @ SyncObject::Bits { .. }),
                    ..
                })),
                _,
            ) => {
                let what = if let Action::Transfer(moved) = action {
                    self.transfer(moved)
                } else {
                    "completes a transfer".to_owned()
                };
                format!("{what}, and sets {}", name(own, 0))
            }
            (Some(QueuedTask::BuiltIn(call)), Action::Transfer(moved)) => {
                format!("{} {}", call.call, self.transfer(moved))
            }
            (Some(QueuedTask::BuiltIn(call)), Action::Signal(flag) | Action::Wait(flag)) => {
                format!("{} needs rank {} to call it too", call.call, flag.peer)
            }
            (_, Action::Transfer(moved)) if matches!(op, TraceOp::Free { .. }) => {
                format!(
                    "frees {}",
                    self.memory(moved.dst.rank, moved.dst.buffer, 0..moved.piece.width())
                )
            }
            (_, Action::Transfer(moved)) => self.transfer(moved),
            (Some(&QueuedTask::Record(own)), Action::Signal(flag)) => {
                format!("records {}", name(own, flag.peer))
            }
            (Some(&QueuedTask::Wait(own)), Action::Wait(flag)) => {
                format!("waits for {}", name(own, flag.peer))
            }
            (Some(QueuedTask::StoreLiteral(_)), _) => "sets a flag".to_owned(),
            (Some(QueuedTask::ReadCell(_)), _) => "waits for a flag".to_owned(),
            (_, Action::Launch) => "launches a kernel".to_owned(),
            (None, _) => "waits for an event".to_owned(),
            (_, Action::Signal(_)) => "completes an empty transfer".to_owned(),
            (_, Action::Wait(_)) => "would take a notify in its next call".to_owned(),
        }
    }
}

impl Vocabulary for LoweredTrace<'_> {
    fn step(&self, (rank, queue, index): StepPosition) -> Label {
        let plain = |text| Label::new(None, text);
        let Some(device) = self.device(rank) else { return plain(format!("rank {rank}")) };
        let action = &self.plan.ranks[rank as usize].queues[queue][index].action;
        let (queue, roles) = &self.provenance[rank as usize].queues[queue];
        let (entry, what) = match roles[index] {
            StepRole::Barrier => return plain(format!("rank {rank}'s caller, in a barrier")),
            StepRole::Sending(writer, entry) => {
                let (device, Action::Transfer(read)) = (&self.recording.devices[writer], action)
                else {
                    return plain(format!("rank {rank}"));
                };
                let (writer, source) =
                    (entry_actor(device, &device.entries[entry]), read.sources[0]);
                let bytes = source.at..source.at + read.piece.width();
                let source = self.memory(source.rank, source.buffer, bytes);
                return plain(format!("{writer}: may still be sending {source} to rank {rank}"));
            }
            StepRole::Op(entry) => (entry, self.op(device, &device.entries[entry].op, action)),
            StepRole::Launch(entry) => {
                (entry, "waits for the stream to reach this launch".to_owned())
            }
            StepRole::Enqueue(entry) => (entry, "waits for the host to enqueue this".to_owned()),
            StepRole::Sync(entry) => (entry, "waits for earlier tasks to finish".to_owned()),
        };
        let TraceEntry { call, stack, .. } = device.entries[entry];
        if queue.is_none() && call == NO_CALL && !device.notes.is_empty() {
            return plain(format!("rank {rank}'s caller, between calls: {what}"));
        }
        self.recording.stacks.label(
            stack,
            format!("{}: {what}", actor(device, rank, &device.entries[entry], *queue)),
        )
    }

    fn heading(
        &self,
        code: FaultCode,
        step: StepPosition,
        evidence: &[Evidence],
    ) -> Option<Heading> {
        self.ccu_heading(code, step, evidence)
    }

    fn memory(&self, rank: Rank, buffer: BufferId, Range { start, end }: Range<u64>) -> String {
        let holder = buffer.slot_index().map(|slot| self.provenance[rank as usize].slots[slot]);
        let name = match (holder, self.device(rank)) {
            (Some(SlotBacking::Allocation(holder)), Some(device)) => {
                if device.allocations[holder].kind == MemoryKind::Ub {
                    return "UB".to_owned();
                }
                if device.allocations[holder].kind == MemoryKind::OnChip {
                    let [first, last] =
                        [start, end.saturating_sub(1)].map(|byte| byte / BUFFER_BYTES);
                    return format!("rank {rank}'s {}", numbered("CcuBuffer", first, last));
                }
                allocation_name(self.recording, device, holder)
            }
            (Some(SlotBacking::Slots(peer, _)), _) => {
                return format!("slot {start} of rank {rank}'s channel to rank {peer}");
            }
            (Some(SlotBacking::Thread(_)), _) => {
                return format!("the end of a thread's queue on rank {rank}");
            }
            (Some(SlotBacking::Missions(die)), _) => {
                return format!("mission {start} of rank {rank}'s die {die}");
            }
            (Some(SlotBacking::Variables(die)), _) => {
                return format!(
                    "{} of rank {rank}'s die {die}",
                    numbered("Variable", start, end.saturating_sub(1))
                );
            }
            (Some(_), _) => "host memory".to_owned(),
            (None, _) => buffer.to_string(),
        };
        format!("bytes {start}..{end} of rank {rank}'s {name}")
    }
}
