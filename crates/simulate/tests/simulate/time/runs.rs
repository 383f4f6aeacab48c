use std::path::Path;

use hcclang_ir::{CallSizes, Collective, CollectiveKind as K, Counts, Interrupt, Plan, Target};
use hcclang_simulate::{Breakdown, PredictError, PredictedRun, SpanKind, count_for, predict};
use hcclang_topology::Topology;

use super::programs::{direct, ring};
use super::{DELIVERED, assert_close, preset};
use crate::plans::{self, collective};

fn attempt(plan: &Plan, count: u64, topology: &Topology) -> Result<PredictedRun, PredictError> {
    predict(
        plan,
        &CallSizes::uniform(&plan.collective, count, 4),
        topology,
        true,
        &Interrupt::default(),
    )
}

pub fn run(plan: &Plan, count: u64, topology: &Topology) -> PredictedRun {
    let prediction = attempt(plan, count, topology).unwrap();
    assert_consistent(&prediction, topology);
    prediction
}

/// The preset with all latencies set to 0. With `instant_memory`, local work costs almost nothing
/// too.
pub fn bare(spec: &str, instant_memory: bool) -> Topology {
    let preset = preset(spec);
    preset.figures().iter().fold(preset.clone(), |topology, figure| {
        let is_memory = figure.name.contains("copy") || figure.name.contains("reduce");
        match figure.unit.name() {
            "us" => topology.with_figure(figure.name, "0").unwrap(),
            _ if is_memory && instant_memory => topology.with_figure(figure.name, "1e6").unwrap(),
            _ => topology,
        }
    })
}

pub fn assert_consistent(prediction: &PredictedRun, topology: &Topology) {
    let PredictedRun { time, bound, critical_path, timeline, .. } = prediction;
    assert!(*time >= bound.time, "{time} is below {bound:?}");
    let Breakdown { launch, latency, wire, local, .. } = critical_path.summary;
    assert_close(launch + latency + wire + local, *time);
    let tasks = critical_path.steps.iter().map(|step| step.spent.launch);
    let launch = critical_path.steps.first().map_or(launch, |first| first.span.start);
    assert_close(launch + tasks.sum::<f64>(), critical_path.summary.launch);
    let mut reached = launch;
    for step in &critical_path.steps {
        assert_eq!(step.span.start, reached);
        reached = step.span.end;
    }
    assert_close(reached, *time);
    // The path may start at a rank that entered late.
    let first = critical_path.steps.first().map_or(0.0, |it| topology.entry_time(it.span.rank));
    let launch = if first > 0.0 { launch - first - 1e-15 } else { launch };
    assert!(
        timeline
            .iter()
            .all(|span| launch <= span.start && span.start <= span.end && span.end <= *time)
    );
    assert!(timeline.is_sorted_by_key(|span| (span.rank, span.queue, span.start)));
    let crossed: u64 = bound.links.iter().map(|&link| prediction.links[link as usize].bytes).sum();
    assert!(crossed as f64 >= bound.bytes, "only {crossed} bytes crossed {bound:?}");
}

#[test]
fn ring_takes_its_closed_form() {
    for (spec, p, bandwidth) in
        [("950:8", 8, 49e9), ("950:3", 3, 49e9), ("950:5x1", 5, DELIVERED * 1e9)]
    {
        let (plan, count) = (ring(p, Target::GENERIC), 120_000);
        let topology = bare(spec, false).with_figure("overlap", "0").unwrap();
        let moved = 4.0 * count as f64 * f64::from(p - 1) / f64::from(p);
        let expected = moved * (2.0 / bandwidth + 1.0 / topology.costs().reduce);
        let prediction = run(&plan, count, &topology);
        assert_close(prediction.time, expected);
        assert_close(prediction.critical_path.summary.wire, 2.0 * moved / bandwidth);
        assert_close(prediction.algorithm_bandwidth, 480_000.0 / expected);
        assert_close(prediction.bus_bandwidth, 2.0 * moved / expected);
        let last =
            prediction.links[*topology.route(0, 1, None).unwrap().links.last().unwrap() as usize];
        assert_eq!(last.bytes as f64, 2.0 * moved);
        assert_close(last.busy, 2.0 * moved / bandwidth / expected);
        assert_close(run(&plan, count, &bare(spec, false)).time, 2.0 * moved / bandwidth);
    }
}

#[test]
fn ring_pays_the_same_latency_for_each_step() {
    let latency = |p| {
        run(&ring(p, Target::GENERIC), 8400, &preset(&format!("950:{p}")))
            .critical_path
            .summary
            .latency
    };
    assert!(latency(5) > latency(4));
    assert_close(latency(8) - latency(4), 4.0 * (latency(5) - latency(4)));
}

#[test]
fn mesh_takes_its_closed_form() {
    let time = |kind, spec, ranks| {
        run(&direct(collective(kind, ranks, false), Target::GENERIC), 250_000, &bare(spec, false))
            .time
    };
    let reduce = preset("950:8").costs().reduce;
    assert_close(time(K::AllGather, "950:8", 8), 1e6 / 49e9);
    assert_close(time(K::ReduceScatter, "950:8", 8), 1e6 / 49e9 + 7e6 / reduce);
    assert_close(time(K::Scatter, "950:4x1", 4), 3e6 / 196e9);
    assert_close(time(K::All2All, "950:4x8", 32), 24e-3 / (0.9 * DELIVERED));
}

#[test]
fn empty_transfers_keep_their_flags() {
    let topology = preset("950:4");
    let prediction = run(&ring(4, Target::GENERIC), 0, &topology);
    assert!(
        prediction.time
            >= topology.costs().launch + 6.0 * topology.route(0, 1, None).unwrap().latency
    );
    assert!(prediction.timeline.iter().all(|span| span.kind == SpanKind::Wait));
    assert!(prediction.links.iter().all(|link| link.bytes == 0));
}

#[test]
fn rounds_move_every_byte_once() {
    let (plan, count) = (ring(4, Target::AICPU), 1 << 30);
    let prediction = run(&plan, count, &preset("950:4"));
    assert!(prediction.rounds > 1);
    assert_eq!(prediction.links.iter().map(|link| link.bytes).sum::<u64>(), 6 * 4 * count);
    assert!(attempt(&plan, 1 << 46, &preset("950:4")).unwrap_err().to_string().contains("rounds"));
}

#[test]
fn nothing_is_below_its_bound() {
    let mut rng = fastrand::Rng::with_seed(9);
    let kinds = [
        K::AllReduce,
        K::AllGather,
        K::ReduceScatter,
        K::All2All,
        K::Scatter,
        K::Gather,
        K::Broadcast,
        K::Reduce,
        K::AllGatherV,
        K::ReduceScatterV,
        K::All2AllV,
    ];
    for spec in ["950:1", "950:2", "950:5", "950:8+4+3", "950:4x1", "a2:2x4", "a3:2x4"] {
        for (topology, target) in
            [(bare(spec, true), Target::GENERIC), (preset(spec), Target::AICPU)]
        {
            let p = topology.ranks();
            let pairs = (0..6).map(|_| (rng.u32(..p), rng.u32(..p))).collect();
            let all = kinds.map(|kind| Collective::new(kind, p, rng.u32(..p), false).unwrap());
            let all = all.into_iter().chain([Collective::send_recv(p, pairs).unwrap()]);
            for plan in all.map(|each| direct(each, target)).chain([ring(p, target)]) {
                let mut call = CallSizes::uniform(&plan.collective, 0, 2);
                call.lengths.fill_with(|| rng.u64(..1 << 26) >> rng.u32(..24));
                let run = || predict(&plan, &call, &topology, true, &Interrupt::default()).unwrap();
                let prediction = run();
                assert_consistent(&prediction, &topology);
                assert_eq!(prediction, run());
            }
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn the_plans_of_the_corpus_have_times() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/msccl");
    let entries = folder.read_dir().unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names =
        Vec::from_iter(names.filter(|name| name.starts_with("all") && name.ends_with(".xml")));
    assert!(!names.is_empty());
    for name in names {
        let text = std::fs::read_to_string(folder.join(&name)).unwrap();
        for plan in hcclang_formats::read(&name, &text, 0, &Interrupt::default()).unwrap().plans {
            let topology = bare(&format!("950:{}", plan.collective.ranks()), false);
            let prediction = run(&plan, count_for(&plan, 1_000_003, 4), &topology);
            assert!(prediction.bound.time > 0.0, "{name}");
        }
    }
}

#[test]
fn what_cannot_run_is_named() {
    let plan = ring(4, Target::GENERIC);
    let error = attempt(&plan, 64, &preset("950:4").without_link(1, 2).unwrap()).unwrap_err();
    assert!(matches!(
        error,
        PredictError::NoPath { from: 1, to: 2, .. } | PredictError::NoPath { from: 2, to: 1, .. }
    ));
    assert!(["rank 1", "rank 2"].iter().all(|rank| error.to_string().contains(rank)), "{error}");
    assert!(attempt(&plan, 64, &preset("950:8")).unwrap_err().to_string().contains("4 ranks"));
    let mut stuck = plans::empty(collective(K::AllReduce, 2, true), 1);
    plans::push(&mut stuck, 1, 0, [plans::wait(0, 0)]);
    assert!(attempt(&stuck, 1, &preset("950:2")).unwrap_err().to_string().contains("rank 1 waits"));
    let interrupt = Interrupt::default();
    interrupt.raise();
    let result = predict(
        &plan,
        &CallSizes::uniform(&plan.collective, 1, 4),
        &preset("950:4"),
        false,
        &interrupt,
    );
    assert_eq!(result, Err(PredictError::Interrupted));
}

#[test]
fn a_size_rounds_up_to_a_count_that_is_served() {
    let mut plan = plans::empty(collective(K::ReduceScatter, 12, false), 8);
    assert_eq!([0, 1, 48, 49].map(|bytes| count_for(&plan, bytes, 4)), [0, 1, 1, 2]);
    assert_eq!(count_for(&plan, 419_430_404, 4), 8_738_134);
    plan.counts = Counts::Multiples;
    assert_eq!(count_for(&plan, 49, 4), 8);
    plan.counts = Counts::Exactly { count: 40, element_bytes: 4, layout: None };
    assert_eq!(count_for(&plan, 49, 4), 40);
}
