//! HCOMM's transfers. Each call checks a task and adds it to a thread.

use std::sync::Arc;

use hcclang_ir::{DataType, Operator};
use hcclang_recording::event::{
    ChannelTransport, DeviceAddress, HardwareRule, QueuedTask, ReductionKind, SyncObject,
    TransferTask,
};
use hcclang_topology::Protocol;

use super::notifies::record;
use crate::abi::{self, Address, BatchTransfer, Handle};
use crate::call::call;
use crate::comm::{Channel, Comm, Thread};
use crate::device::tasks::InstantTask;
use crate::error::{ApiResult, ErrorCode, StatusCode, ensure, refuse};
use crate::kernel;
use crate::pointers::In;
use crate::process::Process;

/// Whether a transfer is local, or a write or read on a channel.
#[derive(Clone, Copy)]
enum TransferDirection {
    Local,
    Write(Handle),
    Read(Handle),
}

/// The size of a transfer, and whether it copies or reduces.
#[derive(Clone, Copy)]
enum TransferKind {
    Bytes(u64),
    /// A count, a data type and an operator.
    Reduce(u64, u32, u32),
}

fn reduction(
    comm: &Comm,
    direction: TransferDirection,
    dtype: u32,
    op: u32,
) -> ApiResult<(DataType, Operator)> {
    use DataType::*;
    let (dtype, op) = abi::reduction(dtype, op)?;
    ensure!(op != Operator::Prod, Unsupported, "the hardware's reductions cannot multiply");
    ensure!(
        dtype.bytes() < 8,
        Unsupported,
        "the hardware's reductions have no 64-bit type such as {dtype}"
    );
    ensure!(
        !matches!(dtype, Uint8 | Uint16 | Uint32)
            || comm.is_950() && !matches!(direction, TransferDirection::Local),
        Unsupported,
        "only the 950's reads and writes can reduce {dtype}"
    );
    Ok((dtype, op))
}

/// Refuses what a channel's link cannot carry. `local` is the range at this end.
fn require_link_support(
    comm: &Comm,
    channel: &Channel,
    direction: TransferDirection,
    transfer_kind: TransferKind,
    local: (Address, u64),
) -> ApiResult {
    const DROPS: &str = "the real call returns success, and moves nothing";
    let (is_read, is_roce) = (
        matches!(direction, TransferDirection::Read(_)),
        channel.transport == ChannelTransport::Roce,
    );
    let is_pcie_write = channel.protocol == Protocol::Pcie && !is_read;
    ensure!(!is_pcie_write, Unsupported, "the 950 cannot write over PCIe: {DROPS}");
    if is_roce && is_read && matches!(transfer_kind, TransferKind::Reduce(..)) {
        ensure!(!comm.is_950(), Unsupported, "a read over RoCE cannot reduce: {DROPS}");
        return refuse!(ErrorCode::Unsupported, "a read over RoCE cannot reduce");
    }
    ensure!(
        !is_roce || channel.has_registered(local.0, local.1),
        Parameter,
        "over RoCE, {} must lie in this rank's HCCL buffer too",
        if is_read { "dst" } else { "src" }
    );
    Ok(())
}

/// Enqueues a transfer, and then a record of the peer's notify if one is given.
fn transfer(
    process: &'static Process,
    thread: Handle,
    direction: TransferDirection,
    [dst, src]: [Address; 2],
    transfer_kind: TransferKind,
    notify: Option<u32>,
) -> ApiResult {
    let thread = Thread::own(process, thread)?;
    let (device, queue) = (thread.device(), &thread.queue);
    let (bytes, combine, logged) = match transfer_kind {
        TransferKind::Bytes(bytes) => (bytes, None, None),
        TransferKind::Reduce(count, dtype, op) => {
            let combine = reduction(&thread.comm, direction, dtype, op)
                .map_err(|error| error.with_rule(HardwareRule::Reduction))?;
            let logged = ReductionKind { dtype: dtype as u8, op: op as u8 };
            (count.saturating_mul(combine.0.bytes() as u64), Some(combine), Some(logged))
        }
    };
    let (to, from) = match direction {
        TransferDirection::Local => (None, None),
        TransferDirection::Write(channel) => (Some(thread.channel(channel)?), None),
        TransferDirection::Read(channel) => (None, Some(thread.channel(channel)?)),
    };
    let signal = notify.zip(to.as_ref()).map(|(index, channel)| {
        thread.comm.require_950()?;
        channel.remote_notify(device, index)
    });
    let signal = signal.transpose()?;
    ensure!(dst != 0 && src != 0, Pointer, "{} is null", if dst == 0 { "dst" } else { "src" });
    if bytes > 0 {
        let channel = to.clone().or(from.clone());
        if let Some(channel) = &channel {
            let local = if to.is_some() { src } else { dst };
            require_link_support(&thread.comm, channel, direction, transfer_kind, (local, bytes))?;
        }
        let only_starts = |channel: &&Arc<Channel>| {
            channel.transport == ChannelTransport::Roce
                && !thread.comm.is_950()
                && kernel::running().is_some()
        };
        let started = from.as_ref().filter(only_starts).map(|channel| channel.id);
        let end = |role, address, channel: Option<Arc<Channel>>| {
            let span = match &channel {
                Some(channel) => channel.remote(role, address, bytes)?,
                None => device.heap.span(role, address, bytes)?,
            };
            ApiResult::Ok((
                DeviceAddress { channel: channel.map(|channel| channel.id), address: span.home() },
                span,
            ))
        };
        let ((to, dst), (from, src)) = (end("dst", dst, to)?, end("src", src, from)?);
        let sources = combine.map(|_| to).into_iter().chain([from]).collect();
        let done =
            started.map(|channel| SyncObject::Read { channel, index: kernel::start_read(channel) });
        let entry =
            TransferTask { dst: to, sources, bytes, reduction: logged, done, atomic: false };
        let has_data = device.has_data(&dst) && device.has_data(&src);
        let work = move || match combine {
            _ if !has_data => {}
            Some((dtype, op)) => dst.reduce_from(&src, dtype, op),
            None => dst.copy_from(&src),
        };
        device.submit(queue, move |device, queue| {
            let (work, entry) = (InstantTask(work.clone()), QueuedTask::Transfer(entry.clone()));
            match &channel {
                Some(channel) => channel.enqueue(device, queue, work, entry),
                None => device.enqueue(queue, work, Some(entry)),
            }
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
) -> StatusCode {
    call("HcommLocalCopyOnThread", |process| {
        transfer(
            process,
            thread,
            TransferDirection::Local,
            [dst, src],
            TransferKind::Bytes(bytes),
            None,
        )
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
) -> StatusCode {
    call("HcommLocalReduceOnThread", |process| {
        transfer(
            process,
            thread,
            TransferDirection::Local,
            [dst, src],
            TransferKind::Reduce(count, dtype, op),
            None,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcommWriteOnThread(
    thread: Handle,
    channel: Handle,
    dst: Address,
    src: Address,
    bytes: u64,
) -> StatusCode {
    call("HcommWriteOnThread", |process| {
        transfer(
            process,
            thread,
            TransferDirection::Write(channel),
            [dst, src],
            TransferKind::Bytes(bytes),
            None,
        )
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
) -> StatusCode {
    call("HcommWriteReduceOnThread", |process| {
        transfer(
            process,
            thread,
            TransferDirection::Write(channel),
            [dst, src],
            TransferKind::Reduce(count, dtype, op),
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
) -> StatusCode {
    call("HcommReadOnThread", |process| {
        transfer(
            process,
            thread,
            TransferDirection::Read(channel),
            [dst, src],
            TransferKind::Bytes(bytes),
            None,
        )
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
) -> StatusCode {
    call("HcommReadReduceOnThread", |process| {
        transfer(
            process,
            thread,
            TransferDirection::Read(channel),
            [dst, src],
            TransferKind::Reduce(count, dtype, op),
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
) -> StatusCode {
    call("HcommWriteWithNotifyOnThread", |process| {
        transfer(
            process,
            thread,
            TransferDirection::Write(channel),
            [dst, src],
            TransferKind::Bytes(bytes),
            Some(notify),
        )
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
) -> StatusCode {
    call("HcommWriteReduceWithNotifyOnThread", |process| {
        transfer(
            process,
            thread,
            TransferDirection::Write(channel),
            [dst, src],
            TransferKind::Reduce(count, dtype, op),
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
) -> StatusCode {
    call("HcommBatchTransferOnThread", |process| {
        ensure!(
            (1..=1 << 20).contains(&count),
            Parameter,
            "transferDescNum is {count}, and must be from 1 to 2^20"
        );
        items.array(count as usize)?.into_iter().try_for_each(|item| {
            let BatchTransfer { kind, amount, dst, src, tail, .. } = item;
            let (copy, reduce) =
                (TransferKind::Bytes(amount), TransferKind::Reduce(amount, tail[1], tail[0]));
            let (direction, transfer_kind, notify) = match kind {
                0 => (TransferDirection::Write(channel), copy, None),
                1 => (TransferDirection::Write(channel), reduce, None),
                2 => (TransferDirection::Write(channel), copy, Some(tail[0])),
                3 => (TransferDirection::Write(channel), reduce, Some(tail[2])),
                4 => (TransferDirection::Read(channel), copy, None),
                5 => (TransferDirection::Read(channel), reduce, None),
                6 => {
                    return record(process, thread, |own| {
                        own.channel(channel)?.remote_notify(own.device(), amount as u32)
                    });
                }
                _ => return refuse!(ErrorCode::Parameter, "{kind} is no HcommTransferType"),
            };
            transfer(process, thread, direction, [dst, src], transfer_kind, notify)
        })
    })
}

/// Only checks its arguments, since the emulation runs a thread's transfers in order anyway.
#[unsafe(no_mangle)]
extern "C" fn HcommChannelFenceOnThread(thread: Handle, channel: Handle) -> StatusCode {
    call("HcommChannelFenceOnThread", |process| {
        Thread::own(process, thread)?.channel(channel).map(drop)
    })
}

/// An emulated transfer is complete when its task is, so a drain only adds waits to the recording.
#[unsafe(no_mangle)]
extern "C" fn HcommChannelDrainOnThread(thread: Handle, channel: Handle) -> StatusCode {
    call("HcommChannelDrainOnThread", |process| {
        let thread = Thread::own(process, thread)?;
        let Channel { id: channel, protocol, transport, .. } = *thread.channel(channel)?;
        ensure!(kernel::running().is_some(), Unsupported, "only a kernel can drain a channel");
        // The 950 accepts the call on any channel, where it has no further effect.
        if thread.comm.is_950() {
            return Ok(());
        }
        ensure!(
            transport == ChannelTransport::Roce,
            Unsupported,
            "a channel over {protocol} cannot be drained"
        );
        let reads = (0..kernel::drain_reads(channel))
            .map(|index| QueuedTask::Wait(SyncObject::Read { channel, index }));
        for task in reads.chain([QueuedTask::Drain(channel)]) {
            thread.device().enqueue(&thread.queue, InstantTask(|| ()), Some(task));
        }
        Ok(())
    })
}
