//! Writes predicted runs as an HTML page or as a trace.

use std::collections::{BTreeMap, HashMap};

use hcclang_report::ReportEntry;
use hcclang_topology::Topology;

use crate::engine::described;
use crate::error::Result;
use crate::load::LoadedSource;
use crate::options::Options;
use crate::prediction::Prediction;

/// The transfers that a page or a trace shows in timelines, all algorithms and sizes together.
pub const TIMELINE_TRANSFERS: u64 = 400_000;

/// The transfers in a timeline of a Plan that has so many, and that each group runs.
pub fn on_all_groups(transfers: u64, topology: &Topology) -> u64 {
    transfers.saturating_mul(topology.members().len().max(1) as u64)
}

/// A prediction, with what a picture needs beyond its figures.
pub struct TimedRun {
    pub figures: Prediction,
    pub run: hcclang_simulate::PredictedRun,
    /// The text of the lines that its timeline names, by file and line.
    pub lines: HashMap<(String, u32), String>,
}

impl TimedRun {
    /// Looks up the timeline's lines in the source.
    pub fn new(
        figures: Prediction,
        run: hcclang_simulate::PredictedRun,
        source: &LoadedSource,
    ) -> Self {
        let named = run.timeline.iter().filter_map(|span| span.source.as_deref());
        let named = BTreeMap::from_iter(named.map(|it| ((&it.file, it.line), it)));
        let excerpt = source.excerpts();
        let lines = named
            .into_values()
            .filter_map(|it| Some(((it.file.clone(), it.line), excerpt(it).line?)));
        Self { figures, lines: lines.collect(), run }
    }
}

/// Writes the page and the trace, if the options name them.
pub fn write_pictures(runs: &[TimedRun], topology: &Topology, options: &Options) -> Result<()> {
    let entries = Vec::from_iter(runs.iter().map(|TimedRun { figures, run, lines }| ReportEntry {
        name: &figures.algorithm,
        base_name: &figures.name,
        collective: &figures.collective,
        engine: described(figures.target),
        prediction: run,
        lines,
    }));
    for (path, is_page) in [(&options.html, true), (&options.trace, false)] {
        let Some(path) = path else { continue };
        let text =
            options.context.run(
                format_args!("writing {}", path.display()),
                |it| match is_page {
                    true => hcclang_report::html(topology, &entries, it),
                    false => hcclang_report::trace(&entries, it),
                },
            )?;
        options.context.write(|| hcclang_files::write_text(path, &text))?;
    }
    Ok(())
}
