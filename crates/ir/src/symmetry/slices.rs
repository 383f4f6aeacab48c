//! How shifts move the slices of a block, as those of a ring AllReduce.

use smallvec::SmallVec;

use super::{Shift, Symmetry};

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
}

/// How shifts move data within each block of the users' buffers. Data outside the stripes stays.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SliceRotation {
    /// How many equal parts a block is counted in. It divides the grain.
    pub parts: u64,
    /// Ascending and disjoint.
    pub stripes: Vec<Stripe>,
}

impl SliceRotation {
    /// Every slice stays where it is in its block.
    pub const NONE: Self = Self { parts: 1, stripes: Vec::new() };

    /// Where a shift takes a range of units of a block that is `grain` units wide: the start of the
    /// image. The range must lie within one step of each axis, or cover all its steps.
    pub fn apply(&self, symmetry: &Symmetry, shift: Shift, grain: u64, from: u64, to: u64) -> u64 {
        let scale = grain / self.parts;
        let holds = |stripe: &&Stripe| stripe.start * scale <= from && to <= stripe.end * scale;
        let Some(stripe) = self.stripes.iter().find(holds) else { return from };
        let offset = from - stripe.start * scale;
        let moving =
            symmetry.axes().iter().zip(&stripe.strides).map(|(it, step)| (it, step * scale));
        moving.filter(|&(_, step)| to - from <= step).fold(from, |start, (axis, step)| {
            let digit = offset / step % u64::from(axis.length);
            let moved = (digit + u64::from(axis.digit(shift.0))) % u64::from(axis.length);
            start + moved * step - digit * step
        })
    }
}
