//! The proof of a Plan that may be plain or symmetric.

use std::collections::BTreeSet;

use hcclang_ir::aicpu::ChannelMap;
use hcclang_ir::{
    Action, Interrupt, Interrupted, Plan, Rank, Step, SymmetricPlan, Symmetry, Transfer,
};

use crate::{AicpuKernelRun, CheckError, ProofReport, Proved, ProvedSymmetric};

/// The proof of a Plan, in the form that the Plan has.
#[derive(Debug, Clone)]
pub enum ProvedForm {
    /// It lists every rank.
    Plain(Proved),
    /// It lists one rank of each orbit.
    Symmetric(ProvedSymmetric),
}

impl From<Proved> for ProvedForm {
    fn from(proved: Proved) -> Self {
        Self::Plain(proved)
    }
}

impl From<ProvedSymmetric> for ProvedForm {
    fn from(proved: ProvedSymmetric) -> Self {
        Self::Symmetric(proved)
    }
}

impl ProvedForm {
    /// The Plan. If it is symmetric, its `ranks` has only the representatives, by orbit.
    pub fn plan(&self) -> &Plan {
        match self {
            Self::Plain(proved) => proved.plan(),
            Self::Symmetric(proved) => &proved.plan().base,
        }
    }

    /// What else the proof found.
    pub fn report(&self) -> &ProofReport {
        match self {
            Self::Plain(proved) => proved.report(),
            Self::Symmetric(proved) => proved.report(),
        }
    }

    /// The proof, if the Plan is plain.
    pub fn plain(&self) -> Option<&Proved> {
        match self {
            Self::Plain(proved) => Some(proved),
            Self::Symmetric(_) => None,
        }
    }

    /// The Plan, if it is symmetric.
    pub fn symmetric(&self) -> Option<&SymmetricPlan> {
        match self {
            Self::Plain(_) => None,
            Self::Symmetric(proved) => Some(proved.plan()),
        }
    }

    /// The Plan's symmetry, which has no axes if it is plain.
    pub fn symmetry(&self) -> Symmetry {
        let none = || Symmetry::none(self.plan().collective.ranks());
        self.symmetric().map_or_else(none, |plan| plan.symmetry.clone())
    }

    /// Every listed step, with the true rank that performs it.
    pub fn steps(&self) -> impl Iterator<Item = (Rank, &Step)> {
        let symmetry = self.symmetry();
        self.plan().steps().map(move |(orbit, step)| (symmetry.representative(orbit), step))
    }

    /// Likewise, every listed transfer.
    pub fn transfers(&self) -> impl Iterator<Item = (Rank, &Transfer)> {
        self.steps().filter_map(|(rank, step)| match &step.action {
            Action::Transfer(transfer) => Some((rank, &**transfer)),
            _ => None,
        })
    }

    /// The channels of the listed ranks.
    pub fn channels(&self) -> ChannelMap {
        self.symmetric().map_or_else(|| ChannelMap::of(self.plan()), SymmetricPlan::channels)
    }

    /// As [`roce_layers`](crate::roce_layers).
    pub fn roce_layers(&self, interrupt: &Interrupt) -> Result<BTreeSet<u8>, Interrupted> {
        match self {
            Self::Plain(proved) => crate::roce_layers(proved, interrupt),
            Self::Symmetric(proved) => crate::symmetric_roce_layers(proved, interrupt),
        }
    }

    /// As [`check_enqueue_order`](crate::check_enqueue_order), for the kernels of the listed ranks.
    pub fn check_enqueue_order(
        &self,
        kernels: &[AicpuKernelRun],
        interrupt: &Interrupt,
    ) -> Result<(), CheckError> {
        match self {
            Self::Plain(proved) => crate::check_enqueue_order(proved, kernels, interrupt),
            Self::Symmetric(it) => crate::check_symmetric_enqueue_order(it, kernels, interrupt),
        }
    }
}
