//! Emulates a project: calls its operator with each case, and sums up what comes of it.

use hcclang_check::Severity;
use hcclang_ir::{Verdict, show_size};
use hcclang_recording::{Case, Declined};
use hcclang_runner::EntryPoint;

use super::coverage::{coverage_lines, emulated_case, reproduction_note};
use super::findings::{Findings, ordering_line, timing_line};
use super::judge::{Judge, is_wrong_between_calls};
use super::result::{CaseOutcome, EmulatedCall, Emulation};
use super::sweep::{CaseSweep, SweepAxes};
use super::trial::{Attempt, Trial, TrialResult};
use crate::error::Result;
use crate::options::Options;
use crate::report::OverallVerdict;

/// The calls in a row, as a rule.
const REPEATS: u32 = 2;
/// The same for an operator whose second call is not like its first.
const REPEATS_IF_STATEFUL: u32 = 4;

pub struct OperatorEmulator<'a> {
    pub judge: &'a Judge<'a>,
    pub entry: &'a EntryPoint,
    pub options: &'a Options,
    pub findings: Findings,
}

impl OperatorEmulator<'_> {
    /// Judges each case, up to the first that crashes or hangs. With `axes`, the one case is only
    /// the usual call, and others are tried around it.
    pub fn run(mut self, cases: &[Case], axes: Option<SweepAxes>) -> Result<Emulation> {
        let Self { judge, entry, options, .. } = self;
        let data = options.data && !cases.iter().any(Case::inputs_overlap);
        let mut sweep = axes.map(|axes| CaseSweep::new(judge, entry, axes, &options.context));
        // One size shows whether the operator holds on to its first call's buffers or size.
        let first_with_data = cases.iter().position(|case| case.layout.longest() > 0);
        let mut results = Vec::new();
        for (nth, case) in cases.iter().enumerate() {
            let trial = Trial::new(case.clone(), REPEATS, data).accumulating(options.accumulate);
            let result = self.run_case(trial, sweep.as_mut(), first_with_data == Some(nth))?;
            let outcome = result.outcome();
            results.push(result);
            if let CaseOutcome::Judged(OverallVerdict::Fault(Verdict::Crash | Verdict::Hang)) =
                outcome
            {
                break;
            }
        }
        let (last, case) = (&results[results.len() - 1], &cases[results.len() - 1]);
        let mut attempts = Vec::from_iter(results.iter().cloned().map(Attempt::Judged));
        let mut printed = results.iter().map(|result| &result.printed).find(|it| !it.is_empty());
        let (mut decisive, mut omitted) = (None, Vec::new());
        match sweep {
            Some(mut sweep) if last.is_accepted() && self.findings.faults.is_empty() => {
                sweep.run_around(last)?;
                (attempts, omitted) = (sweep.attempts, sweep.omitted);
                decisive = self.add_sweep(&attempts, &last.trial);
                printed = decisive.as_ref().map(|result| &result.printed);
            }
            Some(mut sweep) => {
                sweep.attempts.retain(|attempt| attempt.trial().key() != last.trial.key());
                attempts.splice(..0, sweep.attempts);
            }
            None => {}
        }

        let Self { mut findings, .. } = self;
        let (collective, has_data) = (case.layout.collective(), last.trial.calls.data);
        if findings.faults.is_empty() {
            let ordered = Some(last.run.judgement.ordered_calls).filter(|&calls| calls > 0);
            findings.lines.extend(ordered.map(ordering_line));
            if findings.unproved.is_empty() {
                let input = if collective.in_place() { "" } else { ", and the input is unchanged" };
                let may_vary = findings.results.iter().any(|call| !call.repeatable);
                let bits = if may_vary { "" } else { ", with the same bits in every call" };
                findings.lines.push(format!("proved: the output is right{bits}{input}"));
            }
            findings.lines.push(String::from(match (has_data, options.data && !data) {
                (true, _) => "ran on numbers: they agree with the reference",
                (false, true) => "not run on numbers, as the input blocks overlap",
                (false, false) => "not run on numbers",
            }));
            findings.lines.extend(coverage_lines(&attempts));
            findings.lines.extend(omitted.iter().map(|what| format!("not covered: {what}")));
        } else if results.iter().any(|result| is_wrong_between_calls(&result.run.judgement)) {
            let advice = "--calls 1 judges it for a caller that has a barrier between calls";
            findings.lines.push(advice.to_owned());
        }
        if !findings.results.is_empty() && options.output.is_none() {
            let advice =
                "to see where the time goes: -o FILE, and `hcclang predict FILE --topology T`";
            findings.remarks.insert(0, advice.to_owned());
        }
        let (saved, other_case) = (decisive.as_ref().unwrap_or(last), decisive.as_ref());
        let other_case = other_case.map(|result| result.trial.options());
        findings.save_plan(&saved.run.judgement, entry.to_string(), other_case, options)?;
        findings.printed = printed.cloned().unwrap_or_default();
        findings.covered = attempts.iter().map(emulated_case).collect();
        findings.numbers_checked = has_data && findings.faults.is_empty();
        Ok(findings.finish(&format!("{entry}, {collective}, {}", last.trial.dtype()), judge))
    }

    /// Judges and times one case, or a call that the sweep finds to stand in for it.
    fn run_case(
        &mut self,
        trial: Trial,
        sweep: Option<&mut CaseSweep>,
        tries_other_buffers: bool,
    ) -> Result<TrialResult> {
        let mut result = self.run_repeatedly(trial)?;
        self.findings.warnings.extend(result.handovers.iter().map(|handover| {
            format!("warning: {} goes to HCCL: {}", handover.function, handover.reason)
        }));
        if let Some(sweep) = sweep.filter(|_| !result.is_accepted())
            && let Some(other) = sweep.find_accepted(&result)?
        {
            let (size, dtype) = (show_size(result.trial.bytes()), result.trial.dtype());
            self.findings.lines.push(format!("{size} of {dtype}: not accepted"));
            self.findings.lines.push(format!("in its place: {}", other.options()));
            result = self.run_repeatedly(other)?;
        }
        if tries_other_buffers
            && result.run.judgement.ordered_calls > 1
            && !result.has_faults()
            && let Some((faulty, what)) = self.find_stale_arguments(&result.trial)?
        {
            result = TrialResult { trial: result.trial, ..faulty };
            let line = format!("right when all calls have the same {what}, but not with others");
            self.findings.lines.push(line);
        }
        self.findings.add_run(&result.run, self.judge);
        self.add_time(&result);
        Ok(result)
    }

    fn run_trial(&self, trial: &Trial) -> Result<TrialResult> {
        self.judge.run_trial(self.entry, trial, true, &self.options.context)
    }

    fn run_repeatedly(&self, mut trial: Trial) -> Result<TrialResult> {
        trial.calls.repeats = self.options.calls.unwrap_or(REPEATS);
        let result = self.run_trial(&trial)?;
        // More calls would only bury a vector kernel's fault under its effects.
        let is_settled = result.has_faults() && result.is_on_aiv();
        if result.run.judgement.stateful && self.options.calls.is_none() && !is_settled {
            trial.calls.repeats = REPEATS_IF_STATEFUL;
            return self.run_trial(&trial);
        }
        Ok(result)
    }

    /// What goes wrong when each call has other buffers and the first has half the size, and which
    /// of the two the operator has kept from its first call.
    fn find_stale_arguments(&self, trial: &Trial) -> Result<Option<(TrialResult, &'static str)>> {
        let halves =
            trial.lengths().iter().map(|&length| if length > 1 { length / 2 } else { length });
        let half = trial.with_lengths(&Vec::from_iter(halves))?.without_data();
        let after_half = self.run_trial(&trial.after(&half))?;
        if !after_half.has_faults() {
            return Ok(None);
        }
        let elsewhere = self.run_trial(&trial.after(trial))?;
        if elsewhere.has_faults() {
            return Ok(Some((elsewhere, "buffers")));
        }
        // A fault at half the size alone does not count, as no one has asked for that size.
        Ok((!self.run_trial(&half)?.has_faults()).then_some((after_half, "size")))
    }

    /// Adds a case's line to the summary, and the case to the results if it has a time.
    fn add_time(&mut self, result: &TrialResult) {
        let (run, findings) = (&result.run, &mut self.findings);
        let verdict = run.judgement.faults.first().map(|fault| fault.verdict());
        if let Some(Some(last)) = run.calls.last().filter(|_| run.calls.iter().all(Option::is_some))
        {
            let mut calls =
                Vec::from_iter(run.calls.iter().flatten().flat_map(|it| it.calls.clone()));
            calls.sort_unstable();
            findings.results.push(EmulatedCall { calls, ..last.clone() });
            let remark = match verdict {
                Some(verdict) if is_wrong_between_calls(&run.judgement) => {
                    format!("; {verdict}; each call alone is right")
                }
                Some(verdict) => format!("; {verdict}"),
                None => String::new(),
            };
            return findings.lines.push(timing_line(last) + &remark);
        }
        let outcome = verdict.map_or("no predicted time".to_owned(), |it| it.to_string());
        let handed = findings.served.iter().find(|call| call.library.is_none()).map(|call| {
            format!(
                "handed to the toolkit's own {}; ",
                call.function.as_deref().unwrap_or("collective")
            )
        });
        let size = show_size(result.trial.bytes());
        findings.lines.push(format!("{size}: {}{outcome}", handed.unwrap_or_default()));
    }

    /// Adds what the sweep has found beside the usual call. Returns the trial that gives the
    /// verdict, unless that is the usual one.
    fn add_sweep(&mut self, attempts: &[Attempt], usual: &Trial) -> Option<TrialResult> {
        let (findings, mut decisive, mut refuses_late) = (&mut self.findings, None, false);
        for attempt in attempts.iter().filter(|attempt| attempt.trial().key() != usual.key()) {
            let options = attempt.trial().options();
            let result = match attempt {
                Attempt::Judged(result) => result,
                Attempt::Unjudged(_, cause) => {
                    findings.unproved.push(format!("the call with {options}: {cause}"));
                    continue;
                }
            };
            let (judgement, outcome) = (&result.run.judgement, result.outcome());
            if judgement.declined == Some(Declined::RefusedByKernel) {
                if !std::mem::replace(&mut refuses_late, true) {
                    findings.warnings.push(format!(
                        "warning: with {options}, the function returns success and its kernel then \
                         fails, which stops the stream; refuse such a call on the host"
                    ));
                }
            } else if result.is_faulty() && result.trial.is_optional {
                findings.warnings.push(format!(
                    "warning: the operator must not be called in place: with {options}, \
                     the verdict is {outcome}"
                ));
            } else if result.is_faulty() {
                let note = reproduction_note(&result.trial);
                for fault in &judgement.faults {
                    let shown = self.judge.diagnose(fault, Severity::Error);
                    findings.add_fault(shown.with_note(note.clone()));
                }
                findings.lines.push(format!("{options}: {outcome}"));
                return Some(result.clone());
            } else if result.is_accepted() && !result.trial.is_optional {
                findings.add_warnings(judgement, self.judge);
                if !judgement.unproved.is_empty() && findings.unproved.is_empty() {
                    let unproved = judgement.unproved.iter();
                    findings
                        .unproved
                        .extend(unproved.map(|what| format!("with {options}, {what}")));
                    decisive = Some(result.clone());
                }
            }
        }
        decisive
    }
}
