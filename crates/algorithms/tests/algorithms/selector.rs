//! What `hccl` picks, and what hierarchical families fall back to on irregular clusters.

use hcclang_algorithms::{BuildRequest, CatalogEntry, build_algorithm};
use hcclang_ir::{DataType, ExpansionMode, Interrupt, Operator};
use hcclang_topology::Topology;
use serde_json::json;

use crate::costs::{blocks, steps};
use crate::proofs::prove_on;
use crate::{built, preset};

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// The family that does the work.
fn runs(name: &str, request: &BuildRequest) -> String {
    let program = built(name, request);
    program.name().rsplit(['(', '/']).next().unwrap().trim_end_matches(')').to_owned()
}

#[test]
fn hccl_switches_at_its_thresholds() {
    // `bytes` is the largest size that gets the first choice.
    for (collective, spec, bytes, until, after) in [
        ("allreduce", "950:8", 8 * MIB, "mesh-oneshot", "mesh"),
        ("allreduce", "950:8", 256 * MIB, "mesh", "mesh-chunk"),
        ("allreduce", "950:4", 64 * MIB, "mesh", "mesh-chunk"),
        ("reducescatter", "950:8", 128 * MIB, "mesh", "mesh-chunk"),
        ("reduce", "950:8", 8 * MIB - 4, "star", "mesh"),
        ("allreduce", "950:2x8", 32 * MIB, "nhr-clos", "parallel"),
        ("allreduce", "950:8+4", 32 * MIB, "nhr-clos", "parallel"),
        ("allreduce", "950:2x8", 4 * GIB, "parallel", "sequence-concur"),
        ("reducescatter", "950:2x8", 64 * MIB, "nhr-clos", "parallel"),
        ("allgather", "950:2x8", 16 * MIB, "nhr-clos", "parallel"),
    ] {
        let cluster = preset(spec);
        let picks = [bytes, bytes + 1].map(|bytes| {
            runs(
                &format!("{collective}/hccl"),
                &BuildRequest { bytes: Some(bytes), ..BuildRequest::on(&cluster) },
            )
        });
        assert_eq!(picks, [until, after], "{collective} on {spec}");
    }
}

#[test]
fn hccl_follows_the_cluster_and_the_reduction() {
    for (name, spec, pick) in [
        ("allreduce/hccl", "950:8+3", "nhr-clos"),
        ("allreduce/hccl", "950:4x1", "nhr"),
        ("broadcast/hccl", "950:2x8", "parallel"),
        ("all2all/hccl", "950:2x8", "mesh"),
        ("allgatherv/hccl", "950:2x8", "mesh"),
        ("allreduce/hccl", "mesh2d:2x4", "mesh2d"),
    ] {
        assert_eq!(runs(name, &BuildRequest::on(&preset(spec))), pick, "{name} on {spec}");
    }
    let cluster = preset("950:2x8");
    let large = BuildRequest { bytes: Some(u64::MAX), ..BuildRequest::on(&cluster) };
    assert_eq!(runs("allreduce/hccl", &BuildRequest { op: Operator::Prod, ..large }), "nhr-clos");
    assert_eq!(
        runs("allreduce/hccl", &BuildRequest { dtype: DataType::Int64, ..large }),
        "nhr-clos"
    );
    assert_eq!(
        runs("allgather/hccl", &BuildRequest { dtype: DataType::Int64, ..large }),
        "sequence-concur"
    );
    assert_eq!(
        runs("allreduce/hccl", &BuildRequest { bytes: Some(u64::MAX), ..BuildRequest::new(8) }),
        "mesh-chunk"
    );
}

/// One server of a 950, whose meshes share a Clos on the same net layer.
fn meshes_in_a_clos(meshes: u32, size: u32) -> Topology {
    let ranks = 0..meshes * size;
    let peers = |rank: u32| ranks.clone().filter(move |&it| it != rank && it / size == rank / size);
    let port = |peer: u32| format!("1/{}", peer % size);
    let (mut entries, mut edges) = (Vec::new(), Vec::new());
    for rank in ranks.clone() {
        let ports = peers(rank).map(port).chain(["0/1".to_owned()]);
        let addresses = Vec::from_iter((rank * 16..).zip(ports).map(
            |(id, port)| json!({"addr_type": "EID", "addr": format!("{id:032x}"), "ports": [port]}),
        ));
        entries.push(json!({"rank_id": rank, "local_id": rank, "device_id": rank, "level_list": [
            {"net_layer": 0, "net_instance_id": "server", "net_type": "TOPO_FILE_DESC",
             "rank_addr_list": addresses}]}));
        edges.push(json!({"link_type": "PEER2NET", "protocols": ["UB_CTP"],
            "topo_instance_id": meshes, "local_a": rank, "local_a_ports": ["0/1"]}));
        edges.extend(peers(rank).filter(|&peer| peer < rank).map(|peer| {
            json!({"link_type": "PEER2PEER", "topo_type": "1DMESH", "protocols": ["UB_CTP"],
                "topo_instance_id": rank / size, "local_a": rank, "local_a_ports": [port(peer)],
                "local_b": peer, "local_b_ports": [port(rank)]})
        }));
    }
    let table = json!({"version": "2.0", "rank_count": entries.len(), "rank_list": entries});
    let ids = Vec::from_iter(ranks.map(|id| json!({"local_id": id})));
    let topo = json!({"version": "2.0", "peer_count": ids.len(), "peer_list": ids,
        "edge_count": edges.len(), "edge_list": edges});
    Topology::read("table", &table.to_string(), Some(("topo", &topo.to_string()))).unwrap()
}

#[test]
fn hccl_takes_omnipipe_for_a_large_all_gather_on_meshes_in_a_clos() {
    let cluster = meshes_in_a_clos(2, 4);
    for (collective, bytes, family) in [
        ("allgather", 4 * MIB, "nhr"),
        ("allgather", 4 * MIB + 1, "parallel"),
        ("allgather", 32 * MIB - 8, "parallel"),
        ("allgather", 32 * MIB, "omnipipe"),
        ("reducescatter", 32 * MIB, "parallel"),
        ("allreduce", MIB / 2 - 1, "nhr"),
        ("allreduce", MIB / 2, "parallel"),
    ] {
        let name = format!("{collective}/hccl");
        let request = BuildRequest { bytes: Some(bytes), ..BuildRequest::on(&cluster) };
        assert_eq!(runs(&name, &request), family, "{name} of {bytes} bytes");
        prove_on(&CatalogEntry::named(&name).unwrap(), request);
    }
}

#[test]
fn a_hierarchy_without_a_level_says_what_it_became() {
    for (family, becomes) in [
        ("sequence", ["mesh", "nhr", "nhr", "sequence"]),
        ("sequence-rhd", ["mesh", "rhd", "rhd", "sequence-rhd"]),
        ("pipeline", ["mesh", "ring", "ring", "pipeline"]),
        ("parallel", ["mesh", "nhr", "nhr", "parallel"]),
        ("mesh2d", ["mesh", "mesh", "mesh", "mesh2d"]),
        ("omnipipe", ["mesh", "nhr", "nhr", "omnipipe"]),
        ("sequence-mesh", ["mesh", "mesh", "mesh", "sequence-mesh"]),
        ("sequence-double-ring", ["double-ring", "nhr", "nhr", "sequence-double-ring"]),
        ("nhr-clos", ["nhr", "nhr", "nhr-clos", "nhr-clos"]),
        ("mesh-2die", ["mesh", "mesh", "mesh-2die", "mesh-2die"]),
        ("ahc", ["nhr", "nhr", "ahc", "ahc"]),
    ] {
        let found = ["950:8", "950:4x1", "950:8+3", "950:8+4"]
            .map(|spec| runs(&format!("allreduce/{family}"), &BuildRequest::on(&preset(spec))));
        assert_eq!(found, becomes, "{family}");
    }
}

#[test]
fn hccl_chooses_for_each_engine() {
    use ExpansionMode::{Aicpu, CcuMs, CcuSched};
    // Except with `CcuMs`, the names are those that HCCL's own libraries logged for these calls.
    for (collective, spec, bytes, mode, algorithm, family) in [
        ("allreduce", "950:2x8", 8192, Aicpu, "AicpuAllReduceSoleNHR", "nhr-clos"),
        ("allreduce", "950:2x8", 8192, CcuSched, "CcuSchedAllReduceSoleMesh", "mesh"),
        (
            "allreduce",
            "950:2x8",
            4 * MIB,
            CcuSched,
            "CcuSchedAllReduceSequenceMeshMesh",
            "sequence-mesh",
        ),
        ("allreduce", "950:2x8", GIB, CcuSched, "AicpuAllReduceParallelMeshNHR", "parallel"),
        ("allreduce", "950:8", 8192, CcuMs, "CcuMSAllReduceSoleMeshOneShot", "mesh-oneshot"),
        (
            "reducescatter",
            "950:2x8",
            4 * MIB,
            CcuSched,
            "CcuSchedReduceScatterSoleMesh2Die",
            "mesh-2die",
        ),
        (
            "allgather",
            "950:8+4",
            64 * MIB,
            CcuSched,
            "CcuSchedAllGatherParallelMeshNHR",
            "parallel",
        ),
        ("broadcast", "950:2x8", 4 * MIB, CcuSched, "CcuSchedBroadcastSoleNHR", "nhr-clos"),
        ("broadcast", "950:8", 8192, CcuMs, "CcuMSBroadcastSoleMesh", "star"),
        ("reduce", "950:8", 8192, Aicpu, "AicpuReduceSoleMesh", "star"),
        ("reduce", "950:8", 8192, CcuSched, "CcuSchedReduceSoleMeshTwoShot", "mesh"),
        ("scatter", "950:4x4", 8192, Aicpu, "AicpuScatterParallelMeshNHR", "parallel"),
        ("all2all", "950:2x4", 8192, CcuSched, "CcuSchedAllToAllSoleMeshMultiLink", "mesh"),
    ] {
        let (cluster, name) = (preset(spec), format!("{collective}/hccl"));
        let request =
            BuildRequest { bytes: Some(bytes), mode: Some(mode), ..BuildRequest::on(&cluster) };
        let built = build_algorithm(&name, &request, &Interrupt::default()).unwrap();
        let choice = built.hccl.unwrap();
        assert_eq!((choice.algorithm, choice.guess, built.family), (Some(algorithm), None, family));
        prove_on(&CatalogEntry::named(&name).unwrap(), request);
    }
}

#[test]
fn hccl_splits_parallel_by_the_ports_that_it_knows() {
    let cluster = preset("950:2x8");
    let on_mesh_first = |mode| {
        let request =
            BuildRequest { bytes: Some(GIB), mode: Some(mode), ..BuildRequest::on(&cluster) };
        let program = built("allgather/hccl", &request);
        let first = steps(&program).remove(0).into_iter();
        let sent = first.filter(|op| (op.src.rank, op.dst.rank) == (0, 1));
        sent.map(|op| blocks(&program, &op)).sum::<f64>()
    };
    // One mesh port against four of the Clos gives a fifth, which is rounded to eighths.
    assert_eq!(on_mesh_first(ExpansionMode::Aicpu), 0.25);
    assert_eq!(on_mesh_first(ExpansionMode::CcuSched), 0.5);
}

#[test]
fn hccl_says_where_it_guesses() {
    let choice = |name, cluster: Option<&Topology>| {
        let request = cluster.map_or(BuildRequest::new(4), BuildRequest::on);
        let choice = build_algorithm(name, &request, &Interrupt::default()).unwrap().hccl;
        choice.map(|choice| (choice.algorithm, choice.guess.is_some()))
    };
    let parallel = Some("AicpuAllGatherParallelMeshNHR");
    let damaged = preset("950:2x4").without_link(0, 1).unwrap();
    assert_eq!(choice("allgather/mesh", None), None);
    assert_eq!(choice("allgather/hccl", None), Some((Some("AicpuAllGatherSoleMesh"), false)));
    assert_eq!(choice("allgather/hccl", Some(&preset("950:2x4"))), Some((parallel, false)));
    assert_eq!(choice("allgather/hccl", Some(&damaged)), Some((parallel, true)));
    assert_eq!(choice("gather/hccl", None), Some((None, true)));
    for spec in ["910:2x8", "mesh2d:2x3", "dgx1"] {
        assert_eq!(choice("allgather/hccl", Some(&preset(spec))), Some((None, true)), "{spec}");
    }
}

#[test]
fn the_aiv_mode_gets_the_family_of_hccls_kernel_or_else_that_of_the_aicpu() {
    let family = |cluster: &str, bytes: u64, mode| {
        let topology = Topology::preset(cluster).unwrap();
        let usual = BuildRequest::on(&topology);
        let request = BuildRequest { bytes: Some(bytes), mode: Some(mode), ..usual };
        build_algorithm("allreduce/hccl", &request, &Interrupt::default()).unwrap().family
    };
    for (cluster, one_shot, two_shot) in
        [("950:8", 64 << 10, 128 << 10), ("a3:8", 64 << 10, 8 << 20)]
    {
        let families = [one_shot, two_shot].map(|bytes| family(cluster, bytes, ExpansionMode::Aiv));
        assert_eq!(families, ["mesh-oneshot", "mesh"]);
        let beyond =
            [ExpansionMode::Aiv, ExpansionMode::Aicpu].map(|it| family(cluster, 1 << 30, it));
        assert!(beyond[0] == beyond[1] && beyond[0] != "mesh", "{beyond:?}");
    }
}
