//! A proved algorithm that suits the cluster and the Target.

use std::sync::Arc;

use hcclang_check::{Proved, ProvedForm, check_cluster};
use hcclang_compile::{KernelResources, PeerWindows};
use hcclang_ir::{Action, BundleEntry, Counts, Engine, Interrupt, Plan, Program, Scope};
use hcclang_synthesis::CandidateError;
use hcclang_topology::Topology;
use hcclang_transform::{Initiators, lift};

use crate::result::CandidateOrigin;

#[derive(Clone)]
pub struct ProvedCandidate {
    pub name: String,
    pub origin: CandidateOrigin,
    /// Whether HCCL's selector supplied it, so that it has the selector's name.
    pub is_hccl_choice: bool,
    pub plan: ProvedForm,
    pub round_bytes: Option<u64>,
}

/// A Program that has the transfers of a Plan, all on one layer.
pub fn moved_to_layer(
    plan: &Plan,
    layer: u8,
    interrupt: &Interrupt,
) -> Result<Program, CandidateError> {
    let mut plan = plan.clone();
    plan.name += &format!(" on layer {layer}");
    for step in plan.ranks.iter_mut().flat_map(|part| part.queues.iter_mut().flatten()) {
        if let Action::Transfer(transfer) = &mut step.action {
            transfer.layer = Some(layer);
        }
    }
    lift(&plan, Initiators::Keep, interrupt)
        .map_err(|error| CandidateError::Unsuitable(error.to_string()))
}

/// A saved Plan, or why the cluster cannot run it.
pub fn on_cluster(
    plan: &Proved,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<ProvedForm, CandidateError> {
    match check_cluster(plan, topology, interrupt)?.into_iter().next() {
        Some(fault) => Err(CandidateError::Unsuitable(fault.title)),
        None => Ok(plan.clone().into()),
    }
}

impl ProvedCandidate {
    /// Takes a Plan that is proved on the cluster. Fails if it cannot serve every call.
    pub fn new(
        name: String,
        origin: CandidateOrigin,
        plan: ProvedForm,
    ) -> Result<Self, CandidateError> {
        if plan.plan().counts != Counts::Any {
            return Err(CandidateError::Unsuitable("it does not serve every count".to_owned()));
        }
        Ok(Self { name, origin, plan, round_bytes: None, is_hccl_choice: false })
    }

    /// What is measured. `None` for a symmetric Plan, which has more ranks than one host runs.
    pub fn entry(&self) -> Option<BundleEntry> {
        let scope = Scope { round_bytes: self.round_bytes, ..Scope::default() };
        Some(BundleEntry { plan: Arc::clone(self.plan.plain()?.plan()), scope })
    }

    /// Whether both have the same steps and round size, whatever their names.
    pub fn is_equivalent(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|one| one.plan.plan());
        let [steps, other_steps] =
            [own, others].map(|plan| plan.steps().map(|(rank, step)| (rank, &step.action)));
        let [queues, other_queues] =
            [own, others].map(|plan| plan.ranks.iter().flat_map(|part| &part.queues).map(Vec::len));
        let [shifts, other_shifts] = [self, other]
            .map(|one| one.plan.symmetric().map(|it| (&it.symmetry, &it.slices, &it.slots)));
        shifts == other_shifts
            && (own.grain, self.round_bytes) == (others.grain, other.round_bytes)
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
