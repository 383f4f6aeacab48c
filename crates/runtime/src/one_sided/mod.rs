//! The one-sided programming model of Ascend's asc-comm, without an NPU.
//!
//! An [`Hcomm`] registers [`Buffer`]s and acquires [`Channel`]s, on which requests are posted and
//! then drained. A [`Team`] and its [`Ain`] do the same by peer, [`Window`] and offset.
//! [`Mode::Strict`] holds every request back for as long as the hardware may.
//!
//! ```
//! use hcclang_runtime::one_sided::{Error, Hcomm};
//!
//! /// Hands this rank's number to the other of two, and returns the other's.
//! fn swap(hcomm: &Hcomm) -> Result<u32, Error> {
//!     let buffer = hcomm.mem_alloc(16)?;
//!     buffer.store(0, hcomm.rank())?;
//!     hcomm.mem_reg("swap", &buffer)?;
//!     let channel = hcomm.channel_acquire([1 - hcomm.rank()])?.remove(0);
//!     let remote = channel.get_remote_mem("swap")?;
//!     channel.write_with_notify_nbi(remote.at(4), buffer.at(0), 4, remote.at(8), 1)?;
//!     channel.wait_until(buffer.at(8), |notify: u64| notify == 1)?;
//!     channel.drain()?;
//!     buffer.load(4)
//! }
//! ```
//!
//! Each kind of handle checks its arguments and makes a `WorkRequest`. A `SendQueue` keeps requests
//! until they are committed. They are then executed on the transport: at once, or when `strict`
//! allows it.

mod ain;
mod batch;
mod buffer;
mod ccu;
mod channel;
mod comm_state;
mod error;
mod hcomm;
mod jetty;
mod link;
mod queue;
mod range;
mod remote;
mod request;
#[doc(hidden)]
pub mod rules;
mod strict;
mod team;
mod validate;
mod value;

pub use hcclang_ir::{DataType, Operator};

pub use ain::{Ain, BarrierSession, Flushing, RemoteAction};
pub use batch::{BatchHandle, MultiChannelHandle};
pub use buffer::{Buffer, LocalAddr};
pub use ccu::{CcuChannel, Event};
pub use channel::Channel;
pub use error::Error;
pub use hcomm::Hcomm;
pub use jetty::Jetty;
pub use link::{ChannelDesc, PathMode, Protocol};
pub use remote::{RemoteAddr, RemoteMem};
pub use request::{Config, Order};
pub use strict::{Inject, Mode};
pub use team::{Team, TeamDesc, Window, WindowAddr};
pub use value::{Value, Word};

/// The size of a block of a send queue or a batch buffer.
pub const BLOCK_BYTES: usize = 64;
/// The blocks in a send queue, unless its [`ChannelDesc`] says otherwise.
pub const DEFAULT_DEPTH: usize = 4096;
/// The most blocks in a send queue.
pub const MAX_DEPTH: usize = 1 << 20;
/// A channel's request moves less than this, and a team's at most this.
pub const MAX_BYTES: usize = 256 << 20;
/// The types that a request can reduce.
#[doc(hidden)]
pub const REDUCED_TYPES: [DataType; 7] = {
    use DataType::*;
    [Int8, Int16, Int32, Uint32, Fp16, Fp32, Bf16]
};

type Result<T = (), E = Error> = std::result::Result<T, E>;
