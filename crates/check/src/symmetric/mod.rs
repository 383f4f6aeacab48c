//! Proves a [`SymmetricPlan`] on its representatives, with the verdict of its unrolled Plan.
//!
//! No claim is trusted. The Plan *means* its unrolled form, so the ranks' steps are alike by
//! definition, and [`regular`] checks that the shifts also respect the collective and the data. Then:
//!
//! 1. **One run.** Let all images of a step happen at once. A shift moves every rank, so the images
//!    of a signal set different flags, and this is a run of the unrolled Plan. It is simulated on the
//!    representatives alone, whose flags are named as their receivers see them ([`quotient`]).
//! 2. **Order.** An event of the unrolled Plan is an event of a representative and a shift. Each link
//!    from a signal to its wait carries the shift between their ranks. One event precedes another
//!    exactly if a path joins them whose shifts add up to the difference of theirs ([`order`]).
//! 3. **Memory.** Any access is the image of an access to a representative's memory, and images have
//!    the same conflicts and the same order. So only that memory is kept ([`memory`]).
//! 4. **Results.** A value is a term and a shift, so a sum and all its images are stored once
//!    ([`values`]). Shifts take what one output must hold to what its image must hold, so all outputs
//!    are right if the representatives' are ([`results`]).
//!
//! A fault is worded by the messages of the plain proof, on the few ranks that it names.

mod clocks;
mod explain;
mod memory;
mod order;
mod quotient;
mod regular;
mod results;
mod sync;
mod values;

use std::collections::BTreeSet;
use std::sync::Arc;

use hcclang_ir::{Engine, Fault, Interrupt, Interrupted, Plan, SymmetricPlan, UnrollError};
use hcclang_topology::Topology;

pub use quotient::{Representatives, excerpt, spread};

use self::order::ShiftedOrder;
use self::quotient::Quotient;
use crate::engine::aicpu::{self, enqueue, links};
use crate::error::{CheckError, fail_on};
use crate::events::{Events, LinkFilter};
use crate::orbits::Orbits;
use crate::violation::OrderViolation;
use crate::{AicpuKernelRun, ProofReport, engine, form, messages, proof};

/// The most steps to which a Plan is unrolled if it cannot be proved on its representatives.
const UNROLLED_STEPS: u64 = 1 << 22;

/// Wrong flags can fail in different ways in different runs. Up to this many steps, the fault is
/// taken from the run that the plain proof makes.
const RERUN_STEPS: u64 = 1 << 18;

/// A symmetric Plan with its proof. Only [`check_symmetric`] makes one.
#[derive(Debug, Clone)]
pub struct ProvedSymmetric {
    plan: Arc<SymmetricPlan>,
    report: ProofReport,
}

impl ProvedSymmetric {
    /// The Plan.
    pub fn plan(&self) -> &Arc<SymmetricPlan> {
        &self.plan
    }

    /// What else the proof found.
    pub fn report(&self) -> &ProofReport {
        &self.report
    }

    fn on_orbits<R>(
        &self,
        interrupt: &Interrupt,
        pass: impl FnOnce(Orbits) -> Result<R, Interrupted>,
    ) -> Result<R, Interrupted> {
        let plan = &*self.plan;
        if plan.symmetry.axes().is_empty() {
            pass(Orbits::Plain(&plan.base))
        } else if engine::judges_representatives(&plan.base.target) {
            pass(Orbits::Symmetric(&Representatives::of(plan)))
        } else {
            pass(Orbits::Plain(&unrolled(plan, interrupt)?))
        }
    }
}

/// Proves what [`check`](crate::check) would prove of the unrolled Plan, at a cost that follows the
/// representatives' steps.
pub fn check_symmetric(
    plan: Arc<SymmetricPlan>,
    interrupt: &Interrupt,
) -> Result<ProvedSymmetric, CheckError> {
    let report = prove(&plan, interrupt)?;
    Ok(ProvedSymmetric { plan, report })
}

/// As [`check_cluster`](crate::check_cluster). The cluster need have no symmetry.
pub fn check_symmetric_cluster(
    proved: &ProvedSymmetric,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    proved.on_orbits(interrupt, |orbits| proof::cluster_faults(orbits, topology, interrupt))
}

/// As [`roce_layers`](crate::roce_layers).
pub fn symmetric_roce_layers(
    proved: &ProvedSymmetric,
    interrupt: &Interrupt,
) -> Result<BTreeSet<u8>, Interrupted> {
    proved.on_orbits(interrupt, |orbits| links::roce_layers(orbits, interrupt))
}

/// As [`check_enqueue_order`](crate::check_enqueue_order), for the kernels of the representatives.
/// Every other rank must enqueue its steps in the order of its representative.
pub fn check_symmetric_enqueue_order(
    proved: &ProvedSymmetric,
    kernels: &[AicpuKernelRun],
    interrupt: &Interrupt,
) -> Result<(), CheckError> {
    let listed = Representatives::of(proved.plan());
    let passes = || {
        let (quotient, _) = Quotient::run(&listed, interrupt)?;
        let mut order = ShiftedOrder::new(&quotient, LinkFilter { pacing: false }, interrupt);
        sync::check_posts(&quotient, kernels, &mut order)?;
        enqueue::check_room(&quotient.events, kernels, interrupt)
    };
    passes().map_err(|error| spread(&proved.plan.symmetry, error))
}

pub fn prove(plan: &SymmetricPlan, interrupt: &Interrupt) -> Result<ProofReport, CheckError> {
    regular::check_header(plan)?;
    if plan.symmetry.axes().is_empty() {
        return proof::prove(&plan.base, interrupt);
    }
    let spread = |error| spread(&plan.symmetry, error);
    form::check_representatives(&plan.base, &plan.symmetry, None, interrupt).map_err(spread)?;
    regular::check_steps(plan, interrupt).map_err(spread)?;
    let steps = plan.unrolled_size().steps;
    let prove_unrolled = || proof::prove(&unrolled(plan, interrupt)?, interrupt);
    match regular::check_provable(plan, interrupt) {
        Err(CheckError::Faults(_)) if steps <= UNROLLED_STEPS => return prove_unrolled(),
        other => other.map_err(spread)?,
    }

    let listed = Representatives::of(plan);
    let kernels = match plan.base.target.engine {
        Engine::Aicpu => {
            aicpu::check(&listed.sparse, &plan.channels(), interrupt).map_err(spread)?
        }
        Engine::Generic | Engine::Cpu | Engine::Ccu | Engine::Aiv => Vec::new(),
    };
    let rerun = |error| match error {
        CheckError::Faults(_) if steps <= RERUN_STEPS => {
            prove_unrolled().err().unwrap_or_else(|| spread(error))
        }
        _ => spread(error),
    };
    let (quotient, reuses) = Quotient::run(&listed, interrupt).map_err(rerun)?;
    let mut order = ShiftedOrder::new(&quotient, LinkFilter { pacing: true }, interrupt);
    sync::check_reuse(&quotient, &reuses, &mut order).map_err(rerun)?;
    sync::check_posts(&quotient, &kernels, &mut order).map_err(spread)?;
    if quotient.events.has_pacing() {
        order = ShiftedOrder::new(&quotient, LinkFilter { pacing: false }, interrupt);
    }
    let mut report = prove_data(&quotient, &mut order, interrupt).map_err(spread)?;
    let overlaps = sync::check_sequence(&quotient, &mut order, interrupt)?;
    if !overlaps.is_empty() {
        let warning = messages::order::barrier_warning(plan.base.origin);
        report.warnings.push(warning.ok_or_else(|| spread(CheckError::Faults(overlaps)))?);
    }
    Ok(report)
}

/// Proves that there is no race, and that the results are right.
fn prove_data(
    quotient: &Quotient,
    order: &mut ShiftedOrder,
    interrupt: &Interrupt,
) -> Result<ProofReport, CheckError> {
    let memory = memory::run(quotient, order, interrupt)?;
    let race = |_: &Events, earlier, later| OrderViolation::Race { earlier, later };
    fail_on(quotient.faults(order.unmet()?, race, interrupt)?)?;
    let bits = results::check(quotient, &memory, interrupt)?;
    Ok(ProofReport {
        same_bits: bits.same,
        rank_order: bits.rank_order,
        repeatable: true,
        unproved: None,
        warnings: Vec::new(),
    })
}

/// For a Plan that is valid, and has no more than [`UNROLLED_STEPS`].
fn unrolled(plan: &SymmetricPlan, interrupt: &Interrupt) -> Result<Plan, Interrupted> {
    plan.unroll(interrupt).map_err(|error| match error {
        UnrollError::Interrupted(stop) => stop,
        other => unreachable!("a small valid Plan unrolls: {other}"),
    })
}
