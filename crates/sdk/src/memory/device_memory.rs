//! A device's memory, as one process maps it.
//!
//! The toolkit and the program see it at different addresses. The toolkit's view maps a part when a
//! task needs it. The program's view maps a part only when the program's own code faults on it.
//! That is how a recording sees loads and stores outside tasks. Without a recording and without a
//! limit on the address space, there is one view, which is mapped whole.

use std::ops::Range;
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};

use hcclang_recording::Settings;
use parking_lot::Mutex;
use rustix::fs::{self, FallocateFlags, MemfdFlags, Mode, OFlags, SealFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::layout::{GAP, HEAP, TOTAL, page};
use super::out_of_memory;
use super::view::MemoryView;
use crate::abi::Address;
use crate::crash;
use crate::error::{ApiError, ApiResult, ErrorCode, ensure};

/// The program's first faults, this many, map one page each. Later ones map more, up to 2^10 pages.
const EXACT_FAULTS: u64 = 64;

static ARENAS: Mutex<Vec<Weak<DeviceMemory>>> = Mutex::new(Vec::new());

/// What another process needs to open an arena.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct MemoryFile {
    pub process: u32,
    descriptor: i32,
    inode: u64,
}

pub struct DeviceMemory {
    file: OwnedFd,
    pub origin: MemoryFile,
    /// Its address in its owner's program.
    pub home: Address,
    toolkit_view: MemoryView,
    /// `None` if the program shares the toolkit's view.
    program_view: Option<MemoryView>,
    /// A bit for each [`GAP`] of the toolkit's view that is mapped.
    mapped: Box<[AtomicU64]>,
    /// Held while those bits change.
    mapping: Mutex<()>,
    faults: AtomicU64,
}

/// A page fault on a device's memory that has been handled.
pub enum PageFault {
    /// The toolkit faulted: a task uses memory that has been freed meanwhile.
    Toolkit,
    /// The program's code accesses these addresses of that process.
    Program { process: u32, addresses: Range<Address> },
}

fn memory_error(what: &str) -> impl Fn(Errno) -> ApiError {
    move |error| {
        ApiError::new(
            ErrorCode::Memory,
            out_of_memory::record(format_args!("cannot {what}: {error}")),
        )
    }
}

fn unmappable(part: &Range<u64>, error: Errno) -> String {
    format!("cannot map {} more bytes of device memory: {error}", part.end - part.start)
}

impl DeviceMemory {
    pub fn new(settings: &Settings) -> ApiResult<Arc<Self>> {
        let create = || {
            let file =
                fs::memfd_create("hcclang", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
            fs::fchmod(&file, Mode::RUSR | Mode::WUSR)?;
            fs::ftruncate(&file, TOTAL)?;
            // A peer that shrank it would turn our accesses into bus errors.
            fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
            Ok((fs::fstat(&file)?.st_ino, file))
        };
        let (inode, file) = create().map_err(memory_error("make a device's memory"))?;
        let origin =
            MemoryFile { process: std::process::id(), descriptor: file.as_raw_fd(), inode };
        Self::over(file, origin, None, settings)
    }

    /// Opens the arena of a device of another process. Communicators that share the device share
    /// it.
    pub fn open(origin: MemoryFile, home: Address, settings: &Settings) -> ApiResult<Arc<Self>> {
        if let Some(known) = Self::find(|arena| arena.origin == origin) {
            return Ok(known);
        }
        let MemoryFile { process, descriptor, inode } = origin;
        let path = format!("/proc/{process}/fd/{descriptor}");
        let file = fs::open(&path, OFlags::RDWR | OFlags::CLOEXEC, Mode::empty())
            .map_err(memory_error(&format!("open a peer's device memory, {path}")))?;
        let is_same = fs::fstat(&file).is_ok_and(|status| status.st_ino == inode);
        ensure!(is_same, Internal, "{path} is no peer's memory; ranks must share a PID namespace");
        Self::over(file, origin, Some(home), settings)
    }

    fn over(
        file: OwnedFd,
        origin: MemoryFile,
        home: Option<Address>,
        settings: &Settings,
    ) -> ApiResult<Arc<Self>> {
        let views = || match (&settings.record, out_of_memory::limit()) {
            (None, None) => Ok((MemoryView::whole(&file)?, None)),
            _ => {
                crash::watch();
                Ok((MemoryView::empty()?, Some(MemoryView::empty()?)))
            }
        };
        let (toolkit_view, program_view) =
            views().map_err(memory_error("map a device's memory"))?;
        // Zeroed by the allocator, so that it uses physical pages only where it is touched.
        let words = vec![0_u64; (TOTAL / GAP).div_ceil(64) as usize].into_boxed_slice();
        // SAFETY: on 64-bit systems an atomic has the size, alignment and values of its integer.
        let mapped = unsafe { Box::from_raw(Box::into_raw(words) as *mut [AtomicU64]) };
        let home = home.unwrap_or(program_view.as_ref().unwrap_or(&toolkit_view).start);
        let (mapping, faults) = Default::default();
        let arena = Arc::new(Self {
            file,
            origin,
            home,
            toolkit_view,
            program_view,
            mapped,
            mapping,
            faults,
        });
        let mut all = ARENAS.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&arena));
        Ok(arena)
    }

    fn find(is_wanted: impl Fn(&Self) -> bool) -> Option<Arc<Self>> {
        ARENAS.lock().iter().filter_map(Weak::upgrade).find(|arena| is_wanted(arena))
    }

    /// The address of an offset in this process's program.
    pub(super) fn address(&self, offset: u64) -> Address {
        self.program_view.as_ref().unwrap_or(&self.toolkit_view).start + offset
    }

    /// Maps a range, and returns its address in the toolkit's view.
    pub(super) fn pointer(&self, offset: u64, bytes: u64) -> *mut u8 {
        assert!(offset + bytes <= TOTAL);
        self.map_range(offset..offset + bytes).unwrap_or_else(|what| out_of_memory::exit(what));
        self.mapped_pointer(offset)
    }

    /// The same for a range that is mapped already.
    pub(super) fn mapped_pointer(&self, offset: u64) -> *mut u8 {
        (self.toolkit_view.start + offset) as *mut u8
    }

    fn bit(&self, unit: u64) -> (&AtomicU64, u64) {
        (&self.mapped[(unit / 64) as usize], 1 << (unit % 64))
    }

    /// Maps a range into the toolkit's view.
    pub(super) fn map_range(&self, range: Range<u64>) -> Result<(), String> {
        let is_mapped = |&unit: &u64| {
            let (word, bit) = self.bit(unit);
            word.load(Acquire) & bit != 0
        };
        let (mut next, end) = (range.start / GAP, range.end.div_ceil(GAP));
        if self.toolkit_view.is_whole || (next..end).all(|unit| is_mapped(&unit)) {
            return Ok(());
        }
        let _mapping = self.mapping.lock();
        while let Some(first) = (next..end).find(|unit| !is_mapped(unit)) {
            next = (first..end).find(is_mapped).unwrap_or(end);
            let part = first * GAP..next * GAP;
            self.toolkit_view
                .map(&self.file, part.clone())
                .map_err(|error| unmappable(&part, error))?;
            for (word, bit) in (first..next).map(|unit| self.bit(unit)) {
                word.fetch_or(bit, Release);
            }
        }
        Ok(())
    }

    /// Maps a new allocation into the program's view, so that its accesses do not fault.
    pub(super) fn map_for_program(&self, range: Range<u64>) -> Result<(), String> {
        let part = range.start..range.end.next_multiple_of(GAP);
        let mapped = self.program_view.as_ref().map(|view| view.map(&self.file, part.clone()));
        mapped.unwrap_or(Ok(())).map_err(|error| unmappable(&part, error))
    }

    /// Returns the pages of an allocation to the system. They then read as zero.
    pub(super) fn punch_hole(&self, range: Range<u64>) {
        let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fs::fallocate(&self.file, flags, range.start, range.end - range.start);
    }

    /// Unmaps a freed allocation from both views.
    pub(super) fn unmap_range(&self, range: Range<u64>) {
        let Some(program_view) = &self.program_view else { return };
        let (_mapping, units) = (self.mapping.lock(), range.start / GAP..range.end.div_ceil(GAP));
        for view in [program_view, &self.toolkit_view] {
            // SAFETY: no Rust value lives in an allocation.
            unsafe { view.unmap(units.start * GAP..units.end * GAP) };
        }
        for (word, bit) in units.map(|unit| self.bit(unit)) {
            word.fetch_and(!bit, Release);
        }
    }

    /// Maps the page of a faulting address, if it lies in an allocation of some device.
    pub fn handle_fault(address: Address) -> Option<PageFault> {
        if let Some(arena) = Self::find(|arena| arena.toolkit_view.offset_of(address).is_some()) {
            arena.pointer(address - arena.toolkit_view.start, 1);
            return Some(PageFault::Toolkit);
        }
        let offset = |arena: &Self| arena.program_view.as_ref()?.offset_of(address);
        let arena = Self::find(|arena| offset(arena).is_some())?;
        let (view, start) = (arena.program_view.as_ref()?, offset(&arena)? / page() * page());
        let end = arena.end_at(start).load(Acquire).next_multiple_of(page());
        (HEAP..end).contains(&start).then_some(())?;
        let doublings = (arena.faults.fetch_add(1, Relaxed) / EXACT_FAULTS).min(10);
        let mut part = start..end.min(start + (page() << doublings));
        arena.prepare(part.clone(), 0..0);
        if view.map(&arena.file, part.clone()).is_err() {
            part.end = start + page();
            match view.map(&arena.file, part.clone()) {
                // Another thread mapped it first.
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => out_of_memory::exit(unmappable(&part, error)),
            }
        }
        let addresses = arena.home + part.start..arena.home + part.end;
        Some(PageFault::Program { process: arena.origin.process, addresses })
    }
}
