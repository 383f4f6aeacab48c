//! Checks the options of `emulate`, completes them from the project, and starts the work.

use std::path::Path;
use std::time::Duration;

use hcclang_files::normalized;
use hcclang_ir::{Accumulation, CollectiveKind};
use hcclang_recording::{Case, Hints};
use hcclang_runner::{Build, Tools};
use hcclang_topology::{Cluster, ClusterSource};

use super::cases::cases;
use super::findings::Findings;
use super::judge::Judge;
use super::operator::OperatorEmulator;
use super::program::emulate_program;
use super::result::Emulation;
use super::sdk::installation;
use super::sweep::SweepAxes;
use super::table::emulate_table;
use crate::context::Context;
use crate::error::{Result, refuse};
use crate::manifest::ProjectCall;
use crate::options::{CollectiveOption, Options};
use crate::report::OverallVerdict;
use crate::text::distinct;
use crate::verbs::check::PlanFile;

const DEFAULT_RANKS: u32 = 8;
const RANKS_PER_SERVER: u32 = 8;
/// Each is a process, with the threads of a device.
const MAX_RANKS: u32 = 256;
const MAX_CALLS: u32 = 1000;

/// Runs an operator without an NPU, proves it and predicts its time.
///
/// Builds `project` and calls its operator on every rank or, given [`Options::command`], runs that
/// program instead. A fault is a verdict in the result, and a failed build is an error. It needs
/// [`Options::toolkit_library`].
///
/// Without a size or a count, it tries awkward counts, large sizes, and each type, operator and root
/// that is not fixed. The times are then those of 1 MiB.
///
/// Several collectives, clusters or engines give a table, with a run for each combination and size.
/// So does a `project` that holds HCCL's built libraries, unless one collective and size is given.
///
/// It returns only when all processes that it started have ended. To leave none behind on a signal,
/// call [`Context::stop`](crate::Context::stop) and wait for that.
pub fn emulate(project: Option<&Path>, options: &Options) -> Result<Emulation> {
    require_valid(project, options)?;
    let (project, context) = (project.map(normalized), &options.context);
    let project = project.as_deref();
    // Bad options are refused before the build, if they can be.
    let single =
        (!has_lists(options)).then(|| Request::new(project, options.clone())).transpose()?;

    let name = project.map_or("the toolkit".into(), Path::to_string_lossy);
    let task = context.task(format_args!("building {name}"));
    let tools = &Tools::get(&installation(options), context.interrupt())?;
    let build = project.map(|path| Build::get(path, tools, context.interrupt())).transpose()?;
    drop(task);

    let is_open = options.collective.is_empty() || options.sorted_sizes().len() > 1;
    match (single, project.zip(build.as_ref())) {
        (Some(single), Some((_, build)))
            if !(build.is_hccl && is_open && single.hints.is_none()) =>
        {
            single.run(tools, Some(build), context)
        }
        (_, Some((project, build))) => emulate_table(project, tools, build, options),
        (single, None) => single.expect("a program has no lists").run(tools, None, context),
    }
}

/// What to run on one cluster, with one engine.
#[derive(Clone)]
pub struct Request<'a> {
    project: Option<&'a Path>,
    pub options: Options,
    pub cluster: Cluster,
    axes: Option<SweepAxes>,
    /// The collectives that the project was generated for.
    made_for: Vec<CollectiveKind>,
    remark: Option<String>,
    /// For a program.
    hints: Option<Hints>,
    /// For an operator whose collective is given.
    pub cases: Option<Vec<Case>>,
}

impl<'a> Request<'a> {
    pub fn new(project: Option<&'a Path>, mut options: Options) -> Result<Self> {
        let axes = sweep_axes(&options);
        let (cluster, made_for, remark) = apply_manifest(project, &mut options)?;
        let is_program = !options.command.is_empty();
        let hints = is_program.then(|| program_hints(&options)).transpose()?;
        let named = options.collective.first().filter(|_| !is_program);
        let cases = named.map(|named| cases(named, &cluster, &options)).transpose()?;
        Ok(Self { project, options, cluster, axes, made_for, remark, hints, cases })
    }

    pub fn run(
        &self,
        tools: &Tools,
        build: Option<&Build>,
        context: &Context,
    ) -> Result<Emulation> {
        let Self { cluster, hints, .. } = self;
        let options = &Options { context: context.clone(), ..self.options.clone() };
        let project = self.project.unwrap_or(Path::new(""));
        let judge = &Judge::new(tools, build, cluster, project, options)?;
        let (None, Some(build)) = (hints, build) else {
            return emulate_program(&hints.clone().unwrap_or_default(), judge, options);
        };
        let chosen = match &self.cases {
            Some(chosen) => chosen.clone(),
            None => {
                let kind = build.exports.only_collective(&self.made_for)?;
                cases(&CollectiveOption::Kind(kind), cluster, options)?
            }
        };
        let kind = chosen[0].layout.collective().kind();
        let entry = &build.exports.entry_point(kind, options.symbol.as_deref())?;
        let mut findings = Findings::default();
        findings.remarks.extend(self.remark.clone());
        for other in cluster.each_shape().skip(1) {
            let topology = vec![other.clone()];
            let options =
                Options { topology, output: None, html: None, trace: None, ..options.clone() };
            let found = Self { options, cluster: other, ..self.clone() }.run(
                tools,
                Some(build),
                context,
            )?;
            if found.verdict != OverallVerdict::Ok {
                return Ok(found);
            }
            findings.remarks.push(format!("the operator is also right on {}", found.topology));
        }
        OperatorEmulator { judge, entry, options, findings }.run(&chosen, self.axes)
    }
}

fn has_lists(options: &Options) -> bool {
    [options.collective.len(), options.topology.len(), options.engine.len()]
        .iter()
        .any(|&it| it > 1)
}

fn require_valid(project: Option<&Path>, options: &Options) -> Result<()> {
    if project.is_none() && options.command.is_empty() {
        refuse!("give a project's folder, or `--` and a command");
    }
    if has_lists(options) && !options.command.is_empty() {
        refuse!("a program has one collective, topology and engine; give only one of each");
    }
    match options.timeout {
        Duration::ZERO => refuse!("the timeout is a number of seconds above 0, not 0.0"),
        Duration::MAX => refuse!("the timeout is a number of seconds above 0, not inf"),
        _ => {}
    }
    if let Some(calls) = options.calls.filter(|calls| !(1..=MAX_CALLS).contains(calls)) {
        refuse!("calls must be from 1 to {MAX_CALLS}, not {calls}");
    }
    if ways_of_sizing(options) > 1 {
        refuse!("give only one of --size, --count and --counts");
    }
    let is_saved = PlanFile::of(options)?.is_some();
    if options.sorted_sizes().len() > 1 && (is_saved || !options.command.is_empty()) {
        refuse!("{} has one size; give only one", if is_saved { "a Plan" } else { "a program" });
    }
    Ok(())
}

fn ways_of_sizing(options: &Options) -> usize {
    let given = [!options.sizes.is_empty(), options.count.is_some(), options.counts.is_some()];
    given.into_iter().filter(|&is_given| is_given).count()
}

/// `None` if a size is given, as only those calls are then made.
fn sweep_axes(options: &Options) -> Option<SweepAxes> {
    let is_built_in = matches!(options.collective.first(), None | Some(CollectiveOption::Kind(_)));
    (ways_of_sizing(options) == 0).then_some(SweepAxes {
        dtype: !options.fixed_dtype,
        op: !options.fixed_op,
        root: is_built_in && options.root.is_none(),
        in_place: is_built_in && options.in_place != Some(true),
    })
}

/// Takes the cluster and the root from the first suitable call that a project was generated for,
/// unless they are given. Returns the cluster, the collectives of all suitable calls, and a remark
/// on their other clusters.
fn apply_manifest(
    project: Option<&Path>,
    options: &mut Options,
) -> Result<(Cluster, Vec<CollectiveKind>, Option<String>)> {
    let is_value = matches!(options.collective.first(), Some(CollectiveOption::Value(_)));
    if let (Some(CollectiveOption::Value(value)), []) =
        (options.collective.first(), &options.topology[..])
    {
        options.ranks.get_or_insert(value.ranks());
    }
    let kind = options.collective.first().and_then(CollectiveOption::kind);
    let mut calls = project.map(ProjectCall::all_of).transpose()?.unwrap_or_default();
    calls.retain(|call| {
        options.ranks.is_none_or(|it| it == call.entry.ranks)
            && kind.is_none_or(|it| it == call.kind)
    });
    let mut remark = None;
    if let Some((first, project)) = calls.first().zip(project) {
        if options.topology.is_empty() {
            options.topology.extend(first.cluster(project)?);
            options.ranks = Some(first.entry.ranks);
            let others = distinct(calls.iter().map(ProjectCall::place))[1..].join("; ");
            remark = (!others.is_empty())
                .then(|| format!("also made for {others}: pick with --topology"));
        }
        if options.command.is_empty() && !is_value {
            options.root = options.root.or(first.entry.root);
        }
    }
    Ok((cluster(options)?, calls.iter().map(|call| call.kind).collect(), remark))
}

pub fn require_few_ranks(cluster: &Cluster) -> Result<()> {
    if cluster.ranks() > MAX_RANKS {
        refuse!("{} has {} ranks; emulate runs {MAX_RANKS}", cluster.name(), cluster.ranks());
    }
    Ok(())
}

/// The one that is given, or else Ascend 950 servers of 8.
fn cluster(options: &Options) -> Result<Cluster> {
    if let Some(cluster) = options.cluster()? {
        require_few_ranks(cluster)?;
        return Ok(cluster.clone());
    }
    let ranks = options.ranks.unwrap_or(DEFAULT_RANKS);
    if !(1..=MAX_RANKS).contains(&ranks) {
        refuse!("emulate runs from 1 to {MAX_RANKS} ranks, not {ranks}");
    }
    let servers = match (ranks / RANKS_PER_SERVER, ranks % RANKS_PER_SERVER) {
        (1, 0) => RANKS_PER_SERVER.to_string(),
        (full, 0) => format!("{full}x{RANKS_PER_SERVER}"),
        (full, rest) => format!("{}{rest}", format!("{RANKS_PER_SERVER}+").repeat(full as usize)),
    };
    Ok(Cluster::load(ClusterSource::Preset(format!("950:{servers}")))?)
}

/// What the user says of a program's calls.
fn program_hints(options: &Options) -> Result<Hints> {
    let unused = [
        ("count", options.count.is_some()),
        ("counts", options.counts.is_some()),
        ("op", options.fixed_op),
        ("accumulate", options.accumulate != Accumulation::Native),
        ("pairs", options.pairs.is_some()),
        ("symbol", options.symbol.is_some()),
        ("calls", options.calls.is_some()),
        ("in-place", options.in_place == Some(true)),
    ];
    if let Some((name, _)) = unused.iter().find(|(_, is_given)| *is_given) {
        refuse!("--{name} is not for a program, which makes its own calls");
    }
    let kind = match options.collective.first() {
        // A program's collective can only be named, so this lists the names.
        Some(CollectiveOption::Source(source)) => Some(source.name().unwrap_or_default().parse()?),
        other => other.and_then(CollectiveOption::kind),
    };
    let (size, dtype) =
        (options.sizes.first().copied(), options.fixed_dtype.then_some(options.dtype));
    Ok(Hints { kind, root: options.root, size, dtype })
}
