//! Clusters, for the Python class `Topology`.

use std::path::PathBuf;

use hcclang::{ClusterSource, ClusterSpec};
use hcclang_topology::{AlgorithmType, MatcherEngine};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::error::{parsed, usage};
use crate::worker::interruptible;

/// A loaded cluster.
#[pyclass(frozen, module = "hcclang._core")]
pub struct Cluster(pub hcclang::Cluster);

#[pymethods]
impl Cluster {
    /// Only a string can name a preset. `conditions` are the slow links, the late ranks and the routing.
    /// `groups` are the members, the layout and the kind of group.
    #[new]
    #[expect(clippy::too_many_arguments, reason = "they are the options of a cluster")]
    fn new(
        source: &Bound<'_, PyAny>,
        topo_file: Option<PathBuf>,
        chip: Option<String>,
        down: Vec<String>,
        figures: Vec<(String, String)>,
        pod: bool,
        conditions: (Vec<String>, Vec<String>, Option<String>),
        groups: (Vec<String>, Option<String>, Option<String>),
    ) -> PyResult<Self> {
        let py = source.py();
        let source = match source.cast::<PyString>() {
            Ok(name) => name.to_str()?.into(),
            Err(_) => ClusterSource::File(source.extract()?),
        };
        let ((slow, late, routing), (members, layout, group)) = (conditions, groups);
        let spec = ClusterSpec {
            source,
            topo_file,
            chip,
            down,
            figures,
            pod,
            slow,
            late,
            routing,
            members,
            layout,
            group,
        };
        interruptible(py, move |_| spec.load())?.map(Self).map_err(usage)
    }

    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    #[getter]
    fn chip(&self) -> &'static str {
        self.0.chip().name()
    }

    #[getter]
    fn ranks(&self) -> u32 {
        self.0.ranks()
    }

    #[getter]
    fn servers(&self) -> Vec<Vec<u32>> {
        self.0.servers().to_vec()
    }

    #[getter]
    fn down(&self) -> Vec<String> {
        self.0.whole().links_down().to_vec()
    }

    #[getter]
    fn members(&self) -> Vec<Vec<u32>> {
        self.0.members().to_vec()
    }

    #[getter]
    fn warnings(&self) -> Vec<String> {
        self.0.warnings().to_vec()
    }

    fn groups(
        &self,
        py: Python<'_>,
        types: Vec<String>,
        engine: Option<&str>,
    ) -> PyResult<Vec<Vec<Vec<u32>>>> {
        let cluster = self.0.clone();
        let in_cluster = |error: &dyn std::fmt::Display| {
            usage(format!("{error} (the cluster is {})", self.0.name()))
        };
        let types = types.iter().map(|name| name.parse::<AlgorithmType>());
        let types = types.collect::<Result<Vec<_>, _>>().map_err(|error| in_cluster(&error))?;
        let engine = matcher_engine(engine)?;
        interruptible(py, move |_| cluster.groups(&types, engine))?
            .map_err(|error| in_cluster(&error))
    }

    fn __repr__(&self) -> String {
        let name = hcclang::internal::quoted(self.0.name());
        let ranks = hcclang_ir::counted(hcclang_ir::group_digits(self.0.ranks().into()), "rank");
        format!("<Topology {}: {ranks}>", hcclang_ir::with_down(name, self.0.whole().links_down()))
    }
}

pub fn matcher_engine(name: Option<&str>) -> PyResult<MatcherEngine> {
    Ok(name.map(parsed).transpose()?.unwrap_or_default())
}
