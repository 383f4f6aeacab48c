//! The order in which an AICPU kernel enqueues a round.
//!
//! A kernel waits while a thread is full, so it cannot enqueue one long thread before the others
//! that this thread needs. It then goes phase by phase. A phase is a window on a clock that all
//! ranks share, and on which each step comes after those that it needs.

use hcclang_check::{AicpuKernelRun, CheckError, EnqueuedStep, ProvedForm};
use hcclang_ir::aicpu::{THREAD_TASKS, tasks};
use hcclang_ir::{Action, Interrupt, Plan, RankPlan, Symmetry};
use hcclang_transform::placement::fusable_copy;
use rustc_hash::FxHashMap;

use crate::error::{Error, refuse};

/// The ticks of a phase. The rest of a thread is for the host's notifies, for the copy of a call
/// in place, and for a step that straddles the end.
const WINDOW: u64 = THREAD_TASKS as u64 - 255;

/// By listed rank, queue and step: its phase. Empty if there is only one.
#[derive(Debug, Default)]
pub struct EnqueuePhases(Vec<Vec<Vec<u32>>>);

impl EnqueuePhases {
    /// The phases of a Plan. The order of enqueueing that they give is proved.
    pub fn new(proved: &ProvedForm, interrupt: &Interrupt) -> Result<Self, Error> {
        let plan = proved.plan();
        let mut queues = plan.ranks.iter().flat_map(|part| &part.queues);
        if queues.all(|steps| steps.iter().map(tasks).map(u64::from).sum::<u64>() <= WINDOW) {
            return Ok(Self::default());
        }
        let phases = Self::by_clock(plan, &proved.symmetry(), interrupt)?;
        match proved.check_enqueue_order(&phases.kernels(proved), interrupt) {
            Ok(()) => Ok(phases),
            Err(CheckError::Interrupted(stop)) => Err(stop.into()),
            Err(error) => refuse(format!("{:?} cannot be enqueued: {error}", plan.name)),
        }
    }

    pub fn of(&self, orbit: u32, queue: usize, index: usize) -> u32 {
        self.0.get(orbit as usize).map_or(0, |queues| queues[queue][index])
    }

    fn by_clock(plan: &Plan, symmetry: &Symmetry, interrupt: &Interrupt) -> Result<Self, Error> {
        let by_queue = plan.ranks.iter().map(|part| part.queues.len());
        let mut phases = Vec::from_iter(by_queue.clone().map(|queues| vec![Vec::new(); queues]));
        let mut clocks = Vec::from_iter(by_queue.map(|queues| vec![0; queues]));
        let mut signalled = FxHashMap::default();
        plan.walk_orbits::<Error>(
            symmetry,
            interrupt,
            |here @ (orbit, queue, _), step, setter| {
                let clock = &mut clocks[orbit as usize][queue];
                if let Some(time) = setter.and_then(|setter| signalled.remove(&setter)) {
                    *clock = u64::max(*clock, time);
                }
                if let Action::Signal(_) = step.action {
                    signalled.insert(here, *clock + 1);
                }
                let own: &mut Vec<u32> = &mut phases[orbit as usize][queue];
                let steps = &plan.ranks[orbit as usize].queues[queue];
                // A fused copy and its reduction are one row.
                let first =
                    own.last().filter(|_| fusable_copy(plan, &steps[own.len() - 1..]).is_some());
                own.push(first.copied().unwrap_or((*clock / WINDOW) as u32));
                *clock += u64::from(tasks(step));
                Ok(())
            },
        )?;
        Ok(Self(phases))
    }

    fn kernels(&self, proved: &ProvedForm) -> Vec<AicpuKernelRun> {
        let (channels, symmetry) = (proved.channels(), proved.symmetry());
        let kernel = |(orbit, part): (u32, &RankPlan)| {
            let (rank, mut steps) = (symmetry.representative(orbit), Vec::new());
            for (queue, own) in part.queues.iter().enumerate() {
                let enqueued =
                    |(index, step)| EnqueuedStep::of_step(step, &channels, (rank, queue, index));
                steps.extend(own.iter().enumerate().map(enqueued));
            }
            steps.sort_by_key(|step| self.of(orbit, step.queue as usize, step.index as usize));
            AicpuKernelRun { rank, steps }
        };
        (0..).zip(&proved.plan().ranks).map(kernel).collect()
    }
}
