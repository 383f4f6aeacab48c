//! ACL: allocating, copying and filling memory.

use std::sync::Arc;

use hcclang_recording::LogEvent;
use hcclang_recording::event::{BuiltIn, MemoryKind, QueuedTask};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous, munmap};

use crate::abi::{Address, Handle};
use crate::call::{self, acl_call};
use crate::device::tasks::InstantTask;
use crate::device::{Device, Stream};
use crate::error::{ApiError, ApiResult, ErrorCode, StatusCode, ensure, refuse};
use crate::memory::{CAPACITY, DeviceSpan, out_of_memory};
use crate::pointers::Out;
use crate::process::Process;

pub(super) fn allocate(process: &'static Process, pointer: Out<Address>, size: u64) -> ApiResult {
    pointer.require()?;
    pointer.set(process.current()?.allocate(size, MemoryKind::User)?.address())
}

#[unsafe(no_mangle)]
extern "C" fn aclrtMalloc(pointer: Out<Address>, size: u64, _policy: u32) -> StatusCode {
    acl_call("aclrtMalloc", |process| allocate(process, pointer, size))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtMallocAlign32(pointer: Out<Address>, size: u64, _policy: u32) -> StatusCode {
    acl_call("aclrtMallocAlign32", |process| allocate(process, pointer, size))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtMallocCached(pointer: Out<Address>, size: u64, _policy: u32) -> StatusCode {
    acl_call("aclrtMallocCached", |process| allocate(process, pointer, size))
}

fn owner(process: &Process, address: Address) -> Option<Arc<Device>> {
    process.devices().into_iter().find(|device| device.heap.holds(address))
}

pub(super) fn free(process: &Process, address: Address) -> ApiResult {
    ensure!(address != 0, Pointer, "the pointer is null");
    match owner(process, address).and_then(|device| Some((device.heap.at(address)?, device))) {
        Some((span, device)) if span.kind() == Some(MemoryKind::User) => device.free(&span),
        Some(_) => {
            return refuse!(ErrorCode::Parameter, "{address:#x} belongs to a communicator");
        }
        None => {
            return refuse!(
                ErrorCode::Parameter,
                "{address:#x} is not from aclrtMalloc, or is freed"
            );
        }
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn aclrtFree(address: Address) -> StatusCode {
    acl_call("aclrtFree", |process| free(process, address))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtMallocHost(pointer: Out<Address>, size: usize) -> StatusCode {
    acl_call("aclrtMallocHost", |process| {
        pointer.require()?;
        ensure!(size > 0, Parameter, "the size is 0");
        let (access, flags) = (ProtFlags::READ | ProtFlags::WRITE, MapFlags::PRIVATE);
        // SAFETY: the system picks the address, so nothing is replaced.
        let mapped = unsafe { mmap_anonymous(std::ptr::null_mut(), size, access, flags) };
        let address = mapped.map_err(|error| {
            ApiError::new(
                ErrorCode::Memory,
                out_of_memory::record(format_args!("{size} bytes: {error}")),
            )
        })?;
        process.host_memory.lock().insert(address as Address, size);
        pointer.set(address as Address)
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtFreeHost(address: Address) -> StatusCode {
    acl_call("aclrtFreeHost", |process| {
        let Some(size) = process.host_memory.lock().remove(&address) else {
            return refuse!(
                ErrorCode::Parameter,
                "{address:#x} is not from aclrtMallocHost, or is freed"
            );
        };
        // SAFETY: this is the range that was mapped, and the program is done with it.
        let _ = unsafe { munmap(address as *mut _, size) };
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtGetMemInfo(_kind: u32, free: Out<u64>, total: Out<u64>) -> StatusCode {
    acl_call("aclrtGetMemInfo", |process| {
        free.set(process.current()?.heap.free_bytes())?;
        total.set(CAPACITY)
    })
}

/// The source or the destination of a copy or a fill.
enum CopyOperand {
    Host(Address),
    Device(Arc<Device>, DeviceSpan),
}

impl CopyOperand {
    /// `on_device` is where the kind of the copy says that the memory is, if it says so.
    fn new(
        process: &Process,
        role: &str,
        address: Address,
        bytes: u64,
        on_device: Option<bool>,
    ) -> ApiResult<Self> {
        ensure!(address != 0, Pointer, "{role} is null");
        let Some(device) = owner(process, address) else {
            ensure!(
                on_device != Some(true),
                Parameter,
                "{role} is not device memory, as the kind says"
            );
            let host = process.host_memory.lock();
            if let Some((start, &size)) = host.range(..=address).next_back() {
                let (skip, size) = (address - start, size as u64);
                let fits = skip >= size || bytes <= size - skip;
                ensure!(
                    fits,
                    Parameter,
                    "{role} is {bytes} bytes at offset {skip} of host memory that has {size}"
                );
            }
            return Ok(Self::Host(address));
        };
        let span = device.heap.span(role, address, bytes)?;
        // On the hardware, the context of a host engine is host memory.
        let is_device = span.kind() != Some(MemoryKind::Context);
        ensure!(
            on_device != Some(false) || !is_device,
            Parameter,
            "{role} is device memory, unlike what the kind says"
        );
        Ok(Self::Device(device, span))
    }

    /// The address of its first byte, or `None` if its data is not emulated.
    fn start(&self, prepare: fn(&DeviceSpan) -> *mut u8) -> Option<*mut u8> {
        match self {
            Self::Host(address) => Some(*address as *mut u8),
            Self::Device(device, span) => device.has_data(span).then(|| prepare(span)),
        }
    }

    fn has_data(&self) -> bool {
        !matches!(self, Self::Device(device, span) if !device.has_data(span))
    }

    fn on(&self, wanted: &Device) -> Option<Address> {
        match self {
            Self::Device(device, span) if device.id == wanted.id => Some(span.home()),
            _ => None,
        }
    }
}

/// A copy, or a fill with a byte.
struct MemoryOp {
    dst: CopyOperand,
    src: Result<CopyOperand, u8>,
    bytes: u64,
}

impl MemoryOp {
    fn copy(
        process: &Process,
        dst: Address,
        room: u64,
        src: Address,
        bytes: u64,
        kind: u32,
    ) -> ApiResult<Self> {
        ensure!(bytes <= room, Parameter, "count {bytes} is more than destMax {room}");
        let (from, to) = match kind {
            0 => (Some(false), Some(false)),
            1 | 5 => (Some(false), Some(true)),
            2 => (Some(true), Some(false)),
            3 | 6 | 7 => (Some(true), Some(true)),
            4 => (None, None),
            _ => return refuse!(ErrorCode::Parameter, "{kind} is no kind of copy"),
        };
        let src = Ok(CopyOperand::new(process, "src", src, bytes, from)?);
        Ok(Self { dst: CopyOperand::new(process, "dst", dst, bytes, to)?, src, bytes })
    }

    fn fill(process: &Process, dst: Address, room: u64, value: i32, bytes: u64) -> ApiResult<Self> {
        ensure!(bytes <= room, Parameter, "count {bytes} is more than maxCount {room}");
        Ok(Self {
            dst: CopyOperand::new(process, "devPtr", dst, bytes, None)?,
            src: Err(value as u8),
            bytes,
        })
    }

    fn perform(&self) {
        let (dst, bytes) = (&self.dst, self.bytes as usize);
        match &self.src {
            Ok(src) if src.has_data() && dst.has_data() => {
                if let (Some(from), Some(to)) =
                    (src.start(DeviceSpan::readable), dst.start(DeviceSpan::writable))
                {
                    // SAFETY: device ranges were checked, and the program vouches for the host's.
                    unsafe { to.copy_from(from, bytes) }
                }
            }
            Ok(_) => {}
            &Err(byte) => match dst {
                // SAFETY: as above.
                &CopyOperand::Host(to) => unsafe { (to as *mut u8).write_bytes(byte, bytes) },
                CopyOperand::Device(_, span) if dst.has_data() => span.fill(byte),
                CopyOperand::Device(..) => {}
            },
        }
    }

    fn ends_on(&self, device: &Device) -> (Option<Address>, Option<Address>) {
        (self.src.as_ref().ok().and_then(|src| src.on(device)), self.dst.on(device))
    }

    fn run_now(self, process: &'static Process) -> ApiResult {
        ensure!(
            !process.current().is_ok_and(|device| device.forbids_synchronous_access()),
            CaptureMode,
            "a stream is being captured, and neither its mode nor this thread's is RELAXED"
        );
        self.perform();
        for device in process.devices() {
            let ((from, to), bytes, is_zero) =
                (self.ends_on(&device), self.bytes, matches!(self.src, Err(0)));
            if from.or(to).is_some() {
                device.event_log.write_here(|site| LogEvent::HostAccess {
                    from,
                    to,
                    bytes,
                    is_zero,
                    site,
                });
            }
        }
        Ok(())
    }

    fn enqueue(self, Stream { device, queue }: Stream) {
        let (from, to) = self.ends_on(&device);
        let range = |end: Option<_>| Vec::from_iter(end.map(|address| (address, self.bytes)));
        let entry = BuiltIn {
            call: call::name().to_owned(),
            comm: None,
            reads: range(from),
            writes: range(to),
            is_zero: matches!(self.src, Err(0)),
        };
        let access = Arc::new(self);
        device.submit(&queue, move |device, queue| {
            let (access, entry) = (access.clone(), QueuedTask::BuiltIn(Box::new(entry.clone())));
            device.enqueue(queue, InstantTask(move || access.perform()), Some(entry));
        });
    }
}

#[unsafe(no_mangle)]
extern "C" fn aclrtMemcpy(
    dst: Address,
    room: u64,
    src: Address,
    bytes: u64,
    kind: u32,
) -> StatusCode {
    acl_call("aclrtMemcpy", |process| match bytes {
        0 => Ok(()),
        _ => MemoryOp::copy(process, dst, room, src, bytes, kind)?.run_now(process),
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtMemcpyAsync(
    dst: Address,
    room: u64,
    src: Address,
    bytes: u64,
    kind: u32,
    stream: Handle,
) -> StatusCode {
    acl_call("aclrtMemcpyAsync", |process| {
        let stream = Stream::find(process, stream)?;
        if bytes == 0 {
            return Ok(());
        }
        let copy = MemoryOp::copy(process, dst, room, src, bytes, kind)?;
        // As in CANN, a copy of pageable host memory, which is not from aclrtMallocHost, is
        // synchronous.
        let is_pageable = |end: &CopyOperand| {
            let CopyOperand::Host(address) = *end else { return false };
            let pinned = process.host_memory.lock();
            pinned
                .range(..=address)
                .next_back()
                .is_none_or(|(start, &size)| address - start >= size as u64)
        };
        let blocks = is_pageable(&copy.dst) || copy.src.as_ref().is_ok_and(is_pageable);
        let is_captured =
            || stream.queue.model().is_some() || stream.device.forbids_synchronous_access();
        ensure!(
            !blocks || !is_captured(),
            CaptureBlocks,
            "a stream is being captured, so host memory must be from aclrtMallocHost"
        );
        copy.enqueue(stream.clone());
        if blocks {
            stream.device.synchronize(Some(&stream.queue), std::time::Duration::MAX)
        } else {
            Ok(())
        }
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtMemset(dst: Address, room: u64, value: i32, bytes: u64) -> StatusCode {
    acl_call("aclrtMemset", |process| {
        MemoryOp::fill(process, dst, room, value, bytes)?.run_now(process)
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtMemsetAsync(
    dst: Address,
    room: u64,
    value: i32,
    bytes: u64,
    stream: Handle,
) -> StatusCode {
    acl_call("aclrtMemsetAsync", |process| {
        let stream = Stream::find(process, stream)?;
        MemoryOp::fill(process, dst, room, value, bytes).map(|fill| fill.enqueue(stream))
    })
}
