//! Builds one of the library's algorithms, in the form that suits its size.

use std::sync::Arc;

use hcclang_algorithms::{Blueprint, BuildRequest};

use super::resolve::Form;
use crate::error::{Result, usage};
use crate::memory::{require_operations, require_program};
use crate::options::Options;
use crate::program::SharedProgram;
use crate::text::counted;

/// Up to this many ranks, the library and the model of HCCL write down every rank.
pub const MAX_PLAIN_RANKS: u32 = 128;

/// Up to this many, the library also does so where that gives fewer, larger transfers.
const MAX_UNSPLIT_RANKS: u32 = 512;

/// The Program, which is symmetric if `form` allows that, the cluster is large and the algorithm
/// has a symmetry on it.
pub(super) fn program(
    name: &str,
    request: &BuildRequest,
    form: Form,
    Options { target, context, .. }: &Options,
) -> Result<SharedProgram> {
    let design = || Blueprint::new(name, request).map_err(usage);
    let what = format!("{name} on {}", counted(request.ranks, "rank"));
    if form == Form::Symmetric
        && request.ranks > MAX_PLAIN_RANKS
        && let Some(blueprint) = design()?.symmetric()
        && (request.ranks > MAX_UNSPLIT_RANKS || !blueprint.splits_transfers())
    {
        require_operations(what, blueprint.least_operations(), *target)?;
        let program = context.run("compiling", |interrupt| blueprint.program(interrupt))?;
        return Ok(SharedProgram::symmetric(Arc::new(program), None, |_, _| None));
    }
    let blueprint = design()?;
    require_program(what, blueprint.least_operations(), blueprint.least_transfers(), *target)?;
    let program = context.run("compiling", |interrupt| blueprint.program(interrupt))?;
    Ok(SharedProgram::without_lines(Arc::new(program)))
}
