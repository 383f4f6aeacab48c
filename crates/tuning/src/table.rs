//! Each candidate's time at each size.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hcclang_ir::{CallSizes, Collective, Interrupt, Interrupted, parallel_map};
use hcclang_simulate::{TimeEstimate, count_of_size};
use hcclang_synthesis::mean_estimate;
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
    interrupt: &'a Interrupt,
}

impl<'a> TimingTable<'a> {
    pub fn new(
        request: &TuningRequest<'a>,
        collective: Collective,
        TuningCase { topology, samples, .. }: &'a TuningCase,
        interrupt: &'a Interrupt,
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
            interrupt,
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
        let is_whole = |other: &ProvedCandidate| Arc::ptr_eq(other.plan.plan(), own.plan.plan());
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

    /// Times these candidates at these sizes, unless that is done already.
    pub fn fill(&mut self, candidates: &[usize], sizes: &[u64]) -> Result<(), Interrupted> {
        let cells = candidates.iter().flat_map(|&one| sizes.iter().map(move |&size| (one, size)));
        let cells = BTreeSet::from_iter(cells.map(|(one, size)| self.cell(one, size)));
        self.time_cells(Vec::from_iter(
            cells.into_iter().filter(|cell| !self.times.contains_key(cell)),
        ))
    }

    /// Times a candidate again at the sizes where it is near the best. The shorter time counts.
    pub fn remeasure(&mut self, candidate: usize) -> Result<(), Interrupted> {
        const NEAR: f64 = 1.5;
        let row = self.times.range((candidate, 0)..=(candidate, u64::MAX));
        let near = row.filter(|&(cell, &time)| time <= NEAR * self.best_time(cell.1));
        self.time_cells(near.map(|near| *near.0).collect())
    }

    fn time_cells(&mut self, cells: Vec<(usize, u64)>) -> Result<(), Interrupted> {
        let times = match self.measure {
            Some(measure) => {
                let rows = cells.chunk_by(|a, b| a.0 == b.0).map(|row| {
                    let sizes = Vec::from_iter(row.iter().map(|cell| cell.1));
                    measure(&self.candidates[row[0].0].entry(), &sizes)
                });
                rows.collect::<Result<Vec<_>, _>>()?.concat()
            }
            None => {
                let estimates = parallel_map(&cells, |&(one, size)| {
                    let plan = self.candidates[one].entry().limited_plan();
                    mean_estimate(&plan, &self.calls(size), self.topology, self.interrupt).ok()
                });
                self.estimates.extend(
                    cells.iter().zip(&estimates).filter_map(|(&cell, it)| Some((cell, (*it)?))),
                );
                estimates.iter().map(|it| it.map_or(f64::INFINITY, |it| it.time)).collect()
            }
        };
        self.interrupt.poll()?;
        for (cell, time) in cells.into_iter().zip(times) {
            self.times.entry(cell).and_modify(|known| *known = known.min(time)).or_insert(time);
        }
        Ok(())
    }
}
