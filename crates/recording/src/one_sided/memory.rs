//! Finds the accesses that conflict, and that nothing orders.

use std::collections::BTreeMap;
use std::ops::Range;

use hcclang_ir::IntervalMap;
use rustc_hash::FxHashMap;

use super::clock::{Clock, Epoch};
use super::requests::{RequestId, Requests};
use crate::event::{Effect, GlobalBytes, LaunchId};
use crate::recording::DeviceId;
use crate::stacks::StackId;

/// The code that makes an access or posts a request.
#[derive(Debug, Clone, Copy)]
pub struct Origin {
    pub device: DeviceId,
    /// The launch and the block, unless it is the host or a task of a stream.
    pub block: Option<(LaunchId, u32)>,
    pub stack: StackId,
}

#[derive(Debug, Clone, Copy)]
pub enum Agent {
    Actor(Epoch),
    Request(RequestId),
}

#[derive(Debug, Clone, Copy)]
pub struct Access {
    pub by: Agent,
    pub origin: Origin,
    pub effect: Effect,
    /// Whether it is the end of the allocation, which counts as a write.
    pub frees: bool,
    /// Whether it is a small read of words that no signal has reached yet. Unless its block reads
    /// them again, it was no wait, and it races with a signal as any read would.
    pub is_early: bool,
}

/// The accesses that a later one may conflict with.
#[derive(Clone, Default)]
struct Frontier {
    reads: Vec<Access>,
    writes: Vec<Access>,
}

pub struct Conflict {
    pub accesses: [Access; 2],
    pub bytes: GlobalBytes,
}

impl Conflict {
    fn key(&self) -> (DeviceId, StackId, StackId) {
        let [old, new] = self.accesses;
        (new.origin.device, new.origin.stack, old.origin.stack)
    }
}

/// A block of a launch, on its device.
type Reader = (DeviceId, Option<(LaunchId, u32)>);

#[derive(Default)]
pub struct Memory {
    /// By process.
    frontiers: FxHashMap<u32, IntervalMap<Frontier>>,
    /// One for each device and pair of call stacks.
    pub conflicts: BTreeMap<(DeviceId, StackId, StackId), Conflict>,
    /// By the block that reads: the conflicts of its early reads, which a later read withdraws.
    missed: BTreeMap<Reader, Vec<Conflict>>,
}

impl Access {
    pub fn is_read(&self) -> bool {
        matches!(self.effect, Effect::Read | Effect::Poll)
    }

    fn reader(&self) -> Reader {
        (self.origin.device, self.origin.block)
    }

    /// Whether it is an early read, and the other is a signal.
    fn misses(&self, other: &Self) -> bool {
        self.is_early && matches!(other.effect, Effect::Signal(_))
    }

    fn conflicts_with(&self, other: &Self) -> bool {
        use Effect::*;
        match (self.effect, other.effect) {
            (Read | Poll, Read | Poll) | (Poll, Signal(_)) | (Signal(_), Poll) => false,
            (Write(Some(own)) | Signal(own), Write(Some(other)) | Signal(other)) => own != other,
            _ => true,
        }
    }

    /// Whether it starts only when an earlier one is complete. `clock` is that of its actor.
    fn follows(&self, earlier: &Self, clock: &Clock, requests: &Requests) -> bool {
        match (self.by, earlier.by) {
            (Agent::Actor(_), Agent::Actor(epoch)) => clock.has(epoch),
            (Agent::Actor(_), Agent::Request(id)) => requests.all[id].is_known(clock),
            (Agent::Request(own), Agent::Actor(epoch)) => requests.all[own].follows(epoch),
            (Agent::Request(own), Agent::Request(id)) => {
                own == id || requests.all[own].waits_for(&requests.all[id])
            }
        }
    }
}

impl Memory {
    pub fn access(&mut self, new: Access, bytes: &GlobalBytes, clock: &Clock, requests: &Requests) {
        let (process, conflicts, missed) = (bytes.process, &mut self.conflicts, &mut self.missed);
        let is_past = |old: &Access| new.follows(old, clock, requests);
        let visit = |addresses: Range<u64>, Frontier { reads, writes }: &mut Frontier| {
            if new.effect == Effect::Poll {
                reads.retain(|old| !old.is_early || old.reader() != new.reader());
                let is_elsewhere = |it: &GlobalBytes| {
                    it.process != process
                        || it.addresses.end <= addresses.start
                        || addresses.end <= it.addresses.start
                };
                missed
                    .entry(new.reader())
                    .and_modify(|own| own.retain(|it| is_elsewhere(&it.bytes)));
            }
            for &old in writes.iter().chain(if new.is_read() { &[] } else { &reads[..] }) {
                let early = [(old, new), (new, old)].into_iter().find(|(a, b)| a.misses(b));
                if (early.is_none() && !new.conflicts_with(&old)) || is_past(&old) {
                    continue;
                }
                let bytes = GlobalBytes { process, addresses: addresses.clone() };
                let conflict = Conflict { accesses: [old, new], bytes };
                match early {
                    Some((read, _)) => missed.entry(read.reader()).or_default().push(conflict),
                    None => _ = conflicts.entry(conflict.key()).or_insert(conflict),
                }
            }
            // An access stands for an earlier one if it conflicts with all that the other does. A
            // free stands for none, so that a fault names the use of the data as well.
            match new.effect {
                Effect::Write(None) if !new.frees => {
                    reads.retain(|old| !is_past(old));
                    writes.retain(|old| !is_past(old));
                }
                effect => {
                    let like = if new.is_read() { &mut *reads } else { &mut *writes };
                    let is_implied = |old: &mut Access| old.effect == effect && is_past(old);
                    while !new.frees && like.pop_if(is_implied).is_some() {}
                }
            }
            if new.is_read() { reads } else { writes }.push(new);
        };
        let frontiers = self.frontiers.entry(process);
        frontiers
            .or_insert_with(|| IntervalMap::new(Frontier::default()))
            .update(bytes.addresses.clone(), visit);
    }

    /// The run is over, so no early read will be repeated.
    pub fn finish(&mut self) {
        for conflict in std::mem::take(&mut self.missed).into_values().flatten() {
            self.conflicts.entry(conflict.key()).or_insert(conflict);
        }
    }
}
