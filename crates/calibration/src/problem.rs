//! The least-squares problem: a row for each measurement, and one for each figure's prior.

use levenberg_marquardt::{LeastSquaresProblem, LevenbergMarquardt};
use nalgebra::{DMatrix, DVector, Dyn, Owned};

use crate::Sample;
use crate::paths::PathTime;
use crate::unknown::Unknown;

/// The noise that the first solution assumes, and the least that is ever assumed.
const FIRST_NOISE: f64 = 0.03;
pub(crate) const LEAST_NOISE: f64 = 0.01;

/// The most noise that counts when it is decided which figures to fit.
const MOST_NOISE: f64 = 0.1;

/// A residual of more than so many times the noise is an outlier, and counts less (Huber's loss).
const OUTLIER: f64 = 2.0;

/// The median of a normal distribution's absolute values, in standard deviations.
const MEDIAN_DEVIATION: f64 = 0.6745;

/// The steps of the grid on which an unknown's probability is summed, and how far the grid reaches.
const GRID_STEP: f64 = 0.1;
const GRID_STEPS: i32 = 8;

/// One measurement.
#[derive(Clone)]
struct Row {
    sample: usize,
    log_seconds: f64,
    /// 1 over its standard deviation.
    weight: f64,
}

#[derive(Clone)]
pub(crate) struct FitProblem<'a, 'p> {
    /// For each sample, the paths of which the longest gives its time.
    paths: &'p [Vec<&'p PathTime>],
    pub unknowns: Vec<Unknown<'a>>,
    rows: Vec<Row>,
    /// For each sample, with the present values: its seconds, and its longest path.
    predicted: Vec<(f64, &'p PathTime)>,
}

impl<'a, 'p> FitProblem<'a, 'p> {
    pub fn new(
        samples: &[Sample],
        paths: &'p [Vec<&'p PathTime>],
        unknowns: Vec<Unknown<'a>>,
    ) -> Self {
        let rows = samples.iter().enumerate().flat_map(|(sample, Sample { seconds, .. })| {
            seconds.iter().map(move |time| Row {
                sample,
                log_seconds: time.ln(),
                weight: FIRST_NOISE.recip(),
            })
        });
        let mut problem = Self { paths, unknowns, rows: rows.collect(), predicted: Vec::new() };
        problem.predict();
        problem
    }

    fn predict(&mut self) {
        let factors = Vec::from_iter(self.unknowns.iter().map(Unknown::factor));
        let longest = |paths: &Vec<&'p PathTime>| {
            let timed = paths.iter().map(|&path| (path.seconds(&factors), path));
            timed.max_by(|a, b| a.0.total_cmp(&b.0)).expect("each sample has a path")
        };
        self.predicted = self.paths.iter().map(longest).collect();
    }

    /// Solves it by least squares, and twice more with the weights that follow from the last solution.
    pub fn solve_robustly(self) -> Self {
        self.solve().reweighed().solve().reweighed().solve()
    }

    fn solve(self) -> Self {
        if self.unknowns.is_empty() {
            return self;
        }
        // A first step of at most a factor of e keeps the critical paths near those that gave it.
        let solver = LevenbergMarquardt::new().with_scale_diag(false).with_stepbound(1.0);
        solver.with_ftol(1e-3).with_xtol(1e-3).with_patience(3).minimize(self).0
    }

    /// The logarithms of predicted over measured times.
    fn errors(&self) -> impl Iterator<Item = f64> {
        self.rows.iter().map(|row| self.predicted[row.sample].0.ln() - row.log_seconds)
    }

    /// The measurements, less those that the fit has used up.
    fn degrees_of_freedom(&self) -> f64 {
        let covariance = self.covariance();
        let used =
            |(at, it): (usize, &Unknown)| 1.0 - covariance[(at, at)] / it.prior_spread.powi(2);
        (self.rows.len() as f64 - self.unknowns.iter().enumerate().map(used).sum::<f64>()).max(0.0)
    }

    /// The standard deviation of the errors, judged by their median.
    pub fn noise(&self) -> f64 {
        let mut errors = Vec::from_iter(self.errors().map(f64::abs));
        errors.sort_by(f64::total_cmp);
        let shrinkage = (self.degrees_of_freedom().max(1.0) / errors.len() as f64).sqrt();
        (errors[errors.len() / 2] / MEDIAN_DEVIATION / shrinkage).max(LEAST_NOISE)
    }

    /// With weights that stand for Huber's loss and the priors near the present values.
    pub fn reweighed(mut self) -> Self {
        let (noise, errors) = (self.noise(), Vec::from_iter(self.errors()));
        for (row, error) in self.rows.iter_mut().zip(errors) {
            row.weight = (OUTLIER * noise / error.abs()).min(1.0).sqrt() / noise;
        }
        self.unknowns.iter_mut().for_each(Unknown::reweigh);
        self
    }

    /// The negative logarithm of the solution's posterior density, given the noise.
    pub fn cost(&self, noise: f64) -> f64 {
        let huber = |error: f64| match (error / noise).abs() {
            error if error <= OUTLIER => error * error / 2.0,
            error => OUTLIER * (error - OUTLIER / 2.0),
        };
        self.errors().map(huber).chain(self.unknowns.iter().map(Unknown::cost)).sum()
    }

    /// The standard deviation of the errors. `usual` counts as half a measurement, and so decides
    /// where there are too few to tell. Student's t is wider than the normal distribution by about
    /// the factor that is applied.
    pub fn residual(&self, usual: f64) -> f64 {
        let (squares, freedom) =
            (self.errors().map(|it| it * it).sum::<f64>(), self.degrees_of_freedom());
        ((squares + 0.5 * usual * usual) / (freedom + 0.5)).sqrt() * (1.0 + 1.0 / (freedom + 2.0))
    }

    /// For each unknown: the spread that the data would leave it if no other were free. A cost that the
    /// fit has driven towards 0 no longer affects the times, so the distance that it has moved counts too.
    pub fn spreads_alone(&self) -> impl Iterator<Item = f64> {
        // Times that the model follows poorly still depend on the figures.
        let scale = (self.noise() / MOST_NOISE).max(1.0);
        let measured = self.derivatives().rows(0, self.rows.len()) * scale;
        let spread = move |(at, it): (usize, &Unknown)| {
            (measured.column(at).norm() * it.offset.abs().exp()).recip()
        };
        self.unknowns.iter().enumerate().map(spread)
    }

    /// Of the unknowns' logarithms.
    pub fn covariance(&self) -> DMatrix<f64> {
        let jacobian = self.derivatives();
        let information = jacobian.transpose() * &jacobian;
        // The priors make it positive definite.
        information.clone().cholesky().map_or(information, |factors| factors.inverse())
    }

    /// An unknown's mean squared distance from its present value, given the `variance` near that.
    ///
    /// A link that is only just on the critical paths seems fixed by their derivatives, though a faster
    /// one may fit nearly as well. So the problem is solved again for values further away.
    pub fn whole_variance(&self, unknown: usize, variance: f64) -> f64 {
        let noise = self.noise();
        let least = self.cost(noise);
        let mut mass = (std::f64::consts::TAU * variance).sqrt();
        let mut squares = mass * variance;
        for step in (-GRID_STEPS..=GRID_STEPS).filter(|&step| step != 0) {
            let (distance, mut moved) = (f64::from(step) * GRID_STEP, self.clone());
            moved.unknowns[unknown].offset += distance;
            moved.unknowns[unknown].is_held = true;
            moved.predict();
            let density = (least - moved.solve().cost(noise)).min(0.0).exp();
            let expected = (-distance * distance / (2.0 * variance)).exp();
            let excess = (density - expected).max(0.0) * GRID_STEP;
            (mass, squares) = (mass + excess, squares + excess * distance * distance);
        }
        variance.max(squares / mass)
    }

    fn derivatives(&self) -> DMatrix<f64> {
        let (rows, unknowns) = (&self.rows, &self.unknowns);
        let slope = |it: &Unknown| if it.is_held { 0.0 } else { it.exponent() * it.factor() };
        let slopes = Vec::from_iter(unknowns.iter().map(slope));
        DMatrix::from_fn(rows.len() + unknowns.len(), unknowns.len(), |at, unknown| {
            let Some(row) = rows.get(at) else {
                return f64::from(at - rows.len() == unknown) / unknowns[unknown].prior_spread;
            };
            let (seconds, path) = self.predicted[row.sample];
            row.weight * path.terms[unknown] * slopes[unknown] / seconds
        })
    }
}

impl LeastSquaresProblem<f64, Dyn, Dyn> for FitProblem<'_, '_> {
    type ResidualStorage = Owned<f64, Dyn>;
    type JacobianStorage = Owned<f64, Dyn, Dyn>;
    type ParameterStorage = Owned<f64, Dyn>;

    fn set_params(&mut self, offsets: &DVector<f64>) {
        let pairs = self.unknowns.iter_mut().zip(offsets).filter(|(it, _)| !it.is_held);
        pairs.for_each(|(unknown, &offset)| unknown.offset = offset);
        self.predict();
    }

    fn params(&self) -> DVector<f64> {
        DVector::from_vec(self.unknowns.iter().map(|unknown| unknown.offset).collect())
    }

    fn residuals(&self) -> Option<DVector<f64>> {
        let measured = self.errors().zip(&self.rows).map(|(error, row)| error * row.weight);
        let prior = |it: &Unknown| if it.is_held { 0.0 } else { it.offset / it.prior_spread };
        let priors = self.unknowns.iter().map(prior);
        Some(DVector::from_vec(measured.chain(priors).collect()))
    }

    fn jacobian(&self) -> Option<DMatrix<f64>> {
        Some(self.derivatives())
    }
}
