//! The emulated toolkit's library.
