//! Decides, exactly, whether one event precedes another in every run.
//!
//! No one method is fast on all Plans, so there are three. A spanning tree that follows data from
//! rank to rank settles the long paths of rings at once. A short search from both ends settles the
//! short paths of Plans with a queue per peer. What is left waits for [vector clocks](crate::clocks).

use std::collections::VecDeque;

use hcclang_ir::{Interrupt, Interrupted};

use crate::clocks;
use crate::events::{Event, EventId, Events, Kind, NONE};

/// An event that must precede another.
pub type Demand = (EventId, EventId);

/// The links between chains that count.
#[derive(Clone, Copy)]
pub struct Links {
    pacing: bool,
}

impl Links {
    /// The event that releases this one.
    pub fn before(self, event: &Event) -> Option<EventId> {
        (matches!(event.kind, Kind::Wait | Kind::Begin) && (self.pacing || !event.pacing))
            .then_some(event.link)
    }

    /// The event that this one releases.
    pub fn after(self, event: &Event) -> Option<EventId> {
        (matches!(event.kind, Kind::Signal | Kind::Issue) && (self.pacing || !event.pacing))
            .then_some(event.link)
    }
}

/// How far the current search has come in one chain, from either end.
#[derive(Clone, Copy, Default)]
struct Reach {
    search: u64,
    /// The first event that follows the earlier one, and the last that precedes the later one.
    first: EventId,
    last: Option<EventId>,
}

pub struct Order<'a> {
    events: &'a Events<'a>,
    links: Links,
    interrupt: &'a Interrupt,
    /// By event: its preorder number in the tree, and the number after its last descendant's.
    subtrees: Vec<(u32, u32)>,
    search: u64,
    reach: Vec<Reach>,
    forward: VecDeque<EventId>,
    backward: VecDeque<EventId>,
    undecided: Vec<Demand>,
    unmet: Vec<Demand>,
}

impl<'a> Order<'a> {
    /// The events must have been run to the end. `pacing` says whether pacing flags order them.
    pub fn new(events: &'a Events<'a>, pacing: bool, interrupt: &'a Interrupt) -> Self {
        Self {
            events,
            links: Links { pacing },
            interrupt,
            subtrees: Vec::new(),
            search: 0,
            reach: vec![Reach::default(); events.chains.len()],
            forward: VecDeque::new(),
            backward: VecDeque::new(),
            undecided: Vec::new(),
            unmet: Vec::new(),
        }
    }

    /// Demands that `earlier` is `later` or precedes it.
    pub fn require(&mut self, earlier: EventId, later: EventId) {
        let chain = &self.events.chain(later).events;
        if (chain.start..=later).contains(&earlier) || self.is_ancestor(earlier, later) {
            return;
        }
        match self.search(earlier, later) {
            Some(true) => {}
            Some(false) => self.unmet.push((earlier, later)),
            None => self.undecided.push((earlier, later)),
        }
    }

    /// The demands since the last call that do not hold, by their later event.
    pub fn unmet(&mut self) -> Result<Vec<Demand>, Interrupted> {
        let undecided = std::mem::take(&mut self.undecided);
        let mut unmet = std::mem::take(&mut self.unmet);
        unmet.extend(clocks::unmet(self.events, self.links, undecided, self.interrupt)?);
        unmet.sort_unstable_by_key(|&(earlier, later)| (later, earlier));
        unmet.dedup();
        Ok(unmet)
    }

    fn is_ancestor(&mut self, earlier: EventId, later: EventId) -> bool {
        if self.subtrees.is_empty() {
            self.number_tree();
        }
        let (first, end) = self.subtrees[earlier as usize];
        (first..end).contains(&self.subtrees[later as usize].0)
    }

    /// Any predecessor would be sound. This one is where the event's data most likely came from.
    fn parent(&self, id: EventId) -> Option<EventId> {
        let event = self.events.get(id);
        let kind = |id| self.events.get(id).kind;
        match event.kind {
            Kind::Start => None,
            // Waits between a transfer and its signal only make room on the flag.
            Kind::Signal => Some(
                (0..id)
                    .rev()
                    .find(|&id| kind(id) != Kind::Wait)
                    .filter(|&id| kind(id) == Kind::Transfer)
                    .unwrap_or(id - 1),
            ),
            _ => self.links.before(event).or_else(|| Some(id - 1)),
        }
    }

    fn number_tree(&mut self) {
        let run = &self.events.run;
        // The second number is the subtree's size, until the event's turn comes to be numbered.
        let mut subtrees = vec![(0, 1); run.len()];
        for &id in run.iter().rev() {
            let parent = self.parent(id).unwrap_or(NONE);
            subtrees[id as usize].0 = parent;
            let size = subtrees[id as usize].1;
            if let Some(parent) = subtrees.get_mut(parent as usize) {
                parent.1 += size;
            }
        }
        let mut roots = 0;
        for &id in run {
            let (parent, size) = subtrees[id as usize];
            let next = subtrees.get_mut(parent as usize).map_or(&mut roots, |parent| &mut parent.1);
            let first = std::mem::replace(next, *next + size);
            subtrees[id as usize] = (first, first + 1);
        }
        self.subtrees = subtrees;
    }

    /// Walks on from `earlier` and back from `later`, until they meet in a chain or give up.
    fn search(&mut self, earlier: EventId, later: EventId) -> Option<bool> {
        const STEPS: usize = 48;
        let events = self.events;
        let window = events.get(earlier).time..=events.get(later).time;
        self.search += 1;
        self.forward.clear();
        self.backward.clear();
        if self.enter_forward(earlier) || self.enter_backward(later) {
            return Some(true);
        }
        for _ in 0..STEPS {
            let (Some(ahead), Some(behind)) = (self.forward.pop_front(), self.backward.pop_front())
            else {
                return Some(false);
            };
            let event = events.get(ahead);
            if window.contains(&event.time) {
                if self.links.after(event).is_some_and(|wait| self.enter_forward(wait)) {
                    return Some(true);
                }
                self.forward
                    .extend(Some(ahead + 1).filter(|&next| next < events.chain(ahead).events.end));
            }
            let event = events.get(behind);
            if window.contains(&event.time) {
                if self.links.before(event).is_some_and(|signal| self.enter_backward(signal)) {
                    return Some(true);
                }
                self.backward
                    .extend((behind > events.chain(behind).events.start).then(|| behind - 1));
            }
        }
        None
    }

    fn reach(&mut self, id: EventId) -> &mut Reach {
        let reach = &mut self.reach[self.events.get(id).chain as usize];
        if reach.search != self.search {
            *reach = Reach { search: self.search, first: NONE, last: None };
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
