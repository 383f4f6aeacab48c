//! One entry of a send queue: what it touches, and how it is executed.

use std::sync::atomic::AtomicU8;

use hcclang_ir::Rank;

use super::Result;
use super::range::{GlobalRange, LocalRange, RemoteRange};
use super::rules::Request;
use super::value::bytes_of;
use crate::shared_memory::{self, AccessError, AtomicOp, Reduction};
use crate::transport::Transport;

/// When a request may be executed, among those of its queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// At any time.
    None,
    /// After the earlier strong ones. It may overtake relaxed ones.
    Relaxed,
    /// After the earlier relaxed and strong ones.
    Strong,
}

/// The flags of a request. RoCE always executes in order, and uses only `cqe`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Config {
    /// The execution order.
    pub order: Order,
    /// Whether it completes only after all earlier requests of its queue.
    pub ordered_completion: bool,
    /// Whether it waits for the earlier reads and atomics of its queue. Writes are not waited for.
    pub fence: bool,
    /// Whether it reports its completion, so that a drain waits for it.
    pub cqe: bool,
}

impl Config {
    /// Relaxed, with ordered completion, a fence and a completion report.
    pub const DEFAULT: Self =
        Self { order: Order::Relaxed, ordered_completion: true, fence: true, cqe: true };
    /// The default, in strong order: right for a flag that follows its data.
    pub const STRONG: Self = Self { order: Order::Strong, ..Self::DEFAULT };
}

impl Default for Config {
    fn default() -> Self {
        Self::DEFAULT
    }
}

#[derive(Debug)]
pub enum WorkOp {
    Write(LocalRange),
    Read(LocalRange),
    Value([u8; 16]),
    Reduce(LocalRange, Reduction),
    /// With the destination of the old value.
    Atomic(AtomicOp, Option<LocalRange>),
}

#[derive(Debug)]
pub struct WorkRequest {
    pub remote: RemoteRange,
    pub action: WorkOp,
    /// A word that changes once the action is complete.
    pub then: Option<(RemoteRange, AtomicOp)>,
    pub config: Config,
    /// The blocks that it takes in a send queue.
    pub blocks: usize,
}

impl WorkRequest {
    pub fn new(remote: RemoteRange, action: WorkOp) -> Self {
        let blocks = if matches!(action, WorkOp::Atomic(..)) { 2 } else { 1 };
        Self { remote, action, then: None, config: Config::DEFAULT, blocks }
    }

    /// The local memory that it reads or writes.
    pub fn local(&self) -> Option<&LocalRange> {
        match &self.action {
            WorkOp::Write(local) | WorkOp::Read(local) | WorkOp::Reduce(local, _) => Some(local),
            WorkOp::Atomic(_, fetch) => fetch.as_ref(),
            WorkOp::Value(_) => None,
        }
    }

    /// The remote bytes that it reads for the rank that posted it.
    pub fn observes(&self) -> Option<GlobalRange> {
        matches!(self.action, WorkOp::Read(_) | WorkOp::Atomic(_, Some(_)))
            .then(|| self.remote.extent())
    }

    /// All the ranges that it writes, if rank `own` posted it.
    pub fn changes(&self, own: Rank) -> impl Iterator<Item = GlobalRange> {
        let remote = (!matches!(self.action, WorkOp::Read(_))).then(|| self.remote.extent());
        let local = self.observes().and(self.local()).map(|local| local.extent(own));
        [remote, local, self.then.as_ref().map(|(word, _)| word.extent())].into_iter().flatten()
    }

    pub fn execute(&self, transport: &Transport) -> Result<(), AccessError> {
        let RemoteRange { key, offset, len } = &self.remote;
        match &self.action {
            WorkOp::Write(src) => transport.put(key, *offset, src.bytes())?,
            WorkOp::Read(dst) => transport.get(dst.bytes(), key, *offset)?,
            WorkOp::Value(bytes) => {
                transport.put(key, *offset, &bytes.map(AtomicU8::new)[..*len])?
            }
            WorkOp::Reduce(src, how) => transport.reduce(key, *offset, src.bytes(), *how)?,
            WorkOp::Atomic(op, fetch) => {
                let old = transport.atomic(key, *offset, *len, *op)?;
                match fetch {
                    Some(to) if *len == 4 => {
                        shared_memory::copy_in(to.bytes(), bytes_of(&[old as u32]))
                    }
                    Some(to) => shared_memory::copy_in(to.bytes(), bytes_of(&[old])),
                    None => {}
                }
            }
        }
        if !matches!(self.action, WorkOp::Read(_)) {
            transport.wake(key.owner);
        }
        if let Some((word, op)) = &self.then {
            transport.atomic(&word.key, word.offset, word.len, *op)?;
            transport.wake(word.key.owner);
        }
        Ok(())
    }
}

impl Request for WorkRequest {
    fn config(&self) -> Config {
        self.config
    }

    fn fetches(&self) -> bool {
        matches!(self.action, WorkOp::Read(_) | WorkOp::Atomic(..))
            || matches!(self.then, Some((_, AtomicOp::Add(_))))
    }

    fn blocks(&self) -> usize {
        self.blocks
    }
}

/// What a queue has to report at its next drain.
#[derive(Debug, Default)]
pub struct Completions {
    count: usize,
    failure: Option<AccessError>,
}

impl Completions {
    pub fn execute(&mut self, request: &WorkRequest, transport: &Transport) {
        // Skip the requests after a failure. Otherwise each would wait for its own time-out.
        if matches!(self.failure, Some(AccessError::Failed(_))) {
            return;
        }
        match request.execute(transport) {
            Ok(()) => self.count += usize::from(request.config.cqe),
            Err(fault) => self.failure = self.failure.take().or(Some(fault)),
        }
    }

    pub fn report(&mut self) -> Result<usize> {
        let Self { count, failure } = std::mem::take(self);
        match failure {
            None => Ok(count),
            Some(AccessError::Revoked(owner)) => Err(super::Error::Completion(owner)),
            Some(AccessError::Failed(error)) => Err(error.into()),
        }
    }
}
