//! The exported functions, grouped much as their headers are.
//!
//! They are not `unsafe fn`, since no Rust code can call them: see [`pointers`](crate::pointers).
#![allow(non_snake_case, reason = "the names are CANN's")]

mod aiv;
mod binaries;
mod capture;
mod ccu;
mod ccu_launch;
mod collectives;
mod communicators;
mod devices;
mod diagnostics;
mod events;
mod hccl_library;
mod kernels;
mod memory;
mod notifies;
mod one_sided;
mod plugins;
mod primitives;
mod rank_graph;
mod resources;
mod send_recv;
mod streams;
mod unimplemented;
