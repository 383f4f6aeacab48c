//! Moves tasks and places from one rank's frame to another's.

use std::sync::Arc;

use hcclang_ir::{BufferMotion, Piece, Place, Rank, Shift};

use crate::orbits::Orbits;
use crate::task::{Task, TaskList};

impl TaskList {
    /// The image of one place of a rigid piece.
    #[inline]
    pub fn shift_place(&self, shift: Shift, place: Place, piece: Piece) -> Place {
        let at = self.motion.piece(shift, place.buffer, place.at, piece.width(), piece.blocks);
        Place { rank: self.orbits.apply(shift, place.rank), at, ..place }
    }

    /// A place in the frame of the rank whose memory it is.
    #[inline]
    pub fn at_home(&self, place: Place, piece: Piece) -> Place {
        self.shift_place(self.orbits.shift_from(place.rank), place, piece)
    }

    /// The image of a rigid piece. A verbatim piece is only a width, and stays as it is.
    pub fn shift_piece(&self, shift: Shift, piece: Piece) -> Piece {
        if self.verbatim {
            return piece;
        }
        let from = self.motion.slice(shift, piece.from, piece.width());
        Piece { from, to: from + piece.width(), ..piece }
    }

    /// The image of a task whose piece is rigid.
    #[inline]
    pub fn shift_task(&self, shift: Shift, mut task: Task) -> Task {
        if shift == Shift::NONE {
            return task;
        } else if task.is_stage_end() {
            return Task::stage_end(self.orbits.apply(shift, task.dst.rank));
        }
        for place in std::iter::once(&mut task.dst).chain(&mut task.sources) {
            *place = self.shift_place(shift, *place, task.piece);
        }
        Task { piece: self.shift_piece(shift, task.piece), ..task }
    }

    /// Appends the image of a task that a representative performs.
    #[inline]
    pub fn push(&mut self, task: Task) {
        let task = self.shift_task(self.orbits.shift_from(task.ranks().0), task);
        self.tasks.push(task);
    }

    /// Cuts merged tasks until their pieces are rigid, and puts each in its performer's frame.
    pub fn cut_into_rigid_pieces(&mut self) {
        if self.orbits.is_plain() {
            return;
        }
        for task in std::mem::take(&mut self.tasks) {
            if self.verbatim || task.is_stage_end() {
                self.push(task);
                continue;
            }
            let (whole, mut block) = (task.piece, 0);
            while block < whole.blocks {
                let rigid = |place: Place| {
                    let first = (place.at / self.grain) as u32 + block;
                    self.motion.rigid_blocks(place.buffer, first, whole.blocks - block)
                };
                let blocks = task.places().map(rigid).min().expect("a destination");
                let mut from = whole.from;
                while from < whole.to {
                    let to = from + self.motion.rigid_units(from, whole.to - from);
                    let mut part =
                        Task { piece: Piece { from, to, blocks, ..whole }, ..task.clone() };
                    for place in std::iter::once(&mut part.dst).chain(&mut part.sources) {
                        place.at += u64::from(block) * self.grain + (from - whole.from);
                    }
                    self.push(part);
                    from = to;
                }
                block += blocks;
            }
        }
    }

    /// Keeps only the shifts of a subgroup. Each task becomes one for each new representative.
    pub fn restrict_to(&mut self, subgroup: BufferMotion) {
        let (old, new) = (self.orbits.clone(), Orbits::new(subgroup.symmetry.clone()));
        let is_new_frame = |shift: &Shift| new.representative(shift.0) == shift.0;
        let cosets = Vec::from_iter(old.symmetry.shifts().filter(is_new_frame));
        let tasks = std::mem::take(&mut self.tasks);
        let images = tasks.iter().flat_map(|task| cosets.iter().map(move |&shift| (shift, task)));
        self.tasks = images.map(|(shift, task)| self.shift_task(shift, task.clone())).collect();
        for rank in new.representatives() {
            self.slots[rank as usize] = self.slots[old.representative(rank) as usize];
        }
        let ranks = |rank: Rank| cosets.iter().map(move |shift| rank + shift.0);
        let messages =
            self.messages.iter().flat_map(|&(rank, slot)| ranks(rank).map(move |it| (it, slot)));
        self.messages = messages.collect();
        (self.orbits, self.motion) = (Arc::new(new), Arc::new(subgroup));
    }
}
