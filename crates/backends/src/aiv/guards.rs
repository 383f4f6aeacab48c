//! Further flags between the blocks of one rank.

use hcclang_ir::{Action, Flag, FlagKind, Rank, RankPlan, Step};

/// A step of a rank, by its queue and its index.
pub type StepId = (usize, usize);

/// Makes one step wait for another, in another block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Guard {
    pub before: StepId,
    pub after: StepId,
}

/// The first number that no flag between the rank's queues has.
pub fn first_unused_flag(rank: Rank, part: &RankPlan) -> u32 {
    let local = part.queues.iter().flatten().filter_map(|step| match step.action {
        Action::Wait(flag) if flag.peer == rank => Some(flag.index + 1),
        _ => None,
    });
    local.max().unwrap_or(0)
}

/// A rank's part with a signal and a wait for each guard. They get the next unused numbers, in turn.
pub fn with_guards(rank: Rank, part: &RankPlan, guards: &[Guard]) -> RankPlan {
    // Each new step with the index of the old one that follows it. There, signals precede waits.
    let mut added = vec![Vec::new(); part.queues.len()];
    for (index, guard) in (first_unused_flag(rank, part)..).zip(guards) {
        let flag = Flag { peer: rank, kind: FlagKind::Plain, index };
        added[guard.after.0].push(((guard.after.1 + 1, 0), Action::Signal(flag)));
        added[guard.before.0].push(((guard.before.1, 1), Action::Wait(flag)));
    }
    let merge = |(steps, added): (&Vec<Step>, Vec<_>)| {
        let new = added.into_iter().map(|(at, action)| (at, Step { action, source: None }));
        let old = steps.iter().enumerate().map(|(index, step)| ((index, 2), step.clone()));
        let mut all = Vec::from_iter(old.chain(new));
        all.sort_by_key(|step| step.0);
        all.into_iter().map(|step| step.1).collect()
    };
    RankPlan {
        slots: part.slots.clone(),
        queues: part.queues.iter().zip(added).map(merge).collect(),
    }
}
