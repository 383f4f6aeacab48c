//! How fast large Plans are predicted, and how the sharing of links compares with SimGrid's.

#[path = "../tests/simulate/time/library.rs"]
mod library;
#[path = "../tests/simulate/time/programs.rs"]
mod programs;
#[path = "../tests/simulate/time/simgrid.rs"]
mod simgrid;

use std::time::Instant;

use hcclang_ir::{CallSizes, Collective, CollectiveKind, Interrupt, Plan, Target};
use hcclang_simulate::{
    PlanRef, Work, WorkItem, bound, count_for, flow_ends, predict, predict_symmetric, time_workload,
};
use hcclang_topology::{Layout, Topology};

/// Each side of a comparison runs this often, and its fastest run counts.
const RUNS: usize = 3;

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let began = Instant::now();
    (work(), began.elapsed().as_secs_f64())
}

fn report(name: &str, plan: &Plan, spec: &str, mut count: impl FnMut() -> u64) {
    let topology = Topology::preset(spec).unwrap();
    let mut call = CallSizes::uniform(&plan.collective, 0, 4);
    call.lengths.fill_with(&mut count);
    let (prediction, seconds) =
        timed(|| predict(plan, &call, &topology, false, &Interrupt::default()).unwrap());
    let (transfers, ratio) = (plan.transfers().count(), prediction.time / prediction.bound.time);
    println!("{name:<44}{transfers:>9} transfers {seconds:>6.2} s   {ratio:.3} times the bound");
}

fn plans() {
    let uneven = |servers| format!("950:{}", vec!["8+5+3"; servers].join("+"));
    let ring = programs::ring(1024, Target::GENERIC);
    report("ring, 1,024 ranks", &ring, "950:128x8", || 1 << 27);
    report("ring, 1,024 ranks, uneven servers and count", &ring, &uneven(64), || 100_000_007);
    drop(ring);
    let direct =
        |kind| programs::direct(Collective::new(kind, 256, 0, false).unwrap(), Target::GENERIC);
    let (all2all, varied) = (direct(CollectiveKind::All2All), direct(CollectiveKind::All2AllV));
    report("All2All, 256 ranks", &all2all, "950:32x8", || 1 << 19);
    report("All2All, 256 ranks, uneven servers", &all2all, &uneven(16), || 500_009);
    let mut rng = fastrand::Rng::with_seed(1);
    report("All2AllV, 256 ranks, random counts", &varied, &uneven(16), || rng.u64(..1 << 20));
}

fn symmetric() {
    const SLOW: &str = "7@1=10%,1031@1=10%,2055@1=10%,3079@1=10%";
    let clusters = ["950:128x8", "950:2048x8", "a2:2048x8", "a3:64x16x16"].map(|spec| (spec, None));
    for (spec, slow) in clusters.into_iter().chain([("950:512x8", Some(SLOW))]) {
        let usual = Topology::preset(spec).unwrap();
        let topology = slow.map_or(usual.clone(), |links| usual.slow(links).unwrap());
        for name in ["allreduce/ring", "allreduce/nhr", "allgather/nhr", "allreduce/hccl"] {
            let plan = library::symmetric(name, &topology, Target::AICPU);
            let call =
                CallSizes::uniform(&plan.base.collective, count_for(&plan.base, 1 << 30, 4), 4);
            let (_, seconds) = timed(|| {
                predict_symmetric(&plan, &call, &topology, false, &Interrupt::default()).unwrap()
            });
            println!("{name} on {spec}{}: {seconds:.2} s", slow.map_or("", |_| " with slow links"));
        }
    }
}

/// 50 layers of `tp=8,dp=128`. Each has a call within the servers, which the next layer's computation
/// waits for, and a call across them, which runs beside the later layers.
fn step() {
    let layout: Layout = "tp=8,dp=128".parse().unwrap();
    let [inner, outer, all] = ["tp", "dp", "tp+dp"].map(|name| layout.groups(name).unwrap());
    let ring = |spec| {
        let plan =
            library::symmetric("allreduce/ring", &Topology::preset(spec).unwrap(), Target::AICPU);
        plan.unroll(&Interrupt::default()).unwrap()
    };
    let (within, across) = (ring("a2:8"), ring("a2:128x1"));
    let sizes = [&within, &across].map(|it| CallSizes::uniform(&it.collective, 16_000_001, 4));
    let mut items = Vec::new();
    for first in (0..50).map(|layer| 3 * layer) {
        let earlier = |by| Vec::from_iter(usize::checked_sub(first, by));
        let call = |plan, nth: usize| Work::Call { plan: PlanRef::Plain(plan), sizes: &sizes[nth] };
        items.extend([
            WorkItem { work: Work::Compute { seconds: 5e-3 }, groups: &all, after: earlier(2) },
            WorkItem { work: call(&within, 0), groups: &inner, after: vec![first] },
            WorkItem {
                work: call(&across, 1),
                groups: &outer,
                after: [vec![first + 1], earlier(1)].concat(),
            },
        ]);
    }
    for spec in ["a2:128x8", "a2:128x8,servers_per_leaf=2,oversubscription=4"] {
        let usual = Topology::preset(spec).unwrap();
        for (topology, how) in
            [(usual.clone(), ""), (usual.slow("77@1=50%").unwrap(), " with a slow link")]
        {
            let (_, seconds) =
                timed(|| time_workload(&items, &topology, &Interrupt::default()).unwrap());
            println!("100 calls on {spec}{how}: {seconds:.2} s");
        }
    }
}

fn bounds() {
    for spec in [
        "950:128x8",
        "950:2048x8",
        "a3:64x16x16",
        "a2:2048x8,servers_per_leaf=2,oversubscription=4",
    ] {
        let (topology, seconds) = timed(|| Topology::preset(spec).unwrap());
        println!("{spec} is built in {seconds:.2} s");
        for kind in [CollectiveKind::AllGather, CollectiveKind::AllReduce, CollectiveKind::All2All]
        {
            let collective = Collective::new(kind, topology.ranks(), 0, false).unwrap();
            let call = CallSizes::uniform(&collective, 1 << 20, 4);
            let (_, seconds) =
                timed(|| bound(&collective, &call, &topology, &Interrupt::default()).unwrap());
            println!("bound of {collective}: {seconds:.2} s");
        }
    }
}

fn against_simgrid() {
    let sets =
        [(16, 100, 0.0), (64, 1000, 0.0), (64, 2000, 2e-3), (512, 4000, 0.0), (512, 20_000, 0.1)];
    for (links, count, window) in sets {
        let (bandwidths, flows) = simgrid::random_flows(1, links, count, window);
        let theirs: Option<Vec<_>> = (0..RUNS).map(|_| simgrid::run(&bandwidths, &flows)).collect();
        let Some(theirs) = theirs else {
            return println!("SimGrid is absent, so nothing was compared; install python3-simgrid");
        };
        let run = |_| timed(|| flow_ends(&bandwidths, &flows, &Interrupt::default()).unwrap());
        let fastest = |runs: Vec<(Vec<f64>, f64)>| {
            runs.into_iter().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap()
        };
        let ((found, ours), (expected, theirs)) =
            (fastest((0..RUNS).map(run).collect()), fastest(theirs));
        let durations = |ends: &[f64]| {
            Vec::from_iter(ends.iter().zip(&flows).map(|(end, flow)| end - flow.start))
        };
        println!(
            "{count:>6} flows on {links:>3} links, starting within {window:<5} s: {ours:.4} s, SimGrid {theirs:.3} s, ratio {:.0}; largest difference {:.2}% in an end, {:.2}% in a duration",
            theirs / ours,
            100.0 * simgrid::largest_difference(&found, &expected),
            100.0 * simgrid::largest_difference(&durations(&found), &durations(&expected)),
        );
    }
}

fn main() {
    let chosen = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let parts: [(_, fn()); 5] = [
        ("plans", plans),
        ("symmetric", symmetric),
        ("step", step),
        ("bounds", bounds),
        ("simgrid", against_simgrid),
    ];
    for (name, run) in parts {
        if chosen.as_ref().is_none_or(|chosen| chosen == name) {
            run();
        }
    }
}
