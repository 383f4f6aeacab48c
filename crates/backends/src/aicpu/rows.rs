//! Each rank's steps as rows. A local flag is a notify of the thread that waits for it.

use hcclang_ir::aicpu::ChannelMap;
use hcclang_ir::{Action, Interrupt, Rank, RankPlan};
use hcclang_transform::placement::fusable_copy;
use rustc_hash::FxHashMap;

use super::phases::EnqueuePhases;
use crate::common::operator::{InPlaceMode, OperatorPlan, not_legalized};
use crate::common::tables::{EngineRows, RowBuilder, RowOp, RowSink, TableRow, layer_bits, row};
use crate::error::Error;

pub const ROWS: EngineRows = EngineRows {
    route_flag: |channels, rank, flag| {
        (channels.layer_of_flag(rank, flag), ChannelMap::of_flag(flag).1)
    },
    steps,
    layers_off_roce,
    reduces_on_chip: |_| false,
};

/// A bit for each layer that a Plan names, and on which it breaks a rule of RoCE.
fn layers_off_roce(
    one: &OperatorPlan,
    builder: &RowBuilder,
    interrupt: &Interrupt,
) -> Result<u32, Error> {
    let named = builder.channels.pairs().flat_map(|pair| pair.1).filter_map(|&layer| layer);
    Ok(layer_bits(named) & !layer_bits(one.proved.roce_layers(interrupt)?.into_iter()))
}

/// Each local flag's thread and notify, or `None` if two queues wait for one flag.
pub fn notifies(part: &RankPlan, rank: Rank) -> Option<FxHashMap<u32, (i64, i64)>> {
    let mut notifies = FxHashMap::default();
    for (thread, steps) in (0..).zip(&part.queues) {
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

fn steps(
    one: &OperatorPlan,
    builder: &RowBuilder,
    sink: RowSink,
    interrupt: &Interrupt,
) -> Result<(), Error> {
    let (plan, phases) = (builder.plan, EnqueuePhases::new(&one.proved, interrupt)?);
    for rank in builder.listed() {
        interrupt.poll()?;
        let rows = rank_steps(builder, &phases, rank);
        sink(rank, &rows.ok_or_else(|| not_legalized(plan, plan.target))?);
    }
    Ok(())
}

fn rank_steps(builder: &RowBuilder, phases: &EnqueuePhases, rank: Rank) -> Option<Vec<TableRow>> {
    let (plan, part, orbit) = (builder.plan, builder.part(rank), builder.symmetry.locate(rank).0);
    let notifies = notifies(part, rank)?;
    let mut rows = Vec::from_iter(builder.stage(rank).map(|stage| (0, stage)));
    for (thread, steps) in (0..).zip(&part.queues) {
        let mut rest = &steps[..];
        while let Some(step) = rest.first() {
            let is_fused =
                builder.in_place == InPlaceMode::Direct && fusable_copy(plan, rest).is_some();
            let phase = phases.of(orbit, thread as usize, steps.len() - rest.len());
            rest = &rest[1 + usize::from(is_fused)..];
            let made = match &step.action {
                Action::Signal(flag) if flag.peer == rank => {
                    let (other, notify) = notifies[&flag.index];
                    Some(row(RowOp::LocalRecord as i64, &[thread, other, notify]))
                }
                Action::Wait(flag) if flag.peer == rank => {
                    Some(row(RowOp::LocalWait as i64, &[thread, 0, notifies[&flag.index].1]))
                }
                Action::Signal(flag) => {
                    Some(builder.remote_flag(RowOp::Record, rank, thread, flag))
                }
                Action::Wait(flag) => Some(builder.remote_flag(RowOp::Wait, rank, thread, flag)),
                Action::Transfer(transfer) => builder.transfer(rank, thread, transfer, is_fused),
                Action::Launch => None,
            };
            rows.extend(made.map(|made| (phase, made)));
        }
    }
    rows.sort_by_key(|row| row.0);
    Some(rows.into_iter().map(|row| row.1).collect())
}
