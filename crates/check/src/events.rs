//! A Plan as a graph of events: chains for the queues, and links from signals to waits.

use std::ops::Range;

use hcclang_ir::{
    Action, BufferId, Flag, FlagKind, Interrupt, Interrupted, Plan, Rank, Step, Transfer,
};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::tally::Site;
use crate::vocabulary::Vocabulary;

/// An index into [`Events::all`]. The events of one chain are consecutive.
pub type EventId = u32;

/// Stands for no event.
pub const NONE: EventId = EventId::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EventKind {
    /// Opens a queue. In queue 0 it is the rank's entry.
    Start,
    /// Closes a queue. In queue 0 it is the rank's exit.
    End,
    /// A transfer that blocks its queue.
    Transfer,
    /// Starts a transfer with a done flag, which runs in a chain of its own.
    Issue,
    /// Opens that chain.
    Begin,
    /// A signal, or the completion that closes such a chain.
    Signal,
    Wait,
    /// A launch, which neither moves data nor orders anything.
    Launch,
}

#[derive(Debug, Clone, Copy)]
pub struct PlanEvent {
    pub kind: EventKind,
    pub pacing: bool,
    pub chain: u32,
    /// The event in another chain that this one releases or is released by. Until the run has paired
    /// them, a signal or a wait has its flag's number here.
    pub link: u32,
    /// Its position in the run, or [`NONE`] until it has happened.
    pub time: u32,
}

/// Selects the links between chains that count: with or without those of pacing flags.
#[derive(Clone, Copy)]
pub struct LinkFilter {
    pub pacing: bool,
}

impl LinkFilter {
    /// The event that releases this one.
    pub fn before(self, event: &PlanEvent) -> Option<EventId> {
        (matches!(event.kind, EventKind::Wait | EventKind::Begin) && (self.pacing || !event.pacing))
            .then_some(event.link)
    }

    /// The event that this one releases.
    pub fn after(self, event: &PlanEvent) -> Option<EventId> {
        (matches!(event.kind, EventKind::Signal | EventKind::Issue)
            && (self.pacing || !event.pacing))
            .then_some(event.link)
    }
}

/// A queue, or one transfer that runs beside its queue.
#[derive(Debug, Clone)]
pub struct Chain {
    pub rank: Rank,
    pub queue: u32,
    pub events: Range<EventId>,
}

/// A step and its position.
#[derive(Debug, Clone, Copy)]
pub struct LocatedStep<'a> {
    pub rank: Rank,
    pub queue: usize,
    pub index: usize,
    pub step: &'a Step,
}

pub struct Events<'a> {
    pub plan: &'a Plan,
    pub vocabulary: Option<&'a dyn Vocabulary>,
    /// As in [`RecordedPlan`](crate::RecordedPlan).
    pub zeros: &'a [(Rank, BufferId)],
    pub all: Vec<PlanEvent>,
    /// The queues, rank by rank, then the transfers with done flags.
    pub chains: Vec<Chain>,
    /// The events in the order of one run.
    pub run: Vec<EventId>,
    pub flags: usize,
    first_chains: Vec<u32>,
}

impl<'a> Events<'a> {
    pub fn new(plan: &'a Plan, interrupt: &Interrupt) -> Result<Self, Interrupted> {
        Self::with_pairs(plan, |from, to| (from, to), interrupt)
    }

    /// Pairs of a sender and a receiver share their flags if `pair` gives the same for them.
    pub fn with_pairs(
        plan: &'a Plan,
        pair: impl Fn(Rank, Rank) -> (Rank, Rank),
        interrupt: &Interrupt,
    ) -> Result<Self, Interrupted> {
        let size =
            plan.ranks.iter().flat_map(|part| &part.queues).map(|steps| steps.len() + 2).sum();
        let (mut all, mut chains, mut first_chains) =
            (Vec::with_capacity(size), Vec::new(), Vec::new());
        let mut numbers = FlagNumbers::default();
        let mut issues = Vec::new();
        let event = |kind, chain: usize, link| PlanEvent {
            kind,
            pacing: false,
            chain: chain as u32,
            link,
            time: NONE,
        };
        for (rank, part) in (0..).zip(&plan.ranks) {
            first_chains.push(chains.len() as u32);
            for (queue, steps) in (0..).zip(&part.queues) {
                let (chain, first) = (chains.len(), all.len() as EventId);
                all.push(event(EventKind::Start, chain, NONE));
                for step in steps {
                    interrupt.poll()?;
                    let flagged = |kind, flag: Flag, number| PlanEvent {
                        pacing: flag.kind == FlagKind::Pacing,
                        ..event(kind, chain, number)
                    };
                    let next = match step.action {
                        Action::Signal(flag) => {
                            let (from, to) = pair(rank, flag.peer);
                            flagged(EventKind::Signal, flag, numbers.of(from, to, flag))
                        }
                        Action::Wait(flag) => {
                            let (from, to) = pair(flag.peer, rank);
                            flagged(EventKind::Wait, flag, numbers.of(from, to, flag))
                        }
                        Action::Launch => event(EventKind::Launch, chain, NONE),
                        Action::Transfer(ref transfer) => match transfer.done {
                            None => event(EventKind::Transfer, chain, NONE),
                            Some(index) => {
                                let done = numbers.of(
                                    rank,
                                    rank,
                                    Flag { peer: rank, kind: FlagKind::Plain, index },
                                );
                                issues.push((all.len() as EventId, rank, queue, done));
                                event(EventKind::Issue, chain, NONE)
                            }
                        },
                    };
                    all.push(next);
                }
                all.push(event(EventKind::End, chain, NONE));
                chains.push(Chain { rank, queue, events: first..all.len() as EventId });
            }
        }
        for (issue, rank, queue, done) in issues {
            let begin = all.len() as EventId;
            all[issue as usize].link = begin;
            all.extend([
                event(EventKind::Begin, chains.len(), issue),
                event(EventKind::Signal, chains.len(), done),
            ]);
            chains.push(Chain { rank, queue, events: begin..begin + 2 });
        }
        Ok(Self {
            plan,
            vocabulary: None,
            zeros: &[],
            run: Vec::with_capacity(all.len()),
            all,
            chains,
            flags: numbers.count as usize,
            first_chains,
        })
    }

    pub fn get(&self, id: EventId) -> &PlanEvent {
        &self.all[id as usize]
    }

    pub fn chain(&self, id: EventId) -> &Chain {
        &self.chains[self.get(id).chain as usize]
    }

    pub fn rank(&self, id: EventId) -> Rank {
        self.chain(id).rank
    }

    /// The event of a step.
    pub fn at(&self, rank: Rank, queue: u32, index: u32) -> EventId {
        self.chains[(self.first_chains[rank as usize] + queue) as usize].events.start + 1 + index
    }

    pub fn entry(&self, rank: Rank) -> EventId {
        self.chains[self.first_chains[rank as usize] as usize].events.start
    }

    pub fn exit(&self, rank: Rank) -> EventId {
        self.chains[self.first_chains[rank as usize] as usize].events.end - 1
    }

    pub fn has_pacing(&self) -> bool {
        self.all.iter().any(|event| event.pacing)
    }

    /// The event by which a transfer is complete.
    pub fn completion(&self, transfer: EventId) -> EventId {
        let event = self.get(transfer);
        if event.kind == EventKind::Issue { event.link + 1 } else { transfer }
    }

    /// The event in a queue that stands for this one: itself, unless it runs beside its queue.
    pub fn in_queue(&self, id: EventId) -> EventId {
        let first = self.get(self.chain(id).events.start);
        if first.kind == EventKind::Begin { first.link } else { id }
    }

    /// The step of any event but the start or end of a queue.
    pub fn step(&self, id: EventId) -> Option<LocatedStep<'a>> {
        let id = self.in_queue(id);
        let Chain { rank, queue, ref events } = *self.chain(id);
        let index = (id - events.start).checked_sub(1)? as usize;
        let step: &Step = self.plan.ranks[rank as usize].queues[queue as usize].get(index)?;
        Some(LocatedStep { rank, queue: queue as usize, index, step })
    }

    pub fn transfer(&self, id: EventId) -> Option<&'a Transfer> {
        match &self.step(id)?.step.action {
            Action::Transfer(transfer) => Some(transfer),
            _ => None,
        }
    }

    pub fn site(&self, id: EventId) -> Site<'a> {
        Site::of(self.step(id).map(|located| located.step))
    }
}

/// Numbers the flags densely, in the order in which they are met.
#[derive(Default)]
struct FlagNumbers {
    count: u32,
    /// Flags that are met in the order of their indices, as most are, need no table of their own.
    rows: FxHashMap<(Rank, Rank, FlagKind), SmallVec<[u32; 4]>>,
    scattered: FxHashMap<(Rank, Rank, FlagKind, u32), u32>,
}

impl FlagNumbers {
    fn of(&mut self, from: Rank, to: Rank, Flag { kind, index, .. }: Flag) -> u32 {
        let row = self.rows.entry((from, to, kind)).or_default();
        if let Some(&number) = row.get(index as usize) {
            return number;
        }
        let fresh = self.count;
        let number = if index as usize == row.len() {
            row.push(self.scattered.remove(&(from, to, kind, index)).unwrap_or(fresh));
            row[index as usize]
        } else {
            *self.scattered.entry((from, to, kind, index)).or_insert(fresh)
        };
        self.count += u32::from(number == fresh);
        number
    }
}
