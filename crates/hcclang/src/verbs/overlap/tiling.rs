//! The tilings that a fused kernel can run, and the time of each.

use hcclang_ir::CollectiveKind;

use super::request::{MAX_TILES, MatrixProduct, ProductSide};
use crate::error::{Result, refuse};
use crate::text::counted;

/// The cube cores take rows in multiples of this.
const ROW_STEP: u64 = 128;
/// The most lengths of a long tile that are tried.
const MAX_STEPS: u64 = 256;
/// The parts of a buffer whose rows are unknown.
const PARTS: u64 = 64;

/// How one call can be cut. A tile is the same rows of each block.
pub struct TileGrid<'a> {
    product: &'a MatrixProduct,
    /// Of one block.
    rows: u64,
    step: u64,
    size: u64,
    /// The share of the product whose input a rank has from the start.
    own_share: f64,
}

/// Seconds.
#[derive(Clone, Copy)]
pub struct TiledTime {
    pub time: f64,
    /// Of all tiles' collectives, each alone.
    pub communication: f64,
}

impl<'a> TileGrid<'a> {
    pub fn new(
        product: &'a MatrixProduct,
        kind: CollectiveKind,
        ranks: u32,
        size: u64,
    ) -> Result<Self> {
        use CollectiveKind as K;
        let blocks = match kind {
            K::AllGather | K::ReduceScatter | K::All2All | K::Scatter | K::Gather => ranks.into(),
            K::AllReduce | K::Broadcast | K::Reduce | K::SendRecv | K::Custom => 1,
            K::AllGatherV | K::ReduceScatterV | K::All2AllV => {
                refuse!("the blocks of {kind} differ in length, so it has no tiles of equal rows")
            }
        };
        let (rows, step) = match product.rows {
            Some(rows) if rows > size => {
                refuse!("{} cannot hold {}", counted(size, "byte"), counted(rows, "row"))
            }
            Some(rows) if rows % blocks != 0 => {
                refuse!("{kind} cannot share {} equally among {ranks} ranks", counted(rows, "row"))
            }
            Some(rows) => {
                (rows / blocks, ROW_STEP * (rows / blocks).div_ceil(ROW_STEP * MAX_STEPS))
            }
            None => (PARTS, 1),
        };
        let given = product.tiles.iter().copied().fold(0, u64::saturating_add);
        if given != 0 && given != rows {
            let whole = if blocks > 1 { "each rank's block" } else { "the product" };
            refuse!("the tiles have {}, but {whole} has {rows}", counted(given, "row"));
        }
        let has_own = kind == K::AllGather && product.side == ProductSide::After;
        let own_share = if has_own { f64::from(ranks).recip() } else { 0.0 };
        Ok(Self { product, rows, step, size, own_share })
    }

    /// The size of the call for a tile of so many rows.
    pub fn size_of(&self, rows: u64) -> u64 {
        (u128::from(self.size) * u128::from(rows)).div_ceil(self.rows.into()) as u64
    }

    /// No tiling, and then equal long tiles with a short one first or last, from the fewest up.
    pub fn tilings(&self) -> Vec<Vec<u64>> {
        let mut all = vec![vec![self.rows]];
        for long in (1..self.rows.div_ceil(self.step)).rev().map(|steps| steps * self.step) {
            let (longs, short) = (vec![long; (self.rows / long) as usize], self.rows % long);
            match short {
                0 => all.push(longs),
                _ => all.extend([[&[short], &longs[..]].concat(), [&longs[..], &[short]].concat()]),
            }
        }
        all.retain(|tiles| tiles.len() <= MAX_TILES);
        all
    }

    /// `call` gives the seconds of the collective at a size, if it serves that size.
    pub fn time(&self, tiles: &[u64], call: impl Fn(u64) -> Option<f64>) -> Option<TiledTime> {
        let whole = self.product.time.as_secs_f64();
        let (mut first, mut second, mut communication) = (0.0, whole * self.own_share, 0.0);
        for &rows in tiles {
            let product = whole * (1.0 - self.own_share) * rows as f64 / self.rows as f64;
            let collective = call(self.size_of(rows))?;
            let (one, other) = match self.product.side {
                ProductSide::Before => (product, collective),
                ProductSide::After => (collective, product),
            };
            first += one;
            second = f64::max(first, second) + other;
            communication += collective;
        }
        // Both slow down alike, so the order of events stays, and only their common time stretches.
        let together = (whole + communication - second).max(0.0);
        Some(TiledTime { time: second + (self.product.slowdown - 1.0) * together, communication })
    }
}
