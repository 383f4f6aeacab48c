//! Which way each piece of the data takes.

use std::ops::Range;

use hcclang_ir::Rank;

use crate::overlay::EdgeId;

#[derive(Debug, Clone)]
pub struct Schedule {
    /// The units in a block.
    pub grain: u64,
    pub pieces: Vec<Piece>,
}

/// A part of a block, which is reduced towards its hub, or spreads from there, or both in turn.
#[derive(Debug, Clone)]
pub struct Piece {
    /// The block that it is in, in inputs and in outputs.
    pub input: u32,
    pub output: u32,
    pub units: Range<u64>,
    pub hub: Rank,
    /// The one rank that wants it. Otherwise all do.
    pub sink: Option<Rank>,
    /// A tree that leads from every rank to the hub, or nothing.
    pub inward: Vec<Hop>,
    /// A tree that leads from the hub to those who want it.
    pub outward: Vec<Hop>,
}

#[derive(Debug, Clone, Copy)]
pub struct Hop {
    pub edge: EdgeId,
    /// Of the hops that are ready for an edge, the one with the least goes first.
    pub due: f32,
}

impl Schedule {
    /// The share of a block that a piece is.
    pub fn share(&self, piece: &Piece) -> f64 {
        (piece.units.end - piece.units.start) as f64 / self.grain as f64
    }
}

/// Orders as the number does.
pub fn sortable(number: f32) -> i32 {
    let bits = number.to_bits().cast_signed();
    bits ^ ((bits >> 31) & i32::MAX)
}
