//! The back end for the vector cores.

mod accumulate;
mod guards;
mod pairwise;
mod placement;
mod rows;
mod templates;

use hcclang_check::Proved;
use hcclang_ir::aiv::{BANK_BYTES, BLOCKS, CELLS, LaneRule};
use hcclang_ir::{Accumulation, Interrupt, Plan, Program, Target};
use hcclang_topology::Topology;
use minijinja::context;
use rustc_hash::FxHashSet;

use crate::backend::{Backend, CompetitionTemplate};
use crate::common::operator::{OperatorPlan, ScheduledOperator, choose_all_to_all_v, place_all};
use crate::common::proof::{is_compiled_for, program_out_of_place};
use crate::common::render::render;
use crate::common::tables::build_tables;
use crate::common::templates::EngineTemplates;
use crate::error::{Error, refuse};
use crate::project::{Project, Request};

/// The most sizes among a kernel's arguments. HCCL's own kernels take as many.
const ARGUMENT_SIZES: usize = 3072;

pub struct AivBackend;

fn is_legal(proved: &Proved) -> bool {
    is_compiled_for(proved, Target::AIV) && !proved.plan().collective.in_place()
}

impl Backend for AivBackend {
    fn target(&self) -> Target {
        Target::AIV
    }

    fn legalize(
        &self,
        proved: &Proved,
        _: Option<&Topology>,
        interrupt: &Interrupt,
    ) -> Result<Option<Program>, Error> {
        let program = || program_out_of_place(proved, Target::AIV.engine, interrupt);
        (!is_legal(proved)).then(program).transpose()
    }

    fn schedule<'a>(
        &self,
        request: &Request<'a>,
        interrupt: &Interrupt,
    ) -> Result<ScheduledOperator<'a>, Error> {
        let mut plans = place_all(request, Target::AIV, is_legal, &|proved, in_place| {
            let proved = match has_wide_scratch(request, proved.plan()) {
                true => accumulate::with_sums_in_scratch(proved, interrupt)?,
                false => proved.clone(),
            };
            let mode = placement::in_place_mode(&proved, in_place, interrupt)?;
            Ok((proved, mode))
        })?;
        let separate = |proved: &Proved| {
            Ok(pairwise::has_separate_pairs(proved.plan()).then(|| proved.clone()))
        };
        let warnings = Vec::from_iter(choose_all_to_all_v(&mut plans, request.symbol, separate)?);
        plans.iter().try_for_each(|one| check_scratch(one.proved.plan()))?;
        Ok(ScheduledOperator::new(plans, warnings))
    }

    fn emit(
        &self,
        request: &Request,
        operator: ScheduledOperator,
        interrupt: &Interrupt,
    ) -> Result<Project, Error> {
        let mut tables = build_tables(&operator.plans, &rows::ROWS, interrupt)?;
        let runs = operator.plans.chunk_by(OperatorPlan::shares_tables_with);
        for (roots, tables) in runs.zip(&mut tables) {
            let is_wide = roots.iter().any(|one| has_wide_scratch(request, one.proved.plan()));
            tables.extra = context! { is_wide };
        }
        let sizes = operator.plans.iter().map(|one| argument_sizes(one.proved.plan()));
        let context = context! {
            blocks => BLOCKS,
            bank_bytes => BANK_BYTES,
            cells => CELLS,
            sizes => sizes.collect::<Result<Vec<_>, _>>()?.into_iter().max(),
            reduces => operator.plans.iter().any(|one| one.proved.plan().transfers().any(|it| it.1.sources.len() > 1)),
            accumulates => request.accumulate == Accumulation::Fp32,
        };
        render(request, operator, &tables, self.templates(), context)
    }

    fn templates(&self) -> &'static EngineTemplates {
        &templates::TEMPLATES
    }

    fn competition_template(&self) -> Option<CompetitionTemplate> {
        None
    }

    fn keeps_plans_in_place(&self) -> bool {
        false
    }

    fn called_in_place(&self, proved: &Proved, _: &Interrupt) -> Result<Proved, Error> {
        Ok(proved.clone())
    }

    /// On this engine, the proof on a cluster covers the reach of every step.
    fn check_channels(&self, _: &Plan, _: &Topology) -> Result<(), Error> {
        Ok(())
    }
}

/// Whether a Plan's scratch must hold 16-bit floats as fp32.
fn has_wide_scratch(request: &Request, plan: &Plan) -> bool {
    request.accumulate == Accumulation::Fp32 && accumulate::keeps_partial_sums(plan)
}

/// A lane must have room for the least piece in every cell of scratch, and in a staged input. An
/// operator may halve that room once, for fp32 or for the turns of an All2AllV.
fn check_scratch(plan: &Plan) -> Result<(), Error> {
    let room = BANK_BYTES / 2 / u64::from(LaneRule::of(plan).most) / Target::AIV.alignment - 1;
    let each = plan.ranks.iter().map(|part| part.slots.iter().map(|it| u64::from(it.shape.blocks)));
    match each.map(Iterator::sum::<u64>).max() {
        Some(pieces) if pieces > room => refuse(format!(
            "{:?} keeps {pieces} pieces in scratch at once, and target aiv has room for {room}; cut the data into fewer chunks",
            plan.name
        )),
        _ => Ok(()),
    }
}

/// A V variant's kernel is told where each block starts, and each length that its steps use.
fn argument_sizes(plan: &Plan) -> Result<usize, Error> {
    if !plan.collective.kind().is_varied() {
        return Ok(0);
    }
    let mut lengths = vec![FxHashSet::default(); plan.ranks.len()];
    for (rank, transfer) in plan.transfers() {
        lengths[rank as usize].insert(transfer.piece.length);
    }
    // One more length is that of a staged input.
    let sizes = 2 * plan.ranks.len() + lengths.iter().map(FxHashSet::len).max().unwrap_or(0) + 1;
    if sizes > ARGUMENT_SIZES {
        return refuse(format!(
            "{:?} needs {sizes} sizes for a call, and a kernel's arguments have room for {ARGUMENT_SIZES}; use fewer ranks, or an algorithm that relays fewer blocks",
            plan.name
        ));
    }
    Ok(sizes)
}
