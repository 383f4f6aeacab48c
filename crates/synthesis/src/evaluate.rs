//! The steps that evaluate one candidate, from the cheapest to the most expensive.

use std::collections::BTreeMap;
use std::sync::Arc;

use hcclang_algorithms::AlgorithmError;
use hcclang_check::Proved;
use hcclang_compile::{CompileError, compile_for};
use hcclang_ir::{Interrupt, Interrupted, Plan, Program, ProgramError};
use hcclang_simulate::{PredictError, PredictedRun, predict};
use hcclang_topology::NoPath;
use hcclang_transform::ProofError;

use crate::problem::Problem;

/// Why a candidate is dropped.
#[derive(Debug)]
pub enum CandidateError {
    /// It does not suit the cluster or the Target.
    Unsuitable(String),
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
    CompileError: CompileError::Interrupted(_),
    Interrupted: Interrupted,
    NoPath,
    PredictError: PredictError::Interrupted,
    ProgramError,
    ProofError: ProofError::Interrupted(_)
}

/// The load that a Program puts on the links.
pub struct LinkTraffic {
    /// A lower bound on the seconds of any Plan compiled from the Program.
    pub min_time: f64,
    /// Each layer's share of the bytes that move between ranks.
    pub layers: Vec<(u8, f64)>,
}

pub fn traffic(
    problem: &Problem,
    program: &Program,
    interrupt: &Interrupt,
) -> Result<LinkTraffic, CandidateError> {
    let (topology, grain) = (problem.request.topology, program.grain());
    let mut loads = vec![0.0; topology.links().len()];
    let mut layers = BTreeMap::new();
    for operation in program.operations().iter().filter(|it| it.src.rank != it.dst.rank) {
        interrupt.poll()?;
        let (from, to, units) =
            (operation.src.rank, operation.dst.rank, operation.src.units(grain));
        let blocks = (units.end - units.start) as f64 / grain as f64;
        let route = topology.route(from, to, operation.control.layer)?;
        *layers.entry(route.layer).or_insert(0.0) += blocks;
        let least = (blocks * problem.block - problem.alignment()).max(0.0);
        route.loads().for_each(|(link, share)| loads[link] += share * least);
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
    program: Program,
    interrupt: &Interrupt,
) -> Result<(Plan, PredictedRun), CandidateError> {
    let topology = problem.request.topology;
    let plan = compile_for(&program, problem.request.target, Some(topology), interrupt)?;
    drop(program);
    let mut prediction = predict(&plan, &problem.call, topology, false, interrupt)?;
    problem.weigh(&plan, &mut prediction, interrupt)?;
    Ok((plan, prediction))
}

pub fn prove(
    problem: &Problem,
    plan: Plan,
    interrupt: &Interrupt,
) -> Result<Proved, CandidateError> {
    match hcclang_transform::prove(Arc::new(plan), Some(problem.request.topology), interrupt) {
        Err(ProofError::Faults { mut faults, on_cluster: true, .. }) => {
            Err(CandidateError::Unsuitable(faults.swap_remove(0).title))
        }
        proof => Ok(proof?),
    }
}
