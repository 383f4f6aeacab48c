//! The model of HCCL's kernels for the vector cores.

use std::collections::BTreeSet;
use std::sync::Arc;

use hcclang_baseline::{HcclCall, ModelError, ModelledCall, model};
use hcclang_ir::{
    CallSizes, Collective, CollectiveKind as Kind, DataType, Engine, ExpansionMode, Interrupt,
    Operator,
};
use hcclang_topology::Topology;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

fn modelled(
    collective: &Collective,
    sizes: &CallSizes,
    topology: &Topology,
    op: Operator,
) -> Result<ModelledCall, ModelError> {
    let (dtype, mode) = (DataType::Fp32, ExpansionMode::Aiv);
    model(&HcclCall { collective, sizes, dtype, op, topology, mode }, &Interrupt::default())
}

/// The kernel for a sum with so many bytes in a block, if HCCL launches one.
fn kernel(cluster: &str, kind: Kind, bytes: u64) -> Option<ModelledCall> {
    let topology = Topology::preset(cluster).unwrap();
    let collective = Collective::new(kind, topology.ranks(), 0, false).unwrap();
    let sizes = CallSizes::uniform(&collective, bytes / 4, 4);
    modelled(&collective, &sizes, &topology, Operator::Sum)
        .ok()
        .filter(|it| it.engine == Engine::Aiv)
}

#[test]
fn every_kernel_computes_its_collective_without_a_race() {
    use Kind::*;
    let kinds = [
        AllReduce,
        AllGather,
        ReduceScatter,
        All2All,
        Broadcast,
        Reduce,
        Scatter,
        AllGatherV,
        ReduceScatterV,
        All2AllV,
    ];
    let mut algorithms = BTreeSet::new();
    for cluster in ["a2:2", "a2:5", "a3:4", "a3:2x3", "950:2", "950:3+2", "950:4x8"] {
        let topology = Topology::preset(cluster).unwrap();
        for (kind, in_place) in kinds.into_iter().flat_map(|kind| [(kind, false), (kind, true)]) {
            let Ok(collective) = Collective::new(kind, topology.ranks(), 1, in_place) else {
                continue;
            };
            // In place, HCCL's kernel for large calls writes its output while it still stages its input.
            if (kind, in_place) == (ReduceScatter, true) && topology.chip().is_950() {
                continue;
            }
            let counts = [3, 10_001, 100_003, 600_001, 5_000_001];
            for count in counts.into_iter().step_by(if topology.ranks() > 8 { 3 } else { 1 }) {
                let mut sizes = CallSizes::uniform(&collective, count, 4);
                // A V variant gets uneven blocks, and an empty one.
                (0..)
                    .zip(&mut sizes.lengths)
                    .skip(1)
                    .for_each(|(nth, it)| *it = *it * (nth % 3) / 2);
                let found = modelled(&collective, &sizes, &topology, Operator::Sum);
                let Some(found) = found.ok().filter(|it| it.engine == Engine::Aiv) else {
                    continue;
                };
                let proof = hcclang_check::check(Arc::new(found.plan), &Interrupt::default());
                assert!(proof.is_ok(), "{collective} of {count} on {cluster}: {:?}", proof.err());
                algorithms.insert(found.algorithm);
            }
        }
    }
    assert_eq!(algorithms.len(), 26, "{algorithms:?}");
}

/// msModeling's times of an A3 jump between these sizes, where the AICPU takes over.
#[test]
fn the_a3_leaves_the_vector_cores_where_its_measured_times_jump() {
    for (cluster, kind, last, first) in [
        ("a3:2", Kind::AllGather, 512 * KIB, 768 * KIB),
        ("a3:8", Kind::AllGather, 512 * KIB, 595_968),
        ("a3:2x16", Kind::AllGather, 32 * KIB, 64 * KIB),
        ("a3:4", Kind::ReduceScatter, MIB, 1_863_680),
        ("a3:16", Kind::ReduceScatter, MIB, 1_320_960),
        ("a3:2x16", Kind::ReduceScatter, 128 * KIB, 256 * KIB),
        ("a3:2", Kind::AllReduce, 2 * MIB, 3584 * KIB),
        ("a3:4", Kind::AllReduce, 4 * MIB, 8 * MIB),
        ("a3:8", Kind::AllReduce, 8 * MIB, 16 * MIB),
        ("a3:16", Kind::AllReduce, 16 * MIB, 22_435_840),
        ("a3:2x16", Kind::AllReduce, 4 * MIB, 8 * MIB),
    ] {
        let served = [last, first].map(|bytes| kernel(cluster, kind, bytes).is_some());
        assert_eq!(served, [true, false], "{kind} on {cluster}");
    }
}

#[test]
fn a_launch_has_the_blocks_that_hccl_gives_it() {
    for (cluster, kind, bytes, blocks) in [
        ("a2:8", Kind::AllReduce, KIB, 8),
        ("a2:8", Kind::AllReduce, 16 * MIB, 16),
        ("a2:8", Kind::AllGather, MIB, 9),
        ("a3:16", Kind::All2AllV, KIB, 48),
        ("950:8", Kind::AllReduce, KIB, 9),
        ("950:8", Kind::AllReduce, 128 * KIB, 54),
        ("950:8", Kind::ReduceScatter, KIB, 16),
    ] {
        let queues = kernel(cluster, kind, bytes).unwrap().plan.ranks[0].queues.len();
        assert_eq!(queues - 1, blocks, "{kind} of {bytes} on {cluster}");
    }
}

#[test]
fn the_950_falls_back_to_the_aicpu_and_a_product_has_no_kernel() {
    let topology = Topology::preset("950:8").unwrap();
    let collective = Collective::new(Kind::AllGather, 8, 0, false).unwrap();
    let engines = [8 * MIB - 4, 8 * MIB].map(|bytes| {
        let sizes = CallSizes::uniform(&collective, bytes / 4, 4);
        modelled(&collective, &sizes, &topology, Operator::Sum).unwrap().engine
    });
    assert_eq!(engines, [Engine::Aiv, Engine::Aicpu]);
    let collective = Collective::new(Kind::AllReduce, 8, 0, false).unwrap();
    let sizes = CallSizes::uniform(&collective, 256, 4);
    assert!(modelled(&collective, &sizes, &topology, Operator::Prod).is_err());
}
