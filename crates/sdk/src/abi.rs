//! The headers' structs and enums, as Rust sees them. A C enum is a plain number until it is checked.

use std::any::Any;

use hcclang_ir::{DataType, Operator};
use hcclang_topology::Protocol;

use crate::error::{ApiResult, ErrorCode, refuse};
use crate::pointers::In;

/// Names one of the library's objects, whether the header makes it a pointer or a `uint64_t`.
pub type Handle = u64;
/// A pointer to data, which is checked against the allocations before it is used.
pub type Address = u64;

const _: () = assert!(size_of::<usize>() == 8, "handles are passed as pointers");

/// `CommEngine`. Two of its values mean the AICPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize)]
pub enum CommEngine {
    Cpu,
    CpuTs,
    Aicpu,
    Aiv,
    Ccu,
}

pub fn engine(number: i32) -> ApiResult<CommEngine> {
    Ok(match number {
        0 => CommEngine::Cpu,
        1 => CommEngine::CpuTs,
        2 | 3 => CommEngine::Aicpu,
        4 => CommEngine::Aiv,
        5 => CommEngine::Ccu,
        _ => return refuse!(ErrorCode::Parameter, "{number} is no CommEngine"),
    })
}

/// `CommProtocol`, by number.
pub const PROTOCOLS: [Protocol; 10] = {
    use Protocol::*;
    [Hccs, Roce, Pcie, Sio, UbCtp, UbTp, UbMem, Uboe, HccsOnly, UbRtp]
};

/// The name and the size of an `HcclDataType`, and the type if it can be reduced.
pub fn element(number: u32) -> ApiResult<(&'static str, u64, Option<DataType>)> {
    const INT128: u32 = 12;
    match DataType::from_number(number) {
        Some(it) => Ok((it.name(), it.bytes() as u64, (!it.is_float8()).then_some(it))),
        None if number == INT128 => Ok(("int128", 16, None)),
        None => refuse!(ErrorCode::Parameter, "{number} is no data type"),
    }
}

/// An `HcclDataType` and an `HcclReduceOp`.
pub fn reduction(dtype: u32, op: u32) -> ApiResult<(DataType, Operator)> {
    match (element(dtype)?, Operator::ALL.get(op as usize)) {
        ((.., Some(dtype)), Some(&op)) => Ok((dtype, op)),
        (_, None) => refuse!(ErrorCode::Parameter, "{op} is no reduction operator"),
        ((name, _, None), _) => refuse!(ErrorCode::Unsupported, "{name} cannot be reduced"),
    }
}

/// `CommAbiHeader`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct AbiHeader {
    pub version: u32,
    pub magic: u32,
    pub size: u32,
    pub reserved: u32,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct ThreadConfig {
    pub header: AbiHeader,
    pub notifies: u16,
    reserved: [u8; 14],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct EndpointDesc {
    pub protocol: u32,
    pub address_type: u32,
    pub address: [u32; 9],
    pub location_type: u32,
    pub location: [u32; 15],
    pub raws: [u8; 52],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct CommLink {
    pub header: AbiHeader,
    pub src: EndpointDesc,
    pub dst: EndpointDesc,
    pub protocol: u32,
    pub hop: u8,
    pub raws: [u8; 123],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct HcclChannelDesc {
    pub header: AbiHeader,
    pub peer: u32,
    pub protocol: u32,
    pub local: EndpointDesc,
    pub remote: EndpointDesc,
    pub notifies: u32,
    pub memories: In<Handle>,
    pub memory_count: u32,
    raws: [u8; 128],
}

impl HcclChannelDesc {
    /// `ubMemAttr.pathMode`, if it asks for one path or for several.
    pub fn path_mode(&self) -> Option<u8> {
        let is_ub_mem = PROTOCOLS.get(self.protocol as usize) == Some(&Protocol::UbMem);
        Some(self.raws[0]).filter(|mode| is_ub_mem && matches!(mode, 1 | 2))
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct CommMem {
    pub kind: u32,
    pub address: Address,
    pub size: u64,
}

/// The start of `HcclCommConfig`, which all of its versions share.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CommConfig {
    pub size: u64,
    pub magic: u32,
    version: u32,
    reserved: u64,
    pub buffer_mib: u32,
    pub deterministic: u32,
    pub name: [u8; 128],
}

/// The longer prefix of `HcclCommConfig` that later versions have.
#[repr(C)]
#[derive(Clone, Copy)]
struct LaterCommConfig {
    start: CommConfig,
    udi: [u8; 128],
    expansion_mode: u32,
}

impl In<CommConfig> {
    /// `hcclOpExpansionMode`, or 0 in a version without it.
    pub fn expansion_mode(self) -> ApiResult<u32> {
        if self.get()?.size < size_of::<LaterCommConfig>() as u64 {
            return Ok(0);
        }
        // SAFETY: the config says that it is that large.
        Ok(unsafe { self.cast::<LaterCommConfig>() }.get()?.expansion_mode)
    }
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct SendRecvItem {
    pub kind: u32,
    pub buffer: Address,
    pub count: u64,
    pub dtype: u32,
    pub peer: u32,
}

/// `HcommBatchTransferDesc`. What `tail` holds depends on `kind`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct BatchTransfer {
    pub kind: u32,
    reserved: u32,
    pub amount: u64,
    pub dst: Address,
    pub src: Address,
    pub tail: [u32; 8],
}

/// `aclrtBinaryLoadOption` and `aclrtLaunchKernelAttr`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Attribute {
    pub id: u32,
    pub value: [u32; 4],
}

/// `aclrtBinaryLoadOptions` and `aclrtLaunchKernelCfg`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Attributes {
    items: In<Attribute>,
    count: usize,
}

impl In<Attributes> {
    /// An attribute's value, if the attribute is given.
    pub fn find(self, id: u32) -> ApiResult<Option<[u32; 4]>> {
        if self.is_null() {
            return Ok(None);
        }
        let Attributes { items, count } = self.get()?;
        if count > 64 {
            return refuse!(ErrorCode::Parameter, "{count} attributes are more than there can be");
        }
        Ok(items.array(count)?.iter().find(|item| item.id == id).map(|item| item.value))
    }
}

const _: () = {
    assert!(size_of::<ThreadConfig>() == 32 && size_of::<EndpointDesc>() == 160);
    assert!(size_of::<CommLink>() == 464 && size_of::<HcclChannelDesc>() == 496);
    assert!(size_of::<SendRecvItem>() == 32 && size_of::<BatchTransfer>() == 64);
};

/// Something that a handle can name.
pub trait HandleObject: Any + Send + Sync {
    /// Its name in messages, with the article.
    const KIND: &str;
}
