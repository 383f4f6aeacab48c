//! What `emulate` returns.

use std::fmt;

use hcclang_ir::Rank;
use serde::{Serialize, Serializer};

use crate::diagnostic::Diagnostic;
use crate::report::OverallVerdict;

/// The findings on an operator or a program.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Emulation {
    /// That of a proof, which may be `unproved`; or `crash`, `hang` or `failed`.
    pub verdict: OverallVerdict,
    /// The predicted time of the last of the results: for a project, one call at the largest size
    /// that was given, or else at 1 MiB.
    pub time_us: Option<f64>,
    /// The cluster's name.
    pub topology: String,
    /// Its links that are down.
    pub down: Vec<String>,
    /// The calls that are proved, or at least have a time.
    pub results: Vec<EmulatedCall>,
    /// Every call in order. For a project, those of the last size.
    pub served: Vec<ServedCall>,
    /// For a project, each kind of call that was made.
    pub covered: Vec<EmulatedCase>,
    /// The rows of a table, and otherwise nothing.
    pub runs: Vec<EmulatedRun>,
    /// Whether the outputs were compared with the reference, and agree.
    pub numbers_checked: bool,
    /// What could not be judged, and why. It is empty if the verdict is `ok`.
    pub unproved: Vec<String>,
    /// What the proof of a vector kernel assumes, and a run has only tested.
    pub tested: Vec<String>,
    /// What is wrong.
    pub faults: Vec<Diagnostic>,
    /// What the user should know, as the command prints it.
    pub warnings: Vec<String>,
    /// Those of the warnings that have a code, as data.
    pub warning_details: Vec<Diagnostic>,
    /// What the program printed, or the operator on a rank at fault.
    pub printed: String,
    /// The algorithm that was named last, even in a call that has no result.
    #[serde(skip)]
    pub(super) algorithm: Option<String>,
    #[serde(skip)]
    pub(super) text: String,
}

impl fmt::Display for Emulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// A call that ran to its end, taken alone. It also stands for those that repeat it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EmulatedCall {
    /// Which calls of the run, counted from 1.
    pub calls: Vec<u32>,
    /// Whether it was proved right. If not, it is here for its time.
    pub proved: bool,
    /// What its time is for: `aicpu`, `ccu`, `aicpu+ccu`, or `host` if it launches no kernel.
    pub engine: String,
    /// The algorithm that the operator has named to the profiler, as HCCL does.
    pub algorithm: Option<String>,
    /// The collective's name.
    pub collective: String,
    /// How many ranks take part.
    pub ranks: u32,
    /// Whether input and output share memory.
    pub in_place: bool,
    /// The root, if the collective has one.
    pub root: Option<Rank>,
    /// A rank's larger buffer.
    pub bytes: u64,
    /// Over all ranks.
    pub transfers: u64,
    /// Whether all ranks get the same bits in floating point.
    pub same_bits: bool,
    /// Whether every reduction runs from the lowest rank to the highest.
    pub rank_order: bool,
    /// Whether equal inputs give the same bits in every run. Unordered atomic reductions do not.
    pub repeatable: bool,
    /// The predicted time, if there is one.
    pub time_us: Option<f64>,
    /// The time that no algorithm can beat, if there is one.
    pub bound_us: Option<f64>,
}

/// One row of a table: a collective of one size, on one cluster, with one engine asked for.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EmulatedRun {
    /// The collective's name.
    pub collective: String,
    /// The cluster's name.
    pub topology: String,
    /// The size that was asked for, or else the bytes of a rank's larger buffer.
    pub size: u64,
    /// The engine that was asked for, if one was.
    pub asked: Option<&'static str>,
    /// The engine that ran the call, if it has a time.
    pub engine: Option<String>,
    /// The algorithm that the operator has named to the profiler, as HCCL does.
    pub algorithm: Option<String>,
    /// As for this run alone. One that could not be judged at all is `unproved`.
    pub verdict: OverallVerdict,
    /// The first fault's title, or what was not proved.
    pub reason: Option<String>,
    /// The predicted time, if there is one.
    pub time_us: Option<f64>,
    /// Whether the outputs were compared with the reference, and agree.
    pub numbers_checked: bool,
    /// The options with which `emulate` makes this run alone.
    pub options: String,
}

/// One call of a collective, and the library that served it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ServedCall {
    /// Its place among all of a rank's calls, from 1.
    pub position: u32,
    /// `None` if the library's symbols do not tell.
    pub function: Option<String>,
    /// The file name of the operator's library, or `None` for the toolkit's own collectives.
    pub library: Option<String>,
    /// The number by which the results and the faults name it. A program's calls of the toolkit's
    /// own collectives have none.
    pub call: Option<u32>,
    /// The ranks whose call at that place this is.
    pub ranks: Vec<Rank>,
}

/// One kind of call that was made of an operator, and what came of it.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct EmulatedCase {
    /// The elements of a block, or of the longest.
    pub count: u64,
    /// A rank's larger buffer.
    pub bytes: u64,
    /// The type of the elements.
    pub dtype: &'static str,
    /// The reduction, if the collective has one.
    pub op: Option<&'static str>,
    /// The root, if the collective has one.
    pub root: Option<Rank>,
    /// Whether input and output share memory.
    pub in_place: bool,
    /// Whether it was run on numbers.
    pub data: bool,
    /// The type and the operator of the call before it, if that had others.
    pub after: Option<String>,
    /// What came of it.
    pub outcome: CaseOutcome,
    /// The options with which `emulate` makes this call alone.
    pub options: String,
}

/// What came of one kind of call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CaseOutcome {
    /// The operator accepts it.
    Judged(OverallVerdict),
    /// The operator returns an error on every rank.
    Refused,
    /// The operator leaves it to HCCL.
    HandedOver,
}

impl fmt::Display for CaseOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Judged(verdict) => verdict.fmt(f),
            Self::Refused => f.write_str("refused"),
            Self::HandedOver => f.write_str("handed-over"),
        }
    }
}

impl Serialize for CaseOutcome {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
