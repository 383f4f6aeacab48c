//! A traced kernel: instructions over the registers of one die.
//!
//! Variables, addresses, events, buffers and loop engines go by their numbers on the die, so they
//! belong to the device and not to a kernel. Those of one round of registration are disjoint, but
//! for reserved ones. Kernels of different rounds share them, as on the hardware.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use hcclang_ir::{DataType, Operator, counted};

use crate::abi::Handle;
use crate::call::{self, Code, Outcome, ensure, refuse};
use crate::comm::Channel;
use crate::journal::Stack;
use crate::process::{Object, Process};

/// An index into [`Kernel::channels`].
pub type ChannelIndex = u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Register {
    Variable(u32),
    Address(u32),
    /// A variable at this end of a channel, which the peer writes. So may this kernel.
    Slot(ChannelIndex, u32),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Value {
    Constant(u64),
    Register(Register),
    /// One of the launch's. The index is below its count.
    Argument(u32),
}

/// Some of an event's 16 bits, perhaps none.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bits {
    pub event: u32,
    pub mask: u16,
}

/// One end of a transfer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Local { address: Register, token: Register },
    Remote { channel: ChannelIndex, address: Register, token: Register },
    Buffer(u32),
}

/// One loop of a group.
#[derive(Debug, Clone, Copy)]
pub struct Loop {
    /// Its iterations, its address step, and its engine, which instructions before the group added.
    pub word: Register,
    /// An index into [`Kernel::bodies`].
    pub body: usize,
}

#[derive(Debug, Clone)]
pub enum Op {
    /// `to` becomes the wrapping sum.
    Set {
        to: Register,
        sum: [Value; 2],
    },
    /// Between `count` words of this device's memory and as many consecutive registers. They need
    /// no token, and are done before the next instruction.
    Load {
        first: Register,
        count: u32,
        address: Value,
    },
    Store {
        first: Register,
        count: u32,
        address: Value,
    },
    /// Only a record by tag can be for the other die.
    Record {
        die: u32,
        bits: Bits,
    },
    Wait(Bits),
    /// Writes a value to one of the peer's slots, if one is given, and then sets the peer's bits.
    Notify {
        channel: ChannelIndex,
        notify: u32,
        mask: u16,
        slot: Option<(u32, Register)>,
    },
    NotifyWait {
        channel: ChannelIndex,
        notify: u32,
        mask: u16,
    },
    /// At most one end is remote, and at most one a buffer. A reduction has no buffer.
    Transfer {
        to: Place,
        from: Place,
        bytes: Register,
        reduce: Option<(DataType, Operator)>,
        done: Bits,
    },
    /// Folds 2 to 8 buffers, in order, into the first. `output` differs only for a sum of int8,
    /// whose wider result spills into the next buffers. `bytes` is of one input.
    Fold {
        buffers: Vec<u32>,
        input: DataType,
        output: DataType,
        op: Operator,
        bytes: Register,
        done: Bits,
    },
    /// To an index of [`Kernel::code`], or to its end. Indices never leave that list.
    Jump(usize),
    /// Jumps if `(register == constant) == equal`.
    Branch {
        register: Register,
        constant: u64,
        equal: bool,
        to: usize,
    },
    /// Jumps to a function, which makes no calls itself.
    Call(usize),
    /// Goes on after the last call.
    Return,
    /// Runs loops and their copies side by side, to their end. Loop `i` should have the engine
    /// `engines.start + i` in its word.
    Group {
        parallel: Register,
        offsets: Register,
        loops: Vec<Loop>,
    },
}

#[derive(Clone)]
pub struct Instruction {
    pub op: Op,
    /// The function that traced it, and where that was called.
    pub call: &'static str,
    pub stack: Stack,
}

pub struct Kernel {
    pub name: String,
    pub device: u32,
    pub die: u32,
    /// The die runs one kernel of a mission at a time.
    pub mission: u32,
    /// It runs from the first to past the last.
    pub code: Vec<Instruction>,
    /// Of loops: only `Set`, `Transfer`, `Fold`, `Wait` and `NotifyWait`.
    pub bodies: Vec<Vec<Instruction>>,
    pub channels: Vec<Arc<Channel>>,
    /// Its own, without reserved ones.
    pub variables: Range<u32>,
    /// Its own, which the copies of a loop should not step out of.
    pub events: Range<u32>,
    pub buffers: Range<u32>,
    pub engines: Range<u32>,
    /// The ids that `LoadArg` was given.
    pub(super) arguments: BTreeSet<u32>,
}

/// What a `CcuKernelHandle` names.
pub struct Registered {
    pub(super) name: String,
    /// One more than the highest id that `LoadArg` was given.
    pub arguments: u32,
    /// Set at the end of its round.
    pub(super) translated: OnceLock<Arc<Kernel>>,
}

impl Object for Registered {
    const KIND: &str = "a CCU kernel";
}

impl Kernel {
    /// The kernel of a launch with this many arguments.
    pub fn to_launch(process: &Process, handle: Handle, count: u32) -> Outcome<Arc<Self>> {
        let Registered { name, translated, .. } = &*process.find(handle)?;
        let Some(kernel) = translated.get() else {
            return refuse!(
                Code::Internal,
                "kernel {name} has not been through HcommCcuKernelRegisterEnd"
            );
        };
        call::concerns(kernel.device);
        let loaded = kernel.arguments.len();
        ensure!(
            loaded == count as usize,
            Internal,
            "argNum is {count}, and kernel {name} loads {}",
            counted(loaded, "argument")
        );
        match (0..count).find(|id| !kernel.arguments.contains(id)) {
            Some(id) => refuse!(Code::Internal, "kernel {name} has no LoadArg of argument {id}"),
            None => Ok(kernel.clone()),
        }
    }
}
