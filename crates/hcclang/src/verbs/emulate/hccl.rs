//! Records calls of HCCL's own library, for the verbs that compare with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use hcclang_formats::TunerAction;
use hcclang_ir::{CallSizes, ExpansionMode, Plan};
use hcclang_recording::Case;
use hcclang_runner::{Build, CostTable, Tools};
use hcclang_topology::Cluster;

use super::batch::{first_line, in_parallel};
use super::judge::{Judge, require_served};
use super::request::require_few_ranks;
use super::sdk::installation;
use super::trial::{Trial, TrialResult};
use crate::context::Context;
use crate::error::Result;
use crate::options::Options;
use crate::text::counted;

/// HCCL's built libraries, installed in the emulated toolkit.
pub struct HcclLibrary {
    folder: PathBuf,
    tools: Tools,
    build: Build,
}

/// How HCCL chooses its algorithm.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Selector {
    /// As the environment says.
    AsConfigured,
    /// By its built-in thresholds, as it does by default.
    Default,
    /// By its table of costs, after this change to it.
    ByCost(Option<TunerAction>),
}

/// What HCCL did for one call.
#[derive(Debug, Clone, Default)]
pub struct RecordedCall {
    /// Its name for what it ran.
    pub algorithm: Option<String>,
    /// Unless the call failed.
    pub tasks: Option<RecordedTasks>,
    /// Why the call is not proved right.
    pub doubt: Option<String>,
    /// Whether it is shown to be wrong.
    pub is_faulty: bool,
    /// What each rank's tuner plugin was shown.
    pub cost_tables: Vec<CostTable>,
}

#[derive(Debug, Clone)]
pub struct RecordedTasks {
    pub plan: Arc<Plan>,
    pub sizes: CallSizes,
    pub time_us: f64,
}

impl HcclLibrary {
    /// Refuses clusters on which it cannot be run.
    pub fn open(folder: &Path, clusters: &[Cluster], options: &Options) -> Result<Self> {
        let (_task, interrupt) =
            (options.context.task("loading HCCL"), options.context.interrupt());
        let tools = Tools::get(&installation(options), interrupt)?;
        let build = Build::of_hccl(folder, &tools, interrupt)?;
        for cluster in clusters {
            require_served(&build, cluster)?;
            require_few_ranks(cluster)?;
        }
        Ok(Self { folder: folder.to_owned(), tools, build })
    }

    /// Makes each call once, or twice on the AIV, without data, in a communicator of its own.
    pub fn record(
        &self,
        calls: &[(Case, Selector)],
        cluster: &Cluster,
        mode: ExpansionMode,
        options: &Options,
    ) -> Result<Vec<RecordedCall>> {
        let for_run =
            Options { engine: vec![mode], timeout: options.timeout, ..Options::default() };
        // The first call of a kernel also clears its flags, so only the second is like any other.
        let repeats = if mode == ExpansionMode::Aiv { 2 } else { 1 };
        let run = |(case, selector): &(Case, Selector), context: &Context| -> Result<_> {
            let mut judge =
                Judge::new(&self.tools, Some(&self.build), cluster, &self.folder, &for_run)?;
            judge.runner.variables.extend(match *selector {
                Selector::AsConfigured => Vec::new(),
                Selector::Default => vec![("HCCL_USE_NEW_SELECTOR".into(), "0".into())],
                Selector::ByCost(rule) => {
                    self.tools.tuner_probe(rule.map(|it| (it.names, it.cost)))
                }
            });
            let entry = self.build.exports.entry_point(case.layout.collective().kind(), None)?;
            let result =
                judge.run_trial(&entry, &Trial::new(case.clone(), repeats, false), true, context);
            Ok(match result {
                Ok(result) => recorded_call(result, cluster),
                Err(error) => {
                    RecordedCall { doubt: Some(first_line(&error)), ..Default::default() }
                }
            })
        };
        let status = |done| format!("recording HCCL, {done} of {}", counted(calls.len(), "call"));
        let (task, done) = (options.context.task(status(0)), std::cell::Cell::new(0));
        let goes_on = |recorded: &Result<_>| {
            done.set(done.get() + 1);
            task.rename(status(done.get()));
            recorded.is_ok()
        };
        in_parallel(calls, cluster.ranks(), &run, &goes_on, &options.context)?.into_iter().collect()
    }
}

fn recorded_call(result: TrialResult, cluster: &Cluster) -> RecordedCall {
    let (judgement, outcome) = (&result.run.judgement, result.outcome());
    let tasks = || {
        let time_us = result.run.calls.last()?.as_ref()?.time_us?;
        let (plan, sizes) = judgement.calls.last()?.on_cluster(cluster.ranks()).ok()?;
        Some(RecordedTasks { plan, sizes, time_us })
    };
    let fault = judgement.faults.first().map(|fault| &fault.title);
    let cause = fault.or(judgement.unproved.first()).or(result.run.untimed.first());
    RecordedCall {
        algorithm: judgement.algorithm.clone(),
        tasks: tasks().filter(|_| result.is_accepted()),
        doubt: match cause {
            Some(cause) => Some(format!("{outcome}: {cause}")),
            None => (!result.is_accepted()).then(|| outcome.to_string()),
        },
        is_faulty: result.is_faulty(),
        cost_tables: result.cost_tables,
    }
}
