//! The rules under which every run pairs the stores and the reads of a cell as the recorded one did.
//!
//! 1. Stores of different values are ordered. Atomic ones need not be among themselves.
//! 2. No older value can end a wait. The toolkit has shown each read the oldest first.
//! 3. The next store follows the read. If it does not, the wait must take that value too, which only
//!    another run can test.
//! 4. A wait for a counter needs the very additions that it got.

use std::collections::BTreeSet;

use hcclang_check::Precedence;
use hcclang_ir::{Fault, FaultCode, Interrupt, Label};
use rustc_hash::FxHashSet;

use super::cells::{Cell, CellStore};
use super::order::EntryOrder;
use crate::carried_notifies::EntryId;
use crate::collector::FaultCollector;
use crate::device::TraceOp;
use crate::error::{JudgeError, split};
use crate::event::{LateRead, QueuedTask};
use crate::judgement::Judgement;
use crate::lower::LoweredTrace;
use crate::recording::Recording;
use crate::stacks::StackId;

/// A wait whose value the next store may replace before the block has seen it.
#[derive(Debug, Clone)]
pub struct OvertakenRead {
    /// What a run must do to test it.
    pub test: LateRead,
    /// The fault, if that run goes wrong.
    pub fault: Fault,
    /// What that run shows, as a clause.
    pub claim: String,
    /// The call, if the read and that store are in the same one.
    pub call: Option<u32>,
    /// The lines of both call stacks. One test stands for all that have the same.
    pub lines: Vec<(String, u32)>,
}

/// What must be ordered.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Rule {
    /// Two stores of different values.
    Stores,
    /// A store whose value a read has got without waiting for it, and that read.
    Arrival,
    /// A read, and the next store of another value.
    Next { is_cleared: bool },
    /// A read that has not waited, and a later store of the same value. That alone is no fault.
    Repeat,
    /// A store that this read has waited for, and another one that could end the wait in its place.
    Rival(EntryId),
    /// Any access and a write that is no flag, in either order.
    Write,
}

/// What the rules find.
pub struct CellFindings<'a> {
    pub(super) history: &'a LoweredTrace<'a>,
    pub(super) faults: Vec<Fault>,
    /// Reads that have not waited, each with a later store that they are not ordered with.
    pub(super) stale: Vec<[EntryId; 2]>,
    /// The first call that has one of those faults within itself.
    pub faulty_call: Option<u32>,
    unproved: Option<String>,
    /// The call stacks of the waits that read several cells in one loop.
    joint: BTreeSet<StackId>,
    overtaken: Vec<OvertakenRead>,
}

impl<'a> LoweredTrace<'a> {
    /// For the Plan of all calls. Nothing is found if it deadlocks, which its proof reports.
    pub(crate) fn judge_cells(
        &'a self,
        interrupt: &Interrupt,
    ) -> Result<CellFindings<'a>, JudgeError> {
        let (faults, stale, joint, overtaken) = Default::default();
        let mut findings = CellFindings {
            history: self,
            faults,
            stale,
            faulty_call: None,
            unproved: None,
            joint,
            overtaken,
        };
        let is_own = |id| self.rank_calls.iter().flatten().any(|own| own.0 == id);
        let cells = self.recording.cells.all.iter();
        let cells =
            cells.filter(|(key, cell)| cell.stores.len() + cell.writes.len() > 0 && is_own(key.0));
        let mut cells = cells.map(|(_, cell)| cell).peekable();
        if cells.peek().is_none() {
            return Ok(findings);
        }
        let Ok(precedence) = split(Precedence::new(&self.plan, interrupt))? else {
            return Ok(findings);
        };
        let order = EntryOrder::new(self, precedence);
        let mut demands = Demands { recording: self.recording, order: &order, all: Vec::new() };
        for cell in cells {
            interrupt.poll()?;
            demands.add_cell(cell);
            let joint = cell.reads.iter().filter(|&&read| self.recording.cell_read(read).is_joint);
            findings.joint.extend(joint.map(|&read| self.recording.entry(read).stack));
        }
        let mut unmet = demands.all;
        for is_reversed in [false, true] {
            let is_asked = |demand: &(Rule, _)| !is_reversed || demand.0 == Rule::Write;
            let pairs = unmet.iter().filter(|it| is_asked(it));
            let pairs = pairs.map(|&(_, [a, b])| if is_reversed { [b, a] } else { [a, b] });
            let mut answers = order.holds(&Vec::from_iter(pairs), interrupt)?.into_iter();
            unmet.retain(|demand| !is_asked(demand) || answers.next() == Some(false));
        }
        unmet.sort_by_key(|&(_, [a, b])| (self.recording.entry(a).call, a, b));
        findings.word(&unmet);
        Ok(findings)
    }
}

struct Demands<'a> {
    recording: &'a Recording,
    order: &'a EntryOrder<'a>,
    all: Vec<(Rule, [EntryId; 2])>,
}

/// Whether two stores may be in either order.
fn commute(a: &CellStore, b: &CellStore) -> bool {
    a.atomic == b.atomic && (a.atomic.is_some() || a.value == b.value)
}

impl Demands<'_> {
    /// The first of each actor.
    fn firsts<'s>(&self, stores: impl Iterator<Item = &'s CellStore>) -> Vec<&'s CellStore> {
        let mut actors = FxHashSet::default();
        stores.filter(|store| actors.insert(self.order.actor(store.entry))).collect()
    }

    fn add_cell(&mut self, cell: &Cell) {
        let groups = Vec::from_iter(cell.stores.chunk_by(commute));
        for pair in groups.windows(2) {
            let later = self.firsts(pair[1].iter());
            for earlier in self.firsts(pair[0].iter().rev()) {
                self.all.extend(later.iter().map(|it| (Rule::Stores, [earlier.entry, it.entry])));
            }
        }
        cell.reads.iter().for_each(|&read| self.add_read(cell, read));
        for &write in &cell.writes {
            let accesses = cell.stores.iter().map(|store| &store.entry).chain(&cell.reads);
            self.all.extend(accesses.map(|&access| (Rule::Write, [write, access])));
        }
    }

    fn add_read(&mut self, cell: &Cell, own: EntryId) {
        let (read, awaited) = (self.recording.cell_read(own), self.recording.cells.partners(own));
        let (past, later) =
            cell.stores.split_at(cell.stores.partition_point(|it| it.sequence < read.arrived));
        let last_added = read.added.iter().max().copied().unwrap_or(0);
        let added = later.iter().take_while(|store| store.sequence <= last_added);
        for store in
            past.last().into_iter().chain(added.filter(|it| read.added.contains(&it.sequence)))
        {
            if !awaited.contains(&store.entry)
                && self.order.actor(store.entry) != self.order.actor(own)
            {
                self.all.push((Rule::Arrival, [store.entry, own]));
            }
        }
        let is_pending = |store: &&CellStore| {
            store.sequence > last_added || !read.added.contains(&store.sequence)
        };
        let is_same = |store: &&CellStore| store.atomic.is_none() && store.value == read.value;
        let pending = later.iter().filter(is_pending);
        let mut rivals = self.firsts(pending.clone().take_while(is_same));
        if awaited.is_empty() {
            self.all.extend(rivals.first().map(|store| (Rule::Repeat, [own, store.entry])));
        }
        let mut changes = pending.skip_while(is_same).peekable();
        if let Some(&first) = changes.peek() {
            let next = self.firsts(changes.take_while(|store| commute(first, store)));
            let is_cleared = first.atomic.is_none() && first.value == 0;
            self.all
                .extend(next.iter().map(|store| (Rule::Next { is_cleared }, [own, store.entry])));
            if first.atomic.is_some() && !read.added.is_empty() {
                rivals.extend(next);
            }
        }
        for &store in awaited {
            let others =
                rivals.iter().filter(|it| self.order.actor(it.entry) != self.order.actor(store));
            self.all.extend(others.map(|rival| (Rule::Rival(own), [store, rival.entry])));
        }
    }
}

impl Recording {
    /// A label for an access to a cell.
    pub(super) fn cell_label(&self, entry: EntryId, remark: &str) -> Label {
        let (device, own) = (&self.devices[entry.0], self.entry(entry));
        let place = |place, bytes| self.name_memory(entry, place, bytes);
        let what = match own.task() {
            Some(QueuedTask::ReadCell(read)) => {
                format!("reads {} from {}", read.value, place(read.cell, read.bytes.into()))
            }
            Some(QueuedTask::StoreLiteral(store)) => {
                let first = store.value.first_chunk().map(|&bytes| u32::from_le_bytes(bytes));
                let value = first.map_or("its own values".to_owned(), |value| value.to_string());
                let verb = if store.atomic.is_some() { "adds" } else { "stores" };
                format!("{verb} {value} to {}", place(store.dst, store.bytes))
            }
            Some(QueuedTask::Transfer(moved)) => {
                format!("writes {}", place(moved.dst, moved.bytes))
            }
            _ => "writes that memory".to_owned(),
        };
        self.stacks
            .label(own.stack, format!("{}: {what}{remark}", crate::names::entry_actor(device, own)))
    }

    fn name_memory(
        &self,
        (id, index): EntryId,
        place: crate::event::DeviceAddress,
        bytes: u64,
    ) -> String {
        let Some((owner, holder)) = self.owner(id, index, place) else {
            return "a cell".to_owned();
        };
        let (owner, name) = (&self.devices[owner], crate::vocabulary::allocation_name);
        let start = place.address.saturating_sub(owner.allocations[holder].range.start);
        let (rank, name) = (owner.rank.unwrap_or(0), name(self, owner, holder));
        format!("bytes {start}..{} of rank {rank}'s {name}", start + bytes)
    }

    /// `kernel.cc:12`, and the line that calls it.
    pub(super) fn line(&self, stack: StackId) -> String {
        let lines = self.stacks.get(stack).lines.iter().take(2);
        let lines = Vec::from_iter(lines.map(|source| format!("{}:{}", source.file, source.line)));
        if lines.is_empty() { "an unknown line".to_owned() } else { lines.join(" from ") }
    }
}

pub(super) fn unordered_stores() -> Fault {
    Fault::new(FaultCode::AivUnorderedStores, "two stores to a flag are not ordered").help(
        "either may come last: store the next value only after hearing that the first has arrived",
    )
}

impl CellFindings<'_> {
    fn word(&mut self, unmet: &[(Rule, [EntryId; 2])]) {
        let (recording, mut faults) = (self.history.recording, FaultCollector::default());
        let (mut worded, mut tested) = (FxHashSet::default(), FxHashSet::default());
        for &(rule, pair @ [a, b]) in unmet {
            let [first, second] = pair.map(|entry| recording.entry(entry));
            let is_read =
                |entry| matches!(recording.entry(entry).task(), Some(QueuedTask::ReadCell(_)));
            if is_read(a) && recording.cells.partners(a).is_empty() {
                self.stale.push(pair);
            }
            if !worded.insert((std::mem::discriminant(&rule), a.0, first.stack, second.stack)) {
                continue;
            }
            let label = |entry, remark| recording.cell_label(entry, remark);
            let missed = || {
                Fault::new(FaultCode::AivMissedValue, "a flag can change again before it is read")
                    .label(label(b, ", possibly before the last value is read"))
                    .label(label(a, ", and waits in vain if it comes too late"))
            };
            let fault = match rule {
                Rule::Repeat => continue,
                Rule::Arrival | Rule::Write if is_read(b) => Fault::new(
                    FaultCode::AivCellRace,
                    "a kernel reads a word that may be written meanwhile",
                )
                .label(label(b, ""))
                .label(label(a, ", before or after that"))
                .help("order the two; only a value from SetValue or Duplicate counts as a flag"),
                Rule::Stores | Rule::Arrival | Rule::Write => {
                    unordered_stores().label(label(b, "")).label(label(a, ", before or after that"))
                }
                Rule::Next { is_cleared: true } => missed()
                    .help("let the reader clear the flag, or have it acknowledge the value first"),
                Rule::Next { is_cleared: false } => {
                    if tested.insert((first.stack, second.stack)) {
                        let help = "wait for at least that value, use another cell, or have the reader acknowledge the value first";
                        self.overtaken.extend(overtaken(recording, pair, missed().help(help)));
                    }
                    continue;
                }
                Rule::Rival(read) => {
                    let [wait, own, other] =
                        [read, a, b].map(|it| recording.line(recording.entry(it).stack));
                    self.unproved.get_or_insert(format!(
                        "the order, as timing decides which stores end the wait at {wait}: one at {own} or one at {other}"
                    ));
                    continue;
                }
            };
            self.faulty_call =
                self.faulty_call.or(Some(first.call).filter(|&it| it == second.call));
            faults.add(recording.devices[b.0].rank, fault);
        }
        self.faults = faults.into_sorted();
    }

    /// Adds what is no fault, and is not proved either.
    pub fn add_open_points(self, judgement: &mut Judgement) {
        judgement.unproved.extend(self.unproved);
        judgement.overtaken.extend(self.overtaken);
        judgement.tested.extend(self.joint.into_iter().map(|stack| {
            let line = self.history.recording.line(stack);
            format!("the loop at {line}, which waits for several flags at once, in the order in which they came")
        }));
    }
}

fn overtaken(
    recording: &Recording,
    pair @ [entry, store]: [EntryId; 2],
    mut fault: Fault,
) -> Option<OvertakenRead> {
    let (device, read) = (&recording.devices[entry.0], recording.cell_read(entry));
    let TraceOp::QueuedTask { queue, launch, .. } = recording.entry(entry).op else { return None };
    let test = LateRead {
        device: device.memberships.first()?.topology_rank,
        launch: launch?,
        block: *device.blocks.get(&queue)?,
        cell: read.number,
        value: read.value,
    };
    fault.ranks.extend(device.rank);
    recording.stacks.add_callers(&mut fault, 2);
    let claim = format!(
        "that the wait at {} takes a later value too",
        recording.line(recording.entry(entry).stack)
    );
    let call = Some(recording.entry(entry).call).filter(|&it| it == recording.entry(store).call);
    let lines = pair.iter().flat_map(|&it| &recording.stacks.get(recording.entry(it).stack).lines);
    let lines = lines.map(|source| (source.file.clone(), source.line)).collect();
    Some(OvertakenRead { test, fault, claim, call, lines })
}
