//! What the passes of the proof find, as data. [`messages`](crate::messages) makes the text.

use std::ops::Range;

use hcclang_ir::{BufferId, BufferShape, Contributions, Flag, Piece, Place, Rank, Side};

use crate::events::EventId;
use crate::terms::SymbolicValue;

/// A broken rule of well-formedness.
#[derive(Debug, Clone, Copy)]
pub enum FormViolation {
    RankCount,
    GrainOutOfRange,
    LengthsMismatch { count: u64, longest: u64, element_bytes: u64 },
    IndivisibleBlock { count: u64, element_bytes: u64 },
    NoQueue,
    TooManyQueues { queues: usize, limit: u32 },
    SlotTooLarge { slot: usize, shape: BufferShape },
    PeerOutOfRange(Flag),
    NoSuchReadyFlag(Flag),
    PacingFlag(Flag),
    FlagOutOfRange { flag: Flag, limit: u32 },
    QueueNotOpened,
    QueueNotClosed,
    NoSource,
    InvalidPiece(Piece),
    LengthOutOfRange(Piece),
    SelfOverlap(PlacedPiece),
    TwoTenants(PlacedPiece),
    Fold { sources: usize },
    BothEndsRemote { from: Rank, to: Rank },
    DoneFlag,
    AtomicUnsupported,
    AtomicShape,
    UnknownBuffer(PlacedPiece),
    UnsharedBuffer(PlacedPiece),
    OutOfBounds(PlacedPiece, BufferShape),
    WrongFraction { access: PlacedPiece, offset: u64 },
    WrongLength { access: PlacedPiece, block: u32 },
    TooDeepInSlot { access: PlacedPiece, offset: u64 },
    SplitElement { access: PlacedPiece, element_bytes: u64 },
}

/// One operand of a transfer.
#[derive(Debug, Clone, Copy)]
pub struct PlacedPiece {
    pub place: Place,
    pub piece: Piece,
}

/// Events that are not ordered as they must be, or that never happen.
#[derive(Debug, Clone, Copy)]
pub enum OrderViolation<'a> {
    UnsignalledWait(EventId),
    /// Each wait with the signal that it needs, which is stuck behind the next wait.
    WaitCycle(&'a [(EventId, EventId)]),
    SetTwice {
        first: EventId,
        second: EventId,
    },
    LeftSet(EventId),
    CompetingWaits {
        earlier: EventId,
        later: EventId,
    },
    /// Conflicting accesses. The first may be a rank's entry, and the second a rank's exit.
    Race {
        earlier: EventId,
        later: EventId,
    },
    BeforeEntry {
        step: EventId,
        entry: EventId,
    },
    /// A rank may be two calls ahead of another, and so use the same bank.
    ExitBeforeEntry {
        exit: EventId,
        entry: EventId,
    },
    AfterExit {
        step: EventId,
        exit: EventId,
    },
}

/// The memory on which two racing events conflict.
#[derive(Debug, Clone)]
pub struct Conflict {
    pub rank: Rank,
    pub buffer: BufferId,
    pub units: Range<u64>,
    pub kind: ConflictKind,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ConflictKind {
    WriteWrite,
    ReadWrite,
    /// The two keep different pieces in one slot.
    Tenants,
}

/// An interval of one block that holds the wrong value. Its units and its value count from the
/// block's start.
pub struct ValueMismatch<'a> {
    pub rank: Rank,
    pub side: Side,
    pub block: u32,
    pub units: Range<u64>,
    pub expected: Contributions<'a>,
    pub actual: SymbolicValue,
    pub writer: EventId,
}

/// Why a [`ValueMismatch`] has its value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MismatchCause {
    OutputUnwritten,
    BlockUnwritten,
    BlockPartlyWritten,
    InputChanged,
    UndefinedRead,
    /// A reduction combines expected data with other data.
    MixedReduction,
    /// All of the value belongs elsewhere.
    WrongData,
    DuplicateContribution,
    MissingContribution,
}
