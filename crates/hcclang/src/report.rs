//! The outcome of a proof.

use std::fmt;

use hcclang_ir::Verdict;
use serde::{Serialize, Serializer};

use crate::diagnostic::Diagnostic;

/// Said of a proof that is not repeatable.
pub(crate) const BITS_MAY_VARY: &str =
    "not repeatable: atomic reductions are unordered, so floating-point bits may vary between runs";

/// What a verb concludes about an algorithm.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum OverallVerdict {
    /// All was judged, and all holds.
    #[default]
    Ok,
    /// Nothing was found wrong, but some output could not be judged.
    Unproved,
    /// The verdict of the first fault.
    Fault(Verdict),
}

impl OverallVerdict {
    /// The verdict where no fault was found.
    pub(crate) fn without_faults(unproved: &[String]) -> Self {
        if unproved.is_empty() { Self::Ok } else { Self::Unproved }
    }
}

impl fmt::Display for OverallVerdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ok => f.write_str("ok"),
            Self::Unproved => f.write_str("unproved"),
            Self::Fault(verdict) => verdict.fmt(f),
        }
    }
}

impl Serialize for OverallVerdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The outcome of a proof. A file too malformed to give a Plan leaves the figures at 0.
///
/// For a Bundle, each figure is the largest of any Plan, and each property must hold for all.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What the proof concludes.
    pub verdict: OverallVerdict,
    /// The algorithm's name.
    pub name: String,
    /// The collective's name.
    pub collective: String,
    /// How many ranks take part.
    pub ranks: u32,
    /// Whether input and output share memory.
    pub in_place: bool,
    /// What the Plan is compiled for.
    pub target: &'static str,
    /// Over all ranks.
    pub transfers: u64,
    /// Over all ranks.
    pub waits: u64,
    /// The most of any rank.
    pub queues: usize,
    /// The most of any rank.
    pub scratch_blocks: f64,
    /// Whether all ranks get the same bits in floating point.
    pub same_bits: bool,
    /// Whether every reduction runs from the lowest rank to the highest.
    pub rank_order: bool,
    /// Whether equal inputs give the same bits in every run. Unordered atomic reductions do not.
    pub repeatable: bool,
    /// For `check` of a Bundle that reduces: whether one tree reduces every element at every size.
    pub batch_invariant: Option<bool>,
    /// Whether calls may follow one another without a barrier, the input unchanged.
    pub safe_in_sequence: bool,
    /// What could not be judged.
    pub unproved: Vec<String>,
    /// What is wrong.
    pub faults: Vec<Diagnostic>,
    /// What the user should know, as the command prints it.
    pub warnings: Vec<String>,
    /// Those of the warnings that have a code, as data.
    pub warning_details: Vec<Diagnostic>,
    #[serde(skip)]
    pub(crate) text: String,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

/// Warnings, faults and a summary, with empty lines between them.
pub(crate) fn page(warnings: &[String], faults: &[Diagnostic], summary: &str) -> String {
    let faults = faults.iter().map(|fault| fault.text.as_str());
    Vec::from_iter(warnings.iter().map(String::as_str).chain(faults).chain([summary])).join("\n\n")
}
