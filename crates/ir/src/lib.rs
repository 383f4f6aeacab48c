//! The types that every other crate shares.
//!
//! A [`Collective`] says what must hold at the end, a [`Program`] what moves where, and a [`Plan`]
//! who does it when, within what a [`Target`] allows. [`Binding`] turns a Plan's fractions into
//! bytes. This crate does no I/O and knows no file format. A Program's text form, its `Display`
//! and `FromStr`, is only for reading and for tests.

mod buffer;
mod bundle;
mod chunk;
mod collective;
mod display;
mod element;
mod engine;
mod fault;
mod fault_code;
mod interrupt;
mod intervals;
mod layout;
pub mod limits;
mod names;
mod parallel;
mod plan;
mod program;
mod sizes;
mod source;
mod symmetry;
mod target;
mod traversal;

pub use buffer::{BufferId, Side};
pub use bundle::{
    Bundle, BundleEntry, BundleQuery, ClusterFit, ClusterShape, NotServed, Scope, matching_entries,
    select_entry, with_down,
};
pub use chunk::{Chunk, ChunkRange, Fraction, Slices};
pub use collective::{Block, Collective, CollectiveError, CollectiveKind, Contributions};
pub use display::{counted, group_digits, rank_list, show_size};
pub use element::{Accumulation, DataType, Operator};
pub use engine::{Engine, ExpansionMode, aicpu, aiv, ccu};
pub use fault::{Evidence, Fault, Label};
pub use fault_code::{FaultCode, Verdict};
pub use interrupt::{Interrupt, Interrupted, OutOfMemory};
pub use intervals::IntervalMap;
pub use layout::{BlockLayout, CallSizes, SizeError};
pub use names::{KeyMatch, UnknownName, find_name, match_key, near_miss, same_name};
pub use parallel::{parallel_join, parallel_map, parallel_map_on};
pub use plan::{
    Action, BufferShape, Counts, Flag, FlagKind, Origin, Piece, Place, Plan, RankPlan, Slot,
    SlotKind, Step, Transfer,
};
pub use program::{
    Initiator, OpControl, OpKind, Operation, Operations, Program, ProgramError, ProgramSyntaxError,
};
pub use sizes::{Binding, Round, fraction_start};
pub use source::{Source, SourceId};
pub use symmetry::{
    Axis, BufferMotion, ChunkMap, PerRank, RankIndex, RankedChunk, RankedSlices, Shift,
    SliceRotation, SlotRotation, Stripe, SymmetricBuilder, SymmetricPlan, SymmetricProgram,
    Symmetry, SymmetryError, Turn, UnrollError, UnrolledSize,
};
pub use target::Target;
pub use traversal::StepPosition;

/// A member of the collective, counted from 0.
pub type Rank = u32;
