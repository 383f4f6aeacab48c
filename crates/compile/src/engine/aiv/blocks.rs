//! Gives each task a block.
//!
//! Every block takes time to start, and a core is slower than a link in either direction. So one
//! block serves both directions to a peer, and also does the local work on what that peer has sent.

use hcclang_ir::aiv;

use crate::dependencies::Dependencies;
use crate::queues::{QueueId, QueueRole, QueueTable};
use crate::task::{Task, TaskList};

/// The queues, and each task's. The caller's stream gets no task.
pub fn assign(work: &TaskList, dependencies: &Dependencies) -> (QueueTable, Vec<QueueId>) {
    // One block is left for the flags that tell the ranks of each other's entry.
    let mut queues = QueueTable::of_blocks(work.ranks(), aiv::BLOCKS - 1);
    let queue_of = (0..).zip(&work.tasks).map(|(id, task)| {
        let rank = task.ranks().0;
        let writers = dependencies.before(id).iter().filter(|edge| edge.wrote_src);
        let mut arrivals =
            writers.map(|edge| &work.tasks[edge.on as usize]).filter(|writer| !writer.is_local());
        let role = match (QueueRole::of(task, None, &work.orbits), arrivals.next(), arrivals.next())
        {
            (QueueRole::Local, Some(arrival), None) => {
                QueueRole::link(arrival, rank, None, &work.orbits)
            }
            (role, ..) => role,
        };
        queues.get(rank, role)
    });
    let queue_of = queue_of.collect();
    (queues, queue_of)
}

/// Whether a task and the reduction that follows it may be one fold.
pub fn can_fold(earlier: &Task, later: &Task) -> bool {
    earlier.control.lane == later.control.lane
        && earlier.sources.len() + later.sources.len() - 1 <= aiv::FOLD_SOURCES
}
