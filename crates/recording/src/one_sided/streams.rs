//! The tasks of streams in a replay. Only a kernel logs when it runs, so any other task is taken to
//! run as soon as it may.

use std::collections::VecDeque;

use super::clock::{ActorId, Clock};
use super::memory::Origin;
use super::replay::{Actor, Replay};
use crate::event::{BuiltIn, CommId, Effect, LaunchId, QueueId, QueuedTask, SyncObject};
use crate::recording::DeviceId;

/// No rank leaves one of these collectives before all have entered it.
const BARRIERS: [&str; 5] =
    ["HcclBarrier", "HcclAllReduce", "HcclAllGather", "HcclReduceScatter", "HcclAlltoAll"];

pub type StreamKey = (DeviceId, QueueId);

pub struct Stream<'a> {
    pub actor: ActorId,
    /// Those that are not complete, each with its host's clock when it was enqueued.
    tasks: VecDeque<(&'a QueuedTask, Origin, Clock)>,
}

impl<'a> Replay<'a> {
    pub(super) fn enqueue(&mut self, key: StreamKey, task: &'a QueuedTask, origin: Origin) {
        let (actor, host) = (self.actor(Actor::Stream(key)), self.host(key.0));
        let stream = self.streams.entry(key).or_insert(Stream { actor, tasks: VecDeque::new() });
        stream.tasks.push_back((task, origin, self.clocks[host].clone()));
        if let QueuedTask::Launch { launch, .. } = *task {
            self.launches.insert((key.0, launch), (key, Vec::new()));
        }
        self.run_streams();
    }

    /// Ends a launch, which is the first task of its stream.
    pub(super) fn end_launch(&mut self, device: DeviceId, launch: LaunchId) {
        self.meet(device, launch);
        let Some((key, _)) = self.launches.remove(&(device, launch)) else { return };
        self.streams.entry(key).and_modify(|stream| drop(stream.tasks.pop_front()));
        self.run_streams();
    }

    /// Lets a launch's stream follow its blocks. They follow the stream again at their next step.
    pub(super) fn meet(&mut self, device: DeviceId, launch: LaunchId) {
        let Some((key, blocks)) = self.launches.get_mut(&(device, launch)) else { return };
        let stream = self.streams[key].actor;
        for block in std::mem::take(blocks) {
            self.follow(stream, block);
        }
    }

    pub(super) fn block(
        &mut self,
        device: DeviceId,
        launch: LaunchId,
        index: u32,
    ) -> Option<ActorId> {
        let key = self.launches.get(&(device, launch))?.0;
        let block = self.actor(Actor::Block(key, index));
        let started = &mut self.launches.get_mut(&(device, launch))?.1;
        if !started.contains(&block) {
            started.push(block);
            self.follow(block, self.streams[&key].actor);
        }
        Some(block)
    }

    fn run_streams(&mut self) {
        let keys = Vec::from_iter(self.streams.keys().copied());
        while keys.iter().any(|&key| self.run_first_task(key)) {}
    }

    /// Returns whether a task is now complete.
    fn run_first_task(&mut self, key: StreamKey) -> bool {
        let Stream { actor, ref tasks } = self.streams[&key];
        let Some(&(task, origin, ref host)) = tasks.front() else { return false };
        self.clocks[actor].join(host);
        match task {
            QueuedTask::Launch { .. } => return false,
            &QueuedTask::Record(SyncObject::Moment(moment)) => {
                self.moments.insert((key.0, moment), self.clocks[actor].clone());
            }
            &QueuedTask::Wait(SyncObject::Moment(moment)) => {
                let Some(clock) = self.moments.get(&(key.0, moment)) else { return false };
                self.clocks[actor].join(clock);
            }
            QueuedTask::BuiltIn(call) => match call.comm {
                Some(comm) if BARRIERS.contains(&&*call.call) => {
                    return self.run_barrier(key, comm);
                }
                Some(_) => self.give_up(&call.call, origin.stack),
                None => self.run_built_in(actor, call, origin),
            },
            _ => self.give_up("a task of a thread or a notify", origin.stack),
        }
        self.streams.entry(key).and_modify(|stream| drop(stream.tasks.pop_front()));
        true
    }

    /// Runs a collective on all ranks, if each has a stream that has come to it.
    fn run_barrier(&mut self, own: StreamKey, comm: CommId) -> bool {
        let mut arrived = Vec::from_iter(self.streams.iter().filter_map(|(&key, stream)| {
            let (QueuedTask::BuiltIn(call), origin, host) = stream.tasks.front()? else {
                return None;
            };
            (call.comm == Some(comm)).then(|| (key, stream.actor, &**call, *origin, host.clone()))
        }));
        arrived.dedup_by_key(|rank| rank.0.0);
        let memberships = &self.recording.devices[own.0].memberships;
        if !memberships.iter().any(|it| it.comm == comm && it.ranks as usize == arrived.len()) {
            return false;
        }
        let mut all = Clock::default();
        for (_, actor, .., host) in &arrived {
            self.clocks[*actor].join(host);
            all.join(&self.clocks[*actor]);
        }
        for (key, actor, call, origin, _) in arrived {
            // Its accesses may start before the other ranks come.
            self.run_built_in(actor, call, origin);
            self.clocks[actor].join(&all);
            self.streams.entry(key).and_modify(|stream| drop(stream.tasks.pop_front()));
        }
        true
    }

    fn run_built_in(&mut self, actor: ActorId, call: &BuiltIn, origin: Origin) {
        for (ranges, effect) in [(&call.reads, Effect::Read), (&call.writes, Effect::Write(None))] {
            for &(address, bytes) in ranges {
                self.access_own(actor, origin, address..address + bytes, effect, false);
            }
        }
    }
}
