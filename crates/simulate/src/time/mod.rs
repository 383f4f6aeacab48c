//! Predicts how long a Plan takes on a cluster, and how long any Plan must.

mod prediction;

pub use prediction::{
    Bound, Breakdown, CriticalPath, CriticalStep, LinkUse, Prediction, Span, SpanKind,
};
