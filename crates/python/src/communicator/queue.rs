//! Runs a process group's collectives one at a time, in the order in which they were called.
//!
//! Whichever thread holds the *turn* runs the oldest. That is the caller's own if it has nothing to do
//! but wait, and otherwise the queue's. This is not Python, so that no exception can drop a call from
//! the queue or leave the turn taken.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::Duration;

use pyo3::intern;
use pyo3::prelude::*;

use super::{Communicator, CommunicatorError, is_interrupt};

/// How often a thread that waits for the turn looks for signals.
const WATCH: Duration = Duration::from_millis(20);

struct Entry {
    name: String,
    task: Task,
}

enum Task {
    Run {
        work: Py<PyAny>,
        body: Py<PyAny>,
    },
    /// The call has already raised, and the other ranks have yet to learn of it.
    Refuse(PyErr),
    /// The call has raised in PyTorch's own code, before or after it reached us.
    RecordFailure,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Entry>,
    holder: Option<ThreadId>,
    /// How many threads wait for the turn, apart from the queue's.
    contenders: usize,
}

#[pyclass(frozen, module = "hcclang._core")]
pub struct Queue {
    communicator: Py<Communicator>,
    /// Given a call's name and its error, returns the error to raise.
    explain: Py<PyAny>,
    state: Mutex<State>,
    changed: Condvar,
    is_closed: AtomicBool,
}

/// A future's callback runs within the turn and may make calls itself, so turns nest.
struct Turn<'a> {
    queue: &'a Queue,
    is_outermost: bool,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        if self.is_outermost {
            let mut state = self.queue.state();
            state.holder = None;
            if state.contenders > 0 || !state.waiting.is_empty() {
                self.queue.changed.notify_all();
            }
        }
    }
}

impl Queue {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn try_turn(&self) -> Option<Turn<'_>> {
        let (own, holder) = (thread::current().id(), &mut self.state().holder);
        let is_outermost = holder.is_none();
        (*holder.get_or_insert(own) == own).then(|| Turn { queue: self, is_outermost })
    }

    /// The thread that has the turn is in a call, and every call has a time-out.
    fn turn(&self, py: Python<'_>) -> PyResult<Turn<'_>> {
        loop {
            if let Some(turn) = self.try_turn() {
                return Ok(turn);
            }
            py.detach(|| {
                let mut state = self.state();
                state.contenders += 1;
                let woken = self.changed.wait_timeout_while(state, WATCH, |it| it.holder.is_some());
                woken.unwrap_or_else(PoisonError::into_inner).0.contenders -= 1;
            });
            py.check_signals()?;
        }
    }

    /// Takes the turn, and ends all earlier calls.
    fn catch_up(&self, py: Python<'_>) -> PyResult<Turn<'_>> {
        let turn = self.turn(py)?;
        while self.run_oldest(py, &turn)? {}
        Ok(turn)
    }

    fn push(&self, name: &str, task: Task) {
        self.state().waiting.push_back(Entry { name: name.to_owned(), task });
        self.changed.notify_all();
    }

    /// Keeps a failed call's place in the order, and returns its error.
    fn push_refusal(&self, py: Python<'_>, name: &str, error: PyErr) -> PyErr {
        if !self.is_closed.load(Ordering::Acquire) {
            self.push(name, Task::Refuse(error.clone_ref(py)));
        }
        error
    }

    fn run(&self, name: &str, body: &Bound<'_, PyAny>) -> PyResult<()> {
        let py = body.py();
        self.communicator.get().call(py, name, || body.call0().map(drop)).map_err(
            |error| match self.explain.bind(py).call1((name, error.value(py))) {
                Ok(explained) if !explained.is(error.value(py)) => PyErr::from_value(explained),
                Ok(_) => error,
                Err(second) => second,
            },
        )
    }

    /// Returns whether there was a call. Its error goes to its Work; only an interrupt is raised here.
    fn run_oldest(&self, py: Python<'_>, _turn: &Turn) -> PyResult<bool> {
        let Some(Entry { name, task }) = self.state().waiting.pop_front() else { return Ok(false) };
        let (work, body) = match task {
            Task::Run { work, body } => (work, body),
            Task::RecordFailure => {
                self.communicator.get().ledger.record_failure(&name);
                return Ok(true);
            }
            Task::Refuse(error) => {
                let refused = self.communicator.get().call(py, &name, || Err(error.clone_ref(py)));
                let is_new = |it: &PyErr| is_interrupt(py, it) && !it.value(py).is(error.value(py));
                return refused.or_else(|it| if is_new(&it) { Err(it) } else { Ok(true) });
            }
        };
        let (error, interrupt) = match self.run(&name, body.bind(py)) {
            Err(interrupt) if is_interrupt(py, &interrupt) => {
                let text = format!("hcclang {name}: it was interrupted");
                (Some(CommunicatorError::new_err(text)), Some(interrupt))
            }
            result => (result.err(), None),
        };
        let error = error.map(|error| error.into_value(py));
        let finish = || work.call_method1(py, intern!(py, "finish"), (&error,));
        // `finish` is Python, and may be repeated if an exception cuts it short.
        let cut_short = finish().inspect_err(|_| drop(finish())).err();
        interrupt.or(cut_short).map_or(Ok(true), Err)
    }

    /// Makes a call, given its Work, a body that takes its steps, and whether it is asynchronous; or
    /// given the error that was raised in place of these. Returns the Work.
    pub fn submit<'py>(
        &self,
        py: Python<'py>,
        name: &str,
        described: PyResult<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let described = described.and_then(|it| it.extract());
        let (work, body, is_async): (Bound<PyAny>, Bound<PyAny>, bool) =
            described.map_err(|error| self.push_refusal(py, name, error))?;
        if !is_async {
            let _turn = self.catch_up(py).map_err(|error| self.push_refusal(py, name, error))?;
            self.run(name, &body)?;
            work.call_method0(intern!(py, "finish"))?;
            return Ok(work);
        }
        self.push(name, Task::Run { work: work.clone().unbind(), body: body.unbind() });
        // A callback might wait for this call's future, and no other thread could have the turn.
        if self.state().holder == Some(thread::current().id()) {
            self.help(&work)?;
        }
        Ok(work)
    }

    fn is_waiting(&self, wanted: &Bound<'_, PyAny>) -> bool {
        let is_it = |it: &Entry| matches!(&it.task, Task::Run { work, .. } if work.is(wanted));
        self.state().waiting.iter().any(is_it)
    }
}

#[pymethods]
impl Queue {
    #[new]
    fn new(communicator: Py<Communicator>, explain: Py<PyAny>) -> Self {
        let (state, changed, is_closed) = Default::default();
        Self { communicator, explain, state, changed, is_closed }
    }

    /// Later calls go ahead only if the function of this name has failed here on all ranks.
    fn record_failure(&self, name: &str) {
        self.push(name, Task::RecordFailure);
    }

    /// Calls `question` when the earlier calls have ended.
    fn ask<'py>(&self, question: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let _turn = self.catch_up(question.py())?;
        question.call0()
    }

    /// Runs the calls up to that of `work`, unless another thread is at it.
    fn help(&self, work: &Bound<'_, PyAny>) -> PyResult<()> {
        if let Some(turn) = self.try_turn() {
            while self.is_waiting(work) && self.run_oldest(work.py(), &turn)? {}
        }
        Ok(())
    }

    /// The body of the queue's thread. It returns once the queue is closed.
    fn serve(&self, py: Python<'_>) {
        let is_closed = || self.is_closed.load(Ordering::Acquire);
        let is_idle =
            |it: &mut State| !is_closed() && (it.waiting.is_empty() || it.holder.is_some());
        while !is_closed() {
            if let Some(turn) = self.try_turn() {
                // No caller is here to be interrupted, and the call's Work has the error.
                while self.run_oldest(py, &turn).unwrap_or(true) {}
            }
            py.detach(|| drop(self.changed.wait_while(self.state(), is_idle)));
        }
    }

    fn is_busy(&self) -> bool {
        let state = self.state();
        !state.waiting.is_empty() || state.holder.is_some_and(|it| it != thread::current().id())
    }

    /// Waits for all calls, and lets the queue's thread end. Returns false within a callback, for
    /// which that thread may be waiting.
    fn close(&self, py: Python<'_>) -> PyResult<bool> {
        let turn = self.catch_up(py)?;
        let _state = self.state();
        self.is_closed.store(true, Ordering::Release);
        self.changed.notify_all();
        Ok(turn.is_outermost)
    }

    /// For a forked child, in which a thread that is gone may hold the lock.
    fn disown(&self) {
        self.is_closed.store(true, Ordering::Release);
    }
}
