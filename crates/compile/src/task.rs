//! The compiler's unit of work.

use std::sync::Arc;

use hcclang_ir::{
    BufferId, BufferMotion, Initiator, OpControl, OpKind, Piece, Place, Rank, SourceId, Transfer,
};
use smallvec::{SmallVec, smallvec};

use crate::orbits::Orbits;

/// An index into [`TaskList::tasks`].
pub type TaskId = u32;

/// Stands for no task, node or edge in dense tables.
pub const NONE: u32 = u32::MAX;

/// A transfer between at most two ranks or, with no sources, the end of a rank's stage.
#[derive(Debug, Clone)]
pub struct Task {
    pub piece: Piece,
    pub dst: Place,
    pub sources: SmallVec<[Place; 2]>,
    pub control: OpControl,
    pub source: SourceId,
    /// Which of its rank's dies performs it, on a Target that has them.
    pub die: u8,
    /// Whether it crosses RoCE. Only its receiver then learns when it is complete.
    pub over_roce: bool,
}

impl Task {
    pub fn new(
        kind: OpKind,
        piece: Piece,
        src: Place,
        dst: Place,
        control: OpControl,
        source: SourceId,
    ) -> Self {
        let sources = match kind {
            OpKind::Copy => smallvec![src],
            OpKind::Reduce => smallvec![dst, src],
        };
        // Within one rank there is no end or layer to choose.
        let control = if src.rank == dst.rank {
            OpControl { lane: control.lane, ..OpControl::default() }
        } else {
            control
        };
        Self { piece, dst, sources, control, source, die: 0, over_roce: false }
    }

    pub fn stage_end(rank: Rank) -> Self {
        Self {
            piece: Piece { length: 0, from: 0, to: 0, blocks: 0 },
            dst: Place { rank, buffer: BufferId::INPUT, at: 0 },
            sources: SmallVec::new(),
            control: OpControl::default(),
            source: SourceId(0),
            die: 0,
            over_roce: false,
        }
    }

    pub fn is_stage_end(&self) -> bool {
        self.sources.is_empty()
    }

    /// The last source, which is the only one that can be on another rank than `dst`.
    pub fn src(&self) -> Place {
        self.sources.last().copied().unwrap_or(self.dst)
    }

    pub fn kind(&self) -> OpKind {
        if self.sources.len() > 1 { OpKind::Reduce } else { OpKind::Copy }
    }

    pub fn is_local(&self) -> bool {
        self.src().rank == self.dst.rank
    }

    /// The rank that performs it, and the other one involved: itself again if there is none.
    pub fn ranks(&self) -> (Rank, Rank) {
        match self.control.by {
            Some(Initiator::Dst) => (self.dst.rank, self.src().rank),
            _ => (self.src().rank, self.dst.rank),
        }
    }

    /// The destination, then the sources.
    pub fn places(&self) -> impl Iterator<Item = Place> + '_ {
        std::iter::once(self.dst).chain(self.sources.iter().copied())
    }

    pub fn transfer(&self) -> Transfer {
        let sources = SmallVec::from_slice(&self.sources);
        Transfer {
            piece: self.piece,
            dst: self.dst,
            sources,
            layer: self.control.layer,
            done: None,
            atomic: false,
        }
    }
}

/// Tasks, in an order that preserves the meaning of the Program.
///
/// Until scratch is allocated, slots are virtual: each has one tenant, and blocks as wide as the
/// grain. A shift moves their data as it does that of a user buffer.
///
/// Each task is performed by a representative, and its piece is rigid.
#[derive(Debug)]
pub struct TaskList {
    pub tasks: Vec<Task>,
    pub grain: u64,
    pub orbits: Arc<Orbits>,
    pub motion: Arc<BufferMotion>,
    /// Whether operations stay as they were written.
    pub verbatim: bool,
    /// How many virtual slots each rank has.
    pub slots: Vec<u32>,
    /// Slots that a fault report should call messages, because the user never asked for that
    /// scratch.
    pub messages: Vec<(Rank, BufferId)>,
}

impl TaskList {
    pub fn ranks(&self) -> u32 {
        self.slots.len() as u32
    }

    /// A list that moves places as this one does, for use while this one is rewritten.
    pub fn without_tasks(&self) -> Self {
        let (orbits, motion) = (self.orbits.clone(), self.motion.clone());
        Self { tasks: Vec::new(), slots: Vec::new(), messages: Vec::new(), orbits, motion, ..*self }
    }

    pub fn fresh_slot(&mut self, rank: Rank) -> BufferId {
        let rank = self.orbits.representative(rank);
        self.slots[rank as usize] += 1;
        BufferId::slot(self.slots[rank as usize] - 1)
    }

    /// One value for each buffer, by rank and [`BufferId::index`].
    pub fn per_buffer<T: Clone>(&self, value: T) -> Vec<Vec<T>> {
        self.slots.iter().map(|&slots| vec![value.clone(); BufferId::slot(slots).index()]).collect()
    }
}
