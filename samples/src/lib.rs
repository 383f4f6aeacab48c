//! One-sided programs.
