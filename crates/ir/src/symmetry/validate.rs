//! Whether a SymmetricPlan's steps have images, so that it stands for a Plan at all.

use super::{SlotRotation, SymmetricPlan, Symmetry, SymmetryError, Turn};
use crate::{Action, Collective, CollectiveKind, Counts, Piece, Place, Step, counted, limits};

fn require(holds: bool, cause: impl FnOnce() -> String) -> Result<(), SymmetryError> {
    if holds { Ok(()) } else { Err(SymmetryError(cause())) }
}

impl Symmetry {
    /// Refuses a collective that cannot have this symmetry.
    pub fn require_alike_ranks(&self, collective: &Collective) -> Result<(), SymmetryError> {
        require(self.ranks() == collective.ranks(), || {
            format!("the symmetry is of {}, for {collective}", counted(self.ranks(), "rank"))
        })?;
        if self.axes().is_empty() {
            return Ok(());
        }
        use CollectiveKind::{All2All, AllGather, AllReduce, ReduceScatter};
        require(
            matches!(collective.kind(), AllReduce | AllGather | ReduceScatter | All2All),
            || {
                format!(
                    "the ranks of {} are not alike; only allreduce, allgather, reducescatter and all2all have a symmetry",
                    collective.name()
                )
            },
        )
    }
}

impl SymmetricPlan {
    /// Refuses a Plan in which some step has no image. Whether the Plan is right is for the checker.
    pub fn validate(&self) -> Result<(), SymmetryError> {
        self.validate_header()?;
        self.steps().try_for_each(|(rank, step)| {
            self.validate_step(step).map_err(|cause| {
                let line = step.source.as_ref().map(|source| format!(" at {source}"));
                SymmetryError(format!("a step of rank {rank}{} {cause}", line.unwrap_or_default()))
            })
        })
    }

    /// The part of [`validate`](Self::validate) that looks at no step.
    pub fn validate_header(&self) -> Result<(), SymmetryError> {
        let Self { base, symmetry, slices, slots } = self;
        let collective = &base.collective;
        symmetry.require_alike_ranks(collective)?;
        if symmetry.axes().is_empty() {
            return Ok(());
        }
        require(base.layout().is_none(), || "uneven blocks have no symmetry".to_owned())?;
        require(base.ranks.len() == symmetry.orbits() as usize, || {
            let (listed, orbits) = (counted(base.ranks.len(), "rank"), symmetry.orbits());
            format!("the Plan lists {listed}, and its symmetry has {}", counted(orbits, "orbit"))
        })?;
        require(base.grain <= limits::GRAIN, || format!("the grain is above {}", limits::GRAIN))?;
        slices.validate(symmetry, base.grain)?;
        for (orbit, (part, rotations)) in (0..).zip(base.ranks.iter().zip(slots)) {
            for (index, (slot, &rotation)) in part.slots.iter().zip(rotations).enumerate() {
                let name = || format!("rank {}'s slot{index}", symmetry.representative(orbit));
                require(base.counts == Counts::Any || rotation == SlotRotation::NONE, || {
                    format!("{} rotates, which it may only in a Plan for any count", name())
                })?;
                require(rotation.tenant <= slot.shape.width, || {
                    format!("{} is narrower than its tenants", name())
                })?;
                require(symmetry.rotates(rotation.blocks, slot.shape.blocks), || {
                    format!("the blocks of {} are not whole turns of their axes", name())
                })?;
            }
        }
        Ok(())
    }

    /// The part of [`validate`](Self::validate) for one step, once the header is valid. The error is
    /// a clause whose subject is the step.
    pub fn validate_step(&self, step: &Step) -> Result<(), SymmetryError> {
        match &step.action {
            _ if self.symmetry.axes().is_empty() => Ok(()),
            Action::Transfer(transfer) => {
                let piece = transfer.piece;
                let any = self.base.counts == Counts::Any;
                require(piece.from <= piece.to && (!any || piece.to <= self.base.grain), || {
                    "moves a piece that is not part of a block".to_owned()
                })?;
                if any {
                    self.require_rigid(piece.from, piece.to)?;
                }
                transfer.places().try_for_each(|place| self.validate_place(piece, place))
            }
            Action::Signal(flag) | Action::Wait(flag) => {
                require(flag.peer < self.symmetry.ranks(), || {
                    format!("names rank {}, which does not exist", flag.peer)
                })
            }
            Action::Launch => Ok(()),
        }
    }

    fn require_rigid(&self, from: u64, to: u64) -> Result<(), SymmetryError> {
        require(self.slices.is_rigid(&self.symmetry, self.base.grain, from, to), || {
            let [(a, b), (c, d)] = [from, to].map(|units| self.base.fraction(units));
            format!("takes {a}/{b} to {c}/{d} of a block, which a shift would tear apart")
        })
    }

    fn validate_place(&self, piece: Piece, place: Place) -> Result<(), SymmetryError> {
        let Place { rank, buffer, at } = place;
        let name = || format!("rank {rank}'s {buffer}");
        let shape = self.shape(rank, buffer);
        let shape = shape
            .ok_or_else(|| SymmetryError(format!("names {}, which does not exist", name())))?;
        let (any, is_slot) = (self.base.counts == Counts::Any, buffer.side().is_none());
        if is_slot && !any {
            return Ok(());
        }
        let width = shape.width.max(1);
        let (block, offset) = (at / width, at % width);
        let spans_blocks = !any && piece.width() > width;
        let (blocks, fits) = match piece.width() {
            units if spans_blocks => {
                (units / width, offset == 0 && piece.blocks == 1 && units.is_multiple_of(width))
            }
            units => (piece.blocks.into(), units <= width - offset),
        };
        require(fits && blocks > 0 && block.saturating_add(blocks) <= shape.blocks.into(), || {
            format!("runs out of {}, or out of a block of it", name())
        })?;
        let axes = self.block_axes(rank, buffer);
        require(self.symmetry.covered_axes(axes, block as u32, blocks as u32).is_some(), || {
            let last = block + blocks - 1;
            format!("takes blocks {block} to {last} of {}, which a shift would tear apart", name())
        })?;
        if !any {
            return if spans_blocks {
                Ok(())
            } else {
                self.require_rigid(offset, offset + piece.width())
            };
        }
        let misplaced = || format!("puts data where it does not fit in {}", name());
        if !is_slot {
            return require(offset == piece.from, misplaced);
        }
        require(offset <= piece.from, misplaced)?;
        let carrier = self.tenant_carrier(piece, place, offset);
        require(piece.to <= carrier.end && carrier.end <= self.base.grain, misplaced)?;
        if carrier != (piece.from..piece.to) {
            self.require_rigid(carrier.start, carrier.end)?;
        }
        // The tenant must start within the block in every image.
        let turns = self.slices.turns(&self.symmetry, self.base.grain, carrier.start, carrier.end);
        require(turns.map(Turn::reach_back).sum::<u64>() <= piece.from - offset, misplaced)
    }
}
