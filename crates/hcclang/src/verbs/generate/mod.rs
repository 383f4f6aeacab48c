//! `generate`.

mod plans;
mod result;
mod template;

use std::path::{Path, PathBuf};

use hcclang_backends::{BACKENDS, Backend, File, FileKind, Frame, Request, STAMP, backend};
use hcclang_files::{lock_folders, normalized, real_path, require_writable_folder};
use hcclang_formats::{ManifestEntry, manifest_to_comments, manifest_to_json};
use hcclang_ir::{Scope, group_digits};

use plans::LegalPlan;
pub use result::{Generation, ShippedTime};

use crate::engine::require_accumulation;
use crate::error::{Result, refuse};
use crate::folder::{self, SealedFile, paths_in};
use crate::load::{LoadedSource, load_symmetric_uncompiled};
use crate::manifest;
use crate::options::Options;
use crate::report::OverallVerdict;
use crate::scope::{meant_for, shape, spec_of};
use crate::source::AlgorithmSource;
use crate::text::{as_warnings, distinct, listed};

const LONG_FILE_LINES: usize = 10_000;

/// Proves a source, and writes a C++ operator project to `options.output`, or an entrant's files
/// into the competition's template at `options.into`, or both.
///
/// The target is by default the template's, or the saved Plans', or else the AICPU. A Bundle may have
/// Plans for the AIV beside those of one other engine. The operator
/// serves every root that the source can be built for, unless the options name one, and calls in
/// place too, unless `in_place` is `Some(false)`. No edited file is overwritten without `force`.
pub fn generate(source: &AlgorithmSource, options: &Options) -> Result<Generation> {
    let (context, named) = (&options.context, named_backend(options)?);
    let (into, output) = (options.into.as_deref(), options.output.as_deref());
    let folders = Vec::from_iter(into.into_iter().chain(output));
    folders.iter().try_for_each(|folder| require_writable_folder(folder))?;
    if !options.sizes.is_empty() && options.topology.is_empty() {
        refuse!("--size needs --topology, the cluster to predict the time on");
    }
    let target = Some(named.unwrap_or(BACKENDS[0]).target());
    let for_loading = Options { target, ..options.without_call() };
    let loaded = load_symmetric_uncompiled(source, &for_loading)?;
    loaded.require_type(options.dtype)?;
    let backend = named.unwrap_or_else(|| plans::default_backend(&loaded));
    require_accumulation(backend.target(), options.accumulate)?;
    let plans = plans::legal_plans(source, &loaded, backend, named.is_none(), &for_loading)?;
    let predicted = plans::predict(&plans, options)?;
    let targets = distinct(plans.iter().map(|it| it.plan.target.name.to_owned())).join(",");
    let mut remarks = loaded.warnings.clone();
    remarks.extend(plans::cluster_remarks(&plans));

    // A plugin is offered only calls on its own cluster, so it is told the one that was given.
    let scope_of = |own: &Scope| match meant_for(loaded.cluster()).filter(|_| options.plugin) {
        Some(it) => {
            Scope { cluster: Some(shape(it)), down: it.links_down().to_vec(), ..own.clone() }
        }
        None => own.clone(),
    };
    let proved = plans.iter().map(|it| Ok((it.plan.proved_form(context)?, scope_of(&it.scope))));
    let proved = proved.collect::<Result<Vec<_>>>()?;
    let emit = |frame| {
        let (symbol, in_place) = (options.symbol.as_deref(), options.in_place != Some(false));
        let Options { accumulate, cann, .. } = *options;
        let request = Request { plans: &proved, symbol, in_place, accumulate, frame, cann };
        context.run("writing the operator", |it| hcclang_backends::generate(backend, &request, it))
    };
    let (mut files, mut projects) = (Vec::new(), Vec::new());
    if let Some(into) = into {
        let copied = template::require_copy(into, backend)?;
        let project = emit(Frame::Template)?;
        let comments = manifest_to_comments(&manifest_entries(&plans, &loaded, into));
        for file in &project.files {
            let ending = if file.path == manifest::HEADER { &comments } else { "" };
            let path = template::path_of(file, into, copied)?;
            files.push(SealedFile::new(path, &(file.text.clone() + ending)));
        }
        if let missing @ [_, ..] = &template::undeclared(into, &project.symbols)[..] {
            remarks.push(format!(
                "the template's include/hccl.h does not declare {}",
                listed(missing)
            ));
        }
        projects.push(project);
    }
    let template_files = files.len();
    let output =
        output.filter(|output| into.is_none_or(|into| real_path(into) != real_path(output)));
    if let Some(output) = output {
        let title = loaded.bundle_name().unwrap_or(&plans[0].plan.name);
        let project = emit(if options.plugin { Frame::Plugin { title } } else { Frame::Project })?;
        let sealed = |path: &str, text| SealedFile::new(normalized(output.join(path)), text);
        files.extend(project.files.iter().map(|File { path, text, kind }| SealedFile {
            is_executable: *kind == FileKind::Script,
            ..sealed(path, text)
        }));
        let entries = manifest_entries(&plans, &loaded, output);
        let text = manifest_to_json(STAMP, &targets, &entries);
        files.push(SealedFile::new(normalized(output.join(manifest::FILE)), &text));
        projects.push(project);
    }

    let paths = Vec::from_iter(files.iter().map(|file| file.path.as_path()));
    options.require_not_inputs(&paths, loaded.path())?;
    let _task = context.task("writing the project");
    let locks = lock_folders(&folders, context.interrupt())?;
    context.write(|| {
        folder::write(&files, options.force)?;
        folder::remove_stale(output.map(project_files).unwrap_or_default(), &files)
    })?;
    drop(locks);

    remarks.extend(files.iter().filter_map(long_file_remark));
    let project = projects.pop().expect("there is an output or a template");
    remarks.extend(project.warnings);
    let unproved = distinct(proved.iter().filter_map(|(it, _)| it.report().unproved.clone()));
    Ok(Generation {
        verdict: OverallVerdict::without_faults(&unproved),
        unproved,
        target: targets,
        symbols: project.symbols,
        plans: project.plans,
        compiled_anew: distinct(
            plans.iter().filter(|it| it.is_recompiled).map(|it| it.plan.name.clone()),
        ),
        predicted,
        files: files.into_iter().map(|file| file.path).collect(),
        warnings: as_warnings(&remarks),
        template_files,
    })
}

/// The back end that the target or the template names. Refuses options that contradict each other.
fn named_backend(options: &Options) -> Result<Option<&'static dyn Backend>> {
    let Options { target, output, into, plugin, in_place, .. } = options;
    if let Some(target) = target.filter(|target| backend(target.engine).is_none()) {
        let [others @ .., last] = BACKENDS.map(|backend| backend.target().name);
        refuse!(
            "cannot generate an operator for target '{target}'; use {} or {last}",
            others.join(", ")
        );
    }
    if *plugin && (output.is_none() || into.is_some() || *in_place == Some(false)) {
        refuse!("--plugin needs -o DIR, and takes neither --into nor --out-of-place");
    }
    match (target, output, into) {
        (_, None, None) => refuse!("give -o DIR for a whole project, or --into TEMPLATE"),
        (Some(target), ..) => Ok(backend(target.engine)),
        (None, _, into) => into.as_deref().map(template::backend_of).transpose(),
    }
}

/// The cluster that was given stands for all that a Bundle's entries name.
fn manifest_entries(
    plans: &[LegalPlan],
    loaded: &LoadedSource,
    project: &Path,
) -> Vec<ManifestEntry> {
    let entry = |LegalPlan { plan, scope, .. }: &LegalPlan| {
        let spec =
            loaded.cluster().map(|it| it.spec().clone()).or_else(|| spec_of(scope, loaded.path()));
        manifest::entry_for(&plan.collective, spec.as_ref(), project)
    };
    plans.iter().map(entry).collect()
}

/// The files in a folder that a project of any kind might have written.
fn project_files(project: &Path) -> Vec<PathBuf> {
    let files_of = |path: PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("op_") || ["include", "selector", "shim", "test"].contains(&&*name) {
            return paths_in(&path);
        }
        let is_script = path.extension().is_some_and(|suffix| suffix == "sh" || suffix == "cmake");
        Vec::from_iter(is_script.then_some(path))
    };
    paths_in(project).into_iter().flat_map(files_of).collect()
}

fn long_file_remark(SealedFile { path, text, .. }: &SealedFile) -> Option<String> {
    let lines = path.extension().filter(|&suffix| suffix == "cc").map(|_| text.lines().count());
    Some(format!(
        "{} has {} lines, nearly all of them tables; fewer clusters or sizes, or `tune \
         --no-synthesis`, make it shorter",
        path.display(),
        group_digits(lines.filter(|&lines| lines > LONG_FILE_LINES)? as u64),
    ))
}
