//! Each rank's steps as rows. A flag is a cell of the rank that waits for it.

use hcclang_ir::aiv::{LaneRule, awaited_flags, block_steps};
use hcclang_ir::{Action, Flag, Interrupt, Plan, Rank, Transfer};
use hcclang_transform::placement::single_blocks;

use super::guards::{first_unused_flag, with_guards};
use super::placement::guards;
use crate::common::operator::{InPlaceMode, OperatorPlan};
use crate::common::tables::{EngineRows, RowBuilder, RowOp, RowSink, TableRow, row};
use crate::error::Error;

pub const ROWS: EngineRows = EngineRows {
    route_flag: |_, _, flag| (None, flag.index),
    steps,
    layers_off_roce: |_, _, _| Ok(u32::MAX),
    reduces_on_chip: |_| true,
};

/// By rank: the flags that it waits for, in the order of their cells. Senders are counted from the
/// rank, so that ranks that are alike share rows.
struct CellNumbers(Vec<Vec<(Rank, u32)>>);

impl CellNumbers {
    fn of(plan: &Plan) -> Self {
        let ranks = plan.collective.ranks();
        let cells = (0..).zip(&plan.ranks).map(|(rank, part)| {
            let key = |flag: Flag| ((flag.peer + ranks - rank) % ranks, flag.index);
            let mut keys = Vec::from_iter(awaited_flags(part).map(key));
            keys.sort_unstable();
            keys
        });
        Self(cells.collect())
    }

    fn cell(&self, from: Rank, to: Rank, index: u32) -> i64 {
        let ranks = self.0.len() as u32;
        let found = self.0[to as usize].binary_search(&((from + ranks - to) % ranks, index));
        found.expect("a proved Plan waits for every flag") as i64
    }
}

fn steps(
    one: &OperatorPlan,
    builder: &RowBuilder,
    sink: RowSink,
    interrupt: &Interrupt,
) -> Result<(), Error> {
    let plan = builder.plan;
    let (cells, LaneRule { most, bytes }) = (CellNumbers::of(plan), LaneRule::of(plan));
    let busiest = plan.ranks.iter().map(|part| block_steps(part).len()).fold(1, usize::max);
    for (rank, part) in (0..).zip(&plan.ranks) {
        interrupt.poll()?;
        let guarded = with_guards(rank, part, &guards(plan, one.in_place, rank));
        let first_guard = first_unused_flag(rank, part);
        let mut rows =
            vec![row(RowOp::Launch as i64, &[busiest as i64, most.into(), bytes as i64])];
        rows.extend(builder.stage(rank));
        for (block, steps) in (0..).zip(block_steps(&guarded)) {
            let flag_row = |ops: [RowOp; 2], flag: &Flag, from, to| {
                let (op, cell) = match flag.index.checked_sub(first_guard) {
                    Some(nth) if from == to => (ops[1], nth.into()),
                    _ => (ops[0], cells.cell(from, to, flag.index)),
                };
                row(op as i64, &[block, flag.peer.into(), cell])
            };
            for step in steps {
                match &step.action {
                    Action::Signal(flag) => rows.push(flag_row(
                        [RowOp::Record, RowOp::GuardRecord],
                        flag,
                        rank,
                        flag.peer,
                    )),
                    Action::Wait(flag) => {
                        rows.push(flag_row([RowOp::Wait, RowOp::GuardWait], flag, flag.peer, rank))
                    }
                    // The host moves a step's input to scratch as a whole, or not at all.
                    Action::Transfer(transfer) if one.in_place == InPlaceMode::Staged => {
                        for single in single_blocks(plan, transfer) {
                            add_transfer(builder, rank, block, &single, &mut rows);
                        }
                    }
                    Action::Transfer(transfer) => {
                        add_transfer(builder, rank, block, transfer, &mut rows)
                    }
                    Action::Launch => {}
                }
            }
        }
        sink(rank, &rows);
    }
    Ok(())
}

/// A fold takes a row for each source.
fn add_transfer(
    builder: &RowBuilder,
    rank: Rank,
    block: i64,
    transfer: &Transfer,
    rows: &mut Vec<TableRow>,
) {
    let sources = &transfer.sources[..];
    if sources.len() == 1 || (sources.len() == 2 && sources[0] == transfer.dst) {
        return rows.extend(builder.transfer(rank, block, transfer, false));
    }
    let mut copy = transfer.clone();
    for (nth, &source) in (1..).zip(sources) {
        copy.sources = [source].into_iter().collect();
        let op = if nth < sources.len() { RowOp::Source } else { RowOp::Fold };
        let made = builder.transfer(rank, block, &copy, false);
        rows.extend(made.map(|made| row(op as i64, &made[1..])));
    }
}
