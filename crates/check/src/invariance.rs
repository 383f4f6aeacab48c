//! Proves that an element's result depends on neither the size of a call nor its place in the buffer.
//!
//! That holds if one and the same tree reduces every element of every output, in every Plan that a
//! call can get. The proof of a Plan has shown that each output has the right contributions, so
//! positions play no part here: the abstract value of an interval is a tree whose leaves are ranks.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use hcclang_ir::{Interrupt, IntervalMap, Place, Plan, Rank, Side, Transfer};
use rustc_hash::FxHashMap;

use crate::error::CheckError;
use crate::events::{EventKind, Events};
use crate::memory::user_units;
use crate::proof::Proved;
use crate::{engine, flags};

/// The most ranks for which callers ask for this proof, which reads every rank's steps.
pub const MAX_TREE_RANKS: u32 = 1024;

/// The order in which the ranks' terms are combined, and where the result is rounded.
///
/// It prints as `((0 1) (2 3))`. Each bracket is combined from left to right and rounded once.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReductionTree(String);

impl fmt::Display for ReductionTree {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Why an element's floating-point result can change with the batch. Each holds the names of Plans.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages say it all")]
pub enum BatchVariance {
    #[error("{0:?} has atomic reductions in no fixed order")]
    Unordered(String),
    #[error("in {0:?}, the order of a reduction depends on the element's place in the buffer")]
    ByPlace(String),
    #[error("{0:?} and {1:?} reduce in different orders")]
    BySize(String, String),
    #[error("{0:?} and {1:?} run on different engines")]
    Engines(String, String),
}

/// The one tree by which all these Plans reduce every element, on one engine.
///
/// There must be at least one Plan, and all must be for a built-in collective that reduces.
pub fn common_tree(
    plans: &[&Proved],
    interrupt: &Interrupt,
) -> Result<Result<ReductionTree, BatchVariance>, CheckError> {
    let first = plans[0].plan();
    let names = |other: &Proved| (first.name.clone(), other.plan().name.clone());
    if let Some(other) = plans.iter().find(|it| it.plan().target.engine != first.target.engine) {
        let (one, other) = names(other);
        return Ok(Err(BatchVariance::Engines(one, other)));
    }
    let common = tree_of(plans[0], interrupt)?;
    for &other in plans[1..].iter().take_while(|_| common.is_ok()) {
        match tree_of(other, interrupt)? {
            tree if tree == common => {}
            Ok(_) => {
                let (one, other) = names(other);
                return Ok(Err(BatchVariance::BySize(one, other)));
            }
            variance => return Ok(variance),
        }
    }
    Ok(common)
}

fn tree_of(
    proved: &Proved,
    interrupt: &Interrupt,
) -> Result<Result<ReductionTree, BatchVariance>, CheckError> {
    let (plan, report) = (&**proved.plan(), proved.report());
    let by_place = || Ok(Err(BatchVariance::ByPlace(plan.name.clone())));
    if !report.repeatable {
        return Ok(Err(BatchVariance::Unordered(plan.name.clone())));
    }
    if !report.same_bits {
        return by_place();
    }
    let mut events = Events::new(plan, interrupt)?;
    flags::run(&mut events, interrupt)?;
    let mut memory = TreeMemory::at_entry(plan);
    for &id in &events.run {
        if matches!(events.get(id).kind, EventKind::Transfer | EventKind::Issue) {
            interrupt.poll()?;
            memory.apply(events.transfer(id).expect("the event is a transfer"));
        }
    }
    let mut results = (0..plan.collective.ranks()).flat_map(|rank| memory.results(rank));
    let Some(root) = results.next() else { return by_place() };
    if results.all(|tree| tree == root) { Ok(Ok(memory.tree(root))) } else { by_place() }
}

/// A rank's number for its input, or else the number of ranks plus an index into the nodes.
type TreeId = u32;

const UNDEFINED: TreeId = TreeId::MAX;

struct TreeMemory<'a> {
    plan: &'a Plan,
    /// By rank and buffer.
    buffers: Vec<Vec<IntervalMap<TreeId>>>,
    /// The operands of each node, with the first two in ascending order.
    nodes: Vec<Vec<TreeId>>,
    ids: FxHashMap<Vec<TreeId>, TreeId>,
}

impl<'a> TreeMemory<'a> {
    fn at_entry(plan: &'a Plan) -> Self {
        let buffers = (0..).zip(&plan.ranks).map(|(rank, part)| {
            let mut buffers =
                Vec::from_iter((0..2 + part.slots.len()).map(|_| IntervalMap::new(UNDEFINED)));
            let (home, units) = user_units(plan, rank, Side::Input);
            buffers[home.index()].replace(units, rank, |_, _| {});
            buffers
        });
        Self { plan, buffers: buffers.collect(), nodes: Vec::new(), ids: FxHashMap::default() }
    }

    fn node(&mut self, mut operands: Vec<TreeId>) -> TreeId {
        operands[..2].sort_unstable();
        let fresh = self.plan.collective.ranks() + self.nodes.len() as TreeId;
        *self.ids.entry(operands).or_insert_with_key(|operands| {
            self.nodes.push(operands.clone());
            fresh
        })
    }

    fn fold(&mut self, operands: Vec<TreeId>) -> TreeId {
        if operands.len() > 1 && engine::rounds_folds_once(&self.plan.target) {
            return self.node(operands);
        }
        operands.into_iter().reduce(|sum, term| self.node(vec![sum, term])).unwrap_or(UNDEFINED)
    }

    fn apply(&mut self, transfer: &Transfer) {
        let (plan, piece) = (self.plan, transfer.piece);
        let start = |place: &Place, block: u32| {
            let width = plan.shape(place.rank, place.buffer).expect("the Plan is proved").width;
            place.at + u64::from(block) * width
        };
        // All sources are read before the destination is written, as they may overlap.
        let mut results: Vec<(Range<u64>, TreeId)> = Vec::new();
        for block in 0..piece.blocks {
            let (mut done, to) = (0, start(&transfer.dst, block));
            while done < piece.width() {
                let mut units = piece.width() - done;
                let operands = Vec::from_iter(transfer.sources.iter().map(|place| {
                    let from = start(place, block) + done;
                    let cells = &self.buffers[place.rank as usize][place.buffer.index()];
                    let (cell, &tree) = cells.get(from..from + units).next().expect("it has units");
                    units = cell.end - from;
                    tree
                }));
                results.push((to + done..to + done + units, self.fold(operands)));
                done += units;
            }
        }
        let cells = &mut self.buffers[transfer.dst.rank as usize][transfer.dst.buffer.index()];
        results.into_iter().for_each(|(units, tree)| cells.replace(units, tree, |_, _| {}));
    }

    /// The trees in a rank's output.
    fn results(&self, rank: Rank) -> impl Iterator<Item = TreeId> {
        let collective = &self.plan.collective;
        let cells = &self.buffers[rank as usize][collective.home(rank, Side::Output).0.index()];
        let blocks = 0..collective.blocks(rank, Side::Output);
        let units = blocks.map(move |block| self.plan.block(rank, Side::Output, block));
        units.flat_map(|units| cells.get(units)).map(|(_, &tree)| tree)
    }

    /// The same tree has other numbers in another Plan, so operands are ordered by their lowest rank.
    fn tree(&self, root: TreeId) -> ReductionTree {
        let ranks = self.plan.collective.ranks();
        let operands = |tree: TreeId| tree.checked_sub(ranks).map(|nth| &self.nodes[nth as usize]);
        let (mut open, mut parts) = (vec![root], Vec::new());
        while let Some(tree) = open.pop() {
            open.extend(operands(tree).into_iter().flatten());
            parts.push(tree);
        }
        let mut texts = BTreeMap::<TreeId, (Rank, String)>::new();
        for &tree in parts.iter().rev() {
            let text = match operands(tree) {
                None => (tree, tree.to_string()),
                Some(operands) => {
                    let mut all = Vec::from_iter(operands.iter().filter_map(|it| texts.remove(it)));
                    all[..2].sort_unstable();
                    let lowest = all.iter().map(|it| it.0).fold(Rank::MAX, Rank::min);
                    let all = Vec::from_iter(all.into_iter().map(|it| it.1));
                    (lowest, format!("({})", all.join(" ")))
                }
            };
            texts.insert(tree, text);
        }
        ReductionTree(texts.remove(&root).map(|it| it.1).unwrap_or_default())
    }
}
