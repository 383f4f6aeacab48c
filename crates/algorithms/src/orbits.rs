//! How the shifts of a symmetry move members, and the pieces that they own.

use hcclang_ir::{Axis, Rank, Shift, SliceRotation, Stripe, Symmetry};
use num_integer::gcd;

use crate::pieces::{PieceTransfer, TreePiece};

/// A shift takes the n-th piece of an owner to the n-th piece of that owner's image.
pub struct PieceOrbits {
    pub symmetry: Symmetry,
    /// The pieces of each member.
    owned: Vec<Vec<u32>>,
    /// For each piece: its owner, and its place among the owner's.
    places: Vec<(Rank, usize)>,
}

impl PieceOrbits {
    pub fn new(symmetry: Symmetry, pieces: &[TreePiece]) -> Self {
        let mut owned = vec![Vec::new(); symmetry.ranks() as usize];
        let place = |(index, piece): (u32, &TreePiece)| {
            let own = &mut owned[piece.owner()];
            own.push(index);
            (piece.owner() as Rank, own.len() - 1)
        };
        let places = (0..).zip(pieces).map(place).collect();
        Self { symmetry, owned, places }
    }

    /// How many orbits there are.
    pub fn count(&self) -> usize {
        self.symmetry.orbits() as usize
    }

    pub fn representatives(&self) -> impl Iterator<Item = usize> {
        (0..self.symmetry.orbits()).map(|orbit| self.symmetry.representative(orbit) as usize)
    }

    pub fn is_representative(&self, member: usize) -> bool {
        self.symmetry.locate(member as Rank).1 == Shift::NONE
    }

    /// The other members of a member's orbit.
    pub fn images(&self, member: usize) -> impl Iterator<Item = usize> {
        self.symmetry
            .shifts()
            .skip(1)
            .map(move |it| self.symmetry.apply(it, member as Rank) as usize)
    }

    fn shifted(&self, shift: Shift, piece: u32) -> u32 {
        let (owner, nth) = self.places[piece as usize];
        self.owned[self.symmetry.apply(shift, owner) as usize][nth]
    }

    /// The image of a transfer whose receiver is a representative.
    pub fn to_representative(&self, transfer: PieceTransfer) -> PieceTransfer {
        let back = self.symmetry.inverse(self.symmetry.locate(transfer.to).1);
        if back == Shift::NONE {
            return transfer;
        }
        let [to, from] = [transfer.to, transfer.from].map(|it| self.symmetry.apply(back, it));
        PieceTransfer { to, from, piece: self.shifted(back, transfer.piece), ..transfer }
    }

    /// A number below `pieces * orbits` for a piece on a member. All images of the pair share it.
    pub fn index(&self, member: usize, piece: usize) -> usize {
        let (orbit, piece) = match self.symmetry.locate(member as Rank) {
            (orbit, Shift::NONE) => (orbit, piece),
            (orbit, shift) => {
                (orbit, self.shifted(self.symmetry.inverse(shift), piece as u32) as usize)
            }
        };
        piece * self.count() + orbit as usize
    }

    /// How shifts move the pieces, if these are the slices of one block. Each share is a stripe.
    pub fn slice_rotation(&self, pieces: &[TreePiece]) -> SliceRotation {
        let unit = pieces.iter().fold(0, |unit, piece| gcd(unit, piece.units.end));
        let start_of = |piece: u32| pieces[piece as usize].units.start / unit;
        let mut first = 0;
        let stripe = |share: &[TreePiece]| {
            let (start, end) = (start_of(first), share[share.len() - 1].units.end / unit);
            let offset = |axis: &Axis, steps| {
                start_of(self.shifted(Shift(steps * axis.stride), first)) - start
            };
            let mut stripe = Stripe { start, end, strides: Default::default(), reversed: 0 };
            for (bit, axis) in self.symmetry.axes().iter().enumerate() {
                // With its bits reversed, the next position is half a turn away.
                let stride = offset(axis, 1).min(offset(axis, axis.length / 2));
                stripe.reversed |= u32::from(stride != offset(axis, 1)) << bit;
                stripe.strides.push(stride);
            }
            first += share.len() as u32;
            stripe
        };
        let stripes = Vec::from_iter(pieces.chunk_by(|a, b| a.share == b.share).map(stripe));
        SliceRotation { parts: pieces[pieces.len() - 1].units.end / unit, stripes }
    }
}
