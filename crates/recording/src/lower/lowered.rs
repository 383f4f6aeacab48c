//! A Plan that was made from a recording, with what each of its steps and slots stands for.

use std::ops::Range;

use hcclang_ir::{BlockLayout, BufferId, Plan, Rank};

use crate::device::DeviceTrace;
use crate::event::{CommId, QueueId};
use crate::recording::{DeviceId, Recording};

/// The owner of a range of flag numbers: a channel's `pair`, or with `None` the built-in calls of a
/// communicator.
pub type FlagSeries = (CommId, Option<u64>);

/// By rank: the addresses of the input buffer and of the output buffer.
pub type Homes = Vec<[Range<u64>; 2]>;

/// What a Plan holds, and what it claims.
#[derive(Clone, Copy)]
pub enum TraceScope<'a> {
    /// Everything, and no result.
    History,
    /// One call, with all user memory as the input: a position there is an address.
    Flow,
    /// One call of a collective.
    Call(&'a BlockLayout, &'a Homes),
}

/// One rank of a Plan: a device, and which of its calls.
pub type RankCall = Option<(DeviceId, u32)>;

/// Why a step is there.
#[derive(Debug, Clone, Copy)]
pub enum StepRole {
    /// It performs the operation of this entry.
    Op(usize),
    /// These three order two queues because of this entry: a launch, an enqueue or a host's wait.
    Launch(usize),
    Enqueue(usize),
    Sync(usize),
    /// It exists only for the proof, like a barrier that the caller is assumed to have.
    Barrier,
    /// It reads the source of a peer's write over RoCE, at the last moment at which the link may.
    Sending(DeviceId, usize),
}

impl StepRole {
    pub fn entry(self) -> Option<usize> {
        match self {
            Self::Op(entry) | Self::Launch(entry) | Self::Enqueue(entry) | Self::Sync(entry) => {
                Some(entry)
            }
            Self::Barrier | Self::Sending(..) => None,
        }
    }
}

/// What a slot stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum SlotBacking {
    Allocation(usize),
    /// Memory that only this queue uses: the host's, or a kernel's registers.
    Host(usize),
    /// The slots of a CCU channel to this rank, a unit each.
    Slots(Rank, FlagSeries),
    /// The missions of this die, a unit each.
    Missions(u32),
    /// Its Variables, likewise.
    Variables(u32),
    /// The right to add tasks to this thread, which one kernel has at a time.
    Thread(QueueId),
}

#[derive(Default)]
pub struct Provenance {
    /// `None` is the host.
    pub queues: Vec<(Option<QueueId>, Vec<StepRole>)>,
    pub slots: Vec<SlotBacking>,
}

/// A Plan, with what its parts stand for.
pub struct LoweredTrace<'a> {
    pub plan: Plan,
    pub recording: &'a Recording,
    pub rank_calls: &'a [RankCall],
    pub provenance: Vec<Provenance>,
    /// The slots that the proof takes for zeros.
    pub zeros: Vec<(Rank, BufferId)>,
}

impl LoweredTrace<'_> {
    pub fn device(&self, rank: Rank) -> Option<&DeviceTrace> {
        self.rank_calls[rank as usize].map(|(id, _)| &self.recording.devices[id])
    }
}
