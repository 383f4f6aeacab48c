//! Finds the Program or the Plans that a source stands for.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hcclang_algorithms::BuildRequest;
use hcclang_files::{exists, normalized, read_text};
use hcclang_formats::{MAX_FILE_BYTES, ReadError, SymmetricBundle};
use hcclang_ir::{
    BundleEntry, BundleQuery, Collective, CollectiveKind, DataType, ExpansionMode, SymmetricPlan,
    Target, matching_entries, with_down,
};
use hcclang_topology::Cluster;

use super::library;
use super::loaded::{LoadedSource, SavedText, ScopedPlan, TEXT_NAME};
use crate::engine::{keeps_symmetry, require_engine};
use crate::error::{Error, Result, refuse};
use crate::options::Options;
use crate::plan::PlanHandle;
use crate::program::SharedProgram;
use crate::scope::{place, shape};
use crate::source::{AlgorithmSource, BuildArguments};
use crate::text::{counted, distinct, listed, quoted};

/// Loads a source, and compiles it if it is a Program. Its Plans list every rank.
///
/// The source must agree with the options' ranks, root and placement. Of a Bundle, they pick the
/// entries. A saved Plan is held to the limits of the options' target.
pub fn load(source: &AlgorithmSource, options: &Options) -> Result<LoadedSource> {
    load_symmetric(source, options)?.unrolled(&options.context)
}

/// Like [`load`], for a verb that also takes [symmetric](PlanHandle::symmetric) Plans.
pub fn load_symmetric(source: &AlgorithmSource, options: &Options) -> Result<LoadedSource> {
    load_symmetric_uncompiled(source, options)?.retarget(options).compile(options)
}

/// The first half of [`load`]. A Program has no Plan yet, and saved Plans keep their own targets.
pub fn load_uncompiled(source: &AlgorithmSource, options: &Options) -> Result<LoadedSource> {
    load_as(Form::Plain, source, options)?.unrolled(&options.context)
}

/// The first half of [`load_symmetric`].
pub fn load_symmetric_uncompiled(
    source: &AlgorithmSource,
    options: &Options,
) -> Result<LoadedSource> {
    let keeps = options.target.is_none_or(|target| keeps_symmetry(target.engine));
    load_as(if keeps { Form::Symmetric } else { Form::Plain }, source, options)
}

/// Whether a Program may stay symmetric.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    Plain,
    Symmetric,
}

fn load_as(form: Form, source: &AlgorithmSource, options: &Options) -> Result<LoadedSource> {
    let cluster = options.cluster()?;
    require_engine(cluster, options.target)?;
    let (root, in_place) = (options.root, options.in_place);
    let ranks = cluster.map(|cluster| cluster.ranks()).or(options.ranks);
    let wanted = BuildArguments { ranks, root, in_place, topology: cluster.cloned() };
    let mut loaded = LoadedSource { cluster: cluster.cloned(), ..LoadedSource::default() };
    match source {
        AlgorithmSource::Program(program) => loaded.program = Some(program.clone()),
        AlgorithmSource::Builder(builder) => {
            loaded.program = Some((builder.build)(wanted.clone())?);
            loaded.path.clone_from(&builder.file);
        }
        AlgorithmSource::Library(name) => {
            let Some(ranks) = ranks else {
                refuse!("{name} needs --ranks N or --topology TOPOLOGY")
            };
            source.catalog_entry()?.map(|entry| options.require_rooted(entry.kind)).transpose()?;
            let request = BuildRequest {
                ranks,
                root: root.unwrap_or(0),
                in_place: in_place.unwrap_or(false),
                topology: cluster.map(|cluster| &**cluster),
                bytes: options.sizes.first().copied(),
                dtype: options.dtype,
                op: options.op,
                mode: options.target.and_then(|target| ExpansionMode::of(target.engine)),
            };
            loaded.program = Some(library::program(name, &request, form, options)?);
        }
        AlgorithmSource::Collective(name) => {
            loaded.read(Some(name.as_ref()), None, &wanted, options)?;
        }
        AlgorithmSource::File(path) => loaded.read(Some(path), None, &wanted, options)?,
        AlgorithmSource::Text(text) => loaded.read(None, Some(text), &wanted, options)?,
    }
    loaded.warnings.extend(cluster.iter().flat_map(|cluster| cluster.warnings()).cloned());
    if let Some(cluster) = cluster {
        loaded.warn_of_other_cluster(cluster);
    }
    if let Some(program) = loaded.program.as_ref().map(SharedProgram::written) {
        let is_users = !matches!(source, AlgorithmSource::Library(_));
        require_match(program.name(), program.collective(), &wanted, loaded.path(), is_users)?;
    } else if loaded.bundle.is_none() {
        for ScopedPlan { plan, .. } in &loaded.plans {
            require_match(&plan.name, &plan.collective, &wanted, loaded.path(), false)?;
        }
    }
    loaded.require_type(options.dtype)?;
    if let (Form::Plain, Some(program)) = (form, &mut loaded.program) {
        *program = program.unrolled(options.target, &options.context)?;
    }
    Ok(loaded)
}

/// Refuses an algorithm that is not what the options say.
fn require_match(
    name: &str,
    collective: &Collective,
    wanted: &BuildArguments,
    path: Option<&Path>,
    is_users_program: bool,
) -> Result<()> {
    let file = path.map(|path| format!("{}: ", path.display())).unwrap_or_default();
    let found = || format!("{file}{} is {collective}", quoted(name));
    let (key, value, advice) = match *wanted {
        BuildArguments { ranks: Some(ranks), .. } if ranks != collective.ranks() => {
            if let Some(cluster) = &wanted.topology {
                refuse!("{}, but {} has {}", found(), cluster.name(), counted(ranks, "rank"));
            }
            ("ranks", ranks.to_string(), "leave that out")
        }
        BuildArguments { root: Some(root), .. } if Some(root) != collective.root() => {
            ("root", root.to_string(), "leave that out")
        }
        BuildArguments { in_place: Some(true), .. } if !collective.in_place() => {
            ("in_place", "True".to_owned(), "leave that out")
        }
        BuildArguments { in_place: Some(false), .. } if collective.in_place() => {
            ("in_place", "False".to_owned(), "add --in-place")
        }
        _ => return Ok(()),
    };
    let hint = format!("; {advice}, or give build() a parameter `{key}`");
    let hint = if is_users_program { &hint } else { "" };
    Err(Error::Mismatch(format!("{}, but {key}={value}{hint}", found())))
}

/// The text of a file that should hold Plans.
fn text_of(given: &Path) -> Result<(PathBuf, Arc<str>)> {
    let path = normalized(given);
    let (name, shown) = (given.to_string_lossy(), path.display());
    if let (Ok(kind), false) = (name.parse::<CollectiveKind>(), exists(&path)) {
        refuse!("{name} is a collective; pick one of `hcclang list {kind}`");
    }
    if path.is_dir() {
        refuse!(
            "{shown}: not a regular file; `hcclang emulate {shown}` proves and times an operator's \
             project, and its -o FILE saves a Plan for the other verbs"
        );
    }
    if path.extension().is_some_and(|suffix| suffix.eq_ignore_ascii_case("py")) {
        refuse!(
            "{shown}: only the Python package runs a Python file; `hcclang compile` saves its Plan"
        );
    }
    let text = read_text(&path, MAX_FILE_BYTES)?;
    Ok((path, text.into()))
}

impl LoadedSource {
    /// Takes the Plans of a file, or else of a text.
    fn read(
        &mut self,
        path: Option<&Path>,
        text: Option<&Arc<str>>,
        wanted: &BuildArguments,
        options: &Options,
    ) -> Result<()> {
        let context = &options.context;
        let name = path.map_or(TEXT_NAME.to_owned(), |it| normalized(it).display().to_string());
        let _task = context.task(format_args!("reading {name}"));
        let (path, of_file) = path.map(text_of).transpose()?.unzip();
        let text = of_file.or(text.cloned()).unwrap_or_default();
        self.path = path;
        let bundle = hcclang_formats::read_symmetric_bundle(&name, &text, context.interrupt());
        if let Some((bundle, warnings)) = bundle.map_err(|error| context.failure(error))? {
            self.warnings = warnings;
            return self.take_entries(bundle, wanted);
        }
        match hcclang_formats::read_symmetric(
            &name,
            &text,
            wanted.root.unwrap_or(0),
            context.interrupt(),
        ) {
            Ok(mut file) => {
                let is_wanted =
                    |it: &SymmetricPlan| Some(it.base.collective.in_place()) == wanted.in_place;
                if file.plans.iter().any(is_wanted) {
                    file.plans.retain(is_wanted);
                }
                self.plans = file.plans.into_iter().map(|it| PlanHandle::from(it).into()).collect();
                (self.warnings, self.runtime_warnings) = (file.warnings, file.runtime_warnings);
                self.text = Some(SavedText { text, has_own_lines: file.has_own_lines });
            }
            Err(ReadError::Malformed(faults)) => {
                self.import_faults = faults;
                self.text = Some(SavedText { text, has_own_lines: true });
            }
            Err(error) => return Err(context.failure(error)),
        }
        Ok(())
    }

    /// Takes the entries of a Bundle that suit the options.
    fn take_entries(&mut self, saved: SymmetricBundle, wanted: &BuildArguments) -> Result<()> {
        const LISTED: usize = 12;
        let SymmetricBundle { bundle, symmetric } = saved;
        let &BuildArguments { ranks, root, in_place, ref topology } = wanted;
        let shape = topology.as_ref().map(|cluster| shape(cluster));
        let down = topology.as_ref().map_or(&[][..], |cluster| cluster.links_down());
        let cluster = shape.as_ref();
        let query = BundleQuery { ranks, root, in_place, cluster, down, ..BundleQuery::default() };
        let entry = |nth: usize| {
            let BundleEntry { plan, scope } = bundle.entries[nth].clone();
            ScopedPlan {
                plan: symmetric[nth].clone().map_or_else(|| plan.into(), Into::into),
                scope,
            }
        };
        self.plans = matching_entries(&bundle.entries, &query).into_iter().map(entry).collect();
        if self.plans.is_empty() {
            let asked = [
                ranks.map(|ranks| format!("ranks={ranks}")),
                root.map(|root| format!("root={root}")),
                in_place.map(|it| format!("in_place={}", if it { "True" } else { "False" })),
                topology.as_ref().map(|cluster| format!("topology {}", cluster.name())),
            ];
            let held =
                bundle.entries.iter().map(|it| format!("{}; {}", it.plan.collective, it.scope));
            let mut held = distinct(held);
            if held.len() > LISTED {
                held.splice(LISTED.., ["...".to_owned()]);
            }
            let (file, asked) = (self.file_name(), listed(asked.into_iter().flatten()));
            refuse!(
                "{file}: no Plan of the Bundle serves {asked}; it has:\n  {}",
                held.join("\n  ")
            );
        }
        self.bundle = Some(bundle.name);
        Ok(())
    }

    /// Refuses a type that none of its collectives takes.
    pub(crate) fn require_type(&self, dtype: DataType) -> Result<()> {
        let planned = self.plans.iter().map(|it| &it.plan.collective);
        let all = self.program.iter().map(|it| it.written().collective()).chain(planned);
        Ok(all.map(|it| it.check_type(dtype)).reduce(|a, b| a.or(b)).unwrap_or(Ok(()))?)
    }

    fn warn_of_other_cluster(&mut self, cluster: &Cluster) {
        let mut scopes = self.plans.iter().map(|it| &it.scope).filter(|it| it.cluster.is_some());
        if let Some(other) = scopes.find(|it| !it.is_for(&shape(cluster), cluster.links_down())) {
            let made_for = with_down(other.cluster.as_ref().map_or("", |it| &it.name), &other.down);
            let (file, place) = (self.file_name(), place(cluster));
            self.warnings.push(format!("{file} was made for {made_for}, and not for {place}"));
        }
    }

    /// Holds saved Plans to the limits of the options' target.
    pub(crate) fn retarget(mut self, options: &Options) -> Self {
        self.plans.iter_mut().for_each(|it| it.plan = it.plan.for_target(options.target));
        self
    }

    /// Compiles the Program, if there is one, for the options' target.
    pub fn compile(mut self, options: &Options) -> Result<Self> {
        if let Some(program) = &self.program {
            let target = options.target.unwrap_or(Target::GENERIC);
            let plan = program.compile(target, self.cluster.as_ref(), &options.context)?;
            self.plans = vec![plan.into()];
        }
        Ok(self)
    }
}
