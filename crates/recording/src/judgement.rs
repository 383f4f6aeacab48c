//! The result of judging a run.

use std::sync::Arc;

use hcclang_check::RecordedProof;
use hcclang_ir::{
    Action, BlockLayout, BufferId, BufferShape, CallSizes, Fault, Plan, Rank, RankPlan, Side, Slot,
    SlotKind, Verdict,
};
use rustc_hash::FxHashSet;

use crate::aiv::OvertakenRead;
use crate::declined::Declined;
use crate::error::JudgeError;
use crate::lower::{collective_without_result, without_result};
use crate::served::LoggedCollective;

/// The findings on one run.
#[derive(Debug, Default)]
pub struct Judgement {
    /// What is wrong. The first gives the verdict.
    pub faults: Vec<Fault>,
    /// What may be wrong.
    pub warnings: Vec<Fault>,
    /// The calls that the toolkit lacks. If there are any, nothing was judged.
    pub unimplemented: Vec<Fault>,
    /// The distinct calls whose collective is known.
    pub calls: Vec<JudgedCall>,
    /// Every call in order, with the library that served it.
    pub served: Vec<LoggedCollective>,
    /// How many calls of an operator were proved free of deadlocks, lost notifies and races.
    pub ordered_calls: usize,
    /// What was not proved and why, a clause each. Without a fault, any makes the verdict `unproved`.
    pub unproved: Vec<String>,
    /// The waits of vector kernels for which the proof holds only if they take a later value too.
    /// That is for further runs to test.
    pub overtaken: Vec<OvertakenRead>,
    /// For a program of asc-comm: how many requests it has posted.
    pub one_sided_requests: Option<usize>,
    /// What was only tested, a clause each.
    pub tested: Vec<String>,
    /// Whether the operator does not accept the call. The faults and clauses are there all the same.
    pub declined: Option<Declined>,
    /// Whether the operator moves data by other means than tasks.
    pub is_untracked: bool,
    /// Whether the last call's tasks differ from the first's, as when banks alternate.
    pub stateful: bool,
    /// The algorithm that the operator named last, even if no call has a Plan.
    pub algorithm: Option<String>,
    /// Whether a fault stopped a kernel, so that some of its tasks are missing.
    pub is_cut_short: bool,
}

impl Judgement {
    /// Takes back the proof of a call whose own cells break a rule, and drops the calls after it.
    pub fn void_proof(&mut self, call: Option<u32>) {
        let Some(faulty) = call else { return };
        self.calls.retain(|call| call.numbers[0] <= faulty);
        self.calls.last_mut().into_iter().for_each(|call| call.outcome = None);
    }

    /// Whether the calls can be timed: they are right, or have a fault but ran to their end.
    pub fn is_timed(&self) -> bool {
        !self.is_cut_short
            && self.faults.iter().all(|fault| {
                matches!(
                    fault.verdict(),
                    Verdict::LostSignal | Verdict::Race | Verdict::WrongResult
                )
            })
    }
}

/// One call, which also stands for those that repeat it.
#[derive(Debug)]
pub struct JudgedCall {
    /// Which calls of their communicator, counted from 1.
    pub numbers: Vec<u32>,
    /// The collective and its sizes.
    pub layout: BlockLayout,
    /// What the ranks did.
    pub plan: Arc<Plan>,
    /// `None` if the Plan is at fault, or proves nothing.
    pub outcome: Option<RecordedProof>,
    /// Whether the Plan lacks some of the call's data movement, so that it cannot claim its collective.
    pub is_partial: bool,
    /// What ran its tasks: `aicpu`, `ccu`, `aiv`, a mix such as `aicpu+ccu`, or `host` if it launched no kernel.
    pub engine: &'static str,
    /// What the operator has told the profiler that it runs, as HCCL does.
    pub algorithm: Option<String>,
    /// For each rank of the call, its rank in the topology.
    pub(crate) topology_ranks: Vec<Rank>,
}

impl JudgedCall {
    /// The Plan to save, for which the checker's verdict is that of this call.
    pub fn saved_plan(&self) -> Result<Plan, JudgeError> {
        match self.is_partial {
            true => without_result(&self.plan, &self.layout),
            false => Ok(Plan::clone(&self.plan)),
        }
    }

    /// The Plan and the call to time on a topology of this many ranks. If the call's ranks are not
    /// exactly those, they are placed among idle ones, in a Plan that claims no collective.
    pub fn on_cluster(&self, ranks: u32) -> Result<(Arc<Plan>, CallSizes), JudgeError> {
        if self.topology_ranks.iter().copied().eq(0..ranks) {
            return Ok((Arc::clone(&self.plan), self.layout.call().clone()));
        }
        let places =
            FxHashSet::from_iter(self.topology_ranks.iter().filter(|&&position| position < ranks));
        if places.len() != self.topology_ranks.len() {
            return Err(JudgeError::of("the ranks are not on distinct devices of the topology"));
        }
        let mut parts =
            vec![RankPlan { slots: Vec::new(), queues: vec![Vec::new()] }; ranks as usize];
        for ((rank, own), &position) in (0..).zip(&self.plan.ranks).zip(&self.topology_ranks) {
            let user = Side::ALL.iter().map(|&side| Slot {
                kind: SlotKind::Scratch,
                shape: BufferShape { blocks: 1, width: self.layout.buffer_bytes(rank, side) },
            });
            let part = &mut parts[position as usize];
            *part = RankPlan {
                slots: user.chain(own.slots.iter().copied()).collect(),
                queues: own.queues.clone(),
            };
            for step in part.queues.iter_mut().flatten() {
                match &mut step.action {
                    Action::Launch => {}
                    Action::Signal(flag) | Action::Wait(flag) => {
                        flag.peer = self.topology_ranks[flag.peer as usize]
                    }
                    Action::Transfer(transfer) => {
                        for place in transfer.sources.iter_mut().chain([&mut transfer.dst]) {
                            place.rank = self.topology_ranks[place.rank as usize];
                            place.buffer = BufferId::slot(place.buffer.index() as u32);
                        }
                    }
                }
            }
        }
        let collective = collective_without_result(ranks as usize, 0)?;
        let call = CallSizes::uniform(&collective, 1, 1);
        let counts = hcclang_ir::Counts::Exactly { count: 1, element_bytes: 1, layout: None };
        let Plan { target, origin, .. } = *self.plan;
        let name = self.plan.name.clone();
        Ok((
            Arc::new(Plan { name, collective, target, origin, counts, grain: 1, ranks: parts }),
            call,
        ))
    }
}
