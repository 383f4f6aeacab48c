//! Symbolic values up to shifts: a tree of reductions and all its images are one term.

use hcclang_ir::{Block, BufferId, Shift, SymmetricPlan};
use rustc_hash::FxHashMap;

use super::quotient::Image;
use crate::events::EventId;

/// An index into [`Terms`].
pub type TermId = u32;

/// An image of a term.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tree {
    pub term: TermId,
    pub shift: Shift,
}

/// What an interval holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Value {
    pub tree: Tree,
    /// The unit of its block that the data of the tree's first leaf came from, less its position now.
    /// It is 0 wherever data sits at its own fraction.
    pub origin: i64,
}

impl Value {
    /// What nothing has written.
    pub const UNTOUCHED: Self = Self::of(0);

    const fn of(term: TermId) -> Self {
        Self { tree: Tree { term, shift: Shift::NONE }, origin: 0 }
    }

    /// The same data as seen from positions that are `by` lower.
    pub fn moved(self, by: i64) -> Self {
        Self { origin: self.origin.wrapping_add(by), ..self }
    }

    /// The unit that the data at a position came from.
    pub fn unit(self, position: u64) -> u64 {
        position.wrapping_add_signed(self.origin)
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Term {
    /// Memory that nothing wrote, and the event that read it.
    Undefined(Image),
    Input(Block),
    /// A reduction, and the first event to compute it.
    Pair(Operands, Image),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Operands {
    pub left: TermId,
    pub right: Tree,
    /// If they came from different units of their blocks, which no output may: two such units.
    pub skew: Option<[u64; 2]>,
}

pub struct Terms<'a> {
    plan: &'a SymmetricPlan,
    /// Each with the number of its leaves, which saturates.
    all: Vec<(Term, u32)>,
    pairs: FxHashMap<Operands, TermId>,
}

impl<'a> Terms<'a> {
    pub fn new(plan: &'a SymmetricPlan) -> Self {
        Self { plan, all: vec![(Term::Undefined(Image::NONE), 1)], pairs: FxHashMap::default() }
    }

    /// A value that is no reduction.
    pub fn leaf(&mut self, term: Term) -> Value {
        self.all.push((term, 1));
        Value::of(self.all.len() as TermId - 1)
    }

    pub fn get(&self, tree: Tree) -> Term {
        self.all[tree.term as usize].0
    }

    pub fn leaves(&self, tree: Tree) -> u32 {
        self.all[tree.term as usize].1
    }

    pub fn shifted(&self, tree: Tree, shift: Shift) -> Tree {
        Tree { shift: self.plan.symmetry.compose(tree.shift, shift), ..tree }
    }

    /// The image of one unit of a block.
    pub fn shift_unit(&self, unit: u64, shift: Shift) -> u64 {
        self.plan.shift_slice(unit..unit.saturating_add(1), shift)
    }

    /// The image of an input block.
    pub fn shift_block(&self, Block { rank, index }: Block, shift: Shift) -> Block {
        let (symmetry, axes) = (&self.plan.symmetry, self.plan.block_axes(rank, BufferId::INPUT));
        Block {
            rank: symmetry.apply(shift, rank),
            index: symmetry.shift_run(shift, axes, index, 1),
        }
    }

    /// What a representative's event `by` makes of two values at a position.
    pub fn combine(&mut self, a: Value, b: Value, position: u64, by: EventId) -> Value {
        let symmetry = &self.plan.symmetry;
        let key = |a: Tree, b: Tree| (a.term, symmetry.difference(b.shift, a.shift));
        let swaps = if a.tree.term == b.tree.term {
            key(b.tree, a.tree) < key(a.tree, b.tree)
        } else {
            b.tree.term < a.tree.term
        };
        let (a, b) = if swaps { (b, a) } else { (a, b) };
        let back = symmetry.inverse(a.tree.shift);
        let units = || [a, b].map(|value| self.shift_unit(value.unit(position), back));
        let skew = (a.origin != b.origin).then(units);
        let operands = Operands { left: a.tree.term, right: self.shifted(b.tree, back), skew };
        let leaves = self.leaves(a.tree).saturating_add(self.leaves(b.tree));
        let term = *self.pairs.entry(operands).or_insert_with(|| {
            self.all.push((Term::Pair(operands, Image { event: by, shift: back }), leaves));
            self.all.len() as TermId - 1
        });
        Value { tree: Tree { term, ..a.tree }, ..a }
    }

    /// The two trees that a reduction combined.
    pub fn operands(&self, tree: Tree) -> Option<[Tree; 2]> {
        let Term::Pair(Operands { left, right, .. }, _) = self.get(tree) else { return None };
        Some([Tree { term: left, ..tree }, self.shifted(right, tree.shift)])
    }
}
