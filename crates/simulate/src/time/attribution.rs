//! Charges the time of the critical path to the cluster's figures.
//!
//! A time is a sum of terms that are each proportional to one figure, or to its inverse. So a term's
//! share of the time is also the time's sensitivity to that figure, as long as the path stays the same.

use hcclang_ir::{Action, Rank, Step};
use hcclang_topology::{FigureKey, Route, Sensitivity, Topology};

use super::Breakdown;
use super::cores::{CoreModel, Pass};
use super::phases::{TransferModel, TransferPhase, ramp};

/// One execution of a step.
#[derive(Clone, Copy)]
pub(super) struct StepRun<'a> {
    pub step: &'a Step,
    /// 0 for the done flag of a transfer.
    pub bytes: u64,
    pub part: StepPart,
    /// The layer that a signal takes. `None` is the lowest.
    pub signal_layer: Option<u8>,
}

/// What of a step is meant, or what limited it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StepPart {
    Whole,
    /// Only the time for which a signal or a wait occupies its queue.
    Issue,
    /// A transfer whose data had to wait for the reduction of what had arrived.
    HeldByMemory,
    /// A wait on a vector core, whose first look at its flag finds it set.
    Poll,
    /// One pass of a transfer on a vector core.
    Pass {
        pass: Pass,
        is_first: bool,
        is_core_bound: bool,
    },
}

/// Seconds, negative for rates.
pub(super) struct Attribution<'a> {
    pub seconds: &'a mut Sensitivity,
    pub topology: &'a Topology,
    /// The cluster's rank for each rank that a step names.
    pub cluster_rank: &'a dyn Fn(Rank) -> Rank,
    pub cores: Option<CoreModel>,
}

impl Attribution<'_> {
    pub fn add(&mut self, rank: Rank, run: StepRun, spent: &Breakdown) {
        if let Some(cores) = self.cores {
            return self.add_on_core(cores, rank, run, spent);
        }
        let is_launch = run.step.action == Action::Launch;
        self.seconds[if is_launch { FigureKey::Task } else { FigureKey::AicpuTask }] +=
            spent.launch;
        match &run.step.action {
            Action::Transfer(transfer) if run.bytes > 0 => {
                self.add_transfer(TransferModel { rank, transfer }, run, spent);
            }
            Action::Signal(flag) if flag.peer != rank => {
                if let Some(route) = self.route(rank, flag.peer, run.signal_layer) {
                    self.add_route(&route, spent.latency, 0.0);
                }
            }
            _ => self.seconds[FigureKey::Flag] += spent.latency,
        }
    }

    fn add_transfer(&mut self, model: TransferModel, run: StepRun, spent: &Breakdown) {
        let issue = spent.latency.min(self.topology.costs().step);
        self.seconds[FigureKey::Step] += issue;
        let is_copy = model.transfer.sources.len() == 1;
        let (wire, local) = match run.part {
            StepPart::HeldByMemory => (0.0, spent.wire + spent.local),
            _ => (spent.wire, spent.local),
        };
        self.seconds[if is_copy { FigureKey::Copy } else { FigureKey::Reduce }] -= local;
        let hops = model.hops(TransferPhase::Fetch).chain(model.hops(TransferPhase::Deliver));
        let routes = hops.filter_map(|(from, to)| self.route(from, to, model.transfer.layer));
        let rate = |route: &Route| self.topology.bandwidth_of(route);
        match routes.min_by(|a, b| rate(a).total_cmp(&rate(b))) {
            Some(route) => {
                let ramp =
                    ramp(self.topology.costs(), rate(&route), run.bytes).min(spent.latency - issue);
                // A ramp that the transfer's end cuts short is proportional to its time on the wire.
                let whole = if ramp < self.topology.costs().ramp { 0.0 } else { ramp };
                self.seconds[FigureKey::Ramp] += whole;
                self.add_route(&route, spent.latency - issue - ramp, wire + ramp - whole);
            }
            None => self.seconds[FigureKey::MemoryLatency] += spent.latency - issue,
        }
    }

    fn add_on_core(&mut self, cores: CoreModel, rank: Rank, run: StepRun, spent: &Breakdown) {
        let is_launch = run.part == StepPart::Whole;
        self.seconds[if is_launch { FigureKey::AivLaunch } else { FigureKey::AivBlock }] +=
            spent.launch;
        let (route, key, most) = match (&run.step.action, run.part) {
            (Action::Transfer(transfer), StepPart::Pass { pass, is_first, .. }) => {
                let (from, to) = pass.ends(rank);
                let step = if is_first { cores.costs.step } else { 0.0 };
                (self.route(from, to, transfer.layer), FigureKey::AivStep, step)
            }
            (Action::Signal(flag), _) => {
                (self.route(rank, flag.peer, None), FigureKey::AivFlag, cores.costs.flag)
            }
            _ => return self.seconds[FigureKey::AivStep] += spent.latency,
        };
        let (Some(route), on_core) = (route, spent.latency.min(most)) else { return };
        self.seconds[key] += on_core;
        if !route.links.is_empty() {
            self.seconds[FigureKey::AivLatency] += spent.latency - on_core;
            self.add_route(&route, spent.latency - on_core, 0.0);
        }
        let StepPart::Pass { pass, is_core_bound, .. } = run.part else { return };
        let moving = spent.wire + spent.local;
        match pass {
            _ if is_core_bound => self.seconds[cores.core_rate(&route).1] -= moving,
            Pass::Local { .. } if cores.is_cached => self.seconds[FigureKey::AivLocal] -= moving,
            Pass::Local { reduces: true } => self.seconds[FigureKey::Reduce] -= moving,
            Pass::Local { reduces: false } => self.seconds[FigureKey::Copy] -= moving,
            Pass::Load(_) | Pass::Store(_) => {
                self.add_route(&route, 0.0, moving);
                cores.link_ratio(pass).1.into_iter().for_each(|key| self.seconds[key] -= moving);
            }
        }
    }

    fn route(&self, from: Rank, to: Rank, layer: Option<u8>) -> Option<Route> {
        self.topology.route((self.cluster_rank)(from), (self.cluster_rank)(to), layer).ok()
    }

    /// The links of a route are of one medium, so the first stands for all.
    fn add_route(&mut self, route: &Route, latency: f64, wire: f64) {
        let keys = self.topology.link_figures(route.links[0]);
        for (key, seconds) in keys.into_iter().zip([-wire, latency]) {
            key.into_iter().for_each(|key| self.seconds[key] += seconds);
        }
    }
}
