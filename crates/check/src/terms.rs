//! Symbolic values: trees of reductions over the ranks' inputs.
//!
//! Equal trees, up to swapping two operands, are one term. So comparing terms compares bits.

use hcclang_ir::Rank;
use rustc_hash::FxHashMap;

use crate::events::{EventId, NONE};

/// An index into [`Terms`]. A term's operands have smaller ones.
pub type TermId = u32;

/// At position `p`, the term's value at position `p + offset`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value {
    pub term: TermId,
    pub offset: i64,
}

impl Value {
    /// What nothing has written and nothing has read.
    pub const UNTOUCHED: Self = Self { term: 0, offset: 0 };

    /// The same data as seen from positions that are `by` lower.
    pub fn shifted(self, by: i64) -> Self {
        if self.term == Self::UNTOUCHED.term {
            self
        } else {
            Self { offset: self.offset.wrapping_add(by), ..self }
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub enum Term {
    /// Memory that nothing wrote, and the event that read it.
    Undefined(EventId),
    Input(Rank),
    /// `left op right`, with the right operand's offset from the left's, and the first event to compute it.
    Pair {
        left: TermId,
        right: Value,
        by: EventId,
    },
}

pub struct Terms {
    /// Each with its number of leaves, which saturates.
    all: Vec<(Term, u32)>,
    pairs: FxHashMap<(TermId, TermId, i64), TermId>,
}

impl Terms {
    pub fn new(ranks: u32) -> Self {
        let leaves = std::iter::once(Term::Undefined(NONE)).chain((0..ranks).map(Term::Input));
        Self { all: leaves.map(|leaf| (leaf, 1)).collect(), pairs: FxHashMap::default() }
    }

    /// At position `p`, position `p + offset` of a rank's input.
    pub fn input(rank: Rank, offset: i64) -> Value {
        Value { term: rank + 1, offset }
    }

    pub fn undefined(&mut self, read_by: EventId) -> Value {
        self.all.push((Term::Undefined(read_by), 1));
        Value { term: self.all.len() as TermId - 1, offset: 0 }
    }

    pub fn combine(&mut self, a: Value, b: Value, by: EventId) -> Value {
        let (left, right) = (a.min(b), a.max(b));
        let right = right.shifted(left.offset.wrapping_neg());
        let term = *self.pairs.entry((left.term, right.term, right.offset)).or_insert_with(|| {
            let leaves =
                self.all[left.term as usize].1.saturating_add(self.all[right.term as usize].1);
            self.all.push((Term::Pair { left: left.term, right, by }, leaves));
            self.all.len() as TermId - 1
        });
        Value { term, offset: left.offset }
    }

    pub fn get(&self, value: Value) -> Term {
        self.all[value.term as usize].0
    }

    pub fn leaves(&self, value: Value) -> usize {
        self.all[value.term as usize].1 as usize
    }

    /// The two values that a reduction combined, at the same positions as `value`.
    pub fn operands(&self, value: Value) -> Option<[Value; 2]> {
        let Term::Pair { left, right, .. } = self.get(value) else { return None };
        Some([Value { term: left, ..value }, right.shifted(value.offset)])
    }
}
