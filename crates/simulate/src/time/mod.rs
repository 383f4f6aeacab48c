//! Predicts how long a Plan takes on a cluster, and the lower bound for any Plan.
//!
//! [`run`] steps through the queues and splits each transfer into [`phases`], or into passes on
//! the vector [`cores`]. Their flows start and
//! end in the [`network`], at the rates that [`sharing`] computes. The [`mod@bound`] uses only the
//! collective and the links.

mod attribution;
mod bound;
mod chain;
mod cores;
mod error;
mod estimate;
mod flows;
mod launch;
mod network;
mod phases;
mod predict;
mod prediction;
mod run;
mod sharing;

pub use bound::{bound, bound_on, link_gain};
pub use error::PredictError;
pub use estimate::TimeEstimate;
pub use flows::{Flow, flow_ends};
pub use predict::{bus_factor, count_for, count_of_size, predict, time_of};
pub use prediction::{
    Bound, Breakdown, CriticalPath, CriticalStep, LinkUse, PredictedRun, SpanKind, TimelineSpan,
};
pub use sharing::congestion;
