//! A discrete-event simulation of a Plan's queues.
//!
//! Only flows affect each other's duration. So each queue keeps its own clock and runs ahead
//! through signals, waits and empty transfers, until it needs a flag that is not set or the end of
//! a flow.

mod passes;

use std::collections::hash_map::Entry;

use hcclang_ir::{Action, Binding, Flag, FlagKind, Interrupt, Plan, Rank, Round, Step, Transfer};
use hcclang_topology::{QueueingCosts, Route, Sensitivity, Topology};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::attribution::{Attribution, StepPart, StepRun};
use super::cores::CoreModel;
use super::network::FlowNetwork;
use super::phases::{TransferModel, TransferPhase, ramp};
use super::sharing::ResourceUse;
use super::{Breakdown, CriticalPath, PredictError, SpanKind, TimelineSpan};
use crate::engine::{SignalLayers, queueing_costs, takes_two_loops};

/// Set in the token of a flow that is work in a rank's memory.
const IN_MEMORY: u32 = 1 << 31;

type CausalChain<'a> = super::chain::CausalChain<StepRun<'a>>;

struct QueueClock<'a> {
    /// The ends and the layer of its last transfer. `None` if the queue has had to wait since.
    streaming: Option<(Rank, Rank, Option<u8>)>,
    rank: Rank,
    /// Its index among the rank's queues. On the vector cores, 0 is the stream and block n is n + 1.
    index: u32,
    /// Which copy of the Plan it runs, if a kernel runs several side by side.
    copy: u32,
    /// Whether it has launched a kernel, and has not waited since. Its signals then start blocks.
    is_launching: bool,
    steps: &'a [Step],
    next: usize,
    chain: CausalChain<'a>,
}

struct RankProgress<'a> {
    queues: std::ops::Range<u32>,
    round: usize,
    /// How many of its queues and transfers have not ended in this round.
    running: usize,
    /// How many tasks it has run, in all rounds. An empty transfer is none.
    tasks: u64,
    /// The chain of the one that ended last.
    chain: CausalChain<'a>,
}

/// A signal that no wait has consumed yet.
struct PendingSignal<'a> {
    sent: CausalChain<'a>,
    by: StepRun<'a>,
    latency: f64,
    /// The least time that its wait takes.
    poll: f64,
}

/// A signal or a wait that has reached a flag, and needs its counterpart.
enum FlagArrival<'a> {
    Signal(PendingSignal<'a>),
    Waiter(u32),
}

/// A transfer in progress.
struct ActiveTransfer<'a> {
    /// Whether it directly follows another transfer on its route, which hides the latency of its
    /// first phase.
    streamed: bool,
    step_run: StepRun<'a>,
    model: TransferModel<'a>,
    /// When its queue reached it, or when it could start.
    start: f64,
    /// The chain before it. On a core, it includes the passes that have ended.
    began: CausalChain<'a>,
    spent: Breakdown,
    /// How many of [`TransferPhase::ALL`] have started, or how many passes have ended.
    phases_started: usize,
    /// When the current phase's last flow started, and how many of its flows have not ended.
    since: f64,
    flows: u32,
    /// Its place in its lane, until its first phase has ended.
    lane_slot: Option<LaneSlot>,
}

impl<'a> ActiveTransfer<'a> {
    fn new(step_run: StepRun<'a>, model: TransferModel<'a>, began: CausalChain<'a>) -> Self {
        Self {
            streamed: false,
            step_run,
            model,
            start: began.time,
            since: began.time,
            began,
            spent: Breakdown::default(),
            phases_started: 0,
            flows: 0,
            lane_slot: None,
        }
    }
}

/// A queue, a sender and a receiver, and their layer. Transfers in one lane go one after another.
type LaneKey = (u32, (Rank, Rank), u8);

/// A transfer's place in its lane.
struct LaneSlot {
    lane: LaneKey,
    /// The next transfer's token, and when it could move its first byte if the lane were free.
    follower: Option<(u32, f64)>,
}

/// When the ranks start.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Entries {
    /// Some may be late.
    AsGiven,
    Together,
}

/// The result of a simulation, which starts after the call's launch. On the vector cores, it is that of
/// the kernel's first launch, which is among its steps.
#[derive(Clone)]
pub(super) struct SimulationResult {
    pub time: f64,
    pub critical_path: CriticalPath,
    /// For each link that stands for a pool: the bytes of the whole pool.
    pub pool_bytes: Vec<f64>,
    pub timeline: Vec<TimelineSpan>,
    /// The seconds of the critical path's steps for each figure.
    pub seconds: Sensitivity,
    /// The most tasks of one rank.
    pub tasks: u64,
}

struct EventLoop<'a> {
    plan: &'a Plan,
    topology: &'a Topology,
    interrupt: &'a Interrupt,
    signal_layers: SignalLayers,
    queueing: QueueingCosts,
    cores: Option<CoreModel>,
    /// How many copies of the Plan run side by side: the [`Binding::lanes`] of a kernel.
    copies: usize,
    /// For each round, one for each copy.
    rounds: Vec<Round<'a>>,
    ranks: Vec<RankProgress<'a>>,
    queues: Vec<QueueClock<'a>>,
    runnable: Vec<u32>,
    /// For each receiver, copy and flag: the unmatched arrivals, either all signals or all waits. A
    /// proved Plan never has two pending signals at the same time, but a queue that runs ahead may
    /// post its next signal early.
    flags: FxHashMap<(Rank, u32, Flag), SmallVec<[FlagArrival<'a>; 1]>>,
    /// The links, then each rank's memory, whose work is counted in seconds. On the vector cores it is
    /// counted in bytes, and each queue's core follows.
    network: FlowNetwork,
    active: Vec<Option<ActiveTransfer<'a>>>,
    vacant: Vec<u32>,
    /// The token of the last transfer in each lane that is busy.
    lanes: FxHashMap<LaneKey, u32>,
    pool_bytes: Vec<f64>,
    timeline: Option<Vec<TimelineSpan>>,
}

pub(super) fn run<'a>(
    binding: &'a Binding<'a>,
    topology: &'a Topology,
    cores: Option<CoreModel>,
    entries: Entries,
    timeline: bool,
    interrupt: &'a Interrupt,
) -> Result<SimulationResult, PredictError> {
    let copies = binding.lanes() as usize;
    let rounds = Vec::from_iter(binding.rounds().take(cores.map_or(usize::MAX, |_| copies)));
    let (mut ranks, mut queues) = (Vec::new(), Vec::new());
    for (rank, part) in (0..).zip(&binding.plan().ranks) {
        let first = queues.len() as u32;
        let entry = if entries == Entries::AsGiven { topology.entry_time(rank) } else { 0.0 };
        let entered = CausalChain::starting_at(entry);
        let blocks = part.queues.len().saturating_sub(1) as u32;
        let each =
            (0..copies as u32).flat_map(|copy| (0..).zip(&part.queues).map(move |it| (copy, it)));
        for (copy, (index, steps)) in each {
            queues.push(QueueClock {
                rank,
                index: if index == 0 { 0 } else { copy * blocks + index },
                copy,
                is_launching: false,
                steps,
                next: 0,
                chain: entered.clone(),
                streaming: None,
            });
        }
        let (running, chain) = (copies * part.queues.len(), entered);
        ranks.push(RankProgress {
            queues: first..queues.len() as u32,
            round: 0,
            running,
            tasks: 0,
            chain,
        });
    }
    let bandwidths = topology.capacities().iter().copied();
    let memory = cores.map_or(1.0, |_| topology.costs().copy.min(topology.costs().reduce));
    let each_core = queues.iter().filter_map(|_| Some(cores?.core_capacity()));
    let capacities = bandwidths.chain(ranks.iter().map(|_| memory)).chain(each_core);
    let mut network = FlowNetwork::new(&Vec::from_iter(capacities));
    let links = 0..topology.links().len() as u32;
    network.congest(
        links.filter(|&link| topology.is_clos_delivery(link)),
        topology.costs().congestion,
    );
    let mut run = EventLoop {
        plan: binding.plan(),
        topology,
        interrupt,
        signal_layers: SignalLayers::of(binding.plan()),
        queueing: queueing_costs(binding.plan(), topology.costs()),
        cores,
        copies,
        rounds,
        runnable: (0..queues.len() as u32).rev().collect(),
        network,
        ranks,
        queues,
        flags: FxHashMap::default(),
        active: Vec::new(),
        vacant: Vec::new(),
        lanes: FxHashMap::default(),
        pool_bytes: vec![0.0; topology.links().len()],
        timeline: timeline.then(Vec::new),
    };
    loop {
        while let Some(queue) = run.runnable.pop() {
            run.resume(queue)?;
        }
        match run.network.next_end(interrupt)? {
            Some((time, token)) => match cores {
                Some(cores) => run.end_pass(cores, token, time)?,
                None => run.end_flow(token & !IN_MEMORY, token & IN_MEMORY != 0, time)?,
            },
            None => return run.into_result(),
        }
    }
}

impl<'a> EventLoop<'a> {
    /// Runs a queue until it blocks or ends.
    fn resume(&mut self, id: u32) -> Result<(), PredictError> {
        loop {
            self.interrupt.poll()?;
            let queue = &mut self.queues[id as usize];
            let (rank, steps) = (queue.rank, queue.steps);
            let Some(step) = steps.get(queue.next) else {
                let chain = queue.chain.clone();
                self.retire(rank, chain);
                return Ok(());
            };
            queue.next += 1;
            let step_run = StepRun { queue: id, step, bytes: 0, part: StepPart::Whole };
            if matches!(step.action, Action::Signal(_) | Action::Wait(_)) {
                self.ranks[rank as usize].tasks += 1;
                if self.queueing.task > 0.0 {
                    let spent = Breakdown { launch: self.queueing.task, ..Breakdown::default() };
                    let issue = StepRun { part: StepPart::Issue, ..step_run };
                    queue.chain = queue.chain.then(issue, queue.chain.time + spent.launch, spent);
                }
            }
            let continues = match step.action {
                Action::Transfer(ref transfer) => self.issue(step_run, transfer)?,
                Action::Signal(flag) => {
                    if let Some(cores) =
                        self.cores.filter(|_| queue.is_launching && flag.peer == rank)
                    {
                        self.start_blocks(cores, step_run, 1.0);
                    }
                    let sent = self.queues[id as usize].chain.clone();
                    self.signal(rank, flag, step_run, sent)?;
                    true
                }
                Action::Wait(flag) => {
                    queue.is_launching = false;
                    let key = (rank, queue.copy, flag);
                    self.match_at_flag(key, FlagArrival::Waiter(id)).is_some()
                }
                Action::Launch => {
                    // The blocks of the earlier copies start first.
                    let earlier = self.plan.ranks[rank as usize].queues.len() - 1;
                    let earlier = f64::from(queue.copy) * earlier as f64;
                    let launch =
                        self.cores.map_or(self.topology.costs().task, |it| it.costs.launch);
                    let start = queue.chain.time;
                    let spent = Breakdown { launch, ..Breakdown::default() };
                    queue.chain = queue.chain.then(step_run, start + launch, spent);
                    (queue.streaming, queue.is_launching) = (None, true);
                    match self.cores.filter(|_| earlier > 0.0) {
                        Some(cores) => self.start_blocks(cores, step_run, earlier),
                        None => self.record(step_run, start, start + launch),
                    }
                    true
                }
            };
            if !continues {
                return Ok(());
            }
        }
    }

    /// Records the end of a queue or a transfer. After a rank's last one, its next round begins.
    fn retire(&mut self, rank: Rank, chain: CausalChain<'a>) {
        let progress = &mut self.ranks[rank as usize];
        if chain.time > progress.chain.time {
            progress.chain = chain;
        }
        progress.running -= 1;
        if progress.running == 0 && (progress.round + 1) * self.copies < self.rounds.len() {
            (progress.round, progress.running) = (progress.round + 1, progress.queues.len());
            for id in progress.queues.clone().rev() {
                let queue = &mut self.queues[id as usize];
                (queue.next, queue.chain, queue.streaming) = (0, progress.chain.clone(), None);
                self.runnable.push(id);
            }
        }
    }

    fn signal(
        &mut self,
        rank: Rank,
        flag: Flag,
        by: StepRun<'a>,
        sent: CausalChain<'a>,
    ) -> Result<(), PredictError> {
        let latency = if flag.peer == rank {
            self.topology.costs().flag
        } else {
            let layer = self.signal_layers.layer(rank, flag);
            let route = self.topology.route(rank, flag.peer, layer);
            route.map_err(|cause| PredictError::no_path(rank, flag.peer, &cause, by.step))?.latency
        };
        let queue = &self.queues[by.queue as usize];
        let is_stored = matches!(by.step.action, Action::Signal(_)) && !queue.is_launching;
        let (latency, poll) = match self.cores {
            Some(cores) if flag.peer != rank => (cores.flag_latency(latency), cores.costs.step),
            Some(cores) if is_stored => (cores.flag_latency(0.0), cores.costs.step),
            // The start of a block needs no flag in memory, and neither does the end of a transfer.
            Some(_) => (0.0, 0.0),
            None => (latency, 0.0),
        };
        let key = (flag.peer, queue.copy, Flag { peer: rank, ..flag });
        let woken =
            self.match_at_flag(key, FlagArrival::Signal(PendingSignal { sent, by, latency, poll }));
        self.runnable.extend(woken);
        Ok(())
    }

    /// Posts a signal or a wait at a flag. If its counterpart is there, returns the queue whose
    /// wait is over.
    fn match_at_flag(&mut self, key: (Rank, u32, Flag), arrival: FlagArrival<'a>) -> Option<u32> {
        let mut present = match self.flags.entry(key) {
            Entry::Occupied(present) => present,
            Entry::Vacant(flag) => {
                flag.insert(smallvec![arrival]);
                return None;
            }
        };
        let is_waiter = |arrival: &FlagArrival| matches!(arrival, FlagArrival::Waiter(_));
        if is_waiter(&present.get()[0]) == is_waiter(&arrival) {
            present.get_mut().push(arrival);
            return None;
        }
        let other = present.get_mut().remove(0);
        if present.get().is_empty() {
            present.remove();
        }
        let ((FlagArrival::Signal(signal), FlagArrival::Waiter(id))
        | (FlagArrival::Waiter(id), FlagArrival::Signal(signal))) = (arrival, other)
        else {
            return None;
        };
        let queue = &mut self.queues[id as usize];
        // No flag in memory tells the stream of the end of a block, or of its arrival at a meeting of all blocks.
        let is_end = self.cores.is_some() && queue.index == 0 && key.2.peer == key.0;
        let (latency, poll) = if is_end { (0.0, 0.0) } else { (signal.latency, signal.poll) };
        let (start, end) = (queue.chain.time, signal.sent.time + latency);
        let step = &queue.steps[queue.next - 1];
        let wait = StepRun { queue: id, step, bytes: 0, part: StepPart::Whole };
        if end > start + poll {
            queue.streaming = None;
            queue.chain = signal.sent.delayed(signal.by, latency);
            self.record(wait, start, end);
        } else if poll > 0.0 {
            queue.chain = queue.chain.delayed(StepRun { part: StepPart::Poll, ..wait }, poll);
            self.record(wait, start, start + poll);
        }
        Some(id)
    }

    /// Starts a transfer, and returns whether its queue continues without waiting for it.
    fn issue(
        &mut self,
        step_run: StepRun<'a>,
        transfer: &'a Transfer,
    ) -> Result<bool, PredictError> {
        let queue = &mut self.queues[step_run.queue as usize];
        let (rank, began) = (queue.rank, queue.chain.clone());
        let progress = &mut self.ranks[rank as usize];
        let round = self.rounds[progress.round * self.copies + queue.copy as usize];
        let range = round.range(transfer.piece, transfer.dst, 0);
        let bytes = (range.end - range.start).saturating_mul(transfer.piece.blocks.into());
        if bytes == 0 || transfer.sources[..] == [transfer.dst] {
            if let Some(index) = transfer.done {
                self.signal(rank, done_flag(rank, index), step_run, began)?;
            }
            return Ok(true);
        }
        let (step_run, costs) = (StepRun { bytes, ..step_run }, self.topology.costs());
        if let Some(cores) = self.cores {
            self.issue_on_core(cores, step_run, transfer)?;
            return Ok(transfer.done.is_some());
        }
        let second_loop = takes_two_loops(self.plan, transfer, bytes)
            .then_some(costs.step + costs.memory_latency);
        let latency = costs.step + second_loop.unwrap_or(0.0);
        progress.tasks += 1;
        let spent = Breakdown { launch: self.queueing.task, latency, ..Breakdown::default() };
        let since = began.time + spent.launch + latency;
        let model = TransferModel { rank, transfer };
        let ends = model.ends();
        let stream = ends.filter(|(from, to)| from != to && transfer.done.is_none());
        let stream = stream.map(|(from, to)| (from, to, transfer.layer));
        let streamed =
            std::mem::replace(&mut queue.streaming, stream) == stream && stream.is_some();
        if transfer.done.is_some() {
            progress.running += 1;
            queue.chain = began.then(step_run, since, spent);
        }
        let token = self.new_token();
        let mut active = ActiveTransfer {
            streamed,
            spent,
            since,
            ..ActiveTransfer::new(step_run, model, began)
        };
        if let Some(ends) = ends.filter(|_| transfer.done.is_some() || !self.lanes.is_empty()) {
            let route = self.route(ends, &active)?;
            let lane = (step_run.queue, ends, if ends.0 == ends.1 { 0 } else { route.layer });
            active.lane_slot = Some(LaneSlot { lane, follower: None });
            let ahead = self.lanes.insert(lane, token);
            if let Some(ahead) =
                ahead.and_then(|it| self.active[it as usize].as_mut()?.lane_slot.as_mut())
            {
                let latency = model.latency(
                    TransferPhase::first(rank, ends),
                    route.latency,
                    self.topology.costs(),
                );
                ahead.follower = Some((token, since + latency));
                self.active[token as usize] = Some(active);
                return Ok(transfer.done.is_some());
            }
        }
        self.proceed(token, active, since)?;
        Ok(transfer.done.is_some())
    }

    fn new_token(&mut self) -> u32 {
        self.vacant.pop().unwrap_or_else(|| {
            self.active.push(None);
            self.active.len() as u32 - 1
        })
    }

    fn route(
        &self,
        (from, to): (Rank, Rank),
        active: &ActiveTransfer,
    ) -> Result<Route, PredictError> {
        let route = self.topology.route(from, to, active.model.transfer.layer);
        route.map_err(|cause| PredictError::no_path(from, to, &cause, active.step_run.step))
    }

    /// Starts a transfer's next phase, or completes the transfer.
    fn proceed(
        &mut self,
        token: u32,
        mut active: ActiveTransfer<'a>,
        mut now: f64,
    ) -> Result<(), PredictError> {
        let (step_run, model, costs) = (active.step_run, active.model, self.topology.costs());
        for &phase in &TransferPhase::ALL[active.phases_started..] {
            active.phases_started += 1;
            let streamed = active.streamed;
            let latency = |route| if streamed { 0.0 } else { model.latency(phase, route, costs) };
            let mut longest = latency(0.0);
            for hop in model.hops(phase) {
                let route = self.route(hop, &active)?;
                for (link, share) in route.loads() {
                    self.pool_bytes[link] += share * step_run.bytes as f64;
                }
                let ramp = if streamed { 0.0 } else { ramp(self.topology, &route, step_run.bytes) };
                let delay = latency(route.latency) + ramp;
                let path = route.loads().map(|(link, share)| ResourceUse::new(link as u32, share));
                self.network.add(now + delay, path.collect(), step_run.bytes as f64, token);
                (longest, active.flows) = (longest.max(delay), active.flows + 1);
            }
            now += longest;
            active.spent.latency += longest;
            if let Some((rank, byte_time)) = model.work(phase, costs) {
                let memory = ResourceUse::new(self.topology.links().len() as u32 + rank, 1.0);
                self.network.add(
                    now,
                    smallvec![memory],
                    step_run.bytes as f64 * byte_time,
                    token | IN_MEMORY,
                );
                active.flows += 1;
            }
            if active.flows > 0 {
                (active.since, active.streamed) = (now, false);
                self.active[token as usize] = Some(active);
                return Ok(());
            }
        }
        let chain = active.began.then(step_run, now, active.spent);
        self.complete(token, &active, chain)
    }

    /// Ends a transfer, whose own steps are the last of `chain`.
    fn complete(
        &mut self,
        token: u32,
        &ActiveTransfer { step_run, model, start, .. }: &ActiveTransfer<'a>,
        chain: CausalChain<'a>,
    ) -> Result<(), PredictError> {
        self.vacant.push(token);
        self.record(step_run, start, chain.time);
        if let Some(index) = model.transfer.done {
            let by = StepRun { bytes: 0, ..step_run };
            self.signal(model.rank, done_flag(model.rank, index), by, chain.clone())?;
            self.retire(model.rank, chain);
        } else {
            self.queues[step_run.queue as usize].chain = chain;
            self.runnable.push(step_run.queue);
        }
        Ok(())
    }

    fn end_flow(&mut self, token: u32, is_in_memory: bool, now: f64) -> Result<(), PredictError> {
        let phase_is_over = |active: &mut ActiveTransfer| {
            active.flows -= 1;
            active.flows == 0
        };
        let Some(mut active) = self.active[token as usize].take_if(phase_is_over) else {
            return Ok(());
        };
        let Breakdown { wire, local, .. } = &mut active.spent;
        let is_on_wire = TransferPhase::ALL[active.phases_started - 1].is_on_wire();
        *if is_on_wire { wire } else { local } += now - active.since;
        if is_on_wire && is_in_memory {
            active.step_run.part = StepPart::HeldByMemory;
        }
        match active.lane_slot.take() {
            Some(LaneSlot { follower: Some(follower), .. }) => {
                self.release(follower, &active, now)?
            }
            Some(LaneSlot { lane, .. }) => _ = self.lanes.remove(&lane),
            None => {}
        }
        self.proceed(token, active, now)
    }

    /// Starts a transfer that has waited in its lane for the one `ahead`.
    fn release(
        &mut self,
        (token, ready): (u32, f64),
        ahead: &ActiveTransfer<'a>,
        now: f64,
    ) -> Result<(), PredictError> {
        let Some(mut active) = self.active[token as usize].take() else { return Ok(()) };
        if now > ready {
            active.began = ahead.began.then(ahead.step_run, now, ahead.spent);
            (active.streamed, active.spent, active.since) = (true, Breakdown::default(), now);
            active.start = now;
        }
        let since = active.since;
        self.proceed(token, active, since)
    }

    fn record(&mut self, step_run: StepRun, start: f64, end: f64) {
        if let Some(timeline) = &mut self.timeline {
            timeline.push(span(&self.queues, step_run, start, end));
        }
    }

    fn into_result(self) -> Result<SimulationResult, PredictError> {
        if let Some(rank) = self.ranks.iter().position(|progress| progress.running > 0) {
            return Err(PredictError::Refused(format!(
                "rank {rank} waits for ever, so the Plan has no time; check it to see why"
            )));
        }
        let chains = self.ranks.iter().map(|progress| &progress.chain);
        let start = CausalChain::starting_at(0.0);
        let last =
            chains.fold(&start, |last, next| if next.time > last.time { next } else { last });
        let (topology, signal_layers) = (self.topology, &self.signal_layers);
        let mut attribution = Attribution {
            seconds: Sensitivity::default(),
            topology,
            signal_layers,
            cores: self.cores,
        };
        for (step_run, spent) in last.steps() {
            attribution.add(self.queues[step_run.queue as usize].rank, step_run, spent);
        }
        let mut timeline = self.timeline.unwrap_or_default();
        timeline.sort_by_key(TimelineSpan::sort_key);
        Ok(SimulationResult {
            time: last.time,
            critical_path: last
                .path(|step_run, start, end| span(&self.queues, step_run, start, end)),
            pool_bytes: self.pool_bytes,
            timeline,
            seconds: attribution.seconds,
            tasks: self.ranks.iter().map(|progress| progress.tasks).max().unwrap_or(0),
        })
    }
}

fn done_flag(rank: Rank, index: u32) -> Flag {
    Flag { peer: rank, kind: FlagKind::Plain, index }
}

fn span(queues: &[QueueClock], step_run: StepRun, start: f64, end: f64) -> TimelineSpan {
    let QueueClock { rank, index: queue, .. } = queues[step_run.queue as usize];
    let other = |flag: &Flag| Some(flag.peer).filter(|&peer| peer != rank);
    let (kind, peer) = match &step_run.step.action {
        _ if step_run.part == StepPart::Issue => (SpanKind::Launch, None),
        Action::Transfer(_) if step_run.bytes == 0 => (SpanKind::Signal, None),
        Action::Transfer(transfer) => {
            let model = TransferModel { rank, transfer };
            (model.kind(), model.peer())
        }
        Action::Signal(flag) => (SpanKind::Signal, other(flag)),
        Action::Wait(flag) if step_run.part == StepPart::Poll => (SpanKind::Signal, other(flag)),
        Action::Wait(flag) => (SpanKind::Wait, other(flag)),
        Action::Launch => (SpanKind::Launch, None),
    };
    TimelineSpan {
        rank,
        queue,
        start,
        end,
        kind,
        peer,
        bytes: step_run.bytes,
        source: step_run.step.source.clone(),
    }
}
