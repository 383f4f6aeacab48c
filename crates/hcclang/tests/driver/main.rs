//! The public Rust API, as a user calls it. The Python tests cover the verbs' many options.

mod each_rank;
#[cfg(target_os = "linux")]
mod emulate;
#[path = "../../examples/ring_operator.rs"]
#[expect(dead_code, reason = "only the example's `main` reads the command line")]
mod example;
mod jobs;
mod manifest;
mod units;
mod verbs;
