//! Finds the shifts under which the ranks of a plain Plan do the same, as far as time is concerned.
//!
//! Addresses do not matter, and a piece need only have the same width. What its position does to its
//! bytes is left to [`Sizes`](super::Sizes).

use hcclang_ir::{Action, Flag, Place, Plan, Step, Symmetry, Transfer};

use crate::time::axes::{AxisStep, largest_symmetry};

/// A Plan with fewer steps is simulated so fast that the search would not pay.
const MIN_STEPS: usize = 1 << 15;

pub(super) fn symmetry_of(plan: &Plan) -> Symmetry {
    let steps: usize = plan.ranks.iter().flat_map(|part| &part.queues).map(Vec::len).sum();
    if steps < MIN_STEPS || plan.collective.lengths() > 1 {
        return Symmetry::none(plan.collective.ranks());
    }
    largest_symmetry(plan.collective.ranks(), |shift| {
        (0..).zip(&plan.ranks).all(|(rank, own)| {
            let image = &plan.ranks[shift.image(rank) as usize];
            are_alike(&own.queues, &image.queues, |own, image| {
                are_alike(own, image, |own, image| is_image(own, image, shift))
            })
        })
    })
}

fn are_alike<T>(own: &[T], images: &[T], is_image: impl Fn(&T, &T) -> bool) -> bool {
    own.len() == images.len() && own.iter().zip(images).all(|(own, image)| is_image(own, image))
}

fn is_image(own: &Step, image: &Step, shift: &AxisStep) -> bool {
    let does_alike = match (&own.action, &image.action) {
        (Action::Signal(own), Action::Signal(image)) | (Action::Wait(own), Action::Wait(image)) => {
            *image == Flag { peer: shift.image(own.peer), ..*own }
        }
        (Action::Transfer(own), Action::Transfer(image)) => {
            let traits = |it: &Transfer| (it.piece.width(), it.piece.blocks, it.layer, it.done);
            let is_place_image = |a: &Place, b: &Place| {
                shift.image(a.rank) == b.rank && (*a == own.dst) == (*b == image.dst)
            };
            traits(own) == traits(image)
                && is_place_image(&own.dst, &image.dst)
                && are_alike(&own.sources, &image.sources, is_place_image)
        }
        (own, image) => *own == Action::Launch && *image == Action::Launch,
    };
    does_alike && own.source == image.source
}
