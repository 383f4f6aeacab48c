//! The private extension module behind the `hcclang` package. It converts values, and no more.
// For `memory`; `.cargo/config.toml` allows it.
#![feature(alloc_error_hook)]

#[cfg(target_os = "linux")]
mod algorithm;
#[cfg(target_os = "linux")]
mod arrays;
mod chunk;
mod cluster;
mod collective;
#[cfg(target_os = "linux")]
mod communicator;
mod each_rank;
mod error;
mod job;
mod json;
mod language;
mod loaded;
#[cfg(target_os = "linux")]
mod mail;
mod memory;
mod names;
mod options;
mod patterns;
mod plan;
#[cfg(target_os = "linux")]
mod plugins;
#[cfg(target_os = "linux")]
mod process_verbs;
mod product;
mod program;
mod progress;
#[cfg(target_os = "linux")]
mod relay;
mod source;
mod verbs;
mod worker;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[cfg(target_os = "linux")]
    #[pymodule_export]
    use crate::{
        algorithm::Algorithm,
        communicator::guard::{CallCounter, Guard, Pairwise},
        communicator::queue::Queue,
        communicator::{Communicator, Window, launched_rank},
        mail::Mail,
        process_verbs::{bench, emulate, plugins, sdk},
        relay::Relay,
    };
    #[pymodule_export]
    use crate::{
        chunk::{Chunk, Slices},
        cluster::Cluster,
        collective::Collective,
        each_rank::{EachRank, PerRank, RankIndex, each_rank, per_rank},
        job::{is_job, job_algorithms, job_text, layout_groups, predict_job, save_job, tune_job},
        language::{Group, chunk_copy, chunk_copy_reduce, chunk_init, chunk_slice, group, submit},
        loaded::LoadedSource,
        names::{
            accumulation, collective_name, data_type, is_library_name, operator, read_counts,
            require_file,
        },
        patterns::add_pattern,
        plan::Plan,
        program::Program,
        verbs::{
            bundle, calibrate, check, compile, counts, generate, library, plan_text, predict,
            simulate, synthesize, topo, tune,
        },
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::memory::unwind_when_refused();
        module.add("open_program", crate::language::open_program(module.py())?)?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
