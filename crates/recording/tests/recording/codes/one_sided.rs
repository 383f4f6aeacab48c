//! Logs of programs of asc-comm that each have one fault.

use hcclang_ir::FaultCode;
use hcclang_recording::event::{
    BlockStep, Effect, GlobalBytes, OneSidedEvent, PostedRequest, RequestPart,
};

use super::{Finding, first_finding};
use crate::*;

fn part(address: u64, effect: Effect) -> RequestPart {
    let bytes = GlobalBytes { process: std::process::id(), addresses: address..address + 64 };
    RequestPart { bytes, effect }
}

/// A kernel that posts a copy of its input to its output, and then takes these steps.
fn after_a_post(steps: &[BlockStep]) -> Finding {
    let request = Box::new(PostedRequest {
        call: "write_nbi".to_owned(),
        parts: vec![part(INPUT, Effect::Read), part(OUTPUT, Effect::Write(None))],
        has_cqe: true,
        is_internal: false,
        fetches_signal: false,
    });
    let first = [
        BlockStep::Post { queue: 0, request },
        BlockStep::Commit { queue: 0, number: 1, classes: [true; 4], after: [0; 4] },
    ];
    let judgement = judge(1, |rank| {
        let (site, task) = (rank.site, QueuedTask::Launch { launch: 0, kernel: "Ring".to_owned() });
        let step = |step: &BlockStep| {
            LogEvent::OneSided(OneSidedEvent::Step {
                launch: 0,
                block: 0,
                step: step.clone(),
                site,
            })
        };
        let start = [
            LogEvent::OneSided(OneSidedEvent::Begin),
            LogEvent::QueuedTask { queue: STREAM, launch: None, task, site },
        ];
        for (time, event) in (0..).zip(start.into_iter().chain(first.iter().chain(steps).map(step)))
        {
            rank.write(LogEvent::Time(time));
            rank.write(event);
        }
    });
    first_finding(judgement.faults, judgement.warnings)
}

pub fn provoke(code: FaultCode) -> Option<Finding> {
    let drain = BlockStep::Drain { queue: 0, numbers: vec![1] };
    let access = |address, effect| BlockStep::Access(part(address, effect));
    Some(match code {
        FaultCode::ReadBeforeLanding => after_a_post(&[access(OUTPUT, Effect::Read), drain]),
        FaultCode::SourceReusedEarly => after_a_post(&[access(INPUT, Effect::Write(None)), drain]),
        FaultCode::RequestNeverDrained => after_a_post(&[]),
        _ => return None,
    })
}
