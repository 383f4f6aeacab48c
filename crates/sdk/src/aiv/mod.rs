//! Runs AscendC kernels, as the vector cores would.
//!
//! A launch has a thread, on which the [`scheduler`] runs each [`block`] as a coroutine. Every copy
//! moves its bytes at once. What a core's [`pipes`] would have done by then is kept apart, and
//! [`hazards`] finds the accesses that depend on more than that.
//!
//! While recording, [`ub`] knows where each byte came from, so a store is either data or a value of
//! the kernel's own. The latter go to the [`journal`] of the memory's device, from which [`polls`]
//! are shown the oldest value that they may see. When the launch ends, [`fuse`] turns each block's
//! [`trace`] into the tasks of one queue.

mod block;
mod buffers;
mod cache;
mod clock;
mod copies;
mod fuse;
mod gm;
mod hazards;
mod journal;
mod launch;
mod one_sided;
mod pipes;
mod polls;
mod scalar;
mod scheduler;
mod sites;
mod trace;
mod trap;
mod ub;
mod vector;

use std::sync::Arc;
use std::time::Duration;

use hcclang_recording::event::{HardwareRule, QueuedTask};
use parking_lot::Mutex;

use crate::crash;
use crate::device::tasks::BlockingTask;
use crate::device::{Device, IdKind, Queue, StepResult, TaskBody};
use crate::error::{ApiError, ApiResult, ErrorCode};
use crate::event_log::CallStack;
use crate::kernel::KernelLaunch;
pub use block::{BlockHeader, Step};
pub use copies::CopyParams;
pub use journal::Journal;
pub use launch::AivState;
use launch::Launch;
pub use one_sided::{MultiChannel, PostParams};
pub use scalar::value_of;
pub use scheduler::{current_header, in_block, is_modelled};
pub use sites::RawSite;

/// Calls a kernel with the arguments in a buffer.
pub type AivEntry = unsafe extern "C" fn(arguments: *const u8);

/// A kernel that is loaded on a device.
pub struct AivKernel {
    pub device: Arc<Device>,
    pub name: Arc<str>,
    pub entry: AivEntry,
}

/// A chip that is not an Ascend counts as a 950.
fn is_950(device: &Device) -> bool {
    device.process.settings.topology.chip().is_950()
}

/// How many vector cores a device has.
pub fn cores(device: &Device) -> u32 {
    if is_950(device) { 64 } else { 48 }
}

/// The size of each core's UB, and the part of it that Huawei's compiler leaves to a kernel.
fn ub_bytes(device: &Device) -> (u64, u64) {
    if is_950(device) { (256 << 10, 248 << 10) } else { (192 << 10, 192 << 10) }
}

impl AivKernel {
    /// Enqueues the kernel on a stream, with a copy of its arguments that is aligned for any type.
    pub fn launch(
        self,
        stream: &Arc<Queue>,
        blocks: u32,
        arguments: Box<[u128]>,
        limit: Duration,
    ) -> ApiResult {
        let cores = cores(&self.device);
        if !(1..=cores).contains(&blocks) {
            let reason = format!("it has {blocks} blocks, and the chip has {cores} vector cores");
            return Err(ApiError::new(ErrorCode::Parameter, reason).with_rule(HardwareRule::Limit));
        }
        crash::watch();
        let (kernel, arguments) = (Arc::new(self), Arc::<[u128]>::from(arguments));
        kernel.device.clone().submit(stream, move |device, stream| {
            let (kernel, arguments) = (kernel.clone(), arguments.clone());
            let id = device.next(IdKind::Launches);
            let launch = Arc::new(KernelLaunch { id, name: kernel.name.clone() });
            let entry = QueuedTask::Launch { launch: id, kernel: launch.name.to_string() };
            let (name, queue, stack) = (launch.to_string(), stream.id, CallStack::here());
            let waits = Arc::<Mutex<String>>::default();
            let shown_waits = waits.clone();
            let job = BlockingTask::new(name, limit, move || {
                let launch = Launch::new(kernel.device.clone(), launch, queue, blocks, stack);
                scheduler::run(launch, kernel.entry, &arguments, &waits)
            });
            device.enqueue(stream, LaunchTask { job, waits: shown_waits }, Some(entry));
        });
        Ok(())
    }
}

struct LaunchTask {
    job: BlockingTask,
    /// What the blocks wait for, while none of them can go on.
    waits: Arc<Mutex<String>>,
}

impl TaskBody for LaunchTask {
    fn step(&mut self, device: &Arc<Device>) -> ApiResult<StepResult> {
        self.job.step(device)
    }

    fn describe(&self) -> String {
        self.job.describe() + &self.waits.lock()
    }

    fn limit(&self) -> Option<Duration> {
        self.job.limit()
    }
}
