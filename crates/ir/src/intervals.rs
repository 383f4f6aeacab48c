//! A value for every position of a buffer, stored by interval.

use std::collections::BTreeMap;
use std::ops::Range;

/// Cuts `0..u64::MAX` into intervals with a value each. Unlike a range map it never joins equal
/// neighbours, so that visiting the same interval again takes one look-up.
#[derive(Debug, Clone)]
pub struct IntervalMap<V> {
    /// By start: the end and the value. Gaps hold `blank`.
    cells: BTreeMap<u64, (u64, V)>,
    blank: V,
}

impl<V: Clone> IntervalMap<V> {
    /// Every position starts as `blank`.
    pub fn new(blank: V) -> Self {
        Self { cells: BTreeMap::new(), blank }
    }

    /// Visits the intervals that make up `range`, in order, cutting those that reach beyond it.
    pub fn update(&mut self, range: Range<u64>, mut visit: impl FnMut(Range<u64>, &mut V)) {
        if range.is_empty() {
            return;
        }
        match self.cells.range_mut(..range.end).next_back() {
            Some((&start, (end, value))) if (start, *end) == (range.start, range.end) => {
                visit(range, value);
            }
            Some((_, (end, _))) if *end > range.start => {
                self.cut(range.start);
                self.cut(range.end);
                let gaps = Vec::from_iter(
                    self.walk(range.clone()).filter(|cell| cell.1.is_none()).map(|cell| cell.0),
                );
                for gap in gaps {
                    self.cells.insert(gap.start, (gap.end, self.blank.clone()));
                }
                for (&start, (end, value)) in self.cells.range_mut(range) {
                    visit(start..*end, value);
                }
            }
            _ => {
                let mut value = self.blank.clone();
                visit(range.clone(), &mut value);
                self.cells.insert(range.start, (range.end, value));
            }
        }
    }

    /// Makes `range` one interval that holds `value`, after visiting what it held.
    pub fn replace(&mut self, range: Range<u64>, value: V, mut visit: impl FnMut(Range<u64>, &V)) {
        let mut swallowed = Vec::new();
        self.update(range.clone(), |cell, old| {
            visit(cell.clone(), old);
            if cell.start == range.start {
                old.clone_from(&value);
            } else {
                swallowed.push(cell.start);
            }
        });
        if !swallowed.is_empty() {
            for start in swallowed {
                self.cells.remove(&start);
            }
            self.cells.insert(range.start, (range.end, value));
        }
    }

    /// The intervals that make up `range`, in order.
    pub fn get(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &V)> {
        self.walk(range).map(|(cell, value)| (cell, value.unwrap_or(&self.blank)))
    }

    /// The cells and gaps in `range`, clipped to it.
    fn walk(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, Option<&V>)> {
        let Range { start: mut at, end } = range;
        let mut next = self.cells.range(..=at).next_back().filter(|cell| cell.1.0 > at);
        let mut later = None;
        std::iter::from_fn(move || {
            if at >= end {
                return None;
            }
            if next.is_none() {
                next = later.get_or_insert_with(|| self.cells.range(at..end)).next();
            }
            let (stop, value) = match next {
                Some((&start, (stop, value))) if start <= at => {
                    next = None;
                    (end.min(*stop), Some(value))
                }
                Some((&start, _)) => (start, None),
                None => (end, None),
            };
            Some((std::mem::replace(&mut at, stop)..stop, value))
        })
    }

    fn cut(&mut self, at: u64) {
        if let Some((_, (end, value))) =
            self.cells.range_mut(..at).next_back().filter(|cell| cell.1.0 > at)
        {
            let rest = (std::mem::replace(end, at), value.clone());
            self.cells.insert(at, rest);
        }
    }
}
