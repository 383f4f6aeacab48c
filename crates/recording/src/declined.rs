//! Distinguishes a call that an operator declines from one that it gets wrong.

use crate::caller_note::NoteKind;
use crate::device::{DeviceTrace, NO_CALL, TraceOp};
use crate::ending::{Ending, Stop};
use crate::event::{CoreEvent, CoreEventKind, HardwareRule, LogEvent, QueuedTask};
use crate::recording::Recording;
use crate::served::built_in;

/// How an operator declines a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Declined {
    /// Its function returns an error on every rank.
    Refused,
    /// Its function returns success, and then a kernel returns the error.
    RefusedByKernel,
    /// It only calls the toolkit's own collective.
    HandedOver,
}

impl DeviceTrace {
    fn returns_error(&self) -> bool {
        self.notes(NoteKind::Returned).any(|numbers| numbers.last() != Some(&0))
    }

    fn has_error(&self) -> bool {
        self.returns_error()
            || self.incidents.iter().any(|it| matches!(it.event, LogEvent::KernelEnd { .. }))
    }

    fn is_refused_a_reduction(&self) -> bool {
        let is_one = |event: &LogEvent| {
            matches!(event, LogEvent::Refused { rule: Some(HardwareRule::Reduction), .. })
        };
        self.incidents.iter().any(|incident| is_one(&incident.event))
    }
}

impl Recording {
    /// Whether our own caller's call of this number is refused, and nothing else went wrong.
    pub(crate) fn refused(&self, call: usize, ending: &Ending) -> Option<Declined> {
        let is_trouble = |event: &LogEvent| match event {
            LogEvent::Refused { rule, .. } => {
                !matches!(rule, Some(HardwareRule::Reduction | HardwareRule::OptionalCall))
            }
            LogEvent::KernelFault { .. }
            | LogEvent::Core(CoreEvent { kind: CoreEventKind::Fault(_), .. })
            | LogEvent::Crashed { .. }
            | LogEvent::Unimplemented { .. } => true,
            _ => false,
        };
        let mut incidents = self.devices.iter().flat_map(|device| &device.incidents);
        if incidents.any(|incident| is_trouble(&incident.event))
            || !ending.failures.is_empty()
            || !matches!(ending.stop, None | Some(Stop::Stuck))
        {
            return None;
        }
        // A rank without buffers, as beside a send and its receive, need not call at all.
        let takes_part = |device: &&DeviceTrace| {
            let mut buffers = device.allocations.iter().filter(|held| held.side.is_some());
            device.has_error() || buffers.any(|held| !held.range.is_empty())
        };
        let mut ranks = Vec::from_iter(self.devices.iter().filter(takes_part));
        // Only the ranks that reduce can learn that the hardware lacks the type or the operator.
        if ranks.iter().any(|device| device.is_refused_a_reduction()) {
            ranks.retain(|device| device.is_refused_a_reduction());
        }
        let refuses = |device: &&DeviceTrace| {
            device.has_error() && device.notes(NoteKind::Call).count() <= call
        };
        let is_plain = ranks.iter().all(|device| device.returns_error());
        (!ranks.is_empty() && ranks.iter().all(refuses)).then_some(if is_plain {
            Declined::Refused
        } else {
            Declined::RefusedByKernel
        })
    }

    /// Whether the calls of our own caller move data only by the toolkit's own collectives.
    pub(crate) fn is_handed_over(&self) -> bool {
        let entries = self.devices.iter().flat_map(|device| &device.entries);
        let mut in_calls = entries.filter(|entry| entry.call != NO_CALL);
        let moves = |op: &TraceOp| {
            matches!(
                op,
                TraceOp::QueuedTask {
                    task: QueuedTask::Transfer(_) | QueuedTask::Launch { .. },
                    ..
                }
            )
        };
        in_calls.clone().any(|entry| built_in(entry).is_some())
            && !in_calls.any(|entry| moves(&entry.op))
    }
}
