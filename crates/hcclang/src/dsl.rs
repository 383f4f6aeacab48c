//! The language, for Programs that are written in Rust.

use std::panic::Location;

use hcclang_ir::{
    Chunk, OpControl, OpKind, Program, ProgramError, Rank, RankIndex, RankedChunk, Side, Source,
    SourceId, SymmetricBuilder, SymmetryError,
};

/// Adds the language's operations to a [`Program`]. A fault is shown at the line of the call.
pub trait ProgramExt {
    /// A rank's whole input.
    fn input(&self, rank: Rank) -> Result<Chunk, ProgramError>;

    /// A rank's whole output.
    fn output(&self, rank: Rank) -> Result<Chunk, ProgramError>;

    /// `dst = src`. Returns `dst`.
    #[track_caller]
    fn copy(&mut self, src: Chunk, dst: Chunk) -> Result<Chunk, ProgramError> {
        self.add(OpKind::Copy, src, dst, OpControl::default())
    }

    /// `dst = dst op src`, for the operator of the call. Returns `dst`.
    #[track_caller]
    fn reduce(&mut self, src: Chunk, dst: Chunk) -> Result<Chunk, ProgramError> {
        self.add(OpKind::Reduce, src, dst, OpControl::default())
    }

    /// Either operation, with a choice of the initiator, the layer or the lane. Returns `dst`.
    #[track_caller]
    fn add(
        &mut self,
        kind: OpKind,
        src: Chunk,
        dst: Chunk,
        control: OpControl,
    ) -> Result<Chunk, ProgramError>;
}

impl ProgramExt for Program {
    fn input(&self, rank: Rank) -> Result<Chunk, ProgramError> {
        self.buffer(self.rank(rank.into())?, Side::Input)
    }

    fn output(&self, rank: Rank) -> Result<Chunk, ProgramError> {
        self.buffer(self.rank(rank.into())?, Side::Output)
    }

    fn add(
        &mut self,
        kind: OpKind,
        src: Chunk,
        dst: Chunk,
        control: OpControl,
    ) -> Result<Chunk, ProgramError> {
        let source = caller(self);
        self.push(kind, src, dst, control, source).map(|()| dst)
    }
}

/// Adds the language's operations to a [`SymmetricBuilder`], in which every rank performs each.
pub trait SymmetricExt {
    /// A rank's whole input.
    fn input(&self, rank: &RankIndex) -> Result<RankedChunk, SymmetryError>;

    /// A rank's whole output.
    fn output(&self, rank: &RankIndex) -> Result<RankedChunk, SymmetryError>;

    /// `dst = src`.
    #[track_caller]
    fn copy(&mut self, src: &RankedChunk, dst: &RankedChunk) -> Result<(), SymmetryError> {
        self.add(OpKind::Copy, src, dst, OpControl::default())
    }

    /// `dst = dst op src`, for the operator of the call.
    #[track_caller]
    fn reduce(&mut self, src: &RankedChunk, dst: &RankedChunk) -> Result<(), SymmetryError> {
        self.add(OpKind::Reduce, src, dst, OpControl::default())
    }

    /// Either operation, with a choice of the initiator, the layer or the lane.
    #[track_caller]
    fn add(
        &mut self,
        kind: OpKind,
        src: &RankedChunk,
        dst: &RankedChunk,
        control: OpControl,
    ) -> Result<(), SymmetryError>;
}

impl SymmetricExt for SymmetricBuilder {
    fn input(&self, rank: &RankIndex) -> Result<RankedChunk, SymmetryError> {
        self.buffer(rank, Side::Input)
    }

    fn output(&self, rank: &RankIndex) -> Result<RankedChunk, SymmetryError> {
        self.buffer(rank, Side::Output)
    }

    fn add(
        &mut self,
        kind: OpKind,
        src: &RankedChunk,
        dst: &RankedChunk,
        control: OpControl,
    ) -> Result<(), SymmetryError> {
        let source = caller(self.program_mut());
        self.push(kind, src, dst, control, source)
    }
}

/// The user's line, as one of the Program's.
#[track_caller]
fn caller(program: &mut Program) -> SourceId {
    let (file, line) = (Location::caller().file(), Location::caller().line());
    let known = program.sources().iter().position(|known| known.line == line && known.file == file);
    let known = known.map(|nth| SourceId(nth as u32));
    known.unwrap_or_else(|| program.add_source(Source { file: file.into(), line, step: None }))
}
