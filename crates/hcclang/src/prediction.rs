//! The figures of a predicted run.

use hcclang_ir::Rank;
use hcclang_simulate::{self as simulate, Breakdown};
use hcclang_topology::{Link, Topology};
use serde::Serialize;

use crate::baseline::HcclBasis;
use crate::text::{GIGA, MICRO};

/// The most steps that are listed at each end of a critical path.
const LISTED_STEPS: usize = 5_000;

/// The predicted run of one algorithm at one size. Times are in microseconds.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Prediction {
    /// The source's name.
    pub name: String,
    /// The same, with the family that a selector picked, or the Plan that a Bundle has for this size.
    pub algorithm: String,
    /// What it does.
    pub collective: String,
    /// The engine that the time is for, or `recording`.
    pub target: &'static str,
    /// For HCCL's own choice: what its time is predicted from.
    pub hccl_basis: Option<HcclBasis>,
    /// The size that was asked for.
    pub size: u64,
    /// The bytes of a rank's larger buffer, once that size is rounded up.
    pub bytes: u64,
    /// From the first rank's entry to the last one's exit.
    pub time_us: f64,
    /// Nine measurements in ten should fall between these two times.
    pub range_us: [f64; 2],
    /// Whether it is surely slower than the fastest of its collective and size in the comparison.
    pub is_surely_slower: bool,
    /// For HCCL's own choice: its time as the user measured it, from a calibrated cluster file.
    pub measured_us: Option<f64>,
    /// No algorithm is faster than this, because of the cut.
    pub bound_us: f64,
    /// The cut of the cluster that sets the bound, in words.
    pub cut: String,
    /// The ranks on one side of that cut.
    pub cut_ranks: Vec<Rank>,
    /// Algorithm bandwidth in GB/s, as nccl-tests defines it.
    pub algbw_gbps: f64,
    /// Bus bandwidth in GB/s, likewise.
    pub busbw_gbps: f64,
    /// How many times the Plan runs, each time on a slice of the data.
    pub rounds: u64,
    /// The critical path's time by kind.
    pub spent_us: TimeSpent,
    /// The steps that the time depends on, in order. Of more than 10,000, only the first and the last 5,000.
    pub critical_path: Vec<PathStep>,
    /// How many such steps there are in all.
    pub critical_steps: u64,
    /// Each directed link.
    pub links: Vec<LinkLoad>,
}

/// Microseconds, by what they are spent on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "docs/prediction.md defines the four kinds")]
pub struct TimeSpent {
    pub launch: f64,
    pub latency: f64,
    pub wire: f64,
    pub local: f64,
}

/// A step of the critical path.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PathStep {
    /// Who runs it.
    pub rank: Rank,
    /// On which of its queues.
    pub queue: u32,
    /// Such as `write` or `wait`.
    pub kind: &'static str,
    /// The other rank, if there is one.
    pub peer: Option<Rank>,
    /// What it moves.
    pub bytes: u64,
    /// When it starts.
    pub start_us: f64,
    /// When it ends.
    pub end_us: f64,
    /// Where the source has it, as `file:line`.
    pub line: Option<String>,
}

/// The traffic on a directed link.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct LinkLoad {
    /// A rank or a switch.
    pub from: String,
    /// A rank or a switch.
    pub to: String,
    /// Its net layer.
    pub layer: u8,
    /// What it carries in all.
    pub bytes: u64,
    /// As a share of the time.
    pub busy: f64,
}

impl LinkLoad {
    /// One for each of the topology's links.
    pub(crate) fn of_all(topology: &Topology, uses: &[simulate::LinkUse]) -> Vec<Self> {
        let link = |(link, used): (&Link, &simulate::LinkUse)| Self {
            from: topology.node_name(link.from),
            to: topology.node_name(link.to),
            layer: link.layer,
            bytes: used.bytes,
            busy: used.busy,
        };
        topology.links().iter().zip(uses).map(link).collect()
    }
}

impl Prediction {
    /// The figures of a run, with one name for the source and the algorithm.
    pub(crate) fn new(
        run: &simulate::PredictedRun,
        topology: &Topology,
        name: &str,
        collective: &str,
        target: &'static str,
    ) -> Self {
        let whole = topology.whole();
        let Breakdown { launch, latency, wire, local, .. } = run.critical_path.summary;
        let [launch, latency, wire, local] = [launch, latency, wire, local].map(|it| it * MICRO);
        let step = |simulate::CriticalStep { span, .. }: &simulate::CriticalStep| PathStep {
            rank: span.rank,
            queue: span.queue,
            kind: span.kind.name(),
            peer: span.peer,
            bytes: span.bytes,
            start_us: span.start * MICRO,
            end_us: span.end * MICRO,
            line: span.source.as_ref().map(ToString::to_string),
        };
        let steps = &run.critical_path.steps;
        let (first, rest) = steps.split_at(steps.len().min(LISTED_STEPS));
        let last = &rest[rest.len().saturating_sub(LISTED_STEPS)..];
        Self {
            name: name.to_owned(),
            algorithm: name.to_owned(),
            collective: collective.to_owned(),
            target,
            hccl_basis: None,
            size: run.bytes,
            bytes: run.bytes,
            time_us: run.time * MICRO,
            range_us: run.estimate().range(topology).map(|time| time * MICRO),
            is_surely_slower: false,
            measured_us: None,
            bound_us: run.bound.time * MICRO,
            cut: run.bound.reason.clone(),
            cut_ranks: run.bound.ranks.clone(),
            algbw_gbps: run.algorithm_bandwidth / GIGA,
            busbw_gbps: run.bus_bandwidth / GIGA,
            rounds: run.rounds,
            spent_us: TimeSpent { launch, latency, wire, local },
            critical_path: first.iter().chain(last).map(step).collect(),
            critical_steps: steps.len() as u64,
            links: LinkLoad::of_all(whole, &run.links),
        }
    }
}
