//! Runs the queues once, and proves that every other run uses the flags alike.
//!
//! If each signal follows the previous wait on its flag, and so does the arrival at each wait, then
//! all runs pair the same signals with the same waits. One run that ends then shows that all do.

use std::collections::VecDeque;

use hcclang_ir::{Fault, Interrupt, Verdict};

use crate::events::{EventId, Events, Kind, NONE};
use crate::order::Order;
use crate::tally::{Site, Tally};
use crate::{CheckError, deadlock};

#[derive(Clone, Copy)]
struct FlagState {
    set_by: EventId,
    last_wait: EventId,
    /// The head of the list of chains that are blocked on it.
    blocked: u32,
}

/// Two successive waits on one flag.
pub type Reuse = (EventId, EventId);

/// Fills in the events' times and links.
pub fn run(events: &mut Events, interrupt: &Interrupt) -> Result<Vec<Reuse>, CheckError> {
    let Events { all, chains, run, flags, .. } = events;
    let mut flags = vec![FlagState { set_by: NONE, last_wait: NONE, blocked: NONE }; *flags];
    let mut next = Vec::from_iter(chains.iter().map(|chain| chain.events.start));
    let mut also_blocked = vec![NONE; chains.len()];
    let queues = (0..chains.len() as u32)
        .filter(|&chain| all[next[chain as usize] as usize].kind == Kind::Start);
    let mut ready = VecDeque::from_iter(queues);
    let (mut reuses, mut lost) = (Vec::new(), Vec::new());
    while let Some(chain) = ready.pop_front() {
        let next = &mut next[chain as usize];
        while *next < chains[chain as usize].events.end {
            interrupt.poll()?;
            let (id, event) = (*next, all[*next as usize]);
            match event.kind {
                Kind::Issue => ready.push_back(all[event.link as usize].chain),
                Kind::Signal => {
                    let flag = &mut flags[event.link as usize];
                    if flag.set_by != NONE {
                        lost.push((flag.set_by, id));
                    }
                    flag.set_by = id;
                    if flag.blocked != NONE {
                        ready.push_back(flag.blocked);
                        flag.blocked = also_blocked[flag.blocked as usize];
                    }
                }
                Kind::Wait => {
                    let flag = &mut flags[event.link as usize];
                    let signal = std::mem::replace(&mut flag.set_by, NONE);
                    if signal == NONE {
                        also_blocked[chain as usize] = std::mem::replace(&mut flag.blocked, chain);
                        break;
                    }
                    (all[signal as usize].link, all[id as usize].link) = (id, signal);
                    if flag.last_wait != NONE {
                        reuses.push((flag.last_wait, id));
                    }
                    flag.last_wait = id;
                }
                _ => {}
            }
            all[id as usize].time = run.len() as u32;
            run.push(id);
            *next += 1;
        }
    }

    tell_lost(events, lost)?;
    if events.run.len() < events.all.len() {
        return Err(CheckError::Faults(deadlock::tell(events, &next)));
    }
    let mut tally = Tally::default();
    for signal in flags.iter().map(|flag| flag.set_by).filter(|&signal| signal != NONE) {
        tally.add(
            ("left set", [events.site(signal), Site::Unknown]),
            [events.rank(signal)],
            || {
                Fault::new(
                    Verdict::LostSignal,
                    events.words("a flag is left set", "a notify is left set"),
                )
                .label(events.label(signal, ", and no wait follows"))
                .help(events.words(
                    "remove the signal or wait for it: the next call would take it for its own",
                    "wait for it, or do not record it: the next call would take it for its own",
                ))
            },
        );
    }
    tally.finish()?;
    Ok(reuses)
}

pub fn check_reuse(events: &Events, reuses: &[Reuse], order: &mut Order) -> Result<(), CheckError> {
    let signal = |wait| events.get(wait).link;
    for &(earlier, later) in reuses {
        order.require(earlier, signal(later));
    }
    tell_lost(events, order.unmet()?.into_iter().map(|(wait, second)| (signal(wait), second)))?;

    for &(earlier, later) in reuses {
        order.require(earlier, later - 1);
    }
    let mut tally = Tally::default();
    for (earlier, later) in
        order.unmet()?.into_iter().map(|(earlier, arrival)| (earlier, arrival + 1))
    {
        tally.add(
            ("rivals", [events.site(earlier), events.site(later)]),
            [events.rank(later)],
            || {
                Fault::new(
                    Verdict::Race,
                    events.words(
                        "two waits compete for one signal",
                        "two waits compete for one record",
                    ),
                )
                .label(events.label(later, ""))
                .label(events.label(earlier, ", possibly at the same time"))
                .help(events.words(
                    "give each queue a flag of its own",
                    "give each thread a notify of its own",
                ))
            },
        );
    }
    tally.finish()
}

fn tell_lost(
    events: &Events,
    signals: impl IntoIterator<Item = (EventId, EventId)>,
) -> Result<(), CheckError> {
    let mut tally = Tally::default();
    for (first, second) in signals {
        tally.add(("lost", [events.site(first), events.site(second)]), [events.rank(second)], || {
            Fault::new(Verdict::LostSignal, events.words("a flag can be set twice before a wait clears it", "a notify can be recorded twice before a wait clears it"))
                .label(events.label(second, events.words(", when the flag may still be set", ", when it may still be set")))
                .label(events.label(first, ", which sets it first"))
                .help(events.words("flags do not count: use another one, or have the waiting side acknowledge the first signal", "notifies do not count: use another one, or have the waiting side acknowledge the first record"))
        });
    }
    tally.finish()
}
