//! The ways in which a verb fails.

use std::fmt::Display;

use hcclang_files::FileError;
use hcclang_ir::{CollectiveError, Interrupted, ProgramError, Rank, SymmetryError, UnknownName};
use hcclang_topology::TopologyError;

use crate::report::Report;

/// Why a verb has no result.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option makes no sense, or a file cannot be read or written.
    #[error("{0}")]
    Usage(String),
    /// The source is for other ranks, another root or another placement than the options say.
    #[error("{0}")]
    Mismatch(String),
    /// The algorithm is at fault. The report has the evidence.
    #[error("{0}")]
    Check(Box<Report>),
    /// The processes of a measurement failed to communicate.
    #[error("{message}")]
    Communication {
        /// What happened.
        message: String,
        /// The ranks that were lost or silent.
        ranks: Vec<Rank>,
    },
    /// The work would not fit in memory, so it was not begun. The message has the estimate.
    #[error("{0}")]
    OutOfMemory(String),
    /// The caller asked the work to stop.
    #[error("interrupted")]
    Interrupted,
    /// A function that the caller supplied has failed.
    #[error(transparent)]
    Callback(Box<dyn std::error::Error + Send + Sync>),
}

/// What every verb returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// For `map_err`: an error that the caller can correct.
pub(crate) fn usage(cause: impl Display) -> Error {
    Error::Usage(cause.to_string())
}

/// Returns a usage error with a formatted message.
macro_rules! refuse {
    ($($message:tt)+) => {
        return Err($crate::error::Error::Usage(format!($($message)+)))
    };
}
pub(crate) use refuse;

macro_rules! usage_from {
    ($($error:ty),+) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                usage(error)
            }
        }
    )+};
}
usage_from!(CollectiveError, FileError, ProgramError, SymmetryError, TopologyError, UnknownName);

#[cfg(target_os = "linux")]
impl From<hcclang_runner::RunnerError> for Error {
    fn from(error: hcclang_runner::RunnerError) -> Self {
        match error {
            hcclang_runner::RunnerError::Interrupted(_) => Self::Interrupted,
            hcclang_runner::RunnerError::Communication { message, ranks } => {
                Self::Communication { message, ranks }
            }
            other => usage(other),
        }
    }
}

impl From<Interrupted> for Error {
    fn from(_: Interrupted) -> Self {
        Self::Interrupted
    }
}

impl From<Report> for Error {
    fn from(report: Report) -> Self {
        Self::Check(Box::new(report))
    }
}
