//! AllGatherV and ReduceScatterV: each block is cut into pieces of about one size, and each piece
//! takes its own tree. A long block thus leaves its rank, or reaches it, over all of its links.

use hcclang_ir::{CollectiveKind as Kind, Interrupted, counted};

use crate::evaluate::CandidateError;
use crate::lower::{LoweringStyle, lower};
use crate::overlay::Overlay;
use crate::schedule::{PieceSchedule, RoutedPiece};
use crate::search::{Candidate, Search};
use crate::timetable::list_schedule;
use crate::trees::packing::{self, PackingWeights};
use crate::trees::problem::{TreeProblem, TreeSet};
use crate::wiring;

/// The most hops in one schedule, unless it has more with one piece for each block.
const HOPS: u64 = 1 << 15;

/// The units in a block, which is also the most pieces.
const GRAIN: u64 = 1 << 12;

#[derive(Clone, Copy)]
struct TreeParams<'a> {
    overlay: &'a Overlay,
    /// Of a block of the mean length.
    pieces: u64,
    /// As in [`PackingWeights`].
    depth: f32,
    style: LoweringStyle,
}

pub fn explore(search: &Search) -> Result<(), Interrupted> {
    let Search { problem, interrupt, .. } = search;
    let ranks = u64::from(problem.ranks());
    if ranks == 1 || !matches!(problem.request.kind, Kind::AllGatherV | Kind::ReduceScatterV) {
        return Ok(());
    }
    let overlays = search.map(&[2, 4], |&degree| {
        let wires = wiring::sparse(&problem.request, degree, interrupt)?;
        Ok(Overlay::new(problem.request.topology, &wires))
    })?;
    let most = (HOPS / (ranks * ranks)).max(1);
    let (depth, style) = (0.5, LoweringStyle::Pushed);
    let mut best = TreeParams { overlay: &overlays[0], pieces: 1, depth, style };
    let mut least = f64::INFINITY;
    for choice in 0..4 {
        let next = match choice {
            0 => Vec::from_iter(
                [1, 2, 4, 8, 16, 32]
                    .into_iter()
                    .filter(|&pieces| pieces <= most)
                    .map(|pieces| TreeParams { pieces, ..best }),
            ),
            1 => Vec::from_iter(
                LoweringStyle::all(problem)[1..].iter().map(|&style| TreeParams { style, ..best }),
            ),
            2 => [0.1, 2.0].map(|depth| TreeParams { depth, ..best }).to_vec(),
            _ if overlays[1].edges == overlays[0].edges => Vec::new(),
            _ => vec![TreeParams { overlay: &overlays[1], ..best }],
        };
        let times = search.submit(&next, |params| candidate(search, params))?;
        for (params, time) in next.into_iter().zip(times) {
            if let Some(time) = time.filter(|&time| time < least) {
                (best, least) = (params, time);
            }
        }
    }
    Ok(())
}

fn candidate(search: &Search, params: &TreeParams) -> Result<Candidate, CandidateError> {
    let (Search { problem, interrupt, .. }, overlay) = (search, params.overlay);
    let bytes = (problem.block / params.pieces as f64).max(1.0);
    // Each piece, with how far into its block it lies. Packing takes the blocks' first pieces first.
    let mut parts = Vec::new();
    for (hub, length) in (0..).zip(&problem.blocks) {
        let count = ((length / bytes).round() as u64).clamp(1, GRAIN);
        let part = |nth: u64| (hub, GRAIN * nth / count..GRAIN * (nth + 1) / count);
        parts.extend((0..count).map(part));
    }
    parts.sort_by_key(|(_, units)| units.start + units.end);
    let reduces = problem.request.kind == Kind::ReduceScatterV;
    let task = TreeProblem {
        overlay,
        hubs: &Vec::from_iter(parts.iter().map(|part| part.0)),
        slices: &[bytes],
        largest: bytes,
        reduces,
        broadcasts: !reduces,
        reduce: problem.request.topology.costs().reduce,
    };
    let lag = 1.0 / params.pieces as f32;
    let weights = PackingWeights { depth: params.depth, lag, regrowths: 1 };
    let TreeSet { inward, outward } =
        packing::trees(&task, weights, problem.request.seed, interrupt)?;
    let trees = inward.into_iter().zip(outward);
    let pieces = parts.into_iter().zip(trees).map(|((hub, units), (mut inward, mut outward))| {
        for hop in inward.iter_mut().chain(&mut outward) {
            hop.priority += units.start as f32 / GRAIN as f32;
        }
        let (input, output) = if reduces { (hub, 0) } else { (0, hub) };
        RoutedPiece { input, output, units, hub, sink: None, inward, outward }
    });
    let schedule = PieceSchedule { grain: GRAIN, pieces: pieces.collect() };
    let timetable = list_schedule(problem, overlay, &schedule, 0.0, interrupt)?;
    let program = lower(problem, overlay, &schedule, &timetable, params.style, interrupt)?;
    let description = format!(
        "Tree packing cut the blocks into {} by their lengths, each with its own tree.",
        counted(schedule.pieces.len(), "piece")
    );
    Ok(Candidate { program, description })
}
