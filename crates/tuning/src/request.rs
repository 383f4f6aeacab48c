//! What a caller asks of tuning, and how it follows the work.

use std::collections::BTreeMap;
use std::time::Duration;

use hcclang_check::Proved;
use hcclang_ir::{
    BundleEntry, CallSizes, CollectiveKind, DataType, Interrupt, Interrupted, Operator, Program,
    Rank, Target,
};
use hcclang_simulate::TimeEstimate;
use hcclang_topology::Topology;

/// The most sizes that a request may name.
pub const MAX_SIZES: usize = 256;

/// They go up by factors of 4: from 2 KiB to 2 GiB for predicted times, and from 128 bytes to 32 MiB
/// for measured ones.
pub fn usual_sizes(is_measured: bool) -> Vec<u64> {
    let powers = if is_measured { 7..=25 } else { 11..=31 };
    powers.step_by(2).map(|power| 1 << power).collect()
}

/// What to tune, and how.
#[derive(Clone, Copy)]
pub struct TuningRequest<'a> {
    /// The collective. The blocks of a V variant are equal unless a case has samples.
    pub kind: CollectiveKind,
    /// Each case is tuned separately.
    pub cases: &'a [TuningCase],
    /// Whether input and output share memory.
    pub in_place: bool,
    /// The type of the elements.
    pub dtype: DataType,
    /// The reduction.
    pub op: Operator,
    /// The engine whose limits the Plans must keep.
    pub target: Target,
    /// Further engines, which compete with that one at each size. A user's Plan must be compiled
    /// for each, so it can come only as a Program.
    pub other_targets: &'a [Target],
    /// The sizes of a rank's larger buffer at which candidates are compared. If it is empty, they
    /// are the [`usual_sizes`].
    pub sizes: &'a [u64],
    /// Whether synthesis supplies candidates too.
    pub use_synthesis: bool,
    /// Whether one tree, on one engine, must reduce every element at every size.
    pub batch_invariant: bool,
    /// The seed of every random choice.
    pub seed: u64,
    /// After this time, tuning goes on only while some size has no candidate.
    pub budget: Option<Duration>,
    /// The most operations of a Program that may fit in memory.
    pub max_operations: u64,
    /// Measures the candidates. Without it, the time model predicts them.
    pub measure: Option<MeasureFn<'a>>,
}

/// Runs an entry at each size, and returns the seconds of one call.
pub type MeasureFn<'a> = &'a (dyn Fn(&BundleEntry, &[u64]) -> Result<Vec<f64>, Interrupted> + Sync);

/// A cluster and a root.
#[derive(Debug, Clone)]
pub struct TuningCase {
    /// The cluster, all of whose ranks take part.
    pub topology: Topology,
    /// The root. Collectives without one ignore it.
    pub root: Rank,
    /// The caller's own algorithms for the collective, each with its name.
    pub user_algorithms: Vec<(String, UserAlgorithm)>,
    /// For a V variant: calls whose counts are [scaled](crate::samples_at) to each size.
    pub samples: Vec<CallSizes>,
    /// HCCL's own predicted run at each size, where more is known of it than `*/hccl`.
    pub hccl_runs: BTreeMap<u64, TimeEstimate>,
}

/// An algorithm that the caller supplies.
#[derive(Debug, Clone)]
pub enum UserAlgorithm {
    /// To be compiled for the Target.
    Program(std::sync::Arc<Program>),
    /// Already compiled for the Target.
    Plan(Proved),
}

/// How a caller follows the progress and stops the work.
#[derive(Clone, Copy)]
pub struct TuningControl<'a> {
    /// Called many times a second, from any thread.
    pub on_progress: &'a (dyn Fn(TuningProgress) + Sync),
    /// Once this is raised, the budget counts as spent.
    pub finish_early: &'a Interrupt,
    /// Once this and `finish_early` are both raised, the work ends with no result.
    pub interrupt: &'a Interrupt,
}

/// What tuning is doing now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TuningProgress {
    /// An index into the request's cases.
    pub case: usize,
    /// Such as "synthesizing".
    pub activity: String,
    /// The size that it is for, if it is for one.
    pub size: Option<u64>,
}
