//! The rules of a generated kernel for the vector cores.

use std::collections::BTreeSet;

use fastrand::Rng;
use hcclang_compile::compile;
use hcclang_ir::{Action, FaultCode, Flag, Interrupt, Plan, Rank, Step, Target, Verdict};

use crate::known::{WHOLE, fold, input, output, plan, refuses, slot};
use crate::random::Writer;
use crate::{judge, signal, wait};

/// An AllReduce on two ranks, in which each has one block with these steps for itself and its peer.
fn launched(block: impl Fn(Rank, Rank) -> Vec<Step>) -> Plan {
    let part = |rank: Rank| {
        let launch = Step { action: Action::Launch, source: None };
        let steps = [vec![wait(rank, 0)], block(rank, 1 - rank), vec![signal(rank, 1)]];
        vec![vec![launch, signal(rank, 0), wait(rank, 1)], steps.concat()]
    };
    Plan { target: Target::AIV, ..plan(vec![part(0), part(1)]) }
}

fn one_shot(rank: Rank, peer: Rank) -> Vec<Step> {
    vec![
        fold(WHOLE, slot(peer, 0), &[input(rank)]),
        signal(peer, 0),
        wait(peer, 0),
        fold(WHOLE, output(rank), &[input(rank), slot(rank, 0)]),
    ]
}

#[test]
fn one_exchange_is_enough_for_calls_back_to_back() {
    assert_eq!(judge(&launched(one_shot)).unwrap().warnings, []);
}

#[test]
fn the_stream_only_launches() {
    let mut working = launched(one_shot);
    working.ranks[0].queues[0].push(fold(WHOLE, slot(0, 0), &[input(0)]));
    refuses(&working, Verdict::Malformed, "not one launch");
    let mut unlaunched = launched(one_shot);
    unlaunched.ranks[1].queues[0].remove(0);
    refuses(&unlaunched, Verdict::Malformed, "not one launch");
}

#[test]
fn a_flag_serves_once() {
    let again = |peer| vec![signal(peer, 1), wait(peer, 1), signal(peer, 0), wait(peer, 0)];
    let reused = launched(|rank, peer| [one_shot(rank, peer), again(peer)].concat());
    refuses(&reused, Verdict::Malformed, "used twice");
}

#[test]
fn a_fold_is_local() {
    let remote = launched(|rank, peer| {
        vec![
            fold(WHOLE, slot(rank, 0), &[input(rank)]),
            signal(peer, 0),
            wait(peer, 0),
            fold(WHOLE, output(rank), &[input(rank), slot(peer, 0)]),
        ]
    });
    refuses(&remote, Verdict::Malformed, "no such transfer");
}

/// Whether every rank's exit follows every entry, by passing sets along until nothing changes.
fn exits_follow_entries(plan: &Plan) -> bool {
    let mut carried = std::collections::HashMap::<(Rank, Flag), BTreeSet<Rank>>::new();
    loop {
        let (before, mut all_follow) = (carried.clone(), true);
        for (rank, part) in (0..).zip(&plan.ranks) {
            for (queue, steps) in part.queues.iter().enumerate() {
                let mut known = BTreeSet::from([rank]);
                for step in steps {
                    match step.action {
                        Action::Signal(flag) => {
                            carried.insert((flag.peer, Flag { peer: rank, ..flag }), known.clone());
                        }
                        Action::Wait(flag) => {
                            known.extend(carried.get(&(rank, flag)).into_iter().flatten())
                        }
                        _ => {}
                    }
                }
                all_follow &= queue > 0 || known.len() == plan.ranks.len();
            }
        }
        if carried == before {
            return all_follow;
        }
    }
}

#[test]
fn a_plan_without_one_of_its_flags_passes_only_if_every_exit_still_follows_every_entry() {
    let (mut passed, mut caught) = (0, 0);
    for seed in 0..600 {
        let (mut rng, mut writer) = (Rng::with_seed(seed), Writer::new(seed, 2..6, &[1, 2]));
        writer.wander(rng.usize(..6));
        writer.finish();
        let mut plan = compile(&writer.program, Target::AIV, &Interrupt::default()).unwrap();
        assert!(exits_follow_entries(&plan), "seed {seed}");
        let signals = plan.steps().filter_map(|(rank, step)| match step.action {
            Action::Signal(flag) if flag.peer != rank => Some((rank, flag)),
            _ => None,
        });
        let (from, flag) = rng.choice(Vec::from_iter(signals)).unwrap();
        let awaited = Action::Wait(Flag { peer: from, ..flag });
        for (rank, action) in [(from, Action::Signal(flag)), (flag.peer, awaited)] {
            for steps in &mut plan.ranks[rank as usize].queues {
                steps.retain(|step| step.action != action);
            }
        }
        match judge(&plan).map_err(|faults| faults[0].code) {
            Ok(_) => passed += 1,
            Err(FaultCode::ExitBeforeEntry) => caught += 1,
            Err(_) => continue,
        }
        assert_eq!(judge(&plan).is_ok(), exits_follow_entries(&plan), "seed {seed}");
    }
    assert!(passed > 10 && caught > 10, "{passed} passed, {caught} caught");
}
