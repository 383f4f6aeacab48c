//! Makes groups sequential.
//!
//! An operation that would overwrite what its group still reads writes to scratch instead, and is
//! committed once the whole group has read. So a swap works, and its two halves still run in
//! parallel.

use std::ops::Range;
use std::sync::Arc;

use hcclang_ir::{
    BufferId, ChunkMap, ChunkRange, IntervalMap, OpControl, OpKind, Operation, Rank, Shift,
    SourceId,
};
use rustc_hash::FxHashMap;

use crate::orbits::Orbits;

/// A buffer of the Program, or scratch that this pass adds.
pub type RankBuffer = (Rank, BufferId);

/// An operation in units, whose source and destination do not overlap. It is in the frame of
/// its source's rank.
#[derive(Debug, Clone, Copy)]
pub struct UnitOperation {
    pub kind: OpKind,
    pub src: RankBuffer,
    pub src_at: u64,
    pub dst: RankBuffer,
    pub dst_at: u64,
    pub units: u64,
    pub control: OpControl,
    pub source: SourceId,
}

/// Rewrites one group at a time.
pub struct Ungrouper<'a> {
    chunks: &'a ChunkMap,
    pub orbits: Arc<Orbits>,
    next_scratch: Vec<u32>,
    /// What the group reads on the representatives: sorted and disjoint.
    read: Vec<(RankBuffer, Range<u64>)>,
    /// Moves that happen together: none writes what another reads.
    pub first: Vec<UnitOperation>,
    /// The commits that follow them, of which the same holds.
    pub second: Vec<UnitOperation>,
}

impl<'a> Ungrouper<'a> {
    pub fn new(chunks: &'a ChunkMap) -> Self {
        let symmetry = &chunks.motion.symmetry;
        let next_scratch = (0..symmetry.ranks()).map(|rank| chunks.scratch_chunks(rank)).collect();
        Self {
            chunks,
            orbits: Arc::new(Orbits::new(symmetry.clone())),
            next_scratch,
            read: Vec::new(),
            first: Vec::new(),
            second: Vec::new(),
        }
    }

    /// Fills [`first`](Self::first) and [`second`](Self::second).
    pub fn rewrite(&mut self, group: &[Operation]) {
        let chunks = self.chunks;
        let locate = |span: ChunkRange| {
            let (buffer, units) = chunks.locate(span);
            ((span.rank, buffer), units)
        };
        self.first.clear();
        self.second.clear();
        for &Operation { kind, src, dst, control, source, .. } in group {
            let ((src, from), (dst, to)) = (locate(src), locate(dst));
            let (src_at, dst_at, units) = (from.start, to.start, to.end - to.start);
            let written = UnitOperation { kind, src, src_at, dst, dst_at, units, control, source };
            self.first.push(self.seen_from_source(written));
        }
        if !self.orbits.is_plain() {
            self.sort_runs();
        }
        self.collect_reads();

        // Per buffer: what is committed late, and the latest move that was redirected to scratch.
        let mut late: FxHashMap<RankBuffer, (IntervalMap<bool>, Option<UnitOperation>)> =
            FxHashMap::default();
        let mut cursor = 0;
        for index in 0..self.first.len() {
            let direct = self.first[index];
            let home = self.orbits.shift_from(direct.dst.0);
            let (buffer, at) = self.shift(home, direct.dst, direct.dst_at, direct.units);
            let written = at..at + direct.units;
            // A reduction must not overtake an earlier one into the same place.
            let follows_late = late
                .get(&buffer)
                .is_some_and(|known| known.0.get(written.clone()).any(|cell| *cell.1));
            if !follows_late && !self.is_read(buffer, &written, &mut cursor) {
                continue;
            }
            let (committed, latest) =
                late.entry(buffer).or_insert_with(|| (IntervalMap::new(false), None));
            committed.replace(written, true, |_, _| {});
            // Neighbours share their scratch, so that they can still be merged.
            let neighbour = latest.filter(|last| {
                (last.src, last.dst.0) == (direct.src, direct.dst.0)
                    && last.dst_at + last.units == direct.dst_at
            });
            let scratch =
                neighbour.map_or_else(|| self.fresh_scratch(direct.dst.0), |last| last.dst);
            self.first[index] =
                *latest.insert(UnitOperation { kind: OpKind::Copy, dst: scratch, ..direct });
            self.second.push(self.seen_from_source(UnitOperation {
                src: scratch,
                src_at: direct.dst_at,
                control: OpControl::default(),
                ..direct
            }));
        }
    }

    /// The image of a chunk.
    #[inline]
    fn shift(
        &self,
        shift: Shift,
        (rank, buffer): RankBuffer,
        at: u64,
        units: u64,
    ) -> (RankBuffer, u64) {
        (
            (self.orbits.apply(shift, rank), buffer),
            self.chunks.motion.chunk(shift, buffer, at, units),
        )
    }

    #[inline]
    fn seen_from_source(&self, step: UnitOperation) -> UnitOperation {
        let shift = self.orbits.shift_from(step.src.0);
        let (src, src_at) = self.shift(shift, step.src, step.src_at, step.units);
        let (dst, dst_at) = self.shift(shift, step.dst, step.dst_at, step.units);
        UnitOperation { src, src_at, dst, dst_at, ..step }
    }

    /// Neighbours merge only if they come in order, and a change of frame reorders slices. So this
    /// sorts each run of moves over one link, unless their order matters.
    fn sort_runs(&mut self) {
        let link = |step: &UnitOperation| (step.kind, step.src, step.dst, step.control);
        for run in self.first.chunk_by_mut(|a, b| link(a) == link(b)) {
            if run[0].control.lane.is_some() || run.is_sorted_by_key(|step| step.dst_at) {
                continue;
            }
            let mut sorted = run.to_vec();
            sorted.sort_by_key(|step| step.dst_at);
            if sorted.is_sorted_by(|a, b| a.dst_at + a.units <= b.dst_at) {
                run.copy_from_slice(&sorted);
            }
        }
    }

    fn collect_reads(&mut self) {
        self.read.clear();
        self.read.extend(
            self.first.iter().map(|step| (step.src, step.src_at..step.src_at + step.units)),
        );
        self.read.sort_unstable_by_key(|(buffer, units)| (*buffer, units.start));
        self.read.dedup_by(|next, kept| {
            let joins = next.0 == kept.0 && next.1.start <= kept.1.end;
            if joins {
                kept.1.end = kept.1.end.max(next.1.end);
            }
            joins
        });
    }

    /// `cursor` keeps the answer's position. A group mostly goes through the ranks in order, so the
    /// next answer is often right after it.
    fn is_read(&self, buffer: RankBuffer, units: &Range<u64>, cursor: &mut usize) -> bool {
        let precedes =
            |read: &(RankBuffer, Range<u64>)| (read.0, read.1.start) < (buffer, units.end);
        *cursor = match self.read.get(*cursor..) {
            Some([this, next, ..]) if precedes(this) && !precedes(next) => *cursor + 1,
            _ => self.read.partition_point(precedes),
        };
        self.read[..*cursor].last().is_some_and(|read| read.0 == buffer && read.1.end > units.start)
    }

    fn fresh_scratch(&mut self, rank: Rank) -> RankBuffer {
        let next = &mut self.next_scratch[self.orbits.representative(rank) as usize];
        (rank, BufferId::slot(std::mem::replace(next, *next + 1)))
    }
}
