//! Runs AIV kernels.
#![allow(dead_code)]

use std::sync::Arc;
use std::time::Duration;

use crate::device::{Device, Queue};
use crate::error::{ApiResult, ErrorCode, refuse};

pub type AivEntry = unsafe extern "C" fn(arguments: *const u8);

pub struct AivKernel {
    pub device: Arc<Device>,
    pub name: Arc<str>,
    pub entry: AivEntry,
}

impl AivKernel {
    pub fn launch(self, _: &Arc<Queue>, _: u32, _: Box<[u128]>, _: Duration) -> ApiResult {
        refuse!(ErrorCode::Unimplemented, "AIV kernels do not run yet")
    }
}

pub fn cores(_: &Device) -> u32 {
    48
}
