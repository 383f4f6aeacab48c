//! Writes the emulated toolkit, builds an operator's project, and runs and supervises its ranks.
//!
//! [`Tools`] are a toolkit and the programs in the `tools` folder, and a [`Build`] is a project that
//! was built with them. Both are cached between runs. A [`Runner`] calls the project's
//! [`EntryPoint`] on every rank, or runs a user's program, until it ends or hangs. That gives a
//! [`Run`], whose logs `hcclang-recording` judges. [`run_benchmark`] supervises the ranks of `bench`.
//!
//! No process outlives the call that started it, even if that call is interrupted.
#![cfg(target_os = "linux")]

mod artifacts;
mod benchmark;
mod build;
mod build_inputs;
mod cache;
mod call_script;
mod command;
mod digest;
mod entry_point;
mod error;
mod hang_detector;
mod hccl;
mod memory;
mod run;
mod signatures;
mod sources;
mod toolkit;
mod tools;
mod tuner_probe;

pub use benchmark::run_benchmark;
pub use build::Build;
pub use call_script::Calls;
pub use entry_point::{EntryPoint, Exports, takes_operator};
pub use error::RunnerError;
pub use memory::address_space_limit;
pub use run::{Handover, Run, Runner};
pub use toolkit::{Installation, install_toolkit};
pub use tools::Tools;
pub use tuner_probe::{CostEntry, CostTable};
