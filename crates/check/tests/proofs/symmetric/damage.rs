//! Random changes to a symmetric Plan, which all images of a step then share.

use fastrand::Rng;
use hcclang_ir::{Action, BufferId, Counts, FlagKind, Origin, SlotRotation, SymmetricPlan};

/// Removes the signals and waits of one line, which leaves the flags paired.
pub fn drop_signals(plan: &mut SymmetricPlan, rng: &mut Rng) {
    let waits = plan.steps().filter(|(_, step)| matches!(step.action, Action::Wait(_)));
    let Some(line) = rng.choice(Vec::from_iter(waits.map(|(_, step)| step.source.clone()))) else {
        return;
    };
    let paces = plan.base.target.peer_flags.is_none() && rng.u8(..4) == 0;
    for steps in plan.base.ranks.iter_mut().flat_map(|part| &mut part.queues) {
        steps.retain_mut(|step| match &mut step.action {
            Action::Signal(flag) | Action::Wait(flag) if step.source == line => {
                flag.kind = FlagKind::Pacing;
                paces
            }
            _ => true,
        });
    }
}

pub fn damage(plan: &mut SymmetricPlan, rng: &mut Rng) {
    let (ranks, grain) = (plan.symmetry.ranks(), plan.base.grain);
    let (orbit, any) = (rng.usize(..plan.base.ranks.len()), plan.base.counts == Counts::Any);
    match rng.u8(..20) {
        0..4 => return drop_signals(plan, rng),
        4 => {
            plan.base.origin = Origin::Imported;
            return drop_signals(plan, rng);
        }
        5 if rng.bool() => return plan.slices.stripes.clear(),
        5 => return plan.slices.stripes.iter_mut().for_each(|it| it.reversed ^= 1),
        6 => {
            if let Some(slot) = plan.slots.get_mut(orbit).and_then(|it| rng.choice(it.iter_mut())) {
                *slot =
                    SlotRotation { tenant: [0, 2, grain][rng.usize(..3)], blocks: rng.u32(..2) };
            }
            return;
        }
        _ => {}
    }
    let part = &mut plan.base.ranks[orbit];
    let slots = part.slots.len() as u32;
    let Some(steps) = rng.choice(part.queues.iter_mut()).filter(|it| !it.is_empty()) else {
        return;
    };
    let wants_transfer = rng.u8(..3) > 0;
    let fits =
        |&index: &usize| matches!(steps[index].action, Action::Transfer(_)) == wants_transfer;
    let Some(index) = rng.choice(Vec::from_iter((0..steps.len()).filter(fits))) else { return };
    let other = (index + rng.usize(1..4)).min(steps.len() - 1);
    match (rng.u8(..12), &mut steps[index].action) {
        (0, _) => drop(steps.remove(index)),
        (1, _) => steps.insert(index, steps[index].clone()),
        (2 | 3, _) | (_, Action::Launch) => steps.swap(index, other),
        (4..8, Action::Signal(flag) | Action::Wait(flag)) => flag.peer = rng.u32(..=ranks),
        (_, Action::Signal(flag) | Action::Wait(flag)) => flag.index = rng.u32(..3),
        (4, Action::Transfer(it)) if it.sources.len() > 1 => drop(it.sources.remove(0)),
        (4, Action::Transfer(it)) => it.sources.insert(0, it.dst),
        (5, Action::Transfer(it)) => it.piece.to = (it.piece.from + 1).max(it.piece.to - 1),
        (6, Action::Transfer(it)) => it.atomic = true,
        (7, Action::Transfer(it)) => {
            // Another slice, in every place that holds it at its own fraction.
            let (from, width) = (it.piece.from, it.piece.width());
            let moved = rng.u64(..(grain / width.max(1)).max(1)) * width;
            (it.piece.from, it.piece.to) = (moved, moved + width);
            for place in std::iter::once(&mut it.dst).chain(&mut it.sources) {
                if place.at % grain == from && (from > 0 || place.buffer.side().is_some()) {
                    place.at = place.at - from + moved;
                }
            }
        }
        (choice, Action::Transfer(it)) => {
            let Some(&source) = it.sources.last() else { return };
            let old = if rng.bool() { it.dst } else { source };
            let mut new = old;
            match choice {
                8 => new.rank = rng.u32(..ranks),
                9 => new.buffer = BufferId::slot(rng.u32(..slots.max(1))),
                _ if !any && rng.bool() => new.at = rng.u64(..grain),
                _ => new.at = old.at % grain + u64::from(rng.u32(..ranks)) * grain,
            }
            let places = std::iter::once(&mut it.dst).chain(&mut it.sources);
            places.filter(|place| **place == old).for_each(|place| *place = new);
        }
    }
}
