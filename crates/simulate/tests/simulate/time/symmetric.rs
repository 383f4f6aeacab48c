//! Symmetric Plans, against the same Plans unrolled. All ranks of those are simulated.

use hcclang_compile::{CompileOptions, compile_symmetric};
use hcclang_ir::{CallSizes, Interrupt, Plan, SymmetricPlan, Target};
use hcclang_simulate::{
    PredictedRun, TimelineSpan, count_for, predict, predict_symmetric, time_of, time_of_symmetric,
};
use hcclang_topology::{Routing, Topology};

use super::library::symmetric;
use super::random_symmetric::SymmetricWriter;
use super::runs::assert_consistent;
use super::{assert_close, preset};
use crate::plans::transfers;

/// The unrolled Plan. An idle queue on one rank takes no time, but leaves no two ranks alike.
fn without_symmetry(plan: &SymmetricPlan) -> Plan {
    let mut plain = plan.unroll(&Interrupt::default()).unwrap();
    plain.ranks[0].queues.push(Vec::new());
    plain
}

/// Returns the difference of the two times, as a share of the unrolled Plan's.
#[track_caller]
fn compare(plan: &SymmetricPlan, count: u64, topology: &Topology, case: &str) -> f64 {
    let (call, interrupt) =
        (CallSizes::uniform(&plan.base.collective, count, 4), Interrupt::default());
    let found = predict_symmetric(plan, &call, topology, true, &interrupt).unwrap();
    let expected = predict(&without_symmetry(plan), &call, topology, true, &interrupt).unwrap();
    assert_consistent(&found, topology);
    let difference = (found.time / expected.time - 1.0).abs();
    assert!(difference < 0.01, "{case}, count {count}: {} is not {}", found.time, expected.time);
    assert_eq!((found.rounds, &found.bound), (expected.rounds, &expected.bound), "{case}");
    for (found, expected) in found.links.iter().zip(&expected.links) {
        assert!(found.bytes.abs_diff(expected.bytes) <= 1, "{case}: {found:?} is not {expected:?}");
    }
    let place =
        |span: &TimelineSpan| (span.rank, span.queue, span.kind.name(), span.peer, span.bytes);
    let transfers = |run: &PredictedRun| {
        let mut transfers =
            Vec::from_iter(run.timeline.iter().filter(|it| it.bytes > 0).map(place));
        transfers.sort_unstable();
        transfers
    };
    let all = transfers(&expected);
    assert_eq!(transfers(&found), all, "{case}");
    // The path stays on its rank, but for a signal, which takes it to its peer.
    for pair in found.critical_path.steps.windows(2) {
        let [before, after] = [&pair[0].span, &pair[1].span];
        let peer = before.peer.filter(|_| before.bytes == 0);
        assert!(after.rank == before.rank || Some(after.rank) == peer, "{case}: {pair:?}");
        assert!(after.bytes == 0 || all.binary_search(&place(after)).is_ok(), "{case}: {after:?}");
    }
    difference
}

fn random_cluster(rng: &mut fastrand::Rng, digits: &[u32]) -> Topology {
    let ranks: u32 = digits.iter().product();
    let inner: u32 = digits[..rng.usize(..=digits.len())].iter().product();
    let servers = ranks / inner;
    let fabric = format!(",servers_per_leaf={},oversubscription={}", rng.u32(1..4), rng.u32(1..5));
    let spec = match rng.u8(..8) {
        0 if inner <= 16 && servers.is_multiple_of(2) => format!("a3:2x{}x{inner}", servers / 2),
        1 => format!("torus:{}", Vec::from_iter(digits.iter().rev().map(u32::to_string)).join("x")),
        2 | 3 if servers > 1 => {
            format!("{}:{servers}x{inner}{fabric}", rng.choice(["a2", "950"]).unwrap())
        }
        4 => format!("h100:{servers}x{inner}"),
        5 => format!("a2:{servers}x{inner}"),
        _ => format!("950:{servers}x{inner}"),
    };
    let cluster = preset(&spec);
    match rng.u8(..12) {
        0 => cluster.with_routing(Routing::Hash),
        1 => cluster.late(&format!("{}=30us", rng.u32(..ranks))).unwrap(),
        2 => cluster.slow(&format!("{}@1=20%", rng.u32(..ranks))).unwrap_or(cluster),
        _ => cluster,
    }
}

#[test]
fn random_plans_take_the_time_of_their_unrolled_form() {
    const DIGITS: [&[u32]; 9] =
        [&[2], &[3], &[4], &[6], &[2, 2], &[2, 3], &[4, 2], &[2, 4], &[2, 2, 2]];
    let cases = 1000 * std::env::var("HCCLANG_SOAK").map_or(1, |factor| factor.parse().unwrap());
    let mut worst = 0.0_f64;
    for seed in 0..cases {
        let (mut rng, digits) =
            (fastrand::Rng::with_seed(seed), DIGITS[seed as usize % DIGITS.len()]);
        let program = SymmetricWriter::with_digits(seed, digits).finished(rng.usize(..12)).program;
        let target = rng.choice([Target::GENERIC, Target::AICPU, Target::CPU]).unwrap();
        let options = CompileOptions { target, topology: None, dump: None };
        let plan = compile_symmetric(&program, &options, &Interrupt::default()).unwrap();
        let topology = random_cluster(&mut rng, digits);
        let even = 32 * plan.base.grain;
        for count in [rng.u64(..2 * even), even << rng.u32(..8), rng.u64(..200_000)] {
            let case = format!("seed {seed} on {}", topology.name());
            worst = worst.max(compare(&plan, count, &topology, &case));
        }
    }
    println!("the largest difference is {worst:e}");
}

#[test]
fn the_library_takes_the_time_of_its_unrolled_form() {
    let clusters = [
        "950:4x8",
        "a2:8x4,servers_per_leaf=2,oversubscription=4",
        "950:6x4,servers_per_leaf=3,oversubscription=2",
        "a3:2x2x8",
    ];
    for spec in clusters {
        for collective in ["allreduce", "allgather", "reducescatter"] {
            for family in ["ring", "nhr", "mesh", "hccl"] {
                let (name, topology) = (format!("{collective}/{family}"), preset(spec));
                let plan = symmetric(&name, &topology, Target::AICPU);
                let slow = topology.slow("9@1=10%").unwrap();
                for (bytes, topology) in
                    [(1000, &topology), (1 << 30, &topology), (50_000_004, &slow)]
                {
                    compare(
                        &plan,
                        count_for(&plan.base, bytes, 4),
                        topology,
                        &format!("{name} on {spec}"),
                    );
                }
            }
        }
    }
}

#[test]
fn only_the_links_in_use_must_be_alike() {
    let fabric = preset("a2:8x4,servers_per_leaf=2,oversubscription=4");
    let unused = fabric.slow("4-5=10%").unwrap();
    let used = [
        unused.slow("6@1=10%").unwrap(),
        unused.late("6=1ms").unwrap(),
        unused.with_routing(Routing::Hash),
    ];
    let clusters = [(preset("a3:2x2x8"), 2), (unused, 1)].into_iter().chain(used.map(|it| (it, 1)));
    for (topology, outermost) in clusters {
        for name in ["allreduce/ring", "allgather/nhr", "reducescatter/rhd"] {
            let mut plan = symmetric(name, &preset("a2:32x1"), Target::AICPU);
            transfers(&mut plan.base).for_each(|transfer| transfer.layer = Some(outermost));
            let count = count_for(&plan.base, 8 << 30, 4);
            assert!(compare(&plan, count, &topology, &format!("{name} on {topology:?}")) < 1e-6);
        }
    }
}

#[test]
fn a_plain_plan_whose_ranks_are_alike_takes_the_time_of_one_whose_ranks_are_not() {
    let (topology, interrupt) =
        (preset("a2:8x8,servers_per_leaf=2,oversubscription=4"), Interrupt::default());
    let plan = symmetric("allreduce/ring", &topology, Target::AICPU);
    let (alike, unlike) = (plan.unroll(&interrupt).unwrap(), without_symmetry(&plan));
    // One transfer of the last rank is larger than those of the others.
    let mut odd = [alike.clone(), unlike.clone()];
    for plan in &mut odd {
        transfers(plan).last().unwrap().piece.blocks = 500;
    }
    for (pair, count) in [[alike, unlike], odd]
        .iter()
        .flat_map(|it| [5, 512, 1 << 20, 250_000_001].map(|count| (it, count)))
    {
        let call = CallSizes::uniform(&plan.base.collective, count, 4);
        let [found, expected] =
            pair.each_ref().map(|plan| time_of(plan, &call, &topology, &interrupt).unwrap().0);
        assert_close(found, expected);
    }
}

#[test]
fn a_large_ring_with_uneven_slices_takes_the_time_of_its_largest() {
    let topology = preset("950:256x8");
    let (plan, interrupt) =
        (symmetric("allreduce/ring", &topology, Target::AICPU), Interrupt::default());
    let call = |count| CallSizes::uniform(&plan.base.collective, count, 4);
    let time = |count| time_of_symmetric(&plan, &call(count), &topology, &interrupt).unwrap().0;
    // One slice has 128 bytes more than the others, and goes round the whole ring.
    let (even, uneven) = (2048 * 32 * 101, 2048 * 32 * 100 + 32);
    assert!((time(uneven) / time(even) - 1.0).abs() < 1e-9);
    let run = predict_symmetric(&plan, &call(uneven), &topology, false, &interrupt).unwrap();
    let link = topology.route(0, 1, None).unwrap().links[0];
    assert!(run.links[link as usize].bytes.abs_diff(2 * 4 * uneven * 2047 / 2048) <= 1);
}
