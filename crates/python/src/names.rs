//! The names and small files that the package must understand itself.

use hcclang::{Accumulation, AlgorithmSource, CollectiveKind, DataType, Operator};
use pyo3::prelude::*;

use crate::error::{exception, parsed, usage};
use crate::options::{Counts, counts};

/// The main spelling of a data type.
#[pyfunction]
pub fn data_type(name: &str) -> PyResult<&'static str> {
    parsed(name).map(DataType::name)
}

/// The main spelling of an operator.
#[pyfunction]
pub fn operator(name: &str) -> PyResult<&'static str> {
    parsed(name).map(Operator::name)
}

/// The main spelling of an accumulation.
#[pyfunction]
pub fn accumulation(name: &str) -> PyResult<&'static str> {
    parsed(name).map(Accumulation::name)
}

/// The main spelling of a collective, if the text names one.
#[pyfunction]
pub fn collective_name(text: &str) -> Option<&'static str> {
    text.parse().ok().map(CollectiveKind::name)
}

/// Whether a text names an algorithm of the library, and no file.
#[pyfunction]
pub fn is_library_name(text: &str) -> bool {
    matches!(text.into(), AlgorithmSource::Library(_))
}

/// Refuses a file that is missing, too large, or could keep a reader waiting.
#[pyfunction]
pub fn require_file(path: std::path::PathBuf) -> PyResult<()> {
    hcclang_files::require_file(&path, hcclang::internal::MAX_FILE_BYTES).map_err(usage)
}

/// The numbers in a counts file.
#[pyfunction]
pub fn read_counts(path: &Bound<'_, PyAny>) -> PyResult<Counts> {
    let counts = counts(path)?.load().map_err(|error| exception(path.py(), error))?;
    Ok((counts.lengths, counts.input_displacements, counts.output_displacements))
}
