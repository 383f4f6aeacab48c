//! A Plan that lists one rank of each orbit.

use super::{SliceRotation, Symmetry};
use crate::Plan;

/// Every rank does what its orbit's representative does, shifted. Like a Plan it is plain data, and
/// may be wrong in any way.
///
/// A shift moves peers, the blocks of a user buffer that has one for each rank, and slices. It
/// leaves slots, queues and the numbers of flags as they are.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SymmetricPlan {
    /// Its `ranks` has only the representatives, by orbit. Their steps name peers by their true ranks.
    pub base: Plan,
    /// How shifts move ranks, and the blocks that are named after ranks.
    pub symmetry: Symmetry,
    /// How they move slices.
    pub slices: SliceRotation,
}
