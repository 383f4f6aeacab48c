//! Runs long work so that Ctrl-C stops it at once, and a panic or a lack of memory is an exception.

use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;

use hcclang_ir::Interrupt;
use pyo3::prelude::*;

use crate::memory::{guarded, is_exhausted, keep_address_space_small, out_of_memory};

/// Work on a thread of its own, which sends messages to the thread that started it.
pub struct Worker<M>(Receiver<PyResult<M>>);

impl<M: Send + 'static> Worker<M> {
    /// `work` is given a function that sends a message. What it returns is the last message.
    pub fn start(work: impl FnOnce(&(dyn Fn(M) + Sync)) -> M + Send + 'static) -> PyResult<Self> {
        keep_address_space_small();
        let (sender, receiver) = channel();
        let run = move || {
            let last = guarded(|| work(&|message| drop(sender.send(Ok(message)))));
            drop(sender.send(last));
        };
        std::thread::Builder::new().spawn(run).map_err(|error| {
            pyo3::exceptions::PyMemoryError::new_err(format!(
                "out of memory or of threads, as no thread can be started: {error}"
            ))
        })?;
        Ok(Self(receiver))
    }

    /// The next message, or none after a short wait. After an error, the work must be interrupted.
    pub fn next(&mut self, py: Python<'_>) -> PyResult<Option<M>> {
        const WATCH: Duration = Duration::from_millis(20);
        let receiver = &mut self.0;
        py.detach(move || match receiver.recv_timeout(WATCH) {
            Ok(message) => message.map(Some),
            Err(RecvTimeoutError::Timeout) if !is_exhausted() => Ok(None),
            // A thread that ends in silence had no memory for its last message.
            Err(_) => Err(out_of_memory()),
        })
    }
}

/// Does `work` on a thread of its own, while this one watches for signals. When a signal handler
/// raises, this returns without waiting, and the work ends at its next poll.
pub fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Interrupt) -> T + Send + 'static,
) -> PyResult<T> {
    let interrupt = Interrupt::default();
    let polled = interrupt.clone();
    let mut worker = Worker::start(move |_| work(&polled))?;
    let mut wait = || loop {
        match worker.next(py)? {
            Some(result) => return Ok(result),
            None => py.check_signals()?,
        }
    };
    wait().inspect_err(|_| interrupt.raise())
}
