//! The wrapper of every exported function. It catches panics, prints and records an error, and
//! turns it into an ACL or HCCL status.

use std::cell::{Cell, RefCell};

use hcclang_recording::LogEvent;

use crate::error::{ApiError, ApiResult, ErrorCode, StatusCode, catch_panic, ensure, print_line};
use crate::event_log::CallStack;
use crate::kernel;
use crate::memory::out_of_memory;
use crate::process::Process;

thread_local! {
    static NAME: Cell<&'static str> = const { Cell::new("") };
    static CALL_DEVICE: Cell<Option<u32>> = const { Cell::new(None) };
    static LAST_ERROR: RefCell<(StatusCode, Option<String>)> = const { RefCell::new((0, None)) };
}

/// The name of the exported function that this thread is in.
pub fn name() -> &'static str {
    NAME.get()
}

/// Runs `body` as if this thread were in another exported function.
pub fn named(name: &'static str, body: impl FnOnce()) {
    let own = NAME.replace(name);
    body();
    NAME.set(own);
}

/// Sets the device that an error of this call is reported for, if that is not the current one.
pub fn set_device(device: u32) {
    CALL_DEVICE.set(Some(device));
}

/// Gives access to the code of this thread's last error from ACL, and the message of its last one.
pub fn last_error<T: Default>(look: impl FnOnce(&mut (StatusCode, Option<String>)) -> T) -> T {
    // Destructors of statics may call the library after the thread's storage is gone.
    LAST_ERROR.try_with(|last| look(&mut last.borrow_mut())).unwrap_or_default()
}

/// The family of an exported function, which decides its status codes.
#[derive(Clone, Copy)]
pub enum Api {
    Acl,
    /// HCCL, HCOMM and the CCU.
    Hccl,
}

/// Runs the body of an ACL function. Only host code may call those.
pub fn acl_call(
    name: &'static str,
    body: impl FnOnce(&'static Process) -> ApiResult,
) -> StatusCode {
    call_of(Api::Acl, name, |process| require_host().and_then(|()| body(process)))
}

/// Runs the body of an HCCL or HCOMM function that only host code may call.
pub fn host_call(
    name: &'static str,
    body: impl FnOnce(&'static Process) -> ApiResult,
) -> StatusCode {
    call(name, |process| require_host().and_then(|()| body(process)))
}

fn require_host() -> ApiResult {
    ensure!(kernel::running().is_none(), Unsupported, "a kernel cannot call the host's library");
    Ok(())
}

/// Runs the body of an HCCL or HCOMM function that kernels may call too.
pub fn call(name: &'static str, body: impl FnOnce(&'static Process) -> ApiResult) -> StatusCode {
    call_of(Api::Hccl, name, body)
}

/// Runs the body of a function of either family.
pub fn call_of(
    api: Api,
    name: &'static str,
    body: impl FnOnce(&'static Process) -> ApiResult,
) -> StatusCode {
    NAME.set(name);
    CALL_DEVICE.set(None);
    let Err(error) = catch_panic(|| body(Process::get()?)) else { return 0 };
    let (hccl, acl) = error.code.numbers();
    let status = match api {
        Api::Acl => acl,
        Api::Hccl => hccl,
    };
    last_error(|last| {
        last.1 = Some(format!("{name}: {}", error.reason));
        if matches!(api, Api::Acl) {
            last.0 = status;
        }
    });
    if error.should_report {
        let _ = catch_panic(|| {
            report(name, error, None);
            Ok(())
        });
    }
    status
}

/// Reports an error in a CCU kernel at the call that traced it. Returns the error marked as quiet.
pub fn report_kernel_error(
    call: &str,
    stack: &CallStack,
    code: ErrorCode,
    reason: impl ToString,
) -> ApiError {
    report_at(call, stack, ApiError::new(code, reason))
}

/// The same for an error that may name a rule.
pub fn report_at(call: &str, stack: &CallStack, error: ApiError) -> ApiError {
    report(call, error.clone(), Some(stack));
    error.quiet()
}

fn report(name: &str, ApiError { code, reason, rule, .. }: ApiError, stack: Option<&CallStack>) {
    out_of_memory::record_if_likely(false);
    let Ok(process) = Process::get() else { return print_line(format_args!("{name}: {reason}")) };
    let device =
        CALL_DEVICE.get().map_or_else(|| process.current(), |id| process.device(id as i32));
    let device = device.ok();
    let prefix =
        device.as_ref().map(|device| format!("{}: ", device.display_name())).unwrap_or_default();
    let place = stack.map(CallStack::location_with_callers).unwrap_or_default();
    print_line(format_args!("{prefix}{name}: {reason}{place}"));
    let event_log = device.as_ref().map_or(&process.event_log, |device| &device.event_log);
    let call = name.to_owned();
    let event = |site| match code {
        ErrorCode::Unimplemented => LogEvent::Unimplemented { call, site },
        ErrorCode::Stuck => {
            LogEvent::TimedOut { what: format!("{call}: {reason}"), site: Some(site) }
        }
        _ => LogEvent::Refused { call, reason, rule, site },
    };
    match stack {
        Some(stack) => event_log.write_at(stack, event),
        None => event_log.write_here(event),
    }
}
