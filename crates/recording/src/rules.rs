//! The rules of the real stack that the toolkit saw broken, as faults and warnings.

use hcclang_ir::{Fault, FaultCode};

use crate::collector::FaultCollector;
use crate::event::{HardwareRule, LogEvent};
use crate::names::{rank_and_call, running_code};
use crate::recording::Recording;

impl HardwareRule {
    /// How to comply with it.
    pub(crate) fn help(self) -> Option<&'static str> {
        Some(match self {
            Self::Limit
            | Self::Reduction
            | Self::AllocationBounds
            | Self::ReservedUb
            | Self::BufferOverrun => {
                return None;
            }
            Self::OptionalCall => "ignore its result, or call it only on the chips that have it",
            Self::InheritedNotifies | Self::ExtraNotifies => {
                "use notifies 0 to 2 only; if the operator has the communicator to itself, as in the contest, give --exclusive"
            }
            Self::TooFewNotifies => "ask for 3 notifies, since HCCL shares the operator's channels",
            Self::UndrainedRead => {
                "call HcommChannelDrainOnThread before the data is used, or have the peer write it"
            }
            Self::ExecTimeout => {
                "read HCCL_EXEC_TIMEOUT as HCCL does: give its seconds to a kernel's waits, and up to 50 more to the host's; 0 means never"
            }
            Self::Version => "name the version that the operator is for with --cann",
        })
    }

    /// Whether a call that breaks it without an error makes the operator wrong.
    fn is_fatal(self) -> bool {
        self == Self::UndrainedRead
    }

    pub(crate) fn code(self) -> FaultCode {
        match self {
            Self::Limit | Self::ReservedUb => FaultCode::HardwareLimit,
            Self::BufferOverrun => FaultCode::AivInvalidOperand,
            Self::Reduction => FaultCode::UnsupportedReduction,
            Self::OptionalCall => FaultCode::OptionalCallFailed,
            Self::InheritedNotifies | Self::ExtraNotifies => FaultCode::SharedChannelNotify,
            Self::TooFewNotifies => FaultCode::TooFewNotifies,
            Self::UndrainedRead => FaultCode::RoceUndrainedRead,
            Self::ExecTimeout => FaultCode::ExecTimeoutIgnored,
            Self::Version => FaultCode::CannVersion,
            Self::AllocationBounds => FaultCode::OutOfBounds,
        }
    }

    /// The title for a call that breaks it without an error.
    fn breach_title(self) -> &'static str {
        match self {
            Self::UndrainedRead => "nothing waits for a read over RoCE",
            Self::ExtraNotifies => "a notify would not exist if HCCL had used the communicator",
            Self::ExecTimeout => "a wait ignores HCCL_EXEC_TIMEOUT",
            Self::Version => "one version of CANN would refuse a kernel",
            Self::ReservedUb => "a kernel uses the reserved end of UB",
            Self::BufferOverrun => "a kernel runs past the end of a buffer in UB",
            _ => "a call breaks a rule of the hardware",
        }
    }
}

impl Recording {
    /// The rules that calls broke without an error: those that are faults, or the others.
    pub(crate) fn breaches(&self, fatal: bool) -> Vec<Fault> {
        let mut faults = FaultCollector::default();
        for device in &self.devices {
            for incident in &device.incidents {
                let LogEvent::Breach { rule, launch, ref what, .. } = incident.event else {
                    continue;
                };
                let actor = match launch {
                    Some(_) => running_code(device, incident.call, launch),
                    None => rank_and_call(device, incident.call),
                };

                let fault =
                    self.at(incident, rule.code(), rule.breach_title(), format!("{actor}: {what}"));
                if rule.is_fatal() == fatal {
                    faults
                        .add(device.rank, Fault { help: rule.help().map(str::to_owned), ..fault });
                }
            }
        }
        faults.into_sorted()
    }
}
