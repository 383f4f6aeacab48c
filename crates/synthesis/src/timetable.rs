//! Orders a schedule's transfers and reductions by list scheduling, with a quick and rough time
//! model.
//!
//! Each edge, and each rank's memory, does one job at a time and never idles while a job is ready.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hcclang_ir::{Interrupt, Interrupted};

use crate::overlay::{EdgeId, Overlay};
use crate::problem::Problem;
use crate::schedule::{PieceSchedule, RoutedPiece, sortable};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepKind {
    /// Sends a partial result towards the hub.
    SendPartial,
    /// Reduces what came over the edge into the receiver's partial result.
    Reduce,
    /// Forwards the finished piece.
    SendResult,
}

#[derive(Debug, Clone, Copy)]
pub struct TimetableStep {
    pub piece: u32,
    pub edge: EdgeId,
    pub kind: StepKind,
}

pub struct Timetable {
    /// In order of start time, so each comes after its dependencies.
    pub steps: Vec<TimetableStep>,
    /// The estimated seconds, without the launch.
    pub time: f64,
}

const NONE: u32 = u32::MAX;

struct ListJob {
    step: TimetableStep,
    /// An edge's index, or the number of edges plus a rank for that rank's memory.
    resource: u32,
    priority: i32,
    /// The gate that waits for this job, and the next job in the list of the gate that this job
    /// waits for.
    opens: u32,
    sibling: u32,
}

/// A dependency counter. It holds back a list of jobs until `unmet` other jobs are done.
#[derive(Clone, Copy)]
struct Gate {
    unmet: u32,
    first: u32,
    /// When the completion of the last reduction that it waits for is known.
    folded: f64,
}

struct JobGraph<'a> {
    overlay: &'a Overlay,
    jobs: Vec<ListJob>,
    gates: Vec<Gate>,
    /// For each rank, for the current piece: the gate of its partial result, the gate of the
    /// finished piece, and the priority of the partial result.
    partial: Vec<u32>,
    finished: Vec<u32>,
    priority: Vec<f32>,
}

impl JobGraph<'_> {
    fn gate(&mut self) -> u32 {
        self.gates.push(Gate { unmet: 0, first: NONE, folded: 0.0 });
        self.gates.len() as u32 - 1
    }

    fn add(&mut self, step: TimetableStep, priority: f32, behind: u32, opens: u32) {
        let Overlay { edges, .. } = self.overlay;
        let memory = edges.len() as u32 + edges[step.edge as usize].to;
        let resource = if step.kind == StepKind::Reduce { memory } else { step.edge };
        let sibling =
            std::mem::replace(&mut self.gates[behind as usize].first, self.jobs.len() as u32);
        self.gates[opens as usize].unmet += 1;
        self.jobs.push(ListJob { step, resource, priority: sortable(priority), opens, sibling });
    }

    fn add_piece(&mut self, index: u32, piece: &RoutedPiece) {
        let edges = &self.overlay.edges;
        let ends =
            |edge: EdgeId| (edges[edge as usize].from as usize, edges[edge as usize].to as usize);
        let step = |edge, kind| TimetableStep { piece: index, edge, kind };
        let hub = piece.hub as usize;
        self.partial[hub] = self.gate();
        self.finished[hub] = self.partial[hub];
        self.priority[hub] = piece.outward.iter().map(|hop| hop.priority).fold(f32::MAX, f32::min);
        for hop in &piece.inward {
            let (from, _) = ends(hop.edge);
            (self.partial[from], self.priority[from]) = (self.gate(), hop.priority);
        }
        for hop in &piece.inward {
            let ((from, to), staged) = (ends(hop.edge), self.gate());
            self.add(
                step(hop.edge, StepKind::SendPartial),
                hop.priority,
                self.partial[from],
                staged,
            );
            self.add(step(hop.edge, StepKind::Reduce), self.priority[to], staged, self.partial[to]);
        }
        for hop in &piece.outward {
            self.finished[ends(hop.edge).1] = self.gate();
        }
        for hop in &piece.outward {
            let (from, to) = ends(hop.edge);
            self.add(
                step(hop.edge, StepKind::SendResult),
                hop.priority,
                self.finished[from],
                self.finished[to],
            );
        }
    }
}

/// At equal times `Done` sorts first, so jobs become ready before resources pick their next job.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum TimetableEvent {
    Done { gate: u32 },
    Free { resource: u32 },
}

#[derive(Clone, Default)]
struct ResourceQueue {
    ready: BinaryHeap<Reverse<(i32, u32)>>,
    /// Whether a `Free` event for it is already queued.
    awake: bool,
    /// When its last job ended.
    ended: Option<f64>,
}

/// Orders a schedule. Data is assumed to arrive `margin` seconds late, so the order tolerates that
/// much error in the estimates.
pub fn list_schedule(
    problem: &Problem,
    overlay: &Overlay,
    schedule: &PieceSchedule,
    margin: f64,
    interrupt: &Interrupt,
) -> Result<Timetable, Interrupted> {
    let (ranks, costs) = (overlay.ranks() as usize, problem.request.topology.costs());
    let (partial, finished, priority) = (vec![NONE; ranks], vec![NONE; ranks], vec![0.0; ranks]);
    let mut all =
        JobGraph { overlay, jobs: Vec::new(), gates: Vec::new(), partial, finished, priority };
    for (index, piece) in (0..).zip(&schedule.pieces) {
        interrupt.poll()?;
        all.add_piece(index, piece);
    }
    let JobGraph { jobs, mut gates, .. } = all;
    let bytes = |it: &RoutedPiece| schedule.share(it) * problem.input_bytes(it.hub, it.input);
    let bytes = Vec::from_iter(schedule.pieces.iter().map(bytes));

    let mut resources = vec![ResourceQueue::default(); overlay.edges.len() + ranks];
    let mut events = BinaryHeap::new();
    let mut open = Vec::from_iter((0..gates.len()).filter(|&gate| gates[gate].unmet == 0));
    let mut table = Timetable { steps: Vec::with_capacity(jobs.len()), time: 0.0 };
    let mut now = 0.0_f64;
    loop {
        for gate in open.drain(..) {
            let mut next = gates[gate].first;
            while let Some(&ListJob { resource, priority, sibling, .. }) = jobs.get(next as usize) {
                let ResourceQueue { ready, awake, .. } = &mut resources[resource as usize];
                ready.push(Reverse((priority, next)));
                if !std::mem::replace(awake, true) {
                    events.push(Reverse((now.to_bits(), TimetableEvent::Free { resource })));
                }
                next = sibling;
            }
        }
        interrupt.poll()?;
        let Some(Reverse((time, event))) = events.pop() else { return Ok(table) };
        now = f64::from_bits(time);
        match event {
            TimetableEvent::Done { gate } => {
                gates[gate as usize].unmet -= 1;
                open.extend((gates[gate as usize].unmet == 0).then_some(gate as usize));
            }
            TimetableEvent::Free { resource } => {
                let state = &mut resources[resource as usize];
                let Some(Reverse((_, job))) = state.ready.pop() else {
                    state.awake = false;
                    continue;
                };
                let ListJob { step, opens, .. } = jobs[job as usize];
                let (edge, bytes) =
                    (&overlay.edges[step.edge as usize], bytes[step.piece as usize]);
                let (end, known) = if step.kind == StepKind::Reduce {
                    (now + bytes / costs.reduce, costs.memory_latency + costs.step + costs.flag)
                } else {
                    let start = if state.ended == Some(now) { now } else { now + edge.latency };
                    (start + edge.busy(bytes), edge.latency + margin)
                };
                state.ended = Some(end);
                table.steps.push(step);
                table.time = table.time.max(end);
                events.push(Reverse((end.to_bits(), TimetableEvent::Free { resource })));
                if step.kind == StepKind::Reduce {
                    // Reductions into the same place run one after another, each with its latency.
                    let gate = &mut gates[opens as usize];
                    gate.folded = gate.folded.max(now) + (end - now) + known;
                    table.time = table.time.max(gate.folded);
                }
                let Gate { first, folded, .. } = gates[opens as usize];
                if first != NONE {
                    events.push(Reverse((
                        folded.max(end + known).to_bits(),
                        TimetableEvent::Done { gate: opens },
                    )));
                }
            }
        }
    }
}
