//! Runs a Plan on numbers, and predicts its time on a cluster.

mod engine;
mod time;
mod values;

pub use time::{
    Bound, Breakdown, CriticalPath, CriticalStep, Flow, ItemRun, LinkUse, PlanRef, PredictError,
    PredictedRun, SpanKind, TimeEstimate, TimelineSpan, Work, WorkItem, WorkloadError, WorkloadRun,
    bound, bound_on, bus_factor, congestion, count_for, count_of_size, flow_ends, link_gain,
    predict, predict_groups, predict_symmetric, predict_with_bound, predict_workload, time_of,
    time_of_groups, time_of_symmetric, time_workload,
};
pub use values::{
    Inputs, MAX_BYTES, RunError, Values, run_accumulating, run_values, show_element, worked_example,
};
