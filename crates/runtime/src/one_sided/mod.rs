//! The one-sided interface.
