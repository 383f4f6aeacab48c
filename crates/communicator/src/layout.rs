//! Where the blocks of a call lie in a rank's buffers, whatever the algorithm.

use std::ops::Range;

use hcclang_ir::{CallSizes, Collective, Rank, Side};
use hcclang_runtime::Error;

use crate::error::usage;

#[derive(Debug)]
pub struct RankLayout {
    /// The bytes of the buffers that are named after the input and the output.
    pub bytes: [usize; 2],
    /// For the input and the output: each block, in the buffer that holds it.
    pub blocks: [Vec<Range<usize>>; 2],
    /// If input and output share one buffer: which of the two that is.
    pub shared: Option<usize>,
    /// The largest buffer of any rank.
    pub largest: usize,
}

impl RankLayout {
    pub fn new(collective: &Collective, call: &CallSizes, rank: Rank) -> Result<Self, Error> {
        let whole =
            hcclang_ir::BlockLayout::new(collective.clone(), call.clone()).map_err(usage)?;
        let sides = [Side::Input, Side::Output];
        let bytes = |rank| sides.map(|side| whole.buffer_bytes(rank, side) as usize);
        let blocks = sides.map(|side| {
            let blocks =
                (0..collective.blocks(rank, side)).map(|index| whole.block(rank, side, index));
            Vec::from_iter(blocks.map(|bytes| bytes.start as usize..bytes.end as usize))
        });
        let [input, output] = sides.map(|side| collective.home(rank, side).0.index());
        Ok(Self {
            bytes: bytes(rank),
            blocks,
            shared: (input == output).then_some(input),
            largest: (0..collective.ranks()).flat_map(bytes).max().unwrap_or(0),
        })
    }

    /// The offset of this layout's output from that of `other`, if it is otherwise laid out alike.
    pub fn output_shift(&self, other: &Self) -> Option<usize> {
        let pairs = self.blocks[1].iter().zip(&other.blocks[1]);
        let mut shifts = pairs.map(|(here, there)| here.start.checked_sub(there.start));
        let first = shifts.next().unwrap_or(Some(0));
        first.filter(|_| shifts.all(|shift| shift == first))
    }

    /// Copies the blocks of one side from a buffer laid out as `self` to one laid out as `other`.
    pub fn copy(&self, side: Side, from: &[u8], other: &Self, to: &mut [u8]) {
        self.convert(side, from, other, to, hcclang_kernels::copy);
    }

    /// The same, with `write` in place of the copy of each block.
    pub fn convert(
        &self,
        side: Side,
        from: &[u8],
        other: &Self,
        to: &mut [u8],
        write: impl Fn(&mut [u8], &[u8]),
    ) {
        let side = usize::from(side == Side::Output);
        for (read, written) in self.blocks[side].iter().zip(&other.blocks[side]) {
            write(&mut to[written.clone()], &from[read.clone()]);
        }
    }
}
