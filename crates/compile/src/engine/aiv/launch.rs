//! Makes the caller's stream one launch of all blocks.

use hcclang_ir::{Action, Flag, FlagKind, Plan, Rank, Step};
use rustc_hash::FxHashMap;

/// Empties each stream, and drops its flags from the blocks. It only forked and joined them.
pub fn detach_streams(plan: &mut Plan) {
    for (rank, part) in (0..).zip(&mut plan.ranks) {
        let local = |step: &Step| match step.action {
            Action::Signal(flag) | Action::Wait(flag) if flag.peer == rank => Some(flag.index),
            _ => None,
        };
        let mut forks = Vec::from_iter(part.queues[0].drain(..).filter_map(|step| local(&step)));
        forks.sort_unstable();
        let is_fork = |index| forks.binary_search(&index).is_ok();
        for steps in &mut part.queues {
            steps.retain(|step| !local(step).is_some_and(is_fork));
        }
    }
}

/// Has each empty stream launch its blocks and wait for them all.
pub fn attach_streams(plan: &mut Plan) {
    let mut flags = UnusedFlags::of(plan);
    for (rank, part) in (0..).zip(&mut plan.ranks) {
        let (mut stream, mut ends) = (vec![step(Action::Launch)], Vec::new());
        for steps in &mut part.queues[1..] {
            let [signal, wait] = flags.take(rank, rank);
            stream.push(signal);
            steps.insert(0, wait);
            let [signal, wait] = flags.take(rank, rank);
            steps.push(signal);
            ends.push(wait);
        }
        stream.extend(ends);
        part.queues[0] = stream;
    }
}

fn step(action: Action) -> Step {
    Step { action, source: None }
}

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
        [Action::Signal(flag(to)), Action::Wait(flag(from))].map(step)
    }
}
