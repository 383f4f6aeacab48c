//! The proof on representatives, judged by the plain proof of the unrolled Plan.

mod build;
mod damage;
#[path = "../../../../compile/tests/compile/random_symmetric.rs"]
#[allow(dead_code, reason = "shared with the compiler's tests")]
mod random;

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use hcclang_check::{
    CheckError, ProvedSymmetric, check, check_cluster, check_symmetric, check_symmetric_cluster,
    roce_layers, symmetric_roce_layers,
};
use hcclang_compile::{CompileOptions, compile_symmetric, compile_symmetric_verbatim};
use hcclang_ir::CollectiveKind::{AllGather, AllReduce, Broadcast, ReduceScatter};
use hcclang_ir::{Action, Collective, Fault, FaultCode, Interrupt, SymmetricPlan, Target, Verdict};
use hcclang_topology::Topology;

use self::build::{Pattern, Recipe};
use self::damage::{damage, drop_signals};
use crate::damage::soak;

fn prove(plan: &SymmetricPlan) -> Result<ProvedSymmetric, Vec<Fault>> {
    match check_symmetric(Arc::new(plan.clone()), &Interrupt::default()) {
        Ok(proved) => Ok(proved),
        Err(CheckError::Faults(faults)) => Err(faults),
        Err(error) => panic!("{error}"),
    }
}

/// Asserts that both proofs agree, and returns the verdict if it is a fault.
fn compare(plan: &SymmetricPlan, case: &str) -> Option<Verdict> {
    let found = prove(plan).map(|proved| proved.report().clone());
    let Ok(unrolled) = plan.unroll(&Interrupt::default()) else {
        assert_eq!(found.unwrap_err()[0].verdict(), Verdict::Malformed, "{case}");
        return Some(Verdict::Malformed);
    };
    match (found, crate::judge(&unrolled)) {
        (Ok(found), Ok(expected)) => {
            assert_eq!(found, expected, "{case}");
            None
        }
        (Err(found), Err(expected)) => {
            assert_eq!(
                found[0].verdict(),
                expected[0].verdict(),
                "{case}: {found:#?} {expected:#?}"
            );
            for label in found.iter().flat_map(|fault| &fault.labels) {
                let Some((rank, queue, index)) = label.step else { continue };
                let step = &unrolled.ranks[rank as usize].queues[queue][index];
                assert_eq!(label.source, step.source, "{case}");
            }
            Some(found[0].verdict())
        }
        (found, expected) => panic!("{case}: {found:#?}, but unrolled {expected:#?}"),
    }
}

#[test]
fn right_and_damaged_plans_get_the_verdict_of_their_unrolled_form() {
    let mut verdicts = BTreeMap::<_, u32>::new();
    for seed in 0..400 * soak() {
        let rng = &mut Rng::with_seed(seed);
        let recipe = Recipe::random(rng);
        let mut right = recipe.build(Some(rng));
        assert_eq!(
            compare(&right, &format!("{recipe:?}")),
            None,
            "{recipe:?} {:#?}",
            prove(&right)
        );
        for turn in 0..12 {
            let mut plan = right.clone();
            if turn < 4 {
                drop_signals(&mut plan, rng);
            } else {
                (0..rng.u8(1..3)).for_each(|_| damage(&mut plan, rng));
            }
            let verdict = compare(&plan, &format!("seed {seed}, turn {turn}"));
            *verdicts.entry(verdict).or_default() += 1;
            // Harmless changes add up, so that order comes to rest on longer paths.
            if verdict.is_none() {
                right = plan;
            }
        }
    }
    assert!(verdicts.len() == 6 && verdicts.values().all(|&count| count >= 50), "{verdicts:?}");
}

#[test]
fn compiled_programs_get_the_verdict_of_their_unrolled_form() {
    let (interrupt, mut verdicts) = (&Interrupt::default(), BTreeMap::<_, u32>::new());
    for seed in 0..300 * soak() {
        let (rng, mut writer) =
            (&mut Rng::with_seed(seed), random::SymmetricWriter::new(seed).finished(6));
        writer.wander(2 * usize::from(seed % 2 == 0));
        let target = [Target::GENERIC, Target::AICPU, Target::CPU][rng.usize(..3)];
        let options = CompileOptions { target, topology: None, dump: None };
        let compiled = compile_symmetric(&writer.program, &options, interrupt).unwrap();
        let verbatim = compile_symmetric_verbatim(&writer.program, target, interrupt).unwrap();
        for plan in [compiled, verbatim] {
            let expected = (!writer.is_right()).then_some(Verdict::WrongResult);
            assert_eq!(compare(&plan, &format!("seed {seed}")), expected, "seed {seed}");
            for turn in 0..3 {
                let mut plan = plan.clone();
                damage(&mut plan, rng);
                *verdicts
                    .entry(compare(&plan, &format!("seed {seed}, turn {turn}")))
                    .or_default() += 1;
            }
        }
    }
    assert!(verdicts.len() == 6 && verdicts.values().all(|&count| count >= 20), "{verdicts:?}");
}

/// Without handshakes, a slot or a flag is free again only by a path all round the ring.
#[test]
fn a_lap_of_the_ring_frees_a_slot_or_a_flag_and_one_step_less_does_not() {
    let mut verdicts = BTreeMap::<_, u32>::new();
    for seed in 0..30 * soak() {
        let rng = &mut Rng::with_seed(seed);
        let length = rng.u32(30..70);
        let kind = [AllReduce, AllGather][usize::from(seed % 5 == 0)];
        let mut recipe = Recipe::new(kind, &[(length, Pattern::Ring)]);
        recipe.handshakes = false;
        recipe.landing = length + rng.u32(..40) * rng.u32(..2) - rng.u32(..3);
        recipe.flags = 2 * (length + rng.u32(..40) * rng.u32(..2) - rng.u32(..2));
        let mut plan = recipe.build(Some(rng));
        cut_tail(&mut plan, length);
        *verdicts.entry(compare(&plan, &format!("seed {seed}"))).or_default() += 1;
    }
    let expected = [Verdict::LostSignal, Verdict::Race, Verdict::WrongResult].map(Some);
    assert!(expected.iter().all(|it| verdicts.contains_key(it)), "{verdicts:?}");
}

/// Keeps two laps of an AllReduce's ring, and so leaves the sum of its last part out.
fn cut_tail(plan: &mut SymmetricPlan, length: u32) {
    let is_tail = |action: &Action| matches!(action, Action::Transfer(it) if it.piece.from == 2 * u64::from(length));
    let line = |step: &hcclang_ir::Step| step.source.as_ref().map(|source| source.line);
    let first = plan.steps().filter(|it| is_tail(&it.1.action)).filter_map(|it| line(it.1)).min();
    for steps in plan.base.ranks.iter_mut().flat_map(|part| &mut part.queues) {
        steps.retain(|step| first.is_none() || line(step) < first);
    }
}

#[test]
fn clusters_with_failed_links_get_the_faults_of_the_unrolled_plan() {
    let (interrupt, mut codes) = (Interrupt::default(), BTreeMap::<_, u32>::new());
    for seed in 0..300 * soak() {
        let rng = &mut Rng::with_seed(seed);
        let (inner, outer) = (rng.u32(2..5), rng.u32(2..4));
        let pattern = |rng: &mut Rng| [Pattern::Ring, Pattern::Direct][rng.usize(..2)];
        let kind = [AllReduce, AllGather, ReduceScatter][rng.usize(..3)];
        let mut recipe = Recipe::new(kind, &[(inner, pattern(rng)), (outer, pattern(rng))]);
        (recipe.target, recipe.flags) = (Target::AICPU, 2);
        (recipe.in_scratch, recipe.landing) = (rng.u8(..8) > 0, rng.u32(1..4));
        recipe.digits[rng.usize(..2)].declared = rng.bool();
        recipe.digits[0].layer = rng.bool().then_some(0);
        recipe.digits[1].layer =
            [None, Some(0), Some(1), Some(1), Some(1), Some(1)][rng.usize(..6)];
        let mut plan = recipe.build(Some(rng));
        for _ in 0..rng.u8(..3) {
            drop_signals(&mut plan, rng);
        }
        let Ok(proved) = prove(&plan) else { continue };
        let name = format!("{}:{outer}x{inner}", ["a2", "a2", "950"][rng.usize(..3)]);
        let mut topology = Topology::preset(&name).unwrap();
        if rng.u8(..3) == 0 {
            let server = rng.u32(..outer) * inner;
            topology = topology.without_link(server, server + 1).unwrap();
        }
        let plain = check(Arc::new(plan.unroll(&interrupt).unwrap()), &interrupt).unwrap();
        let summary = |faults: Vec<Fault>| {
            let first = faults.first().map(Fault::verdict);
            // Past six faults, which ones are shown depends on the order of the ranks.
            let all = (faults.len() < 6 && first == Some(Verdict::Malformed)).then(|| {
                let mut all = Vec::from_iter(faults.into_iter().map(|it| (it.code, it.ranks)));
                all.sort();
                all
            });
            (first, all)
        };
        let found = check_symmetric_cluster(&proved, &topology, &interrupt).unwrap();
        *codes.entry(found.first().map(|fault| fault.code)).or_default() += 1;
        let expected = check_cluster(&plain, &topology, &interrupt).unwrap();
        assert_eq!(summary(found), summary(expected), "seed {seed}");
        assert_eq!(symmetric_roce_layers(&proved, &interrupt), roce_layers(&plain, &interrupt));
    }
    use FaultCode::{DefaultLinkDown, MissingPath, RoceUnsupportedTransfer};
    let expected = [None, Some(MissingPath), Some(DefaultLinkDown), Some(RoceUnsupportedTransfer)];
    assert!(expected.iter().all(|it| codes.contains_key(it)), "{codes:?}");
}

fn largest_ring() -> SymmetricPlan {
    let mut recipe = Recipe::new(AllReduce, &[(16_384, Pattern::Ring)]);
    (recipe.target, recipe.flags, recipe.landing) = (Target::AICPU, 2, 2);
    recipe.build(None)
}

#[test]
fn a_fault_among_16384_ranks_names_a_line_and_a_rank() {
    let right = largest_ring();
    prove(&right).unwrap();
    let steps = &right.base.ranks[0].queues[0];
    let is_sum = |it: &Action| matches!(it, Action::Transfer(it) if it.sources.len() == 2);
    let sum = (1000..).find(|&index| is_sum(&steps[index].action)).unwrap();
    let broken = |change: &dyn Fn(&mut Vec<hcclang_ir::Step>), code, index: usize| {
        let mut plan = right.clone();
        change(&mut plan.base.ranks[0].queues[0]);
        let fault = prove(&plan).unwrap_err().remove(0);
        assert_eq!((fault.code, fault.ranks.len()), (code, 16_384), "{fault:?}");
        assert!(
            fault.labels.iter().any(|it| it.source == steps[index].source),
            "{:?}",
            fault.labels
        );
        assert!(fault.labels[0].text.starts_with("rank "));
        fault
    };
    broken(&|it| it.insert(sum, it[sum].clone()), FaultCode::DuplicateContribution, sum);
    broken(&|it| it.swap(sum - 1, sum), FaultCode::UnorderedAccesses, sum);
    let cycle = broken(&|it| it.swap(sum - 2, sum - 1), FaultCode::WaitCycle, sum - 1);
    assert_eq!(cycle.title, "16384 queues wait for one another in a cycle");
    let widen = |steps: &mut Vec<hcclang_ir::Step>| {
        let Action::Transfer(transfer) = &mut steps[sum].action else { unreachable!() };
        transfer.piece.to += 2;
    };
    broken(&widen, FaultCode::BrokenSymmetry, sum);
}

#[test]
fn a_collective_with_a_root_has_no_symmetry() {
    let mut plan = Recipe::new(AllReduce, &[(4, Pattern::Ring)]).build(None);
    plan.base.collective = Collective::new(Broadcast, 4, 0, true).unwrap();
    let fault = prove(&plan).unwrap_err().remove(0);
    assert_eq!(fault.code, FaultCode::BrokenSymmetry);
    assert!(fault.cause().contains("the ranks of broadcast are not alike"), "{}", fault.cause());
}
