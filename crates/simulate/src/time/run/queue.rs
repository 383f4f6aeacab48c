//! One run of one queue: what its steps are and cost. The event loop and the trace both ask it.

use hcclang_ir::{Action, Flag, Rank, Shift, Step, Symmetry};
use hcclang_topology::Costs;

use crate::engine::takes_two_loops;
use crate::time::attribution::StepPart;
use crate::time::phases::{TransferModel, ramp};
use crate::time::script::{Op, RankScript, Script, Shape, SignalWay};
use crate::time::setup::{PlacedLeg, Seat};
use crate::time::{Breakdown, SpanKind, TimelineSpan};

#[derive(Clone, Copy)]
pub(in crate::time) struct QueueRun<'a> {
    pub ops: &'a [Op],
    pub script: &'a Script<'a>,
    pub own: &'a RankScript<'a>,
    pub seat: &'a Seat<'a>,
    /// Those of its copy of the Plan.
    pub legs: &'a [PlacedLeg],
    /// The bytes of each piece, if they are tabulated.
    pub bytes: &'a [u64],
    /// Every run of every step in a workload has a number. This is that of its first.
    pub first_step: u64,
    pub item: u32,
    pub member: u32,
    /// Which of the rank's queues it is.
    pub nth: u32,
    /// Which of the call's rounds it runs. Those of one launch run side by side.
    pub round: u32,
}

/// A sender, a receiver and their layer. A queue's transfers in one lane go one after another.
pub(in crate::time) type Lane = ((Rank, Rank), u8);

/// How a transfer went.
#[derive(Clone, Copy)]
pub(in crate::time) struct TransferEnd {
    pub time: f64,
    pub spent: Breakdown,
    /// Whether its data had to wait for the reduction of what had arrived. For a pass on a vector
    /// core, whether the core limited it.
    pub is_held: bool,
}

impl<'a> QueueRun<'a> {
    pub fn step(&self, op: u32) -> &'a Step {
        &self.own.queues[self.nth as usize].steps[op as usize]
    }

    #[inline]
    pub fn step_number(&self, op: u32) -> u64 {
        self.first_step + u64::from(op)
    }

    pub fn copy(&self) -> u32 {
        self.round % self.script.sizes.copies
    }

    /// The shape and the bytes of a transfer, unless the op is none or is empty.
    #[inline]
    pub fn transfer(&self, op: u32) -> Option<(u32, u64)> {
        let Op::Transfer { shape, piece, .. } = self.ops[op as usize] else { return None };
        let bytes = self.bytes.get(piece as usize).copied().unwrap_or_else(|| {
            let (piece, at) = (self.own.pieces[piece as usize], (self.own.rank, self.nth, op));
            self.script.sizes.bytes(self.round, self.seat.shift, piece, at)
        });
        (bytes > 0).then_some((shape, bytes))
    }

    #[inline]
    pub fn shape(&self, shape: u32) -> &'a Shape<'a> {
        &self.own.shapes[shape as usize]
    }

    /// `None` for a transfer with several routes.
    pub fn lane(&self, shape: &Shape) -> Option<Lane> {
        Some((shape.ends?, self.legs[shape.legs.start as usize].layer))
    }

    /// The seconds of a launch, and those in which a kernel starts the blocks of its earlier copies.
    pub fn launch_seconds(&self, costs: &Costs) -> (f64, f64) {
        let earlier = f64::from(self.copy()) * (self.own.queues.len() - 1) as f64;
        self.script
            .cores
            .map_or((costs.task, 0.0), |it| (it.costs.launch, earlier * it.costs.block))
    }

    /// The seconds in which a stream starts one block.
    pub fn block_seconds(&self) -> f64 {
        self.script.cores.map_or(0.0, |cores| cores.costs.block)
    }

    /// The least time of a wait that looks at a flag in memory.
    pub fn poll_seconds(&self) -> f64 {
        self.script.cores.map_or(0.0, |cores| cores.costs.step)
    }

    /// The seconds from the end of a transfer to the arrival of its done flag.
    pub fn done_latency(&self) -> f64 {
        let way = if self.script.cores.is_some() { SignalWay::DIRECT } else { SignalWay::LOCAL };
        self.seat.ways[way as usize].latency.unwrap_or(0.0)
    }

    /// A transfer up to the moment at which it has been issued. It is not on the vector cores.
    #[inline]
    pub fn issue(&self, shape: &Shape, bytes: u64, start: f64, costs: &Costs) -> TransferEnd {
        let mut spent = Breakdown::of_launch(self.script.queueing.task);
        spent.latency = costs.step;
        if takes_two_loops(self.script.plan, shape.model.transfer, bytes) {
            spent.latency += costs.step + costs.memory_latency;
        }
        TransferEnd { time: start + spent.launch + spent.latency, spent, is_held: false }
    }

    /// The seconds before a flow over links moves at full speed.
    #[inline]
    pub fn lead_time(leg: &PlacedLeg, bytes: u64, is_streamed: bool, costs: &Costs) -> f64 {
        if is_streamed { 0.0 } else { leg.latency + ramp(costs, leg.bandwidth, bytes) }
    }

    /// A [simple](Shape::is_simple) transfer whose flows meet no others. If it is *streamed*, it
    /// directly follows another on its route, which hides the latency of its first stage.
    #[inline]
    pub fn run_alone(
        &self,
        shape: &Shape,
        bytes: u64,
        start: f64,
        mut is_streamed: bool,
        costs: &Costs,
    ) -> TransferEnd {
        let TransferEnd { mut time, mut spent, mut is_held } =
            self.issue(shape, bytes, start, costs);
        let duration = |leg: &PlacedLeg| bytes as f64 * leg.amount / leg.path.rate;
        for stage in self.own.stages_of(shape) {
            let (mut lead, mut moving) = (if is_streamed { 0.0 } else { stage.latency }, 0.0);
            if !stage.moves.is_empty() {
                let leg = &self.legs[stage.moves.start as usize];
                (lead, moving) = (Self::lead_time(leg, bytes, is_streamed, costs), duration(leg));
            }
            if let Some(work) = stage.work {
                let working = duration(&self.legs[work as usize]);
                is_held |= stage.is_on_wire && working >= moving;
                moving = moving.max(working);
            }
            let since = time + lead;
            (time, is_streamed) = (since + moving, false);
            spent.latency += lead;
            *if stage.is_on_wire { &mut spent.wire } else { &mut spent.local } += time - since;
        }
        TransferEnd { time, spent, is_held }
    }

    /// Describes a step of the rank to which a shift of the cluster takes its own.
    pub fn span(
        &self,
        (op, part, bytes): (u32, StepPart, u64),
        [start, end]: [f64; 2],
        (ranks, shift): (&Symmetry, Shift),
    ) -> TimelineSpan {
        let (step, rank) = (self.step(op), self.own.rank);
        let other = |flag: &Flag| Some(flag.peer).filter(|&peer| peer != rank);
        let (kind, peer) = match &step.action {
            _ if part == StepPart::Issue => (SpanKind::Launch, None),
            Action::Transfer(_) if bytes == 0 => (SpanKind::Signal, None),
            Action::Transfer(transfer) => {
                let model = TransferModel { rank, transfer };
                (model.kind(), model.peer())
            }
            Action::Signal(flag) => (SpanKind::Signal, other(flag)),
            Action::Wait(flag) if part == StepPart::Poll => (SpanKind::Signal, other(flag)),
            Action::Wait(flag) => (SpanKind::Wait, other(flag)),
            Action::Launch => (SpanKind::Launch, None),
        };
        // On the vector cores, queue 0 is the stream and block n is n + 1.
        let blocks = self.own.queues.len() as u32 - 1;
        TimelineSpan {
            item: self.item,
            rank: ranks.apply(shift, self.seat.rank),
            queue: if self.nth == 0 { 0 } else { self.copy() * blocks + self.nth },
            start,
            end,
            kind,
            peer: peer.map(|peer| ranks.apply(shift, self.seat.cluster_rank(self.script, peer))),
            bytes,
            source: step.source.clone(),
        }
    }
}
