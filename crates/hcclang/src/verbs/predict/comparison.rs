//! What `predict` returns, and its ranked table.

use std::collections::BTreeSet;
use std::fmt;

use hcclang_ir::{group_digits, show_size};
use serde::Serialize;

use crate::baseline::HcclBasis;
use crate::engine::described;
use crate::prediction::{LinkLoad, PathStep, Prediction, TimeSpent};
use crate::report::OverallVerdict;
use crate::scope::place_with;
use crate::text::{counted, distinct, fixed, not_proved, percent, range, row, table};
use crate::verbs::overlap::{Overlap, overlap_table};

/// Predictions by size, the fastest first.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// As `check` gives it. The only fault is the race of a recording that needs a barrier.
    pub verdict: OverallVerdict,
    /// What could not be judged, by algorithm.
    pub unproved: Vec<String>,
    /// The cluster's name.
    pub topology: String,
    /// Its links that are down.
    pub down: Vec<String>,
    /// Its slow links and late ranks, and its routing unless that is the default.
    pub conditions: Vec<String>,
    /// How many ranks it has.
    pub ranks: u32,
    /// One for each algorithm and size.
    pub results: Vec<Prediction>,
    /// With a matrix product: one for each result, by size, the fastest first.
    pub overlaps: Vec<Overlap>,
    /// What the user should know, as the command prints it.
    pub warnings: Vec<String>,
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let targets = BTreeSet::from_iter(self.results.iter().map(|it| it.target));
        let engines = Vec::from_iter(targets.into_iter().map(described)).join(" and ");
        let (place, ranks) =
            (place_with(&self.topology, &self.down, &self.conditions), counted(self.ranks, "rank"));
        let mut parts = vec![self.warnings.clone()];
        parts.push(vec![format!("Predicted times on {place}, {ranks}, for {engines}")]);
        parts.extend(self.results.chunk_by(|a, b| a.size == b.size).map(ranking));
        parts.extend(self.overlaps.chunk_by(|a, b| a.size == b.size).map(overlap_table));
        let bases = distinct(self.results.iter().filter_map(|it| it.hccl_basis));
        let stand_ins = self.results.iter().filter(|it| it.hccl_basis == Some(HcclBasis::StandIn));
        let targets = stand_ins.map(|it| it.target);
        parts.push(bases.iter().map(|basis| basis.note(targets.clone()).to_owned()).collect());
        if let [only] = &self.results[..]
            && self.overlaps.is_empty()
        {
            parts.extend([critical_path(only), busiest_links(&only.links)]);
        }
        if self.verdict != OverallVerdict::Ok {
            let head = format!("{}: not all that is timed here is proved right", self.verdict);
            parts.push([head].into_iter().chain(not_proved(&self.unproved)).collect());
        }
        let parts = parts.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n"));
        f.write_str(&Vec::from_iter(parts).join("\n\n"))
    }
}

/// The results for one size.
fn ranking(results: &[Prediction]) -> Vec<String> {
    let mut rows = vec![row![
        "algorithm",
        "engine",
        "time us",
        "90% range",
        "of bound",
        "algbw GB/s",
        "busbw GB/s"
    ]];
    rows[0].extend(row!["launch", "latency", "wire", "local", "top link"]);
    for it in results {
        let share = |part: f64| percent(part / if it.time_us == 0.0 { 1.0 } else { it.time_us }, 0);
        let TimeSpent { launch, latency, wire, local } = it.spent_us;
        let mark = if it.hccl_basis == Some(HcclBasis::StandIn) { ", a stand-in" } else { "" };
        let name = format!("{}{mark}", it.algorithm);
        let mut cells =
            row![name, it.target, fixed(it.time_us, 1), range(it.range_us), share(it.bound_us)];
        cells.extend([it.algbw_gbps, it.busbw_gbps].map(|rate| format!("{rate:.2}")));
        cells.extend([launch, latency, wire, local].map(share));
        cells.push(percent(it.links.iter().map(|link| link.busy).fold(0.0, f64::max), 0));
        rows.push(cells);
    }
    // Algorithms of one collective differ in their bounds only by how they round the size.
    let collectives = distinct(results.iter().rev().map(|it| &it.collective));
    let fastest =
        collectives.into_iter().filter_map(|name| results.iter().find(|it| it.collective == *name));
    let bounds = fastest.map(|Prediction { collective, bound_us, cut, .. }| {
        let bound = fixed(*bound_us, if *bound_us >= 1.0 { 1 } else { 3 });
        format!("  {collective} bound {bound} us: {cut}")
    });
    let measured = results.iter().filter_map(|it| {
        Some(format!("  you measured {} us for {}", fixed(it.measured_us?, 1), it.name))
    });
    let notes = ties(results).into_iter().chain(measured).chain(bounds);
    [show_size(results[0].size)].into_iter().chain(table(rows, &[0, 1])).chain(notes).collect()
}

/// For each collective, a line if others are not surely slower than its fastest algorithm.
fn ties(results: &[Prediction]) -> Vec<String> {
    let line = |collective: &String| {
        let leaders =
            results.iter().filter(|it| it.collective == *collective && !it.is_surely_slower);
        let names = Vec::from_iter(leaders.map(|it| it.algorithm.as_str()));
        (names.len() > 1).then(|| {
            format!("  the model cannot tell {} from {}", names[0], names[1..].join(" or "))
        })
    };
    distinct(results.iter().map(|it| &it.collective)).into_iter().filter_map(line).collect()
}

/// How many steps are shown at each end of the critical path, and how many links.
const SHOWN: usize = 6;

fn critical_path(
    Prediction { critical_path: steps, critical_steps, .. }: &Prediction,
) -> Vec<String> {
    let cells = |it: &PathStep| {
        let peer = it.peer.map(|peer| peer.to_string()).unwrap_or_default();
        let bytes = if it.bytes == 0 { String::new() } else { group_digits(it.bytes) };
        let line = it.line.as_deref().unwrap_or_default();
        row![fixed(it.start_us, 1), fixed(it.end_us, 1), it.rank, it.kind, peer, bytes, line]
    };
    let mut rows = vec![row!["from us", "to us", "rank", "step", "peer", "bytes", "line"]];
    if steps.len() > 2 * SHOWN + 1 {
        let more = format!("{} more", group_digits(critical_steps - 2 * SHOWN as u64));
        rows.extend(steps[..SHOWN].iter().map(cells));
        rows.push(row!["...", "", "", more, "", "", ""]);
        rows.extend(steps[steps.len() - SHOWN..].iter().map(cells));
    } else {
        rows.extend(steps.iter().map(cells));
    }
    [vec!["Critical path".to_owned()], table(rows, &[3, 6])].concat()
}

fn busiest_links(links: &[LinkLoad]) -> Vec<String> {
    let mut used = Vec::from_iter(links.iter().filter(|link| link.bytes > 0));
    used.sort_by(|a, b| b.busy.total_cmp(&a.busy));
    let mut rows = vec![row!["from", "to", "layer", "bytes", "busy"]];
    rows.extend(
        used.iter()
            .take(SHOWN)
            .map(|it| row![it.from, it.to, it.layer, group_digits(it.bytes), percent(it.busy, 0)]),
    );
    let [used, all] = [used.len(), links.len()].map(|count| group_digits(count as u64));
    [vec![format!("Busiest links, of {used} in use and {all} in all")], table(rows, &[0, 1])]
        .concat()
}
