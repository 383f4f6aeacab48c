//! Batch invariance: only candidates that reduce every element by one tree, on one engine, may win.

use std::collections::{BTreeMap, BTreeSet};

use hcclang_check::{BatchVariance, Proved, ProvedForm, ReductionTree, common_tree};
use hcclang_ir::{Interrupted, Program, ProgramError, parallel_map};
use hcclang_synthesis::{SynthesisRequest, one_tree_programs, spanning_tree_programs};

use super::Sweep;
use crate::result::{CandidateOrigin, TuningError};

impl Sweep<'_> {
    fn needs_one_tree(&self) -> bool {
        self.request.batch_invariant && self.request.kind.reduces()
    }

    /// `None` if the proof is interrupted.
    fn tree_of(&self, plan: &Proved) -> Option<Result<ReductionTree, BatchVariance>> {
        common_tree(&[plan], self.control.interrupt).ok()
    }

    /// Adds algorithms that are made to share a tree. Few others have one for all elements.
    pub(super) fn add_one_tree_candidates(&mut self) -> Result<(), Interrupted> {
        if !self.needs_one_tree() {
            return Ok(());
        }
        let usual = SynthesisRequest::new(self.request.kind, &self.case.topology, 0);
        let request = SynthesisRequest { target: self.target, ..usual };
        let collective = self.table.collective.clone();
        if !self.add_with_trees(one_tree_programs(&request, &collective))? {
            self.add_with_trees(spanning_tree_programs(&request, &collective))?;
        }
        Ok(())
    }

    /// Adds those that suit the cluster and keep their tree when compiled. Returns whether any does.
    fn add_with_trees(
        &mut self,
        programs: Result<Vec<Program>, ProgramError>,
    ) -> Result<bool, Interrupted> {
        let mut has_added = false;
        for program in programs.iter().flatten() {
            if has_added && self.should_stop() {
                break;
            }
            let plan = self.compiled(program)?;
            if plan.as_ref().is_ok_and(|plan| {
                matches!(plan.plain().and_then(|it| self.tree_of(it)), Some(Ok(_)))
            }) {
                let origin = CandidateOrigin::OneTree;
                has_added |= self.add_candidate(program.name(), origin, false, plan)?.is_some();
            }
        }
        self.control.interrupt.poll().map(|()| has_added)
    }

    /// Leaves only the candidates of one tree and one engine in the contest: those whose best times
    /// have the least product over the sizes.
    pub(super) fn keep_one_tree(&mut self) -> Result<(), TuningError> {
        if !self.needs_one_tree() {
            return Ok(());
        }
        self.report_progress("proving the orders of reduction", None);
        let interrupt = self.control.interrupt;
        let trees = parallel_map(&self.table.candidates, |it| match &it.plan {
            ProvedForm::Plain(plan) => common_tree(&[plan], interrupt).ok(),
            ProvedForm::Symmetric(plan) => {
                common_tree(&[&plan.unroll(interrupt).ok()?], interrupt).ok()
            }
        });
        interrupt.poll()?;
        let mut classes = BTreeMap::<_, BTreeSet<usize>>::new();
        for (index, (candidate, tree)) in self.table.candidates.iter().zip(trees).enumerate() {
            match tree {
                Some(Ok(tree)) => {
                    classes
                        .entry((candidate.plan.plan().target.name, tree))
                        .or_default()
                        .insert(index);
                }
                Some(Err(cause)) if candidate.origin == CandidateOrigin::User => {
                    self.left_out.push((candidate.name.clone(), cause.to_string()));
                }
                _ => {}
            }
        }
        let cost = |class: &BTreeSet<usize>| {
            let times = |size| class.iter().map(move |&one| (one, size));
            let least = |&size: &u64| {
                let all = times(size).map(|(one, size)| self.table.time(one, size));
                all.fold(f64::INFINITY, f64::min).max(f64::MIN_POSITIVE).ln()
            };
            self.sizes.iter().map(least).sum::<f64>()
        };
        let classes = classes.into_values().map(|class| (cost(&class), class));
        // On a tie, the class with the earliest candidate wins, which may be the caller's.
        let best = classes.min_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let Some((_, class)) = best.filter(|best| best.0.is_finite()) else {
            let topology = self.case.topology.name().to_owned();
            return Err(TuningError::NoCommonTree { topology, target: self.target.name });
        };
        self.table.eligible = Some(class);
        Ok(())
    }
}
