//! How much work fits in the time and the memory that are left, and how work is ended on time.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use hcclang_ir::{Interrupt, OutOfMemory, group_digits};

use crate::evaluate::CandidateError;

/// The seconds in which a fast machine builds, compiles, times and proves one operation.
const BEST_PACE: f64 = 1.5e-6;
/// Less work than this says little about the pace.
const MEASURED_OPERATIONS: u64 = 1 << 14;
/// An operation may take this many times the least memory that it was measured to take.
const MEMORY_SPREAD: u64 = 5;
/// Once there is a result, no larger work is begun on any machine. A Plan for 2,048 ranks that sends
/// each rank's part to each other rank twice has so many transfers.
const MAX_FURTHER_OPERATIONS: u64 = 1 << 23;

/// Why some work is not begun.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Excess {
    /// It would take at least this long.
    #[error("building, proving and timing even the simplest algorithm would take at least {:.0} s; give a larger budget", .0.as_secs_f64().ceil())]
    Time(Duration),
    /// So many operations would not fit in memory.
    #[error("the smallest algorithm has {} operations, which do not fit in memory", group_digits(*.0))]
    Memory(u64),
}

/// The limits of a search. Work is counted in a Program's operations.
#[derive(Debug)]
pub struct Allowance {
    deadline: Option<Instant>,
    /// How long after the deadline a first result may come.
    grace: Duration,
    max_operations: u64,
    /// The seconds that an operation has lately taken.
    pace: Mutex<f64>,
}

impl Allowance {
    /// With no deadline yet, and memory for so many operations.
    pub fn new(max_operations: u64) -> Self {
        Self { deadline: None, grace: Duration::ZERO, max_operations, pace: Mutex::new(BEST_PACE) }
    }

    /// A first result may come after the deadline, by a fifth of the budget and a second.
    pub fn set_deadline(&mut self, deadline: Option<Instant>, budget: Option<Duration>) {
        (self.deadline, self.grace) =
            (deadline, budget.unwrap_or_default() / 5 + Duration::from_secs(1));
    }

    /// Whether to begin so much work. Work for a first result is refused only if it surely cannot
    /// be done.
    pub fn admit(&self, operations: u64, has_result: bool) -> Result<(), CandidateError> {
        let spread = if has_result { MEMORY_SPREAD } else { 1 };
        require_modest(operations, has_result)?;
        if operations.saturating_mul(spread) > self.max_operations {
            return Err(CandidateError::Excess(Excess::Memory(operations)));
        }
        self.admit_time(operations, has_result)
    }

    /// The same for work that takes as long as so many operations, and little memory.
    pub fn admit_time(&self, operations: u64, has_result: bool) -> Result<(), CandidateError> {
        require_modest(operations, has_result)?;
        let Some(deadline) = self.deadline else { return Ok(()) };
        let left = deadline.saturating_duration_since(Instant::now());
        let (pace, left) = match has_result {
            true => (*self.pace.lock().unwrap_or_else(PoisonError::into_inner), left),
            false => (BEST_PACE, left.saturating_add(self.grace)),
        };
        let needed = Duration::from_secs_f64(pace * operations as f64);
        if needed <= left { Ok(()) } else { Err(CandidateError::Excess(Excess::Time(needed))) }
    }

    /// Learns from work that began at `started`, and has just ended.
    pub fn record(&self, operations: u64, started: Instant) {
        if operations >= MEASURED_OPERATIONS {
            let mut pace = self.pace.lock().unwrap_or_else(PoisonError::into_inner);
            *pace = pace.midpoint(started.elapsed().as_secs_f64() / operations as f64);
        }
    }
}

fn require_modest(operations: u64, has_result: bool) -> Result<(), CandidateError> {
    if has_result && operations > MAX_FURTHER_OPERATIONS {
        return Err(CandidateError::Unsuitable(
            "it would take too long with so many ranks".to_owned(),
        ));
    }
    Ok(())
}

/// Runs `work` with an interrupt that is raised at the deadline, or when one of `others` is.
pub fn until<T>(
    deadline: Option<Instant>,
    others: &[&Interrupt],
    work: impl FnOnce(&Interrupt) -> T,
) -> T {
    const POLL_PERIOD: Duration = Duration::from_millis(5);
    let (interrupt, (running, ended)) = (&Interrupt::default(), channel::<()>());
    let watch = move || {
        let is_late = deadline.is_some_and(|deadline| Instant::now() >= deadline);
        if is_late || others.iter().any(|other| other.poll().is_err()) {
            interrupt.raise();
        }
    };
    watch();
    let monitor = move || {
        while ended.recv_timeout(POLL_PERIOD) == Err(RecvTimeoutError::Timeout) {
            watch();
        }
    };
    std::thread::scope(|scope| {
        let _running = running;
        std::thread::Builder::new()
            .spawn_scoped(scope, monitor)
            .unwrap_or_else(|_| OutOfMemory::raise());
        work(interrupt)
    })
}
