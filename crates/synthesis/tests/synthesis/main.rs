//! Tests synthesis through its public interface.

mod dies;
mod grids;
mod pairs;
mod random;
mod search;
mod targets;

use std::sync::Arc;

use hcclang_check::{check, check_cluster};
use hcclang_ir::{CallSizes, CollectiveKind as Kind, Counts, Interrupt};
use hcclang_simulate::{count_for, predict};
use hcclang_synthesis::{SynthesisRequest, SynthesisResult, synthesize};
use hcclang_topology::Topology;

const KINDS: [Kind; 8] = [
    Kind::AllReduce,
    Kind::AllGather,
    Kind::ReduceScatter,
    Kind::All2All,
    Kind::Scatter,
    Kind::Gather,
    Kind::Broadcast,
    Kind::Reduce,
];

fn soak() -> u64 {
    std::env::var("HCCLANG_SOAK").ok().and_then(|times| times.parse().ok()).unwrap_or(1)
}

/// A preset, then any links that are down: `a2:8+4 8-9`.
fn cluster(spec: &str) -> Topology {
    let mut words = spec.split(' ');
    let preset = Topology::preset(words.next().unwrap()).unwrap();
    words.fold(preset, |topology, link| topology.down(link).unwrap())
}

fn from_file(json: &str) -> Topology {
    Topology::read("cluster.json", json, None).unwrap()
}

/// Searches, then proves and times the result again.
fn found(request: &SynthesisRequest) -> SynthesisResult {
    let (interrupt, topology) = (Interrupt::default(), request.topology);
    let SynthesisRequest { kind, bytes, root, in_place, target, seed, .. } = *request;
    let what = format!(
        "{kind} of {bytes} on {}, root {root}, in place {in_place}, {}, seed {seed}",
        topology.name(),
        target.name
    );
    let result =
        synthesize(request, &|_| {}, &interrupt).unwrap_or_else(|error| panic!("{what}: {error}"));
    let plan = result.plan.plan();
    let collective = &plan.collective;
    assert_eq!((collective.kind(), collective.in_place()), (kind, in_place), "{what}");
    assert_eq!(collective.root(), kind.is_rooted().then_some(root), "{what}");
    assert_eq!((&plan.counts, plan.target), (&Counts::Any, target), "{what}");
    let proved = check(Arc::new(plan.clone()), &interrupt).unwrap();
    assert_eq!(check_cluster(&proved, topology, &interrupt).unwrap(), [], "{what}");
    let element = request.dtype.bytes() as u64;
    let call = CallSizes::uniform(collective, count_for(plan, bytes, element), element);
    let prediction = predict(plan, &call, topology, false, &interrupt).unwrap();
    assert_eq!(prediction.time, result.prediction.time, "{what}");
    assert!(prediction.time >= prediction.bound.time, "{what}");
    result
}

fn share_of_bound(result: &SynthesisResult) -> f64 {
    result.prediction.bound.time / result.prediction.time
}
