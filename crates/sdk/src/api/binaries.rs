//! ACL: loading binaries, and finding kernels in them. A binary is a descriptor of AICPU kernels, or
//! an object of AIV kernels.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Deserialize;

use crate::abi::{Attributes, Handle, HandleObject};
use crate::call::acl_call;
use crate::error::{ApiError, ApiResult, ErrorCode, StatusCode, ensure, refuse};
use crate::event_log::CallStack;
use crate::pointers::{CText, In, Out};
use crate::process::Process;
use crate::{kernel_object, loader};

const MAX_DESCRIPTOR_BYTES: u64 = 16 << 20;
const MAX_OBJECT_BYTES: usize = 1 << 30;
const CPU_KERNEL_MODE: u32 = 3;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct KernelDescriptor {
    op_info: OpInfo,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct OpInfo {
    kernel_so: String,
    function_name: String,
}

/// It is valid on every device, since programs keep it in a global or a thread-local.
struct Binary {
    path: PathBuf,
    /// `None` for an object.
    descriptor: Option<Descriptor>,
    functions: Mutex<BTreeMap<String, Handle>>,
}

impl HandleObject for Binary {
    const KIND: &str = "a binary";
}

struct Descriptor {
    /// The library that loaded it.
    caller: Option<PathBuf>,
    kernels: BTreeMap<String, serde_json::Value>,
}

/// What an `aclrtBinary` names: an object that is not loaded yet.
struct ObjectBytes(Vec<u8>);

impl HandleObject for ObjectBytes {
    const KIND: &str = "a binary from aclrtCreateBinary";
}

pub struct KernelFunction {
    pub name: Arc<str>,
    pub library: PathBuf,
    /// The symbol of an AICPU kernel. An AIV kernel goes by its name.
    pub aicpu_symbol: Option<String>,
}

impl HandleObject for KernelFunction {
    const KIND: &str = "a function";
}

fn read_descriptor(
    path: &Path,
) -> Result<BTreeMap<String, serde_json::Value>, Box<dyn std::error::Error>> {
    let about = path.metadata()?;
    if !about.is_file() || about.len() > MAX_DESCRIPTOR_BYTES {
        return Err("not a regular file of at most 16 MiB".into());
    }
    let text =
        std::fs::read_to_string(path).map_err(|error| format!("{error}; a descriptor is JSON"))?;
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
}

fn register(process: &Process, path: PathBuf, descriptor: Option<Descriptor>) -> Handle {
    process.register(Arc::new(Binary { path, descriptor, functions: Mutex::default() }))
}

/// Loads an object on the current device, so that a wrong file is refused at once.
fn load_object(process: &'static Process, path: PathBuf) -> ApiResult<Handle> {
    kernel_object::kernels(&path, &*process.current()?)?;
    Ok(register(process, path, None))
}

fn object_bytes(data: In<u8>, length: usize) -> ApiResult<Vec<u8>> {
    ensure!(
        (1..=MAX_OBJECT_BYTES).contains(&length),
        Parameter,
        "the length is {length}, and must be from 1 byte to 1 GiB"
    );
    data.array(length)
}

#[unsafe(no_mangle)]
extern "C" fn aclrtBinaryLoadFromFile(
    path: CText,
    options: In<Attributes>,
    binary: Out<Handle>,
) -> StatusCode {
    acl_call("aclrtBinaryLoadFromFile", |process| {
        let path = path.path()?;
        binary.require()?;
        process.current()?;
        let blame = |cause| ApiError::new(ErrorCode::File, format!("{}: {cause}", path.display()));
        if options.find(CPU_KERNEL_MODE)?.is_none() {
            let real = path.canonicalize().map_err(|error| blame(error.into()))?;
            return binary.set(load_object(process, real)?);
        }
        let kernels = read_descriptor(&path).map_err(blame)?;
        let caller = CallStack::here().caller().map(|frame| frame.module.into());
        binary.set(register(process, path, Some(Descriptor { caller, kernels })))
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtBinaryLoadFromData(
    data: In<u8>,
    length: usize,
    options: In<Attributes>,
    binary: Out<Handle>,
) -> StatusCode {
    acl_call("aclrtBinaryLoadFromData", |process| {
        binary.require()?;
        let is_object = options.find(CPU_KERNEL_MODE)?.is_none();
        ensure!(is_object, Unimplemented, "AICPU kernels are loaded only from a descriptor's file");
        binary.set(load_object(process, loader::adopt(&object_bytes(data, length)?)?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtCreateBinary(data: In<u8>, length: usize) -> Handle {
    let mut handle = 0;
    acl_call("aclrtCreateBinary", |process| {
        handle = process.register(Arc::new(ObjectBytes(object_bytes(data, length)?)));
        Ok(())
    });
    handle
}

#[unsafe(no_mangle)]
extern "C" fn aclrtDestroyBinary(object: Handle) -> StatusCode {
    acl_call("aclrtDestroyBinary", |process| process.take::<ObjectBytes>(object).map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn aclrtBinaryLoad(object: Handle, binary: Out<Handle>) -> StatusCode {
    acl_call("aclrtBinaryLoad", |process| {
        binary.require()?;
        binary.set(load_object(process, loader::adopt(&process.find::<ObjectBytes>(object)?.0)?)?)
    })
}

#[unsafe(no_mangle)]
extern "C" fn aclrtBinaryUnLoad(binary: Handle) -> StatusCode {
    acl_call("aclrtBinaryUnLoad", |process| {
        let binary = process.take::<Binary>(binary)?;
        binary.functions.lock().values().for_each(|&function| process.forget(function));
        Ok(())
    })
}

impl Binary {
    fn function(&self, process: &'static Process, name: &str) -> ApiResult<KernelFunction> {
        let Some(Descriptor { caller, kernels }) = &self.descriptor else {
            kernel_object::find(&self.path, &*process.current()?, name)?;
            let library = self.path.clone();
            return Ok(KernelFunction { name: name.into(), library, aicpu_symbol: None });
        };
        let path = self.path.display();
        let Some(described) = kernels.get(name) else {
            let known = Vec::from_iter(kernels.keys());
            return refuse!(ErrorCode::NotFound, "{path} has no kernel {name:?}, only {known:?}");
        };
        let OpInfo { kernel_so, function_name } = KernelDescriptor::deserialize(described)
            .map_err(|cause| {
                ApiError::new(ErrorCode::File, format!("{path}: kernel {name:?}: {cause}"))
            })?
            .op_info;
        let library = loader::find(&kernel_so, &self.path, caller.as_deref())?;
        Ok(KernelFunction { name: name.into(), library, aicpu_symbol: Some(function_name) })
    }
}

#[unsafe(no_mangle)]
extern "C" fn aclrtBinaryGetFunction(
    binary: Handle,
    name: CText,
    function: Out<Handle>,
) -> StatusCode {
    acl_call("aclrtBinaryGetFunction", |process| {
        let (binary, name) = (process.find::<Binary>(binary)?, name.get()?);
        let mut functions = binary.functions.lock();
        if !functions.contains_key(&name) {
            functions
                .insert(name.clone(), process.register(Arc::new(binary.function(process, &name)?)));
        }
        function.set(functions[&name])
    })
}
