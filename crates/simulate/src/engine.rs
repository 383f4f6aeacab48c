//! Every decision of the simulator that depends on the engine.

use hcclang_ir::aicpu::ChannelMap;
use hcclang_ir::{Engine, Flag, Origin, Plan, Rank, Transfer, ccu};
use hcclang_topology::{Costs, QueueingCosts};

use crate::PlanRef;

/// What a Plan's engine pays for having its tasks enqueued at each call.
pub(crate) fn queueing_costs(plan: &Plan, costs: &Costs) -> QueueingCosts {
    match plan.running_target().engine {
        Engine::Aicpu => costs.aicpu,
        Engine::Generic | Engine::Aiv | Engine::Ccu | Engine::Cpu => QueueingCosts::default(),
    }
}

/// How many tasks, each with a local signal, pass a call from the caller's stream to the engine and
/// back. A recording has them among its steps.
pub(crate) fn handovers(plan: &Plan) -> f64 {
    match plan.target.engine {
        Engine::Aicpu if plan.origin != Origin::Recorded => 2.0,
        Engine::Aicpu | Engine::Generic | Engine::Aiv | Engine::Ccu | Engine::Cpu => 0.0,
    }
}

/// Whether a transfer of so many bytes runs as two loops, one after the other. A recording has each
/// loop as a transfer of its own.
#[inline]
pub(crate) fn takes_two_loops(plan: &Plan, transfer: &Transfer, bytes: u64) -> bool {
    match plan.target.engine {
        Engine::Ccu => {
            let is_fold =
                transfer.sources.len() > 1 + usize::from(transfer.sources[0] == transfer.dst);
            is_fold && bytes > ccu::FOLD_ROW_BYTES && !bytes.is_multiple_of(ccu::FOLD_ROW_BYTES)
        }
        Engine::Generic | Engine::Aiv | Engine::Aicpu | Engine::Cpu => false,
    }
}

/// Whether its queues are cores, which move the data by their own loads and stores.
pub(crate) fn runs_on_cores(engine: Engine) -> bool {
    match engine {
        Engine::Aiv => true,
        Engine::Generic | Engine::Aicpu | Engine::Ccu | Engine::Cpu => false,
    }
}

/// Says on which network layer a signal between two ranks travels.
pub(crate) enum SignalLayers {
    /// On the lowest layer that joins them.
    Lowest,
    /// On the layer of the AICPU channel that has its flag.
    ByChannel(ChannelMap),
}

impl SignalLayers {
    pub fn of(plan: PlanRef) -> Self {
        match plan.base().target.engine {
            Engine::Aicpu => Self::ByChannel(match plan {
                PlanRef::Plain(plan) => ChannelMap::of(plan),
                PlanRef::Symmetric(plan) => plan.channels(),
            }),
            Engine::Generic | Engine::Aiv | Engine::Ccu | Engine::Cpu => Self::Lowest,
        }
    }

    /// The layer of a flag that `rank` sets. `None` is the lowest.
    pub fn layer(&self, rank: Rank, flag: Flag) -> Option<u8> {
        match self {
            Self::Lowest => None,
            Self::ByChannel(channels) => channels.layer_of_flag(rank, flag),
        }
    }
}
