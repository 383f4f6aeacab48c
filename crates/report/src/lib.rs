//! Predictions as an HTML page and as a trace.
//!
//! [`html`] embeds its data as JSON beside the scripts in `templates/`, which do all the drawing.
//! [`trace`] writes Chrome trace JSON. This crate does no I/O.

mod calibration;
mod lanes;
mod page;
mod step;
mod trace;

use std::collections::HashMap;

use hcclang_ir::Source;
use hcclang_simulate::PredictedRun;

pub use calibration::{CalibrationPoint, calibration_html};
pub use page::html;
pub use step::{StepPicture, StepSpan, StepTask, step_html, step_trace};
pub use trace::trace;

/// The most characters that are shown of a source line.
const MAX_LINE: usize = 240;

/// One algorithm at one size.
#[derive(Debug, Clone, Copy)]
pub struct ReportEntry<'a> {
    /// The algorithm, as it is shown: `allreduce/hccl (nhr)`.
    pub name: &'a str,
    /// The name without the family that does the work, which may change with the size:
    /// `allreduce/hccl`. Entries with the same base name and collective form one curve.
    pub base_name: &'a str,
    /// The collective. Only entries of the same collective are ranked together.
    pub collective: &'a str,
    /// The engine that the time is for, as it is shown.
    pub engine: &'a str,
    /// Its predicted run, with or without a timeline.
    pub prediction: &'a PredictedRun,
    /// The text of source lines by file and line, where it is known.
    pub lines: &'a HashMap<(String, u32), String>,
}

impl<'a> ReportEntry<'a> {
    /// The text of a line, without its indentation and cut to [`MAX_LINE`].
    fn code(&self, source: &Source) -> Option<&'a str> {
        let text = self.lines.get(&(source.file.clone(), source.line))?.trim();
        Some(text.char_indices().nth(MAX_LINE).map_or(text, |(end, _)| &text[..end]))
    }

    /// Whether the timeline was left out, as opposed to empty because the call moves nothing.
    fn lacks_timeline(&self) -> bool {
        self.prediction.timeline.is_empty() && !self.prediction.critical_path.steps.is_empty()
    }
}

/// `file:line`, followed by the step's name if it comes from an imported file.
fn source_location(source: &Source) -> String {
    match &source.step {
        Some(step) => format!("{source}, {step}"),
        None => source.to_string(),
    }
}
