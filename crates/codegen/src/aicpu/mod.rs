//! Projects for HCCL's AICPU engine.

mod pairwise;
mod rows;

use hcclang_check::Proved;
use hcclang_ir::aicpu::ARGUMENT_BYTES;
use hcclang_ir::{CollectiveKind, Counts, Interrupt, Plan, Target};
use rustc_hash::FxHashSet;

use crate::family::Family;
use crate::operator::{choose_all_to_all_v, families, prepare};
use crate::phases::Phases;
use crate::placement::{overlay, place};
use crate::tidy::tidy;
use crate::{Error, Project, Request, project, prove, refuse};

/// The most that a kernel's argument takes before a V variant's sizes.
const PARAMETER_BYTES: usize = 256;

/// Whether [`aicpu`] takes a Plan as it is. For any other, compile [`to_program`](crate::to_program)
/// of it for [`Target::AICPU`].
pub fn suits_aicpu(proved: &Proved) -> bool {
    let plan = proved.plan();
    plan.target == Target::AICPU
        && plan.counts == Counts::Any
        && proved.report().warnings.is_empty()
        && (0..plan.collective.ranks()).all(|rank| rows::notifies(plan, rank).is_some())
}

/// Generates an operator project for the AICPU engine.
pub fn aicpu(request: &Request, interrupt: &Interrupt) -> Result<Project, Error> {
    let mut prepared = prepare(request, Target::AICPU, suits_aicpu, |proved, in_place| {
        let tidied = prove(tidy(proved.plan()), interrupt)?;
        place(tidied.as_ref().unwrap_or(proved), in_place, interrupt)
    })?;
    let separate = |proved: &Proved| pairwise::separate_pairs(proved, interrupt);
    let mut warnings =
        Vec::from_iter(choose_all_to_all_v(&mut prepared, request.symbol, separate)?);
    for one in &mut prepared {
        check_arguments(one.proved.plan())?;
        one.phases = Phases::new(&one.proved, interrupt)?;
    }
    let families = families(&prepared, rows::steps, interrupt)?;
    if let Some(Family { name, .. }) = families.iter().find(|family| family.doubles_channels) {
        warnings.push(format!(
            "{name} may join two ranks on two layers, which takes two channels; the competition allows one for each peer"
        ));
    }
    project::render(request, &prepared, &families, warnings)
}

/// The steps that an operator runs for a Plan in place, when it is called in place. It works on a
/// copy of any input that it changes and that the output does not cover.
pub fn called_in_place(proved: &Proved, interrupt: &Interrupt) -> Result<Proved, Error> {
    let collective = proved.plan().collective.clone();
    let (apart, _) = place(proved, false, interrupt)?;
    Ok(prove(overlay(apart.plan(), collective), interrupt)?.unwrap_or(apart))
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
