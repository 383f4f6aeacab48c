//! What an operator did, and the Plan that it amounts to.
//!
//! The emulated toolkit reads its [`Settings`] from the environment and writes each device's
//! [`Event`]s to a [`Log`]. Both ends come from one build, so the log is no released format.

pub mod event;
mod log;
mod settings;

pub use event::Event;
pub use log::{Log, read_events};
pub use settings::{Settings, SettingsError};
