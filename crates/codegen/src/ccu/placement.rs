//! Calls in place, where peers address a rank's own buffers.
//!
//! A rank still adapts alone. Either its steps never read input that its output has covered by
//! then, or it puts the smaller of its buffers in scratch and offers that to its peers instead.

use hcclang_check::Proved;
use hcclang_ir::{BufferId, Collective, Interrupt, IntervalMap, Place, Plan, Target};
use rustc_hash::FxHashMap;

use crate::lift::in_order;
use crate::placement::{InPlace, home, overlay, with_placement};
use crate::{Error, prove};

/// How a Plan that is out of place serves calls in place, if those are `wanted`.
pub fn place(proved: &Proved, wanted: bool, interrupt: &Interrupt) -> Result<InPlace, Error> {
    let plan = proved.plan();
    let Some(collective) = with_placement(&plan.collective, true).filter(|_| wanted) else {
        return Ok(InPlace::Never);
    };
    // The proof finds reads and writes that race, but speaks only of all ranks being in place.
    let direct = !reads_what_it_covered(plan, &collective, interrupt)?
        && prove(Plan { target: Target::GENERIC, ..overlay(plan, collective) }, interrupt)?
            .is_some();
    Ok(if direct { InPlace::Directly } else { InPlace::Staged })
}

fn reads_what_it_covered(
    plan: &Plan,
    in_place: &Collective,
    interrupt: &Interrupt,
) -> Result<bool, Error> {
    let (mut covered, mut found) = (FxHashMap::default(), false);
    in_order(plan, interrupt, |_, transfer, _| {
        let at_home = |place: Place| {
            let Place { rank, buffer, at } = home(plan, in_place, place);
            ((rank, buffer), at..at + transfer.piece.width())
        };
        for &source in transfer.sources.iter().filter(|source| source.buffer == BufferId::INPUT) {
            let (buffer, units) = at_home(source);
            let map: &mut IntervalMap<bool> =
                covered.entry(buffer).or_insert_with(|| IntervalMap::new(false));
            found |= map.get(units).any(|cell| *cell.1);
        }
        let stays =
            matches!(transfer.sources[..], [only] if at_home(only) == at_home(transfer.dst));
        if transfer.dst.buffer == BufferId::OUTPUT && !stays {
            let (buffer, units) = at_home(transfer.dst);
            let map = covered.entry(buffer).or_insert_with(|| IntervalMap::new(false));
            map.replace(units, true, |_, _| {});
        }
        Ok(())
    })?;
    Ok(found)
}
