//! The vector cores, against closed forms.

use hcclang_ir::{Action, CallSizes, CollectiveKind, Interrupt, Origin, Plan, Rank, Target};
use hcclang_simulate::{PredictedRun, time_of};
use hcclang_topology::Topology;

use super::programs::ring;
use super::runs::run;
use super::{assert_close, preset};
use crate::plans::{self, fold, piece, signal, wait};

/// A link has 40 GB/s and 2 us, of which a load or a store takes half.
const FIGURES: &str = "mesh_bandwidth=40,mesh_latency=2,aiv_latency=50,aiv_launch=3,aiv_block=0.5,\
    aiv_step=0.25,aiv_flag=0.75,aiv_local=100,aiv_mesh=10,aiv_read=1,aiv_write=0.5,copy=200";

/// The elements of 1 MB.
const MB: u64 = 250_000;

/// A recorded launch in which each of two ranks has these blocks. `block` gets a function that
/// makes a transfer from some ranks to one.
fn launch(
    blocks: u32,
    block: impl Fn(Rank, u32, &dyn Fn(&[Rank], Rank) -> Action) -> Vec<Action>,
) -> Plan {
    let mut plan = plans::empty(plans::collective(CollectiveKind::AllReduce, 2, false), 1);
    (plan.target, plan.origin) = (Target::AIV_RECORDED, Origin::Recorded);
    let [sources, results] =
        [(); 2].map(|()| [0, 1].map(|rank| plans::new_slot(&mut plan, rank, 1, 1)));
    let moved = |from: &[Rank], to: Rank| {
        fold(
            piece(0, 1),
            results[to as usize],
            &Vec::from_iter(from.iter().map(|&it| sources[it as usize])),
        )
    };
    for rank in 0..2 {
        plans::push(&mut plan, rank, 0, [Action::Launch]);
        plans::push(&mut plan, rank, 0, (0..blocks).map(|nth| signal(rank, 100 + nth)));
        plans::push(&mut plan, rank, 0, (0..blocks).map(|nth| wait(rank, 200 + nth)));
        for nth in 0..blocks {
            let steps = [
                vec![wait(rank, 100 + nth)],
                block(rank, nth, &moved),
                vec![signal(rank, 200 + nth)],
            ];
            plans::push(&mut plan, rank, nth as usize + 1, steps.concat());
        }
    }
    plan
}

fn us(plan: &Plan, count: u64, figures: &str) -> f64 {
    let topology = preset(&format!("a2:2,{FIGURES}{figures}"));
    let call = CallSizes::uniform(&plan.collective, count, 4);
    time_of(plan, &call, &topology, &Interrupt::default()).unwrap().0 * 1e6
}

#[test]
fn blocks_start_one_after_another() {
    for blocks in [1, 8] {
        assert_close(
            us(&launch(blocks, |_, _, _| Vec::new()), MB, ""),
            3.0 + 0.5 * f64::from(blocks),
        );
    }
}

#[test]
fn a_transfer_takes_a_step_a_round_trip_and_its_bytes_at_the_rate_of_one_core() {
    let alone = |from: &'static [Rank], to| {
        let plan = launch(1, |rank, _, moved| Vec::from_iter((rank == 0).then(|| moved(from, to))));
        us(&plan, MB, "") - 3.5 - 0.25
    };
    assert_close(alone(&[0], 0), 10.0);
    assert_close(alone(&[0, 0, 0], 0), 30.0);
    assert_close(alone(&[1], 0), 2.0 + 100.0);
    assert_close(alone(&[0], 1), 2.0 + 100.0);
    assert_close(alone(&[0, 1, 1], 0), 2.0 + 210.0);
}

#[test]
fn many_cores_are_held_to_their_share_of_the_link_and_to_the_memory() {
    let eight = |from: &'static [Rank], to, count, figures: &str| {
        let plan = launch(8, |rank, _, moved| Vec::from_iter((rank == 0).then(|| moved(from, to))));
        us(&plan, count, &format!(",aiv_block=0,aiv_latency=0,aiv_step=0{figures}")) - 3.0
    };
    assert_close(eight(&[1], 0, MB, ""), 200.0);
    assert_close(eight(&[0], 1, MB, ""), 400.0);
    // Only a call that fits the cache outruns the link or the memory.
    for (cache, read, copy) in
        [(",aiv_cache_mib=4", 320.0, 20.0), (",aiv_cache_mib=1", 400.0, 80.0)]
    {
        assert_close(eight(&[1], 0, 2 * MB, &format!("{cache},aiv_read=1.25")), read);
        assert_close(eight(&[0], 0, 2 * MB, cache), copy);
    }
}

#[test]
fn a_flag_travels_and_each_wait_looks_at_least_once() {
    let flags = |count: u32| {
        let step = |rank, nth| if rank == 0 { signal(1, nth) } else { wait(0, nth) };
        us(&launch(1, |rank, _, _| (0..count).map(|nth| step(rank, nth)).collect()), MB, "")
    };
    assert_close(flags(1), 3.5 + 1.0 + 0.75);
    assert_close(flags(4), flags(1) + 3.0 * 0.25);
}

fn assert_is_consistent(found: &PredictedRun) {
    let (path, sum) = (&found.critical_path.steps, found.critical_path.summary);
    assert!(found.time >= found.bound.time);
    assert_close(sum.launch + sum.latency + sum.wire + sum.local, found.time);
    assert_close(path[path.len() - 1].span.end, found.time);
    path.windows(2).for_each(|pair| assert_close(pair[0].span.end, pair[1].span.start));
}

#[test]
fn lanes_fill_a_link_that_one_core_cannot_and_each_round_is_a_launch() {
    let (plan, spec) = (ring(2, Target::AIV), format!("a2:2,{FIGURES}"));
    let large = run(&plan, 256 * MB, &preset(&spec));
    assert_is_consistent(&large);
    // One core would move a quarter of what the link can.
    assert!(large.rounds > 1 && large.time < 3.0 * large.bound.time);
    let dearer = run(&plan, 256 * MB, &preset(&format!("{spec},aiv_launch=13")));
    assert_close(dearer.time - large.time, 10e-6 * large.rounds as f64);
}

#[test]
fn the_bound_allows_for_loads_that_outrun_the_links() {
    let topology = |ratio| {
        preset(&format!("a3:2,aiv_read={ratio},aiv_write={ratio},aiv_mesh=1000,aiv_local=1000"))
    };
    let [plain, fast] = [1, 8].map(|ratio| run(&ring(2, Target::AIV), 8 * MB, &topology(ratio)));
    assert_is_consistent(&fast);
    assert!(fast.time < plain.bound.time);
    assert_close(8.0 * fast.bound.time, plain.bound.time);
}

#[test]
fn sensitivities_agree_with_finite_differences() {
    let plan = launch(2, |rank, nth, moved| {
        vec![
            moved(&[rank], rank),
            signal(1 - rank, nth),
            wait(1 - rank, nth),
            moved(&[1 - rank], rank),
        ]
    });
    for (spec, count) in [("a3:2", 256), ("a2:2", MB), ("950:2,aiv_mesh=10", 16 * MB)] {
        let topology: Topology = preset(spec);
        let found = run(&plan, count, &topology);
        for figure in topology.figures().iter().filter(|it| it.value > 0.0 && !it.key.is_setting())
        {
            let changed = topology.with_figure(figure.name, &(figure.value * 0.999).to_string());
            let expected =
                (run(&plan, count, &changed.unwrap()).time / found.time).ln() / 0.999_f64.ln();
            let error = found.sensitivity[figure.key] - expected;
            assert!(error.abs() < 0.03, "{} on {spec}: {expected}", figure.name);
        }
    }
}
