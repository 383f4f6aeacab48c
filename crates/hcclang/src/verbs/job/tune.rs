//! `tune` for a job.

use std::collections::HashSet;
use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;
use std::time::Instant;

use hcclang_algorithms::{Blueprint, BuildRequest, catalog};
use hcclang_formats::{Job, TaskWork};
use serde::Serialize;

use super::file::save_job;
use super::outcome::job_prediction;
use super::pictures::write_pictures;
use super::plans::{CallBatch, CallPlan, as_asked, batches, label};
use super::result::JobPrediction;
use super::search::{ROUNDING, StepSearch};
use crate::error::{Error, Result, refuse};
use crate::load::MAX_PLAIN_RANKS;
use crate::options::{Options, writable};
use crate::report::OverallVerdict;
use crate::source::AlgorithmSource;
use crate::text::{CUT_SHORT, MICRO, counted, distinct, fixed, quoted, row, table};

/// The most operations of a library algorithm that is tried unasked.
const MAX_OPERATIONS: u64 = 300_000;

/// A job with the algorithms that make its step fastest. Times are in microseconds.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JobTuning {
    /// As `check` gives it for the algorithms that were picked.
    pub verdict: OverallVerdict,
    /// The step with those.
    pub time_us: f64,
    /// The step as the job was given.
    pub before_us: f64,
    /// The step if each call had the algorithm that is fastest on an idle cluster.
    pub fastest_alone_us: Option<f64>,
    /// The calls whose algorithm or engine was changed.
    pub changes: Vec<TunedCall>,
    /// How many times the step was simulated.
    pub candidates: usize,
    /// False if the budget, the effort or an interruption cut the search short.
    pub complete: bool,
    /// The prediction of the tuned job.
    pub step: JobPrediction,
    /// The tuned job.
    #[serde(skip)]
    pub job: Job,
}

/// A call that [`tune_job`] has changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TunedCall {
    /// Its task's name.
    pub name: String,
    /// The algorithm that it had.
    pub before: String,
    /// The one that it has now.
    pub algorithm: String,
    /// The engine.
    pub target: &'static str,
}

/// Picks an algorithm for each call of a job, so that the step as a whole is fastest.
///
/// The candidates are the call's own, the library's and the `sources`. They run on the call's engine,
/// or on any of the options' targets if those are several. [`Options::output`] gets the tuned job.
pub fn tune_job(job: &Job, sources: &[AlgorithmSource], options: &Options) -> Result<JobTuning> {
    let (began, context) = (Instant::now(), &options.context);
    require_options(sources, options)?;
    // Several targets are only candidates, so the job as it was given keeps its default.
    let (mut target, mut targets) = (options.target, options.other_targets.clone());
    if !targets.is_empty() {
        targets.splice(..0, target.take());
    }
    let options = &Options { target, other_targets: targets, ..options.clone() };
    let schedule = super::schedule(job, options)?;
    let batches = batches(&schedule.placed);
    let given = as_asked(&schedule.placed, &batches, sources, options)?;
    let before = schedule.time(&given, context)?;

    let mut remarks = Vec::new();
    let searched = context.search(|stop| {
        let is_late = || options.budget.is_some_and(|budget| began.elapsed() >= budget);
        let must_end = &|| is_late() || stop.poll().is_err();
        let (has_budget, best) = (options.budget.is_some(), given.clone());
        let (schedule, best_time, simulated) = (&schedule, before, (1, 0));
        let mut search =
            StepSearch { schedule, context, must_end, has_budget, best, best_time, simulated };
        let mut run = || -> Result<_> {
            let mut all = Vec::from_iter(given.iter().map(|plan| Vec::from_iter(plan.clone())));
            add_candidates(&mut all, &batches, sources, must_end, &mut remarks, options)?;
            let fastest = |plans: &Vec<Arc<CallPlan>>| {
                plans.iter().min_by(|a, b| a.alone.total_cmp(&b.alone)).cloned()
            };
            let fastest_alone = search.attempt(all.iter().map(fastest).collect(), ROUNDING)?;
            Ok((fastest_alone, search.descend(&batches, &all)?))
        };
        Ok::<_, Infallible>(run().map(|ended| (ended, search.best, search.simulated.0)))
    });
    let ((fastest_alone, complete), best, candidates) = searched??;

    let (mut tuned, mut changes) = (job.clone(), Vec::new());
    for ((task, old), new) in tuned.tasks.iter_mut().zip(&given).zip(&best) {
        let (TaskWork::Call(call), Some(old), Some(new)) = (&mut task.work, old, new) else {
            continue;
        };
        // The job must say its own type and engine, if the options gave them.
        (call.algorithm, call.target) = (new.asked.0.clone(), new.asked.1.or(options.target));
        call.dtype =
            call.dtype.or(Some(options.dtype).filter(|&it| it != Options::default().dtype));
        if old.asked != new.asked {
            let (before, algorithm) = (old.algorithm.clone(), new.algorithm.clone());
            changes.push(TunedCall {
                name: task.name.clone(),
                before,
                algorithm,
                target: new.engine,
            });
        }
    }
    let run = schedule.run(&best, context)?;
    let mut step = job_prediction(&schedule, &best, &run, context)?;
    step.warnings.extend(crate::text::as_warnings(&remarks));
    write_pictures(&step, &schedule, &run, options)?;
    if let Some(path) = &options.output {
        context.write(|| save_job(&tuned, path))?;
    }
    Ok(JobTuning {
        verdict: step.verdict,
        time_us: step.time_us,
        before_us: before * MICRO,
        fastest_alone_us: fastest_alone.map(|time| time * MICRO),
        changes,
        candidates,
        complete,
        step,
        job: tuned,
    })
}

fn require_options(sources: &[AlgorithmSource], options: &Options) -> Result<()> {
    let unfit = [
        ("--measure", options.measure.is_some()),
        ("--batch-invariant", options.batch_invariant),
        ("--rules", options.rules.is_some()),
        ("synthesis", options.synthesis == Some(true)),
    ];
    if let Some((option, _)) = unfit.into_iter().find(|option| option.1) {
        refuse!(
            "{option} is for one collective, not for a job; tune that, and name its Bundle as the call's `algorithm`"
        );
    }
    let outputs = writable([&options.output])?;
    options.require_not_inputs(&outputs, None)?;
    for source in sources {
        match (source, label(source)) {
            (_, None) => {
                refuse!("a job names its algorithms, so it cannot take the text of a Plan")
            }
            (AlgorithmSource::Program(_), Some(name)) if !outputs.is_empty() => refuse!(
                "a job file cannot hold the program {}; compile it, and give the Plan's path",
                quoted(&name)
            ),
            (AlgorithmSource::File(path), _) => options.require_not_inputs(&outputs, Some(path))?,
            _ => {}
        }
    }
    Ok(())
}

/// Adds to each task's Plans those of every algorithm that can serve it.
fn add_candidates(
    all: &mut [Vec<Arc<CallPlan>>],
    batches: &[CallBatch],
    sources: &[AlgorithmSource],
    must_end: &dyn Fn() -> bool,
    remarks: &mut Vec<String>,
    options: &Options,
) -> Result<()> {
    let own = Vec::from_iter(sources.iter().filter_map(label));
    let (mut used, mut failures, mut too_large) = (HashSet::new(), Vec::new(), Vec::new());
    for batch in batches {
        if let Some(name) = batch.batch_invariant_bundle(sources, options)? {
            remarks.push(format!("{name} is batch-invariant, so the calls that name it keep it"));
            continue;
        }
        let mut targets = vec![batch.call.target];
        if !options.other_targets.is_empty() {
            targets = options.other_targets.iter().copied().map(Some).collect();
        }
        let library = library_for(batch, &mut too_large).into_iter().map(Some);
        let names =
            [None, batch.call.algorithm.clone()].into_iter().chain(own.iter().cloned().map(Some));
        for name in distinct(names.chain(library)) {
            for &target in &targets {
                if must_end() {
                    return Ok(());
                }
                let _task = options.context.task(name.as_deref().unwrap_or("hccl"));
                let is_own = name.as_ref().is_some_and(|name| own.contains(name));
                match batch.plans(name.as_deref(), target, sources, options) {
                    Ok(plans) => {
                        used.insert(name.clone());
                        batch
                            .tasks
                            .iter()
                            .zip(plans)
                            .for_each(|(task, plan)| all[task.0].push(plan));
                    }
                    Err(error @ Error::Check(_)) if is_own => return Err(error),
                    Err(error @ (Error::Interrupted | Error::Callback(_))) => return Err(error),
                    Err(error) => failures.extend(is_own.then(|| (name.clone(), error))),
                }
            }
        }
    }
    if let Some((Some(name), cause)) = failures.iter().find(|it| !used.contains(&it.0)) {
        refuse!("{name} serves none of the job's calls: {cause}");
    }
    if !too_large.is_empty() {
        let names = crate::text::listed(distinct(too_large));
        remarks.push(format!("too large to be tried unless they are given as sources: {names}"));
    }
    Ok(())
}

/// The names of the library's algorithms to try, but for HCCL's choice.
fn library_for(batch: &CallBatch, too_large: &mut Vec<String>) -> Vec<String> {
    let (request, mut names) = (BuildRequest::on(batch.view), Vec::new());
    for entry in
        catalog().into_iter().filter(|it| it.kind == batch.call.collective && !it.is_selector)
    {
        let Ok(blueprint) = Blueprint::new(&entry.name, &request) else { continue };
        let plain = blueprint.least_operations();
        let symmetric = (request.ranks > MAX_PLAIN_RANKS).then(|| blueprint.symmetric()).flatten();
        if symmetric.map_or(plain, |it| it.least_operations()) > MAX_OPERATIONS {
            too_large.push(entry.name);
        } else if request.ranks <= entry.max_compared_ranks {
            names.push(entry.name);
        }
    }
    names
}

impl fmt::Display for JobTuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n", self.step)?;
        let key = |it: &'_ TunedCall| (it.before.clone(), it.algorithm.clone(), it.target);
        let mut rows = vec![row!["first call", "calls", "had", "now has", "engine"]];
        for change in distinct(self.changes.iter().map(key)) {
            let calls = Vec::from_iter(self.changes.iter().filter(|it| key(it) == change));
            rows.push(row![
                calls[0].name.escape_debug(),
                calls.len(),
                change.0,
                change.1,
                change.2
            ]);
        }
        let (time, before) = (fixed(self.time_us, 1), fixed(self.before_us, 1));
        if self.changes.is_empty() {
            write!(f, "No other algorithm makes the step faster than {time} us.")?;
        } else {
            let (calls, gain) =
                (counted(self.changes.len(), "call"), self.before_us / self.time_us);
            writeln!(f, "Changed {calls}\n{}\n", table(rows, &[0, 2, 3, 4]).join("\n"))?;
            write!(f, "The step takes {time} us instead of {before}, a speed-up of {gain:.2}.")?;
        }
        if let Some(alone) = self.fastest_alone_us.map(|it| fixed(it, 1)).filter(|it| *it != time) {
            write!(f, " With each call's fastest algorithm alone, it would take {alone} us.")?;
        }
        f.write_str(if self.complete { "" } else { CUT_SHORT })
    }
}
