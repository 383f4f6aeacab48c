//! Every decision of the search that depends on the engine.

use hcclang_ir::Engine;

use crate::request::SynthesisRequest;

/// Which families of candidates are worth trying on an engine, and when.
pub struct Strategy {
    /// Whether to try direct algorithms, which reduce many sources in one on-chip fold.
    pub direct_folds: bool,
    /// Whether to try direct algorithms that add their sources in pairs, for want of folds.
    pub sums_in_pairs: bool,
    /// Whether to try direct algorithms that only write, where the compiler would choose reads.
    pub direct_writes: bool,
    /// Whether cells are the likely winner, and so are tried before the other families.
    pub cells_first: bool,
    /// Whether trees are tried only if the best candidate so far is poor.
    pub trees_as_fallback: bool,
    /// Whether an overlay may have several wires between one pair of ranks.
    pub parallel_wires: bool,
}

impl Strategy {
    pub fn of(request: &SynthesisRequest) -> Self {
        match request.target.engine {
            Engine::Ccu => Self {
                direct_folds: true,
                sums_in_pairs: false,
                direct_writes: false,
                cells_first: true,
                trees_as_fallback: true,
                parallel_wires: false,
            },
            Engine::Generic | Engine::Aiv | Engine::Aicpu | Engine::Cpu => Self {
                direct_folds: false,
                sums_in_pairs: !request.target.folds,
                direct_writes: !request.target.shares_user_buffers,
                cells_first: false,
                trees_as_fallback: false,
                parallel_wires: true,
            },
        }
    }
}
