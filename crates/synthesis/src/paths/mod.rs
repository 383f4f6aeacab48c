//! Scatter, Gather and the All2Alls: each block is divided among paths, some of them through relays.

mod routing;

use hcclang_ir::{CollectiveKind as Kind, Interrupted, counted};
use rustc_hash::FxHashMap;

use crate::evaluate::CandidateError;
use crate::lower::{LoweringStyle, lower};
use crate::overlay::Overlay;
use crate::schedule::{PieceSchedule, RoutedPiece, ScheduledHop};
use crate::search::{Candidate, Search};
use crate::split::apportion;
use crate::timetable::list_schedule;
use routing::{BlockDemand, PathFinder};

/// The units in a block, and the smallest share of a block that a path may get.
const GRAIN: u64 = 1 << 12;
const LEAST_SHARE: f64 = 1.0 / 512.0;

/// The most hops in one schedule, unless it has more even without slicing.
const HOPS: usize = 1 << 16;

#[derive(Clone, Copy)]
struct PathParams<'a> {
    /// How the shares were found, as the subject of a sentence.
    method: &'static str,
    demands: &'a [BlockDemand],
    /// How many pieces a block is cut into, so that relays can forward them as they arrive.
    slices: u64,
    /// Whether data on a direct path is cut too.
    slices_all: bool,
    style: LoweringStyle,
}

pub fn explore(search: &Search) -> Result<(), Interrupted> {
    let Search { problem, interrupt, .. } = search;
    let kind = problem.request.kind;
    let moves_blocks =
        matches!(kind, Kind::Scatter | Kind::Gather | Kind::All2All | Kind::All2AllV);
    if problem.ranks() == 1 || !moves_blocks {
        return Ok(());
    }
    let finder = PathFinder::new(problem, interrupt)?;
    let shortest = finder.shortest()?;
    let plain = PathParams {
        method: "Routing by the fewest hops",
        demands: &shortest,
        slices: 1,
        slices_all: false,
        style: LoweringStyle::Free,
    };
    submit(search, &finder, &[plain])?;
    if search.is_near_bound() {
        return Ok(());
    }

    let mut splits = Vec::new();
    let mut known = shortest.clone();
    if finder.time(&shortest) > problem.bound * 1.001 && finder.generate_paths(&mut known)? {
        let optimal =
            search.map(&[0.003, 0.3], |&relay_penalty| finder.optimal(&known, relay_penalty))?;
        splits.extend(optimal.into_iter().flatten().map(|demands| ("The split LP", demands)));
        let parts = if splits.is_empty() { &[1, 4][..] } else { &[1] };
        let rounded = search.map(parts, |&parts| finder.rounded(&known, parts))?;
        splits.extend(rounded.into_iter().map(|demands| ("Routing by prices", demands)));
    }
    let splits = splits.iter().map(|(method, demands)| PathParams { method, demands, ..plain });
    let mut param_sets = Vec::new();
    // Copies out of scratch overlap with transfers only if the blocks are sliced.
    let is_staged = problem.request.in_place || !problem.request.target.shares_user_buffers;
    for params in std::iter::once(plain).chain(splits) {
        let mut paths = params.demands.iter().flat_map(|demand| &demand.paths);
        let relays = paths.any(|(path, share)| path.len() > 1 && *share >= LEAST_SHARE);
        let most = if relays || is_staged { (HOPS / shortest.len()).max(1) } else { 1 };
        for slices in [1, 4, 16, 64].into_iter().filter(|&slices| slices <= most as u64) {
            let params = PathParams { slices, style: LoweringStyle::Pushed, ..params };
            param_sets.extend((relays || slices == 1).then_some(params));
            param_sets.extend((slices > 1).then_some(PathParams { slices_all: true, ..params }));
        }
    }
    let times = submit(search, &finder, &param_sets)?;
    let time = |index: usize| times[index].unwrap_or(f64::INFINITY);
    let fastest = (0..param_sets.len()).min_by(|&a, &b| time(a).total_cmp(&time(b))).unwrap_or(0);
    let fastest = param_sets[fastest];
    let others = LoweringStyle::all(problem)
        .into_iter()
        .skip(1)
        .map(|style| PathParams { style, ..fastest });
    let mut others = Vec::from_iter(others);
    if fastest.slices > 1 {
        let near = [fastest.slices / 2, fastest.slices * 2];
        others.extend(near.map(|slices| PathParams { slices, ..fastest }));
    }
    submit(search, &finder, &others).map(drop)
}

fn submit(
    search: &Search,
    finder: &PathFinder,
    param_sets: &[PathParams],
) -> Result<Vec<Option<f64>>, Interrupted> {
    search.submit(param_sets, |params| candidate(search, finder, params))
}

fn candidate(
    search: &Search,
    finder: &PathFinder,
    params: &PathParams,
) -> Result<Candidate, CandidateError> {
    let Search { problem, interrupt, .. } = search;
    let (mut pieces, mut wires, mut edges) = (Vec::new(), Vec::new(), FxHashMap::default());
    let (mut divided, mut relayed) = (0, 0.0);
    for &BlockDemand { from, to, weight, ref paths } in params.demands {
        interrupt.poll()?;
        let (input, output) = match problem.request.kind {
            Kind::Scatter => (to, 0),
            Kind::Gather => (0, from),
            _ => (to, from),
        };
        let paths = Vec::from_iter(paths.iter().filter(|path| path.1 >= LEAST_SHARE));
        let widths = apportion(&Vec::from_iter(paths.iter().map(|path| path.1)), GRAIN);
        divided += usize::from(paths.len() > 1);
        let mut at = 0;
        for ((path, _), width) in paths.into_iter().zip(widths) {
            relayed += if path.len() > 1 { weight * width as f64 } else { 0.0 };
            let is_cut = params.slices_all || path.len() > 1;
            let slices = if is_cut { (width * params.slices).div_ceil(GRAIN) } else { 1 };
            for slice in 0..slices {
                // Pieces with more hops to go are sent first.
                let hops = path.iter().enumerate().map(|(nth, &wire)| {
                    let edge = *edges.entry(wire).or_insert_with(|| {
                        wires.push(finder.wires[wire as usize].clone());
                        wires.len() as u32 - 1
                    });
                    ScheduledHop {
                        edge,
                        priority: slice as f32 / slices as f32 - (path.len() - nth) as f32,
                    }
                });
                let units = at + width * slice / slices..at + width * (slice + 1) / slices;
                let (hub, sink, inward, outward) = (from, Some(to), Vec::new(), hops.collect());
                pieces.push(RoutedPiece { input, output, units, hub, sink, inward, outward });
            }
            at += width;
        }
    }
    let overlay = Overlay::new(problem.request.topology, &wires);
    let schedule = PieceSchedule { grain: GRAIN, pieces };
    let timetable = list_schedule(problem, &overlay, &schedule, 0.0, interrupt)?;
    let program = lower(problem, &overlay, &schedule, &timetable, params.style, interrupt)?;
    let blocks = params.demands.len();
    let description = format!(
        "{} shared {divided} of {} between paths, and relays {:.0}% of the data.",
        params.method,
        counted(blocks, "block"),
        100.0 * relayed / (GRAIN as f64 * params.demands.iter().map(|it| it.weight).sum::<f64>()),
    );
    Ok(Candidate { program, description })
}
