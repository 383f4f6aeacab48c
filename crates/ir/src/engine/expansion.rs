//! HCCL's expansion modes.

use super::Engine;

/// The engine that a communicator asks HCCL for. HCCL may fall back from `CcuMs` to `CcuSched`, and
/// from any to the AICPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ExpansionMode {
    /// The CCU, with the quota for reductions in its own buffers.
    CcuMs,
    /// The CCU, with the quota for scheduling transfers.
    CcuSched,
    /// The vector cores.
    Aiv,
    /// The AICPU, which is HCCL's default.
    Aicpu,
}

crate::spellings!(ExpansionMode, "engine",
    Aicpu => ["aicpu", "aicpu-ts"],
    CcuSched => ["ccu", "ccu-sched"],
    CcuMs => ["ccu-ms"],
    Aiv => ["aiv"],
);

impl ExpansionMode {
    /// As `HCCL_OP_EXPANSION_MODE` spells it.
    pub fn variable(self) -> &'static str {
        match self {
            Self::CcuMs => "CCU_MS",
            Self::CcuSched => "CCU_SCHED",
            Self::Aiv => "AIV",
            Self::Aicpu => "AI_CPU",
        }
    }

    /// The mode in which HCCL competes with an operator for this engine, if it has one.
    pub fn of(engine: Engine) -> Option<Self> {
        match engine {
            Engine::Aicpu => Some(Self::Aicpu),
            Engine::Ccu => Some(Self::CcuSched),
            Engine::Aiv => Some(Self::Aiv),
            Engine::Generic | Engine::Cpu => None,
        }
    }
}
