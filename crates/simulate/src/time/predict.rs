//! Predicts one call, and converts between sizes and counts.

use hcclang_ir::{Binding, CallSizes, Collective, CollectiveKind, Counts, Interrupt, Plan, Scope};
use hcclang_topology::{Sensitivity, Topology};

use super::bound::bound_on;
use super::cores::CoreModel;
use super::error::{PredictError, check_ranks};
use super::prediction::{LinkUse, PredictedRun};
use super::run::{Entries, SimulationResult};
use super::{launch, run};
use crate::engine::runs_on_cores;

/// The most rounds in one prediction.
const MAX_ROUNDS: u64 = 1 << 16;

/// The most steps in all rounds together, without and with a timeline.
const MAX_STEPS: [u64; 2] = [1 << 29, 1 << 26];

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
    let (collective, call) = (&plan.collective, plan.resolve_sizes(call));
    let (result, rounds) = simulate(plan, call, topology, timeline, interrupt)?;
    let bound = bound_on(plan.target.engine, collective, call, topology, interrupt)?;
    // Rounding may put a Plan that meets the bound slightly below it. A larger gap would be a bug,
    // and is not hidden.
    let is_rounding = (bound.time * (1.0 - 1e-9)..bound.time).contains(&result.time);
    let time = if is_rounding { bound.time } else { result.time };
    let per_second = |amount: f64| if time > 0.0 { amount / time } else { 0.0 };
    let links = (0..).zip(topology.links()).map(|(id, link)| {
        let pool = topology.pool(id) as usize;
        let seconds = result.pool_bytes[pool] / topology.capacities()[pool];
        // A sprayed share of the bytes need not be whole, and is rounded up.
        LinkUse {
            bytes: (seconds * link.bandwidth - 1e-3).ceil() as u64,
            busy: per_second(seconds).min(1.0),
        }
    });
    let bytes = Scope::bytes_of(collective, call);
    Ok(PredictedRun {
        time,
        bytes,
        algorithm_bandwidth: per_second(bytes as f64),
        bus_bandwidth: per_second(bytes as f64) * bus_factor(collective),
        rounds,
        bound,
        sensitivity: sensitivity(&result),
        critical_path: result.critical_path,
        links: links.collect(),
        timeline: result.timeline,
    })
}

/// The seconds that [`predict`] gives, and how they depend on the figures. No bound is computed.
pub fn time_of(
    plan: &Plan,
    call: &CallSizes,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<(f64, Sensitivity), PredictError> {
    let (result, _) = simulate(plan, plan.resolve_sizes(call), topology, false, interrupt)?;
    Ok((result.time, sensitivity(&result)))
}

/// Also returns the number of rounds.
fn simulate(
    plan: &Plan,
    call: &CallSizes,
    topology: &Topology,
    timeline: bool,
    interrupt: &Interrupt,
) -> Result<(SimulationResult, u64), PredictError> {
    check_ranks(&plan.collective, topology)?;
    let binding =
        Binding::new(plan, call).map_err(|cause| PredictError::Refused(cause.to_string()))?;
    let rounds = binding.rounds().size_hint().0 as u64;
    let cores = match runs_on_cores(plan.target.engine) {
        true => Some(CoreModel::new(&plan.collective, call, topology).ok_or_else(|| {
            PredictError::Refused(format!("{} has no vector cores", topology.name()))
        })?),
        false => None,
    };
    let steps: usize = plan.ranks.iter().flat_map(|part| &part.queues).map(Vec::len).sum();
    let most = MAX_STEPS[usize::from(timeline)];
    if rounds > MAX_ROUNDS || rounds * steps as u64 > most {
        let what = if timeline { "a timeline" } else { "a prediction" };
        return Err(PredictError::Refused(format!(
            "this call takes {rounds} rounds of {steps} steps; the limits for {what} are {MAX_ROUNDS} rounds and {most} steps in all"
        )));
    }
    let run = |entries| run::run(&binding, topology, cores, entries, timeline, interrupt);
    let (mut result, launches) = (run(Entries::AsGiven)?, rounds / binding.lanes());
    if cores.is_none() {
        launch::prepend(&mut result, plan, topology);
    } else if launches > 1 {
        // No rank ends a launch before all have begun it, so each takes about as long as the first.
        let next =
            if topology.last_entry_time() > 0.0 { run(Entries::Together)? } else { result.clone() };
        launch::append(&mut result, &next, launches - 1);
    }
    Ok((result, launches))
}

fn sensitivity(result: &SimulationResult) -> Sensitivity {
    result.seconds.scaled(if result.time > 0.0 { result.time.recip() } else { 0.0 })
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
