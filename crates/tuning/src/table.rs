//! Each candidate's time at each size.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use hcclang_ir::{CallSizes, Collective, Interrupt, Interrupted, Target, parallel_map};
use hcclang_simulate::{
    Bound, PredictError, TimeEstimate, bound_on, count_of_size, link_gain, predict_with_bound,
};
use hcclang_synthesis::{Allowance, CandidateError, mean_of, timed, timing_work};
use hcclang_topology::Topology;

use crate::candidate::ProvedCandidate;
use crate::request::{MeasureFn, TuningCase, TuningRequest};
use crate::result::CandidateOrigin;
use crate::samples::samples_at;

pub struct TimingTable<'a> {
    pub candidates: Vec<ProvedCandidate>,
    /// For each candidate and size: seconds, or infinity if it cannot run.
    times: BTreeMap<(usize, u64), f64>,
    /// The same cells, if their times are predicted.
    estimates: BTreeMap<(usize, u64), TimeEstimate>,
    pub collective: Collective,
    /// The only candidates that may win, unless all may.
    pub eligible: Option<BTreeSet<usize>>,
    topology: &'a Topology,
    samples: &'a [CallSizes],
    element_bytes: u64,
    measure: Option<MeasureFn<'a>>,
    /// For each target and size: the bound of each of its calls.
    bounds: BTreeMap<(&'static str, u64), Vec<Bound>>,
    pub allowance: Allowance,
}

impl<'a> TimingTable<'a> {
    pub fn new(
        request: &TuningRequest<'a>,
        collective: Collective,
        TuningCase { topology, samples, .. }: &'a TuningCase,
    ) -> Self {
        Self {
            candidates: Vec::new(),
            times: BTreeMap::new(),
            estimates: BTreeMap::new(),
            collective,
            eligible: None,
            topology,
            samples,
            element_bytes: request.dtype.bytes() as u64,
            measure: request.measure,
            bounds: BTreeMap::new(),
            allowance: Allowance::new(request.max_operations),
        }
    }

    /// Adds a candidate and returns its index. An equivalent earlier candidate is reused.
    pub fn add(&mut self, candidate: ProvedCandidate) -> usize {
        let Some(index) = self.candidates.iter().position(|it| it.is_equivalent(&candidate)) else {
            self.candidates.push(candidate);
            return self.candidates.len() - 1;
        };
        // Prefer the family's own name, because it may win at sizes where HCCL's selector picks
        // another.
        let known = &mut self.candidates[index];
        if (known.origin, candidate.origin) == (CandidateOrigin::Library, CandidateOrigin::Library)
            && known.is_hccl_choice
        {
            *known = candidate;
        }
        index
    }

    /// Appends another table's candidates with their times, and returns the index of the first.
    pub fn append(&mut self, other: Self) -> usize {
        let first = self.candidates.len();
        let moved = |(candidate, size)| (first + candidate, size);
        self.candidates.extend(other.candidates);
        self.times.extend(other.times.into_iter().map(|(cell, it)| (moved(cell), it)));
        self.estimates.extend(other.estimates.into_iter().map(|(cell, it)| (moved(cell), it)));
        first
    }

    /// The key of a time. A round size has no effect on a call that is no larger, so such a call
    /// shares the time of the plain Plan.
    fn cell(&self, candidate: usize, size: u64) -> (usize, u64) {
        let own = &self.candidates[candidate];
        let is_whole = |other: &ProvedCandidate| std::ptr::eq(other.plan.plan(), own.plan.plan());
        let idle = own.round_bytes.filter(|&round| size <= round);
        (idle.and_then(|_| self.candidates.iter().position(is_whole)).unwrap_or(candidate), size)
    }

    /// The calls whose mean time is that of a size.
    pub fn calls(&self, size: u64) -> Vec<CallSizes> {
        if !self.samples.is_empty() {
            return samples_at(&self.collective, self.samples, size);
        }
        let count = count_of_size(&self.collective, size, self.element_bytes);
        vec![CallSizes::uniform(&self.collective, count, self.element_bytes)]
    }

    /// The bounds of those calls.
    pub fn bounds(
        &mut self,
        target: Target,
        size: u64,
        interrupt: &Interrupt,
    ) -> Result<&[Bound], PredictError> {
        let (calls, scaled) = (self.calls(size), self.scaled_bound(target, size));
        Ok(match self.bounds.entry((target.name, size)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => {
                let bound = |call| {
                    bound_on(target.engine, &self.collective, call, self.topology, interrupt)
                };
                unknown.insert(match scaled {
                    Some(scaled) => vec![scaled],
                    None => calls.iter().map(bound).collect::<Result<_, _>>()?,
                })
            }
        })
    }

    /// On a large cluster a bound takes long to find. With equal blocks and no late rank, it is in
    /// proportion to that of another size.
    fn scaled_bound(&self, target: Target, size: u64) -> Option<Bound> {
        const MANY_RANKS: u32 = 512;
        let count = |size| count_of_size(&self.collective, size, self.element_bytes) as f64;
        let gain =
            |size| link_gain(target.engine, &self.collective, &self.calls(size)[0], self.topology);
        let is_linear = self.samples.is_empty() && self.topology.last_entry_time() == 0.0;
        let is_basis = |&(name, other): &(&str, u64)| {
            name == target.name && other > 0 && gain(other) == gain(size)
        };
        let mut known =
            self.bounds.iter().filter(|_| is_linear && self.topology.ranks() > MANY_RANKS);
        let (&(_, other), bounds) = known.find(|(key, _)| is_basis(key))?;
        let (bound, ratio) = (bounds[0].clone(), count(size) / count(other));
        Some(Bound { time: ratio * bound.time, bytes: ratio * bound.bytes, ..bound })
    }

    /// Whether it has been timed at this size.
    pub fn has(&self, candidate: usize, size: u64) -> bool {
        self.times.contains_key(&self.cell(candidate, size))
    }

    pub fn is_eligible(&self, candidate: usize) -> bool {
        self.eligible.as_ref().is_none_or(|eligible| eligible.contains(&candidate))
    }

    /// Infinite if it has not been timed.
    pub fn time(&self, candidate: usize, size: u64) -> f64 {
        self.times.get(&self.cell(candidate, size)).copied().unwrap_or(f64::INFINITY)
    }

    pub fn estimate(&self, candidate: usize, size: u64) -> Option<&TimeEstimate> {
        self.estimates.get(&self.cell(candidate, size))
    }

    /// The least time of the candidates that may win.
    pub fn best_time(&self, size: u64) -> f64 {
        let eligible = (0..self.candidates.len()).filter(|&one| self.is_eligible(one));
        eligible.map(|one| self.time(one, size)).fold(f64::INFINITY, f64::min)
    }

    pub fn unrestricted_time(&self, size: u64) -> f64 {
        (0..self.candidates.len()).map(|one| self.time(one, size)).fold(f64::INFINITY, f64::min)
    }

    /// Times these candidates at these sizes, unless that is done already. Returns false if the
    /// interrupt or the allowance left some without a time. It fails only if a measurement does.
    pub fn fill(
        &mut self,
        candidates: &[usize],
        sizes: &[u64],
        interrupt: &Interrupt,
    ) -> Result<bool, Interrupted> {
        let cells = candidates.iter().flat_map(|&one| sizes.iter().map(move |&size| (one, size)));
        let cells = BTreeSet::from_iter(cells.map(|(one, size)| self.cell(one, size)));
        let cells = Vec::from_iter(cells.into_iter().filter(|cell| !self.times.contains_key(cell)));
        match self.measure {
            Some(measure) => self.measure_cells(measure, &cells).map(|()| true),
            None => Ok(self.predict_cells(&cells, interrupt)),
        }
    }

    /// Measures a candidate again at the sizes where it is near the best. The shorter time counts.
    pub fn remeasure(
        &mut self,
        candidate: usize,
        interrupt: &Interrupt,
    ) -> Result<(), Interrupted> {
        const NEAR: f64 = 1.5;
        let row = self.times.range((candidate, 0)..=(candidate, u64::MAX));
        let near = row.filter(|&(cell, &time)| time <= NEAR * self.best_time(cell.1));
        let near = Vec::from_iter(near.map(|near| *near.0));
        self.measure.map_or(Ok(()), |measure| self.measure_cells(measure, &near))?;
        interrupt.poll()
    }

    fn measure_cells(
        &mut self,
        measure: MeasureFn,
        cells: &[(usize, u64)],
    ) -> Result<(), Interrupted> {
        for row in cells.chunk_by(|a, b| a.0 == b.0) {
            let Some(entry) = self.candidates[row[0].0].entry() else { continue };
            let sizes = Vec::from_iter(row.iter().map(|cell| cell.1));
            for (&cell, time) in row.iter().zip(measure(&entry, &sizes)?) {
                self.times.entry(cell).and_modify(|known| *known = known.min(time)).or_insert(time);
            }
        }
        Ok(())
    }

    fn predict_cells(&mut self, cells: &[(usize, u64)], interrupt: &Interrupt) -> bool {
        for &(one, size) in cells {
            if self.bounds(self.candidates[one].plan.plan().target, size, interrupt).is_err() {
                return false;
            }
        }
        let estimates = parallel_map(cells, |&(one, size)| self.predict(one, size, interrupt));
        let mut is_whole = true;
        for (&cell, estimate) in cells.iter().zip(estimates) {
            match estimate {
                Ok(estimate) => {
                    self.times.insert(cell, estimate.time);
                    self.estimates.insert(cell, estimate);
                }
                Err(CandidateError::Unsuitable(_)) => drop(self.times.insert(cell, f64::INFINITY)),
                Err(CandidateError::Excess(_) | CandidateError::Interrupted) => is_whole = false,
            }
        }
        is_whole
    }

    fn predict(
        &self,
        candidate: usize,
        size: u64,
        interrupt: &Interrupt,
    ) -> Result<TimeEstimate, CandidateError> {
        interrupt.poll()?;
        let (plan, mut runs) = (timed(&self.candidates[candidate].plan), Vec::new());
        for (call, bound) in
            self.calls(size).iter().zip(&self.bounds[&(plan.base().target.name, size)])
        {
            // A size that has no time yet gets one, whatever that takes.
            if self.best_time(size).is_finite() {
                self.allowance.admit_time(timing_work(plan, call, self.topology), true)?;
            }
            runs.push(
                predict_with_bound(plan, call, bound.clone(), self.topology, false, interrupt)?
                    .estimate(),
            );
        }
        Ok(mean_of(&runs))
    }
}
