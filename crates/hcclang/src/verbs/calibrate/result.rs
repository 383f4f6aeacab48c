//! What `calibrate` returns, and its text.

use std::fmt;

use hcclang_ir::show_size;
use serde::Serialize;

use crate::engine::described;
use crate::text::{counted, fixed, listed, percent, range, row, table};

/// One measurement, beside its prediction. Times are in microseconds.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CalibratedTime {
    /// The algorithm that is timed for it, or the kind of transfer.
    pub name: String,
    /// The size in the log.
    pub bytes: u64,
    /// The time in the log.
    pub measured_us: f64,
    /// The prediction with the fitted figures.
    pub time_us: f64,
    /// Nine measurements in ten should fall between these two times.
    pub range_us: [f64; 2],
    /// The prediction before the fit.
    pub before_us: f64,
}

/// A figure that the fit has changed.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FittedFigure {
    /// As `topo` lists it.
    pub name: &'static str,
    /// Of both values.
    pub unit: &'static str,
    /// Its value before the fit.
    pub before: f64,
    /// Its value after it.
    pub value: f64,
    /// The standard deviation of its logarithm: 0.1 means about 10% either way.
    pub spread: f64,
    /// Whether the times fix only its effect together with other figures.
    pub only_together: bool,
}

/// A cluster's figures, fitted to measured times.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Calibration {
    /// The cluster's name.
    pub topology: String,
    /// How many ranks it has.
    pub ranks: u32,
    /// The engine that the library's calls are taken to have run on.
    pub target: &'static str,
    /// One for each measurement, by algorithm and size.
    pub results: Vec<CalibratedTime>,
    /// The figures that were changed.
    pub fitted: Vec<FittedFigure>,
    /// The figures that these times cannot fix. They keep their values.
    pub not_fitted: Vec<&'static str>,
    /// Which further measurements would fix the figures that matter most, as sentences.
    pub advice: Vec<String>,
    /// The standard deviation of the errors that remain.
    pub residual_percent: f64,
    /// What the user should know, as the command prints it.
    pub warnings: Vec<String>,
}

impl CalibratedTime {
    fn error(&self) -> f64 {
        self.time_us / self.measured_us - 1.0
    }
}

impl Calibration {
    /// The sentences after the tables.
    pub(super) fn findings(&self) -> Vec<String> {
        let median = |error: fn(&CalibratedTime) -> f64| {
            let mut errors = Vec::from_iter(self.results.iter().map(|it| error(it).abs()));
            errors.sort_by(f64::total_cmp);
            percent(errors[errors.len() / 2], 1)
        };
        let (after, before) =
            (median(CalibratedTime::error), median(|it| it.before_us / it.measured_us - 1.0));
        let mut lines = vec![format!(
            "The median error of {} is {after}; it was {before}.",
            counted(self.results.len(), "time")
        )];
        let together = listed(self.fitted.iter().filter(|it| it.only_together).map(|it| it.name));
        if !together.is_empty() {
            lines.push(format!(
                "These times fix the following only in a sum with other figures: {together}."
            ));
        }
        if !self.not_fitted.is_empty() {
            lines.push(format!(
                "They cannot fix these, which keep their values: {}.",
                listed(&self.not_fitted)
            ));
        }
        lines.extend_from_slice(&self.advice);
        lines
    }
}

impl fmt::Display for Calibration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ranks, engine) = (counted(self.ranks, "rank"), described(self.target));
        let head =
            format!("Measured and predicted times on {}, {ranks}, for {engine}", self.topology);
        let mut times = vec![row![
            "timed as",
            "size",
            "measured us",
            "predicted us",
            "90% range",
            "error",
            "before us"
        ]];
        times.extend(self.results.iter().map(|it| {
            let [measured, time, before] =
                [it.measured_us, it.time_us, it.before_us].map(|it| fixed(it, 1));
            row![
                it.name,
                show_size(it.bytes),
                measured,
                time,
                range(it.range_us),
                format!("{:+.1}%", 100.0 * it.error()),
                before
            ]
        }));
        let mut figures = vec![row!["figure", "before", "fitted", "unit", "spread"]];
        figures.extend(self.fitted.iter().map(|it| {
            row![it.name, it.before as f32, it.value as f32, it.unit, percent(it.spread, 0)]
        }));
        let parts = [
            self.warnings.clone(),
            [vec![head], table(times, &[0])].concat(),
            table(figures, &[0, 3]),
            self.findings(),
        ];
        let parts = parts.iter().filter(|lines| !lines.is_empty()).map(|lines| lines.join("\n"));
        f.write_str(&Vec::from_iter(parts).join("\n\n"))
    }
}
