//! What a rank asks for.

use std::fmt;

use hcclang_ir::{Accumulation, Collective, CollectiveKind, DataType, Operator, Rank};

use crate::algorithm::Algorithm;

/// One collective call, as one rank sees it.
#[derive(Debug, Clone, Copy)]
pub struct CollectiveCall<'a> {
    /// Which collective. `SendRecv` and `Custom` are defined by the algorithm, so they need one.
    pub kind: CollectiveKind,
    /// Ignored by collectives that have none.
    pub root: Rank,
    /// The type of the elements.
    pub dtype: DataType,
    /// Ranks must agree on it even where nothing is reduced.
    pub op: Operator,
    /// With [`Accumulation::Fp32`], a sum or a product of 16-bit floats runs on fp32 copies, and is
    /// then rounded. Bundles and plugins see that fp32 call. Any other call stays as it is.
    pub accumulate: Accumulation,
    /// How long the blocks are.
    pub sizes: CallCounts<'a>,
    /// `None` picks one by the size.
    pub algorithm: Option<&'a Algorithm>,
}

impl CollectiveCall<'_> {
    /// A sum with root 0 and the default algorithm, on blocks of `count` elements.
    pub fn new(kind: CollectiveKind, dtype: DataType, count: u64) -> Self {
        Self {
            kind,
            root: 0,
            dtype,
            op: Operator::Sum,
            accumulate: Accumulation::Native,
            sizes: CallCounts::Count(count),
            algorithm: None,
        }
    }

    /// The type of the elements that its Plan moves.
    #[inline]
    pub(crate) fn running_type(&self) -> DataType {
        let partial = self.accumulate.partial_type(self.dtype, self.op);
        let own_collective = || self.algorithm.and_then(Algorithm::collective);
        let reduces = || self.kind.reduces() || own_collective().is_some_and(Collective::reduces);
        if partial != self.dtype && reduces() { partial } else { self.dtype }
    }
}

/// The lengths of a call's blocks, in elements.
#[derive(Debug, Clone, Copy)]
pub enum CallCounts<'a> {
    /// Every block has this many, and the buffers hold just their blocks.
    Count(u64),
    /// For the V variants: this rank's own blocks. The ranks tell each other theirs.
    Varied {
        /// One block for AllGatherV, else one for each rank.
        input: BufferCounts<'a>,
        /// One block for ReduceScatterV, else one for each rank.
        output: BufferCounts<'a>,
    },
}

/// The blocks of one buffer, in elements.
#[derive(Debug, Clone, Copy)]
pub struct BufferCounts<'a> {
    /// How long each is.
    pub counts: &'a [u64],
    /// Where each starts. By default they are packed, and a single block always is.
    pub displacements: Option<&'a [u64]>,
}

/// A rank's memory for one call. A side that the rank does not have is ignored.
#[derive(Debug)]
pub enum CallBuffers<'a> {
    /// The input stays as it is.
    OutOfPlace {
        /// This rank's data.
        input: &'a [u8],
        /// Where it gets the result.
        output: &'a mut [u8],
    },
    /// The larger of the two, in which the smaller is this rank's own block, as in NCCL. What is
    /// not output is unspecified afterwards.
    InPlace(&'a mut [u8]),
}

impl CallBuffers<'_> {
    /// The same memory, for one more call.
    pub fn reborrow(&mut self) -> CallBuffers<'_> {
        match self {
            Self::OutOfPlace { input, output } => CallBuffers::OutOfPlace { input, output },
            Self::InPlace(both) => CallBuffers::InPlace(both),
        }
    }
}

/// All that ranks must agree on.
impl fmt::Display for CollectiveCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}(", self.kind)?;
        if let CallCounts::Count(count) = self.sizes {
            write!(f, "count {count}, ")?;
        }
        write!(f, "{}", self.dtype)?;
        if self.op != Operator::Sum {
            write!(f, ", {}", self.op)?;
        }
        if self.running_type() != self.dtype {
            write!(f, ", accumulate {}", self.accumulate)?;
        }
        if self.kind.is_rooted() {
            write!(f, ", root {}", self.root)?;
        }
        self.algorithm
            .map_or(Ok(()), |algorithm| write!(f, ", algorithm {:?}", algorithm.name()))?;
        f.write_str(")")
    }
}
