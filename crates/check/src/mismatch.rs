//! Finds the cause of a wrong result, and the step to blame for it.

use std::collections::BTreeMap;

use hcclang_ir::{Contributions, Fault, Interrupt, Interrupted, Plan, Rank, Side};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::events::{EventId, Events, NONE};
use crate::memory::{SymbolicMemory, block_start, block_value};
use crate::messages;
use crate::tally::{FaultKey, Site, Tally};
use crate::terms::{SymbolicValue, Term, TermTable};
use crate::violation::{MismatchCause, ValueMismatch};

impl ValueMismatch<'_> {
    fn is_unwritten(&self) -> bool {
        self.side == Side::Output && self.actual == SymbolicValue::UNTOUCHED
    }
}

/// The most useful explanation of a wrong value, and the event to blame.
pub type Blame = (MismatchCause, EventId);

pub fn diagnose(
    events: &Events,
    memory: &SymbolicMemory,
    mut mismatches: Vec<ValueMismatch>,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    let terms = &memory.terms;
    // Bounds the work on a Plan in which everything is wrong, each thing in its own way.
    let mut allowance = 1_usize << 22;
    // Copies of a wrong value are blamed on the first of them.
    mismatches.sort_by_key(|found| events.all.get(found.writer as usize).map(|writer| writer.time));
    let mut unwritten: FxHashMap<(Rank, u32), u64> = FxHashMap::default();
    for found in mismatches.iter().filter(|found| found.is_unwritten()) {
        *unwritten.entry((found.rank, found.block)).or_default() +=
            found.units.end - found.units.start;
    }
    let mut causes: FxHashMap<(SymbolicValue, Contributions), Blame> = FxHashMap::default();
    let mut turns: FxHashMap<FaultKey, usize> = FxHashMap::default();
    let mut explained = Vec::new();
    for found in &mismatches {
        interrupt.poll()?;
        let value = (found.actual, found.expected);
        if found.is_unwritten() {
            let unwritten = unwritten[&(found.rank, found.block)];
            causes.insert(value, (unwritten_cause(events.plan, found, unwritten), NONE));
        } else if !causes.contains_key(&value) && allowance > 0 {
            let parts = terms.subterms(found.actual);
            allowance = allowance.saturating_sub(if parts.len() > 8 { parts.len() } else { 0 });
            causes.insert(value, blame(events.plan, terms, found, &parts));
        }
        let Some(&(cause, culprit)) = causes.get(&value) else { continue };
        let step = events.all.get(culprit as usize).and_then(|_| events.step(culprit));
        let site = Site::of(step.map(|located| located.step));
        let (key, next) =
            ((messages::results::heading(cause).1, [site, Site::Unknown]), turns.len());
        explained.push((
            *turns.entry(key).or_insert(next),
            found,
            key,
            step.map(|_| culprit),
            cause,
        ));
    }
    // The fault that happens first is reported first, on its lowest rank.
    explained.sort_by_key(|&(turn, found, ..)| (turn, found.rank, found.block, found.units.start));
    let mut tally = Tally::default();
    for (_, found, key, culprit, cause) in explained {
        tally.add(key, [found.rank], || {
            let overwrite = (cause == MismatchCause::MissingContribution)
                .then(|| find_overwrite(events, memory, found))
                .flatten();
            messages::results::fault(events, terms, found, cause, culprit, overwrite)
        });
    }
    Ok(tally.faults())
}

/// The first step that wrote the found value over a sum of more contributions.
fn find_overwrite(
    events: &Events,
    memory: &SymbolicMemory,
    found: &ValueMismatch,
) -> Option<EventId> {
    let start = block_start(events.plan, found.rank, found.side, found.block);
    let (value, at) = (found.actual.shifted(-(start as i64)), start + found.units.start);
    let first = memory.overwrites.iter().find(|it| it.value == value && it.units.contains(&at))?;
    events.step(first.by).map(|_| first.by)
}

/// `unwritten` is the number of units in the mismatch's block that nothing writes.
pub fn unwritten_cause(plan: &Plan, found: &ValueMismatch, unwritten: u64) -> MismatchCause {
    let block = plan.block(found.rank, Side::Output, found.block);
    match plan.collective.blocks(found.rank, Side::Output) {
        _ if unwritten < block.end - block.start => MismatchCause::BlockPartlyWritten,
        1 => MismatchCause::OutputUnwritten,
        _ => MismatchCause::BlockUnwritten,
    }
}

pub fn blame(
    plan: &Plan,
    terms: &TermTable,
    found: &ValueMismatch,
    parts: &BTreeMap<SymbolicValue, u64>,
) -> Blame {
    if found.side == Side::Input {
        return (MismatchCause::InputChanged, found.writer);
    }
    let first_undefined = parts.keys().find_map(|&part| match terms.get(part) {
        Term::Undefined(reader) => Some(reader),
        _ => None,
    });
    if let Some(reader) = first_undefined {
        return (MismatchCause::UndefinedRead, reader);
    }

    let expected =
        FxHashSet::from_iter(found.expected.iter().map(|block| block_value(block, plan)));
    // The first reduction that passes `test`, given whether each operand has a leaf that `score` accepts.
    let first_reduction = |score: &dyn Fn(SymbolicValue) -> bool, test: fn(bool, bool) -> bool| {
        let mut marked = FxHashSet::default();
        parts.keys().find_map(|&part| {
            let (Term::Pair { by, .. }, Some(operands)) = (terms.get(part), terms.operands(part))
            else {
                marked.extend(score(part).then_some(part));
                return None;
            };
            let [a, b] = operands.map(|operand| marked.contains(&operand));
            marked.extend((a || b).then_some(part));
            test(a, b).then_some(by)
        })
    };
    let mut leaves = parts.iter().filter(|part| terms.operands(*part.0).is_none());
    if leaves.clone().any(|leaf| !expected.contains(leaf.0)) {
        return match first_reduction(&|leaf| expected.contains(&leaf), |a, b| a != b) {
            Some(by) => (MismatchCause::MixedReduction, by),
            None => (MismatchCause::WrongData, found.writer),
        };
    }
    if let Some((&repeated, _)) = leaves.find(|leaf| *leaf.1 > 1) {
        let by = first_reduction(&|leaf| leaf == repeated, |a, b| a && b).unwrap_or(found.writer);
        return (MismatchCause::DuplicateContribution, by);
    }
    (MismatchCause::MissingContribution, found.writer)
}
