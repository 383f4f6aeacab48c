//! The rules of a send queue, for any kind of request. The emulated toolkit follows them too.

mod ordering;
mod staging;

pub use ordering::{HeldRequest, InFlight, Turn};
pub use staging::Staging;

use super::Config;

/// What the rules need to know of a request.
pub trait Request {
    /// Its flags.
    fn config(&self) -> Config;
    /// Whether it is, or ends with, a read or an atomic: what a fence waits for.
    fn fetches(&self) -> bool;
    /// The blocks that it takes in a send queue.
    fn blocks(&self) -> usize;
}
