//! Runs long work so that Ctrl-C stops it at once and a panic becomes an exception.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use hcclang_ir::Interrupt;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

/// For a thread that ended with no result.
pub fn panicked() -> PyErr {
    PyRuntimeError::new_err("internal error in hcclang; please report it with the message above")
}

/// Does `work` on a thread of its own, while this one watches for signals. When a signal handler
/// raises, this returns without waiting, and the work ends at its next poll.
pub fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce(&Interrupt) -> T + Send + 'static,
) -> PyResult<T> {
    const WATCH: Duration = Duration::from_millis(20);
    let interrupt = Interrupt::default();
    let (sender, mut receiver) = channel();
    let polled = interrupt.clone();
    std::thread::Builder::new().spawn(move || drop(sender.send(work(&polled))))?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(WATCH)) {
            Ok(result) => return Ok(result),
            Err(RecvTimeoutError::Timeout) => {
                py.check_signals().inspect_err(|_| interrupt.raise())?
            }
            Err(RecvTimeoutError::Disconnected) => return Err(panicked()),
        }
    }
}
