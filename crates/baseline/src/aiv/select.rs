//! Which kernel HCCL launches in its AIV mode, and with how many blocks.

use hcclang_ir::{CollectiveKind as Kind, DataType, Operator};
use hcclang_topology::{Chip, Level0Shape};

use super::{Kernel, KernelChoice, a2_a3, ascend950};
use crate::{HcclCall, ModelError, not_covered};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// The most blocks of a launch on an A2 or A3, and on a 950.
const OLD_BLOCKS: u32 = 48;
const BLOCKS: u32 = 56;

/// `None` if HCCL falls back to another engine.
pub fn select(call: &HcclCall) -> Result<Option<KernelChoice>, ModelError> {
    let (collective, topology) = (call.collective, call.topology);
    let (kind, ranks, name) = (collective.kind(), topology.ranks(), topology.name());
    if collective.ranks() != ranks || call.sizes.lengths.len() != collective.lengths() as usize {
        not_covered!("the sizes or the cluster are not those of {collective}");
    }
    if ranks == 1 {
        not_covered!("HCCL picks no algorithm for one rank");
    }
    if matches!(kind, Kind::Gather | Kind::SendRecv | Kind::Custom) {
        not_covered!("HCCL has no selector for this {}", collective.name());
    }
    if !topology.links_down().is_empty() {
        not_covered!("HCCL does not route around links that are down");
    }
    if let Some(cause) = (1..ranks).find_map(|peer| topology.aiv_channel(0, peer, None).err()) {
        not_covered!("HCCL's kernels are modelled only where they reach every peer, and {cause}");
    }
    let longest = call.sizes.lengths.iter().copied().max().unwrap_or(0);
    let rules = Rules { kind, ranks, bytes: longest.saturating_mul(call.dtype.bytes() as u64) };
    let reduces =
        matches!(kind, Kind::AllReduce | Kind::Reduce | Kind::ReduceScatter | Kind::ReduceScatterV);
    let is_atomic = |dtype| {
        use DataType::{Bf16, Fp16, Fp32, Int8, Int16, Int32};
        matches!(dtype, Int8 | Int16 | Int32 | Fp16 | Bf16 | Fp32)
    };
    // The 950's kernels add 64-bit integers in the vector unit.
    let has_type =
        is_atomic(call.dtype) || (topology.chip().is_950() && call.dtype == DataType::Int64);
    Ok(match topology.chip() {
        _ if reduces && (call.op == Operator::Prod || !has_type) => None,
        Chip::A2 => rules.on_a2(),
        Chip::A3 if topology.servers().len() == 1 => rules.in_a3_server(),
        Chip::A3 => rules.across_a3_servers(),
        Chip::Ascend950 if topology.level0_shape() == Level0Shape::Mesh1d => rules.on_950(),
        Chip::Ascend950 | Chip::Ascend910 | Chip::Other => {
            not_covered!("HCCL's rules for the vector cores of {name} are not modelled")
        }
    })
}

#[derive(Clone, Copy)]
struct Rules {
    kind: Kind,
    ranks: u32,
    /// Of the longest block.
    bytes: u64,
}

fn choice(algorithm: &'static str, kernel: Kernel, blocks: u32) -> KernelChoice {
    KernelChoice { algorithm, kernel: Some(kernel), blocks, is_one_shot: false }
}

impl KernelChoice {
    fn one_shot(self) -> Self {
        Self { is_one_shot: true, ..self }
    }
}

impl Rules {
    fn on_a2(self) -> Option<KernelChoice> {
        let is_served = match self.kind {
            Kind::AllReduce | Kind::All2All | Kind::All2AllV => true,
            Kind::Broadcast => self.bytes <= 4096 * MIB,
            _ => self.bytes <= 256 * MIB,
        };
        self.in_one_server(2 * MIB).filter(|_| is_served)
    }

    fn in_a3_server(self) -> Option<KernelChoice> {
        let Self { kind, ranks, bytes } = self;
        let is_served = match kind {
            Kind::AllReduce => bytes / u64::from(ranks) <= MIB,
            Kind::ReduceScatter => bytes <= MIB,
            Kind::AllGather | Kind::All2All => bytes <= 512 * KIB,
            Kind::Broadcast => ranks <= 8 && bytes <= 4096 * MIB,
            Kind::All2AllV => {
                let cores = if 4 * ranks > OLD_BLOCKS { 3 } else { 4 };
                return Some(choice(
                    "AlltoAllMeshAivExecutor",
                    a2_a3::spread_all_to_all,
                    cores * ranks,
                ));
            }
            _ => false,
        };
        self.in_one_server(MIB).filter(|_| is_served)
    }

    /// A ReduceScatter is small up to blocks of `small_sum` bytes.
    fn in_one_server(self, small_sum: u64) -> Option<KernelChoice> {
        use a2_a3::*;
        let Self { kind, ranks, bytes } = self;
        let named = |names: [&'static str; 2]| names[usize::from(kind.is_varied())];
        Some(match kind {
            Kind::AllReduce if bytes <= 64 * KIB => {
                choice("AllReduceMeshAivSmallCountExecutor", one_shot_all_reduce, ranks).one_shot()
            }
            Kind::AllReduce if bytes < 16 * MIB => {
                choice("AllReduceMeshAivSmallCountExecutor", two_shot_all_reduce, ranks)
            }
            Kind::AllReduce => choice("AllReduceMeshAivExecutor", large_all_reduce, 2 * ranks),
            Kind::AllGather | Kind::AllGatherV if bytes <= 700 * KIB => choice(
                named([
                    "AllGatherMeshAivSmallCountExecutor",
                    "AllGatherVMeshAivSmallCountExecutor",
                ]),
                small_all_gather,
                ranks,
            ),
            Kind::AllGather | Kind::AllGatherV => choice(
                named(["AllGatherMeshAivExecutor", "AllGatherVMeshAivExecutor"]),
                large_all_gather,
                ranks + 1,
            ),
            Kind::ReduceScatter | Kind::ReduceScatterV if bytes <= small_sum => choice(
                named([
                    "ReduceScatterMeshAivSmallCountExecutor",
                    "ReduceScatterVMeshAivSmallCountExecutor",
                ]),
                small_reduce_scatter,
                ranks,
            ),
            Kind::ReduceScatter | Kind::ReduceScatterV => choice(
                named(["ReduceScatterMeshAivExecutor", "ReduceScatterVAIVBigCountExecutor"]),
                large_reduce_scatter,
                2 * ranks,
            ),
            Kind::All2All if bytes < 512 * KIB => {
                choice("AlltoAllMeshAivSmallCountExecutor", spread_all_to_all, ranks)
            }
            Kind::All2All | Kind::All2AllV => {
                choice("AlltoAllMeshAivExecutor", large_all_to_all, 2 * ranks)
            }
            Kind::Broadcast if bytes <= TILE => {
                choice("BroadcastMeshAivExecutor", small_broadcast, ranks).one_shot()
            }
            Kind::Broadcast => choice("BroadcastMeshAivExecutor", large_broadcast, ranks),
            _ => return None,
        })
    }

    fn across_a3_servers(self) -> Option<KernelChoice> {
        use a2_a3::*;
        let Self { kind, ranks, bytes } = self;
        let cores = match ranks {
            _ if ranks > 24 || bytes < 28 * KIB => 1,
            _ if ranks > 16 || bytes < 112 * KIB => 2,
            13.. => 3,
            _ => 4,
        };
        let (blocks, spread) = (ranks.min(OLD_BLOCKS), (cores * ranks).min(OLD_BLOCKS));
        let limit = |of_many| match ranks {
            ..=6 => MIB,
            7..=16 => 512 * KIB,
            _ => of_many,
        };
        Some(match kind {
            Kind::AllReduce if bytes <= 512 * KIB || (ranks > 8 && bytes < 8 * MIB) => {
                choice("AllReduceMeshAivFor91093Executor", spread_all_reduce, blocks)
            }
            Kind::AllGather if bytes <= limit(32 * KIB) => {
                choice("AllGatherMeshAivFor91093Executor", spread_all_gather, spread)
            }
            Kind::ReduceScatter if bytes <= limit(128 * KIB) => {
                choice("ReduceScatterMeshAivFor91093Executor", spread_reduce_scatter, spread)
            }
            Kind::All2All | Kind::All2AllV => {
                choice("AlltoAllMeshAivFor91093Executor", spread_all_to_all, blocks)
            }
            Kind::Broadcast if bytes <= 512 * KIB || (ranks > 8 && bytes <= MIB) => KernelChoice {
                algorithm: "BroadcastMeshAivFor91093Executor",
                kernel: None,
                blocks,
                is_one_shot: false,
            },
            _ => return None,
        })
    }

    fn on_950(self) -> Option<KernelChoice> {
        use ascend950::*;
        let Self { kind, ranks, bytes } = self;
        let is_whole = matches!(kind, Kind::AllReduce | Kind::Broadcast | Kind::Reduce);
        let for_each_rank = if is_whole { bytes / u64::from(ranks) } else { bytes };
        let is_served = match kind {
            Kind::All2AllV => ranks <= 256,
            _ => ranks <= 512 && for_each_rank < 8 * MIB,
        };
        // The most blocks that groups of this size fill.
        let filled = |group: u32| if group > BLOCKS { BLOCKS } else { BLOCKS / group * group };
        let is_small = bytes < SMALL_BYTES;
        Some(match kind {
            _ if !is_served => return None,
            Kind::AllReduce if bytes < if ranks <= 8 { 128 * KIB } else { SMALL_BYTES } => {
                let blocks = BLOCKS.min(ranks + 1);
                choice("AivAllReduceSoleMeshOneShot", one_shot_all_reduce, blocks).one_shot()
            }
            Kind::AllReduce => {
                let blocks = filled(ranks + 1);
                let kernel =
                    if blocks >= 2 * ranks { two_shot_all_reduce } else { pushed_all_reduce };
                choice("AivAllReduceSoleMeshTwoShot", kernel, blocks)
            }
            Kind::AllGather if is_small || BLOCKS < 2 * ranks => {
                choice("AivAllGatherSoleMesh", small_all_gather, BLOCKS)
            }
            Kind::AllGather => choice("AivAllGatherSoleMesh", large_all_gather, BLOCKS),
            Kind::ReduceScatter if is_small || BLOCKS <= 2 * ranks => {
                choice("AivReduceScatterSoleMesh", small_reduce_scatter, BLOCKS.min(2 * ranks))
            }
            Kind::ReduceScatter => choice("AivReduceScatterSoleMesh", large_reduce_scatter, BLOCKS),
            Kind::All2All if ranks > BLOCKS => choice(
                "AivAllToAllSoleMesh",
                large_all_to_all,
                ranks.div_ceil(ranks.div_ceil(BLOCKS)),
            ),
            Kind::All2All if bytes <= SMALL_BYTES => {
                choice("AivAllToAllSoleMesh", small_all_to_all, ranks)
            }
            Kind::All2All if ranks == 8 && bytes >= 2 * MIB => {
                choice("AivAllToAllSoleMesh", large_all_to_all, 4 * ranks)
            }
            Kind::All2All => choice("AivAllToAllSoleMesh", large_all_to_all, filled(ranks)),
            Kind::All2AllV => choice("AivAllToAllVSoleMesh", all_to_all_v, filled(ranks)),
            Kind::Broadcast => {
                let blocks = if bytes <= SMALL_BYTES && ranks <= 16 { ranks } else { BLOCKS };
                choice("AivBroadcastSoleMesh", broadcast, blocks)
            }
            Kind::Reduce => choice("AivReduceSoleMesh", reduce, BLOCKS),
            Kind::Scatter => choice("AivScatterSoleMesh", scatter, BLOCKS),
            _ => return None,
        })
    }
}
