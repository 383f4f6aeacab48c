//! The AIV kernels of an object that the toolkit's `ccec` and `ld.lld` have made.

use std::ffi::{CStr, c_char, c_void};
use std::path::Path;

use crate::aiv::AivEntry;
use crate::device::Device;
use crate::error::{ApiError, ApiResult, ErrorCode, ensure, refuse};
use crate::loader;

/// `hcclang::KernelEntry`, of `asc/impl/language/entry.h`.
#[repr(C)]
pub struct KernelEntry {
    name: *const c_char,
    pub call: AivEntry,
    pub argument_bytes: u32,
    architecture: u32,
}

impl KernelEntry {
    fn name(&self) -> &CStr {
        // SAFETY: it is a string literal of an object, and those are never unloaded.
        unsafe { CStr::from_ptr(self.name) }
    }
}

/// The kernels of the device's copy of an object.
pub fn kernels(object: &Path, device: &Device) -> ApiResult<Vec<&'static KernelEntry>> {
    type Table = unsafe extern "C" fn(usize) -> Option<&'static KernelEntry>;
    let explain = |error: ApiError| {
        let advice = "an AIV binary comes from this toolkit's ccec and ld.lld, and an AICPU \
                      descriptor needs the option ACL_RT_BINARY_LOAD_OPT_CPU_KERNEL_MODE";
        ApiError::new(ErrorCode::File, format!("{}; {advice}", error.reason))
    };
    let table = loader::symbol(object, device.id, "HcclangKernelEntry").map_err(explain)?;
    // SAFETY: that header defines the function so, and it returns null after the last entry.
    let entry = |index| unsafe { std::mem::transmute::<*mut c_void, Table>(table)(index) };
    Ok((0..).map_while(entry).collect())
}

/// One of them, which must be built for the device's chip.
pub fn find(object: &Path, device: &Device, name: &str) -> ApiResult<&'static KernelEntry> {
    let (kernels, path) = (kernels(object, device)?, object.display());
    let Some(kernel) = kernels.iter().find(|it| it.name().to_bytes() == name.as_bytes()) else {
        let known = Vec::from_iter(kernels.iter().map(|it| it.name()));
        return refuse!(ErrorCode::NotFound, "{path} has no kernel {name:?}, only {known:?}");
    };
    // The real runtime finds a kernel by its symbol, which C++ would mangle.
    loader::symbol(object, device.id, name)?;
    require_architecture(device, name, kernel.architecture)?;
    Ok(kernel)
}

/// `architecture` is as `__NPU_ARCH__`.
pub fn require_architecture(device: &Device, name: &str, architecture: u32) -> ApiResult {
    let (own, option) = match device.process.settings.topology.chip().is_950() {
        true => (3510, "dav-c310-vec"),
        false => (2201, "dav-c220-vec"),
    };
    ensure!(
        architecture == own,
        Parameter,
        "{name} is built for dav-{architecture}, and this chip needs --cce-aicore-arch={option} \
         or --npu-arch=dav-{own}"
    );
    Ok(())
}
