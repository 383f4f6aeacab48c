//! The state of the thread that runs an AICPU kernel: its launch, batch mode and open reads.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use hcclang_recording::event::{ChannelId, LaunchId};

use crate::error::{ApiResult, ensure};
use crate::event_log::CallStack;
use crate::process::Process;

/// Stops a kernel that adds tasks endlessly, before memory runs out.
const MAX_TASKS: u32 = 1 << 21;

/// One run of a kernel.
pub struct KernelLaunch {
    pub id: LaunchId,
    pub name: Arc<str>,
}

impl fmt::Display for KernelLaunch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel {} (launch {})", self.name, self.id + 1)
    }
}

// Each launch has a thread of its own.
thread_local! {
    static RUNNING: OnceCell<Arc<KernelLaunch>> = const { OnceCell::new() };
    /// The block whose turn it is, for a kernel on the vector cores.
    pub static BLOCK: Cell<Option<u32>> = const { Cell::new(None) };
    static TASKS: Cell<u32> = const { Cell::new(0) };
    /// How many starts of batch mode are not yet ended.
    static BATCHES: Cell<u32> = const { Cell::new(0) };
    /// In batch mode, the tasks that the hardware would not have started yet.
    static HELD: Cell<Option<u32>> = const { Cell::new(None) };
    static DEFAULT_LIMIT: Cell<Duration> = const { Cell::new(Duration::from_secs(1836)) };
    /// By channel: the reads over RoCE since its last drain, each with its call stack.
    static READS: RefCell<BTreeMap<ChannelId, Vec<CallStack>>> = const { RefCell::new(BTreeMap::new()) };
}

/// The kernel that this thread is in.
pub fn running() -> Option<Arc<KernelLaunch>> {
    RUNNING.try_with(|launch| launch.get().cloned()).ok().flatten()
}

pub fn set_running(launch: &Arc<KernelLaunch>) {
    RUNNING.with(|running| _ = running.set(launch.clone()));
}

/// The time-out of the waits that give none.
pub fn default_limit() -> Duration {
    DEFAULT_LIMIT.get()
}

pub fn set_default_limit(limit: Duration) {
    DEFAULT_LIMIT.set(limit);
}

pub fn start_batch() {
    BATCHES.set(BATCHES.get().saturating_add(1));
    HELD.set(HELD.get().or(Some(0)));
}

pub fn end_batch(process: &Process) -> ApiResult {
    ensure!(BATCHES.get() > 0, Parameter, "this thread has not started batch mode");
    BATCHES.set(BATCHES.get() - 1);
    if HELD.take() > Some(0) {
        process.devices().iter().for_each(|device| device.status().wake());
    }
    Ok(())
}

/// Counts a new task, and returns whether batch mode delays waking the device. The device may still
/// run the task: the hardware, too, starts a long batch early.
pub fn hold_in_batch() -> bool {
    HELD.set(HELD.get().map(|held| held.saturating_add(1)));
    HELD.get().is_some()
}

pub fn holds_tasks() -> bool {
    HELD.get() > Some(0)
}

/// Notes an asynchronous read, and returns how many were open on the channel before it.
pub fn start_read(channel: ChannelId) -> u32 {
    READS.with_borrow_mut(|reads| {
        let open = reads.entry(channel).or_default();
        open.push(CallStack::here());
        open.len() as u32 - 1
    })
}

/// Forgets a channel's open reads, and returns how many there were.
pub fn drain_reads(channel: ChannelId) -> u32 {
    READS.with_borrow_mut(|reads| reads.remove(&channel).map_or(0, |open| open.len() as u32))
}

/// Forgets the open reads of all channels, and returns their call stacks.
pub fn take_open_reads() -> Vec<CallStack> {
    READS.take().into_values().flatten().collect()
}

/// Fails if a kernel may not add another task.
pub fn admit_task(needs_batch: bool) -> ApiResult {
    let batched = !needs_batch || HELD.get().is_some();
    ensure!(batched, Unsupported, "before the 950, a kernel must call HcommBatchModeStart first");
    TASKS.set(TASKS.get().saturating_add(1));
    if TASKS.get() <= MAX_TASKS {
        return Ok(());
    }
    let reason = format!("one launch may add at most {MAX_TASKS} tasks; is a loop endless?");
    let error = crate::error::ApiError::new(crate::error::ErrorCode::Unavailable, reason);
    // Report it only once, since a kernel may ignore the error and go on.
    Err(if TASKS.get() == MAX_TASKS + 1 { error } else { error.quiet() })
}
