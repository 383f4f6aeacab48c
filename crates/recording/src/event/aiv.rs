//! What the toolkit logs of a kernel on the vector cores.
//!
//! Such a kernel has no notifies. It synchronises through *cells*: words of device memory that one
//! block stores and another reads until it likes the value. The log has those stores and reads, and
//! which stores each read has seen.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::{DeviceAddress, LaunchId, ReductionKind, SiteId};

/// One of a vector core's pipes, which run side by side.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Pipe {
    /// Runs the C++ code, and issues the work of the others.
    S,
    /// Computes on UB.
    V,
    /// Copies from device memory to UB.
    Mte2,
    /// Copies from UB to device memory.
    Mte3,
}

impl fmt::Display for Pipe {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["S", "V", "MTE2", "MTE3"][*self as usize])
    }
}

/// A store of values that the kernel has made itself, such as a flag or zeros.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LiteralStore {
    /// Where they go.
    pub dst: DeviceAddress,
    /// How many bytes.
    pub bytes: u64,
    /// The bytes themselves, if it has a `sequence`.
    pub value: Vec<u8>,
    /// Whether all are zero.
    pub is_zero: bool,
    /// If it may be a flag: its place among all such stores to that device's memory.
    pub sequence: Option<u64>,
    /// How it combines with what is there.
    pub atomic: Option<ReductionKind>,
    /// How many of the block's next stores with a `sequence` may be complete before it is.
    pub overtakers: u32,
    /// MTE3, or S for a line of the scalar cache.
    pub pipe: Pipe,
}

/// The kernel's code has read a word of device memory, and has gone on with its value.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CellRead {
    /// Where it is.
    pub cell: DeviceAddress,
    /// Its size.
    pub bytes: u8,
    /// What the code has got.
    pub value: u64,
    /// The stores with a lower `sequence` had all arrived.
    pub arrived: u64,
    /// The later ones that had too, which are atomic.
    pub added: SmallVec<[u64; 1]>,
    /// The stores that the block has waited for, as nothing else orders them before this read.
    pub awaited: SmallVec<[u64; 1]>,
    /// The cell's place among those that the block reads in this launch.
    pub number: u32,
    /// Whether the loop that waits for it reads other cells too.
    pub is_joint: bool,
}

/// Where a store to a cell was made, on any device.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct StoreOrigin {
    pub process: u32,
    pub device: u32,
    pub launch: LaunchId,
    pub block: u32,
    /// In that device's log.
    pub site: SiteId,
}

/// Something that happens in one block of a kernel.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct CoreEvent {
    pub launch: LaunchId,
    pub block: u32,
    pub pipe: Pipe,
    pub kind: CoreEventKind,
    /// Completes "the pipe ...".
    pub what: String,
    pub site: SiteId,
}

/// The kinds of [`CoreEvent`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum CoreEventKind {
    /// It stops the kernel. Events follow at once for the other places that are involved.
    Fault(CoreFault),
    /// The block of a paused kernel reads a cell again and again.
    Polls {
        /// The cell's latest store, with its value.
        last: Option<(StoreOrigin, u64)>,
        /// Two stores of different values to it with no order between them, the later first.
        unordered: Option<Box<[(StoreOrigin, u64); 2]>>,
    },
    /// The block of a paused kernel waits for the others in `SyncAll`.
    Meets,
    /// A `DataCopy` has left out the end of its range.
    RoundsDown,
    /// The launch reads these bytes through a plain pointer, so that nothing is known of their order.
    RawRead {
        /// Where they start.
        src: DeviceAddress,
        /// How many.
        bytes: u64,
    },
    /// The block does something that the recording cannot follow.
    Unjudged,
}

/// A fault that is found while a kernel runs on the vector cores.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum CoreFault {
    /// An operand reaches outside an allocation from `aclrtMalloc`.
    OutsideAllocation,
    /// An operand reaches outside any other memory.
    Range,
    /// An operand is not aligned, or a parameter is not allowed.
    Operand,
    /// A queue or an event is used against its rules.
    Queue,
    /// Two accesses of one core are not ordered.
    PipeRace,
    /// A pipe waits for an event that is not set.
    UnsetEvent,
    /// An event is set twice.
    EventSetTwice,
    /// A block has ended, and others wait for it in `SyncAll`.
    MissedBarrier,
    /// It does not end.
    Endless,
    /// The kernel has stopped itself.
    Trap,
}

/// A read that is to come too late for a value, to test that it takes the next one as well.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct LateRead {
    pub device: u32,
    pub launch: LaunchId,
    pub block: u32,
    /// As in [`CellRead::number`].
    pub cell: u32,
    pub value: u64,
}

impl LateRead {
    /// The environment variable that asks the toolkit for it.
    pub const VARIABLE: &str = "HCCLANG_LATE_READ";
}

impl fmt::Display for LateRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { device, launch, block, cell, value } = self;
        write!(f, "{device},{launch},{block},{cell},{value}")
    }
}

impl FromStr for LateRead {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut parts = text.splitn(5, ',');
        let mut next = || parts.next().unwrap_or_default();
        Ok(Self {
            device: next().parse()?,
            launch: next().parse()?,
            block: next().parse()?,
            cell: next().parse()?,
            value: next().parse()?,
        })
    }
}
