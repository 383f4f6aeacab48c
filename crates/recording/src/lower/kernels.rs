//! The order in which AICPU kernels enqueued a Plan's steps.

use std::collections::BTreeMap;

use hcclang_check::{AicpuKernelRun, EnqueuedStep};
use hcclang_ir::Rank;

use super::lowered::{LoweredTrace, StepRole};
use crate::device::{DeviceTrace, TraceOp};
use crate::event::{ChannelId, ChannelTransport, QueuedTask, SyncObject};

/// Where the step of one of a device's tasks is.
#[derive(Clone, Copy)]
pub(super) struct TaskStep {
    pub entry: usize,
    pub queue: usize,
    pub index: usize,
}

/// The channel whose ring a task enters, if any.
fn ring(device: &DeviceTrace, task: &QueuedTask) -> Option<ChannelId> {
    let channel = match task {
        QueuedTask::Record(SyncObject::Channel { channel, .. }) => *channel,
        QueuedTask::Transfer(moved) => {
            moved.sources.iter().chain([&moved.dst]).find_map(|place| place.channel)?
        }
        _ => return None,
    };
    (device.channels.get(&channel)?.transport != ChannelTransport::Direct).then_some(channel)
}

impl LoweredTrace<'_> {
    /// The first step of each of a rank's tasks, in the order in which they were enqueued.
    pub(super) fn task_steps(&self, rank: Rank, device: &DeviceTrace) -> Vec<TaskStep> {
        let mut steps = Vec::new();
        for (queue, (id, roles)) in self.provenance[rank as usize].queues.iter().enumerate() {
            steps.extend(roles.iter().enumerate().filter_map(|(index, role)| {
                let &StepRole::Op(entry) = role else { return None };
                let TraceOp::QueuedTask { queue: own, .. } = device.entries.get(entry)?.op else {
                    return None;
                };
                (Some(own) == *id).then_some(TaskStep { entry, queue, index })
            }));
        }
        steps.sort_by_key(|step| step.entry);
        steps.dedup_by_key(|step| step.entry);
        steps
    }

    /// A rank's AICPU kernels, in the order of their launches.
    pub(crate) fn kernels_of(&self, rank: Rank) -> Vec<AicpuKernelRun> {
        let Some(device) = self
            .device(rank)
            .filter(|it| it.launches.len() > it.dies.len() + it.vector_launches.len())
        else {
            return Vec::new();
        };
        // By the entry of the launch.
        let mut kernels = BTreeMap::<usize, Vec<EnqueuedStep>>::new();
        for TaskStep { entry, queue, index } in self.task_steps(rank, device) {
            if let TraceOp::QueuedTask { launch: Some(launch), task, .. } =
                &device.entries[entry].op
                && device.is_on_aicpu(*launch)
                && let Some(&launch) = device.launches.get(launch)
            {
                let (queue, index) = (queue as u32, index as u32);
                let channel = ring(device, task).map(u64::from);
                kernels.entry(launch).or_default().push(EnqueuedStep {
                    queue,
                    index,
                    tasks: 1,
                    channel,
                });
            }
        }
        // A stream goes on past a launch only when that kernel has enqueued everything.
        for (queue, (id, roles)) in (0..).zip(&self.provenance[rank as usize].queues) {
            for (index, pair) in (1..).zip(roles.windows(2)) {
                if let StepRole::Launch(launch) = pair[0]
                    && !matches!(pair[1], StepRole::Launch(next) if next == launch)
                    && matches!(device.entries[launch].op, TraceOp::QueuedTask { queue, .. } if Some(queue) == *id)
                    && let Some(steps) = kernels.get_mut(&launch)
                {
                    steps.push(EnqueuedStep { queue, index, tasks: 0, channel: None });
                }
            }
        }
        kernels.into_values().map(|steps| AicpuKernelRun { rank, steps }).collect()
    }
}
