//! The back end for HCCL's AICPU engine.

mod canonical;
mod pairwise;
mod phases;
mod placement;
mod rows;
mod templates;

use hcclang_check::{Proved, ProvedForm, ProvedSymmetric, check_cluster};
use hcclang_ir::aicpu::{ARGUMENT_BYTES, CHANNEL_NOTIFIES};
use hcclang_ir::{CollectiveKind, Interrupt, Plan, Program, Target};
use hcclang_topology::Topology;
use hcclang_transform::{Initiators, lift};
use minijinja::context;
use rustc_hash::FxHashSet;

use crate::backend::{Backend, CompetitionTemplate};
use crate::common::operator::{ScheduledOperator, choose_all_to_all_v, place_forms};
use crate::common::proof::{suits, try_prove};
use crate::common::render::render;
use crate::common::tables::{PlanTables, build_tables};
use crate::common::templates::EngineTemplates;
use crate::error::{Error, refuse};
use crate::project::{Frame, Project, Request};

/// The most that a kernel's argument takes before a V variant's sizes.
const PARAMETER_BYTES: usize = 256;

pub struct AicpuBackend;

fn is_legal(proved: &ProvedForm) -> bool {
    let (plan, symmetry) = (proved.plan(), proved.symmetry());
    let mut parts = (0..).zip(&plan.ranks);
    suits(plan, proved.report(), Target::AICPU)
        && proved.symmetric().is_none_or(|_| !symmetry.axes().is_empty())
        && parts.all(|(orbit, part)| rows::notifies(part, symmetry.representative(orbit)).is_some())
}

/// As [`Backend::called_in_place`], for a symmetric Plan. Only the AICPU has such Plans.
pub fn symmetric_called_in_place(
    proved: &ProvedSymmetric,
    interrupt: &Interrupt,
) -> Result<ProvedForm, Error> {
    placement::as_called(&proved.clone().into(), interrupt)
}

impl Backend for AicpuBackend {
    fn target(&self) -> Target {
        Target::AICPU
    }

    fn legalize(
        &self,
        proved: &Proved,
        unchecked: Option<&Topology>,
        interrupt: &Interrupt,
    ) -> Result<Option<Program>, Error> {
        let faults = |topology| check_cluster(proved, topology, interrupt);
        if is_legal(&proved.clone().into())
            && unchecked.map(faults).transpose()?.is_none_or(|it| it.is_empty())
        {
            return Ok(None);
        }
        Ok(Some(lift(proved.plan(), Initiators::Forget, interrupt)?))
    }

    fn schedule<'a>(
        &self,
        request: &Request<'a>,
        interrupt: &Interrupt,
    ) -> Result<ScheduledOperator<'a>, Error> {
        let mut plans = place_forms(request, Target::AICPU, is_legal, &|proved, in_place| {
            // The ranks of a symmetric Plan look alike already.
            let canonical =
                proved.plain().map(|it| try_prove(canonical::canonicalize(it.plan()), interrupt));
            let canonical = canonical.transpose()?.flatten().map(ProvedForm::from);
            let proved = placement::out_of_place(canonical.as_ref().unwrap_or(proved), interrupt)?;
            let mode = placement::in_place_mode(&proved, in_place, interrupt)?;
            Ok((proved, mode))
        })?;
        let separate = |proved: &Proved| pairwise::separate_pairs(proved, interrupt);
        let warnings = Vec::from_iter(choose_all_to_all_v(&mut plans, request.symbol, separate)?);
        plans.iter().try_for_each(|one| check_arguments(one.proved.plan()))?;
        Ok(ScheduledOperator::new(plans, warnings))
    }

    fn emit(
        &self,
        request: &Request,
        mut operator: ScheduledOperator,
        interrupt: &Interrupt,
    ) -> Result<Project, Error> {
        let tables = build_tables(&operator.plans, &rows::ROWS, interrupt)?;
        if let Some(PlanTables { name, .. }) = tables.iter().find(|it| it.doubles_channels) {
            operator.warnings.push(format!(
                "{name} may join two ranks on two layers, which takes two channels; the competition allows one for each peer"
            ));
        }
        let has_own_launcher = operator.has_varied_counts() && request.frame == Frame::Template;
        let context = context! {
            launcher => if has_own_launcher { "LaunchWithSizes" } else { "LaunchAICPUKernel" },
            channel_notifies => CHANNEL_NOTIFIES,
        };
        render(request, operator, &tables, self.templates(), context)
    }

    fn templates(&self) -> &'static EngineTemplates {
        &templates::TEMPLATES
    }

    fn competition_template(&self) -> Option<CompetitionTemplate> {
        Some(CompetitionTemplate {
            marks: &[
                "op_kernel_aicpu/exec_op.h",
                "op_host/launch_aicpu_kernel.h",
                "include/common.h",
            ],
            host_helpers: &["op_host/launch_aicpu_kernel.cc"],
        })
    }

    fn keeps_plans_in_place(&self) -> bool {
        true
    }

    fn called_in_place(&self, proved: &Proved, interrupt: &Interrupt) -> Result<Proved, Error> {
        let called = placement::as_called(&proved.clone().into(), interrupt)?;
        Ok(called.plain().expect("a Plan keeps its form").clone())
    }

    /// On this engine, the proof on a cluster covers all rules of its channels.
    fn check_channels(&self, _: &Plan, _: &Topology) -> Result<(), Error> {
        Ok(())
    }
}

/// A V variant's kernel is given four sizes for each rank, and those of the blocks that it relays.
fn check_arguments(plan: &Plan) -> Result<(), Error> {
    let (kind, ranks) = (plan.collective.kind(), plan.collective.ranks());
    if !kind.is_varied() {
        return Ok(());
    }
    let mut relayed = vec![FxHashSet::default(); ranks as usize];
    for (rank, transfer) in plan.transfers().filter(|_| kind == CollectiveKind::All2AllV) {
        let length = transfer.piece.length;
        if length / ranks != rank && length % ranks != rank {
            relayed[rank as usize].insert(length);
        }
    }
    let sizes = 4 * ranks as usize + relayed.iter().map(FxHashSet::len).max().unwrap_or(0);
    let bytes = PARAMETER_BYTES + sizes * size_of::<u64>();
    if bytes > ARGUMENT_BYTES {
        return refuse(format!(
            "{:?} needs {bytes} bytes for the sizes of a call, and a kernel's arguments have {ARGUMENT_BYTES}; use fewer ranks, or an algorithm that relays fewer blocks",
            plan.name
        ));
    }
    Ok(())
}
