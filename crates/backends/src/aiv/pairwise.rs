//! All2AllV for ranks that know only their own counts.
//!
//! No rank can tell how many launches the others would need, so there is one. But both ranks of a
//! pair know what that pair exchanges, so their two blocks repeat their steps in as many *turns* as
//! it takes. Turns alternate between two halves of the bank, as launches do between the banks.

use hcclang_ir::aiv::block_steps;
use hcclang_ir::{Action, Plan, Rank, Step};
use rustc_hash::FxHashSet;

/// Whether each block works for one pair of ranks alone, and a pair has one block at each end. The
/// proof then shows that pairs share no memory, and that each of the two blocks ends after the other
/// has started.
pub fn has_separate_pairs(plan: &Plan) -> bool {
    let ranks = plan.collective.ranks();
    // The other rank of the pair that a step works for. Local flags and relayed blocks have none.
    let partner = |rank: Rank, step: &Step| match &step.action {
        Action::Transfer(transfer) => {
            let (from, to) = (transfer.piece.length / ranks, transfer.piece.length % ranks);
            let other = (from == rank).then_some(to).or((to == rank).then_some(from))?;
            step.peer(rank).is_none_or(|peer| peer == other).then_some(other)
        }
        _ => step.peer(rank),
    };
    (0..).zip(&plan.ranks).all(|(rank, part)| {
        let mut served = FxHashSet::default();
        block_steps(part).all(|steps| {
            let mut partners = steps.iter().map(|step| partner(rank, step));
            let Some(Some(first)) = partners.next() else { return false };
            partners.all(|other| other == Some(first)) && (first == rank || served.insert(first))
        })
    })
}
