//! Fits a cluster's figures to measured times.
//!
//! The unknowns are the figures' logarithms, and the residuals those of predicted over measured
//! times. Each figure has a prior around its present value. Where the data fixes only a sum of
//! figures, the prior divides the change among them, and their correlations record that.

mod paths;
mod problem;
mod sample;
mod search;
mod unknown;

use hcclang_ir::{Interrupt, Target};
use hcclang_simulate::PredictError;
use hcclang_topology::{Figure, FigureBasis, FigureKey, Topology};

use paths::Simulations;
use problem::{FitProblem, LEAST_NOISE};
pub use sample::{Observed, Sample};
use search::{Estimate, descend};
use unknown::Unknown;

/// The times depend on a figure if they alone would leave it a spread below this.
const INFORMED: f64 = 0.2;

/// They fix it if the fit leaves less than this share of its prior's spread.
const FIXED: f64 = 0.5;

/// The gains in the logarithm of the probability that are not worth another simulation: before it is
/// known which figures to fit, and after. A figure that is off by its spread costs 0.5.
const LEAST_GAINS: [f64; 2] = [0.5, 0.1];

/// The result of a fit.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Fit {
    /// The figures that were changed, with their spreads. `residual` is the last.
    pub figures: Vec<Figure>,
    /// Those of them of which the data fixes only a combination.
    pub only_together: Vec<FigureKey>,
    /// The figures that the times hardly depend on. They keep their values, and their spreads may grow.
    pub unfixed: Vec<Figure>,
    /// Between the logarithms of the changed figures.
    pub correlations: Vec<(FigureKey, FigureKey, f64)>,
    /// The seconds that each sample was predicted to take before the fit.
    pub times_before: Vec<f64>,
}

/// Fits those figures of `topologies[0]` that `may_change` accepts. The others take the same values.
///
/// A figure that is 0, or that is a [setting](FigureKey::is_setting), never changes.
pub fn fit(
    topologies: &[Topology],
    samples: &[Sample],
    may_change: impl Fn(&Figure) -> bool,
    interrupt: &Interrupt,
) -> Result<Fit, PredictError> {
    let figures = topologies[0].figures().iter();
    // These shares act as the rates do, so no times could tell them apart.
    let is_redundant = |key| {
        matches!(key, FigureKey::ClosDelivery | FigureKey::ClosCongestion | FigureKey::Overlap)
    };
    let on_cores = |sample: &Sample| matches!(sample.observed, Observed::Call(plan, _) if plan.running_target() == Target::AIV);
    let has_cores = samples.iter().any(on_cores);
    let figures = figures.filter(|it| has_cores || !it.key.is_of_cores());
    let candidates = figures.filter(|it| {
        it.value > 0.0 && !it.key.is_setting() && !is_redundant(it.key) && may_change(it)
    });
    let unknowns = Vec::from_iter(candidates.map(Unknown::new));
    let mut simulations = Simulations::new(topologies, samples, interrupt);
    let starts = search::other_starts(&unknowns, &topologies[0], &mut simulations)?;
    let start = Estimate { point: simulations.add(&unknowns)?, unknowns };
    let times_before = simulations.times(start.point);
    let mut best = descend(start, &starts, LEAST_GAINS[0], &mut simulations)?;

    let paths = simulations.paths_around(best.point);
    let problem = FitProblem::new(samples, &paths, best.unknowns.clone()).reweighed();
    for (unknown, spread) in best.unknowns.iter_mut().zip(problem.spreads_alone()) {
        unknown.is_held = spread >= INFORMED;
    }
    let best = descend(best, &[], LEAST_GAINS[1], &mut simulations)?;

    let paths = simulations.paths_around(best.point);
    let problem = FitProblem::new(samples, &paths, best.unknowns).reweighed();
    let mut covariance = problem.covariance();
    for (at, unknown) in problem.unknowns.iter().enumerate() {
        if unknown.is_link_rate() && !unknown.is_held {
            interrupt.poll()?;
            covariance[(at, at)] = problem.whole_variance(at, covariance[(at, at)]);
        }
    }
    let spread = |at: usize| covariance[(at, at)].sqrt();
    let unknowns = problem.unknowns.iter();
    let unfixed = unknowns.clone().filter(|it| it.is_held).map(Unknown::unfixed).collect();
    let mut fit = Fit { unfixed, times_before, ..Fit::default() };
    let changed = Vec::from_iter(unknowns.enumerate().filter(|(_, it)| !it.is_held));
    for (nth, &(at, unknown)) in changed.iter().enumerate() {
        let key = unknown.start.key;
        fit.only_together.extend((spread(at) > FIXED * unknown.prior_spread).then_some(key));
        for &(other, before) in &changed[..nth] {
            let correlation = covariance[(at, other)] / (spread(at) * spread(other));
            fit.correlations.push((before.start.key, key, (correlation * 1e6).round() / 1e6));
        }
        fit.figures.push(fitted(unknown.figure(), spread(at)));
    }
    if let Some(mut residual) = topologies[0].figure(FigureKey::Residual).cloned() {
        residual.value = 100.0 * problem.residual(topologies[0].residual()).clamp(LEAST_NOISE, 1.0);
        fit.figures.push(fitted(residual, 0.0));
    }
    Ok(fit)
}

fn fitted(mut figure: Figure, spread: f64) -> Figure {
    let significant = |value: f64| format!("{value:.4e}").parse().unwrap_or(value);
    (figure.value, figure.spread) = (significant(figure.value), significant(spread));
    (figure.basis, figure.source) = (FigureBasis::Fitted, "this cluster's measurements".into());
    figure
}
