//! Chooses who performs each transfer, and routes data through scratch where that is needed or faster.

use std::cmp::Ordering;

use hcclang_ir::{Initiator, OpControl, OpKind, Piece, Place, Rank, Target};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::dependencies::Dependencies;
use crate::orbits::Orbits;
use crate::task::{Task, TaskId, TaskList};

/// Data as one task reads it: where it is in its own rank's frame, and the last task that wrote there.
type DataVersion = (Place, Piece, Option<TaskId>);

/// How a remote transfer is carried out.
#[derive(Clone, Copy, PartialEq, Eq)]
struct StagingChoice {
    by: Option<Initiator>,
    /// The source is first copied to its own rank's scratch.
    stages_src: bool,
    /// The data arrives in scratch, and the receiver then copies or reduces it locally.
    stages_dst: bool,
}

/// Returns whether anything changed. A buffer is *private* if peers cannot address it.
pub fn through_scratch(
    work: &mut TaskList,
    dependencies: &Dependencies,
    target: &Target,
    serializes_pulls_and_pushes: bool,
) -> bool {
    let frames = work.without_tasks();
    let version = |id: TaskId, task: &Task| -> DataVersion {
        let writer = dependencies.before(id).iter().rfind(|edge| edge.wrote_src);
        let piece = frames.shift_piece(frames.orbits.shift_from(task.src().rank), task.piece);
        (frames.at_home(task.src(), task.piece), piece, writer.map(|edge| edge.on))
    };
    let is_private = |place: Place| !target.shares_user_buffers && place.buffer.side().is_some();
    let mut readers: FxHashMap<DataVersion, u32> = FxHashMap::default();
    for (id, task) in (0..).zip(&work.tasks) {
        if !task.is_local() && is_private(task.src()) && is_private(task.dst) {
            *readers.entry(version(id, task)).or_default() += 1;
        }
    }

    let delayed = delayed_reductions(work, dependencies);
    let choose = |id: TaskId, task: &Task, may_pull: bool| {
        let delayed = delayed[id as usize];
        let mut by = task.control.by;
        if task.is_local() {
            return StagingChoice { by, stages_src: false, stages_dst: false };
        }
        // RoCE only writes, from scratch to scratch. The copies at both ends leave each write one
        // reader, and a source that nothing else overwrites.
        if task.over_roce {
            return StagingChoice { by: None, stages_src: true, stages_dst: true };
        }
        // A push into a private buffer costs a copy for each receiver. A pull costs no copy from
        // scratch, and one copy for all receivers from a private buffer.
        if is_unconstrained(task)
            && may_pull
            && !delayed
            && is_private(task.dst)
            && (!is_private(task.src()) || readers[&version(id, task)] > 1)
        {
            by = Some(Initiator::Dst);
        }
        let pulled = by == Some(Initiator::Dst);
        StagingChoice {
            by,
            stages_src: pulled && is_private(task.src()),
            stages_dst: delayed || (!pulled && is_private(task.dst)),
        }
    };
    let pulls = |id, task: &Task| choose(id, task, true).by == Some(Initiator::Dst);
    let unbalanced = if serializes_pulls_and_pushes {
        unbalanced_links(work, pulls)
    } else {
        FxHashSet::default()
    };
    let choice =
        |id, task: &Task| choose(id, task, !unbalanced.contains(&link(task, &frames.orbits)));
    let as_written =
        |task: &Task| StagingChoice { by: task.control.by, stages_src: false, stages_dst: false };
    if (0..).zip(&work.tasks).all(|(id, task)| choice(id, task) == as_written(task)) {
        return false;
    }

    let mut staged_sources: FxHashMap<DataVersion, Place> = FxHashMap::default();
    for (id, task) in (0..).zip(std::mem::take(&mut work.tasks)) {
        if task.is_local() {
            work.tasks.push(task);
            continue;
        }
        let StagingChoice { by, stages_src, stages_dst } = choice(id, &task);
        let Task { piece, dst, source, over_roce, .. } = task;
        // A shift must move the slot's data as it moves the source, even if the piece is verbatim.
        let at = if work.orbits.is_plain() { piece.from } else { task.src().at % work.grain };
        let scratch = |work: &mut TaskList, rank| Place { rank, buffer: work.fresh_slot(rank), at };
        let local = |kind, src, dst| Task::new(kind, piece, src, dst, OpControl::default(), source);
        let mut src = task.src();
        if stages_src {
            let staged = *staged_sources.entry(version(id, &task)).or_insert_with(|| {
                let staged = scratch(work, src.rank);
                work.push(local(OpKind::Copy, src, staged));
                work.at_home(staged, piece)
            });
            src = work.shift_place(work.orbits.shift_to(src.rank), staged, piece);
        }
        // A receiver cannot read over RoCE. What it performs, in its lane, is the copy out of scratch.
        let mut control = OpControl { by, ..task.control };
        let lane = control.lane.take_if(|_| over_roce && task.control.by == Some(Initiator::Dst));
        if stages_dst {
            let staged = scratch(work, dst.rank);
            let copy = Task::new(OpKind::Copy, piece, src, staged, control, source);
            work.push(Task { over_roce, ..copy });
            let control = OpControl { lane, ..OpControl::default() };
            work.push(Task { control, ..local(task.kind(), staged, dst) });
        } else {
            work.push(Task::new(task.kind(), piece, src, dst, control, source));
        }
    }
    true
}

/// An unordered pair of ranks, and a layer.
type PairAndLayer = (Rank, Rank, Option<u8>);

fn link(task: &Task, orbits: &Orbits) -> PairAndLayer {
    let (a, b) = orbits.unordered_pair(task.src().rank, task.dst.rank);
    (a, b, task.control.layer)
}

/// The links on which one end would move more than either direction carries. Its reads and writes
/// take turns in one channel, so pulling would leave a direction idle.
fn unbalanced_links(
    work: &TaskList,
    pulls: impl Fn(TaskId, &Task) -> bool,
) -> FxHashSet<PairAndLayer> {
    // The units that each end sends, and those that it performs.
    let mut loads = FxHashMap::<PairAndLayer, [[u128; 2]; 2]>::default();
    for (id, task) in (0..).zip(&work.tasks).filter(|(_, task)| !task.is_local()) {
        let units = u128::from(task.piece.width()) * u128::from(task.piece.blocks);
        let (src, dst) = (task.src().rank, task.dst.rank);
        let sender = match work.orbits.pair(src, dst).cmp(&work.orbits.pair(dst, src)) {
            // One shift swaps the two ends, so they do the same.
            Ordering::Equal => continue,
            order => usize::from(order.is_gt()),
        };
        let [sent, performed] = loads.entry(link(task, &work.orbits)).or_default();
        sent[sender] += units;
        performed[sender ^ usize::from(pulls(id, task))] += units;
    }
    let is_unbalanced =
        |[sent, performed]: &[[u128; 2]; 2]| performed.iter().max() > sent.iter().max();
    loads.into_iter().filter(|(_, loads)| is_unbalanced(loads)).map(|(link, _)| link).collect()
}

/// Whether the user left the compiler to choose how it is done.
fn is_unconstrained(task: &Task) -> bool {
    task.control.by.is_none() && task.control.lane.is_none()
}

/// Marks the remote reductions whose source is ready before their destination is, such as all but
/// the first of several into one chunk. If their data goes to scratch, it can travel meanwhile.
fn delayed_reductions(work: &TaskList, dependencies: &Dependencies) -> Vec<bool> {
    const REMOTE: u64 = 16;
    const LOCAL: u64 = 1;
    let mut finish: Vec<u64> = Vec::with_capacity(work.tasks.len());
    let delayed = (0..).zip(&work.tasks).map(|(id, task)| {
        let (mut src_ready, mut ready) = (0, 0);
        let mut dst_written = 0;
        for edge in dependencies.before(id) {
            let done = finish[edge.on as usize];
            ready = ready.max(done);
            if edge.wrote_src || work.tasks[edge.on as usize].is_stage_end() {
                src_ready = src_ready.max(done);
            } else if edge.wrote_dst {
                dst_written = dst_written.max(done);
            }
        }
        let remote = !task.is_local();
        let delayed = remote
            && !work.verbatim
            && task.kind() == OpKind::Reduce
            && is_unconstrained(task)
            && dst_written > src_ready;
        finish.push(match (delayed, remote) {
            (true, _) => ready.max(src_ready + REMOTE) + LOCAL,
            (false, true) => ready + REMOTE,
            (false, false) => ready + LOCAL,
        });
        delayed
    });
    delayed.collect()
}
