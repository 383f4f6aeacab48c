//! Projects for HCCL's AICPU engine.

mod pairwise;
mod rows;

use hcclang_check::Proved;
use hcclang_ir::{Counts, Interrupt, Target};

use crate::family::Family;
use crate::operator::{Prepared, choose_all_to_all_v, families, prepare};
use crate::placement::place;
use crate::tidy::tidy;
use crate::{Error, Project, Request, project, prove, refuse};

/// The notifies that all threads of a communicator have together.
const THREAD_NOTIFIES: i64 = 65_536;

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
    check_notifies(&prepared)?;
    let families =
        families(&prepared, |lowering, rank| Some(rows::steps(lowering, rank)), interrupt)?;
    if let Some(Family { name, .. }) = families.iter().find(|family| family.doubles_channels) {
        warnings.push(format!(
            "{name} may join two ranks on two layers, which takes two channels; the competition allows one for each peer"
        ));
    }
    project::render(request, &prepared, &families, warnings)
}

/// Plans for one number of ranks share their threads, which all but the first acquire alike.
fn check_notifies(prepared: &[Prepared]) -> Result<(), Error> {
    // The most threads, and the most notifies of the first and of any other.
    let mut by_ranks = rustc_hash::FxHashMap::<u32, [i64; 3]>::default();
    for plan in prepared.iter().map(|one| one.proved.plan()) {
        let ranks = plan.collective.ranks();
        let most = by_ranks.entry(ranks).or_insert([1; 3]);
        for (_, (thread, notify)) in
            (0..ranks).flat_map(|rank| rows::notifies(plan, rank)).flatten()
        {
            let which = if thread == 0 { 1 } else { 2 };
            (most[0], most[which]) = (most[0].max(thread + 1), most[which].max(notify + 1));
        }
        let [threads, first, other] = *most;
        let needed = first.max(other) + (threads - 1) * other;
        if needed >= THREAD_NOTIFIES {
            return refuse(format!(
                "{:?} needs {needed} notifies on {threads} threads, and a communicator has {THREAD_NOTIFIES}; use fewer ranks, or an algorithm with fewer transfers",
                plan.name
            ));
        }
    }
    Ok(())
}
