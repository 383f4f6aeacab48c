//! Adds the likely cause to the faults that the checker finds in a vector kernel's Plan.

use hcclang_ir::{Action, Fault, Label, StepPosition, Verdict};

use super::rules::CellFindings;
use crate::carried_notifies::EntryId;
use crate::event::{CoreEventKind, QueuedTask, SyncObject};
use crate::lower::LoweredTrace;
use crate::recording::Recording;

impl LoweredTrace<'_> {
    fn entry_of(&self, (rank, queue, index): StepPosition) -> Option<EntryId> {
        let entry = self.provenance[rank as usize].queues[queue].1.get(index)?.entry()?;
        Some((self.rank_calls[rank as usize]?.0, entry))
    }

    /// The first flag that a block sets while the transfer at a step may still be running.
    fn early_flag(&self, step @ (rank, queue, index): StepPosition) -> Option<EntryId> {
        let Some(QueuedTask::Transfer(moved)) = self.recording.entry(self.entry_of(step)?).task()
        else {
            return None;
        };
        let done = moved.done.filter(|done| matches!(done, SyncObject::Done { .. }))?;
        let steps = &self.plan.ranks[rank as usize].queues[queue];
        let later =
            (index + 1..steps.len()).filter_map(|at| Some((at, self.entry_of((rank, queue, at))?)));
        let mut open = later
            .take_while(|it| self.recording.entry(it.1).task() != Some(&QueuedTask::Wait(done)));
        open.find(|it| matches!(steps[it.0].action, Action::Signal(_))).map(|it| it.1)
    }

    /// Adds to a race the flag that does not wait for one of its copies.
    pub(crate) fn add_aiv_hints(&self, fault: Fault) -> Fault {
        let steps = fault.labels.iter().filter_map(|label| label.step);
        let flag =
            steps.filter(|_| fault.verdict() == Verdict::Race).find_map(|it| self.early_flag(it));
        let Some(flag) = flag else { return fault };
        fault
            .label(self.recording.cell_label(flag, ", while its copy may still be running"))
            .help("put PipeBarrier<PIPE_MTE3> or PIPE_ALL between the data and its flag")
    }
}

impl CellFindings<'_> {
    /// The checker's faults, and then those of the cells. The first race gets the wait that an old
    /// value ends, if there is any.
    pub fn explain(&self, mut faults: Vec<Fault>) -> Vec<Fault> {
        let recording = self.history.recording;
        let race = faults.iter_mut().find(|fault| fault.verdict() == Verdict::Race);
        let is_on = |ranks: &[u32], read: EntryId| {
            recording.devices[read.0].rank.is_some_and(|it| ranks.contains(&it))
        };
        if let Some(race) = race
            && let Some(&[read, store]) = self.stale.iter().find(|it| is_on(&race.ranks, it[0]))
        {
            race.labels.push(recording.cell_label(read, ", which is an old value, and goes on"));
            race.labels.push(recording.cell_label(store, ", possibly later"));
            race.help = Some(
                "if that wait is meant for that store, give each call a tag of its own".to_owned(),
            );
        }
        faults.extend(self.faults.iter().cloned());
        faults
    }
}

impl Recording {
    /// Adds to a wrong result a `DataCopy` that has left out the end of its range.
    pub(crate) fn add_rounding_hint(&self, faults: &mut [Fault]) {
        let Some(fault) = faults.first_mut().filter(|it| it.verdict() == Verdict::WrongResult)
        else {
            return;
        };
        let labels = self.devices.iter().filter_map(|device| {
            let events = self.core_events(device, &device.incidents).rev();
            let rounded = events.filter(|(event, _)| event.kind == CoreEventKind::RoundsDown);
            rounded.min_by_key(|(event, _)| event.launch).map(|it| it.1())
        });
        let label: Option<Label> = labels.into_iter().next();
        if let Some(label) = label {
            fault.labels.insert(0, label);
            fault.help = Some(
                "DataCopy moves whole multiples of 32 bytes: use DataCopyPad for the rest"
                    .to_owned(),
            );
        }
    }
}
