//! The samples of counts for which `synthesize` and `tune` choose a V variant.

use hcclang_backends::{backend, relays};
use hcclang_ir::{CallSizes, Collective, CollectiveKind, Plan, Scope, Target};
use hcclang_simulate::{PredictedRun, TimeEstimate};
use hcclang_synthesis::mean_of;
use hcclang_topology::Cluster;
use serde::Serialize;

use crate::baseline::{Baseline, HcclBasis, HcclCalls, HcclRun, HcclTasks};
use crate::call::call_of_given;
use crate::error::{Result, refuse};
use crate::options::{CountsOption, Options};
use crate::shipped::ShippedTimer;
use crate::text::{MICRO, counted, percent};
use crate::verbs::synthesize::Synthesis;

/// Each candidate that leads is timed on every sample.
const MAX_SAMPLES: usize = 64;

/// The predicted times for one sample of counts, in microseconds.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SampleTime {
    /// The largest input or output of any rank.
    pub bytes: u64,
    /// The Plan's time.
    pub time_us: f64,
    /// What no algorithm can beat.
    pub bound_us: f64,
    /// The time of HCCL's choice, unless that cannot run.
    pub hccl_us: Option<f64>,
}

/// A call for each sample of the options' counts, if they have any.
pub fn load_samples(
    kind: CollectiveKind,
    cluster: &Cluster,
    options: &Options,
) -> Result<Vec<CallSizes>> {
    let Some(given) = &options.counts else { return Ok(Vec::new()) };
    let collective = Collective::new(kind, cluster.ranks(), 0, false)?;
    if !kind.is_varied() {
        refuse!("{collective} takes a size; counts are for the V variants");
    }
    if options.in_place == Some(true) {
        refuse!("with counts, a search is out of place; its operator serves calls in place too");
    }
    let mut calls = Vec::new();
    for source in given.each() {
        let file = match source {
            CountsOption::File(path) => format!("{}: ", path.display()),
            _ => String::new(),
        };
        for counts in source.load_samples()? {
            let call = call_of_given(&collective, &CountsOption::Given(counts), options.dtype);
            calls.push(call.or_else(|cause| refuse!("{file}{cause}"))?);
        }
    }
    if !(1..=MAX_SAMPLES).contains(&calls.len()) {
        refuse!("give from 1 to {MAX_SAMPLES} samples of counts, not {}", calls.len());
    }
    Ok(calls)
}

/// Times calls of one V variant on one cluster.
pub struct SampleTimer<'a> {
    pub kind: CollectiveKind,
    pub cluster: &'a Cluster,
    pub target: Target,
    pub options: &'a Options,
}

impl SampleTimer<'_> {
    pub fn runs(&self, plan: &Plan, calls: &[CallSizes]) -> Result<Vec<PredictedRun>> {
        let run = |call| {
            let predict = |it: &_| hcclang_simulate::predict(plan, call, self.cluster, false, it);
            self.options.context.run("predicting", predict)
        };
        calls.iter().map(run).collect()
    }

    /// HCCL's run of each call, as recorded or modelled, if it has one for all of them.
    pub fn hccl_runs(
        &self,
        baseline: &Baseline,
        calls: &[CallSizes],
        remarks: &mut Vec<String>,
    ) -> Result<Option<Vec<HcclRun>>> {
        let none = HcclCalls::new(self.kind, self.cluster, None, &[], self.options)?;
        let calls = HcclCalls { sizes: calls.to_vec(), ..none };
        baseline.runs(&calls, self.target, remarks, self.options)?.collect()
    }

    /// The same for our stand-in for its choice, unless that cannot run.
    pub fn stand_in_runs(&self, calls: &[CallSizes]) -> Result<Option<Vec<HcclRun>>> {
        let &Self { kind, cluster, target, options } = self;
        let collective = Collective::new(kind, cluster.ranks(), 0, false)?;
        let size = Scope::bytes_of(&collective, &calls[0]);
        let plan = ShippedTimer { cluster, target, options }.stand_in(&collective, size);
        let runs = plan.and_then(|plan| Ok((self.runs(&plan, calls)?, plan)));
        options.context.interrupt().poll()?;
        let Ok((runs, plan)) = runs else { return Ok(None) };
        let run = |(run, sizes): (PredictedRun, &CallSizes)| {
            let (name, algorithm) = (plan.name.clone(), String::new());
            let (basis, engine, sizes) = (HcclBasis::StandIn, target.name, sizes.clone());
            let plan = plan.clone();
            HcclRun { tasks: HcclTasks { basis, name, algorithm, engine, plan, sizes }, run }
        };
        Ok(Some(runs.into_iter().zip(calls).map(run).collect()))
    }
}

/// The largest input or output in the first of some samples.
pub fn first_size(kind: CollectiveKind, cluster: &Cluster, samples: &[CallSizes]) -> Result<u64> {
    Ok(Scope::bytes_of(&Collective::new(kind, cluster.ranks(), 0, false)?, &samples[0]))
}

pub fn mean_run<'a>(runs: impl IntoIterator<Item = &'a PredictedRun>) -> TimeEstimate {
    mean_of(&Vec::from_iter(runs.into_iter().map(PredictedRun::estimate)))
}

impl Synthesis {
    /// Gives it the times of all samples, if there are any.
    pub(crate) fn over_samples(
        mut self,
        timer: &SampleTimer,
        baseline: &Baseline,
        samples: &[CallSizes],
    ) -> Result<Self> {
        if samples.is_empty() {
            return Ok(self);
        }
        let runs = timer.runs(&self.plan, samples)?;
        let hccl = match timer.hccl_runs(baseline, samples, &mut Vec::new())? {
            None if self.hccl.is_some() => timer.stand_in_runs(samples)?,
            real => real,
        };
        let mean = mean_run(&runs);
        (self.time_us, self.bound_us) = (mean.time * MICRO, mean.bound * MICRO);
        self.range_us = mean.range(timer.cluster).map(|time| time * MICRO);
        self.hccl = hccl.as_ref().map(|all| all[0].tasks.name.clone());
        self.hccl_basis = hccl.as_ref().map(|all| all[0].tasks.basis);
        self.hccl_us = hccl.as_ref().map(|all| mean_run(all.iter().map(|it| &it.run)).time * MICRO);
        let time = |(nth, run): (usize, &PredictedRun)| SampleTime {
            bytes: run.bytes,
            time_us: run.time * MICRO,
            bound_us: run.bound.time * MICRO,
            hccl_us: hccl.as_ref().map(|all| all[nth].run.time * MICRO),
        };
        self.samples = runs.iter().enumerate().map(time).collect();
        Ok(self)
    }
}

/// The line of a report that says how several samples differ.
pub fn summary(samples: &[SampleTime]) -> String {
    if samples.len() < 2 {
        return String::new();
    }
    let shares = samples.iter().map(|it| it.bound_us / it.time_us.max(f64::MIN_POSITIVE));
    let [least, most] = [shares.clone().fold(1.0, f64::min), shares.fold(0.0, f64::max)];
    format!(
        "\n  counts  Times are the means of {}, which reach from {} to {} of their bounds.",
        counted(samples.len(), "sample"),
        percent(least, 1),
        percent(most, 1)
    )
}

/// What a job must do to get an All2AllV of these Plans, if each rank's own counts are not enough.
pub fn all_counts_remark(plans: &[&Plan]) -> Option<String> {
    let first = plans.first().filter(|it| it.collective.kind() == CollectiveKind::All2AllV)?;
    backend(first.target.engine)?;
    let cause = match plans {
        _ if plans.iter().any(|plan| relays(plan)) => "relays blocks",
        [_, _, ..] => "is chosen by size",
        _ => return None,
    };
    Some(format!(
        "this All2AllV {cause}, so its operator is HcclAlltoAllVC, which takes the counts of all \
         ranks; a job that calls HcclAlltoAllV gets HCCL's own algorithm, and HCCL's time"
    ))
}
