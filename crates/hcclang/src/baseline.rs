//! What HCCL does for a call, which is the baseline of every speed-up.

use hcclang_baseline::{HcclCall, ModelError, ModelledCall, model, model_symmetric, select_aiv};
use hcclang_ir::{
    CallSizes, Collective, CollectiveKind, DataType, Engine, ExpansionMode, Operator, Rank, Scope,
    Target,
};
use hcclang_simulate::{PredictedRun, count_of_size};
use hcclang_topology::{Chip, Cluster};
use serde::Serialize;

use crate::error::{Error, Result, refuse};
use crate::load::MAX_PLAIN_RANKS;
use crate::options::Options;
use crate::plan::PlanHandle;
use crate::shipped::ShippedTimer;
use crate::text::MICRO;
#[cfg(target_os = "linux")]
use crate::verbs::emulate::{HcclLibrary, Selector};

/// What a time of HCCL's is predicted from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HcclBasis {
    /// It is not predicted: the user measured it, and a calibrated cluster file has it.
    Measured,
    /// The tasks of its own library, as the emulated toolkit records them.
    Recorded,
    /// A model of those tasks, which was checked against recordings.
    Modelled,
    /// Our compilation of the family that it would pick, or our reading of its AIV kernel. That is a guess at its time.
    StandIn,
}

impl HcclBasis {
    /// Whether a speed-up over this time may be called one over HCCL.
    pub fn is_trusted(self) -> bool {
        self != Self::StandIn
    }

    /// As it stands beside a time.
    pub(crate) fn described(self) -> &'static str {
        match self {
            Self::Measured => "as you measured it",
            Self::Recorded => "as recorded",
            Self::Modelled => "as modelled",
            Self::StandIn => "our stand-in for it",
        }
    }

    /// The lines under a table that has such times, for these targets.
    pub(crate) fn note<'a>(self, mut targets: impl Iterator<Item = &'a str>) -> &'static str {
        match self {
            Self::StandIn if targets.any(|it| it == Target::AIV.name) => {
                "A stand-in is our own version of HCCL's choice. For the AIV it follows the source of HCCL's kernels.\n\
                 Those of the A2 and A3 were compared with measured times, and the 950's only with recordings."
            }
            Self::Measured => {
                "HCCL's times are your measurements, where you have them. A speed-up over those includes the model's error."
            }
            Self::Recorded => "HCCL's times are predicted from recordings of its library.",
            Self::Modelled => "HCCL's times are predicted from a model of its library.",
            Self::StandIn => {
                "A stand-in is our own version of HCCL's choice; HCCL's time may differ."
            }
        }
    }
}

/// Whether a call is of the kind whose measured times a calibrated cluster keeps. HCCL has other
/// algorithms for products and for 64-bit types.
pub fn is_usual_call(cluster: &Cluster, dtype: DataType, op: Operator) -> bool {
    cluster.is_as_usual() && dtype.bytes() < 8 && op != Operator::Prod
}

/// The seconds that the user measured for this call of HCCL's.
pub fn measured_time(
    cluster: &Cluster,
    kind: CollectiveKind,
    target: Target,
    size: u64,
    options: &Options,
) -> Option<f64> {
    let mut times = cluster
        .library_times()
        .iter()
        .filter(|_| options.counts.is_none() && is_usual_call(cluster, options.dtype, options.op));
    let found =
        times.find(|it| (it.collective, &*it.target, it.bytes) == (kind, target.name, size));
    found.map(|it| it.time_us / MICRO)
}

/// The tasks that HCCL enqueues for one call.
pub struct HcclTasks {
    pub basis: HcclBasis,
    /// Such as `allreduce/hccl (AicpuAllReduceSoleNHR)`.
    pub name: String,
    /// What stands in the brackets there.
    pub algorithm: String,
    /// HCCL may fall back from the one that was asked for.
    pub engine: &'static str,
    /// On a large cluster it may be symmetric, and is then only fit for timing.
    pub plan: PlanHandle,
    pub sizes: CallSizes,
}

/// The same, with their predicted run.
pub struct HcclRun {
    pub tasks: HcclTasks,
    pub run: PredictedRun,
}

/// HCCL's library if the options name it, or else the model of it.
pub struct Baseline {
    #[cfg(target_os = "linux")]
    pub library: Option<HcclLibrary>,
}

impl Baseline {
    /// Refuses a library that cannot be run on these clusters.
    #[cfg(target_os = "linux")]
    pub fn new(clusters: &[Cluster], options: &Options) -> Result<Self> {
        let open = |folder| HcclLibrary::open(folder, clusters, options);
        Ok(Self { library: options.hccl.as_deref().map(open).transpose()? })
    }

    #[cfg(not(target_os = "linux"))]
    pub fn new(_: &[Cluster], options: &Options) -> Result<Self> {
        match options.hccl {
            Some(_) => refuse!("running HCCL's libraries needs Linux"),
            None => Ok(Self {}),
        }
    }

    /// For each call, the run of its [tasks](Self::tasks), if it has any that can be timed.
    pub fn runs<'a>(
        &self,
        calls: &'a HcclCalls,
        target: Target,
        remarks: &mut Vec<String>,
        options: &'a Options,
    ) -> Result<impl Iterator<Item = Result<Option<HcclRun>>> + use<'a>> {
        Ok(self.tasks(calls, target, remarks, options)?.map(|tasks| {
            let Some(tasks) = tasks? else { return Ok(None) };
            let (_task, interrupt) =
                (options.context.task("timing HCCL"), options.context.interrupt());
            let HcclTasks { plan, sizes, .. } = &tasks;
            let run = plan.predict(sizes, calls.cluster, false, interrupt);
            interrupt.poll()?;
            Ok(run.ok().map(|run| HcclRun { tasks, run }))
        }))
    }

    /// For each call, HCCL's tasks on the engine that competes with `target`. They are `None` where
    /// only a stand-in can be timed. Modelled tasks are made one call at a time, as they can be large.
    pub fn tasks<'a>(
        &self,
        calls: &'a HcclCalls,
        target: Target,
        remarks: &mut Vec<String>,
        options: &'a Options,
    ) -> Result<impl Iterator<Item = Result<Option<HcclTasks>>> + use<'a>> {
        let mode = ExpansionMode::of(target.engine);
        let mut recorded = match mode {
            Some(mode) => self.recorded(calls, mode, remarks, options)?.map(Vec::into_iter),
            None if options.hccl.is_some() => {
                refuse!(
                    "HCCL has no engine like target {target}; with --hccl, use aicpu, ccu or aiv"
                )
            }
            None => None,
        };
        Ok(calls.sizes.iter().map(move |sizes| match (&mut recorded, mode) {
            (Some(recorded), _) => Ok(recorded.next().flatten()),
            (None, Some(mode)) => calls.modelled(sizes, mode, options),
            (None, None) => Ok(None),
        }))
    }

    /// The tasks of each call, if there is a library.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables, clippy::ptr_arg))]
    fn recorded(
        &self,
        calls: &HcclCalls,
        mode: ExpansionMode,
        remarks: &mut Vec<String>,
        options: &Options,
    ) -> Result<Option<Vec<Option<HcclTasks>>>> {
        #[cfg(target_os = "linux")]
        if let Some(library) = &self.library {
            return calls.recorded(library, mode, remarks, options).map(Some);
        }
        Ok(None)
    }
}

/// Calls of one collective on one cluster.
pub struct HcclCalls<'a> {
    pub cluster: &'a Cluster,
    pub collective: Collective,
    pub sizes: Vec<CallSizes>,
}

impl<'a> HcclCalls<'a> {
    /// One for each size of a rank's larger buffer, with the options' type and placement.
    pub fn new(
        kind: CollectiveKind,
        cluster: &'a Cluster,
        root: Option<Rank>,
        sizes: &[u64],
        options: &Options,
    ) -> Result<Self> {
        // HcclBroadcast has one buffer.
        let in_place = options.in_place == Some(true) || kind == CollectiveKind::Broadcast;
        let collective = Collective::new(kind, cluster.ranks(), root.unwrap_or(0), in_place)?;
        collective.check_type(options.dtype)?;
        let bytes = options.dtype.bytes() as u64;
        let call =
            |&size| CallSizes::uniform(&collective, count_of_size(&collective, size, bytes), bytes);
        Ok(Self { cluster, sizes: sizes.iter().map(call).collect(), collective })
    }

    fn tasks(
        &self,
        basis: HcclBasis,
        algorithm: &str,
        plan: PlanHandle,
        sizes: CallSizes,
    ) -> HcclTasks {
        let name = format!("{}/hccl ({algorithm})", self.collective.kind());
        let engine = plan.running_target().name;
        // HCCL would choose anew for each shape of group.
        let basis = if self.cluster.other_shapes().is_empty() { basis } else { HcclBasis::StandIn };
        HcclTasks { basis, name, algorithm: algorithm.to_owned(), engine, plan, sizes }
    }

    fn modelled(
        &self,
        sizes: &CallSizes,
        mode: ExpansionMode,
        options: &Options,
    ) -> Result<Option<HcclTasks>> {
        let (collective, Options { dtype, op, context, .. }) = (&self.collective, options);
        let call =
            HcclCall { collective, sizes, dtype: *dtype, op: *op, topology: self.cluster, mode };
        let _task = context.task("modelling HCCL");
        let modelled = match collective.ranks() {
            ..=MAX_PLAIN_RANKS => {
                model(&call, context.interrupt()).map(|ModelledCall { algorithm, engine, plan }| {
                    ModelledCall { algorithm, engine, plan: plan.into() }
                })
            }
            _ => model_symmetric(&call, context.interrupt()),
        };
        match modelled {
            Ok(it) => {
                // No test holds the kernels to recordings, as one does the other engines' tasks.
                let basis =
                    if it.engine == Engine::Aiv { HcclBasis::StandIn } else { HcclBasis::Modelled };
                Ok(Some(self.tasks(basis, it.algorithm, it.plan.into(), sizes.clone())))
            }
            Err(ModelError::NotCovered(_))
                if mode == ExpansionMode::Aiv && select_aiv(&call) == Ok(None) =>
            {
                self.fallen_back(sizes, options)
            }
            Err(ModelError::NotCovered(_)) => Ok(None),
            Err(ModelError::Interrupted(_)) => Err(Error::Interrupted),
        }
    }

    /// The stand-in for the AICPU, to which HCCL falls back from its AIV mode.
    fn fallen_back(&self, sizes: &CallSizes, options: &Options) -> Result<Option<HcclTasks>> {
        let timer = ShippedTimer { cluster: self.cluster, target: Target::AICPU, options };
        let stand_in = timer.stand_in(&self.collective, Scope::bytes_of(&self.collective, sizes));
        options.context.interrupt().poll()?;
        Ok(stand_in.ok().map(|plan| {
            let family = plan.name.rsplit('(').next().unwrap_or_default().trim_end_matches(')');
            let algorithm = format!("{family} on aicpu");
            self.tasks(HcclBasis::StandIn, &algorithm, plan.clone(), sizes.clone())
        }))
    }
}

#[cfg(target_os = "linux")]
impl HcclCalls<'_> {
    /// The calls as the emulator makes them.
    pub fn cases(&self, options: &Options) -> Result<Vec<hcclang_recording::Case>> {
        let case = |sizes: &CallSizes| {
            let (collective, sizes) = (self.collective.clone(), sizes.clone());
            hcclang_recording::Case::new(collective, sizes, options.dtype, options.op)
        };
        self.sizes.iter().map(case).collect::<Result<_, _>>().map_err(crate::error::usage)
    }

    fn recorded(
        &self,
        library: &HcclLibrary,
        mode: ExpansionMode,
        remarks: &mut Vec<String>,
        options: &Options,
    ) -> Result<Vec<Option<HcclTasks>>> {
        if self.collective.kind() == CollectiveKind::Gather {
            remarks.push("HCCL has no Gather, so it has no time".to_owned());
            return Ok(self.sizes.iter().map(|_| None).collect());
        }
        let cases = self.cases(options)?.into_iter().map(|case| (case, Selector::AsConfigured));
        let mut all = Vec::new();
        for call in library.record(&Vec::from_iter(cases), self.cluster, mode, options)? {
            let algorithm = call.algorithm.as_deref().unwrap_or(self.collective.name());
            let outcome = if call.tasks.is_some() { "is timed as it is" } else { "has no time" };
            remarks.extend(call.doubt.map(|doubt| {
                format!("HCCL's {algorithm} {outcome} on {}; it is {doubt}", self.cluster.name())
            }));
            let tasks = call.tasks;
            all.push(
                tasks
                    .map(|it| self.tasks(HcclBasis::Recorded, algorithm, it.plan.into(), it.sizes)),
            );
        }
        Ok(all)
    }
}

/// Says so if HCCL has no such type on this cluster's chip.
pub(crate) fn float8_remark(cluster: &Cluster, dtype: DataType) -> Option<String> {
    let lacks =
        dtype.is_float8() && matches!(cluster.chip(), Chip::Ascend910 | Chip::A2 | Chip::A3);
    lacks.then(|| {
        format!("HCCL has {dtype} only on the 950; on this chip a job must pass it as int8, which takes the same time")
    })
}
