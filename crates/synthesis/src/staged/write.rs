//! Writes a design as a Program.
//!
//! The parts that one rank sends to one peer in one stage form a group, so that neighbours among
//! them become one transfer.

use std::cmp::Reverse;
use std::ops::Range;

use hcclang_ir::{
    Chunk, Initiator, Interrupt, OpControl, OpKind, Program, ProgramError, Rank, Side, SourceId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::StagedProblem;
use super::design::{Crossing, Flow, PhaseDesign, UNITS};
use crate::evaluate::CandidateError;
use crate::grid::GridLevel;
use crate::hubs::cut;

/// Each part of a tapered transfer is this many times as wide as the next.
const TAPER_RATIO: u64 = 3;

/// What all ranks do for one piece on one level in one stage.
struct Exchange<'a> {
    piece: usize,
    units: Range<u64>,
    /// The piece's crossings before this one, and this one.
    earlier: &'a [Crossing],
    crossing: Crossing,
    is_last: bool,
    /// Whether it moves a rank's own part, and those that the rank relays.
    moves: [bool; 2],
    /// Whether this stage or the next needs its result, or there is no next stage.
    is_urgent: bool,
}

#[derive(Clone, Copy)]
struct Move {
    kind: OpKind,
    src: Chunk,
    dst: Chunk,
    control: OpControl,
}

struct StagedWriter<'a> {
    staged: &'a StagedProblem<'a>,
    program: Program,
    source: SourceId,
    /// For each piece, rank and hub: the scratch that holds that hub's part, or its partial sum.
    held: FxHashMap<(usize, Rank, Rank), Chunk>,
    /// For each piece and rank, and each run of hubs: the scratch for the parts that it spreads.
    stores: FxHashMap<(usize, Rank, Rank), Chunk>,
    /// The pieces and ranks whose own part has been copied to their store.
    stored: FxHashSet<(usize, Rank)>,
    /// Groups of local work that open the next stage.
    deferred: Vec<Vec<Move>>,
}

pub fn program(
    staged: &StagedProblem,
    design: &[PhaseDesign],
    interrupt: &Interrupt,
) -> Result<Program, CandidateError> {
    let (program, source) = staged.problem.empty_program("staged");
    let (held, stores, stored, deferred) = Default::default();
    let mut writer = StagedWriter { staged, program, source, held, stores, stored, deferred };
    // A die starts on its first copies while it exchanges addresses. Elsewhere the copies that
    // peers wait for come first.
    let copies_first = staged.has_barriers;
    if copies_first {
        writer.copy_own_parts()?;
    }
    for phase in design {
        writer.held.clear();
        let stages = phase.stages();
        for (nth, &stage) in stages.iter().enumerate() {
            std::mem::take(&mut writer.deferred).iter().try_for_each(|it| writer.group(it))?;
            let exchanges = exchanges(phase, stage, stages.get(nth + 1).copied());
            for (index, exchange) in exchanges.iter().enumerate() {
                let level = |it: &Exchange| it.crossing.level;
                let is_hidden =
                    exchanges[index + 1..].iter().any(|it| level(it) == level(exchange));
                let is_exposed =
                    if staged.has_barriers { exchange.is_urgent } else { nth + 1 == stages.len() };
                let parts = if is_exposed && !is_hidden { phase.taper } else { 1 };
                for rank in 0..staged.problem.ranks() {
                    interrupt.poll()?;
                    match phase.flow {
                        Flow::Spread => writer.spread(exchange, rank),
                        Flow::Reduce => writer.reduce(exchange, rank, parts),
                    }?;
                }
            }
            if staged.has_barriers {
                writer.program.end_stage()?;
            }
        }
    }
    if !copies_first {
        writer.copy_own_parts()?;
    }
    Ok(writer.program)
}

/// The exchanges of a stage: first the urgent ones, and of those the widest.
fn exchanges(phase: &PhaseDesign, stage: u32, next: Option<u32>) -> Vec<Exchange<'_>> {
    let (mut all, mut at) = (Vec::new(), 0);
    for (piece, design) in phase.pieces.iter().enumerate() {
        for (nth, &crossing) in design.crossings.iter().enumerate() {
            let moves = [crossing.stages[0] == stage, nth > 0 && crossing.stages[1] == stage];
            let mut others = design.crossings.iter().filter(|it| it.level != crossing.level);
            all.extend((moves != [false; 2]).then(|| Exchange {
                piece,
                units: at..at + design.units,
                earlier: &design.crossings[..nth],
                crossing,
                is_last: nth + 1 == design.crossings.len(),
                moves,
                is_urgent: next.is_none_or(|next| {
                    others.any(|it| it.stages.iter().any(|&at| at == stage || at == next))
                }),
            }));
        }
        at += design.units;
    }
    all.sort_by_key(|it| (!it.is_urgent, Reverse(it.units.end - it.units.start)));
    all
}

/// Cuts so many units into at most `parts` ranges, each narrower than the last.
fn tapered(units: u64, parts: u32) -> Vec<Range<u64>> {
    let whole = TAPER_RATIO.pow(parts) - 1;
    let edge = |nth: u32| units - units * (TAPER_RATIO.pow(parts - nth) - 1) / whole;
    (0..parts).map(|nth| edge(nth)..edge(nth + 1)).filter(|it| !it.is_empty()).collect()
}

impl StagedWriter<'_> {
    fn level(&self, crossing: &Crossing) -> GridLevel {
        self.staged.levels[crossing.level]
    }

    fn is_private(&self) -> bool {
        !self.staged.problem.request.target.shares_user_buffers
    }

    /// The hubs whose parts a rank spreads, or sums, in an exchange; ascending.
    fn hubs(&self, exchange: &Exchange, rank: Rank) -> Vec<Rank> {
        let mut hubs = vec![rank];
        for level in exchange.earlier.iter().map(|it| self.level(it)) {
            hubs.extend(Vec::from_iter(hubs.iter().flat_map(|&hub| level.peers(hub))));
        }
        hubs.retain(|&hub| exchange.moves[usize::from(hub != rank)]);
        hubs.sort_unstable();
        hubs
    }

    /// How many consecutive hubs a rank has after crossing these levels.
    fn run_length(&self, crossings: &[Crossing]) -> u32 {
        let is_crossed = |level: &usize| crossings.iter().any(|it| it.level == *level);
        (0..).take_while(is_crossed).map(|level| self.staged.levels[level].axis.length).product()
    }

    /// A piece of a hub's part in a user buffer.
    fn user(
        &self,
        exchange: &Exchange,
        hub: Rank,
        rank: Rank,
        side: Side,
    ) -> Result<Chunk, ProgramError> {
        cut(self.staged.hubs.part(&self.program, hub, rank, side)?, exchange.units.clone(), UNITS)
    }

    /// Scratch with room for every hub's part. Only what is used of it takes memory.
    fn scratch(&mut self, rank: Rank) -> Result<Chunk, ProgramError> {
        let side = if self.staged.hubs.reduces { Side::Input } else { Side::Output };
        self.program.scratch(rank, self.program.buffer(rank, side)?)
    }

    fn in_scratch(
        &self,
        exchange: &Exchange,
        hub: Rank,
        scratch: Chunk,
    ) -> Result<Chunk, ProgramError> {
        let (at, units) = (u64::from(hub) * UNITS, &exchange.units);
        cut(
            scratch,
            at + units.start..at + units.end,
            u64::from(self.staged.problem.ranks()) * UNITS,
        )
    }

    fn group(&mut self, moves: &[Move]) -> Result<(), ProgramError> {
        self.program.begin_group()?;
        for &Move { kind, src, dst, control } in moves {
            self.program.push(kind, src, dst, control, self.source)?;
        }
        self.program.end_group();
        Ok(())
    }

    /// Without barriers, a lane keeps the written order. It would also keep neighbouring parts from
    /// becoming one transfer, so those get none.
    fn control(&self, by: Initiator, [from, to]: [Rank; 2], hubs: &[Rank]) -> OpControl {
        let peer = if by == Initiator::Src { to } else { from };
        let are_apart = hubs.windows(2).all(|pair| pair[0] + 1 < pair[1]);
        let lane = (!self.staged.has_barriers && are_apart).then_some(peer as u16);
        OpControl { by: Some(by), lane, layer: None }
    }

    /// For an AllGather: copies each rank's input to its output.
    fn copy_own_parts(&mut self) -> Result<(), ProgramError> {
        let hubs = &self.staged.hubs;
        for &hub in hubs.ranks.iter().filter(|_| !hubs.reduces) {
            let [src, dst] =
                [Side::Input, Side::Output].map(|it| hubs.part(&self.program, hub, hub, it));
            self.group(&[local(OpKind::Copy, src?, dst?)])?;
        }
        Ok(())
    }

    /// The place in scratch from which a rank passes on a hub's part.
    fn store(&mut self, exchange: &Exchange, hub: Rank, rank: Rank) -> Result<Chunk, ProgramError> {
        let crossed = [exchange.earlier, &[exchange.crossing]].concat();
        let run = self.run_length(if exchange.is_last { exchange.earlier } else { &crossed });
        let key = (exchange.piece, rank, hub - hub % run);
        let scratch = match self.stores.get(&key) {
            Some(&scratch) => scratch,
            None => self.scratch(rank)?,
        };
        self.stores.insert(key, scratch);
        self.in_scratch(exchange, hub, scratch)
    }

    /// Sends what a rank holds to its peers.
    fn spread(&mut self, exchange: &Exchange, rank: Rank) -> Result<(), ProgramError> {
        let (level, hubs) = (self.level(&exchange.crossing), self.hubs(exchange, rank));
        let is_pulled = self.is_private() && exchange.crossing.is_fetched && !level.is_roce;
        let by = if is_pulled { Initiator::Dst } else { Initiator::Src };
        let side = if self.staged.hubs.reduces { Side::Output } else { Side::Input };
        let (piece, own) = (exchange.piece, self.user(exchange, rank, rank, side)?);
        if is_pulled && exchange.moves[0] && self.stored.insert((piece, rank)) {
            let store = self.store(exchange, rank, rank)?;
            self.group(&[local(OpKind::Copy, own, store)])?;
            self.held.insert((piece, rank, rank), store);
        }
        // A leaf needs no store, unless peers cannot write to its output.
        let lands = self.is_private() && !(exchange.is_last && (is_pulled || level.is_roce));
        for peer in level.peers(rank) {
            let (mut transfers, mut copies) = (Vec::new(), Vec::new());
            let control = self.control(by, [rank, peer], &hubs);
            for &hub in &hubs {
                let src = match self.held.get(&(piece, rank, hub)) {
                    _ if hub == rank && !is_pulled => own,
                    Some(&held) => held,
                    None => self.user(exchange, hub, rank, Side::Output)?,
                };
                let output = self.user(exchange, hub, peer, Side::Output)?;
                let dst = if lands { self.store(exchange, hub, peer)? } else { output };
                transfers.push(Move { kind: OpKind::Copy, src, dst, control });
                if lands {
                    self.held.insert((piece, peer, hub), dst);
                    copies.push(local(OpKind::Copy, dst, output));
                }
            }
            self.group(&transfers)?;
            self.group(&copies)?;
        }
        Ok(())
    }

    /// A rank's partial sum of a hub's part, or its input if it has none.
    fn term(&self, exchange: &Exchange, hub: Rank, rank: Rank) -> Result<Chunk, ProgramError> {
        let sum = self.held.get(&(exchange.piece, rank, hub));
        sum.map_or_else(|| self.user(exchange, hub, rank, Side::Input), |&sum| Ok(sum))
    }

    /// Adds the terms of a rank's peers to its own.
    fn reduce(&mut self, exchange: &Exchange, rank: Rank, parts: u32) -> Result<(), ProgramError> {
        let (level, hubs) = (self.level(&exchange.crossing), self.hubs(exchange, rank));
        // An input that peers cannot address is better pushed than copied and then read.
        let is_readable = !self.is_private() || !exchange.is_last;
        if level.is_roce || (exchange.crossing.is_fetched && is_readable) {
            self.fetch_terms(exchange, rank, &hubs)
        } else {
            self.land_terms(exchange, rank, &hubs, parts)
        }
    }

    /// New scratch for these hubs' parts, with consecutive ones side by side.
    fn slots(
        &mut self,
        exchange: &Exchange,
        rank: Rank,
        hubs: &[Rank],
    ) -> Result<Vec<Chunk>, ProgramError> {
        let (run, mut slots) = (self.run_length(exchange.earlier), Vec::new());
        for hubs in hubs.chunk_by(|a, b| a / run == b / run) {
            let scratch = self.scratch(rank)?;
            for &hub in hubs {
                slots.push(self.in_scratch(exchange, hub, scratch)?);
            }
        }
        Ok(slots)
    }

    /// Starts the sums that a rank lacks: its own part's in its output, and the others' in `slots`.
    /// Returns every sum, with the rank's input if that is still to be added.
    fn open_sums(
        &mut self,
        exchange: &Exchange,
        rank: Rank,
        hubs: &[Rank],
        slots: &[Chunk],
    ) -> Result<Vec<(Chunk, Option<Chunk>)>, ProgramError> {
        let mut sums = Vec::new();
        for (&hub, &slot) in hubs.iter().zip(slots) {
            let (key, term) = ((exchange.piece, rank, hub), self.term(exchange, hub, rank)?);
            let sum = match self.held.get(&key) {
                Some(&sum) => sum,
                None if hub == rank => self.user(exchange, hub, rank, Side::Output)?,
                None => slot,
            };
            self.held.insert(key, sum);
            sums.push((sum, Some(term).filter(|&term| term != sum)));
        }
        Ok(sums)
    }

    /// Reduces each term into its sum as it arrives. The peers start on different sums, so that
    /// they need not wait for each other.
    fn fetch_terms(
        &mut self,
        exchange: &Exchange,
        rank: Rank,
        hubs: &[Rank],
    ) -> Result<(), ProgramError> {
        let level = self.level(&exchange.crossing);
        let slots = self.slots(exchange, rank, hubs)?;
        let sums = self.open_sums(exchange, rank, hubs, &slots)?;
        let peers = Vec::from_iter(level.peers(rank));
        let control = OpControl { by: Some(Initiator::Dst), ..OpControl::default() };
        let starts = sums.iter().filter_map(|&(sum, input)| Some(local(OpKind::Copy, input?, sum)));
        self.group(&Vec::from_iter(starts))?;
        let mut transfers = Vec::new();
        for step in 0..hubs.len() {
            for (nth, &peer) in peers.iter().enumerate() {
                let index = (step + nth * hubs.len() / peers.len()) % hubs.len();
                let src = self.term(exchange, hubs[index], peer)?;
                transfers.push(Move { kind: OpKind::Reduce, src, dst: sums[index].0, control });
            }
        }
        let together = if peers.len() == 1 { transfers.len() } else { 1 };
        transfers.chunks(together).try_for_each(|moves| self.group(moves))
    }

    /// Has all peers' terms land in scratch at once, and then adds them.
    fn land_terms(
        &mut self,
        exchange: &Exchange,
        rank: Rank,
        hubs: &[Rank],
        parts: u32,
    ) -> Result<(), ProgramError> {
        let by = if self.is_private() { Initiator::Src } else { Initiator::Dst };
        let peers = Vec::from_iter(self.level(&exchange.crossing).peers(rank));
        let slots = peers.iter().map(|_| self.slots(exchange, rank, hubs));
        let slots = slots.collect::<Result<Vec<_>, _>>()?;
        let sums = self.open_sums(exchange, rank, hubs, &slots[0])?;
        let units = exchange.units.end - exchange.units.start;
        for part in tapered(units, parts) {
            let of = |chunk| cut(chunk, part.clone(), units);
            let mut work = vec![Vec::new()];
            for (&(sum, input), &slot) in sums.iter().zip(&slots[0]) {
                let kind = if sum == slot { OpKind::Reduce } else { OpKind::Copy };
                work[0].extend(input.map(|it| Ok(local(kind, of(it)?, of(sum)?))).transpose()?);
            }
            for (&peer, slots) in peers.iter().zip(&slots) {
                let (mut transfers, mut additions) = (Vec::new(), Vec::new());
                let control = self.control(by, [peer, rank], hubs);
                for ((&hub, &slot), &(sum, _)) in hubs.iter().zip(slots).zip(&sums) {
                    let (src, dst) = (of(self.term(exchange, hub, peer)?)?, of(slot)?);
                    transfers.push(Move { kind: OpKind::Copy, src, dst, control });
                    if slot != sum {
                        additions.push(local(OpKind::Reduce, dst, of(sum)?));
                    }
                }
                self.group(&transfers)?;
                work.push(additions);
            }
            if self.staged.has_barriers && !exchange.is_urgent {
                self.deferred.append(&mut work);
            }
            work.iter().try_for_each(|moves| self.group(moves))?;
        }
        Ok(())
    }
}

fn local(kind: OpKind, src: Chunk, dst: Chunk) -> Move {
    Move { kind, src, dst, control: OpControl::default() }
}
