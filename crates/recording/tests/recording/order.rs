//! Each thing that orders tasks: with it a program is right, and without it there is a race.

use hcclang_recording::event::BuiltIn;

use crate::*;

#[track_caller]
fn assert_needed(ranks: u32, program: impl Fn(&mut Rank, bool)) {
    assert_eq!(verdict(ranks, |rank| program(rank, true)), None);
    assert_eq!(verdict(ranks, |rank| program(rank, false)), Some(Verdict::Race));
}

#[test]
fn the_host_waits_for_its_stream() {
    assert_needed(1, |rank, waits| {
        rank.fold(STREAM, OUTPUT, &[(0, INPUT)], 64, None);
        rank.synchronize(if waits { STREAM } else { OTHER_STREAM });
        rank.read_output();
    });
}

#[test]
fn an_event_serves_any_number_of_waits() {
    assert_needed(1, |rank, waits| {
        rank.task(STREAM, QueuedTask::Record(SyncObject::Moment(0)));
        rank.fold(STREAM, OUTPUT, &[(0, INPUT)], 64, None);
        rank.task(STREAM, QueuedTask::Record(SyncObject::Moment(1)));
        rank.task(OTHER_STREAM, QueuedTask::Wait(SyncObject::Moment(1)));
        rank.fold(OTHER_STREAM, SCRATCH, &[(0, OUTPUT)], 64, None);
        rank.write(LogEvent::Reached { moment: waits.into(), site: rank.site });
        rank.read_output();
    });
}

#[test]
fn a_kernels_tasks_follow_its_launch() {
    assert_needed(1, |rank, by_kernel| {
        rank.fold(STREAM, SCRATCH, &[(0, INPUT)], 64, None);
        rank.task(STREAM, QueuedTask::Launch { launch: 0, kernel: "k".into() });
        rank.launch = by_kernel.then_some(0);
        rank.fold(THREAD, OUTPUT, &[(0, SCRATCH)], 64, None);
    });
}

#[test]
fn a_kernel_joins_a_thread() {
    assert_needed(1, |rank, joins| {
        rank.task(STREAM, QueuedTask::Launch { launch: 0, kernel: "k".into() });
        rank.write(LogEvent::KernelBegin { launch: 0, os_thread: 1 });
        rank.launch = Some(0);
        rank.fold(THREAD, SCRATCH, &[(0, INPUT)], 64, None);
        if joins {
            rank.synchronize(THREAD);
        }
        rank.fold(OTHER_STREAM, OUTPUT, &[(0, SCRATCH)], 64, None);
    });
}

#[test]
fn a_built_in_barrier_orders_the_ranks() {
    assert_needed(3, |rank, meets| {
        rank.fold(STREAM, SCRATCH, &[(rank.rank, INPUT)], 64, None);
        let call = if meets { "HcclBarrier" } else { "HcclBroadcast" }.to_owned();
        rank.task(
            STREAM,
            QueuedTask::BuiltIn(Box::new(BuiltIn {
                is_zero: false,
                call,
                comm: Some(COMM),
                reads: vec![],
                writes: vec![],
            })),
        );
        rank.fold(STREAM, OUTPUT, &[((rank.rank + 1) % 3, SCRATCH)], 64, None);
    });
}

/// As a CCU kernel does: its tasks are logged late, and its transfers run beside the queue.
#[test]
fn transfers_with_done_flags_are_awaited() {
    let program = |rank: &mut Rank, waits: u8| {
        let bit = |bit: u8| SyncObject::Bits { die: 0, event: 0, mask: 1_u16 << bit };
        rank.task(STREAM, QueuedTask::Launch { launch: 0, kernel: "k".into() });
        rank.fold(STREAM, OUTPUT, &[(rank.rank, SCRATCH)], 64, None);
        rank.launch = Some(0);
        rank.barrier(3, 0);
        for peer in 0..3 {
            rank.fold(
                STREAM,
                ON_CHIP + 64 * u64::from(peer),
                &[(peer, INPUT)],
                64,
                Some(bit(peer as u8)),
            );
        }
        (0..waits).for_each(|nth| rank.task(STREAM, QueuedTask::Wait(bit(nth))));
        rank.fold(STREAM, SCRATCH, &[0, 64, 128].map(|at| (rank.rank, ON_CHIP + at)), 64, None);
        (waits..3).for_each(|nth| rank.task(STREAM, QueuedTask::Wait(bit(nth))));
        rank.barrier(3, 1);
    };
    assert_needed(3, |rank, waits| program(rank, 2 + u8::from(waits)));
    let found = judge(3, |rank| program(rank, 3));
    assert_eq!(found.calls[0].layout.collective().to_string(), "allreduce on 3 ranks");
}
