//! The settings, limits and errors that all parts of a run share.

use hcclang_ir::{Binding, Collective, DataType, Interrupt, Interrupted, Operator};

use super::codec::ElementCodec;
use super::layout::ArrayLayout;

/// The most memory that one run may take: every rank's buffers, and the copies in [`Values`](super::Values).
pub const MAX_BYTES: u64 = 8 << 30;

/// How many elements are processed at a time. A tile fits in the cache, and the interrupt is polled
/// between tiles.
pub(super) const TILE: usize = 2048;

/// Why a run could not be done.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum RunError {
    /// The call or the inputs do not suit the Plan, or are too large.
    #[error("{0}")]
    Refused(String),
    /// The caller interrupted the run.
    #[error("interrupted")]
    Interrupted,
}

impl From<Interrupted> for RunError {
    fn from(_: Interrupted) -> Self {
        Self::Interrupted
    }
}

/// The settings that all parts of one run share.
#[derive(Clone, Copy)]
pub(super) struct RunContext<'a> {
    pub collective: &'a Collective,
    pub layout: ArrayLayout<'a>,
    pub codec: ElementCodec,
    pub op: Operator,
    pub interrupt: &'a Interrupt,
}

impl<'a> RunContext<'a> {
    pub fn new(
        binding: &'a Binding<'a>,
        dtype: DataType,
        op: Operator,
        interrupt: &'a Interrupt,
    ) -> Self {
        let (collective, layout) = (&binding.plan().collective, ArrayLayout::new(binding));
        Self { collective, layout, codec: ElementCodec::new(dtype), op, interrupt }
    }
}
