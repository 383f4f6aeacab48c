//! The library's algorithms as symmetric Plans. The benchmark shares this file.

use hcclang_algorithms::{Blueprint, BuildRequest};
use hcclang_compile::{CompileOptions, compile_symmetric};
use hcclang_ir::{Interrupt, SymmetricPlan, Target};
use hcclang_topology::Topology;

pub fn symmetric(name: &str, topology: &Topology, target: Target) -> SymmetricPlan {
    let interrupt = Interrupt::default();
    let request = BuildRequest { bytes: Some(1 << 30), ..BuildRequest::on(topology) };
    let blueprint = Blueprint::new(name, &request).unwrap().symmetric().unwrap();
    let options = CompileOptions { target, topology: Some(topology), dump: None };
    compile_symmetric(&blueprint.program(&interrupt).unwrap(), &options, &interrupt).unwrap()
}
