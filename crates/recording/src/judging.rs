//! The steps that the judges of operators and of programs share.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use hcclang_check::{RecordedPlan, RecordedProof, check_recorded};
use hcclang_ir::{BlockLayout, Engine, Fault, Interrupt, Rank, Verdict};
use rustc_hash::FxHasher;

use crate::device::TraceOp;
use crate::error::{JudgeError, split};
use crate::event::{LogEvent, QueuedTask};
use crate::judgement::{JudgedCall, Judgement};
use crate::lower::{LoweredTrace, RankCall};
use crate::recording::Recording;

impl LoweredTrace<'_> {
    /// The Plan as the call of this number.
    pub fn judged(
        &self,
        number: u32,
        layout: &BlockLayout,
        outcome: Option<RecordedProof>,
    ) -> JudgedCall {
        let topology_rank = |rank_call: &RankCall| {
            rank_call
                .map_or(u32::MAX, |(id, _)| self.recording.devices[id].memberships[0].topology_rank)
        };
        JudgedCall {
            numbers: vec![number],
            layout: layout.clone(),
            plan: Arc::new(self.bare_plan()),
            outcome,
            is_partial: false,
            engine: self.recording.engine(self.rank_calls),
            algorithm: (self.rank_calls.iter().flatten())
                .find_map(|&(id, call)| self.recording.devices[id].algorithm(call))
                .map(str::to_owned),
            topology_ranks: self.rank_calls.iter().map(topology_rank).collect(),
        }
    }

    pub fn recorded_plan(&self) -> RecordedPlan<'_> {
        let kernels = (0..self.rank_calls.len() as Rank).flat_map(|rank| self.kernels_of(rank));
        RecordedPlan {
            plan: &self.plan,
            kernels: kernels.collect(),
            zeros: &self.zeros,
            vocabulary: self,
        }
    }

    pub fn prove(
        &self,
        interrupt: &Interrupt,
    ) -> Result<Result<RecordedProof, Vec<Fault>>, JudgeError> {
        let proof = split(check_recorded(&self.recorded_plan(), interrupt))?;

        Ok(proof.map_err(|faults| {
            faults.into_iter().map(|fault| self.add_aiv_hints(self.add_ccu_hints(fault))).collect()
        }))
    }
}

impl Recording {
    /// As in [`JudgedCall::engine`].
    pub(crate) fn engine(&self, rank_calls: &[RankCall]) -> &'static str {
        use Engine::*;
        match self.engines(rank_calls)[..] {
            [] => "host",
            [engine] => engine.name(),
            [Aicpu, Ccu] => "aicpu+ccu",
            [Aicpu, Aiv] => "aicpu+aiv",
            [Ccu, Aiv] => "ccu+aiv",
            _ => "aicpu+ccu+aiv",
        }
    }

    /// The engines on which some calls launch kernels.
    pub(crate) fn engines(&self, rank_calls: &[RankCall]) -> Vec<Engine> {
        let mut used = [false; 3];
        for &(id, call) in rank_calls.iter().flatten() {
            let device = &self.devices[id];
            for &index in device.call(call) {
                if let TraceOp::QueuedTask { task: QueuedTask::Launch { launch, .. }, .. } =
                    device.entries[index].op
                {
                    used[0] |= device.is_on_aicpu(launch);
                    used[1] |= device.dies.contains_key(&launch);
                    used[2] |= device.vector_launches.contains(&launch);
                }
            }
        }
        let engines = [Engine::Aicpu, Engine::Ccu, Engine::Aiv].into_iter().zip(used);
        engines.filter(|engine| engine.1).map(|engine| engine.0).collect()
    }

    /// A digest of the tasks of one call of each rank.
    pub(crate) fn digest(&self, rank_calls: &[RankCall]) -> u64 {
        let mut hasher = FxHasher::default();
        for &(id, call) in rank_calls.iter().flatten() {
            let device = &self.devices[id];
            // The host's tasks and its kernels' are logged in no fixed order, so they are hashed
            // separately.
            for by_kernel in [false, true] {
                for &index in device.call(call) {
                    match &device.entries[index].op {
                        TraceOp::QueuedTask { task: QueuedTask::Launch { .. }, .. } => {}
                        TraceOp::QueuedTask { queue, launch, task }
                            if launch.is_some() == by_kernel =>
                        {
                            (id, queue, task).hash(&mut hasher);
                        }
                        _ => {}
                    }
                }
            }
        }
        hasher.finish()
    }

    /// Finishes a judgement. If the machine ran out of memory or threads, a bad result becomes an
    /// error instead, because the code may not be to blame.
    pub(crate) fn unless_exhausted(
        &self,
        found: Result<Judgement, JudgeError>,
    ) -> Result<Judgement, JudgeError> {
        let mut incidents = self.devices.iter().flat_map(|device| &device.incidents);
        let shortage = incidents.find_map(|incident| match &incident.event {
            LogEvent::Exhausted { what } => Some(what.clone()),
            _ => None,
        });
        let is_clean = |found: &Judgement| found.faults.is_empty() && found.unproved.is_empty();
        match shortage {
            Some(what) if !found.as_ref().is_ok_and(is_clean) => Err(JudgeError::Exhausted(what)),
            _ => found.map(|judgement| self.finish(judgement)),
        }
    }

    /// Adds the callers of the wrappers that faults point into, and a hint if line tables are missing.
    fn finish(&self, mut judgement: Judgement) -> Judgement {
        let mut named = self.devices.iter().filter_map(|device| device.algorithms.last());
        judgement.algorithm = named.next().map(|(_, name)| name.clone());
        let Judgement { faults, warnings, unimplemented, .. } = &mut judgement;
        for fault in faults.iter_mut().chain(warnings).chain(unimplemented) {
            let has_stopped = matches!(fault.verdict(), Verdict::Crash | Verdict::Hang);
            // A vector kernel makes nearly every copy in a wrapper.
            self.stacks
                .add_callers(fault, if has_stopped || self.has_vector_kernels() { 2 } else { 0 });
            if fault.labels.iter().any(|label| label.source.is_none() && label.lacks_debug_info) {
                fault.notes.push("to see source lines, build with -g and without -s".to_owned());
            }
        }
        judgement
    }
}
