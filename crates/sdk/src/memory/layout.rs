//! The layout of a device's memory file.

/// The size of a device's memory.
pub const CAPACITY: u64 = 64 << 30;

/// Allocations are aligned to this, and this much lies unused between them. No page is larger.
pub const GAP: u64 = 64 << 10;

/// The file holds the device's status, the lock on its pages, an "initialised" byte for each page,
/// the end of the allocation at each multiple of [`GAP`], the ranges of its tokens, the heap, and
/// the journal of kernels on the vector cores.
pub const LOCK: u64 = GAP / 2;
pub const INITIALISED: u64 = GAP;
pub const ENDS: u64 = 20 << 20;
pub const TOKENS: u64 = 30 << 20;
pub const HEAP: u64 = 32 << 20;
pub const JOURNAL: u64 = HEAP + CAPACITY;
pub const JOURNAL_BYTES: u64 = 2 << 30;
pub const TOTAL: u64 = JOURNAL + JOURNAL_BYTES;

pub fn page() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}
