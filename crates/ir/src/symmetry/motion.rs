//! How shifts move the data in a Program's buffers.

use std::ops::Range;

use super::{Axis, Shift, SliceRotation, Stripe, Symmetry};
use crate::{BufferId, Collective, CollectiveKind, Side};

/// Where shifts take blocks and slices. Scratch moves as the larger of the user's buffers does.
#[derive(Debug, Clone)]
pub struct BufferMotion {
    /// How shifts move ranks, and the blocks that are named after ranks.
    pub symmetry: Symmetry,
    /// How they move slices.
    pub slices: SliceRotation,
    /// The units in a block.
    pub grain: u64,
    /// Whether the blocks of the input, of the output and of scratch are named after ranks.
    by_rank: [bool; 3],
}

impl BufferMotion {
    /// The rotation must be [valid](SliceRotation::validate).
    pub fn new(
        collective: &Collective,
        symmetry: Symmetry,
        slices: SliceRotation,
        grain: u64,
    ) -> Self {
        let by_rank = |side| collective.blocks(0, side) > 1;
        let scratch = collective.kind() != CollectiveKind::AllReduce;
        let by_rank = [by_rank(Side::Input), by_rank(Side::Output), scratch];
        Self { symmetry, slices, grain, by_rank }
    }

    /// A bit for each axis that rotates a buffer's blocks.
    pub fn block_axes(&self, buffer: BufferId) -> u32 {
        if self.by_rank[buffer.index().min(2)] { (1 << self.symmetry.axes().len()) - 1 } else { 0 }
    }

    /// Where a shift takes a rigid range of a block: the start of the image.
    pub fn slice(&self, shift: Shift, from: u64, width: u64) -> u64 {
        self.slices.apply(&self.symmetry, shift, self.grain, from, from + width)
    }

    /// Where a shift takes a rigid piece that starts `at`, and has `width` units of each of its blocks.
    #[inline]
    pub fn piece(&self, shift: Shift, buffer: BufferId, at: u64, width: u64, blocks: u32) -> u64 {
        if shift == Shift::NONE {
            return at;
        }
        let first = (at / self.grain) as u32;
        let block = self.symmetry.shift_run(shift, self.block_axes(buffer), first, blocks);
        u64::from(block) * self.grain + self.slice(shift, at % self.grain, width)
    }

    /// The same for a rigid chunk, which is part of one block or a run of whole blocks.
    #[inline]
    pub fn chunk(&self, shift: Shift, buffer: BufferId, at: u64, units: u64) -> u64 {
        if shift == Shift::NONE {
            return at;
        }
        self.piece(shift, buffer, at, units.min(self.grain), units.div_ceil(self.grain) as u32)
    }

    /// Whether every shift takes a chunk to one chunk.
    pub fn is_rigid(&self, buffer: BufferId, Range { start, end }: Range<u64>) -> bool {
        let (grain, from) = (self.grain, start % self.grain);
        if from + (end - start) <= grain {
            return self.slices.is_rigid(&self.symmetry, grain, from, from + (end - start));
        }
        let (first, count) = ((start / grain) as u32, ((end - start) / grain) as u32);
        from == 0 && end.is_multiple_of(grain) && self.rigid_blocks(buffer, first, count) == count
    }

    /// Whether a range of a block is rigid, and no shift reorders its units.
    pub fn keeps_order(&self, from: u64, width: u64) -> bool {
        let Self { symmetry, slices, grain, .. } = self;
        slices.is_rigid(symmetry, *grain, from, from + width)
            && slices.keeps_order(symmetry, *grain, from, from + width)
    }

    /// How many of a run of blocks, from its start, are rigid.
    pub fn rigid_blocks(&self, buffer: BufferId, first: u32, mut count: u32) -> u32 {
        let axes = if self.block_axes(buffer) == 0 { &[] } else { self.symmetry.axes() };
        for &Axis { stride, length } in axes.iter().rev() {
            let turn = stride * length;
            if count >= turn && first.is_multiple_of(turn) {
                return count - count % turn;
            }
            count = count.min(stride - first % stride);
        }
        count
    }

    /// How many units of a range of a block, from its start, are rigid.
    pub fn rigid_units(&self, from: u64, width: u64) -> u64 {
        let Self { symmetry, slices, grain, .. } = self;
        if slices.is_rigid(symmetry, *grain, from, from + width) {
            return width;
        }
        let first = slices.rigid_ranges(symmetry, *grain, from, from + width).next();
        first.map_or(width, |range| range.end - from)
    }

    /// How many units of a range of a block, from its start, [keep their order](Self::keeps_order).
    pub fn ordered_units(&self, from: u64, width: u64) -> u64 {
        let scale = self.grain / self.slices.parts;
        let finest = |stripe: &Stripe| stripe.strides.iter().copied().filter(|&it| it > 0).min();
        let mut later = self.slices.stripes.iter().filter(|stripe| stripe.end * scale > from);
        let next = later.find_map(|stripe| Some((stripe.start * scale, finest(stripe)? * scale)));
        width.min(match next {
            None => width,
            Some((start, _)) if from < start => start - from,
            Some((start, step)) => step - (from - start) % step,
        })
    }

    /// The motion under those shifts whose steps on each axis are a multiple of its period. Each
    /// period divides the length of its axis.
    pub fn subgroup(&self, periods: &[u32]) -> Self {
        let all = self.symmetry.axes().iter().zip(periods).enumerate();
        let kept = Vec::from_iter(all.filter(|(_, (axis, period))| axis.length > **period));
        let axes = Vec::from_iter(kept.iter().map(|&(_, (axis, &period))| Axis {
            stride: axis.stride * period,
            length: axis.length / period,
        }));
        let stripe = |stripe: &Stripe| {
            let (mut strides, mut reversed) = (smallvec::SmallVec::new(), 0);
            for (new, &(old, (_, &period))) in kept.iter().enumerate() {
                // On a reversed axis, the high bits of a step are the low bits of a position.
                let bit = stripe.reversed >> old & 1;
                strides.push(stripe.strides[old] * if bit == 1 { 1 } else { u64::from(period) });
                reversed |= bit << new;
            }
            Stripe { strides, reversed, ..*stripe }
        };
        let stripes = self.slices.stripes.iter().filter(|_| !axes.is_empty()).map(stripe).collect();
        Self {
            symmetry: Symmetry::new(self.symmetry.ranks(), &axes).expect("parts of valid axes"),
            slices: SliceRotation { stripes, ..self.slices },
            ..*self
        }
    }
}
