//! `tune`.

mod counts;
mod invariance;
mod result;
#[cfg(target_os = "linux")]
mod rules;
mod sources;

use std::sync::{Mutex, PoisonError};

use hcclang_ir::{BundleEntry, CollectiveKind, Interrupted, Rank, Target, show_size};
use hcclang_simulate::TimeEstimate;
use hcclang_topology::Cluster;
use hcclang_tuning::{
    CandidateOrigin, MAX_SIZES, MeasureFn, TuningCase, TuningControl, TuningError, TuningProgress,
    TuningRequest, TuningResult, UserAlgorithm, usual_sizes,
};

pub use result::{EntryOrigin, RuledSize, TunedCase, TunedEntry, TunedSize, Tuning};
use sources::{HcclTime, SweepInputs};

use super::bundle::write_bundle;
use crate::baseline::{Baseline, HcclBasis, HcclCalls, measured_time};
use crate::budget::RunningBudget;
use crate::engine::{choose_target, is_measurable, require_engine};
use crate::error::{Result, refuse, usage};
use crate::load::ScopedPlan;
use crate::memory;
use crate::options::{Options, Timer, writable};
use crate::plan::PlanHandle;
use crate::samples::all_counts_remark;
use crate::scope::{place, scope_for};
use crate::shipped::{ShippedTimer, is_reshaped, placement_remark};
use crate::source::AlgorithmSource;
use crate::text::{MICRO, as_warnings, distinct, listed};

/// Past this, a Plan for each root would take too long, and too much room.
const MAX_RANKS_FOR_ALL_ROOTS: u32 = 64;

/// Picks the fastest algorithm for each range of sizes, and writes a Bundle to `options.output`.
///
/// The candidates are `sources`, the library and synthesis, on every cluster, and for every root
/// unless the options name one. The target is by default the CPU if times are measured, the AICPU if
/// that serves all the clusters, and otherwise generic. With [`Options::other_targets`], each entry
/// has the target that is fastest at its sizes, and HCCL is compared in its AIV mode.
///
/// With [`Options::rules`], it picks among HCCL's own algorithms for HCCL's tuner plugin. It then
/// looks at no others, unless there are `sources` or an output.
pub fn tune(
    kind: CollectiveKind,
    sources: &[AlgorithmSource],
    options: &Options,
) -> Result<Tuning> {
    let (running, context) = (RunningBudget::start(options), &options.context);
    let measured = options.measure.is_some();
    let (clusters, mut remarks) = (clusters(options)?, Vec::new());
    let target = options.target.or(measured.then_some(Target::CPU));
    let targets =
        with_other_targets(choose_target(target, &clusters, &mut remarks, context)?, options)?;
    let target = targets[0];
    options.require_rooted(kind)?;
    if let Some(path) = &options.output
        && path.extension().is_none_or(|suffix| !suffix.eq_ignore_ascii_case("json"))
    {
        refuse!("{}: a Bundle is JSON, so the name must end in .json", path.display());
    }
    let outputs = writable([&options.output, &options.rules])?;
    options.require_not_inputs(&outputs, None)?;
    if measured && !is_measurable(target.engine) {
        refuse!("only the targets cpu and cpu-window can be measured, not {target}");
    }
    if options.rules.is_some() && options.hccl.is_none() {
        refuse!("--rules times HCCL's own algorithms, so it needs --hccl DIR");
    }
    invariance::require_supported(kind, &clusters, options)?;
    let (samples, options) = &counts::with_sample_sizes(kind, &clusters, options)?;
    let sizes = match options.sorted_sizes() {
        sizes if sizes.is_empty() => usual_sizes(measured),
        sizes if sizes.len() > MAX_SIZES => {
            return Err(usage(TuningError::TooManySizes(sizes.len())));
        }
        sizes => sizes,
    };
    let mut cases = Vec::new();
    for cluster in &clusters {
        let roots = roots(kind, cluster, options.root)?;
        cases.extend(roots.into_iter().map(|root| SweepInputs::new(cluster, root)));
        remarks.extend_from_slice(cluster.warnings());
    }
    cases.iter_mut().for_each(|case| case.samples.clone_from(samples));
    for source in sources {
        sources::add_source(source, kind, &mut cases, &outputs, &mut remarks, options)?;
    }

    let mut tuning = Tuning::new(kind, (target, &targets[1..]), options);
    let baseline = Baseline::new(&clusters, options)?;
    #[cfg(target_os = "linux")]
    if let Some((library, path)) = baseline.library.as_ref().zip(options.rules.as_deref()) {
        let search = rules::RuleSearch::new(library, kind, target, &sizes, options)?;
        tuning.rules = search.write(path, &clusters, &mut remarks)?;
    }
    if options.rules.is_none() || options.output.is_some() || !sources.is_empty() {
        let timed = running.baseline(&mut remarks, options, |remarks, options| {
            for case in &mut cases {
                if !samples.is_empty() {
                    counts::add_hccl_times(case, (kind, target), &baseline, remarks, options)?;
                    continue;
                }
                let calls = HcclCalls::new(kind, &case.cluster, case.root, &sizes, options)?;
                for (&size, run) in
                    sizes.iter().zip(baseline.runs(&calls, target, remarks, options)?)
                {
                    case.hccl.extend(run?.map(|run| (size, run.into())));
                }
            }
            Ok(())
        })?;
        tuning.complete &= timed.is_some();
        let is_reshaped = |&target: &Target| is_reshaped(target, options.in_place == Some(true));
        let budget = running.for_search(targets.iter().any(is_reshaped));
        let options = &Options { budget, ..options.clone() };
        let plans = compare(kind, &cases, &targets, &mut tuning, &mut remarks, options)?;
        invariance::judge(&plans, &cases, &mut tuning, &mut remarks, options)?;
        if let Some(path) = &options.output {
            write_bundle(path, plans, context)?;
        }
    }
    let search_seconds = running.started.elapsed().as_secs_f64();
    Ok(Tuning { search_seconds, warnings: as_warnings(&remarks), ..tuning })
}

/// All targets, with the AIV first. One operator can have it and one other engine.
fn with_other_targets(target: Target, options: &Options) -> Result<Vec<Target>> {
    let mut all = distinct([target].into_iter().chain(options.other_targets.iter().copied()));
    all.sort_by_key(|&it| it != Target::AIV);
    match all[..] {
        [_] | [Target::AIV, Target::AICPU | Target::CCU] => Ok(all),
        _ => refuse!(
            "one operator cannot be for {}; give one target, aiv,aicpu or aiv,ccu",
            listed(&all)
        ),
    }
}

/// Adds what wins in each case to `tuning`, and returns the winners' Plans.
fn compare(
    kind: CollectiveKind,
    cases: &[SweepInputs],
    targets: &[Target],
    tuning: &mut Tuning,
    remarks: &mut Vec<String>,
    options: &Options,
) -> Result<Vec<ScopedPlan>> {
    let mut swept = sweep(kind, cases, targets, remarks, options)?;
    let in_place = options.in_place.unwrap_or(false);
    if targets.iter().any(|&target| is_reshaped(target, in_place)) {
        remarks.extend(targets.iter().filter_map(|&target| placement_remark(target, in_place)));
        for (case, result) in cases.iter().zip(&mut swept) {
            time_as_shipped(case, result, targets, options)?;
        }
    }
    remarks.extend(left_out_remarks(cases, &swept));
    if targets == [Target::AIV] {
        remarks.extend(cases.iter().zip(&swept).find_map(|(case, it)| fallback_remark(case, it)));
    }
    let mut plans = Vec::new();
    for (case, result) in cases.iter().zip(swept) {
        let winners = Vec::from_iter(result.winners.iter().map(|it| it.plan.plan()));
        remarks.extend(all_counts_remark(&winners));
        // A cluster that was only assumed does not restrict the Bundle.
        let meant_for = Some(&case.cluster).filter(|_| !options.topology.is_empty());
        plans.extend(result.winners.iter().map(|it| ScopedPlan {
            plan: it.plan.clone().into(),
            scope: scope_for(it.bytes.clone(), meant_for, it.round_bytes),
        }));
        add_results(tuning, (kind, targets[0]), case, result, options);
    }
    Ok(plans)
}

/// Those that are given, or else a full mesh of the ranks.
fn clusters(options: &Options) -> Result<Vec<Cluster>> {
    let given = &options.topology;
    let clusters = if given.is_empty() { vec![options.cluster_or_mesh()?] } else { given.clone() };
    for (nth, cluster) in clusters.iter().enumerate() {
        options.require_ranks(cluster)?;
        for &target in options.target.iter().chain(&options.other_targets) {
            require_engine(Some(cluster), Some(target))?;
        }
        if clusters[..nth].iter().any(|other| place(other) == place(cluster)) {
            refuse!("{} is given twice, and a Bundle could not tell which", place(cluster));
        }
    }
    Ok(clusters)
}

fn roots(kind: CollectiveKind, cluster: &Cluster, root: Option<Rank>) -> Result<Vec<Option<Rank>>> {
    let (name, ranks) = (cluster.name(), cluster.ranks());
    match root {
        _ if !kind.is_rooted() => Ok(vec![None]),
        Some(root) if root >= ranks => {
            refuse!("root={root} is not one of the ranks of {name}, which has {ranks}")
        }
        Some(root) => Ok(vec![Some(root)]),
        None if ranks > MAX_RANKS_FOR_ALL_ROOTS => {
            refuse!(
                "every root is tuned on up to {MAX_RANKS_FOR_ALL_ROOTS} ranks; pick one with --root"
            )
        }
        None => Ok((0..ranks).map(Some).collect()),
    }
}

fn sweep(
    kind: CollectiveKind,
    cases: &[SweepInputs],
    targets: &[Target],
    remarks: &mut Vec<String>,
    options: &Options,
) -> Result<Vec<TuningResult>> {
    let context = &options.context;
    let mut requested = Vec::new();
    for SweepInputs { cluster, root, candidates, samples, hccl } in cases {
        let mut own = Vec::new();
        for candidate in candidates {
            let (name, mut target) = (&candidate.name, targets[0]);
            let mut algorithm = candidate.for_sweep(target, cluster, options)?;
            // A Plan has one target, so it must become a Program to compete on another.
            if let (UserAlgorithm::Plan(_), Some(&other)) = (&algorithm, targets.get(1)) {
                (target, algorithm) = (other, candidate.for_sweep(other, cluster, options)?);
            }
            if candidate.loaded.program.is_none() && matches!(algorithm, UserAlgorithm::Program(_))
            {
                remarks.push(format!(
                    "{name} is compiled anew for target {target} and every size, and is timed in that form"
                ));
            }
            own.push((name.clone(), algorithm));
        }
        requested.push(TuningCase {
            topology: (**cluster).clone(),
            root: root.unwrap_or(0),
            user_algorithms: own,
            samples: samples.clone(),
            hccl_runs: hccl.iter().map(|(&size, it)| (size, it.run)).collect(),
        });
    }

    // The sweep only knows that a measurement was given up. The cause is kept here.
    let failure = Mutex::new(None);
    let measure = |entry: &BundleEntry, sizes: &[u64]| {
        let Some(Timer(timer)) = &options.measure else { return Err(Interrupted) };
        timer(entry, sizes).map_err(|error| {
            failure.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            Interrupted
        })
    };
    // What is found for a cluster that was only assumed says little about this host.
    let is_assumed = options.measure.is_some() && options.topology.is_empty();
    let request = TuningRequest {
        kind,
        cases: &requested,
        in_place: options.in_place.unwrap_or(false),
        dtype: options.dtype,
        op: options.op,
        target: targets[0],
        other_targets: &targets[1..],
        sizes: &options.sorted_sizes(),
        use_synthesis: options.synthesis.unwrap_or(!is_assumed),
        batch_invariant: options.batch_invariant,
        seed: options.seed,
        budget: options.budget,
        max_operations: memory::max_operations(targets[0]),
        measure: options.measure.is_some().then_some::<MeasureFn>(&measure),
    };
    let task = context.task("tuning");
    let on_progress = &|TuningProgress { case, activity, size }| {
        let SweepInputs { cluster, root, .. } = &cases[case];
        let root = root.map(|root| format!(", root {root}")).unwrap_or_default();
        let size = size.map(|size| format!(" at {}", show_size(size))).unwrap_or_default();
        task.rename(format!(
            "{} of {}, {}{root}: {activity}{size}",
            case + 1,
            cases.len(),
            cluster.name()
        ));
    };
    let swept = context.search(|finish_early| {
        let control = TuningControl { on_progress, finish_early, interrupt: context.interrupt() };
        hcclang_tuning::tune(&request, control)
    });
    match failure.into_inner().unwrap_or_else(PoisonError::into_inner) {
        Some(error) => Err(error),
        None => swept,
    }
}

/// Replaces the times of a sweep with those of the Plans that `generate` would make.
fn time_as_shipped(
    case: &SweepInputs,
    result: &mut TuningResult,
    targets: &[Target],
    options: &Options,
) -> Result<()> {
    let timer_for = |target| ShippedTimer { cluster: &case.cluster, target, options };
    let (timer, winners) = (timer_for(targets[0]), result.winners.iter());
    let winners = winners.map(|it| timer_for(it.plan.plan().target).ship(&it.plan.clone().into()));
    let winners = winners.collect::<Result<Vec<_>>>()?;
    let collective = &result.winners[0].plan.plan().collective;
    for sample in &mut result.samples {
        sample.time = timer.time(&winners[sample.winner], sample.size)?;
        if let Some(hccl) = sample.hccl.as_mut().filter(|_| !case.hccl.contains_key(&sample.size)) {
            hccl.time = timer.stand_in_time(collective, sample.size)?;
        }
    }
    for candidate in &case.candidates {
        let times = result
            .samples
            .iter_mut()
            .flat_map(|it| it.user_times.iter_mut().map(|own| (it.size, own)));
        let mut times = times.filter(|(_, (name, _))| *name == candidate.name).peekable();
        if times.peek().is_some() {
            let ship = |&it| timer_for(it).ship(&candidate.plan(it, &case.cluster, options)?);
            let mut plans = Vec::from_iter(targets.iter().map(ship));
            // It need suit only one of the targets.
            if plans.iter().any(Result::is_ok) {
                plans.retain(Result::is_ok);
            }
            let plans = plans.into_iter().collect::<Result<Vec<_>>>()?;
            for (size, (_, time)) in times {
                let faster =
                    |least: f64, plan: &PlanHandle| timer.time(plan, size).map(|it| it.min(least));
                *time = plans.iter().try_fold(f64::INFINITY, faster)?;
            }
        }
    }
    Ok(())
}

fn add_results(
    tuning: &mut Tuning,
    (kind, target): (CollectiveKind, Target),
    SweepInputs { cluster, root, hccl, .. }: &SweepInputs,
    result: TuningResult,
    options: &Options,
) {
    tuning.candidates += result.candidates;
    tuning.complete &= result.is_complete;
    let (topology, down) = (cluster.name().to_owned(), cluster.whole().links_down().to_vec());
    let (case, first_entry) = (
        TunedCase { topology, down, conditions: cluster.conditions(), root: *root },
        tuning.entries.len(),
    );
    tuning.results.extend(result.samples.into_iter().map(|sample| {
        let mut sources_us = Vec::<(String, f64)>::new();
        for (name, time) in sample.user_times {
            // Of a Bundle's Plans that share a name, the last one stands for all.
            match sources_us.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) => *known = time * MICRO,
                None => sources_us.push((name, time * MICRO)),
            }
        }
        let stand_in = sample.hccl.map(|it| HcclTime {
            name: it.name,
            algorithm: it.family.to_owned(),
            basis: HcclBasis::StandIn,
            engine: target.name,
            run: TimeEstimate { time: it.time, ..TimeEstimate::default() },
        });
        let mut hccl = hccl.get(&sample.size).cloned().or(stand_in);
        if let Some((hccl, time)) =
            hccl.as_mut().zip(measured_time(cluster, kind, target, sample.size, options))
        {
            (hccl.run.time, hccl.basis) = (time, HcclBasis::Measured);
        }
        let range =
            sample.estimate.map(|it| TimeEstimate { time: sample.time, ..it }.range(cluster));
        TunedSize {
            case: case.clone(),
            size: sample.size,
            entry: first_entry + sample.winner,
            time_us: sample.time * MICRO,
            range_us: range.map(|range| range.map(|time| time * MICRO)),
            unrestricted_us: sample.unrestricted_time.map(|time| time * MICRO),
            is_gain_sure: sample.is_gain_sure,
            bound_us: sample.bound.map(|time| time * MICRO),
            hccl_us: hccl.as_ref().map(|hccl| hccl.run.time * MICRO),
            hccl_basis: hccl.as_ref().map(|hccl| hccl.basis),
            hccl_algorithm: hccl.as_ref().map(|hccl| hccl.algorithm.clone()),
            hccl: hccl.map(|hccl| hccl.name),
            sources_us,
        }
    }));
    tuning.entries.extend(result.winners.into_iter().map(|winner| {
        let (origin, synthesized_for) = match winner.origin {
            CandidateOrigin::User => (EntryOrigin::Source, None),
            CandidateOrigin::Library => (EntryOrigin::Library, None),
            CandidateOrigin::Synthesis(size) => (EntryOrigin::Synthesis, Some(size)),
            CandidateOrigin::OneTree => (EntryOrigin::Synthesis, None),
        };
        TunedEntry {
            case: case.clone(),
            name: winner.name,
            target: winner.plan.plan().target.name,
            origin,
            synthesized_for,
            min_bytes: *winner.bytes.start(),
            max_bytes: Some(*winner.bytes.end()).filter(|&most| most < u64::MAX),
            round_bytes: winner.round_bytes,
        }
    }));
}

/// Names the first size at which HCCL leaves the vector cores, and is then faster than they can be.
fn fallback_remark(case: &SweepInputs, result: &TuningResult) -> Option<String> {
    let behind = result.samples.iter().find(|sample| {
        let hccl = case.hccl.get(&sample.size);
        hccl.is_some_and(|it| it.engine != Target::AIV.name && it.run.time < sample.time)
    })?;
    Some(format!(
        "at {} on {}, HCCL falls back to the AICPU and is faster; --target aiv,aicpu can do the same",
        show_size(behind.size),
        place(&case.cluster)
    ))
}

/// Algorithms with one cause share a line, and so do the roots for which that line holds.
fn left_out_remarks(cases: &[SweepInputs], swept: &[TuningResult]) -> Vec<String> {
    let mut lines = Vec::<([String; 2], Vec<Rank>)>::new();
    for (SweepInputs { cluster, root, .. }, TuningResult { left_out, .. }) in
        cases.iter().zip(swept)
    {
        for cause in distinct(left_out.iter().map(|(_, cause)| cause)) {
            let names = left_out.iter().filter(|(_, own)| own == cause).map(|(name, _)| name);
            let line = [place(cluster), format!("{}: {cause}", listed(distinct(names)))];
            match lines.iter_mut().find(|(known, _)| *known == line) {
                Some((_, roots)) => roots.extend(root),
                None => lines.push((line, Vec::from_iter(*root))),
            }
        }
    }
    let remark = |([place, cause], roots): ([String; 2], Vec<Rank>)| match roots[..] {
        [] => format!("left out on {place}: {cause}"),
        [root] => format!("left out on {place}, root {root}: {cause}"),
        _ => format!("left out on {place}, roots {}: {cause}", listed(roots)),
    };
    lines.into_iter().map(remark).collect()
}
