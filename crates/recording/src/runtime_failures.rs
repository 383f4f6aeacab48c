//! Diagnoses failures of the run itself: crashes, refused calls, errors and hangs.

use hcclang_ir::{Fault, FaultCode, Label};

use crate::caller_note::NoteKind;
use crate::collector::FaultCollector;
use crate::device::{DeviceTrace, Incident, TraceEntry, TraceOp};
use crate::ending::{Ending, QUIT, Stop};
use crate::event::{HardwareRule, LogEvent};
use crate::judgement::Judgement;
use crate::names::{rank_and_call, running_code};
use crate::recording::Recording;

/// The calls that enqueue a task. If the toolkit refuses one, the recording lacks that task.
const TASK_CALLS: &[&str] = &[
    "HcommThreadNotifyRecordOnThread",
    "HcommThreadNotifyWaitOnThread",
    "HcommThreadNotifyWaitOnThreadWithDefaultTimeout",
    "HcommChannelNotifyRecordOnThread",
    "HcommChannelNotifyWaitOnThread",
    "HcommChannelNotifyWaitOnThreadWithDefaultTimeout",
    "HcommAclrtNotifyRecordOnThread",
    "HcommAclrtNotifyWaitOnThread",
    "HcommLocalCopyOnThread",
    "HcommLocalReduceOnThread",
    "HcommWriteOnThread",
    "HcommWriteReduceOnThread",
    "HcommReadOnThread",
    "HcommReadReduceOnThread",
    "HcommWriteWithNotifyOnThread",
    "HcommWriteReduceWithNotifyOnThread",
    "HcommBatchTransferOnThread",
    "HcommWriteNbiOnThread",
    "HcommWriteWithNotifyNbiOnThread",
    "HcommReadNbiOnThread",
    "HcommFenceOnThread",
    "HcommChannelFenceOnThread",
    "HcommChannelDrainOnThread",
    "HcommCcuKernelLaunch",
    "aclrtLaunchKernelWithHostArgs",
];

fn signal_name(signal: i32) -> String {
    let name = match signal {
        4 => "an illegal instruction",
        6 => "an abort, as by a failed assertion or an uncaught exception",
        7 => "a bus error",
        8 => "an arithmetic fault, such as a division by zero",
        9 => "a kill, as when memory runs out",
        11 => "a segmentation fault",
        _ => return format!("signal {signal}"),
    };
    name.to_owned()
}

/// What follows a kernel's name, for the code of one of its blocks.
fn scalar_pipe(block: Option<u32>) -> String {
    block.map(|block| format!(", core {block}, pipe S")).unwrap_or_default()
}

fn result_name(status: u64) -> String {
    let names = [
        "PARA",
        "PTR",
        "MEMORY",
        "INTERNAL",
        "NOT_SUPPORT",
        "NOT_FOUND",
        "UNAVAIL",
        "SYSCALL",
        "TIMEOUT",
        "OPEN_FILE_FAILURE",
    ];
    let name = status.checked_sub(1).and_then(|nth| names.get(nth as usize));
    name.map_or(format!("error {status}"), |name| format!("HCCL_E_{name}"))
}

impl Recording {
    fn incidents(
        &self,
        mut diagnose: impl FnMut(&DeviceTrace, &Incident) -> Option<Fault>,
    ) -> Vec<Fault> {
        let mut faults = FaultCollector::default();
        for device in &self.devices {
            if let Some(fault) =
                device.incidents.iter().find_map(|incident| diagnose(device, incident))
            {
                faults.add(device.rank, fault);
            }
        }
        faults.into_sorted()
    }

    pub(crate) fn at(
        &self,
        incident: &Incident,
        code: FaultCode,
        title: impl Into<String>,
        text: String,
    ) -> Fault {
        Fault::new(code, title).label(match incident.stack {
            Some(stack) => self.stacks.label(stack, text),
            None => Label::new(None, text),
        })
    }

    fn crashes(&self) -> Vec<Fault> {
        self.incidents(|device, incident| {
            let LogEvent::Crashed { signal, address, launch, block, .. } = incident.event else {
                return None;
            };
            let address = address
                .filter(|_| matches!(signal, 7 | 11))
                .map(|address| format!(" at address {address:#x}"));
            let text = format!(
                "{}{}: dies of {}{}",
                running_code(device, incident.call, launch),
                scalar_pipe(block),
                signal_name(signal),
                address.unwrap_or_default()
            );
            (signal != QUIT)
                .then(|| self.at(incident, FaultCode::FatalSignal, "the code crashes", text))
        })
    }

    fn refusals(&self, counts: impl Fn(&str, Option<HardwareRule>) -> bool) -> Vec<Fault> {
        self.incidents(|device, incident| {
            let LogEvent::Refused { call, reason, rule, .. } = &incident.event else { return None };
            let is_later_task = |entry: &TraceEntry| {
                entry.position >= incident.position
                    && matches!(entry.op, TraceOp::QueuedTask { .. })
            };
            let was_ignored = || {
                *rule == Some(HardwareRule::OptionalCall)
                    && device.entries.iter().rev().any(is_later_task)
            };
            if !counts(call, *rule) || was_ignored() {
                return None;
            }
            let text = format!("{}: {reason}", rank_and_call(device, incident.call));
            let code = rule.map_or(FaultCode::CallRefused, HardwareRule::code);
            let fault = self.at(incident, code, format!("{call} is refused"), text);
            Some(Fault { help: rule.and_then(HardwareRule::help).map(str::to_owned), ..fault })
        })
    }

    fn errors(&self) -> Vec<Fault> {
        let mut faults = FaultCollector::default();
        for device in &self.devices {
            if let Some(&[call, status]) =
                device.notes(NoteKind::Returned).find(|numbers| numbers.last() != Some(&0))
            {
                let title = format!("the operator returns {}", result_name(status));
                faults.add(
                    device.rank,
                    Fault::new(FaultCode::OperatorError, title)
                        .note(format!("on {}", rank_and_call(device, call as u32))),
                );
            }
        }
        let kernels = self.incidents(|device, incident| {
            let LogEvent::KernelEnd { launch, status } = incident.event else { return None };
            let text =
                format!("{}: returns {status}", running_code(device, incident.call, Some(launch)));
            let label = self.stacks.label(device.launch(launch)?.stack, text);
            Some(Fault::new(FaultCode::KernelError, "a kernel returns an error").label(label))
        });
        [kernels, faults.into_sorted()].concat()
    }

    /// The processes that failed without logging why: those killed by a signal, or those that exited.
    pub(crate) fn process_failures(&self, ending: &Ending, by_signal: bool) -> Vec<Fault> {
        let mut faults = FaultCollector::default();
        for &(process, status) in
            ending.failures.iter().filter(|failure| (failure.1 < 0) == by_signal)
        {
            let mut own = self
                .devices
                .iter()
                .filter(|device| device.process == process && device.rank.is_some());
            let device = own.next().filter(|_| own.next().is_none());
            let name = if device.is_some() { "a rank's process" } else { "the program" };
            let mut fault = match by_signal {
                true => Fault::new(
                    FaultCode::ProcessKilled,
                    format!("{name} dies of {}", signal_name(-status)),
                ),
                false => {
                    Fault::new(FaultCode::NonzeroExit, format!("{name} exits with status {status}"))
                }
            };
            fault.notes.extend(device.map(|device| {
                format!("on {}", rank_and_call(device, device.notes(NoteKind::Call).count() as u32))
            }));
            faults.add(device.and_then(|device| device.rank), fault);
        }
        faults.into_sorted()
    }

    /// Where the threads were that made no progress.
    pub(crate) fn hangs(&self, stop: Stop) -> Vec<Fault> {
        let (code, title, help) = match stop {
            Stop::Stuck => return Vec::new(),
            Stop::Silent(seconds) => (
                FaultCode::NoProgress,
                format!("the code hangs: nothing happened for {seconds} s"),
                "if it is only slow, raise --timeout",
            ),
            Stop::Flood => (
                FaultCode::EndlessLoop,
                "the code enqueues tasks without end".to_owned(),
                "if it does end, judge a smaller size",
            ),
        };
        let mut faults = self.incidents(|device, incident| {
            let LogEvent::Crashed { signal: QUIT, launch, block, .. } = incident.event else {
                return None;
            };
            let text = format!(
                "{}{}: is still here",
                running_code(device, incident.call, launch),
                scalar_pipe(block)
            );
            let is_waiting = launch.is_none()
                && (device.is_syncing() || device.notes(NoteKind::Finished).next().is_some());
            (!is_waiting).then(|| self.at(incident, code, &*title, text))
        });
        // A thread without a device is the toolkit's own as a rule, and only happened to be running.
        faults.sort_by_key(|fault| fault.ranks.is_empty());
        if faults.is_empty() {
            faults = self.running_kernels(code, &title);
        }
        if faults.is_empty() {
            faults.push(Fault::new(code, title));
        }
        faults[0].help = Some(help.to_owned());
        faults
    }

    /// The last task of each running kernel, since a thread that is inside the toolkit may be
    /// unable to say where it is.
    fn running_kernels(&self, code: FaultCode, title: &str) -> Vec<Fault> {
        let mut faults = FaultCollector::default();
        for device in &self.devices {
            let Some(&launch) = device.running.first() else { continue };
            let is_own = |entry: &&TraceEntry| matches!(entry.op, TraceOp::QueuedTask { launch: Some(own), .. } if own == launch);
            let Some(last) = device.entries.iter().rfind(is_own).or(device.launch(launch)) else {
                continue;
            };
            let text =
                format!("{}: was last seen here", running_code(device, last.call, Some(launch)));
            faults.add(
                device.rank,
                Fault::new(code, title).label(self.stacks.label(last.stack, text)),
            );
        }
        faults.into_sorted()
    }

    /// The waits that ran out.
    pub(crate) fn time_outs(&self) -> Vec<Fault> {
        self.incidents(|device, incident| {
            let LogEvent::TimedOut { what, .. } = &incident.event else { return None };
            Some(self.at(
                incident,
                FaultCode::WaitTimedOut,
                "a wait runs out of time",
                format!("{}: {what}", rank_and_call(device, incident.call)),
            ))
        })
    }

    /// A judgement with the failures that leave the recorded tasks incomplete. `exits` are the
    /// failed exits that count as a cause of errors, and not as their effect.
    pub(crate) fn runtime_failures(&self, ending: &Ending, exits: Vec<Fault>) -> Judgement {
        let (crashes, errors) = (self.crashes(), self.errors());
        let went_wrong = !errors.is_empty() || ending.stop.is_some() || !ending.failures.is_empty();
        let lacking = self.incidents(|device, incident| {
            let LogEvent::Unimplemented { call, .. } = &incident.event else { return None };
            let title = format!("the emulated toolkit does not implement {call}");
            Some(self.at(
                incident,
                FaultCode::UnimplementedCall,
                title,
                format!("{}: calls it", rank_and_call(device, incident.call)),
            ))
        });
        // An operator may probe for what the cluster has, but a task that was refused is lost.
        let is_task = |call: &str, _| TASK_CALLS.contains(&call);
        let is_required = |rule| rule != Some(HardwareRule::OptionalCall);
        let has_errors = !errors.is_empty();
        let kernel_faults = [self.kernel_faults(), self.core_faults()].concat();
        let causes = [
            crashes,
            self.process_failures(ending, true),
            exits,
            self.refusals(is_task),
            kernel_faults.clone(),
            self.unanswered_acquisitions(ending),
            self.refusals(|_, rule| {
                let is_hardware_rule =
                    rule.is_some_and(|rule| rule != HardwareRule::AllocationBounds);
                is_required(rule) && (went_wrong && is_hardware_rule || has_errors)
            }),
            self.refusals(|_, rule| went_wrong && !is_required(rule)),
            errors,
            self.breaches(true),
        ];
        let faults = causes.into_iter().find(|faults| !faults.is_empty()).unwrap_or_default();
        // A refusal that the operator ignored may be the cause of a kernel's fault.
        let is_unexplained = faults.is_empty() || faults == kernel_faults;
        let mut warnings =
            if is_unexplained { self.refusals(|_, rule| is_required(rule)) } else { Vec::new() };
        if went_wrong && !lacking.is_empty() {
            return Judgement { unimplemented: lacking, ..Judgement::default() };
        }
        warnings.extend(lacking.into_iter().chain(self.breaches(false)));
        let is_cut_short = !kernel_faults.is_empty();
        Judgement { faults, warnings, is_cut_short, ..Judgement::default() }
    }
}
