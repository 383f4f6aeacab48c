//! Each candidate's time at each size.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};

use hcclang_ir::{Call, Collective, Interrupt, Interrupted};
use hcclang_simulate::{count_of_size, predict};
use hcclang_topology::Topology;

use crate::candidate::Candidate;
use crate::{Measure, Request};

pub struct Table<'a> {
    pub candidates: Vec<Candidate>,
    /// By candidate and size: seconds, which are infinite if it cannot run.
    times: BTreeMap<(usize, u64), f64>,
    pub collective: Collective,
    topology: &'a Topology,
    element_bytes: u64,
    measure: Option<Measure<'a>>,
    interrupt: &'a Interrupt,
}

impl<'a> Table<'a> {
    pub fn new(
        request: &Request<'a>,
        collective: Collective,
        topology: &'a Topology,
        interrupt: &'a Interrupt,
    ) -> Self {
        Self {
            candidates: Vec::new(),
            times: BTreeMap::new(),
            collective,
            topology,
            element_bytes: request.dtype.bytes() as u64,
            measure: request.measure,
            interrupt,
        }
    }

    /// Its index, which is that of an earlier one if that does the same.
    pub fn add(&mut self, candidate: Candidate) -> usize {
        self.candidates.iter().position(|known| known.is_like(&candidate)).unwrap_or_else(|| {
            self.candidates.push(candidate);
            self.candidates.len() - 1
        })
    }

    pub fn call(&self, size: u64) -> Call {
        let count = count_of_size(&self.collective, size, self.element_bytes);
        Call::uniform(&self.collective, count, self.element_bytes)
    }

    /// Infinite if it has not been timed.
    pub fn time(&self, candidate: usize, size: u64) -> f64 {
        self.times.get(&(candidate, size)).copied().unwrap_or(f64::INFINITY)
    }

    pub fn least(&self, size: u64) -> f64 {
        (0..self.candidates.len()).map(|one| self.time(one, size)).fold(f64::INFINITY, f64::min)
    }

    /// Times these candidates at these sizes, where that is still to do.
    pub fn fill(&mut self, candidates: &[usize], sizes: &[u64]) -> Result<(), Interrupted> {
        let cells = candidates.iter().flat_map(|&one| sizes.iter().map(move |&size| (one, size)));
        let cells = Vec::from_iter(cells.filter(|cell| !self.times.contains_key(cell)));
        let times = match self.measure {
            Some(measure) => {
                let rows = cells.chunk_by(|a, b| a.0 == b.0).map(|row| {
                    let sizes = Vec::from_iter(row.iter().map(|cell| cell.1));
                    measure(&self.candidates[row[0].0].entry(), &sizes)
                });
                rows.collect::<Result<Vec<_>, _>>()?.concat()
            }
            None => on_all_cores(&cells, |&(one, size)| {
                let plan = self.candidates[one].entry().limited_plan();
                predict(&plan, &self.call(size), self.topology, false, self.interrupt)
                    .map_or(f64::INFINITY, |prediction| prediction.time)
            }),
        };
        self.interrupt.poll()?;
        self.times.extend(cells.into_iter().zip(times));
        Ok(())
    }
}

/// Does `work` for each item.
pub fn on_all_cores<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let take_turns = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        Vec::from_iter(turns.map_while(|turn| Some((turn, work(items.get(turn)?)))))
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut done = std::thread::scope(|scope| {
        let others = Vec::from_iter((1..cores.min(items.len())).map(|_| scope.spawn(take_turns)));
        let mut done = take_turns();
        for other in others {
            done.append(&mut other.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        done
    });
    done.sort_unstable_by_key(|done| done.0);
    done.into_iter().map(|done| done.1).collect()
}
