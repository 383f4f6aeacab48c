//! Writes a [`SymmetricProgram`](super::SymmetricProgram) once, for every rank at the same time.
//!
//! The rank is a [`RankIndex`], which stands for all ranks and refuses any use that would tell them
//! apart. Each chunk records how it follows that index. `inference.rs` finds the rotation of slices
//! from these records, and then checks that the shifts move every chunk exactly as it was written.

mod builder;
mod chunks;
mod index;
mod inference;
mod per_rank;

pub use builder::SymmetricBuilder;
pub use chunks::{RankedChunk, RankedSlices};
pub use index::RankIndex;
pub use per_rank::PerRank;
