//! Tests tuning through its public interface.

use std::sync::Arc;
use std::time::Duration;

use hcclang_algorithms::{self as library, catalog};
use hcclang_baseline::{HcclCall, model};
use hcclang_compile::compile_for;
use hcclang_ir::{
    BundleEntry, CallSizes, Collective, CollectiveKind as Kind, DataType, ExpansionMode, Interrupt,
    Operator, Plan, Target,
};
use hcclang_simulate::{TimeEstimate, count_for, count_of_size, predict};
use hcclang_topology::{Figure, Topology};
use hcclang_tuning::{
    CandidateOrigin, SizeSample, TuningCase, TuningControl, TuningError, TuningRequest,
    TuningResult, UserAlgorithm, tune, usual_sizes,
};

fn case(topology: Topology) -> [TuningCase; 1] {
    [TuningCase {
        topology,
        root: 0,
        user_algorithms: Vec::new(),
        samples: Vec::new(),
        hccl_runs: Default::default(),
    }]
}

fn preset(spec: &str) -> Topology {
    Topology::preset(spec).unwrap()
}

fn request(kind: Kind, cases: &[TuningCase]) -> TuningRequest<'_> {
    TuningRequest {
        kind,
        cases,
        in_place: false,
        dtype: DataType::Fp32,
        op: Operator::Sum,
        target: Target::GENERIC,
        other_targets: &[],
        sizes: &[],
        use_synthesis: false,
        batch_invariant: false,
        seed: 0,
        budget: None,
        max_operations: u64::MAX,
        measure: None,
    }
}

fn attempt(
    request: &TuningRequest,
    interrupt: &Interrupt,
) -> Result<Vec<TuningResult>, TuningError> {
    tune(request, TuningControl { on_progress: &|_| {}, finish_early: interrupt, interrupt })
}

/// The first case's result, whose winners must serve each size once.
fn tuned(request: &TuningRequest) -> TuningResult {
    let tuned = attempt(request, &Interrupt::default()).unwrap().remove(0);
    let mut next = Some(0);
    for winner in &tuned.winners {
        assert!(Some(*winner.bytes.start()) == next && !winner.bytes.is_empty());
        next = winner.bytes.end().checked_add(1);
    }
    assert_eq!(next, None);
    tuned
}

fn seconds(plan: &Plan, topology: &Topology, size: u64) -> f64 {
    let call = CallSizes::uniform(&plan.collective, count_for(plan, size, 4), 4);
    predict(plan, &call, topology, false, &Interrupt::default()).unwrap().time
}

#[test]
fn no_library_algorithm_is_much_faster_at_any_size() {
    let (interrupt, mut random) = (Interrupt::default(), fastrand::Rng::with_seed(7));
    for (kind, spec, target) in [
        (Kind::AllReduce, "950:2x3", Target::GENERIC),
        (Kind::AllGather, "a2:2x4", Target::AICPU),
        (Kind::Broadcast, "950:4+2", Target::CCU),
    ] {
        // With figures that are exact, every gain is sure.
        let exact = |topology: Topology, figure: &Figure| {
            let value = if figure.name == "residual" { 0.0 } else { figure.value };
            topology.with_figure(figure.name, &value.to_string()).unwrap()
        };
        let cases = case(preset(spec).figures().iter().fold(preset(spec), exact));
        let topology = &cases[0].topology;
        let tuned = tuned(&TuningRequest { target, ..request(kind, &cases) });
        let rivals = catalog().into_iter().filter(|it| it.kind == kind).filter_map(|entry| {
            let program =
                library::build(&entry.name, &library::BuildRequest::on(topology), &interrupt);
            let plan = compile_for(&program.ok()?, target, Some(topology), &interrupt).ok()?;
            hcclang_check::check(Arc::new(plan), &interrupt).ok()
        });
        let rivals = Vec::from_iter(rivals);
        for _ in 0..30 {
            let size = 2_f64.powf(11.0 + 20.0 * random.f64()) as u64;
            let winner = tuned.winners.iter().find(|it| it.bytes.contains(&size)).unwrap();
            let time = seconds(winner.plan.plan(), topology, size);
            for rival in &rivals {
                let (name, other) = (&rival.plan().name, seconds(rival.plan(), topology, size));
                assert!(time < 1.04 * other, "{spec}, {size}: {time} against {other} of {name}");
            }
        }
        for sample in &tuned.samples {
            assert!(sample.hccl.as_ref().is_none_or(|hccl| sample.time <= hccl.time), "{sample:?}");
        }
    }
}

/// The predicted run of the model of HCCL.
fn hccl_run(kind: Kind, topology: &Topology, target: Target, size: u64) -> TimeEstimate {
    let interrupt = &Interrupt::default();
    let collective = &Collective::new(kind, topology.ranks(), 0, false).unwrap();
    let sizes = &CallSizes::uniform(collective, count_of_size(collective, size, 4), 4);
    let (dtype, op) = (DataType::Fp32, Operator::Sum);
    let mode = ExpansionMode::of(target.engine).unwrap();
    let call = HcclCall { collective, sizes, dtype, op, topology, mode };
    predict(&model(&call, interrupt).unwrap().plan, sizes, topology, false, interrupt)
        .unwrap()
        .estimate()
}

/// Each case needs a candidate or a pass that the library alone does not give.
#[test]
fn hccl_is_not_faster_at_any_size() {
    for (kind, spec, target) in [
        (Kind::All2All, "950:2x2", Target::CCU),
        (Kind::All2AllV, "950:2x2", Target::CCU),
        (Kind::All2AllV, "950:4", Target::AICPU),
        (Kind::Reduce, "950:4", Target::CCU),
        (Kind::AllGather, "950:8", Target::AICPU),
    ] {
        let mut cases = case(preset(spec));
        let hccl = |size| hccl_run(kind, &preset(spec), target, size);
        cases[0].hccl_runs = usual_sizes(false).into_iter().map(|it| (it, hccl(it))).collect();
        let tuned = tuned(&TuningRequest { target, use_synthesis: true, ..request(kind, &cases) });
        for size in (8..=30).map(|power| 1 << power) {
            let winner = tuned.winners.iter().find(|it| it.bytes.contains(&size)).unwrap();
            let ratio = seconds(winner.plan.plan(), &cases[0].topology, size) / hccl(size).time;
            // On the AICPU, an All2AllV has only HCCL's own algorithm. The order of its copies differs.
            let most =
                if (kind, target) == (Kind::All2AllV, Target::AICPU) { 1.005 } else { 1.0 + 1e-9 };
            assert!(ratio < most, "{kind} on {spec}, {size}: {ratio} for {}", winner.name);
        }
    }
}

#[test]
fn hccls_choice_is_left_only_for_a_sure_gain() {
    let gains = |residual: &str| {
        let cases = case(preset(&format!("a2:2x2,residual={residual}")));
        let tuned =
            tuned(&TuningRequest { target: Target::AICPU, ..request(Kind::AllReduce, &cases) });
        let gain =
            |it: &SizeSample| (it.hccl.as_ref().unwrap().time / it.time, it.is_gain_sure.unwrap());
        Vec::from_iter(tuned.samples.iter().map(gain))
    };
    let (exact, vague) = (gains("0"), gains("60"));
    assert!(vague.iter().all(|&(gain, is_sure)| is_sure || gain == 1.0), "{vague:?}");
    assert!(
        exact.iter().zip(&vague).any(|(exact, vague)| exact.0 > 1.05 && vague.0 == 1.0),
        "{exact:?}"
    );
}

/// Tunes with a fake clock: `ring` gives the ring's time, and every other algorithm takes 1 us plus
/// 1 ns a byte.
fn against_ring(ring: impl Fn(&BundleEntry, f64) -> f64 + Sync) -> TuningResult {
    let measure = |entry: &BundleEntry, sizes: &[u64]| {
        let time = |&size: &u64| match entry.plan.name.as_str() {
            "allreduce/ring" => ring(entry, size as f64),
            _ => 1e-6 + 1e-9 * size as f64,
        };
        Ok(sizes.iter().map(time).collect())
    };
    let cases = case(preset("950:3"));
    let usual = request(Kind::AllReduce, &cases);
    tuned(&TuningRequest { target: Target::CPU, measure: Some(&measure), ..usual })
}

#[test]
fn a_threshold_lies_where_the_times_cross() {
    let tuned = against_ring(|_, size| 101e-6 + 0.5e-9 * size);
    let [_, ring] = &tuned.winners[..] else { panic!("{} winners", tuned.winners.len()) };
    assert_eq!((ring.name.as_str(), ring.round_bytes), ("allreduce/ring", None));
    assert!(ring.bytes.start().abs_diff(200_000) < 4000, "{:?}", ring.bytes);
}

#[test]
fn the_baseline_gives_the_family_that_hccl_picks_at_each_size() {
    let cases = case(preset("950:4"));
    let sizes = &[1 << 10, 1 << 28];
    let samples = tuned(&TuningRequest { sizes, ..request(Kind::AllReduce, &cases) }).samples;
    let families = Vec::from_iter(samples.iter().map(|it| it.hccl.as_ref().unwrap().family));
    assert_eq!(families, ["mesh-oneshot", "mesh-chunk"]);
}

#[test]
fn a_negligible_gain_earns_no_entry() {
    assert_eq!(against_ring(|_, size| 101e-6 + 0.98e-9 * size).winners.len(), 1);
}

#[test]
fn a_round_size_is_kept_where_it_pays() {
    let pace =
        |entry: &BundleEntry| if entry.scope.round_bytes == Some(32 << 10) { 0.3 } else { 0.5 };
    let tuned = against_ring(|entry, size| 101e-6 + 1e-9 * pace(entry) * size);
    assert_eq!(tuned.winners.last().unwrap().round_bytes, Some(32 << 10));
}

#[test]
fn synthesis_wins_where_a_link_is_down_and_what_needs_it_is_left_out() {
    let mut cases = case(preset("950:5").down("0-1").unwrap());
    let whole = preset("950:5");
    let mesh =
        library::build("allgather/mesh", &library::BuildRequest::on(&whole), &Interrupt::default());
    cases[0]
        .user_algorithms
        .push(("mine".to_owned(), UserAlgorithm::Program(Arc::new(mesh.unwrap()))));
    let usual = request(Kind::AllGather, &cases);
    let request = TuningRequest { use_synthesis: true, sizes: &[1 << 28], ..usual };
    let first = tuned(&request);
    assert_eq!(first.winners[0].origin, CandidateOrigin::Synthesis(1 << 28));
    assert!(first.is_complete && first.samples[0].bound.unwrap() > 0.9 * first.samples[0].time);
    assert!(first.left_out.iter().any(|(name, cause)| name == "mine" && cause.contains("path")));
    assert_eq!(tuned(&request).winners[0].plan.plan(), first.winners[0].plan.plan());

    let hurried = tuned(&TuningRequest { budget: Some(Duration::ZERO), ..request });
    assert!(hurried.samples[0].time.is_finite());
}

#[test]
fn a_spent_budget_leaves_a_result_and_an_interrupt_none() {
    let cases = case(preset("950:2x2"));
    let request = TuningRequest { use_synthesis: true, ..request(Kind::AllReduce, &cases) };
    assert!(!tuned(&TuningRequest { budget: Some(Duration::ZERO), ..request }).is_complete);
    let interrupt = Interrupt::default();
    interrupt.raise();
    assert!(attempt(&request, &interrupt).is_err());
}
