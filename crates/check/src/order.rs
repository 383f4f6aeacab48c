//! Decides, exactly, whether one event precedes another in every run.
//!
//! No one method is fast on all Plans, so there are several. A [tree](crate::tree) settles the long
//! paths of rings at once. A short search from both ends settles the short paths of Plans with a
//! queue per peer. What it leaves is searched to the end, in the order of the run, and each path
//! that is found is a shortcut for the later searches. So the nested paths of recursive doubling
//! cost a few steps each. These searches share an allowance of about what [vector
//! clocks](crate::clocks) would cost, and only if that runs out do the clocks decide the rest.

use std::cmp::Reverse;
use std::collections::VecDeque;

use hcclang_ir::{Interrupt, Interrupted};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use crate::clocks;
use crate::events::{EventId, EventKind, Events, NONE};
use crate::tree::SpanningTree;

/// An event that must precede another.
pub type Constraint = (EventId, EventId);

/// The steps of the first search for each constraint.
const SHORT_SEARCH: usize = 48;

/// By event: some events that are known to precede it, by a path longer than the first search.
type Shortcuts = FxHashMap<EventId, SmallVec<[EventId; 4]>>;

/// How far the current search has come in one chain, from either end.
#[derive(Clone, Copy, Default)]
struct SearchFrontier {
    search: u64,
    /// The first event that follows the earlier one, and the last that precedes the later one.
    first: EventId,
    last: Option<EventId>,
}

pub struct HappensBefore<'a> {
    events: &'a Events<'a>,
    interrupt: &'a Interrupt,
    tree: &'a SpanningTree,
    search: u64,
    reach: Vec<SearchFrontier>,
    forward: VecDeque<EventId>,
    backward: VecDeque<EventId>,
    undecided: Vec<Constraint>,
    unmet: Vec<Constraint>,
}

impl<'a> HappensBefore<'a> {
    pub fn new(events: &'a Events<'a>, tree: &'a SpanningTree, interrupt: &'a Interrupt) -> Self {
        Self {
            events,
            interrupt,
            tree,
            search: 0,
            reach: vec![SearchFrontier::default(); events.chains.len()],
            forward: VecDeque::new(),
            backward: VecDeque::new(),
            undecided: Vec::new(),
            unmet: Vec::new(),
        }
    }

    /// Requires that `earlier` is `later` or precedes it.
    pub fn require(&mut self, earlier: EventId, later: EventId) {
        let chain = &self.events.chain(later).events;
        let in_chain = |event| (chain.start..=later).contains(&event);
        if in_chain(earlier) || self.tree.is_ancestor(earlier, later) {
            return;
        }
        let from = self.completion_wait(earlier).unwrap_or(earlier);
        if in_chain(from) {
            return;
        }
        let mut steps = SHORT_SEARCH;
        match self.search(from, later, &mut steps, |_| &[]) {
            Some(true) => {}
            Some(false) => self.unmet.push((earlier, later)),
            None => self.undecided.push((earlier, later)),
        }
    }

    /// Only its wait follows the completion of a transfer. Asking from there keeps the clocks to a
    /// column for each queue, and not for each transfer.
    fn completion_wait(&self, id: EventId) -> Option<EventId> {
        let chain = &self.events.chain(id).events;
        let completes =
            id + 1 == chain.end && self.events.get(chain.start).kind == EventKind::Begin;
        completes.then(|| self.tree.links.after(self.events.get(id))).flatten()
    }

    /// The constraints since the last call that do not hold, by their later event.
    pub fn unmet(&mut self) -> Result<Vec<Constraint>, Interrupted> {
        self.search_undecided()?;
        let mut undecided = std::mem::take(&mut self.undecided);
        let mut unmet = std::mem::take(&mut self.unmet);
        let asked = |&(from, to): &Constraint| (self.completion_wait(from).unwrap_or(from), to);
        let questions = undecided.iter().map(asked).collect();
        let failed = clocks::unmet(self.events, self.tree.links, questions, self.interrupt)?;
        let failed = FxHashSet::from_iter(failed);
        undecided.retain(|constraint| failed.contains(&asked(constraint)));
        unmet.append(&mut undecided);
        unmet.sort_unstable_by_key(|&(earlier, later)| (later, earlier));
        unmet.dedup();
        Ok(unmet)
    }

    /// Searches the undecided constraints to the end, for as long as the allowance lasts.
    fn search_undecided(&mut self) -> Result<(), Interrupted> {
        let (events, mut undecided) = (self.events, std::mem::take(&mut self.undecided));
        let time = |id| events.get(id).time;
        undecided.sort_unstable_by_key(|&(earlier, later)| (time(later), Reverse(time(earlier))));
        undecided.dedup();
        let mut allowance = clocks::cost(events, undecided.len());
        let mut shortcuts = Shortcuts::default();
        for (earlier, later) in undecided {
            self.interrupt.poll()?;
            let from = self.completion_wait(earlier).unwrap_or(earlier);
            let known = |id| shortcuts.get(&id).map_or(&[][..], |before| before);
            match self.search(from, later, &mut allowance, known) {
                // An exit is on no path, and would have a shortcut from every peer.
                Some(true) if events.get(later).kind == EventKind::End => {}
                Some(true) => shortcuts.entry(later).or_default().push(from),
                Some(false) => self.unmet.push((earlier, later)),
                None => self.undecided.push((earlier, later)),
            }
        }
        Ok(())
    }

    /// Walks on from `earlier` and back from `later`, until they meet in a chain or the steps run out.
    fn search<'s>(
        &mut self,
        earlier: EventId,
        later: EventId,
        steps: &mut usize,
        shortcuts: impl Fn(EventId) -> &'s [EventId],
    ) -> Option<bool> {
        let events = self.events;
        let window = events.get(earlier).time..=events.get(later).time;
        self.search += 1;
        self.forward.clear();
        self.backward.clear();
        if self.enter_forward(earlier) || self.enter_backward(later) {
            return Some(true);
        }
        while *steps > 0 {
            *steps -= 1;
            let (Some(ahead), Some(behind)) = (self.forward.pop_front(), self.backward.pop_front())
            else {
                return Some(false);
            };
            let event = events.get(ahead);
            if window.contains(&event.time) {
                if self.tree.links.after(event).is_some_and(|wait| self.enter_forward(wait)) {
                    return Some(true);
                }
                if ahead + 1 < events.chain(ahead).events.end {
                    self.forward.push_back(ahead + 1);
                }
            }
            let event = events.get(behind);
            if window.contains(&event.time) {
                if self.tree.links.before(event).is_some_and(|signal| self.enter_backward(signal)) {
                    return Some(true);
                }
                let known = shortcuts(behind);
                *steps = steps.saturating_sub(known.len());
                if known.iter().any(|&before| self.enter_backward(before)) {
                    return Some(true);
                }
                if behind > events.chain(behind).events.start {
                    self.backward.push_back(behind - 1);
                }
            }
        }
        None
    }

    fn reach(&mut self, id: EventId) -> &mut SearchFrontier {
        let reach = &mut self.reach[self.events.get(id).chain as usize];
        if reach.search != self.search {
            *reach = SearchFrontier { search: self.search, first: NONE, last: None };
        }
        reach
    }

    /// Returns whether the two ends have met.
    fn enter_forward(&mut self, id: EventId) -> bool {
        let reach = self.reach(id);
        let met = reach.last >= Some(id);
        if id < reach.first {
            reach.first = id;
            self.forward.push_back(id);
        }
        met
    }

    fn enter_backward(&mut self, id: EventId) -> bool {
        let reach = self.reach(id);
        let met = reach.first <= id;
        if Some(id) > reach.last {
            reach.last = Some(id);
            self.backward.push_back(id);
        }
        met
    }
}
