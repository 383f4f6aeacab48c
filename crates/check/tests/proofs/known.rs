//! Small Plans, made by hand, with the fault that each must be reported to have.

use hcclang_ir::{
    Action, BufferId, BufferShape, Collective, CollectiveKind, Counts, Flag, FlagKind, Origin,
    Piece, Place, Plan, Rank, RankPlan, Slot, SlotKind, Step, Target, Transfer, Verdict,
};

use crate::{judge, signal, wait};

pub const WHOLE: Piece = Piece { length: 0, from: 0, to: 4, blocks: 1 };

pub fn at(rank: Rank, buffer: BufferId, at: u64) -> Place {
    Place { rank, buffer, at }
}

pub fn input(rank: Rank) -> Place {
    at(rank, BufferId::INPUT, 0)
}

pub fn output(rank: Rank) -> Place {
    at(rank, BufferId::OUTPUT, 0)
}

pub fn slot(rank: Rank, offset: u64) -> Place {
    at(rank, BufferId::slot(0), offset)
}

pub fn fold(piece: Piece, dst: Place, sources: &[Place]) -> Step {
    let transfer =
        Transfer { piece, dst, sources: sources.into(), layer: None, done: None, atomic: false };
    Step { action: Action::Transfer(Box::new(transfer)), source: None }
}

pub fn ready(action: fn(Flag) -> Action, peer: Rank) -> Step {
    Step { action: action(Flag { peer, kind: FlagKind::Ready, index: 0 }), source: None }
}

/// An out-of-place AllReduce with a grain of 4, and one block of scratch on each rank.
pub fn plan(ranks: Vec<Vec<Vec<Step>>>) -> Plan {
    let slots = vec![Slot { kind: SlotKind::Scratch, shape: BufferShape { blocks: 1, width: 4 } }];
    Plan {
        name: "known".to_owned(),
        collective: Collective::new(CollectiveKind::AllReduce, ranks.len() as u32, 0, false)
            .unwrap(),
        target: Target::GENERIC,
        origin: Origin::Compiled,
        counts: Counts::Any,
        grain: 4,
        ranks: ranks.into_iter().map(|queues| RankPlan { slots: slots.clone(), queues }).collect(),
    }
}

fn alone(steps: Vec<Step>) -> Plan {
    plan(vec![vec![steps]])
}

/// Each rank folds all inputs in its own order, between two barriers.
fn one_shot(orders: &[&[Rank]]) -> Plan {
    let rank = |(rank, order): (Rank, &&[Rank])| {
        let peers = || (0..orders.len() as Rank).filter(move |&peer| peer != rank);
        let before = peers()
            .map(|peer| ready(Action::Signal, peer))
            .chain(peers().map(|peer| ready(Action::Wait, peer)));
        let after = peers().map(|peer| signal(peer, 0)).chain(peers().map(|peer| wait(peer, 0)));
        let sources = Vec::from_iter(order.iter().copied().map(input));
        vec![before.chain([fold(WHOLE, output(rank), &sources)]).chain(after).collect()]
    };
    plan((0..).zip(orders).map(rank).collect())
}

#[track_caller]
pub fn refuses(plan: &Plan, verdict: Verdict, title: &str) {
    let faults = judge(plan).unwrap_err();
    assert!(faults[0].verdict() == verdict && faults[0].title.contains(title), "{faults:#?}");
}

#[test]
fn bits_are_the_same_up_to_swapping_two_operands() {
    let bits = |orders: &[&[Rank]]| {
        judge(&one_shot(orders)).map(|report| (report.same_bits, report.rank_order)).unwrap()
    };
    assert_eq!(bits(&[&[0, 1, 2], &[1, 0, 2], &[0, 1, 2]]), (true, true));
    assert_eq!(bits(&[&[2, 1, 0], &[1, 2, 0], &[2, 1, 0]]), (true, false));
    assert_eq!(bits(&[&[0, 1, 2], &[1, 2, 0], &[2, 0, 1]]), (false, false));
}

#[test]
fn wrong_contributions_are_named() {
    for (order, title, found) in [
        (&[0, 1][..], "lacks", "found input[0] of ranks 0-1"),
        (
            &[0, 1, 1, 2],
            "more than once",
            "found input[0] of ranks 0, 2 + 2 times input[0] of rank 1",
        ),
    ] {
        let faults = judge(&one_shot(&[order; 3])).unwrap_err();
        assert_eq!(
            (faults.len(), faults[0].verdict(), &faults[0].ranks),
            (1, Verdict::WrongResult, &vec![0, 1, 2])
        );
        assert!(faults[0].title.contains(title), "{faults:#?}");
        assert_eq!(
            faults[0].notes[1..].iter().map(|note| note.trim()).collect::<Vec<_>>(),
            ["expected input[0] of ranks 0-2", found]
        );
    }
}

#[test]
fn a_sum_that_doubles_a_hundred_times_is_reported_at_once() {
    let doubling = (0..100).map(|_| fold(WHOLE, output(0), &[output(0), output(0)]));
    let steps = [fold(WHOLE, output(0), &[input(0)])].into_iter().chain(doubling).collect();
    refuses(&alone(steps), Verdict::WrongResult, "more than once");
}

#[test]
fn every_plan_keeps_its_input_and_a_compiled_one_stays_inside_its_call() {
    let copy = fold(WHOLE, output(0), &[input(0)]);
    let spoils = alone(vec![copy.clone(), fold(WHOLE, input(0), &[input(0), output(0)])]);
    let unforked = plan(vec![vec![vec![copy, wait(0, 0)], vec![signal(0, 0)]]]);
    for &origin in Origin::ALL {
        refuses(&Plan { origin, ..spoils.clone() }, Verdict::WrongResult, "input is changed");
    }
    refuses(&unforked, Verdict::Race, "previous call");
    let warnings = judge(&Plan { origin: Origin::Recorded, ..unforked }).unwrap().warnings;
    assert!(warnings.len() == 1 && warnings[0].title.contains("previous call"), "{warnings:#?}");
}

#[test]
fn data_keeps_to_its_own_fraction_only_if_the_plan_serves_every_count() {
    let half = |from| Piece { from, to: from + 2, ..WHOLE };
    let (low, high) = (output(0), at(0, BufferId::OUTPUT, 2));
    let detour = alone(vec![
        fold(half(0), high, &[input(0)]),
        fold(half(0), low, &[high]),
        fold(half(2), high, &[at(0, BufferId::INPUT, 2)]),
    ]);
    refuses(&detour, Verdict::Malformed, "own fraction");
    judge(&Plan { counts: Counts::Multiples, ..detour }).unwrap();
}

#[test]
fn a_slot_holds_one_tenant_at_a_time() {
    // Two quarters side by side, which at some counts would overlap.
    let quarter = |from| Piece { from, to: from + 1, ..WHOLE };
    let part = |buffer, from| at(0, buffer, from);
    let rest = fold(
        Piece { from: 1, to: 3, ..WHOLE },
        part(BufferId::OUTPUT, 1),
        &[part(BufferId::INPUT, 1)],
    );
    let stash = |from, offset| fold(quarter(from), slot(0, offset), &[part(BufferId::INPUT, from)]);
    let fetch =
        |from, offset| fold(quarter(from), part(BufferId::OUTPUT, from), &[slot(0, offset)]);
    let side_by_side =
        alone(vec![rest.clone(), stash(0, 0), stash(3, 1), fetch(0, 0), fetch(3, 1)]);
    refuses(&side_by_side, Verdict::WrongResult, "undefined");
    judge(&alone(vec![rest.clone(), stash(0, 0), fetch(0, 0), stash(3, 1), fetch(3, 1)])).unwrap();
    judge(&alone(vec![rest, stash(0, 0), stash(3, 3), fetch(0, 0), fetch(3, 3)])).unwrap();
}

#[test]
fn a_recorded_plan_addresses_bytes_but_reduces_whole_elements() {
    let bytes = |from, to| Piece { from, to, ..WHOLE };
    let recorded = |steps| Plan {
        origin: Origin::Recorded,
        counts: Counts::Exactly { count: 1, element_bytes: 4, layout: None },
        ..alone(steps)
    };
    let tail = |buffer| at(0, buffer, 3);
    judge(&recorded(vec![
        fold(bytes(0, 3), output(0), &[input(0)]),
        fold(bytes(0, 1), tail(BufferId::OUTPUT), &[tail(BufferId::INPUT)]),
    ]))
    .unwrap();
    refuses(
        &recorded(vec![fold(bytes(0, 3), output(0), &[output(0), input(0)])]),
        Verdict::Malformed,
        "cuts an element",
    );
}

#[test]
fn every_limit_of_aicpu_is_enforced() {
    let copy = || fold(WHOLE, output(0), &[input(0)]);
    let mut beside = copy();
    if let Action::Transfer(transfer) = &mut beside.action {
        transfer.done = Some(0);
    }
    let pacing = Step {
        action: Action::Signal(Flag { peer: 0, kind: FlagKind::Pacing, index: 0 }),
        source: None,
    };
    let on_rank_0 = |queues| plan(vec![queues, vec![vec![]], vec![vec![]]]);
    for (queues, title) in [
        (vec![vec![fold(WHOLE, output(0), &[input(1)])]], "may not address"),
        (vec![vec![fold(WHOLE, output(0), &[input(0), slot(0, 0)])]], "no such transfer"),
        (vec![vec![fold(WHOLE, slot(2, 0), &[slot(1, 0)])]], "both ends"),
        (vec![vec![beside]], "no done flags"),
        (vec![vec![pacing]], "no pacing flags"),
        (vec![vec![signal(1, 63)]], "too few flags"),
        (vec![vec![signal(0, 65_536)]], "too few flags"),
        (vec![vec![]; 201], "too many queues"),
        (vec![vec![], vec![copy(), signal(0, 0)]], "does not open"),
        (vec![vec![], vec![wait(0, 0), copy()]], "does not close"),
    ] {
        let plan = on_rank_0(queues);
        assert_ne!(judge(&plan).unwrap_err()[0].verdict(), Verdict::Malformed, "{title}");
        refuses(&Plan { target: Target::AICPU, ..plan }, Verdict::Malformed, title);
    }
}

#[test]
fn absurd_numbers_are_malformed() {
    let far = |at| Place { at, ..output(0) };
    for step in [
        signal(1, 0),
        ready(Action::Signal, 0),
        fold(WHOLE, output(0), &[]),
        fold(WHOLE, output(Rank::MAX), &[input(0)]),
        fold(WHOLE, at(0, BufferId::slot(u32::MAX), 0), &[input(0)]),
        fold(WHOLE, far(u64::MAX), &[input(0)]),
        fold(Piece { from: 3, to: 1, ..WHOLE }, output(0), &[input(0)]),
        fold(Piece { to: u64::MAX, ..WHOLE }, output(0), &[input(0)]),
        fold(Piece { blocks: 0, ..WHOLE }, output(0), &[input(0)]),
        fold(Piece { blocks: u32::MAX, ..WHOLE }, output(0), &[input(0)]),
        fold(Piece { length: 1, ..WHOLE }, output(0), &[input(0)]),
    ] {
        for counts in [Counts::Any, Counts::Multiples] {
            refuses(&Plan { counts, ..alone(vec![step.clone()]) }, Verdict::Malformed, "");
        }
    }
    refuses(&plan(vec![vec![]]), Verdict::Malformed, "no queue");
    refuses(&Plan { grain: 0, ..alone(vec![]) }, Verdict::Malformed, "grain");
    refuses(&Plan { ranks: vec![], ..alone(vec![]) }, Verdict::Malformed, "ranks");
}

#[test]
fn a_deadlock_is_reported_by_its_cycle_and_not_by_its_victims() {
    let faults = judge(&plan(vec![
        vec![vec![wait(1, 0)]],
        vec![vec![wait(2, 0), signal(2, 0), signal(0, 0)]],
        vec![vec![wait(1, 0), signal(1, 0)]],
    ]))
    .unwrap_err();
    assert_eq!(
        (faults.len(), faults[0].verdict(), &faults[0].ranks),
        (1, Verdict::Deadlock, &vec![1, 2])
    );
    assert_eq!(faults[0].labels.len(), 2);
}
