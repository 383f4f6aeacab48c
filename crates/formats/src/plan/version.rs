//! The name of the Plan format, and what its versions differ in.

use hcclang_ir::{Engine, Target};

pub const FORMAT: &str = "hcclang-plan";
/// The latest version. It differs from version 1 only in what target `aicpu` allows.
pub const VERSION: u32 = 2;

/// The earliest version that can say what a Plan's Target allows, which is the one that is written.
pub fn version_for(target: Target) -> u32 {
    match target.engine {
        Engine::Aicpu => 2,
        Engine::Generic | Engine::Aiv | Engine::Ccu | Engine::Cpu => 1,
    }
}

/// The Target that a file of some version means by a name.
pub fn target_in(version: u32, named: Target) -> Target {
    if version < version_for(named) { Target::AICPU_V1 } else { named }
}
