//! What `tune` demands and says of batch invariance.

use hcclang_check::MAX_TREE_RANKS;
use hcclang_ir::{CollectiveKind, Operator, show_size};
use hcclang_topology::Cluster;

use super::result::{TunedSize, Tuning};
use super::sources::SweepInputs;
use crate::error::{Result, refuse};
use crate::invariance::Invariance;
use crate::load::ScopedPlan;
use crate::options::Options;
use crate::shipped::{ShippedTimer, is_reshaped};

/// Refuses, before the sweep, what cannot be made batch-invariant.
pub fn require_supported(
    kind: CollectiveKind,
    clusters: &[Cluster],
    options: &Options,
) -> Result<()> {
    if options.batch_invariant && options.rules.is_some() {
        refuse!("--rules leaves every size to HCCL, so it cannot be --batch-invariant");
    }
    let is_proved = options.batch_invariant && kind.reduces();
    match clusters.iter().find(|cluster| is_proved && cluster.ranks() > MAX_TREE_RANKS) {
        Some(large) => refuse!(
            "{} has {} ranks; the limit for --batch-invariant is {MAX_TREE_RANKS}",
            large.name(),
            large.ranks()
        ),
        None => Ok(()),
    }
}

/// Proves the winners batch-invariant, in the form in which they are shipped, or says why they are not.
pub fn judge(
    winners: &[ScopedPlan],
    cases: &[SweepInputs],
    tuning: &mut Tuning,
    remarks: &mut Vec<String>,
    options: &Options,
) -> Result<()> {
    let mut plans = winners.to_vec();
    for (ScopedPlan { plan, .. }, entry) in plans.iter_mut().zip(&tuning.entries) {
        let cluster =
            cases.iter().map(|it| &it.cluster).find(|it| it.name() == entry.case.topology);
        if let Some(cluster) = cluster.filter(|_| options.batch_invariant)
            && is_reshaped(plan.target, plan.collective.in_place())
        {
            *plan = ShippedTimer { cluster, target: plan.target, options }.ship(plan)?;
        }
    }
    let invariance = Invariance::of(&plans, &options.context)?;
    tuning.batch_invariant = invariance.holds();
    let rounds = options.dtype.is_float() && matches!(options.op, Operator::Sum | Operator::Prod);
    match &invariance {
        Invariance::Broken(cause) if options.batch_invariant => {
            refuse!(
                "in place, the operator would not be batch-invariant: {cause}; leave out --in-place"
            )
        }
        Invariance::Broken(cause) if rounds => remarks.push(format!(
            "not batch-invariant: {cause}, so a token's floating-point result can change with the \
             batch; --batch-invariant prevents that"
        )),
        Invariance::NotJudged if options.batch_invariant => {
            tuning.invariance_lines.push("batch-invariant, as nothing is reduced".to_owned());
        }
        _ => tuning.invariance_lines.extend(invariance.proof_line()),
    }
    let cost = |it: &TunedSize| Some((it.time_us / it.unrestricted_us?, it.size));
    let costs = tuning.results.iter().filter_map(cost).filter(|cost| cost.0 >= 1.005);
    tuning.invariance_lines.extend(costs.max_by(|a, b| a.0.total_cmp(&b.0)).map(
        |(ratio, size)| {
            format!(
                "  It costs most at {}: {ratio:.2} times the fastest candidate.",
                show_size(size)
            )
        },
    ));
    Ok(())
}
