//! A verb's keywords as the driver's options.

use std::path::PathBuf;
use std::time::Duration;

use hcclang::{BlockCounts, CountsOption, Options, parse_duration, parse_size};
use pyo3::conversion::FromPyObjectOwned;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use crate::cluster::Cluster;
use crate::error::{parsed, usage};
use crate::worker::Worker;

/// Block lengths, then the displacements of the inputs and of the outputs. One length stands for all.
pub type Counts = (Vec<u64>, Option<Vec<Vec<u64>>>, Option<Vec<Vec<u64>>>);

pub fn block_counts((lengths, input_displacements, output_displacements): Counts) -> BlockCounts {
    BlockCounts { lengths, input_displacements, output_displacements }
}

/// A verb's keywords by name. One that is missing counts as `None`.
#[derive(FromPyObject)]
pub struct Keywords<'py>(Bound<'py, PyDict>);

impl<'py> Keywords<'py> {
    pub fn py(&self) -> Python<'py> {
        self.0.py()
    }

    pub fn any(&self, key: &str) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(self.0.get_item(key)?.filter(|value| !value.is_none()))
    }

    pub fn get<T: FromPyObjectOwned<'py>>(&self, key: &str) -> PyResult<Option<T>> {
        self.any(key)?.map(|value| value.extract().map_err(Into::into)).transpose()
    }

    /// A name, such as that of a data type.
    pub fn name<T: std::str::FromStr<Err: std::fmt::Display>>(
        &self,
        key: &str,
    ) -> PyResult<Option<T>> {
        self.get::<String>(key)?.as_deref().map(parsed).transpose()
    }

    pub fn flag(&self, key: &str) -> PyResult<Option<bool>> {
        self.any(key)?.map(|value| value.is_truthy()).transpose()
    }

    pub fn number<T: TryFrom<u64>>(&self, key: &str) -> PyResult<Option<T>> {
        let convert = |value: Bound<PyAny>| {
            let number = index(&value)?;
            let fitted = number.extract::<u64>().ok().and_then(|number| number.try_into().ok());
            fitted.ok_or_else(|| usage(format!("{key}={number} is out of range")))
        };
        self.any(key)?.map(convert).transpose()
    }

    pub fn path(&self, key: &str) -> PyResult<Option<PathBuf>> {
        Ok(self.get::<PathBuf>(key)?.map(hcclang_files::normalized))
    }

    /// Seconds, or such as "2m".
    fn duration(&self, key: &str) -> PyResult<Option<Duration>> {
        let convert = |value: Bound<PyAny>| match value.extract::<f64>() {
            Ok(seconds) if seconds >= 0.0 => {
                Ok(Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX))
            }
            Ok(_) => Err(usage(format!("{value} is not a time; write 10, 500ms, 10s or 2m"))),
            Err(_) => parse_duration(value.str()?.to_str()?).map_err(usage),
        };
        self.any(key)?.map(convert).transpose()
    }

    /// The options, and a worker for a verb that takes them.
    pub fn options(&self) -> PyResult<(Options, Worker)> {
        let (mut worker, usual) = (Worker::new(), Options::default());
        worker.shows_progress = self.flag("progress")?.unwrap_or(false);
        let clusters = self.get::<Vec<Bound<Cluster>>>("topology")?.unwrap_or_default();
        let engines = self.get::<Vec<String>>("engines")?.unwrap_or_default();
        let others = self.get::<Vec<String>>("other_targets")?.unwrap_or_default();
        worker.has_children = self.any("hccl")?.is_some();
        let options = Options {
            target: self.name("target")?,
            other_targets: others.iter().map(|name| parsed(name)).collect::<PyResult<_>>()?,
            topology: clusters.iter().map(|cluster| cluster.get().0.clone()).collect(),
            ranks: self.number("ranks")?,
            root: self.number("root")?,
            in_place: self.flag("in_place")?,
            sizes: self.any("size")?.as_ref().map(sizes).transpose()?.unwrap_or_default(),
            count: self.number("count")?,
            counts: self.any("counts")?.as_ref().map(counts).transpose()?,
            dtype: self.name("dtype")?.unwrap_or(usual.dtype),
            op: self.name("op")?.unwrap_or(usual.op),
            accumulate: self.name("accumulate")?.unwrap_or(usual.accumulate),
            seed: self.number("seed")?.unwrap_or(usual.seed),
            budget: self.duration("budget")?,
            synthesis: self.flag("synthesis")?,
            batch_invariant: self.flag("batch_invariant")?.unwrap_or(usual.batch_invariant),
            measure: None,
            hccl: self.path("hccl")?,
            round_size: self.any("round_size")?.as_ref().map(one_size).transpose()?,
            product: crate::product::product(self)?,
            output: self.path("output")?,
            html: self.path("html")?,
            trace: self.path("trace")?,
            rules: self.path("rules")?,
            dump_passes: self.get("dump_passes")?,
            force: self.flag("force")?.unwrap_or(usual.force),
            into: self.path("into")?,
            symbol: self.get("symbol")?,
            plugin: self.flag("plugin")?.unwrap_or(usual.plugin),
            cann: self.name("cann")?,
            command: self.get("command")?.unwrap_or_default(),
            collective: Vec::new(),
            engine: engines.iter().map(|name| parsed(name)).collect::<PyResult<_>>()?,
            pairs: None,
            fixed_dtype: self.any("dtype")?.is_some(),
            fixed_op: self.any("op")?.is_some(),
            exclusive: self.flag("exclusive")?.unwrap_or(usual.exclusive),
            data: self.flag("data")?.unwrap_or(usual.data),
            calls: self.number("calls")?,
            timeout: self.duration("timeout")?.unwrap_or(usual.timeout),
            toolkit_library: self.get("toolkit_library")?,
            cmake_folder: self.get("cmake_folder")?,
            context: worker.context.clone(),
        };
        Ok((options, worker))
    }
}

/// Any whole number, NumPy's too, as an `int`.
fn index<'py>(value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    value.py().import("operator")?.call_method1("index", (value,))
}

/// From a number, a comma list, or several of those.
fn sizes(given: &Bound<'_, PyAny>) -> PyResult<Vec<u64>> {
    let items = match given.try_iter() {
        Ok(items) if !given.is_instance_of::<PyString>() => items.collect::<PyResult<_>>()?,
        _ => vec![given.clone()],
    };
    let mut sizes = Vec::new();
    for item in items {
        let text = if item.is_instance_of::<PyString>() { item } else { index(&item)? }.str()?;
        for part in text.to_str()?.split(',') {
            sizes.push(parse_size(part).map_err(usage)?);
        }
    }
    if sizes.is_empty() { Err(usage("give at least one size")) } else { Ok(sizes) }
}

pub fn one_size(given: &Bound<'_, PyAny>) -> PyResult<u64> {
    match sizes(given)?[..] {
        [size] => Ok(size),
        ref sizes => Err(usage(format!("give one size, not {}", sizes.len()))),
    }
}

/// A path, the numbers as a tuple, or a list of those.
pub fn counts(given: &Bound<'_, PyAny>) -> PyResult<CountsOption> {
    if let Ok(samples) = given.cast::<PyList>() {
        let samples = samples.iter().map(|sample| counts(&sample));
        return samples.collect::<PyResult<_>>().map(CountsOption::Samples);
    }
    match given.extract::<PathBuf>() {
        Ok(path) => Ok(CountsOption::File(path)),
        Err(_) => Ok(CountsOption::Given(block_counts(given.extract()?))),
    }
}
