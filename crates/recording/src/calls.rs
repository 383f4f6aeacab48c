//! Finds the calls of operators in the logs of a program that does not mark them.
//!
//! A call is a run of the host's tasks. It ends where the program does something else, calls from
//! another place, or gets to the call's first task again. An operator that launches a kernel for
//! each slice of its buffers also repeats its first task, so runs that write different parts of
//! the same buffers are joined again. One that prepares every call, by looking up its context or
//! acquiring the stream's thread, may repeat any task, since a call can only start there. Nor need
//! its calls begin with the same task: HCCL launches the CCU kernels that it has kept from another
//! place, so a call also ends where its preparation is repeated.

use std::collections::BTreeMap;
use std::ops::Range;

use hcclang_ir::{Interrupt, Interrupted, IntervalMap};
use rustc_hash::FxHashSet;

use crate::device::{DeviceTrace, NO_CALL, Preparation, TraceEntry, TraceOp};
use crate::event::{CommId, MemoryKind, QueuedTask, StackFrame, SyncObject};
use crate::lower::RankCall;
use crate::recording::{DeviceId, Recording};
use crate::stacks::{Stacks, is_system};

/// A communicator's calls.
pub struct CommCalls {
    /// For each call, its ranks. Empty if the ranks make different numbers of calls.
    pub matched: Vec<Vec<RankCall>>,
    /// The most that a rank makes.
    pub count: usize,
}

#[derive(Debug)]
struct TaskRun {
    /// From the host's first task to its last.
    entries: Range<usize>,
    comm: Option<CommId>,
    /// Whether it began only because the previous run's preparation or first task was repeated.
    repeats: bool,
    /// The allocation and the addresses of each write to user memory.
    writes: Vec<(usize, Range<u64>)>,
}

/// The frames outside a library, if the stack passes through it.
fn callers<'a>(frames: &'a [StackFrame], library: &str) -> Option<&'a [StackFrame]> {
    frames.iter().rposition(|frame| frame.module == library).map(|last| &frames[last + 1..])
}

/// Whether two entries come from one library that the program called from one place. The library
/// may have made either through another.
pub fn share_library_call(stacks: &Stacks, entries: [&TraceEntry; 2]) -> bool {
    let [a, b] = entries.map(|entry| &stacks.get(entry.stack).frames[..]);
    a.first().into_iter().chain(b.first()).any(|innermost| {
        callers(a, &innermost.module).is_some_and(|outside| {
            callers(b, &innermost.module) == Some(outside)
                && outside.iter().any(|frame| !is_system(&frame.module))
        })
    })
}

/// Whether two entries share a library call, or the program made both itself.
fn share_call(stacks: &Stacks, entries: [&TraceEntry; 2]) -> bool {
    let [a, b] = entries.map(|entry| {
        let frames = &stacks.get(entry.stack).frames;
        frames.first().and_then(|innermost| callers(frames, &innermost.module))
    });
    a == b || share_library_call(stacks, entries)
}

/// Where a device's operators prepared their calls.
struct Preparations<'a> {
    all: &'a [Preparation],
    /// The libraries that prepare every call: they look up a context, or acquire the thread of one
    /// stream more than once.
    always_prepare: FxHashSet<&'a str>,
}

impl<'a> Preparations<'a> {
    fn new(device: &'a DeviceTrace, stacks: &'a Stacks) -> Self {
        let mut seen = FxHashSet::default();
        let always_prepare =
            device.preparations.iter().filter_map(|&Preparation { stream, stack, .. }| {
                let frame = stacks.get(stack).frames.first()?;
                (stream.is_none() || !seen.insert((frame, stream))).then_some(&*frame.module)
            });
        Self { all: &device.preparations, always_prepare: always_prepare.collect() }
    }

    /// Those after one entry, if it is given, and before another.
    fn between(&self, after: Option<&TraceEntry>, before: &TraceEntry) -> &[Preparation] {
        let end = |entry: &TraceEntry| self.all.partition_point(|it| it.position <= entry.position);
        &self.all[after.map_or(0, end).min(end(before))..end(before)]
    }

    /// Whether the library has prepared again since the last run's last task, just as before its first.
    fn start_again(&self, entries: &[TraceEntry], runs: &[TaskRun], entry: &TraceEntry) -> bool {
        let [earlier @ .., run] = runs else { return false };
        let last_task = |run: &TaskRun| &entries[run.entries.end - 1];
        let opening = self.between(earlier.last().map(last_task), &entries[run.entries.start]);
        let next = self.between(Some(last_task(run)), entry).first();
        next.is_some_and(|next| opening.iter().any(|it| it.stack == next.stack))
    }

    /// Whether a task from the same place as its run's first is still part of that call.
    fn rule_out_repeat(&self, first: &TraceEntry, entry: &TraceEntry, library: &str) -> bool {
        let before =
            |entry: &TraceEntry| self.all.partition_point(|it| it.position <= entry.position);
        let is_alike = match (&first.op, &entry.op) {
            (TraceOp::QueuedTask { task: QueuedTask::Launch { .. }, .. }, _) => {
                first.stack == entry.stack
            }
            (TraceOp::QueuedTask { queue: a, .. }, TraceOp::QueuedTask { queue: b, .. }) => a == b,
            _ => true,
        };
        before(first) > 0
            && before(first) == before(entry)
            && (!is_alike || self.always_prepare.contains(library))
    }
}

fn runs(device: &DeviceTrace, stacks: &Stacks) -> Vec<TaskRun> {
    let preparations = Preparations::new(device, stacks);
    let (mut runs, mut open, mut launched) = (Vec::<TaskRun>::new(), false, false);
    let is_users = |address: &u64, entry: &TraceEntry| {
        device
            .holder(*address, entry.position)
            .is_some_and(|holder| device.allocations[holder].kind == MemoryKind::User)
    };
    for (index, entry) in device.entries.iter().enumerate() {
        let first = runs.last().filter(|_| open).map(|run| &device.entries[run.entries.start]);
        // Where the operator is no library of its own, its operations look like the program's.
        let is_operators = |first: &TraceEntry| share_library_call(stacks, [first, entry]);
        let task = match &entry.op {
            TraceOp::QueuedTask { launch: Some(_), .. }
            | TraceOp::SyncEnd(_)
            | TraceOp::Join { .. } => {
                continue;
            }
            TraceOp::Access { from, to, .. }
                if !from.iter().chain(to).any(|end| is_users(end, entry)) =>
            {
                continue;
            }
            TraceOp::QueuedTask {
                task:
                    QueuedTask::BuiltIn(_)
                    | QueuedTask::Record(SyncObject::Notify(_) | SyncObject::Moment(_))
                    | QueuedTask::Wait(SyncObject::Notify(_) | SyncObject::Moment(_)),
                ..
            }
            | TraceOp::Access { .. }
            | TraceOp::Free { .. }
            | TraceOp::SyncBegin(_)
            | TraceOp::Reached(_) => {
                open = first.is_some_and(is_operators);
                continue;
            }
            TraceOp::QueuedTask { task, .. } => task,
        };
        let innermost = |entry: &TraceEntry| stacks.get(entry.stack).frames.first();
        let repeats_first = |first: &TraceEntry| {
            let library = innermost(first).map_or("", |frame| &frame.module);
            innermost(first) == innermost(entry)
                && !preparations.rule_out_repeat(first, entry, library)
        };
        let is_prepared = preparations.start_again(&device.entries, &runs, entry);
        match first.filter(|first| share_call(stacks, [first, entry])) {
            Some(first) if !launched || !(is_prepared || repeats_first(first)) => {
                runs.last_mut().into_iter().for_each(|run| run.entries.end = index + 1);
            }
            first => {
                let repeats = first.is_some_and(|first| is_prepared || first.stack == entry.stack);
                runs.push(TaskRun {
                    entries: index..index + 1,
                    comm: None,
                    repeats,
                    writes: Vec::new(),
                });
                launched = false;
            }
        }
        (open, launched) = (true, launched || matches!(task, QueuedTask::Launch { .. }));
    }
    runs
}

/// Numbers the calls of a device, and with them the tasks of their kernels.
fn number(device: &mut DeviceTrace, calls: impl Iterator<Item = Range<usize>>) {
    for (call, entries) in (1..).zip(calls) {
        device.entries[entries].iter_mut().for_each(|entry| entry.call = call);
    }
    device.index_calls();
}

/// Fills in each run's communicator and writes.
fn describe(device: &DeviceTrace, runs: &mut [TaskRun]) {
    for (call, run) in (1..).zip(runs) {
        for entry in device.call(call).iter().map(|&index| &device.entries[index]) {
            let TraceOp::QueuedTask { queue, task, .. } = &entry.op else { continue };
            run.comm = match task {
                QueuedTask::Record(SyncObject::Channel { channel, .. })
                | QueuedTask::Wait(SyncObject::Channel { channel, .. }) => {
                    device.channels.get(channel).map(|channel| channel.comm)
                }
                QueuedTask::StoreLiteral(_) | QueuedTask::ReadCell(_) => {
                    let channel = crate::aiv::cell_of(task).and_then(|cell| cell.channel);
                    channel.and_then(|it| device.channels.get(&it)).map(|it| it.comm).or(run.comm)
                }
                _ => run.comm.or(device.queues.get(queue).and_then(|queue| queue.comm)),
            };
            if let QueuedTask::Transfer(transfer) = task
                && transfer.dst.channel.is_none()
                && let Some(holder) = device.holder(transfer.dst.address, entry.position)
                && device.allocations[holder].kind == MemoryKind::User
            {
                run.writes
                    .push((holder, transfer.dst.address..transfer.dst.address + transfer.bytes));
            }
        }
        run.comm = run.comm.or(device.memberships.first().map(|own| own.comm));
    }
}

/// For runs that every rank makes: whether each continues the call of the previous run.
fn continuations(ranks: &[Vec<&TaskRun>], count: usize) -> Vec<bool> {
    let mut written = vec![IntervalMap::new(false); ranks.len()];
    let continues = |nth: usize| {
        let is_next_slice = |(runs, written): (&Vec<&TaskRun>, &IntervalMap<bool>)| {
            let is_fresh = |(holder, range): &(usize, Range<u64>)| {
                runs[nth - 1].writes.first().is_none_or(|earlier| earlier.0 == *holder)
                    && written.get(range.clone()).all(|part| !part.1)
            };
            runs[nth].repeats && runs[nth].writes.iter().all(is_fresh)
        };
        let writes = ranks.iter().any(|runs| !runs[nth].writes.is_empty());
        let continues = nth > 0 && writes && ranks.iter().zip(&written).all(is_next_slice);
        for (runs, written) in ranks.iter().zip(&mut written) {
            if !continues {
                *written = IntervalMap::new(false);
            }
            runs[nth]
                .writes
                .iter()
                .for_each(|(_, range)| written.replace(range.clone(), true, |_, _| {}));
        }
        continues
    };
    (0..count).map(continues).collect()
}

/// Numbers every device's calls, and matches those of each communicator.
pub fn find(
    recording: &mut Recording,
    interrupt: &Interrupt,
) -> Result<Vec<CommCalls>, Interrupted> {
    let mut all = Vec::new();
    // By communicator: its size, and each busy rank's device and runs.
    let mut comms = BTreeMap::<CommId, (u32, Vec<(u32, DeviceId, Vec<usize>)>)>::new();
    for (id, device) in recording.devices.iter_mut().enumerate() {
        interrupt.poll()?;
        let mut runs = runs(device, &recording.stacks);
        number(device, runs.iter().map(|run| run.entries.clone()));
        describe(device, &mut runs);
        for own in &device.memberships {
            let made =
                Vec::from_iter((0..runs.len()).filter(|&nth| runs[nth].comm == Some(own.comm)));
            if !made.is_empty() {
                comms
                    .entry(own.comm)
                    .or_insert((own.ranks, Vec::new()))
                    .1
                    .push((own.rank, id, made));
            }
        }
        all.push(runs);
    }
    let is_even = |busy: &[(u32, DeviceId, Vec<usize>)]| {
        busy.iter().all(|rank| rank.2.len() == busy[0].2.len())
    };
    let mut joined = Vec::from_iter(all.iter().map(|runs| vec![false; runs.len()]));
    for (_, busy) in comms.values().filter(|(_, busy)| is_even(busy)) {
        let runs = Vec::from_iter(
            busy.iter().map(|(_, id, made)| made.iter().map(|&nth| &all[*id][nth]).collect()),
        );
        for (nth, continues) in continuations(&runs, busy[0].2.len()).into_iter().enumerate() {
            busy.iter().for_each(|(_, id, made)| joined[*id][made[nth]] = continues);
        }
    }
    for ((device, runs), joined) in recording.devices.iter_mut().zip(&all).zip(&joined) {
        let mut calls: Vec<Range<usize>> = Vec::new();
        for (run, &joined) in runs.iter().zip(joined) {
            match calls.last_mut().filter(|_| joined) {
                Some(call) => call.end = run.entries.end,
                None => calls.push(run.entries.clone()),
            }
        }
        number(device, calls.into_iter());
    }
    let matched = comms.into_iter().map(|(comm, (ranks, busy))| {
        let idle = Vec::from_iter(
            (0..ranks).map(|rank| recording.member(comm, rank).map(|id| (id, NO_CALL))),
        );
        let mut matched: Vec<Vec<RankCall>> = Vec::new();
        for (rank, id, made) in &busy {
            for (nth, &run) in made.iter().filter(|&&run| !joined[*id][run]).enumerate() {
                matched.resize_with(matched.len().max(nth + 1), || idle.clone());
                let call = recording.devices[*id].entries[all[*id][run].entries.start].call;
                matched[nth][*rank as usize] = Some((*id, call));
            }
        }
        CommCalls {
            count: matched.len(),
            matched: if is_even(&busy) { matched } else { Vec::new() },
        }
    });
    Ok(matched.collect())
}
