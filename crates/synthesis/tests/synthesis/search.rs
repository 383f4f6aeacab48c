//! Seeds, threads, budgets, interrupts and errors.

use std::num::NonZeroUsize;
use std::time::Duration;

use hcclang_ir::{CollectiveKind as Kind, Interrupt};
use hcclang_synthesis::{
    StopReason, SynthesisError, SynthesisProgress, SynthesisRequest, synthesize,
};

use crate::{KINDS, cluster, found, from_file};

fn error_message(request: &SynthesisRequest) -> String {
    synthesize(request, &|_| {}, &Interrupt::default()).unwrap_err().to_string()
}

#[test]
fn a_seed_gives_one_plan_on_any_number_of_threads() {
    let topology = cluster("950:3+2 0-1");
    for kind in [Kind::AllGather, Kind::All2All] {
        let on = |threads| {
            let threads = NonZeroUsize::new(threads);
            found(&SynthesisRequest {
                threads,
                seed: 7,
                ..SynthesisRequest::new(kind, &topology, 4 << 20)
            })
        };
        let (one, many) = (on(1), on(5));
        assert!(one.plan.plan().name.ends_with("synthesized"));
        assert!(one.plan.plan() == many.plan.plan());
        assert_eq!((one.candidates, one.stop_reason), (many.candidates, StopReason::Complete));
    }
}

#[test]
fn no_budget_at_all_still_gives_an_algorithm() {
    // No library algorithm can run on the second cluster.
    for spec in ["950:2x4", "950:4 0-1,0-2,1-3", "950:9x8"] {
        let topology = cluster(spec);
        for kind in KINDS {
            let request = SynthesisRequest::new(kind, &topology, 1 << 20);
            let result = found(&SynthesisRequest { budget: Some(Duration::ZERO), ..request });
            assert_eq!(result.stop_reason, StopReason::Budget);
        }
    }
}

#[test]
fn an_interrupt_keeps_the_best_so_far() {
    let (topology, interrupt) = (cluster("950:4x8 0-1"), Interrupt::default());
    let request = SynthesisRequest::new(Kind::AllReduce, &topology, 1 << 30);
    let watch = |progress: SynthesisProgress| progress.best.map_or((), |_| interrupt.raise());
    let result = synthesize(&request, &watch, &interrupt).unwrap();
    assert_eq!(result.stop_reason, StopReason::Interrupted);
    let at_once = synthesize(&request, &watch, &interrupt).unwrap_err();
    assert_eq!(at_once.to_string(), "interrupted");
}

#[test]
fn a_cut_names_the_unreachable_ranks() {
    let topology = cluster("950:8+2 8@1,9@1");
    for kind in KINDS {
        let error =
            synthesize(&SynthesisRequest::new(kind, &topology, 0), &|_| {}, &Interrupt::default());
        let Err(SynthesisError::Unreachable { ranks, one_way: false, .. }) = error else {
            panic!()
        };
        assert_eq!(ranks, [8, 9]);
    }
    let one_way = from_file(
        r#"{"format": "hcclang-cluster", "version": 1, "chip": "950", "ranks": 3,
            "links": [{"from": 0, "to": 1}, {"from": 1, "to": 2, "one_way": true}]}"#,
    );
    assert_eq!(
        error_message(&SynthesisRequest::new(Kind::Broadcast, &one_way, 64)),
        "cluster.json is cut in two: only one-way links join rank 2 to the others, and a transfer \
         needs a way back for its flags"
    );
}

#[test]
fn other_errors_name_their_cause() {
    let (small, huge) = (cluster("950:4"), cluster("950:257x8"));
    let request = SynthesisRequest::new(Kind::Reduce, &small, 64);
    assert!(
        error_message(&SynthesisRequest { kind: Kind::SendRecv, ..request })
            .starts_with("sendrecv cannot")
    );
    assert!(
        error_message(&SynthesisRequest { root: 4, ..request })
            .starts_with("root 4 is out of range")
    );
    assert!(
        error_message(&SynthesisRequest { topology: &huge, kind: Kind::AllGatherV, ..request })
            .ends_with("the synthesis of allgatherv is 2048")
    );
}
