//! HCOMM's transfers. Each call checks a task and adds it to a thread.

use std::sync::Arc;

use hcclang_ir::{DataType, Operator};
use hcclang_recording::event::{Place, Reduction, Task, Transfer};

use super::notifies::record;
use crate::abi::{self, Address, BatchTransfer, Handle};
use crate::call::{Code, Outcome, Status, call, ensure, refuse};
use crate::comm::{Channel, Comm, Thread};
use crate::device::tasks::Action;
use crate::pointers::In;
use crate::process::Process;

/// Which end of a transfer is the peer's.
#[derive(Clone, Copy)]
enum Way {
    Local,
    Write(Handle),
    Read(Handle),
}

/// How much moves, and how it lands.
#[derive(Clone, Copy)]
enum Load {
    Bytes(u64),
    /// A count, a data type and an operator.
    Reduce(u64, u32, u32),
}

fn reduction(comm: &Comm, way: Way, dtype: u32, op: u32) -> Outcome<(DataType, Operator)> {
    use DataType::*;
    let (dtype, op) = abi::reduction(dtype, op)?;
    ensure!(op != Operator::Prod, Unsupported, "the hardware's reductions cannot multiply");
    ensure!(
        dtype.bytes() < 8,
        Unsupported,
        "the hardware's reductions have no 64-bit type such as {dtype}"
    );
    ensure!(
        !matches!(dtype, Uint8 | Uint16 | Uint32) || comm.is_950() && !matches!(way, Way::Local),
        Unsupported,
        "only the 950's reads and writes can reduce {dtype}"
    );
    Ok((dtype, op))
}

/// Adds a transfer, and then a record of the far end's notify if one is given.
fn transfer(
    process: &'static Process,
    thread: Handle,
    way: Way,
    [dst, src]: [Address; 2],
    load: Load,
    notify: Option<u32>,
) -> Outcome {
    let thread = Thread::own(process, thread)?;
    let (device, queue) = (thread.device(), &thread.queue);
    let (bytes, combine, logged) = match load {
        Load::Bytes(bytes) => (bytes, None, None),
        Load::Reduce(count, dtype, op) => {
            let combine = reduction(&thread.comm, way, dtype, op)?;
            let logged = Reduction { dtype: dtype as u8, op: op as u8 };
            (count.saturating_mul(combine.0.bytes() as u64), Some(combine), Some(logged))
        }
    };
    let (to, from) = match way {
        Way::Local => (None, None),
        Way::Write(channel) => (Some(thread.channel(channel)?), None),
        Way::Read(channel) => (None, Some(thread.channel(channel)?)),
    };
    let signal = notify.zip(to.as_ref()).map(|(index, channel)| {
        thread.comm.require_950()?;
        channel.far_notify(index)
    });
    let signal = signal.transpose()?;
    ensure!(dst != 0 && src != 0, Pointer, "{} is null", if dst == 0 { "dst" } else { "src" });
    if bytes > 0 {
        let end = |role, address, channel: Option<Arc<Channel>>| {
            let span = match &channel {
                Some(channel) => channel.remote(role, address, bytes)?,
                None => device.heap.span(role, address, bytes)?,
            };
            Outcome::Ok((
                Place { channel: channel.map(|channel| channel.id), address: span.home() },
                span,
            ))
        };
        let ((to, dst), (from, src)) = (end("dst", dst, to)?, end("src", src, from)?);
        let sources = combine.map(|_| to).into_iter().chain([from]).collect();
        let entry = Transfer { dst: to, sources, bytes, reduction: logged, done: None };
        let has_data = device.has_data(&dst) && device.has_data(&src);
        let work = move || match combine {
            _ if !has_data => {}
            Some((dtype, op)) => dst.reduce_from(&src, dtype, op),
            None => dst.copy_from(&src),
        };
        device.submit(queue, move |device, queue| {
            device.enqueue(queue, Action(work.clone()), Some(Task::Transfer(entry.clone())));
        });
    }
    signal.into_iter().for_each(|flag| flag.record(device, queue));
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn HcommLocalCopyOnThread(
    thread: Handle,
    dst: Address,
    src: Address,
    bytes: u64,
) -> Status {
    call("HcommLocalCopyOnThread", |process| {
        transfer(process, thread, Way::Local, [dst, src], Load::Bytes(bytes), None)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcommLocalReduceOnThread(
    thread: Handle,
    dst: Address,
    src: Address,
    count: u64,
    dtype: u32,
    op: u32,
) -> Status {
    call("HcommLocalReduceOnThread", |process| {
        transfer(process, thread, Way::Local, [dst, src], Load::Reduce(count, dtype, op), None)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcommWriteOnThread(
    thread: Handle,
    channel: Handle,
    dst: Address,
    src: Address,
    bytes: u64,
) -> Status {
    call("HcommWriteOnThread", |process| {
        transfer(process, thread, Way::Write(channel), [dst, src], Load::Bytes(bytes), None)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcommWriteReduceOnThread(
    thread: Handle,
    channel: Handle,
    dst: Address,
    src: Address,
    count: u64,
    dtype: u32,
    op: u32,
) -> Status {
    call("HcommWriteReduceOnThread", |process| {
        transfer(
            process,
            thread,
            Way::Write(channel),
            [dst, src],
            Load::Reduce(count, dtype, op),
            None,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcommReadOnThread(
    thread: Handle,
    channel: Handle,
    dst: Address,
    src: Address,
    bytes: u64,
) -> Status {
    call("HcommReadOnThread", |process| {
        transfer(process, thread, Way::Read(channel), [dst, src], Load::Bytes(bytes), None)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcommReadReduceOnThread(
    thread: Handle,
    channel: Handle,
    dst: Address,
    src: Address,
    count: u64,
    dtype: u32,
    op: u32,
) -> Status {
    call("HcommReadReduceOnThread", |process| {
        transfer(
            process,
            thread,
            Way::Read(channel),
            [dst, src],
            Load::Reduce(count, dtype, op),
            None,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcommWriteWithNotifyOnThread(
    thread: Handle,
    channel: Handle,
    dst: Address,
    src: Address,
    bytes: u64,
    notify: u32,
) -> Status {
    call("HcommWriteWithNotifyOnThread", |process| {
        transfer(process, thread, Way::Write(channel), [dst, src], Load::Bytes(bytes), Some(notify))
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcommWriteReduceWithNotifyOnThread(
    thread: Handle,
    channel: Handle,
    dst: Address,
    src: Address,
    count: u64,
    dtype: u32,
    op: u32,
    notify: u32,
) -> Status {
    call("HcommWriteReduceWithNotifyOnThread", |process| {
        transfer(
            process,
            thread,
            Way::Write(channel),
            [dst, src],
            Load::Reduce(count, dtype, op),
            Some(notify),
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcommBatchTransferOnThread(
    thread: Handle,
    channel: Handle,
    items: In<BatchTransfer>,
    count: u32,
) -> Status {
    call("HcommBatchTransferOnThread", |process| {
        ensure!(
            (1..=1 << 20).contains(&count),
            Parameter,
            "transferDescNum is {count}, and must be from 1 to 2^20"
        );
        items.array(count as usize)?.into_iter().try_for_each(|item| {
            let BatchTransfer { kind, amount, dst, src, tail, .. } = item;
            let (copy, reduce) = (Load::Bytes(amount), Load::Reduce(amount, tail[1], tail[0]));
            let (way, load, notify) = match kind {
                0 => (Way::Write(channel), copy, None),
                1 => (Way::Write(channel), reduce, None),
                2 => (Way::Write(channel), copy, Some(tail[0])),
                3 => (Way::Write(channel), reduce, Some(tail[2])),
                4 => (Way::Read(channel), copy, None),
                5 => (Way::Read(channel), reduce, None),
                6 => {
                    return record(process, thread, |own| {
                        own.channel(channel)?.far_notify(amount as u32)
                    });
                }
                _ => return refuse!(Code::Parameter, "{kind} is no HcommTransferType"),
            };
            transfer(process, thread, way, [dst, src], load, notify)
        })
    })
}

/// A thread's transfers are in order here already.
#[unsafe(no_mangle)]
extern "C" fn HcommChannelFenceOnThread(thread: Handle, channel: Handle) -> Status {
    call("HcommChannelFenceOnThread", |process| {
        let thread = Thread::own(process, thread)?;
        thread.channel(channel).and(thread.comm.require_950())
    })
}
