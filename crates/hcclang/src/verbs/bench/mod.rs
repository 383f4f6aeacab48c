//! `bench`.

mod ranks;
mod result;

use hcclang_ir::{CollectiveKind, Plan, Scope, Target, Verdict};
use hcclang_topology::Cluster;

use ranks::{BUFFERS, Job};
pub use ranks::{BenchRanks, process_timer};
use result::{Benchmark, Timing};

use super::check::PlanFormat;
use super::list::list;
use super::plugins::require_job_size;
use crate::call::call_at;
use crate::error::{Error, Result, refuse, usage};
use crate::load::{LoadedSource, ScopedPlan, load_uncompiled};
use crate::options::Options;
use crate::report::OverallVerdict;
use crate::source::AlgorithmSource;
use crate::text::{GIGA, MICRO, distinct, listed, quoted};

/// What `bench` takes beside the options.
pub struct BenchRequest {
    /// Who runs the Plan.
    pub ranks: BenchRanks,
    /// Picks one of a Bundle's.
    pub collective: Option<String>,
    /// `plain` or `window`.
    pub buffers: String,
}

/// Runs a source on real processes, verifies the result, and times it. A collective's name stands for
/// the communicator's default.
pub fn bench(
    source: &AlgorithmSource,
    request: &BenchRequest,
    options: &Options,
) -> Result<Benchmark> {
    let (sizes, context) = (options.sorted_sizes(), &options.context);
    if sizes.is_empty() == options.counts.is_none() {
        refuse!("give --size, such as 8,64K,16M; a V variant may take --counts instead");
    }
    // Any algorithm of the library tells the default's collective.
    let default = match source {
        AlgorithmSource::Collective(name) => Some(list(Some(name))?.swap_remove(0)),
        _ => None,
    };
    if let (Some(default), Some(_)) = (&default, options.target) {
        refuse!("the default {} picks its own target; name an algorithm", default.collective);
    }
    let stand_in = default.as_ref().map(|default| AlgorithmSource::Library(default.name.clone()));
    let loaded = load(stand_in.as_ref().unwrap_or(source), request, options)?;
    let loaded = one_collective(loaded, request.collective.as_deref())?;
    loaded.require_accumulation(options.accumulate)?;
    loaded.require_type(options.dtype)?;
    loaded.require_no_fault(context)?;
    let (report, plan) = (loaded.prove(context)?, &loaded.plans[0].plan);

    let mut calls = Vec::new();
    for size in sizes.iter().copied().map(Some).chain(sizes.is_empty().then_some(None)) {
        let call = |plan: &Plan| call_at(plan, size, options);
        calls.push(call(&loaded.serving(&call, context)?.plans[0].plan)?);
    }
    calls.dedup();
    let bytes_of = |call| Scope::bytes_of(&plan.collective, call);
    let job = Job {
        text: match loaded.bundle {
            Some(_) => hcclang_formats::bundle_to_json(&loaded.to_bundle(), context.interrupt())?,
            None => PlanFormat::Json.text_of(plan, context)?,
        },
        ranks: plan.collective.ranks(),
        calls: &calls,
        largest: calls.iter().map(bytes_of).max().unwrap_or(0),
        buffers: &request.buffers,
        is_default: default.is_some(),
    };
    let measured = request.ranks.measure(job, "", options)?;
    let results = Vec::from_iter(calls.iter().zip(measured).map(|(call, it)| {
        let algbw_gbps = bytes_of(call) as f64 / it.seconds / GIGA;
        Timing {
            bytes: bytes_of(call),
            count: call.lengths.iter().copied().max().unwrap_or(0),
            time_us: it.seconds * MICRO,
            algbw_gbps,
            busbw_gbps: algbw_gbps * hcclang_simulate::bus_factor(&plan.collective),
            wrong: it.wrong,
            algorithm: it.algorithm,
        }
    }));
    let (rank, hosts) = match &request.ranks {
        BenchRanks::Started(_) => (None, 1),
        BenchRanks::Joined { rank, hosts, .. } => (Some(*rank), distinct(hosts).len()),
    };
    let is_wrong = results.iter().any(|it| it.wrong > 0);
    Ok(Benchmark {
        verdict: if is_wrong {
            OverallVerdict::Fault(Verdict::WrongResult)
        } else {
            report.verdict
        },
        unproved: report.unproved,
        name: default.map_or(report.name, |default| default.collective.to_owned()),
        collective: report.collective,
        ranks: report.ranks,
        hosts,
        rank,
        dtype: options.dtype.name(),
        op: options.op.name(),
        accumulate: options.accumulate.name(),
        buffers: request.buffers.clone(),
        in_place: report.in_place && !plan.collective.kind().is_varied(),
        results,
        warnings: report.warnings,
    })
}

/// The source, compiled for the buffers and for the job's hosts.
fn load(
    source: &AlgorithmSource,
    request: &BenchRequest,
    options: &Options,
) -> Result<LoadedSource> {
    let Some(&(_, mut target)) = BUFFERS.iter().find(|(name, _)| *name == request.buffers) else {
        refuse!("unknown buffers {}; use plain or window", quoted(&request.buffers))
    };
    options.ranks.filter(|&ranks| ranks > 0).map(require_job_size).transpose()?;
    let mut wanted = options.without_call();
    if let BenchRanks::Joined { hosts, .. } = &request.ranks {
        wanted.ranks = Some(hosts.len() as u32);
        // The hosts shape what is built, and rule out no saved Plan.
        if wanted.topology.is_empty() && source.is_parametric() {
            wanted.topology.push(Cluster::of_hosts(hosts)?);
        }
        // Messages between hosts go from and to any buffer, and need no copy in scratch.
        if distinct(hosts).len() == hosts.len() {
            target = Target::CPU_WINDOW;
        }
    }
    wanted.target = options.target.or(Some(target));
    let loaded = match load_uncompiled(source, &wanted) {
        // A source that leaves the number of ranks open gets two.
        Err(Error::Usage(_) | Error::Callback(_))
            if wanted.ranks.is_none() && wanted.topology.is_empty() =>
        {
            load_uncompiled(source, &Options { ranks: Some(2), ..wanted.clone() })
        }
        loaded => loaded,
    };
    loaded?.retarget(options).compile(&wanted)
}

/// Of a Bundle, the entries for one collective and number of ranks, and for its first root.
fn one_collective(mut loaded: LoadedSource, name: Option<&str>) -> Result<LoadedSource> {
    if let Some(name) = name {
        let unknown = |_| usage(format!("unknown collective {}", quoted(name)));
        let kind: CollectiveKind = name.parse().map_err(unknown)?;
        loaded = loaded.for_collective(kind)?;
        if let Some(other) = loaded.plans.first().filter(|it| it.plan.collective.kind() != kind) {
            refuse!("the source is {}, and no {kind}", other.plan.collective);
        }
    }
    let Some(bundle) = &loaded.bundle else { return Ok(loaded) };
    let held = |what: fn(&ScopedPlan) -> String| distinct(loaded.plans.iter().map(what));
    let names = held(|it| it.plan.collective.name().to_owned());
    for (option, held) in
        [("--collective", names), ("--ranks", held(|it| it.plan.collective.ranks().to_string()))]
    {
        if held.len() > 1 {
            let file = loaded.path().map_or(bundle.clone(), |path| path.display().to_string());
            refuse!("{file}: pick with {option} one of {}", listed(held));
        }
    }
    let root = loaded.plans[0].plan.collective.root();
    loaded.plans.retain(|it| it.plan.collective.root() == root);
    Ok(loaded)
}
