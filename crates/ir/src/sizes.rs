//! The one rule that turns a Plan's fractions into bytes.

use std::ops::Range;

use crate::aiv::LaneRule;
use crate::layout::{block_bytes, block_starts, check_call, refuse};
use crate::{
    BufferId, CallSizes, Counts, Engine, Piece, Place, Plan, Rank, Side, SizeError, SymmetricPlan,
    Symmetry, limits,
};

/// The element at which fraction `units / grain` of a block of `elements` starts, when pieces
/// start at multiples of `alignment` elements.
pub fn fraction_start(units: u64, grain: u64, elements: u64, alignment: u64) -> u64 {
    let (elements, alignment) = (u128::from(elements), u128::from(alignment));
    let aligned =
        (u128::from(units) * elements).div_ceil(u128::from(grain) * alignment) * alignment;
    aligned.min(elements) as u64
}

/// A well-formed Plan with the sizes of one call.
#[derive(Debug)]
pub struct Binding<'a> {
    plan: &'a Plan,
    /// If there is one, the Plan lists only its representatives.
    symmetry: Option<&'a Symmetry>,
    call: &'a CallSizes,
    /// In elements.
    alignment: u64,
    /// The launches, on a Target with lanes.
    rounds: u64,
    lanes: u64,
    /// By rank and slot: the longest block of which the slot ever holds a piece.
    longest_tenant: Vec<Vec<u64>>,
    /// By rank and user buffer: the element at which each block starts. Empty if all are alike.
    starts: Vec<[Vec<u64>; 2]>,
}

impl<'a> Binding<'a> {
    /// Binds a call, in as few rounds as the Target's limits allow.
    pub fn new(plan: &'a Plan, call: &'a CallSizes) -> Result<Self, SizeError> {
        Self::bind(plan, None, call)
    }

    /// Binds a call as it would be bound to the unrolled Plan. Ranks are then true ranks, and
    /// [`plan`](Self::plan) has only the representatives.
    pub fn symmetric(plan: &'a SymmetricPlan, call: &'a CallSizes) -> Result<Self, SizeError> {
        Self::bind(&plan.base, Some(&plan.symmetry), call)
    }

    fn bind(
        plan: &'a Plan,
        symmetry: Option<&'a Symmetry>,
        call: &'a CallSizes,
    ) -> Result<Self, SizeError> {
        let call = plan.resolve_sizes(call);
        check_call(&plan.collective, call)?;
        check_served(plan, call)?;
        // By block length: its widest piece.
        let mut widest = vec![0; call.lengths.len()];
        let mut longest_tenant =
            Vec::from_iter(plan.ranks.iter().map(|part| vec![0; part.slots.len()]));
        for (_, transfer) in plan.transfers() {
            let widest = &mut widest[transfer.piece.length as usize];
            *widest = transfer.piece.width().max(*widest);
            for place in transfer.places() {
                if let Some(slot) = place.buffer.slot_index() {
                    let longest = &mut longest_tenant[listed(symmetry, place.rank) as usize][slot];
                    *longest = call.lengths[transfer.piece.length as usize].max(*longest);
                }
            }
        }
        let alignment = (plan.target.alignment / call.element_bytes).max(1);
        let starts = block_starts(&plan.collective, call)?;
        let lanes = match plan.target.engine {
            Engine::Aiv if plan.target.banked && plan.counts == Counts::Any => {
                let longest = call.lengths.iter().copied().max().unwrap_or(0);
                LaneRule::of(plan).lanes(longest * call.element_bytes).into()
            }
            Engine::Generic | Engine::Aicpu | Engine::Ccu | Engine::Aiv | Engine::Cpu => 1,
        };
        let mut binding =
            Self { plan, symmetry, call, alignment, rounds: 1, lanes, longest_tenant, starts };
        binding.choose_rounds(&widest)?;
        Ok(binding)
    }

    fn choose_rounds(&mut self, widest: &[u64]) -> Result<(), SizeError> {
        if self.fits(widest) {
            return Ok(());
        }
        let longest = self.call.lengths.iter().copied().max().unwrap_or(0);
        let most =
            if self.plan.counts == Counts::Any { longest.div_ceil(self.alignment) } else { 1 };
        let (mut too_few, mut enough) = (1, most.max(1));
        self.rounds = enough;
        if !self.fits(widest) {
            let target = self.plan.target.name;
            if self.plan.target.scratch_bytes.is_none() && self.plan.target.transfer_bytes.is_none()
            {
                return refuse(format!(
                    "this call needs more scratch than the limit of {} bytes",
                    limits::BUFFER_BYTES
                ));
            }
            return refuse(format!(
                "this call exceeds the scratch or the transfer size of target {target}, and the Plan cannot run it in smaller rounds"
            ));
        }
        while too_few + 1 < enough {
            self.rounds = too_few.midpoint(enough);
            *if self.fits(widest) { &mut enough } else { &mut too_few } = self.rounds;
        }
        self.rounds = enough;
        Ok(())
    }

    fn fits(&self, widest: &[u64]) -> bool {
        let target = &self.plan.target;
        let scratch = target.scratch_bytes.unwrap_or(limits::BUFFER_BYTES) / self.lanes;
        let mut largest = widest
            .iter()
            .zip(&self.call.lengths)
            .map(|(&units, &elements)| self.capacity(units, elements));
        let mut ranks = (0..self.plan.ranks.len() as u32)
            .map(|nth| self.symmetry.map_or(nth, |symmetry| symmetry.representative(nth)));
        ranks.all(|rank| self.scratch_bytes(rank) <= scratch)
            && target.transfer_bytes.is_none_or(|most| largest.all(|bytes| bytes <= most))
    }

    /// The most bytes that `units` of a block of `elements` take in any round.
    fn capacity(&self, units: u64, elements: u64) -> u64 {
        if self.plan.counts != Counts::Any {
            return units.saturating_mul(self.unit_bytes());
        }
        let slice = self.slice(0, elements).end;
        fraction_start(units, self.plan.grain, slice, self.alignment) * self.call.element_bytes
    }

    /// The elements of a block that a round works on. Each launch's share is cut into its lanes.
    fn slice(&self, round: u64, elements: u64) -> Range<u64> {
        let part = |nth, parts, elements| {
            let edge = |nth| fraction_start(nth, parts, elements, self.alignment);
            edge(nth)..edge(nth + 1)
        };
        let launch = part(round / self.lanes, self.rounds, elements);
        if self.lanes == 1 {
            return launch;
        }
        let lane = part(round % self.lanes, self.lanes, launch.end - launch.start);
        launch.start + lane.start..launch.start + lane.end
    }

    /// The size of a unit where all are equal.
    fn unit_bytes(&self) -> u64 {
        match self.plan.layout() {
            Some(_) => 1,
            None => self.call.lengths[0] * self.call.element_bytes / self.plan.grain,
        }
    }

    /// The Plan that is bound.
    pub fn plan(&self) -> &'a Plan {
        self.plan
    }

    /// The Plan runs once for each of these, on successive slices of every block.
    pub fn rounds(&self) -> impl Iterator<Item = Round<'_>> {
        (0..self.rounds * self.lanes).map(|index| Round { binding: self, index })
    }

    /// How many successive rounds run side by side, as one launch. Only the AIV has more than one.
    pub fn lanes(&self) -> u64 {
        self.lanes
    }

    /// The bytes of all of a rank's slots.
    pub fn scratch_bytes(&self, rank: Rank) -> u64 {
        let slots = 0..self.plan.ranks[listed(self.symmetry, rank) as usize].slots.len() as u32;
        slots.map(|slot| self.buffer_bytes(rank, BufferId::slot(slot))).fold(0, u64::saturating_add)
    }

    /// The bytes of a buffer: 0 if the rank has none by that name.
    pub fn buffer_bytes(&self, rank: Rank, buffer: BufferId) -> u64 {
        let Some(shape) = self.plan.shape(listed(self.symmetry, rank), buffer) else { return 0 };
        match buffer.side() {
            Some(_) if self.plan.layout().is_some() => shape.width,
            Some(side) if self.starts.is_empty() => self.block(rank, side, shape.blocks - 1).end,
            Some(side) => {
                (0..shape.blocks).map(|n| self.block(rank, side, n).end).max().unwrap_or(0)
            }
            None => self.slot_stride(rank, buffer).saturating_mul(shape.blocks.into()),
        }
    }

    fn slot_stride(&self, rank: Rank, buffer: BufferId) -> u64 {
        let slot = buffer.slot_index().expect("a slot");
        let rank = listed(self.symmetry, rank);
        let width = self.plan.ranks[rank as usize].slots[slot].shape.width;
        self.capacity(width, self.longest_tenant[rank as usize][slot])
    }

    /// The bytes that a block of a rank's input or output takes in its [home](crate::Collective::home).
    pub fn block(&self, rank: Rank, side: Side, index: u32) -> Range<u64> {
        block_bytes(&self.plan.collective, self.call, &self.starts, (rank, side, index))
    }
}

/// One run of a Plan, on one slice of every block.
#[derive(Debug, Clone, Copy)]
pub struct Round<'a> {
    binding: &'a Binding<'a>,
    index: u64,
}

impl Round<'_> {
    /// The bytes of all blocks of a piece, wherever it is.
    pub fn bytes(&self, piece: Piece) -> u64 {
        let Binding { plan, call, alignment, .. } = *self.binding;
        let each = if plan.counts == Counts::Any {
            let slice = self.binding.slice(self.index, call.lengths[piece.length as usize]);
            let start =
                |units| fraction_start(units, plan.grain, slice.end - slice.start, alignment);
            (start(piece.to) - start(piece.from)) * call.element_bytes
        } else {
            piece.width() * self.binding.unit_bytes()
        };
        each.saturating_mul(piece.blocks.into())
    }

    /// The bytes of its buffer that block `nth` of a piece takes at a place. They may be none.
    pub fn range(&self, piece: Piece, place: Place, nth: u32) -> Range<u64> {
        let Binding { plan, symmetry, call, alignment, .. } = *self.binding;
        let width = plan
            .shape(listed(symmetry, place.rank), place.buffer)
            .expect("a well-formed Plan")
            .width;
        let at = place.at + u64::from(nth) * width;
        if plan.counts != Counts::Any {
            let unit = self.binding.unit_bytes();
            return at * unit..(at + piece.width()) * unit;
        }
        let elements = call.lengths[piece.length as usize];
        let Range { start: first, end } = self.binding.slice(self.index, elements);
        let slice = end - first;
        let start =
            |units| fraction_start(units, plan.grain, slice, alignment) * call.element_bytes;
        let (block, offset) = (at / width, at % width);
        let base = match place.buffer.side() {
            Some(side) => {
                self.binding.block(place.rank, side, block as u32).start
                    + first * call.element_bytes
            }
            None => block * self.binding.slot_stride(place.rank, place.buffer),
        };
        let tenant = start(piece.from - offset);
        base + start(piece.from) - tenant..base + start(piece.to) - tenant
    }
}

/// Where a rank's part is in a Plan that lists the representatives of a symmetry, or else all ranks.
#[inline]
fn listed(symmetry: Option<&Symmetry>, rank: Rank) -> Rank {
    symmetry.map_or(rank, |symmetry| symmetry.locate(rank).0)
}

fn check_served(plan: &Plan, call: &CallSizes) -> Result<(), SizeError> {
    let (count, grain) = (call.lengths[0], plan.grain);
    let displaced = call.input_displacements.is_some() || call.output_displacements.is_some();
    match plan.counts {
        Counts::Any => Ok(()),
        Counts::Exactly { layout: Some(ref layout), .. } if layout.call() == call => Ok(()),
        Counts::Exactly { layout: Some(_), element_bytes, .. } => refuse(format!(
            "this Plan serves only the counts and displacements that it lists, with elements of {element_bytes} bytes"
        )),
        _ if displaced || call.lengths.iter().any(|&length| length != count) => {
            refuse("this Plan serves only packed blocks of one length".to_owned())
        }
        Counts::Multiples if !count.is_multiple_of(grain) => refuse(format!(
            "this Plan cuts a block into {grain} equal chunks, so the count must be a multiple of {grain}; use {} instead of {count}",
            count.next_multiple_of(grain)
        )),
        Counts::Exactly { count: own, element_bytes, .. }
            if (own, element_bytes) != (count, call.element_bytes) =>
        {
            refuse(format!(
                "this Plan serves only count {own}, with elements of {element_bytes} bytes"
            ))
        }
        _ => Ok(()),
    }
}
