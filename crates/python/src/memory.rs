//! Turns a lack of memory into Python's `MemoryError`.
//!
//! An allocation that the system refuses unwinds its thread, which frees what the work held. Where
//! the kernel would instead kill the process, [`is_exhausted`] tells shortly before it does.

use std::alloc::{GlobalAlloc, Layout};
use std::any::Any;
use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};

use hcclang_ir::OutOfMemory;
use mimalloc::MiMalloc;
use pyo3::exceptions::{PyMemoryError, PyRuntimeError};
use pyo3::prelude::*;
use pyo3::types::PyString;
use rustix::process::{Resource, getrlimit};

const RESERVE_BYTES: usize = 1 << 20;

/// Each pass frees tables that the next can use. The system allocator hands them back to the kernel
/// instead, and faulting them in again takes a third of the time on large Plans.
#[global_allocator]
static ALLOCATOR: WithReserve =
    WithReserve { reserve: UnsafeCell::new([0; RESERVE_BYTES]), used: AtomicUsize::new(0) };

/// mimalloc, with a reserve for the few bytes that unwinding itself needs. They are never reused.
struct WithReserve {
    reserve: UnsafeCell<[u8; RESERVE_BYTES]>,
    used: AtomicUsize,
}

#[allow(unsafe_code)]
// SAFETY: threads share the reserve only through `used`, which gives each byte to one of them.
unsafe impl Sync for WithReserve {}

impl WithReserve {
    #[cold]
    fn take_reserve(&self, layout: Layout) -> *mut u8 {
        let (start, padded) = (self.reserve.get().cast::<u8>(), layout.size() + layout.align());
        let grow = |used: usize| used.checked_add(padded).filter(|&end| end <= RESERVE_BYTES);
        if !std::thread::panicking() {
            return std::ptr::null_mut();
        }
        match self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, grow) {
            Ok(used) => start.map_addr(|start| (start + used).next_multiple_of(layout.align())),
            Err(_) => std::ptr::null_mut(),
        }
    }

    fn is_reserve(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.reserve.get().addr()) < RESERVE_BYTES
    }
}

#[allow(unsafe_code)]
// SAFETY: a block is mimalloc's, and goes back to it, or is an aligned, unused part of the reserve.
unsafe impl GlobalAlloc for WithReserve {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        let block = unsafe { MiMalloc.alloc(layout) };
        if block.is_null() { self.take_reserve(layout) } else { block }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are passed on.
        unsafe { MiMalloc.alloc_zeroed(layout) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.is_reserve(block) {
            // SAFETY: the block is mimalloc's.
            unsafe { MiMalloc.dealloc(block, layout) }
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, bytes: usize) -> *mut u8 {
        if self.is_reserve(block) {
            return std::ptr::null_mut();
        }
        // SAFETY: the block is mimalloc's.
        unsafe { MiMalloc.realloc(block, layout, bytes) }
    }
}

/// Has a refused allocation unwind, where Rust would abort.
pub fn unwind_when_refused() {
    std::alloc::set_alloc_error_hook(|_| OutOfMemory::raise());
}

/// Under `ulimit -v`, has mimalloc map only what is in use. It would otherwise reserve a GiB at a
/// time, keep the address space of failed work for itself, and leave Python none.
pub extern "C" fn keep_address_space_small() {
    /// `mi_option_arena_reserve`, which the bindings do not name.
    const ARENA_RESERVE: libmimalloc_sys::mi_option_t = 23;
    if [Resource::As, Resource::Data].into_iter().any(|kind| getrlimit(kind).current.is_some()) {
        #[allow(unsafe_code)]
        // SAFETY: this calls C, to set an option that mimalloc reads whenever it lacks room.
        unsafe {
            libmimalloc_sys::mi_option_set(ARENA_RESERVE, 0);
        }
    }
}

/// The option must be set before the first allocation, which PyO3 makes before any code of ours.
#[cfg(target_os = "linux")]
#[used]
#[allow(unsafe_code)]
// SAFETY: the loader calls this as a C function, and it needs nothing to have been set up.
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = keep_address_space_small;

/// Whether the machine, or this process's container, has almost no memory left.
pub fn is_exhausted() -> bool {
    const LEAST_BYTES: u64 = 256 << 20;
    hcclang::internal::bytes_left().is_some_and(|(left, all)| left < LEAST_BYTES.min(all / 16))
}

pub fn out_of_memory() -> PyErr {
    PyMemoryError::new_err("out of memory; use fewer ranks or a smaller size, or allow it more")
}

/// Does `work` on this thread. A lack of memory, or a panic, becomes an exception.
pub fn guarded<T>(work: impl FnOnce() -> T) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|cause: Box<dyn Any + Send>| {
        if cause.is::<OutOfMemory>() {
            return out_of_memory();
        }
        PyRuntimeError::new_err(
            "internal error in hcclang; please report it with the message above",
        )
    })
}

/// A text that Python may have no room for. PyO3's conversion of a `String` panics then.
pub struct LongText(pub String);

impl<'py> IntoPyObject<'py> for LongText {
    type Target = PyString;
    type Output = Bound<'py, PyString>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        PyString::from_bytes(py, self.0.as_bytes())
    }
}
