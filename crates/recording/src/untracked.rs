//! Finds data that an operator moves by other means than its tasks, where no proof can follow it.
//!
//! Only memory that carries the caller's data counts. A kernel may well read its arguments from
//! device memory, or branch on a number that a peer has sent.

use std::ops::Range;

use hcclang_ir::{Interrupt, Interrupted, IntervalMap, Label};
use rustc_hash::FxHashMap;

use crate::calls::share_library_call;
use crate::device::{DeviceTrace, NO_CALL, TraceEntry, TraceOp};
use crate::event::{CcuResource, LogEvent, MemoryKind, QueuedTask};
use crate::names::{entry_actor, running_code};
use crate::recording::{DeviceId, Recording};
use crate::stacks::StackId;

/// Addresses of a device.
pub type Extent = (DeviceId, Range<u64>);

/// A place where the proof loses track of the data.
pub struct Untracked {
    /// Whether the access is missing from the Plan, so that even a proof that holds says nothing.
    /// Otherwise the Plan has it, as a write of undefined data.
    pub voids_proof: bool,
    pub label: Label,
}

impl Untracked {
    /// For the list of what was not proved.
    pub fn clause(&self) -> String {
        let Label { source, text, .. } = &self.label;
        let line = source.as_ref().map(|source| format!(" at {}:{}", source.file, source.line));
        format!(
            "the output, as no task moves some of its data ({text}{})",
            line.unwrap_or_default()
        )
    }
}

struct UntrackedAccess {
    extent: Extent,
    voids_proof: bool,
    stack: StackId,
    text: String,
}

impl TraceEntry {
    /// For a copy or a fill by the host or on a stream, or a CCU's `Store`: the address that it
    /// reads on this device if there is one, and the addresses that it writes.
    pub fn plain_write(&self) -> Option<(Option<u64>, Range<u64>)> {
        let (from, (to, bytes)) = match &self.op {
            &TraceOp::Access { from, to, bytes, .. } => (from, (to?, bytes)),
            TraceOp::QueuedTask { task: QueuedTask::BuiltIn(call), .. } => {
                let read = call.reads.first().filter(|_| call.comm.is_none());
                (read.map(|read| read.0), *call.writes.first()?)
            }
            _ => return None,
        };
        Some((from, to..to + bytes))
    }
}

fn is_kind(device: &DeviceTrace, address: u64, entry: &TraceEntry, kind: MemoryKind) -> bool {
    device.holder(address, entry.position).is_some_and(|it| device.allocations[it].kind == kind)
}

impl Recording {
    /// The most serious such place, if there is any.
    pub(crate) fn untracked(
        &self,
        interrupt: &Interrupt,
    ) -> Result<Option<Untracked>, Interrupted> {
        let mut suspects = self.direct_accesses();
        (0..self.devices.len()).for_each(|id| self.add_opaque_writes(id, &mut suspects));
        if suspects.is_empty() {
            return Ok(None);
        }
        let data = self.data_carriers(interrupt)?;
        suspects.retain(|suspect| overlaps(&data, &suspect.extent));
        let rank = |suspect: &UntrackedAccess| self.devices[suspect.extent.0].rank;
        let worst = suspects.into_iter().min_by_key(|it| (!it.voids_proof, rank(it)));
        Ok(worst.map(|UntrackedAccess { voids_proof, stack, text, .. }| Untracked {
            voids_proof,
            label: self.stacks.label(stack, text),
        }))
    }

    fn direct_accesses(&self) -> Vec<UntrackedAccess> {
        let mut found = Vec::new();
        for device in &self.devices {
            for incident in &device.incidents {
                let LogEvent::DirectAccess { owner, ref addresses, launch, .. } = incident.event
                else {
                    continue;
                };
                let holds = |other: &DeviceTrace| {
                    other.process == owner && other.holder(addresses.start, u32::MAX).is_some()
                };
                let Some((id, stack)) = self.devices.iter().position(holds).zip(incident.stack)
                else {
                    continue;
                };
                let rank_and_call = running_code(device, incident.call, launch);
                let text = format!("{rank_and_call}: loads or stores device memory itself");
                found.push(UntrackedAccess {
                    extent: (id, addresses.clone()),
                    voids_proof: true,
                    stack,
                    text,
                });
            }
        }
        found
    }

    /// The writes whose data comes from memory that no Plan models.
    fn add_opaque_writes(&self, id: DeviceId, found: &mut Vec<UntrackedAccess>) {
        let device = &self.devices[id];
        let firsts =
            device.calls.iter().skip(1).filter_map(|call| Some(&device.entries[*call.first()?]));
        let firsts = FxHashMap::from_iter(firsts.map(|first| (first.stack, first)));
        let library =
            |entry: &TraceEntry| self.stacks.get(entry.stack).frames.first().map(|it| &it.module);
        // In a user's program, a call reaches only from its first task to its last.
        let is_beside_call = |entry: &TraceEntry| {
            device.notes.is_empty()
                && firsts.values().any(|first| {
                    library(first) == library(entry)
                        && share_library_call(&self.stacks, [first, entry])
                })
        };
        let mut left_by_loops = IntervalMap::new(false);
        for (index, entry) in device.entries.iter().enumerate() {
            let launch =
                if let TraceOp::QueuedTask { launch, .. } = entry.op { launch } else { None };
            if let Some(extent) = self.cells.data_store((id, index)) {
                let text = format!("{}: stores values of its own", entry_actor(device, entry));
                found.push(UntrackedAccess {
                    extent,
                    voids_proof: false,
                    stack: entry.stack,
                    text,
                });
            }
            let mut suspect = |range: Range<u64>, voids_proof, what: &str| {
                let text = format!("{}: {what}", running_code(device, entry.call, launch));
                found.push(UntrackedAccess {
                    extent: (id, range),
                    voids_proof,
                    stack: entry.stack,
                    text,
                });
            };
            let is_context = |address| is_kind(device, address, entry, MemoryKind::Context);
            if let Some((from, range)) = entry.plain_write() {
                if entry.call != NO_CALL {
                    if from.is_none_or(is_context) {
                        suspect(range, false, "writes values of its own to device memory");
                    }
                } else if crate::served::built_in(entry).is_none()
                    && is_kind(device, range.start, entry, MemoryKind::User)
                    && is_beside_call(entry)
                {
                    suspect(range, true, "writes device memory before or after the call's tasks");
                }
            }
            match &entry.op {
                &TraceOp::QueuedTask {
                    task:
                        QueuedTask::Touch {
                            resource: CcuResource::Buffers { address, bytes },
                            writes: true,
                        },
                    ..
                } => left_by_loops.replace(address..address + bytes, true, |_, _| {}),
                TraceOp::QueuedTask { task: QueuedTask::Transfer(transfer), .. }
                    if transfer.bytes > 0 =>
                {
                    for source in transfer.sources.iter().filter(|it| it.channel.is_none()) {
                        let range = source.address..source.address + transfer.bytes;
                        if left_by_loops.get(range.clone()).any(|part| *part.1) {
                            suspect(range, false, "reads what a loop has left in a buffer");
                        } else if is_context(source.address)
                            && !self.cells.is_copied_to(id, range.clone())
                        {
                            suspect(range, false, "takes data from a context");
                        }
                    }
                    let written = transfer.dst.address..transfer.dst.address + transfer.bytes;
                    left_by_loops.update(written, |_, is_left| *is_left = false);
                }
                _ => {}
            }
        }
    }

    /// By device: the caller's buffers, and all that some chain of copies connects with them.
    pub(crate) fn data_carriers(
        &self,
        interrupt: &Interrupt,
    ) -> Result<Vec<IntervalMap<bool>>, Interrupted> {
        let mut data = vec![IntervalMap::new(false); self.devices.len()];
        let mut add = |(id, range): Extent| data[id].replace(range, true, |_, _| {});
        let mut links: Vec<Vec<Extent>> = Vec::new();
        for (id, device) in self.devices.iter().enumerate() {
            for buffer in device.allocations.iter().filter(|held| held.side.is_some()) {
                add((
                    id,
                    buffer.range.start - crate::case::MARGIN
                        ..buffer.range.end + crate::case::MARGIN,
                ));
            }
            for (index, entry) in device.entries.iter().enumerate() {
                interrupt.poll()?;
                let ends = match (&entry.op, entry.plain_write()) {
                    (TraceOp::QueuedTask { task: QueuedTask::Transfer(transfer), .. }, _) => {
                        Vec::from_iter(transfer.sources.iter().chain([&transfer.dst]).filter_map(
                            |&place| {
                                let owner = self.owner(id, index, place)?.0;
                                Some((owner, place.address..place.address + transfer.bytes))
                            },
                        ))
                    }
                    (_, Some((Some(from), to))) => {
                        vec![(id, from..from + (to.end - to.start)), (id, to)]
                    }
                    (&TraceOp::Access { from: Some(from), bytes, .. }, _) => {
                        vec![(id, from..from + bytes)]
                    }
                    (
                        TraceOp::QueuedTask {
                            task: QueuedTask::BuiltIn(call), launch: None, ..
                        },
                        _,
                    ) => call.reads.iter().map(|&(from, bytes)| (id, from..from + bytes)).collect(),
                    _ => continue,
                };
                // A user's program does not name its buffers: any that is copied or read back may be one.
                for (owner, range) in ends.iter().filter(|_| device.notes.is_empty()) {
                    let owners = &self.devices[*owner];
                    let held =
                        owners.holder(range.start, u32::MAX).map(|it| &owners.allocations[it]);
                    if let Some(held) = held.filter(|held| held.kind == MemoryKind::User) {
                        add((*owner, held.range.clone()));
                    }
                }
                links.push(ends);
            }
        }
        loop {
            let before = links.len();
            interrupt.poll()?;
            links.retain(|ends| {
                let carries = ends.iter().any(|end| overlaps(&data, end));
                for (id, range) in ends.iter().filter(|_| carries) {
                    data[*id].replace(range.clone(), true, |_, _| {});
                }
                !carries
            });
            if links.len() == before {
                return Ok(data);
            }
        }
    }
}

pub fn overlaps(data: &[IntervalMap<bool>], (id, range): &Extent) -> bool {
    !range.is_empty() && data[*id].get(range.clone()).any(|part| *part.1)
}
