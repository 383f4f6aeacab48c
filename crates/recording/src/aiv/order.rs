//! Whether one access to a cell is complete before another starts, in every run.

use hcclang_check::Precedence;
use hcclang_ir::{Interrupt, Interrupted, Rank, StepPosition};
use rustc_hash::FxHashMap;

use crate::carried_notifies::EntryId;
use crate::device::{TraceEntry, TraceOp};
use crate::event::{LiteralStore, QueueId, QueuedTask, SyncObject, TransferTask};
use crate::lower::LoweredTrace;
use crate::recording::{DeviceId, Recording};

/// A device's queue, or its host.
pub type Actor = (DeviceId, Option<QueueId>);

/// The moment at which an actor has done its entries before this one.
type Point = (Actor, usize);

pub struct EntryOrder<'a> {
    history: &'a LoweredTrace<'a>,
    precedence: Precedence<'a>,
    queues: FxHashMap<Actor, (Rank, usize)>,
}

impl TraceEntry {
    pub fn queue(&self) -> Option<QueueId> {
        if let TraceOp::QueuedTask { queue, .. } = self.op { Some(queue) } else { None }
    }
}

impl Recording {
    /// The tasks that follow an entry in its queue, each with its index.
    fn later_tasks(&self, (id, index): EntryId) -> impl Iterator<Item = (usize, &QueuedTask)> {
        let entries = &self.devices[id].entries;
        let later = (index + 1..entries.len())
            .filter(move |&it| entries[it].queue() == entries[index].queue());
        later.filter_map(|later| Some((later, entries[later].task()?)))
    }

    /// Those of them that may be done before a store is complete.
    fn beside(&self, entry: EntryId, store: &LiteralStore) -> impl Iterator<Item = usize> {
        let (mut flags, most) = (0, store.overtakers);
        let is_beside = move |(_, task): &(usize, &QueuedTask)| {
            flags +=
                u32::from(matches!(task, QueuedTask::StoreLiteral(it) if it.sequence.is_some()));
            flags <= most && !matches!(task, QueuedTask::Record(SyncObject::Block { .. }))
        };
        self.later_tasks(entry).take_while(is_beside).map(|it| it.0)
    }

    /// Whether a flag that some block waits for can be complete before a store is.
    pub(crate) fn is_overtaken(&self, entry: EntryId, store: &LiteralStore) -> bool {
        let is_awaited = |later| {
            let task = self.entry((entry.0, later)).task();
            matches!(task, Some(QueuedTask::StoreLiteral(_)))
                && !self.cells.partners((entry.0, later)).is_empty()
        };
        store.overtakers > 0 && self.beside(entry, store).any(is_awaited)
    }
}

impl<'a> EntryOrder<'a> {
    pub fn new(history: &'a LoweredTrace<'a>, precedence: Precedence<'a>) -> Self {
        let mut queues = FxHashMap::default();
        for ((rank, rank_call), provenance) in
            (0..).zip(history.rank_calls).zip(&history.provenance)
        {
            let Some((id, _)) = *rank_call else { continue };
            let own = provenance.queues.iter().enumerate();
            queues.extend(own.map(|(nth, queue)| ((id, queue.0), (rank, nth))));
        }
        Self { history, precedence, queues }
    }

    pub fn actor(&self, entry: EntryId) -> Actor {
        (entry.0, self.history.recording.entry(entry).queue())
    }

    /// A read gets its value after its own waits.
    fn start(&self, entry: EntryId) -> Point {
        let is_read =
            matches!(self.history.recording.entry(entry).task(), Some(QueuedTask::ReadCell(_)));
        (self.actor(entry), entry.1 + usize::from(is_read))
    }

    /// From where on its own actor's signals follow an entry.
    fn end(&self, entry @ (id, index): EntryId) -> Point {
        let (entries, actor) = (&self.history.recording.devices[id].entries, self.actor(entry));
        let mut later = self.history.recording.later_tasks(entry);
        let end = match entries[index].task() {
            Some(QueuedTask::StoreLiteral(store)) if store.overtakers == 0 => Some(index),
            Some(QueuedTask::StoreLiteral(store)) => {
                later.nth(self.history.recording.beside(entry, store).count()).map(|it| it.0)
            }
            Some(&QueuedTask::Transfer(TransferTask { done: Some(done), .. })) => {
                later.find(|it| *it.1 == QueuedTask::Wait(done)).map(|it| it.0)
            }
            _ => Some(index + 1),
        };
        (actor, end.unwrap_or(entries.len()))
    }

    fn position(&self, (actor, entry): Point) -> Option<StepPosition> {
        let &(rank, queue) = self.queues.get(&actor)?;
        let roles = &self.history.provenance[rank as usize].queues[queue].1;
        Some((rank, queue, roles.partition_point(|role| role.entry().is_some_and(|it| it < entry))))
    }

    fn precede(
        &self,
        pairs: &[[Point; 2]],
        interrupt: &Interrupt,
    ) -> Result<Vec<bool>, Interrupted> {
        let mut answers = Vec::from_iter(pairs.iter().map(|[a, b]| a.0 == b.0 && a.1 <= b.1));
        let open = pairs.iter().enumerate().filter(|(_, [a, b])| a.0 != b.0);
        let positions = |(nth, &[a, b]): (usize, &[Point; 2])| {
            Some((nth, [self.position(a)?, self.position(b)?]))
        };
        let (open, questions): (Vec<_>, Vec<_>) = open.filter_map(positions).unzip();
        for (nth, holds) in open.into_iter().zip(self.precedence.holds(&questions, interrupt)?) {
            answers[nth] = holds;
        }
        Ok(answers)
    }

    /// Whether the first of each pair is complete before the second starts.
    pub fn holds(
        &self,
        pairs: &[[EntryId; 2]],
        interrupt: &Interrupt,
    ) -> Result<Vec<bool>, Interrupted> {
        let mut ends = FxHashMap::default();
        let points = pairs
            .iter()
            .map(|&[a, b]| [*ends.entry(a).or_insert_with(|| self.end(a)), self.start(b)]);
        let mut answers = self.precede(&Vec::from_iter(points), interrupt)?;
        // A store that later flags can overtake is also complete for those who have read it.
        let (mut open, mut points) = (Vec::new(), Vec::new());
        for (nth, &[a, b]) in pairs.iter().enumerate().filter(|(nth, _)| !answers[*nth]) {
            let task = self.history.recording.entry(a).task();
            if matches!(task, Some(QueuedTask::StoreLiteral(store)) if store.overtakers > 0) {
                for &read in self.history.recording.cells.partners(a) {
                    open.push(nth);
                    points.push([self.start(read), self.start(b)]);
                }
            }
        }
        for (nth, holds) in open.into_iter().zip(self.precede(&points, interrupt)?) {
            answers[nth] |= holds;
        }
        Ok(answers)
    }
}
