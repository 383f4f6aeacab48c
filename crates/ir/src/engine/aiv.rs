//! The limits of a generated kernel for the vector cores.
//!
//! In a Plan for the AIV, queue 0 is the caller's stream, and each other queue is one block of the
//! kernel. The stream only launches the blocks and waits for their end, so its flags stand for the
//! launch and exist nowhere in memory.
//!
//! One core cannot fill a link. A kernel therefore runs several copies of its Plan side by side,
//! the *lanes*. Each takes its own slice of every block of the call, with its own flags and scratch.

/// The blocks of one launch. The smallest chips have so many vector cores.
pub const BLOCKS: u32 = 40;
/// The scratch of one launch, in all lanes. Successive launches alternate between two such banks.
pub const BANK_BYTES: u64 = 32 << 20;
/// The flags of a rank in one launch, in all lanes.
pub const CELLS: u64 = 16_384;
/// A lane is worth its flags only if it gets this much of the call's longest block.
pub const LANE_BYTES: u64 = 16 << 10;

/// How many lanes run a Plan whose busiest rank has `blocks` blocks and waits for `cells` flags, in a
/// call whose longest block has so many bytes.
pub fn lanes(blocks: u32, cells: u64, block_bytes: u64) -> u32 {
    let most = u64::from(BLOCKS / blocks.max(1)).min(CELLS / cells.max(1));
    (block_bytes / LANE_BYTES).min(most).max(1) as u32
}
