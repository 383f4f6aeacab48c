//! Sums of 16-bit floats that are rounded once.
//!
//! A fold adds in fp32 anyway. Where a sum takes several steps, its partial results must stay in
//! scratch, which then holds fp32, and must never pass through the output.

use hcclang_check::Proved;
use hcclang_ir::{
    Action, BufferId, BufferShape, Interrupt, Piece, Place, Plan, Side, Slot, SlotKind, Step,
    Transfer,
};
use hcclang_transform::placement::{relocate, with_ranks};

use super::guards::{Guard, with_guards};
use crate::common::proof::try_prove;
use crate::error::{Error, refuse};

/// Whether some reduction may leave a partial sum. In a built-in collective, one that has a source
/// for each rank does not.
pub fn keeps_partial_sums(plan: &Plan) -> bool {
    let whole = plan.collective.kind().reduces().then_some(plan.ranks.len());
    plan.transfers().any(|(_, it)| it.sources.len() > 1 && Some(it.sources.len()) != whole)
}

/// The Plan with a slot in place of each output. A rank's first block copies that slot out last.
pub fn with_sums_in_scratch(proved: &Proved, interrupt: &Interrupt) -> Result<Proved, Error> {
    let plan = proved.plan();
    let parts = (0..).zip(&plan.ranks).map(|(rank, part)| {
        let (mut part, blocks) = (part.clone(), plan.collective.blocks(rank, Side::Output));
        if blocks == 0 || part.queues.len() == 1 {
            return part;
        }
        let (buffer, mut writers) = (BufferId::slot(part.slots.len() as u32), Vec::new());
        let shape = BufferShape { blocks, width: plan.grain };
        part.slots.push(Slot { kind: SlotKind::Scratch, shape });
        for (queue, steps) in part.queues.iter_mut().enumerate() {
            let mut last_write = None;
            for (index, step) in steps.iter_mut().enumerate() {
                let Action::Transfer(transfer) = &mut step.action else { continue };
                last_write =
                    (transfer.dst.buffer == BufferId::OUTPUT).then_some(index).or(last_write);
                relocate(transfer, |it| {
                    if it.buffer == BufferId::OUTPUT { Place { buffer, ..it } } else { it }
                });
            }
            writers.extend(last_write.filter(|_| queue > 1).map(|index| (queue, index)));
        }
        let place = |buffer, block: u32| Place { rank, buffer, at: u64::from(block) * plan.grain };
        let copies = (0..blocks).map(|block| {
            let length = plan.collective.length_of(rank, Side::Output, block);
            let copy = Transfer {
                piece: Piece { length, from: 0, to: plan.grain, blocks: 1 },
                dst: place(BufferId::OUTPUT, block),
                sources: [place(buffer, block)].into_iter().collect(),
                layer: None,
                done: None,
                atomic: false,
            };
            Step { action: Action::Transfer(Box::new(copy)), source: None }
        });
        let end = part.queues[1].len() - 1;
        part.queues[1].splice(end..end, copies);
        let guards = writers.into_iter().map(|after| Guard { before: (1, end), after });
        with_guards(rank, &part, &Vec::from_iter(guards))
    });
    let staged = with_ranks(plan, plan.collective.clone(), parts.collect());
    match try_prove(staged, interrupt)? {
        Some(proved) if proved.report().unproved.is_none() => Ok(proved),
        _ => refuse(format!(
            "{:?} has no form that keeps its partial sums in fp32; state all of its outputs, or leave out --accumulate",
            plan.name
        )),
    }
}
