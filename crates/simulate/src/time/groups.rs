//! One call on all groups of a view at once.
//!
//! If the view is representative, one group is simulated at its share of the links. Otherwise, and
//! for a timeline, all groups are simulated on the whole cluster.

use hcclang_ir::{CallSizes, Interrupt, Rank};
use hcclang_topology::{Sensitivity, Topology};

use super::{Bound, LinkUse, PlanRef, PredictError, PredictedRun, predict_groups, time_of_groups};

/// The run of all groups, in the whole cluster's ranks and links. `bound` is their joint bound.
pub(super) fn predict_view(
    plan: PlanRef,
    call: &CallSizes,
    bound: Bound,
    view: &Topology,
    timeline: bool,
    interrupt: &Interrupt,
) -> Result<PredictedRun, PredictError> {
    if timeline || !view.is_representative() {
        let (groups, whole) = (view.members(), view.whole());
        return predict_groups(plan, call, groups, bound, whole, timeline, interrupt);
    }
    let mut run = predict_groups(plan, call, &all_ranks(view), bound, view, false, interrupt)?;
    let own_links = view.links_of_group(view.alike_groups()[0]);
    for step in &mut run.critical_path.steps {
        step.span.rank = view.rank_in_whole(step.span.rank);
        step.span.peer = step.span.peer.map(|peer| view.rank_in_whole(peer));
        step.link = step.link.map(|link| own_links[link as usize]);
    }
    let mut links = vec![LinkUse::default(); view.whole().links().len()];
    for nth in 0..view.members().len() {
        for (&link, own) in view.links_of_group(nth).iter().zip(&run.links) {
            let all = &mut links[link as usize];
            *all = LinkUse { bytes: all.bytes + own.bytes, busy: own.busy };
        }
    }
    Ok(PredictedRun { links, ..run })
}

/// The time of that run, and how it depends on the figures.
pub(super) fn time_of_view(
    plan: PlanRef,
    call: &CallSizes,
    view: &Topology,
    interrupt: &Interrupt,
) -> Result<(f64, Sensitivity), PredictError> {
    match view.is_representative() {
        true => time_of_groups(plan, call, &all_ranks(view), view, interrupt),
        false => time_of_groups(plan, call, view.members(), view.whole(), interrupt),
    }
}

pub(super) fn all_ranks(view: &Topology) -> [Vec<Rank>; 1] {
    [(0..view.ranks()).collect()]
}
