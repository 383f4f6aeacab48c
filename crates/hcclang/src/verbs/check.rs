//! `check` and `compile`.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use hcclang_backends::STAMP;
use hcclang_ir::{Plan, Target};

use crate::context::Context;
use crate::error::{Result, refuse};
use crate::folder::{self, SealedFile};
use crate::invariance::Invariance;
use crate::load::{LoadedSource, load_symmetric, load_symmetric_uncompiled};
use crate::options::{Options, writable};
use crate::plan::PlanHandle;
use crate::report::Report;
use crate::source::AlgorithmSource;
use crate::text::quoted;

/// Proves a source. A fault is a verdict in the report, and no error.
pub fn check(source: &AlgorithmSource, options: &Options) -> Result<Report> {
    let loaded = load_symmetric(source, options)?;
    let mut report = loaded.prove(&options.context)?;
    if loaded.needs_barrier(&options.context)? {
        report.text +=
            "\n  it is right for a caller with a barrier between calls, and `predict` times it";
    }
    if loaded.bundle.is_some() && report.faults.is_empty() {
        let invariance = Invariance::of(&loaded.plans, &options.context)?;
        report.batch_invariant = invariance.holds();
        report.text.extend(invariance.proof_line().map(|line| format!("\n  {line}")));
    }
    Ok(report)
}

/// Proves a source, and writes its Plan to `options.output`, a `.xml` or `.json` file. A Plan that
/// is unproved is written too. For a source with a fault, the file is left alone.
pub fn compile(source: &AlgorithmSource, options: &Options) -> Result<Report> {
    let Some(output) = PlanFile::of(options)? else { refuse!("give an output file for the Plan") };
    let loaded = match &options.dump_passes {
        Some(folder) if folder.as_os_str().is_empty() || folder == output.path => {
            refuse!("--dump-passes needs a folder's name, which is neither empty nor the output's")
        }
        Some(folder) => compile_and_dump(source, options, folder)?,
        None => load_symmetric(source, options)?,
    };
    options.require_not_inputs(&[output.path], loaded.path())?;
    let plan = loaded.only_plan(&options.context)?;
    loaded.require_no_fault(&options.context)?;
    output.save(plan, &options.context)?;
    loaded.prove(&options.context)
}

/// Writes the compiler's state after each pass, whatever the proof will say of the result.
fn compile_and_dump(
    source: &AlgorithmSource,
    options: &Options,
    folder: &Path,
) -> Result<LoadedSource> {
    hcclang_files::require_writable_folder(folder)?;
    let loaded = load_symmetric_uncompiled(source, options)?;
    let Some(program) = &loaded.program else {
        refuse!("{} holds Plans, so no pass runs; leave out --dump-passes", loaded.file_name())
    };
    let dumps = Mutex::new(Vec::new());
    let dump = |pass: &str, text: &str| {
        let mut dumps = dumps.lock().unwrap_or_else(PoisonError::into_inner);
        let path = hcclang_files::normalized(folder.join(format!("{:02}-{pass}.txt", dumps.len())));
        dumps.push(SealedFile::new(path, &format!("# {STAMP}\n{text}")));
    };
    let target = options.target.unwrap_or(Target::GENERIC);
    let topology = loaded.cluster().map(|cluster| &**cluster);
    let how = hcclang_compile::CompileOptions { target, topology, dump: Some(&dump) };
    let plan = program.compile_with(&how, &options.context)?;
    let dumps = dumps.into_inner().unwrap_or_else(PoisonError::into_inner);
    options.require_not_inputs(&Vec::from_iter(dumps.iter().map(|it| &*it.path)), loaded.path())?;
    options.context.write(|| folder::write(&dumps, options.force))?;
    let mut earlier = folder::paths_in(folder);
    earlier.retain(|path| {
        path.extension().is_some_and(|suffix| suffix == "txt")
            && path.file_name().is_some_and(|name| name.as_encoded_bytes()[0].is_ascii_digit())
    });
    folder::remove_stale(earlier, &dumps)?;
    Ok(loaded.with_plans(vec![plan.into()]))
}

impl LoadedSource {
    /// The Plan that a Plan file would hold.
    pub fn only_plan(&self, context: &Context) -> Result<&PlanHandle> {
        match self.entries() {
            [] => Err(self.prove(context)?.into()),
            [only] => Ok(&only.plan),
            several => refuse!(
                "Bundle {} has {} Plans for this call, and a Plan file holds one",
                quoted(self.bundle_name().unwrap_or_default()),
                several.len()
            ),
        }
    }
}

/// A syntax of the Plan file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum PlanFormat {
    /// `.xml`.
    Xml,
    /// `.json`.
    Json,
}

impl PlanFormat {
    /// The Plan as text, rank by rank.
    pub fn text_of(self, plan: &Plan, context: &Context) -> Result<String> {
        Ok(match self {
            Self::Xml => hcclang_formats::to_xml(plan, context.interrupt())?,
            Self::Json => hcclang_formats::to_json(plan, context.interrupt())?,
        })
    }

    /// The same for a Plan that may be symmetric.
    pub fn text_of_handle(self, plan: &PlanHandle, context: &Context) -> Result<String> {
        let Some(symmetric) = plan.symmetric() else { return self.text_of(plan, context) };
        Ok(match self {
            Self::Xml => hcclang_formats::symmetric_to_xml(symmetric, context.interrupt())?,
            Self::Json => hcclang_formats::symmetric_to_json(symmetric, context.interrupt())?,
        })
    }
}

/// Where a Plan is to be saved.
pub(crate) struct PlanFile<'a> {
    pub path: &'a Path,
    format: PlanFormat,
}

impl<'a> PlanFile<'a> {
    /// The options' output, if there is one. Refuses, before long work, one that cannot be written.
    pub fn of(options: &'a Options) -> Result<Option<Self>> {
        let Some(path) = &options.output else { return Ok(None) };
        let format = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("xml") => PlanFormat::Xml,
            Some("json") => PlanFormat::Json,
            _ => refuse!(
                "{}: the name must end in .xml or .json, which picks the format",
                path.display()
            ),
        };
        writable([&options.output])?;
        Ok(Some(Self { path, format }))
    }

    pub fn save(&self, plan: &PlanHandle, context: &Context) -> Result<()> {
        let _task = context.task(format_args!("writing {}", self.path.display()));
        let text = self.format.text_of_handle(plan, context)?;
        context.write(|| hcclang_files::write_text(self.path, &text))
    }
}
