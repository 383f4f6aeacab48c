//! `predict`.

mod comparison;
mod hccl;
mod sources;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use hcclang_ir::{CallSizes, Collective, Origin, Scope, Target, Verdict, show_size};
use hcclang_simulate::PredictedRun;
use hcclang_topology::Cluster;

pub use comparison::Comparison;

use crate::baseline::{Baseline, HcclBasis, float8_remark};
use crate::call::{call_at, only_call};
use crate::engine::{RECORDING, choose_target, require_engine};
use crate::error::{Error, Result, refuse};
use crate::load::{LoadedSource, ScopedPlan, load_symmetric_uncompiled};
use crate::options::{Options, writable};
use crate::pictures::{TIMELINE_TRANSFERS, TimedRun, on_all_groups, write_pictures};
use crate::plan::PlanHandle;
use crate::prediction::Prediction;
use crate::report::OverallVerdict;
use crate::source::AlgorithmSource;
use crate::text::{as_warnings, distinct};

/// Proves each source, and predicts its time on a cluster at each size.
///
/// A collective's name stands for all of the library's algorithms that apply. A V variant may take
/// `counts` instead of sizes, and a recorded Plan has a size of its own. `ranks` alone stands for a
/// full mesh of 950s. Without a target, saved Plans keep their own. The other sources take the one
/// that those share, or else the AICPU on an Ascend cluster. With [`Options::hccl`], HCCL itself is
/// timed beside them. With [`Options::product`], each result also gets its best tiling.
pub fn predict(sources: &[AlgorithmSource], options: &Options) -> Result<Comparison> {
    if let Some(product) = &options.product {
        return super::overlap::predict_overlapped(sources, product, options);
    }
    time_sources(sources, options, None, |mut runs, mut sources| {
        runs.add_hccl_beside(&mut sources, options)?;
        runs.into_comparison(&sources, options)
    })
}

/// A call in the form in which [`predict`] times it.
pub(crate) struct TimedCall {
    pub figures: Prediction,
    pub plan: PlanHandle,
    pub sizes: CallSizes,
}

/// The calls of one source at the options' sizes, whose Plans may be symmetric. `remarks` gets what
/// the user should know.
pub(crate) fn timed_calls(
    source: &AlgorithmSource,
    remarks: &mut Vec<String>,
    options: &Options,
) -> Result<Vec<TimedCall>> {
    time_sources(std::slice::from_ref(source), options, Some(Vec::new()), |runs, _| {
        remarks.extend(runs.remarks);
        let calls = runs.runs.into_iter().zip(runs.calls.into_iter().flatten());
        let timed = |((_, run), (plan, sizes)): ((_, TimedRun), _)| TimedCall {
            figures: run.figures,
            plan,
            sizes,
        };
        Ok(calls.map(timed).collect())
    })
}

/// Times every source, and passes the runs to `finish` with the sources as expanded.
fn time_sources<T>(
    sources: &[AlgorithmSource],
    options: &Options,
    calls: Option<Vec<(PlanHandle, CallSizes)>>,
    finish: impl FnOnce(Runs, Vec<AlgorithmSource>) -> Result<T>,
) -> Result<T> {
    let outputs = writable([&options.html, &options.trace])?;
    let (sources, are_optional): (Vec<_>, Vec<_>) = sources::expand(sources)?.into_iter().unzip();
    let mut sizes = options.sorted_sizes();
    if sizes.is_empty() && options.counts.is_none() {
        sizes = recorded_sizes(&sources, options)?;
    }
    if sizes.is_empty() == options.counts.is_none() {
        refuse!("give exactly one of --size and, for a V variant, --counts");
    }
    let cluster = options.cluster_or_mesh()?;
    require_engine(Some(&cluster), options.target)?;
    let mut all = Vec::new();
    for source in &sources {
        let root = source.root_among(&sources, options.root);
        let options = Options { root, topology: vec![cluster.clone()], ..options.clone() };
        source.catalog_entry()?.map(|entry| options.require_rooted(entry.kind)).transpose()?;
        let saved =
            source.is_saved().then(|| load_symmetric_uncompiled(source, &options)).transpose()?;
        all.push((options, saved));
    }

    // From the largest down, since the first run gets a timeline before the others.
    let sizes = Vec::from_iter(
        sizes.iter().rev().copied().map(Some).chain(sizes.is_empty().then_some(None)),
    );
    let mut runs = Runs {
        cluster: &cluster,
        baseline: &Baseline::new(std::slice::from_ref(&cluster), options)?,
        outputs: &outputs,
        sizes: &sizes,
        timeline_budget: (!outputs.is_empty()).then_some(TIMELINE_TRANSFERS),
        runs: Vec::new(),
        calls,
        targets: BTreeSet::new(),
        timed: Vec::new(),
        unproved: Vec::new(),
        remarks: cluster.warnings().to_vec(),
        has_race: false,
    };
    runs.remarks.extend(float8_remark(&cluster, options.dtype));
    if all.iter().any(|(_, saved)| saved.is_none()) {
        let saved = all.iter().filter_map(|(_, saved)| saved.as_ref());
        let shared = options.target.or_else(|| sources::shared_target(saved, &cluster));
        let clusters = std::slice::from_ref(&cluster);
        let target = choose_target(shared, clusters, &mut runs.remarks, &options.context)?;
        all.iter_mut()
            .filter(|(_, saved)| saved.is_none())
            .for_each(|it| it.0.target = Some(target));
    }
    for (nth, (options, saved)) in all.into_iter().enumerate() {
        let _task = options.context.task(format_args!("{} of {}", nth + 1, sources.len()));
        runs.add(nth, (&sources[nth], are_optional[nth]), saved, &options)?;
    }
    finish(runs, sources)
}

/// The bytes of the only call that a source serves, if it is bound to one.
fn recorded_size(loaded: &LoadedSource) -> Option<u64> {
    let plan = &loaded.plans.first().filter(|_| loaded.bundle.is_none())?.plan;
    Some(Scope::bytes_of(&plan.collective, &only_call(plan)?))
}

/// Ascending and distinct.
fn recorded_sizes(sources: &[AlgorithmSource], options: &Options) -> Result<Vec<u64>> {
    let as_saved = Options { context: options.context.clone(), ..Options::default() };
    let mut sizes = BTreeSet::new();
    for source in sources.iter().filter(|source| source.is_saved()) {
        sizes.extend(recorded_size(&load_symmetric_uncompiled(source, &as_saved)?));
    }
    Ok(sizes.into_iter().collect())
}

/// The runs of a comparison so far.
struct Runs<'a> {
    cluster: &'a Cluster,
    baseline: &'a Baseline,
    outputs: &'a [&'a Path],
    /// A single `None` stands for the options' counts.
    sizes: &'a [Option<u64>],
    /// How many more transfers the pictures can show, if there are pictures.
    timeline_budget: Option<u64>,
    /// Each with the index of its source.
    runs: Vec<(usize, TimedRun)>,
    /// What each run timed, if the caller wants that.
    calls: Option<Vec<(PlanHandle, CallSizes)>>,
    targets: BTreeSet<&'static str>,
    /// What each Plan of ours that was timed does, and on which engine.
    timed: Vec<(Collective, Target)>,
    unproved: Vec<String>,
    remarks: Vec<String>,
    has_race: bool,
}

impl Runs<'_> {
    /// Times one source at each size. `saved` is the source as loaded, unless it is a Program.
    fn add(
        &mut self,
        nth: usize,
        (source, is_optional): (&AlgorithmSource, bool),
        saved: Option<LoadedSource>,
        options: &Options,
    ) -> Result<()> {
        let (entry, given) = (source.catalog_entry()?, source.name().unwrap_or_default());
        if let Some(most) = entry.as_ref().map(|it| it.max_compared_ranks)
            && is_optional
            && self.cluster.ranks() > most
        {
            self.remarks
                .push(format!("{given} is left out: past {most} ranks, only its name asks for it"));
            return Ok(());
        }
        let selector = entry.as_ref().filter(|entry| entry.is_selector);
        let sizes = match selector {
            Some(entry) => self.add_hccl(nth, entry.kind, options)?,
            None => self.sizes.to_vec(),
        };
        // HCCL orders its tasks in the same way whatever the cluster's speeds, so its stand-in does too.
        let original = selector.map(|_| self.cluster.with_fitted(&self.cluster.original_figures()));
        let topology = vec![original.transpose()?.unwrap_or_else(|| self.cluster.clone())];
        let compiled_for = &Options { topology, ..options.clone() };
        // A selector picks anew for each size, but often the same.
        let mut latest = None;
        for sizes in sizes.chunks(if selector.is_some() { 1 } else { sizes.len() }) {
            let loaded =
                match self.ship(source, saved.clone(), sizes[0], latest.take(), compiled_for) {
                    Err(error) if is_optional => {
                        self.remarks
                            .push(format!("{given} is left out: {}", one_line_cause(error)?));
                        break;
                    }
                    loaded => loaded?,
                };
            let own_size = recorded_size(&loaded).map(|size| [Some(size)]);
            self.remark_on(&loaded, options)?;
            for &size in own_size.as_ref().map_or(sizes, |own| own) {
                for plan in plans_at(&loaded, size, options)? {
                    let name = entry.as_ref().map(|entry| entry.name.as_str());
                    let mut run = self.time(&loaded, &plan, name, size, options)?;
                    if let Some(entry) = selector {
                        run.figures.hccl_basis = Some(HcclBasis::StandIn);
                        run.figures.measured_us =
                            self.measured_us(entry.kind, plan.target, size, options);
                    }
                    self.runs.push((nth, run));
                }
            }
            latest = Some(loaded);
        }
        Ok(())
    }

    /// The source, proved, and in the form that would be shipped. `latest` is that for another size.
    fn ship(
        &self,
        source: &AlgorithmSource,
        saved: Option<LoadedSource>,
        size: Option<u64>,
        latest: Option<LoadedSource>,
        options: &Options,
    ) -> Result<LoadedSource> {
        let options = &Options { sizes: Vec::from_iter(size), ..options.clone() };
        let loaded = saved.map_or_else(|| load_symmetric_uncompiled(source, options), Ok)?;
        options.require_not_inputs(self.outputs, loaded.path())?;
        let Some(program) = &loaded.program else {
            return sources::ship_saved(loaded, self.cluster, options);
        };
        match latest.filter(|it| it.program.as_ref().is_some_and(|known| known.is_same_as(program)))
        {
            Some(latest) => Ok(latest),
            None => sources::ship_program(loaded, options),
        }
    }

    fn remark_on(&mut self, loaded: &LoadedSource, options: &Options) -> Result<()> {
        let name = &loaded.plans[0].plan.name;
        self.remarks.extend_from_slice(&loaded.warnings);
        if loaded.needs_barrier(&options.context)? {
            self.has_race = true;
            self.remarks.push(format!(
                "{name} lets a rank finish while peers still use its buffers; it is timed without \
                 the barrier that its caller then needs"
            ));
        }
        if let Some(own) =
            recorded_size(loaded).filter(|&own| options.sizes.iter().any(|&it| it != own))
        {
            self.remarks.push(format!(
                "{name} was recorded at {}, and serves no other size; leave out --size to compare \
                 all at that one",
                show_size(own)
            ));
        }
        Ok(())
    }

    fn time(
        &mut self,
        loaded: &LoadedSource,
        plan: &PlanHandle,
        library_name: Option<&str>,
        size: Option<u64>,
        options: &Options,
    ) -> Result<TimedRun> {
        let context = &options.context;
        let recorded = only_call(plan).filter(|_| options.counts.is_none());
        let call = recorded.map_or_else(|| call_at(plan, size, options), Ok)?;
        let name = loaded.bundle_name().or(library_name).unwrap_or(&plan.name);
        let run = self.predict(plan, &call, name, options)?;
        let target = if plan.origin == Origin::Recorded { RECORDING } else { plan.target.name };
        let mut figures = Prediction::new(&run, self.cluster, name, plan.collective.name(), target);
        figures.size = size.unwrap_or(run.bytes);
        figures.algorithm = match loaded.bundle_name() {
            Some(bundle) => format!("{bundle} ({})", plan.name),
            None => plan.name.clone(),
        };
        let unproved = plan.prove(None, context)?.ok().and_then(|it| it.report().unproved.clone());
        self.unproved.extend(unproved.map(|what| format!("in {name}, {what}")));
        self.targets.insert(plan.running_target().name);
        self.timed.push((plan.collective.clone(), plan.running_target()));
        self.calls.iter_mut().for_each(|calls| calls.push((plan.clone(), call.clone())));
        Ok(TimedRun::new(figures, run, loaded))
    }

    /// The run has a timeline if the pictures have room for one.
    fn predict(
        &mut self,
        plan: &PlanHandle,
        call: &CallSizes,
        name: &str,
        options: &Options,
    ) -> Result<PredictedRun> {
        let transfers =
            self.timeline_budget.map(|_| on_all_groups(plan.stats().transfers, self.cluster));
        let has_timeline = transfers.is_some() && transfers <= self.timeline_budget;
        let run = options.context.run(format_args!("timing {}", plan.name), |interrupt| {
            plan.predict(call, self.cluster, has_timeline, interrupt)
        })?;
        match self.timeline_budget.as_mut().zip(transfers) {
            Some((left, transfers)) if has_timeline => {
                *left = left.saturating_sub(transfers.saturating_mul(run.rounds));
            }
            Some(_) => self.remarks.push(format!("{name} has too many transfers for a timeline")),
            None => {}
        }
        Ok(run)
    }

    fn into_comparison(
        mut self,
        sources: &[AlgorithmSource],
        options: &Options,
    ) -> Result<Comparison> {
        if self.runs.is_empty() {
            let warnings =
                String::from_iter(as_warnings(&self.remarks).iter().flat_map(|it| ["\n", it]));
            refuse!("there is nothing to predict{warnings}");
        }
        if self.targets.len() > 1 {
            self.remarks.push(format!(
                "these times are for different targets, {}, so they compare engines as well as \
                 algorithms; --target gives one to all but recordings",
                Vec::from_iter(self.targets).join(" and ")
            ));
        }
        let mut runs = named_apart(self.runs, sources);
        runs.sort_by(|TimedRun { figures: a, .. }, TimedRun { figures: b, .. }| {
            a.size.cmp(&b.size).then(a.time_us.total_cmp(&b.time_us))
        });
        mark_slower(&mut runs, self.cluster);
        write_pictures(&runs, self.cluster, options)?;
        Ok(Comparison {
            verdict: match self.has_race {
                true => OverallVerdict::Fault(Verdict::Race),
                false => OverallVerdict::without_faults(&self.unproved),
            },
            unproved: distinct(self.unproved),
            topology: self.cluster.name().to_owned(),
            down: self.cluster.whole().links_down().to_vec(),
            conditions: self.cluster.conditions(),
            ranks: self.cluster.ranks(),
            results: runs.into_iter().map(|run| run.figures).collect(),
            overlaps: Vec::new(),
            warnings: as_warnings(&self.remarks),
        })
    }
}

/// `runs` are sorted by size and time.
fn mark_slower(runs: &mut [TimedRun], cluster: &Cluster) {
    let mut fastest = BTreeMap::new();
    for TimedRun { figures, run, .. } in runs {
        let first =
            fastest.entry((figures.size, figures.collective.clone())).or_insert(run.estimate());
        figures.is_surely_slower = first.is_surely_faster(&run.estimate(), cluster);
    }
}

/// Why a library algorithm does not apply. It can only miss a path or a limit, which a note names.
fn one_line_cause(error: Error) -> Result<String> {
    match error {
        Error::Usage(cause) | Error::Mismatch(cause) | Error::OutOfMemory(cause) => Ok(cause),
        Error::Check(report) => Ok(report.faults[0].fault.cause().to_owned()),
        other => Err(other),
    }
}

/// The Plan or, of a Bundle, the Plan that each of its collectives runs at this size.
fn plans_at(
    loaded: &LoadedSource,
    size: Option<u64>,
    options: &Options,
) -> Result<Vec<PlanHandle>> {
    if loaded.bundle.is_none() {
        return Ok(vec![loaded.plans[0].plan.clone()]);
    }
    let serving = loaded.serving(&|plan| call_at(plan, size, options), &options.context)?.plans;
    let collectives = distinct(serving.iter().rev().map(|it| it.plan.collective.name()));
    let firsts = collectives
        .into_iter()
        .filter_map(|name| serving.iter().find(|it| it.plan.collective.name() == name));
    Ok(firsts.map(|ScopedPlan { plan, scope }| plan.in_rounds(scope)).collect())
}

/// Sources whose algorithms share a name go by their paths, or else get a number.
fn named_apart(runs: Vec<(usize, TimedRun)>, sources: &[AlgorithmSource]) -> Vec<TimedRun> {
    let names = runs
        .iter()
        .flat_map(|(nth, it)| [&it.figures.name, &it.figures.algorithm].map(|name| (*nth, name)));
    let names = distinct(names);
    let is_shared =
        |&&(nth, name): &&(usize, &String)| names.iter().any(|&it| it.0 != nth && it.1 == name);
    let ambiguous = Vec::from_iter(names.iter().filter(is_shared).map(|(nth, _)| *nth));
    let timed = distinct(runs.iter().map(|(nth, _)| *nth));
    let rename = |(nth, mut run): (usize, TimedRun)| {
        if ambiguous.contains(&nth) && !matches!(sources[nth], AlgorithmSource::Library(_)) {
            let number = timed.iter().take_while(|&&other| other != nth).count() + 1;
            let name =
                sources[nth].name().unwrap_or_else(|| format!("{} #{number}", run.figures.name));
            (run.figures.name, run.figures.algorithm) = (name.clone(), name);
        }
        run
    };
    runs.into_iter().map(rename).collect()
}
