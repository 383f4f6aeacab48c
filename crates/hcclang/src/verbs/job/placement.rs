//! Which of the cluster's ranks each task of a job runs on.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt::Display;
use std::sync::Arc;

use hcclang_formats::{Job, JobCall, JobTask, RankSelection, TaskWork};
use hcclang_ir::{CollectiveKind, Rank, group_digits, rank_list};
use hcclang_topology::{Cluster, ClusterSpec, Layout, parse_members};

use crate::error::{Error, Result, refuse, usage};
use crate::options::Options;
use crate::text::{counted, distinct, quoted};

/// The most that the ranks of all tasks may add up to.
const MAX_PARTS: usize = 1 << 23;

/// A job on a cluster.
pub struct PlacedJob<'a> {
    pub job: &'a Job,
    /// The whole cluster, even if the job has only some of its ranks.
    pub cluster: Cluster,
    /// For each task.
    pub groups: Vec<Arc<TaskGroups>>,
    /// For each of the job's orders: its ranks.
    pub ordered_ranks: Vec<Vec<Rank>>,
}

/// Where a task runs.
pub struct TaskGroups {
    /// Ranks of the cluster. A compute phase has a group for each of its ranks.
    pub members: Vec<Vec<Rank>>,
    /// For sends: the senders and receivers, as positions in a group.
    pub pairs: Vec<(Rank, Rank)>,
    /// For a call: the cluster as its groups see it.
    pub view: Option<Cluster>,
}

/// `job.json:12: `, or as much of it as is known.
pub fn place_in(job: &Job, line: Option<u32>) -> String {
    match (&job.file, line) {
        (Some(file), Some(line)) => format!("{}:{line}: ", file.display()),
        (Some(file), None) => format!("{}: ", file.display()),
        (None, _) => String::new(),
    }
}

/// Says in an error where it arose.
fn with_context(error: Error, context: impl Display) -> Error {
    match error {
        Error::Usage(cause) | Error::Mismatch(cause) => Error::Usage(format!("{context}{cause}")),
        Error::OutOfMemory(cause) => Error::OutOfMemory(format!("{context}{cause}")),
        other => other,
    }
}

/// For `map_err`: names the task that an error is about.
pub fn in_task(job: &Job, task: usize) -> impl Fn(Error) -> Error {
    move |error| {
        let JobTask { name, line, .. } = &job.tasks[task];
        with_context(error, format_args!("{}task {}: ", place_in(job, *line), quoted(name)))
    }
}

impl<'a> PlacedJob<'a> {
    pub fn new(job: &'a Job, options: &Options) -> Result<Self> {
        let in_job = |error| with_context(error, place_in(job, None));
        let given = match job.topology.as_deref().filter(|_| options.topology.is_empty()) {
            Some(name) => {
                let cluster = ClusterSpec::new(name).load().map_err(|it| in_job(it.into()))?;
                options.require_ranks(&cluster)?.clone()
            }
            None => options.cluster_or_mesh()?,
        };
        let ranks = JobRanks::new(job, &given).map_err(in_job)?;
        let (mut known, mut groups, mut parts) = (HashMap::new(), Vec::new(), 0);
        for (nth, task) in job.tasks.iter().enumerate() {
            let call = call_of(task);
            let key = (&task.on, call.map(|call| &call.pairs));
            let own = Arc::clone(match known.entry(key) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => {
                    let own = ranks.of_task(&task.on, call).map_err(in_task(job, nth))?;
                    entry.insert(Arc::new(own))
                }
            });
            ranks.require_fit(task, &own).map_err(in_task(job, nth))?;
            parts += own.members.iter().map(Vec::len).sum::<usize>();
            if parts > MAX_PARTS {
                let most = group_digits(MAX_PARTS as u64);
                return Err(in_job(usage(format!(
                    "the ranks of its tasks add up to more than {most}; predict a part of the step"
                ))));
            }
            groups.push(own);
        }
        let ordered_ranks = job.orders.iter().map(|order| {
            let own = ranks.of_task(&order.on, None).map(|it| it.members.concat());
            own.map_err(|error| with_context(error, place_in(job, order.line)))
        });
        let ordered_ranks = ordered_ranks.collect::<Result<_>>()?;
        let cluster = match given.members() {
            [] => given.clone(),
            _ => given.on_groups(&[Vec::from_iter(0..given.whole().ranks())])?,
        };
        Ok(Self { job, cluster, groups, ordered_ranks })
    }

    /// Each call, with the index of its task.
    pub fn calls(&self) -> impl Iterator<Item = (usize, &'a JobCall)> + use<'a> {
        self.job.tasks.iter().enumerate().filter_map(|(nth, task)| Some((nth, call_of(task)?)))
    }

    /// The seconds of a compute phase on the rank of one of its groups. A call has 0.
    pub fn seconds(&self, task: usize, group: usize) -> f64 {
        match &self.job.tasks[task].work {
            TaskWork::Compute(times) => times[group % times.len()].as_secs_f64(),
            _ => 0.0,
        }
    }

    /// `dp`, `pp where dp=0` or `ranks 0-7`.
    pub fn described(&self, task: usize) -> String {
        let RankSelection { group, members, place } = &self.job.tasks[task].on;
        let mut ranks = members.concat();
        ranks.sort_unstable();
        let base = match (group, members.len()) {
            (Some(group), _) => group.escape_debug().to_string(),
            (None, 0) => "all".to_owned(),
            (None, 1) => rank_list(&ranks),
            (None, groups) => format!("{groups} groups of {}", members[0].len()),
        };
        let pairs = match call_of(&self.job.tasks[task]).map(|call| &call.pairs[..]) {
            Some([(from, to)]) if group.is_none() && members.is_empty() => {
                return format!("rank {from} to {to}");
            }
            Some([(from, to)]) => format!(", {from} to {to}"),
            _ => String::new(),
        };
        let place = place.as_ref().map(|place| format!(" where {}", place.escape_debug()));
        base + &place.unwrap_or_default() + &pairs
    }
}

pub fn call_of(task: &JobTask) -> Option<&JobCall> {
    match &task.work {
        TaskWork::Call(call) => Some(call),
        _ => None,
    }
}

/// The job's own numbering of ranks.
struct JobRanks<'a> {
    /// If it is the view of several groups, each of them runs the job.
    cluster: &'a Cluster,
    layout: Option<Layout>,
}

impl<'a> JobRanks<'a> {
    fn new(job: &Job, cluster: &'a Cluster) -> Result<Self> {
        if job.tasks.is_empty() {
            refuse!("the job has no tasks");
        }
        if let Some(ranks) = job.ranks.filter(|&ranks| ranks != cluster.ranks()) {
            let (name, own) = (cluster.name(), cluster.ranks());
            refuse!("the job is for {}, but {name} has {own}", counted(ranks, "rank"));
        }
        let layout = job.layout.as_deref().map(str::parse::<Layout>).transpose()?;
        layout.iter().try_for_each(|it| it.require_ranks(cluster.ranks(), cluster.name()))?;
        Ok(Self { cluster, layout })
    }

    fn layout(&self, key: &str) -> Result<&Layout> {
        let missing = || format!("`{key}` needs the job's `layout`, such as \"tp=8,dp=64\"");
        self.layout.as_ref().ok_or_else(|| usage(missing()))
    }

    fn selected(&self, on: &RankSelection) -> Result<Vec<Vec<Rank>>> {
        let ranks = self.cluster.ranks();
        let mut groups = match (&on.group, &on.members[..]) {
            (Some(kind), []) => self.layout("group")?.groups(kind)?,
            (None, []) => vec![Vec::from_iter(0..ranks)],
            (None, members) => members.to_vec(),
            (Some(_), _) => refuse!("give `group` or `members`, not both"),
        };
        if let Some(rank) = groups.iter().flatten().find(|&&rank| rank >= ranks) {
            refuse!("{} has ranks 0 to {}, and no member {rank}", self.cluster.name(), ranks - 1);
        }
        for item in on.place.iter().flat_map(|place| place.split(',')) {
            let Some((kind, wanted)) = item.split_once('=') else {
                refuse!("`where` has {}; write such as \"pp=0\" or \"pp=1-3,dp=0\"", quoted(item));
            };
            let (along, mut is_kept) =
                (self.layout("where")?.groups(kind)?, vec![false; ranks as usize]);
            for position in parse_members(wanted)? {
                let length = along[0].len();
                if position as usize >= length {
                    refuse!("`where` has {}, but the last is {}", quoted(item), length - 1);
                }
                along.iter().for_each(|group| is_kept[group[position as usize] as usize] = true);
            }
            groups.iter_mut().for_each(|group| group.retain(|&rank| is_kept[rank as usize]));
        }
        groups.retain(|group| !group.is_empty());
        if groups.is_empty() {
            refuse!("no rank is selected");
        }
        Ok(groups)
    }

    fn of_task(&self, on: &RankSelection, call: Option<&JobCall>) -> Result<TaskGroups> {
        let (mut members, mut pairs) = (self.selected(on)?, Vec::new());
        match call {
            None => {
                let mut ranks = distinct(members.concat());
                ranks.sort_unstable();
                members = ranks.into_iter().map(|rank| vec![rank]).collect();
            }
            Some(call) if call.pairs.is_empty() => {}
            // Ranks that neither send nor receive have no part in it.
            Some(call) => {
                let ends = distinct(call.pairs.iter().flat_map(|&(from, to)| [from, to]));
                let length = members.iter().map(Vec::len).min().unwrap_or(0);
                if let Some(end) = ends.iter().find(|&&end| end as usize >= length) {
                    refuse!("a send names position {end}, but its group has 0 to {}", length - 1);
                }
                if let Some((end, _)) = call.pairs.iter().find(|(from, to)| from == to) {
                    refuse!("position {end} sends to itself");
                }
                for group in &mut members {
                    *group = ends.iter().map(|&end| group[end as usize]).collect();
                }
                let at = HashMap::<_, _>::from_iter(ends.iter().zip(0..));
                pairs = call.pairs.iter().map(|(from, to)| (at[from], at[to])).collect();
            }
        }
        if !self.cluster.members().is_empty() {
            let placed = self.cluster.members().iter().flat_map(|hosts| {
                members.iter().map(|group| group.iter().map(|&it| hosts[it as usize]).collect())
            });
            members = placed.collect();
        }
        let view = call.map(|_| self.cluster.on_groups(&members)).transpose()?;
        Ok(TaskGroups { members, pairs, view })
    }

    /// Refuses keys that do not go together.
    fn require_fit(&self, task: &JobTask, groups: &TaskGroups) -> Result<()> {
        if let TaskWork::Compute(times) = &task.work {
            let ranks = groups.members.len() / self.cluster.members().len().max(1);
            if ![1, ranks].contains(&times.len()) {
                let (times, ranks) = (counted(times.len(), "time"), counted(ranks, "rank"));
                refuse!("`compute` has {times} for {ranks}; give one, or one for each");
            }
        }
        let Some(call) = call_of(task) else { return Ok(()) };
        match (call.collective, call.pairs.is_empty()) {
            (CollectiveKind::SendRecv, true) => refuse!("a send needs `from` and `to`, or `pairs`"),
            (CollectiveKind::SendRecv, _) | (_, true) => {}
            (kind, false) => refuse!("{kind} takes no `from`, `to` or `pairs`"),
        }
        if call.op.is_some()
            && !call.collective.reduces()
            && call.collective != CollectiveKind::Custom
        {
            refuse!("{} reduces nothing, so it takes no `op`", call.collective);
        }
        Ok(())
    }
}
