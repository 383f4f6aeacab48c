//! The messages for deadlocks, lost signals and races.

use hcclang_ir::{Action, Evidence, Fault, FaultCode, Origin, Rank, counted};

use super::steps;
use crate::events::{EventId, EventKind, Events};
use crate::races::find_conflict;
use crate::tally::{FaultKey, Site, Tally};
use crate::violation::{Conflict, ConflictKind, OrderViolation};
use crate::vocabulary::Heading;

/// One fault for each kind of violation and pair of source lines, with all ranks that have it.
pub fn faults<'v>(
    events: &Events,
    violations: impl IntoIterator<Item = OrderViolation<'v>>,
) -> Vec<Fault> {
    let (mut tally, mut ranks) = (Tally::default(), Vec::new());
    for violation in violations {
        let key = key(events, violation, &mut ranks);
        tally.add(key, ranks.drain(..), || fault(events, violation));
    }
    tally.faults()
}

/// What a violation is counted under. Adds the ranks that it concerns.
pub fn key<'a>(
    events: &Events<'a>,
    violation: OrderViolation,
    ranks: &mut Vec<Rank>,
) -> FaultKey<'a> {
    use OrderViolation::*;
    let (site, rank) = (|id| events.site(id), |id| events.rank(id));
    let sites = match violation {
        UnsignalledWait(step)
        | LeftSet(step)
        | BeforeEntry { step, .. }
        | AfterExit { step, .. } => {
            ranks.push(rank(step));
            [site(step), Site::Unknown]
        }
        ExitBeforeEntry { exit, .. } => {
            ranks.push(rank(exit));
            [Site::Unknown; 2]
        }
        WaitCycle(cycle) => {
            ranks.extend(cycle.iter().map(|link| rank(link.0)));
            [cycle.iter().map(|link| site(link.0)).max().unwrap_or(Site::Unknown), Site::Unknown]
        }
        SetTwice { first: earlier, second: later } | CompetingWaits { earlier, later } => {
            ranks.push(rank(later));
            [site(earlier), site(later)]
        }
        Race { earlier, later } => {
            ranks.extend([rank(earlier), rank(later)]);
            let (a, b) = (site(earlier), site(later));
            [a.min(b), a.max(b)]
        }
    };
    (code(events, violation).name(), sites)
}

fn code(events: &Events, violation: OrderViolation) -> FaultCode {
    use OrderViolation::*;
    match violation {
        UnsignalledWait(_) => FaultCode::UnsignalledWait,
        WaitCycle(_) => FaultCode::WaitCycle,
        SetTwice { .. } => FaultCode::FlagSetTwice,
        LeftSet(_) => FaultCode::FlagLeftSet,
        CompetingWaits { .. } => FaultCode::CompetingWaits,
        Race { earlier, .. } if events.get(earlier).kind == EventKind::Start => {
            FaultCode::AccessBeforeEntry
        }
        Race { later, .. } if events.get(later).kind == EventKind::End => {
            FaultCode::AccessAfterExit
        }
        Race { .. } => FaultCode::UnorderedAccesses,
        BeforeEntry { .. } => FaultCode::OverlapsPreviousCall,
        AfterExit { .. } => FaultCode::OverlapsNextCall,
        ExitBeforeEntry { .. } => FaultCode::ExitBeforeEntry,
    }
}

pub fn fault(events: &Events, violation: OrderViolation) -> Fault {
    use OrderViolation::*;
    let code = code(events, violation);
    let pick = |plan, operator| events.pick_term(plan, operator);
    let (mut notes, mut evidence) = (Vec::new(), Vec::new());
    let (title, help, labels) = match violation {
        WaitCycle(cycle) => return cycle_fault(events, cycle),
        UnsignalledWait(wait) => {
            let remark = pick(", but no signal is left to come", ", but no record is left to come");
            let fault = Fault::new(code, "a wait is never signalled");
            return fault.label(events.label(wait, remark)).evidence(flag_of(events, wait));
        }
        SetTwice { first, second } => {
            evidence.extend(flag_of(events, second));
            let remark = pick(", when the flag may still be set", ", when it may still be set");
            (
                pick(
                    "a flag can be set twice before a wait clears it",
                    "a notify can be recorded twice before a wait clears it",
                ),
                pick(
                    "flags do not count: use another one, or have the waiting side acknowledge the first signal",
                    "notifies do not count: use another one, or have the waiting side acknowledge the first record",
                ),
                vec![events.label(second, remark), events.label(first, ", which sets it first")],
            )
        }
        LeftSet(signal) => {
            evidence.extend(flag_of(events, signal));
            (
                pick("a flag is left set", "a notify is left set"),
                pick(
                    "remove the signal or wait for it: the next call would take it for its own",
                    "wait for it, or do not record it: the next call would take it for its own",
                ),
                vec![events.label(signal, ", and no wait follows")],
            )
        }
        CompetingWaits { earlier, later } => {
            evidence.extend(flag_of(events, later));
            (
                pick("two waits compete for one signal", "two waits compete for one record"),
                pick("give each queue a flag of its own", "give each thread a notify of its own"),
                vec![events.label(later, ""), events.label(earlier, ", possibly at the same time")],
            )
        }
        Race { earlier, later } => {
            if let Some(conflict) = find_conflict(events, earlier, later) {
                let is_with_caller = events.step(earlier).is_none() || events.step(later).is_none();
                notes.push(conflict_note(events, &conflict, is_with_caller));
                let Conflict { rank, buffer, units, .. } = conflict;
                evidence.push(Evidence::Memory { rank, buffer, units });
            }
            let mut labels = vec![events.label(later, ""), events.label(earlier, "")];
            labels.sort_by_key(|label| label.source.is_none());
            let (title, help) = race_heading(events, code);
            (title, help, labels)
        }
        BeforeEntry { step, entry } => (
            "a step can happen while a rank is still in the previous call",
            "first wait for that rank's ready flag or, on the same rank, for the fork from queue 0",
            vec![
                events.label(step, &format!(", possibly before {}", events.label(entry, "").text)),
            ],
        ),
        ExitBeforeEntry { exit, entry } => (
            "a rank can exit before another has entered",
            "its call after next would use the same bank of scratch and flags: have it wait for a signal that follows that entry",
            vec![
                events.label(exit, &format!(", possibly before {}", events.label(entry, "").text)),
            ],
        ),
        AfterExit { step, exit } => (
            "a step can happen when a rank is already in the next call",
            "have that rank's queue 0 wait for a signal that follows this step",
            vec![events.label(step, &format!(", possibly after {}", events.label(exit, "").text))],
        ),
    };
    let specific = events.vocabulary.zip(labels.iter().find_map(|label| label.step));
    let Heading { code, title, help } = specific
        .and_then(|(vocabulary, step)| vocabulary.heading(code, step, &evidence))
        .unwrap_or(Heading { code, title, help });
    Fault { labels, evidence, notes, ..Fault::new(code, title).help(help) }
}

fn flag_of(events: &Events, id: EventId) -> Option<Evidence> {
    let located = events.step(id)?;
    let (Action::Signal(flag) | Action::Wait(flag)) = located.step.action else { return None };
    Some(Evidence::Flag { rank: located.rank, flag })
}

/// The title and the help.
fn race_heading(events: &Events, code: FaultCode) -> (&'static str, &'static str) {
    match code {
        FaultCode::AccessBeforeEntry => (
            "an input can be accessed before its rank has entered",
            events.pick_term(
                "wait for a signal that follows the entry: the fork from queue 0, or the peer's ready flag",
                "earlier work on the caller's stream may still be writing it: first wait for a notify that follows that stream",
            ),
        ),
        FaultCode::AccessAfterExit => (
            "a buffer can still be accessed after its rank has exited",
            events.pick_term(
                "have that rank's queue 0 wait for a signal that follows the access",
                "the caller may use its buffers once its stream is done: have the stream wait for a notify that follows the access",
            ),
        ),
        _ => ("two accesses to the same memory are not ordered", "make one wait for the other"),
    }
}

fn conflict_note(events: &Events, conflict: &Conflict, is_with_caller: bool) -> String {
    let Conflict { rank, buffer, ref units, kind } = *conflict;
    let how = match kind {
        ConflictKind::Tenants => {
            return format!(
                "they keep different pieces in rank {rank}'s {buffer}, and a slot is reused only whole"
            );
        }
        _ if is_with_caller && events.vocabulary.is_some() => "the caller may then be writing",
        ConflictKind::WriteWrite => "both write",
        ConflictKind::ReadWrite => "one writes and the other reads",
    };
    let memory = match events.vocabulary {
        Some(vocabulary) => vocabulary.memory(rank, buffer, units.clone()),
        None => steps::memory(events.plan, rank, buffer, units.clone()),
    };
    format!("{how} {memory}")
}

/// How many waits of a cycle are shown.
pub const SHOWN: usize = 6;

fn cycle_fault(events: &Events, cycle: &[(EventId, EventId)]) -> Fault {
    let title = match cycle.len() {
        1 => String::from(events.pick_term(
            "a queue waits for a signal that it would give later",
            "a thread waits for a notify that it would record later",
        )),
        queues => format!(
            "{queues} {} wait for one another in a cycle",
            events.pick_term("queues", "threads")
        ),
    };
    let mut fault = Fault::new(FaultCode::WaitCycle, title);
    for (nth, &(wait, signal)) in cycle.iter().enumerate().take(SHOWN) {
        let Some(signal) = events.step(signal) else { continue };
        let name = match &signal.step.source {
            Some(source) if source.step.is_some() => format!("line {}", source.line),
            Some(source) if events.vocabulary.is_some() => source.to_string(),
            None if events.vocabulary.is_some() => "the host".to_owned(),
            _ => format!("queue {}, step {}", signal.queue, signal.index),
        };
        let behind = (nth + 1) % cycle.len() + 1;
        let remark = format!(
            " (wait {}), which would come from rank {}, {name}, stuck behind wait {behind}",
            nth + 1,
            signal.rank
        );
        fault = fault.label(events.label(wait, &remark)).evidence(flag_of(events, wait));
    }
    if cycle.len() > SHOWN {
        let rest = counted(cycle.len() - SHOWN, "more wait");
        fault = fault.note(format!("the cycle goes on through {rest}"));
    }
    if events.plan.origin == Origin::Imported && cycle.iter().any(|link| events.get(link.0).pacing)
    {
        fault = fault.help("a connection holds only a few messages: receive between the sends, or in another thread block");
    }
    fault
}

/// The warning for a Plan whose calls overlap, if that is usual for Plans of its origin.
pub fn barrier_warning(origin: Origin) -> Option<Fault> {
    let title = match origin {
        Origin::Compiled => return None,
        // Two-sided algorithms all send before their peer has entered: the details would be noise.
        Origin::Imported => {
            "calls need a barrier between them, as is usual for an imported Plan: a send may start before its receiver has entered the call"
        }
        // An operator may rely on how its calls follow one another, which one call cannot show.
        Origin::Recorded => {
            "one recorded call does not show that it stays clear of the previous call and the next; `hcclang emulate` judges that"
        }
    };
    Some(Fault::new(FaultCode::NeedsBarrier, title))
}
