//! Element-wise reductions, with SIMD chosen at run time.
