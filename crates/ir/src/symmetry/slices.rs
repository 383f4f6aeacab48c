//! How shifts move the slices of a block, as those of a ring AllReduce.

use std::cmp::Reverse;
use std::ops::Range;

use smallvec::SmallVec;

use super::{Shift, Symmetry, SymmetryError};

/// A range of every block, whose slices rotate with the ranks.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Stripe {
    /// Its first part.
    pub start: u64,
    /// The part after its last.
    pub end: u64,
    /// For each axis: how many parts one step moves a slice by, or 0. The axis rotates the digit
    /// `(part - start) / stride % length`.
    pub strides: SmallVec<[u64; 3]>,
    /// A bit for each axis whose digit is written with its bits reversed, as NHR lays its slices
    /// out. The length of such an axis is a power of two.
    pub reversed: u32,
}

/// How shifts move data within each block of the users' buffers. Data outside the stripes stays.
///
/// A range is *rigid* if every shift takes it to one range. So on each axis it lies within one step
/// or covers all steps. On a reversed axis it may also be an aligned run of 2, 4, 8 or more steps.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SliceRotation {
    /// How many equal parts a block is counted in. It divides the grain.
    pub parts: u64,
    /// Ascending and disjoint.
    pub stripes: Vec<Stripe>,
}

/// How one axis moves a rigid range. Shifts move two ranges alike if all their turns are equal.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Turn {
    axis: usize,
    /// The units between two of the positions that the range takes.
    step: u64,
    /// How many positions it takes.
    length: u64,
    /// The one that it has now.
    digit: u64,
    reversed: bool,
}

impl Turn {
    /// The position that the range has after so many steps along the axis.
    fn digit_after(self, steps: u64) -> u64 {
        if !self.reversed {
            return (self.digit + steps) % self.length;
        }
        let reverse = |digit: u64| digit.reverse_bits() >> (u64::BITS - self.length.ilog2());
        reverse((reverse(self.digit) + steps) % self.length)
    }

    /// The most units by which the axis moves the range towards the start of its block.
    pub fn reach_back(self) -> u64 {
        self.digit * self.step
    }
}

impl Stripe {
    /// Each axis that moves its slices, with the units of one step and the number of steps.
    fn moving<'a>(
        &'a self,
        symmetry: &'a Symmetry,
        scale: u64,
    ) -> impl Iterator<Item = (usize, u64, u64)> + 'a {
        let axes = symmetry.axes().iter().zip(&self.strides).enumerate();
        axes.filter(|(_, (_, stride))| **stride > 0)
            .map(move |(index, (axis, stride))| (index, stride * scale, axis.length.into()))
    }

    fn reverses(&self, axis: usize) -> bool {
        self.reversed >> axis & 1 == 1
    }

    fn validate(&self, symmetry: &Symmetry) -> Result<(), String> {
        let (strides, axes) = (self.strides.len(), symmetry.axes().len());
        if strides != axes {
            return Err(format!("needs a stride for each of {axes} axes, and has {strides}"));
        }
        if self.reversed >> axes != 0 {
            return Err("reverses an axis that does not exist".to_owned());
        }
        let mut moving = Vec::from_iter(self.moving(symmetry, 1));
        moving.sort_by_key(|&(_, stride, _)| stride);
        let mut below = 1;
        for (axis, stride, length) in moving {
            if self.reverses(axis) && !length.is_power_of_two() {
                return Err(format!("reverses an axis of {length} steps, not a power of two"));
            }
            let fits = |&turn: &u64| {
                stride.is_multiple_of(below) && (self.end - self.start).is_multiple_of(turn)
            };
            below = stride.checked_mul(length).filter(fits).ok_or_else(|| {
                format!("has {length} steps of {stride}, which do not fit it and its other axes")
            })?;
        }
        Ok(())
    }
}

impl SliceRotation {
    /// Every slice stays where it is in its block.
    pub const NONE: Self = Self { parts: 1, stripes: Vec::new() };

    /// Refuses a rotation that does not fit the symmetry, or a block of `grain` units. The other
    /// methods are only for one that fits.
    pub fn validate(&self, symmetry: &Symmetry, grain: u64) -> Result<(), SymmetryError> {
        let parts = self.parts;
        if parts == 0 || grain == 0 || !grain.is_multiple_of(parts) {
            return Err(SymmetryError(format!(
                "the slices are counted in {parts} parts, which does not divide the grain {grain}"
            )));
        }
        let mut free = 0;
        for stripe @ &Stripe { start, end, .. } in &self.stripes {
            let verdict = if free <= start && start < end && end <= parts {
                stripe.validate(symmetry)
            } else {
                Err(format!("must be a range within parts {free} to {parts}"))
            };
            verdict.map_err(|cause| {
                SymmetryError(format!("the stripe of parts {start} to {end} {cause}"))
            })?;
            free = end;
        }
        Ok(())
    }

    /// The first stripe that ends after a unit.
    fn stripe_from(&self, scale: u64, unit: u64) -> Option<&Stripe> {
        self.stripes.get(self.stripes.partition_point(|stripe| stripe.end * scale <= unit))
    }

    /// How each axis moves a rigid range of a block that is `grain` units wide. The axes that leave
    /// it in place are left out.
    pub fn turns<'a>(
        &'a self,
        symmetry: &'a Symmetry,
        grain: u64,
        from: u64,
        to: u64,
    ) -> impl Iterator<Item = Turn> + 'a {
        let scale = grain / self.parts;
        let holds = move |it: &&Stripe| it.start * scale <= from && to <= it.end * scale;
        self.stripe_from(scale, from).filter(holds).into_iter().flat_map(move |stripe| {
            let (offset, width) = (from - stripe.start * scale, to.saturating_sub(from));
            stripe.moving(symmetry, scale).filter_map(move |(axis, step, length)| {
                let reversed = stripe.reverses(axis);
                let (step, length) = match width {
                    _ if width <= step => (step, length),
                    _ if reversed => (width, step * length / width),
                    _ => return None,
                };
                // One bit reads the same in both directions.
                let reversed = reversed && length > 2;
                (length > 1).then(|| Turn {
                    axis,
                    step,
                    length,
                    digit: offset / step % length,
                    reversed,
                })
            })
        })
    }

    /// Where a shift takes a rigid range of units of a block that is `grain` units wide: the start
    /// of the image.
    pub fn apply(&self, symmetry: &Symmetry, shift: Shift, grain: u64, from: u64, to: u64) -> u64 {
        if self.stripes.is_empty() || shift == Shift::NONE {
            return from;
        }
        self.turns(symmetry, grain, from, to).fold(from, |start, turn| {
            let steps = symmetry.axes()[turn.axis].digit(shift.0);
            start + turn.digit_after(steps.into()) * turn.step - turn.reach_back()
        })
    }

    /// Cuts any range into rigid ones, in order. None of them crosses the edge of a stripe.
    pub fn rigid_ranges<'a>(
        &'a self,
        symmetry: &'a Symmetry,
        grain: u64,
        mut from: u64,
        to: u64,
    ) -> impl Iterator<Item = Range<u64>> + 'a {
        std::iter::from_fn(move || {
            let end = (from < to).then(|| self.rigid_end(symmetry, grain, from, to))?;
            Some(std::mem::replace(&mut from, end)..end)
        })
    }

    /// The end of the first of the [`rigid_ranges`](Self::rigid_ranges).
    fn rigid_end(&self, symmetry: &Symmetry, grain: u64, from: u64, to: u64) -> u64 {
        let scale = grain / self.parts;
        let Some(stripe) = self.stripe_from(scale, from) else { return to };
        let Some(offset) = from.checked_sub(stripe.start * scale) else {
            return to.min(stripe.start * scale);
        };
        let mut moving = SmallVec::<[_; 4]>::from_iter(stripe.moving(symmetry, scale));
        moving.sort_unstable_by_key(|&(_, step, _)| Reverse(step));
        let mut width = to.min(stripe.end * scale) - from;
        for (axis, step, length) in moving {
            let fits = |run: &u64| *run <= width && offset.is_multiple_of(*run);
            if fits(&(step * length)) {
                return from + width - width % (step * length);
            }
            let bits = 1..if stripe.reverses(axis) { length.ilog2() } else { 0 };
            if let Some(run) = bits.rev().map(|bits| step << bits).find(fits) {
                return from + run;
            }
            width = width.min(step - offset % step);
        }
        from + width
    }

    /// Whether every shift takes a range to one range.
    pub fn is_rigid(&self, symmetry: &Symmetry, grain: u64, from: u64, to: u64) -> bool {
        let stays = |it: Range<u64>| self.turns(symmetry, grain, it.start, it.end).next().is_none();
        from >= to
            || self.rigid_end(symmetry, grain, from, to) == to
            || self.rigid_ranges(symmetry, grain, from, to).all(stays)
    }

    /// Whether every shift keeps the units of a rigid range in their order.
    pub fn keeps_order(&self, symmetry: &Symmetry, grain: u64, from: u64, to: u64) -> bool {
        let turns = |from, to| self.turns(symmetry, grain, from, to);
        self.rigid_ranges(symmetry, grain, from, to)
            .all(|range| turns(range.start, range.start + 1).eq(turns(from, to)))
    }
}
