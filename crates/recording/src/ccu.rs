//! The faults of CCU kernels, in their authors' words.

use hcclang_ir::{Fault, Rank, Verdict};
use rustc_hash::FxHashMap;

use crate::device::{Deed, Incident, NO_CALL};
use crate::event::{Cell, Event, Mistake, Task};
use crate::judgement::Faults;
use crate::lower::{Lowered, Role};
use crate::mishaps::whose_code;
use crate::recording::Recording;
use crate::words::doer;

impl Mistake {
    /// Whether the kernel stops at it.
    pub(crate) fn is_fatal(self) -> bool {
        self != Self::OtherToken
    }

    fn fault(self) -> Fault {
        use Verdict::*;
        let (verdict, title, help) = match self {
            Self::EarlySlot => (
                Race,
                "a slot is read before its wait",
                "first NotifyWait for the bits that the peer gives to WriteVariableWithNotify",
            ),
            Self::Unwritten => (
                Malformed,
                "a register is read that was never written",
                "a new register holds anything; note that assigning a temporary, as in `a = GetResByChannel(...)`, renames and writes nothing",
            ),
            Self::Token => (
                Malformed,
                "an operand has the wrong token",
                "the memory's owner gets the token from HcommCcuGetMemToken, and sends it with the address",
            ),
            Self::Channel => (
                Malformed,
                "a transfer's channel does not lead to its operand's rank",
                "take the channel, the address and the token from one and the same peer",
            ),
            Self::OtherToken => (
                Malformed,
                "an operand lies outside its token's range",
                "Huawei's manual asks for a token for each range, though its own example uses one for all",
            ),
            Self::Range => (Malformed, "an operand is out of range", ""),
            Self::Length => (Malformed, "a transfer has a length that the CCU does not take", ""),
            Self::LoopWord => (Malformed, "a loop group has a bad word", ""),
            Self::LoopRace => (
                Race,
                "two transfers of a loop group are not ordered",
                "wait for each transfer within its round, and step every copy to its own buffers and memory",
            ),
            Self::LoopRegister => (
                Race,
                "the loops of a group race on a register",
                "a loop's copies share all registers: step addresses by the group's offsets, or compute before the group",
            ),
            Self::LoopBit => (
                LostSignal,
                "an event bit can be set twice before a wait clears it",
                "bits do not count: wait in between, and step every copy of a loop to its own event",
            ),
            Self::Mission => (Race, MISSION.0, MISSION.1),
            Self::Endless => (Hang, "a kernel does not end", "if it does, judge a smaller size"),
        };
        Fault { help: (!help.is_empty()).then(|| help.to_owned()), ..Fault::new(verdict, title) }
    }
}

const MISSION: (&str, &str) = (
    "two launches of one mission are not ordered",
    "launch them on one thread; kernels that are to run together must be registered in one round",
);

impl Recording {
    /// Each device's first mistake of those that stop a kernel, or of those that do not.
    pub(crate) fn mistakes(&self, fatal: bool) -> Vec<Fault> {
        let mut faults = Faults::default();
        for device in &self.devices {
            let mut places =
                device.incidents.iter().filter_map(|Incident { event, stack, .. }| match event {
                    Event::Mistaken { launch, mistake, what, .. }
                        if mistake.is_fatal() == fatal =>
                    {
                        Some((*launch, *mistake, what, (*stack)?))
                    }
                    _ => None,
                });
            let Some((launch, mistake, what, stack)) = places.next() else { continue };
            let text = format!("{}: {what}", whose_code(device, NO_CALL, Some(launch)));
            let mut fault = mistake.fault().label(self.stacks.label(stack, text));
            let others = places.filter(|other| other.0 == launch);
            fault
                .labels
                .extend(others.map(|(_, _, what, stack)| self.stacks.label(stack, what.clone())));
            faults.add(device.rank, fault);
        }
        faults.into_sorted()
    }
}

impl Lowered<'_> {
    /// Unordered launches of one mission show as a race only if they happened to overlap. If not,
    /// their signals collide, which is found first, at lines that are right in themselves.
    pub(crate) fn with_shared_mission(&self, fault: Fault) -> Fault {
        let shared = |&rank: &Rank| {
            let device = self.device(rank)?;
            let mut firsts = FxHashMap::default();
            let mut roles = self.legends[rank as usize].queues.iter().flat_map(|queue| &queue.1);
            roles.find_map(|role| {
                let &Role::Deed(index) = role else { return None };
                let entry = &device.entries[index];
                let Deed::Task { queue, task: Task::Touch { cell, .. }, .. } = entry.deed else {
                    return None;
                };
                let Cell::Mission { die, mission } = cell else { return None };
                let &mut (other, first) = firsts.entry((die, mission)).or_insert((queue, entry));
                (other != queue).then(|| {
                    [(first, "is launched"), (entry, "is launched on another thread")].map(|it| {
                        let text = format!("{}: {}", doer(device, it.0), it.1);
                        self.recording.stacks.label(it.0.stack, text)
                    })
                })
            })
        };
        let is_signal = fault.verdict == Verdict::LostSignal;
        match is_signal.then(|| fault.ranks.iter().find_map(shared)).flatten() {
            Some([first, second]) => {
                let note = format!("the cause may be that {}: {}", MISSION.0, MISSION.1);
                fault.label(first).label(second).note(note)
            }
            None => fault,
        }
    }
}

/// The checker knows flags and memory. Its labels and notes, which are ours, show which of them
/// are event bits, slots and missions.
pub fn in_ccu_terms(mut fault: Fault) -> Fault {
    let noted = |words| fault.notes.iter().any(|note| note.contains(words));
    let is_bit = fault.labels.first().is_some_and(|label| label.text.contains(" of event "));
    let is_kernels = fault.labels.first().is_some_and(|label| label.text.contains(" on die "));
    let (title, help) = match fault.verdict {
        Verdict::Race if noted(" slot ") => (
            "a slot is not ordered with its notify".to_owned(),
            "read a slot after the wait for its value, and have the peer write the next only after hearing of that".to_owned(),
        ),
        Verdict::Race if noted(" Variable") => (
            "two kernels use a Variable with no order between them".to_owned(),
            "order the uses of a reserved Variable by a tag; kernels of different rounds of registration share all of theirs".to_owned(),
        ),
        Verdict::Race if noted(" mission ") => (MISSION.0.to_owned(), MISSION.1.to_owned()),
        Verdict::LostSignal if is_bit && fault.title.contains("twice") => {
            let known = Mistake::LoopBit.fault();
            (known.title, "bits do not count: give each its own, or wait in between".to_owned())
        }
        Verdict::LostSignal if is_bit => (
            "an event bit is left set".to_owned(),
            "wait for it: a transfer only starts, and the next launch would take the bit for its own".to_owned(),
        ),
        Verdict::Deadlock if is_kernels => {
            return fault.note("a kernel is recorded only as far as it ran: the record may lie behind another of these waits");
        }
        _ => return fault,
    };
    (fault.title, fault.help) = (title, Some(help));
    fault
}
