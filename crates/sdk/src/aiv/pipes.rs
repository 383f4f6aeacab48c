//! The order between a core's pipes: barriers, and the events by which one waits for another.

use hcclang_recording::event::{CoreFault, Pipe};
use rustc_hash::FxHashMap;

use super::block::Block;
use super::sites::Site;
use super::trap::{TrapResult, require};

const PIPES: [Pipe; 4] = [Pipe::S, Pipe::V, Pipe::Mte2, Pipe::Mte3];
/// The number of `PIPE_ALL`.
const ALL: u32 = 4;
/// The events between each pair of pipes.
const EVENTS: u32 = 8;

/// By pipe: how many of its first operations are complete.
pub type Completed = [u32; 4];

#[derive(Default)]
pub struct Pipes {
    issued: [u32; 4],
    /// By pipe: what its next operation waits for.
    awaited: [Completed; 4],
    events: FxHashMap<(Pipe, Pipe, u32), (Completed, Site)>,
}

impl Pipes {
    /// Counts an operation, and returns its number on that pipe, from 1.
    pub fn issue(&mut self, pipe: Pipe) -> u32 {
        self.issued[pipe as usize] += 1;
        self.issued[pipe as usize]
    }

    /// What is complete when the next operation of a pipe starts. That includes all that S has waited
    /// for, but not the stores of S itself.
    pub fn before(&self, pipe: Pipe) -> Completed {
        let (own, scalar) = (self.awaited[pipe as usize], self.awaited[Pipe::S as usize]);
        let mut all: Completed = std::array::from_fn(|other| own[other].max(scalar[other]));
        if pipe == Pipe::S {
            all[Pipe::S as usize] = self.issued[Pipe::S as usize];
        }
        all
    }

    /// What is complete when a pipe has done all that it has got.
    pub fn after(&self, pipe: Pipe) -> Completed {
        let mut all = self.before(pipe);
        all[pipe as usize] = self.issued[pipe as usize];
        all
    }

    pub fn wait(&mut self, pipe: Pipe, completed: Completed) {
        for (own, other) in self.awaited[pipe as usize].iter_mut().zip(completed) {
            *own = other.max(*own);
        }
    }
}

impl Block {
    pub(super) fn pipe(&self, number: u32) -> TrapResult<Pipe> {
        require!(self, number < ALL, Operand, Pipe::S, "names no single pipe of a vector core");
        Ok(PIPES[number as usize])
    }

    pub fn barrier(&mut self, pipe: u32) -> TrapResult {
        if pipe == ALL {
            self.drain_pipes();
        } else {
            let pipe = self.pipe(pipe)?;
            if pipe != Pipe::S {
                self.pipes.wait(pipe, self.pipes.after(pipe));
            }
        }
        Ok(())
    }

    pub fn follow(&mut self, from: u32, to: u32) -> TrapResult {
        self.pipes.wait(self.pipe(to)?, self.pipes.after(self.pipe(from)?));
        Ok(())
    }

    pub(super) fn drain_pipes(&mut self) {
        self.pipes.awaited = [self.pipes.issued; 4];
        self.hazards = Default::default();
    }

    fn event(&self, from: u32, to: u32, id: u32) -> TrapResult<(Pipe, Pipe, u32)> {
        let (from, to) = (self.pipe(from)?, self.pipe(to)?);
        require!(self, id < EVENTS, Queue, from, "uses event {id}, and there are {EVENTS}");
        Ok((from, to, id))
    }

    pub fn set_flag(&mut self, from: u32, to: u32, id: u32) -> TrapResult {
        let event @ (from, to, _) = self.event(from, to, id)?;
        let set = (self.pipes.after(from), self.site);
        let Some((_, first)) = self.pipes.events.insert(event, set) else { return Ok(()) };
        let what = format!("sets event {id} for pipe {to}, when it is still set");
        let mut trap = self.trap(CoreFault::EventSetTwice, from, what);
        trap.locations.push(self.location(from, first, "sets it first".to_owned()));
        Err(trap)
    }

    pub fn wait_flag(&mut self, from: u32, to: u32, id: u32) -> TrapResult {
        let event @ (from, to, _) = self.event(from, to, id)?;
        let Some((completed, _)) = self.pipes.events.remove(&event) else {
            let what = format!("waits for event {id} of pipe {from}, which is not set");
            return Err(self.trap(CoreFault::UnsetEvent, to, what));
        };
        self.pipes.wait(to, completed);
        Ok(())
    }
}
