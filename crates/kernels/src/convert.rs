//! Converts floats of 16 bits to fp32 and back.
//!
//! A NaN keeps its sign and the leading bits of its payload, so converting there and back changes no
//! bit of any element.

use half::f16;
use half::slice::HalfFloatSliceExt;
use hcclang_ir::DataType;

/// `half` converts slices with the processor's own instructions, if it has any.
const BATCH: usize = 256;

/// Writes the fp16 or bf16 elements of `src` to `dst` as fp32, which is exact.
///
/// # Panics
///
/// Unless the type is one of those two, and both slices hold the same whole number of elements.
pub fn widen(dtype: DataType, dst: &mut [u8], src: &[u8]) {
    require_elements(dtype, src, dst);
    let (dst, src) = (dst.as_chunks_mut().0, src.as_chunks().0);
    if dtype == DataType::Fp16 {
        return widen_fp16(dst, src);
    }
    for (dst, src) in dst.iter_mut().zip(src) {
        *dst = (u32::from(u16::from_ne_bytes(*src)) << 16).to_ne_bytes();
    }
}

/// Writes the fp32 elements of `src` to `dst` as fp16 or bf16, rounded to nearest even.
///
/// # Panics
///
/// As [`widen`] does.
pub fn narrow(dtype: DataType, dst: &mut [u8], src: &[u8]) {
    require_elements(dtype, dst, src);
    let (dst, src) = (dst.as_chunks_mut().0, src.as_chunks().0);
    if dtype == DataType::Fp16 {
        return narrow_fp16(dst, src);
    }
    for (dst, src) in dst.iter_mut().zip(src) {
        let bits = u32::from_ne_bytes(*src);
        let is_nan = f32::from_bits(bits).is_nan();
        *dst = if is_nan { narrow_nan(bits, 7) } else { round_to_bf16(bits) }.to_ne_bytes();
    }
}

/// Rounds the bits of an fp32 number, or of the canonical NaN.
#[inline(always)]
pub(crate) fn round_to_bf16(bits: u32) -> u16 {
    (bits.wrapping_add(0x7fff + ((bits >> 16) & 1)) >> 16) as u16
}

/// An fp32 NaN in a type with so many bits of payload. It becomes quiet if none of those is set.
#[inline(always)]
fn narrow_nan(bits: u32, payload_bits: u32) -> u16 {
    let mask = (1 << payload_bits) - 1;
    let payload = (bits >> (23 - payload_bits)) as u16 & mask;
    let payload = if payload == 0 { 1 << (payload_bits - 1) } else { payload };
    (bits >> 16) as u16 & 0x8000 | 0x7fff & !mask | payload
}

fn widen_fp16(dst: &mut [[u8; 4]], src: &[[u8; 2]]) {
    let (mut halves, mut floats) = ([f16::ZERO; BATCH], [0.0; BATCH]);
    for (dst, src) in dst.chunks_mut(BATCH).zip(src.chunks(BATCH)) {
        let (halves, floats) = (&mut halves[..src.len()], &mut floats[..src.len()]);
        halves.iter_mut().zip(src).for_each(|(half, src)| *half = f16::from_ne_bytes(*src));
        halves.convert_to_f32_slice(floats);
        for ((dst, half), float) in dst.iter_mut().zip(halves).zip(floats) {
            // The conversion has made a signalling NaN quiet.
            let is_signalling = half.is_nan() & (half.to_bits() & 0x200 == 0);
            *dst = (float.to_bits() & !(u32::from(is_signalling) << 22)).to_ne_bytes();
        }
    }
}

fn narrow_fp16(dst: &mut [[u8; 2]], src: &[[u8; 4]]) {
    let (mut halves, mut floats) = ([f16::ZERO; BATCH], [0.0; BATCH]);
    for (dst, src) in dst.chunks_mut(BATCH).zip(src.chunks(BATCH)) {
        let (halves, floats) = (&mut halves[..src.len()], &mut floats[..src.len()]);
        floats.iter_mut().zip(src).for_each(|(float, src)| *float = f32::from_ne_bytes(*src));
        halves.convert_from_f32_slice(floats);
        for ((dst, half), float) in dst.iter_mut().zip(halves).zip(floats) {
            let bits =
                if float.is_nan() { narrow_nan(float.to_bits(), 10) } else { half.to_bits() };
            *dst = bits.to_ne_bytes();
        }
    }
}

fn require_elements(dtype: DataType, narrow: &[u8], wide: &[u8]) {
    assert!(
        matches!(dtype, DataType::Fp16 | DataType::Bf16)
            && narrow.len().is_multiple_of(2)
            && wide.len() == 2 * narrow.len(),
        "cannot convert between {} bytes of {dtype} and {} of fp32",
        narrow.len(),
        wide.len()
    );
}
