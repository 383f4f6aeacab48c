//! The accesses to an interval since its last plain write, as far as later ones must follow them.
//!
//! They form groups, of reads and of atomic reductions in turn. The members of a group need no order
//! among themselves, and each follows every member of the group before it.

use crate::events::{EventId, Events, NONE};

/// An access that may overlap with others of its kind.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SharedAccess {
    Read,
    Atomic,
}

/// The latest group of an interval, or [`Group::EMPTY`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Group(u32);

impl Group {
    pub const EMPTY: Self = Self(NONE);
}

struct Member {
    completion: EventId,
    kind: SharedAccess,
    /// The rest of its group.
    others: Group,
    previous: Group,
}

/// The groups of all intervals. They are lists that share their tails.
#[derive(Default)]
pub struct Histories(Vec<Member>);

impl Histories {
    fn head(&self, group: Group) -> Option<&Member> {
        self.0.get(group.0 as usize)
    }

    /// The completions of a group's members, the latest first.
    pub fn members(&self, group: Group) -> impl Iterator<Item = EventId> {
        std::iter::successors(self.head(group), |member| self.head(member.others))
            .map(|member| member.completion)
    }

    /// The group that a new access must follow. If that is empty, it follows the plain write.
    pub fn preceding(&self, latest: Group, kind: SharedAccess) -> Group {
        self.head(latest).filter(|head| head.kind == kind).map_or(latest, |head| head.previous)
    }

    /// Adds an access, and returns the group that is then the latest.
    pub fn add(
        &mut self,
        events: &Events,
        latest: Group,
        kind: SharedAccess,
        completion: EventId,
    ) -> Group {
        let others = match self.head(latest).filter(|head| head.kind == kind) {
            // A chain's later access stands for its earlier one.
            Some(head) if events.get(head.completion).chain == events.get(completion).chain => {
                head.others
            }
            Some(_) => latest,
            None => Group::EMPTY,
        };
        self.0.push(Member { completion, kind, others, previous: self.preceding(latest, kind) });
        Group(self.0.len() as u32 - 1)
    }

    /// The latest atomic reduction, if there is one.
    pub fn last_atomic(&self, latest: Group) -> Option<EventId> {
        self.members(self.preceding(latest, SharedAccess::Read)).next()
    }
}
