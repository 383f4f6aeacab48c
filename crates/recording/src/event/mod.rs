//! What the toolkit logs while a program runs.
//!
//! Each device of each process has one log, and so has the process itself, for what happens on a
//! thread without a device. A number that names a queue, a channel, a launch or a site means
//! something only within its log, and is introduced there before it is used.
//!
//! Every address is one in the process of the memory's *owner*, as that owner's
//! [`LogEvent::Allocate`] gives it, wherever a peer has mapped that memory.

mod aiv;
mod one_sided;

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

pub use aiv::{
    CellRead, CoreEvent, CoreEventKind, CoreFault, LateRead, LiteralStore, Pipe, StoreOrigin,
};
pub use one_sided::{
    BlockStep, Effect, GlobalBytes, MAX_SIGNAL_BYTES, OneSidedEvent, PostedRequest, RequestPart,
    SendQueueId,
};

/// A stream or an HCOMM thread: tasks that run in order. A stream, the thread acquired with it and
/// every exported alias of either are one queue.
pub type QueueId = u32;
/// This end of a channel.
pub type ChannelId = u32;
/// One launch of a kernel.
pub type LaunchId = u32;
/// A communicator: equal on all of its ranks, and different for any other of the same run.
pub type CommId = u64;

/// A call stack, from [`DeviceLog::site`](crate::DeviceLog::site).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SiteId(pub(crate) u32);

/// One frame of a call stack.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct StackFrame {
    /// The program or library: the original's path, if a private copy was loaded.
    pub module: String,
    /// The return address, less the module's load bias (`dlpi_addr`, `l_addr`).
    pub offset: u64,
}

/// One entry of a log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum LogEvent {
    /// Introduces the next [`SiteId`]. Only [`DeviceLog::site`](crate::DeviceLog::site) writes it.
    Site(Vec<StackFrame>),
    /// The text passed to `void HcclangNote(const char *)`, which the toolkit exports for the
    /// program that `emulate` calls an operator from.
    Note(String),
    /// The host tells the profiler which of its algorithms the next launch runs, as HCCL does.
    Algorithm(String),

    /// Device memory now exists.
    Allocate { address: u64, bytes: u64, kind: MemoryKind, site: SiteId },
    /// The allocation at this address is gone.
    Free { address: u64, site: SiteId },
    /// The host copied or set device memory, and was done on return: `aclrtMemcpy`, `aclrtMemset`.
    /// `from` and `to` are the ends that are device memory. `is_zero` is for a fill with zeros.
    HostAccess { from: Option<u64>, to: Option<u64>, bytes: u64, is_zero: bool, site: SiteId },

    /// This device became `rank` of `ranks`. `device` is its rank in the topology.
    Communicator { comm: CommId, rank: u32, ranks: u32, device: u32 },
    /// A stream exists. Streams and threads are each numbered, for messages, in order of creation.
    Stream { queue: QueueId },
    /// An HCOMM thread exists that is not a stream.
    Thread { queue: QueueId, comm: CommId },
    /// The host acquired a thread with this stream or, with `None`, looked up a context. Most
    /// operators do so at the start of every call.
    Preparation { stream: Option<QueueId>, site: SiteId },
    /// A channel exists. `pair` is equal at both ends, and distinguishes it from the other channels
    /// between these two ranks of the communicator. `layer` is the network layer of its link, if
    /// known.
    Channel {
        channel: ChannelId,
        comm: CommId,
        peer: u32,
        pair: u64,
        layer: Option<u8>,
        transport: ChannelTransport,
    },

    /// A task was accepted; it is logged then, whether or not it ever runs. `launch` is the
    /// kernel whose code made the call, or `None` for the host. One queue's tasks are logged in the
    /// order in which they run.
    QueuedTask { queue: QueueId, launch: Option<LaunchId>, task: QueuedTask, site: SiteId },
    /// A kernel's code starts to run, on the thread that the system numbers `os_thread` (`gettid`).
    KernelBegin { launch: LaunchId, os_thread: u32 },
    /// It returned `status`, and has enqueued all that it will.
    KernelEnd { launch: LaunchId, status: u32 },

    /// The host starts to wait for a queue, or for all of the device's streams. While a kernel
    /// runs, a wait for a thread is that kernel's.
    SyncBegin { queue: Option<QueueId>, site: SiteId },
    /// That wait is over, and all went well if `ok`.
    SyncEnd { queue: Option<QueueId>, ok: bool },

    /// A call returned an error, as the hardware's would. Errors that programs expect, such as a
    /// miss of `HcclEngineCtxGet`, are left out. `reason` is a clause such as "notify 3 is past the
    /// channel's 3 notifies".
    Refused { call: String, reason: String, rule: Option<HardwareRule>, site: SiteId },
    /// A call broke a rule, and returned no error. `what` is a clause, like a refusal's reason.
    Breach { rule: HardwareRule, launch: Option<LaunchId>, what: String, site: SiteId },
    /// The host starts to wait for `peer` to acquire its end of a channel. `what` completes
    /// "waits for ...".
    Acquiring { comm: CommId, peer: u32, what: String, site: SiteId },
    /// That peer has answered.
    Acquired,
    /// A call that the toolkit does not implement was made.
    Unimplemented { call: String, site: SiteId },
    /// A wait ran out of time, in a task or in a call that all ranks must make. `what` says who
    /// waited for whom.
    TimedOut { what: String, site: Option<SiteId> },
    /// A fatal signal arrived: SEGV, BUS, FPE, ILL, ABRT, or the QUIT with which `emulate` asks a
    /// thread where it hangs. The process then dies of it. The site's first frame is the
    /// instruction's address plus one, so that it reads like a return address. `launch` is the
    /// kernel that the thread was running, `block` the one on the vector cores, and `address` the one at fault.
    Crashed {
        signal: i32,
        address: Option<u64>,
        launch: Option<LaunchId>,
        block: Option<u32>,
        site: SiteId,
    },
    /// The program's own code loads or stores device memory of the process `owner`, somewhere in
    /// these addresses. Only the first access to them is logged, and contexts are left out.
    DirectAccess { owner: u32, addresses: Range<u64>, launch: Option<LaunchId>, site: SiteId },
    /// This machine has refused the toolkit memory or a thread, which is no fault of the program.
    Exhausted { what: String },

    /// The host has seen that a [`SyncObject::Moment`] is set.
    Reached { moment: u32, site: SiteId },

    /// A queue exists that stands for one of a CCU kernel's loop engines.
    LoopEngine { queue: QueueId, number: u32 },
    /// A CCU kernel has a fault. `what` completes "the kernel ...". Further events follow at once
    /// for the other places that are involved in the same fault.
    KernelFault { launch: LaunchId, kernel_fault: KernelFault, what: String, site: SiteId },

    /// A queue exists that stands for one block of the vector kernels on some stream.
    BlockQueue { queue: QueueId, block: u32 },
    /// Something happens in a block of a vector kernel.
    Core(CoreEvent),
    /// No block of that kernel can go on, as the events before this one say. If that changes, a
    /// `KernelBegin` follows.
    KernelPaused { launch: LaunchId },

    /// When the next event happens, in nanoseconds of the machine's monotonic clock. Only a run in
    /// [strict mode](crate::Settings::strict) has times.
    Time(u64),
    /// Something that only a program of asc-comm is judged by.
    OneSided(OneSidedEvent),
}

impl LogEvent {
    /// Whether a program of asc-comm is judged by it, and by when it happens.
    pub fn needs_time(&self) -> bool {
        matches!(
            self,
            Self::Allocate { .. }
                | Self::Free { .. }
                | Self::HostAccess { .. }
                | Self::Communicator { .. }
                | Self::QueuedTask { launch: None, .. }
                | Self::KernelEnd { .. }
                | Self::SyncEnd { .. }
                | Self::Reached { .. }
                | Self::OneSided(_)
        )
    }
}

/// How a channel's writes, reads and records reach its link.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ChannelTransport {
    /// They are plain tasks of their thread, as over HCCS, SIO and PCIe, or a CCU's instructions.
    Direct,
    /// They enter the channel's one ring when they are enqueued, and their tasks wait for them.
    Ub,
    /// They enter such a ring too, but their tasks only start them.
    Roce,
}

/// A rule of the real stack, where it matters which one a call broke.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum HardwareRule {
    /// Any limit of the chip or its links. An operator cannot continue after exceeding one.
    Limit,
    /// The hardware cannot reduce that type, or by that operator.
    Reduction,
    /// The chip lacks a call that an operator can do without.
    OptionalCall,
    /// A notify is used that a channel lacks, since HCCL acquired it first.
    InheritedNotifies,
    /// A notify is used that the channel would lack if HCCL had acquired it first.
    ExtraNotifies,
    /// HCCL gets a channel that an operator acquired with too few notifies.
    TooFewNotifies,
    /// No drain follows a read over RoCE.
    UndrainedRead,
    /// A wait's time-out does not follow `HCCL_EXEC_TIMEOUT`.
    ExecTimeout,
    /// One version of CANN would refuse what the other accepts.
    Version,
    /// An address range must lie within one allocation from `aclrtMalloc`.
    AllocationBounds,
    /// A vector kernel uses the end of UB, which the compiler keeps for itself.
    ReservedUb,
    /// An operand runs past the end of its buffer in UB, though not into a queue's.
    BufferOverrun,
}

/// A fault that the interpreter detects while a CCU kernel runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum KernelFault {
    /// It reads a channel's slot that holds no value yet.
    EarlySlot,
    /// It depends on a register that was never written.
    Unwritten,
    /// A token is not of the memory's device.
    Token,
    /// A token, and it seems the address too, are of another rank than the channel leads to.
    Channel,
    /// An operand reaches outside an allocation from `aclrtMalloc`.
    OutsideAllocation,
    /// An operand is out of range in any other way.
    Range,
    /// A length is not allowed.
    Length,
    /// A field of a loop's or a group's word is not allowed.
    LoopWord,
    /// Transfers of a loop group conflict.
    LoopRace,
    /// Loops of a group conflict on a register.
    LoopRegister,
    /// Transfers of a loop group set one bit with no wait in between.
    LoopBit,
    /// Two launches of one mission overlap.
    Mission,
    /// It does not end.
    Endless,
}

/// What an allocation is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum MemoryKind {
    /// From `aclrtMalloc`.
    User,
    /// The HCCL buffer of a communicator.
    Scratch(CommId),
    /// An engine context.
    Context,
    /// An engine's own buffers, at made-up addresses that no other allocation has.
    OnChip,
    /// The same for the data that waits in the vector cores.
    Ub,
}

/// One entry of a queue.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum QueuedTask {
    /// Moves data. A write with a notify is this, then a `Record`.
    Transfer(TransferTask),
    /// Sets a flag.
    Record(SyncObject),
    /// Waits for a flag, and clears it.
    Wait(SyncObject),
    /// Runs a kernel's code once the queue gets here, and goes on when that code returns. The tasks
    /// that it enqueues follow this point, on whichever queue. (A CCU kernel's go to this very
    /// queue or to its loop engines, a vector kernel's likewise or to its blocks, and count as standing here.)
    Launch {
        /// Which launch.
        launch: LaunchId,
        /// The kernel's name.
        kernel: String,
    },
    /// Waits until the channel's earlier reads and writes are complete. A `Wait` for each of those
    /// reads comes before it.
    Drain(ChannelId),
    /// A collective that the toolkit itself serves.
    BuiltIn(Box<BuiltIn>),
    /// One of the hardware's tasks that start a CCU kernel.
    Start {
        /// The kernel's die.
        die: u32,
    },
    /// An access that must be ordered like any other, but takes no time and moves none of the data.
    Touch {
        /// What is accessed.
        resource: CcuResource,
        /// Whether it is a write.
        writes: bool,
    },
    /// Starts the blocks of a vector kernel. Their tasks are logged when all have ended.
    StartBlocks,
    /// A block stores values of its own.
    StoreLiteral(Box<LiteralStore>),
    /// A block reads a word of device memory.
    ReadCell(Box<CellRead>),
}

/// A part of a CCU's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum CcuResource {
    /// A slot of a channel, at this end or at the `far` one.
    Slot { channel: ChannelId, index: u32, far: bool },
    /// A mission, in which one kernel runs at a time.
    Mission { die: u32, mission: u32 },
    /// All of a kernel's own Variables, which its launch needs to itself, or a reserved one.
    Variables { die: u32, first: u32, count: u32 },
    /// On-chip buffers, as a loop leaves them.
    Buffers { address: u64, bytes: u64 },
}

/// Sets `bytes` at `dst` to `((sources[0] op sources[1]) op ...)`. A reduction into `dst` has `dst`
/// as its first source. The toolkit has checked that each range lies in one allocation.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TransferTask {
    /// Where the result goes.
    pub dst: DeviceAddress,
    /// One for a copy.
    pub sources: SmallVec<[DeviceAddress; 2]>,
    /// The length of each.
    pub bytes: u64,
    /// How several sources combine.
    pub reduction: Option<ReductionKind>,
    /// If given, the transfer does not block its queue, and sets this local flag when complete.
    pub done: Option<SyncObject>,
    /// Whether it is an atomic store, which combines with others in any order.
    pub atomic: bool,
}

/// An element type and an operator, as `HcclDataType` and `HcclReduceOp` number them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReductionKind {
    /// The type.
    pub dtype: u8,
    /// The operator.
    pub op: u8,
}

/// Where a range starts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DeviceAddress {
    /// The channel at whose far end the memory is, or `None` for this device's own.
    pub channel: Option<ChannelId>,
    /// In the owner's process.
    pub address: u64,
}

/// A binary flag.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum SyncObject {
    /// A notify of one of this device's queues.
    Thread { queue: QueueId, index: u32 },
    /// A notify of a channel: at the far end for a record, at this end for a wait. A CCU's has
    /// 16 bits, so the index is 16 times its number, plus the bit.
    Channel { channel: ChannelId, index: u32 },
    /// An `aclrtNotify` of this device.
    Notify(u32),
    /// Bits of a CCU's event: one for a record or a wait, and any number for a transfer.
    Bits { die: u32, event: u32, mask: u16 },
    /// What starts or ends a part of a loop group that runs on this queue.
    Loop { queue: QueueId, index: u32 },
    /// The completion of a read over RoCE, by its place among those since the channel's last drain.
    Read { channel: ChannelId, index: u32 },
    /// One record of an `aclrtEvent`. Unlike the others it stays set, for any number of waits.
    Moment(u32),
    /// What lets a block start, or says that it has ended. `SyncAll` is one of each.
    Block { queue: QueueId, is_end: bool },
    /// The completion of one of a block's transfers.
    Done { queue: QueueId, index: u32 },
}

/// The bits of a mask, by their numbers.
pub fn each_bit(mask: u16) -> impl Iterator<Item = usize> + Clone {
    (0..16).filter(move |bit| mask >> bit & 1 != 0)
}

/// `bit 3`, `bits 0, 2`.
pub fn bit_names(mask: u16) -> String {
    let numbers = Vec::from_iter(each_bit(mask).map(|bit| bit.to_string()));
    match &numbers[..] {
        [] => "no bit".to_owned(),
        [number] => format!("bit {number}"),
        _ => format!("bits {}", numbers.join(", ")),
    }
}

/// A call of one of the toolkit's own collectives, or a copy or fill on a stream.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct BuiltIn {
    /// The function, such as `HcclAllReduce` or `aclrtMemcpyAsync`.
    pub call: String,
    /// Its communicator, if it has one.
    pub comm: Option<CommId>,
    /// The address and bytes of each range of this device that it reads.
    pub reads: Vec<(u64, u64)>,
    /// The same for those that it writes.
    pub writes: Vec<(u64, u64)>,
    /// Whether it is a fill with zeros.
    pub is_zero: bool,
}
