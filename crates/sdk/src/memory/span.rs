//! Ranges of device memory, and copies and reductions between them.

use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use hcclang_ir::{DataType, Operator};
use hcclang_recording::event::{GlobalBytes, MemoryKind};

use super::allocation::HeapAllocation;
use super::device_memory::DeviceMemory;
use super::layout::{GAP, TOTAL};
use super::out_of_memory;
use crate::abi::Address;
use crate::error::{ApiError, ApiResult, ErrorCode};

/// A range of some device's memory. A range of this process keeps its allocation from being reused.
#[derive(Clone)]
pub struct DeviceSpan {
    pub(super) arena: Arc<DeviceMemory>,
    pub offset: u64,
    pub bytes: u64,
    pub(super) allocation: Option<Arc<HeapAllocation>>,
}

impl DeviceSpan {
    /// A range that a peer has offered.
    pub fn of_peer(arena: &Arc<DeviceMemory>, offset: u64, bytes: u64) -> Self {
        Self { arena: arena.clone(), offset, bytes, allocation: None }
    }

    /// A range at an address of a peer's, if it lies in one of that peer's allocations.
    pub fn allocated(arena: &Arc<DeviceMemory>, address: Address, bytes: u64) -> Option<Self> {
        Self::at_home(arena, address, bytes)
            .filter(|span| span.offset + bytes <= arena.end_at(span.offset).load(Acquire))
    }

    /// The same, whether or not it is allocated.
    pub fn at_home(arena: &Arc<DeviceMemory>, address: Address, bytes: u64) -> Option<Self> {
        let offset = address.checked_sub(arena.home).filter(|&offset| offset < TOTAL)?;
        (offset.checked_add(bytes)? <= TOTAL).then(|| Self::of_peer(arena, offset, bytes))
    }

    /// Its name in the log of any device.
    pub fn global(&self) -> GlobalBytes {
        let addresses = self.home()..self.home() + self.bytes;
        GlobalBytes { process: self.arena.origin.process, addresses }
    }

    /// Its address in this process's program. The toolkit must not access it there.
    pub fn address(&self) -> Address {
        self.arena.address(self.offset)
    }

    /// Maps a new allocation now, while a lack of memory can still be returned as an error. A
    /// context is also mapped for the program's own loads and stores.
    pub fn map(&self) -> ApiResult {
        let range = self.offset..self.offset + self.bytes;
        let mut mapped = self.arena.map_range(range.clone());
        if self.kind() == Some(MemoryKind::Context) {
            mapped = mapped.and_then(|()| self.arena.map_for_program(range));
        }
        mapped.map_err(|what| ApiError::new(ErrorCode::Memory, out_of_memory::record(what)))
    }

    /// Its address in its owner's program.
    pub fn home(&self) -> Address {
        self.arena.home + self.offset
    }

    pub fn kind(&self) -> Option<MemoryKind> {
        self.allocation.as_ref().map(|allocation| allocation.kind)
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

    /// Whether an address lies in it, or in the unused memory around it.
    pub fn is_near(&self, address: Address) -> bool {
        address.wrapping_sub(self.address() - GAP) < self.bytes + 2 * GAP
    }

    /// Describes how a range that starts in or near this one exceeds it.
    pub fn describe_overrun(&self, address: Address, bytes: u64, name: &str) -> Option<String> {
        let skip = address as i128 - self.address() as i128;
        self.is_near(address).then(|| {
            format!("is {bytes} bytes at offset {skip} of {name}, which has {}", self.bytes)
        })
    }

    /// Its first byte, ready to be read or changed.
    pub fn readable(&self) -> *mut u8 {
        self.arena.prepare(self.offset..self.offset + self.bytes, 0..0);
        self.prepared()
    }

    /// Its first byte, once [`Self::readable`] or [`Self::writable`] has been called.
    pub fn prepared(&self) -> *mut u8 {
        self.arena.mapped_pointer(self.offset)
    }

    /// Its first byte, for a caller that will write them all.
    pub fn writable(&self) -> *mut u8 {
        let range = self.offset..self.offset + self.bytes;
        self.arena.prepare(range.clone(), range);
        self.prepared()
    }

    /// Its first byte, for a range outside the heap, which starts as zeros.
    pub fn zeroed(&self) -> *mut u8 {
        self.arena.pointer(self.offset, self.bytes)
    }

    pub fn to_vec(&self) -> Vec<u8> {
        // SAFETY: it is mapped. A race in the program only mixes bytes.
        unsafe { from_raw_parts(self.readable(), self.bytes as usize) }.to_vec()
    }

    /// Sets a whole allocation to zero, without committing its pages.
    pub fn clear(&self) {
        self.arena.discard(self.offset, self.bytes, false);
    }

    /// Sets every byte. Whole pages of zeros take no memory.
    pub fn fill(&self, byte: u8) {
        let (start, end) = (self.offset, self.offset + self.bytes);
        let hole = start.next_multiple_of(GAP)..end / GAP * GAP;
        let hole = if byte == 0 && !hole.is_empty() { hole } else { end..end };
        for edge in [start..hole.start, hole.end..end].into_iter().filter(|it| !it.is_empty()) {
            let edge = Self { offset: edge.start, bytes: edge.end - edge.start, ..self.clone() };
            // SAFETY: it is mapped, and that long.
            unsafe { edge.writable().write_bytes(byte, edge.bytes as usize) };
        }
        if !hole.is_empty() {
            self.arena.discard(hole.start, hole.end - hole.start, false);
        }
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
            let src = from_raw_parts(from, bytes);
            let src = if overlap { src.to_vec().into() } else { std::borrow::Cow::from(src) };
            (from_raw_parts_mut(to, bytes), src)
        };
        hcclang_kernels::reduce(dtype, op, dst, &src);
    }
}
