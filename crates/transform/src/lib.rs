//! From one form of an algorithm to another.
//!
//! - [`compile_and_prove`]: from a Program to a proved Plan;
//! - [`lift()`]: from a Plan back to a Program, to compile it for another Target;
//! - [`placement`] and [`symmetric_placement`]: from a Plan in place to one out of place, and back;
//! - [`schedule`]: one valid order for each rank, with sends and receives between hosts.
//!
//! A Plan that is derived here is plain data, and must be proved like any other.

mod lift;
pub mod placement;
mod proof;
pub mod schedule;
pub mod symmetric_placement;

pub use lift::{Initiators, LiftError, lift};
pub use proof::{ProofError, compile_and_prove, prove};
