//! Predicted times and bounds, against closed forms, brute force and SimGrid.

mod bounds;
mod contest;
mod cores;
mod estimates;
mod fabrics;
mod flows;
mod library;
mod programs;
#[expect(dead_code, reason = "the compiler's tests use more of it")]
#[path = "../../../../compile/tests/compile/random_symmetric.rs"]
mod random_symmetric;
mod runs;
mod simgrid;
mod steps;
mod submissions;
mod symmetric;
mod trains;
mod workloads;

use hcclang_topology::Topology;

/// The GB/s at which the Clos of a 950 delivers to a rank.
const DELIVERED: f64 = 0.91 * 196.0;

fn preset(spec: &str) -> Topology {
    Topology::preset(spec).unwrap()
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found - expected).abs() <= 1e-8 * expected.abs(), "{found:e} is not {expected:e}");
}
