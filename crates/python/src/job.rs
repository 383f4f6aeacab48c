//! Jobs. One crosses from Python as the text of a job file, or as a path.

use std::path::PathBuf;

use hcclang::{Job, job_to_json};
use hcclang_ir::Rank;
use hcclang_topology::Layout;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::error::{parsed, usage};
use crate::json::to_json;
use crate::memory::LongText;
use crate::options::Keywords;
use crate::source::sources;

type Any<'py> = Bound<'py, PyAny>;

fn job(given: &Any) -> PyResult<Job> {
    let text = given.cast::<PyString>().ok().map(|text| text.to_str()).transpose()?;
    match text.filter(|text| text.trim_start_matches('\u{feff}').trim_start().starts_with('{')) {
        Some(text) => hcclang::parse_job(text),
        None => hcclang::load_job(given.extract::<PathBuf>()?),
    }
    .map_err(usage)
}

/// Whether a text, or the file at a path, is meant as a job.
#[pyfunction]
pub fn is_job(given: PathBuf) -> bool {
    hcclang::internal::is_job(&given)
}

/// The job as it is written.
#[pyfunction]
pub fn job_text(given: &Any) -> PyResult<String> {
    Ok(job_to_json(&job(given)?))
}

/// The files that its calls name as their algorithms.
#[pyfunction]
pub fn job_algorithms(given: &Any) -> PyResult<Vec<String>> {
    Ok(hcclang::internal::algorithm_files(&job(given)?))
}

#[pyfunction]
pub fn save_job(given: &Any, path: PathBuf) -> PyResult<()> {
    hcclang::save_job(&job(given)?, path).map_err(usage)
}

/// The groups of each name of a layout, which must have so many ranks.
#[pyfunction]
pub fn layout_groups(layout: &str, ranks: u32) -> PyResult<Vec<(String, Vec<Vec<Rank>>)>> {
    let layout: Layout = parsed(layout)?;
    layout.require_ranks(ranks, "the run").map_err(usage)?;
    let named = |name: &str| Ok((name.to_owned(), layout.groups(name).map_err(usage)?));
    layout.names().into_iter().map(named).collect()
}

#[pyfunction]
pub fn predict_job(given: &Any, named: Vec<Any>, keywords: Keywords) -> PyResult<LongText> {
    let (job, (options, worker)) = (job(given)?, keywords.options()?);
    let named = sources(&named, &worker)?;
    worker.run(given.py(), move || to_json(&hcclang::predict_job(&job, &named, &options)?))
}

/// Also returns the prediction of the tuned job, and that job.
#[pyfunction]
pub fn tune_job(
    given: &Any,
    others: Vec<Any>,
    keywords: Keywords,
) -> PyResult<(LongText, LongText, String)> {
    let (job, (mut options, worker)) = (job(given)?, keywords.options()?);
    #[cfg(target_os = "linux")]
    if let Some(command) = keywords.get("rank_command")? {
        options.measure = Some(hcclang::internal::process_timer(command, &options));
    }
    let others = sources(&others, &worker)?;
    worker.run(given.py(), move || {
        let tuning = hcclang::tune_job(&job, &others, &options)?;
        Ok((to_json(&tuning)?, to_json(&tuning.step)?, job_to_json(&tuning.job)))
    })
}
