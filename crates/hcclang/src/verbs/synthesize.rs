//! `synthesize`.

use std::fmt;
use std::time::Instant;

use hcclang_ir::{CollectiveKind, Rank, show_size};
use hcclang_simulate::TimeEstimate;
use hcclang_synthesis::{Excess, StopReason, SynthesisError, SynthesisProgress, SynthesisRequest};
use serde::Serialize;

use super::check::PlanFile;
use crate::baseline::{Baseline, HcclBasis, HcclCalls, HcclRun, measured_time};
use crate::budget::RunningBudget;
use crate::call::call_of_size;
use crate::engine::{choose_target, described, require_engine};
use crate::error::{Result, refuse};
use crate::load::LoadedSource;
use crate::memory;
use crate::options::{Options, writable};
use crate::pictures::{TIMELINE_TRANSFERS, TimedRun, on_all_groups, write_pictures};
use crate::plan::PlanHandle;
use crate::prediction::Prediction;
use crate::report::OverallVerdict;
use crate::samples::{SampleTime, SampleTimer, all_counts_remark, first_size, load_samples};
use crate::scope::place_with;
use crate::shipped::{ShippedTimer, is_reshaped, placement_remark};
use crate::text::{CUT_SHORT, MICRO, as_map, as_warnings, counted, fixed, listed, percent, range};

/// What a search found. Times are predicted, and in microseconds.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Synthesis {
    /// Always `Ok`, as only a proved Plan can win.
    pub verdict: OverallVerdict,
    /// The Plan's name.
    pub name: String,
    /// What it does.
    pub collective: String,
    /// The cluster's name.
    pub topology: String,
    /// Its links that are down.
    pub down: Vec<String>,
    /// Its slow links and late ranks, and its routing unless that is the default.
    pub conditions: Vec<String>,
    /// How many ranks it has.
    pub ranks: u32,
    /// What the Plan is compiled for.
    pub target: &'static str,
    /// The size that was asked for.
    pub size: u64,
    /// The bytes of a rank's larger buffer, once that size is rounded up.
    pub bytes: u64,
    /// The Plan's time at that size.
    pub time_us: f64,
    /// Nine measurements in ten should fall between these two times.
    pub range_us: [f64; 2],
    /// No algorithm is faster than this, because of the cut.
    pub bound_us: f64,
    /// The cut of the cluster that sets the bound, in words.
    pub cut: String,
    /// The ranks on one side of that cut.
    pub cut_ranks: Vec<Rank>,
    /// How the data is split.
    pub split: String,
    /// Each net layer's share of the bytes that change rank.
    #[serde(serialize_with = "as_map")]
    pub layer_shares: Vec<(u8, f64)>,
    /// Over all ranks.
    pub transfers: u64,
    /// Whether all ranks get the same bits in floating point.
    pub same_bits: bool,
    /// What HCCL's selector picks, unless that cannot run on the cluster.
    pub hccl: Option<String>,
    /// The time of that choice.
    pub hccl_us: Option<f64>,
    /// What that time is predicted from.
    pub hccl_basis: Option<HcclBasis>,
    /// With counts: each sample's times. The times above are then their means, and the size and the
    /// cut are those of the first.
    pub samples: Vec<SampleTime>,
    /// The seed that was used.
    pub seed: u64,
    /// How many Programs were weighed.
    pub candidates: usize,
    /// How long that took.
    pub search_seconds: f64,
    /// False if the budget or the caller cut the search short. Only a complete one is repeatable.
    pub complete: bool,
    /// What the user should know, as the command prints it.
    pub warnings: Vec<String>,
    /// The Plan, which serves every count.
    #[serde(skip)]
    pub plan: PlanHandle,
}

/// Finds a fast algorithm for a cluster and one size, and proves it.
///
/// A V variant takes `options.counts` in place of a size.
/// `options.output` is a `.xml` or `.json` file for the Plan. `ranks` alone stands for a full mesh of
/// 950s. The target is by default the AICPU on an Ascend cluster, and generic on any other.
pub fn synthesize(kind: CollectiveKind, options: &Options) -> Result<Synthesis> {
    let Options { dtype, op, seed, ref context, .. } = *options;
    let running = RunningBudget::start(options);
    let size = options.one_size("; `hcclang tune` takes several")?;
    match (size, &options.counts) {
        (Some(_), Some(_)) => refuse!("give either --size or --counts, not both"),
        (None, None) if kind.is_varied() => {
            refuse!("give --counts FILE, or --size for equal blocks")
        }
        (None, None) => refuse!("give --size, such as 512M"),
        _ => {}
    }
    let cluster = &options.cluster_or_mesh()?;
    let samples = &load_samples(kind, cluster, options)?;
    let size = size.map_or_else(|| first_size(kind, cluster, samples), Ok)?;
    require_engine(Some(cluster), options.target)?;
    let mut remarks = cluster.warnings().to_vec();
    let target =
        choose_target(options.target, std::slice::from_ref(cluster), &mut remarks, context)?;
    options.require_rooted(kind)?;
    let output = PlanFile::of(options)?;
    options
        .require_not_inputs(&writable([&options.output, &options.html, &options.trace])?, None)?;

    let mut calls = HcclCalls::new(kind, cluster, options.root, &[size], options)?;
    calls.sizes[0] = samples.first().unwrap_or(&calls.sizes[0]).clone();
    let baseline = Baseline::new(std::slice::from_ref(cluster), options)?;
    let real = running.baseline(&mut remarks, options, |remarks, options| {
        Ok(baseline.runs(&calls, target, remarks, options)?.next().transpose()?.flatten())
    })?;
    let is_compared = real.is_some();

    let (root, in_place) = (options.root.unwrap_or(0), options.in_place.unwrap_or(false));
    let (budget, max_operations) =
        (running.for_search(is_reshaped(target, in_place)), memory::max_operations(target));
    let usual =
        SynthesisRequest { samples, max_operations, ..SynthesisRequest::new(kind, cluster, size) };
    let request = SynthesisRequest { dtype, op, root, in_place, target, seed, budget, ..usual };
    let (started, task) = (Instant::now(), context.task("searching"));
    let show = |progress| task.rename(status(progress));
    let mut too_many = 0;
    let found = context.search(|stop| {
        hcclang_synthesis::synthesize(&request, &show, stop).inspect_err(|error| {
            if let SynthesisError::TooLarge(Excess::Memory(operations)) = *error {
                too_many = operations;
            }
        })
    });
    let simplest = format_args!("even the simplest {kind} on {}", cluster.name());
    memory::require_operations(simplest, too_many, Some(target))?;
    let found = found?;
    drop(task);

    let plan = PlanHandle::from(found.plan.clone());
    let (mut shipped, mut time) = (plan.clone(), found.prediction.time);
    let mut hccl = match real.flatten() {
        Some(HcclRun { tasks, run }) => Some((tasks.name, run.time, tasks.basis)),
        None => found.hccl.map(|it| (it.name, it.time, HcclBasis::StandIn)),
    };
    if is_reshaped(target, in_place) {
        let timer = ShippedTimer { cluster, target, options };
        remarks.extend(placement_remark(target, in_place));
        shipped = timer.ship(&plan)?;
        time = timer.time(&shipped, size)?;
        if let Some((_, time, HcclBasis::StandIn)) = &mut hccl {
            *time = timer.stand_in_time(&plan.collective, size)?;
        }
    }
    if let Some(((_, time, basis), measured)) =
        hccl.as_mut().zip(measured_time(cluster, kind, target, size, options))
    {
        (*time, *basis) = (measured, HcclBasis::Measured);
    }
    let (search_seconds, transfers) = (started.elapsed().as_secs_f64(), plan.stats().transfers);
    output.map(|file| file.save(&plan, context)).transpose()?;
    if options.html.is_some() || options.trace.is_some() {
        let (call, has_timeline) = (
            samples.first().cloned().unwrap_or_else(|| call_of_size(&shipped, size, dtype)),
            on_all_groups(transfers, cluster) <= TIMELINE_TRANSFERS,
        );
        let predict = |it: &_| shipped.predict(&call, cluster, has_timeline, it);
        let run = context.run("predicting", predict)?;
        let figures =
            Prediction::new(&run, cluster, &plan.name, plan.collective.name(), target.name);
        write_pictures(&[TimedRun::new(figures, run, &LoadedSource::default())], cluster, options)?;
        if !has_timeline {
            remarks.push(format!("{} has too many transfers for a timeline", plan.name));
        }
    }
    remarks.extend(all_counts_remark(&[&plan]));
    let synthesis = Synthesis {
        verdict: OverallVerdict::Ok,
        name: plan.name.clone(),
        collective: plan.collective.name().to_owned(),
        topology: cluster.name().to_owned(),
        down: cluster.whole().links_down().to_vec(),
        conditions: cluster.conditions(),
        ranks: cluster.ranks(),
        target: target.name,
        size,
        bytes: found.prediction.bytes,
        time_us: time * MICRO,
        range_us: TimeEstimate { time, ..found.prediction.estimate() }
            .range(cluster)
            .map(|time| time * MICRO),
        bound_us: found.prediction.bound.time * MICRO,
        cut: found.prediction.bound.reason,
        cut_ranks: found.prediction.bound.ranks,
        split: found.description,
        layer_shares: found.layers,
        transfers,
        same_bits: found.plan.report().same_bits,
        hccl_us: hccl.as_ref().map(|(_, time, _)| time * MICRO),
        hccl_basis: hccl.as_ref().map(|&(.., basis)| basis),
        hccl: hccl.map(|(name, ..)| name),
        seed,
        candidates: found.candidates,
        search_seconds,
        complete: is_compared && found.stop_reason == StopReason::Complete,
        warnings: as_warnings(&remarks),
        samples: Vec::new(),
        plan,
    };
    synthesis.over_samples(&SampleTimer { kind, cluster, target, options }, &baseline, samples)
}

fn status(SynthesisProgress { family, candidates, best, bound }: SynthesisProgress) -> String {
    let best = best.filter(|&best| best > 0.0).map(|best| {
        format!(", best {} us, {} of the bound", fixed(best * MICRO, 1), percent(bound / best, 1))
    });
    format!("trying {family}: {}{}", counted(candidates, "candidate"), best.unwrap_or_default())
}

impl fmt::Display for Synthesis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { collective, target, time_us, bound_us, seed, .. } = self;
        self.warnings.iter().try_for_each(|warning| writeln!(f, "{warning}"))?;
        let (size, place) =
            (show_size(self.size), place_with(&self.topology, &self.down, &self.conditions));
        let (time, engine) = (fixed(*time_us, 1), described(target));
        write!(f, "{collective} of {size} on {place}: {time} us predicted for {engine}")?;
        if *bound_us > 0.0 {
            write!(f, ", {} of the bound", percent(bound_us / time_us, 1))?;
        }
        write!(f, "\n  range   {} us, for nine measurements in ten.", range(self.range_us))?;
        write!(
            f,
            "\n  bound   {} us: {}\n  split   {}",
            fixed(*bound_us, 1),
            self.cut,
            self.split
        )?;
        f.write_str(&crate::samples::summary(&self.samples))?;
        write!(
            f,
            "\n  plan    {} for target {target}, proved",
            counted(self.transfers, "transfer")
        )?;
        if !self.layer_shares.is_empty() {
            let shares = self.layer_shares.iter();
            let shares =
                shares.map(|(layer, share)| format!("{} on layer {layer}", percent(*share, 0)));
            write!(f, "; traffic is {}", listed(shares))?;
        }
        f.write_str(".\n  HCCL    ")?;
        match self.hccl.as_ref().zip(self.hccl_us).zip(self.hccl_basis) {
            Some(((name, hccl_us), basis)) => {
                write!(f, "{name}, {}, takes {} us", basis.described(), fixed(hccl_us, 1))?;
                if basis.is_trusted() && *time_us > 0.0 {
                    write!(f, ", {:.2} times as long", hccl_us / time_us)?;
                }
            }
            None if self.complete => f.write_str("Its choice cannot run here")?,
            None => f.write_str("Its choice has no time")?,
        }
        let candidates = counted(self.candidates, "candidate");
        let (seconds, ending) = (self.search_seconds, if self.complete { "" } else { CUT_SHORT });
        write!(f, ".\n  search  {candidates} in {seconds:.1} s, with seed {seed}.{ending}")
    }
}
