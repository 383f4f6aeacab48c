//! Copies and folds bytes.

use std::mem::MaybeUninit;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use hcclang_ir::{DataType, Operator};
use hcclang_kernels::{combine, reduce};

use super::script::Spot;

/// A move that takes several passes makes them over this much at a time, in the first-level cache.
const STRIP_BYTES: usize = 8 << 10;

pub struct Mover<'a> {
    /// By area: where it starts.
    pub areas: &'a [usize],
    pub dtype: DataType,
    pub op: Operator,
}

impl Mover<'_> {
    #[inline]
    fn at(&self, spot: Spot, skip: usize) -> *mut u8 {
        (self.areas[spot.area] + spot.offset + skip) as *mut u8
    }

    /// Puts the fold of the sources in each destination.
    ///
    /// # Safety
    ///
    /// Each spot starts `bytes` bytes that nobody else writes meanwhile, nor reads if it is a
    /// destination. A destination equals a source or is clear of it, and is clear of the others.
    #[inline]
    pub unsafe fn run(&self, bytes: usize, sources: &[Spot], destinations: &[Spot]) {
        let (first, others) = (destinations[0], &destinations[1..]);
        let one_pass = others.is_empty() && sources.len() <= 2 && self.dtype != DataType::Fp16;
        let is_read_late =
            sources.iter().skip(2).any(|&src| src == first) || sources.starts_with(&[first, first]);
        let strip = if one_pass && !is_read_late { bytes } else { STRIP_BYTES };
        let mut skip = 0;
        while skip < bytes {
            let len = strip.min(bytes - skip);
            // SAFETY: these are parts of the caller's ranges. Every source of the strip is read
            // before any destination but the first is written, and that one only if no later
            // operand is there.
            unsafe {
                if is_read_late {
                    self.fold_aside(sources, skip, len, self.at(first, skip));
                } else {
                    self.fold(sources, skip, len, self.at(first, skip));
                }
                for &other in others {
                    self.at(other, skip).copy_from_nonoverlapping(self.at(first, skip), len);
                }
            }
            skip += len;
        }
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run), and `dst` is at most one of the first two sources.
    #[inline]
    unsafe fn fold(&self, sources: &[Spot], skip: usize, len: usize, dst: *mut u8) {
        let Self { dtype, op, .. } = *self;
        let is_dst = |spot| self.at(spot, skip) == dst;
        // SAFETY: no slice is made of a source that is `dst`, and the others are clear of it.
        let (result, read) = unsafe {
            (from_raw_parts_mut(dst, len), |spot| from_raw_parts(self.at(spot, skip), len))
        };
        match *sources {
            [only] if is_dst(only) => {}
            [only] => result.copy_from_slice(read(only)),
            // Swapping two operands changes no bit.
            [left, right, ..] if is_dst(left) => reduce(dtype, op, result, read(right)),
            [left, right, ..] if is_dst(right) => reduce(dtype, op, result, read(left)),
            [left, right, ..] => combine(dtype, op, result, read(left), read(right)),
            [] => unreachable!("a transfer has a source"),
        }
        sources.iter().skip(2).for_each(|&source| reduce(dtype, op, result, read(source)));
    }

    /// # Safety
    ///
    /// As for [`run`](Self::run), and `len` is at most a strip.
    #[inline(never)]
    unsafe fn fold_aside(&self, sources: &[Spot], skip: usize, len: usize, dst: *mut u8) {
        let mut aside = MaybeUninit::<[u8; STRIP_BYTES]>::uninit();
        let aside = aside.as_mut_ptr().cast::<u8>();
        // SAFETY: `aside` has room, is clear of all sources, and is initialised before it is borrowed.
        unsafe {
            aside.write_bytes(0, len);
            self.fold(sources, skip, len, aside);
            dst.copy_from_nonoverlapping(aside, len);
        }
    }
}
