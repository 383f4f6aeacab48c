//! Runs a Plan on numbers.

mod values;

pub use values::{Inputs, MAX_BYTES, RunError, Values, run_values};
