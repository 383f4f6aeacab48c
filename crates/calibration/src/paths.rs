//! Estimates a sample's time at any figures from the critical paths of a few simulations.
//!
//! A path's time is a sum of terms that are each proportional to one figure or to its inverse, so one
//! simulation gives it for all figures. A call takes as long as its longest path. A simulation of many
//! ranks costs as much as thousands of these estimates.

use hcclang_ir::{Interrupt, parallel_map};
use hcclang_simulate::PredictError;
use hcclang_topology::{Sensitivity, Topology};

use crate::Sample;
use crate::unknown::Unknown;

/// Flows that share a link can break the rule of the longest path. A path is not used elsewhere if
/// it is longer than some simulated time by more than this factor.
const TOLERANCE: f64 = 1.02;

/// The critical path of one simulation.
pub(crate) struct PathTime {
    /// The seconds that depend on no unknown.
    constant: f64,
    /// For each unknown: the seconds, over its [factor](Unknown::factor).
    pub terms: Vec<f64>,
}

impl PathTime {
    fn new((time, sensitivity): (f64, Sensitivity), unknowns: &[Unknown]) -> Self {
        let seconds = |it: &Unknown| time * sensitivity[it.start.key] * it.exponent();
        Self {
            constant: time - unknowns.iter().map(seconds).sum::<f64>(),
            terms: unknowns.iter().map(|it| seconds(it) / it.factor()).collect(),
        }
    }

    pub fn seconds(&self, factors: &[f64]) -> f64 {
        let terms = self.terms.iter().zip(factors).map(|(term, factor)| term * factor);
        (self.constant + terms.sum::<f64>()).max(1e-12)
    }
}

/// A simulation of all samples with one set of figures.
struct SimulatedPoint {
    factors: Vec<f64>,
    /// By sample.
    paths: Vec<PathTime>,
}

/// All simulations of a fit so far.
pub(crate) struct Simulations<'a> {
    topologies: &'a [Topology],
    pub samples: &'a [Sample<'a>],
    pub interrupt: &'a Interrupt,
    points: Vec<SimulatedPoint>,
}

impl<'a> Simulations<'a> {
    pub fn new(
        topologies: &'a [Topology],
        samples: &'a [Sample<'a>],
        interrupt: &'a Interrupt,
    ) -> Self {
        Self { topologies, samples, interrupt, points: Vec::new() }
    }

    /// Simulates all samples with the unknowns' present values, and returns the number of that point.
    pub fn add(&mut self, unknowns: &[Unknown]) -> Result<usize, PredictError> {
        let figures = Vec::from_iter(unknowns.iter().map(Unknown::figure));
        let topologies = self.topologies.iter().map(|topology| topology.with_figures(&figures));
        let topologies = topologies.collect::<Result<Vec<_>, _>>();
        let topologies = topologies.map_err(|error| PredictError::Refused(error.to_string()))?;
        let path = |sample: &Sample| {
            let timed = sample.observed.time(&topologies[sample.topology], self.interrupt)?;
            Ok::<_, PredictError>(PathTime::new(timed, unknowns))
        };
        let paths = parallel_map(self.samples, path).into_iter().collect::<Result<_, _>>()?;
        let factors = unknowns.iter().map(Unknown::factor).collect();
        self.points.push(SimulatedPoint { factors, paths });
        Ok(self.points.len() - 1)
    }

    /// Each sample's seconds at one point.
    pub fn times(&self, point: usize) -> Vec<f64> {
        let SimulatedPoint { factors, paths } = &self.points[point];
        paths.iter().map(|path| path.seconds(factors)).collect()
    }

    /// For each sample, the paths that may be its longest. They give the simulated time at `centre`.
    pub fn paths_around(&self, centre: usize) -> Vec<Vec<&PathTime>> {
        let of_sample = |sample: usize| {
            let excess = |path: &PathTime, at: &SimulatedPoint| {
                path.seconds(&at.factors) / at.paths[sample].seconds(&at.factors)
            };
            let is_usable = |path: &&PathTime| {
                excess(path, &self.points[centre]) < 1.0 - 1e-9
                    && self.points.iter().all(|point| excess(path, point) < TOLERANCE)
            };
            let others = self.points.iter().map(|point| &point.paths[sample]).filter(is_usable);
            Vec::from_iter(others.chain([&self.points[centre].paths[sample]]))
        };
        (0..self.samples.len()).map(of_sample).collect()
    }
}
