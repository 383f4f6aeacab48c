//! The engines that run Plans, with a module for each one that has hardware rules of its own.

pub mod aicpu;
pub mod aiv;
pub mod ccu;
mod expansion;

pub use expansion::ExpansionMode;

use std::fmt;

/// Which hardware rules a Plan must keep, beyond the limits that its [`Target`](crate::Target) lists.
///
/// Decide by a `match` with no wildcard, so that a new engine is a compile error at each decision.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Engine {
    /// No hardware in particular, and so no further rules.
    Generic,
    /// HCCL's AICPU engine. Ranks communicate through channels, by the rules of [`aicpu`].
    Aicpu,
    /// The Ascend 950's CCUs. A queue is the work of one die, within the limits of [`ccu`].
    Ccu,
    /// The vector cores. A queue is one block of a kernel, as [`aiv`] says.
    Aiv,
    /// Processes on the host.
    Cpu,
}

impl Engine {
    /// Its name, in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Generic => "generic",
            Self::Aicpu => "aicpu",
            Self::Ccu => "ccu",
            Self::Aiv => "aiv",
            Self::Cpu => "cpu",
        }
    }
}

impl fmt::Display for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
