//! The library's families for the algorithms that HCCL picks on the Ascend 950.

use hcclang_baseline as baseline;
use hcclang_ir::{CollectiveKind as Kind, Engine, ExpansionMode, Operator};
use hcclang_topology::{Chip, Level0Shape, Topology};

use super::{KIB, MIB, Selection, SelectorCall, is_all_to_all};
use crate::cluster::MemberCluster;
use crate::design::Recipe;
use crate::family::Family;

/// A part of HCCL's name for an algorithm, and the family. The first part that is in a name counts.
const FAMILIES: &[(&str, Family)] = &[
    ("SequenceMeshMesh", Family::SequenceMesh),
    ("Sequence", Family::SequenceConcur),
    ("Parallel", Family::Parallel),
    ("NHR", Family::NhrClos),
    ("MeshConcur", Family::MeshConcur),
    ("MeshChunk", Family::MeshChunk),
    ("MeshOneShot", Family::MeshOneShot),
    ("ReduceScatterSoleMesh2Die", Family::Mesh2Die),
    ("MeshTwoShot", Family::Mesh),
    ("AllReduceSoleMesh", Family::Mesh),
    ("ReduceSoleMesh", Family::Star),
    ("CcuMSBroadcastSoleMesh", Family::Star),
    ("SoleMesh", Family::Mesh),
];

pub fn select(kind: Kind, cluster: &MemberCluster, call: SelectorCall) -> Selection {
    let on = |topology: &Topology| by_hccl(kind, cluster, topology, call);
    if let Some(selection) = cluster.whole_topology().and_then(on) {
        return selection;
    }
    if cluster.shape() != Level0Shape::Mesh1d {
        let family = on_clos_servers(kind, cluster, call);
        return Selection::ours(family, "only the AICPU's rules for such servers are applied");
    }
    let Some(selection) = cluster.as_950_preset().as_ref().and_then(on) else {
        let family = if cluster.servers().len() == 1 || is_all_to_all(kind) {
            Family::Mesh
        } else {
            Family::Nhr
        };
        return Selection::ours(family, "no preset has the shape of the cluster");
    };
    match cluster.chip() {
        _ if cluster.is_full_mesh_by_default() => selection,
        Chip::Ascend950 => selection.guessed("it is the choice for a preset of the same shape"),
        _ => selection.guessed("it is the choice for a 950, and the cluster has no known chip"),
    }
}

/// HCCL's choice on `topology`, which has the shape of the cluster.
fn by_hccl(
    kind: Kind,
    cluster: &MemberCluster,
    topology: &Topology,
    call: SelectorCall,
) -> Option<Selection> {
    let mode = call.mode.unwrap_or(ExpansionMode::Aicpu);
    let baseline::Selection { algorithm, engine } =
        call.ask_hccl(kind, topology, baseline::select)?;

    let &(_, family) = FAMILIES.iter().find(|(part, _)| algorithm.contains(part))?;
    // HCCL runs the families that use two fabrics on the AICPU, but our Program is for the CCU.
    let on_one_fabric = |family| {
        Selection::new(algorithm, family).guessed("target ccu has only one channel for each peer")
    };
    let selection = match family {
        Family::Parallel => {
            Selection::new(algorithm, Recipe::Parallel(parallel_weights(kind, cluster, engine)))
        }
        Family::MeshConcur if mode != ExpansionMode::Aicpu => on_one_fabric(Family::Mesh),
        Family::SequenceConcur if mode != ExpansionMode::Aicpu => on_one_fabric(Family::Sequence),
        _ => Selection::new(algorithm, family),
    };
    Some(match algorithm.ends_with("AicpuReduce") {
        true => selection.guessed("HCCL collects the values first, and reduces them in software"),
        false => selection,
    })
}

/// HCCL's split of `parallel`, in eighths. It balances the two levels by their bandwidths, but
/// knows those only on the AICPU.
fn parallel_weights(kind: Kind, cluster: &MemberCluster, engine: Engine) -> [u64; 2] {
    let grid = cluster.two_levels();
    let bandwidths = [0, 1].map(|axis| {
        let groups = grid.groups(axis);
        let path = cluster.path(groups[0][0], *groups[0].get(1)?, cluster.joining_layer(&groups));
        path.map(|path| path.port_bandwidth)
    });
    let ([Some(link), Some(attachment)], Engine::Aicpu) = (bandwidths, engine) else {
        return [1, 1];
    };
    let [size, meshes] = [0, 1].map(|axis| grid.sizes()[axis] as f64);
    let (mesh, clos) = (1.0 / link, (meshes - 1.0) / attachment);
    let share = |mesh: f64, clos: f64| clos / (mesh + clos);
    let mesh_first = match kind {
        Kind::Scatter => return [1, 1],
        Kind::AllGather => share(mesh, clos).min(0.5),
        Kind::Broadcast => share(mesh / size, clos / meshes),
        // HCCL allows a twentieth more for the mesh's local reductions.
        _ => share(1.05 * mesh / size, clos / meshes),
    };
    let eighths = (8.0 * mesh_first).round().clamp(1.0, 7.0) as u64;
    // The other collectives start with the trees run backwards.
    if kind == Kind::AllGather { [8 - eighths, eighths] } else { [eighths, 8 - eighths] }
}

/// The AICPU's rules for servers that have a Clos inside, with or without meshes.
fn on_clos_servers(kind: Kind, cluster: &MemberCluster, call: SelectorCall) -> Family {
    use Family::{Concurrent, Mesh, MeshOneShot, Nhr, OmniPipe, Parallel, Star};
    let is_one_layer = cluster.dividing_layers().is_empty();
    if kind.is_varied() || is_all_to_all(kind) {
        return Mesh;
    }
    if !is_one_layer || cluster.shape() == Level0Shape::Clos {
        return if is_one_layer && kind == Kind::Scatter { Mesh } else { Nhr };
    }
    let (ranks, bytes) = (cluster.size() as u64, call.bytes());
    let slice = bytes.div_ceil(ranks);
    let is_slow = matches!(kind, Kind::AllReduce | Kind::ReduceScatter | Kind::Reduce)
        && (call.dtype.bytes() == 8 || call.op == Operator::Prod);
    let is_one_mesh = cluster.two_levels().sizes()[0] == cluster.size();
    let is_few = is_one_mesh && ranks <= 4;
    let is_large = match kind {
        Kind::AllReduce => bytes >= 512 * KIB,
        Kind::ReduceScatter => slice >= 512 * KIB,
        Kind::AllGather => slice > 512 * KIB,
        _ => true,
    };
    match kind {
        Kind::AllReduce if is_few && bytes <= 8 * MIB => MeshOneShot,
        Kind::AllReduce if is_few && is_slow => Mesh,
        Kind::AllReduce if is_few => Concurrent,
        Kind::AllGather if is_few && is_large => Concurrent,
        Kind::AllGather if is_few => Mesh,
        Kind::AllReduce | Kind::AllGather if is_one_mesh => Nhr,
        Kind::ReduceScatter if is_one_mesh && is_large && !is_slow => Concurrent,
        Kind::Reduce if is_one_mesh && (is_slow || bytes < 8 * MIB) => Star,
        _ if is_one_mesh => Mesh,
        Kind::AllGather if slice >= 4 * MIB => OmniPipe,
        _ if is_large && !is_slow => Parallel,
        _ => Nhr,
    }
}
