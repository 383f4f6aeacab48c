//! The limits of a generated kernel for the vector cores.
//!
//! In a Plan for the AIV, queue 0 is the caller's stream, and each other queue is one block of the
//! kernel. The stream only launches the blocks and waits for their end, so its flags stand for the
//! launch and exist nowhere in memory. Every other flag is a *cell* in the memory of the rank that
//! waits for it, and is set once in a launch.
//!
//! One core cannot fill a link. A kernel therefore runs several copies of its Plan side by side,
//! the *lanes*. Each takes its own slice of every block of the call, with its own cells and scratch.

use crate::{Action, Flag, Plan, RankPlan, Step};

/// The blocks of one launch. The smallest chips have so many vector cores.
pub const BLOCKS: u32 = 40;
/// The scratch of one launch, in all lanes. Successive launches alternate between two such banks.
pub const BANK_BYTES: u64 = 32 << 20;
/// The cells of a rank in one launch, in all lanes.
pub const CELLS: u64 = 16_384;
/// The sources of one fold. Each needs room in the core's own memory.
pub const FOLD_SOURCES: usize = 1024;
/// What a core moves in the time that it takes to start one more block, on an A3.
const BLOCK_START_BYTES: u128 = 5 << 10;

/// The steps of each block, without the two flags that stand for its launch and its end.
pub fn block_steps(part: &RankPlan) -> impl ExactSizeIterator<Item = &[Step]> {
    let blocks = part.queues.iter().skip(1);
    blocks.map(|steps| steps.get(1..steps.len().saturating_sub(1)).unwrap_or_default())
}

/// The flags that a rank's blocks wait for. Each has a cell.
pub fn awaited_flags(part: &RankPlan) -> impl Iterator<Item = Flag> {
    block_steps(part).flatten().filter_map(|step| match step.action {
        Action::Wait(flag) => Some(flag),
        _ => None,
    })
}

/// How many lanes a Plan runs in. All ranks must agree, so the busiest decides.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LaneRule {
    /// As many as the cores and the cells allow.
    pub most: u32,
    /// Lane `n` saves more time than its blocks take to start once the call's longest block has
    /// `n * (n - 1)` times this many bytes.
    pub bytes: u64,
}

impl LaneRule {
    /// The rule for a Plan that was compiled for the AIV.
    pub fn of(plan: &Plan) -> Self {
        let parts = || plan.ranks.iter();
        let blocks = parts().map(|part| block_steps(part).len()).fold(1, usize::max) as u64;
        let cells = parts().map(|part| awaited_flags(part).count()).fold(1, usize::max) as u64;
        let units = |step: &Step| match &step.action {
            Action::Transfer(it) => {
                let loads = it.sources.iter().filter(|&&source| source != it.dst).count();
                u128::from(it.piece.width()) * u128::from(it.piece.blocks) * loads as u128
            }
            _ => 0,
        };
        let moved = parts().flat_map(block_steps).map(|steps| steps.iter().map(units).sum());
        let starts = BLOCK_START_BYTES * u128::from(blocks) * u128::from(plan.grain);
        Self {
            most: (u64::from(BLOCKS) / blocks).min(CELLS / cells).max(1) as u32,
            bytes: starts.div_ceil(moved.fold(1, u128::max)).min(1 << 40) as u64,
        }
    }

    /// The lanes of a call whose longest block has so many bytes.
    pub fn lanes(self, block_bytes: u64) -> u32 {
        let pays = |&n: &u32| u64::from(n * (n - 1)) * self.bytes <= block_bytes;
        (1..=self.most).take_while(pays).count() as u32
    }
}
