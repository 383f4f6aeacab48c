//! Runs a Plan on numbers.
