//! The Program: what moves where. It means what its operations do when run in written order.

mod builder;
mod error;
mod group;
mod operations;
mod parse;
mod print;

pub use builder::{Initiator, OpControl, OpKind, Operation, Program};
pub use error::ProgramError;
pub use operations::Operations;
pub use parse::ProgramSyntaxError;
