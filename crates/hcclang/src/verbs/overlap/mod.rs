//! `predict` for a collective that is cut into tiles, to overlap a matrix product.

mod request;
mod result;
mod tiling;

use std::collections::{BTreeSet, HashMap};

use hcclang_ir::CollectiveKind;

pub use request::{MatrixProduct, ProductSide};
pub(crate) use result::overlap_table;
pub use result::{Overlap, Tiling};
use tiling::{TileGrid, TiledTime};

use super::predict::{Comparison, predict};
use crate::error::{Result, refuse};
use crate::options::Options;
use crate::prediction::Prediction;
use crate::source::AlgorithmSource;
use crate::text::MICRO;

/// The usual comparison, with the best tiling of each of its results.
pub(crate) fn predict_overlapped(
    sources: &[AlgorithmSource],
    product: &MatrixProduct,
    options: &Options,
) -> Result<Comparison> {
    product.require_valid()?;
    if options.counts.is_some() {
        refuse!("a V variant has no tiles of equal rows; overlap takes --size, not --counts");
    }
    if options.topology.iter().any(|cluster| cluster.last_entry_time() > 0.0) {
        refuse!("--late would delay every tile; leave it out, or add the delay to the product");
    }
    let mut options = Options { product: None, ..options.clone() };
    match product.size(options.dtype) {
        Some(size) if options.sizes.iter().any(|&given| given != size) => refuse!(
            "the product's shape gives {size} bytes of {}; leave out --size, or correct --dtype",
            options.dtype
        ),
        Some(size) => options.sizes = vec![crate::units::parse_size(&size.to_string())?],
        None => {}
    }
    let mut whole = predict(sources, &options)?;

    let grid = |it: &Prediction| {
        let kind = it.collective.parse().unwrap_or(CollectiveKind::Custom);
        TileGrid::new(product, kind, whole.ranks, it.size)
    };
    let grids = whole.results.iter().map(grid).collect::<Result<Vec<_>>>()?;
    let mut sizes = BTreeSet::new();
    for grid in &grids {
        let rows = grid.tilings().concat().into_iter().chain(product.tiles.iter().copied());
        sizes.extend(rows.map(|rows| grid.size_of(rows)));
    }
    let for_tiles = Options { sizes: Vec::from_iter(sizes), html: None, trace: None, ..options };
    let tiles = predict(sources, &for_tiles)?.results;
    let times = tiles.iter().map(|it| ((&it.name, &it.collective, it.size), it.time_us / MICRO));
    let times = HashMap::<_, _>::from_iter(times);

    for (it, grid) in whole.results.iter().zip(&grids) {
        // A source that is timed only at this size, as a recording is, still has its one tile.
        let call = |size| match size == it.size {
            true => Some(it.time_us / MICRO),
            false => times.get(&(&it.name, &it.collective, size)).copied(),
        };
        whole.overlaps.push(overlap(it, product, grid, call)?);
    }
    whole
        .overlaps
        .sort_by(|a, b| a.size.cmp(&b.size).then(a.best.time_us.total_cmp(&b.best.time_us)));
    Ok(whole)
}

fn overlap(
    whole: &Prediction,
    product: &MatrixProduct,
    grid: &TileGrid,
    call: impl Fn(u64) -> Option<f64>,
) -> Result<Overlap> {
    let product_us = product.time.as_secs_f64() * MICRO;
    let serial_us = product_us + whole.time_us;
    let rate = |rows: &Vec<u64>| {
        let TiledTime { time, communication } = grid.time(rows, &call)?;
        Some(Tiling {
            rows: if product.rows.is_some() { rows.clone() } else { Vec::new() },
            sizes: rows.iter().map(|&rows| grid.size_of(rows)).collect(),
            time_us: time * MICRO,
            gain: if time > 0.0 { serial_us / (time * MICRO) } else { 1.0 },
            limited_by: if communication * MICRO > product_us { "collective" } else { "product" },
        })
    };
    let given = (!product.tiles.is_empty()).then(|| rate(&product.tiles));
    // Of equal times, the first has the fewest tiles.
    let rated = Vec::from_iter(grid.tilings().iter().filter_map(rate));
    let best = rated.into_iter().min_by(|a, b| a.time_us.total_cmp(&b.time_us));
    let (Some(best), false) = (best, given == Some(None)) else {
        refuse!("{} cannot be timed at the sizes of the tiles", whole.name);
    };
    // Tiles can take less time in all than the whole call, if they get another algorithm or engine.
    let in_all = |it: &Tiling| it.sizes.iter().filter_map(|&size| call(size)).sum::<f64>() * MICRO;
    let tilings = given.iter().flatten().chain([&best]);
    let least_us = tilings.map(in_all).fold(whole.time_us, f64::min);
    Ok(Overlap {
        name: whole.name.clone(),
        collective: whole.collective.clone(),
        size: whole.size,
        side: product.side,
        product_us,
        collective_us: whole.time_us,
        slowdown: product.slowdown,
        serial_us,
        floor_us: product_us.max(least_us),
        best,
        given: given.flatten(),
    })
}
