//! The simulator, on Plans that are built by hand.

mod plans;
mod time;
mod values;
