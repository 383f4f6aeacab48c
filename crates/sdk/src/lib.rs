//! The emulated toolkit's library: the C interface of ACL, HCCL and HCOMM, without an NPU.
//!
//! [`api`] holds the exported functions of the toolkit's C headers. They check their arguments as
//! the hardware does, and add tasks to a [`device`]'s queues. A device's [`memory`] is one shared
//! file, which its peers in a [`comm`]unicator map. The [`event_log`] records the calls for the
//! checker.
#![cfg(all(target_os = "linux", target_env = "gnu"))]
#![allow(unsafe_code, reason = "C programs call this library, and it calls their kernels")]
#![deny(clippy::undocumented_unsafe_blocks)]

mod abi;
mod aicpu;
mod aiv;
mod api;
mod call;
mod ccu;
mod comm;
mod crash;
mod device;
mod error;
mod event_log;
mod helper;
mod kernel;
mod kernel_object;
mod loader;
mod memory;
mod one_sided;
mod own_file;
mod pointers;
mod process;
