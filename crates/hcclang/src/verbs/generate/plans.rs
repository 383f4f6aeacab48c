//! The Plans that go into an operator, and what the user should know about them.

use std::collections::HashSet;

use hcclang_backends::{BACKENDS, Backend, backend, relies_on_server_order};
use hcclang_ir::{CollectiveKind, Engine, Scope, Target, parallel_map};
use hcclang_topology::Cluster;

use super::result::ShippedTime;
use crate::engine::require_engine;
use crate::error::{Result, refuse, usage};
use crate::load::{LoadedSource, ScopedPlan, load_roots};
use crate::options::Options;
use crate::plan::PlanHandle;
use crate::scope::{place, spec_of};
use crate::shipped::{ShippedTimer, as_called};
use crate::source::AlgorithmSource;
use crate::text::MICRO;

/// The sizes at which a Plan that was compiled anew is timed unasked.
const USUAL_SIZES: [u64; 3] = [64 << 10, 8 << 20, 512 << 20];

/// A proved Plan that an operator can run.
pub struct LegalPlan {
    pub plan: PlanHandle,
    pub scope: Scope,
    /// The cluster that was given, or else the one that its scope names, if that can be found.
    pub cluster: Option<Cluster>,
    /// Whether it is a saved Plan that was compiled anew.
    pub is_recompiled: bool,
}

/// The back end that all saved Plans are for, but for those that can stay on the AIV beside it. If
/// there is none, the first.
pub fn default_backend(loaded: &LoadedSource) -> &'static dyn Backend {
    let mut engines =
        HashSet::<Engine>::from_iter(loaded.plans.iter().map(|it| it.plan.target.engine));
    if engines.len() > 1 {
        engines.remove(&Engine::Aiv);
    }
    let shared = engines.iter().next().filter(|_| engines.len() == 1);
    shared.copied().and_then(backend).unwrap_or(BACKENDS[0])
}

/// The Plans of a Program for each root, or saved Plans, compiled anew where they must be. With
/// `keeps_aiv`, those for the AIV stay on it.
pub fn legal_plans(
    source: &AlgorithmSource,
    loaded: &LoadedSource,
    backend: &dyn Backend,
    keeps_aiv: bool,
    options: &Options,
) -> Result<Vec<LegalPlan>> {
    let plans = if loaded.program.is_some() {
        let roots = load_roots(source, loaded.clone(), options, LoadedSource::compile_legal)?;
        let legal = |ScopedPlan { plan, scope }| LegalPlan {
            plan,
            scope,
            cluster: loaded.cluster.clone(),
            is_recompiled: false,
        };
        roots.into_iter().flat_map(|root| root.plans).map(legal).collect()
    } else {
        legalize_saved(loaded, backend, keeps_aiv, options)?
    };
    if let Some(cluster) = &loaded.cluster {
        let mut own = plans.iter().filter(|it| it.plan.target == backend.target());
        own.try_for_each(|it| backend.check_channels(&it.plan, cluster)).map_err(usage)?;
    }
    Ok(plans)
}

fn legalize_saved(
    loaded: &LoadedSource,
    backend: &dyn Backend,
    keeps_aiv: bool,
    options: &Options,
) -> Result<Vec<LegalPlan>> {
    let (target, context) = (backend.target(), &options.context);
    loaded.require_legalizable(Some(target), context)?;
    let target_of = |plan: &PlanHandle| match plan.target.engine {
        Engine::Aiv if keeps_aiv => Target::AIV,
        _ => target,
    };
    let mut entries = Vec::<(&ScopedPlan, Option<Cluster>)>::new();
    for entry in loaded.entries() {
        let key = |it: &ScopedPlan| {
            (it.scope.cluster.clone(), it.scope.down.clone(), it.plan.collective.ranks())
        };
        let cluster = match entries.iter().find(|(other, _)| key(other) == key(entry)) {
            Some((_, known)) => known.clone(),
            None => loaded.cluster.clone().or_else(|| {
                let named = spec_of(&entry.scope, loaded.path())?.load().ok();
                named.filter(|cluster| cluster.ranks() == entry.plan.collective.ranks())
            }),
        };
        require_engine(cluster.as_ref(), Some(target_of(&entry.plan)))?;
        entries.push((entry, cluster));
    }
    let _task = context.task(format_args!("compiling for target {target}"));
    let legal = parallel_map(&entries, |(ScopedPlan { plan, scope }, cluster)| {
        let recompiled = loaded.on_cluster(cluster.as_ref()).legalize(
            plan,
            target_of(plan),
            &context.silent(),
        )?;
        let is_recompiled = recompiled.is_some();
        let plan = recompiled.unwrap_or_else(|| plan.clone());
        Ok(LegalPlan { plan, scope: scope.clone(), cluster: cluster.clone(), is_recompiled })
    });
    legal.into_iter().collect()
}

/// Times at the sizes that were asked for, or else at some sizes of each Plan that was compiled anew.
pub fn predict(plans: &[LegalPlan], options: &Options) -> Result<Vec<ShippedTime>> {
    use CollectiveKind::{AllReduce, Reduce, ReduceScatter, ReduceScatterV};
    let (asked, mut seen, mut times) = (options.sorted_sizes(), HashSet::new(), Vec::new());
    for LegalPlan { plan, scope, cluster, is_recompiled } in plans {
        let Some(cluster) = cluster.as_ref().filter(|_| *is_recompiled || !asked.is_empty()) else {
            continue;
        };
        // One root stands for all.
        if !seen.insert((&plan.name, plan.collective.name(), scope.to_string())) {
            continue;
        }
        let reduces =
            matches!(plan.collective.kind(), AllReduce | Reduce | ReduceScatter | ReduceScatterV);
        if reduces && options.dtype.bytes() == 8 {
            refuse!("an operator leaves reductions of {} to HCCL, and has no time", options.dtype);
        }
        let mut sizes = if asked.is_empty() { USUAL_SIZES.to_vec() } else { asked.clone() };
        sizes.retain(|size| scope.bytes.contains(size));
        if sizes.is_empty() && asked.is_empty() {
            sizes
                .extend((10..=40).map(|power| 1 << power).rfind(|size| scope.bytes.contains(size)));
        }
        let called = as_called(plan, &options.context)?.in_rounds(scope);
        for size in sizes {
            let time_us =
                ShippedTimer { cluster, target: plan.target, options }.time(&called, size)? * MICRO;
            times.push(ShippedTime {
                name: plan.name.clone(),
                target: plan.target.name,
                topology: place(cluster),
                size,
                time_us,
            });
        }
    }
    Ok(times)
}

/// Remarks on clusters that could not be found, or that an operator could take for others.
pub fn cluster_remarks(plans: &[LegalPlan]) -> impl Iterator<Item = String> {
    let lost = plans.iter().filter(|it| it.is_recompiled && it.cluster.is_none());
    let lost = lost.filter_map(|it| it.scope.cluster.as_ref()).map(|cluster| {
        format!(
            "{} was not found, so its Plans were compiled for any cluster without RoCE; give it with \
             --topology",
            cluster.name
        )
    });
    let ambiguous = plans.iter().filter_map(|LegalPlan { plan, cluster, .. }| {
        let name = cluster.as_ref().filter(|it| relies_on_server_order(plan.listed(), it))?.name();
        Some(format!(
            "an operator cannot tell {name} from the same servers in another order, and fails there"
        ))
    });
    lost.chain(ambiguous)
}
