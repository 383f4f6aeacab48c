//! Tunes one cluster and root.

mod candidates;
mod one_tree;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use hcclang_ir::{Collective, ExpansionMode, Interrupted, Target, ccu};
use hcclang_synthesis::{
    self as synthesis, Excess, FEW_RANKS, HcclBaseline, StopReason, SynthesisError,
};

use crate::candidate::ProvedCandidate;
use crate::choose::{choose, crossover};
use crate::request::{TuningCase, TuningControl, TuningProgress, TuningRequest, usual_sizes};
use crate::result::{CandidateOrigin, SizeSample, TuningError, TuningResult, Winner};
use crate::samples::samples_at;
use crate::table::TimingTable;

/// The smallest gain that justifies another entry: for predicted times, and for measured ones.
const MARGINS: [f64; 2] = [0.01, 0.05];

/// What HCCL's selector picks at one size.
struct HcclChoice {
    name: String,
    family: &'static str,
    /// Its index in the table.
    candidate: usize,
}

pub struct Sweep<'a> {
    request: &'a TuningRequest<'a>,
    index: usize,
    case: &'a TuningCase,
    /// What candidates are compiled for.
    target: Target,
    control: TuningControl<'a>,
    deadline: Option<Instant>,
    table: TimingTable<'a>,
    /// The requested sizes, and all sizes at which the candidates are compared.
    requested_sizes: Vec<u64>,
    sizes: BTreeSet<u64>,
    /// The lower bound at each requested size.
    bounds: BTreeMap<u64, f64>,
    hccl: BTreeMap<u64, HcclChoice>,
    /// The caller's algorithms, each with its index in the table for each target that it suits.
    own: Vec<(&'a str, Vec<usize>)>,
    /// The sizes at which synthesis has run.
    synthesized: BTreeSet<u64>,
    left_out: Vec<(String, String)>,
    /// The least of the work that was refused while some size had no candidate.
    least_excess: Option<Excess>,
    is_complete: bool,
}

impl<'a> Sweep<'a> {
    pub fn new(
        request: &'a TuningRequest<'a>,
        index: usize,
        target: Target,
        deadline: Option<Instant>,
        control: TuningControl<'a>,
    ) -> Result<Self, TuningError> {
        let case = &request.cases[index];
        let collective =
            Collective::new(request.kind, case.topology.ranks(), case.root, request.in_place)?;
        let mut table = TimingTable::new(request, collective, case);
        table.allowance.set_deadline(deadline, request.budget);
        let sizes = match request.sizes {
            [] => BTreeSet::from_iter(usual_sizes(request.measure.is_some())),
            sizes => sizes.iter().copied().collect(),
        };
        let mut bounds = BTreeMap::new();
        for &size in &sizes {
            let each = table.bounds(target, size, control.interrupt)?;
            bounds.insert(size, each.iter().map(|bound| bound.time / each.len() as f64).sum());
        }
        Ok(Self {
            request,
            index,
            case,
            target,
            control,
            deadline,
            table,
            requested_sizes: sizes.iter().copied().collect(),
            sizes,
            bounds,
            hccl: BTreeMap::new(),
            own: Vec::new(),
            synthesized: BTreeSet::new(),
            left_out: Vec::new(),
            least_excess: None,
            is_complete: true,
        })
    }

    /// Fills the table.
    ///
    /// `other_root` is the result for another root of the same cluster. Synthesis is then run only
    /// at the sizes where it won for that root.
    pub fn explore(mut self, other_root: Option<&TuningResult>) -> Result<Self, TuningError> {
        let is_large = self.case.topology.ranks() > FEW_RANKS;
        self.with_grace(Self::add_own)?;
        if is_large {
            self.add_quick()?;
        }
        self.with_grace(Self::add_hccl)?;
        self.add_one_tree_candidates()?;
        // On a large cluster the library may take all of the budget, and gains less than this.
        if is_large
            && self.request.use_synthesis
            && other_root.is_none()
            && !self.request.kind.is_varied()
        {
            self.synthesize(self.requested_sizes[self.requested_sizes.len() - 1])?;
        }
        self.add_library()?;
        match other_root {
            _ if !self.request.use_synthesis => {}
            _ if self.request.kind.is_varied() && self.case.samples.is_empty() => {
                self.add_mesh_on_top_layer()?
            }
            None => self.add_synthesized()?,
            Some(other_root) => {
                for winner in other_root.winners.iter().rev() {
                    if let CandidateOrigin::Synthesis(size) = winner.origin
                        && winner.plan.plan().target.engine == self.target.engine
                    {
                        self.synthesize(size)?;
                    }
                }
            }
        }
        self.add_rounds()?;
        self.remeasure()?;
        Ok(self)
    }

    /// Takes the candidates of a later sweep of the same case, for another target.
    pub fn merge(&mut self, other: Self) {
        let first = self.table.append(other.table);
        for (own, (_, candidates)) in self.own.iter_mut().zip(other.own) {
            own.1.extend(candidates.into_iter().map(|it| first + it));
        }
        for (least, others) in self.bounds.values_mut().zip(other.bounds.into_values()) {
            *least = least.min(others);
        }
        for (size, choice) in other.hccl {
            let choice = HcclChoice { candidate: first + choice.candidate, ..choice };
            let time = |it: &HcclChoice| self.table.time(it.candidate, size);
            if self.hccl.get(&size).is_none_or(|known| time(&choice) < time(known)) {
                self.hccl.insert(size, choice);
            }
        }
        self.left_out.extend(other.left_out);
        self.is_complete &= other.is_complete;
        self.set_deadline(other.deadline);
    }

    /// Picks the winners from the table.
    pub fn conclude(mut self) -> Result<TuningResult, TuningError> {
        self.keep_one_tree()?;
        let mut winners = self.winners()?;
        if self.add_thresholds(&winners)? {
            winners = self.winners()?;
        }
        Ok(self.result(&winners))
    }

    fn report_progress(&self, activity: &str, size: Option<u64>) {
        (self.control.on_progress)(TuningProgress {
            case: self.index,
            activity: activity.to_owned(),
            size,
        });
    }

    fn margin(&self) -> f64 {
        MARGINS[usize::from(self.request.measure.is_some())]
    }

    /// Whether to stop looking for candidates early: time is up, and every size has one, or an
    /// estimate says why not.
    fn should_stop(&mut self) -> bool {
        let is_late = self.deadline.is_some_and(|deadline| Instant::now() >= deadline);
        let should_stop = (self.is_served() || self.least_excess.is_some())
            && (is_late || self.control.finish_early.poll().is_err());
        self.is_complete &= !should_stop;
        should_stop
    }

    /// Synthesizes at both ends, and then bisects. Each algorithm's time is about linear in the
    /// size, so the best time is concave. Between two synthesized sizes, nothing can be faster than
    /// the chord.
    fn add_synthesized(&mut self) -> Result<(), Interrupted> {
        let (sizes, last) = (self.requested_sizes.clone(), self.requested_sizes.len() - 1);
        for end in BTreeSet::from([0, last]).into_iter().rev() {
            self.synthesize(sizes[end])?;
        }
        let mut gaps = VecDeque::from([(0, last)]);
        while let Some((low, high)) = gaps.pop_front() {
            let least = |index: usize| self.table.best_time(sizes[index]);
            let slope = (least(high) - least(low)) / (sizes[high] - sizes[low]) as f64;
            let room = |index: usize| {
                least(index) / (least(low) + slope * (sizes[index] - sizes[low]) as f64)
            };
            let open = (low + 1..high).filter(|&index| room(index) > 1.0 + self.margin());
            if let Some(middle) = open.max_by(|&a, &b| room(a).total_cmp(&room(b))) {
                self.synthesize(sizes[middle])?;
                gaps.extend([(middle, high), (low, middle)]);
            }
        }
        Ok(())
    }

    fn synthesize(&mut self, size: u64) -> Result<(), Interrupted> {
        let is_optimal =
            self.table.best_time(size) <= (1.0 + self.margin() / 2.0) * self.bounds[&size];
        if (is_optimal && self.request.measure.is_none())
            || self.should_stop()
            || !self.synthesized.insert(size)
        {
            return Ok(());
        }
        let TuningRequest { kind, dtype, op, in_place, seed, max_operations, .. } = *self.request;
        let left = |deadline: Instant| deadline.saturating_duration_since(Instant::now());
        let samples = samples_at(&self.table.collective, &self.case.samples, size);
        let request = synthesis::SynthesisRequest {
            samples: &samples,
            dtype,
            op,
            root: self.case.root,
            in_place,
            target: self.target,
            seed,
            budget: self.deadline.map(|deadline| left(deadline) / 2),
            max_operations,
            use_whole_library: false,
            ..synthesis::SynthesisRequest::new(kind, &self.case.topology, size)
        };
        let found = self.in_time(|sweep, interrupt| {
            let sweep = &*sweep;
            let on_progress = |progress: synthesis::SynthesisProgress| {
                sweep.report_progress(&format!("synthesizing ({})", progress.family), Some(size));
            };
            synthesis::synthesize(&request, &on_progress, interrupt)
        })?;
        match found {
            Ok(found) => {
                self.is_complete &= found.stop_reason == StopReason::Complete;
                let name = found.plan.plan().name.clone();
                self.add_candidate(&name, CandidateOrigin::Synthesis(size), false, Ok(found.plan))?;
            }
            Err(SynthesisError::Interrupted(_)) => self.is_complete = false,
            Err(SynthesisError::TooLarge(_)) if self.is_served() => self.is_complete = false,
            Err(error) => self.left_out.push(("synthesis".to_owned(), error.to_string())),
        }
        Ok(())
    }

    /// Tries smaller rounds than the Target's. They may stay in a cache, which only a measurement
    /// shows.
    fn add_rounds(&mut self) -> Result<(), TuningError> {
        let limit = self.request.measure.and(self.target.transfer_bytes);
        let Some(limit) = limit else { return Ok(()) };
        let chosen = self.sizes.iter().zip(self.chosen(self.margin())?);
        for index in BTreeSet::from_iter(chosen.filter(|it| *it.0 > limit).map(|it| it.1)) {
            for round in [limit / 2, limit / 4] {
                if !self.should_stop() {
                    let whole = self.table.candidates[index].clone();
                    self.time(ProvedCandidate { round_bytes: Some(round), ..whole })?;
                }
            }
        }
        Ok(())
    }

    /// Measures the fastest candidates again. Other load on the host can only increase a time.
    fn remeasure(&mut self) -> Result<(), Interrupted> {
        let turns = if self.request.measure.is_some() { 2 } else { 0 };
        let all = self.table.candidates.len();
        for candidate in (0..all).cycle().take(turns * all) {
            if !self.should_stop() {
                self.report_progress("timing the leaders again", None);
                self.table.remeasure(candidate, self.control.interrupt)?;
            }
        }
        Ok(())
    }

    /// Times all candidates at the thresholds between winners, because a third may be faster there.
    fn add_thresholds(&mut self, winners: &[(usize, u64)]) -> Result<bool, Interrupted> {
        if self.request.measure.is_some() || winners.len() < 2 || self.should_stop() {
            return Ok(false);
        }
        let mut thresholds = Vec::from_iter(winners[1..].iter().map(|winner| winner.1));
        thresholds.retain(|&size| {
            let sizes = &self.requested_sizes;
            let above = sizes.partition_point(|&requested| requested < size);
            sizes[above.saturating_sub(1)..=above].iter().all(|&it| self.kept_choice(it).is_none())
        });
        self.fill(&Vec::from_iter(0..self.table.candidates.len()), &thresholds)?;
        if self.should_stop() {
            return Ok(false);
        }
        self.sizes
            .extend(thresholds.into_iter().filter(|&size| self.table.best_time(size).is_finite()));
        Ok(true)
    }

    /// HCCL's choice at this size, if it stays although another candidate is predicted to be faster:
    /// no candidate is surely faster than HCCL, and our Plan of that choice is no slower than HCCL.
    fn kept_choice(&self, size: u64) -> Option<usize> {
        ExpansionMode::of(self.target.engine).filter(|_| self.table.eligible.is_none())?;
        let choice = self.hccl.get(&size)?.candidate;
        let ours = self.table.estimate(choice, size)?;
        let hccl = self.case.hccl_runs.get(&size).unwrap_or(ours);
        let mut all =
            (0..self.table.candidates.len()).filter_map(|one| self.table.estimate(one, size));
        let is_unsure = !all.any(|it| it.is_surely_faster(hccl, &self.case.topology));
        (is_unsure && ours.time <= hccl.time && self.table.best_time(size) < ours.time)
            .then_some(choice)
    }

    /// A candidate for each size, which is within a margin of the fastest.
    fn chosen(&self, margin: f64) -> Result<Vec<usize>, TuningError> {
        if let Some(&size) =
            self.sizes.iter().find(|&&size| self.table.best_time(size).is_infinite())
        {
            if let Some(excess) = self.least_excess {
                return Err(TuningError::TooLarge(excess));
            }
            let cause = |(name, cause): &(String, String)| format!("; {name} is left out: {cause}");
            let root = self.table.collective.root().map(|root| format!(", root {root},"));
            return Err(TuningError::NothingFits {
                topology: self.case.topology.name().to_owned() + &root.unwrap_or_default(),
                target: self.target.name,
                size,
                cause: self.left_out.last().map(cause).unwrap_or_default(),
            });
        }
        let all = 0..self.table.candidates.len();
        let row = |&size: &u64| {
            let kept = self.kept_choice(size);
            let time = |one| {
                if kept.is_none_or(|it| it == one) && self.table.is_eligible(one) {
                    self.table.time(one, size)
                } else {
                    f64::INFINITY
                }
            };
            Vec::from_iter(all.clone().map(time))
        };
        let acceptable = self.sizes.iter().map(|&size| {
            let hccl = self.hccl.get(&size).filter(|_| self.request.measure.is_none());
            let hccl = hccl.map_or(f64::INFINITY, |hccl| self.table.time(hccl.candidate, size));
            let best = self.kept_choice(size).map_or_else(|| self.table.best_time(size), |_| hccl);
            let to_beat = self.case.hccl_runs.get(&size).map_or(hccl, |run| run.time.min(hccl));
            to_beat.min((1.0 + margin) * best).max(best)
        });
        Ok(choose(&Vec::from_iter(self.sizes.iter().map(row)), &Vec::from_iter(acceptable)))
    }

    /// Each winning candidate, and the smallest size that it serves.
    fn winners(&mut self) -> Result<Vec<(usize, u64)>, TuningError> {
        // The kernels of every Plan that has been called stay loaded in a CCU's dies, so all
        // winners must fit together.
        let fits = |chosen: &[usize]| {
            let runs = chosen.chunk_by(|a, b| a == b);
            let each = runs.map(|run| self.table.candidates[run[0]].instructions());
            each.sum::<usize>() <= ccu::INSTRUCTIONS
        };
        let mut margin = self.margin();
        let mut chosen = self.chosen(margin)?;
        while !fits(&chosen) && margin < 1.0 {
            margin *= 1.5;
            chosen = self.chosen(margin)?;
        }
        let points = Vec::from_iter(chosen.into_iter().zip(self.sizes.iter().copied()));
        let mut winners = vec![(points[0].0, 0)];
        for pair in points.windows(2).filter(|pair| pair[0].0 != pair[1].0) {
            self.report_progress("finding a threshold", Some(pair[1].1));
            winners.push((pair[1].0, self.threshold(pair[0], pair[1])?));
        }
        Ok(winners)
    }

    /// The size at which the winner at `high` overtakes the winner at `low`.
    fn threshold(
        &mut self,
        (first, low): (usize, u64),
        (second, high): (usize, u64),
    ) -> Result<u64, Interrupted> {
        // A gain is known to be sure only at the sizes compared.
        match (self.kept_choice(low), self.kept_choice(high)) {
            (Some(_), None) => return Ok(high),
            (None, Some(_)) => return Ok(low + 1),
            _ => {}
        }
        let (base, steps) = (low.max(1) as f64, if self.should_stop() { 1 } else { 4 });
        let between = (1..steps).map(|step| {
            (base * (high as f64 / base).powf(f64::from(step) / f64::from(steps))) as u64
        });
        let sizes =
            BTreeSet::from_iter(between.map(|size| size.clamp(low, high)).chain([low, high]));
        let mut sizes = Vec::from_iter(sizes);
        self.fill(&[first, second], &sizes)?;
        let is_timed = |size| [first, second].iter().all(|&one| self.table.has(one, size));
        sizes.retain(|&size| size == low || size == high || is_timed(size));
        let point = |&size| (size, self.table.time(first, size), self.table.time(second, size));
        Ok(crossover(&Vec::from_iter(sizes.iter().map(point))))
    }

    fn result(mut self, winners: &[(usize, u64)]) -> TuningResult {
        let sample = |&size: &u64| {
            let winner = winners.partition_point(|winner| winner.1 <= size) - 1;
            let hccl = self.hccl.get(&size).map(|it| HcclBaseline {
                name: it.name.clone(),
                family: it.family,
                time: self.table.time(it.candidate, size),
            });
            let own = self.own.iter().map(|(name, candidates)| {
                let times = candidates.iter().map(|&it| self.table.time(it, size));
                (name.to_string(), times.fold(f64::INFINITY, f64::min))
            });
            let estimate = self.table.estimate(winners[winner].0, size).copied();
            let stand_in =
                self.hccl.get(&size).and_then(|it| self.table.estimate(it.candidate, size));
            let compared = estimate.zip(self.case.hccl_runs.get(&size).or(stand_in));
            SizeSample {
                estimate,
                is_gain_sure: compared
                    .map(|(own, hccl)| own.is_surely_faster(hccl, &self.case.topology)),
                size,
                winner,
                time: self.table.time(winners[winner].0, size),
                unrestricted_time: (self.table.eligible.as_ref())
                    .map(|_| self.table.unrestricted_time(size)),
                bound: self.request.measure.is_none().then(|| self.bounds[&size]),
                hccl: hccl.filter(|hccl| hccl.time.is_finite()),
                user_times: own.filter(|own| own.1.is_finite()).collect(),
            }
        };
        let samples = self.requested_sizes.iter().map(sample).collect();
        let ends = winners[1..].iter().map(|next| next.1 - 1).chain([u64::MAX]);
        let winners = winners.iter().zip(ends).map(|(&(index, least), most)| {
            let ProvedCandidate { name, origin, plan, round_bytes, .. } =
                self.table.candidates[index].clone();
            Winner { name, origin, plan, bytes: least..=most, round_bytes }
        });
        self.left_out.dedup();
        TuningResult {
            winners: winners.collect(),
            samples,
            candidates: self.table.candidates.len(),
            left_out: self.left_out,
            is_complete: self.is_complete,
        }
    }
}
