//! Every decision of the checker that depends on the engine. Each engine's rules have a folder.

pub mod aicpu;
mod aiv;
mod ccu;

use hcclang_ir::aicpu::ChannelMap;
use hcclang_ir::{Engine, Fault, Interrupt, Interrupted, Plan, Target};
use hcclang_topology::Topology;

use crate::orbits::Orbits;
use crate::{AicpuKernelRun, CheckError};

/// How many plain flags a rank may set on one peer. `None` means no limit.
pub fn plain_peer_flags(target: &Target) -> Option<u32> {
    match target.engine {
        // The limit depends on how many channels the pair has, so `aicpu::check` applies it.
        Engine::Aicpu => Some(u32::MAX),
        Engine::Generic | Engine::Aiv | Engine::Ccu | Engine::Cpu => {
            target.peer_flags.map(|all| all - 1)
        }
    }
}

/// Checks the engine's rules on a Plan that is well formed otherwise. Returns the channel posts
/// that must run in the order in which they are enqueued.
pub fn check_rules(plan: &Plan, interrupt: &Interrupt) -> Result<Vec<AicpuKernelRun>, CheckError> {
    match plan.target.engine {
        Engine::Aicpu => aicpu::check(plan, &ChannelMap::of(plan), interrupt),
        Engine::Ccu => ccu::check(plan, interrupt).map(|()| Vec::new()),
        Engine::Aiv if plan.target != Target::AIV_RECORDED => {
            aiv::check(plan, interrupt).map(|()| Vec::new())
        }
        Engine::Generic | Engine::Aiv | Engine::Cpu => Ok(Vec::new()),
    }
}

/// Whether the engine's rules can be proved on the representatives of a symmetry. A Plan for any other
/// engine is unrolled.
pub fn judges_representatives(target: &Target) -> bool {
    match target.engine {
        Engine::Generic | Engine::Aicpu | Engine::Cpu => true,
        Engine::Ccu | Engine::Aiv => false,
    }
}

/// Whether the Plan itself must make every exit follow every entry, which banks rely on.
pub fn needs_all_entries(target: &Target) -> bool {
    match target.engine {
        Engine::Aiv => target.banked,
        // The CPU's executor does it for any Plan.
        Engine::Generic | Engine::Aicpu | Engine::Ccu | Engine::Cpu => false,
    }
}

/// Whether a fold of 16-bit floats is rounded only at its end, and not after each source.
pub fn rounds_folds_once(target: &Target) -> bool {
    match target.engine {
        Engine::Ccu => true,
        Engine::Generic | Engine::Aicpu | Engine::Aiv | Engine::Cpu => false,
    }
}

/// Checks the engine's rules that depend on the cluster's chips and links.
pub fn check_cluster_rules(
    orbits: Orbits,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    match orbits.plan().target.engine {
        Engine::Aicpu => aicpu::links::check(orbits, topology, interrupt),
        Engine::Aiv => aiv::reach::check(orbits.plan(), topology, interrupt),
        Engine::Generic | Engine::Ccu | Engine::Cpu => Ok(Vec::new()),
    }
}
