//! Converts symmetric Plans between in place and out of place, as [`placement`](crate::placement)
//! does plain ones. They must have axes, serve every count, and keep their user buffers from peers.

use hcclang_ir::{
    Action, BufferId, BufferShape, Collective, CollectiveKind, Piece, Place, Side, Slot, SlotKind,
    SlotRotation, Step, SymmetricPlan, Transfer,
};

use crate::placement::{self, relocate, with_placement};

/// What an out-of-place Plan does when each output aliases its input, as in `collective`.
pub fn to_in_place(plan: &SymmetricPlan, collective: Collective) -> SymmetricPlan {
    SymmetricPlan {
        base: placement::to_in_place(&plan.base, collective),
        symmetry: plan.symmetry.clone(),
        slices: plan.slices.clone(),
        slots: plan.slots.clone(),
    }
}

/// An in-place Plan in a form out of place, in which each rank works on a copy of its input. `None`
/// if it is out of place already.
///
/// The copy is in the output. That of a ReduceScatter is in a new slot that turns as the input does.
pub fn to_out_of_place(plan: &SymmetricPlan) -> Option<SymmetricPlan> {
    let (old, grain) = (&plan.base.collective, plan.base.grain);
    let collective = with_placement(old, false).filter(|_| old.in_place())?;
    let mut converted = plan.clone();
    converted.base.collective = collective;
    converted.slots.resize(plan.base.ranks.len(), Vec::new());
    for (orbit, (part, rotations)) in
        (0..).zip(converted.base.ranks.iter_mut().zip(&mut converted.slots))
    {
        let rank = plan.symmetry.representative(orbit);
        let place = |buffer, block: u32| Place { rank, buffer, at: u64::from(block) * grain };
        let copy = |src, dst, blocks| {
            let (piece, sources) =
                (Piece { length: 0, from: 0, to: grain, blocks }, [src].into_iter().collect());
            let copy = Transfer { piece, dst, sources, layer: None, done: None, atomic: false };
            Step { action: Action::Transfer(Box::new(copy)), source: None }
        };
        let (blocks, needs_slot) =
            (old.blocks(rank, Side::Input), old.kind() == CollectiveKind::ReduceScatter);
        let work =
            if needs_slot { BufferId::slot(part.slots.len() as u32) } else { BufferId::OUTPUT };
        for step in part.queues.iter_mut().flatten() {
            let Action::Transfer(transfer) = &mut step.action else { continue };
            relocate(transfer, |place| match place.buffer {
                BufferId::INPUT => Place { buffer: work, ..place },
                _ => place,
            });
        }
        let first = old.home(rank, Side::Input).1;
        part.queues[0].insert(0, copy(place(BufferId::INPUT, 0), place(work, first), blocks));
        if needs_slot {
            rotations.resize(part.slots.len(), SlotRotation::NONE);
            rotations.push(SlotRotation {
                tenant: grain,
                blocks: plan.block_axes(rank, BufferId::INPUT),
            });
            part.slots.push(Slot {
                kind: SlotKind::Scratch,
                shape: BufferShape { blocks, width: grain },
            });
            part.queues[0].push(copy(place(work, rank), place(BufferId::OUTPUT, 0), 1));
        }
    }
    Some(converted)
}
