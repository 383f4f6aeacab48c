//! Explains a wrong result: what was expected, what is there, and the step at which they part.

use std::collections::BTreeMap;
use std::ops::Range;

use hcclang_ir::{
    Contributions, Fault, Interrupt, Interrupted, Origin, Plan, Rank, Side, Verdict, rank_list,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::describe;
use crate::events::{EventId, Events, NONE};
use crate::memory::{Memory, block_start};
use crate::results::block_value;
use crate::tally::{Key, Site, Tally};
use crate::terms::{Term, Terms, Value};

const LACKS: &str = "an output lacks contributions";

/// An interval of one block. Its units and its value count from the block's start.
pub struct Mismatch<'a> {
    pub rank: Rank,
    pub side: Side,
    pub block: u32,
    pub units: Range<u64>,
    pub expected: Contributions<'a>,
    pub actual: Value,
    pub writer: EventId,
}

impl Mismatch<'_> {
    fn is_unwritten(&self) -> bool {
        self.side == Side::Output && self.actual == Value::UNTOUCHED
    }
}

/// The most telling thing that is wrong with a value.
#[derive(Clone, Copy)]
struct Cause {
    title: &'static str,
    /// The event to blame, and what to say of it.
    culprit: EventId,
    remark: &'static str,
    help: Option<&'static str>,
}

pub fn tell(
    events: &Events,
    memory: &Memory,
    mut mismatches: Vec<Mismatch>,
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
    let mut causes: FxHashMap<(Value, Contributions), Cause> = FxHashMap::default();
    let mut turns: FxHashMap<Key, usize> = FxHashMap::default();
    let mut explained = Vec::new();
    for found in &mismatches {
        interrupt.poll()?;
        let value = (found.actual, found.expected);
        if found.is_unwritten() {
            causes.insert(value, gap(events.plan, found, unwritten[&(found.rank, found.block)]));
        } else if !causes.contains_key(&value) && allowance > 0 {
            let parts = parts(terms, found.actual);
            allowance = allowance.saturating_sub(if parts.len() > 8 { parts.len() } else { 0 });
            causes.insert(value, cause(events, terms, found, &parts));
        }
        let Some(&cause) = causes.get(&value) else { continue };
        let blamed =
            events.all.get(cause.culprit as usize).and_then(|_| events.step(cause.culprit));
        let key = (cause.title, [Site::of(blamed.map(|located| located.step)), Site::Unknown]);
        let next = turns.len();
        explained.push((
            *turns.entry(key).or_insert(next),
            found,
            key,
            blamed.map(|_| cause.culprit),
            cause,
        ));
    }
    // The fault that happens first is told first, on its lowest rank.
    explained.sort_by_key(|&(turn, found, ..)| (turn, found.rank, found.block, found.units.start));
    let mut tally = Tally::default();
    for (_, found, key, culprit, cause) in explained {
        tally.add(key, [found.rank], || {
            let plan = events.plan;
            let start = block_start(plan, found.rank, found.side, found.block);
            let place = describe::interval(
                plan,
                found.side.name(),
                plan.grain,
                start + found.units.start..start + found.units.end,
            );
            let expected = found.expected.iter().map(|block| (block_value(block, plan), 1));
            let leaves = parts(terms, found.actual)
                .into_iter()
                .filter(|part| terms.operands(part.0).is_none());
            let mut fault = Fault::new(Verdict::WrongResult, cause.title)
                .note(format!("in rank {}'s {place}", found.rank))
                .note(format!("expected {}", contributions(plan, terms, expected, &found.units)))
                .note(format!("   found {}", contributions(plan, terms, leaves, &found.units)));
            let setback = (cause.title == LACKS).then(|| setback(memory, found, start)).flatten();
            let setback = setback.filter(|&by| events.step(by).is_some());
            let over = ", and overwrites a sum of more contributions";
            fault.labels.extend(setback.map(|by| events.label(by, over)));
            fault.labels.extend(culprit.map(|culprit| events.label(culprit, cause.remark)));
            let help = setback.map(
                |_| "that copy may take the wrong chunk, go the wrong way, or be meant to reduce",
            );
            fault.help = help.or(cause.help).map(str::to_owned);
            fault
        });
    }
    Ok(tally.faults())
}

/// The first write that put the found value over a fuller one. `start` is that of its block.
fn setback(memory: &Memory, found: &Mismatch, start: u64) -> Option<EventId> {
    let (value, at) = (found.actual.shifted(-(start as i64)), start + found.units.start);
    let mut setbacks = memory.setbacks.iter();
    setbacks.find(|it| it.value == value && it.units.contains(&at)).map(|it| it.by)
}

/// A value's subterms, each with how often it occurs. Operands come before their reductions.
fn parts(terms: &Terms, value: Value) -> BTreeMap<Value, u64> {
    // Shifted copies of a shared subterm are distinct, and can be exponentially many.
    const MOST: usize = 1 << 20;
    let (mut open, mut parts) = (BTreeMap::from([(value, 1_u64)]), BTreeMap::new());
    while let Some((value, times)) = open.pop_last() {
        parts.insert(value, times);
        for operand in terms.operands(value).into_iter().flatten().filter(|_| parts.len() < MOST) {
            let count = open.entry(operand).or_insert(0);
            *count = count.saturating_add(times);
        }
    }
    parts
}

/// Of an output block in which so many units are never written.
fn gap(plan: &Plan, found: &Mismatch, unwritten: u64) -> Cause {
    const COPY: &str = "every output needs a copy into it, even of the rank's own data";
    let block = plan.block(found.rank, Side::Output, found.block);
    let (title, help) = match plan.collective.blocks(found.rank, Side::Output) {
        _ if unwritten < block.end - block.start => (
            "an output is only partly written",
            "check the offsets and lengths of the transfers into it, and that none is left out",
        ),
        1 => ("an output is never written", COPY),
        _ => ("a block of an output is never written", COPY),
    };
    Cause { title, culprit: NONE, remark: "", help: Some(help) }
}

fn cause(events: &Events, terms: &Terms, found: &Mismatch, parts: &BTreeMap<Value, u64>) -> Cause {
    let blame = |title, culprit, remark| Cause { title, culprit, remark, help: None };
    let helped = |cause, help| Cause { help: Some(help), ..cause };
    if found.side == Side::Input {
        let changed = blame("an out-of-place input is changed", found.writer, "");
        return helped(
            changed,
            events.words(
                "work in the output or in scratch, or make the collective in place",
                "work in the output or in scratch",
            ),
        );
    }
    let first_undefined = parts.keys().find_map(|&part| match terms.get(part) {
        Term::Undefined(reader) => Some(reader),
        _ => None,
    });
    if let Some(reader) = first_undefined {
        let undefined = blame(
            "undefined data reaches an output",
            reader,
            ", and reads memory that nothing has written",
        );
        return helped(
            undefined,
            events.words("scratch and an out-of-place output start undefined: copy into them first, and not in the same group, which reads the values from before it", "scratch and an out-of-place output start undefined: check the offset, or copy into them first"),
        );
    }

    let expected =
        FxHashSet::from_iter(found.expected.iter().map(|block| block_value(block, events.plan)));
    // The first reduction whose operands, scored by their leaves, pass a test.
    let first_reduction = |score: &dyn Fn(Value) -> bool, test: fn(bool, bool) -> bool| {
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
            Some(by) => blame(
                "an output includes data that belongs elsewhere",
                by,
                ", which do not belong together",
            ),
            None => blame("an output holds data that belongs elsewhere", found.writer, ""),
        };
    }
    let is_program = events.plan.origin == Origin::Compiled;
    let helped = |cause: Cause, help| Cause { help: is_program.then_some(help), ..cause };
    if let Some((&repeated, _)) = leaves.find(|leaf| *leaf.1 > 1) {
        let by = first_reduction(&|leaf| leaf == repeated, |a, b| a && b).unwrap_or(found.writer);
        let twice =
            blame("a contribution is counted more than once", by, ", which counts it again");
        let help = "if ranks exchange data in one step, put its transfers in a group, so that each reads the old values; if the source already holds the sum, copy it instead";
        return helped(twice, help);
    }
    helped(
        blame(LACKS, found.writer, ", the last step to add to this data"),
        "the step that should bring the missing ranks is absent, or takes another chunk",
    )
}

/// `input[0][0..1/4] of ranks 0-2 + 2 times input[0][0..1/4] of rank 3`.
fn contributions(
    plan: &Plan,
    terms: &Terms,
    leaves: impl Iterator<Item = (Value, u64)>,
    units: &Range<u64>,
) -> String {
    const SHOWN: usize = 6;
    let mut groups: BTreeMap<(u64, i64), Vec<Rank>> = BTreeMap::new();
    let mut undefined = false;
    for (leaf, times) in leaves {
        match terms.get(leaf) {
            Term::Input(rank) => groups.entry((times, leaf.offset)).or_default().push(rank),
            _ => undefined = true,
        }
    }
    let listed = groups.iter().take(SHOWN).map(|(&(times, offset), ranks)| {
        let from = units.start.wrapping_add_signed(offset)..units.end.wrapping_add_signed(offset);
        let times = if times == 1 { String::new() } else { format!("{times} times ") };
        format!(
            "{times}{} of {}",
            describe::interval(plan, "input", plan.grain, from),
            rank_list(ranks)
        )
    });
    let rest = [(groups.len() > SHOWN, "more"), (undefined, "undefined data")];
    Vec::from_iter(listed.chain(rest.iter().filter(|item| item.0).map(|item| item.1.to_owned())))
        .join(" + ")
}
