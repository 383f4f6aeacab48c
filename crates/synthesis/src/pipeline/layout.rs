//! Where each slice lies in the buffers, and how shifts move it.

use std::ops::Range;

use hcclang_ir::{Axis, Rank, SliceRotation, Stripe, Symmetry};

use super::team::{Team, TeamShare};

/// The same range of every rank's part, which a team shares out in one way.
pub struct Band {
    pub share: TeamShare,
    /// Whether it goes round the rings the other way.
    pub is_reversed: bool,
    /// The units of one part that come before it.
    start: u64,
}

/// A *part* is what one rank contributes to an AllGather, or gets from a ReduceScatter: a block. In
/// an AllReduce all parts lie in one block, in an order that keeps most transfers contiguous.
pub struct PartLayout<'a> {
    pub team: &'a Team,
    pub bands: Vec<Band>,
    /// The units of a part.
    pub units: u64,
    ranks: u32,
    /// The parts that the outermost ring moves at a time, if all parts lie in one block.
    packed: Option<u32>,
}

impl<'a> PartLayout<'a> {
    /// Repeats the team's shares `copies` times.
    pub fn new(team: &'a Team, copies: u32, ranks: u32, packed: Option<u32>) -> Self {
        let (mut bands, mut units) = (Vec::new(), 0);
        for (copy, share) in
            (0..copies).flat_map(|copy| team.shares.iter().map(move |it| (copy, it)))
        {
            // In one block, the ranks that have a slice each own a part of it.
            let holders = if packed.is_some() { u64::from(share.holders(team)) } else { 1 };
            let scale = if packed.is_some() { u64::from(team.size) / holders } else { 1 };
            let share = TeamShare {
                edges: share.edges.iter().map(|it| it * scale).collect(),
                ..share.clone()
            };
            let start = units;
            units += share.units() * holders;
            bands.push(Band { share, is_reversed: copy % 2 == 1, start });
        }
        Self { team, bands, units, ranks, packed }
    }

    /// The units that these slices of these ranks' parts take in a buffer of all parts, ascending.
    /// The ranks are one, or whole teams.
    pub fn ranges(
        &self,
        band: &Band,
        owners: Range<Rank>,
        slices: Range<usize>,
    ) -> Vec<Range<u64>> {
        let (edges, count) = (&band.share.edges, u64::from(owners.end - owners.start));
        let mut ranges = match self.packed {
            None => {
                let start = |owner| u64::from(owner) * self.units + band.start;
                Vec::from_iter(
                    owners.map(|it| start(it) + edges[slices.start]..start(it) + edges[slices.end]),
                )
            }
            Some(span) => {
                let holders = u64::from(band.share.holders(self.team));
                let (size, first) = (u64::from(self.team.size), u64::from(owners.start));
                let cells = u64::from(span) / size * holders;
                let cell = first % u64::from(span) / size * holders
                    + u64::from(band.share.holder(self.team, owners.start));
                let start = band.start * u64::from(self.ranks) / size
                    + first / u64::from(span) * cells * band.share.units();
                let range = |slice: usize| {
                    let width = edges[slice + 1] - edges[slice];
                    let at = start + edges[slice] * cells + cell * width;
                    at..at + width * (count / size * holders).max(1)
                };
                slices.map(range).collect()
            }
        };
        ranges.retain(|range| !range.is_empty());
        ranges
    }

    /// The units of a buffer of all parts.
    pub fn all_units(&self) -> u64 {
        self.units * u64::from(self.ranks / self.packed.map_or(1, |_| self.team.size))
    }

    /// Whether a rank's part has units in a slice. In one block, it lies within the rank's own.
    pub fn has(&self, band: &Band, owner: Rank, slice: usize) -> bool {
        self.packed.is_none() || band.share.slice(owner) == slice
    }

    pub fn rotation(&self, symmetry: &Symmetry) -> SliceRotation {
        let (team, teams) = (self.team, u64::from(self.ranks / self.team.size));
        let stripe = |band: &Band| {
            let (share, holders) = (&band.share, u64::from(band.share.holders(team)));
            // An axis within the team is one of the symmetry only if all slices are equally wide.
            let (width, scale) = (share.edges[1], if self.packed.is_some() { teams } else { 1 });
            let cells = self.packed.map_or(1, |span| u64::from(span / team.size) * holders);
            let stride = |&Axis { stride, .. }: &Axis| match self.packed {
                _ if stride < team.size && share.slice(stride) > 0 => {
                    share.slice(stride) as u64 * width * cells
                }
                None => 0,
                Some(_) if stride < team.size => u64::from(share.holder(team, stride)) * width,
                Some(span) if stride < span => u64::from(stride / team.size) * holders * width,
                Some(span) => u64::from(stride / span) * cells * share.units(),
            };
            let units = share.units() * if self.packed.is_some() { holders } else { 1 };
            let strides = symmetry.axes().iter().map(stride).collect();
            Stripe {
                start: band.start * scale,
                end: (band.start + units) * scale,
                strides,
                reversed: 0,
            }
        };
        let mut stripes = Vec::from_iter(self.bands.iter().map(stripe));
        stripes.retain(|stripe| stripe.strides.iter().any(|&stride| stride > 0));
        SliceRotation {
            parts: if self.packed.is_some() { self.all_units() } else { self.units },
            stripes,
        }
    }
}
