//! Finds the shifts that take each transfer to one over the same kind of link.
//!
//! A flat ring turns by one rank. On servers of eight ranks that are joined by RoCE, only a turn by
//! eight ranks keeps the kinds of link apart, so the Plan gets eight representatives.

use hcclang_ir::Shift;

use super::layers::Crossing;
use crate::orbits::Orbits;
use crate::task::TaskList;

/// Each transfer may become this many, as a server has no more ranks.
const FEW_IMAGES: usize = 16;
/// It may become more, if there are then at most this many transfers.
const FEW_TRANSFERS: usize = 1 << 17;

/// For each axis: the fewest steps after which all crossings repeat. They are listed as `shifts` is.
pub fn periods<'a>(
    orbits: &Orbits,
    shifts: &[Shift],
    crossings: impl Iterator<Item = &'a Vec<Crossing>>,
) -> Vec<u32> {
    let mixed = Vec::from_iter(crossings.filter(|images| images.iter().any(|it| *it != images[0])));
    let repeats_after = |step: Shift| {
        shifts.iter().enumerate().all(|(index, &shift)| {
            let later = || orbits.symmetry.index(orbits.compose(shift, step)) as usize;
            mixed.iter().all(|images| images[index] == images[later()])
        })
    };
    let periods = orbits.symmetry.axes().iter().map(|axis| {
        let mut divisors = (1..axis.length).filter(|&steps| axis.length.is_multiple_of(steps));
        divisors.find(|steps| repeats_after(Shift(steps * axis.stride))).unwrap_or(axis.length)
    });
    periods.collect()
}

/// Restricts the tasks to the shifts by whole periods. Returns false if they would be too many.
pub fn restrict_if_affordable(work: &mut TaskList, periods: &[u32]) -> bool {
    let images = periods.iter().product::<u32>() as usize;
    if images == 1 {
        return true;
    }
    let transfers = work.tasks.iter().filter(|task| !task.is_local()).count();
    let is_affordable = images <= FEW_IMAGES || images * transfers <= FEW_TRANSFERS;
    if is_affordable {
        work.restrict_to(work.motion.subgroup(periods));
    }
    is_affordable
}
