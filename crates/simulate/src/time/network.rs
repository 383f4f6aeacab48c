//! Flows that share resources at max-min fair rates.
//!
//! Rates change only when a flow starts or ends, and only among the flows that are connected to it
//! through shared resources. All changes of one instant are settled together.
//!
//! That is exact, and quadratic when thousands of connected flows end one by one. So in a *crowd*,
//! a change that closely follows the last sharing may wait for others, for at most [`SLACK`] of
//! its flow's duration. No resource is ever overbooked, so the error is as if that flow were so
//! much longer.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::take;

use hcclang_ir::{Interrupt, Interrupted};
use smallvec::SmallVec;

/// Connected flows past this number are a crowd.
const CROWD: usize = 128;

/// The share of a flow's duration for which a crowd may ignore its start or its end.
const SLACK: f64 = 0.0025;

/// Times within this factor are one instant, so that rounding does not split a tie.
const INSTANT: f64 = 1.0 + 1e-11;

/// The resources that a flow uses.
pub(super) type Path = SmallVec<[u32; 4]>;

#[derive(Default)]
struct Resource {
    capacity: f64,
    /// May still name flows that have ended since the last sharing.
    flows: Vec<u32>,
    /// The sharing that last reached it, and when that was.
    sharing: u64,
    shared_at: f64,
    crowded: bool,
    /// The capacity that is not given out, and the flows that have yet to get theirs.
    spare: f64,
    unrated: u32,
    /// The highest rate on it.
    top: f64,
}

/// What a sharing reads and writes of a flow, in one cache line.
#[repr(align(64))]
struct Flow {
    path: Path,
    /// What is left to move at time `since`.
    left: f64,
    since: f64,
    rate: f64,
    sharing: u64,
    rated: bool,
    ended: bool,
}

/// The rest of a flow.
#[derive(Clone, Copy)]
struct Ticket {
    token: u32,
    start: f64,
}

/// A flow's start (with `sharing` 0), or its end at the rate that this sharing gave it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Event {
    /// The bits of a number that is not negative, which sort as it does.
    time: u64,
    flow: u32,
    sharing: u64,
}

/// The flows that have started or ended since their resources were shared out.
#[derive(Default)]
struct Changes {
    flows: Vec<u32>,
    due: f64,
}

/// Resources, the flows on them, and the clock.
#[derive(Default)]
pub(super) struct Network {
    resources: Vec<Resource>,
    flows: Vec<Flow>,
    tickets: Vec<Ticket>,
    vacant: Vec<u32>,
    events: BinaryHeap<Reverse<Event>>,
    now: f64,
    instant_ends: f64,
    sharings: u64,
    /// Outside crowds, and in them.
    changes: [Changes; 2],
    /// Kept between sharings for their memory.
    reached: Vec<u32>,
    ends: Vec<(f64, u32)>,
    shares: BinaryHeap<Reverse<(u64, u32)>>,
}

impl Network {
    /// Capacities are positive and finite.
    pub fn new(capacities: impl IntoIterator<Item = f64>) -> Self {
        let resource = |capacity| Resource { capacity, ..Resource::default() };
        Self { resources: capacities.into_iter().map(resource).collect(), ..Self::default() }
    }

    /// Has `amount` start to move over a path that is not empty. `start` is not in the past.
    pub fn add(&mut self, start: f64, path: Path, amount: f64, token: u32) {
        let (rated, ended) = (false, false);
        let flow = Flow { path, left: amount, since: start, rate: 0.0, sharing: 0, rated, ended };
        let ticket = Ticket { token, start };
        let id = self.vacant.pop().unwrap_or(self.flows.len() as u32);
        if id as usize == self.flows.len() {
            self.flows.push(flow);
            self.tickets.push(ticket);
        } else {
            (self.flows[id as usize], self.tickets[id as usize]) = (flow, ticket);
        }
        self.events.push(Reverse(Event { time: start.abs().to_bits(), flow: id, sharing: 0 }));
    }

    /// Runs until a flow ends, and returns the time and its token; `None` once all have ended.
    pub fn next_end(&mut self, interrupt: &Interrupt) -> Result<Option<(f64, u32)>, Interrupted> {
        loop {
            interrupt.poll()?;
            let next = self.events.peek().map(|event| f64::from_bits(event.0.time));
            let is_due = |changes: &Changes| {
                !changes.flows.is_empty()
                    && next.is_none_or(|next| next > self.instant_ends.max(changes.due))
            };
            if let Some(which) = self.changes.iter().position(is_due) {
                self.settle(which);
                continue;
            }
            let Some(Reverse(event)) = self.events.pop() else { return Ok(None) };
            let flow = &mut self.flows[event.flow as usize];
            if flow.sharing != event.sharing {
                continue;
            }
            flow.ended = event.sharing != 0;
            self.advance(f64::from_bits(event.time));
            self.note_change(event.flow);
            if event.sharing != 0 {
                return Ok(Some((self.now, self.tickets[event.flow as usize].token)));
            }
        }
    }

    fn advance(&mut self, time: f64) {
        self.now = self.now.max(time);
        if time > self.instant_ends {
            self.instant_ends = time * INSTANT;
        }
    }

    fn note_change(&mut self, id: u32) {
        let (crowded, due) = match self.grace(id) {
            Some(due) => (true, due),
            None => (false, self.now),
        };
        let changes = &mut self.changes[usize::from(crowded)];
        changes.due = if changes.flows.is_empty() { due } else { changes.due.min(due) };
        changes.flows.push(id);
    }

    /// Until when the start or end of a flow may be ignored, if it touches a crowd.
    fn grace(&self, id: u32) -> Option<f64> {
        let flow = &self.flows[id as usize];
        let path = flow.path.iter().map(|&resource| &self.resources[resource as usize]);
        let crowded = path.filter(|resource| resource.crowded);
        let shared_at = crowded.clone().map(|resource| resource.shared_at).reduce(f64::min)?;
        let duration = if flow.ended {
            self.now - self.tickets[id as usize].start
        } else {
            flow.left / crowded.map(|at| at.spare + at.top).fold(f64::INFINITY, f64::min)
        };
        Some(self.now.max(shared_at + SLACK * duration))
    }

    /// Shares out afresh whatever one list of changes has touched.
    fn settle(&mut self, which: usize) {
        self.advance(self.changes[which].due);
        let mut changed = take(&mut self.changes[which].flows);
        for &id in &changed {
            let flow = &self.flows[id as usize];
            if flow.ended {
                self.vacant.push(id);
            } else {
                flow.path.iter().for_each(|&at| self.resources[at as usize].flows.push(id));
            }
        }
        let before = self.sharings;
        for &id in &changed {
            for nth in 0..self.flows[id as usize].path.len() {
                let resource = self.flows[id as usize].path[nth];
                if self.resources[resource as usize].sharing <= before {
                    self.reach_from(resource);
                    self.fill();
                    self.schedule_ends();
                }
            }
        }
        changed.clear();
        self.changes[which].flows = changed;
        if self.events.len() > 4 * self.flows.len() {
            self.events
                .retain(|event| self.flows[event.0.flow as usize].sharing == event.0.sharing);
        }
    }

    /// Begins a sharing: finds the resources that flows connect to this one.
    fn reach_from(&mut self, first: u32) {
        self.sharings += 1;
        let sharing = self.sharings;
        self.resources[first as usize].sharing = sharing;
        self.reached.clear();
        self.reached.push(first);
        let mut done = 0;
        while let Some(&at) = self.reached.get(done) {
            done += 1;
            let mut flows = take(&mut self.resources[at as usize].flows);
            flows.retain(|&id| {
                let flow = &mut self.flows[id as usize];
                if !flow.ended && flow.sharing != sharing {
                    (flow.sharing, flow.rated) = (sharing, false);
                    for &other in &flow.path {
                        let seen = &mut self.resources[other as usize].sharing;
                        if *seen != sharing {
                            *seen = sharing;
                            self.reached.push(other);
                        }
                    }
                }
                !flow.ended
            });
            let resource = &mut self.resources[at as usize];
            (resource.spare, resource.unrated) = (resource.capacity, flows.len() as u32);
            (resource.flows, resource.shared_at) = (flows, self.now);
        }
    }

    /// Progressive filling: the resource with the least fair share fixes its flows at that rate.
    fn fill(&mut self) {
        let share = |resource: &Resource| resource.spare / f64::from(resource.unrated);
        let used = self.reached.iter().filter(|&&at| self.resources[at as usize].unrated > 0);
        self.shares
            .extend(used.map(|&at| Reverse((share(&self.resources[at as usize]).to_bits(), at))));
        self.ends.clear();
        while let Some(Reverse((listed, at))) = self.shares.pop() {
            let resource = &mut self.resources[at as usize];
            if resource.unrated == 0 {
                continue;
            }
            // Shares only grow, so one that is out of date is listed too early, never too late.
            let rate = share(resource).max(f64::from_bits(listed));
            if self.shares.peek().is_some_and(|next| next.0.0 < rate.to_bits()) {
                self.shares.push(Reverse((rate.to_bits(), at)));
                continue;
            }
            let (flows, pace) = (take(&mut resource.flows), rate.recip());
            for &id in &flows {
                let flow = &mut self.flows[id as usize];
                if flow.rated {
                    continue;
                }
                flow.left = (flow.left - flow.rate * (self.now - flow.since)).max(0.0);
                (flow.rated, flow.rate, flow.since) = (true, rate, self.now);
                self.ends.push((self.now + flow.left * pace, id));
                for &other in &flow.path {
                    let other = &mut self.resources[other as usize];
                    (other.spare, other.top) = (other.spare - rate, rate);
                    other.unrated -= 1;
                }
            }
            self.resources[at as usize].flows = flows;
        }
    }

    /// The first end brings on another sharing, so only the ends before that one become events.
    fn schedule_ends(&mut self) {
        let crowded = self.ends.len() > CROWD;
        self.reached.iter().for_each(|&at| self.resources[at as usize].crowded = crowded);
        let earlier = |a: (f64, u32), b: (f64, u32)| if b.0 < a.0 { b } else { a };
        let Some((first, id)) = self.ends.iter().copied().reduce(earlier) else { return };
        let slack = if crowded { SLACK * (first - self.tickets[id as usize].start) } else { 0.0 };
        let horizon = first.max(self.now + slack) * INSTANT;
        for &(end, flow) in self.ends.iter().filter(|(end, _)| *end <= horizon) {
            self.events.push(Reverse(Event { time: end.to_bits(), flow, sharing: self.sharings }));
        }
    }
}
