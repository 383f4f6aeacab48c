//! The partitions and sets of ranks whose cuts are worth trying.

use hcclang_ir::Rank;
use hcclang_topology::{Link, Topology, component_labels, rank_components};

/// Up to this many ranks, every set is tried.
const EXHAUSTIVE_RANKS: u32 = 12;

/// The most bandwidth thresholds at which the cluster is split into components.
const BANDWIDTHS: usize = 8;

/// The cluster's natural partitions: into ranks, into servers, into leaves, into the slices of a
/// torus, and into the components that its lower layers or its faster links connect. Each has two parts or more.
pub(super) fn partitions(topology: &Topology) -> Vec<Vec<Vec<Rank>>> {
    let mut layers = Vec::from_iter(topology.links().iter().map(|link| link.layer));
    layers.sort_unstable();
    layers.dedup();
    let mut bandwidths = Vec::from_iter(topology.links().iter().map(|link| link.bandwidth));
    bandwidths.sort_by(f64::total_cmp);
    bandwidths.dedup();
    bandwidths.truncate(BANDWIDTHS);
    let mut all = vec![components(topology, |_| false), topology.servers().to_vec()];
    all.extend(layers.iter().map(|&top| components(topology, |link| link.layer <= top)));
    all.extend(bandwidths.iter().map(|&low| components(topology, |link| link.bandwidth > low)));
    all.extend(topology.mesh_axes().into_iter().flat_map(|axes| [axes.rows, axes.columns]));
    all.extend(topology.torus_slices());
    all.extend(topology.leaves());
    let mut distinct = Vec::new();
    for parts in all {
        if parts.len() > 1 && !distinct.contains(&parts) {
            distinct.push(parts);
        }
    }
    distinct
}

/// The sets to try: each part of each partition, and the unions of its first parts just below and
/// just above half of the ranks. In a small cluster, all sets. A set's complement need not be
/// listed.
pub(super) fn groups(partitions: &[Vec<Vec<Rank>>], ranks: u32) -> Vec<Vec<Rank>> {
    let mut groups = partitions.concat();
    for parts in partitions {
        let mut held = 0;
        let below_half = parts.iter().take_while(|part| {
            held += part.len();
            2 * held <= ranks as usize
        });
        let taken = below_half.count();
        groups.extend([taken, taken + 1].map(|count| parts[..count].concat()));
    }
    if ranks <= EXHAUSTIVE_RANKS {
        let members = |set: u32| (0..ranks).filter(|rank| set >> rank & 1 == 1).collect();
        groups.extend((1..1 << (ranks - 1)).map(members));
    }
    groups
}

/// The connected components under the links that `joins` accepts, in order of their first rank.
fn components(topology: &Topology, joins: impl Fn(&Link) -> bool) -> Vec<Vec<Rank>> {
    let ranks = topology.ranks();
    let links = topology.links().iter().filter(|link| joins(link));
    let edges = links.map(|link| (link.from.index(ranks), link.to.index(ranks)));
    rank_components(&component_labels(ranks + topology.switches(), edges), ranks)
}
