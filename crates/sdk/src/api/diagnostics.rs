//! Diagnostic calls. Those for CANN's profiler are checked, and only an algorithm's name is kept.
//! `emulate`'s notes are recorded.

use hcclang_recording::LogEvent;
use hcclang_recording::event::HardwareRule;
use hcclang_topology::Chip;
use rustix::time::{ClockId, clock_gettime};

use crate::abi::{Address, Handle};
use crate::call::{call, host_call};
use crate::comm::Comm;
use crate::error::{ApiError, ErrorCode, StatusCode, ensure};
use crate::kernel;
use crate::memory::out_of_memory;
use crate::pointers::{CText, In, text_of};

#[unsafe(no_mangle)]
extern "C" fn HcclangNote(text: CText) {
    call("HcclangNote", |process| {
        // The operator may have run out of memory without any toolkit call failing.
        out_of_memory::record_if_likely(false);
        let device = process.current().ok();
        let event_log = device.as_ref().map_or(&process.event_log, |device| &device.event_log);
        text.get().map(|text| event_log.write(LogEvent::Note(text)))
    });
}

#[unsafe(no_mangle)]
extern "C" fn HcommGetProfilingSysCycleTime() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

fn note(name: &'static str, comm: CText, about: Option<Address>) -> StatusCode {
    call(name, |process| {
        ensure!(about != Some(0), Pointer, "a pointer is null");
        Comm::named(process, &comm.get()?).map(drop)
    })
}

/// The start of `HcclDfxOpInfo`.
#[repr(C)]
#[derive(Clone, Copy)]
struct OpInfo {
    before_tag: [u8; 68],
    tag: [u8; 288],
}

/// HCCL's tag is the call, the communicator, the algorithm, and `device` or `host`, joined by `_`.
fn algorithm_in(tag: &str) -> Option<&str> {
    let end = ["_device", "_host"].iter().filter_map(|side| tag.rfind(side)).max()?;
    Some(tag[..end].rsplit_once('_')?.1)
}

#[unsafe(no_mangle)]
extern "C" fn HcclDfxRegOpInfoByCommId(comm: CText, info: In<OpInfo>) -> StatusCode {
    call("HcclDfxRegOpInfoByCommId", |process| {
        let tag = text_of(&info.get()?.tag);
        let comm = Comm::named(process, &comm.get()?)?;
        if let Some(name) = algorithm_in(&tag).filter(|_| kernel::running().is_none()) {
            comm.device.event_log.write(LogEvent::Algorithm(name.to_owned()));
        }
        let chip = comm.graph.topology.chip();
        if chip.is_950() || chip == Chip::A2 || kernel::running().is_some() {
            return Ok(());
        }
        Err(ApiError::new(ErrorCode::Unsupported, "only the A2 and the 950 have this")
            .with_rule(HardwareRule::OptionalCall))
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcommRegOpInfo(comm: CText, info: Address, _size: usize) -> StatusCode {
    note("HcommRegOpInfo", comm, Some(info))
}

#[unsafe(no_mangle)]
extern "C" fn HcommProfilingReportDeviceOp(comm: CText) -> StatusCode {
    note("HcommProfilingReportDeviceOp", comm, None)
}

#[unsafe(no_mangle)]
extern "C" fn HcommProfilingReportKernelStartTask(_thread: Handle, comm: CText) -> StatusCode {
    note("HcommProfilingReportKernelStartTask", comm, None)
}

#[unsafe(no_mangle)]
extern "C" fn HcommProfilingReportKernelEndTask(_thread: Handle, comm: CText) -> StatusCode {
    note("HcommProfilingReportKernelEndTask", comm, None)
}

#[unsafe(no_mangle)]
extern "C" fn HcclProfilingReportOp(comm: Handle, _begin: u64) -> StatusCode {
    host_call("HcclProfilingReportOp", |process| Comm::find(process, comm).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn HcclReportAicpuKernel(comm: Handle, _begin: u64, kernel: CText) -> StatusCode {
    host_call("HcclReportAicpuKernel", |process| {
        kernel.get().and(Comm::find(process, comm)).map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclReportAivKernel(comm: Handle, _begin: u64) -> StatusCode {
    host_call("HcclReportAivKernel", |process| Comm::find(process, comm).map(drop))
}
