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

#[derive(Default)]
pub struct Memory {
    /// By process.
    frontiers: FxHashMap<u32, IntervalMap<Frontier>>,
    /// One for each device and pair of call stacks.
    pub conflicts: BTreeMap<(DeviceId, StackId, StackId), Conflict>,
}

impl Access {
    pub fn is_read(&self) -> bool {
        matches!(self.effect, Effect::Read | Effect::Poll)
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
        let (process, conflicts) = (bytes.process, &mut self.conflicts);
        let is_past = |old: &Access| new.follows(old, clock, requests);
        let visit = |addresses: Range<u64>, Frontier { reads, writes }: &mut Frontier| {
            let others = writes.iter().chain(if new.is_read() { &[] } else { &reads[..] });
            for &old in others.filter(|old| new.conflicts_with(old) && !is_past(old)) {
                let key = (new.origin.device, new.origin.stack, old.origin.stack);
                let bytes = GlobalBytes { process, addresses: addresses.clone() };
                conflicts.entry(key).or_insert(Conflict { accesses: [old, new], bytes });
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
}
