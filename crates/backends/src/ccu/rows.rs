//! Each rank's steps as rows, if they are laid out as the compiler lays them out.

use hcclang_compile::{PeerWindow, PeerWindows, is_fold};
use hcclang_ir::ccu;
use hcclang_ir::{Action, Flag, FlagKind, Interrupt, Plan, Rank, Side, Step, Transfer};
use rustc_hash::FxHashMap;

use crate::common::operator::{InPlaceMode, OperatorPlan, not_legalized};
use crate::common::tables::{EngineRows, RowBuilder, RowOp, RowSink, SCRATCH, TableRow, row};
use crate::error::Error;

pub const ROWS: EngineRows = EngineRows {
    // All flags of a pair take its first channel.
    route_flag: |channels, rank, flag| (channels.layers(rank, flag.peer)[0], flag.index + 1),
    steps,
    layers_off_roce: |_, _, _| Ok(u32::MAX),
    reduces_on_chip: is_fold,
};

/// The column of a transfer's event bit.
const BIT: usize = 11;

/// Whether every rank's steps can be written as rows.
pub fn can_emit(plan: &Plan) -> bool {
    let builder = RowBuilder::new(plan, None, InPlaceMode::Never, false, ROWS.route_flag);
    let windows = PeerWindows::of(plan);
    (0..plan.collective.ranks()).all(|rank| rank_steps(&builder, &windows, rank).is_some())
}

fn steps(
    _: &OperatorPlan,
    builder: &RowBuilder,
    sink: RowSink,
    interrupt: &Interrupt,
) -> Result<(), Error> {
    let (plan, windows) = (builder.plan, PeerWindows::of(builder.plan));
    for rank in 0..plan.collective.ranks() {
        interrupt.poll()?;
        let rows = rank_steps(builder, &windows, rank);
        sink(rank, &rows.ok_or_else(|| not_legalized(plan, plan.target))?);
    }
    Ok(())
}

fn rank_steps(builder: &RowBuilder, windows: &PeerWindows, rank: Rank) -> Option<Vec<TableRow>> {
    let blocks = |side| i64::from(builder.plan.collective.blocks(rank, side));
    let mut rows = vec![row(RowOp::Buffers as i64, &[blocks(Side::Input), blocks(Side::Output)])];
    rows.extend(builder.stage(rank));
    for (thread, steps) in (0..).zip(&builder.plan.ranks[rank as usize].queues) {
        let windows_passed = FxHashMap::default();
        let mut queue = QueueEmitter {
            builder,
            windows,
            rank,
            thread,
            rows: &mut rows,
            running: false,
            windows_passed,
        };
        steps.iter().try_for_each(|step| queue.step(step))?;
    }
    Some(rows)
}

struct QueueEmitter<'a> {
    builder: &'a RowBuilder<'a>,
    windows: &'a PeerWindows,
    rank: Rank,
    thread: i64,
    rows: &'a mut Vec<TableRow>,
    /// Whether a part of the kernel is open.
    running: bool,
    /// By taker and owner: the windows that have been passed.
    windows_passed: FxHashMap<(Rank, Rank), usize>,
}

impl QueueEmitter<'_> {
    fn step(&mut self, step: &Step) -> Option<()> {
        let (rank, thread) = (self.rank, self.thread);
        let is_host = |flag: &Flag| flag.peer == rank && flag.index < ccu::QUEUE_FLAGS;
        let made = match &step.action {
            // The generated code works out how many launches the values take.
            Action::Launch if std::mem::replace(&mut self.running, true) => return Some(()),
            Action::Launch => row(RowOp::Launch as i64, &[thread]),
            Action::Signal(flag) | Action::Wait(flag) if is_host(flag) => {
                self.running = false;
                let waits = matches!(step.action, Action::Wait(_));
                let op = if waits { RowOp::LocalWait } else { RowOp::LocalRecord };
                row(op as i64, &[thread, 0, flag.index.into()])
            }
            _ if !self.running => return None,
            Action::Wait(flag) if flag.peer == rank => {
                row(RowOp::Done as i64, &[thread, 0, self.bit(flag.index)?])
            }
            Action::Signal(flag) if flag.peer == rank => return None,
            Action::Signal(flag) => {
                self.flag(flag, [RowOp::Record, RowOp::Offer], (flag.peer, rank))?
            }
            Action::Wait(flag) => self.flag(flag, [RowOp::Wait, RowOp::Take], (rank, flag.peer))?,
            Action::Transfer(transfer) => self.transfer(transfer, step.peer(rank))?,
        };
        self.rows.push(made);
        Some(())
    }

    fn bit(&self, flag: u32) -> Option<i64> {
        let bit = flag.checked_sub(ccu::QUEUE_FLAGS + self.thread as u32 * ccu::DONE_FLAGS)?;
        (bit < ccu::DONE_FLAGS).then_some(bit.into())
    }

    /// `pair` has the rank that waits for the flag, then the rank that sets it.
    fn flag(
        &mut self,
        flag: &Flag,
        [plain, window]: [RowOp; 2],
        pair: (Rank, Rank),
    ) -> Option<TableRow> {
        let flagged = |op| self.builder.remote_flag(op, self.rank, self.thread, flag);
        let is = |index| flag.kind == FlagKind::Plain && flag.index == index;
        if is(ccu::TAKEN) && plain == RowOp::Record {
            self.windows_passed.get(&(self.rank, flag.peer))?;
            return Some(flagged(RowOp::Release));
        }
        if flag.kind != FlagKind::Ready && !is(ccu::OFFERED) {
            return Some(flagged(plain));
        }
        let passed = self.windows_passed.get(&pair).copied().unwrap_or(0);
        let Some(PeerWindow { buffer, block }) = self.windows.taken(pair.0, pair.1).nth(passed)
        else {
            return (flag.kind == FlagKind::Ready).then(|| flagged(plain));
        };
        self.windows_passed.insert(pair, passed + 1);
        let mut made = flagged(window);
        made[3..7].copy_from_slice(&[0, 0, SCRATCH.min(buffer.index() as i64), block.into()]);
        Some(made)
    }

    fn transfer(&mut self, transfer: &Transfer, peer: Option<Rank>) -> Option<TableRow> {
        if let Some(peer) = peer {
            let needed = self.windows.needed_by(self.builder.plan, self.rank, transfer);
            (*self.windows_passed.get(&(self.rank, peer))? >= needed).then_some(())?;
        }
        let mut made = self.builder.transfer(self.rank, self.thread, transfer, false)?;
        if !is_fold(transfer) {
            made[BIT] = self.bit(transfer.done?)?;
            return (transfer.sources[..] != [transfer.dst]).then_some(made);
        }
        for &source in &transfer.sources[..transfer.sources.len() - 1] {
            let [buffer, block, offset] = self.builder.place(source);
            let named = [self.thread, 0, made[3], made[4], buffer, block, 0, 0, offset];
            self.rows.push(row(RowOp::Source as i64, &named));
        }
        made[0] = RowOp::Fold as i64;
        transfer.done.is_none().then_some(made)
    }
}
