//! Reports which rank and which kernel a fatal signal hit. The signal then kills the process as
//! usual.
//!
//! A page fault on device memory is not fatal: the handler maps that memory, and records the
//! access.

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use hcclang_recording::LogEvent;
use libc::{sigaction, siginfo_t, ucontext_t};

use crate::error::print_line;
use crate::event_log::CallStack;
use crate::kernel;
use crate::memory::{DeviceMemory, PageFault, out_of_memory};
use crate::process::Process;

const SIGNALS: [(c_int, &str); 6] = [
    (libc::SIGSEGV, "a segmentation fault"),
    (libc::SIGBUS, "a bus error"),
    (libc::SIGFPE, "an arithmetic fault"),
    (libc::SIGILL, "an illegal instruction"),
    (libc::SIGABRT, "an abort"),
    (libc::SIGQUIT, "SIGQUIT"),
];

/// The `si_code` of a segmentation fault at an address that is not mapped.
const UNMAPPED: c_int = 1;

static PREVIOUS: OnceLock<[sigaction; SIGNALS.len()]> = OnceLock::new();

/// Installs the handler, once.
pub fn watch() {
    PREVIOUS.get_or_init(|| {
        // The first backtrace loads the unwinder, which is not safe in a signal handler.
        CallStack::here();
        // SAFETY: all zeros is a valid `sigaction`, and the handler has the type that the flags say.
        SIGNALS.map(|(signal, _)| unsafe {
            let (mut ours, mut previous): (sigaction, sigaction) = std::mem::zeroed();
            ours.sa_sigaction = handle as *const () as usize;
            ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
            sigaction(signal, &ours, &mut previous);
            previous
        })
    });
}

/// Runs `body` with an alternate signal stack, so that a stack overflow is reported too.
pub fn with_spare_stack<T>(body: impl FnOnce() -> T) -> T {
    let mut spare = Vec::<u8>::with_capacity(1 << 17);
    let mut stack =
        libc::stack_t { ss_sp: spare.as_mut_ptr().cast(), ss_flags: 0, ss_size: spare.capacity() };
    // SAFETY: the memory is taken back below, before it is freed.
    unsafe { libc::sigaltstack(&stack, null_mut()) };
    let result = body();
    stack.ss_flags = libc::SS_DISABLE;
    // SAFETY: this only switches it off.
    unsafe { libc::sigaltstack(&stack, null_mut()) };
    result
}

fn instruction(context: &ucontext_t) -> usize {
    #[cfg(target_arch = "x86_64")]
    return context.uc_mcontext.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    return context.uc_mcontext.pc as usize;
}

extern "C" fn handle(signal: c_int, info: &siginfo_t, context: *mut c_void) {
    let index = SIGNALS.iter().position(|known| known.0 == signal).unwrap_or_default();
    let is_fault = info.si_code > 0 && signal != libc::SIGQUIT;
    // SAFETY: the system passes a context, and with a fault an address. Each thread has an `errno`.
    let (at, address, errno) = unsafe {
        let address = is_fault.then(|| info.si_addr().addr() as u64);
        (instruction(&*context.cast()), address, *libc::__errno_location())
    };
    let unmapped = address.filter(|_| signal == libc::SIGSEGV && info.si_code == UNMAPPED);
    if unmapped.is_some_and(|address| {
        crate::error::catch_panic(|| Ok(handle_fault(address, at))).unwrap_or(false)
    }) {
        // SAFETY: as above.
        return unsafe { *libc::__errno_location() = errno };
    }
    // Reporting takes locks that the crash may have left held. The alarm then ends the process.
    // SAFETY: it is safe in a handler.
    let alarm = unsafe { libc::alarm(5) };
    let _ = crate::error::catch_panic(|| {
        out_of_memory::record_if_likely(errno == libc::ENOMEM);
        report(signal, SIGNALS[index].1, at, address);
        Ok(())
    });
    // SAFETY: this restores what the program had. A fault then happens again, on return.
    unsafe {
        libc::alarm(alarm);
        sigaction(signal, PREVIOUS.get().map_or(null(), |all| &all[index]), null_mut());
        if !is_fault {
            libc::raise(signal);
        }
    }
}

/// The stack of the code that a signal has interrupted.
fn interrupted(instruction: usize) -> CallStack {
    let CallStack(frames) = CallStack::here();
    let callers = frames.iter().copied().skip_while(|&frame| frame != instruction).skip(1);
    CallStack([instruction + 1].into_iter().chain(callers).collect())
}

/// Handles a page fault. Returns whether the address is device memory, which the instruction can
/// now access.
fn handle_fault(address: u64, instruction: usize) -> bool {
    let fault = DeviceMemory::handle_fault(address);
    if let Some(PageFault::Program { process: owner, addresses }) = &fault
        && let Some(process) = Process::existing().filter(|process| process.event_log.is_on())
    {
        let (device, launch) = (process.current().ok(), kernel::running().map(|launch| launch.id));
        let event_log = device.as_ref().map_or(&process.event_log, |device| &device.event_log);
        let (owner, addresses) = (*owner, addresses.clone());
        let event = |site| LogEvent::DirectAccess { owner, addresses, launch, site };
        event_log.write_at(&interrupted(instruction), event);
    }
    fault.is_some()
}

fn report(signal: c_int, cause: &str, instruction: usize, address: Option<u64>) {
    let Some(process) = Process::existing() else { return };
    let stack = interrupted(instruction);
    let (device, launch) = (process.current().ok(), kernel::running());
    if let (Some(device), Some(launch)) = (&device, &launch) {
        let (display_name, at) = (device.display_name(), stack.location());
        let address = address.map(|address| format!(", on address {address:#x}"));
        print_line(format_args!(
            "{display_name}: {launch} died of {cause}{at}{}",
            address.unwrap_or_default()
        ));
    }
    let (launch, block) = (launch.map(|launch| launch.id), kernel::BLOCK.get());
    let event_log = device.as_ref().map_or(&process.event_log, |device| &device.event_log);
    event_log.write_at(&stack, |site| LogEvent::Crashed { signal, address, launch, block, site });
    process.flush_logs();
}
