//! Predicts one call, and converts between sizes and counts.

use hcclang_ir::{
    CallSizes, Collective, CollectiveKind, Counts, Interrupt, Plan, Rank, Scope, SymmetricPlan,
};
use hcclang_topology::{Sensitivity, Topology};

use super::bound::bound_on;
use super::error::{PredictError, check_ranks};
use super::groups::{all_ranks, predict_view, time_of_view};
use super::simulation::{self, Detail, SimulationResult};
use super::workload::validate;
use super::{Bound, PlanRef, PredictedRun, Work, WorkItem};

/// Predicts one call of a proved Plan. The same arguments always give the same result.
///
/// With `timeline`, the result also holds a [span](super::TimelineSpan) for every transfer and blocking wait.
pub fn predict(
    plan: &Plan,
    call: &CallSizes,
    topology: &Topology,
    timeline: bool,
    interrupt: &Interrupt,
) -> Result<PredictedRun, PredictError> {
    predict_on_all(plan.into(), call, topology, timeline, interrupt)
}

/// What [`predict`] gives for the unrolled Plan. Of the ranks that are alike on the cluster too, only
/// one is simulated.
pub fn predict_symmetric(
    plan: &SymmetricPlan,
    call: &CallSizes,
    topology: &Topology,
    timeline: bool,
    interrupt: &Interrupt,
) -> Result<PredictedRun, PredictError> {
    predict_on_all(plan.into(), call, topology, timeline, interrupt)
}

/// Predicts the same call on disjoint groups at once. Each lists the cluster's rank for each rank of
/// the Plan, and `bound` is that of all of them together.
pub fn predict_groups(
    plan: PlanRef,
    call: &CallSizes,
    groups: &[Vec<Rank>],
    bound: Bound,
    topology: &Topology,
    timeline: bool,
    interrupt: &Interrupt,
) -> Result<PredictedRun, PredictError> {
    let result = simulate(plan, call, groups, topology, timeline, interrupt)?;
    Ok(describe(plan.base(), call, result, bound, topology))
}

/// The seconds that [`predict`] gives, and how they depend on the figures. No bound is computed.
pub fn time_of(
    plan: &Plan,
    call: &CallSizes,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<(f64, Sensitivity), PredictError> {
    time_on_all(plan.into(), call, topology, interrupt)
}

/// The same for [`predict_symmetric`].
pub fn time_of_symmetric(
    plan: &SymmetricPlan,
    call: &CallSizes,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<(f64, Sensitivity), PredictError> {
    time_on_all(plan.into(), call, topology, interrupt)
}

/// The same for [`predict_groups`].
pub fn time_of_groups(
    plan: PlanRef,
    call: &CallSizes,
    groups: &[Vec<Rank>],
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<(f64, Sensitivity), PredictError> {
    let result = simulate(plan, call, groups, topology, false, interrupt)?;
    Ok((result.time, result.sensitivity()))
}

fn predict_on_all(
    plan: PlanRef,
    call: &CallSizes,
    topology: &Topology,
    timeline: bool,
    interrupt: &Interrupt,
) -> Result<PredictedRun, PredictError> {
    let base = plan.base();
    check_ranks(&base.collective, topology)?;
    let sizes = base.resolve_sizes(call);
    let bound = bound_on(base.target.engine, &base.collective, sizes, topology, interrupt)?;
    predict_with_bound(plan, call, bound, topology, timeline, interrupt)
}

/// Predicts a call whose [bound](bound_on) is known already.
pub fn predict_with_bound(
    plan: PlanRef,
    call: &CallSizes,
    bound: Bound,
    topology: &Topology,
    timeline: bool,
    interrupt: &Interrupt,
) -> Result<PredictedRun, PredictError> {
    if !topology.members().is_empty() {
        return predict_view(plan, call, bound, topology, timeline, interrupt);
    }
    predict_groups(plan, call, &all_ranks(topology), bound, topology, timeline, interrupt)
}

fn time_on_all(
    plan: PlanRef,
    call: &CallSizes,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<(f64, Sensitivity), PredictError> {
    check_ranks(&plan.base().collective, topology)?;
    time_of_view(plan, call, topology, interrupt)
}

fn simulate(
    plan: PlanRef,
    sizes: &CallSizes,
    groups: &[Vec<Rank>],
    topology: &Topology,
    timeline: bool,
    interrupt: &Interrupt,
) -> Result<SimulationResult, PredictError> {
    let items = [WorkItem { work: Work::Call { plan, sizes }, groups, after: Vec::new() }];
    validate(&items, topology)?;
    Ok(simulation::simulate(
        &items,
        topology,
        Detail { path: true, timeline, items: false },
        interrupt,
    )?)
}

fn describe(
    plan: &Plan,
    call: &CallSizes,
    result: SimulationResult,
    bound: Bound,
    topology: &Topology,
) -> PredictedRun {
    // Rounding may put a Plan that meets the bound slightly below it. A larger gap would be a bug,
    // and is not hidden.
    let is_rounding = (bound.time * (1.0 - 1e-9)..bound.time).contains(&result.time);
    let time = if is_rounding { bound.time } else { result.time };
    let bytes = Scope::bytes_of(&plan.collective, plan.resolve_sizes(call));
    let algorithm_bandwidth = if time > 0.0 { bytes as f64 / time } else { 0.0 };
    PredictedRun {
        time,
        bytes,
        algorithm_bandwidth,
        bus_bandwidth: algorithm_bandwidth * bus_factor(&plan.collective),
        rounds: result.items[0].rounds,
        bound,
        sensitivity: result.sensitivity(),
        links: result.link_uses(topology, time),
        critical_path: result.critical_path,
        timeline: result.timeline,
    }
}

/// The least count that the Plan serves at which a rank's larger buffer has `bytes` or more.
///
/// A recorded Plan serves one count, which is returned whatever `bytes` is.
pub fn count_for(plan: &Plan, bytes: u64, element_bytes: u64) -> u64 {
    let count = count_of_size(&plan.collective, bytes, element_bytes);
    match plan.counts {
        Counts::Any => count,
        Counts::Multiples => count.checked_next_multiple_of(plan.grain).unwrap_or(u64::MAX),
        Counts::Exactly { count, .. } => count,
    }
}

/// The least count at which a rank's larger buffer has `bytes` or more.
pub fn count_of_size(collective: &Collective, bytes: u64, element_bytes: u64) -> u64 {
    let blocks = Scope::bytes_of(collective, &CallSizes::uniform(collective, 1, 1));
    bytes.div_ceil(blocks.max(1)).div_ceil(element_bytes.max(1))
}

/// Bus bandwidth over algorithm bandwidth.
pub fn bus_factor(collective: &Collective) -> f64 {
    use CollectiveKind as K;
    let others = 1.0 - f64::from(collective.ranks()).recip();
    match collective.kind() {
        K::AllReduce => 2.0 * others,
        K::Broadcast | K::Reduce | K::SendRecv | K::Custom => 1.0,
        K::AllGather | K::ReduceScatter | K::All2All | K::Scatter | K::Gather => others,
        K::AllGatherV | K::ReduceScatterV | K::All2AllV => others,
    }
}
