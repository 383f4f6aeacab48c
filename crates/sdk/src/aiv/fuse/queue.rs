//! Builds the queue of one block: merges neighbouring transfers, and waits for those that run beside it.

use std::ops::Range;

use hcclang_recording::event::{
    Pipe, QueueId, QueuedTask, ReductionKind, SyncObject, TransferTask,
};
use smallvec::SmallVec;

use crate::aiv::gm::GmPlace;
use crate::aiv::pipes::Completed;
use crate::aiv::sites::Site;

/// A transfer is merged with one of this many before it.
const LOOK_BACK: usize = 64;

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

#[derive(Clone)]
pub struct Move {
    pub site: Site,
    pub dst: GmPlace,
    pub sources: SmallVec<[GmPlace; 2]>,
    pub bytes: u64,
    pub reduction: Option<ReductionKind>,
    pub is_atomic: bool,
}

impl Move {
    pub fn new(
        site: Site,
        dst: GmPlace,
        sources: SmallVec<[GmPlace; 2]>,
        bytes: u64,
        reduction: Option<ReductionKind>,
    ) -> Self {
        Self { site, dst, sources, bytes, reduction, is_atomic: false }
    }

    fn places(&self) -> impl Iterator<Item = &GmPlace> {
        self.sources.iter().chain([&self.dst])
    }

    /// Whether it writes anything that the other one uses. Two atomic stores do not count.
    fn disturbs(&self, other: &Self) -> bool {
        let (dst, skipped) = (self.dst.range(self.bytes), self.is_atomic && other.is_atomic);
        let used =
            other.places().skip(usize::from(skipped)).take(if skipped { 1 } else { usize::MAX });
        used.into_iter().any(|place| overlap(&dst, &place.range(other.bytes)))
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        self.disturbs(other) || other.disturbs(self)
    }

    fn is_continued_by(&self, next: &Self) -> bool {
        let kind = |it: &Self| (it.site, it.reduction, it.is_atomic, it.sources.len());
        let follows = |(own, next): (&GmPlace, &GmPlace)| {
            own.window == next.window && own.address + self.bytes == next.address
        };
        kind(self) == kind(next) && self.places().zip(next.places()).all(follows)
    }

    fn task(&self, done: Option<SyncObject>) -> (Site, QueuedTask) {
        let transfer = TransferTask {
            dst: self.dst.logged,
            sources: self.sources.iter().map(|place| place.logged).collect(),
            bytes: self.bytes,
            reduction: self.reduction,
            done,
            atomic: self.is_atomic,
        };
        (self.site, QueuedTask::Transfer(transfer))
    }
}

/// A transfer that does not block the queue, with its pipe and its number there.
struct OpenMove {
    moved: Move,
    pipe: Pipe,
    serial: u32,
    done: SyncObject,
}

pub struct BlockQueue {
    id: QueueId,
    tasks: Vec<(Site, QueuedTask)>,
    /// The blocking transfers after the last of `tasks`, which may still grow.
    recent: Vec<Move>,
    open: Vec<OpenMove>,
    done_flags: u32,
}

impl BlockQueue {
    pub fn new(id: QueueId) -> Self {
        Self { id, tasks: Vec::new(), recent: Vec::new(), open: Vec::new(), done_flags: 0 }
    }

    pub fn push(&mut self, site: Site, task: QueuedTask) {
        self.tasks.extend(self.recent.drain(..).map(|moved| moved.task(None)));
        self.tasks.push((site, task));
    }

    fn wait_for(&mut self, is_due: impl Fn(&OpenMove) -> bool) {
        for open in Vec::from_iter(self.open.extract_if(.., |open| is_due(open))) {
            self.push(open.moved.site, QueuedTask::Wait(open.done));
        }
    }

    /// Waits for the open transfers that are complete by now.
    pub fn retire(&mut self, completed: Completed) {
        self.wait_for(|open| open.serial <= completed[open.pipe as usize]);
    }

    /// Adds a transfer. If its pipe and its number are given, it does not block the queue.
    pub fn transfer(&mut self, moved: Move, open: Option<(Pipe, u32)>) {
        // The core has ordered any such pair, or the kernel would have been stopped.
        self.wait_for(|open| open.moved.conflicts_with(&moved));
        if let Some((pipe, serial)) = open {
            let done = SyncObject::Done { queue: self.id, index: self.done_flags };
            self.done_flags += 1;
            let (site, task) = moved.task(Some(done));
            self.push(site, task);
            return self.open.push(OpenMove { moved, pipe, serial, done });
        }
        let dst = moved.dst.range(moved.bytes);
        for earlier in self.recent.iter_mut().rev().take(LOOK_BACK) {
            if earlier.conflicts_with(&moved) || overlap(&earlier.dst.range(earlier.bytes), &dst) {
                break;
            }
            if earlier.is_continued_by(&moved) {
                earlier.bytes += moved.bytes;
                return;
            }
        }
        self.recent.push(moved);
    }

    /// Waits for all transfers, and returns the tasks since it was last called.
    pub fn finish(&mut self) -> Vec<(Site, QueuedTask)> {
        self.wait_for(|_| true);
        self.tasks.extend(self.recent.drain(..).map(|moved| moved.task(None)));
        std::mem::take(&mut self.tasks)
    }
}
