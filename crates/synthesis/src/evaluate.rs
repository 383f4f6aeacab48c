//! The steps that evaluate one candidate, from the cheapest to the most expensive.

use std::collections::BTreeMap;

use hcclang_algorithms::AlgorithmError;
use hcclang_check::CheckError;
use hcclang_compile::CompileError;
use hcclang_ir::{Interrupt, Interrupted, ProgramError, Symmetry, UnrollError};
use hcclang_simulate::{PredictError, PredictedRun, predict_with_bound};
use hcclang_topology::NoPath;
use hcclang_transform::ProofError;
use rustc_hash::FxHashMap;

use crate::budget::Excess;
use crate::forms::{AnyProgram, CompiledPlan};
use crate::problem::Problem;

/// Why a candidate is dropped.
#[derive(Debug, Clone, thiserror::Error)]
pub enum CandidateError {
    /// It does not suit the cluster or the Target.
    #[error("{0}")]
    Unsuitable(String),
    /// It does not fit in the time or the memory that is left.
    #[error("{0}")]
    Excess(Excess),
    /// The work on it was given up.
    #[error("interrupted")]
    Interrupted,
}

macro_rules! candidate_errors {
    ($($error:ty $(: $interrupted:pat)?),+) => {$(
        impl From<$error> for CandidateError {
            fn from(error: $error) -> Self {
                $(if matches!(error, $interrupted) {
                    return Self::Interrupted;
                })?
                Self::Unsuitable(error.to_string())
            }
        }
    )+};
}

candidate_errors! {
    AlgorithmError: AlgorithmError::Interrupted(_),
    CheckError: CheckError::Interrupted(_),
    CompileError: CompileError::Interrupted(_),
    Interrupted: Interrupted,
    NoPath,
    PredictError: PredictError::Interrupted,
    ProgramError,
    ProofError: ProofError::Interrupted(_),
    UnrollError: UnrollError::Interrupted(_)
}

/// The load that a Program puts on the links.
pub struct LinkTraffic {
    /// A lower bound on the seconds of any Plan compiled from the Program.
    pub min_time: f64,
    /// Each layer's share of the bytes that move between ranks.
    pub layers: Vec<(u8, f64)>,
}

/// For a symmetric Program with many images, only some of them count.
pub fn traffic(
    problem: &Problem,
    program: &AnyProgram,
    interrupt: &Interrupt,
) -> Result<LinkTraffic, CandidateError> {
    /// About how many routes are looked up for those images.
    const ROUTES: usize = 1 << 17;
    let (topology, base) = (problem.request.topology, program.base());
    let symmetry = match program {
        AnyProgram::Plain(_) => &Symmetry::none(problem.ranks()),
        AnyProgram::Symmetric(program) => &program.symmetry,
    };
    // For each representative, receiver and layer: the blocks that it sends, and the least bytes.
    let mut sent = FxHashMap::<_, [f64; 2]>::default();
    for operation in base.operations().iter().filter(|it| it.src.rank != it.dst.rank) {
        interrupt.poll()?;
        let back = symmetry.inverse(symmetry.locate(operation.src.rank).1);
        let ends = [operation.src.rank, operation.dst.rank].map(|rank| symmetry.apply(back, rank));
        let units = operation.src.units(base.grain());
        let blocks = (units.end - units.start) as f64 / base.grain() as f64;
        let sums = sent.entry((ends, operation.control.layer)).or_default();
        sums[0] += blocks;
        sums[1] += (blocks * problem.block - problem.alignment()).max(0.0);
    }
    let mut loads = vec![0.0; topology.links().len()];
    let mut layers = BTreeMap::new();
    let stride = (sent.len() * symmetry.order() as usize / ROUTES) | 1;
    for shift in symmetry.shifts().step_by(stride) {
        for (&([from, to], layer), &[blocks, least]) in &sent {
            interrupt.poll()?;
            let route =
                topology.route(symmetry.apply(shift, from), symmetry.apply(shift, to), layer)?;
            *layers.entry(route.layer).or_insert(0.0) += blocks;
            route.loads().for_each(|(link, share)| loads[link] += share * least);
        }
    }
    let busy = loads.iter().zip(topology.peak_capacities()).map(|(bytes, rate)| bytes / rate);
    let all: f64 = layers.values().sum();
    Ok(LinkTraffic {
        min_time: busy.fold(0.0, f64::max) / problem.link_gain,
        layers: layers.into_iter().map(|(layer, blocks)| (layer, blocks / all)).collect(),
    })
}

pub fn time(
    problem: &Problem,
    plan: &CompiledPlan,
    interrupt: &Interrupt,
) -> Result<PredictedRun, CandidateError> {
    let (topology, cut) = (problem.request.topology, problem.cut.clone());
    let mut prediction =
        predict_with_bound(plan.timed(), &problem.call, cut, topology, false, interrupt)?;
    problem.weigh(plan.timed().base(), &mut prediction, interrupt)?;
    Ok(prediction)
}
