//! HCCL: a communicator's scratch, threads, contexts, registered memory and channels.

use hcclang_recording::LogEvent;
use hcclang_recording::event::{HardwareRule, MemoryKind};

use crate::abi::{self, Address, CommEngine, CommMem, Handle, HcclChannelDesc, ThreadConfig};
use crate::call::host_call;
use crate::comm::Comm;
use crate::device::Stream;
use crate::error::{ApiError, ApiResult, ErrorCode, StatusCode, ensure, refuse};
use crate::memory::DeviceSpan;
use crate::pointers::{CText, In, Out};

fn limit(error: ApiError) -> ApiError {
    error.with_rule(HardwareRule::Limit)
}

fn write_out(span: &DeviceSpan, address: Out<Address>, size: Out<u64>) -> ApiResult {
    address.set(span.address())?;
    size.set(span.bytes)
}

#[unsafe(no_mangle)]
extern "C" fn HcclGetHcclBuffer(comm: Handle, address: Out<Address>, size: Out<u64>) -> StatusCode {
    host_call("HcclGetHcclBuffer", |process| {
        write_out(&Comm::find(process, comm)?.scratch, address, size)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclGetHcclBufferCleared(
    comm: Handle,
    address: Out<Address>,
    size: Out<u64>,
) -> StatusCode {
    host_call("HcclGetHcclBufferCleared", |process| {
        let Comm { scratch, device, .. } = &*Comm::find(process, comm)?;
        write_out(scratch, address, size)?;
        scratch.clear();
        let (to, bytes) = (Some(scratch.home()), scratch.bytes);
        device.event_log.write_here(|site| LogEvent::HostAccess {
            from: None,
            to,
            bytes,
            is_zero: true,
            site,
        });
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclThreadAcquire(
    comm: Handle,
    engine: i32,
    count: u32,
    notifies: u32,
    threads: Out<Handle>,
) -> StatusCode {
    host_call("HcclThreadAcquire", |process| {
        let comm = Comm::find(process, comm)?;
        threads.require()?;
        let notifies = vec![notifies; Comm::require_threads(count)?];
        threads.fill(&comm.acquire_threads(abi::engine(engine)?, &notifies).map_err(limit)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclThreadAcquireWithConfig(
    comm: Handle,
    engine: i32,
    count: u32,
    kind: i32,
    configs: In<ThreadConfig>,
    threads: Out<Handle>,
) -> StatusCode {
    host_call("HcclThreadAcquireWithConfig", |process| {
        let comm = Comm::find(process, comm)?;
        threads.require()?;
        ensure!(kind == 0, Parameter, "{kind} is no ThreadType");
        let configs = configs.array(Comm::require_threads(count)?)?;
        let ready = configs.iter().all(|config| config.header.magic == 0x0f0f_0f2f);
        ensure!(ready, Parameter, "a config has not been through ThreadConfigInit");
        let notifies = Vec::from_iter(configs.iter().map(|config| config.notifies.into()));
        threads.fill(&comm.acquire_threads(abi::engine(engine)?, &notifies).map_err(limit)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclThreadAcquireWithStream(
    comm: Handle,
    engine: i32,
    stream: Handle,
    notifies: u32,
    thread: Out<Handle>,
) -> StatusCode {
    host_call("HcclThreadAcquireWithStream", |process| {
        let comm = Comm::find(process, comm)?;
        ensure!(stream != 0, Pointer, "the stream is null");
        let on_host =
            matches!(abi::engine(engine)?, CommEngine::Cpu | CommEngine::CpuTs | CommEngine::Ccu);
        ensure!(on_host, Parameter, "only the engines CPU, CPU_TS and CCU can use a stream");
        thread.set(
            comm.stream_thread(stream, Stream::on(&comm.device, stream)?, notifies)
                .map_err(limit)?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclThreadExportToCommEngine(
    comm: Handle,
    count: u32,
    threads: In<Handle>,
    engine: i32,
    exported: Out<Handle>,
) -> StatusCode {
    host_call("HcclThreadExportToCommEngine", |process| {
        let (comm, engine) = (Comm::find(process, comm)?, abi::engine(engine)?);
        ensure!(
            (1..=40).contains(&count),
            Parameter,
            "threadNum is {count}, and must be from 1 to 40"
        );
        let threads = threads.array(count as usize)?.into_iter();
        exported.fill(
            &threads
                .map(|thread| comm.export_thread(thread, engine))
                .collect::<ApiResult<Vec<_>>>()?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclThreadResGetInfo(
    comm: Handle,
    thread: Handle,
    kind: i32,
    size: u32,
    stream: Out<Handle>,
) -> StatusCode {
    host_call("HcclThreadResGetInfo", |process| {
        let comm = Comm::find(process, comm)?;
        stream.require()?;
        // Operators call this to learn whether the chip has such streams, so an error is not
        // reported.
        comm.require_950().map_err(ApiError::quiet)?;
        ensure!(kind == 0, Unsupported, "only a thread's stream can be asked for");
        ensure!(size == 8, Parameter, "infoLen is {size}, and a stream has 8 bytes");
        stream.set(comm.stream_of(&*comm.thread(thread)?)?)
    })
}

fn tag(text: CText) -> ApiResult<String> {
    let length = text.bytes()?.len();
    ensure!(length <= 255, Parameter, "the tag has {length} characters, and may have 255");
    text.get()
}

/// A null tag is the empty one.
fn key(text: CText, engine: i32) -> ApiResult<(String, Option<i32>)> {
    abi::engine(engine)?;
    Ok((if text.bytes().is_ok() { tag(text)? } else { String::new() }, Some(engine)))
}

impl Comm {
    fn context(&self, key: &(String, Option<i32>)) -> ApiResult<DeviceSpan> {
        let code = if self.is_950() { ErrorCode::NotFound } else { ErrorCode::Parameter };
        let found = self.contexts.lock().get(key).cloned();
        found.map_or_else(|| refuse!(code, "that engine has no context {:?}", key.0), Ok)
    }
}

#[unsafe(no_mangle)]
extern "C" fn HcclEngineCtxCreate(
    comm: Handle,
    tag: CText,
    engine: i32,
    size: u64,
    context: Out<Address>,
) -> StatusCode {
    host_call("HcclEngineCtxCreate", |process| {
        let (comm, key) = (Comm::find(process, comm)?, key(tag, engine)?);
        context.require()?;
        let mut contexts = comm.contexts.lock();
        ensure!(
            !contexts.contains_key(&key),
            Parameter,
            "that engine has a context {:?} already",
            key.0
        );
        let span = comm.device.allocate(size, MemoryKind::Context)?;
        if !matches!(abi::engine(engine)?, CommEngine::Aicpu | CommEngine::Aiv) {
            span.clear();
        }
        context.set(contexts.entry(key).or_insert(span).address())
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclEngineCtxGet(
    comm: Handle,
    tag: CText,
    engine: i32,
    context: Out<Address>,
    size: Out<u64>,
) -> StatusCode {
    host_call("HcclEngineCtxGet", |process| {
        let (comm, key) = (Comm::find(process, comm)?, key(tag, engine)?);
        comm.device.event_log.write_here(|site| LogEvent::Preparation { stream: None, site });
        write_out(&comm.context(&key).map_err(ApiError::quiet)?, context, size)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclEngineCtxCopy(
    comm: Handle,
    engine: i32,
    tag: CText,
    source: In<u8>,
    size: u64,
    offset: u64,
) -> StatusCode {
    host_call("HcclEngineCtxCopy", |process| {
        let context = Comm::find(process, comm)?.context(&key(tag, engine)?)?;
        ensure!(size > 0, Parameter, "the size is 0");
        let Some(part) = context.part(context.address().saturating_add(offset), size) else {
            return refuse!(
                ErrorCode::Parameter,
                "{size} bytes at offset {offset} do not fit the context's {}",
                context.bytes
            );
        };
        part.write(&source.array(size as usize)?);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclEngineCtxDestroy(comm: Handle, tag: CText, engine: i32) -> StatusCode {
    host_call("HcclEngineCtxDestroy", |process| {
        let (comm, key) = (Comm::find(process, comm)?, key(tag, engine)?);
        comm.device.free(&comm.context(&key)?);
        comm.contexts.lock().remove(&key);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclDevMemAcquire(
    comm: Handle,
    name: CText,
    size: Out<u64>,
    address: Out<Address>,
    is_new: Out<bool>,
) -> StatusCode {
    host_call("HcclDevMemAcquire", |process| {
        let (comm, key) = (Comm::find(process, comm)?, (key(name, 0)?.0, None));
        let (mut contexts, wanted) = (comm.contexts.lock(), size.get()?);
        // `is_new` may be null.
        let _ = is_new.set(!contexts.contains_key(&key));
        if !contexts.contains_key(&key) {
            contexts.insert(key.clone(), comm.device.allocate(wanted, MemoryKind::Context)?);
        }
        write_out(&contexts[&key], address, size)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclCommMemReg(
    comm: Handle,
    name: CText,
    memory: In<CommMem>,
    handle: Out<Handle>,
) -> StatusCode {
    host_call("HcclCommMemReg", |process| {
        let (comm, CommMem { kind, address, size }) = (Comm::find(process, comm)?, memory.get()?);
        handle.require()?;
        ensure!(kind != 1, Unimplemented, "registered host memory is not emulated");
        ensure!(kind == 0 && size > 0, Parameter, "the memory needs a type and a size");
        handle.set(
            comm.register_memory(tag(name)?, comm.device.heap.span("the memory", address, size)?)?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclChannelAcquire(
    comm: Handle,
    engine: i32,
    descs: In<HcclChannelDesc>,
    count: u32,
    channels: Out<Handle>,
) -> StatusCode {
    host_call("HcclChannelAcquire", |process| {
        let comm = Comm::find(process, comm)?;
        channels.require()?;
        ensure!(
            (1..=1 << 20).contains(&count),
            Parameter,
            "channelNum is {count}, and must be from 1 to 2^20"
        );
        channels.fill(
            &comm
                .acquire_channels(abi::engine(engine)?, &descs.array(count as usize)?)
                .map_err(limit)?,
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclChannelGetHcclBuffer(
    comm: Handle,
    channel: Handle,
    address: Out<Address>,
    size: Out<u64>,
) -> StatusCode {
    host_call("HcclChannelGetHcclBuffer", |process| {
        write_out(&Comm::find(process, comm)?.channel(channel)?.peer.scratch, address, size)
    })
}

#[unsafe(no_mangle)]
extern "C" fn HcclChannelGetRemoteMems(
    comm: Handle,
    channel: Handle,
    count: Out<u32>,
    memories: Out<Address>,
    tags: Out<Address>,
) -> StatusCode {
    host_call("HcclChannelGetRemoteMems", |process| {
        let comm = Comm::find(process, comm)?;
        let listed = comm.channel(channel)?.list_remote(comm.is_950());
        count.set(listed.0)?;
        memories.set(listed.1)?;
        tags.set(listed.2)
    })
}
