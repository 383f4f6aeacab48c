//! Exact fractions of buffers.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Range;

use num_integer::gcd;

use crate::{BufferId, ProgramError, Rank, limits};

/// Blocks `start / denominator` to `end / denominator` of one buffer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct ChunkRange {
    /// Whose buffer.
    pub rank: Rank,
    /// A user buffer, or slot `n` for the rank's n-th scratch chunk.
    pub buffer: BufferId,
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// The least common denominator of both ends.
    pub(crate) denominator: u64,
}

impl ChunkRange {
    /// Its range in units, when a block has `grain` units. A Program's grain makes all of its
    /// ranges whole.
    pub fn units(&self, grain: u64) -> Range<u64> {
        let scale = grain / self.denominator;
        self.start * scale..self.end * scale
    }

    /// Whether both are equally large.
    pub fn is_as_large_as(&self, other: &Self) -> bool {
        self.size() == other.size()
    }

    pub(crate) fn size(&self) -> Fraction {
        Fraction(self.end - self.start, self.denominator)
    }

    pub(crate) fn bounds(&self) -> Range<Fraction> {
        Fraction(self.start, self.denominator)..Fraction(self.end, self.denominator)
    }
}

impl fmt::Display for ChunkRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let buffer = self.buffer.side().map_or("scratch", |side| side.name());
        let Range { start, end } = self.bounds();
        write!(f, "rank {}'s {buffer}[{start}..{end}]", self.rank)
    }
}

/// A numerator and a denominator above 0. It is compared by value, and shown in lowest terms.
#[derive(Debug, Clone, Copy)]
pub struct Fraction(pub u64, pub u64);

impl Ord for Fraction {
    fn cmp(&self, other: &Self) -> Ordering {
        (u128::from(self.0) * u128::from(other.1)).cmp(&(u128::from(other.0) * u128::from(self.1)))
    }
}

impl PartialOrd for Fraction {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Fraction {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Fraction {}

impl fmt::Display for Fraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let divisor = gcd(self.0, self.1);
        match (self.0 / divisor, self.1 / divisor) {
            (whole, 1) => write!(f, "{whole}"),
            (numerator, denominator) => write!(f, "{numerator}/{denominator}"),
        }
    }
}

/// A part of a buffer in one Program. It is never empty.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Chunk {
    pub(crate) program: u64,
    pub(crate) span: ChunkRange,
}

impl Chunk {
    /// Whose memory it is.
    pub fn rank(&self) -> Rank {
        self.span.rank
    }

    /// Cuts it into equal parts.
    pub fn split(&self, parts: u64) -> Result<Slices, ProgramError> {
        self.slices(parts, Vec::new())
    }

    /// Cuts it into parts in proportion to `weights`.
    pub fn split_by(&self, weights: &[u64]) -> Result<Slices, ProgramError> {
        if weights.contains(&0) {
            return Err(ProgramError::EmptyPart);
        }
        let divisor = weights.iter().copied().fold(0, gcd);
        let mut edges = vec![0_u64];
        for weight in weights {
            edges.push(
                edges[edges.len() - 1]
                    .checked_add(weight / divisor)
                    .ok_or(ProgramError::TooFine)?,
            );
        }
        self.slices(edges[weights.len()], edges)
    }

    fn slices(&self, total: u64, edges: Vec<u64>) -> Result<Slices, ProgramError> {
        if total == 0 {
            return Err(ProgramError::EmptyPart);
        }
        let size = self.span.end - self.span.start;
        let common = gcd(size, total);
        let scale = total / common;
        let denominator =
            self.span.denominator.checked_mul(scale).filter(|&finer| finer <= limits::GRAIN);
        let denominator = denominator.ok_or(ProgramError::TooFine)?;
        let span = ChunkRange {
            start: self.span.start * scale,
            end: self.span.end * scale,
            denominator,
            ..self.span
        };
        Ok(Slices { whole: Self { span, ..*self }, step: size / common, total, edges })
    }
}

impl fmt::Display for Chunk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.span.fmt(f)
    }
}

/// The parts of a chunk, in order.
#[derive(Debug, Clone)]
pub struct Slices {
    /// The chunk that was cut, over a common denominator of all parts.
    whole: Chunk,
    /// What one unit of weight adds to the numerator.
    step: u64,
    total: u64,
    /// The weight before each part and after the last. Empty if every part weighs 1.
    edges: Vec<u64>,
}

impl Slices {
    /// How many parts there are: at least one.
    pub fn count(&self) -> u64 {
        if self.edges.is_empty() { self.total } else { self.edges.len() as u64 - 1 }
    }

    /// Consecutive parts as one chunk, or `None` if they are none or out of range.
    pub fn join(&self, parts: Range<u64>) -> Option<Chunk> {
        if parts.is_empty() || parts.end > self.count() {
            return None;
        }
        let whole = self.whole.span;
        let edge = |part: u64| {
            whole.start + self.step * self.edges.get(part as usize).copied().unwrap_or(part)
        };
        let (start, end) = (edge(parts.start), edge(parts.end));
        // Starting from the size avoids a slow gcd for equal parts, whose size is usually 1.
        let divisor = match end - start {
            1 => 1,
            size => gcd(gcd(size, whole.denominator), start),
        };
        let span = ChunkRange {
            start: start / divisor,
            end: end / divisor,
            denominator: whole.denominator / divisor,
            ..whole
        };
        Some(Chunk { span, ..self.whole })
    }

    /// The size of each part in blocks, if all are equal.
    pub(crate) fn equal_size(&self) -> Option<Fraction> {
        (self.total == self.count()).then_some(Fraction(self.step, self.whole.span.denominator))
    }

    /// Whether both have parts of the same sizes.
    pub(crate) fn is_cut_like(&self, other: &Self) -> bool {
        self.whole.span.is_as_large_as(&other.whole.span)
            && (self.total, &self.edges) == (other.total, &other.edges)
    }

    /// Every part.
    pub fn iter(&self) -> impl Iterator<Item = Chunk> + '_ {
        (0..self.count()).filter_map(|part| self.join(part..part + 1))
    }
}
