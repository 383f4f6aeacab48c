//! Judges kernels on the vector cores, which synchronise through cells of device memory.
//!
//! [`cells`] pairs each read with the stores that it has waited for, and a Plan has a flag for each
//! pair. That Plan stands for all runs only if they all pair alike, which the [`rules`] check, by the
//! [`order`] of the Plan of all calls. [`failures`] words what the toolkit itself has found, and
//! [`hints`] adds the likely cause to what the checker finds.

mod cells;
mod failures;
mod hints;
mod order;
mod rules;

pub use cells::{Cells, cell_of};
pub use rules::OvertakenRead;
