//! Logs of vector kernels that each have one fault.

use hcclang_ir::FaultCode;
use hcclang_recording::event::{CellRead, CoreEvent, CoreEventKind, CoreFault, LiteralStore, Pipe};

use super::Finding;
use super::logs::operator;
use crate::*;

const BLOCKS: [u32; 2] = [10, 11];
const CELL: DeviceAddress = DeviceAddress { channel: None, address: SCRATCH };

/// A kernel whose two blocks have these tasks. The first also copies the input.
fn kernel(rank: &mut Rank, tasks: [&[QueuedTask]; 2]) {
    rank.task(STREAM, QueuedTask::Launch { launch: 0, kernel: "Sum".to_owned() });
    rank.launch = Some(0);
    rank.task(STREAM, QueuedTask::StartBlocks);
    let flag = |queue, is_end| SyncObject::Block { queue, is_end };
    for ((block, queue), tasks) in (0..).zip(BLOCKS).zip(tasks) {
        rank.write(LogEvent::BlockQueue { queue, block });
        rank.task(STREAM, QueuedTask::Record(flag(queue, false)));
        rank.task(queue, QueuedTask::Wait(flag(queue, false)));
        if block == 0 {
            rank.fold(queue, OUTPUT, &[(0, INPUT)], 64, None);
        }
        tasks.iter().for_each(|task| rank.task(queue, task.clone()));
        rank.task(queue, QueuedTask::Record(flag(queue, true)));
    }
    BLOCKS.into_iter().for_each(|queue| rank.task(STREAM, QueuedTask::Wait(flag(queue, true))));
}

fn with_tasks(tasks: [&[QueuedTask]; 2]) -> Finding {
    operator(1, |rank| kernel(rank, tasks))
}

fn with_events(kind: CoreEventKind, places: &[(Pipe, &str)]) -> Finding {
    operator(1, |rank| {
        kernel(rank, [&[]; 2]);
        for &(pipe, what) in places {
            let (kind, what, site) = (kind.clone(), what.to_owned(), rank.site);
            rank.write(LogEvent::Core(CoreEvent { launch: 0, block: 0, pipe, kind, what, site }));
        }
    })
}

/// A store to the cell. Without a sequence number it is no flag.
fn store(value: u32, sequence: Option<u64>) -> QueuedTask {
    QueuedTask::StoreLiteral(Box::new(LiteralStore {
        dst: CELL,
        bytes: 4,
        value: value.to_le_bytes().to_vec(),
        is_zero: value == 0,
        sequence,
        atomic: None,
        overtakers: 0,
        pipe: Pipe::Mte3,
    }))
}

/// A read that has waited for the first store, or else has got the cell's initial zero.
fn read(has_waited: bool) -> QueuedTask {
    QueuedTask::ReadCell(Box::new(CellRead {
        cell: CELL,
        bytes: 4,
        value: has_waited.into(),
        arrived: has_waited.into(),
        added: Default::default(),
        awaited: has_waited.then_some(0).into_iter().collect(),
        number: 0,
        is_joint: false,
    }))
}

pub fn provoke(code: FaultCode) -> Option<Finding> {
    use FaultCode::*;
    let trap = |fault, places| with_events(CoreEventKind::Fault(fault), places);
    Some(match code {
        AivInvalidOperand => trap(
            CoreFault::Operand,
            &[(Pipe::Mte2, "uses UB from byte 4 on, which is no multiple of 32")],
        ),
        AivQueueMisuse => trap(CoreFault::Queue, &[(Pipe::S, "dequeues from an empty queue")]),
        AivMissedBarrier => {
            trap(CoreFault::MissedBarrier, &[(Pipe::S, "waits for core 1, which has ended")])
        }
        AivPipeRace => trap(
            CoreFault::PipeRace,
            &[(Pipe::Mte3, "reads bytes 0..64 of UB"), (Pipe::Mte2, "may still be writing them")],
        ),
        AivEndlessPoll => with_events(
            CoreEventKind::Polls { last: None, unordered: None },
            &[(Pipe::S, "keeps reading 0 from bytes 0..4 of a context")],
        ),
        AivUnorderedStores => {
            with_tasks([&[store(1, Some(0)), store(2, Some(2))], &[read(true), store(0, Some(1))]])
        }
        AivMissedValue => with_tasks([&[store(1, Some(0)), store(0, Some(1))], &[read(true)]]),
        AivCellRace => with_tasks([&[store(1, None)], &[read(false)]]),
        _ => return None,
    })
}
