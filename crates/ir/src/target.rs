//! What an engine allows, as data.

use std::fmt;
use std::str::FromStr;

use crate::names::{self, UnknownName};
use crate::{Engine, aicpu, aiv, ccu};

/// The abilities and limits of an engine. `None` means no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Target {
    /// What users and files call it.
    pub name: &'static str,
    /// Whose further rules apply.
    pub engine: Engine,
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
    /// Whether successive calls alternate between two banks of scratch and flags, and
    /// no rank exits before all have entered. A peer's scratch and flags may then be used at
    /// any time in a call.
    pub banked: bool,
    /// Queues of a rank.
    pub queues: Option<u32>,
    /// Flags that a rank can set on one peer, or through one channel, the ready flag included.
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
        engine: Engine::Generic,
        alignment: 1,
        shares_user_buffers: true,
        folds: true,
        done_flags: true,
        brackets_queues: false,
        banked: false,
        queues: None,
        peer_flags: None,
        local_flags: None,
        scratch_bytes: None,
        transfer_bytes: None,
    };

    /// HCCL's AICPU engine, with the default size of the HCCL buffer.
    pub const AICPU: Self = Self {
        name: "aicpu",
        engine: Engine::Aicpu,
        alignment: 128,
        shares_user_buffers: false,
        folds: false,
        done_flags: false,
        brackets_queues: true,
        banked: false,
        // The first queue may need two notifies for each other queue, and keeps one for the host.
        queues: Some(aicpu::THREAD_NOTIFIES / 2),
        peer_flags: Some(aicpu::CHANNEL_NOTIFIES),
        local_flags: Some(65_536),
        scratch_bytes: Some(400 << 20),
        transfer_bytes: Some(256 << 20),
    };

    /// What `aicpu` means in version 1 of the Plan file: limits, but none of the AICPU's rules.
    /// Hardware cannot run such a Plan safely, so nothing is compiled for this Target or generated from it.
    pub const AICPU_V1: Self =
        Self { engine: Engine::Generic, queues: Some(200), peer_flags: Some(64), ..Self::AICPU };

    /// The Ascend 950's CCUs, with the default size of the HCCL buffer.
    pub const CCU: Self = Self {
        name: "ccu",
        engine: Engine::Ccu,
        shares_user_buffers: true,
        folds: true,
        done_flags: true,
        queues: Some(2),
        // A channel has 64 bits, of which the ready flag takes two.
        peer_flags: Some(63),
        local_flags: Some(ccu::QUEUE_FLAGS + 2 * ccu::DONE_FLAGS),
        ..Self::AICPU
    };

    /// The vector cores, with scratch in the operator's own memory.
    pub const AIV: Self = Self {
        name: "aiv",
        engine: Engine::Aiv,
        alignment: 128,
        shares_user_buffers: false,
        done_flags: false,
        brackets_queues: true,
        banked: true,
        queues: Some(aiv::BLOCKS + 1),
        scratch_bytes: Some(aiv::BANK_BYTES),
        transfer_bytes: Some(aiv::BANK_BYTES),
        ..Self::GENERIC
    };

    /// The target of a recorded AIV kernel, which need not keep the limits of a generated one.
    pub const AIV_RECORDED: Self =
        Self { name: "aiv-recorded", engine: Engine::Aiv, ..Self::GENERIC };

    /// Processes on one host, whose buffers are their own. Rounds are small enough to stay in cache.
    pub const CPU: Self = Self {
        name: "cpu",
        engine: Engine::Cpu,
        alignment: 64,
        shares_user_buffers: false,
        banked: true,
        scratch_bytes: Some(512 << 10),
        transfer_bytes: Some(128 << 10),
        ..Self::GENERIC
    };

    /// The same, with buffers in shared memory.
    pub const CPU_WINDOW: Self = Self {
        name: "cpu-window",
        shares_user_buffers: true,
        scratch_bytes: Some(2 << 20),
        transfer_bytes: Some(1 << 20),
        ..Self::CPU
    };

    /// Whether its Plans may have atomic reductions. No Plan that we generate or run has any.
    pub fn has_atomics(&self) -> bool {
        match self.engine {
            Engine::Generic => true,
            Engine::Aiv => *self == Self::AIV_RECORDED,
            Engine::Aicpu | Engine::Ccu | Engine::Cpu => false,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl FromStr for Target {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        let all = [Self::GENERIC, Self::AICPU, Self::CCU, Self::AIV, Self::CPU, Self::CPU_WINDOW];
        let spellings = all.each_ref().map(|target| (*target, std::slice::from_ref(&target.name)));
        names::find_name("target", name, &spellings)
    }
}
