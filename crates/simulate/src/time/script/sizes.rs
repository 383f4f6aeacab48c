//! The bytes of a script's transfers, in each round and on each rank.
//!
//! A shift moves slices, and slices differ by up to one alignment unit if the count does not divide
//! evenly. Ranks are then alike only under the shifts that keep every size.

use hcclang_ir::{
    Action, Binding, Counts, Piece, Plan, Rank, Round, Shift, SymmetricPlan, Symmetry,
};
use rustc_hash::FxHashSet;

use super::{Op, RankScript, Script};
use crate::time::PlanRef;

/// Rounds differ only in the lengths of their blocks. The bytes are tabulated for so many kinds of round.
const MAX_TABLES: usize = 4;

pub(in crate::time) struct Sizes<'a> {
    /// How many copies of the Plan run side by side: the [`Binding::lanes`] of a kernel.
    pub copies: u32,
    /// For each launch, one for each copy. Each has the number of its table, if it has one.
    rounds: Vec<(Round<'a>, Option<usize>)>,
    /// A round for each table.
    tabulated: Vec<Round<'a>>,
    /// Set if the ranks of an orbit differ in their sizes.
    uneven: Option<UnevenSlices<'a>>,
    /// Set once every rank has been given the [largest sizes](Script::level_sizes).
    pub is_levelled: bool,
}

struct UnevenSlices<'a> {
    pieces: AllPieces<'a>,
    symmetry: Symmetry,
    /// One round for each length of a block.
    rounds: Vec<Round<'a>>,
}

/// Where the pieces of all ranks are found.
enum AllPieces<'a> {
    Listed(&'a Plan),
    /// They are images of the representatives' pieces. The list has one block of each.
    Rotated(&'a SymmetricPlan, Vec<Piece>),
}

/// A transfer of a rank: its queue, and its index there.
pub(in crate::time) type TransferPosition = (Rank, u32, u32);

fn block(plan: &Plan, length: u32) -> Piece {
    Piece { length, from: 0, to: plan.grain, blocks: 1 }
}

impl<'a> Sizes<'a> {
    pub(super) fn new(plan: PlanRef<'a>, symmetry: &Symmetry, binding: &'a Binding<'a>) -> Self {
        let (base, mut tabulated) = (plan.base(), Vec::<Round>::new());
        let with_table = |round: Round<'a>| {
            let blocks = || (0..base.collective.lengths()).map(|length| block(base, length));
            let mut table = tabulated
                .iter()
                .position(|it| blocks().all(|block| it.bytes(block) == round.bytes(block)));
            if table.is_none() && tabulated.len() < MAX_TABLES {
                table = Some(tabulated.len());
                tabulated.push(round);
            }
            (round, table)
        };
        let rounds = binding.rounds().map(with_table).collect();
        let uneven = UnevenSlices::of(plan, symmetry, binding);
        Self { copies: binding.lanes() as u32, rounds, tabulated, uneven, is_levelled: false }
    }

    /// How often each copy runs.
    pub fn launches(&self) -> u32 {
        self.rounds.len() as u32 / self.copies
    }

    pub(super) fn tabulate(&self, pieces: &[Piece]) -> Vec<u64> {
        self.tabulated
            .iter()
            .flat_map(|round| pieces.iter().map(|&piece| round.bytes(piece)))
            .collect()
    }

    /// The bytes of each piece of a listed rank, on the rank to which a shift takes that. It is empty if
    /// they must be [computed](Self::bytes).
    pub fn table<'t>(&self, round: u32, shift: Shift, own: &'t RankScript) -> &'t [u64] {
        let table =
            self.rounds[round as usize].1.filter(|_| self.uneven.is_none() || shift == Shift::NONE);
        table.map_or(&[], |table| &own.bytes[table * own.pieces.len()..][..own.pieces.len()])
    }

    pub fn bytes(&self, round: u32, shift: Shift, piece: Piece, at: TransferPosition) -> u64 {
        let piece = self.uneven.as_ref().map_or(piece, |uneven| uneven.image(piece, at, shift));
        self.rounds[round as usize].0.bytes(piece)
    }

    /// The bytes of a block in so many launches.
    pub fn block_bytes(&self, plan: &Plan, launches: u32) -> u64 {
        self.rounds[..(launches * self.copies) as usize]
            .iter()
            .map(|it| it.0.bytes(block(plan, 0)))
            .sum()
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
        self.uneven.as_ref().is_some_and(|uneven| {
            !uneven.all_pairs(Shift::NONE, |piece, _| {
                uneven.rounds.iter().all(|round| round.bytes(piece) > 0)
            })
        })
    }
}

impl<'a> UnevenSlices<'a> {
    fn of(plan: PlanRef<'a>, symmetry: &Symmetry, binding: &'a Binding<'a>) -> Option<Self> {
        let pieces = match plan {
            _ if symmetry.order() == 1 || plan.base().counts != Counts::Any => return None,
            PlanRef::Plain(plan) => AllPieces::Listed(plan),
            PlanRef::Symmetric(plan) if plan.slices.stripes.is_empty() => return None,
            PlanRef::Symmetric(plan) => AllPieces::Rotated(plan, images(plan)),
        };
        let (mut rounds, block) = (Vec::from_iter(binding.rounds()), block(plan.base(), 0));
        rounds.sort_by_key(|round| round.bytes(block));
        rounds.dedup_by_key(|round| round.bytes(block));
        let slices = Self { pieces, symmetry: symmetry.clone(), rounds };
        (!symmetry.generators().all(|shift| slices.are_kept_by(shift))).then_some(slices)
    }

    fn image(&self, piece: Piece, (rank, queue, op): TransferPosition, shift: Shift) -> Piece {
        match self.pieces {
            AllPieces::Rotated(plan, _) => plan.shift_piece(piece, shift),
            AllPieces::Listed(plan) => {
                let part = &plan.ranks[self.symmetry.apply(shift, rank) as usize];
                match &part.queues[queue as usize][op as usize].action {
                    Action::Transfer(image) => Piece { blocks: piece.blocks, ..image.piece },
                    _ => piece,
                }
            }
        }
    }

    /// Whether each piece of any rank, with its image, passes a test.
    fn all_pairs(&self, shift: Shift, passes: impl Fn(Piece, Piece) -> bool) -> bool {
        match &self.pieces {
            AllPieces::Rotated(plan, all) => {
                all.iter().all(|&piece| passes(piece, plan.shift_piece(piece, shift)))
            }
            AllPieces::Listed(plan) => (0..).zip(&plan.ranks).all(|(rank, part)| {
                let images =
                    plan.ranks[self.symmetry.apply(shift, rank) as usize].queues.iter().flatten();
                part.queues.iter().flatten().zip(images).all(|(own, image)| {
                    match (&own.action, &image.action) {
                        (Action::Transfer(own), Action::Transfer(image)) => {
                            passes(own.piece, image.piece)
                        }
                        _ => true,
                    }
                })
            }),
        }
    }

    fn are_kept_by(&self, shift: Shift) -> bool {
        self.all_pairs(shift, |piece, image| {
            piece == image
                || self.rounds.iter().all(|round| round.bytes(image) == round.bytes(piece))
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
        let Some(uneven) = self.sizes.uneven.take() else { return };
        self.sizes.is_levelled = true;
        for own in &mut self.ranks {
            // For each shape: the run that it was last in, and the end of its last piece.
            let (mut filled, mut run) = (vec![(0, 0); own.shapes.len()], 0_u64);
            let ops = (0..)
                .zip(&own.queues)
                .flat_map(|(nth, queue)| (0..).zip(&queue.ops).map(move |it| (nth, it)));
            for (queue, (index, op)) in ops {
                let Op::Transfer { shape, piece, .. } = *op else {
                    run += 1;
                    continue;
                };
                let (piece, (last_run, end)) =
                    (&mut own.pieces[piece as usize], &mut filled[shape as usize]);
                let moves = |shift| uneven.image(*piece, (own.rank, queue, index), shift) != *piece;
                if self.symmetry.generators().any(moves) {
                    let goes_on = *last_run == run && *end + piece.width() <= self.plan.grain;
                    let from = if goes_on { *end } else { 0 };
                    *piece = Piece { from, to: from + piece.width(), ..*piece };
                    (*last_run, *end) = (run, piece.to);
                }
            }
            own.bytes = self.sizes.tabulate(&own.pieces);
        }
    }
}
