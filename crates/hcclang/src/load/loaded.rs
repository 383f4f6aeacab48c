//! The Plans of a source, and the way back from a fault to the source's lines.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hcclang_check::{Excerpt, Severity};
use hcclang_ir::{Accumulation, Bundle, BundleEntry, CollectiveKind, Fault, Program};
use hcclang_ir::{Scope, Source};
use hcclang_topology::Cluster;

use crate::context::Context;
use crate::diagnostic::Diagnostic;
use crate::engine::require_accumulation;
use crate::error::{Result, refuse};
use crate::plan::PlanHandle;
use crate::program::SharedProgram;
use crate::text::{distinct, listed};

/// What messages call a Plan that was given as text.
pub(super) const TEXT_NAME: &str = "<text>";

/// A Plan, and the calls that it is meant for.
#[derive(Debug, Clone)]
pub struct ScopedPlan {
    /// The Plan.
    pub plan: PlanHandle,
    /// Every call, unless the Plan is a Bundle's.
    pub scope: Scope,
}

impl From<PlanHandle> for ScopedPlan {
    fn from(plan: PlanHandle) -> Self {
        Self { plan, scope: Scope::default() }
    }
}

/// The text that Plans were read from.
#[derive(Debug, Clone)]
pub(super) struct SavedText {
    pub text: Arc<str>,
    /// Whether the Plans' steps name their lines in this text.
    pub has_own_lines: bool,
}

/// What a source gives: one Plan, two for a file that works both in and out of place, a Bundle's,
/// or none for a file with faults of structure.
#[derive(Debug, Clone, Default)]
pub struct LoadedSource {
    pub(crate) plans: Vec<ScopedPlan>,
    pub(crate) program: Option<SharedProgram>,
    /// The cluster that must be able to run the Plans.
    pub(crate) cluster: Option<Cluster>,
    pub(crate) path: Option<PathBuf>,
    /// The name of the Bundle, if it is one.
    pub(crate) bundle: Option<String>,
    /// About its file and its cluster.
    pub(crate) warnings: Vec<String>,
    /// About running an MSCCL file on its own runtimes.
    pub(super) runtime_warnings: Vec<String>,
    /// Why the importer made no Plan.
    pub(super) import_faults: Vec<Fault>,
    pub(super) text: Option<SavedText>,
}

impl LoadedSource {
    pub(crate) fn of_bundle(name: String, plans: Vec<ScopedPlan>) -> Self {
        Self { bundle: Some(name), plans, ..Self::default() }
    }

    /// A Bundle's Plans, or else the first Plan.
    pub fn entries(&self) -> &[ScopedPlan] {
        if self.bundle.is_some() { &self.plans } else { &self.plans[..self.plans.len().min(1)] }
    }

    /// The Program, unless it is symmetric or the source holds saved Plans.
    pub fn program(&self) -> Option<&Arc<Program>> {
        self.program.as_ref().and_then(SharedProgram::plain)
    }

    /// The same source with Plans that list every rank.
    pub(crate) fn unrolled(mut self, context: &Context) -> Result<Self> {
        for ScopedPlan { plan, .. } in
            self.plans.iter_mut().filter(|it| it.plan.symmetric().is_some())
        {
            // The proof is much cheaper now, and holds for the unrolled Plan too.
            drop(plan.prove(None, context)?);
            *plan = plan.unrolled(context)?;
        }
        Ok(self)
    }

    /// The cluster that it was loaded for.
    pub fn cluster(&self) -> Option<&Cluster> {
        self.cluster.as_ref()
    }

    /// The file that it came from.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// The Bundle's name, if it is a Bundle.
    pub fn bundle_name(&self) -> Option<&str> {
        self.bundle.as_deref()
    }

    /// Its entries as a Bundle.
    pub fn to_bundle(&self) -> Bundle {
        let entry =
            |it: &ScopedPlan| BundleEntry { plan: Arc::clone(&it.plan), scope: it.scope.clone() };
        let name = self.bundle.clone().unwrap_or_default();
        Bundle { name, entries: self.entries().iter().map(entry).collect() }
    }

    /// Refuses an accumulation that the target of one of its Plans cannot do.
    pub(crate) fn require_accumulation(&self, accumulation: Accumulation) -> Result<()> {
        let mut targets = self.plans.iter().map(|it| it.plan.running_target());
        targets.try_for_each(|target| require_accumulation(target, accumulation))
    }

    pub(crate) fn file_name(&self) -> String {
        self.path().map_or(TEXT_NAME.to_owned(), |path| path.display().to_string())
    }

    /// The same source with other Plans.
    #[must_use]
    pub fn with_plans(&self, plans: Vec<ScopedPlan>) -> Self {
        Self { plans, ..self.clone() }
    }

    /// The same source, to be judged on another cluster or on none.
    pub(crate) fn on_cluster(&self, cluster: Option<&Cluster>) -> Self {
        Self { cluster: cluster.cloned(), ..self.clone() }
    }

    /// With Plans that keep to the round sizes of their scopes when they run.
    #[must_use]
    pub fn in_rounds(mut self) -> Self {
        self.plans.iter_mut().for_each(|it| it.plan = it.plan.in_rounds(&it.scope));
        self
    }

    /// Of a Bundle, only the entries for one collective.
    pub fn for_collective(mut self, kind: CollectiveKind) -> Result<Self> {
        let Some(bundle) = &self.bundle else { return Ok(self) };
        if self.plans.iter().all(|it| it.plan.collective.kind() != kind) {
            let held = listed(distinct(self.plans.iter().map(|it| it.plan.collective.name())));
            let file = self.path().map_or(bundle.clone(), |path| path.display().to_string());
            let ranks = self.plans[0].plan.collective.ranks();
            refuse!("{file}: no Plan of the Bundle serves {kind} on {ranks} ranks; it has {held}");
        }
        self.plans.retain(|it| it.plan.collective.kind() == kind);
        Ok(self)
    }

    /// The path to show for a line that a Plan names, and its text if that can be trusted.
    pub(crate) fn excerpts(&self) -> impl Fn(&Source) -> Excerpt {
        let directory = self.program.as_ref().map(|program| program.written().directory());
        let lines = std::cell::LazyCell::new(|| {
            Vec::from_iter(self.text.iter().flat_map(|saved| saved.text.split('\n')))
        });
        move |Source { file, line, .. }| {
            if let (Some(program), Some(directory)) = (&self.program, &directory) {
                let is_path = program.opened_at.as_ref().is_some_and(|it| it.file == *file);
                let joined =
                    || hcclang_files::normalized(directory.join(file)).display().to_string();
                let path = if is_path { file.clone() } else { joined() };
                return Excerpt { line: (program.read_line)(&path, *line), path };
            }
            // A saved Plan names lines of other files, which may have changed or be someone else's.
            let own = self.path().unwrap_or(Path::new(TEXT_NAME));
            if own.file_name().is_none_or(|name| name != file.as_str()) {
                return Excerpt { path: file.clone(), line: None };
            }
            let text = line.checked_sub(1).and_then(|nth| lines.get(nth as usize));
            Excerpt { path: self.file_name(), line: text.map(|&text| text.to_owned()) }
        }
    }

    /// Faults with the text of their lines. One without a line is shown at the Program's first.
    pub(crate) fn diagnose(&self, faults: &[Fault], severity: Severity) -> Vec<Diagnostic> {
        let opened_at = self.program.as_ref().and_then(|program| program.opened_at.as_ref());
        let excerpts = std::cell::LazyCell::new(|| self.excerpts());
        let diagnose = |fault: &Fault| {
            let fault = match opened_at.filter(|_| fault.sources().next().is_none()) {
                Some(line) => fault.clone().label_first(line.clone(), "in this program"),
                None => fault.clone(),
            };
            Diagnostic::new(fault, severity, &*excerpts)
        };
        faults.iter().map(diagnose).collect()
    }
}
