//! Lets every pass work on one rank of each orbit.
//!
//! Each task, queue and node belongs to a representative, and stands for its images under all
//! shifts. It is written in that representative's *frame*: its peers and positions are the true ones
//! when the representative performs it. Whatever it says of another rank's task or node is an
//! [`Image`]. Tables are still indexed by rank, and only the representatives' rows are used.
//!
//! A plain Program has no axes. Every rank is then a representative, and every shift is
//! [`Shift::NONE`].

use hcclang_ir::{Rank, Shift, Symmetry};

/// A task or a node, as the rank performs it to which a shift takes its representative.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Image {
    pub id: u32,
    pub shift: Shift,
}

impl From<u32> for Image {
    fn from(id: u32) -> Self {
        Self { id, shift: Shift::NONE }
    }
}

/// A [`Symmetry`], with tables that make its arithmetic cheap.
#[derive(Debug)]
pub struct Orbits {
    pub symmetry: Symmetry,
    /// By rank: the shift from its representative, and the shift back. Empty with no axes.
    shifts: Vec<[Shift; 2]>,
}

impl Orbits {
    pub fn new(symmetry: Symmetry) -> Self {
        let ranks = if symmetry.axes().is_empty() { 0 } else { symmetry.ranks() };
        let there = (0..ranks).map(|rank| symmetry.locate(rank).1);
        Self { shifts: there.map(|shift| [shift, symmetry.inverse(shift)]).collect(), symmetry }
    }

    /// Whether every rank is an orbit of its own.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.shifts.is_empty()
    }

    /// In ascending order.
    pub fn representatives(&self) -> impl Iterator<Item = Rank> + '_ {
        (0..self.symmetry.orbits()).map(|orbit| self.symmetry.representative(orbit))
    }

    #[inline]
    pub fn representative(&self, rank: Rank) -> Rank {
        rank - self.shift_to(rank).0
    }

    /// The shift that takes a rank's representative to it.
    #[inline]
    pub fn shift_to(&self, rank: Rank) -> Shift {
        self.shifts.get(rank as usize).map_or(Shift::NONE, |shifts| shifts[0])
    }

    /// The shift that takes a rank to its representative.
    #[inline]
    pub fn shift_from(&self, rank: Rank) -> Shift {
        self.shifts.get(rank as usize).map_or(Shift::NONE, |shifts| shifts[1])
    }

    #[inline]
    pub fn apply(&self, shift: Shift, rank: Rank) -> Rank {
        match (shift, rank) {
            (Shift::NONE, _) => rank,
            (_, 0) => shift.0,
            _ => self.symmetry.apply(shift, rank),
        }
    }

    #[inline]
    pub fn compose(&self, first: Shift, second: Shift) -> Shift {
        Shift(self.apply(second, first.0))
    }

    #[inline]
    pub fn inverse(&self, shift: Shift) -> Shift {
        self.shift_from(shift.0)
    }

    /// An image of an image.
    #[inline]
    pub fn shifted(&self, shift: Shift, image: Image) -> Image {
        Image { id: image.id, shift: self.compose(image.shift, shift) }
    }

    /// A rank and its peer, shifted so that the rank is a representative.
    #[inline]
    pub fn pair(&self, rank: Rank, peer: Rank) -> (Rank, Rank) {
        (self.representative(rank), self.apply(self.shift_from(rank), peer))
    }

    /// The same for a pair and for all its images, in either order.
    pub fn unordered_pair(&self, a: Rank, b: Rank) -> (Rank, Rank) {
        self.pair(a, b).min(self.pair(b, a))
    }
}
