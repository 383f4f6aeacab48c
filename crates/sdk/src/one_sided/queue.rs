//! A send queue. In strict mode it holds a committed request back until a drain covers it, the
//! queue is full, or its kernel only waits or has ended.

use std::time::Duration;

use hcclang_recording::event::{BlockStep, LaunchId, SendQueueId};
use hcclang_runtime::one_sided::rules::{InFlight, Staging, Turn};
use hcclang_runtime::one_sided::{Config, DEFAULT_DEPTH};
use parking_lot::Mutex;

use super::Request;
use crate::device::Device;

/// In strict mode a queue's first drains pause for up to this long, so that each seed lets other
/// ranks go first.
const MAX_PAUSE_MICROSECONDS: u64 = 5000;
const PAUSES: u32 = 4;

pub struct SendQueue {
    pub id: SendQueueId,
    is_strict: bool,
    state: Mutex<State>,
    /// The block that has locked it.
    pub holder: Mutex<Option<(LaunchId, u32)>>,
}

struct State {
    staging: Staging<Request>,
    in_flight: InFlight<Request>,
    posted: u64,
    /// The committed requests that no drain has covered, whether they have landed or not.
    undrained: Vec<(u64, Config)>,
    drains: u32,
    random: fastrand::Rng,
}

impl SendQueue {
    /// `seed` is that of strict mode.
    pub fn new(id: SendQueueId, fifo: bool, seed: Option<u64>) -> Self {
        let state = State {
            staging: Staging::default(),
            in_flight: InFlight::new(fifo),
            posted: 0,
            undrained: Vec::new(),
            drains: 0,
            random: fastrand::Rng::with_seed(seed.unwrap_or(0)),
        };
        Self { id, is_strict: seed.is_some(), state: Mutex::new(state), holder: Mutex::default() }
    }

    pub fn is_busy(&self) -> bool {
        !self.state.lock().in_flight.held.is_empty()
    }

    /// Adds a request without committing it, or says why there is no room.
    pub fn post(&self, request: Request) -> Result<(), String> {
        let mut state = self.state.lock();
        let number = state.posted + 1;
        state.staging.push(Request { number, ..request }, DEFAULT_DEPTH)?;
        state.posted = number;
        Ok(())
    }

    /// Commits all requests. `log` is called for each before it can land.
    pub fn commit(&self, device: &Device, mut log: impl FnMut(BlockStep)) {
        let state = &mut *self.state.lock();
        state.staging.advance_all();
        for request in Vec::from_iter(state.staging.ring()) {
            while let Some(oldest) = state.in_flight.overflow(&request, DEFAULT_DEPTH) {
                self.land(state, device, oldest);
            }
            state.undrained.push((request.number, request.config));
            let Turn { number, classes, after } = state.in_flight.push(request);
            log(BlockStep::Commit { queue: self.id, number, classes, after });
            if !self.is_strict {
                self.land(state, device, vec![true]);
            }
        }
    }

    /// Returns the numbers of the requests that it has waited for, or else how many it would wait
    /// for in vain, as nothing has committed them.
    pub fn drain(&self, device: &Device) -> Result<Vec<u64>, usize> {
        let state = &mut *self.state.lock();
        if let uncommitted @ 1.. = state.staging.awaited().count() {
            return Err(uncommitted);
        }
        if !state.in_flight.held.is_empty() && state.drains < PAUSES {
            state.drains += 1;
            std::thread::sleep(Duration::from_micros(state.random.u64(..MAX_PAUSE_MICROSECONDS)));
        }
        self.land(state, device, state.in_flight.drained());
        let State { undrained, in_flight, .. } = state;
        let covered = undrained.extract_if(.., |it| in_flight.drain_covers(it.0, it.1));
        Ok(covered.map(|request| request.0).collect())
    }

    /// Lands at least one of the held requests, and about half of them.
    pub fn land_some(&self, device: &Device) {
        let state = &mut *self.state.lock();
        let count = state.in_flight.held.len();
        let sure = state.random.usize(..count.max(1));
        let chosen = (0..count).map(|index| index == sure || state.random.bool()).collect();
        self.land(state, device, chosen);
    }

    fn land(&self, state: &mut State, device: &Device, chosen: Vec<bool>) {
        for request in state.in_flight.take(chosen, &mut state.random) {
            request.land(device, self.id);
        }
    }
}
