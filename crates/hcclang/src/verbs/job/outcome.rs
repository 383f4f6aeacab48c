//! Turns a job's predicted run into figures, with the call and the link to blame.

use std::collections::BTreeMap;

use hcclang_ir::{Rank, Verdict};
use hcclang_simulate::{CriticalStep, TimeEstimate, WorkloadRun};
use hcclang_topology::{Link, LinkId, Node};

use super::plans::Choices;
use super::result::{JobPrediction, TaskTime};
use super::schedule::Schedule;
use crate::context::Context;
use crate::error::Result;
use crate::prediction::LinkLoad;
use crate::report::OverallVerdict;
use crate::text::{MICRO, as_warnings, distinct};

/// Calls compete if they overlap for this share of the shorter one. Groups end at different times,
/// so even calls in a row overlap a little.
const LEAST_OVERLAP: f64 = 0.25;

/// The critical path's steps, each with its task and with the time at which it takes over.
pub fn critical_steps<'a>(
    schedule: &'a Schedule,
    run: &'a WorkloadRun,
) -> impl Iterator<Item = (usize, f64, &'a CriticalStep)> {
    let mut reached = 0.0;
    run.critical_path.steps.iter().filter_map(move |step| {
        let entry = schedule.placed.cluster.entry_time(step.span.rank).min(step.span.start);
        let start = std::mem::replace(&mut reached, step.span.end).max(entry);
        Some((schedule.stages[step.span.item as usize].task?, start, step))
    })
}

pub fn job_prediction(
    schedule: &Schedule,
    choices: &Choices,
    run: &WorkloadRun,
    context: &Context,
) -> Result<JobPrediction> {
    let (job, cluster) = (schedule.placed.job, &schedule.placed.cluster);
    let tasks = task_times(schedule, choices, run);
    let calls = || tasks.iter().enumerate().filter(|(nth, _)| choices[*nth].is_some());
    // Of calls that differ only by rounding, the first is blamed.
    let most = calls().map(|call| call.1.critical_us).fold(0.0, f64::max);
    let blamed = calls().find(|call| most > 0.0 && call.1.critical_us >= most * (1.0 - 1e-9));
    let link = blamed.and_then(|call| limiting_link(schedule, run, call.0));
    let competing = blamed.zip(link).map(|(call, link)| competitors(schedule, run, call.0, link));
    let links = LinkLoad::of_all(cluster, &run.links);

    let compute = schedule.longest_path(|_| 0.0).min(run.time);
    // The phases are given, so only the rest of the critical path is unsure.
    let given = run.critical_path.summary.compute.min(run.time);
    let (time, bound) = (run.time - given, 0.0);
    let sensitivity =
        run.sensitivity.scaled(if time > 0.0 { (run.time / time).min(1e6) } else { 0.0 });
    let range = TimeEstimate { time, bound, sensitivity }.range(cluster);

    let (mut remarks, mut unproved, mut has_race) = (job.warnings.clone(), Vec::new(), false);
    remarks.extend_from_slice(cluster.warnings());
    for call in choices.iter().flatten() {
        remarks.extend(call.remarks.iter().cloned());
        if call.hccl_basis.is_none() {
            has_race |= call.plan.needs_barrier(context)?;
            let what =
                call.plan.prove(None, context)?.ok().and_then(|it| it.report().unproved.clone());
            unproved.extend(what.map(|what| format!("in {}, {what}", call.algorithm)));
        }
    }
    let file = job.file.as_ref().map(|file| file.display().to_string());
    Ok(JobPrediction {
        verdict: match has_race {
            true => OverallVerdict::Fault(Verdict::Race),
            false => OverallVerdict::without_faults(&unproved),
        },
        unproved: distinct(unproved),
        name: job.name.clone().or(file).unwrap_or_else(|| "the job".to_owned()),
        topology: cluster.name().to_owned(),
        down: cluster.links_down().to_vec(),
        conditions: cluster.conditions(),
        ranks: cluster.ranks(),
        time_us: run.time * MICRO,
        range_us: range.map(|rest| (given + rest).max(compute) * MICRO),
        compute_us: compute * MICRO,
        exposed_us: (run.time - compute) * MICRO,
        blamed_call: blamed.map(|call| call.1.name.clone()),
        blamed_link: link.map(|link| links[link as usize].clone()),
        competing_calls: competing.unwrap_or_default(),
        tasks,
        links,
        warnings: as_warnings(&remarks),
    })
}

/// The link that limits a call for longest on the critical path, or the one that limits all of its
/// transfers for longest if that is busier.
fn limiting_link(schedule: &Schedule, run: &WorkloadRun, call: usize) -> Option<LinkId> {
    let mut held_by = BTreeMap::new();
    for (_, _, step) in critical_steps(schedule, run).filter(|step| step.0 == call) {
        step.link.iter().for_each(|&link| *held_by.entry(link).or_insert(0.0) += step.spent.wire);
    }
    let on_path = held_by.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|held| held.0);
    let own = schedule.stages.iter().zip(&run.items).filter(|it| it.0.task == Some(call));
    let busy = |&link: &LinkId| run.links[link as usize].busy;
    // Of equals, the last is taken.
    own.filter_map(|it| it.1.bottleneck).chain(on_path).max_by(|a, b| busy(a).total_cmp(&busy(b)))
}

/// The names of the other calls that use a link while a call does.
fn competitors(schedule: &Schedule, run: &WorkloadRun, call: usize, link: LinkId) -> Vec<String> {
    let Link { from, to, .. } = schedule.placed.cluster.links()[link as usize];
    let is_end = |&rank: &Rank| [from, to].contains(&Node::Rank(rank));
    let users = schedule.stages.iter().zip(&run.items).filter_map(|(stage, item)| {
        item.links.binary_search_by_key(&link, |used| used.0).ok()?;
        // If a rank at an end of the link has a part, only its group's times count.
        let nearest = stage.groups.iter().position(|group| group.iter().any(is_end));
        let groups = item.ranks.chunks(stage.groups[0].len()).enumerate();
        let (mut start, mut end) = (f64::INFINITY, 0.0);
        for (_, group) in groups.filter(|group| nearest.is_none_or(|nth| nth == group.0)) {
            let [arrived, ended] = last_times(group);
            (start, end) = (start.min(arrived), ended.max(end));
        }
        Some((stage.task?, start, end))
    });
    let (own, others): (Vec<_>, Vec<_>) = users.partition(|user| user.0 == call);
    let at_once = others.iter().filter(|other| {
        own.iter().any(|it| {
            it.2.min(other.2) - it.1.max(other.1)
                > LEAST_OVERLAP * (it.2 - it.1).min(other.2 - other.1)
        })
    });
    distinct(at_once.map(|other| schedule.placed.job.tasks[other.0].name.clone()))
}

/// When a group's last member starts a task, and when its last member ends it.
fn last_times(group: &[[f64; 2]]) -> [f64; 2] {
    [0, 1].map(|at| group.iter().map(|times| times[at]).fold(0.0, f64::max))
}

fn task_times(schedule: &Schedule, choices: &Choices, run: &WorkloadRun) -> Vec<TaskTime> {
    let placed = &schedule.placed;
    let mut tasks = Vec::from_iter(placed.job.tasks.iter().zip(choices).enumerate().map(
        |(nth, (task, call))| TaskTime {
            name: task.name.clone(),
            kind: call.as_ref().map_or("compute", |it| it.plan.collective.name()).to_owned(),
            group: placed.described(nth),
            algorithm: call.as_ref().map(|it| it.algorithm.clone()),
            target: call.as_ref().map(|it| it.engine),
            hccl_basis: call.as_ref().and_then(|it| it.hccl_basis),
            bytes: call.as_ref().map_or(0, |it| it.bytes),
            start_us: f64::INFINITY,
            end_us: 0.0,
            time_us: 0.0,
            alone_us: 0.0,
            critical_us: 0.0,
        },
    ));
    for (stage, item) in schedule.stages.iter().zip(&run.items) {
        let Some(nth) = stage.task else { continue };
        let task = &mut tasks[nth];
        task.start_us = task.start_us.min(item.start * MICRO);
        task.end_us = task.end_us.max(item.end * MICRO);
        for group in item.ranks.chunks(stage.groups[0].len()) {
            let [arrived, ended] = last_times(group);
            task.time_us = task.time_us.max((ended - arrived) * MICRO);
        }
        task.alone_us = choices[nth].as_ref().map_or(task.time_us, |call| call.alone * MICRO);
    }
    for (task, start, step) in critical_steps(schedule, run) {
        tasks[task].critical_us += (step.span.end - start).max(0.0) * MICRO;
    }
    tasks
}
