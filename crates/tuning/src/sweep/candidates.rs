//! The caller's algorithms and the library's as candidates, within the budget.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use hcclang_algorithms::{BuildRequest, catalog};
use hcclang_check::ProvedForm;
use hcclang_ir::{ExpansionMode, Interrupt, Interrupted, Program, parallel_map};
use hcclang_synthesis::{AnyProgram, CandidateError, FEW_RANKS, LibraryDesign, until};

use super::{HcclChoice, Sweep};
use crate::candidate::{ProvedCandidate, moved_to_layer, on_cluster};
use crate::request::UserAlgorithm;
use crate::result::CandidateOrigin;

/// What the result is compared with may end this long after the deadline, in all cases together.
const COMPARISON_GRACE: Duration = Duration::from_millis(400);

/// A proved Plan, or why there is none.
pub(super) type Made = Result<ProvedForm, CandidateError>;

impl Sweep<'_> {
    /// Whether every size has a candidate.
    pub(super) fn is_served(&self) -> bool {
        self.requested_sizes.iter().all(|&size| self.table.best_time(size).is_finite())
    }

    /// Runs work that is given up when time is up, unless some size still has no candidate.
    pub(super) fn in_time<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &Interrupt) -> T,
    ) -> Result<T, Interrupted> {
        let control = self.control;
        let (done, was_cut_short) = if self.is_served() {
            let both = [control.interrupt, control.finish_early];
            until(self.deadline, &both, |interrupt| {
                (work(self, interrupt), interrupt.poll().is_err())
            })
        } else {
            (work(self, control.interrupt), false)
        };
        self.is_complete &= !was_cut_short;
        control.interrupt.poll().map(|()| done)
    }

    /// Runs work for a comparison, which has a little more time.
    pub(super) fn with_grace<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let (deadline, sweeps) =
            (self.deadline, self.request.cases.len() * (1 + self.request.other_targets.len()));
        self.set_deadline(deadline.map(|it| it + COMPARISON_GRACE / sweeps as u32));
        let done = work(self);
        self.set_deadline(deadline);
        done
    }

    pub(super) fn set_deadline(&mut self, deadline: Option<Instant>) {
        self.deadline = deadline;
        self.table.allowance.set_deadline(deadline, self.request.budget);
    }

    fn proved(&self, program: &AnyProgram, interrupt: &Interrupt) -> Made {
        let (started, topology) = (Instant::now(), &self.case.topology);
        let proved =
            program.compile(self.target, topology, interrupt)?.prove(topology, interrupt)?;
        self.table.allowance.record(program.base().operations().len() as u64, started);
        Ok(proved)
    }

    pub(super) fn compiled(&mut self, program: &Program) -> Result<Made, Interrupted> {
        self.in_time(|sweep, interrupt| {
            sweep.proved(&AnyProgram::Plain(program.clone()), interrupt)
        })
    }

    fn design(&self, name: &str, bytes: Option<u64>) -> Result<LibraryDesign, CandidateError> {
        let (request, mode) = (self.request, ExpansionMode::of(self.target.engine));
        let (root, in_place, dtype, op) =
            (self.case.root, request.in_place, request.dtype, request.op);
        let request = BuildRequest {
            root,
            in_place,
            bytes,
            dtype,
            op,
            mode,
            ..BuildRequest::on(&self.case.topology)
        };
        Ok(LibraryDesign::new(name, &request, self.target)?)
    }

    fn built(
        &self,
        design: &LibraryDesign,
        interrupt: &Interrupt,
    ) -> Result<AnyProgram, CandidateError> {
        design
            .require_worthwhile(self.table.candidates.iter().any(|it| it.plan.plain().is_none()))?;
        self.table.allowance.admit(design.operations(), self.is_served())?;
        Ok(design.program(interrupt)?)
    }

    /// Times a Plan at all sizes and returns its index, or records why it is left out.
    pub(super) fn add_candidate(
        &mut self,
        name: &str,
        origin: CandidateOrigin,
        is_hccl_choice: bool,
        plan: Made,
    ) -> Result<Option<usize>, Interrupted> {
        self.control.interrupt.poll()?;
        let cause = match plan.and_then(|it| ProvedCandidate::new(name.to_owned(), origin, it)) {
            Ok(candidate) => {
                return self.time(ProvedCandidate { is_hccl_choice, ..candidate }).map(Some);
            }
            Err(CandidateError::Unsuitable(cause)) => Some(cause),
            Err(CandidateError::Excess(excess)) if !self.is_served() => {
                self.least_excess = self.least_excess.into_iter().chain([excess]).min();
                self.is_complete = false;
                None
            }
            Err(CandidateError::Excess(_) | CandidateError::Interrupted) => {
                self.is_complete = false;
                (origin == CandidateOrigin::User).then(|| "the budget ran out".to_owned())
            }
        };
        self.left_out.extend(cause.map(|cause| (name.to_owned(), cause)));
        Ok(None)
    }

    pub(super) fn time(&mut self, candidate: ProvedCandidate) -> Result<usize, Interrupted> {
        self.report_progress(&format!("timing {}", candidate.name), None);
        let index = self.table.add(candidate);
        self.fill(&[index], &Vec::from_iter(self.sizes.iter().copied()))?;
        Ok(index)
    }

    /// Times these candidates at these sizes, as far as the budget allows.
    pub(super) fn fill(&mut self, candidates: &[usize], sizes: &[u64]) -> Result<(), Interrupted> {
        let is_whole =
            self.in_time(|sweep, interrupt| sweep.table.fill(candidates, sizes, interrupt))??;
        self.is_complete &= is_whole;
        Ok(())
    }

    pub(super) fn add_own(&mut self) -> Result<(), Interrupted> {
        for (name, own) in &self.case.user_algorithms {
            let plan = match own {
                UserAlgorithm::Program(program) => self.compiled(program)?,
                UserAlgorithm::Plan(plan) => {
                    self.in_time(|sweep, it| on_cluster(plan, &sweep.case.topology, it))?
                }
            };
            let index = self.add_candidate(name, CandidateOrigin::User, false, plan)?;
            self.own.push((name, Vec::from_iter(index)));
        }
        Ok(())
    }

    pub(super) fn add_hccl(&mut self) -> Result<(), Interrupted> {
        let name = format!("{}/hccl", self.request.kind);
        let mut known = BTreeMap::new();
        for size in self.requested_sizes.clone() {
            let Ok(design) = self.design(&name, Some(size)) else { continue };
            let Ok(program) = self.in_time(|sweep, interrupt| sweep.built(&design, interrupt))?
            else {
                continue;
            };
            let (name, family) = (program.base().name().to_owned(), design.family);
            let key = (family, program.base().operations().len(), program.base().grain());
            let index = match known.get(&key) {
                Some(&index) => index,
                None => {
                    let plan =
                        self.in_time(|sweep, interrupt| sweep.proved(&program, interrupt))?;
                    self.add_candidate(&name, CandidateOrigin::Library, true, plan)?
                }
            };
            self.hccl.extend(index.map(|candidate| (size, HcclChoice { name, family, candidate })));
            known.insert(key, index);
        }
        Ok(())
    }

    /// The names and designs of the library's algorithms. With many ranks, the cheapest are first.
    fn library(
        &self,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Vec<(String, Result<LibraryDesign, CandidateError>)> {
        let (mut entries, ranks) = (catalog(), self.case.topology.ranks());
        entries.retain(|entry| entry.kind == self.request.kind && !entry.is_selector);
        entries.retain(|entry| ranks <= entry.max_compared_ranks && is_wanted(entry.family));
        let mut designs =
            parallel_map(&entries, |entry| (entry.name.clone(), self.design(&entry.name, None)));
        if ranks > FEW_RANKS {
            designs.sort_by_key(|(_, design)| design.as_ref().ok().map(LibraryDesign::cost));
        }
        designs
    }

    /// Makes sure that every size has a candidate, before any that may take long.
    pub(super) fn add_quick(&mut self) -> Result<(), Interrupted> {
        for design in self.library(LibraryDesign::is_quick) {
            if !self.is_served() {
                self.add_designs(&[design])?;
            }
        }
        Ok(())
    }

    pub(super) fn add_library(&mut self) -> Result<(), Interrupted> {
        if self.should_stop() {
            return Ok(());
        }
        let mut designs =
            self.library(|family| LibraryDesign::is_tried(family, &self.case.topology));
        designs.retain(|(name, _)| {
            self.table
                .candidates
                .iter()
                .all(|it| it.origin != CandidateOrigin::Library || it.name != *name)
        });
        for batch in designs.chunks(if self.case.topology.ranks() > FEW_RANKS { 2 } else { 4 }) {
            if !self.should_stop() {
                self.add_designs(batch)?;
            }
        }
        Ok(())
    }

    fn add_designs(
        &mut self,
        designs: &[(String, Result<LibraryDesign, CandidateError>)],
    ) -> Result<(), Interrupted> {
        self.report_progress("compiling the library", None);
        let plans = self.in_time(|sweep, interrupt| {
            let sweep = &*sweep;
            parallel_map(designs, |(_, design)| {
                sweep.proved(
                    &sweep.built(design.as_ref().map_err(Clone::clone)?, interrupt)?,
                    interrupt,
                )
            })
        })?;
        for ((name, _), plan) in designs.iter().zip(plans) {
            if !self.should_stop() {
                self.add_candidate(name, CandidateOrigin::Library, false, plan)?;
            }
        }
        Ok(())
    }

    /// Between small servers the Clos alone is faster than with the mesh, and synthesis, which would
    /// find that, is run for a V variant only with samples. This is tried only if HCCL is ahead,
    /// because an All2AllV with a second entry needs all counts on every rank.
    pub(super) fn add_mesh_on_top_layer(&mut self) -> Result<(), Interrupted> {
        let is_behind =
            self.case.hccl_runs.iter().any(|(&size, run)| self.table.best_time(size) > run.time);
        let [_, .., top] = self.case.topology.layers() else { return Ok(()) };
        if !is_behind || self.should_stop() {
            return Ok(());
        }
        let moved = self.in_time(|sweep, interrupt| -> Made {
            let mesh = sweep.design(&format!("{}/mesh", sweep.request.kind), None)?;
            let mesh = sweep.proved(&sweep.built(&mesh, interrupt)?, interrupt)?;
            sweep.proved(
                &AnyProgram::Plain(moved_to_layer(mesh.plan(), top.number, interrupt)?),
                interrupt,
            )
        })?;
        // Whatever keeps the mesh out has been reported with the library.
        let Ok(plan) = moved else { return Ok(()) };
        let name = plan.plan().name.clone();
        self.add_candidate(&name, CandidateOrigin::Library, false, Ok(plan)).map(drop)
    }
}
