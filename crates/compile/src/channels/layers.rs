//! Settles which link each transfer takes on a known cluster.

use hcclang_ir::aicpu::Channels;
use hcclang_topology::{Protocol, Topology};
use rustc_hash::FxHashMap;

use crate::task::Work;

/// The layers that the tasks name.
pub fn of(work: &Work) -> Channels {
    work.tasks.iter().map(|task| (task.src().rank, task.dst.rank, task.control.layer)).collect()
}

/// Marks the transfers that cross RoCE, and names a transfer's layer wherever an operator could not
/// find it alone: where a lower link is down, or where the pair's other transfers name theirs.
/// The rest name none, so that the Plan also serves other clusters. A transfer that has no channel
/// is left for the checker to name.
pub fn resolve(work: &mut Work, topology: &Topology) {
    let named = of(work);
    let mut known = FxHashMap::default();
    for task in work.tasks.iter_mut().filter(|task| !task.is_local()) {
        let (a, b, layer) = (task.src().rank, task.dst.rank, task.control.layer);
        let found = known.entry((a.min(b), a.max(b), layer)).or_insert_with(|| {
            let channel = topology.channel(a, b, layer).ok()?;
            let is_default = named.layers(a, b) == [None]
                && topology.lowest_common_layer(a, b) == Some(channel.layer);
            Some(((!is_default).then_some(channel.layer), channel.protocol == Protocol::Roce))
        });
        if let Some(resolved) = *found {
            (task.control.layer, task.over_roce) = resolved;
        }
    }
}
