//! Chunks that every rank has, and their slices.

use smallvec::SmallVec;

use super::index::{Digit, RankIndex};
use crate::symmetry::SymmetryError;
use crate::{Chunk, ChunkRange, Fraction, Slices};

/// A chunk that depends on the rank.
#[derive(Debug, Clone)]
pub struct RankedChunk {
    /// What it is where the position on every axis is 0. Its rank moves with every axis.
    pub(super) base: Chunk,
    /// How its start moves: by so many blocks for each step of a digit.
    pub(super) steps: SmallVec<[(Digit, Fraction); 3]>,
    /// For scratch: the whole chunk, from whose start the steps count.
    pub(super) whole: Option<ChunkRange>,
}

impl RankedChunk {
    /// What it is on the rank whose position on every axis is 0.
    pub fn base(&self) -> Chunk {
        self.base
    }

    /// Cuts it into equal parts.
    pub fn split(&self, parts: u64) -> Result<RankedSlices, SymmetryError> {
        Ok(RankedSlices { whole: self.clone(), base: self.base.split(parts)? })
    }

    /// Cuts it into parts in proportion to `weights`. These take only constant indices.
    pub fn split_by(&self, weights: &[u64]) -> Result<RankedSlices, SymmetryError> {
        Ok(RankedSlices { whole: self.clone(), base: self.base.split_by(weights)? })
    }
}

/// The parts of a [`RankedChunk`], in order.
#[derive(Debug, Clone)]
pub struct RankedSlices {
    pub(super) whole: RankedChunk,
    pub(super) base: Slices,
}

impl RankedSlices {
    /// What they are on the rank whose position on every axis is 0.
    pub fn base(&self) -> &Slices {
        &self.base
    }

    /// How many parts there are.
    pub fn count(&self) -> u64 {
        self.base.count()
    }

    /// One part.
    pub fn get(&self, index: &RankIndex) -> Result<RankedChunk, SymmetryError> {
        self.join(index, 1)
    }

    /// So many consecutive parts, as one chunk. A negative index counts from the end.
    pub fn join(&self, first: &RankIndex, parts: u64) -> Result<RankedChunk, SymmetryError> {
        let count = self.count() as i64;
        let first = first.among(count)?;
        let bounds = first.bounds();
        if first.can_be_negative() || !(1..=count - bounds.end()).contains(&(parts as i64)) {
            return Err(SymmetryError(format!(
                "the index {first} runs from {} to {}, so some rank names a part beyond the {count} \
                 that there are; wrap it round, as in (rank + 1) % {count}",
                bounds.start(),
                bounds.end()
            )));
        }
        let start = first.base() as u64;
        let base = self.base.join(start..start + parts).expect("parts within the bounds");
        let mut steps = self.whole.steps.clone();
        for &(digit, weight) in &first.digits {
            let size = self.base.equal_size().filter(|_| weight > 0);
            let Some(Fraction(size, denominator)) = size else {
                return Err(SymmetryError(format!(
                    "the parts that {first} names are no turn of the ranks; the parts must be \
                     equal, and their index must rise with the rank"
                )));
            };
            steps.push((digit, Fraction(size * weight as u64, denominator)));
        }
        Ok(RankedChunk { base, steps, whole: self.whole.whole })
    }
}
