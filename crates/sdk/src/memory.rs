//! A device's memory: one sparse, shared region, which peers map whole.
//!
//! Fresh memory reads as garbage. Writing it all out would make a 400 MiB scratch real, so a page
//! gets its garbage when a task first reads it or writes a part of it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use hcclang_ir::{DataType, Operator};
use hcclang_recording::event::Memory;
use hcclang_runtime::Region;
use parking_lot::Mutex;
use rustix::mm::{Advice, madvise};

use crate::abi::Address;
use crate::call::{Code, Outcome, ensure, refuse};

/// How much a device has.
pub const CAPACITY: u64 = 64 << 30;
/// A NaN in every floating-point type.
const GARBAGE: u8 = 0xFF;
/// Allocations are aligned to this, and this much lies unused between them. No page is larger.
const GAP: u64 = 64 << 10;
/// The region holds the device's status, the lock on its pages, a mark for each page, then the heap.
const LOCK: u64 = GAP / 2;
const MARKS: u64 = GAP;
const HEAP: u64 = 32 << 20;

/// A type that can be laid over zeroed memory that other ranks change.
///
/// # Safety
///
/// It must be made of atomic integers alone.
pub unsafe trait Shared: Sync {}
// SAFETY: these are atomic integers.
unsafe impl Shared for AtomicU8 {}
// SAFETY: as above; only `true` and `false` are ever stored.
unsafe impl Shared for AtomicBool {}
// SAFETY: as above.
unsafe impl Shared for AtomicU32 {}
// SAFETY: as above.
unsafe impl Shared for AtomicU64 {}

fn page() -> u64 {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as u64 }
}

/// A device's memory, as this process maps it.
pub struct Arena {
    pub region: Region,
    /// Where its owner maps it.
    pub home: Address,
}

impl Arena {
    pub fn new() -> Outcome<Self> {
        let region = Region::new((HEAP + CAPACITY) as usize)?;
        let home = region.as_ptr() as Address;
        Ok(Self::over(region, home))
    }

    pub fn over(region: Region, home: Address) -> Self {
        // A core dump would make every page real.
        // SAFETY: this advice changes no contents.
        let _ = unsafe { madvise(region.as_ptr().cast(), region.len(), Advice::LinuxDontDump) };
        Self { region, home }
    }

    fn pointer(&self, offset: u64, bytes: u64) -> *mut u8 {
        assert!(offset + bytes <= self.region.len() as u64);
        self.region.as_ptr().wrapping_add(offset as usize)
    }

    pub fn shared<T: Shared>(&self, offset: u64) -> &T {
        let pointer = self.pointer(offset, size_of::<T>() as u64).cast::<T>();
        assert!(pointer.is_aligned());
        // SAFETY: it is in the mapping, aligned, and any access to a `Shared` is atomic.
        unsafe { &*pointer }
    }

    fn mark(&self, page: u64) -> &AtomicU8 {
        self.shared(MARKS + page)
    }

    /// Puts garbage in the fresh pages of a range, except those that lie inside `overwritten`.
    fn prepare(&self, range: Range<u64>, overwritten: Range<u64>) {
        let size = page();
        for page in range.start / size..range.end.div_ceil(size) {
            if self.mark(page).load(Acquire) == 1 {
                continue;
            }
            let (lock, since) = (self.shared::<AtomicBool>(LOCK), Instant::now());
            // A rank that died holding the lock will not return it.
            while lock.swap(true, Acquire) && since.elapsed() < Duration::from_secs(10) {
                std::thread::yield_now();
            }
            let whole = overwritten.start <= page * size && (page + 1) * size <= overwritten.end;
            if !whole && self.mark(page).load(Acquire) == 0 {
                self.spoil(page * size, size as usize);
            }
            self.mark(page).store(1, Release);
            lock.store(false, Release);
        }
    }

    /// Fills a page with garbage, unless a kernel's own stores have reached it.
    fn spoil(&self, offset: u64, bytes: usize) {
        let (page, mut resident) = (self.pointer(offset, bytes as u64), 0);
        // SAFETY: this is one page of the mapping, and tasks keep off it until it is marked.
        unsafe {
            libc::mincore(page.cast(), bytes, &mut resident);
            // A page that is not resident is a hole, or swapped out.
            let is_zero =
                || std::slice::from_raw_parts(page, bytes).iter().fold(0, |a, b| a | b) == 0;
            if resident & 1 == 0 && is_zero() {
                page.write_bytes(GARBAGE, bytes);
            }
        }
    }

    /// Returns a range's pages to the system. They then read as zero, or as garbage if `fresh`.
    fn discard(&self, offset: u64, bytes: u64, fresh: bool) {
        let bytes = bytes.next_multiple_of(GAP);
        // SAFETY: the range is one allocation's, and no Rust value lives in it.
        let _ = unsafe {
            madvise(self.pointer(offset, bytes).cast(), bytes as usize, Advice::LinuxRemove)
        };
        let pages = offset / page()..(offset + bytes) / page();
        pages.for_each(|page| self.mark(page).store(u8::from(!fresh), Relaxed));
    }
}

/// A range of some device's memory. A range of this process's keeps its allocation from being reused.
#[derive(Clone)]
pub struct Span {
    arena: Arc<Arena>,
    pub offset: u64,
    pub bytes: u64,
    block: Option<Arc<Block>>,
}

impl Span {
    /// A range that a peer has offered.
    pub fn of_peer(arena: &Arc<Arena>, offset: u64, bytes: u64) -> Self {
        Self { arena: arena.clone(), offset, bytes, block: None }
    }

    /// Where this process sees it.
    pub fn address(&self) -> Address {
        self.arena.pointer(self.offset, self.bytes) as Address
    }

    /// Where its owner sees it.
    pub fn home(&self) -> Address {
        self.arena.home + self.offset
    }

    pub fn kind(&self) -> Option<Memory> {
        self.block.as_ref().map(|block| block.kind)
    }

    /// The part at an address of this process, if it lies inside.
    pub fn part(&self, address: Address, bytes: u64) -> Option<Self> {
        let skip = address.checked_sub(self.address())?;
        (skip.checked_add(bytes)? <= self.bytes).then(|| Self {
            offset: self.offset + skip,
            bytes,
            ..self.clone()
        })
    }

    /// Says how a range that starts in or near this one fails to lie inside it.
    pub fn missed_by(&self, address: Address, bytes: u64, name: &str) -> Option<String> {
        let skip = address as i128 - self.address() as i128;
        (-(GAP as i128)..(self.bytes + GAP) as i128).contains(&skip).then(|| {
            format!("is {bytes} bytes at offset {skip} of {name}, which has {}", self.bytes)
        })
    }

    /// Its first byte, ready to be read or changed.
    pub fn readable(&self) -> *mut u8 {
        self.arena.prepare(self.offset..self.offset + self.bytes, 0..0);
        self.address() as *mut u8
    }

    /// Its first byte, for a caller that will write them all.
    pub fn writable(&self) -> *mut u8 {
        let range = self.offset..self.offset + self.bytes;
        self.arena.prepare(range.clone(), range);
        self.address() as *mut u8
    }

    /// Sets a whole allocation to zero, without making it real.
    pub fn clear(&self) {
        self.arena.discard(self.offset, self.bytes, false);
    }

    pub fn write(&self, bytes: &[u8]) {
        assert_eq!(self.bytes, bytes.len() as u64);
        // SAFETY: it is mapped, and as long as the slice.
        unsafe { self.writable().copy_from(bytes.as_ptr(), bytes.len()) };
    }

    pub fn copy_from(&self, src: &Self) {
        assert_eq!(self.bytes, src.bytes);
        let from = src.readable();
        // SAFETY: both are mapped and equally long. A race in the program only mixes bytes.
        unsafe { self.writable().copy_from(from, self.bytes as usize) };
    }

    pub fn reduce_from(&self, src: &Self, dtype: DataType, op: Operator) {
        assert_eq!(self.bytes, src.bytes);
        let (from, to, bytes) = (src.readable(), self.readable(), self.bytes as usize);
        let overlap = from.addr().abs_diff(to.addr()) < bytes;
        // SAFETY: as above, and a source that overlaps is copied first.
        let (dst, src) = unsafe {
            let src = std::slice::from_raw_parts(from, bytes);
            let src = if overlap { src.to_vec().into() } else { std::borrow::Cow::from(src) };
            (std::slice::from_raw_parts_mut(to, bytes), src)
        };
        hcclang_kernels::reduce(dtype, op, dst, &src);
    }
}

/// The ranges that are in use, from their start to their end, and where to look next.
#[derive(Default)]
struct Taken {
    ranges: BTreeMap<u64, u64>,
    next: u64,
}

impl Taken {
    /// Goes round the heap, so that a stale pointer stays invalid for long.
    fn claim(&mut self, bytes: u64) -> Option<u64> {
        let fit = |mut start: u64| {
            let before = self.ranges.range(..start).next_back();
            start = before.map_or(start, |(_, &end)| start.max(end));
            for (&from, &to) in self.ranges.range(start..) {
                if start + bytes <= from {
                    break;
                }
                start = to;
            }
            (start + bytes <= HEAP + CAPACITY).then_some(start)
        };
        let start = fit(self.next.max(HEAP)).or_else(|| fit(HEAP))?;
        self.next = start + bytes;
        self.ranges.insert(start, self.next);
        Some(start)
    }
}

/// One allocation, until the program has freed it and no task needs it.
struct Block {
    arena: Arc<Arena>,
    taken: Arc<Mutex<Taken>>,
    offset: u64,
    bytes: u64,
    kind: Memory,
}

impl Drop for Block {
    fn drop(&mut self) {
        self.arena.discard(self.offset, self.bytes, true);
        self.taken.lock().ranges.remove(&self.offset);
    }
}

/// The allocator of a device.
pub struct Heap {
    pub arena: Arc<Arena>,
    taken: Arc<Mutex<Taken>>,
    live: Mutex<BTreeMap<Address, Span>>,
}

impl Heap {
    pub fn new() -> Outcome<Self> {
        Ok(Self { arena: Arc::new(Arena::new()?), taken: Arc::default(), live: Mutex::default() })
    }

    /// The offset of zeroed memory that is never freed, since peers may look at it at any time.
    pub fn reserve(&self, bytes: u64) -> Outcome<u64> {
        let padded = bytes.min(CAPACITY).next_multiple_of(GAP) + 2 * GAP;
        let claimed = self.taken.lock().claim(padded);
        let Some(start) = claimed else {
            let free = self.free_bytes();
            return refuse!(Code::Memory, "{bytes} bytes do not fit; the device has {free} left");
        };
        Ok(start)
    }

    pub fn allocate(&self, bytes: u64, kind: Memory) -> Outcome<Span> {
        ensure!(bytes > 0, Parameter, "the size is 0");
        let (arena, offset) = (self.arena.clone(), self.reserve(bytes)?);
        let block = Block { arena: arena.clone(), taken: self.taken.clone(), offset, bytes, kind };
        let span = Span { arena, offset, bytes, block: Some(Arc::new(block)) };
        self.live.lock().insert(span.address(), span.clone());
        Ok(span)
    }

    /// The allocation that starts at an address.
    pub fn at(&self, address: Address) -> Option<Span> {
        self.live.lock().get(&address).cloned()
    }

    pub fn release(&self, address: Address) {
        // The pages are returned after the lock.
        let _span = self.live.lock().remove(&address);
    }

    pub fn allocations(&self) -> Vec<Span> {
        self.live.lock().values().cloned().collect()
    }

    pub fn free_bytes(&self) -> u64 {
        CAPACITY - self.taken.lock().ranges.iter().map(|(start, end)| end - start).sum::<u64>()
    }

    /// Whether an address is of this device at all.
    pub fn holds(&self, address: Address) -> bool {
        address.wrapping_sub(self.arena.home) < HEAP + CAPACITY
    }

    /// A range that must lie in one allocation. `role` names it in the refusal.
    pub fn span(&self, role: &str, address: Address, bytes: u64) -> Outcome<Span> {
        ensure!(address != 0, Pointer, "{role} is null");
        let live = self.live.lock();
        let near = live.range(..=address.saturating_add(GAP)).next_back().map(|entry| entry.1);
        if let Some(span) = near.and_then(|span| span.part(address, bytes)) {
            return Ok(span);
        }
        let missed = near.and_then(|span| {
            let name = match span.kind() {
                Some(Memory::Scratch(_)) => "the HCCL buffer",
                Some(Memory::Context) => "a context",
                _ => "an allocation",
            };
            span.missed_by(address, bytes, name)
        });
        match missed {
            Some(missed) => refuse!(Code::Parameter, "{role} {missed}"),
            None if self.holds(address) => {
                refuse!(Code::Parameter, "{role}, {address:#x}, is freed or was never allocated")
            }
            None => refuse!(Code::Parameter, "{role}, {address:#x}, is not this device's memory"),
        }
    }
}
