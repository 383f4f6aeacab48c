//! A model of HCCL on the Ascend 950, and of its AIV kernels on the A2 and A3 too, for users who do
//! not have its libraries.
//!
//! For one call, [`model`] picks the algorithm that HCCL picks, and writes down the tasks that HCCL
//! would enqueue, as a Plan like a recording of them. Speed-ups over HCCL are over that Plan.
//!
//! The parts have the jobs that they have in HCCL. A *selector* picks the algorithm. An *executor*
//! cuts the call into passes, and each pass into stages. A *template* gives one rank's tasks for a
//! stage. This crate knows no costs: every number in it is a size, a count or a threshold of HCCL's.

mod aicpu;
mod aiv;
mod catalog;
mod ccu;
mod coverage;
mod executors;
mod nhr;
mod select;
mod shape;
mod stage;
mod symmetry;
mod tasks;
mod window;

use hcclang_ir::{
    Axis, BlockLayout, CallSizes, Collective, CollectiveKind, DataType, Engine, ExpansionMode,
    Interrupt, Interrupted, Operator, Plan, SliceRotation, SymmetricPlan, Symmetry,
};
use hcclang_topology::Topology;

use catalog::Algorithm;
use executors::Site;
pub use select::{Selection, select};
use shape::ClusterShape;
use tasks::Tasks;

/// The most tasks of all ranks that are written down. A larger call is not covered.
pub const MAX_TASKS: usize = 1 << 22;

/// Returns [`ModelError::NotCovered`] with a clause.
macro_rules! not_covered {
    ($($clause:tt)+) => {
        return Err($crate::ModelError::NotCovered(format!($($clause)+)))
    };
}
use not_covered;

/// One call of a collective, by all ranks of a cluster.
#[derive(Debug, Clone, Copy)]
pub struct HcclCall<'a> {
    /// What is called.
    pub collective: &'a Collective,
    /// The lengths of its blocks.
    pub sizes: &'a CallSizes,
    /// The type of the elements.
    pub dtype: DataType,
    /// The reduction, if the collective has one.
    pub op: Operator,
    /// The cluster.
    pub topology: &'a Topology,
    /// The engine that the communicator asks for.
    pub mode: ExpansionMode,
}

/// What HCCL does for a call.
#[derive(Debug, Clone)]
pub struct ModelledCall<P = Plan> {
    /// HCCL's name for the algorithm, such as `AicpuAllReduceSoleNHR`.
    pub algorithm: &'static str,
    /// The engine that runs it, which may not be the one that was asked for.
    pub engine: Engine,
    /// The tasks. It serves only this call. A Broadcast is in place, since HCCL's has one buffer.
    pub plan: P,
}

/// Why there is no model of a call.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    /// The model has not been shown to match HCCL here. It holds a clause that says what is lacking.
    #[error("{0}")]
    NotCovered(String),
    /// The work was stopped.
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

/// The kernel that HCCL launches on the vector cores.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct AivSelection {
    /// HCCL's name for its algorithm, such as `AivAllReduceSoleMeshOneShot`.
    pub algorithm: &'static str,
    /// Whether a rank takes whole buffers from its peers, and not one slice from each.
    pub is_one_shot: bool,
}

/// What HCCL picks in its AIV mode, whatever the call's own mode is. `None` if it falls back to the AICPU.
pub fn select_aiv(call: &HcclCall) -> Result<Option<AivSelection>, ModelError> {
    let choice = aiv::select(call)?;
    Ok(choice.map(|it| AivSelection { algorithm: it.algorithm, is_one_shot: it.is_one_shot }))
}

/// What HCCL does for this call.
pub fn model(call: &HcclCall, interrupt: &Interrupt) -> Result<ModelledCall, ModelError> {
    let ModelledCall { algorithm, engine, plan } = model_for(call, |_, _| Vec::new(), interrupt)?;
    Ok(ModelledCall { algorithm, engine, plan: plan.base })
}

/// Like [`model`], with the tasks of only one rank among those that do alike.
///
/// The Plan is for timing, and not for a proof. Every rank is given its representative's addresses
/// and slices, though HCCL's last slice also takes what does not divide among the ranks.
pub fn model_symmetric(
    call: &HcclCall,
    interrupt: &Interrupt,
) -> Result<ModelledCall<SymmetricPlan>, ModelError> {
    model_for(call, |algorithm, site| symmetry::axes(call, algorithm, site), interrupt)
}

fn model_for(
    call: &HcclCall,
    axes: impl FnOnce(&Algorithm, Site) -> Vec<Axis>,
    interrupt: &Interrupt,
) -> Result<ModelledCall<SymmetricPlan>, ModelError> {
    interrupt.poll()?;
    if call.mode == ExpansionMode::Aiv
        && let Some(choice) = aiv::select(call)?
    {
        return aiv::model(call, choice, interrupt);
    }
    let shape = ClusterShape::of(call.topology)?;
    let selection = select::select_on(call, &shape)?;
    coverage::require_covered(call, &shape, selection)?;
    let Selection { algorithm: name, engine } = selection;
    let Some(algorithm) = Algorithm::named(name, shape.ranks) else {
        not_covered!("HCCL picks {name}, which is not modelled");
    };
    let layout = layout_of(call).map_err(ModelError::NotCovered)?;
    // The CCU's kernels run on the caller's stream. The AICPU has a main thread of its own.
    let thread = u32::from(engine == Engine::Aicpu);
    let site = Site { shape: &shape, engine, thread };
    let symmetry = Symmetry::new(shape.ranks, &axes(&algorithm, site));
    let symmetry = symmetry.unwrap_or_else(|_| Symmetry::none(shape.ranks));
    let mut tasks = Tasks::new(&layout, call.topology, interrupt).with_symmetry(symmetry.clone());
    for _ in 0..symmetry.orbits() {
        tasks.begin_rank();
        tasks.forked(0, thread, |tasks| algorithm.run(tasks, site))?;
        if engine == Engine::Aicpu {
            tasks.start_threads_in_turn();
        }
        tasks.poll()?;
    }
    let plan = SymmetricPlan::new(tasks.into_plan(name), symmetry, SliceRotation::NONE);
    coverage::require_paths(&plan, call.topology)?;
    Ok(ModelledCall { algorithm: name, engine, plan })
}

fn layout_of(HcclCall { collective, sizes, .. }: &HcclCall) -> Result<BlockLayout, String> {
    let collective = match (collective.kind(), collective.root()) {
        (kind @ CollectiveKind::Broadcast, Some(root)) => {
            Collective::new(kind, collective.ranks(), root, true).map_err(|it| it.to_string())?
        }
        _ => Collective::clone(collective),
    };
    BlockLayout::new(collective, CallSizes::clone(sizes)).map_err(|it| it.to_string())
}
