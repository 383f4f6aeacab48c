//! The HTML page: the templates, and the data that their scripts draw.

mod cluster;
mod steps;

use hcclang_ir::{Interrupt, Interrupted, Rank};
use hcclang_simulate::Breakdown;
use hcclang_topology::Topology;
use serde::Serialize;

use crate::ReportEntry;
use cluster::{PageCluster, RunLengths};
use steps::{PackedStep, SourceTime, StepTables, Timeline};

const PAGE: &str = include_str!("../../templates/page.html");
const STYLE: &str = include_str!("../../templates/page.css");
const SCRIPT: &str = concat!(
    include_str!("../../templates/common.js"),
    include_str!("../../templates/data.js"),
    include_str!("../../templates/table.js"),
    include_str!("../../templates/chart.js"),
    include_str!("../../templates/breakdown.js"),
    include_str!("../../templates/layout.js"),
    include_str!("../../templates/topology.js"),
    include_str!("../../templates/paint.js"),
    include_str!("../../templates/timeline.js"),
    include_str!("../../templates/main.js"),
);

/// Writes one self-contained page that compares predictions made on `topology`.
///
/// The page's size is bounded. Above 1,500,000 steps in all it omits timelines, and above 40,000
/// links it omits the picture of the topology. It says what it has omitted.
pub fn html(
    topology: &Topology,
    entries: &[ReportEntry],
    interrupt: &Interrupt,
) -> Result<String, Interrupted> {
    let cluster = PageCluster::new(topology);
    let mut steps = StepTables::default();
    let mut results = Vec::new();
    for entry in entries {
        interrupt.poll()?;
        let prediction = entry.prediction;
        let Breakdown { launch, latency, wire, local, .. } = prediction.critical_path.summary;
        let bound = &prediction.bound;
        results.push(PageResult {
            name: entry.name,
            base_name: entry.base_name,
            collective: entry.collective,
            engine: entry.engine,
            bytes: prediction.bytes,
            time: prediction.time,
            algorithm_bandwidth: prediction.algorithm_bandwidth,
            bus_bandwidth: prediction.bus_bandwidth,
            rounds: prediction.rounds,
            bound: bound.time,
            reason: &bound.reason,
            cut_ranks: &bound.ranks,
            cut: cluster.column(|link| bound.links.binary_search(&(link as u32)).is_ok().into()),
            loads: cluster.column(|link| prediction.links.get(link).map_or(0, |used| used.bytes)),
            spent: [launch, latency, wire, local],
            shares: steps.shares(entry, interrupt)?,
            timeline: steps.timeline(entry, interrupt)?,
        });
    }
    let data =
        PageData { cluster, results, sources: steps.sources.items, shapes: steps.shapes.items };
    Ok(filled(PAGE, SCRIPT, &data))
}

/// A template with the style, a script and its data.
pub(crate) fn filled(page: &str, script: &str, data: &impl Serialize) -> String {
    // Only `<` can end a script element or open a comment in it.
    let data = serde_json::to_string(data).expect("every key is a string").replace('<', "\\u003c");
    // The data is inserted last, so that nothing in it is mistaken for a placeholder.
    page.replace("/*STYLE*/", STYLE).replace("/*SCRIPT*/", script).replace("\"DATA\"", &data)
}

/// What `data.js` unpacks. Times are in seconds, except within timelines.
#[derive(Serialize)]
struct PageData<'a> {
    cluster: PageCluster<'a>,
    results: Vec<PageResult<'a>>,
    sources: Vec<(String, Option<&'a str>)>,
    shapes: Vec<PackedStep>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageResult<'a> {
    name: &'a str,
    base_name: &'a str,
    collective: &'a str,
    engine: &'a str,
    bytes: u64,
    time: f64,
    algorithm_bandwidth: f64,
    bus_bandwidth: f64,
    rounds: u64,
    bound: f64,
    reason: &'a str,
    cut_ranks: &'a [Rank],
    /// For each link, 1 if it is in the bound's cut.
    cut: RunLengths,
    /// For each link, its bytes.
    loads: RunLengths,
    spent: [f64; 4],
    shares: Vec<SourceTime>,
    timeline: Timeline,
}
