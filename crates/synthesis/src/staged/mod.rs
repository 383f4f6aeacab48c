//! AllGather, ReduceScatter and AllReduce on a [grid](crate::grid) of two levels, with few transfers
//! and both levels busy at once.
//!
//! Each block is cut into a few pieces. A piece crosses the levels in an order of its own, and each
//! crossing has a stage. A reduction is the same in reverse.
//!
//! - [`design`] picks the orders, the stages and the widths with the split LP.
//! - [`mod@write`] makes the Program, in the way that costs the engine least.
//!
//! The LP knows only bandwidths, so a local search then improves the best design on the time model.

mod design;
mod write;

use hcclang_ir::{Interrupted, counted};

use crate::engine::Strategy;
use crate::grid::{self, GridLevel};
use crate::hubs::Hubs;
use crate::problem::Problem;
use crate::search::{Candidate, Search};
use crate::wiring;
use design::{Flow, PhaseDesign, Shape};

/// Every rank is written down, and talks to all its peers on both levels.
const MAX_RANKS: u32 = 64;
/// The local search times about this many pairs of ranks, in at most so many generations.
const SEARCHED_PAIRS: u32 = 1 << 16;
const GENERATIONS: u32 = 24;
const OFFSPRING: u32 = 8;

/// What all designs for a problem share.
struct StagedProblem<'a> {
    problem: &'a Problem<'a>,
    hubs: Hubs,
    levels: Vec<GridLevel>,
    /// For each level: the seconds in which every rank sends one hub's part to each of its peers.
    seconds: Vec<f64>,
    has_barriers: bool,
}

/// One design for each phase of the collective.
type Design = Vec<PhaseDesign>;

pub fn explore(search: &Search) -> Result<(), Interrupted> {
    let Some(staged) = StagedProblem::new(&search.problem) else { return Ok(()) };
    let designs = search.map(&Shape::all(&staged), |&shape| {
        let phases =
            staged.flows().map(|flow| PhaseDesign::solve(&staged, flow, shape, &search.interrupt));
        phases.collect::<Result<Option<Design>, _>>()
    })?;
    let mut designs = Vec::from_iter(designs.into_iter().flatten());
    designs.dedup();
    let Some(mut best) = fastest(search, &staged, designs)? else { return Ok(()) };
    // A design that is far behind does not catch up.
    if search.best().is_some_and(|other| best.0 > 1.15 * other) {
        return Ok(());
    }
    let mut random = fastrand::Rng::with_seed(search.problem.request.seed);
    let each = OFFSPRING * search.problem.ranks().pow(2) * best.1.len() as u32;
    for _ in 0..(SEARCHED_PAIRS / each).min(GENERATIONS) {
        let mutated = |_| {
            let mut child = best.1.clone();
            let phase = random.usize(..child.len());
            child[phase].mutate(&mut random);
            child
        };
        let children = Vec::from_iter((0..OFFSPRING).map(mutated));
        best = fastest(search, &staged, children)?.filter(|it| it.0 < best.0).unwrap_or(best);
    }
    Ok(())
}

/// Submits the designs, and returns the fastest with its time.
fn fastest(
    search: &Search,
    staged: &StagedProblem,
    designs: Vec<Design>,
) -> Result<Option<(f64, Design)>, Interrupted> {
    let times = search.submit(&designs, |design| {
        let program = write::program(staged, design, &search.interrupt)?;
        Ok(Candidate { program, description: description(design) })
    })?;
    let timed = times.into_iter().zip(designs).filter_map(|(time, design)| Some((time?, design)));
    Ok(timed.min_by(|a, b| a.0.total_cmp(&b.0)))
}

impl<'a> StagedProblem<'a> {
    fn new(problem: &'a Problem<'a>) -> Option<Self> {
        let Problem { request, .. } = problem;
        let strategy = Some(Strategy::of(request)).filter(|_| problem.ranks() <= MAX_RANKS)?;
        let hubs = Hubs::of(problem).filter(|hubs| hubs.is_split && strategy.staged)?;
        let levels = grid::levels(request).filter(|levels| levels.len() == 2)?;
        let seconds = |level: &GridLevel| {
            let pairs = (0..problem.ranks()).flat_map(|it| level.peers(it).map(move |to| (it, to)));
            let route =
                |(from, to)| Some(wiring::usable(request, from, to).into_iter().next()?.route);
            let routes = pairs.map(route).collect::<Option<Vec<_>>>()?;
            let capacities = wiring::busy_capacities(request.topology, routes.iter());
            let mut times = vec![0.0; capacities.len()];
            for (link, share) in routes.iter().flat_map(|route| route.loads()) {
                times[link] += share * hubs.bytes.max(1.0) / capacities[link];
            }
            times.into_iter().reduce(f64::max)
        };
        let seconds = levels.iter().map(seconds).collect::<Option<_>>()?;
        Some(Self { problem, hubs, levels, seconds, has_barriers: strategy.barriers })
    }

    fn flows(&self) -> impl Iterator<Item = Flow> {
        let flows = [(self.hubs.reduces, Flow::Reduce), (self.hubs.broadcasts, Flow::Spread)];
        flows.into_iter().filter_map(|(has, flow)| has.then_some(flow))
    }
}

fn description(design: &Design) -> String {
    let pieces = design.iter().map(|phase| phase.pieces.len()).max().unwrap_or(0);
    let stages: usize = design.iter().map(|phase| phase.stages().len()).sum();
    format!(
        "Each part is cut into {}, which cross the cluster's levels in {}.",
        counted(pieces, "piece"),
        counted(stages, "stage")
    )
}
