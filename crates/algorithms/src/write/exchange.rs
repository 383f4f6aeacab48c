//! All2All: each block follows the branch of its sender's tree that ends at its receiver.

use std::ops::Range;

use hcclang_ir::{Chunk, OpControl, OpKind, ProgramError};
use rustc_hash::FxHashMap;

use super::builder::{PendingOp, ProgramBuilder};
use crate::design::AlgorithmDesign;
use crate::error::BuildResult;
use crate::family::Family;
use crate::locations::{ChunkView, MemberBuffers};
use crate::pattern::{TreeDirection, TreeHop};
use crate::pieces::StepBuckets;
use crate::trees::Pipeline;

pub fn all_to_all(
    builder: &mut ProgramBuilder,
    design: &AlgorithmDesign,
    members: &[MemberBuffers],
) -> BuildResult {
    let piece_trees = &design.piece_trees;
    let is_pipeline = design.family == Family::Pipeline;
    let buffer = |chunk: Option<Chunk>| chunk.expect("every member of an All2All has both buffers");
    let view = |chunk: Option<Chunk>| ChunkView::new(buffer(chunk), 0..piece_trees.units);
    let inputs: Vec<_> =
        members.iter().map(|member| view(member.input)).collect::<Result<_, ProgramError>>()?;
    let part = |view: &ChunkView, units: &Range<u64>| {
        view.get(units).expect("the view has all of the data")
    };
    let slice = piece_trees.units / piece_trees.members as u64;

    // In a pipeline, a member keeps the blocks that it relays in their sender's order, so that they
    // arrive in one transfer.
    let mut relays = FxHashMap::default();
    let mut relayed = |builder: &mut ProgramBuilder, relay: usize, sender: usize, units: &_| {
        let rank = members[relay].rank;
        if !is_pipeline {
            return builder.scratch(rank, part(&inputs[sender], units));
        }
        let scratch = match relays.get(&(relay, sender)) {
            Some(&scratch) => scratch,
            None => builder.scratch(rank, buffer(members[sender].input))?,
        };
        relays.insert((relay, sender), scratch);
        Ok(part(&view(Some(scratch))?, units))
    };

    let (mut steps, mut local) = (StepBuckets::default(), Vec::new());
    for receiver in piece_trees.orbits.representatives() {
        builder.poll()?;
        let member = &members[receiver];
        let output = view(member.output)?;
        // In place, a received block is staged in scratch until the block that it replaces has been
        // sent.
        let staging = match member.output.filter(|_| member.overwrite_input) {
            Some(like) => Some(view(Some(builder.scratch(member.rank, like)?))?),
            None => None,
        };
        for (index, piece) in piece_trees.pieces.iter().enumerate() {
            let sender = piece.owner();
            let [start, end] = [piece.units.start, piece.units.end]
                .map(|at| at - sender as u64 * slice + receiver as u64 * slice);
            let (sent, mut dst) =
                (part(&inputs[sender], &(start..end)), part(&output, &piece.units));
            let mut hops = piece_trees.branch(index, receiver, TreeDirection::FromOwner).peekable();
            let staged = match (hops.peek(), &staging) {
                (None, _) => sent,
                (Some((_, last)), _) if is_pipeline && Pipeline::is_outer_step(last.step) => {
                    relayed(builder, receiver, sender, &(start..end))?
                }
                (_, Some(staging)) => part(staging, &piece.units),
                (_, None) => dst,
            };
            if staged != dst {
                local.push(PendingOp::new(OpKind::Copy, staged, dst));
                dst = staged;
            }
            for (_, TreeHop { from, step, layer, lane, .. }) in hops {
                let src = if from == sender {
                    sent
                } else {
                    relayed(builder, from, sender, &(start..end))?
                };
                let control = OpControl { layer, lane, by: None };
                steps.push(step, PendingOp { motion: OpKind::Copy, src, dst, control })?;
                dst = src;
            }
        }
    }

    for (index, mut step) in steps.finish().into_iter().enumerate() {
        let starts_stage = match design.family {
            Family::Pairwise => true,
            Family::Pipeline => Pipeline::is_outer_step(index),
            _ => false,
        };
        if starts_stage && index > 0 {
            builder.program.end_stage()?;
        }
        if is_pipeline {
            step.sort_by_key(|operation| (operation.src.rank(), operation.dst.rank()));
        }
        builder.step([&step])?;
    }
    builder.step([&local])
}
