//! The sizes of one call, and where its blocks lie in the user's buffers.

use std::ops::Range;

use crate::{BufferId, Collective, Rank, Side, limits};

/// The sizes of one call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CallSizes {
    /// Bytes in an element.
    pub element_bytes: u64,
    /// Elements in a block, for each of the collective's [lengths](Collective::lengths).
    pub lengths: Vec<u64>,
    /// For each rank, the element at which each input block starts. By default they are packed.
    pub input_displacements: Option<Vec<Vec<u64>>>,
    /// The same for the output.
    pub output_displacements: Option<Vec<Vec<u64>>>,
}

impl CallSizes {
    /// A call in which every block has `count` elements.
    pub fn uniform(collective: &Collective, count: u64, element_bytes: u64) -> Self {
        let lengths = vec![count; collective.lengths() as usize];
        Self { element_bytes, lengths, input_displacements: None, output_displacements: None }
    }
}

/// A call that the Plan does not serve.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SizeError(String);

pub(crate) fn refuse<T>(message: String) -> Result<T, SizeError> {
    Err(SizeError(message))
}

/// Where the blocks of one call lie in the user's buffers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BlockLayout {
    collective: Collective,
    call: CallSizes,
    starts: Vec<[Vec<u64>; 2]>,
    /// By rank and user buffer: the end of its last block.
    ends: Vec<[u64; 2]>,
}

impl BlockLayout {
    /// Refuses sizes that the collective does not take.
    pub fn new(collective: Collective, call: CallSizes) -> Result<Self, SizeError> {
        check_call(&collective, &call)?;
        let starts = block_starts(&collective, &call)?;
        let mut layout = Self { collective, call, starts, ends: Vec::new() };
        let end = |rank, side| {
            let count = layout.collective.buffer_blocks(rank, side);
            // Without displacements, the last block ends last.
            let blocks = if layout.starts.is_empty() { count.saturating_sub(1) } else { 0 }..count;
            blocks.map(|index| layout.block(rank, side, index).end).max().unwrap_or(0)
        };
        let ends = |rank| [end(rank, Side::Input), end(rank, Side::Output)];
        layout.ends = (0..layout.collective.ranks()).map(ends).collect();
        Ok(layout)
    }

    /// The collective that is called.
    pub fn collective(&self) -> &Collective {
        &self.collective
    }

    /// The sizes.
    pub fn call(&self) -> &CallSizes {
        &self.call
    }

    /// The elements in the longest block.
    pub fn longest(&self) -> u64 {
        self.call.lengths.iter().copied().max().unwrap_or(0)
    }

    /// The bytes that a block of a rank's input or output takes in its [home](Collective::home).
    pub fn block(&self, rank: Rank, side: Side, index: u32) -> Range<u64> {
        block_bytes(&self.collective, &self.call, &self.starts, (rank, side, index))
    }

    /// The bytes of the user buffer named after `side`, to the end of its last block.
    pub fn buffer_bytes(&self, rank: Rank, side: Side) -> u64 {
        self.ends.get(rank as usize).map_or(0, |ends| ends[BufferId::from(side).index()])
    }
}

pub(crate) fn block_bytes(
    collective: &Collective,
    call: &CallSizes,
    starts: &[[Vec<u64>; 2]],
    (rank, side, index): (Rank, Side, u32),
) -> Range<u64> {
    let elements = call.lengths[collective.length_of(rank, side, index) as usize];
    let (buffer, first) = collective.home(rank, side);
    let start = match starts.get(rank as usize) {
        Some(starts) => starts[buffer.index()][(first + index) as usize],
        None => u64::from(first + index) * elements,
    };
    start * call.element_bytes..(start + elements) * call.element_bytes
}

pub(crate) fn check_call(collective: &Collective, call: &CallSizes) -> Result<(), SizeError> {
    if call.lengths.len() != collective.lengths() as usize {
        let (wanted, given) = (collective.lengths(), call.lengths.len());
        return refuse(format!(
            "{collective} takes {}, not {given}",
            crate::counted(wanted, "count")
        ));
    }
    let most = limits::BUFFER_BYTES / call.element_bytes.max(1);
    let displacements = [&call.input_displacements, &call.output_displacements];
    let mut numbers =
        call.lengths.iter().chain(displacements.into_iter().flatten().flatten().flatten());
    if let Some(number) = numbers.find(|&&number| number > most) {
        return refuse(format!(
            "{number} elements are too many; the limit for this data type is {most}"
        ));
    }
    let displaced = displacements.iter().any(|table| table.is_some());
    if displaced && !collective.kind().is_varied() {
        return refuse(format!("{collective} takes no displacements; only the V variants do"));
    }
    for (side, table) in [Side::Input, Side::Output].into_iter().zip(displacements) {
        if table.is_some() && collective.buffer_blocks(0, side) == 0 {
            return refuse(format!(
                "{collective} takes no {side} displacements: its {side} is a block of the other buffer"
            ));
        }
    }
    if call.element_bytes == 0 {
        return refuse("an element has at least one byte".to_owned());
    }
    Ok(())
}

pub(crate) fn block_starts(
    collective: &Collective,
    call: &CallSizes,
) -> Result<Vec<[Vec<u64>; 2]>, SizeError> {
    if !collective.kind().is_varied() {
        return Ok(Vec::new());
    }
    let row = |rank, side| buffer_starts(collective, call, rank, side);
    (0..collective.ranks())
        .map(|rank| Ok([row(rank, Side::Input)?, row(rank, Side::Output)?]))
        .collect()
}

fn buffer_starts(
    collective: &Collective,
    call: &CallSizes,
    rank: Rank,
    side: Side,
) -> Result<Vec<u64>, SizeError> {
    let blocks = collective.buffer_blocks(rank, side);
    let length = |index: u32| call.lengths[collective.length_of(rank, side, index) as usize];
    let given =
        if side == Side::Input { &call.input_displacements } else { &call.output_displacements };
    let Some(table) = given.as_ref().filter(|_| blocks > 0) else {
        let packed = |next: &mut u64, index| Some(std::mem::replace(next, *next + length(index)));
        return Ok((0..blocks).scan(0, packed).collect());
    };
    let ranks = collective.ranks() as usize;
    let Some(starts) =
        table.get(rank as usize).filter(|row| table.len() == ranks && row.len() == blocks as usize)
    else {
        return refuse(format!(
            "the {side} displacements must be {ranks} rows, one for each rank, of {blocks} numbers"
        ));
    };
    if side == Side::Output || collective.in_place() {
        let mut filled = Vec::from_iter((0..blocks).filter(|&index| length(index) > 0));
        filled.sort_by_key(|&index| starts[index as usize]);
        let overlap =
            |pair: &&[u32]| starts[pair[0] as usize] + length(pair[0]) > starts[pair[1] as usize];
        if let Some(&[first, second]) = filled.windows(2).find(overlap) {
            return refuse(format!(
                "the displacements make blocks {first} and {second} of rank {rank}'s {side} overlap"
            ));
        }
    }
    Ok(starts.clone())
}
