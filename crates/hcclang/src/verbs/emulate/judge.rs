//! Has a run judged by the checker, and predicts the times of its calls.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use hcclang_check::{Excerpt, Severity};
use hcclang_files::normalized;
use hcclang_ir::ccu::Cann;
use hcclang_ir::{Fault, Interrupt, Scope, Source, Verdict};
use hcclang_recording::{
    JudgeError, JudgedCall, Judgement, OvertakenRead, Recording, Stop, judge_operator,
};
use hcclang_runner::{Build, EntryPoint, Run, Runner, Tools};
use hcclang_topology::{Chip, Cluster};

use super::result::EmulatedCall;
use super::trial::{JudgedRun, Trial, TrialResult};
use crate::context::Context;
use crate::diagnostic::Diagnostic;
use crate::error::{Result, refuse, usage};
use crate::options::Options;
use crate::plan::PlanHandle;
use crate::text::MICRO;

/// How much is shown of what an operator prints.
const PRINTED_BYTES: u64 = 1500;

/// What all runs of one `emulate` share. Several can go on at once.
pub struct Judge<'a> {
    pub runner: Runner<'a>,
    pub cluster: &'a Cluster,
    /// The folder from which source files are named.
    pub project: &'a Path,
    /// The call stacks of the waits that have taken a later value in a test.
    tested_waits: Mutex<HashSet<Vec<(String, u32)>>>,
}

impl<'a> Judge<'a> {
    pub fn new(
        tools: &'a Tools,
        build: Option<&'a Build>,
        cluster: &'a Cluster,
        project: &'a Path,
        options: &Options,
    ) -> Result<Self> {
        let is_hccl = build.is_some_and(|build| build.is_hccl);
        build.map(|build| require_served(build, cluster)).transpose()?;
        let sharing = match (options.exclusive || is_hccl, options.command.is_empty()) {
            (true, _) => Some("exclusive"),
            (false, true) => Some("hccl-first"),
            // A program's own calls show whether HCCL comes first.
            (false, false) => None,
        };
        let version = options.cann.map(|cann| match cann {
            Cann::V9_1 => "9.1",
            Cann::V9_2 => "9.2",
        });
        let mode = options.engine.first().map(|mode| mode.variable());
        let settings = [
            ("HCCLANG_SHARING", sharing),
            ("HCCLANG_CANN", version),
            ("HCCL_OP_EXPANSION_MODE", mode),
        ];
        let given = settings.into_iter().filter_map(|(name, it)| Some((name.into(), it?.into())));
        let of_cluster = cluster.spec().variables().into_iter().map(|(name, it)| (name, it.into()));
        let (timeout, variables) =
            (options.timeout.as_secs_f64(), of_cluster.chain(given).collect());
        Ok(Self {
            runner: Runner { tools, build, timeout, variables },
            cluster,
            project,
            tested_waits: Mutex::default(),
        })
    }

    /// Makes a trial's calls, and judges them.
    pub fn run_trial(
        &self,
        entry: &EntryPoint,
        trial: &Trial,
        is_timed: bool,
        context: &Context,
    ) -> Result<TrialResult> {
        let (_task, calls) = (context.task("running"), &trial.calls);
        let run = self.runner.call(entry, calls, context.interrupt())?;
        if run.ending.stop == Some(Stop::Flood) && calls.max_log_bytes.is_some() {
            refuse!("it makes very many tasks, or never ends; give those options to see");
        }
        let cases = [calls.first.as_ref().unwrap_or(&calls.case), &calls.case];
        let judge = |recording| judge_operator(&recording, cases, &run.ending, context.interrupt());
        let mut judgement = self.read_run(&run, &judge, context)?;
        if calls.late_read.is_none() {
            self.test_overtaken_reads(entry, trial, &mut judgement, context)?;
        }
        let judged = self.time_calls(judgement, is_timed, context)?;
        let at_fault = judged.judgement.faults.iter().flat_map(|fault| &fault.ranks).next();
        let printed = at_fault.map(|&rank| (rank, run.printed(rank, PRINTED_BYTES)));
        let printed = printed.filter(|(_, text)| !text.is_empty());
        Ok(TrialResult {
            trial: trial.clone(),
            run: Arc::new(judged),
            printed: printed
                .map_or(String::new(), |(rank, it)| format!("rank {rank} printed:\n{it}")),
            handovers: run.handovers(),
            log_bytes: run.log_bytes(),
            cost_tables: run.cost_tables(),
        })
    }

    /// Repeats a trial for each wait that may come too late for its value, and has it come too late.
    fn test_overtaken_reads(
        &self,
        entry: &EntryPoint,
        trial: &Trial,
        judgement: &mut Judgement,
        context: &Context,
    ) -> Result<()> {
        for OvertakenRead { test, fault, claim, call, lines } in
            std::mem::take(&mut judgement.overtaken)
        {
            let tested = || self.tested_waits.lock().unwrap_or_else(PoisonError::into_inner);
            if judgement.faults.is_empty() && !tested().contains(&lines) {
                let mut late = trial.clone();
                late.calls.late_read = Some(test);
                if let Some(effect) =
                    self.run_trial(entry, &late, false, context)?.run.judgement.faults.first()
                {
                    let note = format!("in a run in which it comes too late, {}", effect.title);
                    judgement.faults.push(fault.note(note));
                    judgement.void_proof(call);
                    continue;
                }
                tested().extend(Some(lines).filter(|lines| !lines.is_empty()));
            }
            judgement.tested.push(claim);
        }
        if !judgement.faults.is_empty() {
            judgement.tested.clear();
        }
        Ok(())
    }

    /// Reads a run's logs, and gives them to `judge`.
    pub fn read_run(
        &self,
        run: &Run,
        judge: &dyn Fn(Recording) -> Result<Judgement, JudgeError>,
        context: &Context,
    ) -> Result<Judgement> {
        if run.ran_out_of_memory() {
            refuse!(
                "this machine ran out of memory and killed a rank, so there is no verdict; \
                 use --no-data, or a smaller size"
            );
        }
        let (_task, interrupt) = (context.task("proving the recording"), context.interrupt());
        let judgement = self.runner.read(run, interrupt);
        let judgement = judgement.and_then(judge).map_err(|error| context.failure(error))?;
        if let [first, others @ ..] = &judgement.unimplemented[..] {
            // The command itself puts `error: ` before the first.
            let first = self.diagnose(first, Severity::Nested).text;
            let others = others.iter().map(|fault| self.diagnose(fault, Severity::Error).text);
            return Err(usage(Vec::from_iter([first].into_iter().chain(others)).join("\n\n")));
        }
        Ok(judgement)
    }

    /// Predicts the time of each call, if that is wanted.
    pub fn time_calls(
        &self,
        judgement: Judgement,
        is_timed: bool,
        context: &Context,
    ) -> Result<JudgedRun> {
        let interrupt = context.interrupt();
        let (mut calls, mut untimed) = (Vec::new(), Vec::new());
        for call in &judgement.calls {
            let is_proved = call.outcome.is_some();
            let has_time = is_timed && (is_proved || judgement.is_timed());
            let times = match has_time.then(|| self.predict(call, interrupt)).transpose() {
                Ok(times) => times,
                Err(cause) => {
                    interrupt.poll()?;
                    untimed.extend(is_proved.then_some(cause));
                    None
                }
            };
            calls.push((is_proved || times.is_some()).then(|| emulated_call(call, times)));
        }
        Ok(JudgedRun { judgement, calls, untimed })
    }

    /// The time and its lower bound, in seconds.
    fn predict(&self, call: &JudgedCall, interrupt: &Interrupt) -> Result<(f64, f64), String> {
        let (plan, sizes) = call.on_cluster(self.cluster.ranks()).map_err(|it| it.to_string())?;
        let found = hcclang_simulate::predict(&plan, &sizes, self.cluster, false, interrupt);
        found.map(|found| (found.time, found.bound.time)).map_err(|error| error.to_string())
    }

    /// A fault with the text of its lines.
    pub fn diagnose(&self, fault: &Fault, severity: Severity) -> Diagnostic {
        Diagnostic::new(fault.clone(), severity, &|source: &Source| {
            let path = normalized(self.project.join(&source.file));
            Excerpt { line: line_of(&path, source.line), path: path.display().to_string() }
        })
    }
}

/// Refuses a cluster on which HCCL would only hand its calls to code that is not in its libraries.
pub fn require_served(build: &Build, cluster: &Cluster) -> Result<()> {
    if build.is_hccl && cluster.chip() != Chip::Ascend950 {
        refuse!("HCCL's libraries serve only the 950, and {} is of another chip", cluster.name());
    }
    Ok(())
}

/// Whether each call alone is right, and the fault lies in how calls follow one another.
pub fn is_wrong_between_calls(judgement: &Judgement) -> bool {
    use Verdict::{Deadlock, LostSignal, Race};
    judgement.faults.first().is_some_and(|it| matches!(it.verdict(), Deadlock | LostSignal | Race))
        && judgement.calls.last().is_some_and(|call| call.outcome.is_some())
}

fn emulated_call(call: &JudgedCall, times: Option<(f64, f64)>) -> EmulatedCall {
    let collective = call.layout.collective();
    EmulatedCall {
        calls: call.numbers.clone(),
        proved: call.outcome.is_some(),
        engine: call.engine.to_string(),
        algorithm: call.algorithm.clone(),
        collective: collective.name().to_owned(),
        ranks: collective.ranks(),
        in_place: collective.in_place(),
        root: collective.root(),
        bytes: Scope::bytes_of(collective, call.layout.call()),
        transfers: PlanHandle::from(Arc::clone(&call.plan)).stats().transfers,
        same_bits: call.outcome.is_some_and(|outcome| outcome.same_bits),
        rank_order: call.outcome.is_some_and(|outcome| outcome.rank_order),
        repeatable: call.outcome.is_some_and(|outcome| outcome.repeatable),
        time_us: times.map(|(time, _)| time * MICRO),
        bound_us: times.map(|(_, bound)| bound * MICRO).filter(|&bound| bound > 0.0),
    }
}

/// A line of a file in any encoding, counted from 1.
fn line_of(path: &Path, number: u32) -> Option<String> {
    let bytes = path.is_file().then(|| std::fs::read(path).ok())??;
    let line = bytes.split(|&byte| byte == b'\n').nth((number as usize).checked_sub(1)?)?;
    Some(String::from_utf8_lossy(line).trim_start_matches('\u{feff}').to_owned())
}
