//! Compiles a SymmetricProgram: once for each orbit where that is possible, and else unrolled.

use hcclang_ir::{Interrupt, SymmetricPlan, SymmetricProgram};

use crate::pipeline::{self, PlacementMode};
use crate::{CompileError, CompileOptions, engine};

/// The most operations that the compiler unrolls by itself. They take about 2 GiB.
const UNROLLED_OPERATIONS: u64 = 1 << 21;

pub fn run(
    program: &SymmetricProgram,
    options: &CompileOptions,
    placement: PlacementMode,
    interrupt: &Interrupt,
) -> Result<SymmetricPlan, CompileError> {
    let chunks = program.chunk_map()?;
    let is_plain = program.symmetry.axes().is_empty();
    let compiled = match engine::obstacle_to_symmetry(options).filter(|_| !is_plain) {
        Some(reason) => Err(CompileError::NeedsUnrolling(reason)),
        None => pipeline::run(&program.base, &chunks, options, placement, interrupt),
    };
    match compiled {
        Err(CompileError::NeedsUnrolling(_))
            if program.unrolled_operations() <= UNROLLED_OPERATIONS =>
        {
            let unrolled = program.unroll(interrupt)?;
            pipeline::run_plain(&unrolled, options, placement, interrupt).map(SymmetricPlan::from)
        }
        compiled => compiled,
    }
}
