//! Programs and Plans in either form: with every rank written down, or one of each orbit.

use std::sync::Arc;

use hcclang_algorithms::{AlgorithmError, Blueprint, BuildRequest, SymmetricBlueprint};
use hcclang_check::{CheckError, ProvedForm, check_symmetric, check_symmetric_cluster};
use hcclang_compile::{CompileOptions, compile_for, compile_symmetric};
use hcclang_ir::{Binding, CallSizes, Interrupt, Program, SymmetricPlan, SymmetricProgram, Target};
use hcclang_simulate::PlanRef;
use hcclang_topology::Topology;
use hcclang_transform::ProofError;

use crate::engine::keeps_symmetry;
use crate::evaluate::CandidateError;
use crate::grid;

/// Up to this many ranks, a Plan that is made for a user lists every rank.
pub const MAX_PLAIN_RANKS: u32 = 128;

/// Beside a symmetric Plan, a plain algorithm of the library is tried only if it has at most so many
/// operations.
const MAX_OPERATIONS_BESIDE_SYMMETRY: u64 = 1 << 19;

/// The families with the fewest steps, of which one most likely gives a first result soon.
const QUICK_FAMILIES: [&str; 5] = ["rhd", "sequence", "nhr", "tree", "pairwise"];

/// The time model runs so many steps in the time that one operation takes from build to proof: on a
/// uniform cluster, and on one where flows get out of step.
const STEPS_PER_OPERATION: [u64; 2] = [32, 8];

/// A Program in either form.
#[derive(Debug, Clone)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum AnyProgram {
    Plain(Program),
    Symmetric(SymmetricProgram),
}

/// A Plan that is not proved yet. Without axes, it is a plain one.
pub struct CompiledPlan(SymmetricPlan);

impl AnyProgram {
    /// The operations that are written down.
    pub fn base(&self) -> &Program {
        match self {
            Self::Plain(program) => program,
            Self::Symmetric(program) => &program.base,
        }
    }

    /// Compiles it for a cluster.
    pub fn compile(
        &self,
        target: Target,
        topology: &Topology,
        interrupt: &Interrupt,
    ) -> Result<CompiledPlan, CandidateError> {
        let options = CompileOptions { target, topology: Some(topology), dump: None };
        Ok(CompiledPlan(match self {
            Self::Plain(program) => compile_for(program, target, Some(topology), interrupt)?.into(),
            Self::Symmetric(program) => compile_symmetric(program, &options, interrupt)?,
        }))
    }
}

impl CompiledPlan {
    /// The Plan as the time model takes it.
    pub fn timed(&self) -> PlanRef<'_> {
        if self.0.symmetry.axes().is_empty() {
            PlanRef::Plain(&self.0.base)
        } else {
            PlanRef::Symmetric(&self.0)
        }
    }

    /// The transfers of all ranks.
    pub fn transfers(&self) -> usize {
        self.0.base.transfers().count() * self.0.symmetry.order() as usize
    }

    /// Proves it, and that the cluster can run it.
    pub fn prove(
        self,
        topology: &Topology,
        interrupt: &Interrupt,
    ) -> Result<ProvedForm, CandidateError> {
        let plain = match self.0 {
            plan if plan.symmetry.axes().is_empty() => plan.base,
            plan if plan.symmetry.ranks() <= MAX_PLAIN_RANKS => plan.unroll(interrupt)?,
            plan => {
                let proved =
                    check_symmetric(Arc::new(plan), interrupt).map_err(|error| match error {
                        CheckError::Faults(mut faults) => {
                            CandidateError::Unsuitable(faults.swap_remove(0).title)
                        }
                        other => other.into(),
                    })?;
                return match check_symmetric_cluster(&proved, topology, interrupt)?
                    .into_iter()
                    .next()
                {
                    Some(fault) => Err(CandidateError::Unsuitable(fault.title)),
                    None => Ok(ProvedForm::Symmetric(proved)),
                };
            }
        };
        match hcclang_transform::prove(Arc::new(plain), Some(topology), interrupt) {
            Err(ProofError::Faults { mut faults, .. }) => {
                Err(CandidateError::Unsuitable(faults.swap_remove(0).title))
            }
            proof => Ok(ProvedForm::Plain(proof?)),
        }
    }
}

/// A proved Plan as the time model takes it.
pub fn timed(proved: &ProvedForm) -> PlanRef<'_> {
    proved.symmetric().map_or(PlanRef::Plain(proved.plan()), PlanRef::Symmetric)
}

/// About how many operations take as long as timing one call. Where ranks differ on the cluster, all
/// of them are simulated.
pub fn timing_work(plan: PlanRef, call: &CallSizes, topology: &Topology) -> u64 {
    let is_uniform = grid::is_uniform(topology);
    let (binding, images) = match plan {
        PlanRef::Plain(plan) => (Binding::new(plan, call), 1),
        PlanRef::Symmetric(plan) => {
            let images = if is_uniform { 1 } else { plan.symmetry.order() };
            (Binding::symmetric(plan, call), images)
        }
    };
    let rounds = binding.map_or(0, |binding| binding.rounds().size_hint().0 as u64);
    let steps: usize = plan.base().ranks.iter().flat_map(|part| &part.queues).map(Vec::len).sum();
    (steps as u64 * u64::from(images)).saturating_mul(rounds)
        / STEPS_PER_OPERATION[usize::from(!is_uniform)]
}

/// One of the library's algorithms before it is built, in the form that suits the cluster's size.
pub struct LibraryDesign {
    /// The family that does its work.
    pub family: &'static str,
    form: DesignForm,
}

enum DesignForm {
    Plain(Blueprint),
    Symmetric(SymmetricBlueprint),
}

impl LibraryDesign {
    /// Designs the algorithm called `name` for a Target.
    pub fn new(name: &str, request: &BuildRequest, target: Target) -> Result<Self, AlgorithmError> {
        let blueprint = Blueprint::new(name, request)?;
        let family = blueprint.family();
        let form = if request.ranks <= MAX_PLAIN_RANKS || !keeps_symmetry(target.engine) {
            DesignForm::Plain(blueprint)
        } else if let Some(symmetric) = blueprint.symmetric() {
            DesignForm::Symmetric(symmetric)
        } else {
            DesignForm::Plain(Blueprint::new(name, request)?)
        };
        Ok(Self { family, form })
    }

    /// Its Program has at least this many operations.
    pub fn operations(&self) -> u64 {
        match &self.form {
            DesignForm::Plain(blueprint) => blueprint.least_operations(),
            DesignForm::Symmetric(blueprint) => blueprint.least_operations(),
        }
    }

    /// Orders designs by the work that they take. Among those that are about as large, the ones
    /// with few steps come first.
    pub fn cost(&self) -> impl Ord + use<> {
        let quick = QUICK_FAMILIES.iter().position(|&family| family == self.family);
        // A symmetric Program's operations merge into fewer transfers.
        let weight = if matches!(self.form, DesignForm::Plain(_)) { 8 } else { 1 };
        let magnitude = (weight * self.operations()).next_power_of_two().max(1 << 17);
        (magnitude, quick.unwrap_or(usize::MAX))
    }

    /// Whether a family is among those that most likely give a first result soon.
    pub fn is_quick(family: &str) -> bool {
        QUICK_FAMILIES.contains(&family)
    }

    /// Whether a family is tried on a cluster. Only the quick ones are where timing takes long.
    pub fn is_tried(family: &str, topology: &Topology) -> bool {
        Self::is_quick(family) || !grid::is_slow_to_time(topology)
    }

    /// Refuses a large plain Program if a symmetric Plan is known, as it would take far longer than
    /// all of those together.
    pub fn require_worthwhile(&self, has_symmetric: bool) -> Result<(), CandidateError> {
        match self.form {
            DesignForm::Plain(_)
                if has_symmetric && self.operations() > MAX_OPERATIONS_BESIDE_SYMMETRY =>
            {
                Err(CandidateError::Unsuitable(
                    "it would take too long with so many ranks".to_owned(),
                ))
            }
            _ => Ok(()),
        }
    }

    /// Writes its operations.
    pub fn program(&self, interrupt: &Interrupt) -> Result<AnyProgram, AlgorithmError> {
        match &self.form {
            DesignForm::Plain(blueprint) => blueprint.program(interrupt).map(AnyProgram::Plain),
            DesignForm::Symmetric(blueprint) => {
                blueprint.program(interrupt).map(AnyProgram::Symmetric)
            }
        }
    }
}
