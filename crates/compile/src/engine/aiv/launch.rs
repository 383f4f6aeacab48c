//! Makes the caller's stream one launch of all blocks.

use hcclang_ir::{Action, Plan, Step};

use crate::unused_flags::UnusedFlags;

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
        let (mut stream, mut ends) =
            (vec![Step { action: Action::Launch, source: None }], Vec::new());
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
