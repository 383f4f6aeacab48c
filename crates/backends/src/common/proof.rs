//! Proofs of the Plans that a back end derives.

use hcclang_check::{CheckError, ProofReport, Proved, ProvedSymmetric, check_symmetric};
use hcclang_ir::{Counts, Engine, Interrupt, Plan, Program, SymmetricPlan, Target};
use hcclang_transform::placement::to_out_of_place;
use hcclang_transform::{Initiators, ProofError, lift, prove};

use crate::error::{Error, refuse};

/// Whether a Plan is for this Target, serves every count, and needs no barrier between calls.
pub fn is_compiled_for(proved: &Proved, target: Target) -> bool {
    suits(proved.plan(), proved.report(), target)
}

/// The same, given a Plan's header and what its proof found.
pub fn suits(plan: &Plan, report: &ProofReport, target: Target) -> bool {
    plan.target == target && plan.counts == Counts::Any && report.warnings.is_empty()
}

/// The proof of a derived Plan, or `None` if it is wrong or needs a barrier between calls.
pub fn try_prove(plan: Plan, interrupt: &Interrupt) -> Result<Option<Proved>, Error> {
    match prove(plan.into(), None, interrupt) {
        Ok(proved) => Ok(Some(proved).filter(|proved| proved.report().warnings.is_empty())),
        Err(ProofError::Faults { .. }) => Ok(None),
        Err(ProofError::Interrupted(stop)) => Err(stop.into()),
        Err(error) => refuse(error.to_string()),
    }
}

/// The same for a symmetric Plan.
pub fn try_prove_symmetric(
    plan: SymmetricPlan,
    interrupt: &Interrupt,
) -> Result<Option<ProvedSymmetric>, Error> {
    match check_symmetric(plan.into(), interrupt) {
        Ok(proved) => Ok(Some(proved).filter(|proved| proved.report().warnings.is_empty())),
        Err(CheckError::Faults(_)) => Ok(None),
        Err(CheckError::Interrupted(stop)) => Err(stop.into()),
        Err(error) => refuse(error.to_string()),
    }
}

/// A Program with the Plan's transfers, for an engine that has no Plans in place.
///
/// A Plan in place that serves only some counts takes two turns: it can be moved out of place only
/// once it serves all.
pub fn program_out_of_place(
    proved: &Proved,
    engine: Engine,
    interrupt: &Interrupt,
) -> Result<Program, Error> {
    let (plan, mut source) = (proved.plan(), proved.clone());
    if plan.counts == Counts::Any
        && let Some(converted) = to_out_of_place(plan)
    {
        // The copies that the conversion adds do not keep the engine's rules.
        let target = Target { banked: plan.target.banked, ..Target::GENERIC };
        match try_prove(Plan { target, ..converted }, interrupt)? {
            Some(converted) => source = converted,
            None if plan.target.engine == engine && proved.report().warnings.is_empty() => {
                return Err(no_form_out_of_place(plan));
            }
            None => {}
        }
    }
    Ok(lift(source.plan(), initiators(plan.target), interrupt)?)
}

/// Where peers cannot address user buffers, the compiler has chosen who performs each transfer, and
/// may choose again.
pub fn initiators(target: Target) -> Initiators {
    if target.shares_user_buffers { Initiators::Keep } else { Initiators::Forget }
}

pub fn no_form_out_of_place(plan: &Plan) -> Error {
    Error::Refused(format!("{:?} has no form out of place", plan.name))
}
