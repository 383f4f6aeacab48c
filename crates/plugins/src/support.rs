//! Which settings of `HCCL_ALGO` HCCL heeds on a cluster. The sources are the support tables of its
//! user guide, and HCOMM's `alg_configurator.cc`.

use hcclang_ir::CollectiveKind::{self, *};
use hcclang_topology::{Chip, Level0Shape};

use crate::Cause;
use crate::wire::Facts;

/// An Ascend cluster, as far as it decides that.
pub struct Support {
    chip: Chip,
    /// Whether it has several servers, or both halves of a 16-card A2.
    has_level_1: bool,
    has_pods: bool,
    has_unequal_servers: bool,
}

impl Support {
    /// `None` unless the chip is an Ascend NPU.
    pub fn of(facts: &Facts) -> Option<Self> {
        let chip = facts.chip.parse().ok().filter(|&chip| chip != Chip::Other)?;
        let servers = facts.layers.first()?;
        let has_halves = chip == Chip::A2 && facts.topology != Level0Shape::Mesh1d.name();
        Some(Self {
            chip,
            has_level_1: servers.len() > 1 || has_halves,
            has_pods: facts.layers.get(1).is_some_and(|pods| pods.len() > 1),
            has_unequal_servers: servers.iter().any(|&size| size != servers[0]),
        })
    }

    /// Whether `level1` has anything to join.
    pub fn has_level_1(&self) -> bool {
        self.has_level_1
    }

    /// Why HCCL does not take the cost selector's grammar here.
    pub fn against_executors(&self) -> Option<Cause> {
        let chip = self.chip;
        (chip != Chip::Ascend950)
            .then(|| format!("chip {chip} takes only the form level0:NA;level1:ALGORITHM"))
    }

    /// Why HCCL ignores an algorithm, by its name there, on level 1 or 2.
    pub fn against(&self, level: usize, algorithm: &str, kind: CollectiveKind) -> Option<Cause> {
        let chip = self.chip;
        let is_sliced = matches!(kind, AllReduce | AllGather | ReduceScatter);
        if level == 1 && !self.has_level_1 {
            return Some("level1 is between servers, and there is only one".to_owned());
        }
        if level == 2 && !self.has_pods {
            return Some("level2 is between pods, and there is only one".to_owned());
        }
        if self.has_unequal_servers && chip != Chip::Ascend950 && !(chip == Chip::A3 && is_sliced) {
            return Some(format!("chip {chip} chooses for itself where servers differ in size"));
        }
        let is_supported = match (chip, algorithm) {
            (Chip::Ascend950, _) => algorithm == "NHR" && kind != All2All,
            (Chip::A3, "H-D_R") => level == 2 && kind != All2All,
            (Chip::A3, "pipeline") => level == 2 && is_sliced,
            (Chip::A3, "NHR_V1" | "pairwise") => false,
            (_, "ring") => is_sliced || matches!(kind, Reduce | Scatter),
            (_, "H-D_R") => is_sliced || matches!(kind, Reduce | Broadcast),
            (_, "NHR" | "NB") => is_sliced || matches!(kind, Broadcast | Scatter),
            (_, "NHR_V1") => is_sliced || kind == Broadcast,
            (Chip::A2 | Chip::A3, "AHC" | "AHC_BROKE") => level == 1 && is_sliced,
            (Chip::A2, "pipeline") => is_sliced || kind == All2All,
            (_, "pairwise") => kind == All2All,
            _ => false,
        };
        (!is_supported).then(|| format!("chip {chip} has no such {kind} on that level"))
    }
}
