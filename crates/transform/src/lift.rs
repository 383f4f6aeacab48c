//! Recovers a Program from a Plan, so that it can be compiled for another Target.
//!
//! A Plan without races computes the same in every order in which its queues could run. Unordered
//! atomic reductions get one of their possible orders.

use hcclang_ir::{
    Action, BufferId, Chunk, Initiator, Interrupt, Interrupted, OpControl, OpKind, Place, Plan,
    Program, ProgramError, Rank, Side, Source, SourceId, Transfer,
};
use rustc_hash::FxHashMap;

/// What becomes of the Plan's choice between pushing and pulling.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Initiators {
    /// What was pushed stays pushed, and what was pulled stays pulled.
    Keep,
    /// The compiler chooses again.
    Forget,
}

/// Why there is no Program.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum LiftError {
    /// A Program cannot hold the transfers of the Plan of this name.
    #[error("{0:?}: {1}")]
    Program(String, ProgramError),
    /// The caller gave up.
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

/// A Program that moves and reduces the same data, along the same paths and in the same trees. The
/// queues and flags are left to the compiler.
///
/// The Plan must be proved, or come from the compiler.
pub fn lift(
    plan: &Plan,
    initiators: Initiators,
    interrupt: &Interrupt,
) -> Result<Program, LiftError> {
    let program = Program::new(&plan.name, plan.collective.clone());
    let mut lifter =
        Lifter { plan, program, pages: FxHashMap::default(), sources: FxHashMap::default() };
    plan.walk(interrupt, |(rank, ..), step, _| {
        let Action::Transfer(transfer) = &step.action else { return Ok(()) };
        let by = if transfer.dst.rank == rank { Initiator::Dst } else { Initiator::Src };
        let by = (initiators == Initiators::Keep).then_some(by);
        let control = OpControl { by, layer: transfer.layer, lane: None };
        let lifted = lifter.transfer(transfer, control, step.source.as_deref());
        lifted.map_err(|error| LiftError::Program(plan.name.clone(), error))
    })?;
    Ok(lifter.program)
}

struct Lifter<'a> {
    plan: &'a Plan,
    program: Program,
    /// Slots are cut into pages of one block, as a Program can size scratch only like its chunks.
    pages: FxHashMap<(Rank, BufferId, u64), Chunk>,
    sources: FxHashMap<Option<&'a Source>, SourceId>,
}

impl<'a> Lifter<'a> {
    fn transfer(
        &mut self,
        transfer: &Transfer,
        control: OpControl,
        source: Option<&'a Source>,
    ) -> Result<(), ProgramError> {
        let (plan, piece) = (self.plan, transfer.piece);
        let unknown = || Source { file: plan.name.clone(), line: 1, step: None };
        let source = *self
            .sources
            .entry(source)
            .or_insert_with(|| self.program.add_source(source.cloned().unwrap_or_else(unknown)));
        for block in 0..u64::from(piece.blocks) {
            let mut done = 0;
            while done < piece.width() {
                let here = |place: Place| {
                    let width = plan.shape(place.rank, place.buffer).map_or(0, |shape| shape.width);
                    Place { at: place.at + block * width + done, ..place }
                };
                let places = Vec::from_iter(transfer.places().map(here));
                let room = places.iter().map(|place| plan.grain - place.at % plan.grain);
                let units = room.fold(piece.width() - done, u64::min);
                let chunks = places.iter().map(|&place| self.chunk(place, units));
                let chunks = chunks.collect::<Result<Vec<_>, _>>()?;
                self.fold(&places, chunks, control, source)?;
                done += units;
            }
        }
        Ok(())
    }

    /// Both lists have the destination, then the sources.
    fn fold(
        &mut self,
        places: &[Place],
        mut chunks: Vec<Chunk>,
        control: OpControl,
        source: SourceId,
    ) -> Result<(), ProgramError> {
        let dst = chunks[0];
        let own = places[1..].iter().rposition(|&place| place == places[0]);
        let sum = match own {
            Some(1) => {
                chunks.swap(1, 2);
                dst
            }
            Some(2..) => self.program.scratch(dst.rank(), dst)?,
            _ => dst,
        };
        let mut push = |kind, src: Chunk, dst: Chunk| {
            let control = if src.rank() == dst.rank() { OpControl::default() } else { control };
            self.program.push(kind, src, dst, control, source)
        };
        push(OpKind::Copy, chunks[1], sum)?;
        chunks[2..].iter().try_for_each(|&chunk| push(OpKind::Reduce, chunk, sum))?;
        push(OpKind::Copy, sum, dst)
    }

    fn chunk(
        &mut self,
        Place { rank, buffer, at }: Place,
        units: u64,
    ) -> Result<Chunk, ProgramError> {
        let (block, offset) = (at / self.plan.grain, at % self.plan.grain);
        let page = match (buffer.side(), self.pages.get(&(rank, buffer, block))) {
            (Some(side), _) => self.block(rank, side, block)?,
            (None, Some(&page)) => page,
            (None, None) => {
                let collective = &self.plan.collective;
                let holder =
                    (0..collective.ranks()).find(|&rank| collective.blocks(rank, Side::Input) > 0);
                let like = self.block(holder.unwrap_or(0), Side::Input, 0)?;
                let page = self.program.scratch(rank, like)?;
                self.pages.insert((rank, buffer, block), page);
                page
            }
        };
        page.split(self.plan.grain)?.join(offset..offset + units).ok_or(ProgramError::EmptyPart)
    }

    fn block(&self, rank: Rank, side: Side, index: u64) -> Result<Chunk, ProgramError> {
        let blocks = self
            .program
            .buffer(rank, side)?
            .split(self.plan.collective.blocks(rank, side).into())?;
        blocks.join(index..index + 1).ok_or(ProgramError::EmptyPart)
    }
}
