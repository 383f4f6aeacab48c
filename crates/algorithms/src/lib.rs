//! The library of collective algorithms.
