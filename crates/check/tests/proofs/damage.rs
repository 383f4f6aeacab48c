//! Compiled Plans are damaged at random, and the checker must agree with the oracle on each.

use std::collections::BTreeMap;

use fastrand::Rng;
use hcclang_check::{Excerpt, Severity, render};
use hcclang_compile::compile;
use hcclang_ir::{
    Action, BufferId, Flag, FlagKind, Interrupt, Piece, Place, Plan, Target, Verdict,
};

use crate::known::{WHOLE, fold, input, output, plan, ready, slot};
use crate::random::{CRAMPED, Writer};
use crate::{judge, oracle, signal, wait};

fn damage(plan: &mut Plan, rng: &mut Rng) {
    let (grain, ranks) = (plan.grain, plan.collective.ranks());
    let rank = rng.u32(..ranks);
    let queues = &mut plan.ranks[rank as usize].queues;
    let (queue, other) = (rng.usize(..queues.len()), rng.usize(..queues.len()));
    if queues[queue].is_empty() {
        return;
    }
    let at = rng.usize(..queues[queue].len());
    let step = queues[queue][at].clone();
    let (kind, nudge) = (rng.u8(..10), if rng.bool() { 1 } else { -1 });
    match (kind, &mut queues[queue][at].action) {
        (0, _) => drop(queues[queue].remove(at)),
        (1 | 2, _) => {
            queues[queue].remove(at);
            let to = &mut queues[if kind == 1 { queue } else { other }];
            to.insert(rng.usize(..=to.len()), step);
        }
        (3, _) => {
            let to = rng.usize(at..=queues[queue].len());
            queues[queue].insert(to, step);
        }
        (4 | 5, Action::Transfer(transfer)) => {
            let place =
                if rng.bool() { &mut transfer.dst } else { transfer.sources.last_mut().unwrap() };
            match rng.u8(..4) {
                0 => place.at = place.at.saturating_add_signed(nudge),
                1 => place.at = place.at.saturating_add_signed(nudge * grain as i64),
                2 => place.rank = rng.u32(..ranks),
                _ => {
                    place.buffer =
                        [BufferId::INPUT, BufferId::OUTPUT, BufferId::slot(0), BufferId::slot(1)]
                            [rng.usize(..4)]
                }
            }
        }
        // It runs beside its queue, and is awaited sooner or later.
        (_, Action::Transfer(transfer)) => {
            let index = *transfer.done.insert(100 + rng.u32(..2));
            let to = rng.usize(at + 1..=queues[queue].len().min(at + 3));
            queues[queue].insert(to, wait(rank, index));
        }
        (4, Action::Signal(flag) | Action::Wait(flag)) if flag.kind == FlagKind::Plain => {
            flag.index = flag.index.saturating_add_signed(nudge as i32);
        }
        // Both ends of a flag change, so that the Plan may well stay right.
        (_, &mut Action::Wait(flag)) => {
            let changed = match kind {
                5 | 6 => None,
                7 => Some((FlagKind::Pacing, flag.index)),
                _ => Some((FlagKind::Plain, flag.index.saturating_sub(1 + rng.u32(..2)))),
            };
            let (wait, signal): (fn(Flag) -> Action, _) = (Action::Wait, Action::Signal);
            let ends = [(rank, flag.peer, wait), (flag.peer, rank, signal)];
            for (owner, peer, action) in ends {
                for steps in &mut plan.ranks[owner as usize].queues {
                    steps.retain_mut(|step| {
                        if step.action != action(Flag { peer, ..flag }) {
                            return true;
                        }
                        changed
                            .map(|(kind, index)| step.action = action(Flag { peer, kind, index }))
                            .is_some()
                    });
                }
            }
        }
        _ => {}
    }
}

pub fn soak() -> u64 {
    std::env::var("HCCLANG_SOAK").map_or(1, |factor| factor.parse().unwrap())
}

/// How many damaged Plans had each outcome: whether they are repeatable, or else their verdict.
type Outcomes = BTreeMap<Result<bool, Verdict>, usize>;

fn compare_damaged(sound: &Plan, seed: u64, rng: &mut Rng, outcomes: &mut Outcomes) {
    for round in 0..24 {
        let mut plan = sound.clone();
        (0..[round.min(1), 1, 1, 2, 3][round % 5]).for_each(|_| damage(&mut plan, rng));
        let Some((right, is_repeatable)) = oracle::verdicts(&plan) else { break };
        let judged = judge(&plan);
        let outcome = judged.as_ref().map(|it| it.repeatable).map_err(|it| it[0].verdict());
        let agrees = match outcome {
            Ok(repeatable) => right.is_empty() && repeatable == is_repeatable,
            Err(verdict) => right.contains(&verdict),
        };
        assert!(
            agrees,
            "seed {seed}, round {round}: the oracle says {right:?}, the checker {judged:#?}, of {plan:#?}"
        );
        for fault in &judged.err().unwrap_or_default() {
            let text = render(fault, Severity::Error, &|source| Excerpt {
                path: source.file.clone(),
                line: Some("code".to_owned()),
            });
            assert!(text.contains("rank") && !fault.ranks.is_empty(), "{text}");
        }
        *outcomes.entry(outcome).or_insert(0) += usize::from(plan != *sound);
    }
}

#[test]
fn the_checker_agrees_with_a_search_of_all_interleavings() {
    let mut outcomes = Outcomes::new();
    for seed in 0..360 * soak() {
        let mut rng = Rng::with_seed(seed);
        let mut writer = Writer::new(seed, 2..4, &[1, 1, 2]);
        writer.wander(rng.usize(..5));
        writer.finish();
        let target = [
            Target::GENERIC,
            Target::GENERIC,
            Target::AICPU,
            CRAMPED,
            Target::CPU,
            Target::CPU_WINDOW,
        ][seed as usize % 6];
        let sound = Plan {
            target: Target { banked: target.banked, ..Target::GENERIC },
            ..compile(&writer.program, target, &Interrupt::default()).unwrap()
        };
        if sound.steps().count() <= 56 {
            compare_damaged(&sound, seed, &mut rng, &mut outcomes);
        }
    }
    assert!(outcomes.len() == 6 && outcomes.values().all(|&count| count >= 40), "{outcomes:?}");
}

/// Three ranks add their inputs into rank 0's scratch in two halves, and then all read the sum. Some
/// of the reductions are not atomic, some are ordered, and rank 0 may look at a partial sum.
fn atomic_allreduce(rng: &mut Rng) -> Plan {
    let halves = [0, 2].map(|from| (Piece { from, to: from + 2, ..WHOLE }, from));
    let (is_ordered, is_watched) = (rng.bool(), rng.bool());
    let mut add = |rank| {
        halves.map(|(piece, at)| {
            let mut step = fold(piece, slot(0, at), &[slot(0, at), Place { at, ..input(rank) }]);
            let Action::Transfer(transfer) = &mut step.action else { unreachable!() };
            transfer.atomic = rng.u8(..8) > 0;
            step
        })
    };
    let read = |rank| fold(WHOLE, output(rank), &[slot(0, 0)]);
    let mut first = vec![fold(WHOLE, slot(0, 0), &[input(0)])];
    first.extend([ready(Action::Signal, 1), ready(Action::Signal, 2), ready(Action::Wait, 2)]);
    first.push(wait(1, 0));
    let mut second = vec![ready(Action::Wait, 0), ready(Action::Wait, 2)];
    let mut third =
        vec![ready(Action::Signal, 0), ready(Action::Signal, 1), ready(Action::Wait, 0)];
    second.extend(add(1));
    if is_watched {
        first.extend([read(0), signal(2, 3)]);
        third.push(wait(0, 3));
    } else if is_ordered {
        second.push(signal(2, 0));
        third.push(wait(1, 0));
    }
    third.extend(add(2));
    first.extend([wait(2, 0), signal(1, 1), signal(2, 1), read(0), wait(1, 2), wait(2, 2)]);
    for (rank, steps) in [(1, &mut second), (2, &mut third)] {
        steps.extend([signal(0, 0), wait(0, 1), read(rank), signal(0, 2)]);
    }
    plan(vec![vec![first], vec![second], vec![third]])
}

#[test]
fn it_agrees_on_atomic_reductions_too() {
    let mut outcomes = Outcomes::new();
    for seed in 0..100 * soak() {
        let mut rng = Rng::with_seed(seed);
        compare_damaged(&atomic_allreduce(&mut rng), seed, &mut rng, &mut outcomes);
    }
    assert!(outcomes.len() == 7 && outcomes.values().all(|&count| count >= 15), "{outcomes:?}");
}
