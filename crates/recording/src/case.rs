//! One call for the caller of `emulate` to make, with its test data.

use std::ops::Range;

use hcclang_ir::{
    Accumulation, BlockLayout, CallSizes, Collective, CollectiveKind, DataType, Interrupt,
    Operator, Rank, Side,
};
use hcclang_simulate::{Values, worked_example};

use crate::error::JudgeError;

/// The periods of the test data. They are prime, so that a misplaced piece almost never has the
/// right values.
const PERIODS: [u64; 4] = [13, 251, 4093, 65_521];

/// The budget for the samples of all ranks, in bytes.
const SAMPLES: u64 = 32 << 20;

/// The bytes that our own caller leaves at both ends of each buffer.
pub(crate) const MARGIN: u64 = 4096;

/// A collective with its sizes, type and operator.
#[derive(Debug, Clone)]
pub struct Case {
    /// The collective and its sizes.
    pub layout: BlockLayout,
    /// The type of the elements.
    pub dtype: DataType,
    /// How they are reduced.
    pub op: Operator,
}

impl Case {
    /// Refuses sizes and types that the collective does not take.
    pub fn new(
        collective: Collective,
        call: CallSizes,
        dtype: DataType,
        op: Operator,
    ) -> Result<Self, JudgeError> {
        collective.check_type(dtype).map_err(JudgeError::of)?;
        Ok(Self { layout: BlockLayout::new(collective, call).map_err(JudgeError::of)?, dtype, op })
    }

    /// The bytes that each block of a rank's input or output takes in its home.
    pub fn blocks(&self, rank: Rank, side: Side) -> impl Iterator<Item = Range<u64>> {
        let blocks = 0..self.layout.collective().blocks(rank, side);
        blocks.map(move |index| self.layout.block(rank, side, index))
    }

    /// Whether displacements lay one input block over another, so that they cannot each be filled.
    pub fn inputs_overlap(&self) -> bool {
        (0..self.layout.collective().ranks()).any(|rank| {
            let mut blocks =
                Vec::from_iter(self.blocks(rank, Side::Input).filter(|block| !block.is_empty()));
            blocks.sort_unstable_by_key(|block| block.start);
            blocks.windows(2).any(|pair| pair[0].end > pair[1].start)
        })
    }

    /// A period, and that many elements of every input and output block. A block of any length is
    /// its sample over and over, so the reference costs the same at any size.
    pub fn samples(
        &self,
        accumulation: Accumulation,
        interrupt: &Interrupt,
    ) -> Result<(u64, Values), JudgeError> {
        let collective = self.layout.collective();
        let sides =
            |rank| Side::ALL.iter().map(move |&side| u64::from(collective.blocks(rank, side)));
        let row = (0..collective.ranks()).flat_map(sides).sum::<u64>() * self.dtype.bytes() as u64;
        let ends_search =
            |pair: &&[u64]| pair[0] > self.layout.longest() || pair[1] * row > SAMPLES;
        let period = PERIODS.windows(2).find(ends_search).map_or(PERIODS[3], |pair| pair[0]);
        let apart = match collective.kind() {
            CollectiveKind::SendRecv | CollectiveKind::Custom => collective.clone(),
            kind => {
                Collective::new(kind, collective.ranks(), collective.root().unwrap_or(0), false)
                    .map_err(JudgeError::of)?
            }
        };
        let values = worked_example(&apart, period, self.dtype, self.op, accumulation, interrupt);
        Ok((period, values.map_err(JudgeError::of)?))
    }
}
