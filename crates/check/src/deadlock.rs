//! Explains a run that is stuck, by its causes: cycles of waits, and waits that nothing signals.

use hcclang_ir::{Fault, Origin, Verdict, counted};

use crate::events::{EventId, Events, Kind, NONE};
use crate::tally::{Site, Tally};

/// `next` has each chain's next event.
pub fn tell(events: &Events, next: &[EventId]) -> Vec<Fault> {
    // Neither these signals nor the blocked waits are paired, so they still link to their flags.
    let mut coming = vec![NONE; events.flags];
    for (id, event) in events.all.iter().enumerate().rev() {
        if event.kind == Kind::Signal && event.time == NONE {
            coming[event.link as usize] = id as EventId;
        }
    }
    let signal_for = |wait: EventId| coming[events.get(wait).link as usize];
    let blocked = (0..).zip(next).filter(|&(chain, &id)| {
        id < events.chains[chain].events.end && events.get(id).kind == Kind::Wait
    });

    let mut tally = Tally::default();
    let mut walked_by = vec![NONE; next.len()];
    for (_, &first) in blocked {
        let (mut path, mut wait) = (Vec::new(), first);
        loop {
            let walked = &mut walked_by[events.get(wait).chain as usize];
            if *walked == first {
                let cycle = &path[path.iter().position(|&met| met == wait).unwrap_or(0)..];
                let site =
                    cycle.iter().map(|&wait| events.site(wait)).max().unwrap_or(Site::Unknown);
                let ranks = cycle.iter().map(|&wait| events.rank(wait));
                tally.add(("cycle", [site, Site::Unknown]), ranks, || {
                    cycle_fault(events, cycle, signal_for)
                });
            }
            if *walked != NONE {
                break;
            }
            *walked = first;
            path.push(wait);
            if signal_for(wait) == NONE {
                tally.add(
                    ("unsignalled", [events.site(wait), Site::Unknown]),
                    [events.rank(wait)],
                    || {
                        Fault::new(Verdict::Deadlock, "a wait is never signalled").label(
                            events.label(
                                wait,
                                events.words(
                                    ", but no signal is left to come",
                                    ", but no record is left to come",
                                ),
                            ),
                        )
                    },
                );
                break;
            }
            wait = next[events.get(events.in_queue(signal_for(wait))).chain as usize];
        }
    }
    tally.faults()
}

fn cycle_fault(
    events: &Events,
    cycle: &[EventId],
    signal_for: impl Fn(EventId) -> EventId,
) -> Fault {
    const SHOWN: usize = 6;
    let title = match cycle.len() {
        1 => events
            .words(
                "a queue waits for a signal that it would give later",
                "a thread waits for a notify that it would record later",
            )
            .to_owned(),
        queues => format!(
            "{queues} {} wait for one another in a cycle",
            events.words("queues", "threads")
        ),
    };
    let mut fault = Fault::new(Verdict::Deadlock, title);
    for (nth, &wait) in cycle.iter().enumerate().take(SHOWN) {
        let Some(signal) = events.step(signal_for(wait)) else { continue };
        let name = match &signal.step.source {
            Some(source) if source.step.is_some() => format!("line {}", source.line),
            Some(source) if events.wording.is_some() => source.to_string(),
            None if events.wording.is_some() => "the host".to_owned(),
            _ => format!("queue {}, step {}", signal.queue, signal.index),
        };
        let behind = (nth + 1) % cycle.len() + 1;
        let more = format!(
            " (wait {}), which would come from rank {}, {name}, stuck behind wait {behind}",
            nth + 1,
            signal.rank
        );
        fault = fault.label(events.label(wait, &more));
    }
    if cycle.len() > SHOWN {
        fault = fault.note(format!(
            "the cycle goes on through {}",
            counted(cycle.len() - SHOWN, "more wait")
        ));
    }
    if events.plan.origin == Origin::Imported && cycle.iter().any(|&wait| events.get(wait).pacing) {
        fault = fault.help("a connection holds only a few messages: receive between the sends, or in another thread block");
    }
    fault
}
