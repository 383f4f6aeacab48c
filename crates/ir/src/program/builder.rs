//! A Program and its operations, which are checked as they are added.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use super::Operations;
use super::group::GroupWrites;
use crate::spellings;
use crate::{
    BufferId, Chunk, ChunkRange, Collective, ProgramError, Rank, Side, Source, SourceId, limits,
};

/// Whether an operation overwrites its destination or combines with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum OpKind {
    /// `dst = src`.
    Copy,
    /// `dst = dst op src`.
    Reduce,
}

spellings! { OpKind, "operation", Copy => ["copy"], Reduce => ["reduce"] }

/// The end of a transfer that performs it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Initiator {
    /// The source's rank pushes.
    Src,
    /// The destination's rank pulls.
    Dst,
}

spellings! { Initiator, "end", Src => ["src"], Dst => ["dst"] }

/// The choices that a user may make for an operation, in place of the compiler.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct OpControl {
    /// Who performs the transfer.
    pub by: Option<Initiator>,
    /// The network layer that it crosses.
    pub layer: Option<u8>,
    /// One rank's transfers in one lane run serially, in written order.
    pub lane: Option<u16>,
}

/// A copy or a reduction between equally large chunks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Operation {
    /// Which of the two.
    pub kind: OpKind,
    /// What is read.
    pub src: ChunkRange,
    /// What is written.
    pub dst: ChunkRange,
    /// The user's choices.
    pub control: OpControl,
    /// The line that asked for it.
    pub source: SourceId,
    /// Whether it is in one group with the operation before it.
    pub joins_group: bool,
    /// Whether a stage ended just before it.
    pub opens_stage: bool,
}

/// A collective algorithm, and its builder.
#[derive(Debug, Clone)]
pub struct Program {
    pub(super) id: u64,
    name: String,
    collective: Collective,
    operations: Operations,
    sources: Vec<Source>,
    grain: u64,
    pub(super) scratch_chunks: Vec<u32>,
    /// The index of the open group's first operation.
    group: Option<usize>,
    written: Vec<GroupWrites>,
    /// The ranks that the open group writes to.
    written_ranks: Vec<Rank>,
    stage_ended: bool,
}

impl Program {
    /// An empty Program.
    pub fn new(name: impl Into<String>, collective: Collective) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let ranks = collective.ranks() as usize;
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            name: name.into(),
            collective,
            operations: Operations::default(),
            sources: Vec::new(),
            grain: 1,
            scratch_chunks: vec![0; ranks],
            group: None,
            written: vec![GroupWrites::default(); ranks],
            written_ranks: Vec::new(),
            stage_ended: false,
        }
    }

    /// Whether another has the same name, operations and lines, and so compiles to the same Plan.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.name, &self.collective, self.grain) == (&other.name, &other.collective, other.grain)
            && (&self.operations, &self.sources) == (&other.operations, &other.sources)
            && self.scratch_chunks == other.scratch_chunks
    }

    /// The algorithm's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What it must achieve.
    pub fn collective(&self) -> &Collective {
        &self.collective
    }

    /// The operations, in written order.
    pub fn operations(&self) -> &Operations {
        &self.operations
    }

    /// The least number of units in a block that makes every operation's chunks whole.
    pub fn grain(&self) -> u64 {
        self.grain
    }

    /// How many scratch chunks a rank has asked for.
    pub fn scratch_chunks(&self, rank: Rank) -> u32 {
        self.scratch_chunks[rank as usize]
    }

    /// The lines that [`SourceId`]s index.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The deepest directory that holds all source files. A Plan names them relative to it.
    /// Names that are no paths, such as `allreduce/ring`, stay as they are.
    pub fn directory(&self) -> PathBuf {
        let mut parents = self
            .sources
            .iter()
            .map(|source| Path::new(&source.file))
            .filter(|path| path.is_absolute() || path.extension().is_some())
            .filter_map(Path::parent);
        let first = parents.next().unwrap_or(Path::new(""));
        let common =
            |known: &Path, other: &Path| known.ancestors().position(|dir| other.starts_with(dir));
        let up =
            parents.map(|other| common(first, other)).try_fold(0, |most, up| Some(most.max(up?)));
        up.and_then(|up| first.ancestors().nth(up)).unwrap_or(Path::new("")).to_owned()
    }

    /// Registers a line for operations to name.
    pub fn add_source(&mut self, source: Source) -> SourceId {
        self.sources.push(source);
        SourceId(self.sources.len() as u32 - 1)
    }

    /// The rank, if it is one of the collective's.
    pub fn rank(&self, rank: i64) -> Result<Rank, ProgramError> {
        let last = self.collective.ranks() - 1;
        Rank::try_from(rank)
            .ok()
            .filter(|&rank| rank <= last)
            .ok_or(ProgramError::RankOutOfRange { rank, last })
    }

    /// A rank's whole input or output.
    pub fn buffer(&self, rank: Rank, side: Side) -> Result<Chunk, ProgramError> {
        let blocks = self.collective.blocks(self.rank(rank.into())?, side);
        if blocks == 0 {
            return Err(ProgramError::NoBuffer {
                rank,
                side,
                collective: self.collective.to_string(),
            });
        }
        let (buffer, first) = self.collective.home(rank, side);
        let span = ChunkRange {
            rank,
            buffer,
            start: first.into(),
            end: (first + blocks).into(),
            denominator: 1,
        };
        Ok(Chunk { program: self.id, span })
    }

    /// Fresh scratch on a rank, as large as `like`.
    pub fn scratch(&mut self, rank: Rank, like: Chunk) -> Result<Chunk, ProgramError> {
        let (rank, like) = (self.rank(rank.into())?, self.locate(like)?);
        let made = &mut self.scratch_chunks[rank as usize];
        if *made as usize == limits::OPERATIONS {
            return Err(ProgramError::TooLong);
        }
        *made += 1;
        Ok(Chunk {
            program: self.id,
            span: ChunkRange { rank, buffer: BufferId::slot(*made - 1), ..like },
        })
    }

    /// Where a chunk lies, if it is one of this Program's.
    pub fn locate(&self, chunk: Chunk) -> Result<ChunkRange, ProgramError> {
        if chunk.program == self.id {
            Ok(chunk.span)
        } else {
            Err(ProgramError::ForeignChunk(chunk.to_string()))
        }
    }

    /// Appends a copy or a reduction. If it is refused, the Program stays as it was.
    pub fn push(
        &mut self,
        kind: OpKind,
        src: Chunk,
        dst: Chunk,
        control: OpControl,
        source: SourceId,
    ) -> Result<(), ProgramError> {
        let (src, dst) = (self.locate(src)?, self.locate(dst)?);
        if !src.is_as_large_as(&dst) {
            let sized = |span: ChunkRange| format!("{span}, of size {}", span.size());
            return Err(ProgramError::UnequalChunks {
                src: sized(src) + " in blocks,",
                dst: sized(dst),
            });
        }
        if kind == OpKind::Copy && src == dst {
            return Ok(());
        }
        if self.operations.len() == limits::OPERATIONS {
            return Err(ProgramError::TooLong);
        }
        let grain = refine(refine(self.grain, src.denominator)?, dst.denominator)?;
        if self.group.is_some() {
            self.record_group_write(dst, kind, source)?;
        }
        self.grain = grain;
        let joins_group = self.group.is_some_and(|first| first < self.operations.len());
        let opens_stage = std::mem::take(&mut self.stage_ended);
        self.operations.push(Operation {
            kind,
            src,
            dst,
            control,
            source,
            joins_group,
            opens_stage,
        });
        Ok(())
    }

    /// Records that the open group writes `dst`. Fails if that conflicts with another of its
    /// writes.
    fn record_group_write(
        &mut self,
        dst: ChunkRange,
        kind: OpKind,
        source: SourceId,
    ) -> Result<(), ProgramError> {
        let written = &mut self.written[dst.rank as usize];
        self.written_ranks.extend(written.is_empty().then_some(dst.rank));
        written.record(dst, kind, source).map_err(|clash| {
            let earlier = self.sources.get(clash.0 as usize);
            let earlier = earlier.map_or("an earlier operation".to_owned(), Source::to_string);
            ProgramError::OverlappingWrites { chunk: dst.to_string(), earlier }
        })
    }

    /// Opens a group: its operations all read the values from before it.
    pub fn begin_group(&mut self) -> Result<(), ProgramError> {
        if self.group.is_some() {
            return Err(ProgramError::NestedGroup);
        }
        self.group = Some(self.operations.len());
        Ok(())
    }

    /// Closes the open group, if there is one.
    pub fn end_group(&mut self) {
        self.group = None;
        self.written_ranks.drain(..).for_each(|rank| self.written[rank as usize].clear());
    }

    /// Ends a stage: a rank starts later work only when its part of the earlier work is done.
    pub fn end_stage(&mut self) -> Result<(), ProgramError> {
        if self.group.is_some() {
            return Err(ProgramError::StageInGroup);
        }
        self.stage_ended = true;
        Ok(())
    }
}

/// The least multiple of `grain` that `denominator` divides.
fn refine(grain: u64, denominator: u64) -> Result<u64, ProgramError> {
    limits::common_grain(grain, denominator).ok_or(ProgramError::TooFine)
}
