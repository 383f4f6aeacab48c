//! The phases of a transfer, and their cost on links and in memory.

use hcclang_ir::{Rank, Transfer};
use hcclang_topology::Costs;

use super::SpanKind;

/// The phases of a transfer, which run in order. Most transfers have one or two. Part of a
/// reduction may overlap the phase on the wire before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TransferPhase {
    /// The initiator reads all remote sources at once.
    Fetch,
    /// The initiator copies or reduces locally.
    Fold,
    /// The result is written to a remote destination.
    Deliver,
    /// The remote destination reduces the result into its own data.
    Combine,
}

impl TransferPhase {
    pub const ALL: [Self; 4] = [Self::Fetch, Self::Fold, Self::Deliver, Self::Combine];

    pub fn is_on_wire(self) -> bool {
        matches!(self, Self::Fetch | Self::Deliver)
    }
}

/// The seconds that a transfer loses on a route of this bandwidth before it is up to speed. Until then it moves at
/// two thirds of the route's rate.
#[inline]
pub(super) fn ramp(costs: &Costs, bandwidth: f64, bytes: u64) -> f64 {
    match costs.ramp {
        0.0 => 0.0,
        most => most.min(bytes as f64 / bandwidth / 2.0),
    }
}

/// A transfer, and the rank that initiates it.
#[derive(Clone, Copy)]
pub(super) struct TransferModel<'a> {
    pub rank: Rank,
    pub transfer: &'a Transfer,
}

impl TransferModel<'_> {
    fn delivers(self) -> bool {
        self.transfer.dst.rank != self.rank
    }

    /// The ranks of the sources. A remote destination that is also a source is skipped, because
    /// that data does not move.
    fn operands(self) -> impl Iterator<Item = Rank> {
        let moves = move |source: &&_| !self.delivers() || **source != self.transfer.dst;
        self.transfer.sources.iter().filter(moves).map(|source| source.rank)
    }

    /// The senders and receivers of a phase on the wire.
    pub fn hops(self, phase: TransferPhase) -> impl Iterator<Item = (Rank, Rank)> {
        let fetched =
            self.operands().filter(move |&from| phase == TransferPhase::Fetch && from != self.rank);
        let delivered =
            (phase == TransferPhase::Deliver && self.delivers()).then_some(self.transfer.dst.rank);
        fetched.map(move |from| (from, self.rank)).chain(delivered.map(|to| (self.rank, to)))
    }

    /// The ranks between which its bytes move, unless it has several routes. A local transfer has
    /// its rank at both ends.
    pub fn ends(self) -> Option<(Rank, Rank)> {
        let mut hops = self.hops(TransferPhase::Fetch).chain(self.hops(TransferPhase::Deliver));
        match (hops.next(), hops.next(), self.operands().count()) {
            (None, ..) => Some((self.rank, self.rank)),
            (Some(hop), None, 1) => Some(hop),
            (Some(hop), None, _) if !self.delivers() => Some(hop),
            _ => None,
        }
    }

    /// Seconds before a phase moves its first byte. `route` is the latency of its longest route.
    pub fn latency(self, phase: TransferPhase, route: f64, costs: &Costs) -> f64 {
        let Transfer { dst, ref sources, .. } = *self.transfer;
        let reduces_on_arrival =
            self.peer().is_some() && sources.len() == 2 && sources.contains(&dst);
        match phase {
            // A read takes a round trip.
            TransferPhase::Fetch => 2.0 * route,
            TransferPhase::Deliver => route,
            TransferPhase::Fold
                if !reduces_on_arrival && self.whole_work(phase, costs).is_some() =>
            {
                costs.memory_latency
            }
            _ => 0.0,
        }
    }

    /// The rank whose memory works during a phase, and the seconds for each byte of the piece.
    pub fn work(self, phase: TransferPhase, costs: &Costs) -> Option<(Rank, f64)> {
        let (wire, arithmetic) = match phase {
            TransferPhase::Fetch | TransferPhase::Fold => {
                (TransferPhase::Fetch, TransferPhase::Fold)
            }
            TransferPhase::Deliver | TransferPhase::Combine => {
                (TransferPhase::Deliver, TransferPhase::Combine)
            }
        };
        let (rank, byte_time) = self.whole_work(arithmetic, costs)?;
        let early = if self.hops(wire).next().is_some() { costs.overlap } else { 0.0 };
        let share = if phase == wire { early } else { 1.0 - early };
        (share > 0.0).then_some((rank, share * byte_time))
    }

    fn whole_work(self, phase: TransferPhase, costs: &Costs) -> Option<(Rank, f64)> {
        match (phase, self.operands().count()) {
            (TransferPhase::Fold, 1) if self.peer().is_none() => {
                Some((self.rank, costs.copy.recip()))
            }
            (TransferPhase::Fold, operands @ 2..) => {
                Some((self.rank, (operands - 1) as f64 / costs.reduce))
            }
            (TransferPhase::Combine, operands) if operands < self.transfer.sources.len() => {
                Some((self.transfer.dst.rank, costs.reduce.recip()))
            }
            _ => None,
        }
    }

    pub fn peer(self) -> Option<Rank> {
        self.transfer.peer(self.rank)
    }

    pub fn kind(self) -> SpanKind {
        let [copy, reduce] = match self.peer() {
            None => [SpanKind::Copy, SpanKind::Reduce],
            Some(_) if self.delivers() => [SpanKind::Write, SpanKind::WriteReduce],
            Some(_) => [SpanKind::Read, SpanKind::ReadReduce],
        };
        if self.transfer.sources.len() > 1 { reduce } else { copy }
    }
}
