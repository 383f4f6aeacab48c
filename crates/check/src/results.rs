//! Compares what the user's buffers hold in the end with what the collective requires.

use std::ops::Range;

use hcclang_ir::{Block, Contributions, Fault, Interrupt, Interrupted, Plan, Rank, Side};
use rustc_hash::FxHashMap;

use crate::error::{CheckError, fail_on};
use crate::events::Events;
use crate::memory::{SymbolicMemory, block_value};
use crate::mismatch;
use crate::terms::{SymbolicValue, TermTable};
use crate::violation::ValueMismatch;

/// What the reduction trees of correct outputs have in common.
pub struct ReductionOrder {
    pub same: bool,
    pub rank_order: bool,
}

/// What is known of the output blocks that expect the same contributions.
#[derive(Default)]
struct EqualOutputs {
    /// The values in the first of them, each with its end.
    first_layout: Vec<(u64, SymbolicValue)>,
    /// Whether a value is right there.
    verdicts: FxHashMap<SymbolicValue, bool>,
}

/// One block's intervals, with values as seen from the block's start.
fn intervals<'a>(
    events: &Events,
    memory: &'a SymbolicMemory,
    rank: Rank,
    side: Side,
    block: u32,
    expected: Contributions<'a>,
) -> impl Iterator<Item = ValueMismatch<'a>> + use<'a> {
    let buffer = events.plan.collective.home(rank, side).0;
    let Range { start, end } = events.plan.block(rank, side, block);
    memory.cells(rank, buffer, start..end).map(move |(units, cell)| ValueMismatch {
        rank,
        side,
        block,
        units: units.start - start..units.end - start,
        expected,
        actual: cell.value.shifted(start as i64),
        writer: memory.last_writer(cell),
    })
}

/// A tiny Plan can leave ranks squared blocks wrong. A few for each rank are enough to explain the
/// fault.
fn evidence_per_rank(events: &Events) -> usize {
    (1 << 18) / events.plan.ranks.len()
}

/// Unless the run is `repeatable`, its trees are only some of those that can occur.
pub fn check_outputs(
    events: &Events,
    memory: &SymbolicMemory,
    repeatable: bool,
    interrupt: &Interrupt,
) -> Result<ReductionOrder, CheckError> {
    let (collective, plan) = (&events.plan.collective, events.plan);
    let mut bits = ReductionOrder { same: repeatable, rank_order: repeatable };
    let mut seen: FxHashMap<Contributions, EqualOutputs> = FxHashMap::default();
    let (mut mismatches, mut layout) = (Vec::new(), Vec::new());
    for rank in 0..collective.ranks() {
        let enough = mismatches.len() + evidence_per_rank(events);
        for block in 0..collective.blocks(rank, Side::Output) {
            interrupt.poll()?;
            if mismatches.len() >= enough {
                break;
            }
            let expected = collective.contributions(rank, block);
            let intervals = intervals(events, memory, rank, Side::Output, block, expected);
            let mut blocks = expected.iter();
            match (blocks.next(), blocks.next()) {
                // Nothing is known of a block that is not judged.
                (None, _) => bits = ReductionOrder { same: false, rank_order: false },
                (Some(only), None) => mismatches
                    .extend(intervals.filter(|found| found.actual != block_value(only, plan))),
                _ => {
                    let EqualOutputs { first_layout, verdicts } = seen.entry(expected).or_default();
                    layout.clear();
                    for found in intervals {
                        layout.pop_if(|last: &mut (u64, SymbolicValue)| last.1 == found.actual);
                        layout.push((found.units.end, found.actual));
                        let right = *verdicts.entry(found.actual).or_insert_with(|| {
                            let in_order =
                                is_rank_order(&memory.terms, found.actual, expected, plan);
                            bits.rank_order &= in_order;
                            in_order || holds_exactly(&memory.terms, found.actual, expected, plan)
                        });
                        mismatches.extend((!right).then_some(found));
                    }
                    if first_layout.is_empty() {
                        first_layout.clone_from(&layout);
                    }
                    bits.same &= *first_layout == layout;
                }
            }
        }
    }
    fail_on(mismatch::diagnose(events, memory, mismatches, interrupt)?)?;
    Ok(bits)
}

/// The out-of-place inputs that end up changed.
pub fn changed_inputs(
    events: &Events,
    memory: &SymbolicMemory,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    let (collective, plan) = (&events.plan.collective, events.plan);
    let mut changes = Vec::new();
    for rank in (0..collective.ranks()).filter(|_| !collective.in_place()) {
        interrupt.poll()?;
        let enough = changes.len() + evidence_per_rank(events);
        for index in 0..collective.blocks(rank, Side::Input) {
            if changes.len() >= enough {
                break;
            }
            let own = Block { rank, index };
            let intervals =
                intervals(events, memory, rank, Side::Input, index, Contributions::One(own));
            changes.extend(intervals.filter(|found| found.actual != block_value(own, plan)));
        }
    }
    mismatch::diagnose(events, memory, changes, interrupt)
}

fn holds_exactly(
    terms: &TermTable,
    value: SymbolicValue,
    expected: Contributions,
    plan: &Plan,
) -> bool {
    if terms.leaves(value) != expected.iter().len() {
        return false;
    }
    let (mut open, mut leaves) = (vec![value], Vec::new());
    while let Some(value) = open.pop() {
        match terms.operands(value) {
            Some(operands) => open.extend(operands),
            None => leaves.push(value),
        }
    }
    leaves.sort_unstable();
    leaves.into_iter().eq(expected.iter().map(|block| block_value(block, plan)))
}

fn is_rank_order(
    terms: &TermTable,
    mut value: SymbolicValue,
    expected: Contributions,
    plan: &Plan,
) -> bool {
    let mut leaves = expected.iter().map(|block| block_value(block, plan));
    let first = leaves.next();
    for last in leaves.rev() {
        value = match terms.operands(value) {
            Some([a, b]) if a == last => b,
            Some([a, b]) if b == last => a,
            _ => return false,
        };
    }
    Some(value) == first
}
