//! What waits for what in a job, on each rank.

use std::collections::HashMap;

use hcclang_ir::Rank;

use super::placement::{PlacedJob, call_of, in_task, place_in};
use crate::context::Context;
use crate::error::{Result, refuse, usage};
use crate::text::quoted;

/// One group's call, or one rank's compute phase.
#[derive(Debug, Clone, Copy)]
pub struct Part {
    pub task: u32,
    pub group: u32,
}

/// On one rank, a part starts only when another has ended.
#[derive(Debug, Clone, Copy)]
pub struct Wait {
    /// Indices of parts.
    pub waiter: u32,
    pub awaited: u32,
    pub rank: Rank,
    pub cause: WaitCause,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WaitCause {
    /// The task names the other.
    Named,
    /// The other comes earlier, and is not asynchronous.
    Order,
    /// The other comes earlier in the same communicator.
    Communicator,
}

pub struct WaitGraph {
    pub parts: Vec<Part>,
    /// Sorted by their waiters.
    waits: Vec<Wait>,
    /// For each part, where its waits start; and their end.
    starts: Vec<usize>,
}

impl WaitGraph {
    pub fn new(placed: &PlacedJob, context: &Context) -> Result<Self> {
        let job = placed.job;
        let names = TaskNames::new(placed)?;
        let after = job.tasks.iter().enumerate().map(|(nth, task)| {
            let named = task.after.iter().map(|name| names.find(name));
            named.collect::<Result<Vec<_>>>().map_err(in_task(job, nth))
        });
        let after = after.collect::<Result<Vec<_>>>()?;
        let (parts, mut sequences) = parts_by_rank(placed);
        reorder(placed, &names, &parts, &mut sequences)?;
        let communicators = communicators(placed, &parts);

        let mut is_met = Vec::from_iter(after.iter().map(|named| vec![false; named.len()]));
        let (mut waits, mut own_part) = (Vec::new(), vec![None; job.tasks.len()]);
        for (rank, sequence) in (0..).zip(&sequences) {
            context.interrupt().poll()?;
            let task_of = |part: u32| parts[part as usize].task as usize;
            sequence.iter().for_each(|&part| own_part[task_of(part)] = Some(part));
            let (mut blocking, mut latest) = (None, HashMap::new());
            for &waiter in sequence {
                let (task, first) = (task_of(waiter), waits.len());
                let mut add = |awaited: Option<u32>, cause| {
                    let is_new = |&it: &u32| waits[first..].iter().all(|w: &Wait| w.awaited != it);
                    let new = awaited.filter(is_new);
                    waits.extend(new.map(|awaited| Wait { waiter, awaited, rank, cause }));
                };
                add(blocking, WaitCause::Order);
                let communicator = communicators[waiter as usize];
                add(communicator.and_then(|it| latest.insert(it, waiter)), WaitCause::Communicator);
                for (&named, is_met) in after[task].iter().zip(&mut is_met[task]) {
                    *is_met |= own_part[named].is_some();
                    add(own_part[named], WaitCause::Named);
                }
                if !job.tasks[task].is_async {
                    blocking = Some(waiter);
                }
            }
            sequence.iter().for_each(|&part| own_part[task_of(part)] = None);
        }
        for (nth, is_met) in is_met.iter().enumerate() {
            if let Some(at) = is_met.iter().position(|&is_met| !is_met) {
                return Err(in_task(job, nth)(usage(format!(
                    "it shares no rank with {}, so nothing tells it when that has ended; put a send \
                     between them",
                    quoted(&job.tasks[nth].after[at])
                ))));
            }
        }
        waits.sort_by_key(|wait| wait.waiter);
        let start = |part| waits.partition_point(|wait| (wait.waiter as usize) < part);
        Ok(Self { starts: (0..=parts.len()).map(start).collect(), parts, waits })
    }

    pub fn waits_of(&self, part: u32) -> &[Wait] {
        &self.waits[self.starts[part as usize]..self.starts[part as usize + 1]]
    }

    /// The parts, each after all that it waits for; or else a circle of waits, each of which is
    /// awaited by the one before. Only the waits that `counts` are followed.
    pub fn sorted(&self, counts: impl Fn(&Wait) -> bool) -> Result<Vec<u32>, Vec<Wait>> {
        let (mut is_open, mut is_done) =
            (vec![false; self.parts.len()], vec![false; self.parts.len()]);
        let mut order = Vec::with_capacity(self.parts.len());
        // Each open part, with how many of its waits have been followed.
        let mut path = Vec::<(u32, usize)>::new();
        for first in 0..self.parts.len() as u32 {
            path.extend((!is_done[first as usize]).then_some((first, 0)));
            while let Some((part, followed)) = path.last_mut() {
                is_open[*part as usize] = true;
                let Some(wait) = self.waits_of(*part).get(*followed) else {
                    (is_open[*part as usize], is_done[*part as usize]) = (false, true);
                    order.extend(path.pop().map(|done| done.0));
                    continue;
                };
                *followed += 1;
                if !counts(wait) || is_done[wait.awaited as usize] {
                    continue;
                }
                if is_open[wait.awaited as usize] {
                    let circle = path.iter().skip_while(|open| open.0 != wait.awaited);
                    return Err(circle.map(|&(part, nth)| self.waits_of(part)[nth - 1]).collect());
                }
                path.push((wait.awaited, 0));
            }
        }
        Ok(order)
    }
}

struct TaskNames<'a>(HashMap<&'a str, usize>);

impl<'a> TaskNames<'a> {
    fn new(placed: &PlacedJob<'a>) -> Result<Self> {
        let (job, mut names) = (placed.job, HashMap::new());
        for (nth, task) in job.tasks.iter().enumerate() {
            if names.insert(task.name.as_str(), nth).is_some() {
                return Err(in_task(job, nth)(usage("an earlier task has the same name")));
            }
        }
        Ok(Self(names))
    }

    fn find(&self, name: &str) -> Result<usize> {
        self.0.get(name).copied().ok_or_else(|| {
            let mut known = Vec::from_iter(self.0.keys().copied());
            known.sort_unstable();
            let hint =
                hcclang_ir::near_miss(name, known).map(|it| format!("; is it {}?", quoted(it)));
            usage(format!("no task is named {}{}", quoted(name), hint.unwrap_or_default()))
        })
    }
}

/// All parts, and the indices of each rank's.
fn parts_by_rank(placed: &PlacedJob) -> (Vec<Part>, Vec<Vec<u32>>) {
    let (mut parts, mut sequences) =
        (Vec::new(), vec![Vec::new(); placed.cluster.ranks() as usize]);
    for (task, groups) in (0..).zip(&placed.groups) {
        for (group, members) in (0..).zip(&groups.members) {
            members.iter().for_each(|&rank| sequences[rank as usize].push(parts.len() as u32));
            parts.push(Part { task, group });
        }
    }
    (parts, sequences)
}

fn reorder(
    placed: &PlacedJob,
    names: &TaskNames,
    parts: &[Part],
    sequences: &mut [Vec<u32>],
) -> Result<()> {
    for (order, ranks) in placed.job.orders.iter().zip(&placed.ordered_ranks) {
        let (place, mut turns) = (place_in(placed.job, order.line), HashMap::new());
        for (turn, name) in order.tasks.iter().enumerate() {
            let task = names.find(name).map_err(|cause| usage(format!("{place}{cause}")))?;
            if turns.insert(task as u32, turn).is_some() {
                refuse!("{place}an order has {} twice", quoted(name));
            }
        }
        let turn_of = |part: u32| turns.get(&parts[part as usize].task).copied();
        let mut is_used = vec![false; order.tasks.len()];
        for &rank in ranks {
            let sequence = &mut sequences[rank as usize];
            let mut moved =
                Vec::from_iter(sequence.iter().filter_map(|&part| Some((turn_of(part)?, part))));
            moved.sort_unstable();
            let places = sequence.iter_mut().filter(|part| turn_of(**part).is_some());
            for (place, (turn, part)) in places.zip(moved) {
                (*place, is_used[turn]) = (part, true);
            }
        }
        if let Some(turn) = is_used.iter().position(|&is_used| !is_used) {
            refuse!(
                "{place}none of this order's ranks has a part in {}",
                quoted(&order.tasks[turn])
            );
        }
    }
    Ok(())
}

/// For each part of a call: a number for its communicator. Sends have one for each direction.
fn communicators(placed: &PlacedJob, parts: &[Part]) -> Vec<Option<u32>> {
    let mut numbers = HashMap::new();
    let number = |&Part { task, group }: &Part| {
        let (call, groups) =
            (call_of(&placed.job.tasks[task as usize])?, &placed.groups[task as usize]);
        let mut members = groups.members[group as usize].clone();
        if groups.pairs.is_empty() {
            members.sort_unstable();
        }
        let next = numbers.len() as u32;
        Some(*numbers.entry((members, &groups.pairs, &call.communicator)).or_insert(next))
    };
    parts.iter().map(number).collect()
}
