//! Refuses work that cannot fit in memory, before any of it is done.
//!
//! The estimates are below what such work has been measured to take, so that what would fit is not
//! refused.

mod headroom;

use std::fmt::Display;

use hcclang_ir::{Engine, Target, group_digits, limits};

pub use headroom::bytes_left;

use crate::error::{Error, Result, refuse};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// The bytes that it takes to build one operation of a Program, and to keep it.
const OPERATION_BYTES: u64 = 80;

/// Less than this is not worth asking the system about.
const SMALL_BYTES: u64 = 32 * MIB;

/// Fails with [`Error::OutOfMemory`] if this process cannot get `bytes` more. `what` names the work.
pub fn require_memory(what: impl Display, bytes: u64) -> Result<()> {
    if bytes < SMALL_BYTES {
        return Ok(());
    }
    match least_left() {
        Some((left, limit)) if left < bytes => Err(Error::OutOfMemory(format!(
            "{what} needs at least {} of memory, and {limit} has {} left; use fewer ranks or a \
             smaller size, or allow it more",
            shown(bytes),
            shown(left)
        ))),
        _ => Ok(()),
    }
}

/// The bytes that this process can still get, and what limits them.
fn least_left() -> Option<(u64, &'static str)> {
    let of_machine = bytes_left().map(|(left, _)| (left, "the machine or its container"));
    let of_process = headroom::address_space_left().map(|left| (left, "this process's ulimit"));
    of_machine.into_iter().chain(of_process).min()
}

/// The most operations that [`require_operations`] would let pass now.
pub fn max_operations(target: Target) -> u64 {
    let bytes = least_left().map_or(u64::MAX, |(left, _)| left.max(SMALL_BYTES));
    (bytes / (OPERATION_BYTES + transfer_bytes(Some(target)))).min(limits::OPERATIONS as u64)
}

/// Refuses a Program of so many operations, each of which becomes a transfer, if it is past the
/// limit or cannot be compiled and proved in the memory that is left.
pub fn require_operations(
    what: impl Display,
    operations: u64,
    target: Option<Target>,
) -> Result<()> {
    require_program(what, operations, operations, target)
}

/// The same for a Program whose operations the compiler coalesces into fewer transfers.
pub fn require_program(
    what: impl Display,
    operations: u64,
    transfers: u64,
    target: Option<Target>,
) -> Result<()> {
    let bytes = operations
        .saturating_mul(OPERATION_BYTES)
        .saturating_add(transfers.saturating_mul(transfer_bytes(target)));
    if operations > limits::OPERATIONS as u64 {
        refuse!(
            "{what} needs at least {} operations and {} of memory, and the limit is {} copies and \
             reductions; use fewer ranks or another algorithm",
            group_digits(operations),
            shown(bytes),
            limits::OPERATIONS
        );
    }
    require_memory(what, bytes)
}

/// The bytes that it takes to compile and prove one transfer.
fn transfer_bytes(target: Option<Target>) -> u64 {
    match target.map_or(Engine::Generic, |target| target.engine) {
        Engine::Generic | Engine::Ccu => 200,
        // Transfers go through scratch there.
        Engine::Aicpu | Engine::Aiv | Engine::Cpu => 500,
    }
}

fn shown(bytes: u64) -> String {
    match bytes {
        ..GIB => format!("{} MiB", bytes / MIB),
        _ => format!("{:.1} GiB", bytes as f64 / GIB as f64),
    }
}
