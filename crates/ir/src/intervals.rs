//! A value for every position of a buffer, stored by interval.

use std::ops::Range;

/// A page splits in two when it reaches this many cells.
const PAGE: usize = 64;

/// An interval's start and its value. It ends where the next one starts.
type IntervalCell<V> = (u64, V);

/// A page and a cell in it.
type Cursor = (usize, usize);

/// Cuts `0..u64::MAX` into intervals with a value each.
///
/// The compiler and the checker spend much of their time here, and mostly revisit the same
/// intervals. So, unlike a range map, this never merges equal neighbours. It is a sorted array
/// split into pages, which also keeps the many maps with one or two intervals small.
#[derive(Debug, Clone)]
pub struct IntervalMap<V> {
    /// Each with the start of its first cell. None is empty; there are none until the first change.
    pages: Vec<(u64, Vec<IntervalCell<V>>)>,
    /// What precedes the first cell.
    initial: V,
    /// The latest change was here, and the next is likely to be close by.
    recent: (u32, u32),
}

impl<V: Clone> IntervalMap<V> {
    /// Every position starts as `initial`.
    pub fn new(initial: V) -> Self {
        Self { pages: Vec::new(), initial, recent: (0, 0) }
    }

    /// Visits the intervals that make up `range`, in order, cutting those that reach beyond it.
    pub fn update(&mut self, range: Range<u64>, mut visit: impl FnMut(Range<u64>, &mut V)) {
        if range.is_empty() {
            return;
        }
        let mut cursor = self.cut(range.start);
        self.recent = (cursor.0 as u32, cursor.1 as u32);
        let mut start = range.start;
        while start < range.end {
            let (next, end) = self.after(cursor);
            if end > range.end {
                // This may split the page, and so move the cell.
                self.cut(range.end);
                cursor = self.cut(start);
                continue;
            }
            visit(start..end, &mut self.pages[cursor.0].1[cursor.1].1);
            (cursor, start) = (next, end);
        }
    }

    /// Makes `range` one interval that holds `value`, after visiting what it held.
    pub fn replace(&mut self, range: Range<u64>, value: V, mut visit: impl FnMut(Range<u64>, &V)) {
        let mut cells = 0;
        self.update(range.clone(), |cell, old| {
            visit(cell, old);
            old.clone_from(&value);
            cells += 1;
        });
        if cells < 2 {
            return;
        }
        let (first, last) =
            (self.cut(range.start).0, self.find(range.end - 1).map_or(0, |cursor| cursor.0));
        let pages = self.pages.extract_if(first..=last, |(start, cells)| {
            cells.retain(|cell| cell.0 == range.start || !range.contains(&cell.0));
            *start = cells.first().map_or(0, |cell| cell.0);
            cells.is_empty()
        });
        pages.for_each(drop);
    }

    /// The intervals that make up `range`, in order.
    pub fn get(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, &V)> {
        let Range { mut start, end } = range;
        let mut cursor = self.find(start);
        std::iter::from_fn(move || {
            if start >= end {
                return None;
            }
            let (value, (next, stop)) = match cursor {
                Some(cursor) => (&self.pages[cursor.0].1[cursor.1].1, self.after(cursor)),
                None => {
                    (&self.initial, ((0, 0), self.pages.first().map_or(u64::MAX, |page| page.0)))
                }
            };
            cursor = Some(next);
            Some((std::mem::replace(&mut start, stop)..stop.min(end), value))
        })
    }

    /// The cell that holds a position, unless the position precedes them all.
    fn find(&self, at: u64) -> Option<Cursor> {
        let (page, cell) = (self.recent.0 as usize, self.recent.1 as usize);
        if let Some((_, cells)) = self.pages.get(page) {
            let holds = |&cell: &usize| matches!(cells.get(cell..), Some([this, next, ..]) if (this.0..next.0).contains(&at));
            if let Some(cell) = [cell, cell + 1, cell.saturating_sub(1), cell.saturating_sub(2)]
                .into_iter()
                .find(holds)
            {
                return Some((page, cell));
            }
        }
        let page = self.pages.partition_point(|page| page.0 <= at).checked_sub(1)?;
        Some((page, self.pages[page].1.partition_point(|cell| cell.0 <= at) - 1))
    }

    /// The next cell and its start, which is this one's end.
    fn after(&self, (page, cell): Cursor) -> (Cursor, u64) {
        match self.pages[page].1.get(cell + 1) {
            Some(next) => ((page, cell + 1), next.0),
            None => ((page + 1, 0), self.pages.get(page + 1).map_or(u64::MAX, |next| next.0)),
        }
    }

    /// The cell that starts at a position, made if need be.
    fn cut(&mut self, at: u64) -> Cursor {
        let (page, index, value) = match self.find(at) {
            Some((page, cell)) => match &self.pages[page].1[cell] {
                (start, _) if *start == at => return (page, cell),
                (_, value) => (page, cell + 1, value.clone()),
            },
            None => (0, 0, self.initial.clone()),
        };
        if self.pages.is_empty() {
            self.pages = vec![(at, Vec::with_capacity(2))];
        }
        let (start, cells) = &mut self.pages[page];
        *start = at.min(*start);
        cells.insert(index, (at, value));
        if cells.len() < PAGE {
            return (page, index);
        }
        let upper = cells.split_off(PAGE / 2);
        // Cells often come in order, and then neither half ever grows.
        cells.shrink_to_fit();
        self.pages.insert(page + 1, (upper[0].0, upper));
        if index < PAGE / 2 { (page, index) } else { (page + 1, index - PAGE / 2) }
    }
}
