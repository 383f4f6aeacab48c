//! Has each channel's own queue send its ready flag, and starts both ends of a channel together.
//!
//! Every task occupies its queue for a while. If the caller's stream sent all ready flags, the other
//! queues would start only after one such task for each peer.

use hcclang_ir::{Action, Flag, FlagKind, Plan, Rank, RankPlan, Step};
use rustc_hash::FxHashMap;

use crate::orbits::Orbits;

pub fn move_to_channels(plan: &mut Plan, orbits: &Orbits) {
    let parts = orbits.representatives().zip(&mut plan.ranks);
    parts.for_each(|(rank, part)| move_in(rank, orbits, part));
}

/// A flag moves only to a queue that the caller's stream starts before it can block, and that then
/// waits for the same peer's ready flag. So the flag is still sent before anything is waited for.
fn move_in(rank: Rank, orbits: &Orbits, part: &mut RankPlan) {
    let Some((stream, others)) = part.queues.split_first_mut() else { return };
    let is_signal = |step: &&Step| matches!(step.action, Action::Signal(_));
    // For the flags that start and end such a queue: its turn, which is the same at the peer.
    let mut turns = FxHashMap::default();
    for steps in others {
        let (Some(&Action::Wait(start)), Some(&Action::Wait(ready))) =
            (steps.first().map(|it| &it.action), steps.get(1).map(|it| &it.action))
        else {
            continue;
        };
        let opening = |flag| {
            stream.iter().take_while(is_signal).position(|step| step.action == Action::Signal(flag))
        };
        if start.peer == rank
            && ready.kind == FlagKind::Ready
            && opening(start).is_some()
            && let Some(at) = opening(ready)
        {
            steps.insert(1, stream.remove(at));
            let (a, b) = orbits.unordered_pair(rank, ready.peer);
            let turn = (a + b) % orbits.symmetry.ranks();
            turns.insert(start, turn);
            if let Some(&Action::Signal(end)) = steps.last().map(|step| &step.action) {
                turns.insert(end, turn);
            }
        }
    }
    let opening = stream.iter().take_while(is_signal).count();
    let closing =
        stream.iter().rev().take_while(|step| matches!(step.action, Action::Wait(_))).count();
    let closing = stream.len() - closing;
    sort_by_turn(&mut stream[..opening], &turns);
    sort_by_turn(&mut stream[closing..], &turns);
}

/// Signals in a row may go in any order, and so may the last waits. Those without a turn stay.
fn sort_by_turn(steps: &mut [Step], turns: &FxHashMap<Flag, u32>) {
    let turn = |step: &Step| match step.action {
        Action::Signal(flag) | Action::Wait(flag) => turns.get(&flag).copied(),
        Action::Transfer(_) | Action::Launch => None,
    };
    let mut sorted = Vec::from_iter(steps.iter().filter(|step| turn(step).is_some()).cloned());
    sorted.sort_by_key(turn);
    steps
        .iter_mut()
        .filter(|step| turn(step).is_some())
        .zip(sorted)
        .for_each(|(step, new)| *step = new);
}
