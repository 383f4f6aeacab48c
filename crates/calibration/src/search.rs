//! Finds the most probable figures with few simulations.
//!
//! Each step solves the problem on the critical paths that are known, and simulates the solution. That
//! either confirms it, or shows paths that were missing.

use hcclang_simulate::PredictError;
use hcclang_topology::{FigureKey, Topology};

use crate::paths::Simulations;
use crate::problem::FitProblem;
use crate::unknown::Unknown;

/// The most steps of one descent.
const MAX_STEPS: usize = 10;

/// A descent ends when this many steps have been worse than their start.
const MAX_FAILURES: i32 = 3;

/// Values of the unknowns, and the number of their simulation.
#[derive(Clone)]
pub(crate) struct Estimate<'a> {
    pub unknowns: Vec<Unknown<'a>>,
    pub point: usize,
}

/// Starts for a descent, beside the present values.
///
/// Some figures matter only once they are slow enough to be on the critical path, and no derivative
/// shows that. So each of those is simulated at half its speed.
pub(crate) fn other_starts<'a>(
    unknowns: &[Unknown<'a>],
    topology: &Topology,
    simulations: &mut Simulations,
) -> Result<Vec<Vec<Unknown<'a>>>, PredictError> {
    let sets_a_link = |key| {
        (0..topology.links().len() as u32).any(|it| topology.link_figures(it)[0] == Some(key))
    };
    let mut starts = Vec::new();
    for (at, Unknown { start: figure, .. }) in unknowns.iter().enumerate() {
        let mut start = unknowns.to_vec();
        if matches!(figure.key, FigureKey::Launch | FigureKey::AivLaunch) {
            // A host can add any time to a call.
            start[at].loosen();
        } else if figure.key == FigureKey::AicpuEnqueue || sets_a_link(figure.key) {
            start[at].offset = start[at].exponent() * 2_f64.ln();
            simulations.add(&start)?;
        } else {
            continue;
        }
        starts.push(start);
    }
    Ok(starts)
}

/// Improves an estimate until a step promises less than `least_gain`, in the logarithm of the
/// probability. Held unknowns return to their starting values.
pub(crate) fn descend<'a>(
    mut best: Estimate<'a>,
    other_starts: &[Vec<Unknown<'a>>],
    least_gain: f64,
    simulations: &mut Simulations,
) -> Result<Estimate<'a>, PredictError> {
    let (samples, mut failures) = (simulations.samples, 0);
    for _ in 0..MAX_STEPS {
        let must_move = best.unknowns.iter().any(|it| it.is_held && it.offset != 0.0);
        let mut own_start = best.unknowns.clone();
        own_start.iter_mut().filter(|it| it.is_held).for_each(|it| it.offset = 0.0);
        // After a failure the steps are shortened, and half way to a distant solution is none.
        let starts = other_starts.iter().filter(|_| failures == 0).cloned().chain([own_start]);

        let (paths, mut solutions) = (simulations.paths_around(best.point), Vec::new());
        for start in starts {
            simulations.interrupt.poll()?;
            solutions.push(FitProblem::new(samples, &paths, start).solve_robustly());
        }
        let noise = solutions.iter().map(FitProblem::noise).fold(f64::INFINITY, f64::min);
        let costs = solutions.into_iter().map(|it| (it.cost(noise), it.unknowns));
        let (promised, mut unknowns) =
            costs.min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a start");
        let present = FitProblem::new(samples, &paths, best.unknowns.clone()).cost(noise);
        if !must_move && present - promised < least_gain {
            break;
        }

        for (new, old) in unknowns.iter_mut().zip(&best.unknowns) {
            new.offset = old.offset + (new.offset - old.offset) * 0.5_f64.powi(failures);
        }
        let point = simulations.add(&unknowns)?;
        let paths = simulations.paths_around(point);
        if must_move || FitProblem::new(samples, &paths, unknowns.clone()).cost(noise) < present {
            best = Estimate { unknowns, point };
        } else if failures + 1 < MAX_FAILURES {
            failures += 1;
        } else {
            break;
        }
    }
    Ok(best)
}
