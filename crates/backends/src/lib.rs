//! C++ operator projects from proved Plans.
//!
//! A [`Backend`] takes a Plan through three stages: it *legalizes* it, *schedules* it, and *emits*
//! its tables and files. Each engine has a folder with its code and its templates, and [`backend()`]
//! picks one. `common` has what all engines share, and `plugin` puts any engine's operator into
//! HCCL's plugin format.
//!
//! This crate returns files as data and opens none.

mod aicpu;
mod aiv;
mod backend;
mod ccu;
mod common;
mod error;
mod front;
mod legalize;
mod plugin;
mod project;

use hcclang_ir::{Engine, Interrupt};

pub use aicpu::symmetric_called_in_place;
pub use backend::{Backend, CompetitionTemplate};
pub use common::cluster::relies_on_server_order;
pub use common::operator::relays;
pub use error::Error;
pub use legalize::{compile_legal, legalize, legalize_compiled, program_for_bundle};
pub use project::{File, FileKind, Frame, Project, Request, STAMP};

/// Every back end, in the order in which messages list them.
pub const BACKENDS: [&dyn Backend; 3] = [&aicpu::AicpuBackend, &ccu::CcuBackend, &aiv::AivBackend];

/// The back end of an engine, if operators are generated for it.
pub fn backend(engine: Engine) -> Option<&'static dyn Backend> {
    match engine {
        Engine::Aicpu => Some(&aicpu::AicpuBackend),
        Engine::Ccu => Some(&ccu::CcuBackend),
        Engine::Aiv => Some(&aiv::AivBackend),
        Engine::Generic | Engine::Cpu => None,
    }
}

/// Generates an operator from Plans that [`legalize()`] has accepted or made. Some may be for the
/// AIV instead of the back end's own engine.
pub fn generate(
    backend: &dyn Backend,
    request: &Request,
    interrupt: &Interrupt,
) -> Result<Project, Error> {
    match request.frame {
        Frame::Plugin { title } => plugin::generate(backend, request, title, interrupt),
        Frame::Project | Frame::Template | Frame::Part => front::emit(backend, request, interrupt),
    }
}
