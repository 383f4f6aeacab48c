//! Finds why a run is stuck: cycles of waits, and waits that nothing signals.

use hcclang_ir::Fault;

use crate::events::{EventId, EventKind, Events, NONE};
use crate::messages;
use crate::violation::OrderViolation;

/// `next` has each chain's next event.
pub fn diagnose(events: &Events, next: &[EventId]) -> Vec<Fault> {
    messages::order::faults(events, causes(events, next).iter().map(|cause| violation(cause)))
}

/// What one of the [`causes`] amounts to.
pub fn violation(cause: &[(EventId, EventId)]) -> OrderViolation<'_> {
    match *cause {
        [(wait, NONE)] => OrderViolation::UnsignalledWait(wait),
        _ => OrderViolation::WaitCycle(cause),
    }
}

/// Lists of waits with the signals that they need: a cycle, or one wait whose signal is [`NONE`].
pub fn causes(events: &Events, next: &[EventId]) -> Vec<Vec<(EventId, EventId)>> {
    // Neither these signals nor the blocked waits are paired, so they still link to their flags.
    let mut coming = vec![NONE; events.flags];
    for (id, event) in events.all.iter().enumerate().rev() {
        if event.kind == EventKind::Signal && event.time == NONE {
            coming[event.link as usize] = id as EventId;
        }
    }
    let signal_for = |wait: EventId| coming[events.get(wait).link as usize];
    let blocked = (0..).zip(next).filter(|&(chain, &id)| {
        id < events.chains[chain].events.end && events.get(id).kind == EventKind::Wait
    });

    let mut causes: Vec<Vec<(EventId, EventId)>> = Vec::new();
    let mut walked_by = vec![NONE; next.len()];
    for (_, &first) in blocked {
        let (mut path, mut wait) = (Vec::new(), first);
        loop {
            let walked = &mut walked_by[events.get(wait).chain as usize];
            if *walked == first {
                let cycle = &path[path.iter().position(|&met| met == wait).unwrap_or(0)..];
                causes.push(cycle.iter().map(|&wait| (wait, signal_for(wait))).collect());
            }
            if *walked != NONE {
                break;
            }
            *walked = first;
            path.push(wait);
            if signal_for(wait) == NONE {
                causes.push(vec![(wait, NONE)]);
                break;
            }
            wait = next[events.get(events.in_queue(signal_for(wait))).chain as usize];
        }
    }
    causes
}
