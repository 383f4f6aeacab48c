//! Plans, for Python to hold on to.

use std::sync::Arc;

use hcclang::{PlanFormat, PlanHandle};
use pyo3::prelude::*;

use crate::collective::Collective;
use crate::memory::LongText;
use crate::worker::Worker;

/// Two are equal if they stand for the very same Plan.
#[pyclass(frozen, module = "hcclang._core")]
pub struct Plan(pub PlanHandle);

impl Plan {
    pub fn proved(&self, py: Python<'_>) -> PyResult<hcclang_check::Proved> {
        let worker = Worker::new();
        let (plan, context) = (self.0.clone(), worker.context.clone());
        worker.run(py, move || plan.proved(&context))
    }
}

#[pymethods]
impl Plan {
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    #[getter]
    fn collective(&self) -> Collective {
        Collective(self.0.collective.clone())
    }

    /// As JSON, or else as XML.
    fn text(&self, py: Python<'_>, as_json: bool) -> PyResult<LongText> {
        let worker = Worker::new();
        let (plan, context) = (self.0.clone(), worker.context.clone());
        let format = if as_json { PlanFormat::Json } else { PlanFormat::Xml };
        worker.run(py, move || format.text_of_handle(&plan, &context).map(LongText))
    }

    fn __eq__(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn __hash__(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}
