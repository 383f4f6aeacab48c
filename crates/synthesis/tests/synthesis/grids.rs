//! Regular clusters: staged designs on a few servers, and symmetric pipelines on many.

use std::sync::Arc;
use std::time::Duration;

use hcclang_check::{check, check_cluster};
use hcclang_ir::{CallSizes, CollectiveKind as Kind, Interrupt, Target};
use hcclang_simulate::{count_for, predict};
use hcclang_synthesis::{
    Excess, StopReason, SynthesisError, SynthesisRequest, SynthesisResult, synthesize,
};
use hcclang_topology::Topology;

use crate::{cluster, found, share_of_bound};

const LARGE: u64 = 16 << 30;

fn searched(request: &SynthesisRequest) -> Result<SynthesisResult, SynthesisError> {
    synthesize(
        &SynthesisRequest { use_whole_library: false, ..*request },
        &|_| {},
        &Interrupt::default(),
    )
}

fn large(kind: Kind, topology: &Topology, target: Target) -> SynthesisRequest<'_> {
    SynthesisRequest { target, ..SynthesisRequest::new(kind, topology, LARGE) }
}

/// Proves and times the Plan of every rank, which shares no code with the symmetric proof.
fn assert_holds_unrolled(request: &SynthesisRequest, result: &SynthesisResult) {
    let (interrupt, topology) = (&Interrupt::default(), request.topology);
    let plan = Arc::new(result.plan.symmetric().unwrap().unroll(interrupt).unwrap());
    let proved = check(Arc::clone(&plan), interrupt).unwrap();
    assert_eq!(check_cluster(&proved, topology, interrupt).unwrap(), []);
    assert_eq!(plan.collective.in_place(), request.in_place);
    let call = CallSizes::uniform(&plan.collective, count_for(&plan, request.bytes, 4), 4);
    let time = predict(&plan, &call, topology, false, interrupt).unwrap().time;
    assert!((time / result.prediction.time - 1.0).abs() < 0.01, "{}", plan.name);
}

#[test]
fn a_pipeline_is_right_for_every_rank() {
    for (spec, kind, target, in_place) in [
        ("950:33x8", Kind::AllGather, Target::AICPU, true),
        ("950:33x8", Kind::ReduceScatter, Target::GENERIC, true),
        ("a2:33x8", Kind::ReduceScatter, Target::AICPU, false),
        ("a3:3x6x16", Kind::AllGather, Target::GENERIC, false),
        ("950:33x8", Kind::AllReduce, Target::GENERIC, true),
        ("950:33x8", Kind::AllReduce, Target::AICPU, true),
    ] {
        let topology = cluster(spec);
        let request =
            SynthesisRequest { in_place, bytes: 264 << 20, ..large(kind, &topology, target) };
        let result = searched(&request).unwrap();
        assert!(
            result.plan.plan().name.ends_with("/teams"),
            "{kind} on {spec}: {}",
            result.description
        );
        assert_holds_unrolled(&request, &result);
    }
}

#[test]
fn a_pipeline_keeps_the_mesh_and_the_clos_busy() {
    let topology = cluster("950:128x8");
    for kind in [Kind::AllGather, Kind::ReduceScatter] {
        let result = searched(&large(kind, &topology, Target::AICPU)).unwrap();
        assert!(share_of_bound(&result) > 0.9, "{kind}: {}", share_of_bound(&result));
        // The mesh has 343 of a rank's 521 GB/s.
        assert!((0.63..0.69).contains(&result.layers[0].1), "{:?}", result.layers);
    }
}

#[test]
fn a_pipeline_leaves_out_a_ring_with_a_slow_or_failed_link() {
    let healthy = cluster("950:130x8");
    for topology in [healthy.slow("77@1=10%").unwrap(), healthy.down("77@1").unwrap()] {
        let result = searched(&large(Kind::AllGather, &topology, Target::GENERIC)).unwrap();
        assert!(share_of_bound(&result) > 0.85, "{}", share_of_bound(&result));
    }
}

#[test]
fn stages_bring_the_ccu_near_the_bound() {
    let topology = cluster("950:3x8");
    let request = SynthesisRequest::new(Kind::ReduceScatter, &topology, 512 << 20);
    let result = found(&SynthesisRequest { target: Target::CCU, ..request });
    assert!(share_of_bound(&result) > 0.93, "{}", result.description);
}

#[test]
fn no_budget_at_all_gives_an_algorithm_for_many_ranks() {
    let topology = cluster("950:512x8");
    for kind in crate::KINDS {
        let request = SynthesisRequest::new(kind, &topology, 1 << 20);
        let result = searched(&SynthesisRequest { budget: Some(Duration::ZERO), ..request });
        assert_eq!(result.unwrap().stop_reason, StopReason::Budget, "{kind}");
    }
}

/// The CCU's Plans list every rank, so an AllGather has at least 4,096 x 4,095 transfers.
#[test]
fn what_cannot_fit_is_refused_with_an_estimate() {
    let topology = cluster("950:512x8");
    let request = large(Kind::AllGather, &topology, Target::CCU);
    let hurried = searched(&SynthesisRequest { budget: Some(Duration::from_secs(1)), ..request });
    assert!(
        matches!(hurried, Err(SynthesisError::TooLarge(Excess::Time(it))) if it.as_secs() > 10)
    );
    let cramped = searched(&SynthesisRequest { max_operations: 1 << 20, ..request });
    assert!(matches!(cramped, Err(SynthesisError::TooLarge(Excess::Memory(16_773_120..)))));
}
