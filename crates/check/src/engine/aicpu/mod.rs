//! The rules and limits of the AICPU's channels and threads.

pub mod enqueue;
pub mod links;

use hcclang_ir::aicpu::{CHANNEL_FLAGS, CHANNEL_NOTIFIES, ChannelMap, THREAD_NOTIFIES, tasks};
use hcclang_ir::{Action, Evidence, Fault, FaultCode, Interrupt, Plan, Rank, Step, StepPosition};
use rustc_hash::FxHashSet;

use crate::events::LocatedStep;
use crate::tally::{Site, Tally};
use crate::{AicpuKernelRun, CheckError, EnqueuedStep};

/// Returns each rank's posts, queue by queue. The Plan is well formed otherwise.
pub fn check(
    plan: &Plan,
    channels: &ChannelMap,
    interrupt: &Interrupt,
) -> Result<Vec<AicpuKernelRun>, CheckError> {
    let (mut tally, mut kernels) = (Tally::default(), Vec::new());
    for (rank, part) in (0..).zip(&plan.ranks) {
        let mut posts = Vec::new();
        for (queue, steps) in part.queues.iter().enumerate() {
            for (index, step) in steps.iter().enumerate() {
                interrupt.poll()?;
                let enqueued = EnqueuedStep::of(plan, channels, rank, queue, index);
                posts.extend(enqueued.channel.map(|_| enqueued));
                let (Action::Signal(flag) | Action::Wait(flag)) = step.action else { continue };
                let count = channels.count(rank, flag.peer);
                if flag.peer != rank && ChannelMap::of_flag(flag).0 >= count {
                    let title = "the target has too few flags";
                    tally.add((title, [Site::of(Some(step)), Site::Unknown]), [rank], || {
                        let (peer, last) = (flag.peer, count * CHANNEL_FLAGS - 1);
                        let detail = format!("uses {flag}, and has flags 0 to {last} with rank {peer}");
                        Fault::new(FaultCode::TooManyFlags, title)
                            .evidence([Evidence::Flag { rank, flag }])
                            .limit(u64::from(flag.index) + 1, u64::from(last) + 1)
                            .label(LocatedStep { rank, queue, index, step }.label(plan, &detail))
                            .note(format!("a channel has {CHANNEL_NOTIFIES} notifies, and the first is the ready flag"))
                    });
                }
            }
            let needed = notifies(rank, queue, steps);
            if needed > THREAD_NOTIFIES as usize {
                let title = "a queue waits for too many flags";
                tally.add((title, [Site::Unknown; 2]), [rank], || {
                    Fault::new(FaultCode::TooManyFlags, title).limit(needed as u64, THREAD_NOTIFIES.into()).note(format!(
"rank {rank}'s queue {queue} needs {needed} notifies, and a thread has {THREAD_NOTIFIES}"
                    ))
                });
            }
        }
        kernels.push(AicpuKernelRun { rank, steps: posts });
    }
    tally.finish()?;
    Ok(kernels)
}

/// The notifies that a queue's thread needs: one for each local flag, and on the first queue one
/// for the host.
pub fn notifies(rank: Rank, queue: usize, steps: &[Step]) -> usize {
    let local = steps.iter().filter_map(|step| match step.action {
        Action::Wait(flag) if flag.peer == rank => Some(flag.index),
        _ => None,
    });
    FxHashSet::from_iter(local).len() + usize::from(queue == 0)
}

impl EnqueuedStep {
    /// A step of a Plan for the AICPU, whose pairs have these channels.
    pub fn of(plan: &Plan, channels: &ChannelMap, rank: Rank, queue: usize, index: usize) -> Self {
        Self::of_step(
            &plan.ranks[rank as usize].queues[queue][index],
            channels,
            (rank, queue, index),
        )
    }

    /// The same, given the step.
    pub fn of_step(step: &Step, channels: &ChannelMap, (rank, queue, index): StepPosition) -> Self {
        let channel = step.peer(rank).and_then(|peer| {
            let number = match &step.action {
                Action::Transfer(transfer) => channels.of_transfer(rank, peer, transfer.layer),
                Action::Signal(flag) => ChannelMap::of_flag(*flag).0,
                Action::Wait(_) | Action::Launch => return None,
            };
            Some(u64::from(peer) << 32 | u64::from(number))
        });
        Self { queue: queue as u32, index: index as u32, tasks: tasks(step), channel }
    }
}
