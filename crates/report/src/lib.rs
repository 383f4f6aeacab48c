//! Predictions as an HTML page and as a trace.
//!
//! [`html`] embeds its data as JSON beside the scripts in `templates/`, which do all the drawing.
//! [`trace`] writes Chrome trace JSON. This crate does no I/O.

mod lanes;
mod page;
mod trace;

use std::collections::HashMap;

use hcclang_ir::Source;
use hcclang_simulate::Prediction;

pub use page::html;
pub use trace::trace;

/// The characters shown of a source line.
const MAX_LINE: usize = 240;

/// One algorithm at one size.
#[derive(Debug, Clone, Copy)]
pub struct Entry<'a> {
    /// The algorithm. Entries of one name and collective form a curve over their sizes. So do those
    /// that differ in a closing remark, as `allreduce/hccl (nhr)` and `allreduce/hccl (mesh)` do.
    pub name: &'a str,
    /// What it does. Only entries of one collective are ranked together.
    pub collective: &'a str,
    /// The engine that the time is for, in the words to show beside it.
    pub engine: &'a str,
    /// Its predicted run, with or without a timeline.
    pub prediction: &'a Prediction,
    /// The text of source lines by file and line, where it is known.
    pub lines: &'a HashMap<(String, u32), String>,
}

impl<'a> Entry<'a> {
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

/// `file:line`, and an imported file's name for the step.
fn place(source: &Source) -> String {
    match &source.step {
        Some(step) => format!("{source}, {step}"),
        None => source.to_string(),
    }
}
