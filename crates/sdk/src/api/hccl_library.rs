//! The calls that HCCL's own library needs beyond those of a custom operator.

use std::arch::naked_asm;
use std::sync::LazyLock;

use hcclang_recording::Cann;

use super::collectives::*;
use super::communicators::HcclCommGetHandleWithName;
use super::send_recv::{hcclangHcclBatchSendRecv, hcclangHcclRecv, hcclangHcclSend};
use crate::abi::{Address, Handle};
use crate::call::{acl_call, host_call};
use crate::comm::Comm;
use crate::error::{ApiError, ErrorCode, StatusCode, catch_panic, ensure, print_line};
use crate::pointers::{CText, In, Out};

/// `DLOG_ERROR`.
const DEFAULT_LOG_LEVEL: i32 = 3;

unsafe extern "C" {
    /// In `log.c`. It is only jumped to, so its parameters do not matter here.
    fn hcclangFormatLog();
}

/// Exports a function under another name.
macro_rules! aliases {
    ($($name:ident = $function:ident)+) => {$(
        // SAFETY: a jump leaves the arguments and the return address to the function.
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!("jmp {}", sym $function);
            #[cfg(target_arch = "aarch64")]
            naked_asm!("b {}", sym $function);
        }
    )+};
}

aliases! {
    DlogRecord = hcclangFormatLog
    HcomGetCommHandleByGroup = HcclCommGetHandleWithName
    HcclAllGatherInner = hcclangHcclAllGather
    HcclAllGatherVInner = hcclangHcclAllGatherV
    HcclAllReduceInner = hcclangHcclAllReduce
    HcclAlltoAllInner = hcclangHcclAlltoAll
    HcclAlltoAllVCInner = hcclangHcclAlltoAllVC
    HcclAlltoAllVInner = hcclangHcclAlltoAllV
    HcclBatchSendRecvInner = hcclangHcclBatchSendRecv
    HcclBroadcastInner = hcclangHcclBroadcast
    HcclRecvInner = hcclangHcclRecv
    HcclReduceInner = hcclangHcclReduce
    HcclReduceScatterInner = hcclangHcclReduceScatter
    HcclReduceScatterVInner = hcclangHcclReduceScatterV
    HcclScatterInner = hcclangHcclScatter
    HcclSendInner = hcclangHcclSend
}

#[unsafe(no_mangle)]
extern "C" fn dlog_getlevel(_module: i32, has_events: Out<i32>) -> i32 {
    static LEVEL: LazyLock<Option<i32>> =
        LazyLock::new(|| std::env::var("ASCEND_GLOBAL_LOG_LEVEL").ok()?.trim().parse().ok());
    // The pointer may be null.
    let _ = has_events.set(0);
    LEVEL.unwrap_or(DEFAULT_LOG_LEVEL)
}

#[unsafe(no_mangle)]
extern "C" fn hcclangPrintLog(line: CText) {
    let _ = catch_panic(|| line.get().map(|line| print_line(format_args!("log: {line}"))));
}

/// libstdc++'s `std::vector<const char *>`, without its capacity.
#[repr(C)]
#[derive(Clone, Copy)]
struct TextVector {
    begin: In<CText>,
    end: Address,
}

/// `error_message::ReportPredefinedErrMsg`.
#[unsafe(export_name = "_ZN13error_message22ReportPredefinedErrMsgEPKcRKSt6vectorIS1_SaIS1_EES6_")]
extern "C" fn report_error(
    code: CText,
    keys: In<TextVector>,
    values: In<TextVector>,
) -> StatusCode {
    let printed = catch_panic(|| {
        let [keys, values] = [keys, values].map(|vector| {
            let TextVector { begin, end } = vector.get()?;
            begin.array((end - begin.address()) as usize / size_of::<CText>())
        });
        let mut line = format!("error {}", code.get()?);
        for (key, value) in keys?.into_iter().zip(values?) {
            line += &format!(", {}: {}", key.get()?, value.get()?);
        }
        print_line(format_args!("log: {line}"));
        Ok(())
    });
    -StatusCode::from(printed.is_err())
}

#[unsafe(no_mangle)]
extern "C" fn aclsysGetVersionNum(package: CText, version: Out<i32>) -> StatusCode {
    acl_call("aclsysGetVersionNum", |process| {
        package.bytes()?;
        version.set(match process.settings.cann {
            Some(Cann::V9_1) => 90_100_000,
            Some(Cann::V9_2) | None => 90_200_000,
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtGetResInCurrentThread(kind: u32, cores: Out<u32>) -> StatusCode {
    acl_call("aclrtGetResInCurrentThread", |process| {
        let device = process.current()?;
        ensure!(kind == 1, Unimplemented, "only the number of vector cores is known");
        cores.set(crate::aiv::cores(&device))
    })
}

/// HCCL asks this about the buffers of every call, so the answer is not reported as an error.
#[unsafe(no_mangle)]
extern "C" fn HcclCommSymWinGet(comm: Handle) -> StatusCode {
    host_call("HcclCommSymWinGet", |process| {
        Comm::find(process, comm)?;
        Err(ApiError::new(ErrorCode::NotFound, "no symmetric window is registered").quiet())
    })
}
