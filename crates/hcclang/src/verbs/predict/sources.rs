//! The sources of a comparison, in the form in which they are timed.

use std::collections::HashSet;

use hcclang_backends::backend;
use hcclang_ir::{Action, Origin, Target};
use hcclang_topology::Cluster;

use crate::engine::has_engine;
use crate::error::Result;
use crate::load::{LoadedSource, ScopedPlan};
use crate::options::Options;
use crate::plan::PlanHandle;
use crate::shipped::{as_called, placement_remark};
use crate::source::AlgorithmSource;
use crate::verbs::list::list;

/// Each source once, and whether it may be left out if it does not apply. A collective's name
/// stands for the library's algorithms, which come first.
pub fn expand(sources: &[AlgorithmSource]) -> Result<Vec<(AlgorithmSource, bool)>> {
    let mut all = Vec::new();
    for source in sources {
        if let AlgorithmSource::Collective(name) = source {
            let library = list(Some(name))?.into_iter();
            all.splice(..0, library.map(|it| (AlgorithmSource::Library(it.name), true)));
        } else {
            all.push((source.clone(), false));
        }
    }
    let mut distinct = Vec::<(AlgorithmSource, bool)>::new();
    for (source, is_optional) in all {
        match distinct.iter_mut().find(|(known, _)| known.is_same_as(&source)) {
            Some((_, known)) => *known &= is_optional,
            None => distinct.push((source, is_optional)),
        }
    }
    Ok(distinct)
}

/// The target that all these Plans are for, if there is one and the cluster has its engine.
pub fn shared_target<'a>(
    saved: impl Iterator<Item = &'a LoadedSource>,
    cluster: &Cluster,
) -> Option<Target> {
    let mut targets = saved.flat_map(|loaded| &loaded.plans).map(|it| it.plan.running_target());
    let shared = targets.next().filter(|first| targets.all(|target| target.name == first.name))?;
    // A Plan of an older version has other limits under the same name.
    shared.name.parse().ok().filter(|_| has_engine(cluster, shared.engine))
}

/// A Program, compiled and proved for the options' target, as an operator would run it.
pub fn ship_program(loaded: LoadedSource, options: &Options) -> Result<LoadedSource> {
    let in_place = loaded.program.as_ref().is_some_and(|it| it.written().collective().in_place());
    let mut loaded = loaded.compile_legal(options)?;
    let plan = as_called(&loaded.plans[0].plan, &options.context)?;
    loaded.warnings.extend(placement_remark(plan.target, in_place));
    loaded.warnings.extend(detour_remark(&loaded, &plan));
    Ok(loaded.with_plans(vec![plan.into()]))
}

/// Says so if the compiler, to keep a symmetry, has put transfers on a higher layer than they need.
fn detour_remark(loaded: &LoadedSource, plan: &PlanHandle) -> Option<String> {
    let (symmetric, cluster) =
        (plan.symmetric()?, loaded.cluster().filter(|it| it.members().is_empty())?);
    let operations = loaded.program.as_ref()?.written().operations();
    let asked = HashSet::<u8>::from_iter(operations.iter().filter_map(|it| it.control.layer));
    let (rank, peer, layer) = symmetric.steps().find_map(|(rank, step)| {
        let Action::Transfer(transfer) = &step.action else { return None };
        let (peer, layer) =
            (transfer.peer(rank)?, transfer.layer.filter(|it| !asked.contains(it))?);
        (cluster.channel(rank, peer, None).ok()?.layer < layer).then_some((rank, peer, layer))
    })?;
    Some(format!(
        "{} joins ranks {rank} and {peer} on layer {layer}, as other pairs at that distance need it, and \
         the Plan keeps all ranks alike; on a smaller cluster each pair takes its own link, which can be \
         twice as fast",
        plan.name
    ))
}

/// Saved Plans, proved, as an operator would run them. A recording keeps its steps.
pub fn ship_saved(
    mut loaded: LoadedSource,
    cluster: &Cluster,
    options: &Options,
) -> Result<LoadedSource> {
    let (target, context) = (options.target, &options.context);
    let is_recording =
        loaded.bundle.is_none() && loaded.plans.iter().any(|it| it.plan.origin == Origin::Recorded);
    if is_recording || target.is_some_and(|target| backend(target.engine).is_none()) {
        loaded = loaded.retarget(options);
    }
    if is_recording {
        if !loaded.needs_barrier(context)? {
            loaded.require_no_fault(context)?;
        }
        return Ok(loaded);
    }
    loaded.require_legalizable(target, context)?;
    let (mut plans, mut remarks) = (Vec::new(), Vec::new());
    for ScopedPlan { plan: saved, scope } in loaded.entries() {
        let recompiled = loaded.legalize(saved, target.unwrap_or(saved.target), context)?;
        let plan = recompiled.as_ref().unwrap_or(saved);
        let (name, target) = (loaded.bundle_name().unwrap_or(&saved.name), plan.target);
        if !has_engine(cluster, target.engine) {
            remarks.push(format!(
                "{name} is for target {target}, which {} cannot run",
                cluster.name()
            ));
        }
        if recompiled.is_some() {
            remarks.push(format!(
                "{name} is compiled anew for target {target}, as `generate` would compile it, and is \
                 timed in that form"
            ));
        }
        remarks.extend(placement_remark(target, saved.collective.in_place()));
        plans.push(ScopedPlan { plan: as_called(plan, context)?, scope: scope.clone() });
    }
    loaded.warnings.extend(remarks);
    Ok(loaded.with_plans(plans))
}
