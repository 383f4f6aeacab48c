//! Reductions with the fewest dependent steps, for an engine without folds.
//!
//! All peers write their terms to a hub at once. There, adding them one after another would pay
//! the latency of a reduction for each. So the hub adds them in pairs, then the sums in pairs, and
//! so on, with the reductions of one level in different lanes.
//!
//! The pairs depend only on the ranks' numbers. So hubs that add the same data get the same bits.

use hcclang_ir::{
    Chunk, Initiator, Interrupted, OpControl, OpKind, Program, ProgramError, Rank, Side, SourceId,
};

use crate::engine::Strategy;
use crate::evaluate::CandidateError;
use crate::hubs::Hubs;
use crate::lower::LOCAL_LANES;
use crate::problem::Problem;
use crate::search::{Candidate, Search};

/// With more ranks, a rank has too few queues for its peers and its lanes.
const MAX_RANKS: u32 = 64;

pub fn explore(search: &Search) -> Result<(), Interrupted> {
    let problem = &search.problem;
    if !Strategy::of(&problem.request).sums_in_pairs || problem.ranks() > MAX_RANKS {
        return Ok(());
    }
    let choices = Vec::from_iter(Hubs::for_sums(problem).chain(Hubs::one_shot(problem)));
    search.submit(&choices, |hubs| candidate(problem, hubs)).map(drop)
}

fn candidate(problem: &Problem, hubs: &Hubs) -> Result<Candidate, CandidateError> {
    let (mut program, source) = problem.empty_program("pairs");
    let pushed = OpControl { by: Some(Initiator::Src), ..OpControl::default() };
    // All terms are sent first, because in place a sum overwrites its rank's term.
    let mut terms_by_hub = Vec::new();
    for &hub in &hubs.ranks {
        let mut terms = Vec::new();
        for rank in 0..problem.ranks() {
            let input = hubs.part(&program, hub, rank, Side::Input)?;
            if rank == hub {
                terms.push(hubs.accumulator(&mut program, hub)?);
            } else {
                let term = program.scratch(hub, input)?;
                program.push(OpKind::Copy, input, term, pushed, source)?;
                terms.push(term);
            }
        }
        terms_by_hub.push(terms);
    }
    for (&hub, terms) in hubs.ranks.iter().zip(terms_by_hub) {
        let (own, sum) = (hubs.part(&program, hub, hub, Side::Input)?, terms[hub as usize]);
        program.push(OpKind::Copy, own, sum, OpControl::default(), source)?;
        add_in_pairs(&mut program, terms, hub, source)?;
        for rank in hubs.receivers(hub) {
            let output = hubs.part(&program, hub, rank, Side::Output)?;
            program.push(OpKind::Copy, sum, output, pushed, source)?;
        }
    }
    let what = if hubs.is_split { "Each part" } else { "All the data" };
    let description = format!("{what} is sent by all peers at once, and added in pairs.");
    Ok(Candidate { program, description })
}

/// Leaves the sum of all terms in the hub's own. That term's reductions take no lane, and so run in
/// the caller's stream.
pub fn add_in_pairs(
    program: &mut Program,
    terms: Vec<Chunk>,
    hub: Rank,
    source: SourceId,
) -> Result<(), ProgramError> {
    let mut sums = Vec::from_iter((0..).zip(terms));
    while sums.len() > 1 {
        let mut next = Vec::new();
        for pair in sums.chunks(2) {
            let kept = pair.iter().position(|&(rank, _)| rank == hub).unwrap_or(0);
            let (rank, sum) = pair[kept];
            if let Some(&(_, term)) = pair.get(1 - kept) {
                let lane = (rank != hub).then_some(rank as u16 / 2 % LOCAL_LANES);
                let control = OpControl { lane, ..OpControl::default() };
                program.push(OpKind::Reduce, term, sum, control, source)?;
            }
            next.push((rank, sum));
        }
        sums = next;
    }
    Ok(())
}
