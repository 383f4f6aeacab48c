//! Symbolic values: trees of reductions over the ranks' inputs.
//!
//! Equal trees, up to swapping two operands, are one term. So comparing terms compares bits.

use std::collections::BTreeMap;

use hcclang_ir::Rank;
use rustc_hash::FxHashMap;

use crate::events::{EventId, NONE};

/// An index into [`TermTable`]. A term's operands have smaller ones.
pub type TermId = u32;

/// At position `p`, the term's value at position `p + offset`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolicValue {
    pub term: TermId,
    pub offset: i64,
}

impl SymbolicValue {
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
        right: SymbolicValue,
        by: EventId,
    },
}

struct TermEntry {
    term: Term,
    /// The number of its leaves, which saturates.
    leaves: u32,
    /// The first pair with this as its right operand. Most terms have no other, and finding it
    /// here spares a look-up in a table too large for the cache.
    first_use: TermId,
}

pub struct TermTable {
    all: Vec<TermEntry>,
    later_uses: FxHashMap<(TermId, SymbolicValue), TermId>,
    /// What leaves a sum unchanged. Anywhere else it counts as undefined.
    pub zero: SymbolicValue,
}

impl TermTable {
    pub fn new(ranks: u32) -> Self {
        let mut terms = Self {
            all: Vec::new(),
            later_uses: FxHashMap::default(),
            zero: SymbolicValue::UNTOUCHED,
        };
        terms.undefined(NONE);
        for rank in 0..ranks {
            terms.push(Term::Input(rank), 1);
        }
        terms.zero = terms.undefined(NONE);
        terms
    }

    fn push(&mut self, term: Term, leaves: u32) -> TermId {
        self.all.push(TermEntry { term, leaves, first_use: NONE });
        self.all.len() as TermId - 1
    }

    /// At position `p`, position `p + offset` of a rank's input.
    pub fn input(rank: Rank, offset: i64) -> SymbolicValue {
        SymbolicValue { term: rank + 1, offset }
    }

    pub fn undefined(&mut self, read_by: EventId) -> SymbolicValue {
        SymbolicValue { term: self.push(Term::Undefined(read_by), 1), offset: 0 }
    }

    pub fn combine(&mut self, a: SymbolicValue, b: SymbolicValue, by: EventId) -> SymbolicValue {
        if a.term == self.zero.term || b.term == self.zero.term {
            return if a.term == self.zero.term { b } else { a };
        }
        let SymbolicValue { term: left, offset } = a.min(b);
        let right = a.max(b).shifted(offset.wrapping_neg());
        let fresh = self.all.len() as TermId;
        let first_use = self.all[right.term as usize].first_use;
        let term = match self.all.get(first_use as usize).map(|entry| entry.term) {
            Some(Term::Pair { left: l, right: r, .. }) if (l, r) == (left, right) => first_use,
            Some(_) => *self.later_uses.entry((left, right)).or_insert(fresh),
            None => {
                self.all[right.term as usize].first_use = fresh;
                fresh
            }
        };
        if term == fresh {
            let leaves =
                self.all[left as usize].leaves.saturating_add(self.all[right.term as usize].leaves);
            self.push(Term::Pair { left, right, by }, leaves);
        }
        SymbolicValue { term, offset }
    }

    /// Every term, by its number.
    pub fn iter(&self) -> impl Iterator<Item = Term> {
        self.all.iter().map(|entry| entry.term)
    }

    pub fn get(&self, value: SymbolicValue) -> Term {
        self.all[value.term as usize].term
    }

    pub fn leaves(&self, value: SymbolicValue) -> usize {
        self.all[value.term as usize].leaves as usize
    }

    /// A value's subterms, each with how often it occurs. Operands come before their reductions.
    pub fn subterms(&self, value: SymbolicValue) -> BTreeMap<SymbolicValue, u64> {
        // Shifted copies of a shared subterm are distinct, and can be exponentially many.
        const MOST: usize = 1 << 20;
        let (mut open, mut parts) = (BTreeMap::from([(value, 1_u64)]), BTreeMap::new());
        while let Some((value, times)) = open.pop_last() {
            parts.insert(value, times);
            for operand in self.operands(value).into_iter().flatten().filter(|_| parts.len() < MOST)
            {
                let count = open.entry(operand).or_insert(0);
                *count = count.saturating_add(times);
            }
        }
        parts
    }

    /// The two values that a reduction combined, at the same positions as `value`.
    pub fn operands(&self, value: SymbolicValue) -> Option<[SymbolicValue; 2]> {
        let Term::Pair { left, right, .. } = self.get(value) else { return None };
        Some([SymbolicValue { term: left, ..value }, right.shifted(value.offset)])
    }
}
