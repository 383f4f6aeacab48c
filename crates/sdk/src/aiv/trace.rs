//! What a block has done to device memory, in the order of its code.
//!
//! A load is not in that list. It is known only to the stores that use its data, and to the reads of
//! its words, since only those tell what it was for.

use std::cell::Cell;

use hcclang_recording::event::{CellRead, LiteralStore, ReductionKind};

use super::gm::GmPlace;
use super::pipes::Completed;
use super::polls::Snapshot;
use super::sites::Site;
use super::ub::Operand;

/// One row of a copy into UB.
pub struct Load {
    pub src: GmPlace,
    pub bytes: u64,
    pub site: Site,
    /// How many operations of the trace precede it.
    pub position: usize,
    /// Its number on MTE2.
    pub serial: u32,
    /// `None` if its bytes were not moved, as the run has no data.
    pub snapshot: Option<Snapshot>,
    /// A store of the block's own values to those bytes, which may not have been complete.
    pub open_flag: Option<Site>,
    /// Whether the kernel's code has read any of it.
    pub is_read: Cell<bool>,
}

pub enum Op {
    Store(Store),
    Read(Box<CellRead>, Site),
    SyncAll(Site),
}

pub struct Store {
    pub dst: GmPlace,
    pub bytes: u64,
    pub value: Stored,
    pub site: Site,
    /// Its number on MTE3.
    pub serial: u32,
    /// What is complete when it starts.
    pub follows: Completed,
}

pub enum Stored {
    /// With the reduction, if the store is atomic.
    Data(Operand, Option<ReductionKind>),
    Literal(Box<LiteralStore>),
}

impl Op {
    /// The store, if it is one that another block may wait for.
    pub fn as_flag(&self) -> Option<&Store> {
        let Self::Store(store) = self else { return None };
        matches!(&store.value, Stored::Literal(it) if it.sequence.is_some()).then_some(store)
    }
}
