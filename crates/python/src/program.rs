//! A Program that is being traced.

use std::sync::Arc;

use hcclang::SharedProgram;
use hcclang_ir::{self as ir, Source, SourceId, SymmetricBuilder};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;
use rustc_hash::FxHashMap;

use crate::collective::Collective;
use crate::error::usage;
use crate::memory::guarded;
use crate::worker::interruptible;

/// What an `HCCLANG` context has recorded.
#[pyclass(module = "hcclang._core")]
pub struct Program {
    program: Arc<ir::Program>,
    /// From the first `each_rank()` on, this has the Program.
    symmetric: Option<SymmetricBuilder>,
    is_in_each_rank: bool,
    opened_at: Source,
    /// By code object and instruction. Holding the code object keeps its address from being reused.
    call_sites: FxHashMap<(usize, i32), (Py<PyAny>, SourceId)>,
    /// What verbs were given, with its Plan, until the Program changes.
    shared: Option<SharedProgram>,
}

/// Python also knows the lines of a notebook's cells, and the encoding of each file.
fn read_line(path: &str, line: u32) -> Option<String> {
    let read = |py: Python<'_>| {
        let lines = py.import("linecache")?;
        lines.call_method1("checkcache", (path,))?;
        lines.call_method1("getline", (path, line))?.extract::<String>()
    };
    Python::try_attach(read)?.ok().filter(|text| !text.is_empty())
}

impl Program {
    pub fn read(&self) -> &ir::Program {
        self.symmetric.as_ref().map_or(&self.program, SymmetricBuilder::program)
    }

    pub fn edit(&mut self) -> &mut ir::Program {
        self.shared = None;
        match &mut self.symmetric {
            Some(builder) => builder.program_mut(),
            None => Arc::make_mut(&mut self.program),
        }
    }

    /// The Program, for a call that adds the operations of fixed ranks.
    pub fn edit_plain(&mut self, call: &str) -> PyResult<&mut ir::Program> {
        if self.symmetric.is_some() {
            return Err(usage(format!(
                "this {call} is for fixed ranks, in a program that is written for each rank at \
                 once; write chunkCopy and chunkCopyReduce on the rank that each_rank() gives"
            )));
        }
        Ok(self.edit())
    }

    /// What records the operations of every rank.
    pub fn builder(&mut self) -> PyResult<&mut SymmetricBuilder> {
        self.shared = None;
        let foreign = || usage("this rank is from another program's each_rank()");
        self.symmetric.as_mut().ok_or_else(foreign)
    }

    /// The rank's position on each level. Levels of one member alone leave the Program plain.
    pub fn enter_each_rank(&mut self, sizes: &[u32]) -> PyResult<Vec<ir::RankIndex>> {
        let all = [self.read().collective().ranks()];
        let sizes = if sizes.is_empty() { &all } else { sizes };
        if self.is_in_each_rank {
            return Err(usage(
                "each_rank() does not nest; reach the peers by a loop over distances, as in \
                 (rank + distance) % ranks",
            ));
        } else if self.symmetric.is_none() && sizes.iter().any(|&size| size > 1) {
            let builder = SymmetricBuilder::new(self.edit().clone(), sizes);
            self.symmetric = Some(builder.map_err(usage)?);
        }
        let positions = match &self.symmetric {
            None => vec![0.into(); sizes.len()],
            Some(builder) if builder.sizes() == sizes => builder.positions(),
            Some(builder) => {
                let known = builder.sizes();
                return Err(usage(format!(
                    "every each_rank() of a program needs the same sizes: {known:?}, not {sizes:?}"
                )));
            }
        };
        self.is_in_each_rank = true;
        Ok(positions)
    }

    pub fn leave_each_rank(&mut self) {
        self.is_in_each_rank = false;
    }

    /// The Program as it is now, for a verb.
    pub fn share(&mut self) -> PyResult<SharedProgram> {
        let opened_at = Some(self.opened_at.clone());
        let shared = match (self.shared.take(), &self.symmetric) {
            (Some(known), _) => known,
            (None, None) => SharedProgram::new(Arc::clone(&self.program), opened_at, read_line),
            (None, Some(builder)) => {
                let program = guarded(|| builder.build())?.map_err(usage)?;
                SharedProgram::symmetric(Arc::new(program), opened_at, read_line)
            }
        };
        Ok(self.shared.insert(shared).clone())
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

#[pymethods]
impl Program {
    /// `file` and `line` say where the context was opened.
    #[new]
    fn new(name: String, collective: &Collective, file: &Bound<'_, PyString>, line: u32) -> Self {
        Self {
            program: Arc::new(ir::Program::new(name, collective.0.clone())),
            symmetric: None,
            is_in_each_rank: false,
            opened_at: Source { file: file.to_string_lossy().into_owned(), line, step: None },
            call_sites: FxHashMap::default(),
            shared: None,
        }
    }
}
