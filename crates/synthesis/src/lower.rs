//! Writes a schedule as a Program.

use hcclang_ir::{
    Chunk, CollectiveKind, Initiator, Interrupt, OpControl, OpKind, Program, ProgramError, Rank,
    Side, Source, SourceId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::evaluate::CandidateError;
use crate::overlay::{Overlay, OverlayEdge};
use crate::problem::Problem;
use crate::schedule::{PieceSchedule, RoutedPiece};
use crate::timetable::{StepKind, Timetable, TimetableStep};

/// How many decisions are left to the compiler.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LoweringStyle {
    /// The compiler picks the order and the initiator of each transfer, and coalesces and fuses
    /// what it can.
    Free,
    /// Each edge gets a lane on its sender, with the transfers in the timetable's order.
    Pushed,
    /// Like `Pushed`, but receivers read finished data. If peers cannot address user buffers, this
    /// saves a copy at each leaf.
    Pulled,
}

impl LoweringStyle {
    /// The styles that are worth trying for a problem.
    pub fn all(problem: &Problem) -> Vec<Self> {
        use CollectiveKind::{Reduce, ReduceScatter, ReduceScatterV};
        let broadcasts = !matches!(problem.request.kind, Reduce | ReduceScatter | ReduceScatterV);
        let pulls = broadcasts && !problem.request.target.shares_user_buffers;
        [Self::Pushed, Self::Free].into_iter().chain(pulls.then_some(Self::Pulled)).collect()
    }
}

/// A rank's local operations rotate over this many lanes, so that its memory stays busy during
/// their start-up latency.
pub const LOCAL_LANES: u16 = 8;

struct ScheduleWriter<'a> {
    problem: &'a Problem<'a>,
    schedule: &'a PieceSchedule,
    style: LoweringStyle,
    program: Program,
    /// For each piece and rank: where the partial result is, and where the finished piece is.
    partial: FxHashMap<(u32, Rank), Chunk>,
    finished: FxHashMap<(u32, Rank), Chunk>,
    /// For each piece and sender: where the receiver has staged its partial result.
    staged: FxHashMap<(u32, Rank), Chunk>,
    /// For each piece and rank: the sender whose partial result is reduced first.
    first: FxHashMap<(u32, Rank), Rank>,
    /// The pairs of a piece and a rank that forwards the finished piece.
    relays: FxHashSet<(u32, Rank)>,
    /// Copies that are deferred to the end, because their outputs may still hold input.
    last: Vec<(Chunk, Chunk)>,
    /// For each rank: the lane of its latest local work.
    local_lanes: Vec<u16>,
    /// The source locations that reports show: one for local copies, then one for each
    /// [`StepKind`].
    sources: [SourceId; 4],
}

pub fn lower(
    problem: &Problem,
    overlay: &Overlay,
    schedule: &PieceSchedule,
    timetable: &Timetable,
    style: LoweringStyle,
    interrupt: &Interrupt,
) -> Result<Program, CandidateError> {
    let name = format!("{}/synthesized", problem.request.kind);
    let mut program = Program::new(name.clone(), problem.collective.clone());
    let sources = [1, 2, 3, 4]
        .map(|line| program.add_source(Source { file: name.clone(), line, step: None }));
    let mut writer = ScheduleWriter {
        problem,
        schedule,
        style,
        program,
        partial: FxHashMap::default(),
        finished: FxHashMap::default(),
        staged: FxHashMap::default(),
        first: FxHashMap::default(),
        relays: FxHashSet::default(),
        last: Vec::new(),
        local_lanes: vec![0; problem.ranks() as usize],
        sources,
    };
    for step in timetable.steps.iter().rev() {
        let OverlayEdge { from, to, .. } = overlay.edges[step.edge as usize];
        match step.kind {
            StepKind::SendPartial => {}
            StepKind::Reduce => drop(writer.first.insert((step.piece, to), from)),
            StepKind::SendResult => drop(writer.relays.insert((step.piece, from))),
        }
    }
    let mut counts = vec![LOCAL_LANES; problem.ranks() as usize];
    let mut lanes = FxHashMap::default();
    writer.copy_own_blocks()?;
    for &step in &timetable.steps {
        interrupt.poll()?;
        let edge = &overlay.edges[step.edge as usize];
        let pulls = style == LoweringStyle::Pulled && step.kind == StepKind::SendResult;
        let lane = (style != LoweringStyle::Free && step.kind != StepKind::Reduce).then(|| {
            *lanes.entry((step.edge, pulls)).or_insert_with(|| {
                let count = &mut counts[if pulls { edge.to } else { edge.from } as usize];
                std::mem::replace(count, count.wrapping_add(1))
            })
        });
        let control = OpControl { by: pulls.then_some(Initiator::Dst), layer: edge.layer, lane };
        match step.kind {
            StepKind::SendPartial => writer.send_partial(step, edge, control),
            StepKind::Reduce => writer.reduce(step, edge),
            StepKind::SendResult => writer.send_result(step, edge, control),
        }?;
    }
    for (src, dst) in std::mem::take(&mut writer.last) {
        writer.program.push(OpKind::Copy, src, dst, OpControl::default(), sources[0])?;
    }
    Ok(writer.program)
}

impl ScheduleWriter<'_> {
    /// A piece's range within a user buffer.
    fn part(&self, rank: Rank, side: Side, piece: &RoutedPiece) -> Result<Chunk, ProgramError> {
        let (grain, units) = (self.schedule.grain, &piece.units);
        let start = grain * u64::from(if side == Side::Input { piece.input } else { piece.output });
        let all = grain * u64::from(self.problem.collective.blocks(rank, side));
        let units = self
            .program
            .buffer(rank, side)?
            .split(all)?
            .join(start + units.start..start + units.end);
        units.ok_or(ProgramError::EmptyPart)
    }

    /// Copies the blocks that stay on a rank, and the first term of its own sums. This comes first,
    /// while the rank's memory is idle.
    fn copy_own_blocks(&mut self) -> Result<(), ProgramError> {
        use CollectiveKind as Kind;
        let (collective, root) = (&self.problem.collective, self.problem.request.root);
        for rank in 0..collective.ranks() {
            let (input, output) = match collective.kind() {
                Kind::AllGather | Kind::AllGatherV => (0, rank),
                Kind::All2All | Kind::All2AllV => (rank, rank),
                Kind::Broadcast if rank == root => (0, 0),
                Kind::Gather if rank == root => (0, rank),
                Kind::Scatter if rank == root => (rank, 0),
                _ => continue,
            };
            let (units, inward, outward) = (0..self.schedule.grain, Vec::new(), Vec::new());
            let whole =
                RoutedPiece { input, output, units, hub: rank, sink: None, inward, outward };
            let (src, dst) =
                (self.part(rank, Side::Input, &whole)?, self.part(rank, Side::Output, &whole)?);
            self.program.push(OpKind::Copy, src, dst, OpControl::default(), self.sources[0])?;
        }
        let sums = (0..).zip(&self.schedule.pieces).filter(|(_, piece)| !piece.inward.is_empty());
        for (index, piece) in sums {
            let (input, output) = (
                self.part(piece.hub, Side::Input, piece)?,
                self.part(piece.hub, Side::Output, piece)?,
            );
            self.finished.insert((index, piece.hub), output);
            // Otherwise the first partial result is received directly into the output, and no copy
            // is needed.
            if collective.in_place() || !self.problem.request.target.shares_user_buffers {
                self.program.push(
                    OpKind::Copy,
                    input,
                    output,
                    OpControl::default(),
                    self.sources[0],
                )?;
                self.partial.insert((index, piece.hub), output);
            }
        }
        Ok(())
    }

    /// Sends a partial result. The one that a rank reduces first is received directly into the
    /// rank's accumulator.
    fn send_partial(
        &mut self,
        step: TimetableStep,
        edge: &OverlayEdge,
        control: OpControl,
    ) -> Result<(), ProgramError> {
        let piece = &self.schedule.pieces[step.piece as usize];
        let src = match self.partial.remove(&(step.piece, edge.from)) {
            Some(partial) => partial,
            None => self.part(edge.from, Side::Input, piece)?,
        };
        let key = (step.piece, edge.to);
        let is_first = self.first[&key] == edge.from && !self.partial.contains_key(&key);
        let dst = match self.finished.get(&key) {
            Some(&output) if is_first => output,
            _ => self.program.scratch(edge.to, src)?,
        };
        if is_first {
            self.partial.insert(key, dst);
        }
        self.staged.insert((step.piece, edge.from), dst);
        self.program.push(OpKind::Copy, src, dst, control, self.sources[1])
    }

    fn reduce(&mut self, step: TimetableStep, edge: &OverlayEdge) -> Result<(), ProgramError> {
        let dst = self.partial[&(step.piece, edge.to)];
        let src = match self.staged.remove(&(step.piece, edge.from)) {
            Some(staged) if staged != dst => staged,
            _ => self.part(edge.to, Side::Input, &self.schedule.pieces[step.piece as usize])?,
        };
        self.push_local(OpKind::Reduce, src, dst, self.sources[2])
    }

    fn send_result(
        &mut self,
        step: TimetableStep,
        edge: &OverlayEdge,
        control: OpControl,
    ) -> Result<(), ProgramError> {
        let (piece, request) = (&self.schedule.pieces[step.piece as usize], &self.problem.request);
        let src = match self.finished.get(&(step.piece, edge.from)) {
            Some(&finished) => finished,
            None => self.part(edge.from, Side::Input, piece)?,
        };
        let is_wanted = piece.sink.is_none_or(|sink| sink == edge.to);
        let output = is_wanted.then(|| self.part(edge.to, Side::Output, piece)).transpose()?;
        let is_relay = self.relays.contains(&(step.piece, edge.to));
        let is_occupied = request.in_place && request.kind == CollectiveKind::All2All;
        let is_hidden = !request.target.shares_user_buffers
            && (is_relay || self.style == LoweringStyle::Pushed);
        let dst = match output {
            Some(output) if !is_occupied && !is_hidden => output,
            _ => self.program.scratch(edge.to, src)?,
        };
        if is_relay {
            self.finished.insert((step.piece, edge.to), dst);
        }
        self.program.push(OpKind::Copy, src, dst, control, self.sources[3])?;
        match output.filter(|&output| output != dst) {
            Some(output) if is_occupied => self.last.push((dst, output)),
            Some(output) => self.push_local(OpKind::Copy, dst, output, self.sources[0])?,
            None => {}
        }
        Ok(())
    }

    fn push_local(
        &mut self,
        motion: OpKind,
        src: Chunk,
        dst: Chunk,
        source: SourceId,
    ) -> Result<(), ProgramError> {
        let lane = &mut self.local_lanes[dst.rank() as usize];
        *lane = (*lane + 1) % LOCAL_LANES;
        let lane = (self.style != LoweringStyle::Free).then_some(*lane);
        self.program.push(motion, src, dst, OpControl { lane, ..OpControl::default() }, source)
    }
}
