//! Describes steps and memory in text.

use std::ops::Range;

use hcclang_ir::{
    Action, BufferId, Counts, Flag, FlagKind, Label, Origin, Place, Plan, Rank, SlotKind, Transfer,
};

use crate::events::{EventId, EventKind, Events, LocatedStep};
use crate::vocabulary::Vocabulary;

impl LocatedStep<'_> {
    /// Names the step, followed by the clause `what`.
    pub fn label(&self, plan: &Plan, what: &str) -> Label {
        let Self { rank, queue, index, step } = *self;
        let text = match step.source.as_ref().and_then(|source| source.step.as_ref()) {
            Some(name) if name.is_empty() => format!("rank {rank} {what}"),
            Some(name) => format!("rank {rank}, {name}: {what}"),
            // A verbatim Plan stands for the user's Program, so the user never sees its queues.
            None if plan.origin == Origin::Compiled && plan.counts != Counts::Any => {
                format!("rank {rank} {what}")
            }
            None => format!("rank {rank}, queue {queue}, step {index}: {what}"),
        };
        Label::new(step.source.clone(), text).of_step((rank, queue, index))
    }

    /// Names the step and says what it does, in an operator's vocabulary, followed by `remark`.
    pub fn label_in(&self, vocabulary: &dyn Vocabulary, remark: &str) -> Label {
        let position = (self.rank, self.queue, self.index);
        let label = vocabulary.step(position).of_step(position);
        Label { source: self.step.source.clone(), text: label.text + remark, ..label }
    }

    /// What the step does. It must be well formed.
    pub fn action(&self, plan: &Plan) -> String {
        let imported = plan.origin == Origin::Imported;
        match &self.step.action {
            Action::Transfer(moved) => transfer(plan, moved),
            Action::Launch => "launches a task".to_owned(),
            Action::Signal(flag) if flag.peer == self.rank => format!("sets its own {flag}"),
            Action::Signal(flag) => format!("sets {flag} of rank {}", flag.peer),
            Action::Wait(Flag { kind: FlagKind::Pacing, peer, .. }) if imported => {
                format!("waits for room to send to rank {peer}")
            }
            Action::Wait(flag) if imported && flag.peer == self.rank => {
                "waits for its dependency".to_owned()
            }
            Action::Wait(flag) if imported => {
                format!("waits for a message from rank {}", flag.peer)
            }
            Action::Wait(flag) if flag.peer == self.rank => format!("waits for its own {flag}"),
            Action::Wait(flag) => format!("waits for {flag} from rank {}", flag.peer),
        }
    }
}

impl Events<'_> {
    /// Chooses between the text for the author of a Plan and that for the author of a C++ operator.
    pub fn pick_term(&self, plan: &'static str, operator: &'static str) -> &'static str {
        if self.vocabulary.is_some() { operator } else { plan }
    }

    /// Names the event and says what it does, followed by `remark`.
    pub fn label(&self, id: EventId, remark: &str) -> Label {
        match (self.step(id), self.vocabulary) {
            (Some(step), Some(vocabulary)) => step.label_in(vocabulary, remark),
            (Some(step), None) => step.label(self.plan, &(step.action(self.plan) + remark)),
            (None, _) => {
                let verb = if self.get(id).kind == EventKind::Start { "enters" } else { "exits" };
                Label::new(None, format!("rank {} {verb} the call{remark}", self.rank(id)))
            }
        }
    }
}

fn transfer(plan: &Plan, transfer: &Transfer) -> String {
    let name = |place: &Place| {
        let stride = plan.shape(place.rank, place.buffer).map_or(0, |shape| shape.width);
        let mut ranges = transfer.piece.ranges(place.at, stride);
        let first = memory(plan, place.rank, place.buffer, ranges.next().unwrap_or_default());
        match ranges.count() {
            0 => first,
            1 => format!("{first} (and the same of the next block)"),
            more => format!("{first} (and the same of the next {more} blocks)"),
        }
    };
    let dst = name(&transfer.dst);
    match &transfer.sources[..] {
        [src] => format!("copies {} to {dst}", name(src)),
        [first, src] if *first == transfer.dst => format!("reduces {} into {dst}", name(src)),
        [first, src] => format!("reduces {} and {} into {dst}", name(first), name(src)),
        sources => format!("folds {} sources into {dst}", sources.len()),
    }
}

/// `rank 3's output[2][1/4..1/2]`.
pub fn memory(plan: &Plan, rank: Rank, buffer: BufferId, units: Range<u64>) -> String {
    let slot = buffer.slot_index().and_then(|slot| plan.ranks[rank as usize].slots.get(slot));
    let name = match slot.map(|slot| slot.kind) {
        Some(SlotKind::Message) => return format!("a message to rank {rank}"),
        Some(kind) if plan.origin != Origin::Compiled || plan.counts != Counts::Any => {
            kind.to_string()
        }
        _ => buffer.to_string(),
    };
    let width = slot.map_or(plan.grain, |slot| slot.shape.width);
    format!("rank {rank}'s {}", interval(plan, &name, width, units))
}

/// Units of a buffer with blocks `width` wide: by block and fraction, or as an imported file counts.
pub fn interval(plan: &Plan, name: &str, width: u64, units: Range<u64>) -> String {
    let Range { start, end } = units;
    if plan.origin == Origin::Imported {
        return if end == start + 1 {
            format!("{name} chunk {start}")
        } else {
            format!("{name} chunks {start} to {}", end.max(1) - 1)
        };
    }
    if let Some(unit) = unit_bytes(plan) {
        return format!("{name} bytes {}..{}", u128::from(start) * unit, u128::from(end) * unit);
    }
    let width = width.max(1);
    let (block, from) = (start / width, start % width);
    match (from, end - block * width) {
        (0, to) if to == width => format!("{name}[{block}]"),
        (from, to) if to <= width => {
            format!("{name}[{block}][{}..{}]", fraction(plan, from), fraction(plan, to))
        }
        (0, to) if to.is_multiple_of(width) => format!("{name}[{block}..{}]", end / width),
        _ => format!("{name}[{}..{}]", fraction(plan, start), fraction(plan, end)),
    }
}

/// The size of a unit, if the Plan serves one count.
pub fn unit_bytes(plan: &Plan) -> Option<u128> {
    match plan.counts {
        Counts::Exactly { layout: Some(_), .. } => Some(1),
        Counts::Exactly { count, element_bytes, .. } => {
            Some((count * element_bytes / plan.grain).into())
        }
        _ => None,
    }
}

pub fn fraction(plan: &Plan, units: u64) -> String {
    match plan.fraction(units) {
        (whole, 1) => whole.to_string(),
        (numerator, denominator) => format!("{numerator}/{denominator}"),
    }
}
