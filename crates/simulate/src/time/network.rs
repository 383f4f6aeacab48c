//! The clock, and the starts and ends of flows.
//!
//! Rates change only when a flow starts or ends, and only for the flows that are connected to it
//! through shared resources. All changes at one instant are applied together.
//!
//! That is exact, but takes quadratic time if many thousands of connected flows end one by one. So
//! in a large component, changes are *batched*: one that closely follows the last update of the
//! rates may be delayed, by at most [`SLACK`] of its flow's duration and of the time so far. No
//! resource exceeds its capacity meanwhile.
//!
//! Most flows never meet another. Such a *lone* flow only marks its resources, and its end is known
//! at its start. It gets a fair share like any other once a second flow starts on one of them.

use hcclang_ir::{Interrupt, Interrupted};

use super::events::EventQueue;
use super::paths::{FlowPath, Paths};
use super::sharing::{FairShares, ResourceUse};

/// Changes are batched in a component with more connected flows than this.
const BATCH_THRESHOLD: u32 = 512;

/// The fraction of a flow's duration by which batching may delay the effect of its start or end.
const SLACK: f64 = 0.002;

/// Times within this factor are one instant, so that rounding does not split a tie.
pub(super) const INSTANT: f64 = 1.0 + 1e-11;

#[derive(Clone, Copy)]
struct TimedFlow<'a> {
    path: &'a [ResourceUse],
    start: f64,
    /// What is left when it gets its first fair share.
    amount: f64,
    /// Its rate and its end if it stays lone.
    lone_rate: f64,
    lone_end: f64,
    token: u32,
    is_lone: bool,
    is_reservation: bool,
}

#[derive(Clone, Copy)]
enum FlowEvent {
    Start {
        flow: u32,
    },
    /// The event is stale unless a lone flow of this number ends at its time.
    LoneEnd {
        flow: u32,
    },
    /// The end of a resource's first flow. The event is stale if the resource has a later epoch.
    End {
        resource: u32,
        epoch: u64,
    },
}

/// The flows that have started on a resource, and have not ended.
#[derive(Clone, Copy, Default)]
struct Occupancy {
    flows: u32,
    /// The one that started last. If a flow there is lone, it is this one.
    latest: u32,
    has_lone: bool,
}

/// The end of a flow.
#[derive(Clone, Copy)]
pub(super) struct FlowEnd {
    pub time: f64,
    pub token: u32,
    /// If it met other flows: the resource that limited it last, and the seconds that it lost.
    pub contention: Option<(u32, f64)>,
}

/// The changes since rates were last computed, and when they must be applied.
#[derive(Default)]
struct Changes {
    started: Vec<u32>,
    resources: Vec<u32>,
    due: f64,
}

/// Resources, the flows on them, and the clock.
pub(super) struct FlowNetwork<'a> {
    paths: &'a Paths,
    shares: FairShares<'a>,
    occupancy: Vec<Occupancy>,
    /// For each resource: when its rates were last computed, if it was in a batched component then.
    batched_at: Vec<Option<f64>>,
    flows: Vec<TimedFlow<'a>>,
    vacant: Vec<u32>,
    events: EventQueue<FlowEvent>,
    now: f64,
    instant_ends: f64,
    /// The immediate changes, and the batched ones.
    changes: [Changes; 2],
}

impl<'a> FlowNetwork<'a> {
    pub fn new(paths: &'a Paths) -> Self {
        Self {
            paths,
            shares: FairShares::new(&paths.resources),
            occupancy: vec![Occupancy::default(); paths.resources.len()],
            batched_at: vec![None; paths.resources.len()],
            flows: Vec::new(),
            vacant: Vec::new(),
            events: EventQueue::default(),
            now: 0.0,
            instant_ends: 0.0,
            changes: Default::default(),
        }
    }

    /// Adds a flow of `amount`. `start` must not be in the past, unless a reservation of the path
    /// has lasted since then.
    #[inline]
    pub fn add(&mut self, start: f64, path: FlowPath, amount: f64, token: u32) {
        let (lone_rate, lone_end) = (path.rate, start + amount / path.rate);
        let path = self.paths.uses(path);
        self.insert(TimedFlow {
            path,
            start,
            amount,
            lone_rate,
            lone_end,
            token,
            is_lone: false,
            is_reservation: false,
        });
    }

    /// Reserves resources for a while. The reservation ends like a flow: at `end`, or just before another
    /// flow starts on one of them. It ends at its start if one of them is in use.
    pub fn reserve(&mut self, [start, end]: [f64; 2], path: FlowPath, token: u32) {
        let (path, amount, lone_rate) = (self.paths.uses(path), 0.0, 0.0);
        self.insert(TimedFlow {
            path,
            start,
            amount,
            lone_rate,
            lone_end: end,
            token,
            is_lone: false,
            is_reservation: true,
        });
    }

    #[inline]
    fn insert(&mut self, flow: TimedFlow<'a>) {
        let id = self.vacant.pop().unwrap_or(self.flows.len() as u32);
        match self.flows.get_mut(id as usize) {
            Some(vacant) => *vacant = flow,
            None => self.flows.push(flow),
        }
        self.events.push(flow.start, FlowEvent::Start { flow: id });
    }

    /// Runs until a flow ends. `None` once all have ended.
    pub fn next_end(&mut self, interrupt: &Interrupt) -> Result<Option<FlowEnd>, Interrupted> {
        loop {
            interrupt.poll()?;
            if let Some(which) = (0..2).find(|&which| self.is_due(which)) {
                self.apply_changes(which);
                continue;
            }
            let Some((time, event)) = self.events.pop() else { return Ok(None) };
            match event {
                FlowEvent::Start { flow } => {
                    self.advance(time);
                    if let Some(token) = self.start(flow) {
                        return Ok(Some(FlowEnd { time, token, contention: None }));
                    }
                }
                FlowEvent::LoneEnd { flow } => {
                    let TimedFlow { is_lone, lone_end, token, .. } = self.flows[flow as usize];
                    if is_lone && lone_end == time {
                        self.advance(time);
                        self.vacate(flow);
                        return Ok(Some(FlowEnd { time, token, contention: None }));
                    }
                }
                FlowEvent::End { resource, epoch } if epoch == self.shares.epoch(resource) => {
                    let Some((_, flow)) = self.shares.first_end(resource) else { continue };
                    self.advance(time);
                    self.shares.remove(flow);
                    self.schedule_end(resource, f64::INFINITY);
                    self.vacate(flow);
                    let TimedFlow { start, lone_end, token, .. } = self.flows[flow as usize];
                    self.note_change(flow, self.now - start);
                    let contention = Some((resource, self.now - lone_end));
                    return Ok(Some(FlowEnd { time: self.now, token, contention }));
                }
                FlowEvent::End { .. } => {}
            }
        }
    }

    #[inline]
    fn is_due(&self, which: usize) -> bool {
        let Changes { resources, due, .. } = &self.changes[which];
        !resources.is_empty()
            && self.events.next_time().is_none_or(|next| next > self.instant_ends.max(*due))
    }

    /// Starts a flow, unless a reservation must end first. Returns the token of that.
    #[inline]
    fn start(&mut self, flow: u32) -> Option<u32> {
        let TimedFlow { path, start, lone_end, token, is_reservation, .. } =
            self.flows[flow as usize];
        let is_lone = path.iter().all(|used| self.occupancy[used.at as usize].flows == 0);
        if !is_lone {
            if is_reservation {
                self.vacant.push(flow);
                return Some(token);
            }
            for used in path {
                let Occupancy { latest, has_lone, .. } = self.occupancy[used.at as usize];
                if has_lone && self.flows[latest as usize].is_reservation {
                    self.vacate(latest);
                    self.events.push(start, FlowEvent::Start { flow });
                    return Some(self.flows[latest as usize].token);
                } else if has_lone {
                    self.end_loneness(latest);
                }
            }
        }
        for used in path {
            let occupancy = &mut self.occupancy[used.at as usize];
            *occupancy = Occupancy { flows: occupancy.flows + 1, latest: flow, has_lone: is_lone };
        }
        if is_lone {
            self.flows[flow as usize].is_lone = true;
            self.events.push(lone_end, FlowEvent::LoneEnd { flow });
        } else {
            self.ask_for_share(flow);
        }
        None
    }

    fn end_loneness(&mut self, id: u32) {
        let flow = &mut self.flows[id as usize];
        flow.is_lone = false;
        if self.now > flow.start {
            flow.amount = ((flow.lone_end - self.now) * flow.lone_rate).max(0.0);
        }
        flow.path.iter().for_each(|used| self.occupancy[used.at as usize].has_lone = false);
        self.ask_for_share(id);
    }

    fn ask_for_share(&mut self, flow: u32) {
        let TimedFlow { path, amount, .. } = self.flows[flow as usize];
        let ceilings = path.iter().map(|&used| self.shares.ceiling(used));
        let duration = amount / ceilings.fold(f64::INFINITY, f64::min);
        self.note_change(flow, duration.min(self.now)).started.push(flow);
    }

    #[inline]
    fn vacate(&mut self, id: u32) {
        let flow = &mut self.flows[id as usize];
        flow.is_lone = false;
        for used in flow.path {
            let occupancy = &mut self.occupancy[used.at as usize];
            (occupancy.flows, occupancy.has_lone) = (occupancy.flows - 1, false);
        }
        self.vacant.push(id);
    }

    #[inline]
    fn advance(&mut self, time: f64) {
        self.now = self.now.max(time);
        if time > self.instant_ends {
            self.instant_ends = time * INSTANT;
        }
    }

    fn note_change(&mut self, flow: u32, duration: f64) -> &mut Changes {
        let batch_deadline = self.batch_deadline(flow, duration);
        let due = batch_deadline.map_or(self.now, |due| due.max(self.now));
        let changes = &mut self.changes[usize::from(batch_deadline.is_some())];
        changes.due = if changes.resources.is_empty() { due } else { changes.due.min(due) };
        changes.resources.extend(self.flows[flow as usize].path.iter().map(|used| used.at));
        changes
    }

    /// How long the start or end of a flow may be delayed, if it touches a batched component.
    fn batch_deadline(&self, flow: u32, duration: f64) -> Option<f64> {
        let path = self.flows[flow as usize].path.iter();
        let shared_at =
            path.filter_map(|used| self.batched_at[used.at as usize]).reduce(f64::min)?;
        Some(shared_at + SLACK * duration)
    }

    /// Recomputes the rates of all components that one list of changes has touched.
    fn apply_changes(&mut self, which: usize) {
        self.advance(self.changes[which].due);
        for id in self.changes[which].started.drain(..) {
            let TimedFlow { path, amount, .. } = self.flows[id as usize];
            self.shares.add(id, path, amount, self.now);
        }
        let before = self.shares.epochs;
        while let Some(resource) = self.changes[which].resources.pop() {
            if self.shares.epoch(resource) <= before {
                self.share(resource);
            }
        }
        if self.events.len() > 4 * self.flows.len() {
            self.events.retain(|event| match event {
                FlowEvent::Start { .. } => true,
                FlowEvent::LoneEnd { flow } => self.flows[flow as usize].is_lone,
                FlowEvent::End { resource, epoch } => epoch == self.shares.epoch(resource),
            });
        }
    }

    /// Recomputes the rates of one component. Its first end causes another update, so only the ends
    /// before that update are scheduled.
    fn share(&mut self, resource: u32) {
        let batched_at =
            (self.shares.share(resource, self.now) > BATCH_THRESHOLD).then_some(self.now);
        let mut first: Option<(f64, u32)> = None;
        for nth in 0..self.shares.reached.len() {
            let at = self.shares.reached[nth];
            self.batched_at[at as usize] = batched_at;
            let end = self.shares.first_end(at);
            first = end.filter(|end| first.is_none_or(|first| end.0 < first.0)).or(first);
        }
        let Some((end, flow)) = first else { return };
        let batch_deadline = self.batch_deadline(flow, end - self.flows[flow as usize].start);
        let horizon = batch_deadline.map_or(end, |due| due.max(end)) * INSTANT;
        for nth in 0..self.shares.reached.len() {
            self.schedule_end(self.shares.reached[nth], horizon);
        }
    }

    fn schedule_end(&mut self, resource: u32, horizon: f64) {
        if let Some((end, _)) = self.shares.first_end(resource).filter(|end| end.0 <= horizon) {
            let epoch = self.shares.epoch(resource);
            self.events.push(end, FlowEvent::End { resource, epoch });
        }
    }
}
