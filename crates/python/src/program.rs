//! A Program that is being traced, and its Plans.

use std::path::PathBuf;
use std::sync::Arc;

use hcclang_compile::{CompileError, compile_for, compile_verbatim};
use hcclang_ir::{self as ir, Interrupt, Source, SourceId, Target};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use rustc_hash::FxHashMap;

use crate::collective::Collective;
use crate::plan::Plan;
use crate::topology::Topology;
use crate::usage;
use crate::worker::interruptible;

/// What an `HCCLANG` context has recorded.
#[pyclass(module = "hcclang._core")]
pub struct Program {
    /// Shared only with a compiler at work.
    program: Arc<ir::Program>,
    /// By code object and instruction. Holding the code object keeps its address from being reused.
    call_sites: FxHashMap<(usize, i32), (Py<PyAny>, SourceId)>,
    /// The latest Plan, until the Program changes.
    compiled: Option<(Target, Option<Py<Topology>>, Py<Plan>)>,
}

impl Program {
    pub fn read(&self) -> &ir::Program {
        &self.program
    }

    pub fn edit(&mut self) -> &mut ir::Program {
        self.compiled = None;
        Arc::make_mut(&mut self.program)
    }

    /// Makes a long edit on another thread. If that is interrupted, the Program is left empty.
    pub fn edit_aside<T: Send + 'static>(
        &mut self,
        py: Python<'_>,
        edit: impl FnOnce(&mut ir::Program) -> T + Send + 'static,
    ) -> PyResult<T> {
        let empty = ir::Program::new(self.program.name(), self.program.collective().clone());
        let mut program = std::mem::replace(self.edit(), empty);
        let call_sites = std::mem::take(&mut self.call_sites);
        let (result, edited) = interruptible(py, move |_| (edit(&mut program), program))?;
        (self.program, self.call_sites) = (Arc::new(edited), call_sites);
        Ok(result)
    }

    /// The line of Python that called the running function, or one `depth` calls further out.
    pub fn caller(&mut self, py: Python<'_>, depth: u8) -> PyResult<SourceId> {
        static GET_FRAME: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let get_frame = GET_FRAME.import(py, "sys", "_getframe")?;
        let frame = if depth == 0 { get_frame.call0()? } else { get_frame.call1((depth,))? };
        let code = frame.getattr(intern!(py, "f_code"))?;
        // Python finds a frame's line by a scan of its function, so ask only once for each call site.
        let site = (code.as_ptr() as usize, frame.getattr(intern!(py, "f_lasti"))?.extract()?);
        if let Some(&(_, known)) = self.call_sites.get(&site) {
            return Ok(known);
        }
        let file = code.getattr("co_filename")?.str()?.to_string_lossy().into_owned();
        let line = frame.getattr("f_lineno")?.extract::<Option<u32>>()?.unwrap_or(1);
        let source = self.edit().add_source(Source { file, line, step: None });
        self.call_sites.insert(site, (code.unbind(), source));
        Ok(source)
    }
}

impl From<ir::Program> for Program {
    fn from(program: ir::Program) -> Self {
        Self { program: Arc::new(program), call_sites: FxHashMap::default(), compiled: None }
    }
}

fn run(
    this: &Bound<'_, Program>,
    compiler: impl FnOnce(&ir::Program, &Interrupt) -> Result<ir::Plan, CompileError> + Send + 'static,
) -> PyResult<Py<Plan>> {
    let program = Arc::clone(&this.try_borrow()?.program);
    let plan = interruptible(this.py(), move |interrupt| compiler(&program, interrupt))?;
    Py::new(this.py(), Plan::new(plan.map_err(usage)?))
}

#[pymethods]
impl Program {
    #[new]
    fn new(name: String, collective: &Collective) -> Self {
        ir::Program::new(name, collective.0.clone()).into()
    }

    /// The directory that its Plans name their source files from.
    #[getter]
    fn directory(&self) -> PathBuf {
        self.program.directory()
    }

    fn compile(
        this: &Bound<'_, Self>,
        target: &str,
        topology: Option<Py<Topology>>,
    ) -> PyResult<Py<Plan>> {
        let target: Target = target.parse().map_err(usage)?;
        let address = |topology: &Option<Py<Topology>>| topology.as_ref().map(Py::as_ptr);
        if let Some((known, on, plan)) = &this.try_borrow()?.compiled
            && (*known, address(on)) == (target, address(&topology))
        {
            return Ok(plan.clone_ref(this.py()));
        }
        let cluster = topology.as_ref().map(|topology| topology.get().0.clone());
        let plan = run(this, move |program, interrupt| {
            compile_for(program, target, cluster.as_ref(), interrupt)
        })?;
        this.try_borrow_mut()?.compiled = Some((target, topology, plan.clone_ref(this.py())));
        Ok(plan)
    }

    /// A Plan whose transfers are the operations as written, to lay a wrong result at the right line.
    fn compile_verbatim(this: &Bound<'_, Self>) -> PyResult<Py<Plan>> {
        run(this, |program, interrupt| compile_verbatim(program, Target::GENERIC, interrupt))
    }
}
