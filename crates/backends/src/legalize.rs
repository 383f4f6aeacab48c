//! Turns a Plan or a Program into a Plan that an operator can run.

use std::sync::Arc;

use hcclang_check::Proved;
use hcclang_compile::compile_for;
use hcclang_ir::{Counts, Interrupt, Plan, Program, Target};
use hcclang_topology::Topology;
use hcclang_transform::placement::to_out_of_place;
use hcclang_transform::{Initiators, compile_and_prove, lift, prove};

use crate::backend::Backend;
use crate::common::proof::{initiators, is_compiled_for};
use crate::error::{Error, refuse};

/// A Plan is compiled once for every count, and one that is in place once more for separate buffers.
const MAX_COMPILATIONS: usize = 2;

/// `None` if an operator can run the Plan as it is, on that cluster. Otherwise the Plan compiled
/// anew and proved, on the cluster too. The cluster must have as many ranks as the Plan.
///
/// This is for a saved Plan. For a Program, [`compile_legal`] does less work.
pub fn legalize(
    backend: &dyn Backend,
    proved: &Proved,
    topology: Option<&Topology>,
    interrupt: &Interrupt,
) -> Result<Option<Proved>, Error> {
    let program = backend.legalize(proved, topology, interrupt)?;
    program.map(|program| recompile(backend, program, topology, interrupt)).transpose()
}

/// Like [`legalize`], for a Plan that has been proved on this cluster. It does not repeat that check.
pub fn legalize_compiled(
    backend: &dyn Backend,
    proved: &Proved,
    topology: Option<&Topology>,
    interrupt: &Interrupt,
) -> Result<Option<Proved>, Error> {
    let program = backend.legalize(proved, None, interrupt)?;
    program.map(|program| recompile(backend, program, topology, interrupt)).transpose()
}

/// Compiles a Program to a legal Plan that is proved on the cluster. Use this for each root of a
/// Program, in place of a compilation, a proof and [`legalize_compiled`].
///
/// It gives the same Plan as those, and the same faults for a wrong Program. But where the engine
/// ships a Program in place as a Plan out of place, it proves only that last Plan, and not the two
/// that lead to it.
pub fn compile_legal(
    backend: &dyn Backend,
    program: &Arc<Program>,
    topology: Option<&Topology>,
    interrupt: &Interrupt,
) -> Result<Proved, Error> {
    let failed = |error| Error::of_proof(error, program);
    let plan = compile_for(program, backend.target(), topology, interrupt);
    let plan = plan.map_err(|error| failed(error.into()))?;
    if let Some(legal) = legalize_unproved(backend, &plan, topology, interrupt) {
        return Ok(legal);
    }
    let proved = prove(plan.into(), topology, interrupt).map_err(failed)?;
    Ok(legalize_compiled(backend, &proved, topology, interrupt)?.unwrap_or(proved))
}

/// The legal form of a compiled Plan in place, on an engine that has no such Plans. On any failure
/// it gives `None`, so that the caller proves each step and blames the first Plan that is wrong.
fn legalize_unproved(
    backend: &dyn Backend,
    plan: &Plan,
    topology: Option<&Topology>,
    interrupt: &Interrupt,
) -> Option<Proved> {
    if backend.keeps_plans_in_place() || plan.counts != Counts::Any {
        return None;
    }
    let program = lift(&to_out_of_place(plan)?, initiators(plan.target), interrupt).ok()?;
    recompile(backend, program, topology, interrupt).ok()
}

fn recompile(
    backend: &dyn Backend,
    program: Program,
    topology: Option<&Topology>,
    interrupt: &Interrupt,
) -> Result<Proved, Error> {
    let mut program = Arc::new(program);
    for _ in 0..MAX_COMPILATIONS {
        let proved = compile_and_prove(&program, backend.target(), topology, interrupt)
            .map_err(|error| Error::of_proof(error, &program))?;
        match backend.legalize(&proved, None, interrupt)? {
            Some(next) => program = Arc::new(next),
            None => return Ok(proved),
        }
    }
    refuse(format!("{:?} has no form that target {} can run", program.name(), backend.target()))
}

/// A Program with the transfers of a saved Plan, unless the Plan can go as it is into a Bundle for
/// this Target and cluster. The Program is in place if the Plan is.
///
/// `backend` is that of the Target's engine, if it has one. It then decides, so that `generate` does
/// not compile a winner anew after it was timed.
pub fn program_for_bundle(
    backend: Option<&dyn Backend>,
    proved: &Proved,
    target: Target,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Option<Program>, Error> {
    let plan = proved.plan();
    if let Some(backend) = backend
        && (backend.keeps_plans_in_place() || !plan.collective.in_place())
    {
        return backend.legalize(proved, Some(topology), interrupt);
    }
    if is_compiled_for(proved, target) {
        return Ok(None);
    }
    Ok(Some(lift(plan, Initiators::Forget, interrupt)?))
}
