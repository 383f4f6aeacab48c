//! A Program in which each operation stands for all its images.

use super::{SliceRotation, Symmetry};
use crate::Program;

/// Each operation or group of `base` stands for its images under all shifts, which form one group.
/// Operations may name any ranks, and every image has scratch chunks of its own.
#[derive(Debug, Clone)]
pub struct SymmetricProgram {
    /// One image of each operation.
    pub base: Program,
    /// How shifts move ranks, and the blocks that are named after ranks.
    pub symmetry: Symmetry,
    /// How they move slices.
    pub slices: SliceRotation,
}
