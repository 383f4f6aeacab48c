//! The proof of a recorded Plan. Faults are worded in the operator's vocabulary. Overlap between
//! calls is not checked, because the recorder proves a Plan of the consecutive calls themselves.

use std::hash::BuildHasher;
use std::ops::Range;

use hcclang_ir::{BufferId, Interrupt, Plan, Rank, Side};
use rustc_hash::FxBuildHasher;

use crate::engine::aicpu::enqueue::{self, AicpuKernelRun};
use crate::error::{CheckError, fail_on};
use crate::events::{Events, LinkFilter};
use crate::memory::{self, SymbolicMemory};
use crate::order::HappensBefore;
use crate::terms::{SymbolicValue, Term, TermTable};
use crate::tree::SpanningTree;
use crate::vocabulary::Vocabulary;
use crate::{flags, form, messages, races, results};

/// A Plan that was made from a recording. It must have no pacing flags.
pub struct RecordedPlan<'a> {
    /// The Plan.
    pub plan: &'a Plan,
    /// The AICPU kernels that enqueued its steps, each rank's in the order of their launches.
    pub kernels: Vec<AicpuKernelRun>,
    /// The slots that start as zeros, if its reductions are sums.
    pub zeros: &'a [(Rank, BufferId)],
    /// The names of its steps and buffers.
    pub vocabulary: &'a dyn Vocabulary,
}

/// The proof of a recorded Plan, with what it finds beyond correctness.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RecordedProof {
    /// As in [`ProofReport`](crate::ProofReport).
    pub same_bits: bool,
    /// As in [`ProofReport`](crate::ProofReport).
    pub rank_order: bool,
    /// As in [`ProofReport`](crate::ProofReport).
    pub repeatable: bool,
    /// A digest of each output's tree of reductions, equal for repeatable Plans that round alike.
    pub trees: u64,
}

/// Units of a rank's input buffer that a Plan has changed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FlowSegment {
    /// Where they are.
    pub units: Range<u64>,
    /// The rank and the first unit of each input that they combine, ascending. Empty if they hold
    /// anything undefined, or more contributions than there are ranks.
    pub sources: Vec<(Rank, u64)>,
}

/// Proves all that comes before the results, and says whether the run is repeatable.
fn replay<'a>(
    &RecordedPlan { plan, ref kernels, zeros, vocabulary }: &RecordedPlan<'a>,
    interrupt: &Interrupt,
) -> Result<(Events<'a>, SymbolicMemory, bool), CheckError> {
    form::check(plan, Some(vocabulary), interrupt)?;
    let mut events = Events::new(plan, interrupt)?;
    (events.vocabulary, events.zeros) = (Some(vocabulary), zeros);
    let reuses = flags::run(&mut events, interrupt)?;
    let tree = SpanningTree::new(&events, LinkFilter { pacing: false });
    let mut order = HappensBefore::new(&events, &tree, interrupt);
    flags::check_reuse(&events, &reuses, &mut order)?;

    enqueue::check_room(&events, kernels, interrupt)?;
    enqueue::check_posts(&events, kernels, &mut order)?;
    let memory = memory::run(&events, &mut order, interrupt)?;
    fail_on(messages::order::faults(&events, races::violations(order.unmet()?)))?;
    let repeatable = memory.is_repeatable(&mut order)?;
    Ok((events, memory, repeatable))
}

/// Proves a recorded Plan, which must also leave an out-of-place input unchanged.
pub fn check_recorded(
    recorded: &RecordedPlan,
    interrupt: &Interrupt,
) -> Result<RecordedProof, CheckError> {
    let (events, memory, repeatable) = replay(recorded, interrupt)?;
    let bits = results::check_outputs(&events, &memory, repeatable, interrupt)?;
    fail_on(results::changed_inputs(&events, &memory, interrupt)?)?;
    Ok(RecordedProof {
        same_bits: bits.same,
        rank_order: bits.rank_order,
        repeatable,
        trees: trees(recorded.plan, &memory),
    })
}

fn trees(plan: &Plan, memory: &SymbolicMemory) -> u64 {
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

/// Where the data in each rank's input buffer ends up coming from. The recorder maps all user memory
/// into that buffer.
pub fn data_flow(
    recorded: &RecordedPlan,
    interrupt: &Interrupt,
) -> Result<Vec<Vec<FlowSegment>>, CheckError> {
    let (plan, memory) = (recorded.plan, replay(recorded, interrupt)?.1);
    let mut flows = vec![Vec::<FlowSegment>::new(); plan.ranks.len()];
    for (rank, segments) in (0..).zip(&mut flows) {
        let (buffer, units) = memory::user_units(plan, rank, Side::Input);
        for (units, cell) in memory.cells(rank, buffer, units) {
            interrupt.poll()?;
            if cell.value == TermTable::input(rank, 0) {
                continue;
            }
            let first = cell.value.shifted(units.start as i64);
            let sources = sources(&memory.terms, first, plan.ranks.len()).unwrap_or_default();
            let goes_on = |last: &&mut FlowSegment| {
                let length = last.units.end - last.units.start;
                let ends = last.sources.iter().map(|&(rank, start)| (rank, start + length));
                last.units.end == units.start && ends.eq(sources.iter().copied())
            };
            match segments.last_mut().filter(goes_on) {
                Some(last) => last.units.end = units.end,
                None => segments.push(FlowSegment { units, sources }),
            }
        }
    }
    Ok(flows)
}

fn sources(terms: &TermTable, value: SymbolicValue, most: usize) -> Option<Vec<(Rank, u64)>> {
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
