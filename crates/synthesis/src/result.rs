//! What synthesis reports: its progress, its result and its errors.

use hcclang_check::ProvedForm;
use hcclang_ir::{CollectiveError, CollectiveKind, Interrupted, Rank, rank_list};
use hcclang_simulate::{PredictError, PredictedRun};

use crate::budget::Excess;

/// The fastest algorithm that a search found.
#[derive(Debug, Clone)]
pub struct SynthesisResult {
    /// Its Plan, which serves every count.
    pub plan: ProvedForm,
    /// Its predicted run at the size asked for, or on the first sample, with the bound.
    pub prediction: PredictedRun,
    /// How it was found and how it splits the data, in a sentence.
    pub description: String,
    /// Each net layer that it uses, ascending, with its share of the bytes that move between ranks.
    pub layers: Vec<(u8, f64)>,
    /// What HCCL's selector picks, if that can run.
    pub hccl: Option<HcclBaseline>,
    /// How many Programs were evaluated.
    pub candidates: usize,
    /// Why the search ended.
    pub stop_reason: StopReason,
}

/// The algorithm that HCCL's selector picks at one size, and its time.
#[derive(Debug, Clone, PartialEq)]
pub struct HcclBaseline {
    /// The name of its Program: `allreduce/hccl (ring)`.
    pub name: String,
    /// The family that the selector picks: `ring`.
    pub family: &'static str,
    /// Seconds.
    pub time: f64,
}

/// Why a search ended. Only a complete search is repeatable, and certain to have tried the library.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    /// It tried all its candidates.
    Complete,
    /// Its budget was spent, or it left out what would not have fitted in that or in memory.
    Budget,
    /// The caller interrupted it.
    Interrupted,
}

/// How far a search has come.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SynthesisProgress {
    /// The family that it is exploring.
    pub family: &'static str,
    /// How many Programs it has evaluated.
    pub candidates: usize,
    /// The predicted seconds of the best so far.
    pub best: Option<f64>,
    /// The lower bound, in seconds.
    pub bound: f64,
}

/// Why there is no algorithm.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum SynthesisError {
    #[error(
        "{0} cannot be synthesized; use allreduce, allgather, reducescatter, all2all, scatter, gather, broadcast, reduce or a V variant"
    )]
    Unsupported(CollectiveKind),
    #[error("{topology} has {ranks} ranks; the limit for the synthesis of {kind} is {limit}")]
    TooManyRanks { topology: String, ranks: u32, kind: CollectiveKind, limit: u32 },
    #[error(
        "{topology} is cut in two: {} {} to the others{}", if *one_way { "only one-way links join" } else { "no link joins" }, rank_list(ranks), if *one_way { ", and a transfer needs a way back for its flags" } else { "" }
    )]
    Unreachable { topology: String, ranks: Vec<Rank>, one_way: bool },
    #[error(
        "no algorithm was found that fits target {target}; the last was refused because {cause}"
    )]
    NothingFits { target: &'static str, cause: String },
    #[error("{0}")]
    TooLarge(Excess),
    #[error(transparent)]
    Collective(#[from] CollectiveError),
    #[error(transparent)]
    Predict(#[from] PredictError),
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}
