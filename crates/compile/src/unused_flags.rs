//! New flags for the passes that add steps to an emitted Plan.

use hcclang_ir::{Action, Flag, FlagKind, Plan, Rank, Step};
use rustc_hash::FxHashMap;

/// By sender and receiver: the first flag that a Plan does not use.
pub struct UnusedFlags(FxHashMap<(Rank, Rank), u32>);

impl UnusedFlags {
    pub fn of(plan: &Plan) -> Self {
        let mut unused = FxHashMap::default();
        for (rank, step) in plan.steps() {
            if let Action::Signal(Flag { peer, kind: FlagKind::Plain, index }) = step.action {
                let next = unused.entry((rank, peer)).or_insert(0);
                *next = (index + 1).max(*next);
            }
        }
        Self(unused)
    }

    /// The signal and the wait of a new flag.
    pub fn take(&mut self, from: Rank, to: Rank) -> [Step; 2] {
        let next = self.0.entry((from, to)).or_default();
        let index = std::mem::replace(next, *next + 1);
        let flag = |peer| Flag { peer, kind: FlagKind::Plain, index };
        [Action::Signal(flag(to)), Action::Wait(flag(from))]
            .map(|action| Step { action, source: None })
    }
}
