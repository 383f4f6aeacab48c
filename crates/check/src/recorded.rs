//! The proof as a recorder needs it: told in the operator's terms, and without the point on
//! sequence, since a recorder has the consecutive calls themselves to show.

use std::hash::BuildHasher;
use std::ops::Range;

use hcclang_ir::{BufferId, Interrupt, Plan, Rank, Side};
use rustc_hash::FxBuildHasher;

use crate::events::{Events, Links};
use crate::memory::{self, Memory};
use crate::order::Order;
use crate::terms::{Term, Terms, Value};
use crate::tree::Tree;
use crate::{CheckError, Kernel, enqueue, fail_on, flags, form, races, results};

/// What the author of an operator calls the parts of its Plan.
pub trait Wording: Sync {
    /// Names a step and says what it does.
    fn step(&self, rank: Rank, queue: usize, index: usize) -> String;
    /// Names units of a buffer.
    fn memory(&self, rank: Rank, buffer: BufferId, units: Range<u64>) -> String;
    /// The AICPU kernels that enqueued the steps, each rank's in the order of their launches.
    fn kernels(&self) -> Vec<Kernel> {
        Vec::new()
    }
}

/// What the proof of a recorded Plan finds beyond correctness.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Outcome {
    /// As in [`Report`](crate::Report).
    pub same_bits: bool,
    /// As in [`Report`](crate::Report).
    pub rank_order: bool,
    /// A digest of each output's tree of reductions, equal for Plans that round alike.
    pub trees: u64,
}

/// Units of a rank's input buffer that a Plan has changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Stretch {
    /// Where they are.
    pub units: Range<u64>,
    /// The rank and the first unit of each input that they combine, ascending. Empty if they hold
    /// anything undefined, or more contributions than there are ranks.
    pub sources: Vec<(Rank, u64)>,
}

/// Proves all that comes before the results. The Plan must have no pacing flags.
fn replay<'a>(
    plan: &'a Plan,
    wording: &'a dyn Wording,
    interrupt: &Interrupt,
) -> Result<(Events<'a>, Memory), CheckError> {
    form::check(plan, Some(wording), interrupt)?;
    let mut events = Events::new(plan, interrupt)?;
    events.wording = Some(wording);
    let reuses = flags::run(&mut events, interrupt)?;
    let tree = Tree::new(&events, Links { pacing: false });
    let mut order = Order::new(&events, &tree, interrupt);
    flags::check_reuse(&events, &reuses, &mut order)?;
    let kernels = wording.kernels();
    enqueue::check_room(&events, &kernels, interrupt)?;
    enqueue::check_posts(&events, &kernels, &mut order)?;
    let memory = memory::run(&events, &mut order, interrupt)?;
    races::tell(&events, order.unmet()?)?;
    Ok((events, memory))
}

/// Proves a recorded Plan, which must also leave an out-of-place input unchanged.
pub fn check_recorded(
    plan: &Plan,
    wording: &dyn Wording,
    interrupt: &Interrupt,
) -> Result<Outcome, CheckError> {
    let (events, memory) = replay(plan, wording, interrupt)?;
    let bits = results::check_outputs(&events, &memory, interrupt)?;
    fail_on(results::changed_inputs(&events, &memory, interrupt)?)?;
    Ok(Outcome { same_bits: bits.same, rank_order: bits.rank_order, trees: trees(plan, &memory) })
}

fn trees(plan: &Plan, memory: &Memory) -> u64 {
    let mut digests: Vec<u64> = Vec::new();
    for term in memory.terms.iter() {
        digests.push(match term {
            Term::Undefined(_) => 0,
            Term::Input(rank) => FxBuildHasher.hash_one((1, rank)),
            Term::Pair { left, right, .. } => {
                let (a, b) = (digests[left as usize], digests[right.term as usize]);
                FxBuildHasher.hash_one((a.min(b), a.max(b).rotate_left(29)))
            }
        });
    }
    let mut changes = Vec::new();
    for rank in 0..plan.collective.ranks() {
        let (buffer, units) = memory::user_units(plan, rank, Side::Output);
        let cells = memory.cells(rank, buffer, units);
        changes.extend(
            cells.map(|(units, cell)| (rank, digests[cell.value.term as usize], units.start)),
        );
    }
    changes.dedup_by_key(|change| (change.0, change.1));
    FxBuildHasher.hash_one(changes)
}

/// Where a Plan takes data, if it keeps all that is of interest in the ranks' input buffers.
pub fn flow(
    plan: &Plan,
    wording: &dyn Wording,
    interrupt: &Interrupt,
) -> Result<Vec<Vec<Stretch>>, CheckError> {
    let (_, memory) = replay(plan, wording, interrupt)?;
    let mut flows = vec![Vec::<Stretch>::new(); plan.ranks.len()];
    for (rank, stretches) in (0..).zip(&mut flows) {
        let (buffer, units) = memory::user_units(plan, rank, Side::Input);
        for (units, cell) in memory.cells(rank, buffer, units) {
            interrupt.poll()?;
            if cell.value == Terms::input(rank, 0) {
                continue;
            }
            let first = cell.value.shifted(units.start as i64);
            let sources = sources(&memory.terms, first, plan.ranks.len()).unwrap_or_default();
            let goes_on = |last: &&mut Stretch| {
                let length = last.units.end - last.units.start;
                let ends = last.sources.iter().map(|&(rank, start)| (rank, start + length));
                last.units.end == units.start && ends.eq(sources.iter().copied())
            };
            match stretches.last_mut().filter(goes_on) {
                Some(last) => last.units.end = units.end,
                None => stretches.push(Stretch { units, sources }),
            }
        }
    }
    Ok(flows)
}

fn sources(terms: &Terms, value: Value, most: usize) -> Option<Vec<(Rank, u64)>> {
    let (mut open, mut leaves) = (vec![value], Vec::new());
    while let Some(value) = open.pop() {
        match terms.get(value) {
            Term::Input(rank) => leaves.push((rank, value.offset as u64)),
            Term::Pair { .. } if terms.leaves(value) <= most => open.extend(terms.operands(value)?),
            _ => return None,
        }
    }
    leaves.sort_unstable();
    Some(leaves)
}
