//! Which ranks have the same tasks, but for their peers' numbers.

use hcclang_ir::{Axis, CollectiveKind, Engine};

use crate::HcclCall;
use crate::catalog::Algorithm;
use crate::executors::Site;
use crate::executors::sole::{Links, Sole};

/// The rotations of the ranks that keep an algorithm's tasks.
pub fn axes(call: &HcclCall, algorithm: &Algorithm, Site { shape, engine, .. }: Site) -> Vec<Axis> {
    let is_even = match call.collective.kind() {
        CollectiveKind::AllGather | CollectiveKind::ReduceScatter | CollectiveKind::All2All => true,
        // With fewer elements than ranks, the last slice has them all.
        CollectiveKind::AllReduce => call.sizes.lengths[0] >= shape.ranks.into(),
        _ => false,
    };
    // The CCU's kernels take their peers in the order of their numbers.
    if !is_even || engine != Engine::Aicpu {
        return Vec::new();
    }
    let (mesh, pod, all) = (shape.mesh_size, shape.pod_size, shape.ranks);
    // Between pods, a channel names another layer than within one.
    let has_one_clos = shape.levels < 3;
    let rotated: &[(u32, u32)] = match algorithm {
        Algorithm::SoleVaried(_) => &[(1, all)],
        _ if !has_one_clos && !shape.is_symmetric => &[],
        Algorithm::Sole(Sole { links: Links::Clos, .. }) if has_one_clos => &[(1, all)],
        Algorithm::Sole(Sole { links: Links::Clos, .. }) => &[(pod, all)],
        Algorithm::Sole(_) => &[],
        Algorithm::Sequence(_) | Algorithm::Parallel(_) => &[(1, mesh), (mesh, pod), (pod, all)],
    };
    let axes = rotated.iter().map(|&(stride, span)| Axis { stride, length: span / stride });
    axes.filter(|axis| axis.length > 1).collect()
}
