//! Makes a Plan of one call, or of all that some ranks did. A unit is a byte.
//!
//! Each stream and thread becomes a queue, and so does the host. What orders them besides notifies
//! becomes a flag that is used once: a task follows the host's earlier operations, a kernel's tasks
//! follow its launch, and the host follows a stream that it has waited for.

mod aiv;
mod ccu;
mod kernels;
mod lowered;
mod rank;
mod roce;
mod shared;
mod variants;

use std::sync::Arc;

use hcclang_ir::{Counts, Engine, Interrupt, Origin, Plan, RankPlan, Target, limits};

use crate::carried_notifies::CarriedNotifies;
use crate::error::JudgeError;
use crate::recording::Recording;
use lowered::Provenance;
pub use lowered::{Homes, LoweredTrace, RankCall, SlotBacking, StepRole, TraceScope};
use rank::RankLowering;
use shared::SharedLowering;
pub use variants::{
    collective_without_result, unspecified_layout, with_closing_barrier, without_result,
};

pub fn lower<'a>(
    recording: &'a Recording,
    rank_calls: &'a [RankCall],
    scope: TraceScope,
    notifies: &CarriedNotifies,
    interrupt: &Interrupt,
) -> Result<LoweredTrace<'a>, JudgeError> {
    let plan = empty_plan(rank_calls.len(), scope)?;
    let provenance = rank_calls.iter().map(|_| Provenance::default()).collect();
    let mut shared = SharedLowering::new(
        LoweredTrace { plan, recording, rank_calls, provenance, zeros: Vec::new() },
        scope,
    );
    for (rank, rank_call) in (0..).zip(rank_calls) {
        let Some((id, call)) = *rank_call else { continue };
        let mut part = RankLowering::new(&mut shared, rank, id, call);
        let device = &recording.devices[id];
        if let TraceScope::History = scope {
            for index in 0..device.entries.len() {
                interrupt.poll()?;
                part.add(index)?;
            }
            part.take_leftovers(notifies)?;
        } else {
            for &index in
                device.call(call).iter().filter(|&&index| !notifies.carried.contains(&(id, index)))
            {
                interrupt.poll()?;
                part.add(index)?;
            }
        }
        part.finish(call);
    }
    for part in shared.lowered.plan.ranks.iter_mut().filter(|part| part.queues.is_empty()) {
        part.queues.push(Vec::new());
    }
    if !matches!(scope, TraceScope::History) && recording.engines(rank_calls) == [Engine::Aiv] {
        shared.lowered.plan.target = Target::AIV_RECORDED;
    }
    Ok(shared.lowered)
}

fn empty_plan(ranks: usize, scope: TraceScope) -> Result<Plan, JudgeError> {
    let (collective, count, element_bytes, layout) = match scope {
        TraceScope::History => (collective_without_result(ranks, 0)?, 1, 1, None),
        TraceScope::Flow => (collective_without_result(ranks, 1)?, limits::GRAIN, 1, None),
        TraceScope::Call(layout, _) => {
            let (collective, count) = (layout.collective().clone(), layout.longest());
            let listed = collective.kind().is_varied() || count == 0;
            (
                collective,
                count,
                layout.call().element_bytes,
                listed.then(|| Arc::new(layout.clone())),
            )
        }
    };
    Ok(Plan {
        name: "recording".to_owned(),
        collective,
        // The toolkit has held each call to the engine's limits already.
        target: Target::GENERIC,
        origin: Origin::Recorded,
        counts: Counts::Exactly { count, element_bytes, layout },
        grain: (count * element_bytes).max(1),
        ranks: vec![RankPlan::default(); ranks],
    })
}
