//! Writes the script that tells `tools/caller.cc` what one rank is to call.

use std::ops::Range;

use hcclang_ir::{Accumulation, CollectiveKind, Rank, Side};
use hcclang_recording::Case;
use hcclang_recording::event::LateRead;

use crate::entry_point::{EntryPoint, Parameter};
use crate::error::{Result, refused};

/// Several calls in a row, in fresh processes.
#[derive(Debug, Clone)]
pub struct Calls {
    /// What is called.
    pub case: Case,
    /// The first call's case. If it is given, each call has buffers of its own.
    pub first: Option<Case>,
    /// The number of calls.
    pub repeats: u32,
    /// Whether data is moved, and compared with the reference.
    pub data: bool,
    /// The type in which the reference keeps partial results.
    pub accumulation: Accumulation,
    /// The run is stopped when its logs are larger than this.
    pub max_log_bytes: Option<u64>,
    /// A read of a vector kernel that is to come too late for its value.
    pub late_read: Option<LateRead>,
}

/// `period` is the number of elements in a block's sample.
pub fn call_script(entry: &EntryPoint, calls: &Calls, rank: Rank, period: u64) -> Result<String> {
    let Calls { case, first, repeats, data, .. } = calls;
    let ranks = case.layout.collective().ranks();
    let mut lines = vec![format!("{ranks} {repeats} {}", u8::from(first.is_some()))];
    let others = if first.is_some() { repeats - 1 } else { 1 };
    for case in first.iter().chain(std::iter::repeat_n(case, others as usize)) {
        let [data, in_place] = [*data, case.layout.collective().in_place()].map(u8::from);
        lines.push(format!("{data} {in_place} {} {period}", case.dtype.bytes()));
        let buffers = RankBuffers { case, rank, counts_bytes: entry.takes_bytes };
        lines.extend(Side::ALL.iter().map(|&side| buffers.allocation(side)));
        lines.extend(buffers.spans().map(|spans| list(&spans)));
        lines.push(list(&buffers.function_calls(entry)?));
    }
    Ok(lines.join("\n"))
}

/// The number of items, and then the items.
fn list(items: &[String]) -> String {
    format!("{} {}", items.len(), items.join(" "))
}

fn number(value: impl Into<u64>) -> String {
    format!("n {}", value.into())
}

fn array(numbers: &mut dyn Iterator<Item = u64>) -> String {
    format!("a {}", list(&Vec::from_iter(numbers.map(|number| number.to_string()))))
}

struct RankBuffers<'a> {
    case: &'a Case,
    rank: Rank,
    /// Whether the function's count is in bytes.
    counts_bytes: bool,
}

impl RankBuffers<'_> {
    /// The buffer in which a side lies: 0 for the input buffer, 1 for the output buffer.
    fn home(&self, side: Side) -> usize {
        self.case.layout.collective().home(self.rank, side).0.index()
    }

    fn has_own_buffer(&self, side: Side) -> bool {
        self.home(side) == usize::from(side == Side::Output)
    }

    /// The bytes that the operator may use, those to allocate, and whether it is only a workspace.
    ///
    /// A buffer that only the root needs is as large on the other ranks, since HCCL measures it there
    /// to look for overlaps, and its Reduce works in it.
    fn allocation(&self, side: Side) -> String {
        let (layout, collective) = (&self.case.layout, self.case.layout.collective());
        let own = layout.buffer_bytes(self.rank, side);
        let root = collective.root().filter(|_| collective.blocks(self.rank, side) == 0);
        let whole = root.map_or(own, |root| {
            layout.buffer_bytes(root, collective.home(root, side).0.side().unwrap_or(side))
        });
        let is_workspace = whole > own && collective.kind() == CollectiveKind::Reduce;
        format!("{} {whole} {}", if is_workspace { whole } else { own }, u8::from(is_workspace))
    }

    fn blocks(&self, side: Side) -> Vec<Range<u64>> {
        self.case.blocks(self.rank, side).collect()
    }

    /// The bytes before and between a side's blocks.
    fn gaps(&self, side: Side) -> Vec<Range<u64>> {
        let (mut blocks, mut gaps, mut end) = (self.blocks(side), Vec::new(), 0);
        blocks.sort_by_key(|block| (block.start, block.end));
        for block in blocks {
            gaps.extend((block.start > end).then_some(end..block.start));
            end = end.max(block.end);
        }
        gaps
    }

    /// The input blocks, the output blocks, and the gaps that no call may write.
    fn spans(&self) -> [Vec<String>; 3] {
        let spans = |side, ranges: Vec<Range<u64>>| {
            let span =
                |it: Range<u64>| format!("{} {} {}", self.home(side), it.start, it.end - it.start);
            Vec::from_iter(ranges.into_iter().map(span))
        };
        let mut outputs = self.blocks(Side::Output);
        for index in self.case.layout.collective().unspecified_blocks(self.rank) {
            // It is neither blanked nor compared.
            let block = &mut outputs[index as usize];
            block.end = block.start;
        }
        let own = Side::ALL.iter().filter(|&&side| self.has_own_buffer(side));
        let gaps = own.flat_map(|&side| spans(side, self.gaps(side))).collect();
        [spans(Side::Input, self.blocks(Side::Input)), spans(Side::Output, outputs), gaps]
    }

    /// Each function that the rank calls, with its arguments.
    fn function_calls(&self, entry: &EntryPoint) -> Result<Vec<String>> {
        if entry.symbols.len() == 2 {
            return Ok(self.sends_and_receives(&entry.symbols));
        }
        let is_packed = |&side: &Side| {
            let is_sorted = self.blocks(side).is_sorted_by_key(|block| (block.start, block.end));
            is_sorted && self.gaps(side).is_empty()
        };
        if entry.parameters.contains(&Parameter::CountMatrix) && !Side::ALL.iter().all(is_packed) {
            return Err(refused(format_args!(
                "{entry} takes no displacements: its blocks are packed"
            )));
        }
        let arguments = Vec::from_iter(entry.parameters.iter().map(|&it| self.argument(it)));
        Ok(vec![format!("{} {}", entry.symbols[0], list(&arguments))])
    }

    fn sends_and_receives(&self, symbols: &[String]) -> Vec<String> {
        let sides = [Side::Input, Side::Output];
        let (mut blocks, mut calls) = (sides.map(|side| self.blocks(side).into_iter()), Vec::new());
        for &(sender, receiver) in self.case.layout.collective().pairs() {
            for (nth, (own, peer)) in
                [(sender, receiver), (receiver, sender)].into_iter().enumerate()
            {
                if own == self.rank
                    && let Some(block) = blocks[nth].next()
                {
                    let pointer = format!("p {} {}", self.home(sides[nth]), block.start);
                    let [count, dtype] =
                        [Parameter::Count, Parameter::Type].map(|it| self.argument(it));
                    calls.push(format!(
                        "{} {}",
                        symbols[nth],
                        list(&[pointer, count, dtype, number(peer)])
                    ));
                }
            }
        }
        calls
    }

    fn argument(&self, parameter: Parameter) -> String {
        let Case { layout, dtype, op } = self.case;
        let (element, lengths) = (dtype.bytes() as u64, &layout.call().lengths);
        let counts = |side| self.blocks(side).into_iter().map(|it| (it.end - it.start) / element);
        let starts = |side| self.blocks(side).into_iter().map(|block| block.start);
        match parameter {
            Parameter::Buffer(side) => {
                let offset = starts(side).next().filter(|_| !self.has_own_buffer(side));
                format!("p {} {}", self.home(side), offset.unwrap_or(0))
            }
            Parameter::Count => {
                let unit = if self.counts_bytes { element } else { 1 };
                number(lengths.first().copied().unwrap_or(0) * unit)
            }
            Parameter::Type => number(dtype.number()),
            Parameter::Op => number(*op as u8),
            Parameter::Root => number(layout.collective().root().unwrap_or(0)),
            Parameter::TotalCount(side) => number(counts(side).sum::<u64>()),
            Parameter::Counts(side) => array(&mut counts(side)),
            Parameter::Displacements(side) => array(&mut starts(side).map(|start| start / element)),
            Parameter::CountMatrix => array(&mut lengths.iter().copied()),
        }
    }
}
