//! Groups: some of a cluster's ranks that make a call together, while other groups make it too.
//!
//! A [`Layout`] or a list of [`members`] names the groups. [`footprint`] finds the links of each,
//! and [`view`] makes the topology that one group sees. Code that takes a topology thus serves
//! groups unchanged.

mod by_leaf;
mod footprint;
mod layout;
mod members;
mod placement;
mod selection;
mod view;

pub use layout::Layout;
pub use members::parse_members;
pub(crate) use members::show_members;
pub(crate) use selection::GroupSelection;
pub(crate) use view::GroupView;
