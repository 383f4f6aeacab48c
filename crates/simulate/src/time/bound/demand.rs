//! The bytes that must cross the boundary of a set of ranks, whatever the algorithm.

use hcclang_ir::{Block, CallSizes, Collective, CollectiveKind as K, Rank, Side};
use rustc_hash::FxHashSet;

use super::cuts::{CutDirection, RankSet};

/// Whole numbers below this are added and subtracted without rounding.
const EXACT_SUMS: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;

/// An output block, given by its rank and index, and an input block that contributes to it.
type Contribution = ((Rank, u32), Block);

pub(super) enum CutDemand {
    /// Each rank has a weight in bytes. It must cross in `direction` from any set that contains the
    /// rank but not the hub. Without a hub, every rank counts as a hub.
    Weighted { direction: CutDirection, weights: Vec<f64>, total: f64, hub: Option<Rank> },
    /// These bytes cross every cut, both ways.
    AllReduce(f64),
    /// Bytes for every ordered pair of ranks: one number for all pairs, or one for each.
    Pairs(Vec<f64>),
    /// The contributions that move between ranks, listed by rank for [`CutDirection::Out`] and
    /// [`CutDirection::In`].
    Listed { block: f64, terms: [Vec<Vec<Contribution>>; 2] },
}

impl CutDemand {
    pub fn of(collective: &Collective, call: &CallSizes) -> Self {
        let bytes = |length: &u64| *length as f64 * call.element_bytes as f64;
        let lengths = Vec::from_iter(call.lengths.iter().map(bytes));
        let (ranks, root) = (collective.ranks(), collective.root());
        let each = || lengths.iter().copied().cycle().take(ranks as usize).collect();
        let at_root =
            || (0..ranks).map(|rank| f64::from(Some(rank) == root) * lengths[0]).collect();
        let weighted = |direction, weights: Vec<f64>, hub| Self::Weighted {
            direction,
            total: weights.iter().sum(),
            weights,
            hub,
        };
        match collective.kind() {
            K::AllGather | K::AllGatherV | K::Gather => weighted(CutDirection::Out, each(), root),
            K::ReduceScatter | K::ReduceScatterV | K::Scatter => {
                weighted(CutDirection::In, each(), root)
            }
            K::Broadcast => weighted(CutDirection::Out, at_root(), None),
            K::Reduce => weighted(CutDirection::In, at_root(), None),
            K::AllReduce => Self::AllReduce(lengths[0]),
            K::All2All | K::All2AllV => Self::Pairs(lengths),
            K::SendRecv | K::Custom => Self::Listed { block: lengths[0], terms: terms(collective) },
        }
    }

    /// The bytes that must cross the boundary of a set that contains some ranks but not all.
    pub fn across(&self, group: &RankSet, direction: CutDirection) -> f64 {
        let inside = group.ranks().iter().copied();
        match self {
            Self::Weighted { direction: own, weights, total, hub } => {
                let weight = |rank: Rank| weights[rank as usize];
                if hub.is_some_and(|hub| group.holds(hub) == (direction == *own)) {
                    0.0
                } else if direction == *own {
                    inside.map(weight).sum()
                } else if *total < EXACT_SUMS {
                    total - inside.map(weight).sum::<f64>()
                } else {
                    group.others().map(weight).sum()
                }
            }
            Self::AllReduce(bytes) => *bytes,
            Self::Pairs(bytes) if bytes.len() == 1 => {
                (inside.len() * group.outside()) as f64 * bytes[0]
            }
            Self::Pairs(bytes) => {
                let ranks = bytes.len().isqrt();
                let (near, far) =
                    if direction == CutDirection::Out { (ranks, 1) } else { (1, ranks) };
                let pair =
                    |own: Rank, other: Rank| bytes[own as usize * near + other as usize * far];
                inside.flat_map(|own| group.others().map(move |other| pair(own, other))).sum()
            }
            Self::Listed { block, terms } => {
                let own = inside.flat_map(|rank| &terms[direction as usize][rank as usize]);
                let crosses =
                    |((to, _), from): &Contribution| group.holds(*to) != group.holds(from.rank);
                independent(own.copied().filter(crosses).collect()) as f64 * block
            }
        }
    }

    /// The demands on a partition: the direction of the cuts at which to count, the number of
    /// sweeps, and the bytes.
    ///
    /// A *sweep* reduces an element from m parts to one, or broadcasts it from one part to all, in
    /// m - 1 messages. An AllReduce takes two sweeps. The single cuts already count a reduction's
    /// messages at their senders, so they are counted at their receivers here. For a broadcast it
    /// is the reverse.
    pub fn sweeps(&self) -> Vec<(CutDirection, usize, f64)> {
        let mut sweeps = match self {
            Self::AllReduce(bytes) => {
                CutDirection::BOTH.map(|direction| (direction, 2, *bytes)).to_vec()
            }
            Self::Weighted { direction, total, hub: None, .. } => {
                vec![(*direction, 1, *total)]
            }
            _ => Vec::new(),
        };
        sweeps.retain(|&(.., bytes)| bytes > 0.0);
        sweeps
    }

    /// The ranks that send and the ranks that receive, for collectives in which only some ranks do.
    pub fn senders_and_receivers(&self) -> Vec<Vec<Rank>> {
        let Self::Listed { terms, .. } = self else { return Vec::new() };
        let party = |terms: &Vec<Vec<Contribution>>| {
            (0..).zip(terms).filter(|(_, own)| !own.is_empty()).map(|(rank, _)| rank).collect()
        };
        terms.iter().map(party).collect()
    }
}

fn terms(collective: &Collective) -> [Vec<Vec<Contribution>>; 2] {
    let mut sent = vec![Vec::new(); collective.ranks() as usize];
    let mut received = sent.clone();
    for rank in 0..collective.ranks() {
        for index in 0..collective.blocks(rank, Side::Output) {
            for from in
                collective.contributions(rank, index).iter().filter(|from| from.rank != rank)
            {
                sent[from.rank as usize].push(((rank, index), from));
                received[rank as usize].push(((rank, index), from));
            }
        }
    }
    [sent, received]
}

/// How many blocks must cross for these contributions.
///
/// An output needs one partial result from the other side, but could compute it from the partial
/// results of other outputs. So it counts only if it has a term that no smaller one has. Such
/// partial results are linearly independent, and a transfer carries only one linear combination.
fn independent(mut terms: Vec<Contribution>) -> usize {
    terms.sort_unstable();
    let mut partials = Vec::from_iter(terms.chunk_by(|a, b| a.0 == b.0));
    partials.sort_by_key(|partial| partial.len());
    let mut seen = FxHashSet::default();
    let is_new = |partial: &&[Contribution]| {
        let before = seen.len();
        seen.extend(partial.iter().map(|term| term.1));
        seen.len() > before
    };
    partials.into_iter().filter(is_new).count()
}
