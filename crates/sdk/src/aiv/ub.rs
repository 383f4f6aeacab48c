//! A core's private memory: its bytes, and where each of them came from.

use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;

use hcclang_ir::{DataType, IntervalMap};
use hcclang_recording::event::{HardwareRule, Pipe, ReductionKind};

use super::block::Block;
use super::trace::Load;
use super::trap::{TrapResult, require};
use crate::abi::Address;

/// Copies and vector operations start at multiples of this.
pub const ALIGNMENT: u64 = 32;
/// Addresses up to this far from the start count as meant for UB.
const REACH: usize = 512 << 10;

#[repr(C, align(32))]
struct Storage([u8; REACH]);

/// The bytes. The kernel's code has pointers to them too.
pub struct UbMemory(NonNull<Storage>);

// SAFETY: it owns its allocation.
unsafe impl Send for UbMemory {}

impl UbMemory {
    /// Its first `bytes` hold a NaN of every type.
    pub fn new(bytes: u64) -> Self {
        let storage = NonNull::from(Box::leak(Box::<Storage>::new_uninit())).cast::<Storage>();
        // SAFETY: no UB is larger than the allocation.
        unsafe { storage.cast::<u8>().write_bytes(0xFF, bytes as usize) };
        Self(storage)
    }
}

impl Drop for UbMemory {
    fn drop(&mut self) {
        // SAFETY: it is the box that was leaked.
        drop(unsafe { Box::<std::mem::MaybeUninit<Storage>>::from_raw(self.0.as_ptr().cast()) });
    }
}

/// Data, from some offset into its source on.
#[derive(Clone)]
pub struct Operand {
    pub source: Source,
    pub offset: u64,
}

#[derive(Clone)]
pub enum Source {
    Load(Rc<Load>),
    /// The operands, combined from the left.
    Fold(Rc<[Operand]>, ReductionKind),
}

impl Operand {
    pub fn skip(&self, bytes: u64) -> Self {
        Self { source: self.source.clone(), offset: self.offset + bytes }
    }

    /// Visits the loads that it is made of, each with the offset into it.
    pub fn each_load(&self, visit: &mut impl FnMut(&Rc<Load>, u64)) {
        match &self.source {
            Source::Load(load) => visit(load, self.offset),
            Source::Fold(all, _) => all.iter().for_each(|it| it.skip(self.offset).each_load(visit)),
        }
    }
}

#[derive(Clone)]
pub enum Content {
    /// Never written, or padding.
    Undefined,
    /// Values that the kernel's code has made.
    Literal,
    /// Zeros from `Duplicate`.
    Zero,
    /// Computed from data, in a way that no Plan can express.
    Opaque,
    Data {
        value: Operand,
        /// The address in UB at which `value` starts.
        start: Address,
        /// The type of the loads, if `Cast` has widened them to fp32.
        widened: Option<DataType>,
    },
}

impl Content {
    /// The same for the bytes from `address` on, once they are moved to `to`.
    pub fn moved(&self, address: Address, to: Address) -> Self {
        let &Self::Data { ref value, start, widened } = self else { return self.clone() };
        let value = value.skip((address - start) / if widened.is_some() { 2 } else { 1 });
        Self::Data { value, start: to, widened }
    }

    /// Whether the kernel's code has chosen these bytes, or has looked at the load that brought them.
    pub fn is_control(&self) -> bool {
        match self {
            Self::Literal | Self::Zero => true,
            Self::Data { value: Operand { source: Source::Load(load), .. }, .. } => {
                load.is_read.get()
            }
            _ => false,
        }
    }
}

pub struct Ub {
    pub memory: UbMemory,
    bytes: u64,
    /// By address.
    pub contents: IntervalMap<Content>,
}

impl Ub {
    pub fn new(memory: UbMemory, bytes: u64) -> Self {
        Self { memory, bytes, contents: IntervalMap::new(Content::Undefined) }
    }

    pub fn start(&self) -> Address {
        self.memory.0.as_ptr() as Address
    }

    /// Whether an address is in UB, or was meant to be.
    pub fn is_near(&self, address: Address) -> bool {
        address.wrapping_sub(self.start()) < REACH as u64
    }

    pub fn slice(&mut self, range: Range<Address>) -> &mut [u8] {
        assert!(self.start() <= range.start && range.start <= range.end);
        assert!(range.end - self.start() <= self.bytes);
        // SAFETY: these bytes are initialised, and the kernel's code does not run meanwhile.
        unsafe {
            let first = self.memory.0.cast::<u8>().add((range.start - self.start()) as usize);
            std::slice::from_raw_parts_mut(first.as_ptr(), (range.end - range.start) as usize)
        }
    }

    pub fn set(&mut self, range: Range<Address>, content: Content) {
        self.contents.replace(range, content, |_, _| {});
    }
}

impl Block {
    /// Checks that a range is aligned, and lies in UB and in one of its buffers.
    pub(super) fn ub_range(
        &self,
        pipe: Pipe,
        address: Address,
        bytes: u64,
        alignment: u64,
    ) -> TrapResult<Range<Address>> {
        let (start, size) = (address.wrapping_sub(self.ub.start()), self.ub.bytes);
        let buffer = self.buffers.around(start);
        let is_meant = buffer.is_some() || self.ub.is_near(address);
        require!(self, is_meant, Range, pipe, "uses a tensor that is not in UB");
        let end = start.saturating_add(bytes);
        require!(
            self,
            end <= size,
            Range,
            pipe,
            "uses bytes {start}..{end} of UB, which has {size}"
        );
        let warn = |rule, what: String| {
            let sites = self.launch.sites.borrow();
            self.launch.device.breach(rule, sites.stack(self.site), format_args!("{what}"));
        };
        if let Some(Range { start: first, end: last }) = buffer.filter(|buffer| buffer.end < end) {
            let (from, to, has) = (start - first, end - first, last - first);
            let what = format!("uses bytes {from}..{to} of a buffer in UB, which has {has}");
            // The chip has no such bound, and HCCL's own kernels run on into a TBuf or unused bytes.
            let is_harmless = !self.buffers.has_queue_in(self.ub.start() + last..address + bytes);
            require!(self, is_harmless, Range, pipe, "{what}");
            warn(HardwareRule::BufferOverrun, what);
        }
        let is_aligned = start.is_multiple_of(alignment);
        require!(
            self,
            is_aligned,
            Operand,
            pipe,
            "uses UB from byte {start} on, which is no multiple of {alignment}"
        );
        let (_, own) = super::ub_bytes(&self.launch.device);
        if end > own {
            let what = format!("uses UB up to byte {end}, and the compiler keeps all past {own}");
            warn(HardwareRule::ReservedUb, what);
        }
        Ok(address..address + bytes)
    }
}
