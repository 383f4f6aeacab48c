//! A spanning tree of the events, which follows data from rank to rank.
//!
//! In a ring, accesses that conflict are ordered by the path of their data, a thousand hops long.
//! Here the earlier is then an ancestor of the later, which takes one comparison to see.

use crate::events::{EventId, EventKind, Events, LinkFilter, NONE};

pub struct SpanningTree {
    pub links: LinkFilter,
    /// By event: its preorder number, and the number after its last descendant's.
    subtrees: Vec<(u32, u32)>,
}

impl SpanningTree {
    /// The events must have been run to the end.
    pub fn new(events: &Events, links: LinkFilter) -> Self {
        // Each event's parent and size, until its turn comes to be numbered.
        let mut subtrees = vec![(NONE, 1); events.run.len()];
        for &id in events.run.iter().rev() {
            let Some(parent) = parent(events, links, id) else { continue };
            subtrees[id as usize].0 = parent;
            subtrees[parent as usize].1 += subtrees[id as usize].1;
        }
        let mut roots = 0;
        for &id in &events.run {
            let (parent, size) = subtrees[id as usize];
            let next = subtrees.get_mut(parent as usize).map_or(&mut roots, |parent| &mut parent.1);
            let first = std::mem::replace(next, *next + size);
            subtrees[id as usize] = (first, first + 1);
        }
        Self { links, subtrees }
    }

    pub fn is_ancestor(&self, earlier: EventId, later: EventId) -> bool {
        let (first, end) = self.subtrees[earlier as usize];
        (first..end).contains(&self.subtrees[later as usize].0)
    }
}

/// Any predecessor would be sound. This one is where the event's data most likely came from.
pub fn parent(events: &Events, links: LinkFilter, id: EventId) -> Option<EventId> {
    let kind = |id| events.get(id).kind;
    match kind(id) {
        EventKind::Start => None,
        // Waits between a transfer and its signal only make sure that the flag is free again.
        EventKind::Signal => {
            let before_waits = (0..id).rev().find(|&id| kind(id) != EventKind::Wait);
            before_waits.filter(|&id| kind(id) == EventKind::Transfer).or(Some(id - 1))
        }
        _ => links.before(events.get(id)).or_else(|| Some(id - 1)),
    }
}
