//! Each rank's part of the flags that a communicator's ranks share.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU64};

use hcclang_ir::Rank;
use hcclang_runtime::MAX_RANKS;

use crate::device::Peer;
use crate::memory::Shared;
use crate::pointers::text_of;

/// The most channels that a rank has in one communicator.
pub const CHANNELS: u32 = 1 << 14;

/// The built-in collectives that a rank has reached, and what the last two of them are.
#[repr(C)]
pub struct Arrivals {
    pub count: AtomicU64,
    texts: [[AtomicU8; 128]; 2],
}

impl Arrivals {
    pub fn post(&self, number: u64, text: &str) {
        let bytes = text.bytes().chain(std::iter::repeat(0));
        self.texts[number as usize % 2]
            .iter()
            .zip(bytes)
            .for_each(|(to, byte)| to.store(byte, Relaxed));
        self.count.store(number, SeqCst);
    }

    pub fn text(&self, number: u64) -> String {
        text_of(&self.texts[number as usize % 2].each_ref().map(|byte| byte.load(Relaxed)))
    }
}

/// What a rank sends to one peer. A send is open while `posted` exceeds `taken`.
#[repr(C)]
pub struct Outbox {
    pub posted: AtomicU64,
    pub taken: AtomicU64,
    pub offset: AtomicU64,
    pub bytes: AtomicU64,
}

#[repr(C)]
pub struct Board {
    /// [`Peer::left`] is here.
    _left: AtomicU64,
    pub arrivals: Arrivals,
    outboxes: [Outbox; MAX_RANKS as usize],
    /// The notifies of each channel's near end, one to a bit.
    pub channels: [AtomicU64; CHANNELS as usize],
}

// SAFETY: all fields are atomic, at any depth.
unsafe impl Shared for Board {}

impl Board {
    pub fn of(peer: &Peer) -> &Self {
        peer.arena.shared(peer.board)
    }

    pub fn outbox(&self, to: Rank) -> &Outbox {
        &self.outboxes[to as usize]
    }
}
