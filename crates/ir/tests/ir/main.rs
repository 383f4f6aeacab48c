//! The shared vocabulary, against plain models of it.

mod chunks;
mod collectives;
mod intervals;
mod program;
mod sizes;
