//! Finds each piece of data a place where it fits at every count.
//!
//! Pieces of equal fraction may differ in length, so this pass tracks which fraction of which block
//! length every part of every buffer holds. Data stays in a user buffer only at its own fraction of
//! an equally long block. Any other data goes to a virtual slot that stands in for that place.
//! Moving undefined data, or combining different fractions, gives an undefined result, and such
//! moves are dropped.
//!
//! What a buffer holds is known in the frame of its own rank. Tasks are made and merged in the frame
//! of their source's rank, and only at the end cut into rigid pieces.

use std::ops::Range;
use std::sync::Arc;

use hcclang_ir::{
    BufferId, ChunkMap, Collective, Interrupt, IntervalMap, OpKind, Piece, Place, Program, Rank,
    Side, Target, limits,
};
use rustc_hash::FxHashMap;

use crate::CompileError;
use crate::merge::absorb;
use crate::task::{NONE, Task, TaskId, TaskList};
use crate::ungroup::{RankBuffer, Ungrouper, UnitOperation};

/// The Program's tasks, or `None` if it leaves undefined or shifted data where the caller sees it.
pub fn fitted(
    program: &Program,
    chunks: &ChunkMap,
    interrupt: &Interrupt,
) -> Result<Option<TaskList>, CompileError> {
    let mut placer = Placer::run(program, chunks, false, interrupt)?;
    Ok(placer.leaves_native_data().then_some(placer.work))
}

/// The Program's tasks with all data where it was written.
pub fn verbatim(
    program: &Program,
    chunks: &ChunkMap,
    target: &Target,
    interrupt: &Interrupt,
) -> Result<TaskList, CompileError> {
    let Placer { mut work, slots, .. } = Placer::run(program, chunks, true, interrupt)?;
    if target.shares_user_buffers {
        let group_scratch = slots.into_iter().filter(|&(((rank, buffer), ..), _)| {
            buffer >= BufferId::slot(chunks.scratch_chunks(rank))
        });
        work.messages = group_scratch.map(|(((rank, _), ..), slot)| (rank, slot)).collect();
    }
    Ok(work)
}

/// The images of such an operation pair other slices than the operation itself does.
const REORDERS_SLICES: CompileError =
    CompileError::NeedsUnrolling("several slices that rotate move to another part of a block");

/// What a part of a buffer holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Occupant {
    Undefined,
    /// The place's own fraction of its own block length.
    Native,
    /// At position `p`, unit `p - shift` of a block of this length.
    Shifted {
        length: u32,
        shift: i64,
    },
}

/// An operation falls into at least one piece for each block that it reads.
fn least_pieces(program: &Program) -> u64 {
    let grain = program.grain();
    let read = program.operations().iter().map(|operation| operation.src.units(grain));
    read.map(|units| units.end.div_ceil(grain) - units.start / grain).sum()
}

/// What the placer knows of one rank.
#[derive(Default)]
struct RankPlacement {
    /// By buffer of the Program.
    holds: Vec<IntervalMap<Occupant>>,
    /// By buffer of the tasks: the latest task that writes there.
    last_writer: Vec<TaskId>,
    /// The stage of the rank's latest task.
    stage: Option<u32>,
}

struct Placer<'a> {
    collective: &'a Collective,
    work: TaskList,
    ranks: Vec<RankPlacement>,
    /// The virtual slot for the shifted data of one buffer, by length and shift within a block.
    slots: FxHashMap<(RankBuffer, u32, u64), BufferId>,
    stage: u32,
    /// Tasks from this one on happen together, and may be merged.
    batch: usize,
    pieces: usize,
    sources: Vec<(Range<u64>, Occupant)>,
    targets: Vec<(Range<u64>, Occupant)>,
}

impl<'a> Placer<'a> {
    fn run(
        program: &'a Program,
        chunks: &ChunkMap,
        verbatim: bool,
        interrupt: &Interrupt,
    ) -> Result<Self, CompileError> {
        if least_pieces(program) > limits::OPERATIONS as u64 {
            return Err(CompileError::TooLarge);
        }
        let collective = program.collective();
        let ranks = collective.ranks();
        let tasks = Vec::with_capacity(program.operations().len());
        let mut ungrouper = Ungrouper::new(chunks);
        let mut placer = Self {
            collective,
            work: TaskList {
                tasks,
                grain: chunks.motion.grain,
                orbits: ungrouper.orbits.clone(),
                motion: Arc::new(chunks.motion.clone()),
                verbatim,
                slots: vec![0; ranks as usize],
                messages: Vec::new(),
            },
            ranks: (0..ranks).map(|_| RankPlacement::default()).collect(),
            slots: FxHashMap::default(),
            stage: 0,
            batch: 0,
            pieces: 0,
            sources: Vec::new(),
            targets: Vec::new(),
        };
        for rank in ungrouper.orbits.representatives() {
            let (buffer, units) = placer.user_data(rank, Side::Input);
            placer.holds(buffer).replace(units, Occupant::Native, |_, _| {});
        }
        for group in program.operations().groups() {
            placer.stage += u32::from(group[0].opens_stage);
            ungrouper.rewrite(&group);
            for batch in [&ungrouper.first, &ungrouper.second] {
                placer.batch = placer.work.tasks.len();
                for step in batch {
                    interrupt.poll()?;
                    placer.place(step)?;
                }
            }
        }
        placer.work.cut_into_rigid_pieces();
        Ok(placer)
    }

    fn user_data(&self, rank: Rank, side: Side) -> (RankBuffer, Range<u64>) {
        let (buffer, first) = self.collective.home(rank, side);
        let last = first + self.collective.blocks(rank, side);
        ((rank, buffer), u64::from(first) * self.work.grain..u64::from(last) * self.work.grain)
    }

    fn leaves_native_data(&mut self) -> bool {
        let seen = if self.collective.in_place() { &[Side::Output] } else { Side::ALL };
        self.work.orbits.clone().representatives().all(|rank| {
            seen.iter().all(|&side| {
                let (buffer, units) = self.user_data(rank, side);
                self.holds(buffer).get(units).all(|cell| *cell.1 == Occupant::Native)
            })
        })
    }

    fn holds(&mut self, (rank, buffer): RankBuffer) -> &mut IntervalMap<Occupant> {
        let holds = &mut self.ranks[rank as usize].holds;
        if holds.len() <= buffer.index() {
            holds.resize(buffer.index() + 1, IntervalMap::new(Occupant::Undefined));
        }
        &mut holds[buffer.index()]
    }

    /// Cuts a move wherever a block ends or what its source holds changes, into rigid parts.
    fn place(&mut self, step: &UnitOperation) -> Result<(), CompileError> {
        let grain = self.work.grain;
        let has_stripes = !self.work.motion.slices.stripes.is_empty();
        if has_stripes {
            self.require_same_order(step.src_at, step.dst_at, step.units)?;
        }
        let read = step.src_at..step.src_at + step.units;
        let mut sources = std::mem::take(&mut self.sources);
        sources.clear();
        if self.work.verbatim {
            sources.push((read, Occupant::Undefined));
        } else {
            sources.extend(self.holds(step.src).get(read).map(|(units, held)| (units, *held)));
        }
        let first_task = self.work.tasks.len();
        for (units, held) in &sources {
            let mut from = units.start;
            while from < units.end {
                let to = from - step.src_at + step.dst_at;
                let mut width =
                    (units.end - from).min(grain - from % grain).min(grain - to % grain);
                if has_stripes && self.work.verbatim {
                    width = self.work.motion.ordered_units(from % grain, width);
                } else if has_stripes {
                    width = self.work.motion.rigid_units(from % grain, width);
                    if let Occupant::Shifted { shift, .. } = *held {
                        self.require_same_order(from, from.wrapping_sub(shift as u64), width)?;
                    }
                }
                self.pieces += 1;
                if self.pieces > limits::OPERATIONS {
                    return Err(CompileError::TooLarge);
                }
                let part = UnitOperation { src_at: from, dst_at: to, units: width, ..*step };
                if self.work.verbatim {
                    // Merged parts would need slots that rotate, which a verbatim Plan cannot have.
                    let is_plain = self.work.orbits.is_plain();
                    self.place_verbatim(&part, if is_plain { first_task } else { usize::MAX });
                } else {
                    // Merging across operations could break a lane's written order.
                    let batch = match step.control.lane {
                        None => self.batch,
                        // Local work may still continue the task just before it in its group.
                        Some(_) if step.src.0 == step.dst.0 => {
                            self.batch.max(first_task.saturating_sub(1))
                        }
                        Some(_) => first_task,
                    };
                    self.place_fitted(&part, *held, batch);
                }
                from += width;
            }
        }
        self.sources = sources;
        Ok(())
    }

    /// Refuses two ranges whose units a shift would pair differently.
    fn require_same_order(&self, a: u64, b: u64, units: u64) -> Result<(), CompileError> {
        let [a, b] = [a, b].map(|at| at % self.work.grain);
        let keeps_order = |from| self.work.motion.keeps_order(from, units);
        if a == b || (keeps_order(a) && keeps_order(b)) { Ok(()) } else { Err(REORDERS_SLICES) }
    }

    fn place_verbatim(&mut self, part: &UnitOperation, batch: usize) {
        let mut locate = |buffer: RankBuffer, at| Place {
            rank: buffer.0,
            buffer: if buffer.1.side().is_some() { buffer.1 } else { self.slot(buffer, 0, 0) },
            at,
        };
        let (src, dst) = (locate(part.src, part.src_at), locate(part.dst, part.dst_at));
        let piece = Piece { length: 0, from: 0, to: part.units, blocks: 1 };
        self.push(Task::new(part.kind, piece, src, dst, part.control, part.source), batch);
    }

    /// Places a rigid move that lies within one block at both ends, and whose source holds one thing.
    fn place_fitted(&mut self, part: &UnitOperation, held: Occupant, batch: usize) {
        // The work is done in the frame of the destination's rank.
        let TaskList { orbits, motion, .. } = &self.work;
        let (there, back) = (orbits.shift_from(part.dst.0), orbits.shift_to(part.dst.0));
        let dst = (orbits.representative(part.dst.0), part.dst.1);
        let dst_at = motion.piece(there, dst.1, part.dst_at, part.units, 1);
        let written = dst_at..dst_at + part.units;
        let (length, from) = match held {
            Occupant::Undefined => {
                return self.holds(dst).replace(written, Occupant::Undefined, |_, _| {});
            }
            Occupant::Native => self
                .own_fraction(part.src, part.src_at)
                .expect("only user buffers hold native data"),
            Occupant::Shifted { length, shift } => (length, part.src_at.wrapping_sub(shift as u64)),
        };
        let whole = Piece { length, from, to: from + part.units, blocks: 1 };
        let src = self.locate(part.src, part.src_at, held);
        let src = self.work.shift_place(there, src, whole);
        let from = self.work.motion.slice(there, from, part.units);
        let arrives = if self.own_fraction(dst, dst_at) == Some((length, from)) {
            Occupant::Native
        } else {
            Occupant::Shifted { length, shift: dst_at as i64 - from as i64 }
        };
        let mut targets = std::mem::take(&mut self.targets);
        targets.clear();
        let holds = self.holds(dst);
        targets.extend(holds.get(written.clone()).map(|(units, held)| (units, *held)));
        let all_agree = targets.iter().all(|cell| cell.1 == arrives);
        if part.kind == OpKind::Copy && !all_agree {
            holds.replace(written.clone(), arrives, |_, _| {});
        }
        // In another frame, the cells would come in an order in which they do not merge.
        if part.kind == OpKind::Copy || (all_agree && !self.work.orbits.is_plain()) {
            targets.clear();
            targets.push((written, arrives));
        }
        for (mut units, occupant) in targets.drain(..) {
            if occupant != arrives {
                self.holds(dst).replace(units, Occupant::Undefined, |_, _| {});
                continue;
            }
            while !units.is_empty() {
                let (skipped, mut width) = (units.start - dst_at, units.end - units.start);
                if width < part.units {
                    width = self.work.motion.rigid_units(from + skipped, width);
                }
                let piece = Piece { from: from + skipped, to: from + skipped + width, ..whole };
                let src = Place { at: src.at + skipped, ..src };
                let dst = self.locate(dst, units.start, arrives);
                let task = Task::new(part.kind, piece, src, dst, part.control, part.source);
                self.push(self.work.shift_task(back, task), batch);
                units.start += width;
            }
        }
        self.targets = targets;
    }

    /// The length and the unit of the data that belongs at a position of a user buffer.
    fn own_fraction(&self, (rank, buffer): RankBuffer, at: u64) -> Option<(u32, u64)> {
        let (side, grain) = (buffer.side()?, self.work.grain);
        Some((self.collective.length_of(rank, side, (at / grain) as u32), at % grain))
    }

    /// The real place of the data that the Program has at a position.
    fn locate(&mut self, buffer: RankBuffer, at: u64, held: Occupant) -> Place {
        let Occupant::Shifted { length, shift } = held else {
            return Place { rank: buffer.0, buffer: buffer.1, at };
        };
        let grain = self.work.grain;
        if !self.work.orbits.is_plain() {
            // A shift moves the slot's blocks, so the data must stay in the block where it was put.
            let from = at.wrapping_sub(shift as u64);
            let slot = self.slot(buffer, length, (at % grain).wrapping_sub(from));
            return Place { rank: buffer.0, buffer: slot, at: at - at % grain + from };
        }
        let within = shift.rem_euclid(grain as i64) as u64;
        // One spare block in front keeps a backward shift from going below zero.
        Place { rank: buffer.0, buffer: self.slot(buffer, length, within), at: at + grain - within }
    }

    fn slot(&mut self, (rank, buffer): RankBuffer, length: u32, shift: u64) -> BufferId {
        let buffer = (self.work.orbits.representative(rank), buffer);
        *self.slots.entry((buffer, length, shift)).or_insert_with(|| self.work.fresh_slot(buffer.0))
    }

    /// Appends a task, or merges it into a neighbour among the tasks from `batch` on.
    fn push(&mut self, task: Task, batch: usize) {
        let TaskList { tasks, grain, orbits, .. } = &mut self.work;
        for rank in <[Rank; 2]>::from(task.ranks()).map(|rank| orbits.representative(rank)) {
            if self.ranks[rank as usize]
                .stage
                .replace(self.stage)
                .is_some_and(|last| last < self.stage)
            {
                tasks.push(Task::stage_end(rank));
            }
        }
        let writers = &mut self.ranks[orbits.representative(task.dst.rank) as usize].last_writer;
        if writers.len() <= task.dst.buffer.index() {
            writers.resize(task.dst.buffer.index() + 1, NONE);
        }
        let writer = &mut writers[task.dst.buffer.index()];
        let last = *writer as usize;
        if !(batch..tasks.len()).contains(&last) || !absorb(&mut tasks[last], &task, *grain) {
            *writer = tasks.len() as TaskId;
            tasks.push(task);
            return;
        }
        // A block that is now whole may continue the blocks before it.
        if last + 1 == tasks.len()
            && let [.., before, grown] = &mut tasks[batch..]
            && absorb(before, grown, *grain)
        {
            tasks.pop();
            *writer -= 1;
        }
    }
}
