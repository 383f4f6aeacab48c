//! The private extension module behind the `hcclang` package.

#[cfg(target_os = "linux")]
mod arrays;
mod chunk;
mod collective;
#[cfg(target_os = "linux")]
mod communicator;
mod emulation;
mod fault;
mod generation;
mod language;
mod library;
#[cfg(target_os = "linux")]
mod mail;
mod plan;
#[cfg(target_os = "linux")]
mod plugins;
mod prediction;
mod program;
#[cfg(target_os = "linux")]
mod relay;
mod serving;
mod synthesis;
mod topology;
mod tuning;
mod worker;

use std::fmt::Display;

use pyo3::prelude::*;

/// Each pass frees tables that the next can use. The system allocator hands them back to the kernel
/// instead, and faulting them in again takes a third of the time on large Plans.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Python gets times in microseconds.
const MICRO: f64 = 1e6;

pyo3::import_exception!(hcclang._errors, UsageError);

/// An error that is the caller's to mend.
fn usage(error: impl Display) -> PyErr {
    UsageError::new_err(error.to_string())
}

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::chunk::{Chunk, Slices};
    #[pymodule_export]
    use crate::collective::Collective;
    #[pymodule_export]
    use crate::fault::Fault;
    #[pymodule_export]
    use crate::language::{
        Group, chunk_copy, chunk_copy_reduce, chunk_init, chunk_slice, group, submit,
    };
    #[pymodule_export]
    use crate::library::{
        add_pattern, build_algorithm, catalog, collective_name, is_library_name, is_rooted,
        library_entry,
    };
    #[pymodule_export]
    use crate::plan::{Plan, Proof, data_type, near_miss, operator, read_counts, read_plans};
    #[pymodule_export]
    use crate::prediction::{Prediction, draw, is_recording, launches_kernels};
    #[pymodule_export]
    use crate::program::Program;
    #[pymodule_export]
    use crate::serving::first_serving;
    #[pymodule_export]
    use crate::synthesis::synthesize;
    #[pymodule_export]
    use crate::topology::Topology;
    #[pymodule_export]
    use crate::tuning::tune;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::emulation::register(module)?;
        crate::generation::register(module)?;
        module.add("open_program", crate::language::open_program(module.py())?)?;
        #[cfg(target_os = "linux")]
        crate::communicator::register(module)?;
        #[cfg(target_os = "linux")]
        crate::plugins::register(module)?;
        #[cfg(target_os = "linux")]
        module.add_class::<crate::mail::Mail>()?;
        #[cfg(target_os = "linux")]
        module.add_class::<crate::relay::Relay>()?;
        module.add("MAX_FILE_BYTES", hcclang_formats::MAX_FILE_BYTES)?;
        module.add("MAX_TOPOLOGY_BYTES", hcclang_topology::FILE_BYTES)?;
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}
