//! Speaks of a Plan's steps and buffers as the operator's author knows them.

use std::ops::Range;

use hcclang_check::Wording;
use hcclang_ir::{Action, BufferId, Place, Rank, Transfer};

use crate::device::{Deed, Device, Entry, NO_CALL};
use crate::event::{Flag, Memory, QueueId, Task};
use crate::lower::{Lowered, Role};
use crate::recording::Recording;

/// `rank 2, call 1, thread 3`.
pub fn actor(device: &Device, rank: Rank, call: u32, queue: Option<QueueId>) -> String {
    let call = if call == NO_CALL { String::new() } else { format!("call {call}, ") };
    format!("rank {rank}, {call}{}", queue_name(device, queue))
}

/// The same for one of the device's entries.
pub fn doer(device: &Device, entry: &Entry) -> String {
    let queue = if let Deed::Task { queue, .. } = entry.deed { Some(queue) } else { None };
    actor(device, device.rank.unwrap_or(0), entry.call, queue)
}

fn queue_name(device: &Device, queue: Option<QueueId>) -> String {
    match queue.and_then(|queue| device.queues.get(&queue)) {
        None => "the host".to_owned(),
        Some(queue) if queue.comm.is_some() => format!("thread {}", queue.number),
        Some(_) if device.streams.len() == 1 => "the stream".to_owned(),
        Some(queue) => format!("stream {}", queue.number),
    }
}

/// `notify 1 of thread 0`, or for a channel `notify 1 of its channel to rank 3`.
pub fn flag_name(device: &Device, flag: Flag, peer: Rank) -> String {
    match flag {
        Flag::Thread { queue, index } => {
            format!("notify {index} of {}", queue_name(device, Some(queue)))
        }
        Flag::Channel { index, .. } => format!("notify {index} of its channel to rank {peer}"),
        Flag::Event { event, bit } => format!("bit {bit} of event {event}"),
        Flag::Moment(_) => "an event".to_owned(),
    }
}

/// `input`, `HCCL buffer`, `buffer from main.cc:54`.
pub fn allocation_name(recording: &Recording, device: &Device, holder: usize) -> String {
    let allocation = &device.allocations[holder];
    match (allocation.side, allocation.kind) {
        (Some(side), _) => side.to_string(),
        (_, Memory::Scratch(_)) => "HCCL buffer".to_owned(),
        (_, Memory::Context) => "context".to_owned(),
        (_, Memory::OnChip) => "on-chip buffer".to_owned(),
        (_, Memory::User) => match recording.stacks.source(allocation.stack) {
            Some(source) => format!("buffer from {source}"),
            None => format!("buffer at {:#x}", allocation.range.start),
        },
    }
}

impl Lowered<'_> {
    fn device(&self, rank: Rank) -> Option<&Device> {
        self.seats[rank as usize].map(|(id, _)| &self.recording.devices[id])
    }

    fn is_on_host(&self, Place { rank, buffer, .. }: Place) -> bool {
        buffer.slot_index().is_some_and(|slot| self.legends[rank as usize].slots[slot].is_none())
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

    fn deed(&self, device: &Device, deed: &Deed, action: &Action) -> String {
        let task = if let Deed::Task { task, .. } = deed { Some(task) } else { None };
        match (task, action) {
            (Some(Task::BuiltIn(call)), Action::Transfer(moved)) => {
                format!("{} {}", call.call, self.transfer(moved))
            }
            (Some(Task::BuiltIn(call)), Action::Signal(flag) | Action::Wait(flag)) => {
                format!("{} needs rank {} to call it too", call.call, flag.peer)
            }
            (_, Action::Transfer(moved)) if matches!(deed, Deed::Free { .. }) => {
                format!(
                    "frees {}",
                    self.memory(moved.dst.rank, moved.dst.buffer, 0..moved.piece.width())
                )
            }
            (_, Action::Transfer(moved)) => self.transfer(moved),
            (Some(&Task::Record(own)), Action::Signal(flag)) => {
                format!("records {}", flag_name(device, own, flag.peer))
            }
            (Some(&Task::Wait(own)), Action::Wait(flag)) => {
                format!("waits for {}", flag_name(device, own, flag.peer))
            }
            (_, Action::Launch) => "launches a kernel".to_owned(),
            (None, _) => "waits for an event".to_owned(),
            (_, Action::Signal(_)) => "completes an empty transfer".to_owned(),
            (_, Action::Wait(_)) => "would take a notify in its next call".to_owned(),
        }
    }
}

impl Wording for Lowered<'_> {
    fn step(&self, rank: Rank, queue: usize, index: usize) -> String {
        let Some(device) = self.device(rank) else { return format!("rank {rank}") };
        let action = &self.plan.ranks[rank as usize].queues[queue][index].action;
        let (queue, roles) = &self.legends[rank as usize].queues[queue];
        let (entry, what) = match roles[index] {
            Role::Deed(entry) => (entry, self.deed(device, &device.entries[entry].deed, action)),
            Role::Launch(entry) => (entry, "waits for the stream to reach this launch".to_owned()),
            Role::Enqueue(entry) => (entry, "waits for the host to enqueue this".to_owned()),
            Role::Sync(entry) => (entry, "waits for earlier tasks to finish".to_owned()),
        };
        let Entry { call, stack, .. } = device.entries[entry];
        if queue.is_none() && call == NO_CALL && !device.notes.is_empty() {
            return format!("rank {rank}'s caller, between calls: {what}");
        }
        self.recording
            .stacks
            .label(stack, format!("{}: {what}", actor(device, rank, call, *queue)))
            .text
    }

    fn memory(&self, rank: Rank, buffer: BufferId, Range { start, end }: Range<u64>) -> String {
        let holder = buffer.slot_index().map(|slot| self.legends[rank as usize].slots[slot]);
        let name = match (holder, self.device(rank)) {
            (Some(Some(holder)), Some(device)) => allocation_name(self.recording, device, holder),
            (Some(_), _) => "host memory".to_owned(),
            (None, _) => buffer.to_string(),
        };
        format!("bytes {start}..{end} of rank {rank}'s {name}")
    }
}
