//! The shared vocabulary, against plain models of it.

mod bundles;
mod chunks;
mod collectives;
mod each_rank;
mod intervals;
mod program;
mod sizes;
mod slices;
mod text;
