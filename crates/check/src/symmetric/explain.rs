//! Finds the cause of a wrong result, by writing a few wrong values out as plain terms.

use std::ops::Range;

use hcclang_ir::{Contributions, Fault, Interrupt, Interrupted, Rank, Side};
use rustc_hash::FxHashMap;

use super::memory::{Cell, Memory};
use super::quotient::{Image, Quotient};
use super::values::{Term, Terms, Tree, Value};
use crate::events::{EventId, NONE};
use crate::tally::{Site, Tally};
use crate::terms::{SymbolicValue, TermTable};
use crate::violation::{MismatchCause, ValueMismatch};
use crate::{messages, mismatch};

/// An interval of a representative's block that holds the wrong value.
pub struct Mismatch<'a> {
    pub rank: Rank,
    pub side: Side,
    pub block: u32,
    pub units: Range<u64>,
    pub expected: Contributions<'a>,
    pub cell: Cell,
}

/// A tree with more leaves than this is explained by a part of it that has too many already.
const MOST_LEAVES: u32 = 1 << 18;

/// Bounds the work on a Plan in which everything is wrong, each thing in its own way.
const MOST_TERMS: usize = 1 << 19;

/// The faults' ranks are only representatives.
pub fn faults(
    quotient: &Quotient,
    memory: &Memory,
    mut mismatches: Vec<Mismatch>,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    let (events, plan) = (&quotient.events, &quotient.plan.base);
    if mismatches.is_empty() {
        return Ok(Vec::new());
    }
    let is_step = |image: &Image| *image != Image::NONE && events.step(image.event).is_some();
    let site = |image: Option<Image>| image.map_or(Site::Unknown, |it| events.site(it.event));
    // Copies of a wrong value are blamed on the first of them.
    mismatches.sort_by_key(|it| events.all.get(it.cell.writer.event as usize).map(|it| it.time));
    let mut unwritten: FxHashMap<(Rank, u32), u64> = FxHashMap::default();
    for found in mismatches.iter().filter(|found| found.cell.value == Value::UNTOUCHED) {
        *unwritten.entry((found.rank, found.block)).or_default() +=
            found.units.end - found.units.start;
    }
    let mut plain = PlainTerms::new(quotient, &memory.terms);
    let (mut tally, mut causes, mut work) = (Tally::default(), FxHashMap::default(), 0);
    for found in &mismatches {
        interrupt.poll()?;
        let Mismatch { rank, side, block, expected, cell, .. } = *found;
        let as_plain = |plain: &mut PlainTerms| {
            let (actual, writer) = (plain.value(cell.value), plain.event(cell.writer));
            ValueMismatch {
                rank,
                side,
                block,
                units: found.units.clone(),
                expected,
                actual,
                writer,
            }
        };
        let (cause, culprit) = if cell.value == Value::UNTOUCHED {
            let unwritten = unwritten[&(rank, block)];
            (mismatch::unwritten_cause(plan, &as_plain(&mut plain), unwritten), None)
        } else if let Some(&known) = causes.get(&cell.value.tree.term) {
            known
        } else if work < MOST_TERMS {
            let found = as_plain(&mut plain);
            let parts = plain.table.subterms(found.actual);
            work += parts.len();
            let (cause, by) = mismatch::blame(plan, &plain.table, &found, &parts);
            let blame = (cause, plain.events.get(by as usize).copied().filter(is_step));
            *causes.entry(cell.value.tree.term).or_insert(blame)
        } else {
            continue;
        };
        let key = (messages::results::heading(cause).1, [site(culprit), Site::Unknown]);
        tally.try_add(key, [rank], || {
            let lacks = cause == MismatchCause::MissingContribution;
            let overwrite = lacks.then(|| find_overwrite(quotient, memory, found)).flatten();
            let images = Vec::from_iter(culprit.into_iter().chain(overwrite));
            let found = as_plain(&mut plain);
            quotient.worded(&images, interrupt, |events, ids| {
                let (culprit, overwrite) =
                    (culprit.map(|_| ids[0]), overwrite.and(ids.last().copied()));
                messages::results::fault(events, &plain.table, &found, cause, culprit, overwrite)
            })
        })?;
    }
    Ok(tally.faults())
}

/// The first step that wrote the found value over a sum of more contributions.
fn find_overwrite(quotient: &Quotient, memory: &Memory, found: &Mismatch) -> Option<Image> {
    let (symmetry, tree) = (quotient.symmetry(), found.cell.value.tree);
    memory.overwrites.iter().filter(|it| it.tree.term == tree.term).find_map(|it| {
        let shift = symmetry.difference(tree.shift, it.tree.shift);
        let unit = memory.terms.shift_unit(found.units.start, symmetry.inverse(shift));
        it.units.contains(&unit).then(|| it.by.shifted(symmetry, shift))
    })
}

/// Images of terms, each as a term of its own.
struct PlainTerms<'a> {
    quotient: &'a Quotient<'a>,
    terms: &'a Terms<'a>,
    table: TermTable,
    known: FxHashMap<Tree, SymbolicValue>,
    /// The table's events are positions in this list.
    events: Vec<Image>,
}

impl<'a> PlainTerms<'a> {
    fn new(quotient: &'a Quotient<'a>, terms: &'a Terms<'a>) -> Self {
        let table = TermTable::new(quotient.symmetry().ranks());
        Self { quotient, terms, table, known: FxHashMap::default(), events: Vec::new() }
    }

    fn event(&mut self, image: Image) -> EventId {
        if image == Image::NONE {
            return NONE;
        }
        self.events.push(image);
        self.events.len() as EventId - 1
    }

    fn value(&mut self, value: Value) -> SymbolicValue {
        if value == Value::UNTOUCHED {
            return SymbolicValue::UNTOUCHED;
        }
        let (terms, symmetry, mut root) = (self.terms, self.quotient.symmetry(), value.tree);
        while let Some(operands) = terms.operands(root).filter(|_| terms.leaves(root) > MOST_LEAVES)
        {
            root = operands.into_iter().max_by_key(|&it| terms.leaves(it)).unwrap_or(root);
        }
        let mut open = vec![root];
        while let Some(&tree) = open.last() {
            let operands = terms.operands(tree).into_iter().flatten();
            if let Some(missing) = operands.clone().find(|it| !self.known.contains_key(it)) {
                open.push(missing);
                continue;
            }
            open.pop();
            let plain = match terms.get(tree) {
                _ if self.known.contains_key(&tree) => continue,
                Term::Undefined(reader) => {
                    let reader = self.event(reader.shifted(symmetry, tree.shift));
                    self.table.undefined(reader)
                }
                Term::Input(block) => {
                    let block = terms.shift_block(block, tree.shift);
                    crate::memory::block_value(block, &self.quotient.plan.base)
                }
                Term::Pair(pair, by) => {
                    let units = pair.skew.unwrap_or_default();
                    let [from, to] = units.map(|unit| terms.shift_unit(unit, tree.shift));
                    let by = self.event(by.shifted(symmetry, tree.shift));
                    let operands = Vec::from_iter(operands.map(|it| self.known[&it]));
                    let right = operands[1].shifted(to.wrapping_sub(from) as i64);
                    self.table.combine(operands[0], right, by)
                }
            };
            self.known.insert(tree, plain);
        }
        self.known[&root].shifted(value.origin)
    }
}
