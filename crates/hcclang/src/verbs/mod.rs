//! A module for each verb, with its result.

#[cfg(target_os = "linux")]
pub mod bench;
pub mod bundle;
pub mod calibrate;
pub mod check;
pub mod counts;
#[cfg(target_os = "linux")]
pub mod emulate;
pub mod generate;
pub mod job;
pub mod list;
pub mod overlap;
#[cfg(target_os = "linux")]
pub mod plugins;
pub mod predict;
pub mod simulate;
pub mod synthesize;
pub mod topo;
pub mod tune;
