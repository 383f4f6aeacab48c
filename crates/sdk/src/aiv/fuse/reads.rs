//! Tells the reads that a block has gone on with from the failed polls before them.

use hcclang_recording::event::CellRead;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::aiv::trace::{Op, Store, Stored};

/// By position. A read has failed if the same call reads the same cell again, and the block has
/// neither stored anything nor loaded any data in between.
pub fn accepted(trace: &[Op]) -> FxHashMap<usize, CellRead> {
    let mut data_loads = FxHashSet::default();
    for op in trace {
        if let Op::Store(Store { value: Stored::Data(value, _), .. }) = op {
            value.each_load(&mut |load, _| _ = data_loads.insert(load.position));
        }
    }
    let (mut accepted, mut latest) = (FxHashMap::<_, CellRead>::default(), FxHashMap::default());
    for (position, op) in trace.iter().enumerate() {
        if !latest.is_empty() && (data_loads.contains(&position) || !matches!(op, Op::Read(..))) {
            latest = FxHashMap::default();
        }
        let Op::Read(read, site) = op else { continue };
        let mut read = CellRead::clone(read);
        if let Some(failed) = latest.insert((read.cell, *site), position) {
            let failed = accepted.remove(&failed).expect("it was the latest");
            read.awaited.insert_from_slice(0, &failed.awaited);
            read.is_joint |= failed.is_joint;
            // The stores to a cell must be ordered, so only the last one that sets it is needed.
            let last = read.awaited.iter().rposition(|&store| store < read.arrived);
            read.awaited.drain(..last.unwrap_or(0));
        }
        accepted.insert(position, read);
    }
    accepted
}
