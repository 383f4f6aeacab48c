//! The requests of a run, and who knows that they are complete.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::clock::{Clock, Epoch};
use super::memory::Origin;
use crate::event::{PostedRequest, SendQueueId};
use crate::recording::DeviceId;

pub type RequestId = usize;
pub type QueueKey = (DeviceId, SendQueueId);

pub struct Request<'a> {
    pub posted: &'a PostedRequest,
    pub origin: Origin,
    pub is_drained: bool,
    /// For an atomic that fetches: the requests whose signals it has seen.
    pub has_seen: Vec<RequestId>,
    queue: QueueKey,
    number: u64,
    /// `None` until it is committed.
    start: Option<Start>,
    /// The points at which actors have learnt that it is complete.
    witnesses: SmallVec<[Epoch; 2]>,
}

/// As in [`BlockStep::Commit`](crate::event::BlockStep::Commit).
pub struct Start {
    pub clock: Clock,
    pub classes: [bool; 4],
    pub after: [u64; 4],
}

#[derive(Default)]
struct Queue {
    all: Vec<RequestId>,
    /// By request: how many before it were known to be complete when it was committed.
    known_at_commit: Vec<usize>,
}

#[derive(Default)]
pub struct Requests<'a> {
    pub all: Vec<Request<'a>>,
    queues: FxHashMap<QueueKey, Queue>,
}

impl Request<'_> {
    pub fn is_committed(&self) -> bool {
        self.start.is_some()
    }

    pub fn is_witnessed(&self) -> bool {
        !self.witnesses.is_empty()
    }

    pub fn is_known(&self, clock: &Clock) -> bool {
        self.witnesses.iter().any(|&witness| clock.has(witness))
    }

    /// Whether it starts only after a point.
    pub fn follows(&self, epoch: Epoch) -> bool {
        self.start.as_ref().is_some_and(|start| start.clock.has(epoch))
    }

    /// Whether it starts only when another is complete.
    pub fn waits_for(&self, other: &Self) -> bool {
        let (Some(own), Some(start)) = (&self.start, &other.start) else { return false };
        let mut classes = start.classes.into_iter().zip(own.after);
        (self.queue == other.queue && classes.any(|(is_in, last)| is_in && other.number <= last))
            || other.is_known(&own.clock)
    }
}

impl<'a> Requests<'a> {
    /// How many the program has posted itself.
    pub fn count(&self) -> usize {
        self.all.iter().filter(|request| !request.posted.is_internal).count()
    }

    pub fn find(&self, queue: QueueKey, number: u64) -> Option<RequestId> {
        self.queues.get(&queue)?.all.get((number as usize).checked_sub(1)?).copied()
    }

    pub fn post(&mut self, queue: QueueKey, posted: &'a PostedRequest, origin: Origin) {
        let all = &mut self.queues.entry(queue).or_default().all;
        all.push(self.all.len());
        self.all.push(Request {
            posted,
            origin,
            is_drained: false,
            has_seen: Vec::new(),
            queue,
            number: all.len() as u64,
            start: None,
            witnesses: SmallVec::new(),
        });
    }

    pub fn commit(&mut self, id: RequestId, start: Start) {
        let queue = self.queues.entry(self.all[id].queue).or_default();
        // A queue has one driver at a time, so what the last commit knew still holds.
        let known = queue.known_at_commit.last().copied().unwrap_or(0);
        let is_known = |&&other: &&RequestId| self.all[other].is_known(&start.clock);
        queue.known_at_commit.push(known + queue.all[known..].iter().take_while(is_known).count());
        self.all[id].start = Some(start);
    }

    /// An actor learns, at `now`, that these requests are complete, and so are those that they wait for.
    pub fn learn(&mut self, ids: &[RequestId], clock: &mut Clock, now: Epoch) {
        let mut open = BTreeSet::from_iter(ids.iter().copied());
        // Whatever a request waits for, the later one that waits for it does too.
        let mut implied = BTreeSet::new();
        while let Some(id) = open.pop_last() {
            let request = &self.all[id];
            let Some(start) = request.start.as_ref().filter(|_| !request.is_known(clock)) else {
                continue;
            };
            clock.join(&start.clock);
            open.extend(&request.has_seen);
            if !implied.contains(&id) {
                let (queue, index) = (&self.queues[&request.queue], request.number as usize - 1);
                let first = queue.known_at_commit.get(index).map_or(0, |&known| known.min(index));
                let earlier = queue.all[first..index].iter().copied();
                for other in earlier.filter(|&other| request.waits_for(&self.all[other])) {
                    open.insert(other);
                    implied.insert(other);
                }
            }
            self.all[id].witnesses.push(now);
        }
    }
}
