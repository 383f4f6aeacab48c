//! The bytes of a script's transfers, in each round and on each rank.
//!
//! A shift moves slices, and slices differ by up to one alignment unit if the count does not divide
//! evenly. Ranks are then alike only under the shifts that keep every size.

use hcclang_ir::{Binding, Counts, Piece, Round, Shift, SymmetricPlan};
use rustc_hash::FxHashSet;

use super::{Op, Script};
use crate::time::PlanRef;

pub(in crate::time) struct Sizes<'a> {
    /// How many copies of the Plan run side by side: the [`Binding::lanes`] of a kernel.
    pub copies: u32,
    /// For each launch, one for each copy.
    rounds: Vec<Round<'a>>,
    /// For each of those: whether its blocks are as long as those of the first.
    is_like_first: Vec<bool>,
    /// Set if the ranks of an orbit differ in their sizes.
    uneven: Option<UnevenSlices<'a>>,
    /// Set once every rank has been given the [largest sizes](Script::level_sizes).
    pub is_levelled: bool,
}

struct UnevenSlices<'a> {
    plan: &'a SymmetricPlan,
    /// The pieces of all ranks.
    images: Vec<Piece>,
    /// One round for each length of a block.
    rounds: Vec<Round<'a>>,
}

impl<'a> Sizes<'a> {
    pub(super) fn new(plan: PlanRef<'a>, binding: &'a Binding<'a>) -> Self {
        let (base, rounds) = (plan.base(), Vec::from_iter(binding.rounds()));
        let block = |length| Piece { length, from: 0, to: base.grain, blocks: 1 };
        let is_like_first = |(nth, round): (usize, &Round)| {
            let mut blocks = (0..base.collective.lengths()).map(block);
            nth == 0 || blocks.all(|block| round.bytes(block) == rounds[0].bytes(block))
        };
        let is_like_first = rounds.iter().enumerate().map(is_like_first).collect();
        let uneven = match plan {
            PlanRef::Symmetric(plan)
                if base.counts == Counts::Any && !plan.slices.stripes.is_empty() =>
            {
                let mut rounds = rounds.clone();
                rounds.sort_by_key(|round| round.bytes(block(0)));
                rounds.dedup_by_key(|round| round.bytes(block(0)));
                Some(UnevenSlices { plan, images: images(plan), rounds })
                    .filter(|it| !plan.symmetry.generators().all(|shift| it.are_kept_by(shift)))
            }
            _ => None,
        };
        Self { copies: binding.lanes() as u32, rounds, is_like_first, uneven, is_levelled: false }
    }

    /// How often each copy runs.
    pub fn launches(&self) -> u32 {
        self.rounds.len() as u32 / self.copies
    }

    pub(super) fn at_first(&self, piece: Piece) -> u64 {
        self.rounds[0].bytes(piece)
    }

    /// Whether a rank's transfers have the bytes that their ops state, in a round of one copy.
    #[inline]
    pub fn are_as_stated(&self, round: u32, shift: Shift) -> bool {
        self.is_like_first[round as usize] && (self.uneven.is_none() || shift == Shift::NONE)
    }

    /// The bytes of a piece of a listed rank, on the rank to which a shift takes that.
    #[inline]
    pub fn bytes(&self, round: u32, shift: Shift, piece: Piece) -> u64 {
        let piece = self.uneven.as_ref().map_or(piece, |it| it.plan.shift_piece(piece, shift));
        self.rounds[round as usize].bytes(piece)
    }

    /// The bytes of a block in so many launches.
    pub fn block_bytes(&self, grain: u64, launches: u32) -> u64 {
        let block = Piece { length: 0, from: 0, to: grain, blocks: 1 };
        self.rounds[..(launches * self.copies) as usize].iter().map(|it| it.bytes(block)).sum()
    }

    pub fn are_uneven(&self) -> bool {
        self.uneven.is_some()
    }

    /// Whether every transfer is as large as its image under a shift.
    pub fn are_kept_by(&self, shift: Shift) -> bool {
        self.uneven.as_ref().is_none_or(|uneven| uneven.are_kept_by(shift))
    }

    /// Whether the sizes are uneven, and some piece is empty.
    pub fn have_gaps(&self) -> bool {
        self.uneven.as_ref().is_some_and(|UnevenSlices { images, rounds, .. }| {
            images.iter().any(|&piece| rounds.iter().any(|round| round.bytes(piece) == 0))
        })
    }
}

impl UnevenSlices<'_> {
    fn are_kept_by(&self, shift: Shift) -> bool {
        self.images.iter().all(|&piece| {
            let image = self.plan.shift_piece(piece, shift);
            self.rounds.iter().all(|round| round.bytes(image) == round.bytes(piece))
        })
    }
}

/// One block of each piece of any rank.
fn images(plan: &SymmetricPlan) -> Vec<Piece> {
    let mut seen = FxHashSet::default();
    let listed = plan.base.transfers().map(|(_, transfer)| Piece { blocks: 1, ..transfer.piece });
    let mut images = Vec::from_iter(listed.filter(|&piece| seen.insert(piece)));
    let mut done = 0;
    while let Some(&piece) = images.get(done) {
        let next = plan.symmetry.generators().map(|shift| plan.shift_piece(piece, shift));
        images.extend(next.filter(|&image| seen.insert(image)));
        done += 1;
    }
    images
}

impl Script<'_> {
    /// Gives all ranks of an orbit the sizes of the busiest one, step by step.
    ///
    /// The edges of slices are rounded up, so the pieces at the start of a block are the largest. The
    /// pieces of each run of consecutive transfers are therefore laid side by side from there.
    pub fn level_sizes(&mut self) {
        let Some(UnevenSlices { plan, .. }) = self.sizes.uneven.take() else { return };
        self.sizes.is_levelled = true;
        let moves =
            |piece| plan.symmetry.generators().any(|it| plan.shift_piece(piece, it) != piece);
        for own in &mut self.ranks {
            // For each shape: the run that it was last in, and the end of its last piece.
            let (mut filled, mut run) = (vec![(0, 0); own.shapes.len()], 0_u64);
            for op in own.queues.iter_mut().flat_map(|queue| &mut queue.ops) {
                let Op::Transfer { shape, piece, bytes, .. } = op else {
                    run += 1;
                    continue;
                };
                let (piece, (last_run, end)) =
                    (&mut own.pieces[*piece as usize], &mut filled[*shape as usize]);
                if moves(*piece) {
                    let goes_on = *last_run == run && *end + piece.width() <= plan.base.grain;
                    let from = if goes_on { *end } else { 0 };
                    *piece = Piece { from, to: from + piece.width(), ..*piece };
                    (*last_run, *end, *bytes) = (run, piece.to, self.sizes.at_first(*piece));
                }
            }
        }
    }
}
