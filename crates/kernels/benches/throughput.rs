//! Prints the bytes of `dst` that one core reduces in a second, within the cache and beyond it.

use std::hint::black_box;
use std::time::{Duration, Instant};

use hcclang_ir::{DataType, Operator};
use hcclang_kernels::reduce;

/// The best of several trials, in GB/s.
fn throughput(dtype: DataType, op: Operator, bytes: usize) -> f64 {
    // Sums and products with zeros avoid subnormal numbers, which are slow.
    let (mut dst, mut src) = (vec![0x3c; bytes], vec![1; bytes]);
    // Write to it, so that all its pages are backed by physical memory.
    black_box(&mut src).fill(0);
    let calls = ((16 << 20) / bytes).max(1);
    let trial = |_| {
        let start = Instant::now();
        for _ in 0..calls {
            reduce(dtype, op, black_box(&mut dst), black_box(&src));
        }
        start.elapsed()
    };
    let best = (0..5).map(trial).min().unwrap_or(Duration::MAX);
    (calls * bytes) as f64 / best.as_secs_f64() / 1e9
}

fn main() {
    for bytes in [8 << 10, 64 << 20] {
        println!("{} KiB, GB/s", bytes >> 10);
        for dtype in DataType::REDUCIBLE {
            print!("  {:8}", dtype.name());
            for &op in Operator::ALL {
                print!("{:>6} {:5.1}", op.name(), throughput(dtype, op, bytes));
            }
            println!();
        }
    }
}
