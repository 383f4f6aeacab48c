//! The kernels against a scalar oracle.

mod oracle;

use fastrand::Rng;
use hcclang_ir::{DataType, Operator};
use hcclang_kernels::{combine, copy, copy_streaming, finish_streaming, reduce};
use oracle::Float;

fn cases() -> impl Iterator<Item = (DataType, Operator)> {
    DataType::REDUCIBLE.iter().flat_map(|&dtype| Operator::ALL.iter().map(move |&op| (dtype, op)))
}

fn mask(dtype: DataType) -> u64 {
    u64::MAX >> (64 - 8 * dtype.bytes())
}

fn pack(dtype: DataType, values: impl Iterator<Item = u64>) -> Vec<u8> {
    let skipped = if cfg!(target_endian = "big") { 8 - dtype.bytes() } else { 0 };
    values
        .flat_map(|bits| bits.to_ne_bytes().into_iter().skip(skipped).take(dtype.bytes()))
        .collect()
}

fn unpack(element: &[u8]) -> u64 {
    let push = |bits, &byte| bits << 8 | u64::from(byte);
    if cfg!(target_endian = "big") {
        element.iter().fold(0, push)
    } else {
        element.iter().rev().fold(0, push)
    }
}

/// Checks every result, and that swapping the operands gives the same bits.
fn check(dtype: DataType, op: Operator, pairs: &[(u64, u64)]) {
    let left = pack(dtype, pairs.iter().map(|pair| pair.0));
    let right = pack(dtype, pairs.iter().map(|pair| pair.1));
    let (mut result, mut swapped) = (left.clone(), right.clone());
    reduce(dtype, op, &mut result, &right);
    reduce(dtype, op, &mut swapped, &left);
    for (&(a, b), result) in pairs.iter().zip(result.chunks(dtype.bytes()).map(unpack)) {
        assert!(
            oracle::accepts(dtype, op, a, b, result),
            "{dtype} {op}({a:#x}, {b:#x}) = {result:#x}"
        );
    }
    assert!(result == swapped, "{dtype} {op} depends on the order of its operands");
    let mut out_of_place = vec![0xaa; left.len()];
    combine(dtype, op, &mut out_of_place, &left, &right);
    assert!(result == out_of_place, "{dtype} {op} differs out of place");
}

#[test]
fn special_values() {
    for (dtype, op) in cases() {
        let sign = mask(dtype) / 2 + 1;
        let mut values = vec![0, 1, 2, 3, sign - 2, sign - 1];
        if let Some(float) = Float::of(dtype) {
            let half = float.one() - float.smallest_normal();
            for edge in
                [float.smallest_normal(), half, float.one(), float.infinity(), float.quiet_nan()]
            {
                values.extend([edge - 1, edge, edge + 1]);
            }
        }
        let values = Vec::from_iter(values.iter().flat_map(|&bits| [bits, bits | sign]));
        let pairs = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)));
        check(dtype, op, &Vec::from_iter(pairs));
    }
}

#[test]
fn random_values() {
    let mut rng = Rng::with_seed(1);
    for (dtype, op) in cases() {
        // Operands that share their high bits are close, so their sums round and cancel.
        let pair = |_| {
            let a = rng.u64(..=mask(dtype));
            let differing = mask(dtype) >> rng.usize(..4 * dtype.bytes());
            let sign = if rng.bool() { mask(dtype) / 2 + 1 } else { 0 };
            (a, a ^ sign ^ rng.u64(..=differing))
        };
        check(dtype, op, &Vec::from_iter((0..10_000).map(pair)));
    }
}

#[test]
fn every_narrow_value() {
    let mut rng = Rng::with_seed(2);
    for (dtype, op) in cases() {
        let pairs = match dtype.bytes() {
            1 => Vec::from_iter((0..1 << 16).map(|both| (both >> 8, both & 0xff))),
            2 => Vec::from_iter((0..1 << 16).map(|a| (a, rng.u64(..1 << 16)))),
            _ => continue,
        };
        check(dtype, op, &pairs);
    }
}

#[test]
fn every_tail_and_misalignment() {
    const MOST: usize = 300;
    let mut rng = Rng::with_seed(3);
    for (dtype, op) in cases() {
        let size = dtype.bytes();
        let pairs =
            Vec::from_iter((0..MOST).map(|_| (rng.u64(..=mask(dtype)), rng.u64(..=mask(dtype)))));
        check(dtype, op, &pairs);
        let left = pack(dtype, pairs.iter().map(|pair| pair.0));
        let right = pack(dtype, pairs.iter().map(|pair| pair.1));
        let mut expected = left.clone();
        reduce(dtype, op, &mut expected, &right);
        let padded = |bytes: &[u8], before| [&[0xa5; 32][..before], bytes, &[0xa5; 32]].concat();
        for (count, offset) in (0..=MOST).flat_map(|count| (0..32).map(move |at| (count, at))) {
            let (bytes, src_offset) = (count * size, rng.usize(..32));
            let (mut dst, src) = (padded(&left[..bytes], offset), padded(&right, src_offset));
            reduce(dtype, op, &mut dst[offset..][..bytes], &src[src_offset..][..bytes]);
            assert!(dst == padded(&expected[..bytes], offset), "{dtype} {op}: {count} at {offset}");
        }
    }
}

#[test]
fn half_precision_rounds_ties_to_even() {
    // 2048 + 1 and 2050 + 1 in fp16; 256 + 1 and 258 + 1 in bf16.
    for (dtype, large, one) in [(DataType::Fp16, 0x6800, 0x3c00), (DataType::Bf16, 0x4380, 0x3f80)]
    {
        let mut dst = pack(dtype, [large, large + 1].into_iter());
        reduce(dtype, Operator::Sum, &mut dst, &pack(dtype, [one, one].into_iter()));
        assert_eq!(dst, pack(dtype, [large, large + 2].into_iter()));
    }
}

#[test]
#[should_panic(expected = "cannot reduce 8 bytes of fp32 into 4")]
fn unequal_slices_are_not_cut_short() {
    reduce(DataType::Fp32, Operator::Sum, &mut [0; 4], &[0; 8]);
}

#[test]
#[expect(unsafe_code, reason = "streaming copies must be finished")]
fn streaming_copies_at_any_alignment() {
    let mut rng = Rng::with_seed(5);
    let src = Vec::from_iter((0..600).map(|_| rng.u8(1..)));
    for _ in 0..2000 {
        let (from, to, len) = (rng.usize(..64), rng.usize(..64), rng.usize(..500));
        let (mut streamed, mut copied) = ([0; 600], [0; 600]);
        // SAFETY: it is finished at once.
        unsafe { copy_streaming(&mut streamed[to..][..len], &src[from..][..len]) };
        finish_streaming();
        copied[to..][..len].copy_from_slice(&src[from..][..len]);
        assert_eq!(streamed, copied);
    }
}

#[test]
fn copies_at_any_distance_within_a_page() {
    let mut rng = Rng::with_seed(6);
    let mut memory = Vec::from_iter((0..5 * 4096).map(|_| rng.u8(..)));
    for lead in 0..130 {
        let (len, mut expected) = (rng.usize(..8192), memory.clone());
        let (src, rest) = memory.split_at_mut(2 * 4096);
        copy(&mut rest[lead..][..len], &src[..len]);
        expected.copy_within(..len, 2 * 4096 + lead);
        assert!(memory == expected);
        memory.rotate_left(1001);
    }
}
