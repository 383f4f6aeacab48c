//! The driver's errors as Python's exceptions.

use std::fmt::Display;

use hcclang::Error;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError};
use pyo3::prelude::*;

use crate::json::to_json;

pyo3::import_exception!(hcclang._errors, CommunicatorError);
pyo3::import_exception!(hcclang._errors, MismatchError);
pyo3::import_exception!(hcclang._errors, UsageError);

/// An error that the caller can correct.
pub fn usage(error: impl Display) -> PyErr {
    UsageError::new_err(error.to_string())
}

/// Parses a name, such as that of a data type.
pub fn parsed<T: std::str::FromStr<Err: Display>>(name: &str) -> PyResult<T> {
    name.parse().map_err(usage)
}

pub fn exception(py: Python<'_>, error: Error) -> PyErr {
    match error {
        Error::Mismatch(message) => MismatchError::new_err(message),
        Error::Communication { message, ranks } => CommunicatorError::new_err((message, ranks)),
        Error::OutOfMemory(message) => PyMemoryError::new_err(message),
        Error::Interrupted => PyKeyboardInterrupt::new_err(()),
        Error::Callback(cause) => cause.downcast::<PyErr>().map_or_else(usage, |raised| *raised),
        Error::Check(report) => {
            let make = || {
                let json = to_json(&*report).map_err(usage)?;
                py.import("hcclang._results.proof")?.call_method1("check_error", (json,))
            };
            make().map_or_else(|error| error, PyErr::from_value)
        }
        other => usage(other),
    }
}
