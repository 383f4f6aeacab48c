//! What an executor asks of a template: one collective step among a group of ranks.

use std::ops::Add;

use hcclang_ir::Rank;

use crate::tasks::{Tasks, Thread};

/// Writes down one rank's tasks for a stage. HCCL calls this a template.
pub type Template = fn(&mut Tasks, &Stage);

/// A buffer that every rank has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Memory {
    Input,
    Output,
    /// A region of the CCL buffer. Where the regions lie in it does not affect the time.
    Ccl(u32),
}

/// A byte of a buffer, on whichever rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Address {
    pub memory: Memory,
    pub offset: u64,
}

impl Address {
    pub const INPUT: Self = Self { memory: Memory::Input, offset: 0 };
    pub const OUTPUT: Self = Self { memory: Memory::Output, offset: 0 };

    pub const fn ccl(region: u32) -> Self {
        Self { memory: Memory::Ccl(region), offset: 0 }
    }

    /// Slices that start here, `stride` bytes apart.
    pub fn strided(self, stride: u64) -> Slices {
        Slices { start: self, stride, repeat_stride: 0 }
    }
}

impl Add<u64> for Address {
    type Output = Self;

    fn add(self, bytes: u64) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

/// Where the slices of a stage lie: one for each member of the group, in each repeat.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Slices {
    pub start: Address,
    pub stride: u64,
    pub repeat_stride: u64,
}

impl Slices {
    pub fn repeated(self, repeat_stride: u64) -> Self {
        Self { repeat_stride, ..self }
    }

    pub fn at(self, member: u32, repeat: u32) -> Address {
        self.start + (self.stride * u64::from(member) + self.repeat_stride * u64::from(repeat))
    }

    /// One member's slice, in the place of every member's.
    pub fn only(self, member: u32) -> Self {
        Self { start: self.at(member, 0), stride: 0, ..self }
    }

    pub fn is_in_ccl(self) -> bool {
        matches!(self.start.memory, Memory::Ccl(_))
    }
}

/// Evenly spaced ranks, as one of them sees them. Its members are numbered from 0.
#[derive(Debug, Clone, Copy)]
pub struct Group {
    pub first: Rank,
    pub spacing: u32,
    pub size: u32,
    /// The member whose tasks are written down.
    pub me: u32,
    /// The member that is the root, or in the root's position.
    pub root: u32,
    /// Each pair's channel is on the lowest net layer that joins it, but not below this one.
    pub layer: Option<u8>,
}

/// A channel to a peer.
#[derive(Debug, Clone, Copy)]
pub struct Channel {
    pub peer: Rank,
    pub layer: Option<u8>,
}

impl Group {
    pub fn channel(self, member: u32) -> Channel {
        Channel { peer: self.first + member * self.spacing, layer: self.layer }
    }

    pub fn is_root(self) -> bool {
        self.me == self.root
    }

    /// The member `distance` after this one, in a ring.
    pub fn after(self, distance: u32) -> u32 {
        (self.me + distance) % self.size
    }

    /// The member `distance` before this one, in a ring.
    pub fn before(self, distance: u32) -> u32 {
        self.after(self.size - distance % self.size)
    }

    /// The other members, ascending.
    pub fn others(self) -> impl Iterator<Item = u32> + Clone {
        (0..self.size).filter(move |&member| member != self.me)
    }

    /// Where another member is among [`Self::others`].
    pub fn place_among_others(self, member: u32) -> u32 {
        member - u32::from(member > self.me)
    }

    /// The other members, from the next one on.
    pub fn others_in_turn(self) -> impl Iterator<Item = u32> {
        (1..self.size).map(move |distance| self.after(distance))
    }
}

/// How a number of bytes is cut into slices of whole elements.
#[derive(Debug, Clone, Copy)]
pub struct Cut {
    /// The distance between the starts of slices.
    pub stride: u64,
    total: u64,
    slices: u32,
}

impl Cut {
    /// Slices of one size.
    pub fn equal(bytes: u64, slices: u32) -> Self {
        Self { stride: bytes, total: bytes * u64::from(slices), slices }
    }

    /// The last slice also takes the remainder.
    pub fn long_last(total: u64, slices: u32, element: u64) -> Self {
        Self { stride: total / element / u64::from(slices) * element, total, slices }
    }

    /// The last slices are shorter, or empty.
    pub fn short_last(total: u64, slices: u32, element: u64) -> Self {
        Self { stride: total.div_ceil(element * u64::from(slices)) * element, total, slices }
    }

    pub fn total(self) -> u64 {
        self.total
    }

    pub fn start(self, slice: u32) -> u64 {
        if slice == self.slices {
            self.total
        } else {
            self.total.min(self.stride * u64::from(slice))
        }
    }

    pub fn bytes(self, slice: u32) -> u64 {
        self.start(slice + 1) - self.start(slice)
    }
}

/// One run of a template.
#[derive(Debug, Clone, Copy)]
pub struct Stage {
    pub group: Group,
    /// The template's main thread. Its other threads follow.
    pub thread: Thread,
    pub input: Slices,
    pub output: Slices,
    /// Memory that the template may use as it likes.
    pub scratch: Address,
    /// The slices' sizes.
    pub cut: Cut,
    /// How many times the step is done, side by side, on other slices.
    pub repeats: u32,
    /// The layer of a Clos through which a mesh template sends a part of each slice.
    pub detour: Option<u8>,
}

impl Stage {
    /// The slices, packed into the scratch one repeat after another.
    pub fn in_scratch(&self) -> Slices {
        self.scratch.strided(self.cut.stride).repeated(self.cut.total())
    }

    /// Where `owner` collects every member's share of its own slice.
    pub fn inbox_of(&self, owner: u32) -> Slices {
        let bytes = self.cut.bytes(owner);
        self.scratch.strided(bytes).repeated(bytes * u64::from(self.group.size))
    }

    /// The input or the output, if it is in the CCL buffer and has a place for every slice.
    pub fn all_slices_in_ccl(&self) -> Option<Slices> {
        let holds_all = |slices: &Slices| slices.is_in_ccl() && slices.stride >= self.cut.stride;
        [self.input, self.output].into_iter().find(holds_all)
    }

    /// The move of one slice in one repeat.
    pub fn moved(&self, slice: u32, repeat: u32, from: Slices, to: Slices) -> Move {
        Move {
            from: from.at(slice, repeat),
            to: to.at(slice, repeat),
            bytes: self.cut.bytes(slice),
        }
    }

    /// The moves of one slice in every repeat.
    pub fn moves(&self, slice: u32, from: Slices, to: Slices) -> impl Iterator<Item = Move> {
        (0..self.repeats).map(move |repeat| self.moved(slice, repeat, from, to))
    }

    /// The moves of several slices in every repeat. Empty slices have none.
    pub fn moves_of(
        &self,
        slices: impl Iterator<Item = u32>,
        from: Slices,
        to: Slices,
    ) -> Vec<Move> {
        let filled = slices.filter(|&slice| self.cut.bytes(slice) > 0);
        filled.flat_map(|slice| self.moves(slice, from, to)).collect()
    }

    /// The move of all slices at once, where they are adjacent.
    pub fn whole(&self, from: Slices, to: Slices) -> Move {
        Move { from: from.start, to: to.start, bytes: self.cut.total() }
    }
}

/// Bytes that go from one address to another.
#[derive(Debug, Clone, Copy)]
pub struct Move {
    pub from: Address,
    pub to: Address,
    pub bytes: u64,
}

impl Move {
    /// A part of it.
    pub fn part(self, start: u64, bytes: u64) -> Self {
        Self { from: self.from + start, to: self.to + start, bytes }
    }

    pub fn changes_place(&self) -> bool {
        self.from != self.to
    }
}
