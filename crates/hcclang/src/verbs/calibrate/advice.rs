//! Says which further measurements would fix the figures that matter most.

use hcclang_calibration::{Fit, Observed};
use hcclang_ir::{CollectiveKind, Rank};
use hcclang_topology::{FigureKey, Topology};

use super::inputs::Measured;
use crate::text::percent;

/// A link's rate with a larger spread than this is worth another measurement.
const WANTED_SPREAD: f64 = 0.05;

/// Calls up to the first size show the latencies, and calls from the second the rates.
const SMALL_BYTES: u64 = 256 << 10;
const LARGE_BYTES: u64 = 64 << 20;

/// A sentence for each measurement that is missing.
pub fn for_fit(fit: &Fit, topology: &Topology, measured: &[Measured]) -> Vec<String> {
    let calls = Vec::from_iter(measured.iter().filter_map(|it| match it.sample.observed {
        Observed::Call(plan, _) => Some((&plan.collective, it.bytes)),
        Observed::Transfer { .. } => None,
    }));
    let has_large = calls.iter().any(|&(_, bytes)| bytes >= LARGE_BYTES);
    let mut advice = Vec::new();
    for (key, peer) in link_rates(topology) {
        let name = key.name();
        let state = match fit.figures.iter().find(|it| it.key == key) {
            Some(fitted) if fitted.spread > WANTED_SPREAD => {
                format!("is fixed only to {}", percent(fitted.spread, 0))
            }
            None if fit.unfixed.iter().any(|it| it.key == key) => "is not fixed".to_owned(),
            _ => continue,
        };
        advice.push(if has_large {
            format!(
                "{name} {state}. Time large calls among ranks that only such links join, such as 0 \
                 and {peer}. Calibrate those ranks as a cluster of their own, and give the value \
                 here with --figure {name}=VALUE."
            )
        } else {
            format!("{name} {state}. Time calls of 64 MiB and more.")
        });
    }
    let is_unfixed = |key| fit.unfixed.iter().any(|it| it.key == key);
    if is_unfixed(FigureKey::Reduce) && !calls.iter().any(|(it, _)| it.reduces()) {
        advice.push("To fix reduce, time large calls of AllReduce or ReduceScatter.".to_owned());
    }
    let small = Vec::from_iter(calls.iter().filter(|&&(_, bytes)| bytes <= SMALL_BYTES));
    if small.is_empty() {
        advice.push("To fix the latencies, time calls of a few KiB.".to_owned());
    } else if topology.servers().len() > 1
        && fit.only_together.contains(&FigureKey::ClosLatency)
        && small.iter().all(|(it, _)| it.kind() != CollectiveKind::All2All)
    {
        advice.push(
            "To tell clos_latency from the cost of a task, time small calls of All2All.".to_owned(),
        );
    }
    advice
}

/// The figure for the rate of each kind of link that rank 0 uses, with the first peer that it reaches so.
fn link_rates(topology: &Topology) -> Vec<(FigureKey, Rank)> {
    let rate_to = |peer| {
        let route = topology.route(0, peer, None).ok()?;
        Some((topology.link_figures(route.links[0])[0]?, peer))
    };
    let mut rates = Vec::from_iter((1..topology.ranks()).filter_map(rate_to));
    rates.sort_unstable();
    rates.dedup_by_key(|(key, _)| *key);
    rates
}
