//! A Program in which each operation stands for all its images.

use std::ops::Range;

use num_integer::gcd;
use rustc_hash::FxHashMap;

use super::{BufferMotion, SliceRotation, Symmetry, SymmetryError, UnrollError};
use crate::{
    BufferId, Chunk, ChunkRange, Interrupt, IntervalMap, OpKind, Operation, Program, ProgramError,
    Rank, Side, SourceId, limits,
};

/// Each operation or group of `base` stands for its images under all shifts, which form one group.
///
/// Operations may name any ranks. Every chunk must be rigid: a part of one block, or a run of whole
/// blocks, that each shift takes to one range. Scratch moves like the chunk that it is `like`, and
/// every image has scratch of its own, unless it is [shared](Self::share_scratch).
#[derive(Debug, Clone)]
pub struct SymmetricProgram {
    /// One image of each operation.
    pub base: Program,
    /// How shifts move ranks, and the blocks that are named after ranks.
    pub symmetry: Symmetry,
    /// How they move slices.
    pub slices: SliceRotation,
    /// Each is a scratch chunk and one of its images.
    shared: Vec<[ChunkRange; 2]>,
}

/// Where the chunks of a valid [`SymmetricProgram`] lie, and how shifts move them. The ranks of an
/// orbit number their scratch alike.
#[derive(Debug, Clone)]
pub struct ChunkMap {
    /// Its grain makes every image of every chunk whole.
    pub motion: BufferMotion,
    /// By rank and scratch chunk of the base: its number in the orbit, and what to add to its
    /// positions. Empty if no chunk changes.
    scratch: Vec<Vec<(u32, i64)>>,
    /// By orbit.
    scratch_chunks: Vec<u32>,
}

impl ChunkMap {
    /// The map of a Program with no symmetry, which leaves every chunk as it is.
    pub fn plain(program: &Program) -> Self {
        let (collective, ranks) = (program.collective(), program.collective().ranks());
        let symmetry = Symmetry::none(ranks);
        Self {
            motion: BufferMotion::new(collective, symmetry, SliceRotation::NONE, program.grain()),
            scratch: Vec::new(),
            scratch_chunks: (0..ranks).map(|rank| program.scratch_chunks(rank)).collect(),
        }
    }

    /// The buffer and the units of a chunk of the base.
    #[inline]
    pub fn locate(&self, chunk: ChunkRange) -> (BufferId, Range<u64>) {
        let units = chunk.units(self.motion.grain);
        match chunk.buffer.slot_index().zip(self.scratch.get(chunk.rank as usize)) {
            None => (chunk.buffer, units),
            Some((index, chunks)) => {
                let (number, offset) = chunks[index];
                let moved = |at: u64| at.wrapping_add_signed(offset);
                (BufferId::slot(number), moved(units.start)..moved(units.end))
            }
        }
    }

    /// How many scratch chunks a rank has, once all images have theirs.
    pub fn scratch_chunks(&self, rank: Rank) -> u32 {
        self.scratch_chunks[self.motion.symmetry.locate(rank).0 as usize]
    }
}

impl SymmetricProgram {
    /// Whether the parts fit together is for [`validate`](Self::validate) to say.
    pub fn new(base: Program, symmetry: Symmetry, slices: SliceRotation) -> Self {
        Self { base, symmetry, slices, shared: Vec::new() }
    }

    /// Says that the whole scratch chunk `image` is what `original` is in the image on that rank. An
    /// operation can then name, for example, its neighbour's copy of its own scratch.
    pub fn share_scratch(&mut self, original: Chunk, image: Chunk) {
        self.shared.push([original.span, image.span]);
    }

    /// Whether another is written in the same way, and so compiles to the same Plan.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.symmetry, &self.slices, &self.shared)
            == (&other.symmetry, &other.slices, &other.shared)
            && self.base.is_same_as(&other.base)
    }

    /// How many operations [`unroll`](Self::unroll) would give.
    pub fn unrolled_operations(&self) -> u64 {
        self.base.operations().len() as u64 * u64::from(self.symmetry.order())
    }

    /// Refuses a Program in which some operation has no image, or in which the images of a group
    /// overwrite one another. The error names the line.
    pub fn validate(&self) -> Result<(), SymmetryError> {
        self.chunk_map().map(drop)
    }

    /// [Validates](Self::validate) the Program, and gives the places of its chunks.
    pub fn chunk_map(&self) -> Result<ChunkMap, SymmetryError> {
        let collective = self.base.collective();
        self.symmetry.require_alike_ranks(collective)?;
        if self.symmetry.axes().is_empty() && self.shared.is_empty() {
            return Ok(ChunkMap::plain(&self.base));
        }
        let shared = self.shared.iter().flatten().map(|chunk| chunk.denominator);
        let mut denominators = shared.chain([self.slices.parts.max(1)]);
        let grain = denominators.try_fold(self.base.grain(), limits::common_grain);
        let grain = grain.ok_or(ProgramError::TooFine)?;
        self.slices.validate(&self.symmetry, grain)?;
        let motion =
            BufferMotion::new(collective, self.symmetry.clone(), self.slices.clone(), grain);
        let map = self.number_scratch(motion)?;
        for group in self.base.operations().groups() {
            group.iter().try_for_each(|operation| self.require_rigid(operation, &map))?;
            self.require_separate_writes(&group, &map)?;
        }
        Ok(map)
    }

    /// The plain Program, which is what this one means. Each operation is followed by its images.
    pub fn unroll(&self, interrupt: &Interrupt) -> Result<Program, UnrollError> {
        let map = self.chunk_map()?;
        let refused = |error: ProgramError| SymmetryError(format!("unrolled, {error}"));
        if self.symmetry.axes().is_empty() && self.shared.is_empty() {
            return Ok(self.base.clone());
        } else if self.unrolled_operations() > limits::OPERATIONS as u64 {
            return Err(refused(ProgramError::TooLong).into());
        }
        let mut program = Program::new(self.base.name(), self.base.collective().clone());
        for source in self.base.sources() {
            program.add_source(source.clone());
        }
        let any = program.buffer(0, Side::Input).map_err(refused)?;
        for rank in 0..self.symmetry.ranks() {
            interrupt.poll()?;
            for _ in 0..map.scratch_chunks(rank) {
                program.scratch(rank, any).map_err(refused)?;
            }
        }
        let image = |chunk: ChunkRange, shift| {
            let ((buffer, units), grain) = (map.locate(chunk), map.motion.grain);
            let start = map.motion.chunk(shift, buffer, units.start, units.end - units.start);
            let end = start + (units.end - units.start);
            let common = gcd(gcd(end - start, grain), start);
            let [start, end, denominator] = [start, end, grain].map(|number| number / common);
            let rank = self.symmetry.apply(shift, chunk.rank);
            Chunk { span: ChunkRange { rank, buffer, start, end, denominator }, ..any }
        };
        for group in self.base.operations().groups() {
            if group[0].opens_stage {
                program.end_stage().map_err(refused)?;
            }
            program.begin_group().map_err(refused)?;
            for Operation { kind, src, dst, control, source, .. } in group {
                for shift in self.symmetry.shifts() {
                    interrupt.poll()?;
                    let (src, dst) = (image(src, shift), image(dst, shift));
                    program.push(kind, src, dst, control, source).map_err(refused)?;
                }
            }
            program.end_group();
        }
        Ok(program)
    }

    fn number_scratch(&self, motion: BufferMotion) -> Result<ChunkMap, SymmetryError> {
        let symmetry = &self.symmetry;
        let key = |chunk: ChunkRange| {
            let index = chunk.buffer.slot_index()?;
            let exists = chunk.rank < symmetry.ranks()
                && index < self.base.scratch_chunks(chunk.rank) as usize;
            exists.then_some((chunk.rank as usize, index))
        };
        let (mut originals, mut images) = (FxHashMap::default(), FxHashMap::default());
        for &[original, image] in self.shared.iter().filter(|[original, image]| original != image) {
            let refusal = || SymmetryError(format!("{image} cannot be an image of {original}"));
            let (from, to) = key(original).zip(key(image)).ok_or_else(refusal)?;
            let [(orbit, here), (other_orbit, there)] =
                [original, image].map(|chunk| symmetry.locate(chunk.rank));
            let units = original.units(motion.grain);
            if orbit != other_orbit
                || !original.is_as_large_as(&image)
                || !motion.is_rigid(original.buffer, units.clone())
            {
                return Err(refusal());
            }
            let shift = symmetry.difference(there, here);
            let start = motion.chunk(shift, original.buffer, units.start, units.end - units.start);
            let offset = start as i64 - image.units(motion.grain).start as i64;
            if originals.insert(to, (from, offset)).is_some_and(|known| known != (from, offset))
                || images.insert((from, to.0), to).is_some_and(|known| known != to)
                || from.0 == to.0
            {
                return Err(refusal());
            }
        }
        let mut scratch_chunks = vec![0; symmetry.orbits() as usize];
        let mut scratch = Vec::from_iter((0..symmetry.ranks()).map(|rank| {
            let count = &mut scratch_chunks[symmetry.locate(rank).0 as usize];
            let number = |index: u32| {
                let is_image = originals.contains_key(&(rank as usize, index as usize));
                (std::mem::replace(count, *count + u32::from(!is_image)), 0)
            };
            Vec::from_iter((0..self.base.scratch_chunks(rank)).map(number))
        }));
        for (&(rank, index), &(from, offset)) in &originals {
            if originals.contains_key(&from) {
                let cause =
                    "shared scratch must be an image of a chunk that is not itself an image";
                return Err(SymmetryError(cause.to_owned()));
            }
            scratch[rank][index] = (scratch[from.0][from.1].0, offset);
        }
        Ok(ChunkMap { motion, scratch, scratch_chunks })
    }

    pub(super) fn at_line(&self, source: SourceId, cause: impl std::fmt::Display) -> SymmetryError {
        let line = self.base.sources().get(source.0 as usize).map(|line| format!("{line}: "));
        SymmetryError(format!("{}{cause}", line.unwrap_or_default()))
    }

    fn require_rigid(&self, operation: &Operation, map: &ChunkMap) -> Result<(), SymmetryError> {
        let is_torn = |chunk: &ChunkRange| {
            let (buffer, units) = map.locate(*chunk);
            units.start >= units.end.min(limits::BUFFER_UNITS)
                || !map.motion.is_rigid(buffer, units)
        };
        [operation.src, operation.dst].into_iter().find(is_torn).map_or(Ok(()), |chunk| {
            let cause = format!("a shift would tear {chunk} apart; move its parts one by one");
            Err(self.at_line(operation.source, cause))
        })
    }

    /// The images of one operation write to different ranks, so only a group can break this rule.
    fn require_separate_writes(
        &self,
        group: &[Operation],
        map: &ChunkMap,
    ) -> Result<(), SymmetryError> {
        let mut written = FxHashMap::default();
        for operation in group.iter().filter(|_| group.len() > 1) {
            let ((orbit, shift), (buffer, units)) =
                (self.symmetry.locate(operation.dst.rank), map.locate(operation.dst));
            let size = units.end - units.start;
            let start = map.motion.chunk(self.symmetry.inverse(shift), buffer, units.start, size);
            let cells = written.entry((orbit, buffer)).or_insert_with(|| IntervalMap::new(None));
            let mut clash = None;
            let write = Some((operation.kind, operation.source));
            cells.replace(start..start + size, write, |_, earlier| {
                let copies = |&(kind, _): &_| [kind, operation.kind].contains(&OpKind::Copy);
                clash = clash.or(earlier.filter(copies));
            });
            if let Some((_, line)) = clash {
                let line = self.base.sources().get(line.0 as usize);
                let earlier = line.map_or("an earlier operation".to_owned(), ToString::to_string);
                let chunk = operation.dst.to_string();
                let cause = ProgramError::OverlappingWrites { chunk, earlier };
                return Err(self.at_line(operation.source, cause));
            }
        }
        Ok(())
    }
}
