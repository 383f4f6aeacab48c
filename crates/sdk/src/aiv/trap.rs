//! The faults that stop a kernel.

use hcclang_recording::event::{CoreFault, Pipe};

use super::sites::Site;

pub type TrapResult<T = ()> = Result<T, Box<Trap>>;

/// What a pipe of one block does, and where.
pub struct Location {
    pub block: u32,
    pub pipe: Pipe,
    pub site: Site,
    /// Completes "the pipe ...".
    pub what: String,
}

pub struct Trap {
    pub fault: CoreFault,
    /// The most relevant first.
    pub locations: Vec<Location>,
}

impl Trap {
    pub fn new(fault: CoreFault, location: Location) -> Box<Self> {
        Box::new(Self { fault, locations: vec![location] })
    }
}

/// Stops the kernel at the block's current call, unless the condition holds.
macro_rules! require {
    ($block:expr, $condition:expr, $fault:ident, $pipe:expr, $($what:tt)+) => {
        if !$condition {
            let fault = hcclang_recording::event::CoreFault::$fault;
            return Err($block.trap(fault, $pipe, format!($($what)+)));
        }
    };
}

pub(super) use require;
