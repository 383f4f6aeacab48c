//! Between a loaded cluster and what a Bundle keeps of one.

use std::ops::RangeInclusive;
use std::path::Path;

use hcclang_files::{real_path, relative_to};
use hcclang_ir::{ClusterShape, Scope, with_down};
use hcclang_topology::{Chip, Cluster, ClusterSource, ClusterSpec, Topology};

/// `950:8`, or `950:8 with 2-3, 4@1 down`.
pub fn place(topology: &Topology) -> String {
    with_down(topology.name(), topology.whole().links_down())
}

/// The same, followed by the cluster's [conditions](Topology::conditions) in brackets.
pub fn place_with(name: &str, down: &[String], conditions: &[String]) -> String {
    match conditions {
        [] => with_down(name, down),
        _ => format!("{} ({})", with_down(name, down), conditions.join(", ").escape_debug()),
    }
}

/// What a Bundle knows a cluster by.
pub fn shape(topology: &Topology) -> ClusterShape {
    let is_grid = topology.mesh_axes().is_some();
    ClusterShape {
        name: topology.name().to_owned(),
        layers: topology.layers().iter().map(|layer| layer.sizes()).collect(),
        chip: Some(topology.chip().to_string()),
        server: Some(if is_grid { "MESH_2D".into() } else { topology.level0_shape().to_string() }),
        topo_file: None,
    }
}

/// The cluster that a Plan which was made on this one is meant for. For groups of several shapes
/// there is none, as one Plan must serve them all.
pub fn meant_for(cluster: Option<&Cluster>) -> Option<&Cluster> {
    cluster.filter(|cluster| cluster.other_shapes().is_empty())
}

/// The scope of a Plan that was made for these sizes, and for this cluster or for any.
pub fn scope_for(
    bytes: RangeInclusive<u64>,
    cluster: Option<&Cluster>,
    round_bytes: Option<u64>,
) -> Scope {
    let topo_file = |spec: &ClusterSpec| {
        let ClusterSource::File(table) = &spec.source else { return None };
        let path = relative_to(spec.topo_file.as_ref()?, real_path(table).parent()?);
        Some(path.display().to_string())
    };
    let cluster = meant_for(cluster);
    Scope {
        cluster: cluster.map(|it| ClusterShape { topo_file: topo_file(it.spec()), ..shape(it) }),
        down: cluster.map(|cluster| cluster.links_down().to_vec()).unwrap_or_default(),
        bytes,
        round_bytes,
    }
}

/// What loads the cluster that a scope names. A Bundle names a file as its maker did, so the file
/// is sought in the working directory, and then beside the Bundle.
pub fn spec_of(scope: &Scope, bundle: Option<&Path>) -> Option<ClusterSpec> {
    let cluster = scope.cluster.as_ref()?;
    let beside = bundle.and_then(Path::parent).unwrap_or(Path::new(""));
    let spec = ClusterSpec::of_name(&cluster.name, &scope.down, |name| {
        let file = Path::new(name).file_name().unwrap_or_default();
        let tables = [name.into(), beside.join(name), beside.join(file)];
        let table = tables.into_iter().find(|table| table.is_file());
        table.map_or_else(|| name.into(), ClusterSource::File)
    });
    match &spec.source {
        ClusterSource::File(table) if table.is_file() => Some(ClusterSpec {
            topo_file: cluster.topo_file.as_ref().map(|it| real_path(table).with_file_name(it)),
            chip: cluster.chip.clone().filter(|chip| chip != Chip::Other.name()),
            ..spec
        }),
        _ => Some(spec),
    }
}
