//! Predicts how long calls take on a cluster, and the lower bound for any Plan.
//!
//! A Plan and its sizes become a [`script`], in which each transfer is split into [`phases`], or
//! into passes on the vector [`cores`]. The [`setup`] places scripts on the cluster's ranks, and
//! keeps one rank of those that are alike. [`run`] steps through their queues. Flows start and end in
//! the [`network`], at the rates that [`sharing`] computes. The critical path is then found by a
//! [`trace`]. The [`mod@bound`] uses only the collective and the links.

mod attribution;
mod axes;
mod bound;
mod cores;
mod error;
mod estimate;
mod events;
mod flows;
mod groups;
mod launch;
mod lists;
mod loads;
mod network;
mod paths;
mod phases;
mod predict;
mod prediction;
mod run;
mod script;
mod setup;
mod sharing;
mod simulation;
mod trace;
mod workload;

pub use bound::{bound, bound_on, link_gain};
pub use error::{PredictError, WorkloadError};
pub use estimate::TimeEstimate;
pub use flows::{Flow, flow_ends};
pub use predict::{
    bus_factor, count_for, count_of_size, predict, predict_groups, predict_symmetric,
    predict_with_bound, time_of, time_of_groups, time_of_symmetric,
};
pub use prediction::{
    Bound, Breakdown, CriticalPath, CriticalStep, LinkUse, PredictedRun, SpanKind, TimelineSpan,
};
pub use sharing::congestion;
pub use workload::{
    ItemRun, PlanRef, Work, WorkItem, WorkloadRun, predict_workload, time_workload,
};
