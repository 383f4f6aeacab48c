//! The calls on which a V variant's candidates are judged.

use hcclang_ir::{CallSizes, CollectiveKind, Interrupt, Plan};
use hcclang_simulate::{PredictError, PredictedRun, TimeEstimate, bound_on, predict, time_of};
use hcclang_topology::Topology;

use crate::problem::Problem;

/// A search times its candidates on at most this many samples.
const SEARCHED_SAMPLES: usize = 4;

/// The sample with the hot ranks elsewhere counts as this much of a given one.
const MOVED_WEIGHT: f64 = 0.25;

/// A call that counts besides a Problem's first, whose weight is 1.
pub struct FurtherCall {
    sizes: CallSizes,
    weight: f64,
    /// Its bound, in seconds.
    bound: f64,
}

/// The mean time and the mean bound of a Plan over some calls, of which there must be one.
pub fn mean_estimate(
    plan: &Plan,
    calls: &[CallSizes],
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<TimeEstimate, PredictError> {
    let runs = calls.iter().map(|it| Ok(predict(plan, it, topology, false, interrupt)?.estimate()));
    Ok(mean_of(&runs.collect::<Result<Vec<_>, PredictError>>()?))
}

/// The mean of some runs of one algorithm. The first stands for all in its sensitivity.
pub fn mean_of(runs: &[TimeEstimate]) -> TimeEstimate {
    let mean = |of: fn(&TimeEstimate) -> f64| runs.iter().map(of).sum::<f64>() / runs.len() as f64;
    TimeEstimate { time: mean(|it| it.time), bound: mean(|it| it.bound), ..runs[0] }
}

impl Problem<'_> {
    /// Takes the request's samples in place of equal blocks. The first must be the Problem's call.
    pub fn with_samples(mut self, interrupt: &Interrupt) -> Result<Self, PredictError> {
        let samples = self.request.samples;
        for sizes in samples.iter().step_by(samples.len().div_ceil(SEARCHED_SAMPLES)).skip(1) {
            self.add_call(sizes.clone(), 1.0, interrupt)?;
        }
        let mean = |index: usize| {
            let all = samples.iter().map(|it| it.lengths[index] as f64 * it.element_bytes as f64);
            all.sum::<f64>() / samples.len() as f64
        };
        self.blocks = (0..self.call.lengths.len()).map(mean).collect();
        self.block = self.blocks.iter().sum::<f64>() / self.blocks.len() as f64;
        // What equal blocks would put on a link sets no lower limit on a candidate's time.
        self.link_gain = f64::INFINITY;
        Ok(self)
    }

    /// Adds the first sample with each rank's blocks given to one that is half the cluster away.
    pub fn with_hot_ranks_moved(mut self) -> Result<Self, PredictError> {
        let ranks = self.ranks() as usize;
        // One more rank, so that its position in its server changes too.
        let shift = if ranks > 2 { ranks / 2 + 1 } else { 1 };
        let moved = |rank: usize| (rank + shift) % ranks;
        let index = |index: usize| match self.request.kind {
            CollectiveKind::All2AllV => moved(index / ranks) * ranks + moved(index % ranks),
            _ => moved(index),
        };
        let mut sizes = CallSizes::uniform(&self.collective, 0, self.call.element_bytes);
        sizes.lengths = (0..sizes.lengths.len()).map(|it| self.call.lengths[index(it)]).collect();
        if sizes.lengths != self.call.lengths {
            self.add_call(sizes, MOVED_WEIGHT, &Interrupt::default())?;
        }
        Ok(self)
    }

    fn add_call(
        &mut self,
        sizes: CallSizes,
        weight: f64,
        interrupt: &Interrupt,
    ) -> Result<(), PredictError> {
        let (engine, topology) = (self.request.target.engine, self.request.topology);
        let bound = bound_on(engine, &self.collective, &sizes, topology, interrupt)?.time;
        self.further_calls.push(FurtherCall { sizes, weight, bound });
        Ok(())
    }

    /// Makes the time of a Plan's first call stand for all calls. It then exceeds that call's bound
    /// by as much as all times together exceed all bounds.
    pub fn weigh(
        &self,
        plan: &Plan,
        first: &mut PredictedRun,
        interrupt: &Interrupt,
    ) -> Result<(), PredictError> {
        if self.further_calls.is_empty() {
            return Ok(());
        }
        let (mut times, mut bounds) = (first.time, self.bound);
        for FurtherCall { sizes, weight, bound } in &self.further_calls {
            times += weight * time_of(plan, sizes, self.request.topology, interrupt)?.0;
            bounds += weight * bound;
        }
        first.time = if self.bound > 0.0 { times * (self.bound / bounds) } else { times };
        Ok(())
    }
}
