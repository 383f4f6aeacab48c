//! One rank's launch of a kernel: what its blocks can do.

use std::ops::Range;

use hcclang_ir::{Action, Flag, FlagKind, Rank, Side, Transfer};

use crate::stage::{Address, Cut};
use crate::tasks::Tasks;

/// A block's index in its launch.
pub type Block = u32;

/// What a flag says. A flag that several blocks poll is a signal for each of them.
#[derive(Debug, Clone, Copy)]
pub enum Cell {
    /// The sender has entered the call.
    Entered,
    /// The sender's data is in place.
    Staged,
    /// The value into which the others reduce is in place.
    Seeded,
    /// One term has arrived or has been added.
    Added,
    /// All terms have been added.
    Reduced,
    /// The sender no longer reads the receiver's buffer.
    Done,
    /// The sender has reached the closing barrier.
    Closing,
}

/// Each kind of cell has so many flags. The lowest are left to the stream.
const FLAGS: u32 = 1 << 24;

pub struct Launch<'a, 'b> {
    tasks: &'a mut Tasks<'b>,
    pub rank: Rank,
    pub ranks: u32,
    pub root: Rank,
    pub blocks: u32,
    /// The bytes of the call's longest block.
    pub bytes: u64,
}

impl<'a, 'b> Launch<'a, 'b> {
    pub fn new(tasks: &'a mut Tasks<'b>, blocks: u32) -> Self {
        let (collective, rank, bytes) =
            (tasks.layout.collective(), tasks.rank(), tasks.block_bytes());
        let (ranks, root) = (collective.ranks(), collective.root().unwrap_or(0));
        Self { tasks, rank, ranks, root, blocks, bytes }
    }

    pub fn peers(&self) -> impl Iterator<Item = Rank> + Clone + use<> {
        let rank = self.rank;
        (0..self.ranks).filter(move |&peer| peer != rank)
    }

    /// Where a block of this rank's input or output starts, and its bytes.
    pub fn user(&self, side: Side, index: u32) -> (Address, u64) {
        let layout = self.tasks.layout;
        let Range { start, end } = layout.block(self.rank, side, index);
        // In place, the smaller buffer's addresses start at its own block.
        let is_inside = layout.collective().home(self.rank, side).1 > 0;
        let base = if side == Side::Input { Address::INPUT } else { Address::OUTPUT };
        (base + if is_inside { 0 } else { start }, end - start)
    }

    pub fn is_in_place(&self) -> bool {
        self.tasks.layout.collective().in_place()
    }

    /// Slices of whole elements.
    pub fn cut(&self, bytes: u64, slices: u32) -> Cut {
        Cut::short_last(bytes, slices, self.tasks.element())
    }

    /// An address of this rank's.
    pub fn own(&self, address: Address) -> (Rank, Address) {
        (self.rank, address)
    }

    pub fn copy(&mut self, block: Block, from: (Rank, Address), to: (Rank, Address), bytes: u64) {
        let transfer = self.tasks.fold([from], to, bytes);
        self.tasks.run_transfer(block + 1, transfer);
    }

    /// A copy in the atomic mode.
    pub fn add(&mut self, block: Block, from: (Rank, Address), to: (Rank, Address), bytes: u64) {
        let transfer = self.tasks.fold([to, from], to, bytes);
        self.tasks.run_transfer(block + 1, Transfer { atomic: true, ..transfer });
    }

    pub fn set(&mut self, block: Block, peer: Rank, cell: Cell, nth: u32) {
        self.tasks.push(block + 1, Action::Signal(flag(peer, cell, nth)));
    }

    /// Sets the flag for every rank, this one included.
    pub fn set_for_all(&mut self, block: Block, cell: Cell, nth: u32) {
        (0..self.ranks).for_each(|peer| self.set(block, peer, cell, nth));
    }

    pub fn wait(&mut self, block: Block, peer: Rank, cell: Cell, nth: u32) {
        self.tasks.push(block + 1, Action::Wait(flag(peer, cell, nth)));
    }

    /// Sets a peer's flag, and waits for the same from it.
    pub fn handshake(&mut self, block: Block, peer: Rank, cell: Cell, nth: u32) {
        self.set(block, peer, cell, nth);
        self.wait(block, peer, cell, nth);
    }

    /// `SyncAll`: all blocks of the rank meet. A recording has that pass through the stream.
    pub fn meet(&mut self) {
        (1..=self.blocks).for_each(|thread| self.tasks.order(thread, 0));
        (1..=self.blocks).for_each(|thread| self.tasks.order(0, thread));
    }

    /// Sets a flag of each peer, and then waits for each. Block n serves peer n, as far as there are blocks.
    pub fn handshake_with_all(&mut self, cell: Cell) {
        self.peers().for_each(|peer| self.set(peer % self.blocks, peer, cell, 0));
        self.peers().for_each(|peer| self.wait(peer % self.blocks, peer, cell, 0));
    }
}

fn flag(peer: Rank, cell: Cell, nth: u32) -> Flag {
    Flag { peer, kind: FlagKind::Plain, index: (cell as u32 + 1) * FLAGS + nth }
}
