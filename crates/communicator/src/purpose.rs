//! What a call of the executor is for.

use hcclang_ir::{CollectiveKind, DataType, Rank};

/// Goes into a call's signature, so that calls for different purposes never match.
#[derive(Debug, Clone, Copy)]
pub enum CallPurpose {
    Data,
    /// Data that is converted from this type, and back.
    Widened(DataType),
    Counts(CollectiveKind),
    Staging,
    Window,
    Barrier,
    /// With the own rank, so that it matches nothing.
    Refusal(Rank),
    /// With a hash of what the ranks are about to decide on_all_ranks.
    Selection(u64),
}

impl CallPurpose {
    #[inline]
    pub fn signature(self) -> u64 {
        match self {
            Self::Data => 0,
            Self::Counts(kind) => 1 | (kind as u64) << 8,
            Self::Staging => 2,
            Self::Window => 3,
            Self::Barrier => 4,
            Self::Refusal(rank) => 5 | u64::from(rank) << 8,
            Self::Selection(hash) => 6 | hash << 8,
            Self::Widened(dtype) => 7 | (dtype as u64) << 8,
        }
    }
}
