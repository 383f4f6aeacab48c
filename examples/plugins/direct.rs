//! A plugin in Rust: every rank pulls each block straight from its owner.
//!
//!     rustc --edition 2021 --crate-type cdylib direct.rs

use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};

// What this plugin needs of `hcclang/plugin.h`. Structs only grow at their ends, so the start of one
// will do.
const ABI: u32 = 1;
const ALL_GATHER: u64 = 1 << 1;
const ALL2ALL: u64 = 1 << 3;
const ALL_GATHER_V: u64 = 1 << 8;
const ALL2ALL_V: u64 = 1 << 10;
const INPUT: u32 = 0;
const OUTPUT: u32 = 1;
const PULL: u32 = 4;

type Chunk = u32;

#[repr(C)]
pub struct Context {
    size: u32,
    ranks: u32,
    collective: u64,
}

#[repr(C)]
pub struct Builder {
    size: u32,
    buffer: extern "C" fn(&Builder, u32, u32) -> Chunk,
    scratch: extern "C" fn(&Builder, u32, Chunk) -> Chunk,
    slice: extern "C" fn(&Builder, Chunk, u64, u64, u64) -> Chunk,
    transfer: extern "C" fn(&Builder, Chunk, Chunk, u32),
}

#[repr(C)]
pub struct Algorithm {
    size: u32,
    flags: u32,
    name: *const c_char,
    collectives: u64,
    topologies: *const c_char,
    data: *mut c_void,
    score: extern "C" fn(*mut c_void, &Context) -> i32,
    create: Option<extern "C" fn(*mut c_void) -> *mut c_void>,
    destroy: Option<extern "C" fn(*mut c_void)>,
    describe: extern "C" fn(*mut c_void, &Context, &Builder) -> i32,
}

#[repr(C)]
pub struct Host {
    size: u32,
    abi: u32,
    add: extern "C" fn(&Algorithm),
}

extern "C" fn score(_: *mut c_void, call: &Context) -> i32 {
    if call.ranks <= 16 { 10 } else { -1 }
}

extern "C" fn describe(_: *mut c_void, call: &Context, builder: &Builder) -> i32 {
    let ranks = call.ranks;
    let block = |rank, side, nth: u32| {
        (builder.slice)(builder, (builder.buffer)(builder, rank, side), nth.into(), 1, ranks.into())
    };
    for to in 0..ranks {
        for from in (0..ranks).map(|nth| (to + nth) % ranks) {
            let src = match call.collective {
                ALL2ALL | ALL2ALL_V => block(from, INPUT, to),
                _ => (builder.buffer)(builder, from, INPUT),
            };
            (builder.transfer)(builder, src, block(to, OUTPUT, from), PULL);
        }
    }
    0
}

#[unsafe(no_mangle)]
pub extern "C" fn HcclangPluginAbi() -> u32 {
    ABI
}

#[unsafe(no_mangle)]
pub extern "C" fn HcclangPluginRegister(host: &Host) -> i32 {
    (host.add)(&Algorithm {
        size: size_of::<Algorithm>() as u32,
        flags: 0,
        name: c"Direct".as_ptr(),
        collectives: ALL_GATHER | ALL2ALL | ALL_GATHER_V | ALL2ALL_V,
        topologies: null(),
        data: null_mut(),
        score,
        create: None,
        destroy: None,
        describe,
    });
    0
}
