//! Runs a Plan on numbers, and predicts its time on a cluster.

mod engine;
mod time;
mod values;

pub use time::{
    Bound, Breakdown, CriticalPath, CriticalStep, Flow, LinkUse, PredictError, PredictedRun,
    SpanKind, TimeEstimate, TimelineSpan, bound, bound_on, bus_factor, congestion, count_for,
    count_of_size, flow_ends, link_gain, predict, time_of,
};
pub use values::{
    Inputs, MAX_BYTES, RunError, Values, run_accumulating, run_values, show_element, worked_example,
};
