//! Replays the run on symbolic memory: requires that all conflicting accesses are ordered, and tracks
//! what every interval holds.
//!
//! Each access must follow the last ones that conflict with it: the last write, or a group of its
//! [history](crate::history). By transitivity that orders every conflicting pair.

use std::ops::Range;

use hcclang_ir::{
    Block, BufferId, Counts, Interrupt, Interrupted, IntervalMap, Piece, Place, Plan, Rank, Side,
    Transfer, limits,
};

use crate::error::CheckError;
use crate::events::{EventId, EventKind, Events, NONE};
use crate::history::{Group, Histories, SharedAccess};
use crate::order::{Constraint, HappensBefore};
use crate::terms::{SymbolicValue, TermTable};

/// What an interval holds, and who has touched it. Events are completions.
#[derive(Debug, Clone, Copy)]
pub struct MemoryCell {
    pub value: SymbolicValue,
    /// The last plain write.
    writer: EventId,
    /// The latest accesses since then.
    latest: Group,
}

const BLANK: MemoryCell =
    MemoryCell { value: SymbolicValue::UNTOUCHED, writer: NONE, latest: Group::EMPTY };

/// Which block length and fraction a slot's first unit stands for. Two tenants lay their units out
/// differently at some count, so any access to one conflicts with any access to the other.
pub type Tenant = (u32, u64);

/// The tenant of an access, where that matters.
pub fn tenant(plan: &Plan, piece: Piece, place: Place, width: u64) -> Option<Tenant> {
    let matters = plan.counts == Counts::Any && place.buffer.side().is_none() && piece.width() > 0;
    matters.then(|| (piece.length, piece.from - place.at % width))
}

struct SymbolicBuffer {
    width: u64,
    cells: IntervalMap<MemoryCell>,
    tenant: Option<Tenant>,
    /// The last accesses to the previous tenant.
    evicted: Vec<EventId>,
}

/// A part of a transfer's data that has one value. The number is its end among the units that the
/// transfer moves.
type ValueRun = (u64, SymbolicValue);

/// A write to a user's buffer that replaced a sum of more contributions.
pub struct Overwrite {
    pub by: EventId,
    pub units: Range<u64>,
    pub value: SymbolicValue,
}

/// Overwrites are kept only to explain a fault, and the first ones are enough for that.
const MAX_OVERWRITES: usize = 1 << 16;

pub struct SymbolicMemory {
    pub terms: TermTable,
    pub overwrites: Vec<Overwrite>,
    buffers: Vec<Vec<SymbolicBuffer>>,
    histories: Histories,
    /// The atomic reductions that follow one another on some interval, in this run.
    successive_atomics: Vec<Constraint>,
    /// How many more intervals transfers may make than they have ranges.
    allowance: usize,
    runs: [Vec<ValueRun>; 3],
}

/// Memory at the end of the run. It means something only if `order` then has no unmet constraints.
pub fn run(
    events: &Events,
    order: &mut HappensBefore,
    interrupt: &Interrupt,
) -> Result<SymbolicMemory, CheckError> {
    let mut memory = SymbolicMemory::at_entry(events);
    for &id in &events.run {
        if matches!(events.get(id).kind, EventKind::Transfer | EventKind::Issue) {
            interrupt.poll()?;
            let transfer = events.transfer(id).expect("the event is a transfer");
            memory.apply(
                &mut TransferAccess { events, order, start: id, end: events.completion(id) },
                transfer,
            )?;
        }
    }
    for rank in 0..events.plan.collective.ranks() {
        interrupt.poll()?;
        for buffer in &memory.buffers[rank as usize][..BufferId::slot(0).index()] {
            for last in last_accesses(events, &buffer.cells, &memory.histories) {
                order.require(last, events.exit(rank));
            }
        }
    }
    Ok(memory)
}

/// The transfer that is being replayed.
struct TransferAccess<'a, 'b> {
    events: &'a Events<'a>,
    order: &'a mut HappensBefore<'b>,
    start: EventId,
    end: EventId,
}

impl TransferAccess<'_, '_> {
    fn follow(&mut self, earlier: EventId) {
        if earlier != self.end {
            self.order.require(earlier, self.start);
        }
    }

    /// Follows a group of a cell's history or, if that is empty, what came before the history.
    fn follow_group(
        &mut self,
        histories: &Histories,
        group: Group,
        cell: &MemoryCell,
        evicted: &[EventId],
    ) {
        match (group, cell.writer) {
            (Group::EMPTY, NONE) => evicted.iter().for_each(|&last| self.follow(last)),
            (Group::EMPTY, writer) => self.follow(writer),
            _ => histories.members(group).for_each(|member| self.follow(member)),
        }
    }

    /// Adds a read or an atomic reduction to a cell's history.
    fn share(
        &mut self,
        histories: &mut Histories,
        kind: SharedAccess,
        cell: &mut MemoryCell,
        evicted: &[EventId],
    ) {
        self.follow_group(histories, histories.preceding(cell.latest, kind), cell, evicted);
        cell.latest = histories.add(self.events, cell.latest, kind, self.end);
    }
}

/// Accesses that together follow all others to a buffer, at most one for each chain.
fn last_accesses(
    events: &Events,
    cells: &IntervalMap<MemoryCell>,
    histories: &Histories,
) -> Vec<EventId> {
    let mut last = Vec::new();
    let mut walked = Group::EMPTY;
    for (_, cell) in cells.get(0..u64::MAX) {
        if cell.latest == Group::EMPTY {
            last.extend(Some(cell.writer).filter(|&writer| writer != NONE));
        } else if std::mem::replace(&mut walked, cell.latest) != cell.latest {
            last.extend(histories.members(cell.latest));
        }
    }
    last.sort_unstable_by(|a, b| b.cmp(a));
    last.dedup_by_key(|&mut id| events.get(id).chain);
    last
}

impl SymbolicMemory {
    fn at_entry(events: &Events) -> Self {
        let plan = events.plan;
        let buffer = |width| SymbolicBuffer {
            width,
            cells: IntervalMap::new(BLANK),
            tenant: None,
            evicted: Vec::new(),
        };
        let buffers = (0..).zip(&plan.ranks).map(|(rank, part)| {
            let widths =
                [plan.grain; 2].into_iter().chain(part.slots.iter().map(|slot| slot.shape.width));
            let mut buffers = Vec::from_iter(widths.map(buffer));
            let (home, units) = user_units(plan, rank, Side::Input);
            let value = TermTable::input(rank, -(units.start as i64));
            buffers[home.index()].cells.replace(
                units,
                MemoryCell { value, writer: events.entry(rank), latest: Group::EMPTY },
                |_, _| {},
            );
            buffers
        });
        let (terms, mut buffers) =
            (TermTable::new(plan.collective.ranks()), Vec::from_iter(buffers));
        for &(rank, slot) in events.zeros {
            buffers[rank as usize][slot.index()].cells =
                IntervalMap::new(MemoryCell { value: terms.zero, ..BLANK });
        }
        Self {
            terms,
            overwrites: Vec::new(),
            buffers,
            histories: Histories::default(),
            successive_atomics: Vec::new(),
            allowance: limits::OPERATIONS,
            runs: Default::default(),
        }
    }

    pub fn cells(
        &self,
        rank: Rank,
        buffer: BufferId,
        units: Range<u64>,
    ) -> impl Iterator<Item = (Range<u64>, &MemoryCell)> {
        self.buffers[rank as usize][buffer.index()].cells.get(units)
    }

    /// The last event that changed a cell.
    pub fn last_writer(&self, cell: &MemoryCell) -> EventId {
        self.histories.last_atomic(cell.latest).unwrap_or(cell.writer)
    }

    /// Whether the atomic reductions into each interval come in the same order in every run.
    pub fn is_repeatable(&self, order: &mut HappensBefore) -> Result<bool, Interrupted> {
        self.successive_atomics.iter().for_each(|&(earlier, later)| order.require(earlier, later));
        Ok(order.unmet()?.is_empty())
    }

    fn apply(
        &mut self,
        access: &mut TransferAccess,
        transfer: &Transfer,
    ) -> Result<(), CheckError> {
        if transfer.piece.width() == 0 {
            return Ok(());
        }
        let [mut result, mut operand, mut combined] = std::mem::take(&mut self.runs);
        self.read(access, transfer, transfer.sources[0], &mut result);
        for &source in &transfer.sources[1..] {
            self.read(access, transfer, source, &mut operand);
            combined.clear();
            let (mut left, mut right) = (result.iter().peekable(), operand.iter().peekable());
            while let (Some(&&a), Some(&&b)) = (left.peek(), right.peek()) {
                let end = a.0.min(b.0);
                combined.push((end, self.terms.combine(a.1, b.1, access.start)));
                left.next_if(|run| run.0 == end);
                right.next_if(|run| run.0 == end);
            }
            std::mem::swap(&mut result, &mut combined);
        }
        self.allowance =
            self.allowance.checked_sub(result.len() - 1).ok_or(CheckError::TooLarge)?;
        self.write(access, transfer, &result);
        self.runs = [result, operand, combined];
        Ok(())
    }

    /// Evicts the slot's tenant if the access is to another.
    fn occupy(&mut self, events: &Events, piece: Piece, place: Place) {
        let buffer = &mut self.buffers[place.rank as usize][place.buffer.index()];
        let tenant = tenant(events.plan, piece, place, buffer.width);
        if std::mem::replace(&mut buffer.tenant, tenant).is_some_and(|old| Some(old) != tenant) {
            let cells = std::mem::replace(&mut buffer.cells, IntervalMap::new(BLANK));
            buffer.evicted = last_accesses(events, &cells, &self.histories);
        }
    }

    fn read(
        &mut self,
        access: &mut TransferAccess,
        transfer: &Transfer,
        place: Place,
        runs: &mut Vec<ValueRun>,
    ) {
        self.occupy(access.events, transfer.piece, place);
        let Self { buffers, histories, terms, .. } = self;
        let SymbolicBuffer { width, cells, evicted, .. } =
            &mut buffers[place.rank as usize][place.buffer.index()];
        runs.clear();
        let mut moved = 0;
        for range in transfer.piece.ranges(place.at, *width) {
            let shift = range.start as i64 - moved as i64;
            cells.update(range, |units, cell| {
                // The write to the destination makes these constraints, and stronger ones.
                if place != transfer.dst {
                    access.share(histories, SharedAccess::Read, cell, evicted);
                }
                moved += units.end - units.start;
                let value = if cell.value == SymbolicValue::UNTOUCHED {
                    terms.undefined(access.start)
                } else {
                    cell.value.shifted(shift)
                };
                match runs.last_mut() {
                    Some(last) if last.1 == value => last.0 = moved,
                    _ => runs.push((moved, value)),
                }
            });
        }
    }

    fn write(&mut self, access: &mut TransferAccess, transfer: &Transfer, mut runs: &[ValueRun]) {
        let (piece, place) = (transfer.piece, transfer.dst);
        self.occupy(access.events, piece, place);
        let SymbolicBuffer { width, cells, evicted, .. } =
            &mut self.buffers[place.rank as usize][place.buffer.index()];
        let mut moved = 0;
        for range in piece.ranges(place.at, *width) {
            let mut at = range.start;
            while at < range.end {
                let (end, value) = runs[0];
                let units = (end - moved).min(range.end - at);
                let (value, written) = (value.shifted(moved as i64 - at as i64), at..at + units);
                (at, moved) = (at + units, moved + units);
                runs = &runs[usize::from(moved == end)..];
                if transfer.atomic {
                    cells.update(written, |_, cell| {
                        let last = self.histories.last_atomic(cell.latest);
                        self.successive_atomics.extend(last.map(|last| (last, access.start)));
                        access.share(&mut self.histories, SharedAccess::Atomic, cell, evicted);
                        cell.value = value;
                    });
                    continue;
                }
                let cell = MemoryCell { value, writer: access.end, latest: Group::EMPTY };
                cells.replace(written, cell, |units, old| {
                    // Correct programs seldom write an older term over a newer one, so this test is
                    // cheap for them.
                    if cell.value.term < old.value.term
                        && place.buffer.side().is_some()
                        && self.overwrites.len() < MAX_OVERWRITES
                        && self.terms.leaves(cell.value) < self.terms.leaves(old.value)
                    {
                        self.overwrites.push(Overwrite {
                            by: access.start,
                            units,
                            value: cell.value,
                        });
                    }
                    access.follow_group(&self.histories, old.latest, old, evicted);
                });
            }
        }
    }
}

/// The buffer and the units of a rank's input or output.
pub fn user_units(plan: &Plan, rank: Rank, side: Side) -> (BufferId, Range<u64>) {
    let (buffer, first) = plan.collective.home(rank, side);
    let blocks = plan.collective.blocks(rank, side);
    let units = match plan.layout() {
        None => u64::from(first) * plan.grain..u64::from(first + blocks) * plan.grain,
        Some(layout) if buffer == side.into() => 0..layout.buffer_bytes(rank, side),
        Some(layout) => layout.block(rank, side, 0).start..layout.block(rank, side, blocks - 1).end,
    };
    (buffer, units)
}

/// Where a block starts, counted from the start of its rank's input or output.
pub fn block_start(plan: &Plan, rank: Rank, side: Side, index: u32) -> u64 {
    match plan.layout() {
        None => u64::from(index) * plan.grain,
        Some(layout) => {
            layout.block(rank, side, index).start - user_units(plan, rank, side).1.start
        }
    }
}

/// The value of a block, seen from that block's start.
pub fn block_value(block: Block, plan: &Plan) -> SymbolicValue {
    TermTable::input(block.rank, block_start(plan, block.rank, Side::Input, block.index) as i64)
}
