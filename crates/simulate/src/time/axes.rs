//! The search for the largest symmetry of something that has ranks.

use hcclang_ir::{Axis, Rank, Shift, Symmetry};

/// One step along one axis.
pub(super) struct AxisStep {
    pub axis: Axis,
    along: Symmetry,
}

impl AxisStep {
    pub fn image(&self, rank: Rank) -> Rank {
        self.along.apply(Shift(self.axis.stride), rank)
    }
}

/// The symmetry with the most shifts, among those whose axes all pass a test. Every axis that fits
/// the number of ranks is considered.
pub(super) fn largest_symmetry(ranks: u32, mut passes: impl FnMut(&AxisStep) -> bool) -> Symmetry {
    // For each divisor of the ranks: the best axes that end at it or below.
    let mut best = vec![(1, Symmetry::none(ranks))];
    for span in (2..=ranks).filter(|&span| ranks.is_multiple_of(span)) {
        let below = || best.iter().filter(|it| span.is_multiple_of(it.0));
        let mut found = below().map(|it| &it.1).max_by_key(|it| it.order()).cloned();
        for (stride, inner) in below() {
            let axis = Axis { stride: *stride, length: span / stride };
            if found.as_ref().is_none_or(|it| inner.order() * axis.length > it.order())
                && Symmetry::new(ranks, &[axis])
                    .is_ok_and(|along| passes(&AxisStep { axis, along }))
            {
                found = Symmetry::new(ranks, &[inner.axes(), &[axis]].concat()).ok();
            }
        }
        best.extend(found.map(|symmetry| (span, symmetry)));
    }
    best.pop().map_or_else(|| Symmetry::none(ranks), |it| it.1)
}
