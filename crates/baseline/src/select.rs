//! The algorithm that HCCL's default selectors pick.
//!
//! Each collective has rules for each expansion mode. If a mode has no algorithm for a call, the
//! next is tried: `CCU_MS`, then `CCU_SCHED`, then the AICPU. The AICPU also follows the [AIV](aiv).

use hcclang_ir::{CollectiveKind, DataType, Engine, ExpansionMode, Operator};

use crate::shape::ClusterShape;
use crate::{HcclCall, ModelError, aiv, not_covered};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// The cluster size at which many of the CCU's rules change.
const CCU_RANKS: u64 = 64;
/// The most meshes that the CCU's two-level algorithms take.
const CCU_MESHES: u32 = 16;

/// A name that the selector returns, though no algorithm has it.
pub(crate) const UNREGISTERED: &str = "CcuReduceNHR1DMem2Mem";

/// The algorithm that HCCL picks for a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Selection {
    /// HCCL's name for it, such as `AicpuAllReduceSoleNHR`.
    pub algorithm: &'static str,
    /// The engine that runs it, which may not be the one that was asked for.
    pub engine: Engine,
}

/// The algorithm that HCCL's default selectors pick for a call, whether or not its tasks are
/// modelled. HCCL may still fall back to the AICPU if the CCU's resources do not suffice.
pub fn select(call: &HcclCall) -> Result<Selection, ModelError> {
    if call.mode == ExpansionMode::Aiv
        && let Some(choice) = aiv::select(call)?
    {
        return Ok(Selection { algorithm: choice.algorithm, engine: Engine::Aiv });
    }
    select_on(call, &ClusterShape::of(call.topology)?)
}

pub(crate) fn select_on(call: &HcclCall, shape: &ClusterShape) -> Result<Selection, ModelError> {
    let (collective, lengths) = (call.collective, &call.sizes.lengths);
    if collective.ranks() != shape.ranks || lengths.len() != collective.lengths() as usize {
        not_covered!("the sizes or the cluster are not those of {collective}");
    }
    let bytes_of = |count: u64| count.saturating_mul(call.dtype.bytes() as u64);
    let (bytes, ranks) = (bytes_of(lengths[0]), u64::from(shape.ranks));
    let selector = Selector {
        kind: collective.kind(),
        shape,
        ranks,
        bytes,
        total: match collective.kind() {
            CollectiveKind::ReduceScatterV => {
                bytes_of(lengths.iter().copied().fold(0, u64::saturating_add))
            }
            _ => bytes.saturating_mul(ranks),
        },
        in_place: collective.in_place(),
        dtype: call.dtype,
        reduces_in_software: reduces_in_software(call),
    };
    let on_ccu = match call.mode {
        ExpansionMode::CcuMs => selector.ccu_ms().or_else(|| selector.ccu_sched()),
        ExpansionMode::CcuSched => selector.ccu_sched(),
        ExpansionMode::Aicpu | ExpansionMode::Aiv => None,
    };
    match (on_ccu, selector.aicpu()) {
        (Some(algorithm), _) => Ok(Selection { algorithm, engine: Engine::Ccu }),
        (None, Some(algorithm)) => Ok(Selection { algorithm, engine: Engine::Aicpu }),
        (None, None) => not_covered!("HCCL has no selector for this {}", collective.name()),
    }
}

/// Whether the call has a reduction that neither the links nor the copy engines can do.
pub(crate) fn reduces_in_software(call: &HcclCall) -> bool {
    use CollectiveKind::{AllReduce, Reduce, ReduceScatter, ReduceScatterV};
    matches!(call.collective.kind(), AllReduce | Reduce | ReduceScatter | ReduceScatterV)
        && (call.dtype.bytes() == 8 || call.op == Operator::Prod)
}

#[derive(Clone, Copy)]
struct Selector<'a> {
    kind: CollectiveKind,
    shape: &'a ClusterShape,
    ranks: u64,
    /// Of one block.
    bytes: u64,
    /// Of a block for each rank.
    total: u64,
    in_place: bool,
    dtype: DataType,
    reduces_in_software: bool,
}

impl Selector<'_> {
    fn is_int8(&self) -> bool {
        self.dtype == DataType::Int8
    }

    /// Whether two ranks of one server also send through the Clos, as they do from `least` bytes on.
    fn detours(&self, least: u64) -> bool {
        self.shape.clos_layer.is_some() && self.ranks == 2 && self.bytes >= least
    }

    /// The bytes of a block, times `factor / ranks ^ power`.
    fn scaled(&self, factor: f64, power: i32) -> f64 {
        self.bytes as f64 * factor / (self.ranks as f64).powi(power)
    }

    fn ccu_ms(&self) -> Option<&'static str> {
        use CollectiveKind as K;
        if self.shape.levels > 1 || self.reduces_in_software {
            return None;
        }
        Some(match self.kind {
            K::Broadcast => "CcuMSBroadcastSoleMesh",
            K::Reduce if !self.is_int8() && self.bytes < 8 * MIB => "CcuMSReduceSoleMesh",
            _ if self.in_place => return None,
            K::AllGather if !self.detours(4 * MIB) => "CcuMSAllGatherSoleMesh",
            _ if self.is_int8() => return None,
            K::ReduceScatter if !self.detours(4 * MIB) => "CcuMSReduceScatterSoleMesh",
            K::AllReduce if self.bytes < 512 * KIB => "CcuMSAllReduceSoleMeshOneShot",
            K::AllReduce if !self.detours(8 * MIB) => "CcuMSAllReduceSoleMesh",
            _ => return None,
        })
    }

    fn ccu_sched(&self) -> Option<&'static str> {
        match self.shape.levels {
            _ if self.reduces_in_software => None,
            1 => self.ccu_in_one_server(),
            2 => self.ccu_across_servers(),
            _ => None,
        }
    }

    fn ccu_in_one_server(&self) -> Option<&'static str> {
        use CollectiveKind as K;
        let reduce_limit = if self.ranks < 8 { 8 * MIB - 1 } else { 16 * MIB };
        let is_small = |scaled: f64| scaled < (8 * MIB) as f64;
        Some(match self.kind {
            K::Broadcast => "CcuSchedBroadcastSoleMesh",
            K::Reduce if !self.is_int8() && self.bytes <= reduce_limit => {
                "CcuSchedReduceSoleMeshTwoShot"
            }
            _ if self.in_place => return None,
            K::AllGather if !self.detours(4 * MIB) => "CcuSchedAllGatherSoleMesh",
            K::AllGatherV => "CcuSchedAllGatherVSoleMesh",
            K::Scatter => "CcuSchedScatterSoleMesh",
            K::All2All => "CcuSchedAllToAllSoleMesh",
            K::All2AllV => "CcuSchedAllToAllVSoleMesh",
            _ if self.is_int8() => return None,
            K::AllReduce if self.scaled(8.0, 2) <= (8 * MIB) as f64 => "CcuSchedAllReduceSoleMesh",
            K::ReduceScatter if is_small(self.scaled(8.0, 1)) => "CcuSchedReduceScatterSoleMesh",
            K::ReduceScatterV if self.total < 32 * MIB => "CcuSchedReduceScatterVSoleMesh",
            _ => return None,
        })
    }

    fn ccu_across_servers(&self) -> Option<&'static str> {
        use CollectiveKind as K;
        let Self { ranks, bytes, .. } = *self;
        let (is_flat, share) = (self.shape.mesh_size == 1, bytes / ranks);
        let is_too_large = if ranks < CCU_RANKS { bytes > 64 * MIB } else { share > MIB };
        Some(match self.kind {
            K::Broadcast | K::Reduce if is_too_large => return None,
            K::Broadcast if !is_flat && share <= 16 * KIB && ranks <= CCU_RANKS => {
                "CcuSchedBroadcastSoleMesh"
            }
            K::Broadcast if is_flat || share <= 4 * MIB => "CcuSchedBroadcastSoleNHR",
            K::Broadcast => "CcuSchedBroadcastParallelMeshNHR",
            K::Reduce if is_flat => UNREGISTERED,
            K::Reduce if self.is_int8() => return None,
            K::Reduce if share <= 256 * KIB => "CcuSchedReduceSoleNHR",
            K::Reduce => "CcuSchedReduceParallelMeshNHR",
            K::Scatter if bytes > MIB || ranks > CCU_RANKS => return None,
            K::Scatter if is_flat => "CcuSchedScatterSoleNHR",
            K::Scatter => "CcuSchedScatterParallelMeshNHR",
            _ if self.in_place => return None,
            K::AllReduce => return self.ccu_all_reduce(),
            K::ReduceScatter => return self.ccu_reduce_scatter(),
            _ if ranks > CCU_RANKS => return None,
            K::AllGather => self.ccu_all_gather(),
            K::All2All => "CcuSchedAllToAllSoleMeshMultiLink",
            K::All2AllV if self.is_int8() => return None,
            K::All2AllV if ranks <= 4 => "CcuSchedAllToAllVSoleMesh",
            K::All2AllV => "CcuSchedAllToAllVSoleMeshMultiLink",
            _ => return None,
        })
    }

    fn ccu_all_reduce(&self) -> Option<&'static str> {
        let Self { ranks, bytes, .. } = *self;
        const SEQUENCE: &str = "CcuSchedAllReduceSequenceMeshMesh";
        Some(match () {
            _ if self.shape.mesh_size == 1 => "CcuSchedAllReduceSoleNHR",
            _ if ranks > CCU_RANKS && bytes <= 32 * MIB => SEQUENCE,
            _ if self.is_int8() || bytes > 64 * MIB => return None,
            _ if ranks < CCU_RANKS && bytes <= 512 * KIB => "CcuSchedAllReduceSoleMesh",
            _ if ranks < CCU_RANKS || bytes <= 16 * MIB => SEQUENCE,
            _ => "CcuSchedAllReduceParallelMeshNHR",
        })
    }

    fn ccu_reduce_scatter(&self) -> Option<&'static str> {
        let (Self { ranks, total, .. }, meshes) = (*self, self.shape.meshes());
        const SEQUENCE: &str = "CcuSchedReduceScatterSequenceMeshMesh";
        Some(match () {
            _ if self.bytes >= 32 * MIB => return None,
            _ if self.shape.mesh_size == 1 => "CcuSchedReduceScatterSoleNHR",
            _ if self.is_int8() => return None,
            _ if (ranks, meshes) == (16, 2) && (4 * MIB..=16 * MIB).contains(&total) => {
                "CcuSchedReduceScatterSoleMesh2Die"
            }
            _ if ranks < CCU_RANKS && total < 512 * KIB => "CcuSchedReduceScatterSoleMesh",
            _ if meshes > CCU_MESHES => "CcuSchedReduceScatterSoleNHR",
            _ if ranks < CCU_RANKS && total < 16 * MIB => SEQUENCE,
            _ if ranks == CCU_RANKS && total <= 16 * MIB => SEQUENCE,
            _ if ranks == CCU_RANKS && total <= 128 * MIB => "CcuSchedReduceScatterParallelMeshNHR",
            _ => return None,
        })
    }

    fn ccu_all_gather(&self) -> &'static str {
        let Self { ranks, bytes, .. } = *self;
        match () {
            _ if self.shape.mesh_size == 1 => "CcuSchedAllGatherSoleNHR",
            _ if (ranks <= 8 && bytes <= MIB) || (ranks <= 32 && bytes < 128 * KIB) => {
                "CcuSchedAllGatherSoleMesh"
            }
            _ if self.shape.meshes() > CCU_MESHES => "CcuSchedAllGatherSoleNHR",
            _ if ranks > 8 && bytes < 4 * MIB => "CcuSchedAllGatherSequenceMeshMesh",
            _ => "CcuSchedAllGatherParallelMeshNHR",
        }
    }

    fn aicpu(&self) -> Option<&'static str> {
        use CollectiveKind as K;
        Some(match self.kind {
            K::All2All if self.total > 150 * MIB => "AicpuAllToAllSoleMesh",
            K::All2All => "AicpuAllToAllSoleMeshSingleChannel",
            K::All2AllV => "AicpuAllToAllVSoleMesh",
            K::AllGatherV => "AicpuAllGatherVSoleMesh",
            K::ReduceScatterV if matches!(self.dtype, DataType::Uint64 | DataType::Fp64) => {
                return None;
            }
            K::ReduceScatterV => "AicpuReduceScatterVSoleMesh",
            _ if self.shape.levels == 1 => return self.aicpu_in_one_server(),
            K::AllReduce if self.reduces_in_software => "AicpuAllReduceSoleNHRAicpuReduce",
            K::ReduceScatter if self.reduces_in_software => "AicpuReduceScatterSoleNHRAicpuReduce",
            K::Reduce if self.reduces_in_software => "AicpuReduceSoleNHRAicpuReduce",
            _ => return self.aicpu_by_levels().or_else(|| self.aicpu_flat()),
        })
    }

    fn aicpu_in_one_server(&self) -> Option<&'static str> {
        use CollectiveKind as K;
        let (Self { bytes, total, .. }, has_clos) = (*self, self.shape.clos_layer.is_some());
        let in_hardware = !self.reduces_in_software;
        Some(match self.kind {
            K::AllReduce if in_hardware && self.detours(8 * MIB) => "AicpuAllReduceSoleMeshConcur",
            K::AllReduce if bytes <= 8 * MIB => "AicpuAllReduceSoleMeshOneShot",
            K::AllReduce if !in_hardware || self.scaled(8.0, 2) <= (32 * MIB) as f64 => {
                "AicpuAllReduceSoleMeshTwoShot"
            }
            K::AllReduce if has_clos && bytes > 4 * GIB => "AicpuAllReduceSoleMeshConcur",
            K::AllReduce => "AicpuAllReduceSoleMeshChunkTwoShot",
            K::ReduceScatter if !in_hardware => "AicpuReduceScatterSoleMesh",
            K::ReduceScatter if self.detours(4 * MIB) => "AicpuReduceScatterSoleMeshConcur",
            K::ReduceScatter
                if self.scaled(64.0, 2) > (16 * MIB) as f64 || (has_clos && total > 1536 * MIB) =>
            {
                "AicpuReduceScatterSoleMeshChunk"
            }
            K::ReduceScatter => "AicpuReduceScatterSoleMesh",
            K::AllGather if self.detours(4 * MIB) || (has_clos && total > GIB) => {
                "AicpuAllGatherSoleMeshConcur"
            }
            K::AllGather => "AicpuAllGatherSoleMesh",
            K::Broadcast => "AicpuBroadcastSoleMeshTwoShot",
            K::Reduce if bytes >= 8 * MIB => "AicpuReduceSoleMeshTwoShot",
            K::Reduce => "AicpuReduceSoleMesh",
            K::Scatter => "AicpuScatterSoleMesh",
            _ => return None,
        })
    }

    /// The algorithm that treats the meshes and the layers above them apart, if one is picked.
    fn aicpu_by_levels(&self) -> Option<&'static str> {
        use CollectiveKind as K;
        let Self { ranks, bytes, total, .. } = *self;
        Some(match (self.kind, self.shape.levels) {
            _ if self.shape.mesh_size == 1 => return None,
            (K::AllReduce, 3) => "AicpuAllReduceSequenceMeshConcurNHRNHR",
            (K::ReduceScatter, 3) => "AicpuReduceScatterSequenceMeshConcurNHRNHR",
            (K::AllGather, 3) => "AicpuAllGatherSequenceMeshConcurNHRNHR",
            (_, 3) if !self.shape.is_symmetric => return None,
            (K::Broadcast, 3) => "AicpuBroadcastSequenceMesh1dNHRNHR",
            (K::Reduce, 3) => "AicpuReduceSequenceMesh1DNHRNHR",
            (K::Scatter, 3) => "AicpuScatterSequenceMeshConcurNHRNHR",
            (K::AllReduce, _) if bytes > 4 * GIB => "AicpuAllReduceSequenceMeshConcurNHR",
            (K::AllReduce, _) if bytes > 32 * MIB => "AicpuAllReduceParallelMeshNHR",
            (K::ReduceScatter, _) => match (bytes > 4 * MIB, ranks >= 256 && total >= GIB) {
                (true, false) if total > 4 * GIB => "AicpuReduceScatterSequenceMeshConcurNHR",
                (false, false) => return None,
                _ => "AicpuReduceScatterParallelMeshNHR",
            },
            (K::AllGather, _) => match (bytes > MIB, ranks >= 1024 && total >= GIB) {
                (true, false) if total > 4 * GIB => "AicpuAllGatherSequenceMeshConcurNHR",
                (false, false) => return None,
                _ => "AicpuAllGatherParallelMeshNHR",
            },
            (K::Broadcast, _) => "AicpuBroadcastParallelMeshNHR",
            (K::Reduce, _) => "AicpuReduceParallelMeshNHR",
            (K::Scatter, _) => "AicpuScatterParallelMeshNHR",
            _ => return None,
        })
    }

    fn aicpu_flat(&self) -> Option<&'static str> {
        use CollectiveKind as K;
        Some(match self.kind {
            K::AllReduce => "AicpuAllReduceSoleNHR",
            K::ReduceScatter => "AicpuReduceScatterSoleNHR",
            K::AllGather => "AicpuAllGatherSoleNHR",
            K::Broadcast => "AicpuBroadcastSoleNHR",
            K::Reduce => "AicpuReduceSoleNHR",
            K::Scatter => "AicpuScatterSoleNHR",
            _ => return None,
        })
    }
}
