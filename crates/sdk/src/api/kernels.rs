//! ACL: kernels' arguments and launches.

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use hcclang_ir::aicpu::ARGUMENT_BYTES;
use hcclang_recording::event::HardwareRule;
use parking_lot::Mutex;

use super::binaries::KernelFunction;
use crate::abi::{Address, Attributes, Handle, HandleObject};
use crate::aicpu::AicpuKernel;
use crate::aiv::{AivEntry, AivKernel};
use crate::call::acl_call;
use crate::device::{Stream, seconds};
use crate::error::{ApiError, ApiResult, ErrorCode, StatusCode, ensure, refuse};
use crate::pointers::{CText, In, Out};
use crate::process::Process;
use crate::{kernel_object, loader};

// The ids of a launch's attributes. The others change nothing that is emulated.
const BLOCK_OFFSET: u32 = 4;
const TIMEOUT: u32 = 7;
const TIMEOUT_US: u32 = 8;
/// The step of a kernel's time-out, as Huawei's own simulator of HCCL gives it.
const TIMEOUT_STEP_US: u64 = 5_000_000;

thread_local! {
    /// This thread's latest launch: its position in its stream, and that stream's id.
    static LAST_LAUNCH: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
}

#[derive(Default)]
struct KernelArgs {
    bytes: Vec<u8>,
    /// The offset and size of each parameter. A parameter's handle is its number, from 1.
    parameters: Vec<(usize, usize)>,
    is_final: bool,
    is_for_aiv: bool,
}

impl HandleObject for Mutex<KernelArgs> {
    const KIND: &str = "a list of arguments";
}

/// ACL has no call that frees a list of arguments, so only a thread's most recent lists are kept.
fn keep_recent(process: &Process, handle: Handle) {
    const KEPT: usize = 4096;
    thread_local! {
        static RECENT: std::cell::RefCell<std::collections::VecDeque<Handle>> = Default::default();
    }
    RECENT.with_borrow_mut(|recent| {
        recent.push_back(handle);
        recent.drain(..recent.len().saturating_sub(KEPT)).for_each(|old| process.forget(old));
    });
}

#[unsafe(no_mangle)]
extern "C" fn aclrtKernelArgsInit(function: Handle, arguments: Out<Handle>) -> StatusCode {
    acl_call("aclrtKernelArgsInit", |process| {
        let is_for_aiv = process.find::<KernelFunction>(function)?.aicpu_symbol.is_none();
        let list = KernelArgs { is_for_aiv, ..KernelArgs::default() };
        let handle = process.register(Arc::new(Mutex::new(list)));
        keep_recent(process, handle);
        arguments.set(handle)
    })
}

fn require_fit(bytes: usize) -> ApiResult {
    if bytes > ARGUMENT_BYTES {
        let reason = format!("{bytes} bytes of arguments are past a kernel's {ARGUMENT_BYTES}");
        return Err(ApiError::new(ErrorCode::Parameter, reason).with_rule(HardwareRule::Limit));
    }
    Ok(())
}

#[unsafe(no_mangle)]
extern "C" fn aclrtKernelArgsAppend(
    arguments: Handle,
    value: In<u8>,
    size: usize,
    parameter: Out<Handle>,
) -> StatusCode {
    acl_call("aclrtKernelArgsAppend", |process| {
        let arguments = process.find::<Mutex<KernelArgs>>(arguments)?;
        let KernelArgs { bytes, parameters, is_final, is_for_aiv } = &mut *arguments.lock();
        ensure!(!*is_final, Parameter, "the arguments are finalized");
        ensure!(size > 0, Parameter, "the size is 0");
        parameter.require()?;
        // An AICPU kernel's arguments are packed, and an AIV kernel's are aligned as in a struct.
        let alignment = if *is_for_aiv { 1 << size.trailing_zeros().min(3) } else { 1 };
        let start = bytes.len().next_multiple_of(alignment);
        require_fit(start.saturating_add(size))?;
        bytes.resize(start, 0);
        bytes.extend(value.array(size)?);
        parameters.push((start, size));
        parameter.set(parameters.len() as Handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtKernelArgsParaUpdate(
    arguments: Handle,
    parameter: Handle,
    value: In<u8>,
    size: usize,
) -> StatusCode {
    acl_call("aclrtKernelArgsParaUpdate", |process| {
        let arguments = process.find::<Mutex<KernelArgs>>(arguments)?;
        let KernelArgs { bytes, parameters, is_final, .. } = &mut *arguments.lock();
        let Some(&(start, old)) = parameters.get((parameter as usize).wrapping_sub(1)) else {
            return refuse!(ErrorCode::Parameter, "the parameter is not one of these arguments");
        };
        ensure!(size == old, Parameter, "the parameter has {old} bytes, not {size}");
        bytes[start..][..size].copy_from_slice(&value.array(size)?);
        *is_final = false;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtKernelArgsFinalize(arguments: Handle) -> StatusCode {
    acl_call("aclrtKernelArgsFinalize", |process| {
        process.find::<Mutex<KernelArgs>>(arguments)?.lock().is_final = true;
        Ok(())
    })
}

fn time_limit(config: In<Attributes>) -> ApiResult<Duration> {
    let microseconds = |[low, high, ..]: [u32; 4]| u64::from(high) << 32 | u64::from(low);
    Ok(match config.find(TIMEOUT_US)?.map(microseconds) {
        Some(limit @ 1..) => Duration::from_micros(limit),
        _ => seconds(config.find(TIMEOUT)?.map_or(0, |value| value[0] & 0xFFFF)),
    })
}

fn require_one_block(blocks: u32) -> ApiResult {
    ensure!(blocks == 1, Unimplemented, "a kernel on {blocks} blocks at once is not emulated");
    Ok(())
}

/// `arguments` holds `size` bytes.
fn launch(
    process: &'static Process,
    function: Handle,
    blocks: u32,
    stream: Handle,
    config: In<Attributes>,
    (arguments, size): (Box<[u128]>, usize),
) -> ApiResult {
    let Stream { device, queue } = Stream::find(process, stream)?;
    ensure!(blocks > 0, Parameter, "numBlocks is 0");
    let KernelFunction { name, library, aicpu_symbol } = &*process.find(function)?;
    let (name, limit) = (name.clone(), time_limit(config)?);
    LAST_LAUNCH.set((queue.ticket() as u32, queue.id));
    if let Some(symbol) = aicpu_symbol {
        require_one_block(blocks)?;
        let entry = loader::entry(library, device.id, symbol)?;
        AicpuKernel { device, name, entry }.launch(&queue, arguments, limit);
        return Ok(());
    }
    let is_offset = config.find(BLOCK_OFFSET)?.is_some_and(|value| value[0] != 0);
    ensure!(!is_offset, Unimplemented, "a blockDimOffset is not emulated");
    let kernel = kernel_object::find(library, &device, &name)?;
    let needed = kernel.argument_bytes as usize;
    ensure!(size >= needed, Parameter, "{name} takes {needed} bytes of arguments, not {size}");
    AivKernel { device, name, entry: kernel.call }.launch(&queue, blocks, arguments, limit)
}

/// The same bytes, aligned for any type.
fn aligned(bytes: &[u8]) -> Box<[u128]> {
    let mut words = vec![0; bytes.len() / 16 + 1].into_boxed_slice();
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}

#[unsafe(no_mangle)]
extern "C" fn aclrtLaunchKernelWithConfig(
    function: Handle,
    blocks: u32,
    stream: Handle,
    config: In<Attributes>,
    arguments: Handle,
    _reserved: Address,
) -> StatusCode {
    acl_call("aclrtLaunchKernelWithConfig", |process| {
        let arguments = process.find::<Mutex<KernelArgs>>(arguments)?;
        let arguments = arguments.lock();
        ensure!(arguments.is_final, Parameter, "call aclrtKernelArgsFinalize first");
        launch(
            process,
            function,
            blocks,
            stream,
            config,
            (aligned(&arguments.bytes), arguments.bytes.len()),
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtLaunchKernelWithHostArgs(
    function: Handle,
    blocks: u32,
    stream: Handle,
    config: In<Attributes>,
    arguments: In<u8>,
    size: usize,
    placeholders: In<[u32; 2]>,
    placeholder_count: usize,
) -> StatusCode {
    acl_call("aclrtLaunchKernelWithHostArgs", |process| {
        require_fit(size)?;
        ensure!(
            placeholder_count <= size / 8,
            Parameter,
            "the placeholders do not fit the arguments"
        );
        let is_for_aicpu = process.find::<KernelFunction>(function)?.aicpu_symbol.is_some();
        ensure!(
            is_for_aicpu || placeholder_count == 0,
            Unimplemented,
            "placeholders among an AIV kernel's arguments are not emulated"
        );
        let mut words = aligned(&arguments.array(size)?);
        let start = words.as_ptr() as Address;
        // Each placeholder is a pointer to data inside the arguments.
        for [pointer, data] in placeholders.array(placeholder_count)? {
            let inside = pointer as usize + 8 <= size && data as usize <= size;
            ensure!(inside, Parameter, "a placeholder lies outside the arguments");
            let place: &mut [u8] =
                &mut bytemuck::cast_slice_mut(&mut words)[pointer as usize..][..8];
            place.copy_from_slice(&(start + Address::from(data)).to_ne_bytes());
        }
        launch(process, function, blocks, stream, config, (words, size))
    })
}

/// A launch by `<<<>>>`, of a kernel that is linked into the program.
#[unsafe(no_mangle)]
extern "C" fn HcclangStartKernel(
    name: CText,
    entry: AivEntry,
    architecture: u32,
    blocks: u32,
    stream: Handle,
    arguments: In<u8>,
    size: usize,
) {
    acl_call("<<<>>>", |process| {
        let Stream { device, queue } = Stream::find(process, stream)?;
        require_fit(size)?;
        let (name, limit) = (Arc::<str>::from(name.get()?), seconds(0));
        let arguments = aligned(&arguments.array(size)?);
        LAST_LAUNCH.set((queue.ticket() as u32, queue.id));
        if architecture != 0 {
            kernel_object::require_architecture(&device, &name, architecture)?;
            return AivKernel { device, name, entry }.launch(&queue, blocks, arguments, limit);
        }
        require_one_block(blocks)?;
        // SAFETY: the header passes an AICPU kernel's entry with this architecture.
        let entry = unsafe { std::mem::transmute::<AivEntry, loader::KernelFn>(entry) };
        AicpuKernel { device, name, entry }.launch(&queue, arguments, limit);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn aclrtGetOpTimeOutInterval(interval: Out<u64>) -> StatusCode {
    acl_call("aclrtGetOpTimeOutInterval", |_| interval.set(TIMEOUT_STEP_US))
}

#[unsafe(no_mangle)]
extern "C" fn rtGetTaskIdAndStreamID(task: Out<u32>, stream: Out<u32>) -> StatusCode {
    acl_call("rtGetTaskIdAndStreamID", |_| {
        task.set(LAST_LAUNCH.get().0)?;
        stream.set(LAST_LAUNCH.get().1)
    })
}
