//! Runs the last copies out of scratch side by side.
//!
//! A peer cannot write to a user buffer, so its data arrives in scratch and is then copied. In one
//! queue these copies pay their latency one after another, and early data waits behind late data.
//! The queue of a channel is idle after its last transfer, so it can do the copy for that channel,
//! and the rank needs no further queue.

use std::collections::BTreeMap;

use hcclang_ir::aicpu::ChannelMap;
use hcclang_ir::{OpKind, Rank};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dependencies::Dependencies;
use crate::queues::{QueueId, QueueRole, QueueTable};
use crate::task::{Task, TaskId, TaskList};

/// Moves each copy that only unpacks the last data of a channel to the queue of that channel. A
/// rank's only such copy stays in the caller's stream, where its end needs no signal.
pub fn move_to_channels(
    work: &TaskList,
    dependencies: &Dependencies,
    channels: &ChannelMap,
    queues: &mut QueueTable,
    queue_of: &mut [QueueId],
) {
    let depths = depths(work, dependencies);
    let channel_end = |task: &Task, rank| {
        let role = QueueRole::link(task, rank, Some(channels), &work.orbits);
        (work.orbits.representative(rank), role)
    };
    let mut last_depth = FxHashMap::default();
    for (task, &depth) in work.tasks.iter().zip(&depths).filter(|(task, _)| !task.is_local()) {
        for rank in <[Rank; 2]>::from(task.ranks()) {
            let last = last_depth.entry(channel_end(task, rank)).or_insert(depth);
            *last = depth.max(*last);
        }
    }

    let mut served = FxHashSet::default();
    let mut copies = BTreeMap::<Rank, Vec<(TaskId, QueueRole)>>::new();
    for id in (0..work.tasks.len() as TaskId).rev() {
        let Some(arrival) = unpacked_transfer(work, dependencies, id) else { continue };
        let end @ (rank, role) = channel_end(arrival, arrival.dst.rank);
        if depths[id as usize] >= last_depth[&end] && served.insert(end) {
            copies.entry(rank).or_default().push((id, role));
        }
    }
    for (rank, copies) in copies.into_iter().filter(|(_, copies)| copies.len() > 1) {
        for (id, role) in copies.into_iter().rev() {
            if let Some(queue) = queues.get_own(rank, role) {
                queue_of[id as usize] = queue;
            }
        }
    }
}

/// By task: the most transfers between ranks on a path of dependencies that ends with it.
fn depths(work: &TaskList, dependencies: &Dependencies) -> Vec<u32> {
    let mut depths: Vec<u32> = Vec::with_capacity(work.tasks.len());
    for (id, task) in (0..).zip(&work.tasks) {
        let before = dependencies.before(id).iter().map(|edge| depths[edge.on as usize]).max();
        depths.push(before.unwrap_or(0) + u32::from(!task.is_local()));
    }
    depths
}

/// The transfer that brought a task's source, if the task is a local copy that nothing waits for.
fn unpacked_transfer<'a>(
    work: &'a TaskList,
    dependencies: &Dependencies,
    id: TaskId,
) -> Option<&'a Task> {
    let task = &work.tasks[id as usize];
    let is_free_copy =
        task.is_local() && task.kind() == OpKind::Copy && task.control.lane.is_none();
    if !is_free_copy || !dependencies.dependants().of(id).is_empty() {
        return None;
    }
    let writer = dependencies.before(id).iter().rfind(|edge| edge.wrote_src)?;
    Some(&work.tasks[writer.on as usize]).filter(|writer| !writer.is_local())
}
