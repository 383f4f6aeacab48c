//! The Plans that a job's calls run. Each is the one that `predict` times for that call alone.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use hcclang_formats::{CallSize, JobCall};
use hcclang_ir::{CallSizes, Chunk, Collective, CollectiveKind, Program, Rank, Target, show_size};
use hcclang_topology::Cluster;

use super::file::is_path;
use super::placement::{PlacedJob, in_task};
use crate::baseline::HcclBasis;
use crate::dsl::ProgramExt;
use crate::error::{Result, refuse};
use crate::invariance::Invariance;
use crate::load::load_symmetric_uncompiled;
use crate::options::{CountsOption, Options};
use crate::plan::PlanHandle;
use crate::samples::all_counts_remark;
use crate::source::AlgorithmSource;
use crate::text::MICRO;
use crate::verbs::predict::{TimedCall, timed_calls};

/// One call by one algorithm.
pub struct CallPlan {
    pub plan: PlanHandle,
    pub sizes: CallSizes,
    /// What a job file says to get it.
    pub asked: (Option<String>, Option<Target>),
    /// As it is shown.
    pub algorithm: String,
    pub engine: &'static str,
    pub hccl_basis: Option<HcclBasis>,
    pub bytes: u64,
    /// The seconds with all of its groups at once, on an idle cluster.
    pub alone: f64,
    /// For each net layer: the seconds for which it keeps its busiest link there busy.
    pub loads: BTreeMap<u8, f64>,
    /// What the user should know about it.
    pub remarks: Arc<[String]>,
}

/// For each task: its Plan, if it is a call.
pub type Choices = Vec<Option<Arc<CallPlan>>>;

/// Calls that differ only in their sizes, and so can share what is compiled.
pub struct CallBatch<'a> {
    /// The first of them.
    pub call: &'a JobCall,
    /// For sends: the senders and receivers, as ranks of the view.
    pairs: &'a [(Rank, Rank)],
    /// The cluster as its groups see it.
    pub view: &'a Cluster,
    /// Each one's task, and its bytes unless it has counts.
    pub tasks: Vec<(usize, Option<u64>)>,
}

pub fn batches<'a>(placed: &'a PlacedJob) -> Vec<CallBatch<'a>> {
    let (mut batches, mut by_groups) = (Vec::<CallBatch>::new(), HashMap::<_, Vec<usize>>::new());
    let bytes_of =
        |call: &JobCall| if let CallSize::Bytes(it) = call.size { Some(it) } else { None };
    let shared = |call: &JobCall| {
        let size = bytes_of(call).map_or_else(|| call.size.clone(), |_| CallSize::Bytes(0));
        JobCall { size, communicator: None, ..call.clone() }
    };
    for (task, call) in placed.calls() {
        let groups = &placed.groups[task];
        let Some(view) = &groups.view else { continue };
        let (rivals, own) = (by_groups.entry(Arc::as_ptr(groups)).or_default(), shared(call));
        match rivals.iter().find(|&&nth| shared(batches[nth].call) == own) {
            Some(&nth) => batches[nth].tasks.push((task, bytes_of(call))),
            None => {
                rivals.push(batches.len());
                batches.push(CallBatch {
                    call,
                    view,
                    tasks: vec![(task, bytes_of(call))],
                    pairs: &groups.pairs,
                });
            }
        }
    }
    batches
}

/// What a job calls a source that is given beside it.
pub fn label(source: &AlgorithmSource) -> Option<String> {
    match source {
        AlgorithmSource::Program(program) => Some(program.written().name().to_owned()),
        other => other.name(),
    }
}

/// The Plans that the job asks for.
pub fn as_asked(
    placed: &PlacedJob,
    batches: &[CallBatch],
    sources: &[AlgorithmSource],
    options: &Options,
) -> Result<Choices> {
    let mut choices = vec![None; placed.job.tasks.len()];
    for (nth, batch) in batches.iter().enumerate() {
        let _task = options.context.task(format_args!("{} of {}", nth + 1, batches.len()));
        let plans =
            batch.plans(batch.call.algorithm.as_deref(), batch.call.target, sources, options);
        let plans = plans.map_err(in_task(placed.job, batch.tasks[0].0))?;
        batch.tasks.iter().zip(plans).for_each(|(&(task, _), plan)| choices[task] = Some(plan));
    }
    Ok(choices)
}

impl CallBatch<'_> {
    /// A Plan for each of its tasks, by one algorithm.
    pub fn plans(
        &self,
        algorithm: Option<&str>,
        target: Option<Target>,
        sources: &[AlgorithmSource],
        options: &Options,
    ) -> Result<Vec<Arc<CallPlan>>> {
        let (call, source) = (self.call, self.source(algorithm, sources)?);
        let options = Options {
            target: target.or(options.target),
            topology: vec![self.view.clone()],
            root: call.root,
            in_place: call.in_place.then_some(true),
            sizes: self.tasks.iter().filter_map(|task| task.1).collect(),
            counts: match &call.size {
                CallSize::Counts(counts) => Some(CountsOption::Given(counts.clone())),
                CallSize::CountsFile(path) => Some(CountsOption::File(path.clone())),
                _ => None,
            },
            dtype: call.dtype.unwrap_or(options.dtype),
            op: call.op.unwrap_or(options.op),
            hccl: options.hccl.clone(),
            toolkit_library: options.toolkit_library.clone(),
            context: options.context.clone(),
            ..Options::default()
        };
        let mut remarks = Vec::new();
        let mut timed = timed_calls(&source, &mut remarks, &options)?;
        let name = label(&source).unwrap_or_default();
        let found = timed.first().map(|it| it.figures.collective.clone());
        timed.retain(|it| it.plan.collective.kind() == call.collective);
        if timed.is_empty() {
            refuse!("{name} is {}, not {}", found.unwrap_or_default(), call.collective);
        }
        if timed.iter().any(|it| it.plan.collective.pairs() != self.pairs) {
            refuse!("{name} has other senders and receivers than {:?}", self.pairs);
        }
        if timed.iter().all(|it| it.figures.hccl_basis.is_none()) {
            remarks.extend(timed.iter().find_map(|it| all_counts_remark(&[&it.plan])));
        }
        let (asked, remarks) = ((algorithm.map(str::to_owned), target), Arc::from(remarks));
        let plans = HashMap::<_, _>::from_iter(timed.into_iter().map(|it| {
            let size = options.counts.is_none().then_some(it.figures.size);
            (size, Arc::new(CallPlan::new(it, asked.clone(), Arc::clone(&remarks))))
        }));
        let plan = |(_, size): &(usize, Option<u64>)| match plans.get(size) {
            Some(plan) => Ok(Arc::clone(plan)),
            None => refuse!("{name} does not serve {}", show_size(size.unwrap_or(0))),
        };
        self.tasks.iter().map(plan).collect()
    }

    /// The calls' own algorithm, if it is a Bundle that is proved batch-invariant. Any other
    /// algorithm for one of its sizes could change the bits.
    pub fn batch_invariant_bundle(
        &self,
        sources: &[AlgorithmSource],
        options: &Options,
    ) -> Result<Option<&str>> {
        let name = self.call.algorithm.as_deref();
        let source = self.source(name, sources)?;
        if !source.is_saved() || !self.call.collective.reduces() {
            return Ok(None);
        }
        let as_saved = Options { context: options.context.clone(), ..Options::default() };
        let loaded = load_symmetric_uncompiled(&source, &as_saved)?;
        let is_invariant = loaded.bundle.is_some()
            && Invariance::of(&loaded.plans, &options.context)?.holds() == Some(true);
        Ok(name.filter(|_| is_invariant))
    }

    fn source(&self, name: Option<&str>, sources: &[AlgorithmSource]) -> Result<AlgorithmSource> {
        let kind = self.call.collective;
        if let Some(source) =
            sources.iter().find(|it| name.is_some() && label(it).as_deref() == name)
        {
            return Ok(source.clone());
        }
        Ok(match name {
            Some(path) if is_path(path) => AlgorithmSource::File(path.into()),
            None if kind == CollectiveKind::SendRecv => self.direct_sends()?.into(),
            None if kind == CollectiveKind::Custom => refuse!("a custom call needs an `algorithm`"),
            Some(name) if name.contains('/') => AlgorithmSource::Library(name.to_owned()),
            family => AlgorithmSource::Library(format!("{kind}/{}", family.unwrap_or("hccl"))),
        })
    }

    /// Each sender copies its block straight to its receiver.
    fn direct_sends(&self) -> Result<Program> {
        let (ranks, pairs) = (self.view.ranks(), self.pairs);
        let mut program = Program::new("direct", Collective::send_recv(ranks, pairs.to_vec())?);
        let blocks = |whole: Chunk, blocks: usize| -> Result<_> {
            Ok(Vec::from_iter(whole.split(blocks as u64)?.iter()).into_iter())
        };
        let (mut sent, mut received) = (HashMap::new(), HashMap::new());
        for &(from, to) in pairs {
            let sends = pairs.iter().filter(|pair| pair.0 == from).count();
            let receives = pairs.iter().filter(|pair| pair.1 == to).count();
            let source = sent.entry(from).or_insert(blocks(program.input(from)?, sends)?).next();
            let place = received.entry(to).or_insert(blocks(program.output(to)?, receives)?).next();
            source.zip(place).map(|(source, place)| program.copy(source, place)).transpose()?;
        }
        Ok(program)
    }
}

impl CallPlan {
    fn new(
        TimedCall { figures, plan, sizes, .. }: TimedCall,
        asked: (Option<String>, Option<Target>),
        remarks: Arc<[String]>,
    ) -> Self {
        let (alone, mut loads) = (figures.time_us / MICRO, BTreeMap::new());
        for link in &figures.links {
            let most = loads.entry(link.layer).or_insert(0.0);
            *most = f64::max(*most, link.busy * alone);
        }
        Self {
            plan,
            sizes,
            asked,
            algorithm: figures.algorithm,
            engine: figures.target,
            hccl_basis: figures.hccl_basis,
            bytes: figures.bytes,
            alone,
            loads,
            remarks,
        }
    }
}
