//! Compiles a Program, and proves the Plan on its cluster.

use std::sync::Arc;

use hcclang_check::{CheckError, Proved, check, check_cluster};
use hcclang_compile::{CompileError, compile_for};
use hcclang_ir::{Fault, Interrupt, Interrupted, Plan, Program, Target};
use hcclang_topology::Topology;

/// Why there is no proved Plan.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ProofError {
    /// The Plan is wrong, or the cluster cannot run it.
    #[error("{}", CheckError::Faults(faults.clone()))]
    Faults {
        /// The Plan that the faults point into.
        plan: Arc<Plan>,
        /// At least one. The first gives the verdict.
        faults: Vec<Fault>,
        /// Whether the Plan is right in itself, and only does not suit the cluster.
        on_cluster: bool,
    },
    /// The Program is past the compiler's limits, or lacks the symmetry that it claims.
    #[error(transparent)]
    Program(CompileError),
    /// The Plan is past the checker's limits.
    #[error("{}", CheckError::TooLarge)]
    PlanTooLarge,
    /// The caller gave up.
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

impl From<CompileError> for ProofError {
    fn from(error: CompileError) -> Self {
        match error {
            CompileError::Interrupted(stop) => stop.into(),
            refusal => Self::Program(refusal),
        }
    }
}

/// Compiles a Program for a Target and a cluster, and [proves](prove) the Plan on that cluster.
pub fn compile_and_prove(
    program: &Program,
    target: Target,
    topology: Option<&Topology>,
    interrupt: &Interrupt,
) -> Result<Proved, ProofError> {
    prove(compile_for(program, target, topology, interrupt)?.into(), topology, interrupt)
}

/// Proves a Plan. Given a cluster, which must have as many ranks, it also proves that the cluster
/// has the Plan's paths and that the Plan keeps the rules of its links.
pub fn prove(
    plan: Arc<Plan>,
    topology: Option<&Topology>,
    interrupt: &Interrupt,
) -> Result<Proved, ProofError> {
    let (faults, on_cluster) = match (check(Arc::clone(&plan), interrupt), topology) {
        (Ok(proved), None) => return Ok(proved),
        (Ok(proved), Some(topology)) => match check_cluster(&proved, topology, interrupt)? {
            faults if faults.is_empty() => return Ok(proved),
            faults => (faults, true),
        },
        (Err(CheckError::Faults(faults)), _) => (faults, false),
        (Err(CheckError::TooLarge), _) => return Err(ProofError::PlanTooLarge),
        (Err(CheckError::Interrupted(stop)), _) => return Err(stop.into()),
    };
    Err(ProofError::Faults { plan, faults, on_cluster })
}
