//! Goes through all that a run has logged, in the order in which it happened.

use std::collections::BTreeMap;
use std::ops::Range;

use hcclang_ir::{Interrupt, Interrupted};
use rustc_hash::FxHashMap;

use super::clock::{ActorId, Clock, Epoch};
use super::memory::{Access, Agent, Memory, Origin};
use super::messages::{ByteStream, HostMessage};
use super::requests::{QueueKey, Requests, Start};
use super::signals::Signals;
use super::streams::{Stream, StreamKey};
use crate::device::TraceOp;
use crate::event::{
    BlockStep, Effect, GlobalBytes, LaunchId, LogEvent, MemoryKind, OneSidedEvent, RequestPart,
    SiteId,
};
use crate::recording::{DeviceId, Recording};
use crate::stacks::StackId;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Actor {
    /// All threads of a process, as they ran.
    Host(u32),
    Stream(StreamKey),
    /// The blocks of this index, in all launches on a stream.
    Block(StreamKey, u32),
}

enum Happening<'a> {
    Logged(DeviceId, &'a LogEvent),
    Message(HostMessage),
}

pub struct Replay<'a> {
    pub recording: &'a Recording,
    pub requests: Requests<'a>,
    pub memory: Memory,
    pub signals: Signals,
    /// A clause for each kind of work that may give an order which the replay does not see.
    pub unfollowed: Vec<String>,
    /// The first two uses of one send queue that nothing orders.
    pub unordered_drivers: Option<[Origin; 2]>,
    /// Whether cores may take a lock in another order than they have.
    pub has_contended_locks: bool,
    /// By actor.
    pub(super) clocks: Vec<Clock>,
    pub(super) streams: BTreeMap<StreamKey, Stream<'a>>,
    /// Each one's stream, and the blocks that have made a step since it began or since they last met.
    pub(super) launches: FxHashMap<(DeviceId, LaunchId), (StreamKey, Vec<ActorId>)>,
    pub(super) moments: FxHashMap<(DeviceId, u32), Clock>,
    actors: FxHashMap<Actor, ActorId>,
    connections: FxHashMap<u64, ByteStream>,
    /// By the name of a message of the toolkit's, or by the id of a communicator.
    meetings: FxHashMap<u64, Clock>,
    /// The last use of each send queue.
    drivers: FxHashMap<QueueKey, (Epoch, Origin)>,
    /// When each was last given back.
    locks: FxHashMap<QueueKey, (Clock, Epoch)>,
    /// By process and address: where each allocation ends.
    ends: FxHashMap<(u32, u64), u64>,
}

impl<'a> Replay<'a> {
    pub fn of(recording: &'a Recording, interrupt: &Interrupt) -> Result<Self, Interrupted> {
        let logged = recording.devices.iter().enumerate().flat_map(|(id, device)| {
            device.timeline.iter().map(move |(time, event)| (*time, Happening::Logged(id, event)))
        });
        let messages = recording.messages.iter().map(|&it| (it.time, Happening::Message(it)));
        let mut all = Vec::from_iter(logged.chain(messages));
        all.sort_by_key(|happening| happening.0);
        let mut replay = Self {
            recording,
            requests: Requests::default(),
            memory: Memory::default(),
            signals: Signals::default(),
            unfollowed: Vec::new(),
            unordered_drivers: None,
            has_contended_locks: false,
            clocks: Vec::new(),
            streams: BTreeMap::new(),
            launches: FxHashMap::default(),
            moments: FxHashMap::default(),
            actors: FxHashMap::default(),
            connections: FxHashMap::default(),
            meetings: FxHashMap::default(),
            drivers: FxHashMap::default(),
            locks: FxHashMap::default(),
            ends: FxHashMap::default(),
        };
        replay.look_for_other_engines();
        for (_, happening) in all {
            interrupt.poll()?;
            match happening {
                // An event that names what its log has lost is left out.
                Happening::Logged(device, event) => _ = replay.take(device, event),
                Happening::Message(message) => replay.pass(message),
            }
        }
        replay.memory.finish();
        Ok(replay)
    }

    fn look_for_other_engines(&mut self) {
        for device in &self.recording.devices {
            let other = device.entries.iter().find_map(|entry| match entry.op {
                TraceOp::QueuedTask { launch: Some(launch), .. } => {
                    device.launch(launch).filter(|_| !device.vector_launches.contains(&launch))
                }
                _ => None,
            });
            other.into_iter().for_each(|it| self.give_up("a kernel of another engine", it.stack));
        }
    }

    pub(super) fn actor(&mut self, actor: Actor) -> ActorId {
        *self.actors.entry(actor).or_insert_with(|| {
            self.clocks.push(Clock::default());
            self.clocks.len() - 1
        })
    }

    pub(super) fn host(&mut self, device: DeviceId) -> ActorId {
        self.actor(Actor::Host(self.recording.devices[device].process))
    }

    pub(super) fn follow(&mut self, actor: ActorId, other: ActorId) {
        let other = self.clocks[other].clone();
        self.clocks[actor].join(&other);
    }

    pub(super) fn give_up(&mut self, what: &str, stack: StackId) {
        let line = self.recording.at_line(stack);
        let clause = format!("the order of accesses, as the program also uses {what}{line}");
        if !self.unfollowed.contains(&clause) {
            self.unfollowed.push(clause);
        }
    }

    fn pass(&mut self, message: HostMessage) {
        let host = self.actor(Actor::Host(message.process));
        let connection = self.connections.entry(message.stream).or_default();
        match message.is_sent {
            true => connection.send(message.bytes, self.clocks[host].clone()),
            false => connection.receive(message.bytes, &mut self.clocks[host]),
        }
    }

    fn take(&mut self, device: DeviceId, event: &'a LogEvent) -> Option<()> {
        let (trace, host) = (&self.recording.devices[device], self.host(device));
        let origin = |site: SiteId| Some(Origin { device, block: None, stack: trace.stack(site)? });
        match *event {
            LogEvent::Allocate { address, bytes, kind, .. } => {
                self.ends.insert((trace.process, address), address + bytes);
                // Each rank does this before the last exchange of a communicator's creation.
                if let MemoryKind::Scratch(comm) = kind {
                    self.meetings.entry(comm).or_default().join(&self.clocks[host]);
                }
            }
            LogEvent::OneSided(OneSidedEvent::Sends(name)) => {
                self.meetings.entry(name).or_default().join(&self.clocks[host]);
            }
            LogEvent::Communicator { comm: name, .. }
            | LogEvent::OneSided(OneSidedEvent::Received(name)) => {
                self.clocks[host].join(self.meetings.get(&name)?);
            }
            LogEvent::Free { address, site } => {
                let end = self.ends.remove(&(trace.process, address))?;
                self.access_own(host, origin(site)?, address..end, Effect::Write(None), true);
            }
            LogEvent::HostAccess { from, to, bytes, site, .. } => {
                for (start, effect) in [(from, Effect::Read), (to, Effect::Write(None))] {
                    let Some(start) = start else { continue };
                    self.access_own(host, origin(site)?, start..start + bytes, effect, false);
                }
            }
            LogEvent::QueuedTask { queue, ref task, site, .. } => {
                self.enqueue((device, queue), task, origin(site)?);
            }
            LogEvent::KernelEnd { launch, .. } => self.end_launch(device, launch),
            LogEvent::SyncEnd { queue, ok: true } => {
                let is_awaited =
                    |key: &StreamKey| key.0 == device && queue.is_none_or(|it| it == key.1);
                let streams = self.streams.iter().filter(|stream| is_awaited(stream.0));
                for stream in Vec::from_iter(streams.map(|stream| stream.1.actor)) {
                    self.follow(host, stream);
                }
            }
            LogEvent::Reached { moment, .. } => {
                self.clocks[host].join(self.moments.get(&(device, moment))?);
            }
            LogEvent::OneSided(OneSidedEvent::Met(launch)) => self.meet(device, launch),
            LogEvent::OneSided(OneSidedEvent::Step { launch, block, ref step, site }) => {
                let origin = Origin { block: Some((launch, block)), ..origin(site)? };
                let block = self.block(device, launch, block)?;
                self.step(block, origin, step)?;
            }
            LogEvent::OneSided(OneSidedEvent::Signals { queue, number, before, adds }) => {
                let id = self.requests.find((device, queue), number)?;
                let mut parts = self.requests.all[id].posted.parts.iter();
                let word = parts.rfind(|part| matches!(part.effect, Effect::Signal(_)))?;
                self.signals.change(&word.bytes, (id, before, adds), &mut self.requests);
            }
            _ => {}
        }
        Some(())
    }

    fn step(&mut self, block: ActorId, origin: Origin, step: &'a BlockStep) -> Option<()> {
        let (clock, device) = (&mut self.clocks[block], origin.device);
        let now = clock.tick(block);
        if let BlockStep::Post { queue, .. }
        | BlockStep::Commit { queue, .. }
        | BlockStep::Drain { queue, .. } = *step
            && let Some((last, other)) = self.drivers.insert((device, queue), (now, origin))
            && !clock.has(last)
        {
            self.unordered_drivers.get_or_insert([other, origin]);
        }
        match *step {
            BlockStep::Access(RequestPart { ref bytes, effect }) => {
                let is_early = effect == Effect::Poll && self.signals.is_untouched(bytes);
                match effect {
                    Effect::Poll => {
                        self.signals.poll(bytes, origin.stack, (clock, now), &mut self.requests)
                    }
                    Effect::Signal(_) => self.signals.store(bytes, clock, now),
                    _ => {}
                }
                self.access(
                    block,
                    Access { by: Agent::Actor(now), origin, effect, frees: false, is_early },
                    bytes,
                );
            }
            BlockStep::Post { queue, ref request } => {
                self.requests.post((device, queue), request, origin)
            }
            BlockStep::Commit { queue, number, classes, after } => {
                let id = self.requests.find((device, queue), number)?;
                self.requests.commit(id, Start { clock: clock.clone(), classes, after });
                let (by, request) = (Agent::Request(id), &self.requests.all[id]);
                let (origin, posted) = (request.origin, request.posted);
                for &RequestPart { ref bytes, effect } in &posted.parts {
                    self.access(
                        block,
                        Access { by, origin, effect, frees: false, is_early: false },
                        bytes,
                    );
                }
            }
            BlockStep::Drain { queue, ref numbers } => {
                let find = |&number: &u64| self.requests.find((device, queue), number);
                let ids = Vec::from_iter(numbers.iter().filter_map(find));
                ids.iter().for_each(|&id| self.requests.all[id].is_drained = true);
                self.requests.learn(&ids, clock, now);
            }
            BlockStep::Await { ref word, least, mask } => {
                let is_enough = |value: u64| value & mask >= least;
                self.signals.wait(word, is_enough, origin.stack, (clock, now), &mut self.requests);
                let (by, effect) = (Agent::Actor(now), Effect::Poll);
                self.access(
                    block,
                    Access { by, origin, effect, frees: false, is_early: false },
                    word,
                );
            }
            BlockStep::Lock(queue) => {
                let (unlocked, at) = self.locks.get(&(device, queue))?;
                self.has_contended_locks |= !clock.has(*at);
                clock.join(unlocked);
            }
            BlockStep::Unlock(queue) => {
                drop(self.locks.insert((device, queue), (clock.clone(), now)))
            }
        }
        Some(())
    }

    /// A host or a stream accesses memory of its own process.
    pub(super) fn access_own(
        &mut self,
        actor: ActorId,
        origin: Origin,
        addresses: Range<u64>,
        effect: Effect,
        frees: bool,
    ) {
        let bytes =
            GlobalBytes { process: self.recording.devices[origin.device].process, addresses };
        let by = Agent::Actor(self.clocks[actor].tick(actor));
        self.access(actor, Access { by, origin, effect, frees, is_early: false }, &bytes);
    }

    fn access(&mut self, actor: ActorId, access: Access, bytes: &GlobalBytes) {
        if matches!(access.effect, Effect::Write(_)) {
            self.signals.overwrite(bytes);
        }
        self.memory.access(access, bytes, &self.clocks[actor], &self.requests);
    }
}
