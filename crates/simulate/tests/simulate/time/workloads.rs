//! Several calls and compute phases on one cluster.

use hcclang_ir::{Action, CallSizes, CollectiveKind, Interrupt, Plan, Rank, RankPlan, Target};
use hcclang_simulate::{
    Breakdown, PlanRef, SpanKind, Work, WorkItem, WorkloadRun, predict, predict_workload, time_of,
    time_of_groups, time_workload,
};
use hcclang_topology::Topology;

use super::library::symmetric;
use super::programs::{direct, ring};
use super::runs::bare;
use super::{assert_close, preset};
use crate::plans::collective;

fn call<'a>(
    plan: impl Into<PlanRef<'a>>,
    sizes: &'a CallSizes,
    groups: &'a [Vec<Rank>],
    after: &[usize],
) -> WorkItem<'a> {
    WorkItem { work: Work::Call { plan: plan.into(), sizes }, groups, after: after.to_vec() }
}

fn compute<'a>(seconds: f64, groups: &'a [Vec<Rank>], after: &[usize]) -> WorkItem<'a> {
    WorkItem { work: Work::Compute { seconds }, groups, after: after.to_vec() }
}

fn sizes(plan: &Plan, count: u64) -> CallSizes {
    CallSizes::uniform(&plan.collective, count, 4)
}

/// `count` groups of `size` ranks. The ranks of a group are neighbours, or `count` apart.
fn groups(count: u32, size: u32, are_neighbours: bool) -> Vec<Vec<Rank>> {
    let rank = |group, own| if are_neighbours { group * size + own } else { own * count + group };
    (0..count).map(|group| (0..size).map(|own| rank(group, own)).collect()).collect()
}

fn run(items: &[WorkItem], topology: &Topology) -> WorkloadRun {
    let run = predict_workload(items, topology, true, &Interrupt::default()).unwrap();
    assert_eq!(run.items, time_workload(items, topology, &Interrupt::default()).unwrap());
    let Breakdown { launch, latency, wire, local, compute } = run.critical_path.summary;
    assert_close(launch + latency + wire + local + compute, run.time);
    assert!(run.critical_path.steps.windows(2).all(|pair| pair[0].span.end == pair[1].span.start));
    assert_close(run.critical_path.steps.last().unwrap().span.end, run.time);
    for (link, used) in (0..).zip(&run.links) {
        let own = run.items.iter().flat_map(|item| &item.links).filter(|own| own.0 == link);
        assert!(own.map(|own| own.1).sum::<u64>().abs_diff(used.bytes) <= items.len() as u64);
    }
    run
}

/// The Plan in which each group's ranks do what those of an AllReduce do.
fn as_one_plan(plan: &Plan, groups: &[Vec<Rank>], ranks: u32) -> Plan {
    let mut parts = vec![RankPlan::default(); ranks as usize];
    for group in groups {
        for (mut part, &rank) in plan.ranks.iter().cloned().zip(group) {
            for step in part.queues.iter_mut().flatten() {
                match &mut step.action {
                    Action::Signal(flag) | Action::Wait(flag) => {
                        flag.peer = group[flag.peer as usize]
                    }
                    Action::Transfer(transfer) => {
                        let places = transfer.sources.iter_mut().chain([&mut transfer.dst]);
                        places.for_each(|place| place.rank = group[place.rank as usize]);
                    }
                    Action::Launch => {}
                }
            }
            parts[rank as usize] = part;
        }
    }
    let collective = collective(CollectiveKind::AllReduce, ranks, plan.collective.in_place());
    Plan { collective, ranks: parts, ..plan.clone() }
}

#[test]
fn a_workload_of_one_call_is_that_call() {
    let all = groups(1, 8, true);
    let cases = [("950:2x4", Target::CCU), ("a3:8", Target::AIV), ("a3:2x4", Target::AICPU)];
    for (spec, target) in cases {
        let (plan, topology) = (ring(8, target), preset(spec).late("3=20us").unwrap());
        for call_sizes in [1000, 1 << 27].map(|count| sizes(&plan, count)) {
            let alone =
                predict(&plan, &call_sizes, &topology, true, &Interrupt::default()).unwrap();
            let found = run(&[call(&plan, &call_sizes, &all, &[])], &topology);
            assert_eq!((found.time, found.items[0].end), (alone.time, alone.time));
            assert_eq!((found.critical_path, found.links), (alone.critical_path, alone.links));
            assert_eq!((found.timeline, found.sensitivity), (alone.timeline, alone.sensitivity));
        }
    }
}

#[test]
fn groups_take_the_time_of_the_same_transfers_in_one_plan() {
    let fabric = preset("a2:8x4,servers_per_leaf=2,oversubscription=4");
    let mut shuffled = Vec::from_iter(0..32);
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    let shuffled = Vec::from_iter(shuffled.chunks(8).map(<[Rank]>::to_vec));
    for topology in [fabric.slow("5@1=30%").unwrap(), fabric, preset("a3:2x2x8"), preset("950:4x8")]
    {
        for groups in [groups(4, 8, false), groups(4, 8, true), shuffled.clone()] {
            let mesh = direct(collective(CollectiveKind::AllReduce, 8, false), Target::GENERIC);
            for plan in [ring(8, Target::AICPU), mesh] {
                let (call_sizes, interrupt) = (sizes(&plan, 1 << 20), Interrupt::default());
                let joint =
                    time_of_groups((&plan).into(), &call_sizes, &groups, &topology, &interrupt);
                let one =
                    time_of(&as_one_plan(&plan, &groups, 32), &call_sizes, &topology, &interrupt);
                assert_close(joint.unwrap().0, one.unwrap().0);
            }
        }
    }
}

#[test]
fn items_in_a_row_add_up_with_their_launches() {
    let all = groups(1, 8, true);
    for spec in ["950:8", "a3:8x1"] {
        let topology = preset(spec);
        let plan = symmetric("allreduce/ring", &topology, Target::AICPU);
        let plan = plan.unroll(&Interrupt::default()).unwrap();
        let call_sizes = sizes(&plan, 4096);
        let (alone, figures) =
            time_of(&plan, &call_sizes, &topology, &Interrupt::default()).unwrap();
        let items = [
            call(&plan, &call_sizes, &all, &[]),
            compute(1e-3, &all, &[0]),
            call(&plan, &call_sizes, &all, &[1]),
        ];
        let found = run(&items, &topology);
        assert_close(found.time, 2.0 * alone + 1e-3);
        assert_close(found.items[2].start, alone + 1e-3);
        assert_close(found.critical_path.summary.compute, 1e-3);
        let mut visited =
            Vec::from_iter(found.critical_path.steps.iter().map(|step| step.span.item));
        visited.dedup();
        assert_eq!(visited, [0, 1, 2]);
        assert_eq!(found.timeline.iter().filter(|span| span.kind == SpanKind::Compute).count(), 8);
        for key in topology.figures().iter().map(|figure| figure.key) {
            assert!(
                (found.sensitivity[key] * found.time - 2.0 * figures[key] * alone).abs() < 1e-12
            );
        }
    }
}

#[test]
fn calls_share_links_unless_one_waits_for_the_other() {
    let (plan, all, topology) = (ring(4, Target::GENERIC), groups(1, 4, true), bare("950:4", true));
    let (call_sizes, slow) = (sizes(&plan, 1 << 20), topology.slow("1-2=50%").unwrap());
    let alone = 1.5 * 4.0 * f64::from(1 << 20) / 49e9;
    let both = |after: &[usize], topology| {
        run(&[call(&plan, &call_sizes, &all, &[]), call(&plan, &call_sizes, &all, after)], topology)
    };
    for (after, first_end) in [(&[][..], 2.0 * alone), (&[0], alone)] {
        assert_close(both(after, &topology).items[0].end, first_end);
        assert_close(both(after, &topology).time, 2.0 * alone);
    }
    let (found, link) = (both(&[], &slow), slow.route(1, 2, None).unwrap().links[0]);
    assert_eq!(found.items[1].bottleneck, Some(link));
    assert!(found.critical_path.steps.iter().filter(|step| step.link == Some(link)).count() >= 6);
}

#[test]
fn an_item_waits_on_each_rank_apart() {
    let (halves, all) = (groups(2, 2, true), groups(1, 4, true));
    let items = [
        compute(3.0, &halves[..1], &[]),
        compute(0.0, &halves[1..], &[0]),
        compute(1.0, &all, &[0, 1]),
    ];
    let found = run(&items, &preset("950:4").late("3=0.5s").unwrap());
    assert_eq!(found.items[2].ranks, [[3.0, 4.0], [3.0, 4.0], [0.0, 1.0], [0.5, 1.5]]);
}

/// A compute phase of no length on one rank changes no time, but leaves no two ranks alike.
#[test]
fn a_step_takes_the_same_time_if_every_rank_is_simulated() {
    let (inner, outer, all, first) =
        (groups(8, 4, true), groups(4, 8, false), groups(1, 32, true), [vec![0]]);
    let mesh = direct(collective(CollectiveKind::AllGather, 4, false), Target::AIV);
    let across = symmetric("allreduce/nhr", &preset("a2:8x1"), Target::AICPU);
    let (small, large) = (sizes(&mesh, 1 << 22), sizes(&across.base, 1 << 24));
    let mut items = vec![compute(1e-4, &all, &[])];
    for layer in 0..3 {
        let (stream, last) = (3 * layer, 3 * layer.max(1) - 1);
        items.push(call(&mesh, &small, &inner, &[stream]));
        items.push(call(&across, &large, &outer, &[stream + 1, last.min(stream)]));
        items.push(compute(1e-3, &all, &[stream + 1]));
    }
    let topology = preset("a2:8x4,servers_per_leaf=2,oversubscription=4");
    let alike = run(&items, &topology);
    items.push(compute(0.0, &first, &[]));
    let each = run(&items, &topology);
    assert_eq!(alike.timeline.len(), each.timeline.len());
    for (alike, each) in alike.items.iter().zip(&each.items) {
        assert_eq!(alike.links, each.links);
        let times = |item: &hcclang_simulate::ItemRun| item.ranks.concat();
        times(alike)
            .into_iter()
            .zip(times(each))
            .for_each(|(alike, each)| assert_close(alike, each));
    }
}

#[test]
fn a_bad_item_is_named() {
    let (plan, topology) = (ring(2, Target::GENERIC), preset("950:4").without_link(2, 3).unwrap());
    let (call_sizes, pair) = (sizes(&plan, 64), groups(1, 2, true));
    let lists = [
        vec![vec![0, 1], vec![1, 2]],
        vec![vec![0, 4]],
        vec![vec![0, 1, 2]],
        vec![],
        vec![vec![2, 3]],
    ];
    let cases = [
        (call(&plan, &call_sizes, &lists[0], &[]), "rank 1 is listed twice"),
        (call(&plan, &call_sizes, &lists[1], &[]), "has no rank 4"),
        (call(&plan, &call_sizes, &lists[2], &[]), "a group has 3"),
        (call(&plan, &call_sizes, &lists[3], &[]), "runs on no rank"),
        (call(&plan, &call_sizes, &lists[4], &[]), "no path from rank 2 to rank 3"),
        (compute(1.0, &pair, &[1]), "waits for item 1"),
        (compute(f64::NAN, &pair, &[]), "cannot take NaN seconds"),
    ];
    for (item, cause) in cases {
        let error =
            time_workload(&[compute(1.0, &pair, &[]), item], &topology, &Interrupt::default())
                .unwrap_err();
        assert!(error.item == Some(1) && error.to_string().contains(cause), "{error:?}");
    }
}
