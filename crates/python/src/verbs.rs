//! The driver's verbs. Each takes its keywords as a dictionary, and returns its result as JSON.

use std::path::PathBuf;

use hcclang::internal::load_symmetric;
use hcclang::{
    AlgorithmSource, CollectiveOption, ExpertRouting, Options, PlanFormat, TopologyQuery,
};
use hcclang_topology::{AlgorithmAttributes, MatchRequest};
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes};

use crate::cluster::matcher_engine;
use crate::error::{parsed, usage};
use crate::json::{plain_json, to_json};
use crate::memory::{LongText, guarded};
use crate::options::{Keywords, one_size};
use crate::plan::Plan;
use crate::source::{source, sources};

type Any<'py> = Bound<'py, PyAny>;

fn on_source(
    given: &Any,
    keywords: Keywords,
    verb: impl FnOnce(&AlgorithmSource, &Options) -> hcclang::Result<LongText> + Send + 'static,
) -> PyResult<LongText> {
    let (options, worker) = keywords.options()?;
    let source = source(given, &worker)?;
    worker.run(given.py(), move || verb(&source, &options))
}

#[pyfunction]
pub fn check(source: &Any, keywords: Keywords) -> PyResult<LongText> {
    on_source(source, keywords, |source, options| to_json(&hcclang::check(source, options)?))
}

#[pyfunction]
pub fn compile(source: &Any, keywords: Keywords) -> PyResult<LongText> {
    on_source(source, keywords, |source, options| to_json(&hcclang::compile(source, options)?))
}

#[pyfunction]
pub fn generate(source: &Any, keywords: Keywords) -> PyResult<LongText> {
    on_source(source, keywords, |source, options| to_json(&hcclang::generate(source, options)?))
}

/// The Plan as JSON, or else as XML. With the keyword `check`, it must have no fault.
#[pyfunction]
pub fn plan_text(source: &Any, as_json: bool, keywords: Keywords) -> PyResult<LongText> {
    let must_be_right = keywords.flag("check")?.unwrap_or(false);
    on_source(source, keywords, move |source, options| {
        let (loaded, context) = (load_symmetric(source, options)?, &options.context);
        if must_be_right {
            loaded.require_no_fault(context)?;
        }
        let format = if as_json { PlanFormat::Json } else { PlanFormat::Xml };
        format.text_of_handle(loaded.only_plan(context)?, context).map(LongText)
    })
}

type Buffers<'py> = Vec<Bound<'py, PyByteArray>>;

/// Also returns each rank's input and output.
#[pyfunction]
pub fn simulate<'py>(
    given: &Any<'py>,
    inputs: Option<Vec<Bound<'py, PyBytes>>>,
    keywords: Keywords,
) -> PyResult<(LongText, Buffers<'py>, Buffers<'py>)> {
    let (py, (options, worker)) = (given.py(), keywords.options()?);
    let source = source(given, &worker)?;
    let inputs =
        guarded(|| inputs.map(|all| all.iter().map(|it| it.as_bytes().to_vec()).collect()))?;
    let (json, result) = worker.run(py, move || {
        let result = hcclang::simulate(&source, inputs, &options)?;
        Ok((to_json(&result)?, result))
    })?;
    let array = |bytes: Vec<u8>| {
        py.check_signals()?;
        PyByteArray::new_with(py, bytes.len(), |array| {
            array.copy_from_slice(&bytes);
            Ok(())
        })
    };
    let arrays = |buffers: Vec<Vec<u8>>| buffers.into_iter().map(array).collect::<PyResult<_>>();
    Ok((json, arrays(result.inputs)?, arrays(result.outputs)?))
}

#[pyfunction]
pub fn predict(given: Vec<Any>, keywords: Keywords) -> PyResult<LongText> {
    let (options, worker) = keywords.options()?;
    let sources = sources(&given, &worker)?;
    worker.run(keywords.py(), move || to_json(&hcclang::predict(&sources, &options)?))
}

#[pyfunction]
pub fn calibrate(
    logs: Vec<PathBuf>,
    algorithm: Option<Any>,
    keywords: Keywords,
) -> PyResult<LongText> {
    let (mut options, worker) = keywords.options()?;
    options.collective.extend(keywords.name("collective")?.map(CollectiveOption::Kind));
    let algorithm = algorithm.map(|given| source(&given, &worker)).transpose()?;
    worker.run(keywords.py(), move || {
        to_json(&hcclang::calibrate(&logs, algorithm.as_ref(), &options)?)
    })
}

#[pyfunction]
pub fn counts(keywords: Keywords) -> PyResult<LongText> {
    let (options, worker) = keywords.options()?;
    let whole = |key| keywords.number(key)?.ok_or_else(|| usage(format!("give {key}")));
    let usual = ExpertRouting::new(whole("tokens")?, whole("experts")?, whole("top_k")?);
    let hot = keywords.get::<Vec<i64>>("hot")?.unwrap_or_default().into_iter();
    let hot = hot.map(|it| it.try_into().map_err(|_| usage(format!("hot={it} is out of range"))));
    let routing = ExpertRouting {
        hidden: keywords.number("hidden")?.unwrap_or(usual.hidden),
        skew: keywords.get("skew")?.unwrap_or(usual.skew),
        hot: hot.collect::<PyResult<_>>()?,
        samples: keywords.number("samples")?.unwrap_or(usual.samples),
        combine: keywords.flag("combine")?.unwrap_or(usual.combine),
        ..usual
    };
    worker.run(keywords.py(), move || to_json(&hcclang::counts(&routing, &options)?))
}

/// Also returns the Plan.
#[pyfunction]
pub fn synthesize(collective: &str, keywords: Keywords) -> PyResult<(LongText, Plan)> {
    let (kind, (options, worker)) = (parsed(collective)?, keywords.options()?);
    worker.run(keywords.py(), move || {
        let found = hcclang::synthesize(kind, &options)?;
        Ok((to_json(&found)?, Plan(found.plan)))
    })
}

/// With the keyword `rank_command`, times are measured on ranks that this command starts.
#[pyfunction]
pub fn tune(collective: &str, given: Vec<Any>, keywords: Keywords) -> PyResult<LongText> {
    let (kind, (mut options, mut worker)) = (parsed(collective)?, keywords.options()?);
    #[cfg(target_os = "linux")]
    if let Some(command) = keywords.get("rank_command")? {
        options.measure = Some(hcclang::internal::process_timer(command, &options));
        worker.has_children = true;
    }
    let sources = sources(&given, &worker)?;
    worker.run(keywords.py(), move || to_json(&hcclang::tune(kind, &sources, &options)?))
}

/// Each choice has pairs of a size and a source.
#[pyfunction]
pub fn bundle(choices: Vec<Vec<(Any, Any)>>, keywords: Keywords) -> PyResult<LongText> {
    let (options, worker) = keywords.options()?;
    let threshold = |(size, given): &(Any, Any)| Ok((one_size(size)?, source(given, &worker)?));
    let choices = choices.iter().map(|choice| choice.iter().map(threshold).collect());
    let choices = choices.collect::<PyResult<Vec<_>>>()?;
    worker.run(keywords.py(), move || to_json(&hcclang::bundle(&choices, &options)?))
}

#[pyfunction]
pub fn topo(attributes: Option<Vec<(String, String)>>, keywords: Keywords) -> PyResult<LongText> {
    let (options, worker) = keywords.options()?;
    let engine = matcher_engine(keywords.get::<String>("engine")?.as_deref())?;
    let request = keywords.get::<String>("match")?.map(|spec| MatchRequest::parse(&spec, engine));
    let attributes = attributes.map(|given| {
        let mut all = AlgorithmAttributes::default();
        given.iter().try_for_each(|(name, value)| all.set(name, value)).map(|()| all)
    });
    let query = TopologyQuery {
        rank: keywords.number("rank")?.unwrap_or(0),
        request: request.transpose().map_err(usage)?,
        attributes: attributes.transpose().map_err(usage)?,
    };
    worker.run(keywords.py(), move || to_json(&hcclang::topo(&query, &options)?))
}

#[pyfunction]
pub fn library(collective: Option<&str>) -> PyResult<LongText> {
    hcclang::list(collective).and_then(|algorithms| plain_json(&algorithms)).map_err(usage)
}
