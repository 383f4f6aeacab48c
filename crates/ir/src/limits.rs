//! The limits past which input is refused at once.

/// Ranks in a collective.
pub const RANKS: u32 = 16_384;

/// Blocks in one input or output.
pub const BLOCKS: u32 = 16_384;

/// Units that a block is cut into: the common denominator of all fractions.
pub const GRAIN: u64 = 1 << 48;

/// The least multiple of `grain` that `denominator` divides, unless that is past [`GRAIN`].
pub(crate) fn common_grain(grain: u64, denominator: u64) -> Option<u64> {
    if grain.is_multiple_of(denominator) {
        return Some(grain);
    }
    let finer = grain.checked_mul(denominator / num_integer::gcd(grain, denominator));
    finer.filter(|&finer| finer <= GRAIN)
}

/// Units in one buffer, which keeps every position and difference of positions inside an `i64`.
pub const BUFFER_UNITS: u64 = GRAIN * BLOCKS as u64;

/// Copies and reductions in a Program.
pub const OPERATIONS: usize = 1 << 26;

/// Steps in a Plan, where a transfer counts once for each of its blocks.
pub const STEPS: usize = 1 << 29;

/// Bytes in one buffer of a call.
pub const BUFFER_BYTES: u64 = 1 << 48;
