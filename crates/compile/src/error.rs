//! Why compiling fails.

use hcclang_ir::{Interrupted, SymmetryError, UnrollError, limits};

/// Why there is no Plan.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CompileError {
    /// The operations fall into too many pieces.
    #[error(
        "the program's chunks fall into more than {} pieces; use fewer, larger chunks",
        limits::OPERATIONS
    )]
    TooLarge,
    /// Some operation of a symmetric Program has no image.
    #[error(transparent)]
    NotSymmetric(#[from] SymmetryError),
    /// For this reason each rank must be compiled by itself, and there are too many.
    #[error("{0}, so the program must be compiled for every rank, and it is too large for that")]
    NeedsUnrolling(&'static str),
    /// The caller gave up.
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

impl From<UnrollError> for CompileError {
    fn from(error: UnrollError) -> Self {
        match error {
            UnrollError::Invalid(error) => error.into(),
            UnrollError::TooLarge(_) => Self::TooLarge,
            UnrollError::Interrupted(error) => error.into(),
        }
    }
}
