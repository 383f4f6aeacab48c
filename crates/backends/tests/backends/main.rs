//! Code generation, through the crate's public interface. `tests/test_generate.py` runs the
//! generated operators on numbers.

mod forms;
#[path = "../../../compile/tests/compile/random.rs"]
#[allow(dead_code, reason = "the compiler's tests use the rest")]
mod random;
mod sizes;
#[path = "../../../check/tests/proofs/symmetric/build.rs"]
#[allow(dead_code, reason = "the checker's tests use the rest")]
mod symmetric_plans;

use hcclang_algorithms as algorithms;
use hcclang_backends::{Error, Frame, Project, Request, backend};
use hcclang_check::{Proved, ProvedForm};
use hcclang_ir::{Interrupt, Program, Scope, Target};
use hcclang_transform::compile_and_prove;

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("HCCLANG_SOAK").map_or(1, |factor| factor.parse().unwrap())
}

fn proved(program: &Program, target: Target) -> Proved {
    compile_and_prove(program, target, None, &Interrupt::default()).unwrap()
}

fn library(name: &str, ranks: u32, root: u32) -> Proved {
    let request = algorithms::BuildRequest { root, ..algorithms::BuildRequest::new(ranks) };
    proved(&algorithms::build(name, &request, &Interrupt::default()).unwrap(), Target::AICPU)
}

fn random_program(seed: u64) -> Program {
    let mut writer = random::Writer::new(seed, 2..6, &[1, 2, 6, 11]);
    writer.wander((seed % 40) as usize);
    writer.finish();
    writer.program
}

fn generate(
    plans: &[(impl Into<ProvedForm> + Clone, Scope)],
    in_place: bool,
) -> Result<Project, Error> {
    let request = Request {
        plans: &Vec::from_iter(plans.iter().cloned().map(|(proved, scope)| (proved.into(), scope))),
        symbol: None,
        in_place,
        accumulate: Default::default(),
        frame: Frame::Project,
        cann: None,
    };
    hcclang_backends::generate(
        backend(Target::AICPU.engine).unwrap(),
        &request,
        &Interrupt::default(),
    )
}
