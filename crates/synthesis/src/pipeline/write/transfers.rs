//! Where a pipeline keeps its batches, and the transfers between those places.

use std::ops::Range;

use hcclang_ir::{Chunk, CollectiveKind as Kind, Initiator, OpControl, OpKind, Rank, Side};

use super::{Area, Batch, PipelineWriter, SlotRole, StagedTransfer, Written};
use crate::evaluate::CandidateError;
use crate::hubs::cut;
use crate::pipeline::stages::TransferRole;
use crate::pipeline::{Pacing, Pulls};

impl PipelineWriter<'_> {
    /// In an AllReduce each batch is another fraction of the block, which needs a slot of its own.
    /// With barriers, the compiler finds the slots that are free.
    pub(super) fn slot(&self, role: SlotRole, batch: Batch) -> Area {
        let levels = self.band(batch).share.levels.len();
        let longer = match self.params.pacing {
            _ if role != SlotRole::Store => 0,
            Pacing::Staggered => 2 * levels,
            Pacing::Slots | Pacing::Barriers => levels,
        };
        let turns = self.params.slots as usize + longer;
        match self.is_packed() || self.params.pacing == Pacing::Barriers {
            true => Area::Slot(
                role,
                batch.band,
                batch.parts,
                2 * batch.step + usize::from(self.has_summed),
            ),
            false => Area::Slot(role, batch.band, 0, batch.step % turns),
        }
    }

    /// Where a rank keeps a batch for its peers.
    pub(super) fn store(&self, batch: Batch) -> Area {
        if self.is_spreading() && self.search.problem.request.target.shares_user_buffers {
            Area::User(Side::Output)
        } else {
            self.slot(SlotRole::Store, batch)
        }
    }

    /// A rank's buffer, or its image of its representative's scratch.
    fn buffer(&mut self, area: Area, rank: Rank) -> Result<Chunk, CandidateError> {
        if let Area::User(side) = area {
            return Ok(self.program.buffer(rank, side)?);
        } else if let Some(&known) = self.scratch.get(&(area, rank)) {
            return Ok(known);
        }
        let side = if self.search.problem.request.kind == Kind::AllGather {
            Side::Output
        } else {
            Side::Input
        };
        let scratch = self.program.scratch(rank, self.program.buffer(rank, side)?)?;
        self.scratch.insert((area, rank), scratch);
        let representative = self.symmetry.locate(rank).0;
        if representative != rank {
            let own = self.buffer(area, representative)?;
            self.images.push([own, scratch]);
        }
        Ok(scratch)
    }

    /// The chunks that some slices of some parts take at a rank.
    fn chunks(
        &mut self,
        batch: Batch,
        (area, rank): (Area, Rank),
        mut parts: Range<Rank>,
        slices: Range<usize>,
    ) -> Result<Vec<Chunk>, CandidateError> {
        let mut units = self.layout.all_units();
        match area {
            _ if self.is_packed() => {}
            Area::User(side) if self.search.problem.collective.blocks(rank, side) == 1 => {
                (parts, units) = (0..1, self.layout.units)
            }
            Area::User(_) | Area::Slot(SlotRole::Carry, ..) => {}
            // All batches that take turns in a slot lie where the rank's own would.
            Area::Slot(..) => {
                let first = rank - rank % batch.parts + parts.start % batch.parts;
                parts = first..first + (parts.end - parts.start);
            }
        }
        let (buffer, ranges) =
            (self.buffer(area, rank)?, self.layout.ranges(self.band(batch), parts, slices));
        Ok(ranges.into_iter().map(|range| cut(buffer, range, units)).collect::<Result<_, _>>()?)
    }

    /// Adds one transfer, which becomes a group with an operation for each of its ranges.
    pub(super) fn send(
        &mut self,
        kind: OpKind,
        batch: Batch,
        [src, dst]: [(Area, Rank); 2],
        parts: Range<Rank>,
        slices: Range<usize>,
    ) -> Written {
        self.search.interrupt.poll()?;
        let sources = self.chunks(batch, src, parts.clone(), slices.clone())?;
        if src == dst || sources.is_empty() {
            return Ok(());
        }
        let mut control = OpControl { lane: self.lane, ..OpControl::default() };
        if src.1 != dst.1 {
            let link = self.links.between(src.1, dst.1, self.symmetry.orbits());
            let cause =
                || format!("a failed link leaves no way from rank {} to rank {}", src.1, dst.1);
            control.layer = link.ok_or_else(|| CandidateError::Unsuitable(cause()))?.layer;
            let is_pulled = self.is_spreading()
                && matches!(src.0, Area::Slot(..))
                && match self.params.pulls {
                    Pulls::None => false,
                    Pulls::Leaves => matches!(dst.0, Area::User(_)),
                    Pulls::All => true,
                };
            control.by = Some(if is_pulled { Initiator::Dst } else { Initiator::Src });
        }
        let destinations = self.chunks(batch, dst, parts, slices)?;
        let size = self.layout.team.size;
        let role = match src.1 {
            from if from == dst.1 => TransferRole::Local,
            from if from / size == dst.1 / size => TransferRole::Team,
            _ => TransferRole::Ring,
        };
        let stage = match self.params.pacing {
            Pacing::Slots => 0,
            pacing => {
                let is_reused = pacing == Pacing::Staggered && matches!(dst.0, Area::Slot(..));
                self.clock.place(role, src.0, dst.0, kind == OpKind::Reduce, is_reused)
            }
        };
        self.transfers.push(StagedTransfer {
            stage,
            kind,
            control,
            ends: sources.into_iter().zip(destinations).collect(),
        });
        Ok(())
    }
}
