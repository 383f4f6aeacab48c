//! What an engine allows, as data.

use std::str::FromStr;

use crate::names::{self, UnknownName};

/// The abilities and limits of an engine. `None` means no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target {
    /// What users and files call it.
    pub name: &'static str,
    /// Pieces start at multiples of this many bytes, or of one element if that is larger.
    pub alignment: u64,
    /// Whether a peer may address a rank's input and output, and not only its scratch.
    pub shares_user_buffers: bool,
    /// Whether any fold exists. If not, there are only `dst = src` and `dst = dst op src`, each
    /// with at most one remote end.
    pub folds: bool,
    /// Whether a transfer may run beside its queue and signal a flag when done.
    pub done_flags: bool,
    /// Whether every queue but the first must open with a local wait and close with a local signal.
    pub brackets_queues: bool,
    /// Queues of a rank.
    pub queues: Option<u32>,
    /// Flags that a rank can set on one peer, the ready flag included.
    pub peer_flags: Option<u32>,
    /// Flags between the queues of a rank.
    pub local_flags: Option<u32>,
    /// Scratch of a rank. Larger calls run in rounds.
    pub scratch_bytes: Option<u64>,
    /// One contiguous transfer. Larger calls run in rounds.
    pub transfer_bytes: Option<u64>,
}

impl Target {
    /// No limits.
    pub const GENERIC: Self = Self {
        name: "generic",
        alignment: 1,
        shares_user_buffers: true,
        folds: true,
        done_flags: true,
        brackets_queues: false,
        queues: None,
        peer_flags: None,
        local_flags: None,
        scratch_bytes: None,
        transfer_bytes: None,
    };

    /// HCCL's AICPU engine, with the default size of the HCCL buffer.
    pub const AICPU: Self = Self {
        name: "aicpu",
        alignment: 128,
        shares_user_buffers: false,
        folds: false,
        done_flags: false,
        brackets_queues: true,
        queues: Some(200),
        peer_flags: Some(64),
        local_flags: Some(65_536),
        scratch_bytes: Some(400 << 20),
        transfer_bytes: Some(256 << 20),
    };
}

impl FromStr for Target {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        let (generic, aicpu) = (Self::GENERIC, Self::AICPU);
        names::find("target", name, &[(generic, &[generic.name]), (aicpu, &[aicpu.name])])
    }
}
