//! A Plan that lists one rank of each orbit, and the images of its steps.

use std::ops::Range;

use super::{Shift, SliceRotation, Symmetry};
use crate::aicpu::ChannelMap;
use crate::{
    Action, BufferId, BufferShape, Counts, Flag, Piece, Place, Plan, Rank, RankPlan, Step, Transfer,
};

/// Every rank does what its orbit's representative does, shifted. Like a Plan it is plain data, and
/// may be wrong in any way. Its steps can be shifted only if it is [valid](Self::validate).
///
/// A shift moves peers, the blocks of a user buffer that has one for each rank, and slices. It
/// leaves queues and the numbers of slots and flags as they are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SymmetricPlan {
    /// Its `ranks` has only the representatives, by orbit. Their steps name peers by their true ranks.
    pub base: Plan,
    /// How shifts move ranks, and the blocks that are named after ranks.
    pub symmetry: Symmetry,
    /// How they move slices.
    pub slices: SliceRotation,
    /// How they move data within a slot, by orbit and slot. A missing entry is [`SlotRotation::NONE`].
    pub slots: Vec<Vec<SlotRotation>>,
}

/// How shifts move data within one slot.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct SlotRotation {
    /// If not 0, each tenant is a rigid range of so many units, and a piece takes the offset that
    /// its image has in the tenant's image. If 0, a piece keeps its offset.
    pub tenant: u64,
    /// A bit for each axis that rotates the numbers of the slot's blocks, as it does those of ranks.
    pub blocks: u32,
}

impl SlotRotation {
    /// Every piece stays where it is in the slot.
    pub const NONE: Self = Self { tenant: 0, blocks: 0 };
}

impl From<Plan> for SymmetricPlan {
    /// The Plan in which every rank is its own representative.
    fn from(base: Plan) -> Self {
        let symmetry = Symmetry::none(base.collective.ranks());
        Self::new(base, symmetry, SliceRotation::NONE)
    }
}

impl SymmetricPlan {
    /// A Plan in which every piece stays where it is in its slot.
    pub fn new(base: Plan, symmetry: Symmetry, slices: SliceRotation) -> Self {
        Self { base, symmetry, slices, slots: Vec::new() }
    }

    /// The part of a rank's representative, and the shift that makes it the rank's own.
    pub fn part(&self, rank: Rank) -> (&RankPlan, Shift) {
        let (orbit, shift) = self.symmetry.locate(rank);
        (&self.base.ranks[orbit as usize], shift)
    }

    /// A rank's own part.
    pub fn rank_plan(&self, rank: Rank) -> RankPlan {
        let (part, shift) = self.part(rank);
        let shifted =
            |steps: &Vec<Step>| steps.iter().map(|step| self.shift_step(step, shift)).collect();
        RankPlan { slots: part.slots.clone(), queues: part.queues.iter().map(shifted).collect() }
    }

    /// Every step of the representatives, with the true rank that performs it.
    pub fn steps(&self) -> impl Iterator<Item = (Rank, &Step)> {
        self.base.steps().map(|(orbit, step)| (self.symmetry.representative(orbit), step))
    }

    /// The extent of any rank's buffer, or `None` if there is no such rank or buffer.
    pub fn shape(&self, rank: Rank, buffer: BufferId) -> Option<BufferShape> {
        // Where there are axes, all ranks have user buffers of one shape.
        self.base.shape(self.symmetry.orbit_of(rank)?, buffer)
    }

    /// The channels of the pairs that include a representative. Any other pair has those of its image.
    pub fn channels(&self) -> ChannelMap {
        let transfers = self.steps().filter_map(|(rank, step)| match &step.action {
            Action::Transfer(transfer) => Some((rank, transfer)),
            _ => None,
        });
        let ends = transfers.flat_map(|(rank, transfer)| {
            transfer.places().filter(move |place| place.rank != rank).flat_map(move |place| {
                let (peer, seen) = self.symmetry.seen_from(place.rank, rank);
                [(rank, place.rank, transfer.layer), (peer, seen, transfer.layer)]
            })
        });
        ends.collect()
    }

    /// How shifts move data within any rank's buffer, if that is a slot.
    pub fn slot_rotation(&self, rank: Rank, buffer: BufferId) -> SlotRotation {
        let declared = || {
            let slot = buffer.slot_index().filter(|_| !self.slots.is_empty())?;
            self.slots.get(self.symmetry.locate(rank).0 as usize)?.get(slot)
        };
        declared().copied().unwrap_or_default()
    }

    /// A bit for each axis that rotates the numbers of a buffer's blocks.
    pub fn block_axes(&self, rank: Rank, buffer: BufferId) -> u32 {
        match buffer.side() {
            Some(side) if self.base.collective.blocks(rank, side) > 1 => {
                (1 << self.symmetry.axes().len()) - 1
            }
            Some(_) => 0,
            None => self.slot_rotation(rank, buffer).blocks,
        }
    }

    /// The rigid range of a block with which a piece's tenant moves, when the piece is at `offset`
    /// in a slot. The Plan serves [`Counts::Any`].
    pub fn tenant_carrier(&self, piece: Piece, place: Place, offset: u64) -> Range<u64> {
        match self.slot_rotation(place.rank, place.buffer).tenant {
            0 => piece.from..piece.to,
            width => piece.from - offset..(piece.from - offset).saturating_add(width),
        }
    }

    /// Where a shift takes a rigid range of a block: the start of the image.
    pub fn shift_slice(&self, units: Range<u64>, shift: Shift) -> u64 {
        self.slices.apply(&self.symmetry, shift, self.base.grain, units.start, units.end)
    }

    /// The image of a step.
    pub fn shift_step(&self, step: &Step, shift: Shift) -> Step {
        let flag = |flag: &Flag| Flag { peer: self.symmetry.apply(shift, flag.peer), ..*flag };
        let action = match &step.action {
            action if shift == Shift::NONE => action.clone(),
            Action::Transfer(it) => Action::Transfer(Box::new(self.shift_transfer(it, shift))),
            Action::Signal(it) => Action::Signal(flag(it)),
            Action::Wait(it) => Action::Wait(flag(it)),
            Action::Launch => Action::Launch,
        };
        Step { action, source: step.source.clone() }
    }

    /// The image of a transfer.
    pub fn shift_transfer(&self, transfer: &Transfer, shift: Shift) -> Transfer {
        let piece = transfer.piece;
        let image = self.shift_piece(piece, shift);
        let moved = |place| self.shift_place(piece, image.from, place, shift);
        let dst = moved(transfer.dst);
        let source = |&place: &Place| if place == transfer.dst { dst } else { moved(place) };
        let sources = transfer.sources.iter().map(source).collect();
        Transfer { piece: image, dst, sources, ..*transfer }
    }

    /// The image of a piece. In flat buffers a piece is only a width, and stays as it is.
    pub fn shift_piece(&self, piece: Piece, shift: Shift) -> Piece {
        if self.base.counts != Counts::Any {
            return piece;
        }
        let from = self.shift_slice(piece.from..piece.to, shift);
        Piece { from, to: from + piece.width(), ..piece }
    }

    /// The image of one place of a piece, whose own image starts at `from`.
    pub fn shift_place(&self, piece: Piece, from: u64, place: Place, shift: Shift) -> Place {
        let Place { rank, buffer, at } = place;
        let stays = Place { rank: self.symmetry.apply(shift, rank), buffer, at };
        let is_slot = buffer.side().is_none();
        if shift == Shift::NONE
            || (is_slot && self.slot_rotation(rank, buffer) == SlotRotation::NONE)
        {
            return stays;
        }
        let shape = self.shape(rank, buffer).expect("a valid Plan");
        let width = shape.width.max(1);
        let (block, offset) = ((at / width) as u32, at % width);
        let (blocks, offset) = match self.base.counts {
            Counts::Any if is_slot => {
                let carrier = self.tenant_carrier(piece, place, offset);
                let inside = piece.from - carrier.start;
                (piece.blocks, offset - inside + (from - self.shift_slice(carrier, shift)))
            }
            Counts::Any => (piece.blocks, from),
            _ if piece.width() > width => ((piece.width() / width) as u32, offset),
            _ => (piece.blocks, self.shift_slice(offset..offset + piece.width(), shift)),
        };
        let block = self.symmetry.shift_run(shift, self.block_axes(rank, buffer), block, blocks);
        Place { at: u64::from(block) * width + offset, ..stays }
    }
}
