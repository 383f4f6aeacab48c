//! Programs and Plans in which many ranks do the same, and only one of each kind is written down.
//!
//! A [`Symmetry`] is a group of [`Shift`]s. A shift moves every rank to another, and with it the
//! blocks that are named after ranks. A [`SliceRotation`] says how it moves the slices of a block.

mod language;
mod motion;
mod plan;
mod program;
mod ranks;
mod slices;
mod unroll;
mod validate;

pub use language::{PerRank, RankIndex, RankedChunk, RankedSlices, SymmetricBuilder};
pub use motion::BufferMotion;
pub use plan::{SlotRotation, SymmetricPlan};
pub use program::{ChunkMap, SymmetricProgram};
pub use ranks::{Axis, Shift, Symmetry};
pub use slices::{SliceRotation, Stripe, Turn};
pub use unroll::{UnrollError, UnrolledSize};

/// A symmetry that cannot exist.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SymmetryError(String);

impl From<crate::ProgramError> for SymmetryError {
    fn from(error: crate::ProgramError) -> Self {
        Self(error.to_string())
    }
}
