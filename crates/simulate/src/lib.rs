//! Runs a Plan on numbers, and predicts its time on a cluster.

mod time;
mod values;

pub use time::{Bound, Breakdown, CriticalPath, CriticalStep, LinkUse, Prediction, Span, SpanKind};
pub use values::{Inputs, MAX_BYTES, RunError, Values, run_values};
