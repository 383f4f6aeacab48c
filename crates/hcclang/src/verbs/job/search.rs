//! Searches for the algorithms that make a whole step fastest.
//!
//! Each call's candidates are timed alone first. The search then changes the algorithm of a set of
//! calls, keeps the change if the step's predicted time falls, and goes on until none does.

use std::sync::Arc;

use hcclang_ir::Plan;

use super::plans::{CallBatch, CallPlan, Choices};
use super::schedule::Schedule;
use crate::context::Context;
use crate::error::{Error, Result};
use crate::text::distinct;

/// Without a budget, the search ends once it has simulated this many steps of Plans.
const EFFORT: u64 = 300_000_000;
/// Times that differ by less than this share are equal.
pub const ROUNDING: f64 = 1e-6;
/// An algorithm that is slower alone must save this share of the step. Less is chance in the model.
const LEAST_GAIN: f64 = 0.005;

pub struct StepSearch<'a> {
    pub schedule: &'a Schedule<'a>,
    pub context: &'a Context,
    /// Whether the time is up, or the user has asked for the best so far.
    pub must_end: &'a dyn Fn() -> bool,
    pub has_budget: bool,
    pub best: Choices,
    /// In seconds.
    pub best_time: f64,
    /// How many steps of the job, and of Plans, have been simulated.
    pub simulated: (usize, u64),
}

/// Puts first the candidates that no other beats both in time and in the load on each net layer,
/// and leaves out those that equal an earlier one in both.
pub fn by_promise(mut plans: Vec<Arc<CallPlan>>) -> Vec<Arc<CallPlan>> {
    let is_no_worse = |one: &CallPlan, other: &CallPlan| {
        let is_lighter = |(layer, &load): (&u8, &f64)| {
            load <= other.loads.get(layer).unwrap_or(&0.0) * (1.0 + ROUNDING)
        };
        one.alone <= other.alone * (1.0 + ROUNDING) && one.loads.iter().all(is_lighter)
    };
    plans.sort_by(|a, b| a.alone.total_cmp(&b.alone));
    let (mut front, mut rest) = (Vec::<Arc<CallPlan>>::new(), Vec::<Arc<CallPlan>>::new());
    for plan in plans {
        if front.iter().chain(&rest).any(|it| is_no_worse(it, &plan) && is_no_worse(&plan, it)) {
            continue;
        }
        if front.iter().any(|it| is_no_worse(it, &plan)) { &mut rest } else { &mut front }
            .push(plan);
    }
    [front, rest].concat()
}

impl StepSearch<'_> {
    /// Simulates the step with these Plans, and keeps them if it is faster by that share. Returns
    /// its seconds, unless it cannot be timed.
    pub fn attempt(&mut self, choices: Choices, least_gain: f64) -> Result<Option<f64>> {
        let steps =
            |plan: &Plan| plan.ranks.iter().flat_map(|it| &it.queues).map(Vec::len).sum::<usize>();
        for (call, groups) in choices.iter().zip(&self.schedule.placed.groups) {
            self.simulated.1 +=
                call.as_ref().map_or(0, |it| steps(it.plan.timed().base()) * groups.members.len())
                    as u64;
        }
        self.simulated.0 += 1;
        let _task = self.context.task(format_args!("candidate {}", self.simulated.0));
        let time = match self.schedule.time(&choices, self.context) {
            Err(Error::Usage(_)) => return Ok(None),
            time => time?,
        };
        if time < self.best_time * (1.0 - least_gain) {
            (self.best, self.best_time) = (choices, time);
        }
        Ok(Some(time))
    }

    /// `candidates` has each task's Plans. Returns false if the search was cut short.
    pub fn descend(
        &mut self,
        batches: &[CallBatch],
        candidates: &[Vec<Arc<CallPlan>>],
    ) -> Result<bool> {
        let changes = changes(batches, candidates);
        let (mut untried, mut all) = (changes.len(), changes.iter().cycle());
        while let Some((tasks, asked)) = all.next().filter(|_| untried > 0) {
            untried -= 1;
            if (self.must_end)() || (!self.has_budget && self.simulated.1 > EFFORT) {
                return Ok(false);
            }
            let (mut choices, mut least_gain) = (self.best.clone(), None);
            for &task in tasks {
                let plan = candidates[task].iter().find(|it| it.asked == asked.asked);
                let pair = plan.zip(choices[task].as_ref());
                if let Some((new, old)) = pair.filter(|(new, old)| new.asked != old.asked) {
                    let needed = if new.alone < old.alone { ROUNDING } else { LEAST_GAIN };
                    least_gain = Some(needed.max(least_gain.unwrap_or(0.0)));
                    choices[task] = Some(Arc::clone(new));
                }
            }
            // Sharing links only slows calls, so their times alone rule out most changes.
            let limit = || self.best_time.max(self.estimate(&self.best));
            if let Some(gain) =
                least_gain.filter(|gain| self.estimate(&choices) < limit() * (1.0 - gain))
            {
                let before = self.best_time;
                self.attempt(choices, gain)?;
                if self.best_time < before {
                    untried = changes.len() - 1;
                }
            }
        }
        Ok(true)
    }

    /// The step's seconds if no call slowed another.
    fn estimate(&self, choices: &Choices) -> f64 {
        self.schedule.longest_path(|task| choices[task].as_ref().map_or(0.0, |call| call.alone))
    }
}

/// Sets of tasks, each with a Plan whose algorithm they could take. Calls that differ only in size
/// come first, then equal calls, then single ones; and within each of those, the best candidates.
fn changes(
    batches: &[CallBatch],
    candidates: &[Vec<Arc<CallPlan>>],
) -> Vec<(Vec<usize>, Arc<CallPlan>)> {
    let mut sets = Vec::new();
    for batch in batches {
        let of_size = |size| batch.tasks.iter().filter(move |it| it.1 == size).map(|it| it.0);
        let sizes = distinct(batch.tasks.iter().map(|task| task.1));
        let whole = Vec::from_iter(batch.tasks.iter().map(|task| task.0));
        let equal = sizes.into_iter().map(|size| (1, Vec::from_iter(of_size(size))));
        let single = whole.iter().rev().map(|&task| (2, vec![task]));
        let mut own = Vec::from_iter([(0, whole.clone())].into_iter().chain(equal).chain(single));
        let mut seen = std::collections::HashSet::new();
        own.retain(|set| seen.insert(set.1.clone()));
        sets.extend(own);
    }
    let mut changes = Vec::new();
    for (level, tasks) in sets {
        let Some(&largest) = tasks.iter().max_by_key(|&&task| candidates[task][0].bytes) else {
            continue;
        };
        let plans = by_promise(candidates[largest].clone()).into_iter().enumerate();
        changes.extend(plans.map(|(nth, plan)| ((level, nth), (tasks.clone(), plan))));
    }
    changes.sort_by_key(|change| change.0);
    changes.into_iter().map(|change| change.1).collect()
}
