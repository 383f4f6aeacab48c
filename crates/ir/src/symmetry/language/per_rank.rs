//! A list with an entry for each rank, which a [`RankIndex`] can index.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::builder::SymmetricBuilder;
use super::chunks::{RankedChunk, RankedSlices};
use super::index::{Digit, RankIndex};
use crate::symmetry::SymmetryError;
use crate::{Chunk, Fraction, ProgramError, Rank, Slices, Symmetry, limits};

type Steps = SmallVec<[(Digit, Fraction); 3]>;

/// Entry `r` is a chunk of rank `r`, or the parts of one. When an entry is first selected, all
/// entries of its orbit are checked to be its images.
#[derive(Debug, Clone)]
pub struct PerRank {
    entries: Vec<Slices>,
    /// By representative: how its entry moves.
    checked: FxHashMap<Rank, Steps>,
}

impl From<Vec<Slices>> for PerRank {
    fn from(entries: Vec<Slices>) -> Self {
        Self { entries, checked: FxHashMap::default() }
    }
}

impl From<Vec<Chunk>> for PerRank {
    fn from(chunks: Vec<Chunk>) -> Self {
        Vec::from_iter(chunks.iter().map(|it| it.split(1).expect("one part"))).into()
    }
}

fn whole(slices: &Slices) -> Chunk {
    slices.join(0..slices.count()).expect("at least one part")
}

impl PerRank {
    /// A rank's entry, as one chunk. This is how an operation names a peer's scratch.
    pub fn chunk(
        &mut self,
        builder: &mut SymmetricBuilder,
        rank: &RankIndex,
    ) -> Result<RankedChunk, SymmetryError> {
        self.slices(builder, rank).map(|slices| slices.whole)
    }

    /// The parts of a rank's entry.
    pub fn slices(
        &mut self,
        builder: &mut SymmetricBuilder,
        rank: &RankIndex,
    ) -> Result<RankedSlices, SymmetryError> {
        let symmetry = builder.symmetry().clone();
        let rank = builder.base_rank(&rank.among(symmetry.ranks().into())?)?;
        if self.entries.len() != symmetry.ranks() as usize {
            let (entries, ranks) = (self.entries.len(), symmetry.ranks());
            return Err(SymmetryError(format!(
                "the list has {entries} entries; it needs one for each of the {ranks} ranks"
            )));
        }
        let base = self.entries[rank as usize].clone();
        let span = builder.program().locate(whole(&base))?;
        let representative = rank - symmetry.locate(rank).1.0;
        let mut steps = match self.checked.entry(representative) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => {
                new.insert(check_orbit(&self.entries, builder, representative)?).clone()
            }
        };
        for (digit, _) in &mut steps {
            digit.offset = (digit.offset + symmetry.axes()[digit.axis].digit(rank)) % digit.length;
        }
        let scratch = span.buffer.slot_index().map(|_| span);
        Ok(RankedSlices { whole: RankedChunk { base: whole(&base), steps, whole: scratch }, base })
    }
}

/// How the representative's entry moves. Scratch is shared among the orbit, and counts as staying.
fn check_orbit(
    entries: &[Slices],
    builder: &mut SymmetricBuilder,
    representative: Rank,
) -> Result<Steps, SymmetryError> {
    let (symmetry, model) = (builder.symmetry().clone(), &entries[representative as usize]);
    let (first, chunk) = (whole(model), |rank: Rank| whole(&entries[rank as usize]));
    let unlike = |rank: Rank| {
        SymmetryError(format!(
            "entry {rank}, which is {}, is not to rank {rank} what {first} is to rank \
             {representative}; each rank's entry must be its own, and alike",
            chunk(rank)
        ))
    };
    let mut grain = 1;
    for rank in symmetry.images(representative) {
        let span = builder.program().locate(chunk(rank))?;
        let is_alike = span.rank == rank
            && span.buffer.side() == first.span.buffer.side()
            && entries[rank as usize].is_cut_like(model);
        if !is_alike {
            return Err(unlike(rank));
        }
        grain = limits::common_grain(grain, span.denominator).ok_or(ProgramError::TooFine)?;
    }
    if first.span.buffer.slot_index().is_some() {
        symmetry.images(representative).for_each(|rank| builder.share_scratch(first, chunk(rank)));
        return Ok(Steps::new());
    }
    let start = |rank: Rank| chunk(rank).span.units(grain).start;
    let steps = fit(&symmetry, grain, |shift| start(representative + shift));
    let expected = |rank: Rank| {
        steps.iter().fold(start(representative), |at, &(digit, Fraction(step, _))| {
            let moved = (digit.offset + symmetry.axes()[digit.axis].digit(rank)) % digit.length;
            at.wrapping_add(u64::from(moved) * step).wrapping_sub(u64::from(digit.offset) * step)
        })
    };
    let stray = symmetry.images(representative).find(|&rank| start(rank) != expected(rank));
    stray.map_or(Ok(steps), |rank| Err(unlike(rank)))
}

/// The steps that would give these starts along each axis, if any would.
fn fit(symmetry: &Symmetry, grain: u64, start: impl Fn(Rank) -> u64) -> Steps {
    let steps = symmetry.axes().iter().enumerate().filter_map(|(axis, it)| {
        let (length, at) = (it.length, |steps: u32| start(steps % it.length * it.stride));
        let lowest = (0..length).min_by_key(|&steps| at(steps))?;
        let (offset, step) = ((length - lowest) % length, at(lowest + 1) - at(lowest));
        (step > 0).then_some((Digit { axis, length, offset }, Fraction(step, grain)))
    });
    steps.collect()
}
