//! A Plan that is proved at most once.

use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use hcclang_check::{self as check, CheckError, Proved, ProvedForm, ProvedSymmetric};
use hcclang_ir::{
    Action, BundleEntry, CallSizes, Fault, Interrupt, Origin, Plan, RankPlan, Scope, SlotKind,
    SymmetricPlan, Target, Verdict,
};
use hcclang_simulate::{self as simulate, PlanRef, PredictError, PredictedRun};
use hcclang_topology::Cluster;

use crate::context::Context;
use crate::engine::keeps_symmetry;
use crate::error::{Result, usage};
use crate::memory::require_memory;
use crate::text::quoted;

/// The checker's answer.
pub(crate) type Proof = Result<ProvedForm, Vec<Fault>>;

/// A Plan, and its proof once that was asked for. Clones share both.
///
/// It dereferences to the Plan. If that is [symmetric](Self::symmetric), it dereferences to a Plan
/// that lists no rank, and [`unrolled`](Self::unrolled) gives the one that lists all.
#[derive(Debug, Clone)]
pub struct PlanHandle {
    plan: Arc<Plan>,
    symmetric: Option<Arc<SymmetricPlan>>,
    cache: Arc<ProofCache>,
}

#[derive(Debug, Default)]
struct ProofCache {
    proof: OnceLock<Proof>,
    /// Why the first cluster that was asked about cannot run the Plan.
    on_cluster: OnceLock<(Cluster, Vec<Fault>)>,
    needs_barrier: OnceLock<bool>,
}

/// How large a Plan is.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct PlanStats {
    /// Over all ranks.
    pub transfers: u64,
    pub waits: u64,
    /// The most of any rank.
    pub queues: usize,
    pub scratch_blocks: f64,
}

impl From<Arc<Plan>> for PlanHandle {
    fn from(plan: Arc<Plan>) -> Self {
        Self { plan, symmetric: None, cache: Arc::default() }
    }
}

impl From<Plan> for PlanHandle {
    fn from(plan: Plan) -> Self {
        Arc::new(plan).into()
    }
}

impl From<Arc<SymmetricPlan>> for PlanHandle {
    fn from(plan: Arc<SymmetricPlan>) -> Self {
        let header = Self::from(plan.with_ranks(Vec::new()));
        Self { symmetric: Some(plan), ..header }
    }
}

impl From<SymmetricPlan> for PlanHandle {
    /// A Plan without axes is a plain one.
    fn from(plan: SymmetricPlan) -> Self {
        if plan.symmetry.axes().is_empty() { plan.base.into() } else { Arc::new(plan).into() }
    }
}

impl From<Proved> for PlanHandle {
    fn from(proved: Proved) -> Self {
        Self::from(Arc::clone(proved.plan())).with_proof(ProvedForm::Plain(proved))
    }
}

impl From<ProvedSymmetric> for PlanHandle {
    fn from(proved: ProvedSymmetric) -> Self {
        Self::from(Arc::clone(proved.plan())).with_proof(ProvedForm::Symmetric(proved))
    }
}

impl From<ProvedForm> for PlanHandle {
    fn from(proved: ProvedForm) -> Self {
        match proved {
            ProvedForm::Plain(proved) => proved.into(),
            ProvedForm::Symmetric(proved) => proved.into(),
        }
    }
}

impl Deref for PlanHandle {
    type Target = Arc<Plan>;

    fn deref(&self) -> &Arc<Plan> {
        &self.plan
    }
}

impl PlanHandle {
    fn with_proof(self, proved: ProvedForm) -> Self {
        let cache = ProofCache { proof: Ok(proved).into(), ..ProofCache::default() };
        Self { cache: Arc::new(cache), ..self }
    }

    /// The Plan, if it lists only one rank of each orbit.
    pub fn symmetric(&self) -> Option<&Arc<SymmetricPlan>> {
        self.symmetric.as_ref()
    }

    /// The Plan that lists every rank, with the proof that this one has. It is refused if it would
    /// not fit in memory.
    pub fn unrolled(&self, context: &Context) -> Result<Self> {
        let Some(plan) = &self.symmetric else { return Ok(self.clone()) };
        let what =
            format!("unrolling {} for all {} ranks", quoted(&self.name), plan.symmetry.ranks());
        require_memory(what, plan.unrolled_size().bytes)?;
        Ok(match self.cache.proof.get() {
            Some(Ok(ProvedForm::Symmetric(proved))) => {
                context.run("unrolling", |it| proved.unroll(it))?.into()
            }
            _ => context.run("unrolling", |it| plan.unroll(it))?.into(),
        })
    }

    /// The Plan with the ranks that it lists: all of them, or the representatives by orbit.
    pub(crate) fn listed(&self) -> &Plan {
        self.symmetric.as_ref().map_or(&self.plan, |plan| &plan.base)
    }

    /// The Plan as the time model takes it.
    pub(crate) fn timed(&self) -> PlanRef<'_> {
        self.symmetric.as_deref().map_or(PlanRef::Plain(&self.plan), PlanRef::Symmetric)
    }

    /// The predicted run of one call.
    pub(crate) fn predict(
        &self,
        call: &CallSizes,
        cluster: &Cluster,
        timeline: bool,
        interrupt: &Interrupt,
    ) -> Result<PredictedRun, PredictError> {
        match self.timed() {
            PlanRef::Plain(plan) => simulate::predict(plan, call, cluster, timeline, interrupt),
            PlanRef::Symmetric(plan) => {
                simulate::predict_symmetric(plan, call, cluster, timeline, interrupt)
            }
        }
    }

    fn check(&self, interrupt: &Interrupt) -> Result<ProvedForm, CheckError> {
        match self.symmetric.clone() {
            Some(plan) => check::check_symmetric(plan, interrupt).map(ProvedForm::Symmetric),
            None => check::check(Arc::clone(&self.plan), interrupt).map(ProvedForm::Plain),
        }
    }

    /// The proof of the Plan and, given a cluster, that the cluster can run it.
    pub(crate) fn prove(&self, cluster: Option<&Cluster>, context: &Context) -> Result<Proof> {
        let check = |interrupt: &_| match self.check(interrupt) {
            Err(CheckError::Faults(faults)) => Ok(Err(faults)),
            other => other.map(Ok),
        };
        let proof = match self.cache.proof.get() {
            Some(known) => known,
            None => {
                let proof = context.run("proving", check)?;
                self.cache.proof.get_or_init(|| proof)
            }
        };
        let (Ok(proved), Some(cluster)) = (proof, cluster) else { return Ok(proof.clone()) };
        let faults = match self.cache.on_cluster.get() {
            Some((known, faults)) if known.is_clone_of(cluster) => faults.clone(),
            _ => context.run("proving", |interrupt| match proved {
                ProvedForm::Plain(it) => check::check_cluster(it, cluster, interrupt),
                ProvedForm::Symmetric(it) => check::check_symmetric_cluster(it, cluster, interrupt),
            })?,
        };
        self.cache.on_cluster.get_or_init(|| (cluster.clone(), faults.clone()));
        Ok(if faults.is_empty() { proof.clone() } else { Err(faults) })
    }

    /// The proof of a Plan that is known to have no fault. A symmetric Plan is unrolled for it.
    pub fn proved(&self, context: &Context) -> Result<Proved> {
        match self.prove(None, context)? {
            Ok(ProvedForm::Plain(proved)) => Ok(proved),
            Ok(ProvedForm::Symmetric(_)) => self.unrolled(context)?.proved(context),
            Err(_) => Err(usage(format!("{:?} is not proved", self.name))),
        }
    }

    /// Like [`proved`](Self::proved), but a Plan stays symmetric if its engine's operators can be.
    pub(crate) fn proved_form(&self, context: &Context) -> Result<ProvedForm> {
        match self.prove(None, context)? {
            Ok(proved) if keeps_symmetry(self.target.engine) => Ok(proved),
            _ => self.proved(context).map(ProvedForm::Plain),
        }
    }

    /// Whether it is a recording that races, but is right with a barrier between calls.
    pub(crate) fn needs_barrier(&self, context: &Context) -> Result<bool> {
        let races = |faults: Vec<Fault>| faults[0].verdict() == Verdict::Race;
        if self.origin != Origin::Recorded || !self.prove(None, context)?.is_err_and(races) {
            return Ok(false);
        }
        if let Some(&known) = self.cache.needs_barrier.get() {
            return Ok(known);
        }
        // The barrier is the caller's, so the engine's limits do not bind it.
        let closed = hcclang_recording::with_closing_barrier(&self.plan);
        let closed = Self::from(Plan { target: Target::GENERIC, ..closed });
        let is_proved = closed.prove(None, context)?.is_ok();
        Ok(*self.cache.needs_barrier.get_or_init(|| is_proved))
    }

    /// The same steps, held to another Target's limits.
    pub(crate) fn for_target(&self, target: Option<Target>) -> Self {
        match target.filter(|target| target.name != self.target.name) {
            Some(target) => self.with_header(Arc::new(Plan { target, ..Plan::clone(&self.plan) })),
            None => self.clone(),
        }
    }

    /// The Plan as it runs within a scope's round size.
    pub(crate) fn in_rounds(&self, scope: &Scope) -> Self {
        let entry = BundleEntry { plan: Arc::clone(&self.plan), scope: scope.clone() };
        let limited = entry.limited_plan();
        if Arc::ptr_eq(&limited, &self.plan) { self.clone() } else { self.with_header(limited) }
    }

    /// The handle of a changed copy of what this one dereferences to.
    fn with_header(&self, changed: Arc<Plan>) -> Self {
        let Some(plan) = &self.symmetric else { return changed.into() };
        let mut plan = SymmetricPlan::clone(plan);
        plan.base = Plan { ranks: plan.base.ranks, ..Arc::unwrap_or_clone(changed) };
        plan.into()
    }

    pub(crate) fn stats(&self) -> PlanStats {
        let images = self.symmetric.as_ref().map_or(1, |plan| u64::from(plan.symmetry.order()));
        let listed = self.listed();
        let mut stats = PlanStats::default();
        listed.steps().for_each(|(_, step)| match step.action {
            Action::Transfer(_) => stats.transfers += images,
            Action::Wait(_) => stats.waits += images,
            Action::Signal(_) | Action::Launch => {}
        });
        let scratch = |part: &RankPlan| {
            let slots = part.slots.iter().filter(|slot| slot.kind == SlotKind::Scratch);
            slots.fold(0.0, |sum, slot| sum + slot.shape.units() as f64) / self.grain.max(1) as f64
        };
        stats.queues = listed.ranks.iter().map(|part| part.queues.len()).max().unwrap_or(0);
        stats.scratch_blocks = listed.ranks.iter().map(scratch).fold(0.0, f64::max);
        stats
    }
}
