//! Native entry points for calls that all ranks make together.
//!
//! Any line of Python may raise, a `try` or the first line of a wrapper too. So the code that must
//! learn of every call and of every failure is not written in Python.

use std::sync::atomic::{AtomicU64, Ordering};

use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString, PyTuple, PyType};

/// Wraps a method. Calling it calls `self.<hook>(name, method, arguments, keywords)`, where the hook
/// is native too, so no Python runs before the hook does.
#[pyclass(frozen, dict, module = "hcclang._core")]
pub struct Guard {
    function: Py<PyAny>,
    name: Py<PyString>,
    hook: Py<PyString>,
}

#[pymethods]
impl Guard {
    #[new]
    fn new(function: Py<PyAny>, name: Py<PyString>, hook: Py<PyString>) -> Self {
        Self { function, name, hook }
    }

    fn __get__<'py>(
        this: Bound<'py, Self>,
        instance: Option<Bound<'py, PyAny>>,
        _class: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        static METHOD: PyOnceLock<Py<PyType>> = PyOnceLock::new();
        match instance {
            Some(instance) => {
                METHOD.import(this.py(), "types", "MethodType")?.call1((this, instance))
            }
            None => Ok(this.into_any()),
        }
    }

    #[pyo3(signature = (*arguments, **keywords))]
    fn __call__<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let lacking =
            |_| PyTypeError::new_err(format!("{}() needs a positional argument", self.name));
        let hook = arguments.get_item(0).map_err(lacking)?.getattr(&self.hook)?;
        hook.call1((&self.name, &self.function, arguments, keywords))
    }
}

/// A hook for calls over a process group that is not ours. It numbers them, and calls
/// `on_failure(self, error)` for each that raises.
#[pyclass(frozen, module = "hcclang._core")]
pub struct CallCounter {
    calls: AtomicU64,
    on_failure: Py<PyAny>,
}

#[pymethods]
impl CallCounter {
    #[new]
    fn new(on_failure: Py<PyAny>) -> Self {
        Self { calls: AtomicU64::new(0), on_failure }
    }

    /// The number of the latest call.
    #[getter]
    fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }

    fn __call__<'py>(
        &self,
        _name: &Bound<'py, PyAny>,
        function: &Bound<'py, PyAny>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = function.py();
        self.calls.fetch_add(1, Ordering::Relaxed);
        function.call(arguments, keywords).or_else(|error| {
            match self.on_failure.call1(py, (arguments.get_item(0)?, error.value(py))) {
                Err(interrupt) if !interrupt.is_instance_of::<PyException>(py) => Err(interrupt),
                _ => Err(error),
            }
        })
    }
}
