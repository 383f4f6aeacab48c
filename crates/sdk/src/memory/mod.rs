//! A device's memory: one sparse, shared file, of which each process maps what it uses.
//!
//! Fresh memory reads as garbage. Writing all of it would commit the whole 400 MiB scratch, so a
//! page gets its garbage when a task first reads it or writes a part of it.

mod allocation;
mod device_memory;
mod heap;
mod layout;
pub mod out_of_memory;
mod span;
mod view;

use std::ops::Range;
use std::slice::from_raw_parts_mut;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use rustix::mm::{Advice, madvise};

pub use device_memory::{DeviceMemory, MemoryFile, PageFault};
pub use heap::DeviceHeap;
pub use layout::{CAPACITY, JOURNAL, JOURNAL_BYTES, TOKENS};
use layout::{ENDS, GAP, INITIALISED, LOCK, page};
pub use span::DeviceSpan;

/// A NaN in every floating-point type.
const GARBAGE: u8 = 0xFF;
/// How many pages are prepared at a time.
const RUN: usize = 256;

/// A type that can be laid over zeroed memory that other ranks change.
///
/// # Safety
///
/// It must be made of atomic integers alone.
pub unsafe trait SharedAtomic: Sync {}
// SAFETY: these are atomic integers.
unsafe impl SharedAtomic for AtomicU8 {}
// SAFETY: as above; only `true` and `false` are ever stored.
unsafe impl SharedAtomic for AtomicBool {}
// SAFETY: as above.
unsafe impl SharedAtomic for AtomicU32 {}
// SAFETY: as above.
unsafe impl SharedAtomic for AtomicU64 {}

impl DeviceMemory {
    pub fn shared<T: SharedAtomic>(&self, offset: u64) -> &T {
        let pointer = self.pointer(offset, size_of::<T>() as u64).cast::<T>();
        assert!(pointer.is_aligned());
        // SAFETY: it is in the mapping, aligned, and any access to a `SharedAtomic` is atomic.
        unsafe { &*pointer }
    }

    fn initialised(&self, page: u64) -> &AtomicU8 {
        self.shared(INITIALISED + page)
    }

    /// Publishes to peers where the allocation in a range ends. Zero means that there is none.
    fn publish(&self, range: Range<u64>, end: u64) {
        for offset in range.step_by(GAP as usize) {
            self.end_at(offset).store(end, Release);
        }
    }

    fn end_at(&self, offset: u64) -> &AtomicU64 {
        self.shared(ENDS + offset / GAP * 8)
    }

    /// Puts garbage in the fresh pages of a range, except those that lie inside `overwritten`.
    fn prepare(&self, range: Range<u64>, overwritten: Range<u64>) {
        let size = page();
        self.pointer(range.start, range.end - range.start);
        let is_fresh = |page| self.initialised(page).load(Acquire) == 0;
        let (mut next, end) = (range.start / size, range.end.div_ceil(size));
        while let Some(first) = (next..end).find(|&page| is_fresh(page)) {
            next = end.min(first + RUN as u64);
            let (lock, since) = (self.shared::<AtomicBool>(LOCK), Instant::now());
            // Time out, since a rank may have died while it held the lock.
            while lock.swap(true, Acquire) && since.elapsed() < Duration::from_secs(10) {
                std::thread::yield_now();
            }
            let (bytes, mut resident) = ((next - first) * size, [0; RUN]);
            let start = self.pointer(first * size, bytes).cast();
            // SAFETY: these are at most `RUN` pages of the mapping, and no contents change.
            unsafe {
                libc::mincore(start, bytes as usize, resident.as_mut_ptr());
                // This is only an optimisation: it saves a fault for each page.
                let _ = madvise(start, bytes as usize, Advice::LinuxPopulateWrite);
            }
            for (page, resident) in (first..next).zip(resident).filter(|&(page, _)| is_fresh(page))
            {
                let whole =
                    overwritten.start <= page * size && (page + 1) * size <= overwritten.end;
                // A page that is resident or not zero has been written by a kernel's own stores.
                if !whole && resident & 1 == 0 {
                    // SAFETY: this is one page of the mapping, and tasks keep off it until it is marked.
                    let bytes = unsafe {
                        from_raw_parts_mut(self.pointer(page * size, size), size as usize)
                    };
                    if bytes.iter().fold(0, |all, byte| all | byte) == 0 {
                        bytes.fill(GARBAGE);
                    }
                }
                self.initialised(page).store(1, Release);
            }
            lock.store(false, Release);
        }
    }

    /// Returns a range's pages to the system. They then read as zero, or as garbage if `fresh`.
    fn discard(&self, offset: u64, bytes: u64, fresh: bool) {
        let bytes = bytes.next_multiple_of(GAP);
        self.punch_hole(offset..offset + bytes);
        let pages = offset / page()..(offset + bytes) / page();
        pages.for_each(|page| self.initialised(page).store(u8::from(!fresh), Relaxed));
    }
}
