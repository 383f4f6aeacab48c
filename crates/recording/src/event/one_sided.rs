//! What the toolkit logs of a program that uses asc-comm.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{LaunchId, SiteId};

/// No access to more bytes counts as a signal or as a poll.
pub const MAX_SIGNAL_BYTES: u64 = 512;

/// A send queue of one device.
pub type SendQueueId = u32;

/// Bytes of some device's memory.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GlobalBytes {
    /// The process of their owner.
    pub process: u32,
    /// In that process.
    pub addresses: Range<u64>,
}

/// What an access does to its bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    /// Reads data.
    Read,
    /// Reads so few bytes that they may be a signal.
    Poll,
    /// Writes data. Two writes with the same number give the same bytes in either order.
    Write(Option<u64>),
    /// Writes a word that a peer may wait for. The number is as for a write.
    Signal(u64),
}

/// One access of a request.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the names say it all")]
pub struct RequestPart {
    pub bytes: GlobalBytes,
    pub effect: Effect,
}

/// A request that a kernel has posted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PostedRequest {
    /// The name of its call.
    pub call: String,
    /// What it reads and writes.
    pub parts: Vec<RequestPart>,
    /// Whether it reports its completion, so that a drain must collect that.
    pub has_cqe: bool,
    /// Whether it is a part of a barrier, which the program need not drain.
    pub is_internal: bool,
    /// Whether the old value of its signal goes to the program.
    pub fetches_signal: bool,
}

/// A step of a block. A queue's requests are numbered from 1, in the order in which they are posted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum BlockStep {
    /// The block's own code or its copies access device memory.
    Access(RequestPart),
    /// It posts the queue's next request.
    Post { queue: SendQueueId, request: Box<PostedRequest> },
    /// It commits a request, which is in some of the four `classes` of the ordering rules. That
    /// starts only when the requests of each class up to the number in `after` are complete.
    Commit { queue: SendQueueId, number: u64, classes: [bool; 4], after: [u64; 4] },
    /// A drain has waited for these requests.
    Drain { queue: SendQueueId, numbers: Vec<u64> },
    /// It has waited until the bits of `mask` in a word were at least `least`.
    Await { word: GlobalBytes, least: u64, mask: u64 },
    /// It takes a queue's lock.
    Lock(SendQueueId),
    /// It gives that lock back.
    Unlock(SendQueueId),
}

/// The kinds of [`LogEvent::OneSided`](super::LogEvent::OneSided).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum OneSidedEvent {
    /// The device has its first channel or team of asc-comm. From now on, its blocks log their steps.
    Begin,
    /// The host is about to send the toolkit's own message of this name.
    Sends(u64),
    /// The host has received all that was sent under this name.
    Received(u64),
    /// A step of a block.
    Step { launch: LaunchId, block: u32, step: BlockStep, site: SiteId },
    /// All blocks of a launch have met in `SyncAll`.
    Met(LaunchId),
    /// A request is about to change its signal, which holds `before`.
    Signals { queue: SendQueueId, number: u64, before: u64, adds: bool },
}
