//! Picks the fastest algorithm for each range of sizes.
//!
//! For each cluster and root, a [`sweep`] fills a [`table`] with the times of [`candidate`]s at a
//! few sizes. It then calls [`choose()`] to cover the sizes with few candidates, and finds the
//! thresholds between them. With several targets, each has a sweep, and their tables are merged
//! before the choice.
#![allow(rustdoc::private_intra_doc_links)]

mod candidate;
mod choose;
mod request;
mod result;
mod samples;
mod sweep;
mod table;

use std::time::Instant;

pub use choose::{choose, crossover};
pub use request::{
    MAX_SIZES, MeasureFn, TuningCase, TuningControl, TuningProgress, TuningRequest, UserAlgorithm,
    usual_sizes,
};
pub use result::{CandidateOrigin, SizeSample, TuningError, TuningResult, Winner};
pub use samples::{sample_sizes, samples_at};
use sweep::Sweep;

/// Tunes each case.
pub fn tune(
    request: &TuningRequest,
    control: TuningControl,
) -> Result<Vec<TuningResult>, TuningError> {
    if request.sizes.len() > MAX_SIZES {
        return Err(TuningError::TooManySizes(request.sizes.len()));
    }
    let end = request.budget.and_then(|budget| Instant::now().checked_add(budget));
    let mut all: Vec<TuningResult> = Vec::new();
    for (index, case) in request.cases.iter().enumerate() {
        let (now, left) = (Instant::now(), request.cases.len() - index);
        let deadline = end.map(|end| now + end.saturating_duration_since(now).div_f64(left as f64));
        let is_same_cluster = |TuningCase { topology, .. }: &TuningCase| {
            (topology.name(), topology.links_down())
                == (case.topology.name(), case.topology.links_down())
        };
        let first_root = request.cases[..index].iter().position(is_same_cluster);
        let explore = |nth: usize, target| {
            let (now, left) = (Instant::now(), 1 + request.other_targets.len() - nth);
            let share =
                |end: Instant| now + end.saturating_duration_since(now).div_f64(left as f64);
            let sweep = Sweep::new(request, index, target, deadline.map(share), control)?;
            sweep.explore(first_root.map(|first| &all[first]))
        };
        let mut sweep = explore(0, request.target)?;
        for (nth, &target) in (1..).zip(request.other_targets) {
            sweep.merge(explore(nth, target)?);
        }
        all.push(sweep.conclude()?);
    }
    Ok(all)
}
