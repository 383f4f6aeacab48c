//! The back end for the Ascend 950's CCUs.

mod guards;
mod placement;
mod resources;
mod rows;
mod templates;
mod wiring;

use hcclang_check::Proved;
use hcclang_ir::ccu::{Cann, DONE_FLAGS, FOLD_SOURCES, LAUNCH_VALUES};
use hcclang_ir::{Engine, Interrupt, Plan, Program, Target, parallel_map};
use hcclang_topology::Topology;
use minijinja::context;

use crate::backend::{Backend, CompetitionTemplate};
use crate::common::operator::{
    OperatorPlan, ScheduledOperator, choose_all_to_all_v, place_all, relays,
};
use crate::common::proof::{is_compiled_for, program_out_of_place};
use crate::common::render::render;
use crate::common::tables::build_tables;
use crate::common::templates::EngineTemplates;
use crate::error::{Error, refuse};
use crate::project::{Project, Request};
use resources::PlanResources;

pub struct CcuBackend;

/// Whether it is legal, provided that its steps are laid out as the compiler lays them out.
fn has_legal_form(proved: &Proved) -> bool {
    is_compiled_for(proved, Target::CCU) && !proved.plan().collective.in_place()
}

impl Backend for CcuBackend {
    fn target(&self) -> Target {
        Target::CCU
    }

    fn legalize(
        &self,
        proved: &Proved,
        _: Option<&Topology>,
        interrupt: &Interrupt,
    ) -> Result<Option<Program>, Error> {
        let is_legal = has_legal_form(proved) && rows::can_emit(proved.plan());
        (!is_legal).then(|| program_out_of_place(proved, Engine::Ccu, interrupt)).transpose()
    }

    fn schedule<'a>(
        &self,
        request: &Request<'a>,
        interrupt: &Interrupt,
    ) -> Result<ScheduledOperator<'a>, Error> {
        let mut plans = place_all(request, Target::CCU, has_legal_form, &|proved, in_place| {
            Ok((proved.clone(), placement::in_place_mode(proved, in_place, interrupt)?))
        })?;
        let direct = |proved: &Proved| Ok((!relays(proved.plan())).then(|| proved.clone()));
        let warnings = Vec::from_iter(choose_all_to_all_v(&mut plans, request.symbol, direct)?);
        Ok(ScheduledOperator::new(plans, warnings))
    }

    fn emit(
        &self,
        request: &Request,
        mut operator: ScheduledOperator,
        interrupt: &Interrupt,
    ) -> Result<Project, Error> {
        let resources = parallel_map(&operator.plans, |one| PlanResources::of(one.proved.plan()));
        let excess = || operator.plans.iter().zip(&resources).find_map(guards::excess_in_9_1);
        match request.cann {
            Some(Cann::V9_1) => excess().map_or(Ok(()), refuse)?,
            Some(Cann::V9_2) => {}
            None => operator.warnings.extend(
                excess().map(|it| format!("{it}. If you have 9.2, say so with --cann 9.2")),
            ),
        }
        let mut tables = build_tables(&operator.plans, &rows::ROWS, interrupt)?;
        let (wirings, warnings) =
            wiring::assign(&operator.plans, &resources, &tables, request.frame);
        operator.warnings.extend(warnings);
        let runs = operator.plans.chunk_by(OperatorPlan::shares_tables_with);
        for ((roots, tables), wiring) in runs.zip(&mut tables).zip(wirings) {
            let sizes = roots.iter().map(guards::unguarded_from);
            let unguarded_from = sizes.reduce(|a, b| Some(a?.max(b?))).flatten();
            tables.extra = context! { wiring, unguarded_from };
        }
        let context = context! {
            launch_values => LAUNCH_VALUES,
            done_flags => DONE_FLAGS,
            fold_sources => FOLD_SOURCES,
        };
        render(request, operator, &tables, self.templates(), context)
    }

    fn templates(&self) -> &'static EngineTemplates {
        &templates::TEMPLATES
    }

    fn competition_template(&self) -> Option<CompetitionTemplate> {
        Some(CompetitionTemplate {
            marks: &["op_kernel_ccu/CMakeLists.txt", "op_host/CMakeLists.txt", "include/common.h"],
            host_helpers: &["op_host/exec_op.cc"],
        })
    }

    fn keeps_plans_in_place(&self) -> bool {
        false
    }

    fn called_in_place(&self, proved: &Proved, _: &Interrupt) -> Result<Proved, Error> {
        Ok(proved.clone())
    }

    fn check_channels(&self, plan: &Plan, topology: &Topology) -> Result<(), Error> {
        let pairs = plan.steps().filter_map(|(rank, step)| Some((rank, step.peer(rank)?)));
        let mut ways = pairs.flat_map(|(rank, peer)| [(rank, peer), (peer, rank)]);
        match ways.find(|&(from, to)| topology.route(from, to, None).is_err()) {
            Some((from, to)) => refuse(format!(
                "{} has no path from rank {from} to rank {to}, and an operator's channel needs links both ways",
                topology.name()
            )),
            None => Ok(()),
        }
    }
}
