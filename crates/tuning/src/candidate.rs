//! A proved algorithm that suits the cluster and the Target.

use std::sync::Arc;

use hcclang_check::{Proved, check_cluster};
use hcclang_compile::{KernelResources, PeerWindows};
use hcclang_ir::{Action, BundleEntry, Counts, Engine, Interrupt, Program, Scope, Target};
use hcclang_topology::Topology;
use hcclang_transform::{Initiators, ProofError, compile_and_prove, lift};

use crate::result::CandidateOrigin;

#[derive(Clone)]
pub struct ProvedCandidate {
    pub name: String,
    pub origin: CandidateOrigin,
    /// Whether HCCL's selector supplied it, so that it has the selector's name.
    pub is_hccl_choice: bool,
    pub plan: Proved,
    pub round_bytes: Option<u64>,
}

/// A Program's Plan, or why it has none for the Target and the cluster.
pub fn compile(
    program: &Program,
    target: Target,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Proved, String> {
    compile_and_prove(program, target, Some(topology), interrupt).map_err(|error| match error {
        ProofError::Faults { faults, .. } => {
            faults.into_iter().take(1).map(|fault| fault.title).collect()
        }
        other => other.to_string(),
    })
}

/// A Program that has the transfers of a Plan, all on one layer.
pub fn moved_to_layer(plan: &Proved, layer: u8, interrupt: &Interrupt) -> Result<Program, String> {
    let mut plan = (**plan.plan()).clone();
    plan.name += &format!(" on layer {layer}");
    for step in plan.ranks.iter_mut().flat_map(|part| part.queues.iter_mut().flatten()) {
        if let Action::Transfer(transfer) = &mut step.action {
            transfer.layer = Some(layer);
        }
    }
    lift(&plan, Initiators::Keep, interrupt).map_err(|error| error.to_string())
}

/// A saved Plan, or why the cluster cannot run it.
pub fn on_cluster(
    plan: &Proved,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Proved, String> {
    let missing = check_cluster(plan, topology, interrupt).map_err(|it| it.to_string())?;
    missing.into_iter().next().map_or_else(|| Ok(plan.clone()), |fault| Err(fault.title))
}

impl ProvedCandidate {
    /// Takes a Plan that is proved on the cluster. Fails if it cannot serve every call.
    pub fn new(name: String, origin: CandidateOrigin, plan: Proved) -> Result<Self, String> {
        if plan.plan().counts != Counts::Any {
            return Err("it does not serve every count".to_owned());
        }
        Ok(Self { name, origin, plan, round_bytes: None, is_hccl_choice: false })
    }

    pub fn entry(&self) -> BundleEntry {
        let scope = Scope { round_bytes: self.round_bytes, ..Scope::default() };
        BundleEntry { plan: Arc::clone(self.plan.plan()), scope }
    }

    /// Whether both have the same steps and round size, whatever their names.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|one| one.plan.plan());
        let [steps, other_steps] =
            [own, others].map(|plan| plan.steps().map(|(rank, step)| (rank, &step.action)));
        let [queues, other_queues] =
            [own, others].map(|plan| plan.ranks.iter().flat_map(|part| &part.queues).map(Vec::len));
        (own.grain, self.round_bytes) == (others.grain, other.round_bytes)
            && queues.eq(other_queues)
            && steps.eq(other_steps)
    }

    /// The most instructions that its kernels occupy in one die of a CCU.
    pub fn instructions(&self) -> usize {
        let plan = self.plan.plan();
        match plan.target.engine {
            Engine::Ccu => {}
            Engine::Generic | Engine::Aicpu | Engine::Aiv | Engine::Cpu => return 0,
        }
        let windows = PeerWindows::of(plan);
        let queues = (0..)
            .zip(&plan.ranks)
            .flat_map(|(rank, part)| (0..part.queues.len()).map(move |queue| (rank, queue)));
        let each = queues
            .map(|(rank, queue)| KernelResources::of(plan, &windows, rank, queue).instructions);
        each.max().unwrap_or(0)
    }
}
