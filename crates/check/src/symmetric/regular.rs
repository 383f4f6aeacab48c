//! Checks the claim of symmetry: that every step has images, and that shifts move the data of a
//! transfer alike in all of its places.

use hcclang_ir::{
    Action, Counts, Fault, FaultCode, Interrupt, Piece, Place, Step, SymmetricPlan, Transfer,
    group_digits,
};

use super::UNROLLED_STEPS;
use crate::events::LocatedStep;
use crate::tally::{Site, Tally};
use crate::{CheckError, engine};

const TITLE: &str = "the Plan does not have the symmetry that it declares";
const HELP: &str = "cut the data into pieces that lie within one step of each axis or cover all its steps, or declare fewer axes";

pub fn check_header(plan: &SymmetricPlan) -> Result<(), CheckError> {
    plan.validate_header().map_err(|cause| {
        CheckError::Faults(vec![
            Fault::new(FaultCode::BrokenSymmetry, TITLE).note(cause.to_string()),
        ])
    })
}

/// Fails unless the Plan can be unrolled.
pub fn check_steps(plan: &SymmetricPlan, interrupt: &Interrupt) -> Result<(), CheckError> {
    let fault = Fault::new(FaultCode::BrokenSymmetry, TITLE).help(HELP);
    blame_steps(plan, &fault, interrupt, |step| Some(plan.validate_step(step).err()?.to_string()))
}

/// Fails if the Plan, which is valid, can be proved only by unrolling it.
pub fn check_provable(plan: &SymmetricPlan, interrupt: &Interrupt) -> Result<(), CheckError> {
    let steps = plan.unrolled_size().steps;
    let note = format!(
        "it would have to be unrolled, to {} steps, and the limit for that is {}",
        group_digits(steps),
        group_digits(UNROLLED_STEPS)
    );
    if !engine::judges_representatives(&plan.base.target) {
        let title = format!("target {} is proved only rank by rank", plan.base.target);
        let fault = Fault::new(FaultCode::PlanTooLarge, title).limit(steps, UNROLLED_STEPS);
        return Err(CheckError::Faults(vec![fault.note(note)]));
    }
    let fault = Fault::new(FaultCode::BrokenSymmetry, TITLE).note(note).help(HELP);
    blame_steps(plan, &fault, interrupt, |step| match &step.action {
        Action::Transfer(transfer) => irregularity(plan, transfer).map(str::to_owned),
        _ => None,
    })
}

/// Gives `fault` for each line that has a step of which `objection` says something.
fn blame_steps(
    plan: &SymmetricPlan,
    fault: &Fault,
    interrupt: &Interrupt,
    objection: impl Fn(&Step) -> Option<String>,
) -> Result<(), CheckError> {
    let mut tally = Tally::default();
    for (orbit, part) in (0..).zip(&plan.base.ranks) {
        let rank = plan.symmetry.representative(orbit);
        for (queue, steps) in part.queues.iter().enumerate() {
            for (index, step) in steps.iter().enumerate() {
                interrupt.poll()?;
                let Some(clause) = objection(step) else { continue };
                tally.add((TITLE, [Site::of(Some(step)), Site::Unknown]), [rank], || {
                    let here = LocatedStep { rank, queue, index, step };
                    fault.clone().label(here.label(&plan.base, &clause))
                });
            }
        }
    }
    tally.finish()
}

/// A transfer's piece as a run of blocks, also where a flat one runs on from block to block.
pub fn in_blocks(plan: &SymmetricPlan, transfer: &Transfer) -> Piece {
    let (piece, grain) = (transfer.piece, plan.base.grain);
    if piece.width() > grain && transfer.places().any(|place| place.buffer.side().is_some()) {
        return Piece { from: 0, to: grain, blocks: (piece.width() / grain) as u32, ..piece };
    }
    piece
}

/// Why the image of a transfer does not do the image of what the transfer does.
fn irregularity(plan: &SymmetricPlan, transfer: &Transfer) -> Option<&'static str> {
    let (piece, grain) = (in_blocks(plan, transfer), plan.base.grain);
    if transfer.atomic {
        return Some("is an atomic reduction");
    }
    let covered = |Place { rank, buffer, at }| {
        let block = at / plan.shape(rank, buffer)?.width.max(1);
        plan.symmetry.covered_axes(plan.block_axes(rank, buffer), block as u32, piece.blocks)
    };
    if piece.blocks > 1 && transfer.sources.iter().any(|&it| covered(it) != covered(transfer.dst)) {
        return Some("moves blocks that a shift reorders in only some of its buffers");
    }
    if plan.base.counts == Counts::Any || plan.slices.stripes.is_empty() {
        return None;
    }
    let fraction = |place: Place| place.buffer.side().map(|_| place.at % grain);
    let keeps_order =
        |from| plan.slices.keeps_order(&plan.symmetry, grain, from, from + piece.width());
    let stays = transfer.sources.iter().all(|&it| fraction(it) == fraction(transfer.dst));
    if !stays && !transfer.places().filter_map(fraction).all(keeps_order) {
        return Some("moves slices that a shift reorders in only some of its places");
    }
    match plan.base.counts {
        Counts::Exactly { count, .. }
            if transfer.sources.len() > 1 && !count.is_multiple_of(plan.slices.parts) =>
        {
            Some("reduces slices that are not whole elements")
        }
        _ => None,
    }
}
