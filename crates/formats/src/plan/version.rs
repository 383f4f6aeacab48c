//! The name of the Plan format, and what its versions differ in.

use hcclang_ir::{Engine, Plan, Target};

use super::field::Text;

pub const FORMAT: &str = "hcclang-plan";
/// The latest version. Version 2 changed what target `aicpu` allows, version 3 added the AIV's
/// targets and atomic reductions, and version 4 symmetries and repeats.
pub const VERSION: u32 = 4;
pub const SYMMETRIC_VERSION: u32 = 4;

/// The earliest version that can say all of a plain Plan, which is the one that is written.
pub fn version_for(plan: &Plan) -> u32 {
    match plan.target.engine {
        _ if plan.transfers().any(|(_, transfer)| transfer.atomic) => 3,
        Engine::Aiv => 3,
        Engine::Aicpu => 2,
        Engine::Generic | Engine::Ccu | Engine::Cpu => 1,
    }
}

/// The Target that a file of some version means by a name. A file may name that of AIV recordings,
/// though nothing is compiled for it.
pub fn target_in(version: u32, name: &Text) -> Result<Target, String> {
    if name.text().is_some_and(|name| name.eq_ignore_ascii_case(Target::AIV_RECORDED.name)) {
        return Ok(Target::AIV_RECORDED);
    }
    Ok(match name.name()?.unwrap_or(Target::GENERIC) {
        Target::AICPU if version == 1 => Target::AICPU_V1,
        named => named,
    })
}
