//! The result of a prediction. Times are in seconds from the call, and bandwidths in bytes per
//! second.

use std::sync::Arc;

use hcclang_ir::{Rank, Source};
use hcclang_topology::{LinkId, Sensitivity};

use super::TimeEstimate;

/// The predicted run of one call.
#[derive(Debug, Clone, PartialEq)]
pub struct PredictedRun {
    /// When the last rank is done.
    pub time: f64,
    /// The size of a rank's larger buffer; the maximum if the ranks differ.
    pub bytes: u64,
    /// `bytes / time`.
    pub algorithm_bandwidth: f64,
    /// The algorithm bandwidth times the collective's factor, as in nccl-tests.
    pub bus_bandwidth: f64,
    /// How often the Plan runs, each time on one slice of every block. The lanes of a launch count as one.
    pub rounds: u64,
    /// The lower bound for any algorithm.
    pub bound: Bound,
    /// How `time` depends on the cluster's figures.
    pub sensitivity: Sensitivity,
    /// The chain of steps that sets `time`.
    pub critical_path: CriticalPath,
    /// One for each of the topology's links, in their order.
    pub links: Vec<LinkUse>,
    /// Every transfer that moves data, every launch and every wait that blocks, sorted by rank,
    /// queue and start. Empty unless it was requested.
    pub timeline: Vec<TimelineSpan>,
}

impl PredictedRun {
    /// Its time, with what says how sure that is.
    pub fn estimate(&self) -> TimeEstimate {
        TimeEstimate { time: self.time, bound: self.bound.time, sensitivity: self.sensitivity }
    }
}

/// A lower bound on the time of a call on a cluster, for any algorithm.
#[derive(Debug, Clone, PartialEq)]
pub struct Bound {
    /// `bytes / capacity`, or 0 if no data has to leave its rank. If the cut is around late ranks,
    /// their delay is added.
    pub time: f64,
    /// The bytes that must cross the cut.
    pub bytes: f64,
    /// The bandwidth of the cut's links together.
    pub capacity: f64,
    /// The ranks on the smaller side of the cut, ascending; all ranks if it separates every rank
    /// from every other.
    pub ranks: Vec<Rank>,
    /// The cut's links, as ascending indices into the topology's.
    pub links: Vec<u32>,
    /// The cut, in one sentence.
    pub reason: String,
}

/// The use of one directed link.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LinkUse {
    /// The bytes that it carried.
    pub bytes: u64,
    /// The fraction of the call that these bytes take at the link's full bandwidth, from 0 to 1.
    pub busy: f64,
}

/// A chain of steps from the start of the call to its end, each of which waited for the previous
/// one.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct CriticalPath {
    /// In order of time. The first starts when the launch ends, and each starts where the last ended.
    pub steps: Vec<CriticalStep>,
    /// The launch and all steps together, which add up to the predicted time.
    pub summary: Breakdown,
}

/// One step of the critical path.
#[derive(Debug, Clone, PartialEq)]
pub struct CriticalStep {
    /// Which step, and when. Its kind is never [`SpanKind::Wait`]: the path follows the signal.
    pub span: TimelineSpan,
    /// How its time divides up.
    pub spent: Breakdown,
    /// The link that limited its data last, if a link did.
    pub link: Option<LinkId>,
}

/// Seconds, by what they were spent on.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Breakdown {
    /// Starting the call, and tasks on the engine.
    pub launch: f64,
    /// Issuing transfers, and the travel of signals and first bytes.
    pub latency: f64,
    /// Data on links.
    pub wire: f64,
    /// Copies and reductions within a rank.
    pub local: f64,
    /// The compute phases of a workload. It is 0 for a single call.
    pub compute: f64,
}

impl Breakdown {
    pub(super) fn of_launch(launch: f64) -> Self {
        Self { launch, ..Self::default() }
    }

    pub(super) fn of_latency(latency: f64) -> Self {
        Self { latency, ..Self::default() }
    }

    /// Adds another, so many times.
    pub(super) fn add(&mut self, other: &Self, times: f64) {
        self.launch += times * other.launch;
        self.latency += times * other.latency;
        self.wire += times * other.wire;
        self.local += times * other.local;
        self.compute += times * other.compute;
    }
}

/// One step of a queue, in time.
#[derive(Debug, Clone, PartialEq)]
pub struct TimelineSpan {
    /// The index of its item in a workload. It is 0 for a single call.
    pub item: u32,
    /// The step's rank in the cluster.
    pub rank: Rank,
    /// Which of the rank's queues.
    pub queue: u32,
    /// When the queue reached the step or, for a transfer that waited for another, when it could
    /// start.
    pub start: f64,
    /// When it was complete. Transfers with a done flag overlap later steps of their queue.
    pub end: f64,
    /// What it does.
    pub kind: SpanKind,
    /// The other rank, if there is one. For a reduction from several peers, the first.
    pub peer: Option<Rank>,
    /// The bytes that a transfer writes; 0 for the others.
    pub bytes: u64,
    /// The line that it came from.
    pub source: Option<Arc<Source>>,
}

impl TimelineSpan {
    /// Times are not negative, so their bits sort like the times.
    pub(super) fn sort_key(&self) -> (Rank, u32, u64) {
        (self.rank, self.queue, self.start.to_bits())
    }
}

/// What a step does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SpanKind {
    /// Copies to a peer.
    Write,
    /// Reduces into a peer.
    WriteReduce,
    /// Copies from a peer.
    Read,
    /// Reduces from one or more peers.
    ReadReduce,
    /// Copies within the rank.
    Copy,
    /// Reduces within the rank.
    Reduce,
    /// A signal in flight. Only the critical path has these.
    Signal,
    /// Blocked on a flag. Only the timeline has these.
    Wait,
    /// Starts a task on the engine.
    Launch,
    /// A compute phase of a workload.
    Compute,
}

impl SpanKind {
    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Write => "write",
            Self::WriteReduce => "write-reduce",
            Self::Read => "read",
            Self::ReadReduce => "read-reduce",
            Self::Copy => "copy",
            Self::Reduce => "reduce",
            Self::Signal => "signal",
            Self::Wait => "wait",
            Self::Launch => "launch",
            Self::Compute => "compute",
        }
    }
}
