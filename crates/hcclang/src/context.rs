//! How a caller follows a verb's work, and stops it.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use hcclang_ir::Interrupt;

use crate::error::{Error, Result, usage};

/// Clones share their state, so another thread can watch the work and stop it.
#[derive(Debug, Clone, Default)]
pub struct Context {
    interrupt: Interrupt,
    finish_early: Interrupt,
    is_searching: Arc<AtomicBool>,
    /// Held while output files are written.
    writing: Arc<Mutex<()>>,
    /// What is being done, from the outermost task inwards.
    tasks: Arc<Mutex<Vec<String>>>,
}

impl Context {
    /// Makes the verb fail soon with [`Error::Interrupted`]. If it is writing its files, this waits
    /// until it has. So the process may exit afterwards, and leaves nothing half written.
    pub fn stop(&self) {
        self.interrupt.raise();
        self.finish_early.raise();
        drop(self.writing.lock());
    }

    /// Asks a search to end with its best result so far. Returns false, and does nothing, if no
    /// search is running or it was asked before.
    pub fn finish_early(&self) -> bool {
        let can = self.is_searching.load(Ordering::Relaxed) && self.finish_early.poll().is_ok();
        if can {
            self.finish_early.raise();
        }
        can
    }

    /// What is being done now, such as `2 of 9: timing allreduce/ring`. Empty between tasks.
    pub fn status(&self) -> String {
        self.tasks().join(": ")
    }

    /// What long loops poll.
    pub fn interrupt(&self) -> &Interrupt {
        &self.interrupt
    }

    fn tasks(&self) -> MutexGuard<'_, Vec<String>> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Names the work until the result is dropped.
    pub fn task(&self, name: impl Display) -> StatusGuard<'_> {
        let mut tasks = self.tasks();
        tasks.push(name.to_string());
        StatusGuard { context: self, depth: tasks.len() - 1 }
    }

    /// Runs one step of a lower crate under a name. Its failure is the caller's to correct.
    pub(crate) fn run<T, E: Display>(
        &self,
        name: impl Display,
        step: impl FnOnce(&Interrupt) -> Result<T, E>,
    ) -> Result<T> {
        let _task = self.task(name);
        step(&self.interrupt).map_err(|cause| self.failure(cause))
    }

    /// Writes output files, unless the verb has been stopped.
    pub(crate) fn write<E: Into<Error>>(
        &self,
        write: impl FnOnce() -> Result<(), E>,
    ) -> Result<()> {
        let _writing = self.writing.lock();
        self.interrupt.poll()?;
        write().map_err(Into::into)
    }

    pub(crate) fn failure(&self, cause: impl Display) -> Error {
        if self.interrupt.poll().is_err() { Error::Interrupted } else { usage(cause) }
    }

    /// Runs a search, which must end with its best so far once the flag that it is given is raised.
    /// The flag holds for this search alone.
    pub(crate) fn search<T, E: Display>(
        &self,
        search: impl FnOnce(&Interrupt) -> Result<T, E>,
    ) -> Result<T> {
        self.finish_early.lower();
        self.interrupt.poll()?;
        self.is_searching.store(true, Ordering::Relaxed);
        let found = search(&self.finish_early);
        self.is_searching.store(false, Ordering::Relaxed);
        self.interrupt.poll()?;
        let was_cut_short = self.finish_early.lower();
        found.map_err(|cause| if was_cut_short { Error::Interrupted } else { usage(cause) })
    }

    /// Runs work with a context that is also stopped at the deadline.
    pub(crate) fn until<T>(&self, deadline: Option<Instant>, work: impl FnOnce(Self) -> T) -> T {
        hcclang_synthesis::until(deadline, &[&self.interrupt], |interrupt| {
            work(Self { interrupt: interrupt.clone(), ..self.clone() })
        })
    }

    /// For one of several threads: it stops with this one, but its tasks are not shown.
    pub(crate) fn silent(&self) -> Self {
        Self { tasks: Arc::default(), ..self.clone() }
    }
}

/// A part of [`Context::status`].
#[derive(Debug)]
#[must_use]
pub struct StatusGuard<'a> {
    context: &'a Context,
    depth: usize,
}

impl StatusGuard<'_> {
    /// Says how far it has come.
    pub fn rename(&self, name: String) {
        if let Some(own) = self.context.tasks().get_mut(self.depth) {
            *own = name;
        }
    }
}

impl Drop for StatusGuard<'_> {
    fn drop(&mut self) {
        self.context.tasks().truncate(self.depth);
    }
}
