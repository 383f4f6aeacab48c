//! The Plan: who moves what, and when.
//!
//! A Plan is plain data, and may be wrong in any way. Only the checker can show that it is right.
//!
//! Positions are whole numbers of *units*. A block of a user buffer is [`Plan::grain`] units wide,
//! so a position is an exact fraction of a block whatever the call's lengths are.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use num_integer::gcd;
use smallvec::SmallVec;

use crate::spellings;
use crate::{BlockLayout, BufferId, CallSizes, Collective, Rank, Side, Source, Target};

/// Every rank's buffers and queues for one collective.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Plan {
    /// The algorithm's name.
    pub name: String,
    /// What it claims to achieve.
    pub collective: Collective,
    /// The engine whose limits it claims to keep.
    pub target: Target,
    /// Where it came from.
    pub origin: Origin,
    /// The calls that it serves.
    pub counts: Counts,
    /// The units in one block.
    pub grain: u64,
    /// One for each rank of the collective.
    pub ranks: Vec<RankPlan>,
}

impl Plan {
    /// Its target or, for a recording, that of the engine that the operator ran on. An AIV
    /// recording has a target of its own, and of the others only a CCU operator launches tasks.
    pub fn running_target(&self) -> Target {
        match self.origin {
            Origin::Recorded if self.target == Target::AIV_RECORDED => Target::AIV,
            Origin::Recorded if self.steps().any(|(_, it)| it.action == Action::Launch) => {
                Target::CCU
            }
            Origin::Recorded => Target::AICPU,
            Origin::Compiled | Origin::Imported => self.target,
        }
    }
}

/// Where a Plan came from. Only compiled Plans must be safe to call back to back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// From a Program.
    Compiled,
    /// From another tool's file.
    Imported,
    /// From the calls that an operator made.
    Recorded,
}

spellings! { Origin, "origin", Compiled => ["compiled"], Imported => ["imported"], Recorded => ["recorded"] }

/// The calls that a Plan serves.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Counts {
    /// Every count. Units then differ in length, so data must stay at the same fraction of a block.
    Any,
    /// Blocks of one length that the grain divides. All units are equal, and buffers are flat: data
    /// may sit anywhere, and a piece may run on into the next block.
    Multiples,
    /// One count and element size, as flat as with `Multiples`. The grain divides a block's bytes,
    /// so a unit can be a single byte.
    Exactly {
        /// Elements in a block.
        count: u64,
        /// Bytes in an element.
        element_bytes: u64,
        /// For blocks that are uneven, displaced or empty: where each lies. A unit is then a byte,
        /// a user buffer is one row of them, and `count` is the longest block's.
        layout: Option<Arc<BlockLayout>>,
    },
}

/// One rank's part of a Plan.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RankPlan {
    /// Its buffers other than the user's, which the collective describes.
    pub slots: Vec<Slot>,
    /// They run concurrently, each in order. Queue 0 is the caller's stream: its start is the
    /// rank's entry and its end the exit.
    pub queues: Vec<Vec<Step>>,
}

/// A buffer's extent: a row of equally wide blocks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BufferShape {
    /// How many blocks.
    pub blocks: u32,
    /// The units in each.
    pub width: u64,
}

impl BufferShape {
    /// The units in all blocks.
    pub fn units(self) -> u64 {
        self.width.saturating_mul(self.blocks.into())
    }
}

/// A buffer that is not the user's. It starts undefined.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slot {
    /// What memory it is.
    pub kind: SlotKind,
    /// How large it is.
    pub shape: BufferShape,
}

/// The memory behind a slot.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SlotKind {
    /// The communicator's scratch.
    Scratch,
    /// An engine's own memory, which no peer can address.
    OnChip,
    /// One message of a two-sided algorithm.
    Message,
}

spellings! { SlotKind, "slot kind", Scratch => ["scratch"], OnChip => ["onchip"], Message => ["message"] }

/// One instruction of a queue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Step {
    /// What it does.
    pub action: Action,
    /// The line that it came from.
    pub source: Option<Arc<Source>>,
}

impl Step {
    /// The first other rank that it involves, when `rank` performs it.
    pub fn peer(&self, rank: Rank) -> Option<Rank> {
        match &self.action {
            Action::Transfer(transfer) => transfer.peer(rank),
            Action::Signal(flag) | Action::Wait(flag) => {
                Some(flag.peer).filter(|&peer| peer != rank)
            }
            Action::Launch => None,
        }
    }
}

/// What a step does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Action {
    /// Moves data.
    Transfer(Box<Transfer>),
    /// Sets a flag of rank `peer`. If it is set already, the signal is lost.
    Signal(Flag),
    /// Blocks until rank `peer` has set this rank's flag, and clears it.
    Wait(Flag),
    /// Starts one task on the engine, such as a CCU kernel. It moves no data and orders nothing,
    /// but takes time on its queue.
    Launch,
}

/// A binary flag, as one end sees it. Each ordered pair of ranks has its own, of each kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Flag {
    /// The other end: the step's own rank for a flag between its queues.
    pub peer: Rank,
    /// What the flag is for.
    pub kind: FlagKind,
    /// Which of that kind. The ready flag is number 0.
    pub index: u32,
}

/// What a flag is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum FlagKind {
    /// Orders what precedes the signal before what follows the wait.
    Plain,
    /// A plain flag that may be set before the peer has entered the call.
    Ready,
    /// Its wait blocks like any other, but the race proof does not count it as ordering.
    Pacing,
}

impl fmt::Display for Flag {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.kind {
            FlagKind::Plain => write!(f, "flag {}", self.index),
            FlagKind::Ready => f.write_str("the ready flag"),
            FlagKind::Pacing => write!(f, "pacing flag {}", self.index),
        }
    }
}

/// Sets `dst` to `((sources[0] op sources[1]) op ...)`, element by element.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Transfer {
    /// How much moves.
    pub piece: Piece,
    /// Where the result goes.
    pub dst: Place,
    /// Each is either `dst` itself, or does not overlap it.
    pub sources: SmallVec<[Place; 2]>,
    /// The network layer of its link; `None` is the lowest that joins the ranks.
    pub layer: Option<u8>,
    /// If given, the transfer does not block its queue, and sets this plain flag of its own rank
    /// when it is complete.
    pub done: Option<u32>,
    /// Whether it is a reduction into `dst` that memory performs one element at a time. Such
    /// transfers do not race with each other, and combine in any order.
    pub atomic: bool,
}

impl Transfer {
    /// The destination, then the sources.
    pub fn places(&self) -> impl Iterator<Item = Place> + '_ {
        std::iter::once(self.dst).chain(self.sources.iter().copied())
    }

    /// The first rank other than `rank` whose memory it addresses.
    pub fn peer(&self, rank: Rank) -> Option<Rank> {
        self.places().map(|place| place.rank).find(|&other| other != rank)
    }
}

/// The data of a transfer: units `from..to` of a block, for `blocks` blocks in a row.
///
/// Only `to - from` matters unless the Plan serves [`Counts::Any`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Piece {
    /// Which of the call's block lengths the fractions are of.
    pub length: u32,
    /// Where it starts.
    pub from: u64,
    /// Where it ends.
    pub to: u64,
    /// How many consecutive blocks of each buffer it covers.
    pub blocks: u32,
}

impl Piece {
    /// The units that it takes in one block.
    pub fn width(self) -> u64 {
        self.to - self.from
    }

    /// The units that it covers when it starts `at` in a buffer of blocks `stride` wide.
    pub fn ranges(self, at: u64, stride: u64) -> impl Iterator<Item = Range<u64>> {
        let (runs, run) = match u64::from(self.blocks) {
            blocks if self.width() == stride => (1, stride * blocks),
            blocks => (blocks, self.width()),
        };
        (0..runs).map(move |n| at + n * stride..at + n * stride + run)
    }
}

/// Where a piece starts.
///
/// With [`Counts::Any`], a piece sits in a user buffer at its own fraction, and in a slot at an
/// offset from the start of the slot's *tenant*: the larger piece that the slot holds at the time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Place {
    /// Whose memory.
    pub rank: Rank,
    /// Which buffer.
    pub buffer: BufferId,
    /// Units from the buffer's start: `block * width + offset`.
    pub at: u64,
}

impl Plan {
    /// The layout of the one call that it serves, if it has one.
    pub fn layout(&self) -> Option<&BlockLayout> {
        match &self.counts {
            Counts::Exactly { layout, .. } => layout.as_deref(),
            _ => None,
        }
    }

    /// The full sizes of a call. A Plan with a layout knows its own lengths and displacements, so a
    /// call may give just the count.
    pub fn resolve_sizes<'a>(&'a self, call: &'a CallSizes) -> &'a CallSizes {
        let Counts::Exactly { count, element_bytes, layout: Some(layout) } = &self.counts else {
            return call;
        };
        let own = layout.call();
        let bare = call.input_displacements.is_none() && call.output_displacements.is_none();
        let fits = call.lengths == own.lengths || call.lengths.iter().all(|length| length == count);
        if bare && fits && call.element_bytes == *element_bytes { own } else { call }
    }

    /// The units that a block of a rank's input or output takes in its [home](Collective::home).
    pub fn block(&self, rank: Rank, side: Side, index: u32) -> Range<u64> {
        if let Some(layout) = self.layout() {
            return layout.block(rank, side, index);
        }
        let start = u64::from(self.collective.home(rank, side).1 + index) * self.grain;
        start..start + self.grain
    }

    /// The extent of a buffer, or `None` if there is no such rank or buffer.
    pub fn shape(&self, rank: Rank, buffer: BufferId) -> Option<BufferShape> {
        let part = self.ranks.get(rank as usize).filter(|_| rank < self.collective.ranks())?;
        match buffer.side() {
            Some(side) => {
                let blocks = self.collective.buffer_blocks(rank, side);
                (blocks > 0).then(|| match self.layout() {
                    Some(layout) => {
                        BufferShape { blocks: 1, width: layout.buffer_bytes(rank, side) }
                    }
                    None => BufferShape { blocks, width: self.grain },
                })
            }
            None => Some(part.slots.get(buffer.slot_index()?)?.shape),
        }
    }

    /// Every step, with its rank.
    pub fn steps(&self) -> impl Iterator<Item = (Rank, &Step)> {
        (0..)
            .zip(&self.ranks)
            .flat_map(|(rank, part)| part.queues.iter().flatten().map(move |step| (rank, step)))
    }

    /// Every transfer, with the rank that performs it.
    pub fn transfers(&self) -> impl Iterator<Item = (Rank, &Transfer)> {
        self.steps().filter_map(|(rank, step)| match &step.action {
            Action::Transfer(transfer) => Some((rank, &**transfer)),
            _ => None,
        })
    }

    /// A number of units as a fraction of a block, in lowest terms.
    pub fn fraction(&self, units: u64) -> (u64, u64) {
        let divisor = gcd(units, self.grain).max(1);
        (units / divisor, self.grain / divisor)
    }
}
