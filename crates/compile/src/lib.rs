//! Turns a Program into a Plan for a Target.
//!
//! [`Pass`] lists the passes, `pipeline.rs` runs them, and `engine/mod.rs` makes every decision
//! that depends on the engine. `docs/compiler.md` shows how to watch and test a pass.
//!
//! Every pass works on one rank of each orbit, as `orbits.rs` explains.
//!
//! The compiler never judges a Program: a wrong one gives a Plan that the checker refuses.

mod dependencies;
mod dump;
mod emit;
mod engine;
mod entry_barrier;
mod error;
mod flags;
mod frames;
mod graph;
mod lists;
mod merge;
mod options;
mod orbits;
mod order;
mod pipeline;
mod place;
mod queues;
mod rigid_slots;
mod schedule;
mod scratch;
mod staging;
mod symmetric;
mod sync;
mod task;
mod ungroup;
mod unused_flags;

use hcclang_ir::{Interrupt, Plan, Program, SymmetricPlan, SymmetricProgram, Target};
use hcclang_topology::Topology;

pub use engine::ccu::resources::{KernelResources, is_fold};
pub use engine::ccu::windows::{PeerWindow, PeerWindows};
pub use error::CompileError;
pub use options::{CompileOptions, Observer, Pass};
use pipeline::PlacementMode;

/// Compiles a Program. The same Program and options always give the same Plan.
///
/// The Plan serves every count, unless the Program leaves undefined or shifted data in a user
/// buffer. Such a Program is wrong, and is compiled [verbatim](compile_verbatim).
pub fn compile_with(
    program: &Program,
    options: &CompileOptions,
    interrupt: &Interrupt,
) -> Result<Plan, CompileError> {
    pipeline::run_plain(program, options, PlacementMode::AnyCount, interrupt)
}

/// [`compile_with`], given only a Target.
pub fn compile(
    program: &Program,
    target: Target,
    interrupt: &Interrupt,
) -> Result<Plan, CompileError> {
    compile_for(program, target, None, interrupt)
}

/// [`compile_with`], with no observer.
pub fn compile_for(
    program: &Program,
    target: Target,
    topology: Option<&Topology>,
    interrupt: &Interrupt,
) -> Result<Plan, CompileError> {
    compile_with(program, &CompileOptions { target, topology, dump: None }, interrupt)
}

/// Compiles every operation as it is written, so that a fault in the Plan points at one line and
/// at the user's own chunks. The Plan serves only multiples of its grain.
pub fn compile_verbatim(
    program: &Program,
    target: Target,
    interrupt: &Interrupt,
) -> Result<Plan, CompileError> {
    let options = CompileOptions { target, topology: None, dump: None };
    pipeline::run_plain(program, &options, PlacementMode::Verbatim, interrupt)
}

/// Compiles one rank of each orbit, at a cost that follows the operations of the Program's base.
///
/// The Plan may have fewer shifts than the Program. On the AICPU it keeps those that the cluster's
/// kinds of link allow. It has none for the CCU and the vector cores, or on one-way links: the
/// Program is then unrolled, unless it is [too large](CompileError::NeedsUnrolling).
pub fn compile_symmetric(
    program: &SymmetricProgram,
    options: &CompileOptions,
    interrupt: &Interrupt,
) -> Result<SymmetricPlan, CompileError> {
    symmetric::run(program, options, PlacementMode::AnyCount, interrupt)
}

/// [`compile_verbatim`], for one rank of each orbit.
pub fn compile_symmetric_verbatim(
    program: &SymmetricProgram,
    target: Target,
    interrupt: &Interrupt,
) -> Result<SymmetricPlan, CompileError> {
    let options = CompileOptions { target, topology: None, dump: None };
    symmetric::run(program, &options, PlacementMode::Verbatim, interrupt)
}
