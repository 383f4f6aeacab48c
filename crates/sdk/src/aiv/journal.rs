//! What the kernels of all ranks share about one device's memory: a lock, a bell that wakes the
//! device's kernels, and while recording the list of all stores that may be flags.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use hcclang_recording::event::{ReductionKind, StoreOrigin};
use rustc_hash::FxHashMap;
use rustix::thread::futex::{self, Flags};
use serde::{Deserialize, Serialize};

use super::clock::{Clock, Stamp};
use crate::memory::{DeviceMemory, DeviceSpan, JOURNAL, JOURNAL_BYTES, SharedAtomic};

/// Stores are indexed by pieces of memory of this size.
const GRANULE: u64 = 32;
/// A rank may have died while it held the lock.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

#[repr(C)]
struct Header {
    /// The bytes of the entries that follow.
    length: AtomicU64,
    rings: AtomicU32,
    has_sleepers: AtomicBool,
    is_locked: AtomicBool,
}

// SAFETY: all fields are atomic.
unsafe impl SharedAtomic for Header {}

/// A store. Each is followed by the clock at which it started.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// Where it is in the device's memory.
    pub offset: u64,
    pub stamp: Stamp,
    pub origin: StoreOrigin,
    pub before: Vec<u8>,
    pub after: Vec<u8>,
    /// For an atomic store: what it has combined with `before`.
    pub operand: Option<(ReductionKind, Vec<u8>)>,
}

#[derive(Clone)]
pub struct Journal(Arc<DeviceMemory>);

/// While it lives, no other kernel reads a cell of that memory or stores to one.
pub struct JournalLock<'a>(&'a Journal);

impl Journal {
    pub fn of(memory: &Arc<DeviceMemory>) -> Self {
        Self(memory.clone())
    }

    fn header(&self) -> &Header {
        self.0.shared(JOURNAL)
    }

    fn span(&self, range: Range<u64>) -> DeviceSpan {
        let first = JOURNAL + size_of::<Header>() as u64;
        DeviceSpan::of_peer(&self.0, first + range.start, range.end - range.start)
    }

    fn read(&self, range: Range<u64>) -> &[u8] {
        let span = self.span(range);
        // SAFETY: the memory stays mapped, and what lies before the length never changes.
        unsafe { std::slice::from_raw_parts(span.zeroed(), span.bytes as usize) }
    }

    pub fn lock(&self) -> JournalLock<'_> {
        let mut since = None;
        while self.header().is_locked.swap(true, Acquire) {
            match since.get_or_insert_with(Instant::now).elapsed() {
                waited if waited.as_micros() < 100 => std::thread::yield_now(),
                waited if waited < LOCK_TIMEOUT => std::thread::sleep(Duration::from_micros(100)),
                _ => break,
            }
        }
        JournalLock(self)
    }

    pub fn rings(&self) -> u32 {
        self.header().rings.load(SeqCst)
    }

    /// Tells the device's kernels that some memory has changed.
    pub fn ring(&self) {
        let header = self.header();
        header.rings.fetch_add(1, SeqCst);
        if header.has_sleepers.swap(false, SeqCst) {
            let _ = futex::wake(&header.rings, Flags::empty(), i32::MAX as u32);
        }
    }

    /// Sleeps, unless the bell has rung since it had rung so often.
    pub fn sleep(&self, rings: u32, most: Duration) {
        let header = self.header();
        header.has_sleepers.store(true, SeqCst);
        let _ = futex::wait(&header.rings, Flags::empty(), rings, most.try_into().ok().as_ref());
    }
}

impl JournalLock<'_> {
    /// The sequence number that the next store will get.
    pub fn end(&self) -> u64 {
        self.0.header().length.load(Relaxed)
    }

    /// Returns the store's sequence number, or `None` if there is no room.
    pub fn append(&self, entry: &Entry, clock: &Clock) -> Option<u64> {
        let clock = postcard::to_extend(clock, Vec::new()).ok()?;
        let mut bytes = postcard::to_extend(&(entry, clock.len()), Vec::new()).ok()?;
        bytes.extend(clock);
        let (start, end) = (self.end(), self.end() + bytes.len() as u64);
        (end + size_of::<Header>() as u64 <= JOURNAL_BYTES).then_some(())?;
        // SAFETY: the range is mapped, and no one reads it before the length covers it.
        unsafe { self.0.span(start..end).zeroed().copy_from(bytes.as_ptr(), bytes.len()) };
        self.0.header().length.store(end, Release);
        Some(start)
    }
}

impl Drop for JournalLock<'_> {
    fn drop(&mut self) {
        self.0.header().is_locked.store(false, Release);
    }
}

/// A store that has been read from a journal.
pub struct CellStore {
    pub sequence: u64,
    pub entry: Entry,
    clock: Range<u64>,
}

impl CellStore {
    pub fn clock(&self, journal: &Journal) -> Clock {
        postcard::from_bytes(journal.read(self.clock.clone())).expect("the toolkit wrote it")
    }
}

/// The stores of one journal by address, as far as this device has read them.
#[derive(Default)]
pub struct JournalIndex {
    length: u64,
    granules: FxHashMap<u64, Vec<Arc<CellStore>>>,
}

/// By the file of the journal's memory.
#[derive(Default)]
pub struct JournalIndexes(FxHashMap<crate::memory::MemoryFile, JournalIndex>);

impl JournalIndexes {
    /// The stores to a word that precede a sequence number, newest first.
    pub fn stores(
        &mut self,
        journal: &Journal,
        word: Range<u64>,
        end: u64,
    ) -> impl Iterator<Item = &Arc<CellStore>> + use<'_> {
        let index = self.0.entry(journal.0.origin).or_default();
        while index.length < end {
            let (sequence, unread) = (index.length, journal.read(index.length..end));
            let ((entry, clock), rest): ((Entry, u64), _) =
                postcard::take_from_bytes(unread).expect("the toolkit wrote it");
            index.length = end - rest.len() as u64 + clock;
            let (first, last) = (entry.offset, entry.offset + entry.after.len() as u64 - 1);
            let clock = index.length - clock..index.length;
            let store = Arc::new(CellStore { sequence, entry, clock });
            for granule in first / GRANULE..=last / GRANULE {
                index.granules.entry(granule).or_default().push(store.clone());
            }
        }
        let near = index.granules.get(&(word.start / GRANULE)).into_iter().flatten().rev();
        near.filter(move |store| {
            let Entry { offset, ref after, .. } = store.entry;
            store.sequence < end && offset < word.end && word.start < offset + after.len() as u64
        })
    }
}
