//! Runs a traced kernel, as one task of a queue.
//!
//! What a kernel computes must not depend on timing, or one recording would not speak for all runs.
//! So a slot takes its value at the wait that goes with it, and while recording, bits count: the
//! kernel then does what its author meant, and the proof finds where two records could merge.

mod chip;
mod data;
mod fuse;
mod group;
mod hazards;
mod machine;
mod moves;
mod port;
mod registers;
mod slip;
pub mod token;

use std::sync::Arc;
use std::time::Duration;

use hcclang_recording::event::{Cell, LaunchId, Mistake, QueueId, Task};
use rustc_hash::FxHashSet;

use super::TASK_ARGUMENTS;
use super::kernel::{ChannelIndex, Instruction, Kernel, Op};
use crate::call::Outcome;
use crate::device::{Device, Peer, Queue, Series, Step, Work};
use crate::journal::Stack;
pub use chip::Chip;
use group::Strand;
use machine::Machine;
use slip::{Checked, Slip};

/// A launch that runs more instructions than this, or more that a recording holds, is endless.
const MAX_INSTRUCTIONS: u64 = 1 << 24;
const MAX_TASKS: u64 = 1 << 21;
/// After so many instructions, the device's other queues get their turn.
const TURN: u64 = 1 << 14;

/// Has a queue run a kernel.
pub fn launch(device: &Arc<Device>, queue: &Arc<Queue>, kernel: Arc<Kernel>, arguments: Vec<u64>) {
    device.submit(queue, move |device, queue| {
        let (launch, arguments) = (device.next(Series::Launches), arguments.clone());
        let name = kernel.name.strip_prefix("kernel ").unwrap_or(&kernel.name);
        let entry = Task::Launch { launch, kernel: name.to_owned() };
        let state =
            State { launch, queue: queue.id, arguments, stack: Stack::here(), ..State::default() };
        device.enqueue(queue, Launch { kernel: kernel.clone(), state }, Some(entry));
    });
}

struct Launch {
    kernel: Arc<Kernel>,
    state: State,
}

/// How far a launch has got.
#[derive(Default)]
struct State {
    launch: LaunchId,
    queue: QueueId,
    arguments: Vec<u64>,
    /// Where it was launched.
    stack: Stack,
    begun: bool,
    next: usize,
    after_call: usize,
    /// The loops of the group at `next`, if they run step by step.
    strands: Vec<Strand>,
    instructions: u64,
    tasks: u64,
    unrolled: u64,
    /// The span and the index of the widest jump back, of those that an endless launch made last.
    widest_loop: (usize, usize),
    /// The accesses to shared registers that are recorded, with no record or wait since.
    noted: FxHashSet<(Cell, bool)>,
    obstacle: Option<Obstacle>,
}

/// What a launch waits for.
struct Obstacle {
    what: String,
    channel: Option<ChannelIndex>,
    stack: Stack,
}

impl Work for Launch {
    fn step(&mut self, device: &Arc<Device>) -> Outcome<Step> {
        let Self { kernel, state } = self;
        let mut machine = Machine { device, chip: &mut device.ccu.lock(), kernel, state };
        let before = machine.state.instructions;
        let step = machine.run().map_err(|slip| machine.report(slip));
        if machine.state.instructions > before {
            // A run that is stuck may be ended at any time, and another queue may be free now.
            device.journal.flush();
            device.status().advance();
            device.status().ring();
        }
        step
    }

    fn describe(&self) -> String {
        let what = self.state.obstacle.as_ref().map_or("is running", |obstacle| &obstacle.what);
        format!("is in {} on die {}, which {what}", self.kernel.name, self.kernel.die)
    }

    fn peer(&self) -> Option<&Peer> {
        let channel = self.state.obstacle.as_ref()?.channel?;
        Some(&self.kernel.channels[channel as usize].peer)
    }

    fn limit(&self) -> Option<Duration> {
        Some(Duration::MAX)
    }

    fn stack(&self) -> Option<&Stack> {
        self.state.obstacle.as_ref().map(|obstacle| &obstacle.stack)
    }
}

impl Machine<'_> {
    fn run(&mut self) -> Checked<Step> {
        if !self.state.begun {
            self.begin()?;
        }
        let (kernel, turn_ends) = (self.kernel, self.state.instructions + TURN);
        while let Some(instruction) = kernel.code.get(self.state.next) {
            if self.state.instructions >= turn_ends {
                return Ok(Step::Busy);
            }
            if !self.state.strands.is_empty() {
                match self.run_strands(instruction, turn_ends)? {
                    Step::Done => self.state.next += 1,
                    step => return Ok(step),
                }
                continue;
            }
            let Some(next) = self.execute(instruction)? else { return Ok(Step::Blocked) };
            self.count(instruction, next)?;
            self.state.next = next;
        }
        self.chip.finish(self.state.launch);
        self.chip.die(kernel.die).missions[kernel.mission as usize] = None;
        self.occupy();
        self.device.journal.flush();
        Ok(Step::Done)
    }

    fn begin(&mut self) -> Checked {
        let Kernel { die, mission, .. } = *self.kernel;
        let stack = self.state.stack.clone();
        for _ in 0..(self.state.arguments.len() as u32).div_ceil(TASK_ARGUMENTS).max(1) {
            self.log(self.state.queue, &stack, Task::Start { die });
        }
        let holder = &mut self.chip.die(die).missions[mission as usize];
        if let Some(other) = holder.replace(stack.clone()) {
            return Err(Slip::new(Mistake::Mission, &stack, "starts while its mission is in use")
                .and(&other, "this launch has the same mission, and has not ended"));
        }
        self.state.begun = true;
        self.state.instructions += 1;
        self.occupy();
        Ok(())
    }

    /// Records that the launch has its mission and its registers to itself.
    fn occupy(&mut self) {
        let Kernel { die, mission, ref variables, .. } = *self.kernel;
        let own = Cell::Variables { die, first: variables.start, count: variables.len() as u32 };
        for cell in [Cell::Mission { die, mission }, own] {
            self.log(
                self.state.queue,
                &self.state.stack.clone(),
                Task::Touch { cell, writes: true },
            );
        }
    }

    fn count(&mut self, instruction: &Instruction, next: usize) -> Checked {
        let state = &mut *self.state;
        state.instructions += 1;
        if state.instructions < MAX_INSTRUCTIONS / 2 && state.tasks < MAX_TASKS / 2 {
            return Ok(());
        }
        if matches!(instruction.op, Op::Jump(_) | Op::Branch { .. }) && next <= state.next {
            state.widest_loop = state.widest_loop.max((state.next - next + 1, state.next));
        }
        let what = if state.instructions > MAX_INSTRUCTIONS {
            format!("{MAX_INSTRUCTIONS} instructions")
        } else if state.tasks > MAX_TASKS {
            format!("{MAX_TASKS} transfers, records and waits")
        } else {
            return Ok(());
        };
        let stack = &self.kernel.code[state.widest_loop.1].stack;
        Err(Slip::new(Mistake::Endless, stack, format!("is still in this loop after {what}")))
    }
}
