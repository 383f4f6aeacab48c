//! The calls that the headers declare, so that programs build, and that are not emulated.

use crate::call::{Api, call_of};
use crate::error::{ErrorCode, StatusCode, refuse};

fn unimplemented(api: Api, name: &'static str) -> StatusCode {
    call_of(api, name, |_| {
        refuse!(ErrorCode::Unimplemented, "the emulated toolkit does not implement this call")
    })
}

/// Exports calls that always fail, each under its name with a prefix. In C's calling convention a
/// function may ignore its arguments.
macro_rules! unimplemented_calls {
    ($prefix:literal, $api:expr => $($name:ident)+) => {$(
        #[unsafe(export_name = concat!($prefix, stringify!($name)))]
        extern "C" fn $name() -> StatusCode {
            unimplemented($api, stringify!($name))
        }
    )+};
}

// The headers give these the prefix, so that a library which probes for one does not find it.
unimplemented_calls! {
    "hcclangUnserved", Api::Hccl =>
    HcclAicpuKernelLaunch HcclChannelDestroy HcclChannelQuery HcclCommAddExchangeInfo
    HcclCommGetExchangeInfo HcclCommRegCommStateCallback HcclCommResetExchangeInfo HcclCommResume
    HcclCommSetMemoryRange HcclCommSuspend
    HcclCommUnsetMemoryRange HcclDedicatedThreadAcquire HcclGetRemoteIpcHcclBuf
    HcclSymWinGetPeerPointer HcclTaskRegister HcclTaskUnRegister HcommAicpuTsTaskCacheClear
    HcommAicpuTsTaskCacheEnd HcommAicpuTsTaskCacheExecute HcommAicpuTsTaskCacheLookup
    HcommAicpuTsTaskCacheStart HcommCcuEventGetAddr HcommCcuVariableGetAddr HcommChannelDestroy
    HcommChannelFence HcommChannelGetStatus HcommChannelNotifyRecord HcommChannelNotifyWait
    HcommEndpointCreate HcommEndpointDestroy HcommFenceOnThread HcommMemReg HcommMemUnreg
    HcommReadNbi HcommReadNbiOnThread HcommRegOpTaskException HcommThreadAlloc HcommThreadFree
    HcommThreadResAcquireTimeOut HcommWriteNbi HcommWriteNbiOnThread HcommWriteWithNotifyNbi
    HcommWriteWithNotifyNbiOnThread destroy_multi_channel_handle make_multi_channel_handle
}

unimplemented_calls! {
    "hcclangUnserved", Api::Acl =>
    aclrtGetVersion aclrtSetOpExecuteTimeOut aclrtSetOpWaitTimeout
}

// HCCL's libraries do not load without these, but call them only after an exception or on older chips.
unimplemented_calls! {
    "", Api::Acl =>
    aclrtGetDeviceIdFromExceptionInfo aclrtGetDeviceInfo aclrtGetDevicesTopo
    aclrtGetErrorCodeFromExceptionInfo aclrtGetStreamIdFromExceptionInfo
    aclrtGetTaskIdFromExceptionInfo
}
