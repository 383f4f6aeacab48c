//! How generation fails.

use std::sync::Arc;

use hcclang_check::CheckError;
use hcclang_ir::{Fault, Interrupted, Plan, Program};
use hcclang_transform::{LiftError, ProofError};

/// Why there is no result.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The request cannot be met, for this reason.
    #[error("{0}")]
    Refused(String),
    /// A Program was compiled for the engine, and its Plan is wrong or does not suit the cluster.
    #[error("{}", CheckError::Faults(faults.clone()))]
    Faults {
        /// The Plan that the faults point into.
        plan: Arc<Plan>,
        /// What it was compiled from.
        program: Arc<Program>,
        /// At least one. The first gives the verdict.
        faults: Vec<Fault>,
    },
    /// The caller gave up.
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

impl Error {
    /// For a failed compilation or proof of `program`.
    pub(crate) fn of_proof(error: ProofError, program: &Arc<Program>) -> Self {
        match error {
            ProofError::Faults { plan, faults, .. } => {
                Self::Faults { plan, program: Arc::clone(program), faults }
            }
            ProofError::Interrupted(stop) => stop.into(),
            ProofError::Program(_) | ProofError::PlanTooLarge => Self::Refused(error.to_string()),
        }
    }
}

impl From<LiftError> for Error {
    fn from(error: LiftError) -> Self {
        match error {
            LiftError::Interrupted(stop) => stop.into(),
            LiftError::Program(..) => Self::Refused(error.to_string()),
        }
    }
}

pub fn refuse<T>(reason: impl Into<String>) -> Result<T, Error> {
    Err(Error::Refused(reason.into()))
}
