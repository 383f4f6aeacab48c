//! One request: what it touches, and what it does when it lands.

use std::sync::Arc;
use std::sync::atomic::{Ordering, fence};

use hcclang_ir::{DataType, Operator};
use hcclang_recording::event::{Effect, OneSidedEvent, PostedRequest, RequestPart, SendQueueId};
use hcclang_runtime::one_sided::{Config, rules};

use crate::aiv::{Journal, value_of};
use crate::comm::wire::hash;
use crate::device::{Device, Peer};
use crate::memory::DeviceSpan;

/// What a request does with data. Each pair is a range of this device and one of the peer.
pub enum Operation {
    None,
    Write(Vec<(DeviceSpan, DeviceSpan)>),
    Read(Vec<(DeviceSpan, DeviceSpan)>),
    Reduce((DeviceSpan, DeviceSpan), DataType, Operator),
    Value(Vec<u8>, DeviceSpan),
}

#[derive(Hash)]
pub enum SignalOp {
    Store(Vec<u8>),
    Add(u64),
    CompareSwap { compare: u64, swap: u64 },
}

/// A word of the peer that changes once the request's data has landed.
pub struct Signal {
    pub word: DeviceSpan,
    pub op: SignalOp,
    /// Where its old value goes.
    pub fetch: Option<DeviceSpan>,
}

pub struct Request {
    /// Among those of its queue, which sets it.
    pub number: u64,
    pub peer: Arc<Peer>,
    pub operation: Operation,
    pub signal: Option<Signal>,
    pub config: Config,
}

impl Signal {
    fn is_atomic(&self) -> bool {
        !matches!(self.op, SignalOp::Store(_))
    }
}

impl rules::Request for Request {
    fn config(&self) -> Config {
        self.config
    }

    fn fetches(&self) -> bool {
        matches!(self.operation, Operation::Read(_)) || self.signal.iter().any(Signal::is_atomic)
    }

    fn blocks(&self) -> usize {
        let data = usize::from(!matches!(self.operation, Operation::None));
        data + self.signal.as_ref().map_or(0, |signal| 1 + usize::from(signal.is_atomic()))
    }
}

impl Request {
    /// What the log says of it.
    pub fn posted(&self, call: &str, is_internal: bool) -> PostedRequest {
        let mut parts = Vec::new();
        let mut add =
            |span: &DeviceSpan, effect| parts.push(RequestPart { bytes: span.global(), effect });
        let mut copy = |src: &DeviceSpan, dst: &DeviceSpan, kind: Option<u64>| {
            add(src, Effect::Read);
            add(dst, Effect::Write(kind.or(Some(hash((src.global(), dst.global()))))));
        };
        match &self.operation {
            Operation::None => {}
            Operation::Write(pairs) => pairs.iter().for_each(|(own, far)| copy(own, far, None)),
            Operation::Read(pairs) => pairs.iter().for_each(|(own, far)| copy(far, own, None)),
            Operation::Reduce((own, far), dtype, op) => copy(own, far, Some(hash((dtype, op)))),
            Operation::Value(bytes, far) => {
                add(far, Effect::Write(Some(hash((bytes, far.home())))))
            }
        }
        if let Some(signal @ Signal { word, op, fetch }) = &self.signal {
            fetch.iter().for_each(|fetch| add(fetch, Effect::Write(None)));
            let value = (!signal.is_atomic()).then_some(op);
            add(word, Effect::Signal(hash((value, word.global()))));
        }
        let fetches_signal = self.signal.iter().any(|signal| signal.fetch.is_some());
        let (call, has_cqe) = (call.to_owned(), self.config.cqe);
        PostedRequest { call, parts, has_cqe, is_internal, fetches_signal }
    }

    /// Reads its source and writes its destination. `device` has posted it.
    pub fn land(&self, device: &Device, queue: SendQueueId) {
        let journal = Journal::of(&self.peer.arena);
        let moved = |pairs: &'_ [(DeviceSpan, DeviceSpan)]| {
            Vec::from_iter(pairs.iter().filter(|pair| device.has_data(&pair.0)).cloned())
        };
        match &self.operation {
            Operation::None => {}
            Operation::Write(pairs) => {
                moved(pairs).iter().for_each(|(own, far)| far.copy_from(own))
            }
            Operation::Read(pairs) => moved(pairs).iter().for_each(|(own, far)| own.copy_from(far)),
            Operation::Reduce((own, _), ..) if !device.has_data(own) => {}
            Operation::Reduce((own, far), dtype, op) => {
                let _lock = journal.lock();
                far.reduce_from(own, *dtype, *op);
            }
            Operation::Value(bytes, far) => far.write(bytes),
        }
        if let Some(signal @ Signal { word, op, fetch }) = &self.signal {
            fence(Ordering::SeqCst);
            let _lock = journal.lock();
            let old = word.to_vec();
            let (before, adds) = (value_of(&old[..old.len().min(8)]), signal.is_atomic());
            device.log_one_sided(OneSidedEvent::Signals {
                queue,
                number: self.number,
                before,
                adds,
            });
            let set = |value: u64| word.write(&value.to_le_bytes()[..old.len()]);
            match *op {
                SignalOp::Store(ref bytes) => word.write(bytes),
                SignalOp::Add(add) => set(before.wrapping_add(add)),
                SignalOp::CompareSwap { compare, swap } if before == compare => set(swap),
                SignalOp::CompareSwap { .. } => {}
            }
            fetch.iter().for_each(|fetch| fetch.write(&old));
        }
        journal.ring();
    }
}
