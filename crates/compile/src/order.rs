//! Orders tasks by when they can start, whatever order they were written in.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hcclang_ir::{Interrupt, Interrupted};
use hcclang_topology::Topology;

use crate::dependencies::Dependencies;
use crate::queues::QueueId;
use crate::task::{Task, TaskId, TaskList};

/// A rough time, used only to order tasks. A Plan serves all sizes, so the start-up cost is that of
/// a medium call, and `scale` says how much larger the call is. Without a topology, a link is
/// assumed to be 16 times slower than a local copy.
///
/// The images of a task may cross different links, and all wait for the slowest. An image that
/// leaves a server or a pod is mostly among the two that start and end at a representative.
pub fn duration(task: &Task, work: &TaskList, scale: u64, topology: Option<&Topology>) -> u64 {
    const START: u64 = 300;
    const COPY: u64 = 4;
    const REDUCE: u64 = 6;
    let size = (task.piece.width() * 1024 / work.grain) * u64::from(task.piece.blocks);
    let on_link = |topology: &Topology| {
        let bandwidth = |(from, to)| {
            Some(topology.bandwidth_of(&topology.route(from, to, task.control.layer).ok()?))
        };
        let (src, dst) = (task.src().rank, task.dst.rank);
        let mut narrowest = bandwidth(work.orbits.pair(src, dst))?;
        if !work.orbits.is_plain() {
            let (to, from) = work.orbits.pair(dst, src);
            narrowest = narrowest.min(bandwidth((from, to))?);
        }
        Some((COPY as f64 * topology.costs().copy / narrowest).clamp(1.0, 1e4) as u64)
    };
    let each = match task.sources.len() as u64 {
        _ if !task.is_local() => topology.and_then(on_link).unwrap_or(16 * COPY),
        0 | 1 => COPY,
        sources => REDUCE * (sources - 1),
    };
    size * scale * each + if task.is_local() { START } else { 4 * START }
}

/// All tasks by starting time, when each queue serves its tasks as they become ready.
///
/// Every queue runs its tasks in this one order, so no assignment of queues can deadlock.
pub fn by_start(
    work: &TaskList,
    dependencies: &Dependencies,
    queue_of: &[QueueId],
    queues: usize,
    topology: Option<&Topology>,
    interrupt: &Interrupt,
) -> Result<Vec<TaskId>, Interrupted> {
    let all = 0..work.tasks.len() as TaskId;
    let dependants = dependencies.dependants();
    let mut unmet = Vec::from_iter(all.clone().map(|task| dependencies.before(task).len() as u32));
    let mut ready = BinaryHeap::from_iter(
        all.filter(|&task| unmet[task as usize] == 0).map(|task| Reverse((0, task))),
    );
    // When a task is ready and, once it is scheduled, when it starts.
    let mut time = vec![0_u64; work.tasks.len()];
    let mut free_at = vec![0_u64; queues];
    let mut order = Vec::with_capacity(work.tasks.len());
    while let Some(Reverse((ready_at, task))) = ready.pop() {
        interrupt.poll()?;
        let free = &mut free_at[queue_of[task as usize] as usize];
        time[task as usize] = (*free).max(ready_at);
        *free = time[task as usize] + duration(&work.tasks[task as usize], work, 1, topology);
        order.push(task);
        for &next in dependants.of(task) {
            time[next as usize] = time[next as usize].max(*free);
            unmet[next as usize] -= 1;
            if unmet[next as usize] == 0 {
                ready.push(Reverse((time[next as usize], next)));
            }
        }
    }
    order.sort_by_key(|&task| time[task as usize]);
    Ok(order)
}
