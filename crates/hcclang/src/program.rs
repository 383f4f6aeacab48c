//! A finished Program, with its latest Plan.

use std::sync::{Arc, Mutex, PoisonError};

use hcclang_compile::{self as compile, CompileError, CompileOptions};
use hcclang_ir::{Program, Source, SymmetricProgram, Target};
use hcclang_topology::Cluster;

use crate::context::Context;
use crate::error::Result;
use crate::memory::require_operations;
use crate::plan::PlanHandle;
use crate::text::quoted;

/// Reads a line of a source file, given the file's path and the line's number from 1.
pub type LineReader = fn(&str, u32) -> Option<String>;

/// A Program that verbs share. Verbs that follow each other with one target and cluster compile it,
/// and prove its Plan, only once.
#[derive(Debug, Clone)]
pub struct SharedProgram {
    form: ProgramForm,
    /// Where a fault that has no line of its own is shown.
    pub(crate) opened_at: Option<Source>,
    pub(crate) read_line: LineReader,
    latest: Arc<Mutex<Option<Compiled>>>,
}

#[derive(Debug, Clone)]
enum ProgramForm {
    Plain(Arc<Program>),
    Symmetric(Arc<SymmetricProgram>),
}

#[derive(Debug)]
struct Compiled {
    target: Target,
    cluster: Option<Cluster>,
    plan: PlanHandle,
}

fn line_of_file(path: &str, line: u32) -> Option<String> {
    let text = hcclang_files::read_text(path.as_ref(), hcclang_formats::MAX_FILE_BYTES).ok()?;
    text.lines().nth(line.checked_sub(1)? as usize).map(str::to_owned)
}

impl From<Program> for SharedProgram {
    fn from(program: Program) -> Self {
        Self::new(Arc::new(program), None, line_of_file)
    }
}

impl From<SymmetricProgram> for SharedProgram {
    fn from(program: SymmetricProgram) -> Self {
        Self::symmetric(Arc::new(program), None, line_of_file)
    }
}

impl SharedProgram {
    /// For a front end in another language, which knows where a Program was opened, and how to find
    /// the text of its lines.
    pub fn new(program: Arc<Program>, opened_at: Option<Source>, read_line: LineReader) -> Self {
        Self { form: ProgramForm::Plain(program), opened_at, read_line, latest: Arc::default() }
    }

    /// The same for a Program in which each operation stands for all its images.
    pub fn symmetric(
        program: Arc<SymmetricProgram>,
        opened_at: Option<Source>,
        read_line: LineReader,
    ) -> Self {
        Self { form: ProgramForm::Symmetric(program), opened_at, read_line, latest: Arc::default() }
    }

    /// One of the library's, or one that was lifted from a Plan. Its lines have no text to show.
    pub(crate) fn without_lines(program: Arc<Program>) -> Self {
        Self::new(program, None, |_, _| None)
    }

    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        std::ptr::eq(self.written(), other.written())
    }

    /// Whether another build of the same source compiles to the same Plan.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        match (&self.form, &other.form) {
            (ProgramForm::Plain(one), ProgramForm::Plain(other)) => one.is_same_as(other),
            (ProgramForm::Symmetric(one), ProgramForm::Symmetric(other)) => {
                (&one.symmetry, &one.slices) == (&other.symmetry, &other.slices)
                    && one.base.is_same_as(&other.base)
            }
            _ => false,
        }
    }

    /// The operations that are written down, which may stand for their images too.
    pub(crate) fn written(&self) -> &Program {
        match &self.form {
            ProgramForm::Plain(program) => program,
            ProgramForm::Symmetric(program) => &program.base,
        }
    }

    /// The Program, unless it is symmetric.
    pub(crate) fn plain(&self) -> Option<&Arc<Program>> {
        match &self.form {
            ProgramForm::Plain(program) => Some(program),
            ProgramForm::Symmetric(_) => None,
        }
    }

    /// The Program with every rank's operations, if it can be compiled in the memory that is left.
    pub(crate) fn unrolled(&self, target: Option<Target>, context: &Context) -> Result<Self> {
        let ProgramForm::Symmetric(program) = &self.form else { return Ok(self.clone()) };
        let (name, ranks) = (quoted(program.base.name()), program.symmetry.ranks());
        let what = format!("unrolling {name} for all {ranks} ranks");
        require_operations(what, program.unrolled_operations(), target)?;
        let plain = context.run("unrolling", |interrupt| program.unroll(interrupt))?;
        Ok(Self::new(Arc::new(plain), self.opened_at.clone(), self.read_line))
    }

    /// The Plan whose transfers are the operations as they are written.
    pub(crate) fn compile_verbatim(&self, context: &Context) -> Result<PlanHandle> {
        context.run("proving", |interrupt| match &self.form {
            ProgramForm::Plain(it) => {
                compile::compile_verbatim(it, Target::GENERIC, interrupt).map(PlanHandle::from)
            }
            ProgramForm::Symmetric(it) => {
                compile::compile_symmetric_verbatim(it, Target::GENERIC, interrupt)
                    .map(PlanHandle::from)
            }
        })
    }

    /// A symmetric Program is unrolled if the target or the cluster cannot keep its symmetry.
    pub(crate) fn compile_with(
        &self,
        how: &CompileOptions,
        context: &Context,
    ) -> Result<PlanHandle> {
        let plan = context.run("compiling", |interrupt| match &self.form {
            ProgramForm::Plain(it) => {
                compile::compile_with(it, how, interrupt).map(|it| Some(it.into()))
            }
            ProgramForm::Symmetric(it) => match compile::compile_symmetric(it, how, interrupt) {
                Err(CompileError::NeedsUnrolling(_)) => Ok(None),
                plan => plan.map(|it| Some(it.into())),
            },
        })?;
        plan.map_or_else(
            || self.unrolled(Some(how.target), context)?.compile_with(how, context),
            Ok,
        )
    }

    pub(crate) fn compile(
        &self,
        target: Target,
        cluster: Option<&Cluster>,
        context: &Context,
    ) -> Result<PlanHandle> {
        let latest = || self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let is_same = |known: &&Compiled| match (&known.cluster, cluster) {
            (Some(own), Some(cluster)) => known.target == target && own.is_clone_of(cluster),
            (own, _) => known.target == target && own.is_none() && cluster.is_none(),
        };
        if let Some(known) = latest().as_ref().filter(is_same) {
            return Ok(known.plan.clone());
        }
        let topology = cluster.map(|cluster| &**cluster);
        let plan = self.compile_with(&CompileOptions { target, topology, dump: None }, context)?;
        *latest() = Some(Compiled { target, cluster: cluster.cloned(), plan: plan.clone() });
        Ok(plan)
    }
}
