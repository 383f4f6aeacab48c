//! Why a time cannot be predicted.

use hcclang_ir::{Collective, Interrupted, Rank, Step, rank_list};
use hcclang_topology::{NoPath, Topology};

/// Why a time cannot be predicted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PredictError {
    /// The Plan, the call and the cluster do not suit each other, or are too large.
    #[error("{0}")]
    Refused(String),
    /// The Plan needs a path that the cluster lacks.
    #[error("{message}")]
    NoPath {
        /// The sender.
        from: Rank,
        /// The receiver.
        to: Rank,
        /// A message that names both ranks, and the line that needs the path.
        message: String,
    },
    /// No algorithm can do the collective.
    #[error(
        "the cluster is cut in two: no link joins {} to the others, and the collective must move data between them",
        rank_list(ranks)
    )]
    Unreachable {
        /// The smaller side, ascending.
        ranks: Vec<Rank>,
    },
    /// The caller interrupted the work.
    #[error("interrupted")]
    Interrupted,
}

impl From<Interrupted> for PredictError {
    fn from(_: Interrupted) -> Self {
        Self::Interrupted
    }
}

/// Why the time of a workload cannot be predicted.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct WorkloadError {
    /// The index of the item at fault, if one is.
    pub item: Option<usize>,
    /// What is wrong.
    pub cause: PredictError,
}

impl From<Interrupted> for WorkloadError {
    fn from(_: Interrupted) -> Self {
        Self { item: None, cause: PredictError::Interrupted }
    }
}

impl From<WorkloadError> for PredictError {
    fn from(error: WorkloadError) -> Self {
        error.cause
    }
}

impl PredictError {
    pub(super) fn in_item(self, item: usize) -> WorkloadError {
        WorkloadError { item: Some(item), cause: self }
    }

    pub(super) fn no_path(cause: &NoPath, step: &Step) -> Self {
        let place = step.source.as_ref().map_or("the Plan".to_owned(), |source| source.to_string());
        let message = format!("{place} needs a path that the cluster lacks: {cause}");
        Self::NoPath { from: cause.from, to: cause.to, message }
    }
}

pub(super) fn check_ranks(
    collective: &Collective,
    topology: &Topology,
) -> Result<(), PredictError> {
    if collective.ranks() == topology.ranks() {
        return Ok(());
    }
    let (name, ranks) = (topology.name(), topology.ranks());
    Err(PredictError::Refused(format!("this is {collective}, but topology {name} has {ranks}")))
}
