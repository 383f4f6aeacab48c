//! Element-wise reductions, with SIMD chosen at run time.
//!
//! The kernels are plain loops over bytes, without branches, which the compiler vectorises once for
//! each instruction set; only the conversions of fp16 are spelled out. Every version gives the same bits.

mod convert;
mod copy;
mod fp16;
mod nan;

use hcclang_ir::{DataType, Operator};
use multiversion::multiversion;

use convert::round_to_bf16;
pub use convert::{narrow, widen};
pub use copy::{copy, copy_streaming, finish_streaming};
pub use nan::canonical32;
use nan::canonical64;

/// Sets `dst` to `dst op src`, element by element. The bytes are native-endian, at any alignment.
///
/// - Integers wrap.
/// - Floating-point sums and products round to nearest even in the element's own type. Every NaN
///   that they give is the positive quiet one with no payload.
/// - The maximum or minimum of a NaN and a number is that NaN, and -0 is less than +0.
/// - The 8-bit floats count as bytes. No collective reduces them, but a wrong Plan may.
///
/// Swapping the operands thus never changes a bit of the result. Nothing is allocated.
///
/// # Panics
///
/// Unless both slices hold the same whole number of elements.
///
/// # Example
///
/// ```
/// use hcclang_ir::{DataType, Operator};
///
/// let mut dst = [1, 200];
/// hcclang_kernels::reduce(DataType::Uint8, Operator::Sum, &mut dst, &[2, 100]);
/// assert_eq!(dst, [3, 44]);
/// ```
pub fn reduce(dtype: DataType, op: Operator, dst: &mut [u8], src: &[u8]) {
    require_elements(dtype, dst, src);
    dispatch(dtype, op, InPlace(dst, src));
}

/// Sets `dst` to `left op right` in one pass, and is otherwise like [`reduce`].
///
/// # Panics
///
/// Unless all three slices hold the same whole number of elements.
pub fn combine(dtype: DataType, op: Operator, dst: &mut [u8], left: &[u8], right: &[u8]) {
    require_elements(dtype, dst, left);
    require_elements(dtype, dst, right);
    dispatch(dtype, op, OutOfPlace(dst, left, right));
}

#[inline]
fn require_elements(dtype: DataType, dst: &[u8], src: &[u8]) {
    assert!(
        dst.len() == src.len() && dst.len() & (dtype.bytes() - 1) == 0,
        "cannot reduce {} bytes of {dtype} into {}",
        src.len(),
        dst.len()
    );
}

/// Where the two operands are, and where the result goes.
trait Operands<'a> {
    /// Applies `combine` to each pair of elements of `N` bytes.
    fn each<const N: usize>(self, combine: impl Fn([u8; N], [u8; N]) -> [u8; N]);

    /// The destination, which holds the first operand, and the second operand.
    fn in_place(self) -> (&'a mut [u8], &'a [u8]);
}

struct InPlace<'a>(&'a mut [u8], &'a [u8]);

impl<'a> Operands<'a> for InPlace<'a> {
    #[inline(always)]
    fn each<const N: usize>(self, combine: impl Fn([u8; N], [u8; N]) -> [u8; N]) {
        for (a, b) in self.0.as_chunks_mut().0.iter_mut().zip(self.1.as_chunks().0) {
            *a = combine(*a, *b);
        }
    }

    fn in_place(self) -> (&'a mut [u8], &'a [u8]) {
        (self.0, self.1)
    }
}

struct OutOfPlace<'a>(&'a mut [u8], &'a [u8], &'a [u8]);

impl<'a> Operands<'a> for OutOfPlace<'a> {
    #[inline(always)]
    fn each<const N: usize>(self, combine: impl Fn([u8; N], [u8; N]) -> [u8; N]) {
        let pairs = self.1.as_chunks().0.iter().zip(self.2.as_chunks().0);
        for (dst, (a, b)) in self.0.as_chunks_mut().0.iter_mut().zip(pairs) {
            *dst = combine(*a, *b);
        }
    }

    fn in_place(self) -> (&'a mut [u8], &'a [u8]) {
        copy(self.0, self.1);
        (self.0, self.2)
    }
}

/// Applies `combine` to each pair of elements, read as `$type`.
macro_rules! each {
    ($type:ty, $operands:expr, $combine:expr) => {
        $operands.each(|a, b| {
            $combine(<$type>::from_ne_bytes(a), <$type>::from_ne_bytes(b)).to_ne_bytes()
        })
    };
}

macro_rules! integers {
    ($type:ty, $op:expr, $operands:expr) => {
        match $op {
            Operator::Sum => each!($type, $operands, <$type>::wrapping_add),
            Operator::Prod => each!($type, $operands, <$type>::wrapping_mul),
            Operator::Max => each!($type, $operands, <$type>::max),
            Operator::Min => each!($type, $operands, <$type>::min),
        }
    };
}

/// The maximum or minimum of floats with `$digits` significant bits, read as integers.
///
/// Flipping the magnitude of the negative ones sorts them all, with NaNs at both ends. A wrapping
/// shift by the number of NaNs of one sign then moves every NaN to the end that wins.
macro_rules! extremes {
    ($bits:ty, $digits:expr, $op:expr, $operands:expr) => {{
        const NANS: $bits = (1 << ($digits - 1)) - 1;
        let flip = |bits: $bits| bits ^ ((bits >> (<$bits>::BITS - 1)) & <$bits>::MAX);
        let key = |bits, shift| flip(bits).wrapping_add(shift);
        if $op == Operator::Max {
            each!($bits, $operands, |a, b| flip(
                key(a, -NANS).max(key(b, -NANS)).wrapping_add(NANS)
            ))
        } else {
            each!($bits, $operands, |a, b| flip(key(a, NANS).min(key(b, NANS)).wrapping_sub(NANS)))
        }
    }};
}

// A helper is compiled for each instruction set only if it is inlined here.
#[multiversion(targets("x86_64+avx2", "x86_64+sse4.2"))]
fn dispatch<'a, O: Operands<'a>>(dtype: DataType, op: Operator, operands: O) {
    use DataType as T;
    use Operator::{Max, Min, Prod, Sum};
    match (dtype, op) {
        (T::Int8, _) => integers!(i8, op, operands),
        (T::Int16, _) => integers!(i16, op, operands),
        (T::Int32, _) => integers!(i32, op, operands),
        (T::Int64, _) => integers!(i64, op, operands),
        (T::Uint8 | T::Hif8 | T::Fp8E4m3 | T::Fp8E5m2 | T::Fp8E8m0, _) => {
            integers!(u8, op, operands)
        }
        (T::Uint16, _) => integers!(u16, op, operands),
        (T::Uint32, _) => integers!(u32, op, operands),
        (T::Uint64, _) => integers!(u64, op, operands),
        (T::Fp16, Sum) => fp16::sum(operands.in_place()),
        (T::Fp16, Prod) => fp16::prod(operands.in_place()),
        (T::Fp16, Max | Min) => extremes!(i16, 11, op, operands),
        (T::Bf16, Sum) => bf16(operands, |a, b| a + b),
        (T::Bf16, Prod) => bf16(operands, |a, b| a * b),
        (T::Bf16, Max | Min) => extremes!(i16, 8, op, operands),
        (T::Fp32, Sum) => each!(f32, operands, |a, b| canonical32(a + b)),
        (T::Fp32, Prod) => each!(f32, operands, |a, b| canonical32(a * b)),
        (T::Fp32, Max | Min) => extremes!(i32, 24, op, operands),
        (T::Fp64, Sum) => each!(f64, operands, |a, b| canonical64(a + b)),
        (T::Fp64, Prod) => each!(f64, operands, |a, b| canonical64(a * b)),
        (T::Fp64, Max | Min) => extremes!(i64, 53, op, operands),
    }
}

/// Computes in fp32, which has over twice the digits, so double rounding gives the same result as
/// rounding once.
#[inline(always)]
fn bf16<'a>(operands: impl Operands<'a>, combine: impl Fn(f32, f32) -> f32) {
    let widen = |bits: u16| f32::from_bits(u32::from(bits) << 16);
    each!(u16, operands, |a, b| round_to_bf16(canonical32(combine(widen(a), widen(b)))));
}
