//! A discrete-event simulation of a workload's queues.
//!
//! Only flows affect each other's duration. So each queue keeps its own clock and runs ahead
//! through signals, waits and the transfers that can meet no other, until it needs a signal that has
//! not been sent or the end of a flow.

mod journal;
mod members;
mod queue;
mod trains;
mod transfers;

use hcclang_ir::{Interrupt, Rank};
use hcclang_topology::{Costs, NoPath};
use rustc_hash::FxHashMap;

use super::lists::{List, ListPool};
use super::network::{FlowNetwork, INSTANT};
use super::script::{NO_CHANNEL, Op};
use super::setup::Setup;
use super::{PredictError, WorkloadError};
pub(super) use journal::{Journal, Record, Recorded};
pub(super) use members::{Member, Members};
use queue::Lane;
pub(super) use queue::{QueueRun, TransferEnd};
use transfers::ActiveTransfer;

/// When the ranks start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entries {
    /// Some may be late.
    AsGiven,
    Together,
}

#[derive(Clone, Copy)]
pub(super) struct RunOptions<'o> {
    /// For each item: the seconds from a rank's entry to its first step or, in a compute phase, its end.
    pub delays: &'o [f64],
    pub entries: Entries,
    /// Each call ends after so many launches.
    pub most_launches: u32,
    pub timeline: bool,
}

/// A step that the timeline shows.
pub(super) struct TimedStep {
    pub member: u32,
    pub round: u32,
    pub queue: u32,
    pub op: u32,
    pub bytes: u64,
    pub times: [f64; 2],
}

/// What a run leaves behind.
pub(super) struct Outcome<'a> {
    pub members: Members<'a>,
    pub journal: Journal,
    /// For each member and shape: the bytes of all its transfers.
    pub bytes: Vec<f64>,
    /// By item and resource: the seconds that flows lost there to other flows.
    pub lost: FxHashMap<(u32, u32), f64>,
    pub timeline: Vec<TimedStep>,
}

struct QueueClock<'a> {
    run: QueueRun<'a>,
    time: f64,
    next: u32,
    /// Where the channels of its item and its copy start.
    channels: u32,
    /// That of its member.
    first_shape: usize,
    /// How many transfers it has issued that its member has not counted yet.
    tasks: u64,
    /// The first op at which a train may start, and the end of its last reservation.
    next_train: u32,
    alone_until: f64,
    /// The ends and the layer of its last transfer. `None` if the queue has had to wait since.
    streaming: Option<(Rank, Rank, Option<u8>)>,
}

#[derive(Clone, Copy)]
struct Channel {
    /// When the signals arrive that no wait has consumed yet.
    arrivals: List,
    waiter: Option<u32>,
}

struct EventLoop<'a> {
    setup: &'a Setup<'a>,
    costs: &'a Costs,
    delays: Vec<f64>,
    /// For each item: those that wait for it.
    followers: Vec<Vec<usize>>,
    members: Members<'a>,
    entering: Vec<u32>,
    queues: Vec<QueueClock<'a>>,
    vacant_queues: Vec<u32>,
    runnable: Vec<u32>,
    channels: Vec<Channel>,
    arrivals: ListPool<f64>,
    network: FlowNetwork<'a>,
    /// By token.
    active: Vec<ActiveTransfer>,
    vacant_tokens: Vec<u32>,
    /// The token of the last transfer in each lane of a queue that is busy.
    lanes: FxHashMap<(u32, Lane), u32>,
    journal: Journal,
    bytes: Vec<f64>,
    lost: FxHashMap<(u32, u32), f64>,
    timeline: Option<Vec<TimedStep>>,
}

/// Runs a workload to its end. The same arguments always give the same outcome.
pub(super) fn run<'a>(
    setup: &'a Setup<'a>,
    options: RunOptions,
    recorded: Recorded,
    interrupt: &Interrupt,
) -> Result<Outcome<'a>, WorkloadError> {
    let members = Members::new(setup, &options);
    let mut followers = vec![Vec::new(); setup.items.len()];
    for (index, item) in setup.items.iter().enumerate() {
        item.after.iter().for_each(|&earlier| followers[earlier].push(index));
    }
    let mut run = EventLoop {
        setup,
        costs: setup.topology.costs(),
        delays: options.delays.to_vec(),
        followers,
        entering: members.roots(),
        queues: Vec::new(),
        vacant_queues: Vec::new(),
        runnable: Vec::new(),
        channels: vec![Channel { arrivals: List::EMPTY, waiter: None }; members.channels as usize],
        arrivals: ListPool::default(),
        network: FlowNetwork::new(&setup.resources.paths),
        active: Vec::new(),
        vacant_tokens: Vec::new(),
        lanes: FxHashMap::default(),
        journal: Journal::new(members.steps, recorded),
        bytes: vec![0.0; members.shapes],
        lost: FxHashMap::default(),
        timeline: options.timeline.then(Vec::new),
        members,
    };
    loop {
        interrupt.poll()?;
        if let Some(member) = run.entering.pop() {
            run.enter(member);
        } else if let Some(queue) = run.runnable.pop() {
            run.resume(queue).map_err(|error| *error)?;
        } else if let Some(end) = run.network.next_end(interrupt)? {
            run.end_flow(end);
        } else {
            return run.into_outcome();
        }
    }
}

/// The error is boxed, to keep the result of each step small.
type StepResult<T> = Result<T, Box<WorkloadError>>;

impl<'a> EventLoop<'a> {
    /// Runs a queue until it blocks or ends.
    fn resume(&mut self, id: u32) -> StepResult<()> {
        let QueueClock { ref run, mut time, mut next, channels, .. } = self.queues[id as usize];
        let QueueRun { ops, script, seat, first_step, .. } = *run;
        let task = script.queueing.task;
        while let Some(&op) = ops.get(next as usize) {
            match op {
                Op::Signal { way, channel, starts_block } => {
                    time += task;
                    if starts_block {
                        time += self.queues[id as usize].run.block_seconds();
                    }
                    let placed = seat.ways[way as usize];
                    let Some(latency) = placed.latency else {
                        return Err(self.no_way(id, next, way));
                    };
                    self.signal(channels + placed.first_channel, channel, time + latency);
                }
                Op::Wait { channel: NO_CHANNEL, .. } => return Ok(()),
                Op::Wait { channel, polls, .. } => {
                    let channel =
                        &mut self.channels[(channels + seat.first_channel + channel) as usize];
                    let queue = &mut self.queues[id as usize];
                    let Some(arrival) = self.arrivals.pop(&mut channel.arrivals) else {
                        (channel.waiter, queue.time, queue.next) = (Some(id), time, next);
                        return Ok(());
                    };
                    let start = time + task;
                    time = if polls { start + queue.run.poll_seconds() } else { start };
                    let blocks = arrival > time * INSTANT;
                    if blocks {
                        (time, queue.streaming) = (arrival, None);
                        self.journal.mark(first_step + u64::from(next));
                    }
                    if self.timeline.is_some() && time > start {
                        self.show(id, next, 0, [start, time]);
                    }
                }
                Op::Transfer { done, .. } => match self.issue(id, next, done, time)? {
                    Some(later) => time = later,
                    None => return Ok(()),
                },
                Op::Launch => time = self.launch(id, next, time),
            }
            next += 1;
        }
        self.retire(id, None, time);
        Ok(())
    }

    /// Posts a signal on one of the channels from `first` on.
    #[inline]
    fn signal(&mut self, first: u32, channel: u32, arrival: f64) {
        if channel != NO_CHANNEL {
            let channel = &mut self.channels[(first + channel) as usize];
            self.arrivals.push(&mut channel.arrivals, arrival);
            if let Some(waiter) = channel.waiter.take() {
                self.runnable.push(waiter);
            }
        }
    }

    /// Returns when the queue goes on.
    fn launch(&mut self, id: u32, op: u32, start: f64) -> f64 {
        let queue = &mut self.queues[id as usize];
        let (launch, earlier_blocks) = queue.run.launch_seconds(self.costs);
        queue.streaming = None;
        if queue.run.copy() == 0 {
            self.show(id, op, 0, [start, start + launch]);
        }
        start + launch + earlier_blocks
    }

    #[inline]
    fn show(&mut self, id: u32, op: u32, bytes: u64, times: [f64; 2]) {
        if let Some(timeline) = &mut self.timeline {
            let QueueRun { member, round, nth: queue, .. } = self.queues[id as usize].run;
            timeline.push(TimedStep { member, round, queue, op, bytes, times });
        }
    }

    #[cold]
    fn no_way(&self, id: u32, op: u32, way: u32) -> Box<WorkloadError> {
        let run = &self.queues[id as usize].run;
        let way = run.own.ways[way as usize];
        self.no_path(
            run,
            op,
            (run.seat.rank, run.seat.cluster_rank(run.script, way.peer)),
            way.layer,
        )
    }

    fn no_path(
        &self,
        run: &QueueRun,
        op: u32,
        (from, to): (Rank, Rank),
        layer: Option<u8>,
    ) -> Box<WorkloadError> {
        let cause = NoPath { topology: self.setup.topology.name().to_owned(), from, to, layer };
        Box::new(PredictError::no_path(&cause, run.step(op)).in_item(run.item as usize))
    }

    fn into_outcome(self) -> Result<Outcome<'a>, WorkloadError> {
        let Self { members, journal, bytes, lost, timeline, .. } = self;
        if let Some(Member { item, seat, .. }) = members.all.iter().find(|it| it.running > 0) {
            let rank = seat.rank;
            let cause =
                format!("rank {rank} waits for ever, so the Plan has no time; check it to see why");
            return Err(PredictError::Refused(cause).in_item(*item as usize));
        }
        Ok(Outcome { members, journal, bytes, lost, timeline: timeline.unwrap_or_default() })
    }
}
