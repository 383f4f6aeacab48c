//! What Python passes as a source.

use std::path::PathBuf;
use std::sync::Arc;

use hcclang::{AlgorithmSource, BuildArguments, Builder};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::cluster::Cluster;
use crate::program::Program;
use crate::worker::{CallingThread, Worker};

/// A user's Python file, as `hcclang._sources.Script` has it.
#[derive(FromPyObject)]
struct Script {
    name: String,
    path: PathBuf,
    /// Runs the file for some ranks, root, placement and cluster, and returns its Program.
    build: Py<PyAny>,
}

/// From a Program, a script, a name, the text of a Plan or a path.
pub fn source(given: &Bound<'_, PyAny>, worker: &Worker) -> PyResult<AlgorithmSource> {
    if let Ok(program) = given.cast::<Program>() {
        Ok(AlgorithmSource::Program(program.try_borrow_mut()?.share()?))
    } else if let Ok(text) = given.cast::<PyString>() {
        Ok(text.to_str()?.into())
    } else if let Ok(path) = given.extract::<PathBuf>() {
        Ok(path.into())
    } else {
        Ok(builder(given.extract()?, worker.calling_thread.clone()).into())
    }
}

pub fn sources(given: &[Bound<'_, PyAny>], worker: &Worker) -> PyResult<Vec<AlgorithmSource>> {
    given.iter().map(|one| source(one, worker)).collect()
}

fn builder(Script { name, path, build }: Script, python: CallingThread) -> Builder {
    let build = Arc::new(build);
    let call = move |BuildArguments { ranks, root, in_place, topology, .. }| {
        let build = Arc::clone(&build);
        python.call(move |py| {
            let program = build.bind(py).call1((ranks, root, in_place, topology.map(Cluster)))?;
            program.cast::<Program>()?.try_borrow_mut()?.share()
        })
    };
    Builder::new(name, call).in_file(path)
}
