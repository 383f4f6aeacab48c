//! AllGather, ReduceScatter and AllReduce on a regular cluster of any size, as a symmetric Program.
//!
//! The ranks of a [`team`], such as a server, each take a slice of the data through a ring of their
//! own, and hand it on to one another. A step of a ring moves the parts of many ranks at once, so the
//! number of steps follows the size of the call, and not that of the cluster.
//!
//! - [`links`] finds the slowest image of each transfer.
//! - [`rings`] joins the teams, and gives the symmetry.
//! - [`layout`] places the slices in the buffers.
//! - [`mod@write`] makes the Program, with [`stages`] if it needs them.

mod layout;
mod links;
mod rings;
mod stages;
mod team;
mod write;

use hcclang_ir::{CollectiveKind as Kind, Interrupted, counted};

use crate::engine::Strategy;
use crate::evaluate::CandidateError;
use crate::forms::{AnyProgram, MAX_PLAIN_RANKS};
use crate::grid::{self, GridLevel};
use crate::problem::Problem;
use crate::search::{Candidate, Search};
use links::WorstLinks;
use team::Team;

/// About how many steps it takes to fill the pipeline and to drain it.
const FILLING_STEPS: f64 = 3.0;
/// About how many tasks each step puts in the queue of a link.
const TASKS_PER_STEP: f64 = 8.0;

/// The steps of a pipeline that has to be timed rank by rank.
const SLOWLY_TIMED_STEPS: f64 = 24.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct PipelineParams {
    /// How many ranks' parts a step of the long ring moves.
    span: u32,
    /// The data goes round in so many waves, one after another.
    waves: u32,
    /// Each wave is cut into so many bands that go round in opposite directions. They fill each
    /// other's gaps, and each tells the other's senders when the compiler's own scratch is free again.
    chains: u32,
    /// How many steps may be under way at once.
    slots: u32,
    pulls: Pulls,
    pacing: Pacing,
}

/// What keeps all links at one pace, and so a large call within the scratch of one round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Pacing {
    /// Successive steps take turns in a few slots, so each waits for the one that had its slot.
    Slots,
    /// The same, but written in [`stages`]: a step's local work comes after that of later steps on
    /// earlier levels. No link then waits for the reduction of what it has just brought.
    Staggered,
    /// Each stage ends with a barrier, after which the compiler can reuse any scratch.
    Barriers,
}

/// Which receivers read what is spread. If peers cannot address user buffers, that saves a copy.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Pulls {
    None,
    /// Those that do not hand it on.
    Leaves,
    All,
}

pub fn explore(search: &Search) -> Result<(), Interrupted> {
    let Problem { request, .. } = &search.problem;
    let applies = matches!(request.kind, Kind::AllGather | Kind::ReduceScatter | Kind::AllReduce);
    let Some(grid) = grid::levels(request).filter(|_| applies) else { return Ok(()) };
    let strategy = Strategy::of(request);
    let is_large = search.problem.ranks() > MAX_PLAIN_RANKS;
    if !strategy.pipelines || !(is_large || (strategy.staged && search.problem.ranks() >= 32)) {
        return Ok(());
    }
    let links = &WorstLinks::new(request, grid.iter().map(|level| level.axis).collect());
    let Some(team) = &Team::best(&grid, links, &search.interrupt)? else { return Ok(()) };
    let candidate = |&params: &PipelineParams| -> Result<_, CandidateError> {
        search.admit(operations(&search.problem, team, params))?;
        let rings = rings::rings(request.topology, &grid, team, params.span);
        let program = AnyProgram::Symmetric(write::program(search, team, links, params, &rings)?);
        Ok(Candidate { program, description: description(&search.problem, team, params) })
    };
    let Some(mut best) = first_guess(&search.problem, &grid, team, links) else { return Ok(()) };
    let mut tried = vec![best];
    let mut least = search.submit_any(&[best], candidate)?[0];
    if grid::is_slow_to_time(request.topology) && least.is_some() {
        return Ok(());
    }
    for nth in 0.. {
        let (Some(params), false) =
            (variation(&search.problem, &grid, team, best, nth), search.is_near_bound())
        else {
            break;
        };
        if !tried.contains(&params) {
            tried.push(params);
            let time = search.submit_any(&[params], candidate)?[0];
            if time.is_some_and(|time| least.is_none_or(|least| time < least)) {
                (best, least) = (params, time);
            }
        }
    }
    Ok(())
}

/// Balances the time in which the pipeline fills against the cost of its steps.
fn first_guess(
    problem: &Problem,
    grid: &[GridLevel],
    team: &Team,
    links: &WorstLinks,
) -> Option<PipelineParams> {
    let (Problem { request, .. }, costs) = (problem, problem.request.topology.costs());
    let latency = links.between(0, grid.last()?.peer(0, 1), 1).map_or(0.0, |link| link.latency);
    let task = if request.target.shares_user_buffers {
        costs.step
    } else {
        costs.aicpu.task + costs.aicpu.enqueue + costs.step
    };
    let steps =
        (FILLING_STEPS * problem.bound / (TASKS_PER_STEP * task + latency / 8.0).max(1e-7)).sqrt();
    let may_pull = !request.target.shares_user_buffers && request.kind != Kind::ReduceScatter;
    let pulls = if may_pull { Pulls::All } else { Pulls::None };
    // Turns in slots pace neither an AllReduce nor rings of unequal speed.
    let needs_barriers = request.kind == Kind::AllReduce || !team.is_even;
    let has_barriers = needs_barriers && !request.target.shares_user_buffers;
    let pacing = if has_barriers { Pacing::Barriers } else { Pacing::Slots };
    let params = PipelineParams {
        pacing,
        span: 0,
        waves: 1,
        chains: 1 + u32::from(grid.last()?.is_roce),
        slots: 2,
        pulls,
    };
    // Fewer steps are timed sooner, but each must fit in scratch.
    let fitting =
        request.target.scratch_bytes.map_or(0.0, |room| 2.0 * request.bytes as f64 / room as f64);
    let most = if grid::is_slow_to_time(request.topology) {
        fitting.max(SLOWLY_TIMED_STEPS)
    } else {
        steps
    };
    with_steps(problem, grid, team, params, steps.min(most))
}

/// The parameters that come nearest to so many steps in all.
fn with_steps(
    problem: &Problem,
    grid: &[GridLevel],
    team: &Team,
    params: PipelineParams,
    steps: f64,
) -> Option<PipelineParams> {
    let ring = |span: u32| f64::from(problem.ranks() / span);
    let distance = |&span: &u32| (ring(span) / steps).ln().abs();
    let spans = rings::spans(problem.request.topology, grid, team).into_iter();
    let span = spans.min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
    Some(PipelineParams { span, waves: (steps / ring(span)).clamp(1.0, 16.0) as u32, ..params })
}

/// The nth change that is tried on the best parameters so far. `None` after the last.
fn variation(
    problem: &Problem,
    grid: &[GridLevel],
    team: &Team,
    params: PipelineParams,
    nth: u32,
) -> Option<PipelineParams> {
    let steps = f64::from(problem.ranks() / params.span * params.waves);
    let is_private = !problem.request.target.shares_user_buffers;
    let paced = |pacing| PipelineParams { pacing, ..params };
    match nth {
        0 if is_private && problem.request.kind == Kind::ReduceScatter => with_steps(
            problem,
            grid,
            team,
            PipelineParams { slots: 3, ..paced(Pacing::Staggered) },
            2.0 * steps,
        ),
        1 if is_private => Some(paced(Pacing::Barriers)),
        2 if params.pulls == Pulls::All => Some(PipelineParams { pulls: Pulls::Leaves, ..params }),
        3 => with_steps(problem, grid, team, params, 2.0 * steps),
        4 | 5 | 8 => with_steps(problem, grid, team, params, 0.5 * steps),
        6 if params.pacing != Pacing::Barriers => {
            Some(PipelineParams { slots: 5 - params.slots, ..params })
        }
        7 => Some(PipelineParams { chains: 3 - params.chains, ..params }),
        9 if is_private => Some(paced(if params.pacing == Pacing::Slots {
            Pacing::Barriers
        } else {
            Pacing::Slots
        })),
        0..=9 => Some(params),
        _ => None,
    }
}

/// About how many operations the Program has.
fn operations(problem: &Problem, team: &Team, params: PipelineParams) -> u64 {
    let peers = |levels: &[GridLevel]| levels.iter().map(|level| level.axis.length).sum::<u32>();
    let each: u32 = team.shares.iter().map(|share| 2 + peers(&share.levels)).sum();
    let ranges = if problem.request.kind == Kind::AllReduce {
        4 * problem.ranks() / params.span
    } else {
        problem.ranks()
    };
    u64::from(ranges)
        * u64::from(each * params.waves * params.chains * if team.is_even { 1 } else { team.size })
}

fn description(problem: &Problem, team: &Team, params: PipelineParams) -> String {
    format!(
        "Each rank of a team of {} takes a slice through its own ring, in {}, and hands it to the others.",
        team.size,
        counted(params.waves * (problem.ranks() / params.span), "step"),
    )
}
