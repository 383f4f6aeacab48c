//! The results and errors of tuning.

use std::ops::RangeInclusive;

use hcclang_check::ProvedForm;
use hcclang_ir::{CollectiveError, Interrupted, counted};
use hcclang_simulate::{PredictError, TimeEstimate};
use hcclang_synthesis::{Excess, HcclBaseline};

use crate::request::MAX_SIZES;

/// The result for one case.
#[derive(Debug, Clone)]
pub struct TuningResult {
    /// By ascending size. Together they serve every size.
    pub winners: Vec<Winner>,
    /// By ascending size.
    pub samples: Vec<SizeSample>,
    /// How many algorithms were compared.
    pub candidates: usize,
    /// The algorithms that were left out, each with the cause.
    pub left_out: Vec<(String, String)>,
    /// Whether the budget was enough for all the work. Only then is a predicted result repeatable.
    pub is_complete: bool,
}

/// An algorithm, and the sizes that it serves.
#[derive(Debug, Clone)]
pub struct Winner {
    /// What the caller or the library calls it.
    pub name: String,
    /// Where it came from.
    pub origin: CandidateOrigin,
    /// Its Plan, which serves every count.
    pub plan: ProvedForm,
    /// The sizes of a rank's larger buffer that it serves.
    pub bytes: RangeInclusive<u64>,
    /// As in [`hcclang_ir::Scope`].
    pub round_bytes: Option<u64>,
}

/// Where an algorithm came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CandidateOrigin {
    /// The caller.
    User,
    /// The library.
    Library,
    /// Synthesis for this size.
    Synthesis(u64),
    /// Synthesis for batch invariance.
    OneTree,
}

/// The times at one size, in seconds.
#[derive(Debug, Clone, PartialEq)]
pub struct SizeSample {
    /// The winner's run, unless times are measured.
    pub estimate: Option<TimeEstimate>,
    /// Whether the winner is faster than HCCL's choice over the whole range of the prediction.
    pub is_gain_sure: Option<bool>,
    /// The bytes of a rank's larger buffer.
    pub size: u64,
    /// An index into the winners.
    pub winner: usize,
    /// That winner's time.
    pub time: f64,
    /// If the winner must be batch-invariant: the least time of any candidate.
    pub unrestricted_time: Option<f64>,
    /// The lower bound. `None` if times are measured.
    pub bound: Option<f64>,
    /// What HCCL's selector picks and its time, if that can run.
    pub hccl: Option<HcclBaseline>,
    /// The time of each of the caller's algorithms that is not left out.
    pub user_times: Vec<(String, f64)>,
}

/// Why there is no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum TuningError {
    #[error("{0} sizes are too many; the limit is {MAX_SIZES}")]
    TooManySizes(usize),
    #[error(
        "no algorithm serves {} on {topology} with target {target}{cause}",
        counted(size, "byte")
    )]
    NothingFits { topology: String, target: &'static str, size: u64, cause: String },
    #[error("no batch-invariant algorithm serves all sizes on {topology} with target {target}")]
    NoCommonTree { topology: String, target: &'static str },
    #[error("{0}")]
    TooLarge(Excess),
    #[error(transparent)]
    Collective(#[from] CollectiveError),
    #[error(transparent)]
    Predict(#[from] PredictError),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}
