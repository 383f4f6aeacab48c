//! Finds which tasks must precede which.

use std::cell::OnceCell;

use hcclang_ir::{Interrupt, Interrupted, IntervalMap, Place, Rank, Shift};
use rustc_hash::FxHashMap;

use crate::lists::AdjacencyLists;
use crate::orbits::{Image, Orbits};
use crate::task::{NONE, Task, TaskId, TaskList};

/// A task that must finish first, and why. If it wrote neither, it is an anti-dependency, or an
/// order that a stage or a lane asks for.
#[derive(Debug, Clone, Copy)]
pub struct Dependency {
    pub on: TaskId,
    /// Which image of it.
    pub shift: Shift,
    /// It wrote a source other than the destination.
    pub wrote_src: bool,
    /// It wrote the destination.
    pub wrote_dst: bool,
}

impl Dependency {
    fn order(Image { id: on, shift }: Image) -> Self {
        Self { on, shift, wrote_src: false, wrote_dst: false }
    }

    pub fn image(&self) -> Image {
        Image { id: self.on, shift: self.shift }
    }
}

/// Each task's direct dependencies, all on earlier tasks, ascending.
#[derive(Debug)]
pub struct Dependencies {
    starts: Vec<u32>,
    edges: Vec<Dependency>,
    dependants: OnceCell<AdjacencyLists>,
}

impl Dependencies {
    pub fn of(work: &TaskList, interrupt: &Interrupt) -> Result<Self, Interrupted> {
        let mut memory = AccessHistory {
            cells: work
                .per_buffer(IntervalMap::new(IntervalHistory { writer: NONE, readers: NONE })),
            readers: Vec::with_capacity(work.tasks.len()),
        };
        let mut stages = work
            .tasks
            .iter()
            .any(Task::is_stage_end)
            .then(|| vec![OpenStage::default(); work.ranks() as usize]);
        let mut lanes = FxHashMap::default();
        let mut all = Self {
            starts: Vec::with_capacity(work.tasks.len() + 1),
            edges: Vec::with_capacity(2 * work.tasks.len()),
            dependants: OnceCell::new(),
        };
        all.starts.push(0);
        let mut found = Vec::new();
        for (id, task) in (0..).zip(&work.tasks) {
            interrupt.poll()?;
            if !task.is_stage_end() {
                memory.access(work, id, &mut found);
            }
            if let Some(stages) = &mut stages {
                follow_stages(stages, &work.orbits, id, task, &mut found);
            }
            if let Some(lane) = task.control.lane {
                found
                    .extend(lanes.insert((task.ranks().0, lane), id.into()).map(Dependency::order));
            }
            found.retain(|dependency| dependency.on < id);
            found.sort_unstable_by_key(Dependency::image);
            found.dedup_by(|next, kept| {
                let is_same = next.image() == kept.image();
                kept.wrote_src |= is_same && next.wrote_src;
                kept.wrote_dst |= is_same && next.wrote_dst;
                is_same
            });
            all.edges.append(&mut found);
            all.starts.push(all.edges.len() as u32);
        }
        Ok(all)
    }

    pub fn before(&self, task: TaskId) -> &[Dependency] {
        &self.edges[self.starts[task as usize] as usize..self.starts[task as usize + 1] as usize]
    }

    /// For each task, those that depend on it, ascending.
    pub fn dependants(&self) -> &AdjacencyLists {
        let tasks = self.starts.len() - 1;
        let pairs = (0..tasks as TaskId)
            .flat_map(|task| self.before(task).iter().map(move |edge| (edge.on, task)));
        self.dependants.get_or_init(|| AdjacencyLists::group(tasks, pairs))
    }
}

/// A rank's open stage: the end of the one before, and its tasks so far.
#[derive(Clone, Default)]
struct OpenStage {
    opened_by: Option<TaskId>,
    tasks: Vec<Image>,
}

fn follow_stages(
    stages: &mut [OpenStage],
    orbits: &Orbits,
    id: TaskId,
    task: &Task,
    found: &mut Vec<Dependency>,
) {
    let (rank, peer) = task.ranks();
    if task.is_stage_end() {
        let stage = &mut stages[rank as usize];
        found.extend(stage.tasks.drain(..).map(Dependency::order));
        stage.opened_by = Some(id);
        return;
    }
    for rank in [rank, peer] {
        let stage = &mut stages[orbits.representative(rank) as usize];
        let shift = orbits.shift_to(rank);
        found.extend(stage.opened_by.map(|id| Dependency::order(Image { id, shift })));
        stage.tasks.push(Image { id, shift: orbits.shift_from(rank) });
    }
}

/// The last write to an interval, and the head of the list of reads since.
#[derive(Clone, Copy)]
struct IntervalHistory {
    writer: TaskId,
    readers: u32,
}

/// A node of such a list. The two halves of a split interval share their list.
struct ReadRecord {
    task: TaskId,
    next: u32,
    /// The last writer that walked it, which need not do so twice.
    seen_by: TaskId,
}

/// The accesses to the representatives' memory. Only one image of a task's place lies there.
struct AccessHistory {
    cells: Vec<Vec<IntervalMap<IntervalHistory>>>,
    readers: Vec<ReadRecord>,
}

impl AccessHistory {
    fn access(&mut self, work: &TaskList, id: TaskId, found: &mut Vec<Dependency>) {
        let (Self { cells, readers }, task) = (self, &work.tasks[id as usize]);
        // The image of an earlier task that has one of its ends on this rank.
        let on = |rank: Rank, id: TaskId, end: fn(&Task) -> Place| {
            let orbits = &work.orbits;
            let earlier = work.tasks.get(id as usize).filter(|_| !orbits.is_plain());
            let shift = earlier.map_or(Shift::NONE, |earlier| {
                orbits.compose(orbits.shift_from(end(earlier).rank), orbits.shift_to(rank))
            });
            Dependency::order(Image { id, shift })
        };
        let writer = |rank, cell: &IntervalHistory| on(rank, cell.writer, |task| task.dst);
        for &src in task.sources.iter().filter(|&&src| src != task.dst) {
            let home = work.at_home(src, task.piece);
            for units in task.piece.ranges(home.at, work.grain) {
                cells[home.rank as usize][home.buffer.index()].update(units, |_, cell| {
                    found.push(Dependency { wrote_src: true, ..writer(src.rank, cell) });
                    readers.push(ReadRecord { task: id, next: cell.readers, seen_by: NONE });
                    cell.readers = readers.len() as u32 - 1;
                });
            }
        }
        let (dst, home) = (task.dst, work.at_home(task.dst, task.piece));
        for units in task.piece.ranges(home.at, work.grain) {
            let written = IntervalHistory { writer: id, readers: NONE };
            cells[home.rank as usize][home.buffer.index()].replace(units, written, |_, cell| {
                // Its readers follow the writer, so an overwrite need only follow them.
                if cell.readers == NONE || task.sources[0] == dst {
                    found.push(Dependency { wrote_dst: true, ..writer(dst.rank, cell) });
                }
                let mut link = cell.readers;
                while let Some(reader) =
                    readers.get_mut(link as usize).filter(|reader| reader.seen_by != id)
                {
                    found.push(on(dst.rank, reader.task, Task::src));
                    (reader.seen_by, link) = (id, reader.next);
                }
            });
        }
    }
}
