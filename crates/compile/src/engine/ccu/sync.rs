//! Puts the events in the queues of their dies, and adds the signals between the queues.

use std::collections::{BTreeMap, BTreeSet};

use hcclang_ir::{Interrupt, Interrupted, Rank};
use rustc_hash::FxHashMap;

use super::jobs::{DieId, DieJob, DieJobGraph, JobId};
use super::timeline::DieEvent;
use crate::graph::{NodeId, Reachability};
use crate::orbits::Image;
use crate::queues::{QueueId, QueueRole, QueueTable};
use crate::schedule::{TaskSchedule, Waits};
use crate::sync::SyncGraph;
use crate::task::{NONE, TaskId, TaskList};
use crate::{CompileOptions, Pass, dump};

struct DieSyncBuilder<'a> {
    jobs: &'a DieJobGraph,
    graph: Reachability,
    /// By die.
    queues: Vec<QueueId>,
    /// By job: the node after which it is done.
    done: Vec<NodeId>,
    /// By die: its last send, and the jobs that it has sent since its sibling last received.
    sent: Vec<(NodeId, Vec<JobId>)>,
    /// The node at which a die has learnt of a job from its sibling.
    received_at: FxHashMap<(DieId, JobId), NodeId>,
}

pub fn synchronize(
    work: &TaskList,
    jobs: &DieJobGraph,
    events: &[DieEvent],
    options: &CompileOptions,
    interrupt: &Interrupt,
) -> Result<TaskSchedule, Interrupted> {
    let (queues, by_die, second_dies) = queues(work.ranks(), jobs, events);
    let mut builder = DieSyncBuilder {
        jobs,
        graph: Reachability::new(events.len(), work.orbits.clone()),
        done: vec![NONE; jobs.all.len()],
        sent: vec![(NONE, Vec::new()); by_die.len()],
        received_at: FxHashMap::default(),
        queues: by_die,
    };
    for rank in 0..work.ranks() {
        builder.graph.push(rank, NONE, [rank; 2], &[], None);
    }
    for &die in &second_dies {
        builder.add(die, NONE, vec![die.rank()]);
    }
    let (mut queue_of, mut order) = (vec![0; work.tasks.len()], Vec::new());
    let mut completions = FxHashMap::default();
    // By die and peer: the node after which the peer has finished with the rank's memory.
    let mut remote_accesses = BTreeMap::new();
    for event in events {
        interrupt.poll()?;
        match *event {
            DieEvent::Issue(job) => {
                let (task, die) = (jobs.get(job).task, jobs.get(job).dies[0]);
                builder.issue(job);
                if let Some(queue) = queue_of.get_mut(task as usize) {
                    *queue = builder.queues[die.index()];
                    order.push(task);
                }
            }
            DieEvent::Done(job) => {
                let [die, far] = jobs.get(job).dies;
                let node = builder.add(die, NONE, Vec::new());
                builder.done[job as usize] = node;
                completions.insert(node, jobs.get(job).task);
                remote_accesses.extend((die != far).then_some(((far, die.rank()), node)));
            }
            DieEvent::Send(die, ref completed) => builder.send(die, completed),
            DieEvent::Receive(die) => builder.receive(die),
        }
    }
    for remote_accesses in Vec::from_iter(remote_accesses).chunk_by(|one, next| one.0.0 == next.0.0)
    {
        interrupt.poll()?;
        builder.add(
            remote_accesses[0].0.0,
            NONE,
            remote_accesses.iter().map(|visit| visit.1).collect(),
        );
    }
    // A signal may be held back for its flag, so the join needs nodes of its own after all others.
    for &die in &second_dies {
        let closed = builder.add(die, NONE, Vec::new());
        builder.add(die.sibling(), NONE, vec![closed]);
    }
    let ends =
        jobs.all.iter().flat_map(|&DieJob { dies: [near, far], .. }| [(near, far), (far, near)]);
    let ports = ends.filter(|(die, far)| die != far).map(|(die, far)| {
        ((die.rank(), far.rank()), usize::from(second_dies.binary_search(&die).is_ok()))
    });
    let graph = builder.graph;
    let synced = SyncGraph { completions, ..SyncGraph::new(graph, queues) };
    options.show(Pass::CcuSync, || dump::graph(&synced, None));
    let waits = Waits::Added(Box::new(synced));
    Ok(TaskSchedule { queue_of, order, waits, channels: None, ports: ports.collect() })
}

/// The queues, the queue of each die, and the dies that are not on the caller's stream. The die
/// that finishes last gets that stream, so that it has nobody to wait for at the exit.
fn queues(
    ranks: u32,
    jobs: &DieJobGraph,
    events: &[DieEvent],
) -> (QueueTable, Vec<QueueId>, Vec<DieId>) {
    let performed = events.iter().rev().filter_map(|event| match *event {
        DieEvent::Issue(job) | DieEvent::Done(job) => Some(jobs.get(job).dies[0]),
        _ => None,
    });
    let mut queues = QueueTable::new(ranks, 2);
    let (mut by_die, mut second) = (vec![NONE; 2 * ranks as usize], BTreeSet::new());
    for die in performed.chain(jobs.all.iter().map(|job| job.dies[1])) {
        if by_die[die.index()] == NONE {
            by_die[die.index()] = queues.get(die.rank(), QueueRole::Lane(die.0 as u16 % 2));
            second.extend((by_die[die.index()] >= ranks).then_some(die));
        }
    }
    (queues, by_die, second.into_iter().collect())
}

impl DieSyncBuilder<'_> {
    fn add(&mut self, die: DieId, task: TaskId, wanted: Vec<NodeId>) -> NodeId {
        let mut wanted = Vec::from_iter(wanted.into_iter().map(Image::from));
        let queue = self.queues[die.index()];
        self.graph.drop_implied(queue, &mut wanted);
        wanted.retain(|node| self.graph.node(node.id).queue != queue);
        wanted.dedup();
        let ranks: [Rank; 2] = [die.rank(); 2];
        self.graph.push(queue, task, ranks, &wanted, None)
    }

    fn issue(&mut self, job: JobId) {
        let [die, far] = self.jobs.get(job).dies;
        let (mut wanted, mut relayed) = (Vec::new(), Vec::new());
        for &earlier in self.jobs.before.of(job) {
            match self.jobs.handoff(earlier, job) {
                (from, to) if from != to => wanted.push(self.received_at[&(to, earlier)]),
                // A third rank that used the peer's memory may have no channel to this one.
                (_, to) if to != die && to != self.jobs.get(earlier).dies[0] => {
                    relayed.push(self.done[earlier as usize].into());
                }
                _ => wanted.push(self.done[earlier as usize]),
            }
        }
        self.graph.drop_implied(self.queues[die.index()], &mut relayed);
        if !relayed.is_empty() {
            wanted.push(self.add(far, NONE, relayed.iter().map(|node| node.id).collect()));
        }
        self.done[job as usize] = self.add(die, self.jobs.get(job).task, wanted);
    }

    fn send(&mut self, die: DieId, completed: &[JobId]) {
        let node =
            self.add(die, NONE, completed.iter().map(|&job| self.done[job as usize]).collect());
        let sent = &mut self.sent[die.index()];
        sent.0 = node;
        sent.1.extend(completed);
    }

    fn receive(&mut self, die: DieId) {
        let (sent, completed) = std::mem::take(&mut self.sent[die.sibling().index()]);
        let node = self.add(die, NONE, vec![sent]);
        self.received_at.extend(completed.into_iter().map(|job| ((die, job), node)));
    }
}
