//! Proves that calls can follow one another with no barrier between them.
//!
//! If all that touches a rank's memory or flags happens between that rank's entry and exit, then no
//! two calls meet. The ready flag is the exception that lets a rank learn of a peer's entry; its
//! sender cannot set it again before it exits, so it must be cleared by then.
//!
//! A banked Target has every exit follow every entry, so a call has ended on all ranks before any
//! begins the next but one, which is the next to use its bank. A step on a peer's scratch or flags
//! then need only lie within its own rank's call. On the AIV the Plan's own flags must give that order.

use hcclang_ir::{Action, Fault, FlagKind, Interrupt, Interrupted, Place, Rank};
use rustc_hash::FxHashMap;

use crate::events::{EventId, EventKind, Events};
use crate::order::HappensBefore;
use crate::violation::OrderViolation;
use crate::{engine, messages};

pub fn check(
    events: &Events,
    order: &mut HappensBefore,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    limits(events, interrupt, |limit| match limit {
        Limit::AfterEntry(id, rank) => order.require(events.entry(rank), id),
        Limit::BeforeExit(id, rank) => order.require(id, events.exit(rank)),
    })?;
    if engine::needs_all_entries(&events.plan.target) {
        let ranks = 0..events.plan.collective.ranks();
        for (late, early) in ranks.clone().flat_map(|a| ranks.clone().map(move |b| (a, b))) {
            interrupt.poll()?;
            order.require(events.entry(late), events.exit(early));
        }
    }

    let unmet = order.unmet()?.into_iter();
    Ok(messages::order::faults(events, unmet.map(|(from, to)| violation(events, from, to))))
}

/// An event that must lie within a rank's call.
pub enum Limit {
    AfterEntry(EventId, Rank),
    BeforeExit(EventId, Rank),
}

/// Gives `require` enough limits to keep every step within the calls of the ranks that it touches.
pub fn limits(
    events: &Events,
    interrupt: &Interrupt,
    mut require: impl FnMut(Limit),
) -> Result<(), Interrupted> {
    let banked = events.plan.target.banked;
    // By rank: the queue's first event that must follow its entry, and the last that must precede its exit.
    let mut firsts: FxHashMap<Rank, EventId> = FxHashMap::default();
    let mut lasts: FxHashMap<Rank, EventId> = FxHashMap::default();
    for chain in
        events.chains.iter().filter(|chain| events.get(chain.events.start).kind == EventKind::Start)
    {
        let steps = &events.plan.ranks[chain.rank as usize].queues[chain.queue as usize];
        for (id, step) in (chain.events.start + 1..).zip(steps) {
            interrupt.poll()?;
            match &step.action {
                Action::Signal(flag) => {
                    let early = banked || flag.kind == FlagKind::Ready;
                    firsts.entry(if early { chain.rank } else { flag.peer }).or_insert(id);
                }
                Action::Wait(flag) => {
                    lasts.insert(chain.rank, id);
                    if flag.kind == FlagKind::Ready && !banked {
                        lasts.insert(flag.peer, id);
                    }
                }
                Action::Launch => {}
                Action::Transfer(transfer) => {
                    let owner = |place: Place| match place.buffer.side() {
                        None if banked => chain.rank,
                        _ => place.rank,
                    };
                    let owners =
                        transfer.places().map(owner).chain(transfer.done.map(|_| chain.rank));
                    for owner in owners {
                        firsts.entry(owner).or_insert(id);
                        match transfer.done {
                            Some(_) => require(Limit::BeforeExit(events.completion(id), owner)),
                            None => drop(lasts.insert(owner, id)),
                        }
                    }
                }
            }
        }
        // Taking the maps, not draining them, keeps one busy queue from slowing all later ones.
        std::mem::take(&mut firsts)
            .into_iter()
            .for_each(|(rank, id)| require(Limit::AfterEntry(id, rank)));
        std::mem::take(&mut lasts)
            .into_iter()
            .for_each(|(rank, id)| require(Limit::BeforeExit(id, rank)));
    }
    Ok(())
}

/// What it means that an entry or an exit is not ordered with another event.
pub fn violation(events: &Events, earlier: EventId, later: EventId) -> OrderViolation<'static> {
    match events.get(earlier).kind {
        EventKind::Start if events.get(later).kind == EventKind::End => {
            OrderViolation::ExitBeforeEntry { exit: later, entry: earlier }
        }
        EventKind::Start => OrderViolation::BeforeEntry { step: later, entry: earlier },
        _ => OrderViolation::AfterExit { step: earlier, exit: later },
    }
}
