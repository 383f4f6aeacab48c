//! Traces the critical path of a run, from the marks and the records in its journal.
//!
//! The path is first followed back from the member that ended last. Its times are then computed
//! forwards, by the same sums as in the run.

use std::ops::Range;

use hcclang_ir::{Rank, Shift};
use hcclang_topology::{LinkId, Sensitivity};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::attribution::{Attribution, StepPart, StepRun};
use super::run::{Member, Outcome, QueueRun, Record, TransferEnd};
use super::script::{Leg, Op};
use super::setup::Setup;
use super::{Breakdown, CriticalPath, CriticalStep, SpanKind, TimelineSpan};

/// How the path takes a step.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Passage {
    /// As far as the step holds up its queue.
    Through,
    /// A transfer, to its end.
    Whole,
    /// A transfer, until the next in its lane may start.
    FirstStage,
    /// The travel of a signal or a done flag.
    Flight,
}

#[derive(Clone, Copy)]
enum Visit {
    /// A member's launch, or its compute phase.
    Entry,
    Step {
        round: u32,
        queue: u32,
        op: u32,
        passage: Passage,
    },
}

#[derive(Clone, Copy)]
struct Waypoint {
    member: u32,
    /// Takes the member's rank to the one that the path is on.
    shift: Shift,
    visit: Visit,
}

/// The critical path without its times, from its end to its start.
pub(super) struct Trail(Vec<Waypoint>);

struct Tracer<'t, 'a> {
    setup: &'t Setup<'a>,
    outcome: &'t Outcome<'a>,
    waypoints: Vec<Waypoint>,
    shift: Shift,
}

impl Trail {
    pub fn new(setup: &Setup, outcome: &Outcome) -> Self {
        let members = &outcome.members.all;
        let last =
            (0..members.len()).reduce(|a, b| if members[b].end > members[a].end { b } else { a });
        let mut tracer = Tracer { setup, outcome, waypoints: Vec::new(), shift: Shift::NONE };
        let mut next = last.map(|last| (last as u32, members[last].round_ends.len()));
        while let Some((member, launches)) = next {
            next = tracer.follow_launch(member, launches);
        }
        Self(tracer.waypoints)
    }

    /// The numbers of its transfers, which may have left records.
    pub fn steps(&self, outcome: &Outcome) -> FxHashSet<u64> {
        let transfer = |&Waypoint { member, visit, .. }: &Waypoint| match visit {
            Visit::Step { round, queue, op, passage: Passage::Whole | Passage::FirstStage } => {
                Some(outcome.members.queue(member, round, queue)?.step_number(op))
            }
            _ => None,
        };
        self.0.iter().filter_map(transfer).collect()
    }

    /// The path, and for each item on it the seconds of its steps by figure.
    pub fn timed(&self, setup: &Setup, outcome: &Outcome, delays: &[f64]) -> TimedPath {
        let (wanted, mut records) = (self.steps(outcome), FxHashMap::<_, SmallVec<_>>::default());
        for record in outcome.journal.records.iter().filter(|it| wanted.contains(&it.step)) {
            records.entry(record.step).or_default().push(record);
        }
        let time = self.0.last().map_or(0.0, |it| outcome.members.all[it.member as usize].start);
        let mut replay = Replay { setup, outcome, records, time, path: TimedPath::default() };
        replay.path.critical_path.summary.launch = time;
        for &Waypoint { member, shift, visit } in self.0.iter().rev() {
            match visit {
                Visit::Entry => replay.enter(&outcome.members.all[member as usize], shift, delays),
                Visit::Step { round, queue, op, passage } => {
                    let Some(run) = outcome.members.queue(member, round, queue) else { continue };
                    replay.take(&OnPath { run, op, shift }, passage);
                }
            }
        }
        replay.path
    }
}

impl<'a> Tracer<'_, 'a> {
    /// Follows the path back from the end of so many of a member's launches, to the start of a launch
    /// or of the member. Returns where it goes on.
    fn follow_launch(&mut self, index: u32, launches: usize) -> Option<(u32, usize)> {
        let members = &self.outcome.members;
        let member = &members.all[index as usize];
        let Some(launch) = launches.checked_sub(1) else {
            self.waypoints.push(Waypoint { member: index, shift: self.shift, visit: Visit::Entry });
            return member.cause.map(|cause| (cause, members.all[cause as usize].round_ends.len()));
        };
        let Some(end) = member.round_ends[launch] else { return Some((index, launch)) };
        let mut run = members.queue(index, end.round, end.queue)?;
        // The path has come to the start of this op.
        let mut reached =
            end.transfer.map_or(run.ops.len() as u32, |op| self.follow_transfer(&run, op));
        while let Some(op) = reached.checked_sub(1) {
            (run, reached) = match run.ops[op as usize] {
                Op::Wait { channel, sent_by, .. } if self.is_marked(&run, op) => {
                    let sender = self.sender(&run, channel)?;
                    self.visit(&sender, sent_by, Passage::Flight);
                    match sender.ops[sent_by as usize] {
                        Op::Transfer { .. } => (sender, self.follow_transfer(&sender, sent_by)),
                        _ => (sender, sent_by + 1),
                    }
                }
                Op::Transfer { shape, .. } if run.shape(shape).blocks_queue => {
                    (run, self.follow_transfer(&run, op))
                }
                _ => {
                    self.visit(&run, op, Passage::Through);
                    (run, op)
                }
            };
        }
        Some((run.member, launch))
    }

    /// Follows a transfer back, and those that it waited for in its lane. Returns the first of them.
    fn follow_transfer(&mut self, run: &QueueRun, mut op: u32) -> u32 {
        if run.transfer(op).is_some() {
            self.visit(run, op, Passage::Whole);
        }
        while let Some(ahead) = self.ahead_in_lane(run, op) {
            self.visit(run, ahead, Passage::FirstStage);
            op = ahead;
        }
        op
    }

    fn ahead_in_lane(&self, run: &QueueRun, op: u32) -> Option<u32> {
        let shape_of = |op| Some(run.shape(run.transfer(op)?.0));
        let lane = run.lane(shape_of(op).filter(|_| self.is_marked(run, op))?);
        let ahead =
            (0..op).rev().find(|&op| shape_of(op).is_some_and(|it| run.lane(it) == lane))?;
        shape_of(ahead).is_some_and(|shape| !shape.blocks_queue).then_some(ahead)
    }

    /// The queue that signals on a channel. The path moves to its rank.
    fn sender(&mut self, run: &QueueRun, channel: u32) -> Option<QueueRun<'a>> {
        let ((rank, queue), ranks) =
            (run.own.senders[channel as usize], &self.setup.orbits().ranks);
        let (orbit, shift) = ranks.locate(run.seat.cluster_rank(run.script, rank));
        self.shift = ranks.compose(shift, self.shift);
        let members = &self.outcome.members;
        members.queue(members.find(self.setup, run.item as usize, orbit)?, run.round, queue)
    }

    fn is_marked(&self, run: &QueueRun, op: u32) -> bool {
        self.outcome.journal.is_marked(run.step_number(op))
    }

    fn visit(&mut self, run: &QueueRun, op: u32, passage: Passage) {
        let visit = Visit::Step { round: run.round, queue: run.nth, op, passage };
        self.waypoints.push(Waypoint { member: run.member, shift: self.shift, visit });
    }
}

#[derive(Default)]
pub(super) struct TimedPath {
    pub critical_path: CriticalPath,
    /// The items that it passes, in order, each with the seconds of its steps for each figure.
    pub seconds: Vec<(usize, Sensitivity)>,
}

/// The span of a member's launch or compute phase.
pub(super) fn entry_span(member: &Member, rank: Rank, delay: f64) -> TimelineSpan {
    TimelineSpan {
        item: member.item,
        rank,
        queue: 0,
        start: member.start,
        end: member.start + delay,
        kind: if member.script.is_some() { SpanKind::Launch } else { SpanKind::Compute },
        peer: None,
        bytes: 0,
        source: None,
    }
}

struct OnPath<'a> {
    run: QueueRun<'a>,
    op: u32,
    shift: Shift,
}

struct Replay<'t, 'a> {
    setup: &'t Setup<'a>,
    outcome: &'t Outcome<'a>,
    records: FxHashMap<u64, SmallVec<[&'t Record; 2]>>,
    time: f64,
    path: TimedPath,
}

impl Replay<'_, '_> {
    fn enter(&mut self, member: &Member, shift: Shift, delays: &[f64]) {
        self.path.seconds.push((member.item as usize, Sensitivity::default()));
        let delay = delays[member.item as usize];
        if delay > 0.0 {
            let span =
                entry_span(member, self.setup.orbits().ranks.apply(shift, member.seat.rank), delay);
            let spent = match member.script {
                Some(_) => Breakdown::of_launch(delay),
                None => Breakdown { compute: delay, ..Breakdown::default() },
            };
            self.push(CriticalStep {
                span: TimelineSpan { start: self.time, ..span },
                spent,
                link: None,
            });
        }
    }

    fn take(&mut self, at: &OnPath, passage: Passage) {
        let (run, costs) = (&at.run, self.setup.topology.costs());
        let task = run.script.queueing.task;
        match (run.ops[at.op as usize], passage) {
            (Op::Signal { way, .. }, Passage::Flight) => {
                let latency = run.seat.ways[way as usize].latency.unwrap_or(0.0);
                self.spend(at, StepPart::Whole, Breakdown::of_latency(latency));
            }
            (_, Passage::Flight) => {
                self.spend(at, StepPart::Whole, Breakdown::of_latency(run.done_latency()))
            }
            (Op::Signal { starts_block, .. }, _) => {
                self.occupy(at, task);
                self.occupy(at, if starts_block { run.block_seconds() } else { 0.0 });
            }
            (Op::Wait { polls, .. }, _) => {
                self.occupy(at, task);
                if polls && run.poll_seconds() > 0.0 {
                    self.spend(at, StepPart::Poll, Breakdown::of_latency(run.poll_seconds()));
                }
            }
            (Op::Launch, _) => {
                let (launch, earlier_blocks) = run.launch_seconds(costs);
                self.spend(at, StepPart::Whole, Breakdown::of_launch(launch));
                self.occupy(at, earlier_blocks);
            }
            (Op::Transfer { .. }, _) => self.transfer(at, passage),
        }
    }

    fn transfer(&mut self, at: &OnPath, passage: Passage) {
        let (run, costs) = (&at.run, self.setup.topology.costs());
        let Some((shape, bytes)) = run.transfer(at.op) else { return };
        let (shape, step) = (run.shape(shape), run.step_number(at.op));
        let mut records = self.records.get(&step).cloned().unwrap_or_default();
        records.retain(|record| record.is_first_stage == (passage == Passage::FirstStage));
        if run.script.cores.is_some() {
            for (leg, record) in
                shape.legs.clone().zip(records).filter(|_| passage != Passage::Through)
            {
                let Leg::Core { pass, is_first } = run.own.legs[leg as usize] else { continue };
                let part = StepPart::Pass { pass, is_first, is_core_bound: record.end.is_held };
                self.add(
                    at,
                    (part, bytes),
                    record.end,
                    self.link(at, leg..leg + 1, record.end, record.limit),
                );
            }
            return;
        }
        let (end, limit) = match records.first() {
            _ if passage == Passage::Through => (run.issue(shape, bytes, self.time, costs), None),
            Some(record) => (record.end, record.limit),
            None => {
                let is_streamed = self.outcome.journal.is_marked(step);
                (run.run_alone(shape, bytes, self.time, is_streamed, costs), None)
            }
        };
        let part = if end.is_held { StepPart::HeldByMemory } else { StepPart::Whole };
        self.add(at, (part, bytes), end, self.link(at, shape.legs.clone(), end, limit));
    }

    /// The link of these legs that limited a transfer. `limit` is its resource if it met other flows.
    fn link(
        &self,
        at: &OnPath,
        legs: Range<u32>,
        end: TransferEnd,
        limit: Option<u32>,
    ) -> Option<LinkId> {
        if end.is_held || end.spent.wire == 0.0 {
            return None;
        }
        let (run, resources) = (&at.run, &self.setup.resources);
        let mut legs =
            legs.filter(|&leg| !matches!(run.own.legs[leg as usize], Leg::Memory { .. }));
        let paths = legs.clone().map(|leg| run.legs[leg as usize].path);
        let slowest = || resources.paths.narrowest(paths.min_by(|a, b| a.rate.total_cmp(&b.rate))?);
        let (limit, ranks) = (limit.or_else(slowest)?, &resources.orbits.ranks);
        let Op::Transfer { shape, .. } = run.ops[at.op as usize] else { return None };
        legs.find_map(|leg| {
            let (from, to) = run.seat.ends(run.script, run.own.legs[leg as usize]);
            let [from, to] = [from, to].map(|rank| ranks.apply(at.shift, rank));
            let route =
                self.setup.topology.route(from, to, run.shape(shape).model.transfer.layer).ok()?;
            route.links.iter().copied().find(|&link| resources.of_link(link) == Some(limit))
        })
    }

    /// Adds the time for which a step occupies its queue, if there is any.
    fn occupy(&mut self, at: &OnPath, seconds: f64) {
        if seconds > 0.0 {
            self.spend(at, StepPart::Issue, Breakdown::of_launch(seconds));
        }
    }

    /// Adds a step that moves no data.
    fn spend(&mut self, at: &OnPath, part: StepPart, spent: Breakdown) {
        let end =
            TransferEnd { time: self.time + spent.launch + spent.latency, spent, is_held: false };
        self.add(at, (part, 0), end, None);
    }

    fn add(
        &mut self,
        at: &OnPath,
        (part, bytes): (StepPart, u64),
        end: TransferEnd,
        link: Option<LinkId>,
    ) {
        let (OnPath { run, op, shift }, setup) = (at, self.setup);
        let signal_layer = match run.ops[*op as usize] {
            Op::Signal { way, .. } => run.own.ways[way as usize].layer,
            _ => None,
        };
        if let Some((_, seconds)) = self.path.seconds.last_mut() {
            let cluster_rank = &|rank| run.seat.cluster_rank(run.script, rank);
            let mut attribution = Attribution {
                seconds,
                topology: setup.topology,
                cluster_rank,
                cores: run.script.cores,
            };
            attribution.add(
                run.own.rank,
                StepRun { step: run.step(*op), bytes, part, signal_layer },
                &end.spent,
            );
        }
        let span =
            run.span((*op, part, bytes), [self.time, end.time], (&setup.orbits().ranks, *shift));
        self.push(CriticalStep { span, spent: end.spent, link });
    }

    fn push(&mut self, step: CriticalStep) {
        self.time = step.span.end;
        self.path.critical_path.summary.add(&step.spent, 1.0);
        self.path.critical_path.steps.push(step);
    }
}
