//! Turns any source into Plans. This is the only place that does.

mod library;
mod loaded;
mod proof;
mod resolve;
mod roots;
mod select;

pub(crate) use library::MAX_PLAIN_RANKS;
pub use loaded::{LoadedSource, ScopedPlan};
pub use resolve::{load, load_symmetric, load_symmetric_uncompiled, load_uncompiled};
pub(crate) use roots::load_roots;
