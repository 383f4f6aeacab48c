//! Proves that the order in which AICPU kernels enqueue a Plan's steps is safe.
//!
//! A write, read or record enters its channel's one ring when it is enqueued, and whichever of them
//! runs first releases all earlier entries. So the posts to a channel must run in the order in
//! which they were enqueued. A thread also holds only so many tasks, and a kernel waits while the
//! thread is full. It must not wait for a task that depends on one that it has yet to enqueue.

use std::collections::VecDeque;

use hcclang_ir::aicpu::THREAD_TASKS;
use hcclang_ir::{Fault, FaultCode, Interrupt, Rank};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::CheckError;
use crate::events::{EventId, Events, LinkFilter};
use crate::order::HappensBefore;
use crate::tally::{Site, Tally};

/// One run of an AICPU kernel.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AicpuKernelRun {
    /// The rank that runs it.
    pub rank: Rank,
    /// The steps that it enqueues, in that order. A queue's steps keep their own order.
    pub steps: Vec<EnqueuedStep>,
}

/// A step of a kernel's rank.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct EnqueuedStep {
    /// Its queue.
    pub queue: u32,
    /// Its position there.
    pub index: u32,
    /// The most tasks that it adds to its thread.
    pub tasks: u32,
    /// The ring that it posts to, if any, by a number that tells the rank's channels apart.
    pub channel: Option<u64>,
}

/// Checks that each post to a channel precedes the next. `kernels` are in the order of launch.
pub fn check_posts(
    events: &Events,
    kernels: &[AicpuKernelRun],
    order: &mut HappensBefore,
) -> Result<(), CheckError> {
    successive_posts(events, kernels, |earlier, later| order.require(earlier, later));
    fail_on_posts(events, order.unmet()?)
}

/// Gives `require` each post with the next to its channel.
pub fn successive_posts(
    events: &Events,
    kernels: &[AicpuKernelRun],
    mut require: impl FnMut(EventId, EventId),
) {
    let mut latest = FxHashMap::default();
    for AicpuKernelRun { rank, steps } in kernels {
        for step in steps {
            let Some(channel) = step.channel else { continue };
            let post = events.at(*rank, step.queue, step.index);
            if let Some(earlier) = latest.insert((*rank, channel), post) {
                require(earlier, post);
            }
        }
    }
}

/// Fails if there are any successive posts that are not ordered.
pub fn fail_on_posts(
    events: &Events,
    unordered: impl IntoIterator<Item = (EventId, EventId)>,
) -> Result<(), CheckError> {
    const TITLE: &str = "two posts to one channel are not ordered as they were enqueued";
    let mut tally = Tally::default();
    for (earlier, later) in unordered {
        let mut sites = [events.site(earlier), events.site(later)];
        sites.sort_unstable();
        tally.add((TITLE, sites), [events.rank(later)], || {
            Fault::new(FaultCode::UnorderedPosts, TITLE)
                .label(events.label(later, ", which can run first"))
                .label(events.label(earlier, ", which was enqueued earlier"))
                .note("a channel has one ring, so a post that runs also releases every post that was enqueued before it")
                .help(events.pick_term(
                    "put all writes, reads and signals of a channel in one queue",
                    "give all writes, reads and records of a channel to one thread, or join the first thread before the second posts",
                ))
        });
    }
    tally.finish()
}

/// Runs the Plan with threads of limited room. All runs pair the flags alike, and no step disables
/// another, so one run that ends shows that all do.
pub fn check_room(
    events: &Events,
    kernels: &[AicpuKernelRun],
    interrupt: &Interrupt,
) -> Result<(), CheckError> {
    if !kernels.iter().any(can_fill_a_thread) {
        return Ok(());
    }
    let mut run = EnqueueSimulation::new(events, kernels);
    (0..kernels.len()).for_each(|kernel| run.enqueue(kernel));
    while let Some(chain) = run.runnable.pop_front() {
        interrupt.poll()?;
        run.advance(chain as usize);
    }

    const TITLE: &str = "a kernel waits for room on a thread that is stuck";
    let mut tally = Tally::default();
    let mut reported = FxHashSet::default();
    for (kernel, &position) in kernels.iter().zip(&run.positions) {
        // A rank's later kernels only wait behind its first stuck one.
        let Some(step) = kernel.steps.get(position).filter(|_| reported.insert(kernel.rank)) else {
            continue;
        };
        let id = events.at(kernel.rank, step.queue, step.index);
        let head = run.next[events.get(id).chain as usize];
        tally.add((TITLE, [events.site(id), Site::Unknown]), [kernel.rank], || {
            Fault::new(FaultCode::ThreadFull, TITLE)
                .label(events.label(id, ", for which the thread has no room"))
                .label(events.label(head, ", which needs a task that is not enqueued yet"))
                .note(format!(
                    "a thread holds {THREAD_TASKS} tasks, and enqueueing waits while it is full"
                ))
                .help("enqueue the threads in turns, a few steps of the algorithm at a time")
        });
    }
    tally.finish()
}

/// Whether a kernel's own tasks can fill a thread. If not, it never waits once earlier kernels'
/// tasks are done.
fn can_fill_a_thread(kernel: &AicpuKernelRun) -> bool {
    let mut tasks = FxHashMap::<u32, u64>::default();
    kernel.steps.iter().any(|step| {
        let held = tasks.entry(step.queue).or_default();
        *held += u64::from(step.tasks);
        *held > THREAD_TASKS.into()
    })
}

struct EnqueueSimulation<'a> {
    events: &'a Events<'a>,
    kernels: &'a [AicpuKernelRun],
    /// By kernel: how many of its steps are enqueued.
    positions: Vec<usize>,
    /// By event: its tasks, whether its kernel has yet to enqueue it, and the last event before it
    /// in its chain that a kernel enqueues, or else the chain's start.
    tasks: Vec<u32>,
    is_pending: Vec<bool>,
    previous: Vec<EventId>,
    /// By chain: its next event, the tasks that it holds, and the kernels that wait for room there.
    next: Vec<EventId>,
    held: Vec<u64>,
    waiting: Vec<Vec<usize>>,
    runnable: VecDeque<u32>,
}

impl<'a> EnqueueSimulation<'a> {
    fn new(events: &'a Events<'a>, kernels: &'a [AicpuKernelRun]) -> Self {
        let chains = events.chains.len();
        let (mut tasks, mut is_pending) =
            (vec![0; events.all.len()], vec![false; events.all.len()]);
        for AicpuKernelRun { rank, steps } in kernels {
            for step in steps {
                let id = events.at(*rank, step.queue, step.index) as usize;
                (tasks[id], is_pending[id]) = (step.tasks, true);
            }
        }
        let mut previous = Vec::with_capacity(events.all.len());
        for chain in &events.chains {
            let mut last = chain.events.start;
            for id in chain.events.clone() {
                previous.push(last);
                last = if is_pending[id as usize] { id } else { last };
            }
        }
        Self {
            events,
            kernels,
            positions: vec![0; kernels.len()],
            tasks,
            is_pending,
            previous,
            next: events.chains.iter().map(|chain| chain.events.start).collect(),
            held: vec![0; chains],
            waiting: vec![Vec::new(); chains],
            runnable: (0..chains as u32).collect(),
        }
    }

    /// Lets a kernel go on until it finds a thread full, or an earlier kernel's step still to come.
    fn enqueue(&mut self, kernel: usize) {
        let AicpuKernelRun { rank, steps } = &self.kernels[kernel];
        while let Some(step) = steps.get(self.positions[kernel]) {
            let id = self.events.at(*rank, step.queue, step.index);
            let chain = self.events.get(id).chain as usize;
            let (held, waiting) = (&mut self.held[chain], &mut self.waiting[chain]);
            // A step of more tasks than a thread holds passes through an empty one.
            let fits = *held == 0 || *held + u64::from(step.tasks) <= THREAD_TASKS.into();
            if !fits || self.is_pending[self.previous[id as usize] as usize] {
                return waiting.push(kernel);
            }
            *held += u64::from(step.tasks);
            self.is_pending[id as usize] = false;
            self.positions[kernel] += 1;
            let has_news = self.next[chain] == id || !waiting.is_empty();
            self.runnable.extend(has_news.then_some(chain as u32));
        }
    }

    /// Runs a chain until it must wait, and then wakes the kernels that wait for room there.
    fn advance(&mut self, chain: usize) {
        const LINKS: LinkFilter = LinkFilter { pacing: true };
        let events = self.events;
        while self.next[chain] < events.chains[chain].events.end {
            let id = self.next[chain];
            let event = events.get(id);
            let is_done = |other: EventId| self.next[events.get(other).chain as usize] > other;
            if self.is_pending[id as usize] || !LINKS.before(event).is_none_or(is_done) {
                break;
            }
            self.held[chain] -= u64::from(self.tasks[id as usize]);
            self.next[chain] += 1;
            self.runnable.extend(LINKS.after(event).map(|released| events.get(released).chain));
        }
        for kernel in std::mem::take(&mut self.waiting[chain]) {
            self.enqueue(kernel);
        }
    }
}
