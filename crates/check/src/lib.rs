//! Proves a Plan right, or says why it is not.
//!
//! The checker trusts nothing about where a Plan came from, and shares no logic with the compiler.
//! It proves, in this order and stopping at the first that fails:
//!
//! 1. [`form`]: ranges, peers, fit and the Target's limits, and the rules of its [`engine`];
//! 2. [`flags`]: one run of all queues ends, and every other run pairs signals and waits alike. On
//!    the AICPU, the posts to a channel also run as a kernel would enqueue them;
//! 3. [`memory`]: conflicting accesses are ordered, so this one run stands for all runs, up to the
//!    order of atomic reductions;
//! 4. [`results`]: each output holds the right contributions, once each;
//! 5. [`sequence`]: calls can follow one another without a barrier.
//!
//! [`check_cluster`] adds what depends on a cluster: its [`paths`], and the rules of its links.
//!
//! [`check_symmetric`] proves the same of a Plan that lists one rank of each kind; [`symmetric`] has
//! the argument.
//!
//! [`common_tree`] adds batch [`invariance`].
//!
//! Each pass reports [violations](violation) as data, and [`messages`] words them.
//!
//! The abstract value of an interval of memory is a [term](terms): the tree of reductions over
//! input intervals that produced it.
#![allow(rustdoc::private_intra_doc_links)]

mod clocks;
mod deadlock;
mod engine;
mod error;
mod events;
mod flags;
mod form;
mod history;
mod invariance;
mod memory;
mod messages;
mod mismatch;
mod orbits;
mod order;
mod paths;
mod precedence;
mod proof;
mod proved_form;
mod races;
mod recorded;
mod results;
mod sequence;
mod symmetric;
mod tally;
mod terms;
mod tree;
mod violation;
mod vocabulary;

pub use engine::aicpu::enqueue::{AicpuKernelRun, EnqueuedStep};
pub use error::CheckError;
pub use invariance::{BatchVariance, MAX_TREE_RANKS, ReductionTree, common_tree};
pub use messages::render::{Excerpt, Severity, render};
pub use messages::results::unproved_outputs;
pub use precedence::Precedence;
pub use proof::{ProofReport, Proved, check, check_cluster, check_enqueue_order, roce_layers};
pub use proved_form::ProvedForm;
pub use recorded::{FlowSegment, RecordedPlan, RecordedProof, check_recorded, data_flow};
pub use symmetric::{
    ProvedSymmetric, check_symmetric, check_symmetric_cluster, check_symmetric_enqueue_order,
    symmetric_roce_layers,
};
pub use vocabulary::{Heading, Vocabulary};
