//! AllGather, Broadcast, ReduceScatter, Reduce and AllReduce: each piece of the data takes its own
//! tree.
//!
//! A set of [`params`] picks one of the [`overlays`], how the data is cut, and whether [`matching`]
//! or [`packing`] finds the trees. Many sets are timed roughly, local search improves the best, and
//! a few are submitted as candidates.

mod matching;
mod overlays;
pub mod packing;
mod params;
pub mod problem;

use hcclang_ir::{CollectiveKind as Kind, Interrupted, counted};

use crate::engine::Strategy;
use crate::lower::{LoweringStyle, lower};
use crate::overlay::Overlay;
use crate::schedule::PieceSchedule;
use crate::search::{Candidate, Search};
use crate::timetable::{Timetable, list_schedule};
use overlays::overlays;
use params::{Method, TreeParams};

/// Effort is counted in hops, not seconds, so the search is repeatable. These are the limits for
/// one schedule, one pass of the survey, the whole local search, and the submitted candidates. The
/// minimum amount of each is done even if it exceeds the limit.
const SCHEDULE_HOPS: u64 = 1 << 17;
const SURVEYED_HOPS: u64 = 1 << 18;
const LOCAL_SEARCH_HOPS: u64 = 1 << 19;
const SUBMITTED_HOPS: u64 = 1 << 18;

#[derive(Clone, Copy)]
struct Estimate {
    params: TreeParams,
    time: f64,
}

struct TreeSearch<'a> {
    search: &'a Search<'a>,
    overlays: Vec<Overlay>,
    /// The hops that one more piece at every hub adds.
    hops: u64,
    /// The most pieces of a hub.
    most: u32,
}

pub fn explore(search: &Search) -> Result<(), Interrupted> {
    let problem = &search.problem;
    let ranks = u64::from(problem.ranks());
    let (trees, share) = match problem.request.kind {
        _ if ranks == 1 => return Ok(()),
        Kind::AllGather | Kind::ReduceScatter => (ranks, problem.block),
        Kind::AllReduce => (2 * ranks, problem.block / ranks as f64),
        Kind::Broadcast | Kind::Reduce => (1, problem.block),
        _ => return Ok(()),
    };
    // Trees need the CCU's dies to synchronise at every hop, so there they only beat a poor result.
    if Strategy::of(&problem.request).trees_as_fallback
        && search.best().is_some_and(|best| 0.88 * best <= problem.bound)
    {
        return Ok(());
    }
    let hops = trees * (ranks - 1);
    // Smaller pieces would take longer to issue than to transfer.
    let steps = problem.bound / problem.request.topology.costs().step.max(1e-9);
    let ample = Strategy::of(&problem.request).tree_pieces[usize::from(trees > 1)];
    let useful = (8.0 * steps / trees as f64).min(share / problem.alignment()).min(ample);
    let most = (useful as u64).min(SCHEDULE_HOPS / hops).max(1) as u32;
    let mut tree_search = TreeSearch { search, overlays: Vec::new(), hops, most };
    tree_search.add_overlays(&[2])?;
    let plain = TreeParams {
        overlay: 0,
        method: Method::DEFAULTS[0],
        slices: 1,
        taper: [0; 2],
        margin: 0.0,
        seed: problem.request.seed,
    };
    // On a large cluster this one is often near the bound, and spares the search.
    if search.best().is_none() || ranks > 64 {
        tree_search.submit(&[plain], &[LoweringStyle::Pushed])?;
    }
    if search.is_near_bound() {
        return Ok(());
    }
    let degrees =
        [(1, true), (4, true), (8, ranks > 16 && ranks <= 256), (ranks as u32, ranks <= 64)];
    tree_search.add_overlays(&Vec::from_iter(degrees.iter().filter(|it| it.1).map(|it| it.0)))?;
    let mut estimates = tree_search.survey(plain)?;
    tree_search.local_search(&mut estimates)?;
    tree_search.submit_best(&estimates)
}

impl TreeSearch<'_> {
    fn add_overlays(&mut self, degrees: &[u32]) -> Result<(), Interrupted> {
        let Search { problem, interrupt, .. } = self.search;
        let overlays = self.search.map(degrees, |&it| overlays(&problem.request, it, interrupt))?;
        for overlay in overlays.into_iter().flatten() {
            if self.overlays.iter().all(|known| known.edges != overlay.edges) {
                self.overlays.push(overlay);
            }
        }
        Ok(())
    }

    /// Tries each method on each overlay, from few pieces to many. Only the better ones are tried
    /// with many pieces.
    fn survey(&self, plain: TreeParams) -> Result<Vec<Estimate>, Interrupted> {
        let on = |overlay| Method::DEFAULTS.map(|method| TreeParams { overlay, method, ..plain });
        let mut contenders = Vec::from_iter((0..self.overlays.len()).flat_map(on));
        let coarser = |&count: &u32| (count > 1).then(|| count.div_ceil(3));
        let mut estimates = Vec::new();
        for count in
            Vec::from_iter(std::iter::successors(Some(self.most), coarser)).into_iter().rev()
        {
            let room = SURVEYED_HOPS / (self.hops * u64::from(count));
            contenders.truncate((room as usize).max(if count == 1 { 24 } else { 3 }));
            let slope = (count / 5).min(8);
            let cut = |params: &TreeParams| TreeParams {
                slices: count - 2 * slope,
                taper: [slope; 2],
                ..*params
            };
            let batch = self.estimate(&Vec::from_iter(contenders.iter().map(cut)))?;
            contenders = batch.iter().map(|estimate| estimate.params).collect();
            estimates.extend(batch);
        }
        estimates.sort_by(|a, b| a.time.total_cmp(&b.time));
        Ok(estimates)
    }

    fn list_schedule(
        &self,
        params: &TreeParams,
    ) -> Result<(PieceSchedule, Timetable), Interrupted> {
        let Search { problem, interrupt, .. } = self.search;
        let overlay = &self.overlays[params.overlay];
        let schedule = params.schedule(problem, overlay, interrupt)?;
        let margin = params.margin * problem.bound;
        let timetable = list_schedule(problem, overlay, &schedule, margin, interrupt)?;
        Ok((schedule, timetable))
    }

    /// Estimates the time of each set of parameters. A small penalty for pieces breaks near ties.
    fn estimate(&self, param_sets: &[TreeParams]) -> Result<Vec<Estimate>, Interrupted> {
        let mut estimates = self.search.map(param_sets, |&params| {
            let penalty = 1.0 + 0.002 * f64::from(params.pieces()).sqrt().sqrt();
            Ok(Estimate { params, time: self.list_schedule(&params)?.1.time * penalty })
        })?;
        estimates.sort_by(|a, b| a.time.total_cmp(&b.time));
        Ok(estimates)
    }

    /// The best parameters for each method on each overlay, fastest first.
    fn best_per_method(estimates: &[Estimate]) -> Vec<TreeParams> {
        let mut best_per_method: Vec<TreeParams> = Vec::new();
        for Estimate { params, .. } in estimates {
            let kind = |params: &TreeParams| (params.overlay, params.method.name());
            if best_per_method.iter().all(|known| kind(known) != kind(params)) {
                best_per_method.push(*params);
            }
        }
        best_per_method
    }

    /// Mutates the best parameters, for several generations.
    fn local_search(&self, estimates: &mut Vec<Estimate>) -> Result<(), Interrupted> {
        const GENERATIONS: usize = 24;
        const PARENTS: [usize; 12] = [0, 1, 0, 2, 0, 1, 0, 3, 0, 1, 0, 2];
        let mut random = fastrand::Rng::with_seed(self.search.problem.request.seed);
        // A small cluster has few variations worth trying.
        let mut left = LOCAL_SEARCH_HOPS.min(48 * self.hops * u64::from(self.most.max(4)));
        for _ in 0..GENERATIONS {
            if estimates[0].time < 1.01 * self.search.problem.bound {
                break;
            }
            let best_per_method = Self::best_per_method(estimates);
            let mut param_sets = Vec::new();
            for parent in PARENTS.map(|nth| best_per_method[nth % best_per_method.len()]) {
                let child = parent.mutated(&mut random);
                let cut = TreeParams { slices: parent.slices, taper: parent.taper, ..child };
                let child = if child.pieces() <= self.most { child } else { cut };
                let Some(rest) = left.checked_sub(self.hops * u64::from(child.pieces())) else {
                    break;
                };
                left = rest;
                param_sets.push(child);
            }
            estimates.append(&mut self.estimate(&param_sets)?);
            estimates.sort_by(|a, b| a.time.total_cmp(&b.time));
        }
        Ok(())
    }

    /// Submits the best parameters, and further ones if the estimates prove too optimistic.
    fn submit_best(&self, estimates: &[Estimate]) -> Result<(), Interrupted> {
        let room =
            (SUBMITTED_HOPS / (self.hops * u64::from(estimates[0].params.pieces()))) as usize;
        let mut param_sets = Self::best_per_method(estimates);
        param_sets.truncate(room.clamp(1, 14));
        let styles = LoweringStyle::all(&self.search.problem);
        let (first, rest) = param_sets.split_at(param_sets.len().min(6));
        let mut times = self.submit(first, &styles[..1])?;
        if self.search.best().is_none_or(|best| 0.97 * best > self.search.problem.bound) {
            times.append(&mut self.submit(rest, &styles[..1])?);
        }
        let time = |index: usize| times[index].unwrap_or(f64::INFINITY);
        let fastest = (0..times.len()).min_by(|&a, &b| time(a).total_cmp(&time(b))).unwrap_or(0);
        let fastest = param_sets[fastest];
        let estimates_were_low =
            self.search.best().is_none_or(|best| best > 1.02 * estimates[0].time);
        if estimates_were_low || room > 8 {
            self.submit(&[fastest], &styles[1..])?;
        }
        if estimates_were_low && room > 2 {
            // On some Targets each piece has a high fixed cost, so try fewer pieces.
            let coarse =
                |most: u32| estimates.iter().find(|estimate| estimate.params.pieces() <= most);
            let limits = [1, 3, 8, 20, 128].into_iter().filter(|most| 2 * most <= fastest.pieces());
            self.submit(
                &Vec::from_iter(limits.filter_map(|most| Some(coarse(most)?.params))),
                &styles,
            )?;
            self.submit(
                &[0.005, 0.02].map(|margin| TreeParams { margin, ..fastest }),
                &styles[..1],
            )?;
        }
        Ok(())
    }

    /// Submits each set of parameters in each style.
    fn submit(
        &self,
        param_sets: &[TreeParams],
        styles: &[LoweringStyle],
    ) -> Result<Vec<Option<f64>>, Interrupted> {
        let Search { problem, interrupt, .. } = self.search;
        let pairs = param_sets.iter().flat_map(|params| styles.iter().map(move |&it| (params, it)));
        self.search.submit(&Vec::from_iter(pairs), |&(params, style)| {
            let (overlay, (schedule, timetable)) = (&self.overlays[params.overlay], self.list_schedule(params)?);
            let program = lower(problem, overlay, &schedule, &timetable, style, interrupt)?;
            let (method, pieces) = (params.method.name(), params.pieces());
            let description = match (problem.request.kind, pieces) {
                (Kind::AllReduce, _) => format!(
                    "{method} cut the data into {}, each reduced along one tree and spread along another.",
                    counted(schedule.pieces.len(), "piece")
                ),
                (_, 1) => format!("{method} gave each block one tree."),
                _ => format!("{method} cut each block into {pieces} pieces, each with its own tree."),
            };
            Ok(Candidate { program, description })
        })
    }
}
