//! Finds a fast algorithm for a collective, a cluster and a size.
//!
//! Each of the [`FAMILIES`] submits Programs to the [`search`], which compiles, times and proves
//! them with [`evaluate`], and keeps the fastest.
//!
//! - [`library`] submits the library's algorithms, and [`leaves`] fits some to a group's switches.
//! - [`trees`] serves the collectives that broadcast or reduce, on an [`overlay`] of the cluster.
//! - [`paths`] serves those that only move blocks, and divides them among paths with the [`split`]
//!   LP.
//!
//! The last two make a [`schedule`], which [`timetable`] orders and [`lower`] writes as a Program.
//!
//! A regular cluster is a [`grid`]. There [`pipeline`] serves any number of ranks, and [`staged`] suits
//! the engines that pay for each transfer. [`forms`] has what differs between plain and symmetric
//! candidates, and [`budget`] decides which are begun.
//!
//! Two more families are designed for the CCU's dies, and share [`hubs`]: [`direct`] for small
//! sizes, and [`cells`] for large ones. On the AICPU, [`pairs`] and [`pushed`] take the place of
//! the first, and on the vector cores [`sliced`] does.
//!
//! The V variants have [their own search](varied). [`one_tree`] has batch-invariant reductions.
#![allow(rustdoc::private_intra_doc_links)]

mod budget;
mod cells;
mod direct;
mod engine;
mod evaluate;
mod forms;
mod grid;
mod hubs;
mod leaves;
mod library;
mod lower;
mod one_tree;
mod overlay;
mod pairs;
mod paths;
mod pipeline;
mod problem;
mod pushed;
mod request;
mod result;
mod schedule;
mod search;
mod sliced;
mod split;
mod staged;
mod timetable;
mod trees;
mod varied;
mod wiring;

use hcclang_ir::Interrupt;

pub use budget::{Allowance, Excess, until};
pub use evaluate::CandidateError;
pub use forms::{AnyProgram, CompiledPlan, LibraryDesign, MAX_PLAIN_RANKS, timed, timing_work};
pub use library::FEW_RANKS;
pub use one_tree::{one_tree_programs, spanning_tree_programs};
use problem::Problem;
pub use request::{MAX_RANKS, SynthesisRequest};
pub use result::{HcclBaseline, StopReason, SynthesisError, SynthesisProgress, SynthesisResult};
use search::{CandidateFamily, Search};
pub use varied::samples::{mean_estimate, mean_of};

/// In the order in which they are explored. The first ones quickly give a correct algorithm.
const FAMILIES: &[CandidateFamily] = &[
    CandidateFamily { name: "the library", explore: library::early },
    CandidateFamily { name: "pipelines", explore: pipeline::explore },
    CandidateFamily { name: "the library", explore: library::first_result },
    CandidateFamily { name: "leaves", explore: |it| it.with_every_rank(leaves::explore) },
    CandidateFamily { name: "direct sums", explore: |it| it.with_every_rank(direct::explore) },
    CandidateFamily { name: "sums in pairs", explore: pairs::explore },
    CandidateFamily { name: "sliced folds", explore: sliced::explore },
    CandidateFamily { name: "direct writes", explore: pushed::explore },
    CandidateFamily { name: "stages", explore: staged::explore },
    CandidateFamily { name: "cells", explore: |it| it.with_every_rank(cells::early) },
    CandidateFamily { name: "trees", explore: |it| it.with_every_rank(trees::explore) },
    CandidateFamily { name: "paths", explore: |it| it.with_every_rank(paths::explore) },
    CandidateFamily { name: "cells", explore: cells::late },
    CandidateFamily { name: "the library", explore: library::late },
];

/// Searches for the algorithm with the least predicted time.
///
/// `on_progress` is called many times a second, from another thread. Once `interrupt` is raised,
/// this returns the best algorithm so far, and fails only if there is none yet.
pub fn synthesize(
    request: &SynthesisRequest,
    on_progress: &(dyn Fn(SynthesisProgress) + Sync),
    interrupt: &Interrupt,
) -> Result<SynthesisResult, SynthesisError> {
    let started = std::time::Instant::now();
    let deadline = request.budget.and_then(|budget| started.checked_add(budget));
    if request.kind.is_varied() {
        return varied::synthesize(request, deadline, on_progress, interrupt);
    }
    Search::new(Problem::new(*request, interrupt)?).run(FAMILIES, deadline, on_progress, interrupt)
}
