//! A Program's operations, packed.

use std::hash::Hash;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::{OpControl, OpKind, Operation};
use crate::{ChunkRange, SourceId, limits};

const _: () = assert!(limits::RANKS <= 1 << u16::BITS);

/// A Program's operations, in written order.
///
/// Large Programs move the same few ranges on many ranks, from a few lines. Each range and each
/// line's choices are therefore kept once, and an operation takes 16 bytes instead of 80.
#[derive(Debug, Clone, Default)]
pub struct Operations {
    packed: Vec<PackedOperation>,
    /// All on rank 0.
    ranges: Interner<ChunkRange>,
    attributes: Interner<Attributes>,
}

#[derive(Debug, Clone, Copy)]
struct PackedOperation {
    /// Those of the source and of the destination.
    ranks: [u16; 2],
    ranges: [u32; 2],
    attributes: u32,
}

/// All of an [`Operation`] but its chunks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Attributes {
    kind: OpKind,
    control: OpControl,
    source: SourceId,
    joins_group: bool,
    opens_stage: bool,
}

#[derive(Debug, Clone)]
struct Interner<T> {
    values: IndexSet<T, FxBuildHasher>,
    /// The latest number. The next is often the same.
    recent: usize,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: IndexSet::default(), recent: 0 }
    }
}

impl<T: Copy + Eq + Hash> Interner<T> {
    fn number(&mut self, value: T) -> u32 {
        if self.values.get_index(self.recent) != Some(&value) {
            self.recent = self.values.insert_full(value).0;
        }
        self.recent as u32
    }

    fn value(&self, number: u32) -> T {
        self.values[number as usize]
    }
}

impl Operations {
    /// How many there are.
    pub fn len(&self) -> usize {
        self.packed.len()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.packed.is_empty()
    }

    /// The one at a position.
    pub fn get(&self, index: usize) -> Option<Operation> {
        self.packed.get(index).map(|packed| self.unpack(packed))
    }

    /// Each in turn.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Operation> + ExactSizeIterator + Clone {
        self.packed.iter().map(|packed| self.unpack(packed))
    }

    /// Each group, and each operation that is in none.
    pub fn groups(&self) -> impl Iterator<Item = SmallVec<[Operation; 1]>> {
        let groups =
            self.packed.chunk_by(|_, next| self.attributes.value(next.attributes).joins_group);
        groups.map(|group| group.iter().map(|packed| self.unpack(packed)).collect())
    }

    pub(super) fn push(&mut self, operation: Operation) {
        let Operation { kind, src, dst, control, source, joins_group, opens_stage } = operation;
        let attributes = Attributes { kind, control, source, joins_group, opens_stage };
        if self.packed.len() == self.packed.capacity() {
            // Untouched capacity costs nothing, and saves copies.
            self.packed.reserve((7 * self.packed.len()).min(1 << 22));
        }
        self.packed.push(PackedOperation {
            ranks: [src.rank as u16, dst.rank as u16],
            ranges: [src, dst].map(|chunk| self.ranges.number(ChunkRange { rank: 0, ..chunk })),
            attributes: self.attributes.number(attributes),
        });
    }

    #[inline]
    fn unpack(&self, packed: &PackedOperation) -> Operation {
        let Attributes { kind, control, source, joins_group, opens_stage } =
            self.attributes.value(packed.attributes);
        let chunk = |end: usize| ChunkRange {
            rank: packed.ranks[end].into(),
            ..self.ranges.value(packed.ranges[end])
        };
        Operation { kind, src: chunk(0), dst: chunk(1), control, source, joins_group, opens_stage }
    }
}

impl PartialEq for Operations {
    fn eq(&self, other: &Self) -> bool {
        self.iter().eq(other.iter())
    }
}
