//! Runs the families on all cores, and keeps the best candidate.
//!
//! Nothing that a family sees depends on the order in which threads finish, so the result is
//! deterministic.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use hcclang_check::ProvedForm;
use hcclang_ir::{Interrupt, Interrupted, Program, parallel_join, parallel_map_on};
use hcclang_simulate::PredictedRun;

use crate::budget::{Allowance, Excess};
use crate::evaluate::{self, CandidateError, LinkTraffic};
use crate::forms::{AnyProgram, timing_work};
use crate::grid;
use crate::problem::Problem;
use crate::result::{HcclBaseline, StopReason, SynthesisError, SynthesisProgress, SynthesisResult};

/// A source of candidates. `explore` returns at once if it has none for the problem.
pub struct CandidateFamily {
    /// The name in progress reports.
    pub name: &'static str,
    pub explore: fn(&Search) -> Result<(), Interrupted>,
}

pub struct Candidate<P = Program> {
    pub program: P,
    /// How it was found and how it splits the data, in a sentence.
    pub description: String,
}

/// Candidates are ranked by the bits of their time, then by their number of transfers, then by the
/// order of submission.
type RankingKey = (u64, usize, usize);

struct BestCandidate {
    ranking: RankingKey,
    plan: ProvedForm,
    prediction: PredictedRun,
    description: String,
    layers: Vec<(u8, f64)>,
}

#[derive(Default)]
struct SearchState {
    family: &'static str,
    submitted: usize,
    evaluated: usize,
    best: Option<BestCandidate>,
    hccl: Option<HcclBaseline>,
    /// The latest rejection: its index in the order of submission, and its cause.
    last_rejection: (usize, String),
    /// The least of the work that was left out for lack of time or memory.
    least_excess: Option<Excess>,
}

pub struct Search<'a> {
    pub problem: Problem<'a>,
    /// Raised when the caller interrupts, or when the budget is spent and there is a result.
    pub interrupt: Interrupt,
    threads: usize,
    allowance: Allowance,
    state: Mutex<SearchState>,
}

impl<'a> Search<'a> {
    pub fn new(problem: Problem<'a>) -> Self {
        /// Limits memory: the most pairs of ranks in all candidates that are evaluated at one time.
        const PAIRS: usize = 1 << 23;
        let cores = problem.request.threads.or(std::thread::available_parallelism().ok());
        let room = PAIRS / (problem.ranks() as usize).pow(2);
        let threads = cores.map_or(1, usize::from).min(room).max(1);
        let allowance = Allowance::new(problem.request.max_operations);
        Self {
            problem,
            interrupt: Interrupt::default(),
            threads,
            allowance,
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, SearchState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The predicted seconds of the best proved candidate so far.
    pub fn best(&self) -> Option<f64> {
        self.state().best.as_ref().map(|best| best.prediction.time)
    }

    /// Whether the best so far is so near the bound that more candidates are not worth evaluating.
    /// On a large cluster each takes many seconds.
    pub fn is_near_bound(&self) -> bool {
        let near = if self.problem.ranks() > 512 { 0.96 } else { 0.995 };
        self.best().is_some_and(|best| near * best <= self.problem.bound)
    }

    /// Whether to begin a candidate of so many operations.
    pub fn admit(&self, operations: u64) -> Result<(), CandidateError> {
        self.allowance.admit(operations, self.best().is_some())
    }

    /// Whether there is a result, or an estimate that says why there is none.
    fn has_outcome(&self) -> bool {
        let state = self.state();
        state.best.is_some() || state.least_excess.is_some()
    }

    /// Whether the best so far is a symmetric Plan.
    pub fn is_led_by_symmetry(&self) -> bool {
        self.state().best.as_ref().is_some_and(|best| best.plan.plain().is_none())
    }

    /// Explores a family that writes down every rank, if that is worth its cost. Where a symmetric
    /// Plan leads, such a family gains little, unless it can go round slow links.
    pub fn with_every_rank(
        &self,
        explore: fn(&Search) -> Result<(), Interrupted>,
    ) -> Result<(), Interrupted> {
        let (ranks, request) = (u64::from(self.problem.ranks()), &self.problem.request);
        // A root's trees are small, but finding routes for them is not.
        let operations = ranks * if request.kind.is_rooted() { ranks.min(1024) } else { ranks };
        let most = if grid::is_uniform(request.topology) { 256 } else { 1024 };
        if self.is_led_by_symmetry() && ranks > most {
            return Ok(());
        }
        match self.admit(operations) {
            Ok(()) => explore(self),
            Err(refusal) => self.reject(0, refusal),
        }
    }

    /// Submits what HCCL would do, and records its time however slow it is. `build` also returns the
    /// family that HCCL's selector picked.
    pub fn submit_baseline(
        &self,
        build: impl Fn() -> Result<(Candidate<AnyProgram>, &'static str), CandidateError> + Sync,
    ) -> Result<(), Interrupted> {
        let picked = OnceLock::new();
        let times = self.submit_against(f64::INFINITY, &[()], |()| {
            let (candidate, family) = build()?;
            picked.get_or_init(|| (candidate.program.base().name().to_owned(), family));
            Ok(candidate)
        })?;
        // If it is faster than the best so far and did not become the best, it failed its proof.
        let time = times[0].filter(|&time| self.best().is_some_and(|best| best <= time));
        let baseline = |((name, family), time)| HcclBaseline { name, family, time };
        self.state().hccl = picked.into_inner().zip(time).map(baseline);
        Ok(())
    }

    /// Does `work` for each item, on all cores.
    pub fn map<T: Sync, R: Send>(
        &self,
        items: &[T],
        work: impl Fn(&T) -> Result<R, Interrupted> + Sync,
    ) -> Result<Vec<R>, Interrupted> {
        let polled = |item: &T| self.interrupt.poll().and_then(|()| work(item));
        parallel_map_on(self.threads, items, polled).into_iter().collect()
    }

    /// Builds a candidate from each item and evaluates it, on all cores.
    ///
    /// Returns each candidate's predicted seconds. There is none if it does not compile, lacks a
    /// path, or keeps a link busy for longer than the best earlier candidate takes. Only a
    /// candidate that becomes the best is proved, so one with a time may still be wrong.
    pub fn submit<T: Sync>(
        &self,
        items: &[T],
        build: impl Fn(&T) -> Result<Candidate, CandidateError> + Sync,
    ) -> Result<Vec<Option<f64>>, Interrupted> {
        self.submit_any(items, |item| {
            let Candidate { program, description } = build(item)?;
            Ok(Candidate { program: AnyProgram::Plain(program), description })
        })
    }

    /// The same for Programs in either form.
    pub fn submit_any<T: Sync>(
        &self,
        items: &[T],
        build: impl Fn(&T) -> Result<Candidate<AnyProgram>, CandidateError> + Sync,
    ) -> Result<Vec<Option<f64>>, Interrupted> {
        self.submit_against(self.best().unwrap_or(f64::INFINITY), items, build)
    }

    fn submit_against<T: Sync>(
        &self,
        to_beat: f64,
        items: &[T],
        build: impl Fn(&T) -> Result<Candidate<AnyProgram>, CandidateError> + Sync,
    ) -> Result<Vec<Option<f64>>, Interrupted> {
        let first = self.state().submitted;
        self.state().submitted += items.len();
        self.map(&Vec::from_iter((first..).zip(items)), |&(index, item)| {
            let mut time = None;
            let evaluated =
                build(item).and_then(|it| self.evaluate_candidate(it, index, to_beat, &mut time));
            evaluated.or_else(|error| self.reject(index, error))?;
            self.state().evaluated += 1;
            Ok(time)
        })
    }

    /// Records why the candidate of this index was dropped.
    fn reject(&self, index: usize, error: CandidateError) -> Result<(), Interrupted> {
        let SearchState { last_rejection, least_excess, .. } = &mut *self.state();
        match error {
            CandidateError::Interrupted => return Err(Interrupted),
            CandidateError::Unsuitable(cause) => {
                *last_rejection = std::mem::take(last_rejection).max((index, cause))
            }
            CandidateError::Excess(excess) => {
                *least_excess = Some(least_excess.map_or(excess, |it| it.min(excess)))
            }
        }
        Ok(())
    }

    fn evaluate_candidate(
        &self,
        Candidate { program, description }: Candidate<AnyProgram>,
        index: usize,
        to_beat: f64,
        time: &mut Option<f64>,
    ) -> Result<(), CandidateError> {
        let (problem, interrupt) = (&self.problem, &self.interrupt);
        let LinkTraffic { min_time, layers } = evaluate::traffic(problem, &program, interrupt)?;
        if min_time > to_beat {
            return Ok(());
        }
        let (topology, operations) =
            (problem.request.topology, program.base().operations().len() as u64);
        self.admit(operations)?;
        let started = Instant::now();
        let plan = program.compile(problem.request.target, topology, interrupt)?;
        drop(program);
        let timing = timing_work(plan.timed(), &problem.call, topology);
        self.allowance.admit_time(timing, self.best().is_some())?;
        let prediction = evaluate::time(problem, &plan, interrupt)?;
        self.allowance.record(operations + timing, started);
        *time = Some(prediction.time);
        let ranking = (prediction.time.to_bits(), plan.transfers(), index);
        let leads =
            |state: &SearchState| state.best.as_ref().is_none_or(|best| ranking < best.ranking);
        if !leads(&self.state()) {
            return Ok(());
        }
        let plan = plan.prove(topology, interrupt)?;
        let mut state = self.state();
        if leads(&state) {
            state.best = Some(BestCandidate { ranking, plan, prediction, description, layers });
        }
        Ok(())
    }

    pub fn run(
        mut self,
        families: &[CandidateFamily],
        deadline: Option<Instant>,
        on_progress: &(dyn Fn(SynthesisProgress) + Sync),
        interrupt: &Interrupt,
    ) -> Result<SynthesisResult, SynthesisError> {
        const POLL_PERIOD: Duration = Duration::from_millis(5);
        self.allowance.set_deadline(deadline, self.problem.request.budget);
        let (running, ended) = channel::<()>();
        let search = &self;
        let monitor = move || {
            while ended.recv_timeout(POLL_PERIOD) == Err(RecvTimeoutError::Timeout) {
                let (best, bound) = (search.best(), search.problem.bound);
                let spent = deadline.is_some_and(|deadline| Instant::now() >= deadline);
                if interrupt.poll().is_err() || (spent && search.has_outcome()) {
                    search.interrupt.raise();
                }
                let SearchState { family, evaluated: candidates, .. } = *search.state();
                on_progress(SynthesisProgress { family, candidates, best, bound });
            }
        };
        let ((), explored) = parallel_join(monitor, || {
            let _running = running;
            families.iter().try_for_each(|family| {
                interrupt.poll()?;
                if self.has_outcome() && deadline.is_some_and(|end| Instant::now() >= end) {
                    return Err(Interrupted);
                }
                self.state().family = family.name;
                (family.explore)(&self)
            })
        });
        let stop_reason = match (explored, interrupt.poll()) {
            (Ok(()), _) if self.state().least_excess.is_none() => StopReason::Complete,
            (Ok(()), _) | (Err(Interrupted), Ok(())) => StopReason::Budget,
            (Err(Interrupted), Err(Interrupted)) => StopReason::Interrupted,
        };
        let SearchState { evaluated: candidates, best, hccl, last_rejection, least_excess, .. } =
            std::mem::take(&mut *self.state());
        let Some(BestCandidate { plan, prediction, description, layers, .. }) = best else {
            interrupt.poll()?;
            let target = self.problem.request.target.name;
            let unfit = SynthesisError::NothingFits { target, cause: last_rejection.1 };
            return Err(least_excess.map_or(unfit, SynthesisError::TooLarge));
        };
        Ok(SynthesisResult { plan, prediction, description, layers, hccl, candidates, stop_reason })
    }
}
