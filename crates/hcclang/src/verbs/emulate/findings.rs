//! Collects what the runs of one `emulate` show, and writes the summary.

use hcclang_check::Severity;
use hcclang_ir::{Plan, show_size};
use hcclang_recording::Judgement;

use super::judge::Judge;
use super::result::{EmulatedCall, EmulatedCase, Emulation, ServedCall};
use super::trial::JudgedRun;
use crate::diagnostic::Diagnostic;
use crate::error::{Result, usage};
use crate::options::Options;
use crate::report::{BITS_MAY_VARY, OverallVerdict, page};
use crate::scope::place;
use crate::text::{as_warnings, counted, distinct, fixed};
use crate::verbs::check::PlanFile;

/// The most lines of one kind that the summary has.
pub const LINES_SHOWN: usize = 12;
const FAULTS_SHOWN: usize = 3;

/// What has been found so far. A fault or a warning is told once, at the first call that has it.
#[derive(Default)]
pub struct Findings {
    pub faults: Vec<Diagnostic>,
    pub results: Vec<EmulatedCall>,
    pub served: Vec<ServedCall>,
    pub covered: Vec<EmulatedCase>,
    pub warnings: Vec<String>,
    pub unproved: Vec<String>,
    pub tested: Vec<String>,
    pub numbers_checked: bool,
    pub printed: String,
    algorithm: Option<String>,
    /// The summary's lines after its first.
    pub lines: Vec<String>,
    /// Its last lines.
    pub remarks: Vec<String>,
    pub warning_details: Vec<Diagnostic>,
}

impl Findings {
    pub fn add_run(&mut self, run: &JudgedRun, judge: &Judge) {
        let JudgedRun { judgement, untimed, .. } = run;
        judgement.faults.iter().for_each(|it| self.add_fault(judge.diagnose(it, Severity::Error)));
        self.served = Vec::from_iter(judgement.served.iter().cloned().map(|it| ServedCall {
            position: it.position,
            function: it.function,
            library: it.library,
            call: it.call,
            ranks: it.ranks,
        }));
        self.algorithm.clone_from(&judgement.algorithm);
        self.unproved.extend_from_slice(&judgement.unproved);
        self.add_warnings(judgement, judge);
        let untimed = untimed.iter().map(|cause| format!("warning: no time is predicted: {cause}"));
        self.warnings.extend(untimed);
    }

    pub fn add_fault(&mut self, new: Diagnostic) {
        if !self.faults.iter().any(|known| is_alike(known, &new)) {
            self.faults.push(new);
        }
    }

    pub fn add_warning(&mut self, new: Diagnostic) {
        if !self.warning_details.iter().any(|known| is_alike(known, &new)) {
            self.warnings.push(new.text.clone());
            self.warning_details.push(new);
        }
    }

    /// Adds what a run shows without changing the verdict: its warnings, and what it has only tested.
    pub fn add_warnings(&mut self, judgement: &Judgement, judge: &Judge) {
        self.tested.extend_from_slice(&judgement.tested);
        for warning in &judgement.warnings {
            self.add_warning(judge.diagnose(warning, Severity::Warning));
        }
    }

    /// Saves the last call that is not proved, or else the last call, if the options ask for that.
    /// `case` has the options of the call, unless it is the one that was asked for.
    pub fn save_plan(
        &mut self,
        judgement: &Judgement,
        name: String,
        case: Option<String>,
        options: &Options,
    ) -> Result<()> {
        let Some(output) = PlanFile::of(options)? else { return Ok(()) };
        let path = hcclang_files::normalized(output.path);
        let (calls, file) = (&judgement.calls, path.display());
        let Some(call) = calls.iter().rfind(|call| call.outcome.is_none()).or(calls.last()) else {
            self.lines.push(format!("{file} is not written, as no call has a Plan"));
            return Ok(());
        };
        let plan = Plan { name, ..call.saved_plan().map_err(usage)? };
        output.save(&plan.into(), &options.context)?;
        let is_ok = self.faults.is_empty() && self.unproved.is_empty();
        self.lines.extend(match case {
            Some(case) => Some(format!("the Plan of the call with {case} is in {file}")),
            None => (!is_ok).then(|| format!("one call's Plan is in {file}")),
        });
        Ok(())
    }

    pub fn verdict(&self) -> OverallVerdict {
        match self.faults.first() {
            Some(first) => OverallVerdict::Fault(first.fault.verdict()),
            None => OverallVerdict::without_faults(&self.unproved),
        }
    }

    /// `subject` says what was run.
    pub fn finish(self, subject: &str, judge: &Judge) -> Emulation {
        let verdict = self.verdict();
        let Self { faults, results, served, covered, numbers_checked, printed, .. } = self;
        let (cluster, unproved) = (judge.cluster, distinct(self.unproved));
        let warnings = [as_warnings(cluster.warnings()), distinct(self.warnings)].concat();
        let mut lines = vec![format!("{verdict}: {subject}, on {}", place(cluster))];
        lines.extend(self.lines);
        let may_vary = results.iter().any(|call| call.proved && !call.repeatable);
        lines.extend(may_vary.then(|| BITS_MAY_VARY.to_owned()));
        let tested = distinct(self.tested);
        lines.extend(
            tested.iter().take(LINES_SHOWN).map(|what| format!("tested, not proved: {what}")),
        );
        lines.extend(unproved.iter().take(LINES_SHOWN).map(|what| format!("not proved: {what}")));
        lines.extend(self.remarks);
        let report = with_faults(&warnings, &faults, &lines.join("\n  "));
        let separator = if printed.is_empty() { "" } else { "\n\n" };
        Emulation {
            text: format!("{printed}{separator}{report}"),
            verdict,
            time_us: results.last().and_then(|call| call.time_us),
            topology: cluster.name().to_owned(),
            down: cluster.whole().links_down().to_vec(),
            results,
            served,
            covered,
            runs: Vec::new(),
            algorithm: self.algorithm,
            numbers_checked,
            unproved,
            tested,
            faults,
            warnings,
            warning_details: self.warning_details,
            printed,
        }
    }
}

fn is_alike(one: &Diagnostic, other: &Diagnostic) -> bool {
    (&one.fault.title, &one.lines) == (&other.fault.title, &other.lines)
}

/// A summary, below the warnings and the first few faults.
pub fn with_faults(warnings: &[String], faults: &[Diagnostic], summary: &str) -> String {
    let (shown, hidden) = faults.split_at(faults.len().min(FAULTS_SHOWN));
    let more = format!("and {}, which --json lists\n\n", counted(hidden.len(), "more fault"));
    page(warnings, shown, &format!("{}{summary}", if hidden.is_empty() { "" } else { &more }))
}

/// `512 KiB: predicted 23.1 us on aicpu (bound 2.0 us); 240 transfers`.
pub fn timing_line(call: &EmulatedCall) -> String {
    let predicted = |time| format!("predicted {} us on {}", fixed(time, 1), call.engine);
    let time = call.time_us.map_or("no predicted time".to_owned(), predicted);
    let bound = call.bound_us.map_or(String::new(), |it| format!(" (bound {} us)", fixed(it, 1)));
    let algorithm = call.algorithm.as_ref().map_or(String::new(), |it| format!("; {it}"));
    let (size, transfers) = (show_size(call.bytes), counted(call.transfers, "transfer"));
    format!("{size}: {time}{bound}; {transfers}{algorithm}")
}

pub fn ordering_line(calls: usize) -> String {
    let verb = if calls == 1 { "has" } else { "in a row have" };
    format!("proved: {} {verb} no deadlock, lost notify or race", counted(calls, "call"))
}
