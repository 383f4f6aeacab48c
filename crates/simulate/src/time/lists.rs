//! Very many short first-in, first-out lists in one allocation.

const END: u32 = u32::MAX;

/// A list whose values are in a [`ListPool`].
#[derive(Clone, Copy)]
pub(super) struct List {
    first: u32,
    last: u32,
}

impl List {
    pub const EMPTY: Self = Self { first: END, last: END };

    #[inline]
    pub fn is_empty(self) -> bool {
        self.first == END
    }
}

/// The node that was freed last is used next, as it is likely to be in the cache.
pub(super) struct ListPool<T> {
    /// Each value, and the next node of its list.
    nodes: Vec<(T, u32)>,
    free: u32,
}

impl<T> Default for ListPool<T> {
    fn default() -> Self {
        Self { nodes: Vec::new(), free: END }
    }
}

impl<T: Copy> ListPool<T> {
    #[inline]
    pub fn push(&mut self, list: &mut List, value: T) {
        let mut node = self.free;
        if node == END {
            node = self.nodes.len() as u32;
            self.nodes.push((value, END));
        } else {
            self.free = std::mem::replace(&mut self.nodes[node as usize], (value, END)).1;
        }
        *if list.is_empty() { &mut list.first } else { &mut self.nodes[list.last as usize].1 } =
            node;
        list.last = node;
    }

    #[inline]
    pub fn pop(&mut self, list: &mut List) -> Option<T> {
        let (value, next) = self.nodes.get_mut(list.first as usize)?;
        (list.first, *next, self.free) = (*next, self.free, list.first);
        Some(*value)
    }
}
