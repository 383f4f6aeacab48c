//! Compares what the representatives' buffers hold in the end with what the collective requires.

use hcclang_ir::{Block, CollectiveKind, Contributions, Interrupt, Interrupted, Rank, Shift, Side};
use rustc_hash::FxHashMap;

use super::explain::{self, Mismatch};
use super::memory::Memory;
use super::quotient::Quotient;
use super::values::{Operands, Term, TermId, Terms, Tree, Value};
use crate::error::{CheckError, fail_on};
use crate::results::ReductionOrder;

/// Checks the outputs, and that an out-of-place input ends unchanged.
pub fn check(
    quotient: &Quotient,
    memory: &Memory,
    interrupt: &Interrupt,
) -> Result<ReductionOrder, CheckError> {
    let (plan, symmetry) = (&quotient.plan.base, quotient.symmetry());
    let collective = &plan.collective;
    let mut sums = FxHashMap::default();
    let sides = [Some(Side::Output), (!collective.in_place()).then_some(Side::Input)];
    for side in sides.into_iter().flatten() {
        let mut mismatches = Vec::new();
        for rank in (0..symmetry.orbits()).map(|orbit| symmetry.representative(orbit)) {
            for block in 0..collective.blocks(rank, side) {
                let expected = match side {
                    Side::Input => Contributions::One(Block { rank, index: block }),
                    Side::Output => collective.contributions(rank, block),
                };
                for (units, &cell) in memory.cells((rank, side, block), 0..plan.grain) {
                    interrupt.poll()?;
                    if !holds(&memory.terms, &mut sums, cell.value, expected) {
                        mismatches.push(Mismatch { rank, side, block, units, expected, cell });
                    }
                }
            }
        }
        fail_on(explain::faults(quotient, memory, mismatches, interrupt)?)?;
    }
    Ok(ReductionOrder {
        same: collective.kind() != CollectiveKind::AllReduce
            || outputs_are_equal(quotient, memory, interrupt)?,
        // A shift moves the last rank, so among three or more it changes a tree that is in rank order.
        rank_order: !collective.reduces() || collective.ranks() <= 2,
    })
}

/// `sums` remembers [`summed_block`], which is the same for all images of a term.
fn holds(
    terms: &Terms,
    sums: &mut FxHashMap<TermId, Option<u32>>,
    Value { tree, origin }: Value,
    expected: Contributions,
) -> bool {
    let image = |block| terms.shift_block(block, tree.shift);
    match (expected, terms.get(tree)) {
        _ if origin != 0 => false,
        (Contributions::One(expected), Term::Input(block)) => image(block) == expected,
        (Contributions::Every { ranks, index }, _) => {
            let sum =
                *sums.entry(tree.term).or_insert_with(|| summed_block(terms, tree.term, ranks));
            sum.is_some_and(|own| image(Block { rank: 0, index: own }).index == index)
        }
        _ => false,
    }
}

/// The block that a term takes from every rank, once each, if that is all that it takes.
fn summed_block(terms: &Terms, term: TermId, ranks: u32) -> Option<u32> {
    let root = Tree { term, shift: Shift::NONE };
    if terms.leaves(root) != ranks {
        return None;
    }
    let (mut open, mut seen, mut common) = (vec![root], vec![false; ranks as usize], None);
    while let Some(tree) = open.pop() {
        match terms.get(tree) {
            Term::Pair(Operands { skew: None, .. }, _) => open.extend(terms.operands(tree)?),
            Term::Input(block) => {
                let Block { rank, index } = terms.shift_block(block, tree.shift);
                let repeats = std::mem::replace(&mut seen[rank as usize], true);
                if repeats || *common.get_or_insert(index) != index {
                    return None;
                }
            }
            _ => return None,
        }
    }
    common
}

/// Whether all ranks of an AllReduce hold the same trees. They do if every representative holds those
/// of rank 0, and so does the image of rank 0 along each axis.
fn outputs_are_equal(
    quotient: &Quotient,
    memory: &Memory,
    interrupt: &Interrupt,
) -> Result<bool, Interrupted> {
    let (plan, symmetry, terms) = (quotient.plan, quotient.symmetry(), &memory.terms);
    let grain = plan.base.grain;
    let output = |rank: Rank, units| memory.cells((rank, Side::Output, 0), units);
    let others = (1..symmetry.orbits()).map(|orbit| (symmetry.representative(orbit), Shift::NONE));
    let mut known = FxHashMap::default();
    for (rank, shift) in others.chain(symmetry.generators().map(|shift| (0, shift))) {
        for (units, cell) in output(rank, 0..grain) {
            let tree = terms.shifted(cell.value.tree, shift);
            for rigid in plan.slices.rigid_ranges(symmetry, grain, units.start, units.end) {
                interrupt.poll()?;
                let start = plan.shift_slice(rigid.clone(), shift);
                let mut first = output(0, start..start + (rigid.end - rigid.start));
                if !first.all(|(_, first)| are_equal(terms, &mut known, [tree, first.value.tree])) {
                    return Ok(false);
                }
            }
        }
    }
    Ok(true)
}

/// Whether two trees without repeated leaves are one, up to swapping operands. Different images of a
/// term can be, as in recursive doubling. It recurses only into operands of at most half the size.
fn are_equal(terms: &Terms, known: &mut FxHashMap<[Tree; 2], bool>, pair: [Tree; 2]) -> bool {
    let [mut a, mut b] = pair;
    if a == b {
        return true;
    }
    if let Some(&answer) = known.get(&pair) {
        return answer;
    }
    let by_size = |tree| {
        let mut operands = terms.operands(tree)?;
        operands.sort_by_key(|&operand| terms.leaves(operand));
        Some(operands)
    };
    let answer = loop {
        let (Some([small, large]), Some([other_small, other_large])) = (by_size(a), by_size(b))
        else {
            break false;
        };
        let mut equal =
            |a, b| terms.leaves(a) == terms.leaves(b) && are_equal(terms, known, [a, b]);
        (a, b) = if equal(small, other_small) {
            (large, other_large)
        } else if equal(small, other_large) {
            (large, other_small)
        } else {
            break false;
        };
        if a == b {
            break true;
        }
    };
    known.insert(pair, answer);
    answer
}
