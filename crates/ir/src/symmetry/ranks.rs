//! How shifts move ranks.

use smallvec::SmallVec;

use super::SymmetryError;
use crate::Rank;

/// One digit of a rank's number, `rank / stride % length`, which shifts rotate.
///
/// A flat ring has one axis, of stride 1. Among servers of eight ranks, the server's is of stride 8.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Axis {
    /// What one step adds to a rank's number.
    pub stride: u32,
    /// How many steps lead back to the start.
    pub length: u32,
}

impl Axis {
    /// A rank's position along it.
    pub fn digit(self, rank: Rank) -> u32 {
        rank / self.stride % self.length
    }
}

/// A rotation along each axis, named by the rank to which it takes rank 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shift(pub Rank);

impl Shift {
    /// The shift that moves nothing.
    pub const NONE: Self = Self(0);
}

/// All shifts along some axes. Any two commute, and only [`Shift::NONE`] leaves a rank in place.
///
/// The ranks that shifts take to one another are an *orbit*. Its *representative* is the one whose
/// digits on all axes are 0, and orbits are numbered in the order of their representatives.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Symmetry {
    ranks: u32,
    axes: SmallVec<[Axis; 3]>,
}

impl Symmetry {
    /// The axes must ascend, and be separate digits of one numbering of the ranks.
    pub fn new(ranks: u32, axes: &[Axis]) -> Result<Self, SymmetryError> {
        let mut below = 1;
        for &Axis { stride, length } in axes {
            let span = stride
                .checked_mul(length)
                .filter(|&span| span > 0 && span <= ranks && ranks.is_multiple_of(span));
            below = span.filter(|_| length > 1 && stride.is_multiple_of(below)).ok_or_else(|| {
                SymmetryError(format!(
                    "an axis of {length} steps of {stride} does not fit {ranks} ranks and the axes before it"
                ))
            })?;
        }
        Ok(Self { ranks, axes: axes.into() })
    }

    /// The symmetry in which every rank is an orbit of its own.
    pub fn none(ranks: u32) -> Self {
        Self { ranks, axes: SmallVec::new() }
    }

    /// How many ranks there are in all.
    pub fn ranks(&self) -> u32 {
        self.ranks
    }

    /// The axes, by ascending stride.
    pub fn axes(&self) -> &[Axis] {
        &self.axes
    }

    /// How many shifts there are, and so how many ranks each orbit has.
    pub fn order(&self) -> u32 {
        self.axes.iter().map(|axis| axis.length).product()
    }

    /// How many orbits there are.
    pub fn orbits(&self) -> u32 {
        self.ranks / self.order()
    }

    /// Every shift, ascending.
    pub fn shifts(&self) -> impl Iterator<Item = Shift> + '_ {
        (0..self.order()).map(|mut rest| {
            let mut rank = 0;
            for axis in &self.axes {
                rank += rest % axis.length * axis.stride;
                rest /= axis.length;
            }
            Shift(rank)
        })
    }

    /// The shifts by one step along one axis. All others are made of these.
    pub fn generators(&self) -> impl Iterator<Item = Shift> + '_ {
        self.axes.iter().map(|axis| Shift(axis.stride))
    }

    /// A shift's position among [all of them](Self::shifts).
    pub fn index(&self, shift: Shift) -> u32 {
        self.axes.iter().rev().fold(0, |index, axis| index * axis.length + axis.digit(shift.0))
    }

    /// The rank to which a shift takes `rank`.
    pub fn apply(&self, shift: Shift, rank: Rank) -> Rank {
        if shift == Shift::NONE || rank == 0 {
            return rank + shift.0;
        }
        self.axes.iter().fold(rank + shift.0, |sum, axis| {
            let wraps = axis.digit(rank) + axis.digit(shift.0) >= axis.length;
            sum - u32::from(wraps) * axis.length * axis.stride
        })
    }

    /// One shift after the other.
    pub fn compose(&self, first: Shift, second: Shift) -> Shift {
        Shift(self.apply(second, first.0))
    }

    /// The shift that undoes this one.
    pub fn inverse(&self, shift: Shift) -> Shift {
        let back = |axis: &Axis| (axis.length - axis.digit(shift.0)) % axis.length * axis.stride;
        Shift(self.axes.iter().map(back).sum())
    }

    /// The shift that, after `from`, leads to `to`.
    pub fn difference(&self, to: Shift, from: Shift) -> Shift {
        if from == Shift::NONE { to } else { self.compose(self.inverse(from), to) }
    }

    /// A rank's orbit, and the shift that takes the orbit's representative to it.
    pub fn locate(&self, rank: Rank) -> (u32, Shift) {
        let shift = self.axes.iter().map(|axis| axis.digit(rank) * axis.stride).sum();
        let without = |number: u32, axis: &Axis| {
            number / (axis.stride * axis.length) * axis.stride + number % axis.stride
        };
        (self.axes.iter().rev().fold(rank, without), Shift(shift))
    }

    /// The lowest rank of an orbit.
    pub fn representative(&self, orbit: u32) -> Rank {
        self.axes.iter().fold(orbit, |number, axis| {
            number / axis.stride * axis.stride * axis.length + number % axis.stride
        })
    }

    /// A rank's orbit, or `None` if there is no such rank.
    pub fn orbit_of(&self, rank: Rank) -> Option<u32> {
        (rank < self.ranks).then(|| self.locate(rank).0)
    }

    /// The ranks of the orbit of a representative, ascending.
    pub fn images(&self, representative: Rank) -> impl Iterator<Item = Rank> + '_ {
        self.shifts().map(move |shift| self.apply(shift, representative))
    }

    /// The image of a pair of ranks in which the first is a representative.
    pub fn seen_from(&self, rank: Rank, other: Rank) -> (Rank, Rank) {
        let shift = self.locate(rank).1;
        (rank - shift.0, self.apply(self.inverse(shift), other))
    }

    /// The axes that have their bit set, each with that bit.
    fn selected(&self, bits: u32) -> impl Iterator<Item = (u32, Axis)> + '_ {
        let axes = self.axes.iter().enumerate().map(|(index, &axis)| (1 << index, axis));
        axes.filter(move |(bit, _)| bits & bit != 0)
    }

    /// Whether the axes with these bits exist, and can rotate the numbers below `count`.
    pub(super) fn rotates(&self, bits: u32, count: u32) -> bool {
        bits >> self.axes.len() == 0
            && self.selected(bits).all(|(_, axis)| count.is_multiple_of(axis.stride * axis.length))
    }

    /// Of the axes with these bits, those of which a run of `count` numbers covers all steps. It is
    /// `None` unless the run is rigid: on the other axes it must lie within one step.
    pub fn covered_axes(&self, bits: u32, first: u32, count: u32) -> Option<u32> {
        self.selected(bits).try_fold(0, |covered, (bit, Axis { stride, length })| {
            if count <= stride - first % stride {
                return Some(covered);
            }
            let whole = |number: u32| number.is_multiple_of(stride * length);
            (whole(first) && whole(count)).then_some(covered | bit)
        })
    }

    /// Where a shift takes a rigid run of `count` numbers, of which the axes with these bits rotate
    /// the digits: the first number of the image.
    pub fn shift_run(&self, shift: Shift, bits: u32, first: u32, count: u32) -> u32 {
        let moving = self.selected(bits).filter(|(_, axis)| count <= axis.stride);
        moving.fold(first, |number, (_, axis)| {
            let digit = axis.digit(first);
            number + (digit + axis.digit(shift.0)) % axis.length * axis.stride - digit * axis.stride
        })
    }
}
