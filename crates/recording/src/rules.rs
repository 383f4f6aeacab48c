//! The rules of the real stack that the toolkit saw broken, as faults and warnings.

use hcclang_ir::{Fault, Verdict};

use crate::event::{Event, Rule};
use crate::judgement::Faults;
use crate::mishaps::{who, whose_code};
use crate::recording::Recording;

impl Rule {
    /// How to keep it.
    pub(crate) fn help(self) -> Option<&'static str> {
        Some(match self {
            Self::Limit | Self::Reduction => return None,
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

    fn finding(self) -> (Verdict, &'static str) {
        match self {
            Self::UndrainedRead => (Verdict::Race, "nothing waits for a read over RoCE"),
            Self::ExtraNotifies => {
                (Verdict::Malformed, "a notify would not exist if HCCL had used the communicator")
            }
            Self::ExecTimeout => (Verdict::Hang, "a wait ignores HCCL_EXEC_TIMEOUT"),
            Self::Version => (Verdict::Malformed, "one version of CANN would refuse a kernel"),
            _ => (Verdict::Malformed, "a call breaks a rule of the hardware"),
        }
    }
}

impl Recording {
    /// The rules that calls broke without an error: those that are faults, or the others.
    pub(crate) fn breaches(&self, fatal: bool) -> Vec<Fault> {
        let mut faults = Faults::default();
        for device in &self.devices {
            for incident in &device.incidents {
                let Event::Breach { rule, launch, ref what, .. } = incident.event else { continue };
                let actor = match launch {
                    Some(_) => whose_code(device, incident.call, launch),
                    None => who(device, incident.call),
                };
                let (verdict, title) = rule.finding();
                let fault = self.at(incident, verdict, title, format!("{actor}: {what}"));
                if rule.is_fatal() == fatal {
                    faults
                        .add(device.rank, Fault { help: rule.help().map(str::to_owned), ..fault });
                }
            }
        }
        faults.into_sorted()
    }
}
