//! What overlapping gains, and its table.

use hcclang_ir::show_size;
use serde::Serialize;

use super::ProductSide;
use crate::text::{fixed, percent, row, table};

/// One algorithm at one size, overlapped with a matrix product. Times are in microseconds.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Overlap {
    /// The source's name.
    pub name: String,
    /// What it does.
    pub collective: String,
    /// The size of the whole call.
    pub size: u64,
    /// When the product runs.
    pub side: ProductSide,
    /// The product on its own.
    pub product_us: f64,
    /// The whole call on its own.
    pub collective_us: f64,
    /// How many times longer both take while both run.
    pub slowdown: f64,
    /// One after the other.
    pub serial_us: f64,
    /// The longer of the two. The collective counts as the sum of its tiles, if that is less.
    pub floor_us: f64,
    /// The fastest tiling.
    pub best: Tiling,
    /// The tiling that was asked about.
    pub given: Option<Tiling>,
}

/// A way to cut a product and a collective.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Tiling {
    /// The rows of each tile, in order; empty if the product's are unknown.
    pub rows: Vec<u64>,
    /// The size of each tile's call.
    pub sizes: Vec<u64>,
    /// Until both have ended.
    pub time_us: f64,
    /// The serial time over this one.
    pub gain: f64,
    /// `product` or `collective`: the one whose tiles take longer.
    pub limited_by: &'static str,
}

impl Tiling {
    /// `512 + 4 x 896 rows`.
    fn described(&self) -> String {
        let has_rows = !self.rows.is_empty();
        let lengths = if has_rows { &self.rows } else { &self.sizes };
        let runs = lengths.chunk_by(u64::eq).map(|run| {
            let length = if has_rows { run[0].to_string() } else { show_size(run[0]) };
            if run.len() > 1 { format!("{} x {length}", run.len()) } else { length }
        });
        Vec::from_iter(runs).join(" + ") + if has_rows { " rows" } else { "" }
    }
}

/// The lines for the overlaps of one size.
pub fn overlap_table(overlaps: &[Overlap]) -> Vec<String> {
    let Overlap { size, side, product_us, slowdown, .. } = &overlaps[0];
    let side = if *side == ProductSide::Before { "after" } else { "before" };
    let head = format!(
        "{} {side} a product of {} us, both taking {} longer while both run",
        show_size(*size),
        fixed(*product_us, 1),
        percent(slowdown - 1.0, 0)
    );
    let mut rows =
        vec![row!["algorithm", "serial us", "floor us", "tiled us", "gain", "limited by", "tiles"]];
    for it in overlaps {
        let best = (row![it.name, fixed(it.serial_us, 1), fixed(it.floor_us, 1)], &it.best);
        let given = it.given.as_ref().map(|given| (row!["  with your tiles", "", ""], given));
        for (start, tiling) in [best].into_iter().chain(given) {
            let (time, gain) = (fixed(tiling.time_us, 1), fixed(tiling.gain, 2));
            rows.push([start, row![time, gain, tiling.limited_by, tiling.described()]].concat());
        }
    }
    [vec![head], table(rows, &[0, 5, 6])].concat()
}
