//! What moves bytes between ranks.
//!
//! The one-sided operations reach a peer's memory through [`Transport`] alone, and name that memory
//! only by a [`Key`]. [`SharedMemory`] is the transport between ranks on one host.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, fence};

use hcclang_ir::{DataType, Operator, Rank};

use crate::{Error, Group, Region};

/// Memory that others may change at any time.
pub type Bytes = [AtomicU8];

/// The ranges and alignments that these calls are given have been checked.
pub trait Transport: Send + Sync {
    /// Lets a peer reach registered memory, and passes it a note.
    fn grant(&self, peer: Rank, tag: u32, what: &Registration, note: &[u8]) -> Result<(), Error>;
    /// The oldest grant of that peer with that tag, and its note.
    fn accept(&self, peer: Rank, tag: u32) -> Result<(Key, Vec<u8>), Error>;
    /// Starts a write, which is complete after [`flush`](Self::flush).
    fn put(&self, dst: &Key, offset: usize, src: &Bytes) -> Result<(), Revoked>;
    /// Like [`put`](Self::put), but combines each element with the one there, atomically.
    fn reduce(&self, dst: &Key, offset: usize, src: &Bytes, how: Fold) -> Result<(), Revoked>;
    /// Reads, and returns when done.
    fn get(&self, dst: &Bytes, src: &Key, offset: usize) -> Result<(), Revoked>;
    /// Changes a word of 4 or 8 bytes, and returns its old value.
    fn atomic(&self, key: &Key, offset: usize, width: usize, op: Atomic) -> Result<u64, Revoked>;
    /// Completes all that was started towards a peer, and wakes those who wait there.
    fn flush(&self, peer: Rank);
}

/// The owner of the memory has withdrawn its registration.
pub struct Revoked(pub Rank);

/// A reduction.
pub type Fold = (DataType, Operator);

#[derive(Debug, Clone, Copy)]
pub enum Atomic {
    Store(u64),
    Add(u64),
    Or(u64),
    And(u64),
    CompareSwap { compare: u64, swap: u64 },
}

/// How many registrations one [`Memory`] may have at a time. Each has a word after its last byte.
const REGISTRATIONS: usize = 8;

/// Memory that can be registered.
#[derive(Debug)]
pub struct Memory {
    region: Region,
    len: usize,
    /// Unique among its owner's.
    pub id: u64,
}

/// A number that this process has not used yet, and never zero.
pub fn serial() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed) + 1
}

impl Memory {
    pub fn new(len: usize) -> Result<Self, Error> {
        let padded = len.div_ceil(8).saturating_add(REGISTRATIONS).saturating_mul(8);
        Ok(Self { region: Region::new(padded)?, len, id: serial() })
    }

    pub fn bytes(&self) -> &Bytes {
        // SAFETY: the region is at least this long, lives as long as `self`, and is only ever
        // seen through atomics and raw pointers.
        unsafe { std::slice::from_raw_parts(self.region.as_ptr().cast(), self.len) }
    }

    /// The bytes, their padding and the words of the registrations.
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: as in `bytes`, and the region is page-aligned.
        unsafe { std::slice::from_raw_parts(self.region.as_ptr().cast(), self.region.len() / 8) }
    }

    fn registrations(&self) -> &[AtomicU64] {
        &self.words()[self.len.div_ceil(8)..]
    }

    pub fn is_registered(&self) -> bool {
        self.registrations().iter().any(|word| word.load(Relaxed) != 0)
    }
}

/// A rank's permission to reach some memory.
#[derive(Debug, Clone)]
pub struct Key {
    pub owner: Rank,
    /// Tells the owner's registrations apart.
    pub serial: u64,
    slot: usize,
    memory: Arc<Memory>,
}

impl Key {
    pub fn len(&self) -> usize {
        self.memory.len
    }

    /// The [`Memory::id`] that its owner knows it by.
    pub fn memory_id(&self) -> u64 {
        self.memory.id
    }

    fn open(&self) -> Result<&Memory, Revoked> {
        let valid = self.memory.registrations()[self.slot].load(Relaxed) == self.serial;
        if valid { Ok(&self.memory) } else { Err(Revoked(self.owner)) }
    }
}

/// Memory of this rank that peers may be granted. It holds this rank's own key.
#[derive(Debug)]
pub struct Registration(pub Arc<Key>);

impl Registration {
    pub fn new(owner: Rank, memory: &Arc<Memory>) -> Result<Self, Error> {
        let serial = serial();
        let claim = |word: &AtomicU64| word.compare_exchange(0, serial, Relaxed, Relaxed).is_ok();
        let slot = memory.registrations().iter().position(claim).ok_or_else(|| {
            Error::Usage(format!("a buffer can have at most {REGISTRATIONS} registrations"))
        })?;
        Ok(Self(Arc::new(Key { owner, serial, slot, memory: memory.clone() })))
    }

    /// Makes every key to it useless.
    pub fn revoke(self) {
        self.0.memory.registrations()[self.0.slot].store(0, Release);
    }
}

/// Copies between memories that may overlap. An aligned word of 4 or 8 bytes moves in one piece.
///
/// # Safety
///
/// Both ranges are mapped, `dst` is writable, and any bytes are valid there.
unsafe fn copy_raw(dst: *mut u8, src: *const u8, len: usize) {
    macro_rules! word {
        ($atomic:ty) => {{
            let aligned = |at: *const u8| at.addr().is_multiple_of(len);
            let value = match aligned(src) {
                true => (*src.cast::<$atomic>()).load(Relaxed),
                false => src.cast::<$atomic>().read_unaligned().into_inner(),
            };
            match aligned(dst) {
                true => (*dst.cast::<$atomic>()).store(value, Relaxed),
                false => dst.cast::<$atomic>().write_unaligned(value.into()),
            }
        }};
    }
    fence(Release);
    // SAFETY: the caller's promise. As with a network card, a program that lets two accesses race
    // gets a mixture of their bytes; no reference to plain data in shared memory is ever made.
    unsafe {
        match len {
            4 => word!(AtomicU32),
            8 => word!(AtomicU64),
            _ => std::ptr::copy(src, dst, len),
        }
    }
    fence(Acquire);
}

pub fn copy(dst: &Bytes, src: &Bytes) {
    assert_eq!(dst.len(), src.len());
    // SAFETY: both are slices of this length, and atomics may be changed through a shared one.
    unsafe { copy_raw(dst.as_ptr().cast_mut().cast(), src.as_ptr().cast(), dst.len()) }
}

pub fn copy_in(dst: &Bytes, src: &[u8]) {
    assert_eq!(dst.len(), src.len());
    // SAFETY: as in `copy`.
    unsafe { copy_raw(dst.as_ptr().cast_mut().cast(), src.as_ptr(), dst.len()) }
}

pub fn copy_out(dst: &mut [u8], src: &Bytes) {
    assert_eq!(dst.len(), src.len());
    // SAFETY: both are slices of this length, and `dst` is mutable.
    unsafe { copy_raw(dst.as_mut_ptr(), src.as_ptr().cast(), dst.len()) }
}

/// Every rank maps the memory that it is granted, and does the work itself, at once.
pub struct SharedMemory(pub Arc<Group>);

impl Transport for SharedMemory {
    fn grant(&self, peer: Rank, tag: u32, what: &Registration, note: &[u8]) -> Result<(), Error> {
        let Key { serial, slot, memory, .. } = &*what.0;
        let header = [*serial, *slot as u64, memory.len as u64, memory.id].map(u64::to_le_bytes);
        self.0.send(peer, tag, &[header.as_flattened(), note].concat(), &[&memory.region])
    }

    fn accept(&self, peer: Rank, tag: u32) -> Result<(Key, Vec<u8>), Error> {
        let (bytes, mut regions) = self.0.receive(peer, tag)?;
        let mut parse = || {
            let ((header, note), region) = (bytes.split_at_checked(32)?, regions.pop()?);
            let field = |index: usize| u64::from_le_bytes(header.as_chunks().0[index]);
            let (serial, slot, len) = (field(0), field(1) as usize, field(2) as usize);
            let fits = slot < REGISTRATIONS && len.div_ceil(8) + REGISTRATIONS == region.len() / 8;
            let memory = Arc::new(Memory { region, len, id: field(3) });
            fits.then(|| (Key { owner: peer, serial, slot, memory }, note.to_vec()))
        };
        parse().ok_or_else(|| {
            Error::Disagreement(format!("rank {peer} used the reserved control tag {tag}"))
        })
    }

    fn put(&self, dst: &Key, offset: usize, src: &Bytes) -> Result<(), Revoked> {
        copy(&dst.open()?.bytes()[offset..][..src.len()], src);
        Ok(())
    }

    /// Reduces a snapshot of some words in bulk, and then swaps each in unless it has changed.
    /// A lock would be faster, but would be lost with a rank that died holding it.
    fn reduce(&self, dst: &Key, offset: usize, src: &Bytes, how: Fold) -> Result<(), Revoked> {
        const WORDS: usize = 64;
        let (words, end) = (dst.open()?.words(), offset + src.len());
        let fold = |images: &mut [[u8; 8]], first: usize| {
            let (from, to) = (offset.max(8 * first), end.min(8 * (first + images.len())));
            let operands = &mut [0; 8 * WORDS][..to - from];
            copy_out(operands, &src[from - offset..to - offset]);
            let elements = &mut images.as_flattened_mut()[from - 8 * first..to - 8 * first];
            hcclang_kernels::reduce(how.0, how.1, elements, operands);
        };
        for first in (offset / 8..end.div_ceil(8)).step_by(WORDS) {
            let words = &words[first..end.div_ceil(8).min(first + WORDS)];
            let old: [u64; WORDS] =
                std::array::from_fn(|index| words.get(index).map_or(0, |word| word.load(Relaxed)));
            let mut new = old.map(u64::to_ne_bytes);
            fold(&mut new[..words.len()], first);
            for (index, word) in words.iter().enumerate() {
                let (mut old, mut new) = (old[index], [new[index]]);
                while let Err(now) =
                    word.compare_exchange(old, u64::from_ne_bytes(new[0]), AcqRel, Relaxed)
                {
                    (old, new) = (now, [now.to_ne_bytes()]);
                    fold(&mut new, first + index);
                }
            }
        }
        Ok(())
    }

    fn get(&self, dst: &Bytes, src: &Key, offset: usize) -> Result<(), Revoked> {
        copy(dst, &src.open()?.bytes()[offset..][..dst.len()]);
        Ok(())
    }

    fn atomic(&self, key: &Key, offset: usize, width: usize, op: Atomic) -> Result<u64, Revoked> {
        macro_rules! apply {
            ($word:expr, $type:ty) => {
                match op {
                    Atomic::Store(value) => $word.swap(value as $type, AcqRel),
                    Atomic::Add(value) => $word.fetch_add(value as $type, AcqRel),
                    Atomic::Or(value) => $word.fetch_or(value as $type, AcqRel),
                    Atomic::And(value) => $word.fetch_and(value as $type, AcqRel),
                    Atomic::CompareSwap { compare, swap } => $word
                        .compare_exchange(compare as $type, swap as $type, AcqRel, Acquire)
                        .unwrap_or_else(|old| old),
                }
            };
        }
        let word = &key.open()?.words()[offset / 8];
        if width == 8 {
            return Ok(apply!(word, u64));
        }
        // SAFETY: a word is two aligned halves.
        let halves = unsafe { &*word.as_ptr().cast::<[AtomicU32; 2]>() };
        Ok(apply!(halves[offset / 4 % 2], u32).into())
    }

    fn flush(&self, peer: Rank) {
        self.0.ring(peer);
    }
}
