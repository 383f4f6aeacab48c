//! Generates inputs whose reductions are exact in every order, and in which every contribution
//! affects the result.
//!
//! Blocks that are reduced together form a *group*. In each element, some members of a group
//! *lead*: as many as the type has room for. The leaders rotate from element to element.
//!
//! | Reduction | A leader holds | The others hold |
//! |---|---|---|
//! | integer sum | anything but 0 | (all lead) |
//! | integer product | anything odd but 1 | (all lead) |
//! | floating sum | a nonzero integer, so small that all of them add up exactly | 0 |
//! | the same, accumulated in fp32 | ± anything from 1/2 to below 1, so that sums are exact only in fp32 | 0 |
//! | floating product | ± a power of two other than 1, so near 1 that no product leaves the normal range | ±1 |
//! | maximum, minimum | a value in the winning quarter of the range | a value in the rest |

use fastrand::Rng;
use hcclang_ir::{Accumulation, Block, Contributions, Interrupted, Operator, Side};
use hcclang_topology::component_labels;
use rustc_hash::FxHashMap;

use super::codec::ElementCodec;
use super::context::{RunContext, RunError, TILE};
use super::memory::allocate;
use super::reference::Precision;

/// Every rank's input, and how closely the results must match.
pub(super) fn inputs(
    run: RunContext<'_>,
    seed: u64,
    accumulation: Accumulation,
) -> Result<(Vec<Vec<u8>>, Precision), RunError> {
    let groups = ReductionGroups::new(run)?;
    let mut rng = Rng::with_seed(seed);
    let salt = rng.u64(..);
    let mut precision = Precision::Exact;
    let mut inputs = Vec::new();
    for rank in 0..run.collective.ranks() {
        run.interrupt.poll()?;
        let mut input = allocate(run.layout.array(rank, Side::Input).len(), run.interrupt)?;
        let mut reduced = Vec::new();
        for (index, block) in (0..).zip(run.layout.blocks(rank, Side::Input)) {
            let member = groups.member(Block { rank, index });
            let mut pattern =
                member.map(|member| InputPattern::new(run, member, salt, accumulation));
            for tile in input[block.clone()].chunks_mut(TILE * run.codec.bytes) {
                run.interrupt.poll()?;
                match &mut pattern {
                    Some(pattern) => run.codec.fill(tile, |_| pattern.next(&mut rng)),
                    None => fill_arbitrary(run, tile, &mut rng),
                }
            }
            if member.is_some() && !block.is_empty() {
                reduced.push(block);
            }
        }
        // If displacements make blocks overlap, the rotation of leaders breaks, and results may
        // round.
        reduced.sort_unstable_by_key(|block| block.start);
        if reduced.windows(2).any(|pair| pair[0].end > pair[1].start) {
            precision = Precision::Rounded;
        }
        inputs.push(input);
    }
    Ok((inputs, precision))
}

/// A number from `low` to `high` inclusive. The range must not be all of `u64`. Unlike [`Rng::u64`]
/// with a range, it has no rejection loop, which keeps the loops over elements fast.
#[inline(always)]
fn draw(rng: &mut Rng, low: u64, high: u64) -> u64 {
    low + ((u128::from(rng.u64(..)) * u128::from(high - low + 1)) >> 64) as u64
}

/// Fills a block that is only copied with arbitrary finite values, except the poison.
fn fill_arbitrary(RunContext { codec, op, .. }: RunContext<'_>, tile: &mut [u8], rng: &mut Rng) {
    /// With either sign, these low seven bits and all smaller ones but 0 are finite in every 8-bit float.
    const FINITE_FLOAT8: u64 = 0x6e;
    let poison = codec.poison(op);
    match codec.float {
        None if codec.dtype.is_float8() => {
            codec.fill(tile, |_| draw(rng, 1, FINITE_FLOAT8) | rng.u64(..) & codec.sign)
        }
        Some(float) => {
            codec.fill(tile, |_| draw(rng, 0, float.infinity() - 1) | rng.u64(..) & codec.sign)
        }
        None => codec.fill(tile, |_| draw(rng, 1, codec.mask) ^ poison),
    }
}

/// A block's place in its group.
#[derive(Clone, Copy)]
struct GroupMember {
    group: u64,
    /// Its index in the group.
    index_in_group: u64,
    /// How many members there are.
    size: u64,
}

enum ReductionGroups {
    /// Each group is the block with one index on all ranks. Holds the number of ranks.
    ByIndex(u64),
    Listed(FxHashMap<Block, GroupMember>),
}

impl ReductionGroups {
    fn new(RunContext { collective, interrupt, .. }: RunContext<'_>) -> Result<Self, Interrupted> {
        // Blocks are numbered in order of first use.
        let (mut ids, mut edges) = (FxHashMap::default(), Vec::new());
        let mut id_of = |block: Block| {
            let next = ids.len() as u32;
            *ids.entry(block).or_insert(next)
        };
        for rank in 0..collective.ranks() {
            for index in 0..collective.blocks(rank, Side::Output) {
                interrupt.poll()?;
                match collective.contributions(rank, index) {
                    Contributions::Every { ranks: ranks @ 2.., .. } => {
                        return Ok(Self::ByIndex(ranks.into()));
                    }
                    Contributions::Listed([first, rest @ ..]) if !rest.is_empty() => {
                        let first = id_of(*first);
                        edges.extend(rest.iter().map(|&block| (first, id_of(block))));
                    }
                    _ => {}
                }
            }
        }
        let groups = component_labels(ids.len() as u32, edges);
        let mut sizes = vec![0; groups.len()];
        let indices = Vec::from_iter(groups.iter().map(|&group| {
            sizes[group as usize] += 1;
            sizes[group as usize] - 1
        }));
        let member = |id: usize| GroupMember {
            group: groups[id].into(),
            index_in_group: indices[id],
            size: sizes[groups[id] as usize],
        };
        Ok(Self::Listed(ids.into_iter().map(|(block, id)| (block, member(id as usize))).collect()))
    }

    /// `None` if the block is in no reduction.
    fn member(&self, block: Block) -> Option<GroupMember> {
        match *self {
            Self::ByIndex(size) => Some(GroupMember {
                group: block.index.into(),
                index_in_group: block.rank.into(),
                size,
            }),
            Self::Listed(ref members) => members.get(&block).copied(),
        }
    }
}

/// Generates the elements of one member's block, in order.
struct InputPattern {
    codec: ElementCodec,
    op: Operator,
    /// Whether partial results have more digits than the elements.
    is_widened: bool,
    size: u64,
    /// How many members lead in each element.
    leaders: u64,
    /// For floats: a leader's largest magnitude in a sum, or its largest exponent in a product.
    reach: u64,
    /// The member's position in the rotation for the next element. It leads if this is below
    /// `leaders`.
    turn: u64,
}

impl InputPattern {
    fn new(
        RunContext { codec, op, .. }: RunContext<'_>,
        GroupMember { group, index_in_group, size }: GroupMember,
        salt: u64,
        accumulation: Accumulation,
    ) -> Self {
        let is_widened = accumulation.partial_type(codec.dtype, op) != codec.dtype;
        let room = match (codec.float, op) {
            (_, Operator::Max | Operator::Min) => 1,
            (Some(float), Operator::Sum) if is_widened => {
                1 << (f32::MANTISSA_DIGITS as i32 - float.digits)
            }
            (Some(float), Operator::Sum) => 1 << float.digits,
            (Some(float), Operator::Prod) => float.max_exponent as u64 - 1,
            (None, _) => size,
        };
        let leaders = room.min(size);
        let turn = (index_in_group + Rng::with_seed(salt ^ group).u64(..size)) % size;
        Self { codec, op, is_widened, size, leaders, reach: room / leaders, turn }
    }

    #[inline(always)]
    fn next(&mut self, rng: &mut Rng) -> u64 {
        let Self { codec, reach, .. } = *self;
        let leads = self.turn < self.leaders;
        self.turn = if leads { self.turn + self.size } else { self.turn } - self.leaders;
        match (codec.float, self.op) {
            (None, Operator::Sum) => draw(rng, 1, codec.mask),
            (None, Operator::Prod) => draw(rng, 2, codec.mask) | 1,
            (Some(_), Operator::Sum) if leads && self.is_widened => {
                draw(rng, codec.encode(0.5), codec.encode(1.0) - 1) | rng.u64(..) & codec.sign
            }
            (Some(_), Operator::Sum) if leads => {
                codec.encode(draw(rng, 1, reach) as f64) | rng.u64(..) & codec.sign
            }
            (Some(_), Operator::Sum) => 0,
            (Some(float), Operator::Prod) => {
                let (bias, step) =
                    (float.max_exponent as u64, if leads { draw(rng, 1, reach) } else { 0 });
                let exponent = if rng.bool() { bias + step } else { bias - step };
                exponent << (float.digits - 1) | rng.u64(..) & codec.sign
            }
            (float, op) => {
                // These are indices into the type's values in ascending order. An integer type's
                // two extremes are poison.
                let last = float.map_or(codec.mask - 2, |float| 2 * float.infinity() - 1);
                let behind =
                    if leads { draw(rng, 0, last / 4) } else { draw(rng, last / 4 + 1, last) };
                let position = if op == Operator::Max { last - behind } else { behind };
                match float.map(|float| float.infinity()) {
                    None => (position + 1) ^ codec.sign,
                    Some(negatives) if position < negatives => {
                        (negatives - 1 - position) | codec.sign
                    }
                    Some(negatives) => position - negatives,
                }
            }
        }
    }
}
