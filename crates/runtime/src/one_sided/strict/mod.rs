//! Strict mode: a committed request is held until something forces it to *land*, that is, to read
//! its source and write its destination. That is forced by
//!
//! - a drain that covers it, or a later request that must wait for it;
//! - a rank that waits for, or polls, bytes that it changes (see [`wait_table`]);
//! - a full queue, its age, or the end of the communicator.
//!
//! So a program that relies on any other order finds old bytes, and a correct program never hangs.

mod mode;
mod wait_table;

use std::collections::BTreeMap;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hcclang_ir::Rank;

use super::Result;
use super::range::GlobalRange;
use super::request::{Completions, WorkRequest};
use super::rules::{HeldRequest, InFlight};
use crate::lock;
use crate::transport::{MemoryKey, Transport};
pub use mode::{Inject, Mode};
pub use wait_table::WAIT_TABLE_BYTES;
use wait_table::WaitTable;

/// No request is held for longer.
const MAX_AGE: Duration = Duration::from_secs(2);
/// When a communicator is dropped, its undrained requests are held this long, so that peers can
/// notice the missing drain.
const LAST_PAUSE: Duration = Duration::from_millis(500);
/// How often a rank with held requests reads the wait tables: soon after a change, and when idle.
const POLL_INTERVALS: (Duration, Duration) = (Duration::from_micros(50), Duration::from_millis(1));

/// Pauses that give a peer the time to act on what it has seen too early. They shrink, so that n of
/// them take about `8 * first * (1 + ln(n / 8))`.
struct Pauses {
    first: Duration,
    made: u32,
}

impl Pauses {
    fn next(&mut self) -> Duration {
        self.made = self.made.saturating_add(1);
        Some(self.first * 8 / self.made.max(8))
            .filter(|&pause| pause >= POLL_INTERVALS.0)
            .unwrap_or_default()
    }
}

/// What strict mode knows of a send queue.
#[derive(Debug, Clone, Copy)]
pub struct SendQueueState {
    pub id: u64,
    pub depth: usize,
    /// Whether it executes in order, whatever the flags.
    pub fifo: bool,
}

struct HeldQueue {
    in_flight: InFlight<WorkRequest>,
    completions: Completions,
    /// Whether the queue is dropped, so that nobody can drain it.
    abandoned: bool,
}

struct StrictState {
    own: Rank,
    transport: Transport,
    random: fastrand::Rng,
    queues: BTreeMap<u64, HeldQueue>,
    wait_table: WaitTable,
    drain_pauses: Pauses,
    overtaking_pauses: Pauses,
    /// No drain returns before this time, because a waiting rank has seen one request overtake
    /// another.
    paused_until: Instant,
    asleep: bool,
    ended: bool,
}

impl StrictState {
    fn land(&mut self, queue: u64, choose: impl FnOnce(&InFlight<WorkRequest>) -> Vec<bool>) {
        let Some(HeldQueue { in_flight, completions, abandoned }) = self.queues.get_mut(&queue)
        else {
            return;
        };
        for request in in_flight.take(choose(in_flight), &mut self.random) {
            completions.execute(&request, &self.transport);
            if let Some(extent) = request.observes() {
                self.wait_table.note_read(extent);
                self.transport.wake(self.own);
            }
        }
        if *abandoned && in_flight.held.is_empty() {
            self.queues.remove(&queue);
        }
    }

    fn held(&self) -> impl Iterator<Item = &HeldRequest<WorkRequest>> {
        self.queues.values().flat_map(|queue| &queue.in_flight.held)
    }

    /// Lands the requests that are too old, and only a few of those that a rank waits for, since
    /// its wait may end without the others. Returns whether any rank was waiting.
    fn serve(&mut self) -> bool {
        self.wait_table.expire();
        let busy = self.queues.iter().filter(|(_, queue)| !queue.in_flight.held.is_empty());
        let queue_ids = Vec::from_iter(busy.map(|(&queue, _)| queue));
        let wanted = if queue_ids.is_empty() { Vec::new() } else { self.wait_table.gather() };
        let (own, now, mut served) = (self.own, Instant::now(), Vec::new());
        for queue in queue_ids {
            let held = &self.queues[&queue].in_flight.held;
            let is_wanted = |&index: &usize| {
                held[index].request.changes(own).any(|to| wanted.iter().any(|at| at.overlaps(&to)))
            };
            let mut matches = Vec::from_iter((0..held.len()).filter(is_wanted));
            if matches.is_empty() && now - held[0].since < MAX_AGE {
                continue;
            }
            let mut chosen = Vec::from_iter(held.iter().map(|held| now - held.since >= MAX_AGE));
            self.random.shuffle(&mut matches);
            for &index in &matches[..matches.len().div_ceil(4)] {
                chosen[index] = true;
                served.push(held[index].since);
            }
            self.land(queue, |_| chosen);
        }
        let Some(&newest) = served.iter().max() else { return false };
        if self.held().any(|held| held.since <= newest) && self.paused_until <= now {
            self.paused_until = now + self.overtaking_pauses.next();
        }
        true
    }
}

struct SharedState {
    state: Mutex<StrictState>,
    changed: Condvar,
}

impl SharedState {
    /// Changes the state, and wakes the progress thread if it has nothing to do.
    fn change<T>(&self, change: impl FnOnce(&mut StrictState) -> T) -> T {
        let mut state = lock(&self.state);
        if std::mem::take(&mut state.asleep) {
            self.changed.notify_one();
        }
        change(&mut state)
    }

    /// The progress thread. Like a network card, it works whatever the program's threads are doing.
    fn progress(&self) {
        let (mut state, mut tick) = (lock(&self.state), POLL_INTERVALS.0);
        while !state.ended {
            tick =
                if state.serve() { POLL_INTERVALS.0 } else { POLL_INTERVALS.1.min(tick * 5 / 4) };
            state.asleep = state.held().next().is_none() && !state.wait_table.is_polling();
            let sleep = if state.asleep { Duration::MAX } else { tick };
            tick = if state.asleep { POLL_INTERVALS.0 } else { tick };
            state =
                self.changed.wait_timeout(state, sleep).unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

pub struct Strict {
    own: Rank,
    inject: Option<Inject>,
    shared: Arc<SharedState>,
    progress: Option<JoinHandle<()>>,
}

impl Strict {
    pub fn start(
        own: Rank,
        transport: Transport,
        tables: Vec<Arc<MemoryKey>>,
        seed: u64,
        inject: Option<Inject>,
    ) -> Result<Self> {
        let state = StrictState {
            own,
            random: fastrand::Rng::with_seed(seed ^ (u64::from(own) << 48)),
            queues: BTreeMap::new(),
            wait_table: WaitTable::new(own, transport.clone(), tables),
            transport,
            drain_pauses: Pauses { first: Duration::from_millis(10), made: 0 },
            overtaking_pauses: Pauses { first: Duration::from_millis(20), made: 0 },
            paused_until: Instant::now(),
            asleep: false,
            ended: false,
        };
        let shared = Arc::new(SharedState { state: Mutex::new(state), changed: Condvar::new() });
        let worker = shared.clone();
        let progress =
            thread::Builder::new().name("strict".into()).spawn(move || worker.progress());
        let progress = Some(progress.map_err(crate::Error::cannot("start a thread"))?);
        Ok(Self { own, inject, shared, progress })
    }

    pub fn inject_fault(&self, request: &mut WorkRequest) {
        if self.inject == Some(Inject::LoseByte) {
            mode::lose_byte(request, self.own);
        }
    }

    pub fn hold(&self, queue: SendQueueState, mut request: WorkRequest) {
        self.inject_fault(&mut request);
        self.shared.change(|state| {
            loop {
                let HeldQueue { in_flight, .. } =
                    state.queues.entry(queue.id).or_insert_with(|| HeldQueue {
                        in_flight: InFlight::new(queue.fifo),
                        completions: Completions::default(),
                        abandoned: false,
                    });
                match in_flight.overflow(&request, queue.depth) {
                    Some(oldest) => state.land(queue.id, |_| oldest),
                    None => break in_flight.push(request),
                }
            }
        });
    }

    /// Lands the last request first, and the others after a pause.
    pub fn drain(&self, queue: SendQueueState, timeout: Duration) -> Result<usize> {
        let since = Instant::now();
        let pause = self.shared.change(|state| {
            let drained = state.queues.get(&queue.id)?.in_flight.drained();
            let last = drained.iter().rposition(|&drained| drained)?;
            if self.inject == Some(Inject::SkipDrain) {
                return None;
            }
            if !state.serve() && last > 0 {
                state.land(queue.id, |in_flight| {
                    let last = in_flight.drained().iter().rposition(|&drained| drained);
                    (0..in_flight.held.len()).map(|index| Some(index) == last).collect()
                });
            }
            Some(state.drain_pauses.next())
        });
        if let Some(pause) = pause {
            thread::sleep(pause.min(timeout));
            let more = lock(&self.shared.state).paused_until.duration_since(Instant::now());
            thread::sleep(more.min(timeout.saturating_sub(since.elapsed())));
        }
        self.shared.change(|state| {
            if pause.is_some() {
                state.land(queue.id, InFlight::drained);
            }
            state.queues.get_mut(&queue.id).map_or(Ok(0), |queue| queue.completions.report())
        })
    }

    /// The queue is dropped, but its committed requests must still land.
    pub fn forget(&self, queue: SendQueueState) {
        let mut state = lock(&self.shared.state);
        match state.queues.get_mut(&queue.id) {
            Some(queue) if !queue.in_flight.held.is_empty() => queue.abandoned = true,
            _ => drop(state.queues.remove(&queue.id)),
        }
    }

    /// Publishes that this rank waits for these bytes, until the guard is dropped.
    pub fn begin_wait(&self, extent: GlobalRange) -> WaitGuard<'_> {
        lock(&self.shared.state).wait_table.begin_wait(extent);
        WaitGuard(self, extent)
    }

    pub fn note_read(&self, extent: GlobalRange) {
        let mut state = lock(&self.shared.state);
        state.wait_table.note_read(extent);
        let polling = state.wait_table.is_polling();
        drop(state);
        if polling {
            self.shared.change(|_| ());
            thread::yield_now();
        }
    }

    pub fn new_phase(&self) {
        lock(&self.shared.state).wait_table.new_phase();
    }
}

pub struct WaitGuard<'a>(&'a Strict, GlobalRange);

impl Drop for WaitGuard<'_> {
    fn drop(&mut self) {
        lock(&self.0.shared.state).wait_table.end_wait(self.1);
    }
}

impl Drop for Strict {
    fn drop(&mut self) {
        let since = Instant::now();
        while lock(&self.shared.state).held().next().is_some() && since.elapsed() < LAST_PAUSE {
            thread::sleep(POLL_INTERVALS.1);
        }
        let mut state = lock(&self.shared.state);
        for queue in Vec::from_iter(state.queues.keys().copied()) {
            state.land(queue, |in_flight| vec![true; in_flight.held.len()]);
        }
        state.wait_table.new_phase();
        state.ended = true;
        drop(state);
        self.shared.changed.notify_one();
        // It runs none of the caller's code, so it has no panic to pass on.
        let _ = self.progress.take().map(JoinHandle::join);
    }
}
