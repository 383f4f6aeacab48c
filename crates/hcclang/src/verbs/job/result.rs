//! What `predict` returns for a job, and its text.

use std::fmt;

use hcclang_ir::{group_digits, show_size};
use serde::Serialize;

use crate::baseline::HcclBasis;
use crate::engine::described;
use crate::prediction::LinkLoad;
use crate::report::OverallVerdict;
use crate::scope::place_with;
use crate::text::{counted, distinct, fixed, not_proved, percent, quoted, range, row, table};

/// The most rows of calls that are printed.
const SHOWN: usize = 20;

/// The predicted run of a job's step. Times are in microseconds.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct JobPrediction {
    /// As `check` gives it for the calls' algorithms.
    pub verdict: OverallVerdict,
    /// What could not be judged, by algorithm.
    pub unproved: Vec<String>,
    /// The job's name, or else its file's.
    pub name: String,
    /// The cluster's name.
    pub topology: String,
    /// Its links that are down.
    pub down: Vec<String>,
    /// Its slow links and late ranks, and its routing unless that is the default.
    pub conditions: Vec<String>,
    /// How many ranks it has.
    pub ranks: u32,
    /// Until the last task has ended on its last rank.
    pub time_us: f64,
    /// Nine measurements in ten should fall between these two times, if the phases are as given.
    pub range_us: [f64; 2],
    /// The step's time if calls took none.
    pub compute_us: f64,
    /// The rest: the communication that compute does not hide.
    pub exposed_us: f64,
    /// The call that has most of the critical path, if any is on it.
    pub blamed_call: Option<String>,
    /// The link that limits that call longest there, with its load in the whole step.
    pub blamed_link: Option<LinkLoad>,
    /// The other calls that use that link while that call runs.
    pub competing_calls: Vec<String>,
    /// In the job's order.
    pub tasks: Vec<TaskTime>,
    /// Each directed link.
    pub links: Vec<LinkLoad>,
    /// What the user should know, as the command prints it.
    pub warnings: Vec<String>,
}

/// One task in the predicted step.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TaskTime {
    /// As in the job.
    pub name: String,
    /// `compute`, or the collective.
    pub kind: String,
    /// Its ranks or groups, in words.
    pub group: String,
    /// For a call: the algorithm, with the family that a selector picked.
    pub algorithm: Option<String>,
    /// For a call: the engine.
    pub target: Option<&'static str>,
    /// For HCCL's own choice: what its time is predicted from.
    pub hccl_basis: Option<HcclBasis>,
    /// The bytes of a rank's larger buffer.
    pub bytes: u64,
    /// When its first rank starts it.
    pub start_us: f64,
    /// When its last rank ends it.
    pub end_us: f64,
    /// What it takes in its slowest group, from the arrival of that group's last member.
    pub time_us: f64,
    /// What it takes on an idle cluster, with all of its groups at once.
    pub alone_us: f64,
    /// Its share of the critical path.
    pub critical_us: f64,
}

impl JobPrediction {
    pub(super) fn title(&self) -> String {
        let place = place_with(&self.topology, &self.down, &self.conditions);
        let engines = distinct(self.tasks.iter().filter_map(|task| task.target.map(described)));
        let engines = if engines.is_empty() {
            String::new()
        } else {
            format!(", for {}", engines.join(" and "))
        };
        let (name, ranks) = (self.name.escape_debug(), counted(self.ranks, "rank"));
        format!("Predicted step of {name} on {place}, {ranks}{engines}")
    }

    /// Pairs of a heading and a line.
    pub(super) fn summary(&self) -> Vec<[String; 2]> {
        let share = percent(self.exposed_us / self.time_us.max(f64::MIN_POSITIVE), 0);
        let [time, compute, exposed] =
            [self.time_us, self.compute_us, self.exposed_us].map(|time| fixed(time, 1));
        let mut lines = vec![
            ("step", format!("{time} us, 90% range {}", range(self.range_us))),
            ("compute", format!("{compute} us, if calls took no time")),
            ("exposed communication", format!("{exposed} us, {share} of the step")),
        ];
        let blamed = self.tasks.iter().find(|task| self.blamed_call.as_ref() == Some(&task.name));
        lines.extend(blamed.map(|TaskTime { name, kind, group, critical_us, .. }| {
            let (name, critical) = (quoted(name), fixed(*critical_us, 1));
            (
                "call to blame",
                format!("{name}, {kind} on {group}: {critical} us of the critical path"),
            )
        }));
        lines.extend(blamed.map(|_| match &self.blamed_link {
            Some(LinkLoad { from, to, layer, busy, .. }) => {
                let busy = percent(*busy, 0);
                (
                    "link to blame",
                    format!("{from} to {to}, layer {layer}: busy for {busy} of the step"),
                )
            }
            None => ("link to blame", "none limits that call".to_owned()),
        }));
        if let [first, others @ ..] = &self.competing_calls[..] {
            let more = if others.is_empty() {
                String::new()
            } else {
                format!(" and {}", counted(others.len(), "other call"))
            };
            lines.push(("shared with", quoted(first) + &more));
        }
        lines.into_iter().map(|(heading, line)| [heading.to_owned(), line]).collect()
    }

    /// A heading, and a row for each set of equal calls, by their share of the critical path.
    pub(super) fn call_rows(&self) -> Vec<Vec<String>> {
        fn key(it: &TaskTime) -> impl Ord {
            (&it.algorithm, &it.group, it.target, it.bytes)
        }
        let mut calls =
            Vec::from_iter(self.tasks.iter().enumerate().filter(|it| it.1.target.is_some()));
        calls.sort_by_key(|call| key(call.1));
        let mut sets = Vec::from_iter(calls.chunk_by(|a, b| key(a.1) == key(b.1)));
        let sum = |set: &[(usize, &TaskTime)], of: fn(&TaskTime) -> f64| {
            set.iter().map(|call| of(call.1)).sum::<f64>()
        };
        sets.sort_by(|a, b| {
            let [one, other] = [a, b].map(|set| sum(set, |it| it.critical_us));
            other.total_cmp(&one).then(a[0].0.cmp(&b[0].0))
        });
        let mut rows = vec![row!["first call", "calls", "group", "size", "algorithm", "engine"]];
        rows[0].extend(row!["alone us", "in step us", "critical us"]);
        for set in sets {
            let (first, calls) = (set[0].1, set.len() as f64);
            let mark =
                if first.hccl_basis == Some(HcclBasis::StandIn) { ", a stand-in" } else { "" };
            let algorithm = format!("{}{mark}", first.algorithm.as_deref().unwrap_or_default());
            let (name, count) = (first.name.escape_debug(), group_digits(set.len() as u64));
            let (size, engine) = (show_size(first.bytes), first.target.unwrap_or_default());
            let times = [
                sum(set, |it| it.alone_us) / calls,
                sum(set, |it| it.time_us) / calls,
                sum(set, |it| it.critical_us),
            ];
            let mut cells = row![name, count, first.group, size, algorithm, engine];
            cells.extend(times.map(|time| fixed(time, 1)));
            rows.push(cells);
        }
        rows
    }

    /// What the times of HCCL's calls are predicted from.
    pub(super) fn notes(&self) -> Vec<String> {
        let stand_ins = self.tasks.iter().filter(|it| it.hccl_basis == Some(HcclBasis::StandIn));
        let targets = stand_ins.filter_map(|it| it.target);
        let bases = distinct(self.tasks.iter().filter_map(|it| it.hccl_basis));
        bases.iter().map(|basis| basis.note(targets.clone()).to_owned()).collect()
    }
}

impl fmt::Display for JobPrediction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summary = table(self.summary().into_iter().map(Vec::from).collect(), &[0, 1]);
        let mut parts = vec![self.warnings.clone(), vec![self.title()], summary];
        let mut rows = self.call_rows();
        if rows.len() > 1 {
            let others = rows.split_off(rows.len().min(SHOWN + 1)).len();
            let more = (others > 0).then(|| format!("  ... and {others} more, which --json lists"));
            parts.push(table(rows, &[0, 2, 4, 5]).into_iter().chain(more).collect());
        }
        parts.push(self.notes());
        if self.verdict != OverallVerdict::Ok {
            let head = format!("{}: not all that is timed here is proved right", self.verdict);
            parts.push([head].into_iter().chain(not_proved(&self.unproved)).collect());
        }
        let parts = parts.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n"));
        f.write_str(&Vec::from_iter(parts).join("\n\n"))
    }
}
