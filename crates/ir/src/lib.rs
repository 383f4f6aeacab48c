//! The vocabulary that every other crate shares.
//!
//! A [`Collective`] says what must hold at the end, a [`Program`] what moves where, and a [`Plan`]
//! who does it when, within what a [`Target`] allows. [`Binding`] turns a Plan's fractions into
//! bytes. This crate does no I/O and knows no file format.

pub mod aicpu;
mod bundle;
pub mod ccu;
mod chunk;
mod collective;
mod element;
mod fault;
mod interrupt;
mod intervals;
pub mod limits;
mod names;
mod parallel;
mod plan;
mod program;
mod sizes;
mod source;
mod target;
mod walk;
mod words;

pub use bundle::{Bundle, Cluster, Entry, Query, Scope, with_down};
pub use chunk::{Chunk, Slices, Span};
pub use collective::{Block, Collective, CollectiveError, CollectiveKind, Contributions, Side};
pub use element::{DataType, Operator};
pub use fault::{Fault, Label, Verdict};
pub use interrupt::{Interrupt, Interrupted};
pub use intervals::IntervalMap;
pub use names::{UnknownName, find_name, near_miss, same_name};
pub use parallel::{both, on_all_cores};
pub use plan::{
    Action, BufferId, Counts, Flag, FlagKind, Origin, Piece, Place, Plan, RankPlan, Shape, Slot,
    SlotKind, Step, Transfer,
};
pub use program::{Control, Initiator, Motion, Operation, Program, ProgramError};
pub use sizes::{Binding, Call, Layout, Round, SizeError, fraction_start};
pub use source::{Source, SourceId};
pub use target::Target;
pub use walk::Position;
pub use words::{counted, rank_list, show_size};

/// A member of the collective, counted from 0.
pub type Rank = u32;
