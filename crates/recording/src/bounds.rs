//! Checks what the checker cannot know about a call: the gaps in its buffers, its type and its
//! operator.

use std::ops::Range;

use hcclang_ir::{DataType, Fault, FaultCode, Interrupt, Interrupted, IntervalMap, Operator, Side};

use crate::case::Case;
use crate::collector::FaultCollector;
use crate::device::TraceOp;
use crate::event::{QueuedTask, ReductionKind};
use crate::names::entry_actor;
use crate::recording::Recording;

impl ReductionKind {
    /// Encodes a type and an operator as HCCL's numbers.
    pub fn new(dtype: DataType, op: Operator) -> Self {
        Self { dtype: dtype.number(), op: op as u8 }
    }

    /// `None` for a type that no collective of ours has.
    pub fn data_type(self) -> Option<DataType> {
        DataType::REDUCIBLE.get(usize::from(self.dtype)).copied()
    }

    /// `None` for an operator that no collective of ours has.
    pub fn operator(self) -> Option<Operator> {
        Operator::ALL.get(usize::from(self.op)).copied()
    }

    /// Whether it gives the bits that the call asks for. Integers add and multiply alike whether
    /// they are signed or not.
    fn serves(self, Case { dtype, op, .. }: &Case) -> bool {
        let wraps =
            |dtype: DataType| !dtype.is_float() && matches!(op, Operator::Sum | Operator::Prod);
        let alike = |own: DataType| {
            own == *dtype || (wraps(own) && wraps(*dtype) && own.bytes() == dtype.bytes())
        };
        self.operator() == Some(*op) && self.data_type().is_some_and(alike)
    }
}

/// By rank and buffer: which bytes belong to a block.
fn in_blocks(case: &Case) -> Vec<[IntervalMap<bool>; 2]> {
    let collective = case.layout.collective();
    Vec::from_iter((0..collective.ranks()).map(|rank| {
        let mut maps = [IntervalMap::new(false), IntervalMap::new(false)];
        for &side in Side::ALL {
            let map = &mut maps[collective.home(rank, side).0.index()];
            case.blocks(rank, side).for_each(|block| map.replace(block, true, |_, _| {}));
        }
        maps
    }))
}

/// The transfers that leave our own caller's buffers, write between its blocks or reduce with
/// another type or operator than it asked for.
pub fn check(
    recording: &Recording,
    cases: [&Case; 2],
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    let in_blocks = cases.map(in_blocks);
    let mut faults = FaultCollector::default();
    for (id, device) in recording.devices.iter().enumerate() {
        for (index, entry) in device.entries.iter().enumerate() {
            interrupt.poll()?;
            let TraceOp::QueuedTask { task: QueuedTask::Transfer(transfer), .. } = &entry.op else {
                continue;
            };
            let mut report = |code, title: &str, what: String| {
                let label = recording
                    .stacks
                    .label(entry.stack, format!("{}: {what}", entry_actor(device, entry)));
                faults.add(device.rank, Fault::new(code, title).label(label));
            };
            let places = [(transfer.dst, true)]
                .into_iter()
                .chain(transfer.sources.iter().map(|&src| (src, false)));
            for (place, writes) in places.filter(|_| transfer.bytes > 0) {
                let Some((owner, holder)) = recording.owner(id, index, place) else { continue };
                let (owner, allocation) =
                    (&recording.devices[owner], &recording.devices[owner].allocations[holder]);
                let side = allocation.side.or(allocation.workspace);
                let Some((rank, side)) = owner.rank.zip(side) else { continue };
                let Range { start, end } = allocation.range;
                let from = i128::from(place.address) - i128::from(start);
                let what = || {
                    let verb = if writes { "writes" } else { "reads" };
                    format!(
                        "{verb} bytes {from}..{} of rank {rank}'s {side}",
                        from + i128::from(transfer.bytes)
                    )
                };
                let map = &in_blocks[usize::from(entry.call > 1)][rank as usize]
                    [hcclang_ir::BufferId::from(side).index()];
                if from < 0 || place.address + transfer.bytes > end {
                    report(
                        FaultCode::OutOfBounds,
                        "a transfer runs out of its buffer",
                        format!("{}, which has {}", what(), end - start),
                    );
                } else if writes
                    && allocation.workspace.is_none()
                    && map.get(from as u64..from as u64 + transfer.bytes).any(|part| !part.1)
                {
                    report(
                        FaultCode::StrayWrite,
                        "a gap between the caller's blocks is written",
                        what(),
                    );
                }
            }
            let case = cases[usize::from(entry.call > 1)];
            if let Some(reduction) = transfer.reduction.filter(|reduction| !reduction.serves(case))
            {
                let dtype = reduction.data_type().map_or("another type", DataType::name);
                let op = reduction.operator().map_or("another operator", Operator::name);
                let what = format!(
                    "reduces {dtype} by {op}, but the call is for {} and {}",
                    case.dtype, case.op
                );
                report(
                    FaultCode::WrongReduction,
                    "a reduction ignores the call's type or operator",
                    what,
                );
            }
        }
    }
    Ok(faults.into_sorted())
}
