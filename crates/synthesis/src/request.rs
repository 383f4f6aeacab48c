//! What a caller asks of synthesis.

use std::num::NonZeroUsize;
use std::time::Duration;

use hcclang_ir::{CallSizes, CollectiveKind, DataType, Operator, Rank, Target};
use hcclang_topology::Topology;

/// The most ranks of a cluster.
pub const MAX_RANKS: u32 = hcclang_ir::limits::RANKS;

/// The most for a V variant, whose Plan lists every rank. It then has four million transfers.
pub const MAX_VARIED_RANKS: u32 = 2048;

/// What to find an algorithm for, and how hard to look.
#[derive(Debug, Clone, Copy)]
pub struct SynthesisRequest<'a> {
    /// A built-in collective other than send/receive.
    pub kind: CollectiveKind,
    /// The cluster, all of whose ranks take part.
    pub topology: &'a Topology,
    /// The size of a rank's larger buffer.
    pub bytes: u64,
    /// For a V variant: the calls to choose for, in place of equal blocks of that size. Each must
    /// have all of the collective's lengths.
    pub samples: &'a [CallSizes],
    /// The type of the elements.
    pub dtype: DataType,
    /// The reduction. Only HCCL's selector reads it.
    pub op: Operator,
    /// The root. Collectives without one ignore it.
    pub root: Rank,
    /// Whether input and output share memory.
    pub in_place: bool,
    /// The engine whose limits the Plan must keep.
    pub target: Target,
    /// The seed of every random choice.
    pub seed: u64,
    /// The search ends after this time. It is refused if no algorithm could be ready a fifth and a
    /// second later.
    pub budget: Option<Duration>,
    /// The most operations of a Program that may fit in memory.
    pub max_operations: u64,
    /// Whether a large cluster's search ends with the whole library. A caller may have tried it already.
    pub use_whole_library: bool,
    /// The number of threads; by default one for each core. The result does not depend on it.
    pub threads: Option<NonZeroUsize>,
}

impl<'a> SynthesisRequest<'a> {
    /// An out-of-place fp32 sum with root 0, for the generic Target, with seed 0 and no budget.
    pub fn new(kind: CollectiveKind, topology: &'a Topology, bytes: u64) -> Self {
        Self {
            kind,
            topology,
            bytes,
            samples: &[],
            dtype: DataType::Fp32,
            op: Operator::Sum,
            root: 0,
            in_place: false,
            target: Target::GENERIC,
            seed: 0,
            budget: None,
            max_operations: u64::MAX,
            use_whole_library: true,
            threads: None,
        }
    }
}
