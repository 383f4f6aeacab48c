//! The matrix product that a collective should overlap.

use std::time::Duration;

use hcclang_formats::seconds_in;
use hcclang_ir::DataType;

use crate::error::{Result, refuse, usage};
use crate::text::quoted;

/// The most tiles that a fused kernel can hand to HCCL.
pub const MAX_TILES: usize = 63;
/// What Huawei's own tiling code multiplies both times by, for contention over memory.
const SLOWDOWN: f64 = 1.15;
const DAY: f64 = 86_400.0;

/// When the product runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ProductSide {
    /// The collective takes its result, as in MatmulAllReduce.
    Before,
    /// It takes the collective's result, as in AllGatherMatmul.
    After,
}

/// A matrix product beside a collective. Both are cut into the same tiles of rows.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct MatrixProduct {
    /// Whether it runs before or after the collective.
    pub side: ProductSide,
    /// What it takes on its own.
    pub time: Duration,
    /// The rows of the collective's larger buffer. If they are unknown, it is cut into 64ths.
    pub rows: Option<u64>,
    /// The columns of that buffer. With the rows, they stand in for a missing size.
    pub columns: Option<u64>,
    /// How many times longer both take while both run; by default 1.15.
    pub slowdown: f64,
    /// A tiling to rate beside the best one: the rows of each tile, in order.
    pub tiles: Vec<u64>,
}

impl MatrixProduct {
    /// One whose time is known.
    pub fn new(side: ProductSide, time: Duration) -> Self {
        Self { side, time, rows: None, columns: None, slowdown: SLOWDOWN, tiles: Vec::new() }
    }

    /// From a time such as `803us`, or from M, K, N and a rate: `4096x3072x8192@257TFLOPS`.
    pub fn parse(side: ProductSide, text: &str) -> Result<Self> {
        let of_seconds = |seconds: f64| {
            (seconds > 0.0 && seconds <= DAY)
                .then(|| Self::new(side, Duration::from_secs_f64(seconds)))
        };
        let of_shape = || {
            let lower = text.to_lowercase();
            let (shape, rate) = lower.split_once('@')?;
            let rate: f64 = rate.trim().trim_end_matches("tflops").trim().parse().ok()?;
            let lengths = shape.split(['x', '\u{d7}']).map(|length| length.trim().parse().ok());
            let [m, k, n]: [u64; 3] = lengths.collect::<Option<Vec<_>>>()?.try_into().ok()?;
            let product = of_seconds(2.0 * m as f64 * k as f64 * n as f64 / (rate * 1e12))?;
            let columns = if side == ProductSide::Before { n } else { k };
            Some(Self { rows: Some(m), columns: Some(columns), ..product })
        };
        seconds_in(text).and_then(of_seconds).or_else(of_shape).ok_or_else(|| {
            usage(format!(
                "{} is not a product; write its time with a unit, as in 803us, or MxKxN and a rate, \
                 as in 4096x3072x8192@257TFLOPS",
                quoted(text)
            ))
        })
    }

    /// With these rows, which must agree with a shape that was given.
    pub fn with_rows(self, rows: u64) -> Result<Self> {
        match self.rows.filter(|&own| own != rows) {
            Some(own) => refuse!("the product's shape has {own} rows, but rows={rows}"),
            None => Ok(Self { rows: Some(rows), ..self }),
        }
    }

    /// With a tiling such as `512,896,896`, or `512,2x896`.
    pub fn with_tiles(self, text: &str) -> Result<Self> {
        let mut tiles = Vec::new();
        for run in text.to_lowercase().split(',') {
            let (times, rows) = run.split_once('x').unwrap_or(("1", run));
            let (Ok(times @ 1..), Ok(rows)) = (times.trim().parse::<usize>(), rows.trim().parse())
            else {
                refuse!(
                    "{} is not a tiling; write each tile's rows, as in 512,4x896",
                    quoted(text)
                );
            };
            tiles.extend(std::iter::repeat_n::<u64>(rows, times.min(MAX_TILES + 1)));
        }
        Ok(Self { tiles, ..self })
    }

    /// The bytes of the collective's buffer, if the shape is known.
    pub(super) fn size(&self, dtype: DataType) -> Option<u64> {
        Some(self.rows?.saturating_mul(self.columns?).saturating_mul(dtype.bytes() as u64))
    }

    pub(super) fn require_valid(&self) -> Result<()> {
        if !(1.0..=10.0).contains(&self.slowdown) {
            refuse!("slowdown={} is out of range; give a factor from 1 to 10", self.slowdown);
        }
        if self.rows == Some(0) || self.tiles.contains(&0) {
            refuse!("a product and each of its tiles have at least one row");
        }
        if self.tiles.len() > MAX_TILES {
            refuse!("a fused kernel has at most {MAX_TILES} tiles");
        }
        if self.rows.is_none() && !self.tiles.is_empty() {
            refuse!("--tiles counts rows, so it needs --rows");
        }
        Ok(())
    }
}
