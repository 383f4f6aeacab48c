//! Runs the checker on a loaded source, and formats its report.

use std::collections::HashSet;

use hcclang_check::Severity;
use hcclang_ir::{Counts, Fault, Plan, Rank, Verdict, group_digits};

use super::loaded::{LoadedSource, ScopedPlan};
use crate::call::count_step;
use crate::context::Context;
use crate::error::Result;
use crate::plan::PlanHandle;
use crate::report::{BITS_MAY_VARY, OverallVerdict, Report, page};
use crate::text::{as_warnings, distinct, listed, not_proved, quoted};

impl LoadedSource {
    /// The report on the first wrong Plan, or on all Plans if none is wrong.
    pub fn prove(&self, context: &Context) -> Result<Report> {
        if self.plans.is_empty() {
            let faults = self.diagnose(&self.import_faults, Severity::Error);
            let verdict = OverallVerdict::Fault(faults[0].fault.verdict());
            let file = if self.path.is_some() { self.file_name() } else { "the text".to_owned() };
            let text = page(&[], &faults, &format!("{verdict}: {file} gives no Plan"));
            return Ok(Report { verdict, faults, text, ..Report::default() });
        }
        let proofs = self.plans.iter().map(|it| it.plan.prove(self.cluster(), context));
        let proofs = proofs.collect::<Result<Vec<_>>>()?;
        let wrong = proofs.iter().position(Result::is_err);
        let ScopedPlan { plan, scope } = &self.plans[wrong.unwrap_or(0)];
        let faults = match &proofs[wrong.unwrap_or(0)] {
            Ok(_) => Vec::new(),
            Err(faults) => {
                let as_written = self.faults_as_written(plan, faults[0].verdict(), context)?;
                self.diagnose(as_written.as_ref().unwrap_or(faults), Severity::Error)
            }
        };
        let proved = || proofs.iter().flatten().map(|proved| proved.report());
        let unsafe_calls = proved().flat_map(|it| self.diagnose(&it.warnings, Severity::Warning));
        let (mut unsafe_calls, mut texts) = (Vec::from_iter(unsafe_calls), HashSet::new());
        unsafe_calls.retain(|warning| texts.insert(warning.text.clone()));
        let unproved = distinct(proved().filter_map(|it| it.unproved.clone()));
        let bundle = self.bundle.as_ref().filter(|_| wrong.is_none());
        let mut report = Report {
            verdict: match faults.first() {
                Some(first) => OverallVerdict::Fault(first.fault.verdict()),
                None => OverallVerdict::without_faults(&unproved),
            },
            name: bundle.unwrap_or(&plan.name).clone(),
            collective: plan.collective.name().to_owned(),
            ranks: plan.collective.ranks(),
            in_place: plan.collective.in_place(),
            target: plan.target.name,
            same_bits: wrong.is_none() && proved().all(|it| it.same_bits),
            rank_order: wrong.is_none() && proved().all(|it| it.rank_order),
            repeatable: wrong.is_none() && proved().all(|it| it.repeatable),
            safe_in_sequence: wrong.is_none() && unsafe_calls.is_empty(),
            unproved,
            faults,
            warnings: as_warnings(&[&self.warnings[..], &self.runtime_warnings].concat()),
            ..Report::default()
        };
        report.warnings.extend(unsafe_calls.iter().map(|warning| warning.text.clone()));
        report.warning_details = unsafe_calls;
        let others = self.plans[1..].iter().filter(|_| bundle.is_some()).map(|it| &it.plan);
        for stats in others.chain([plan]).map(PlanHandle::stats) {
            report.transfers = report.transfers.max(stats.transfers);
            report.waits = report.waits.max(stats.waits);
            report.queues = report.queues.max(stats.queues);
            report.scratch_blocks = report.scratch_blocks.max(stats.scratch_blocks);
        }

        let (verdict, name) = (report.verdict, quoted(&report.name));
        let both = if proofs.len() > 1 && wrong.is_none() { " and in place too" } else { "" };
        let head =
            format!("{verdict}: {name}, {}{both}, for target {}", plan.collective, report.target);
        let mut summary = match (&self.bundle, wrong) {
            (Some(bundle), Some(_)) => {
                vec![head, format!("  in Bundle {}, for {scope}", quoted(bundle))]
            }
            (Some(_), None) => {
                [vec![format!("{verdict}: Bundle {name}")], self.entry_lines()].concat()
            }
            (None, Some(_)) => vec![head],
            (None, None) => vec![head, figures(&report, plan)],
        };
        summary.extend(not_proved(&report.unproved));
        report.text = page(&report.warnings, &report.faults, &summary.join("\n"));
        Ok(report)
    }

    /// Fails with the report if a Plan has a fault. It may be unproved.
    pub fn require_no_fault(&self, context: &Context) -> Result<()> {
        let mut is_wrong = self.plans.is_empty();
        for ScopedPlan { plan, .. } in &self.plans {
            is_wrong = is_wrong || plan.prove(self.cluster(), context)?.is_err();
        }
        if is_wrong { Err(self.prove(context)?.into()) } else { Ok(()) }
    }

    /// Whether it is a recording that is right only with a barrier between calls.
    pub(crate) fn needs_barrier(&self, context: &Context) -> Result<bool> {
        match (&self.bundle, &self.plans[..]) {
            (None, [only]) => only.plan.needs_barrier(context),
            _ => Ok(false),
        }
    }

    /// The faults of a Plan whose steps are the user's own lines, if this Plan's are not.
    fn faults_as_written(
        &self,
        plan: &Plan,
        verdict: Verdict,
        context: &Context,
    ) -> Result<Option<Vec<Fault>>> {
        let written = match (&self.program, &self.text) {
            // Merged and staged transfers would blur which line is wrong.
            (Some(program), _) if verdict == Verdict::WrongResult => {
                Some(program.compile_verbatim(context)?)
            }
            (None, Some(saved)) if !saved.has_own_lines => {
                let (name, root) = (self.file_name(), plan.collective.root().unwrap_or(0));
                let read =
                    |it: &_| hcclang_formats::read_with_own_lines(&name, &saved.text, root, it);
                let mut plans = context.run("proving", read)?.plans.into_iter();
                let same =
                    plans.find(|it| it.base.collective.in_place() == plan.collective.in_place());
                same.map(|same| PlanHandle::from(same).for_target(Some(plan.target)))
            }
            _ => None,
        };
        let proof = written.map(|plan| plan.prove(self.cluster(), context)).transpose()?;
        Ok(proof.and_then(Result::err))
    }

    /// A line for each Plan of a Bundle. Those that differ only in their roots share one.
    fn entry_lines(&self) -> Vec<String> {
        let mut lines = Vec::<([String; 2], Vec<Rank>)>::new();
        for ScopedPlan { plan, scope } in &self.plans {
            let start = format!("  {}, {}", quoted(&plan.name), without_root(plan));
            let ends = [start, format!(", for target {}; {scope}", plan.target.name)];
            match lines.iter_mut().find(|(known, _)| *known == ends) {
                Some((_, roots)) => roots.extend(plan.collective.root()),
                None => lines.push((ends, Vec::from_iter(plan.collective.root()))),
            }
        }
        let line = |([start, end], roots): ([String; 2], Vec<Rank>)| match roots.is_empty() {
            true => start + &end,
            false => format!("{start}, root {}{end}", listed(roots)),
        };
        lines.into_iter().map(line).collect()
    }
}

fn without_root(plan: &Plan) -> String {
    let (it, ranks) = (&plan.collective, hcclang_ir::counted(plan.collective.ranks(), "rank"));
    format!("{}{} on {ranks}", if it.in_place() { "in-place " } else { "" }, it.name())
}

fn figures(report: &Report, plan: &Plan) -> String {
    let counts = match (&plan.counts, count_step(plan)) {
        (Counts::Exactly { count, .. }, _) => format!("count {count} only"),
        (_, Some(step)) if step != 1 => format!("multiples of {step}"),
        _ => "every count".to_owned(),
    };
    let yes = |holds| if holds { "yes" } else { "no" };
    let four_digits: f64 = format!("{:.3e}", report.scratch_blocks).parse().unwrap_or_default();
    format!(
        "  transfers: {}; waits: {}; most queues on a rank: {}; most scratch, in blocks: {four_digits}\n  \
         serves {counts}; same bits on all ranks: {}; reduces in rank order: {}{}",
        group_digits(report.transfers),
        group_digits(report.waits),
        report.queues,
        yes(report.same_bits),
        yes(report.rank_order),
        if report.repeatable { String::new() } else { format!("\n  {BITS_MAY_VARY}") },
    )
}
