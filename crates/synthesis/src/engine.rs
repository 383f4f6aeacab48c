//! Every decision of the search that depends on the engine.

use hcclang_ir::Engine;

use crate::request::SynthesisRequest;

/// Which families of candidates are worth trying on an engine, and when.
pub struct Strategy {
    /// Whether to try direct algorithms, which reduce many sources in one on-chip fold.
    pub direct_folds: bool,
    /// Whether to try direct algorithms that add their sources in pairs, for want of folds.
    pub sums_in_pairs: bool,
    /// Whether to try direct algorithms whose fold is shared among several cores.
    pub sliced_folds: bool,
    /// Whether to try direct algorithms that only write, where the compiler would choose reads.
    pub direct_writes: bool,
    /// Whether to try designs with few transfers in a few stages, for an engine that pays for each.
    pub staged: bool,
    /// Whether data that passes from one level of the cluster to another must wait for a stage's end.
    pub barriers: bool,
    /// Whether to try pipelines, which are long and symmetric.
    pub pipelines: bool,
    /// Whether cells are the likely winner, and so are tried before the other families.
    pub cells_first: bool,
    /// Whether trees are tried only if the best candidate so far is poor.
    pub trees_as_fallback: bool,
    /// Whether an overlay may have several wires between one pair of ranks.
    pub parallel_wires: bool,
    /// The most pieces that a hub's part takes through trees, with one hub and with many.
    pub tree_pieces: [f64; 2],
}

impl Strategy {
    pub fn of(request: &SynthesisRequest) -> Self {
        match request.target.engine {
            Engine::Ccu => Self {
                direct_folds: true,
                sums_in_pairs: false,
                sliced_folds: false,
                direct_writes: false,
                staged: true,
                barriers: true,
                pipelines: false,
                cells_first: true,
                trees_as_fallback: true,
                parallel_wires: false,
                tree_pieces: [1024.0, 48.0],
            },
            // A kernel cuts a call into launches and lanes already.
            Engine::Aiv => Self {
                direct_folds: false,
                sums_in_pairs: false,
                sliced_folds: true,
                direct_writes: true,
                staged: false,
                barriers: false,
                pipelines: false,
                cells_first: false,
                trees_as_fallback: false,
                parallel_wires: false,
                tree_pieces: [16.0, 3.0],
            },
            Engine::Generic | Engine::Aicpu | Engine::Cpu => Self {
                direct_folds: false,
                sums_in_pairs: !request.target.folds,
                sliced_folds: false,
                direct_writes: !request.target.shares_user_buffers,
                staged: request.target.engine == Engine::Aicpu,
                barriers: false,
                pipelines: true,
                cells_first: false,
                trees_as_fallback: false,
                parallel_wires: true,
                tree_pieces: [1024.0, 48.0],
            },
        }
    }
}

/// Whether the compiler and the checker work on one rank of each orbit for this engine.
pub fn keeps_symmetry(engine: Engine) -> bool {
    match engine {
        Engine::Generic | Engine::Aicpu | Engine::Cpu => true,
        Engine::Ccu | Engine::Aiv => false,
    }
}
