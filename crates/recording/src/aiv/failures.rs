//! What the toolkit has found while vector kernels ran: faults, endless waits, and things that no
//! recording can follow.

use hcclang_ir::{Fault, FaultCode, Interrupt, Interrupted, Label};

use super::rules::unordered_stores;
use crate::collector::FaultCollector;
use crate::device::{DeviceTrace, Incident, NO_CALL};
use crate::event::{CoreEvent, CoreEventKind, CoreFault, LogEvent, StoreOrigin};
use crate::names::running_code;
use crate::recording::Recording;
use crate::untracked::overlaps;

impl CoreFault {
    fn fault(self) -> Fault {
        use FaultCode::*;
        let (code, title, help) = match self {
            Self::OutsideAllocation => (OutOfBounds, "a kernel leaves its buffer", ""),
            Self::Range => (AivInvalidOperand, "a kernel leaves its buffer", ""),
            Self::Operand => (AivInvalidOperand, "an operand is not allowed", ""),
            Self::Queue => (AivQueueMisuse, "a queue or an event is used against its rules", ""),
            Self::PipeRace => (
                AivPipeRace,
                "two accesses of one core are not ordered",
                "pipes run side by side, and so do two copies on one pipe: order them by a queue, by SetFlag and WaitFlag, or by PipeBarrier",
            ),
            Self::UnsetEvent => (UnsignalledWait, "a pipe waits for an event that is not set", ""),
            Self::EventSetTwice => (
                FlagSetTwice,
                "an event is set twice before a wait clears it",
                "events do not count: use another id, or wait in between",
            ),
            Self::MissedBarrier => (
                AivMissedBarrier,
                "a core does not come to SyncAll",
                "every block of the launch must call SyncAll equally often, even one that has no work",
            ),
            Self::Endless => {
                (EndlessLoop, "a kernel does not end", "if it does, judge a smaller size")
            }
            Self::Trap => (KernelError, "a kernel stops with an error", ""),
        };
        Fault { help: (!help.is_empty()).then(|| help.to_owned()), ..Fault::new(code, title) }
    }
}

impl Recording {
    /// The events of blocks among some incidents, each with a function that makes its label.
    pub(super) fn core_events<'a>(
        &'a self,
        device: &'a DeviceTrace,
        incidents: &'a [Incident],
    ) -> impl DoubleEndedIterator<Item = (&'a CoreEvent, impl Fn() -> Label + 'a)> {
        incidents.iter().filter_map(move |incident| {
            let (LogEvent::Core(event), Some(stack)) = (&incident.event, incident.stack) else {
                return None;
            };
            Some((event, move || {
                let CoreEvent { launch, block, pipe, what, .. } = event;
                let kernel = running_code(device, NO_CALL, Some(*launch));
                self.stacks.label(stack, format!("{kernel}, core {block}, pipe {pipe}: {what}"))
            }))
        })
    }

    /// Each device's first fault.
    pub(crate) fn core_faults(&self) -> Vec<Fault> {
        let mut faults = FaultCollector::default();
        for device in &self.devices {
            let mut places =
                self.core_events(device, &device.incidents).filter_map(|(event, label)| {
                    let CoreEventKind::Fault(fault) = event.kind else { return None };
                    Some((event.launch, fault, label()))
                });
            let Some((launch, fault, label)) = places.next() else { continue };
            let mut fault = fault.fault().label(label);
            fault.labels.extend(places.filter(|other| other.0 == launch).map(|other| other.2));
            faults.add(device.rank, fault);
        }
        faults.into_sorted()
    }

    fn store_label(&self, (origin, value): (StoreOrigin, u64), remark: &str) -> Option<Label> {
        let is_own = |device: &&DeviceTrace| {
            device.process == origin.process
                && device.memberships.iter().any(|own| own.topology_rank == origin.device)
        };
        let device = self.devices.iter().find(is_own)?;
        let kernel = running_code(device, NO_CALL, Some(origin.launch));
        let text = format!("{kernel}, core {}: stores {value} there{remark}", origin.block);
        Some(self.stacks.label(device.stack(origin.site)?, text))
    }

    /// The waits of the kernels that are paused when the run ends. Those of the earliest launch come
    /// first, as ranks that have got further may only wait for these.
    pub(crate) fn stuck_blocks(&self) -> Vec<Fault> {
        let events = |device| self.core_events(device, &device.paused);
        let earliest = self.devices.iter().flat_map(events).map(|it| it.0.launch).min();
        let [mut causes, mut first, mut later] = [(); 3].map(|()| FaultCollector::default());
        for device in &self.devices {
            for (event, label) in events(device) {
                let CoreEventKind::Polls { last, unordered } = &event.kind else { continue };
                if let Some(stores) = unordered {
                    let mut fault = unordered_stores();
                    let labels = stores.iter().zip(["", ", before or after that"]);
                    fault
                        .labels
                        .extend(labels.filter_map(|(&it, remark)| self.store_label(it, remark)));
                    causes.add(device.rank, fault.label(label()));
                    continue;
                }
                let last =
                    last.and_then(|store| self.store_label(store, ", and is the last to do so"));
                let mut fault =
                    Fault::new(FaultCode::AivEndlessPoll, "a kernel waits for ever").label(label());
                fault.labels.extend(last);
                let meets = events(device).find(|it| it.0.kind == CoreEventKind::Meets);
                fault.labels.extend(meets.map(|it| it.1()));
                if Some(event.launch) == earliest { &mut first } else { &mut later }
                    .add(device.rank, fault);
            }
        }
        [causes, first, later].into_iter().flat_map(FaultCollector::into_sorted).collect()
    }

    /// If a vector kernel does something that the recording cannot follow: a clause for the list of
    /// what was not proved. The Plan may then lack some order, so its faults would mean nothing.
    pub(crate) fn blind_spot(&self, interrupt: &Interrupt) -> Result<Option<String>, Interrupted> {
        if !self.has_vector_kernels() {
            return Ok(None);
        }
        let clause = |Label { source, text, .. }| {
            let line = source.map(|source| format!(" at {}:{}", source.file, source.line));
            format!(
                "the order and the output, as the recording cannot follow a kernel ({text}{})",
                line.unwrap_or_default()
            )
        };
        let mut raw_reads = Vec::new();
        for (id, device) in self.devices.iter().enumerate() {
            for (event, label) in self.core_events(device, &device.incidents) {
                match event.kind {
                    CoreEventKind::Unjudged => return Ok(Some(clause(label()))),
                    CoreEventKind::RawRead { src, bytes } => {
                        raw_reads.extend(self.extent(id, src, bytes).map(|extent| (extent, label)));
                    }
                    _ => {}
                }
            }
        }
        if let Some((_, label)) = raw_reads.iter().find(|it| self.cells.is_written(&it.0)) {
            return Ok(Some(clause(label())));
        }
        // A word to which no kernel stores a value of its own may be the caller's data.
        let words = self.cells.all.iter().filter(|(_, cell)| cell.stores.is_empty());
        let words =
            words.map(|(&(id, start, bytes), cell)| ((id, start..start + u64::from(bytes)), cell));
        let may_be_data = |(extent @ (id, word), _): &(crate::untracked::Extent, _)| {
            let device = &self.devices[*id];
            let held = device.holder(word.start, u32::MAX).map(|it| &device.allocations[it]);
            self.cells.is_written(extent)
                || held.is_some_and(|it| it.kind == crate::event::MemoryKind::User)
        };
        let suspects = Vec::from_iter(words.filter(may_be_data));
        if suspects.is_empty() {
            return Ok(None);
        }
        let data = self.data_carriers(interrupt)?;
        let read = suspects.iter().find(|it| overlaps(&data, &it.0)).map(|it| it.1.reads[0]);
        Ok(read.map(|read| clause(self.cell_label(read, ", which holds data"))))
    }
}
