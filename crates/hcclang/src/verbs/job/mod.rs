//! `predict` and `tune` for a job: the calls and compute phases of a whole step.
//!
//! [`placement`] finds each task's ranks, [`graph`] what waits for what on each rank, and
//! [`schedule`] hands that to the time model with the calls' [`plans`].

mod deadlock;
mod file;
mod graph;
mod outcome;
mod pictures;
mod placement;
mod plans;
mod result;
mod schedule;
mod search;
mod tune;

use hcclang_formats::Job;

pub use file::{algorithm_files, is_job, load_job, parse_job, save_job};
use placement::PlacedJob;
pub use result::{JobPrediction, TaskTime};
use schedule::Schedule;
pub use tune::{JobTuning, TunedCall, tune_job};

use crate::error::{Result, refuse};
use crate::options::{Options, writable};
use crate::source::AlgorithmSource;

/// Proves the algorithms of a job's calls, and predicts the time of its step on a cluster.
///
/// The options' target, type and reduction hold for the calls that name none. A call whose algorithm
/// has the name of one of the `sources` runs that source.
pub fn predict_job(
    job: &Job,
    sources: &[AlgorithmSource],
    options: &Options,
) -> Result<JobPrediction> {
    let schedule = schedule(job, options)?;
    let batches = plans::batches(&schedule.placed);
    let choices = plans::as_asked(&schedule.placed, &batches, sources, options)?;
    let run = schedule.run(&choices, &options.context)?;
    let step = outcome::job_prediction(&schedule, &choices, &run, &options.context)?;
    pictures::write_pictures(&step, &schedule, &run, options)?;
    Ok(step)
}

/// Refuses what is wrong with the options or with the job, before any long work.
fn schedule<'a>(job: &'a Job, options: &Options) -> Result<Schedule<'a>> {
    let of_one_call = [
        ("--size", !options.sizes.is_empty() || options.count.is_some()),
        ("--counts", options.counts.is_some()),
        ("--root", options.root.is_some()),
        ("--in-place", options.in_place == Some(true)),
    ];
    if let Some((option, _)) = of_one_call.into_iter().find(|option| option.1) {
        refuse!("{option} is for one call; in a job, each call has its own");
    }
    if options.product.is_some() {
        refuse!("a matrix product overlaps one call; a job has compute phases instead");
    }
    let pictures = writable([&options.html, &options.trace])?;
    options.require_not_inputs(&pictures, job.file.as_deref())?;
    let outputs = [pictures, writable([&options.output])?].concat();
    for file in algorithm_files(job) {
        options.require_not_inputs(&outputs, Some(file.as_ref()))?;
    }
    Schedule::new(PlacedJob::new(job, options)?, &options.context)
}
