//! A job's parts as the items of a workload, which the time model runs.

use std::collections::{BTreeMap, HashSet};

use hcclang_ir::Rank;
use hcclang_simulate::{
    Work, WorkItem, WorkloadError, WorkloadRun, predict_workload, time_workload,
};

use super::deadlock::deadlock;
use super::graph::{Part, WaitGraph};
use super::placement::{PlacedJob, in_task};
use super::plans::Choices;
use crate::context::Context;
use crate::error::{Error, Result};

/// A job that is known to end.
pub struct Schedule<'a> {
    pub placed: PlacedJob<'a>,
    graph: WaitGraph,
    /// The parts, each after all that it waits for.
    order: Vec<u32>,
    /// In such an order too.
    pub stages: Vec<Stage>,
}

/// Parts of one task that are equally deep in the waits, and equally long.
pub struct Stage {
    /// A stage without one takes no time. It passes on a wait that only some ranks have.
    pub task: Option<usize>,
    pub groups: Vec<Vec<Rank>>,
    seconds: f64,
    after: Vec<usize>,
}

impl Stage {
    pub fn ranks(&self) -> impl Iterator<Item = Rank> {
        self.groups.iter().flatten().copied()
    }
}

impl<'a> Schedule<'a> {
    pub fn new(placed: PlacedJob<'a>, context: &Context) -> Result<Self> {
        let graph = WaitGraph::new(&placed, context)?;
        let order = graph.sorted(|_| true).map_err(|circle| deadlock(&placed, &graph, circle))?;
        let (mut depths, mut alike) = (vec![0u32; order.len()], BTreeMap::<_, Vec<u32>>::new());
        for &part in &order {
            let below = graph.waits_of(part).iter().map(|wait| depths[wait.awaited as usize] + 1);
            let (depth, Part { task, group }) =
                (below.max().unwrap_or(0), graph.parts[part as usize]);
            depths[part as usize] = depth;
            let seconds = placed.seconds(task as usize, group as usize);
            alike.entry((depth, task as usize, seconds.to_bits())).or_default().push(part);
        }

        let (mut stages, mut stage_of) = (Vec::<Stage>::new(), vec![0; order.len()]);
        for ((_, task, seconds), mut parts) in alike {
            context.interrupt().poll()?;
            parts.sort_unstable();
            let members = &placed.groups[task].members;
            let group = |&part: &u32| members[graph.parts[part as usize].group as usize].clone();
            let (groups, seconds) = (parts.iter().map(group).collect(), f64::from_bits(seconds));
            let mut stage = Stage { task: Some(task), groups, seconds, after: Vec::new() };
            let mut waiting = BTreeMap::<usize, Vec<Rank>>::new();
            for wait in parts.iter().flat_map(|&part| graph.waits_of(part)) {
                waiting.entry(stage_of[wait.awaited as usize]).or_default().push(wait.rank);
            }
            let own = HashSet::<Rank>::from_iter(stage.ranks());
            for (earlier, ranks) in waiting {
                let shared = || stages[earlier].ranks().filter(|rank| own.contains(rank)).count();
                if ranks.len() == own.len() || ranks.len() == shared() {
                    stage.after.push(earlier);
                } else {
                    stage.after.push(stages.len());
                    let (groups, after) = (vec![ranks], vec![earlier]);
                    stages.push(Stage { task: None, groups, seconds: 0.0, after });
                }
            }
            parts.iter().for_each(|&part| stage_of[part as usize] = stages.len());
            stages.push(stage);
        }
        Ok(Self { placed, graph, order, stages })
    }

    /// The step's seconds if each call took so long, from when its last member arrives.
    pub fn longest_path(&self, call: impl Fn(usize) -> f64) -> f64 {
        let (placed, mut ends) = (&self.placed, vec![0.0; self.order.len()]);
        let has_late = placed.cluster.last_entry_time() > 0.0;
        for &part in &self.order {
            let Part { task, group } = self.graph.parts[part as usize];
            let (task, group) = (task as usize, group as usize);
            let late = placed.groups[task].members[group].iter().take_while(|_| has_late);
            let start = (self.graph.waits_of(part).iter().map(|wait| ends[wait.awaited as usize]))
                .chain(late.map(|&rank| placed.cluster.entry_time(rank)))
                .fold(0.0, f64::max);
            ends[part as usize] = start + placed.seconds(task, group) + call(task);
        }
        ends.into_iter().fold(0.0, f64::max)
    }

    /// The predicted run, with an item for each stage.
    pub fn run(&self, choices: &Choices, context: &Context) -> Result<WorkloadRun> {
        let (_task, cluster) = (context.task("timing the step"), &self.placed.cluster);
        predict_workload(&self.items(choices), cluster, false, context.interrupt())
            .map_err(|error| self.failure(error, context))
    }

    /// Only its seconds.
    pub fn time(&self, choices: &Choices, context: &Context) -> Result<f64> {
        let (_task, cluster) = (context.task("timing the step"), &self.placed.cluster);
        let items = time_workload(&self.items(choices), cluster, context.interrupt());
        let items = items.map_err(|error| self.failure(error, context))?;
        Ok(items.iter().map(|item| item.end).fold(0.0, f64::max))
    }

    fn items<'s>(&'s self, choices: &'s Choices) -> Vec<WorkItem<'s>> {
        let item = |stage: &'s Stage| WorkItem {
            work: match stage.task.and_then(|task| choices[task].as_ref()) {
                Some(call) => Work::Call { plan: call.plan.timed(), sizes: &call.sizes },
                None => Work::Compute { seconds: stage.seconds },
            },
            groups: &stage.groups,
            after: stage.after.clone(),
        };
        self.stages.iter().map(item).collect()
    }

    fn failure(&self, error: WorkloadError, context: &Context) -> Error {
        match error.item.and_then(|item| self.stages[item].task) {
            Some(task) => in_task(self.placed.job, task)(context.failure(error)),
            None => context.failure(error),
        }
    }
}
