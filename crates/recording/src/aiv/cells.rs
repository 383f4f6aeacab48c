//! Finds the words that blocks read, all that writes them, and the stores that each read waits for.

use std::collections::BTreeMap;
use std::ops::Range;

use hcclang_ir::{Interrupt, Interrupted, IntervalMap};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::carried_notifies::EntryId;
use crate::device::{DeviceTrace, TraceEntry, TraceOp};
use crate::event::{CellRead, DeviceAddress, LiteralStore, MemoryKind, QueuedTask, ReductionKind};
use crate::recording::{DeviceId, Recording};
use crate::untracked::{Extent, overlaps};

/// The longest word.
const WORD_BYTES: u64 = 8;

/// A word that some block reads.
#[derive(Debug, Default)]
pub struct Cell {
    pub reads: Vec<EntryId>,
    /// In the order in which they reached memory.
    pub stores: Vec<CellStore>,
    /// Whatever else writes it: a copy of data, a large fill, or the host.
    pub writes: Vec<EntryId>,
}

#[derive(Debug, Clone, Copy)]
pub struct CellStore {
    pub entry: EntryId,
    pub sequence: u64,
    /// The bytes of the word that it stores. Any others are zero.
    pub value: u64,
    pub atomic: Option<ReductionKind>,
}

#[derive(Debug, Default)]
pub struct Cells {
    /// By device, address and size.
    pub all: BTreeMap<(DeviceId, u64, u8), Cell>,
    /// For a store the reads that have waited for it, and for a read those stores.
    partners: FxHashMap<EntryId, SmallVec<[EntryId; 1]>>,
    /// The stores of a kernel's own values to memory that holds data.
    data_stores: FxHashMap<EntryId, Extent>,
    /// By device: what transfers write, and what stores of a kernel's own values do.
    copied: Vec<IntervalMap<bool>>,
    stored: Vec<IntervalMap<bool>>,
    /// By device: what the host has set to zero in setting up, and has not written since.
    zeroed: Vec<IntervalMap<bool>>,
}

/// The address that a task stores its own values to, or reads a word from.
pub fn cell_of(task: &QueuedTask) -> Option<DeviceAddress> {
    match task {
        QueuedTask::StoreLiteral(store) => Some(store.dst),
        QueuedTask::ReadCell(read) => Some(read.cell),
        _ => None,
    }
}

impl TraceEntry {
    /// Whether it is a fill with zeros, by the host or on a stream.
    pub fn writes_zeros(&self) -> bool {
        matches!(self.op, TraceOp::Access { is_zero: true, .. })
            || matches!(self.task(), Some(QueuedTask::BuiltIn(call)) if call.is_zero)
    }

    pub fn task(&self) -> Option<&QueuedTask> {
        if let TraceOp::QueuedTask { task, .. } = &self.op { Some(task) } else { None }
    }
}

impl Recording {
    pub(crate) fn has_vector_kernels(&self) -> bool {
        self.devices.iter().any(|device| !device.blocks.is_empty())
    }

    pub(super) fn entry(&self, (device, index): EntryId) -> &TraceEntry {
        &self.devices[device].entries[index]
    }

    pub(super) fn cell_read(&self, entry: EntryId) -> &CellRead {
        let Some(QueuedTask::ReadCell(read)) = self.entry(entry).task() else {
            unreachable!("it is listed as a read")
        };
        read
    }

    pub(super) fn extent(&self, id: DeviceId, start: DeviceAddress, bytes: u64) -> Option<Extent> {
        let owner = start.channel.map_or(Some(id), |channel| Some(self.far_end(id, channel)?.1))?;
        Some((owner, start.address..start.address + bytes))
    }

    fn all_entries(&self) -> impl Iterator<Item = (EntryId, &TraceEntry)> {
        self.devices.iter().enumerate().flat_map(|(id, device)| {
            device.entries.iter().enumerate().map(move |(index, entry)| ((id, index), entry))
        })
    }
}

/// Whether the host makes a write before its peers can know of that memory: it acquires a channel
/// before it next launches a vector kernel.
fn is_set_up(device: &DeviceTrace, write: &TraceEntry) -> bool {
    let launches = device.vector_launches.iter().filter_map(|&launch| device.launch(launch));
    let next = launches.map(|launch| launch.position).filter(|&it| it > write.position).min();
    let mut acquisitions = device.acquisitions.iter();
    acquisitions.any(|&position| position > write.position && next.is_none_or(|it| position <= it))
}

impl Cells {
    pub fn find(recording: &Recording, interrupt: &Interrupt) -> Result<Self, Interrupted> {
        if !recording.has_vector_kernels() {
            return Ok(Self::default());
        }
        let nothing = vec![IntervalMap::new(false); recording.devices.len()];
        let mut cells = Self {
            copied: nothing.clone(),
            stored: nothing.clone(),
            zeroed: nothing.clone(),
            ..Self::default()
        };
        let (mut data, mut sequences) = (nothing, FxHashMap::default());
        let add = |all: &mut [IntervalMap<bool>], extent: Option<Extent>| {
            extent.into_iter().for_each(|(id, range)| all[id].replace(range, true, |_, _| {}));
        };
        for (id, device) in recording.devices.iter().enumerate() {
            let buffers = device.allocations.iter().filter(|held| held.side.is_some());
            buffers.for_each(|buffer| add(&mut data, Some((id, buffer.range.clone()))));
        }
        for (own @ (id, _), entry) in recording.all_entries() {
            interrupt.poll()?;
            match (entry.task(), &entry.op) {
                (Some(QueuedTask::Transfer(moved)), _) => {
                    let extent = |&place| recording.extent(id, place, moved.bytes);
                    moved.sources.iter().for_each(|source| add(&mut data, extent(source)));
                    add(&mut cells.copied, extent(&moved.dst));
                }
                (Some(QueuedTask::StoreLiteral(store)), _) => {
                    let extent = recording.extent(id, store.dst, store.bytes);
                    let key = extent.as_ref().map(|it| it.0).zip(store.sequence);
                    sequences.extend(key.map(|key| (key, own)));
                    add(&mut cells.stored, extent);
                }
                (Some(QueuedTask::ReadCell(read)), _) => {
                    if let Some((owner, word)) = recording.extent(id, read.cell, 0) {
                        cells
                            .all
                            .entry((owner, word.start, read.bytes))
                            .or_default()
                            .reads
                            .push(own);
                    }
                }
                (_, &TraceOp::Access { from: Some(from), bytes, .. }) => {
                    add(&mut data, Some((id, from..from + bytes)));
                }
                _ => {}
            }
        }
        for (own @ (id, _), entry) in recording.all_entries() {
            interrupt.poll()?;
            match entry.task() {
                Some(QueuedTask::Transfer(moved)) => {
                    let extent = recording.extent(id, moved.dst, moved.bytes);
                    extent.iter().for_each(|it| cells.each(it, |_, cell| cell.writes.push(own)));
                }
                Some(QueuedTask::StoreLiteral(store)) => {
                    let Some(extent) = recording.extent(id, store.dst, store.bytes) else {
                        continue;
                    };
                    cells.each(&extent, |word, cell| cell.add_store(own, store, word));
                    if overlaps(&data, &extent) {
                        cells.data_stores.insert(own, extent);
                    }
                }
                Some(QueuedTask::ReadCell(read)) => {
                    let Some((owner, _)) = recording.extent(id, read.cell, 0) else { continue };
                    for &store in read.awaited.iter().filter_map(|&it| sequences.get(&(owner, it)))
                    {
                        cells.partners.entry(store).or_default().push(own);
                        cells.partners.entry(own).or_default().push(store);
                    }
                }
                _ => cells.add_host_write(&recording.devices[id], own),
            }
        }
        cells.all.values_mut().for_each(|cell| cell.stores.sort_by_key(|store| store.sequence));
        Ok(cells)
    }

    /// The host may rewrite a table in a context at any time, as it stores the same addresses again.
    fn add_host_write(&mut self, device: &DeviceTrace, own: EntryId) {
        let entry = &device.entries[own.1];
        let Some((_, range)) = entry.plain_write() else { return };
        let is_set_up = is_set_up(device, entry);
        let holder = device.holder(range.start, entry.position);
        let is_context =
            holder.is_some_and(|it| device.allocations[it].kind == MemoryKind::Context);
        self.zeroed[own.0].replace(
            range.clone(),
            is_context && is_set_up && entry.writes_zeros(),
            |_, _| {},
        );
        if !is_set_up && (!is_context || overlaps(&self.stored, &(own.0, range.clone()))) {
            self.each(&(own.0, range), |_, cell| cell.writes.push(own));
        }
    }

    /// Visits the cells in some memory, each with its addresses.
    fn each(&mut self, (id, range): &Extent, mut visit: impl FnMut(Range<u64>, &mut Cell)) {
        let near = (*id, range.start.saturating_sub(WORD_BYTES), 0)..(*id, range.end, 0);
        for (&(_, start, bytes), cell) in self.all.range_mut(near) {
            if range.start < start + u64::from(bytes) {
                visit(start..start + u64::from(bytes), cell);
            }
        }
    }

    pub fn partners(&self, entry: EntryId) -> &[EntryId] {
        self.partners.get(&entry).map_or(&[], |partners| partners)
    }

    /// What an entry writes, if it stores a kernel's own values to memory that holds data.
    pub fn data_store(&self, entry: EntryId) -> Option<Extent> {
        self.data_stores.get(&entry).cloned()
    }

    /// Whether vector kernels run, and transfers write all of a range.
    pub fn is_copied_to(&self, device: DeviceId, range: Range<u64>) -> bool {
        self.copied.get(device).is_some_and(|copied| copied.get(range).all(|part| *part.1))
    }

    /// Whether a range of a context is zero for as long as vector kernels run.
    pub fn is_zero(&self, device: DeviceId, range: Range<u64>) -> bool {
        self.zeroed.get(device).is_some_and(|zeroed| zeroed.get(range.clone()).all(|part| *part.1))
            && !self.is_written(&(device, range))
    }

    /// Whether a transfer or a vector kernel writes any of some memory.
    pub fn is_written(&self, extent: &Extent) -> bool {
        !self.copied.is_empty()
            && (overlaps(&self.copied, extent) || overlaps(&self.stored, extent))
    }
}

impl Cell {
    fn add_store(&mut self, entry: EntryId, store: &LiteralStore, word: Range<u64>) {
        let Some(sequence) = store.sequence else { return self.writes.push(entry) };
        let byte = |address: u64| {
            let at = address.checked_sub(store.dst.address);
            at.and_then(|at| store.value.get(at as usize)).copied().unwrap_or(0)
        };
        let value = word.rev().fold(0, |value, address| value << 8 | u64::from(byte(address)));
        self.stores.push(CellStore { entry, sequence, value, atomic: store.atomic });
    }
}
