//! HCCL's kernels for the vector cores, on the A2, the A3 and the 950.
//!
//! [`select`] picks a kernel and its number of blocks. The kernel's function then writes down one
//! rank's transfers and flags through a [`Launch`].

mod a2_a3;
mod ascend950;
mod launch;
mod select;

use hcclang_ir::{Engine, Interrupt, Plan, SymmetricPlan, Target};

use crate::coverage::{require_data, require_paths};
use crate::tasks::Tasks;
use crate::{HcclCall, ModelError, ModelledCall, layout_of, not_covered};
use launch::Launch;
pub(crate) use select::select;

/// Writes down one rank's steps.
type Kernel = fn(&mut Launch);

/// What HCCL launches for a call.
#[derive(Clone, Copy)]
pub(crate) struct KernelChoice {
    /// HCCL's name for the algorithm.
    pub algorithm: &'static str,
    /// `None` if it is not modelled.
    kernel: Option<Kernel>,
    blocks: u32,
    /// Whether every rank gets the whole buffer of every other, and reduces it.
    pub is_one_shot: bool,
}

pub(crate) fn model(
    call: &HcclCall,
    KernelChoice { algorithm, kernel, blocks, .. }: KernelChoice,
    interrupt: &Interrupt,
) -> Result<ModelledCall<SymmetricPlan>, ModelError> {
    require_data(call)?;
    let Some(kernel) = kernel else {
        not_covered!("HCCL picks {algorithm}, whose kernel for this call is not modelled");
    };
    let layout = layout_of(call).map_err(ModelError::NotCovered)?;
    let mut tasks = Tasks::new(&layout, call.topology, interrupt);
    for _ in 0..call.topology.ranks() {
        tasks.begin_rank();
        tasks.launch(0);
        tasks.forked(0, blocks, |tasks| kernel(&mut Launch::new(tasks, blocks)));
        tasks.poll()?;
    }
    let plan = Plan { target: Target::AIV_RECORDED, ..tasks.into_plan(algorithm) }.into();
    require_paths(&plan, call.topology)?;
    Ok(ModelledCall { algorithm, engine: Engine::Aiv, plan })
}
