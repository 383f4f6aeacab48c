//! Writes a collective's operations from the trees of a design.

mod builder;
mod exchange;
mod whole;

use hcclang_ir::{Chunk, CollectiveKind as Kind, Initiator, Interrupt, OpControl, OpKind, Program};

use crate::design::{Algorithm, AlgorithmDesign, Round};
use crate::error::{AlgorithmError, BuildResult};
use crate::family::Family;
use crate::locations::{MemberBuffers, PieceLocations};
use crate::pattern::TreeDirection::{FromOwner, ToOwner};
use crate::pieces::PieceTransfer;

pub use builder::{PendingOp, ProgramBuilder, SourceLines};

/// Appends an algorithm among `members` to a Program. A `layer` overrides the algorithm's.
pub fn algorithm(
    program: &mut Program,
    algorithm: &Algorithm,
    mut members: Vec<MemberBuffers>,
    layer: Option<u8>,
    lines: SourceLines,
    interrupt: &Interrupt,
) -> BuildResult {
    let mut builder = ProgramBuilder::new(program, layer, lines, interrupt);
    for Round { design, groups } in &algorithm.rounds {
        // The groups run side by side, so their steps get the same numbers.
        let start = builder.lines.clone();
        for group in groups {
            builder.lines = start.clone();
            let group = Vec::from_iter(group.iter().map(|&member| members[member]));
            collective(&mut builder, design, &group, interrupt)?;
        }
        for member in &mut members {
            (member.input, member.overwrite_input) = (member.output, true);
        }
    }
    Ok(())
}

/// Appends one design among `members`. Returns the scratch chunks that are each other's images.
pub fn collective(
    builder: &mut ProgramBuilder,
    design: &AlgorithmDesign,
    members: &[MemberBuffers],
    interrupt: &Interrupt,
) -> BuildResult<Vec<[Chunk; 2]>> {
    let &AlgorithmDesign { kind, ref piece_trees, .. } = design;
    AlgorithmError::check_operation_count(
        design.least_operations() + builder.program.operations().len(),
    )?;

    if kind == Kind::All2All {
        return exchange::all_to_all(builder, design, members).map(|()| Vec::new());
    }
    // An in-place pattern has one chunk for all of the data, as both input and output.
    let apart = members.iter().any(|member| member.input != member.output);
    let sliced = [[Kind::AllGather, Kind::Gather], [Kind::ReduceScatter, Kind::Scatter]];
    let locations = PieceLocations::new(
        piece_trees,
        members,
        sliced.map(|kinds| apart && kinds.contains(&kind)),
    )?;
    let mut writer = CollectiveWriter { builder, locations, design, stage: None };
    writer.write(interrupt)?;
    Ok(writer.locations.scratch_images)
}

struct CollectiveWriter<'a, 'p> {
    builder: &'a mut ProgramBuilder<'p>,
    locations: PieceLocations<'a>,
    design: &'a AlgorithmDesign,
    /// That of the latest step.
    stage: Option<u8>,
}

impl CollectiveWriter<'_, '_> {
    fn write(&mut self, interrupt: &Interrupt) -> BuildResult {
        let &AlgorithmDesign { kind, family, root, ref piece_trees, .. } = self.design;
        if family == Family::MeshOneShot {
            return self.reduce_in_order(&Vec::from_iter(
                (0..piece_trees.members).map(|member| (member, 0)),
            ));
        }
        if family == Family::Doubling {
            self.double()?;
            return self.copy_own_pieces();
        }
        match kind {
            Kind::AllReduce | Kind::ReduceScatter | Kind::Reduce => {
                self.reduce_scatter(interrupt)?
            }
            Kind::Scatter | Kind::Broadcast => {
                self.copy(piece_trees.steps_via(root, ToOwner, interrupt)?)?
            }
            _ => {}
        }
        // These keep both fabrics full. If the AllGather began early, it would only delay the first half.
        if matches!(family, Family::Parallel | Family::OmniPipe)
            && matches!(kind, Kind::AllReduce | Kind::Broadcast)
        {
            self.builder.end_stage()?;
        }
        match kind {
            Kind::AllReduce | Kind::AllGather => {
                self.copy(piece_trees.all_steps(FromOwner, interrupt)?)?
            }
            Kind::Gather | Kind::Reduce => {
                self.copy(piece_trees.steps_via(root, FromOwner, interrupt)?)?
            }
            Kind::Broadcast => {
                // Skip what the receiver already has: the root has everything, and the scatter left
                // each piece at every member on its path.
                let mut steps = piece_trees.all_steps(FromOwner, interrupt)?;
                for step in &mut steps {
                    step.retain(|message| {
                        let (to, piece) = (message.to as usize, message.piece as usize);
                        to != root && !self.locations.is_written(to, piece)
                    });
                }
                self.copy(steps)?;
            }
            _ => {}
        }
        self.copy_own_pieces()
    }

    /// Turns a transfer into a copy to the piece's home on the receiver.
    fn deliver(&mut self, message: PieceTransfer) -> Result<PendingOp, AlgorithmError> {
        let PieceTransfer { to, from, layer, piece, .. } = message;
        let src = self.locations.read(from as usize, piece as usize);
        let dst =
            self.locations.home_for_write(self.builder.program, to as usize, piece as usize)?;
        Ok(PendingOp {
            motion: OpKind::Copy,
            src,
            dst,
            control: OpControl { layer, ..OpControl::default() },
        })
    }

    /// NHR, NB and RHD have one partner in each step, and need a stage boundary between steps. With
    /// data dependencies alone, a later step would start early and take bandwidth from the step on
    /// the critical path.
    fn separate_steps(&mut self, step: &[PieceTransfer]) -> BuildResult {
        let stage = step.first().map(|transfer| transfer.stage).or(self.stage);
        let last = std::mem::replace(&mut self.stage, stage);
        match self.design.family {
            _ if last.is_some() && last != stage => self.builder.end_stage(),
            Family::Nhr | Family::NhrClos | Family::Nb | Family::Rhd => self.builder.end_stage(),
            _ => Ok(()),
        }
    }

    fn copy(&mut self, steps: Vec<Vec<PieceTransfer>>) -> BuildResult {
        for step in steps {
            let copies: Result<Vec<_>, _> =
                step.iter().map(|&message| self.deliver(message)).collect();
            self.separate_steps(&step)?;
            self.builder.step([&copies?])?;
        }
        Ok(())
    }

    /// Leaves the full reduction of each piece with its owner.
    fn reduce_scatter(&mut self, interrupt: &Interrupt) -> BuildResult {
        let AlgorithmDesign { family, piece_trees, .. } = self.design;
        if matches!(family, Family::MeshStrict | Family::Mesh2Die) {
            let owners =
                piece_trees.pieces.iter().enumerate().map(|(index, piece)| (piece.owner(), index));
            return self.reduce_in_order(&Vec::from_iter(owners));
        }
        // In `mesh-chunk` the senders take turns so that each can reduce directly into the
        // destination.
        let by = (*family == Family::MeshChunk).then_some(Initiator::Src);
        let steps = piece_trees.all_steps(ToOwner, interrupt)?;
        // With a single step, all received data is staged in scratch while the local value is
        // copied. With several, the first received value initialises the total, and the local value
        // is added to it.
        let own_first = steps.len() == 1 && by.is_none();
        for step in steps {
            let (mut starts, mut own, mut arrivals) = (Vec::new(), Vec::new(), Vec::new());
            for &message in &step {
                let (to, piece) = (message.to as usize, message.piece as usize);
                let apart =
                    (!self.locations.is_written(to, piece)).then(|| self.locations.read(to, piece));
                let mut arrival = self.deliver(message)?;
                arrival.control.by = by;
                match apart.filter(|&value| value != arrival.dst) {
                    Some(value) if !own_first => {
                        own.push(PendingOp::new(OpKind::Reduce, value, arrival.dst));
                        starts.push(arrival);
                        continue;
                    }
                    Some(value) => starts.push(PendingOp::new(OpKind::Copy, value, arrival.dst)),
                    None => {}
                }
                arrivals.push(PendingOp { motion: OpKind::Reduce, ..arrival });
            }
            self.separate_steps(&step)?;
            self.builder.step([&starts, &own, &arrivals])?;
        }
        Ok(())
    }

    /// Copies to the output the pieces that a member had from the start, and so never received.
    fn copy_own_pieces(&mut self) -> BuildResult {
        let AlgorithmDesign { kind, root, piece_trees, .. } = self.design;
        let copies = piece_trees.pieces.iter().enumerate().filter_map(|(index, piece)| {
            let origin =
                if matches!(kind, Kind::Scatter | Kind::Broadcast) { *root } else { piece.owner() };
            let dst = self.locations.output(origin, index);
            let dst = dst.filter(|_| piece_trees.orbits.is_representative(origin))?;
            let src = self.locations.read(origin, index);
            (src != dst).then(|| PendingOp::new(OpKind::Copy, src, dst))
        });
        let copies = Vec::from_iter(copies);
        self.builder.step([&copies])
    }
}
