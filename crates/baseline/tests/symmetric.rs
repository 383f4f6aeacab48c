//! Holds the tasks of the representatives to the model that writes down every rank's.

use hcclang_baseline::{HcclCall, model, model_symmetric};
use hcclang_ir::CollectiveKind::{All2All, AllGather, AllReduce, Broadcast, ReduceScatter};
use hcclang_ir::{
    Action, CallSizes, Collective, CollectiveKind, DataType, ExpansionMode, Interrupt, Operator,
    Plan, Rank, SymmetricPlan,
};
use hcclang_simulate::{count_of_size, time_of};
use hcclang_topology::Topology;

/// Both models of a call, and the seconds that a Plan takes for it.
fn both(
    (kind, in_place): (CollectiveKind, bool),
    topology: &Topology,
    bytes: u64,
) -> (Plan, SymmetricPlan, impl Fn(&Plan) -> f64) {
    let collective = Collective::new(kind, topology.ranks(), 0, in_place).unwrap();
    let sizes = CallSizes::uniform(&collective, count_of_size(&collective, bytes, 4), 4);
    let (dtype, op, mode) = (DataType::Fp32, Operator::Sum, ExpansionMode::Aicpu);
    let call = HcclCall { collective: &collective, sizes: &sizes, dtype, op, topology, mode };
    let never = Interrupt::default();
    let (full, symmetric) =
        (model(&call, &never).unwrap(), model_symmetric(&call, &never).unwrap());
    assert_eq!((full.algorithm, full.engine), (symmetric.algorithm, symmetric.engine));
    (full.plan, symmetric.plan, move |plan| time_of(plan, &sizes, topology, &never).unwrap().0)
}

/// The kind of a step, its peer and its layer.
type StepOutline = (u8, Option<Rank>, Option<u8>);

/// Each step of a rank, without its addresses and its size: its kind, its peer and its layer.
fn outline(plan: &Plan, rank: Rank) -> Vec<Vec<StepOutline>> {
    let step = |step: &hcclang_ir::Step| match &step.action {
        Action::Transfer(it) => (it.sources.len() as u8 + 2, step.peer(rank), it.layer),
        other => (matches!(other, Action::Wait(_)).into(), step.peer(rank), None),
    };
    plan.ranks[rank as usize].queues.iter().map(|it| it.iter().map(step).collect()).collect()
}

#[test]
fn the_representatives_tasks_are_every_ranks() {
    let pods = Topology::read("pods", include_str!("recorded/pods-2x3x3.json"), None);
    let presets = ["950:4x4", "950:3x8", "950:7x1", "950:4+8"].map(Topology::preset);
    for topology in presets.into_iter().chain([pods]).map(Result::unwrap) {
        let name = topology.name();
        for kind in [AllReduce, AllGather, ReduceScatter, All2All] {
            for bytes in [3_000_004, 100_000_036, 5 << 30] {
                let (full, symmetric, time) = both((kind, false), &topology, bytes);
                let what = format!("{} on {name}, {bytes} bytes", full.name);
                assert!(symmetric.symmetry.order() > 1, "{what}");
                let unrolled = symmetric.unroll(&Interrupt::default()).unwrap();
                for rank in 0..topology.ranks() {
                    assert_eq!(outline(&unrolled, rank), outline(&full, rank), "{what}");
                }
                let ratio = time(&unrolled) / time(&full);
                assert!((ratio - 1.0).abs() < 0.002, "{what}: {ratio}");
            }
        }
    }
}

#[test]
fn calls_in_place_take_the_same_time() {
    let topology = Topology::preset("950:4x4").unwrap();
    for kind in [AllReduce, AllGather, ReduceScatter] {
        for bytes in [1 << 20, 1 << 28] {
            let (full, symmetric, time) = both((kind, true), &topology, bytes);
            let ratio = time(&symmetric.unroll(&Interrupt::default()).unwrap()) / time(&full);
            assert!((ratio - 1.0).abs() < 0.01, "{} at {bytes} bytes: {ratio}", full.name);
        }
    }
}

#[test]
fn ranks_that_differ_are_all_written_down() {
    let topology = Topology::preset("950:4x4").unwrap();
    for (kind, bytes) in [(AllReduce, 60), (Broadcast, 1 << 20)] {
        let (full, symmetric, _) = both((kind, true), &topology, bytes);
        assert_eq!(symmetric, full.into());
    }
}
