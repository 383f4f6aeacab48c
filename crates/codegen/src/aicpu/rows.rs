//! Each rank's steps as rows. A local flag is a notify of the thread that waits for it.

use hcclang_ir::{Action, Plan, Rank};
use rustc_hash::FxHashMap;

use crate::operator::Prepared;
use crate::placement::{InPlace, merge};
use crate::rows::{Lowering, Op, row};
use crate::table::Row;

/// Each local flag's thread and notify, or `None` if two queues wait for one flag.
pub fn notifies(plan: &Plan, rank: Rank) -> Option<FxHashMap<u32, (i64, i64)>> {
    let mut notifies = FxHashMap::default();
    for (thread, steps) in (0..).zip(&plan.ranks[rank as usize].queues) {
        // Notify 0 of the first thread is the host's.
        let mut next = i64::from(thread == 0)..;
        for step in steps {
            if let Action::Wait(flag) = step.action
                && flag.peer == rank
                && notifies
                    .entry(flag.index)
                    .or_insert_with(|| (thread, next.next().unwrap_or(0)))
                    .0
                    != thread
            {
                return None;
            }
        }
    }
    Some(notifies)
}

pub fn steps(one: &Prepared, lowering: &Lowering, rank: Rank) -> Option<Vec<Row>> {
    let plan = lowering.plan;
    let notifies = notifies(plan, rank)?;
    let mut rows = Vec::from_iter(lowering.stage(rank).map(|stage| (0, stage)));
    for (thread, steps) in (0..).zip(&plan.ranks[rank as usize].queues) {
        let mut rest = &steps[..];
        while let Some(step) = rest.first() {
            let merged = lowering.in_place == InPlace::Directly && merge(plan, rest).is_some();
            let phase = one.phases.of(rank, thread as usize, steps.len() - rest.len());
            rest = &rest[1 + usize::from(merged)..];
            let made = match &step.action {
                Action::Signal(flag) if flag.peer == rank => {
                    let (other, notify) = notifies[&flag.index];
                    Some(row(Op::LocalRecord as i64, &[thread, other, notify]))
                }
                Action::Wait(flag) if flag.peer == rank => {
                    Some(row(Op::LocalWait as i64, &[thread, 0, notifies[&flag.index].1]))
                }
                Action::Signal(flag) => Some(lowering.remote_flag(Op::Record, rank, thread, flag)),
                Action::Wait(flag) => Some(lowering.remote_flag(Op::Wait, rank, thread, flag)),
                Action::Transfer(transfer) => lowering.transfer(rank, thread, transfer, merged),
                Action::Launch => None,
            };
            rows.extend(made.map(|made| (phase, made)));
        }
    }
    rows.sort_by_key(|row| row.0);
    Some(rows.into_iter().map(|row| row.1).collect())
}
