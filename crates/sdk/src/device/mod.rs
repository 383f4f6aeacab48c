//! A device: its memory, and queues of tasks that one thread of ours runs.
//!
//! Streams and HCOMM threads are both queues. A task never blocks that thread: it is a [`TaskBody`]
//! that is stepped until it is done. So hundreds of queues cost nothing while they wait.

pub mod capture;
mod executor;
mod host;
pub mod marker;
mod rules;
mod status;
pub mod tasks;
mod watchdog;

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::Duration;

use hcclang_recording::event::{self, MemoryKind, QueueId};
use hcclang_recording::{Cann, LogEvent};
use parking_lot::{Condvar, Mutex};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::abi::{Handle, HandleObject};
use crate::aiv::AivState;
use crate::ccu::run::{CcuState, token};
use crate::comm::Comm;
use crate::error::{ApiError, ApiResult, ErrorCode, print_line};
use crate::event_log::{CallStack, EventLog};
use crate::memory::{DeviceHeap, DeviceSpan};
use crate::process::Process;
use crate::{call, kernel};
pub use status::{DeviceStatus, Peer};

/// How often a waiting thread checks for failures and time-outs.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Ranges this small keep their data even when no data is emulated, since kernels may branch on
/// them.
const SMALL: u64 = 1024;

/// Tasks that run in order.
pub struct Queue {
    pub id: QueueId,
    /// Such as "stream 0" or "thread 3".
    pub name: String,
    is_stream: bool,
    submitted: AtomicU64,
    done: AtomicU64,
    /// Its binary flags.
    pub notifies: Mutex<Vec<bool>>,
    capture: Mutex<Option<Arc<capture::Model>>>,
}

impl Queue {
    /// The number of tasks submitted so far, for [`Self::has_reached`].
    pub fn ticket(&self) -> u64 {
        self.submitted.load(SeqCst)
    }

    pub fn has_reached(&self, ticket: u64) -> bool {
        self.done.load(SeqCst) >= ticket
    }
}

/// What an `aclrtStream` names.
#[derive(Clone)]
pub struct Stream {
    pub device: Arc<Device>,
    pub queue: Arc<Queue>,
}

impl HandleObject for Stream {
    const KIND: &str = "a stream";
}

/// The result of one step of a task.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StepResult {
    Done,
    /// It waits for another task, which will wake the device.
    Blocked,
    /// Another thread is running it, and will wake the device.
    Busy,
}

/// What a task does.
pub trait TaskBody: Send {
    /// Does what can be done without waiting. An error stops the device.
    fn step(&mut self, device: &Arc<Device>) -> ApiResult<StepResult>;

    /// Completes "thread 3 ...", for a task that is not done.
    fn describe(&self) -> String {
        "is running".to_owned()
    }

    /// The rank that it is waiting for.
    fn peer(&self) -> Option<&Peer> {
        None
    }

    /// The time-out that the program gave. Only a task that has one can wait.
    fn limit(&self) -> Option<Duration> {
        None
    }

    /// The call stack of the wait, if that is not where the task was enqueued.
    fn stack(&self) -> Option<&CallStack> {
        None
    }
}

/// A time-out in seconds, of which 0 means none.
pub fn seconds(limit: u32) -> Duration {
    if limit == 0 { Duration::MAX } else { Duration::from_secs(limit.into()) }
}

struct QueuedTask {
    work: Box<dyn TaskBody>,
    call: &'static str,
    stack: CallStack,
}

impl QueuedTask {
    fn stack(&self) -> &CallStack {
        self.work.stack().unwrap_or(&self.stack)
    }
}

pub struct Device {
    pub id: u32,
    pub process: &'static Process,
    pub event_log: EventLog,
    pub heap: DeviceHeap,
    /// The communicators that are not destroyed, oldest first.
    pub comms: Mutex<Vec<Arc<Comm>>>,
    /// Each stream by its handle; the default one has 0.
    pub streams: Mutex<FxHashMap<Handle, Arc<Queue>>>,
    pub notifies: Mutex<FxHashMap<u32, Arc<Notify>>>,
    pub ccu: Mutex<CcuState>,
    pub aiv: AivState,
    pub tokens: Mutex<token::Issued>,
    /// How many more times it was set than reset.
    pub users: AtomicU32,
    /// The number of kernels that wait for a queue, and so are not running.
    pub waiting_kernels: AtomicU32,
    numbers: [AtomicU32; IdKind::Events as usize + 1],
    inbox: Mutex<Vec<(Arc<Queue>, QueuedTask)>>,
    failure: Mutex<Option<ApiError>>,
    /// Signalled, with `failure` locked, when tasks are done.
    advanced: Condvar,
    /// The wake count at which no task could run, or `u64::MAX`.
    stalled_at: AtomicU64,
    /// The host thread that last selected it or added a task.
    driver: AtomicU64,
    warned: Mutex<Vec<WarningKind>>,
    rules: RuleState,
}

/// The warnings that a device prints only once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WarningKind {
    OtherChip,
    LostRecord,
    PostOrder,
    ChannelReuse,
    NoProgress,
}

/// The kinds of id that a device hands out.
pub enum IdKind {
    Queues,
    Streams,
    Threads,
    Channels,
    Launches,
    Events,
}

impl Device {
    pub fn status(&self) -> &DeviceStatus {
        DeviceStatus::of(&self.heap.arena)
    }

    /// Names the device in messages, by its rank in its oldest communicator.
    pub fn display_name(&self) -> String {
        match self.comms.lock().first().map(|comm| comm.rank) {
            Some(rank) if rank == self.id => format!("rank {rank}"),
            Some(rank) => format!("rank {rank} (device {})", self.id),
            None => format!("device {}", self.id),
        }
    }

    /// Prints the first warning of its kind.
    pub fn warn(&self, kind: WarningKind, warning: std::fmt::Arguments) {
        let mut warned = self.warned.lock();
        if !warned.contains(&kind) {
            warned.push(kind);
            print_line(format_args!("{}: warning: {warning}", self.display_name()));
        }
    }

    pub fn next(&self, kind: IdKind) -> u32 {
        self.numbers[kind as usize].fetch_add(1, Relaxed)
    }

    /// Whether the data of this memory is emulated. If not, tasks on it move no bytes.
    pub fn has_data(&self, span: &DeviceSpan) -> bool {
        self.process.settings.data
            || span.bytes <= SMALL
            || span.kind() == Some(MemoryKind::Context)
    }

    pub fn allocate(&self, bytes: u64, kind: MemoryKind) -> ApiResult<DeviceSpan> {
        let span = self.heap.allocate(bytes, kind)?;
        // The HCCL buffer is mapped lazily, since most operators use only a small part of it.
        if self.has_data(&span) && !matches!(kind, MemoryKind::Scratch(_)) {
            span.map().inspect_err(|_| self.heap.release(span.address()))?;
        }
        if bytes <= 1 << 20 && self.has_data(&span) {
            // Fill it with garbage now, so that a kernel's own loads see that too.
            span.readable();
        }
        let address = span.address();
        self.event_log.write_here(|site| LogEvent::Allocate { address, bytes, kind, site });
        Ok(span)
    }

    pub fn free(&self, span: &DeviceSpan) {
        self.heap.release(span.address());
        self.event_log.write_here(|site| LogEvent::Free { address: span.address(), site });
    }

    /// Makes a queue that is not a stream.
    pub fn new_queue(&self, name: String) -> Arc<Queue> {
        self.make_queue(name, false)
    }

    fn make_queue(&self, name: String, is_stream: bool) -> Arc<Queue> {
        let (id, [submitted, done]) = (self.next(IdKind::Queues), Default::default());
        let (notifies, capture) = Default::default();
        Arc::new(Queue { id, name, is_stream, submitted, done, notifies, capture })
    }

    pub fn new_stream(&self) -> Arc<Queue> {
        let queue = self.make_queue(format!("stream {}", self.next(IdKind::Streams)), true);
        self.event_log.write(LogEvent::Stream { queue: queue.id });
        queue
    }

    /// Adds a task to a queue, and `entry` to the event log. A task for a stream goes through
    /// [`Self::submit`], since the stream may be captured.
    pub fn enqueue(
        &self,
        queue: &Arc<Queue>,
        work: impl TaskBody + 'static,
        entry: Option<event::QueuedTask>,
    ) {
        let wanted = self.event_log.is_on() || work.limit().is_some();
        let stack = if wanted { CallStack::here() } else { CallStack::default() };
        let launch = kernel::running().map(|launch| launch.id);
        if launch.is_none() {
            self.drive();
        }
        let mut inbox = self.inbox.lock();
        if let Some(task) = entry {
            let queue = queue.id;
            self.event_log.write_at(&stack, |site| LogEvent::QueuedTask {
                queue,
                launch,
                task,
                site,
            });
        }
        queue.submitted.fetch_add(1, SeqCst);
        inbox.push((queue.clone(), QueuedTask { work: Box::new(work), call: call::name(), stack }));
        drop(inbox);
        self.status().advance();
        if !kernel::hold_in_batch() {
            self.status().wake();
        }
    }

    /// The error with which the device has failed, if any. It has been reported already.
    pub fn health(&self) -> ApiResult {
        self.failure.lock().clone().map_or(Ok(()), Err)
    }

    /// Lets a failed device take tasks again.
    pub fn recover(&self) {
        *self.failure.lock() = None;
        self.status().set_failed(false);
    }

    /// Stops the device: its tasks are dropped, and synchronisation returns this.
    fn fail(&self, failure: ApiError, task: &QueuedTask) {
        let ApiError { code, reason, rule, .. } = failure.clone();
        print_line(format_args!("{}: {reason}", self.display_name()));
        if failure.should_report {
            self.event_log.write_at(task.stack(), |site| match code {
                ErrorCode::Stuck => LogEvent::TimedOut { what: reason, site: Some(site) },
                _ => LogEvent::Refused { call: task.call.to_owned(), reason, rule, site },
            });
        }
        self.ccu.lock().stop();
        *self.failure.lock() = Some(failure.quiet());
        self.status().set_failed(true);
        self.advanced.notify_all();
    }
}

/// An `aclrtNotify`.
pub struct Notify {
    pub device: Arc<Device>,
    pub id: u32,
    pub set: AtomicBool,
}

#[derive(Default)]
struct RuleState {
    /// The notifies in use, for all communicators.
    notifies: AtomicU32,
    /// A version of CANN that would have refused an earlier call.
    ruled_out: Mutex<Option<Cann>>,
    /// Each rule that was broken, by its number, with the call stack.
    breaches: Mutex<FxHashSet<(u8, Box<[usize]>)>>,
}
