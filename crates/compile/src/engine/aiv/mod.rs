//! The passes for the vector cores, where a queue is a block of one kernel.

pub mod blocks;
pub mod entries;
pub mod launch;
