//! Reductions with one exchange, for an engine whose queues are slow cores.
//!
//! All peers write their terms to a hub at once. One core would take longer to add them than they
//! took to arrive, so several cores each fold a slice. Those cores start while the terms travel.
//!
//! The terms are added in the order of the ranks. So hubs that add the same data get the same bits.

use hcclang_ir::{Initiator, Interrupted, OpControl, OpKind, Side, aiv, counted};

use crate::engine::Strategy;
use crate::evaluate::CandidateError;
use crate::hubs::{Hubs, nth};
use crate::problem::Problem;
use crate::search::{Candidate, Search};

/// With more ranks, a direct exchange has too many transfers to be worth timing.
const MAX_RANKS: u32 = 128;

/// The cores that fold.
#[derive(Clone, Copy)]
struct Folders {
    count: u16,
    /// Whether they start before those that send. That delays the terms, but a folder that starts
    /// last has still to poll for every one of them.
    start_first: bool,
}

impl Folders {
    fn all() -> impl Iterator<Item = Self> {
        let late = [1, 2, 3, 4, 6, 10, 16].map(|count| Self { count, start_first: false });
        late.into_iter().chain([1, 2, 3, 4].map(|count| Self { count, start_first: true }))
    }
}

pub fn explore(search: &Search) -> Result<(), Interrupted> {
    let problem = &search.problem;
    if !Strategy::of(&problem.request).sliced_folds || problem.ranks() > MAX_RANKS {
        return Ok(());
    }
    let room = aiv::BLOCKS.saturating_sub(problem.ranks()).max(1);
    let ways = Vec::from_iter(Hubs::for_sums(problem).chain(Hubs::one_shot(problem)));
    let choices = ways.iter().flat_map(|hubs| {
        let fits = |&Folders { count, .. }: &Folders| {
            u32::from(count) <= room && f64::from(count - 1) * problem.alignment() <= hubs.bytes
        };
        Folders::all().filter(fits).map(move |folders| (hubs, folders))
    });
    let choices = Vec::from_iter(choices);
    search.submit(&choices, |&(hubs, folders)| candidate(problem, hubs, folders)).map(drop)
}

fn candidate(
    problem: &Problem,
    hubs: &Hubs,
    folders: Folders,
) -> Result<Candidate, CandidateError> {
    let Folders { count: slices, start_first } = folders;
    let in_lane = |lane| OpControl { lane: Some(lane), ..OpControl::default() };
    let (mut program, source) = problem.empty_program("sliced");
    let by = |initiator| OpControl { by: Some(initiator), ..OpControl::default() };
    let ranks = problem.ranks();
    let mut terms = Vec::new();
    for &hub in &hubs.ranks {
        let own = hubs.part(&program, hub, hub, Side::Input)?;
        let is_own = |rank| rank == hub && !start_first;
        let term = |rank| if is_own(rank) { Ok(own) } else { program.scratch(hub, own) };
        let all = (0..ranks).map(term).collect::<Result<Vec<_>, _>>()?;
        // Blocks start in the order of their first tasks.
        for lane in (0..slices).filter(|_| start_first) {
            let slice = |chunk| nth(chunk, lane.into(), slices.into());
            program.push(
                OpKind::Copy,
                slice(own)?,
                slice(all[hub as usize])?,
                in_lane(lane),
                source,
            )?;
        }
        terms.push(all);
    }
    // A rank's blocks start one after another. Each rank begins with its next peer, so that a hub's
    // terms also arrive one after another, as fast as it can poll for them.
    for shift in 1..ranks {
        for (&hub, terms) in hubs.ranks.iter().zip(&terms) {
            let from = (hub + ranks - shift) % ranks;
            let input = hubs.part(&program, hub, from, Side::Input)?;
            program.push(OpKind::Copy, input, terms[from as usize], by(Initiator::Src), source)?;
        }
    }
    let mut sums = Vec::new();
    for (&hub, terms) in hubs.ranks.iter().zip(&terms) {
        // Peers can read a sum only from scratch. In place, the output is the hub's own term.
        let is_staged = hubs.receivers(hub).next().is_some() || problem.request.in_place;
        let sum = if is_staged {
            program.scratch(hub, terms[0])?
        } else {
            hubs.accumulator(&mut program, hub)?
        };
        for lane in 0..slices {
            let control = in_lane(lane);
            let slice = |chunk| nth(chunk, lane.into(), slices.into());
            for (rank, &term) in terms.iter().enumerate() {
                let kind = if rank == 0 { OpKind::Copy } else { OpKind::Reduce };
                program.push(kind, slice(term)?, slice(sum)?, control, source)?;
            }
            if is_staged && hubs.sink.is_none_or(|sink| sink == hub) {
                let output = hubs.part(&program, hub, hub, Side::Output)?;
                program.push(OpKind::Copy, slice(sum)?, slice(output)?, control, source)?;
            }
        }
        sums.push(sum);
    }
    for (&hub, sum) in hubs.ranks.iter().zip(sums) {
        for rank in hubs.receivers(hub) {
            let output = hubs.part(&program, hub, rank, Side::Output)?;
            program.push(OpKind::Copy, sum, output, by(Initiator::Dst), source)?;
        }
    }
    let what = if hubs.is_split { "Each part" } else { "All the data" };
    let cores = counted(slices, "core");
    let description = format!("{what} is sent by all peers at once, and folded by {cores}.");
    Ok(Candidate { program, description })
}
