//! Runs the passes of the proof in order. Only this file makes a [`Proved`].

use std::collections::BTreeSet;
use std::sync::Arc;

use hcclang_ir::{Fault, Interrupt, Interrupted, Plan, UnrollError, parallel_join};
use hcclang_topology::Topology;

use crate::engine::aicpu::enqueue::{self, AicpuKernelRun};
use crate::engine::aicpu::links;
use crate::error::{CheckError, fail_on};
use crate::events::{Events, LinkFilter};
use crate::orbits::Orbits;
use crate::order::HappensBefore;
use crate::symmetric::ProvedSymmetric;
use crate::tree::SpanningTree;
use crate::{engine, flags, form, memory, messages, paths, races, results, sequence};

/// A Plan with its proof, which covers all but [`ProofReport::unproved`]. Only [`check`] makes one.
#[derive(Debug, Clone)]
pub struct Proved {
    plan: Arc<Plan>,
    report: ProofReport,
}

impl Proved {
    /// The Plan.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// What else the proof found.
    pub fn report(&self) -> &ProofReport {
        &self.report
    }
}

impl ProvedSymmetric {
    /// The plain Plan, of which this is the proof too.
    pub fn unroll(&self, interrupt: &Interrupt) -> Result<Proved, UnrollError> {
        Ok(Proved { plan: Arc::new(self.plan().unroll(interrupt)?), report: self.report().clone() })
    }
}

/// What a proof finds beyond correctness.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ProofReport {
    /// Whether outputs that combine the same contributions do so by the same tree, up to swapping
    /// two operands, and so hold the same bits in floating point.
    pub same_bits: bool,
    /// Whether every such tree is `((rank 0 op rank 1) op rank 2) ...`.
    pub rank_order: bool,
    /// Whether every run reduces by the same trees. It is false if some atomic reductions into one
    /// place are unordered, and then so are the two above.
    pub repeatable: bool,
    /// The outputs that could not be judged. The verdict is then `unproved`, and not `ok`.
    pub unproved: Option<String>,
    /// Why calls cannot follow one another without a barrier, the input unchanged.
    pub warnings: Vec<Fault>,
}

/// Proves a Plan for every interleaving of its queues, and for every call that it serves.
pub fn check(plan: Arc<Plan>, interrupt: &Interrupt) -> Result<Proved, CheckError> {
    let report = prove(&plan, interrupt)?;
    Ok(Proved { plan, report })
}

pub(crate) fn prove(plan: &Plan, interrupt: &Interrupt) -> Result<ProofReport, CheckError> {
    let (formed, events) =
        parallel_join(|| form::check(plan, None, interrupt), || Events::new(plan, interrupt));
    formed?;
    let kernels = engine::check_rules(plan, interrupt)?;
    let mut events = events?;
    let reuses = flags::run(&mut events, interrupt)?;
    let events = &events;
    let mut tree = SpanningTree::new(events, LinkFilter { pacing: true });
    flags::check_reuse(events, &reuses, &mut HappensBefore::new(events, &tree, interrupt))?;
    enqueue::check_posts(events, &kernels, &mut HappensBefore::new(events, &tree, interrupt))?;
    drop(kernels);
    if events.has_pacing() {
        tree = SpanningTree::new(events, LinkFilter { pacing: false });
    }
    let order = || HappensBefore::new(events, &tree, interrupt);
    let (unordered, values) = parallel_join(
        || sequence::check(events, &mut order(), interrupt),
        || {
            let mut order = order();
            let memory = memory::run(events, &mut order, interrupt)?;
            fail_on(messages::order::faults(events, races::violations(order.unmet()?)))?;
            let repeatable = memory.is_repeatable(&mut order)?;
            let bits = results::check_outputs(events, &memory, repeatable, interrupt)?;
            let changes = results::changed_inputs(events, &memory, interrupt)?;
            Ok::<_, CheckError>((bits, repeatable, changes))
        },
    );
    let ((bits, repeatable, mut warnings), unordered) = (values?, unordered?);
    if !plan.collective.states_no_result() {
        fail_on(std::mem::take(&mut warnings))?;
    }
    if !unordered.is_empty() {
        warnings.push(
            messages::order::barrier_warning(plan.origin).ok_or(CheckError::Faults(unordered))?,
        );
    }
    let unproved = messages::results::unproved_outputs(&plan.collective);
    let (same_bits, rank_order) = (bits.same, bits.rank_order);
    Ok(ProofReport { same_bits, rank_order, repeatable, unproved, warnings })
}

/// Why a cluster cannot run a proved Plan: it lacks a path, or the Plan breaks a rule of its chip
/// or of its kind of link. The cluster must have as many ranks as the Plan. Groups of several shapes
/// must each be able to run it.
pub fn check_cluster(
    proved: &Proved,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    cluster_faults(Orbits::Plain(proved.plan()), topology, interrupt)
}

pub(crate) fn cluster_faults(
    orbits: Orbits,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    for topology in topology.shapes() {
        let mut faults = paths::missing_paths(orbits, topology, interrupt)?;
        if faults.is_empty() {
            faults = engine::check_cluster_rules(orbits, topology, interrupt)?;
        }
        if !faults.is_empty() {
            return Ok(faults);
        }
    }
    Ok(Vec::new())
}

/// The network layers on which a proved Plan for the AICPU keeps the rules of RoCE, all at once.
pub fn roce_layers(proved: &Proved, interrupt: &Interrupt) -> Result<BTreeSet<u8>, Interrupted> {
    links::roce_layers(Orbits::Plain(proved.plan()), interrupt)
}

/// Proves that AICPU kernels may enqueue a proved Plan's steps in this order: the posts to each
/// channel run as they were enqueued, and no kernel waits for ever for room on a thread.
///
/// Every step that `kernels` name must exist.
pub fn check_enqueue_order(
    proved: &Proved,
    kernels: &[AicpuKernelRun],
    interrupt: &Interrupt,
) -> Result<(), CheckError> {
    let mut events = Events::new(proved.plan(), interrupt)?;
    flags::run(&mut events, interrupt)?;
    let tree = SpanningTree::new(&events, LinkFilter { pacing: false });
    enqueue::check_posts(&events, kernels, &mut HappensBefore::new(&events, &tree, interrupt))?;
    enqueue::check_room(&events, kernels, interrupt)
}
