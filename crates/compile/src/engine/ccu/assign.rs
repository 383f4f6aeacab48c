//! Gives each task a layer and a die.

use hcclang_ir::{Piece, Place, Rank, ccu};
use hcclang_topology::Topology;

use crate::dependencies::Dependencies;
use crate::task::{Task, TaskId, TaskList};

/// The die of a rank's port for a remote task. Without a topology, layer 0 has a die to itself.
pub fn port(task: &Task, rank: Rank, topology: Option<&Topology>) -> u8 {
    let (one, other) = task.ranks();
    let peer = if rank == one { other } else { one };
    match topology {
        Some(topology) => topology.die(rank, peer, task.control.layer).unwrap_or(0),
        None => u8::from(task.control.layer == Some(0)),
    }
}

/// Makes each task move one block, since each transfer needs a done flag of its own. Returns
/// whether anything changed.
pub fn split_blocks(work: &mut TaskList) -> bool {
    let (before, grain) = (work.tasks.len(), work.grain);
    let blocks = |task: Task| {
        (0..u64::from(task.piece.blocks.max(1))).map(move |nth| {
            let moved = |place: Place| Place { at: place.at + nth * grain, ..place };
            Task {
                piece: Piece { blocks: task.piece.blocks.min(1), ..task.piece },
                dst: moved(task.dst),
                sources: task.sources.iter().copied().map(moved).collect(),
                ..task.clone()
            }
        })
    };
    work.tasks = std::mem::take(&mut work.tasks).into_iter().flat_map(blocks).collect();
    work.tasks.len() > before
}

/// A remote task has the die of its port. A local one stays with its data: on the die that brought
/// its source, or else with its nearest neighbour in the graph.
pub fn assign_dies(work: &mut TaskList, dependencies: &Dependencies, topology: Option<&Topology>) {
    topology.inspect(|topology| name_layers(work, topology));
    let tasks = &work.tasks;
    let mut dies = Vec::from_iter(
        tasks.iter().map(|task| (!task.is_local()).then(|| port(task, task.ranks().0, topology))),
    );
    let seen_from = |rank, id: TaskId, dies: &[Option<u8>]| match &tasks[id as usize] {
        task if task.is_local() => dies[id as usize],
        task => Some(port(task, rank, topology)),
    };
    let local = |(_, task): &(TaskId, &Task)| task.is_local() && !task.is_stage_end();
    for (id, task) in (0..).zip(tasks).filter(local) {
        let known = dependencies.before(id).iter().filter_map(|edge| {
            Some(((edge.wrote_src, edge.wrote_dst), seen_from(task.dst.rank, edge.on, &dies)?))
        });
        dies[id as usize] = known.max_by_key(|known| known.0).map(|known| known.1);
    }
    let mut first_port = vec![None; work.ranks() as usize];
    for task in tasks.iter().filter(|task| !task.is_local()) {
        for rank in <[Rank; 2]>::from(task.ranks()) {
            first_port[rank as usize].get_or_insert_with(|| port(task, rank, topology));
        }
    }
    for (id, task) in (0..tasks.len() as TaskId).zip(tasks).rev().filter(local) {
        let mut next = dependencies.dependants().of(id).iter();
        dies[id as usize] = dies[id as usize]
            .or_else(|| next.find_map(|&next| seen_from(task.dst.rank, next, &dies)))
            .or(first_port[task.dst.rank as usize]);
    }
    work.tasks.iter_mut().zip(dies).for_each(|(task, die)| task.die = die.unwrap_or(0));
}

/// Whether a task and the reduction that follows it fit in one fold, on one die.
pub fn can_fold(earlier: &Task, later: &Task) -> bool {
    earlier.die == later.die && earlier.sources.len() + later.sources.len() - 1 <= ccu::FOLD_SOURCES
}

/// A channel is acquired on one layer, so the Plan must say which.
fn name_layers(work: &mut TaskList, topology: &Topology) {
    for task in work.tasks.iter_mut().filter(|task| !task.is_local()) {
        let (src, dst) = (task.src().rank, task.dst.rank);
        let routed = |topology: &Topology| {
            let there = topology.route(src.min(dst), src.max(dst), None).ok()?.layer;
            // A channel needs links both ways, and the lowest layer may have only one of them.
            let back = topology.route(src.max(dst), src.min(dst), None);
            Some(back.map_or(there, |back| back.layer.max(there)))
        };
        task.control.layer =
            task.control.layer.or_else(|| topology.shapes().filter_map(routed).max());
    }
}
