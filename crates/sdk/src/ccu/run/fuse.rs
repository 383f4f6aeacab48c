//! Records all rounds of a closed loop as a few long transfers.
//!
//! A *tile* is the memory that one round of one copy moves. If the tiles are adjacent and no round
//! depends on another, the loop does to their whole range what its body does to one tile. The
//! buffers can then be eliminated: "load eight, fold them, store" is one fold of eight ranges. A
//! value that several transfers use is kept as a temporary, and the range is then cut into slices
//! that are pipelined as the rounds would be.

use std::ops::Range;

use hcclang_recording::event::{CcuResource, QueuedTask, ReductionKind, SyncObject, TransferTask};
use rustc_hash::FxHashMap;

use super::interpreter::Interpreter;
use super::resolved::{GroupLoop, LoopOffset, ReduceSpec, ResolvedOperand};
use crate::ccu::BUFFER_BYTES;
use crate::ccu::kernel::CcuInstruction;

/// The number of slices of a range that takes several stages.
const SLICES: u64 = 16;

#[derive(Clone, Copy)]
enum FusedOperand {
    Memory(ResolvedOperand),
    /// What the body's nth move puts in a buffer.
    Value(usize),
}

impl FusedOperand {
    fn is(self, other: Self) -> bool {
        match (self, other) {
            (Self::Memory(one), Self::Memory(other)) => one.is(other),
            (Self::Value(one), Self::Value(other)) => one == other,
            _ => false,
        }
    }

    fn is_remote(self) -> bool {
        matches!(self, Self::Memory(end) if end.is_remote())
    }
}

#[derive(Clone)]
struct FusedOp<'a> {
    to: FusedOperand,
    from: Vec<FusedOperand>,
    sum: Option<ReduceSpec>,
    /// A node runs after the nodes of earlier stages.
    stage: usize,
    at: &'a CcuInstruction,
}

impl FusedOp<'_> {
    fn reads(&self, operand: FusedOperand) -> bool {
        self.from.iter().any(|source| source.is(operand))
    }
}

/// The transfers that are equivalent to a loop.
pub struct FusedLoop<'a> {
    nodes: Vec<FusedOp<'a>>,
    /// Offsets from the body's own addresses.
    slices: Vec<Range<u64>>,
}

/// The total length of all tiles, if they are contiguous and do not overlap.
pub fn contiguous_length(group_loop: &GroupLoop, tile: u64) -> Option<u64> {
    let by_copy = (u64::from(group_loop.copies), group_loop.copy_step.address);
    let by_round = (group_loop.rounds, group_loop.round_step);
    let fills = |[(near, near_step), (far, far_step)]: [(u64, u64); 2]| {
        (near == 1 || near_step == tile) && (far == 1 || far_step == near * tile)
    };
    (fills([by_copy, by_round]) || fills([by_round, by_copy]))
        .then(|| tile * by_copy.0 * by_round.0)
}

/// Fuses each loop. Returns `None` if a loop is irregular, or the group would take more than `most`
/// transfers.
pub fn all<'a>(group_loops: &[GroupLoop<'a>], most: u64) -> Option<Vec<FusedLoop<'a>>> {
    let extents = Vec::from_iter(group_loops.iter().enumerate().flat_map(|(nth, group_loop)| {
        let reach = group_loop.last().address;
        let accesses = group_loop.moves().flat_map(|moved| moved.accesses());
        let memory = accesses.filter(|access| !matches!(access.0, ResolvedOperand::Buffer(_)));
        memory.map(move |(end, bytes, writes)| (nth, end, bytes + reach, writes))
    }));
    for &(nth, end, bytes, _) in extents.iter().filter(|extent| extent.3) {
        let mut others = extents.iter().filter(|other| other.0 != nth || !other.1.is(end));
        if others.any(|other| end.overlaps(bytes, other.1, other.2)) {
            return None;
        }
    }
    let fused: Vec<_> = group_loops.iter().map(one).collect::<Option<_>>()?;
    let transfers = fused.iter().map(|one| one.nodes.len() * one.slices.len()).sum::<usize>();
    (transfers as u64 <= most).then_some(fused)
}

fn one<'a>(group_loop: &GroupLoop<'a>) -> Option<FusedLoop<'a>> {
    let tile = group_loop.moves().next()?.bytes;
    if group_loop.moves().any(|moved| moved.bytes != tile || moved.written() != tile) {
        return None;
    }
    let nodes = staged(inlined(values(group_loop, tile)?));
    let slices = match contiguous_length(group_loop, tile) {
        Some(length) => {
            let slices = if nodes.iter().any(|node| node.stage > 0) { SLICES } else { 1 };
            let step = (length / tile).div_ceil(slices) * tile;
            (0..length)
                .step_by(step as usize)
                .map(|start| start..length.min(start + step))
                .collect()
        }
        None => runs(group_loop, tile)?,
    };
    Some(FusedLoop { nodes, slices })
}

/// The tiles, merged where they are adjacent. `None` if any overlap.
fn runs(group_loop: &GroupLoop, tile: u64) -> Option<Vec<Range<u64>>> {
    let starts =
        |copy| (0..group_loop.rounds).map(move |round| group_loop.shift(copy, round).address);
    let mut starts = Vec::from_iter((0..group_loop.copies).flat_map(starts));
    starts.sort_unstable();
    let runs = starts.chunk_by(|a, b| a + tile == *b).map(|run| run[0]..run[run.len() - 1] + tile);
    starts.is_sorted_by(|a, b| a + tile <= *b).then(|| runs.collect())
}

/// The body in SSA form, with a value for each write to a buffer. `None` if a value comes from
/// outside the round, or is not used in it.
fn values<'a>(group_loop: &GroupLoop<'a>, tile: u64) -> Option<Vec<FusedOp<'a>>> {
    let (mut holds, mut nodes) = (FxHashMap::default(), Vec::new());
    for moved in group_loop.moves() {
        let source = |&end: &ResolvedOperand| match end {
            ResolvedOperand::Buffer(buffer) => holds.get(&buffer).copied().map(FusedOperand::Value),
            memory => Some(FusedOperand::Memory(memory)),
        };
        let from = moved.from.iter().map(source).collect::<Option<_>>()?;
        let to = match moved.to {
            ResolvedOperand::Buffer(buffer) => {
                holds.retain(|&other, _| {
                    !ResolvedOperand::Buffer(other).overlaps(tile, moved.to, tile)
                });
                holds.insert(buffer, nodes.len());
                FusedOperand::Value(nodes.len())
            }
            memory => FusedOperand::Memory(memory),
        };
        nodes.push(FusedOp { to, from, sum: moved.sum, stage: 0, at: moved.at });
    }
    let is_used = |node: &FusedOp| {
        matches!(node.to, FusedOperand::Memory(_)) || nodes.iter().any(|other| other.reads(node.to))
    };
    nodes.iter().all(is_used).then_some(nodes)
}

/// Inlines values at their uses, where that changes neither the result nor the traffic.
fn inlined(mut nodes: Vec<FusedOp>) -> Vec<FusedOp> {
    let uses = |nodes: &[FusedOp], value| {
        nodes.iter().flat_map(|node| &node.from).filter(|operand| operand.is(value)).count()
    };
    for user in 0..nodes.len() {
        for position in (0..nodes[user].from.len()).rev() {
            let value @ FusedOperand::Value(maker) = nodes[user].from[position] else { continue };
            let (made, node) = (nodes[maker].clone(), &nodes[user]);
            let crosses = made.from.iter().any(|operand| operand.is_remote());
            let is_cheap = uses(&nodes, value) == 1 || (made.sum.is_none() && !crosses);
            // One transfer can only express a left fold.
            let keeps_order = made.sum.is_none()
                || (position == 0 && node.sum.is_none_or(|sum| Some(sum) == made.sum));
            let is_intact = nodes[maker..user].iter().all(|between| !made.reads(between.to));
            if is_cheap && keeps_order && is_intact && !(crosses && node.to.is_remote()) {
                nodes[user].sum = node.sum.or(made.sum);
                nodes[user].from.splice(position..=position, made.from);
                if uses(&nodes, value) == 0 {
                    nodes[maker].from.clear();
                }
            }
        }
    }
    nodes.retain(|node| !node.from.is_empty());
    nodes
}

fn staged(mut nodes: Vec<FusedOp>) -> Vec<FusedOp> {
    for nth in 0..nodes.len() {
        let node = &nodes[nth];
        let precedes =
            |other: &&FusedOp| node.reads(other.to) || other.reads(node.to) || other.to.is(node.to);
        nodes[nth].stage =
            nodes[..nth].iter().filter(precedes).map(|other| other.stage + 1).max().unwrap_or(0);
    }
    nodes
}

impl Interpreter<'_> {
    pub fn log_fused(
        &mut self,
        group_loops: &[GroupLoop],
        fused: &[FusedLoop],
        group: &CcuInstruction,
    ) {
        if !self.device.event_log.is_on() {
            return;
        }
        self.log_buffers(group_loops);
        let queue = self.state.queue;
        // By loop and value: the offset of its temporary.
        let (mut homes, mut used) = (FxHashMap::default(), 0);
        for wave in 0.. {
            let mut transfers = Vec::new();
            for (nth, FusedLoop { nodes, slices }) in fused.iter().enumerate() {
                for node in nodes.iter().filter(|node| node.stage <= wave) {
                    let Some(slice) = slices.get(wave - node.stage) else { continue };
                    let mut place = |&operand: &FusedOperand| match operand {
                        FusedOperand::Memory(end) => self.place(
                            LoopOffset { address: slice.start, ..LoopOffset::default() }.end(end),
                            node.at,
                        ),
                        FusedOperand::Value(value) => {
                            let home = *homes.entry((nth, value)).or_insert_with(|| {
                                let length = slices[slices.len() - 1].end.next_multiple_of(8);
                                used += length;
                                used - length
                            });
                            self.temporary(home + slice.start, node.at)
                        }
                    };
                    let transfer = TransferTask {
                        atomic: false,
                        dst: place(&node.to),
                        sources: node.from.iter().map(place).collect(),
                        bytes: slice.end - slice.start,
                        reduction: node.sum.map(|sum| ReductionKind::new(sum.output, sum.op)),
                        done: None,
                    };
                    transfers.push((transfer, node.at));
                }
            }
            if transfers.is_empty() {
                return;
            }
            let flags = if transfers.len() > 1 { 0..transfers.len() as u32 } else { 0..0 };
            let flags = flags.map(|index| SyncObject::Loop { queue, index });
            let mut done = flags.clone();
            for (transfer, at) in transfers {
                self.log(
                    queue,
                    &at.stack,
                    QueuedTask::Transfer(TransferTask { done: done.next(), ..transfer }),
                );
            }
            flags.for_each(|flag| self.log(queue, &group.stack, QueuedTask::Wait(flag)));
        }
    }

    /// Records that the loops overwrite their buffers, which another transfer may still be using.
    fn log_buffers(&mut self, group_loops: &[GroupLoop]) {
        let mut written = Vec::new();
        for group_loop in group_loops {
            for moved in group_loop.moves() {
                for copy in 0..group_loop.copies {
                    if let ResolvedOperand::Buffer(first) = group_loop.shift(copy, 0).end(moved.to)
                    {
                        let buffers = first..first + moved.bytes.div_ceil(BUFFER_BYTES) as u32;
                        written.extend(buffers.map(|buffer| (buffer, moved.at)));
                    }
                }
            }
        }
        written.sort_by_key(|one| one.0);
        written.dedup_by_key(|one| one.0);
        for run in written.chunk_by(|a, b| a.0 + 1 == b.0) {
            let (first, at) = run[0];
            let address = self.place(ResolvedOperand::Buffer(first), at).address;
            let resource = CcuResource::Buffers { address, bytes: run.len() as u64 * BUFFER_BYTES };
            self.log(self.state.queue, &at.stack, QueuedTask::Touch { resource, writes: true });
        }
    }
}
