//! Orders tasks by when they can start, whatever order they were written in.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use hcclang_ir::{Interrupt, Interrupted};
use hcclang_topology::Topology;
use rustc_hash::FxHashMap;

use crate::dependencies::Dependencies;
use crate::queues::QueueId;
use crate::task::{NONE, Task, TaskId, TaskList};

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
    let mut ready = ReadyTasks::new(work.tasks.len());
    all.filter(|&task| unmet[task as usize] == 0).for_each(|task| ready.push(0, task));
    // When a task is ready and, once it is scheduled, when it starts.
    let mut time = vec![0_u64; work.tasks.len()];
    let mut free_at = vec![0_u64; queues];
    // By queue: its latest kind of task, with that one's duration. The next is mostly of the same kind.
    let mut latest = vec![None; queues];
    let mut order = Vec::with_capacity(work.tasks.len());
    while let Some((ready_at, batch)) = ready.pop_earliest(&mut order) {
        for &id in &order[batch] {
            interrupt.poll()?;
            let (task, queue) = (&work.tasks[id as usize], queue_of[id as usize] as usize);
            let size = (task.piece.width(), task.piece.blocks, task.sources.len());
            let kind = (size, task.src().rank, task.dst.rank, task.control.layer);
            let known = latest[queue].filter(|&(known, _)| known == kind).map(|it| it.1);
            let lasts = known.unwrap_or_else(|| duration(task, work, 1, topology));
            latest[queue] = Some((kind, lasts));
            time[id as usize] = free_at[queue].max(ready_at);
            free_at[queue] = time[id as usize] + lasts;
            for &next in dependants.of(id) {
                time[next as usize] = time[next as usize].max(free_at[queue]);
                unmet[next as usize] -= 1;
                if unmet[next as usize] == 0 {
                    ready.push(time[next as usize], next);
                }
            }
        }
    }
    order.sort_by_key(|&task| time[task as usize]);
    Ok(order)
}

/// The tasks that can start, by time. Ranks that are alike share their times, so that only a few
/// are distinct, and a heap of those is much cheaper than one of all tasks.
struct ReadyTasks {
    times: BinaryHeap<Reverse<u64>>,
    /// By time: the task that was added last.
    heads: FxHashMap<u64, TaskId>,
    /// By task: the one that was added before it for the same time.
    links: Vec<TaskId>,
}

impl ReadyTasks {
    fn new(tasks: usize) -> Self {
        Self { times: BinaryHeap::new(), heads: FxHashMap::default(), links: vec![NONE; tasks] }
    }

    fn push(&mut self, time: u64, task: TaskId) {
        match self.heads.insert(time, task) {
            Some(before) => self.links[task as usize] = before,
            None => self.times.push(Reverse(time)),
        }
    }

    /// Appends all tasks of the earliest time to `order`, ascending. Returns that time, and their range.
    fn pop_earliest(&mut self, order: &mut Vec<TaskId>) -> Option<(u64, Range<usize>)> {
        let (Reverse(time), first) = (self.times.pop()?, order.len());
        let before = |&task: &TaskId| Some(self.links[task as usize]).filter(|&it| it != NONE);
        order.extend(std::iter::successors(self.heads.remove(&time), before));
        order[first..].sort();
        Some((time, first..order.len()))
    }
}
