//! The thread that runs a device's tasks.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use parking_lot::{Condvar, Mutex};

use super::watchdog::{ActiveQueue, ActiveQueues, Watchdog};
use super::{Device, POLL_INTERVAL, StepResult, tasks};
use crate::error::{ApiResult, catch_panic};
use crate::event_log::EventLog;
use crate::memory::DeviceHeap;
use crate::process::Process;

fn run(device: &Arc<Device>) {
    let (status, mut queues, mut watchdog) =
        (device.status(), ActiveQueues::new(), Watchdog::new());
    loop {
        let wakes = status.wakes();
        for (queue, task) in std::mem::take(&mut *device.inbox.lock()) {
            let active =
                queues.entry(queue.id).or_insert(ActiveQueue { queue, tasks: VecDeque::new() });
            active.tasks.push_back(task);
        }
        status.idle.store(queues.is_empty(), SeqCst);
        let (mut advanced, mut busy) = (false, 0);
        for active in queues.values_mut() {
            let before = active.tasks.len();
            busy += u32::from(advance(device, active) == StepResult::Busy);
            if active.tasks.len() < before {
                advanced = true;
                status.advance();
            }
        }
        queues.retain(|_, active| !active.tasks.is_empty());
        status.idle.store(queues.is_empty(), SeqCst);
        if advanced {
            drop(device.failure.lock());
            device.advanced.notify_all();
            continue;
        }
        let stalled = busy <= device.waiting_kernels.load(SeqCst);
        device.stalled_at.store(if stalled { wakes.into() } else { u64::MAX }, SeqCst);
        match watchdog.check(device, &queues) {
            Some((failure, task)) => device.fail(failure, task),
            None => status.sleep(wakes, (!queues.is_empty()).then_some(POLL_INTERVAL)),
        }
        device.stalled_at.store(u64::MAX, SeqCst);
    }
}

/// Runs a queue until it is empty or must wait. A failed device drops its tasks.
fn advance(device: &Arc<Device>, active: &mut ActiveQueue) -> StepResult {
    while let Some(task) = active.tasks.front_mut() {
        if device.health().is_ok() {
            match catch_panic(|| task.work.step(device)) {
                Ok(StepResult::Done) => {}
                Ok(step) => return step,
                Err(failure) => device.fail(failure, task),
            }
        }
        active.tasks.pop_front();
        active.queue.done.fetch_add(1, SeqCst);
    }
    StepResult::Done
}

impl Device {
    pub fn start(process: &'static Process, id: u32) -> ApiResult<Arc<Self>> {
        let device = Arc::new(Self {
            id,
            process,
            event_log: EventLog::new(&process.settings, Some(id)),
            heap: DeviceHeap::new(&process.settings)?,
            comms: Mutex::default(),
            streams: Mutex::default(),
            notifies: Mutex::default(),
            ccu: Mutex::default(),
            aiv: Default::default(),
            tokens: Mutex::default(),
            users: AtomicU32::new(0),
            waiting_kernels: AtomicU32::new(0),
            numbers: Default::default(),
            inbox: Mutex::default(),
            failure: Mutex::default(),
            advanced: Condvar::new(),
            stalled_at: AtomicU64::new(u64::MAX),
            driver: AtomicU64::new(0),
            warned: Mutex::default(),
            rules: Default::default(),
        });
        let own = device.clone();
        tasks::spawn(format!("device {id}"), move || run(&own))?;
        Ok(device)
    }
}
