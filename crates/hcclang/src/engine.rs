//! Which engines a cluster has, and which one a time is predicted for.

use std::collections::BTreeSet;

use hcclang_ir::{Accumulation, Engine, Target};
use hcclang_topology::{Chip, Cluster, Topology};

use crate::context::Context;
use crate::error::{Result, refuse};
use crate::scope::place;

/// What stands for the target of a recorded operator, whose steps no compiler of ours chose.
pub const RECORDING: &str = "recording";

/// Why the cluster cannot run an engine, if it cannot.
fn lack_of_engine(topology: &Topology, engine: Engine) -> Option<String> {
    let (chip, name) = (topology.chip(), topology.name());
    let lacks = |what| format!("{name} has no {what}");
    match engine {
        Engine::Generic | Engine::Cpu => None,
        Engine::Aicpu => chip.aicpu_protocols().is_empty().then(|| lacks("AICPU channels")),
        // A chip that no file names is taken for a 950, as the emulated toolkit takes it.
        Engine::Ccu => (!chip.is_950()).then(|| lacks("CCU, which only the 950 has")),
        Engine::Aiv if chip.aiv_protocols().is_empty() => Some(lacks("vector cores")),
        Engine::Aiv => beyond_aiv_reach(topology),
    }
}

/// Names two ranks that a path joins, but no chain of the vector cores' channels.
fn beyond_aiv_reach(topology: &Topology) -> Option<String> {
    let tree = topology.reach(|near, far| topology.aiv_channel(near, far, None).is_ok());
    let reached = BTreeSet::from_iter(tree.into_iter().map(|pair| pair.1).chain([0]));
    let others = (0..topology.ranks()).filter(|rank| !reached.contains(rank));
    let mut pairs = others.flat_map(|far| reached.iter().map(move |&near| (near, far)));
    let (near, far) = pairs.find(|&(near, far)| topology.route(near, far, None).is_ok())?;
    let reach = match topology.chip() {
        Chip::A2 => "one mesh of an A2 server",
        Chip::A3 => "one super pod of an A3",
        Chip::Ascend910 | Chip::Ascend950 | Chip::Other => "the peers that have a UB_MEM link",
    };
    let cause = topology.aiv_channel(near, far, None).err()?;
    Some(format!("target aiv reaches only {reach}: {cause}"))
}

pub fn has_engine(topology: &Topology, engine: Engine) -> bool {
    lack_of_engine(topology, engine).is_none()
}

/// Refuses a target that the cluster's chips do not have, or that does not reach all of its ranks.
pub fn require_engine(cluster: Option<&Cluster>, target: Option<Target>) -> Result<()> {
    let Some((cluster, target)) = cluster.zip(target) else { return Ok(()) };
    let Some(lack) = lack_of_engine(cluster, target.engine) else { return Ok(()) };
    let has_aicpu = has_engine(cluster, Engine::Aicpu);
    let other = if has_aicpu { "aicpu" } else { "generic, which has no operator" };
    refuse!("{lack}; use target {other}")
}

/// Refuses an accumulation that the target's engine cannot do.
pub fn require_accumulation(target: Target, accumulation: Accumulation) -> Result<()> {
    let can_widen = match target.engine {
        Engine::Generic | Engine::Aiv | Engine::Cpu => true,
        Engine::Aicpu | Engine::Ccu => false,
    };
    if accumulation != Accumulation::Native && !can_widen {
        refuse!(
            "--accumulate {accumulation} is not for target {target}, which keeps partial results in \
             the elements' own type; use target aiv or cpu"
        );
    }
    Ok(())
}

/// Whether a saved Plan that does not suit a cluster is compiled anew for it, instead of refused.
pub fn adapts_to_cluster(engine: Engine) -> bool {
    match engine {
        Engine::Aicpu => true,
        Engine::Generic | Engine::Aiv | Engine::Ccu | Engine::Cpu => false,
    }
}

/// Whether its compiler can keep a Program's symmetry. The others' choices depend on each rank's number.
pub fn keeps_symmetry(engine: Engine) -> bool {
    match engine {
        Engine::Generic | Engine::Aicpu | Engine::Cpu => true,
        Engine::Aiv | Engine::Ccu => false,
    }
}

/// Whether Plans for it run on this host's processes, and so can be measured.
pub fn is_measurable(engine: Engine) -> bool {
    match engine {
        Engine::Cpu => true,
        Engine::Generic | Engine::Aiv | Engine::Aicpu | Engine::Ccu => false,
    }
}

/// A target's name as it stands beside a time.
pub fn described(target: &str) -> &str {
    match target {
        RECORDING => "a recording",
        _ if target == Target::GENERIC.name => "generic (an ideal engine)",
        _ => target,
    }
}

/// The given target, or else the one to predict times for on all the clusters. `remarks` gets the
/// reasons why that is not the AICPU.
pub fn choose_target(
    given: Option<Target>,
    clusters: &[Cluster],
    remarks: &mut Vec<String>,
    context: &Context,
) -> Result<Target> {
    let (ascends, others): (Vec<_>, Vec<_>) =
        clusters.iter().partition(|it| it.chip() != Chip::Other);
    if given.is_some() || ascends.is_empty() {
        return Ok(given.unwrap_or(Target::GENERIC));
    }
    let mut causes = Vec::new();
    for cluster in ascends.into_iter().filter(|cluster| !cluster.is_joined_by_channels()) {
        causes.push(format!(
            "aicpu cannot serve {}: {}",
            place(cluster),
            obstacle(cluster, context)?
        ));
    }
    causes.extend(others.iter().map(|cluster| format!("{} is no Ascend cluster", cluster.name())));
    remarks.extend(causes.iter().map(|cause| format!("the default target is generic, as {cause}")));
    Ok(if causes.is_empty() { Target::AICPU } else { Target::GENERIC })
}

/// Why AICPU channels do not join all ranks.
fn obstacle(topology: &Topology, context: &Context) -> Result<String> {
    if !has_engine(topology, Engine::Aicpu) {
        return Ok("its chips have no AICPU channels".to_owned());
    }
    for a in 0..topology.ranks() {
        context.interrupt().poll()?;
        let mut reached =
            (0..topology.ranks()).filter(|&b| a != b && topology.route(a, b, None).is_ok());
        if let Some(cause) = reached.find_map(|b| topology.channel(a, b, None).err()) {
            return Ok(cause.to_string());
        }
    }
    Ok("its links do not connect all of its ranks".to_owned())
}
