//! Makes fewer, larger transfers where that delays nothing.

use hcclang_ir::{OpKind, Piece, Place};

use crate::dependencies::{Dependencies, Dependency};
use crate::task::{Task, TaskId, TaskList};

/// Grows `task` by `other` if both move neighbouring data the same way.
pub fn absorb(task: &mut Task, other: &Task, grain: u64) -> bool {
    if let Some(piece) = continued(task, other, grain) {
        task.piece = piece;
    } else if let Some(piece) = continued(other, task, grain) {
        *task = Task { piece, source: task.source, ..other.clone() };
    } else {
        return false;
    }
    true
}

/// The piece that covers both, if `next` starts where `first` ends: in its block, or a block on.
fn continued(first: &Task, next: &Task, grain: u64) -> Option<Piece> {
    let (a, b) = (first.piece, next.piece);
    let (piece, step) = if (a.to, a.blocks) == (b.from, b.blocks) {
        (Piece { to: b.to, ..a }, a.width())
    } else if (a.from, a.to) == (b.from, b.to) {
        (Piece { blocks: a.blocks + b.blocks, ..a }, grain * u64::from(a.blocks))
    } else {
        return None;
    };
    let alike = !first.is_stage_end() && a.length == b.length && first.control == next.control;
    let moved = first.places().map(|place| Place { at: place.at + step, ..place });
    (alike && moved.eq(next.places())).then_some(piece)
}

/// Merges neighbours that follow the same tasks and precede the same tasks. The pieces of a
/// pipeline differ in one or the other, and stay apart. Returns whether anything changed.
pub fn coalesce_adjacent(work: &mut TaskList, dependencies: &Dependencies) -> bool {
    let before = |task: TaskId| dependencies.before(task).iter().map(Dependency::image);
    // Tasks that can be merged share their latest dependency, which rules out most tasks at once.
    let latest = |task: TaskId| before(task).next_back().map_or(0, |on| on.id as usize + 1);
    let all = 0..work.tasks.len() as TaskId;
    let mut sharing = vec![0_u8; work.tasks.len() + 1];
    for task in all.clone() {
        sharing[latest(task)] = sharing[latest(task)].saturating_add(1);
    }
    let mut candidates = Vec::from_iter(all.filter(|&task| sharing[latest(task)] > 1));
    let dependants = dependencies.dependants();
    let compare_edges = |a: TaskId, b: TaskId| {
        before(a).cmp(before(b)).then_with(|| dependants.of(a).cmp(dependants.of(b)))
    };

    let (tasks, grain) = (&mut work.tasks, work.grain);
    let mut merged = vec![false; tasks.len()];
    // The first sweep joins the parts of a block, the second a run of blocks.
    for by_block in [true, false] {
        let key = |id: TaskId| {
            let task = &tasks[id as usize];
            let (src, dst) = (task.src(), task.dst);
            let route = (
                src.rank,
                src.buffer,
                dst.rank,
                dst.buffer,
                dst.at.wrapping_sub(src.at),
                task.sources.len(),
            );
            (route, if by_block { 0 } else { task.piece.from }, dst.at)
        };
        candidates.sort_by(|&a, &b| {
            let (key_a, key_b) = (key(a), key(b));
            key_a.0.cmp(&key_b.0).then_with(|| compare_edges(a, b)).then(key_a.cmp(&key_b))
        });
        candidates.dedup_by(|next, kept| {
            let other = tasks[*next as usize].clone();
            // Their shared dependencies precede both, and their dependants follow both, so the
            // merged task may take the position of either.
            merged[*next as usize] = compare_edges(*kept, *next).is_eq()
                && absorb(&mut tasks[*kept as usize], &other, grain);
            merged[*next as usize]
        });
    }
    let has_changed = remove(tasks, &merged);
    if has_changed {
        work.cut_into_rigid_pieces();
    }
    has_changed
}

/// Fuses a run of local transfers into one destination into a single fold, if nothing else reads
/// the partial results. Returns whether anything changed.
pub fn fuse_folds(
    work: &mut TaskList,
    dependencies: &Dependencies,
    can_fold: fn(&Task, &Task) -> bool,
) -> bool {
    let continues = |task: &Task| task.is_local() && task.kind() == OpKind::Reduce;
    let tasks = &mut work.tasks;
    if !tasks.iter().any(continues) {
        return false;
    }
    let dependants = dependencies.dependants();
    let mut folded = vec![false; tasks.len()];
    for (first, folded) in folded.iter_mut().enumerate() {
        let next = match *dependants.of(first as TaskId) {
            [next] => next,
            // The end of their stage waits for the later one anyway.
            [next, end] if tasks[end as usize].is_stage_end() => next,
            _ => continue,
        };
        let [earlier, later] =
            tasks.get_disjoint_mut([first, next as usize]).expect("a task follows earlier ones");
        let same_place = (earlier.piece, earlier.dst) == (later.piece, later.dst);
        if same_place && earlier.is_local() && continues(later) && can_fold(earlier, later) {
            earlier.sources.extend_from_slice(&later.sources[1..]);
            later.sources = std::mem::take(&mut earlier.sources);
            *folded = true;
        }
    }
    remove(tasks, &folded)
}

fn remove(tasks: &mut Vec<Task>, gone: &[bool]) -> bool {
    let mut marks = gone.iter();
    tasks.retain(|_| marks.next() != Some(&true));
    tasks.len() < gone.len()
}
