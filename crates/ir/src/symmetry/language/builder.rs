//! Records operations that all ranks perform.

use smallvec::SmallVec;

use super::chunks::RankedChunk;
use super::index::{Digit, RankIndex};
use super::inference;
use crate::symmetry::SymmetryError;
use crate::{
    Axis, Chunk, Fraction, OpControl, OpKind, Program, Rank, Side, SliceRotation, SourceId,
    SymmetricProgram, Symmetry,
};

/// Writes a Program for all ranks at once. All ranks perform each operation together, as one group.
#[derive(Debug, Clone)]
pub struct SymmetricBuilder {
    /// Its rotation of slices is inferred at the end.
    program: SymmetricProgram,
    sizes: Vec<u32>,
    /// Both ends of every operation.
    ends: Vec<(RankedChunk, SourceId)>,
    /// How many operations of the Program, from its first, were added through this.
    traced: usize,
}

impl SymmetricBuilder {
    /// Takes a Program that has no operations yet.
    ///
    /// `sizes` are the levels of the ranks, outermost first, such as `[servers, 8]`. With none, there
    /// is one level of all ranks. If they multiply to a divisor of the ranks, an innermost level is
    /// left whose members need not be alike.
    pub fn new(program: Program, sizes: &[u32]) -> Result<Self, SymmetryError> {
        let ranks = program.collective().ranks();
        let sizes = if sizes.is_empty() { vec![ranks] } else { sizes.to_vec() };
        let (mut stride, mut axes) = (ranks, Vec::new());
        for &length in &sizes {
            if length == 0 || !stride.is_multiple_of(length) {
                return Err(SymmetryError(format!(
                    "levels of sizes {sizes:?} do not fit {ranks} ranks; their product must divide it"
                )));
            }
            stride /= length;
            axes.extend((length > 1).then_some(Axis { stride, length }));
        }
        axes.reverse();
        let symmetry = Symmetry::new(ranks, &axes)?;
        symmetry.require_alike_ranks(program.collective())?;
        let program = SymmetricProgram::new(program, symmetry, SliceRotation::NONE);
        let builder = Self { program, sizes, ends: Vec::new(), traced: 0 };
        builder.require_all_traced()?;
        Ok(builder)
    }

    /// The shifts.
    pub fn symmetry(&self) -> &Symmetry {
        &self.program.symmetry
    }

    /// One image of each operation so far.
    pub fn program(&self) -> &Program {
        &self.program.base
    }

    /// For groups, stages, lines and the chunks of a [`PerRank`](super::PerRank). An operation that
    /// is added there is refused at the end.
    pub fn program_mut(&mut self) -> &mut Program {
        &mut self.program.base
    }

    /// The sizes of the levels, outermost first.
    pub fn sizes(&self) -> &[u32] {
        &self.sizes
    }

    /// The rank's position on each level, outermost first.
    pub fn positions(&self) -> Vec<RankIndex> {
        let mut axis = self.symmetry().axes().len();
        let position = |&length: &u32| {
            axis -= usize::from(length > 1);
            let digit = (length > 1).then_some((Digit { axis, length, offset: 0 }, 1));
            RankIndex { constant: 0, digits: digit.into_iter().collect() }
        };
        self.sizes.iter().map(position).collect()
    }

    /// The rank whose memory a chunk is.
    pub fn rank_of(&self, chunk: &RankedChunk) -> RankIndex {
        let (rank, symmetry) = (chunk.base.rank(), self.symmetry());
        let digits = symmetry.axes().iter().enumerate().map(|(axis, it)| {
            (Digit { axis, length: it.length, offset: it.digit(rank) }, it.stride.into())
        });
        RankIndex { constant: (rank - symmetry.locate(rank).1.0).into(), digits: digits.collect() }
    }

    /// The rank that an index names where the position on every axis is 0. Fails unless it names
    /// every rank of an orbit once.
    pub(super) fn base_rank(&self, index: &RankIndex) -> Result<Rank, SymmetryError> {
        let symmetry = self.symmetry();
        let turns = |&(digit, weight): &(Digit, i64)| {
            symmetry
                .axes()
                .get(digit.axis)
                .is_some_and(|axis| (i64::from(axis.stride), axis.length) == (weight, digit.length))
        };
        let is_representative = self.program().rank(index.constant);
        let is_representative = is_representative.is_ok_and(|it| symmetry.locate(it).1.0 == 0);
        if is_representative
            && index.digits.len() == symmetry.axes().len()
            && index.digits.iter().all(turns)
        {
            return Ok(index.base() as Rank);
        }
        Err(SymmetryError(format!(
            "{index} does not name each rank once; step from the rank along its axes, and wrap \
             round, as in (rank + 1) % {}",
            symmetry.axes().first().map_or(1, |axis| axis.length)
        )))
    }

    /// A rank's whole input or output.
    pub fn buffer(&self, rank: &RankIndex, side: Side) -> Result<RankedChunk, SymmetryError> {
        let base = self.program().buffer(self.base_rank(rank)?, side)?;
        let collective = self.program().collective();
        // In place, the smaller buffer is the rank's own block of the larger.
        let is_own_block = collective.home(collective.ranks() - 1, side).1 > 0;
        let steps = rank.digits.iter().filter(|_| is_own_block);
        let steps = steps.map(|&(digit, stride)| (digit, Fraction(stride as u64, 1))).collect();
        Ok(RankedChunk { base, steps, whole: None })
    }

    /// Fresh scratch on a rank, as large as `like`.
    pub fn scratch(&mut self, rank: &RankIndex, like: Chunk) -> Result<RankedChunk, SymmetryError> {
        let rank = self.base_rank(rank)?;
        let base = self.program.base.scratch(rank, like)?;
        Ok(RankedChunk { base, steps: SmallVec::new(), whole: Some(base.span) })
    }

    pub(super) fn share_scratch(&mut self, original: Chunk, image: Chunk) {
        self.program.share_scratch(original, image);
    }

    /// Appends a copy or a reduction that every rank performs.
    pub fn push(
        &mut self,
        kind: OpKind,
        src: &RankedChunk,
        dst: &RankedChunk,
        control: OpControl,
        source: SourceId,
    ) -> Result<(), SymmetryError> {
        self.require_all_traced()?;
        self.program.base.push(kind, src.base, dst.base, control, source)?;
        self.traced = self.program().operations().len();
        self.ends.extend([src, dst].map(|end| (end.clone(), source)));
        Ok(())
    }

    fn require_all_traced(&self) -> Result<(), SymmetryError> {
        self.program().operations().get(self.traced).map_or(Ok(()), |operation| {
            let cause = "this operation is for one rank, in a program that is written for each \
                         rank at once; write it with each_rank too";
            Err(self.program.at_line(operation.source, cause))
        })
    }

    /// The Program so far. Fails, naming a line, unless some rotation of slices makes its images
    /// exactly the operations that were written.
    pub fn build(&self) -> Result<SymmetricProgram, SymmetryError> {
        self.require_all_traced()?;
        let mut program = self.program.clone();
        program.slices = inference::infer(&program, &self.ends)?;
        inference::verify(&program, &self.ends)?;
        Ok(program)
    }
}
