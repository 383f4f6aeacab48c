//! Writes a pipeline as a symmetric Program: the operations that bring data to the representatives.

mod transfers;

use std::ops::Range;

use hcclang_ir::{
    Chunk, CollectiveKind as Kind, OpControl, OpKind, Program, Rank, Shift, Side, SymmetricProgram,
    Symmetry,
};
use rustc_hash::FxHashMap;

use super::layout::{Band, PartLayout};
use super::links::WorstLinks;
use super::rings::Ring;
use super::stages::StageClock;
use super::team::Team;
use super::{Pacing, PipelineParams, Pulls};
use crate::evaluate::CandidateError;
use crate::search::Search;

type Written = Result<(), CandidateError>;

/// What a slot of scratch is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum SlotRole {
    /// The slices that a rank has, or their sums.
    Store,
    /// The terms from the peer that is so many steps away on a level.
    Landing(usize, u32),
    /// The sum from the previous rank of the ring.
    Arrival,
    /// What a ring has summed for a rank's own group.
    Carry,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Area {
    User(Side),
    /// The role, the band, the ring (by the parts that it moves at a time, or 0 for all), and the turn.
    Slot(SlotRole, usize, u32, usize),
}

/// One band of some ranks' parts, as a representative sees it in one step of a ring.
#[derive(Clone, Copy)]
struct Batch {
    band: usize,
    /// How many parts there are, and the shift from the representative to one of their owners.
    parts: u32,
    offset: Shift,
    /// Its step among those of all rings.
    step: usize,
}

/// A transfer, with a source and a destination for each of its ranges.
struct StagedTransfer {
    stage: u32,
    kind: OpKind,
    control: OpControl,
    ends: Vec<(Chunk, Chunk)>,
}

struct PipelineWriter<'a> {
    search: &'a Search<'a>,
    params: PipelineParams,
    layout: &'a PartLayout<'a>,
    links: &'a WorstLinks<'a>,
    symmetry: &'a Symmetry,
    program: Program,
    clock: StageClock<Area>,
    transfers: Vec<StagedTransfer>,
    scratch: FxHashMap<(Area, Rank), Chunk>,
    images: Vec<[Chunk; 2]>,
    /// Whether the sums have been written.
    has_summed: bool,
    /// The lane of the local work that is being written.
    lane: Option<u16>,
}

pub fn program(
    search: &Search,
    team: &Team,
    links: &WorstLinks,
    params: PipelineParams,
    (symmetry, rings): &(Symmetry, Vec<Ring>),
) -> Result<SymmetricProgram, CandidateError> {
    let (problem, kind) = (&search.problem, search.problem.request.kind);
    let packed = (kind == Kind::AllReduce).then_some(params.span);
    let layout = &PartLayout::new(team, params.waves * params.chains, problem.ranks(), packed);
    let (program, source) = problem.empty_program("teams");
    let (scratch, images) = Default::default();
    let mut writer = PipelineWriter {
        search,
        params,
        layout,
        links,
        symmetry,
        program,
        clock: StageClock::new(),
        transfers: Vec::new(),
        scratch,
        images,
        has_summed: false,
        lane: None,
    };
    let together = layout.bands.len() / params.waves as usize;
    let waves = (0..layout.bands.len()).step_by(together).map(|first| first..first + together);
    if kind != Kind::AllGather {
        waves.clone().try_for_each(|bands| writer.reduce_scatter(bands, rings))?;
        writer.has_summed = true;
    }
    if kind != Kind::ReduceScatter {
        waves.clone().try_for_each(|bands| writer.all_gather(bands, rings))?;
    }
    let PipelineWriter { mut program, mut transfers, images, .. } = writer;
    transfers.sort_by_key(|transfer| transfer.stage);
    for stage in transfers.chunk_by(|a, b| a.stage == b.stage) {
        for StagedTransfer { kind, control, ends, .. } in stage {
            search.interrupt.poll()?;
            program.begin_group()?;
            ends.iter()
                .try_for_each(|&(src, dst)| program.push(*kind, src, dst, *control, source))?;
            program.end_group();
        }
        if params.pacing == Pacing::Barriers {
            program.end_stage()?;
        }
    }
    let mut program = SymmetricProgram::new(program, symmetry.clone(), layout.rotation(symmetry));
    images.into_iter().for_each(|[own, image]| program.share_scratch(own, image));
    Ok(program)
}

impl<'a> PipelineWriter<'a> {
    fn all_gather(&mut self, bands: Range<usize>, rings: &[Ring]) -> Written {
        for band in bands.clone() {
            let batch = self.own_team(band);
            self.scatter(batch)?;
            self.hand_on(batch)?;
        }
        for ring in rings {
            for (step, band) in
                (1..ring.offsets.len()).flat_map(|it| bands.clone().map(move |band| (it, band)))
            {
                let [before, batch] = [step - 1, step].map(|it| self.batch(ring, band, it));
                self.clock.settle();
                let src = if step == 1 { Area::User(Side::Output) } else { self.store(before) };
                for rank in self.representatives() {
                    let from = self.holder(before, batch, rank);
                    let (parts, slices) = (self.parts(batch, rank), self.slice(batch, rank));
                    self.send(
                        OpKind::Copy,
                        batch,
                        [(src, from), (self.store(batch), rank)],
                        parts,
                        slices,
                    )?;
                }
                self.hand_on(batch)?;
            }
        }
        Ok(())
    }

    /// Gives each rank its slice of its own team's parts.
    fn scatter(&mut self, batch: Batch) -> Written {
        let src = Area::User(if self.is_packed() { Side::Output } else { Side::Input });
        self.clock.settle();
        for (rank, owner) in self.team_pairs() {
            let slices = self.slice(batch, rank);
            if self.layout.has(self.band(batch), owner, slices.start) {
                self.send(
                    OpKind::Copy,
                    batch,
                    [(src, owner), (self.store(batch), rank)],
                    owner..owner + 1,
                    slices,
                )?;
            }
        }
        Ok(())
    }

    /// Spreads the slices that have arrived through the team, and to the outputs.
    fn hand_on(&mut self, batch: Batch) -> Written {
        let (share, store, output) =
            (&self.band(batch).share, self.store(batch), Area::User(Side::Output));
        // A rank that reads from its peers needs no room for what it does not hand on.
        let kept = usize::from(self.params.pulls != Pulls::None).min(share.levels.len());
        for (nth, level) in share.levels.iter().enumerate().rev() {
            self.clock.settle();
            let dst = if nth < kept { output } else { store };
            for (steps, rank) in (1..level.axis.length)
                .flat_map(|it| self.representatives().map(move |rank| (it, rank)))
                .collect::<Vec<_>>()
            {
                let (peer, parts) = (level.peer(rank, steps), self.parts(batch, rank));
                self.send(
                    OpKind::Copy,
                    batch,
                    [(store, peer), (dst, rank)],
                    parts,
                    share.row(peer, nth + 1),
                )?;
            }
        }
        self.in_lane(0, |writer| {
            writer.representatives().try_for_each(|rank| {
                writer.send(
                    OpKind::Copy,
                    batch,
                    [(store, rank), (output, rank)],
                    writer.parts(batch, rank),
                    share.row(rank, kept),
                )
            })
        })
    }

    fn reduce_scatter(&mut self, bands: Range<usize>, rings: &[Ring]) -> Written {
        let mut outer = None;
        for ring in rings.iter().rev() {
            for (step, band) in (0..ring.offsets.len())
                .rev()
                .flat_map(|it| bands.clone().map(move |band| (it, band)))
            {
                let batch = self.batch(ring, band, step);
                self.clock.earliest += u32::from(band == bands.start && step > 0);
                let sum = if step == 0 {
                    Area::Slot(SlotRole::Carry, band, ring.parts, 0)
                } else {
                    self.store(batch)
                };
                let mut kind =
                    if step > 0 && self.add_team(batch)? { OpKind::Reduce } else { OpKind::Copy };
                if step + 1 < ring.offsets.len() {
                    self.add_arrival(kind, ring, [self.batch(ring, band, step + 1), batch], sum)?;
                    kind = OpKind::Reduce;
                }
                if step > 0 && self.band(batch).share.levels.is_empty() {
                    self.add_local(kind, batch, Area::User(Side::Input), sum)?;
                }
                self.add_carry(batch, outer, sum)?;
            }
            outer = Some(ring.parts);
        }
        for batch in bands.map(|band| self.own_team(band)).collect::<Vec<_>>() {
            if !self.add_team(batch)? {
                self.add_local(OpKind::Copy, batch, Area::User(Side::Input), self.store(batch))?;
            }
            self.add_carry(batch, outer, self.store(batch))?;
            self.gather(batch)?;
        }
        Ok(())
    }

    /// Sums the team's inputs, so that each rank has its slice in its store. Returns false if the
    /// band is not sliced, and there is nothing to do.
    fn add_team(&mut self, batch: Batch) -> Result<bool, CandidateError> {
        let (share, store, input) =
            (&self.band(batch).share, self.store(batch), Area::User(Side::Input));
        for (nth, level) in share.levels.iter().enumerate() {
            self.clock.settle();
            let mut terms = Vec::from_iter((nth == 0).then_some(input));
            for steps in 1..level.axis.length {
                // The first term lands where the sum will be.
                let landing = if (nth, steps) == (0, 1) {
                    store
                } else {
                    self.slot(SlotRole::Landing(nth, steps), batch)
                };
                for rank in self.representatives() {
                    let src = (if nth == 0 { input } else { store }, level.peer(rank, steps));
                    self.send(
                        OpKind::Copy,
                        batch,
                        [src, (landing, rank)],
                        self.parts(batch, rank),
                        share.row(rank, nth + 1),
                    )?;
                }
                terms.extend((landing != store).then_some(landing));
            }
            for (rank, &term) in
                self.representatives().flat_map(|rank| terms.iter().map(move |it| (rank, it)))
            {
                let (parts, slices) = (self.parts(batch, rank), share.row(rank, nth + 1));
                self.in_lane(nth, |writer| {
                    writer.send(OpKind::Reduce, batch, [(term, rank), (store, rank)], parts, slices)
                })?;
            }
        }
        Ok(!share.levels.is_empty())
    }

    /// Brings the sum of the ring's previous rank.
    fn add_arrival(
        &mut self,
        kind: OpKind,
        ring: &Ring,
        [before, batch]: [Batch; 2],
        sum: Area,
    ) -> Written {
        self.clock.settle();
        // Across RoCE the compiler has it land anyway.
        let lands = kind == OpKind::Reduce && !ring.is_roce;
        let (sent, dst) =
            if lands { (OpKind::Copy, self.slot(SlotRole::Arrival, batch)) } else { (kind, sum) };
        for rank in self.representatives() {
            let ends = [(self.store(before), self.holder(before, batch, rank)), (dst, rank)];
            self.send(sent, batch, ends, self.parts(batch, rank), self.slice(batch, rank))?;
        }
        if lands { self.add_local(kind, batch, dst, sum) } else { Ok(()) }
    }

    /// Adds what the ring that moves `outer` parts at a time has summed.
    fn add_carry(&mut self, batch: Batch, outer: Option<u32>, sum: Area) -> Written {
        let carry = outer.map(|parts| Area::Slot(SlotRole::Carry, batch.band, parts, 0));
        carry.map_or(Ok(()), |carry| self.add_local(OpKind::Reduce, batch, carry, sum))
    }

    fn add_local(&mut self, kind: OpKind, batch: Batch, term: Area, sum: Area) -> Written {
        self.representatives().try_for_each(|rank| {
            self.send(
                kind,
                batch,
                [(term, rank), (sum, rank)],
                self.parts(batch, rank),
                self.slice(batch, rank),
            )
        })
    }

    /// Brings the slices of each rank's part from the team to its output.
    fn gather(&mut self, batch: Batch) -> Written {
        let mut filled = Vec::new();
        for (owner, rank) in self.team_pairs() {
            self.clock.settle();
            let slices = self.slice(batch, rank);
            if self.layout.has(self.band(batch), owner, slices.start) {
                let kind = if filled.contains(&(owner, slices.start)) {
                    OpKind::Reduce
                } else {
                    OpKind::Copy
                };
                filled.push((owner, slices.start));
                let ends = [(self.store(batch), rank), (Area::User(Side::Output), owner)];
                self.send(kind, batch, ends, owner..owner + 1, slices)?;
            }
        }
        Ok(())
    }

    /// Gives a level's local work a queue of its own, so that it never waits behind another level's.
    /// Staggered steps have one order for all levels. An engine with folds gains more from those, which a lane prevents.
    fn in_lane(&mut self, level: usize, write: impl FnOnce(&mut Self) -> Written) -> Written {
        let lane = if self.params.pacing == Pacing::Staggered { 0 } else { level as u16 };
        self.lane = (!self.search.problem.request.target.folds).then_some(lane);
        let written = write(self);
        self.lane = None;
        written
    }

    fn representatives(&self) -> Range<Rank> {
        0..self.symmetry.orbits()
    }

    /// Each representative with each rank of its team, from itself on.
    fn team_pairs(&self) -> Vec<(Rank, Rank)> {
        let size = self.layout.team.size;
        self.representatives()
            .flat_map(|rank| (0..size).map(move |it| (rank, (rank + it) % size)))
            .collect()
    }

    fn is_spreading(&self) -> bool {
        self.has_summed || self.search.problem.request.kind == Kind::AllGather
    }

    fn is_packed(&self) -> bool {
        self.search.problem.request.kind == Kind::AllReduce
    }

    fn batch(&self, ring: &Ring, band: usize, step: usize) -> Batch {
        let offset = ring.offsets[step];
        let offset = if self.layout.bands[band].is_reversed {
            self.symmetry.inverse(offset)
        } else {
            offset
        };
        Batch { band, parts: ring.parts, offset, step: ring.earlier_steps + step }
    }

    /// The rank that has the batch `there` when `rank` has the same parts as `here`.
    fn holder(&self, there: Batch, here: Batch, rank: Rank) -> Rank {
        self.symmetry
            .apply(self.symmetry.compose(here.offset, self.symmetry.inverse(there.offset)), rank)
    }

    fn own_team(&self, band: usize) -> Batch {
        Batch { band, parts: self.layout.team.size, offset: Shift::NONE, step: 0 }
    }

    fn band(&self, batch: Batch) -> &'a Band {
        &self.layout.bands[batch.band]
    }

    fn parts(&self, batch: Batch, rank: Rank) -> Range<Rank> {
        let first = self.symmetry.apply(batch.offset, rank) / batch.parts * batch.parts;
        first..first + batch.parts
    }

    fn slice(&self, batch: Batch, rank: Rank) -> Range<usize> {
        let slice = self.band(batch).share.slice(rank);
        slice..slice + 1
    }
}
