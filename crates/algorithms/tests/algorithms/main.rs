//! Tests the library through its public interface.

mod a2_a3;
mod costs;
mod names;
mod patterns;
mod proofs;
mod selector;
mod symmetric;

use std::sync::Arc;

use hcclang_algorithms::{BuildRequest, build};
use hcclang_check::{Proved, check};
use hcclang_compile::compile;
use hcclang_ir::{Counts, Interrupt, Program, Target};
use hcclang_topology::Topology;

fn preset(spec: &str) -> Topology {
    Topology::preset(spec).unwrap()
}

fn built(name: &str, request: &BuildRequest) -> Program {
    build(name, request, &Interrupt::default()).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// Compiles a Program to a Plan that serves every count, and proves it.
fn prove(program: &Program, target: Target) -> Proved {
    let interrupt = Interrupt::default();
    let plan = compile(program, target, &interrupt).unwrap();
    let what = format!("{}, {}, for {}", program.name(), program.collective(), target.name);
    assert_eq!(plan.counts, Counts::Any, "{what}");
    check(Arc::new(plan), &interrupt).unwrap_or_else(|error| panic!("{what}: {error}"))
}
