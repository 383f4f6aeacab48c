//! Names ranks, calls, kernels, queues and notifies for messages.

use hcclang_ir::Rank;

use crate::device::{DeviceTrace, NO_CALL, TraceEntry, TraceOp};
use crate::event::{
    DeviceAddress, LaunchId, MemoryKind, QueueId, QueuedTask, SyncObject, bit_names,
};

/// `rank 2, call 1`, as far as that is known.
pub fn rank_and_call(device: &DeviceTrace, call: u32) -> String {
    let rank =
        device.rank.map_or(format!("process {}", device.process), |rank| format!("rank {rank}"));
    if call == NO_CALL { rank } else { format!("{rank}, call {call}") }
}

/// The rank and the call, with the code that was running: a kernel or the host.
pub fn running_code(device: &DeviceTrace, call: u32, launch: Option<LaunchId>) -> String {
    match launch.and_then(|launch| device.launch(launch)).map(|entry| (entry.call, &entry.op)) {
        Some((call, TraceOp::QueuedTask { task: QueuedTask::Launch { kernel, launch }, .. })) => {
            let die = device.dies.get(launch).map(|die| format!(" on die {die}"));
            format!("{}, kernel {kernel}{}", rank_and_call(device, call), die.unwrap_or_default())
        }
        _ => format!("{}, the host", rank_and_call(device, call)),
    }
}

/// `rank 2, call 1, thread 3`, or `rank 2, call 1, kernel Sum on die 1`.
pub fn actor(
    device: &DeviceTrace,
    rank: Rank,
    entry: &TraceEntry,
    queue: Option<QueueId>,
) -> String {
    let call = if entry.call == NO_CALL { String::new() } else { format!("call {}, ", entry.call) };
    if let TraceOp::QueuedTask { launch, queue, task } = &entry.op
        && let Some(block) = device.blocks.get(queue)
    {
        let kernel = launch.and_then(|launch| kernel_name(device, launch)).unwrap_or_default();
        return format!(
            "rank {rank}, {call}kernel {kernel}, core {block}, {}",
            pipes(device, entry, task)
        );
    }
    let Some((kernel, die)) = device.ccu_kernel(&entry.op) else {
        return format!("rank {rank}, {call}{}", queue_name(device, queue));
    };
    let engine = queue.and_then(|queue| device.engines.get(&queue));
    let engine = engine.map(|number| format!(", loop engine {number}")).unwrap_or_default();
    format!("rank {rank}, {call}kernel {kernel} on die {die}{engine}")
}

fn kernel_name(device: &DeviceTrace, launch: LaunchId) -> Option<&str> {
    match &device.launch(launch)?.op {
        TraceOp::QueuedTask { task: QueuedTask::Launch { kernel, .. }, .. } => Some(kernel),
        _ => None,
    }
}

/// The pipes of a vector core that perform a task.
fn pipes(device: &DeviceTrace, entry: &TraceEntry, task: &QueuedTask) -> String {
    let is_in_ub = |place: &DeviceAddress| {
        let holder =
            device.holder(place.address, entry.position).filter(|_| place.channel.is_none());
        holder.is_some_and(|holder| device.allocations[holder].kind == MemoryKind::Ub)
    };
    match task {
        QueuedTask::Transfer(moved) if is_in_ub(&moved.dst) => "pipe MTE2".to_owned(),
        QueuedTask::Transfer(moved)
            if moved.sources[usize::from(moved.atomic)..].iter().all(is_in_ub) =>
        {
            "pipe MTE3".to_owned()
        }
        QueuedTask::Transfer(_) => "pipes MTE2 and MTE3".to_owned(),
        QueuedTask::StoreLiteral(store) => format!("pipe {}", store.pipe),
        _ => "pipe S".to_owned(),
    }
}

/// The [`actor`] of one of the device's entries.
pub fn entry_actor(device: &DeviceTrace, entry: &TraceEntry) -> String {
    let queue = if let TraceOp::QueuedTask { queue, .. } = entry.op { Some(queue) } else { None };
    actor(device, device.rank.unwrap_or(0), entry, queue)
}

fn queue_name(device: &DeviceTrace, queue: Option<QueueId>) -> String {
    match queue.and_then(|queue| device.queues.get(&queue)) {
        None => "the host".to_owned(),
        Some(queue) if queue.comm.is_some() => format!("thread {}", queue.number),
        Some(_) if device.streams.len() == 1 => "the stream".to_owned(),
        Some(queue) => format!("stream {}", queue.number),
    }
}

/// `notify 1 of thread 0`, or for a channel `notify 1 of its channel to rank 3`.
pub fn flag_name(device: &DeviceTrace, op: &TraceOp, flag: SyncObject, peer: Rank) -> String {
    let kernel = device.ccu_kernel(op);
    match flag {
        SyncObject::Channel { index, .. } if kernel.is_some() => {
            format!("bit {} of notify {} of its channel to rank {peer}", index % 16, index / 16)
        }
        SyncObject::Thread { queue, index } => {
            format!("notify {index} of {}", queue_name(device, Some(queue)))
        }
        SyncObject::Channel { index, .. } => {
            format!("notify {index} of its channel to rank {peer}")
        }
        SyncObject::Notify(id) => format!("aclrtNotify {id}"),
        SyncObject::Bits { die, event, mask } => {
            let other = kernel.filter(|kernel| kernel.1 != die).map(|_| format!(" on die {die}"));
            format!("{} of event {event}{}", bit_names(mask), other.unwrap_or_default())
        }
        SyncObject::Loop { .. } => "the loop group".to_owned(),
        SyncObject::Read { .. } => "the end of a read over RoCE".to_owned(),
        SyncObject::Moment(_) => "an event".to_owned(),
        SyncObject::Block { .. } => "the other cores".to_owned(),
        SyncObject::Done { .. } => "the end of a copy".to_owned(),
    }
}
