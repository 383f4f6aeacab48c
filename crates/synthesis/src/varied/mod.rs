//! The V variants, whose blocks have the lengths of some [`samples`].
//!
//! A Plan serves every count, and the counts change from call to call. So [`rails`], the paths and
//! [`trees`] are judged on several samples, and on one with the hot ranks elsewhere. The library is
//! searched apart, on the samples alone, so that the result is never slower on them than it is.

mod rails;
pub mod samples;
mod trees;

use std::collections::BTreeMap;
use std::time::Instant;

use hcclang_ir::{Interrupt, Plan};
use hcclang_simulate::{PredictError, predict};

use crate::problem::Problem;
use crate::request::SynthesisRequest;
use crate::result::{StopReason, SynthesisError, SynthesisProgress, SynthesisResult};
use crate::search::{CandidateFamily, Search};
use crate::{library, paths};
use samples::mean_estimate;

/// For less, the library's algorithm is kept. It is simpler, and may need no counts but a rank's own.
const LEAST_GAIN: f64 = 1.005;

const TAILORED: &[CandidateFamily] = &[
    CandidateFamily { name: "rails", explore: rails::explore },
    CandidateFamily { name: "trees", explore: trees::explore },
    CandidateFamily { name: "paths", explore: paths_unless_near_bound },
];

const LIBRARY: &[CandidateFamily] = &[
    CandidateFamily { name: "the library", explore: library::early },
    CandidateFamily { name: "the library", explore: library::late },
];

/// Paths fit one matrix closely, and take long on many ranks. There they only beat a poor result.
fn paths_unless_near_bound(search: &Search) -> Result<(), hcclang_ir::Interrupted> {
    const FEW_RANKS: u32 = 16;
    let is_good = search.best().is_some_and(|best| 0.85 * best <= search.problem.bound);
    if is_good && search.problem.ranks() > FEW_RANKS { Ok(()) } else { paths::explore(search) }
}

pub fn synthesize(
    request: &SynthesisRequest,
    deadline: Option<Instant>,
    on_progress: &(dyn Fn(SynthesisProgress) + Sync),
    interrupt: &Interrupt,
) -> Result<SynthesisResult, SynthesisError> {
    let search =
        |problem, families| Search::new(problem).run(families, deadline, on_progress, interrupt);
    let problem = Problem::new(*request, interrupt)?;
    let first = [problem.call.clone()];
    let calls = if request.samples.is_empty() { &first[..] } else { request.samples };
    let tailored = search(Problem::new(*request, interrupt)?.with_hot_ranks_moved()?, TAILORED);
    // What was found is timed even after an interrupt.
    let (topology, never) = (request.topology, &Interrupt::default());
    let lengths = problem.blocks.clone();
    let mut found = match tailored {
        Ok(found) if found.stop_reason != StopReason::Complete => found,
        Err(SynthesisError::NothingFits { .. }) => search(problem, LIBRARY)?,
        tailored => match (tailored?, search(problem, LIBRARY)) {
            (tailored, Ok(usual)) => {
                let time = |it: &SynthesisResult| -> Result<f64, PredictError> {
                    Ok(mean_estimate(it.plan.plan(), calls, topology, never)?.time)
                };
                let (candidates, hccl) =
                    (tailored.candidates + usual.candidates, usual.hccl.clone());
                let stop_reason = usual.stop_reason;
                let faster =
                    if LEAST_GAIN * time(&tailored)? < time(&usual)? { tailored } else { usual };
                SynthesisResult { candidates, hccl, stop_reason, ..faster }
            }
            (tailored, Err(SynthesisError::Interrupted(_))) => {
                SynthesisResult { stop_reason: StopReason::Interrupted, ..tailored }
            }
            (tailored, Err(_)) => tailored,
        },
    };
    found.prediction = predict(found.plan.plan(), &calls[0], topology, false, never)?;
    found.layers = layer_shares(found.plan.plan(), &lengths, request);
    Ok(found)
}

/// Each layer's share of the bytes that move between ranks, for blocks of these mean lengths.
fn layer_shares(plan: &Plan, lengths: &[f64], request: &SynthesisRequest) -> Vec<(u8, f64)> {
    let mut layers = BTreeMap::new();
    for (_, transfer) in plan.transfers() {
        let (piece, to) = (transfer.piece, transfer.dst.rank);
        let bytes = lengths[piece.length as usize] * piece.width() as f64 * f64::from(piece.blocks);
        for source in transfer.sources.iter().filter(|source| source.rank != to && bytes > 0.0) {
            if let Ok(route) = request.topology.route(source.rank, to, transfer.layer) {
                *layers.entry(route.layer).or_insert(0.0) += bytes;
            }
        }
    }
    let all: f64 = layers.values().sum();
    layers.into_iter().map(|(layer, bytes)| (layer, bytes / all)).collect()
}
