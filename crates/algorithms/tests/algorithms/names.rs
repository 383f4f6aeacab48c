//! Names, and requests that are refused.

use hcclang_algorithms::{AlgorithmError, BuildRequest, build, catalog, is_name};
use hcclang_ir::{CollectiveKind, Interrupt};

use crate::{built, preset};

fn refusal(name: &str, request: &BuildRequest) -> AlgorithmError {
    build(name, request, &Interrupt::default()).unwrap_err()
}

#[test]
fn each_entry_builds_its_collective_under_its_name() {
    for entry in catalog() {
        assert!(is_name(&entry.name));
        let program = built(&entry.name, &BuildRequest::new(3));
        assert_eq!(program.collective().kind(), entry.kind);
        let stands_in = entry.needs_topology || entry.family == "hccl";
        assert_eq!(program.name() != entry.name, stands_in, "{}", program.name());
        assert_eq!(program.name().split(' ').next(), Some(&entry.name[..]));
    }
}

#[test]
fn names_take_the_usual_spellings() {
    for (typed, name) in [
        ("All_Reduce/NHR", "allreduce/nhr"),
        ("alltoallv/pairwise", "all2allv/pairwise"),
        ("reduce-scatter/MeshChunk", "reducescatter/mesh-chunk"),
        ("allreduce/two-shot", "allreduce/mesh"),
    ] {
        assert_eq!(built(typed, &BuildRequest::new(2)).name(), name);
    }
    assert!(is_name("bcast/nothing"));
    for text in ["allreduce", "allreduce/", "allreduce/ring.py", "examples/ring", "allreduce/a/b"] {
        assert!(!is_name(text), "{text}");
    }
}

#[test]
fn a_default_has_no_library_name() {
    for (hosts, two_shot) in [([0, 0], false), ([0, 0], true), ([0, 1], false), ([0, 1], true)] {
        let collective = built("allreduce/ring", &BuildRequest::new(2)).collective().clone();
        let protocol = hcclang_algorithms::HostProtocol { windows: false, two_shot };
        let default =
            hcclang_algorithms::build_default(collective, &hosts, protocol, &Default::default());
        let message = refusal(default.unwrap().name(), &BuildRequest::new(2)).to_string();
        assert!(message.starts_with("allreduce has no family"), "{message}");
    }
}

#[test]
fn an_unknown_name_lists_the_near_ones() {
    let message = |name| refusal(name, &BuildRequest::new(2)).to_string();
    assert!(message("alreduce/ring").contains("the nearest are allreduce/ring,"));
    assert!(message("pairwise").contains("all2all/pairwise, all2allv/pairwise"));
    assert!(message("sendrecv/mesh").contains("unknown algorithm"));
    assert_eq!(
        message("all2all/ring"),
        "all2all has no family \"ring\"; use one of hccl, mesh, mesh-concur, mesh-grouped, \
         pairwise, pipeline, mesh2d"
    );
}

#[test]
fn impossible_requests_say_why() {
    let cluster = preset("950:2x8");
    for (name, request, cause) in [
        ("allreduce/ring", BuildRequest::new(0), "from 1 to"),
        (
            "scatter/ring",
            BuildRequest { root: 4, ..BuildRequest::new(4) },
            "root 4 is out of range",
        ),
        (
            "all2allv/mesh",
            BuildRequest { in_place: true, ..BuildRequest::new(4) },
            "cannot be in place",
        ),
        (
            "allreduce/ring",
            BuildRequest { ranks: 8, ..BuildRequest::on(&cluster) },
            "has 16 ranks, not 8",
        ),
        ("allreduce/ring", BuildRequest::new(16_384), "fewer ranks"),
        ("allreduce/mesh-chunk", BuildRequest::new(16_384), "fewer ranks"),
        ("allreduce/mesh-oneshot", BuildRequest::new(16_384), "fewer ranks"),
        ("all2all/mesh", BuildRequest::new(16_384), "fewer ranks"),
    ] {
        let message = refusal(name, &request).to_string();
        assert!(message.contains(cause), "{name}: {message}");
    }
}

#[test]
fn a_rooted_algorithm_has_one_operation_per_rank() {
    let scatter = built("scatter/star", &BuildRequest::new(16_384));
    assert_eq!(scatter.operations().len(), 16_384);
    assert_eq!(built("broadcast/tree", &BuildRequest::new(16_384)).operations().len(), 16_384);
}

#[test]
fn building_can_be_interrupted() {
    let interrupt = Interrupt::default();
    interrupt.raise();
    for entry in catalog() {
        let error = build(&entry.name, &BuildRequest::new(4), &interrupt).unwrap_err();
        assert!(matches!(error, AlgorithmError::Interrupted(_)), "{}", entry.name);
    }
}

#[test]
fn the_manual_s_table_is_the_catalog() {
    use CollectiveKind::*;
    let manual = include_str!("../../../../docs/library.md");
    let entries = catalog();
    let columns: [&[CollectiveKind]; 7] = [
        &[AllReduce],
        &[ReduceScatter, ReduceScatterV],
        &[AllGather, AllGatherV],
        &[Broadcast],
        &[Reduce],
        &[Scatter, Gather],
        &[All2All, All2AllV],
    ];
    for entry in &entries {
        let row = manual.lines().find(|line| line.starts_with(&format!("| `{}` |", entry.family)));
        let cells = row.unwrap_or_else(|| panic!("{} has no row", entry.family)).split('|').skip(2);
        for (kinds, cell) in columns.iter().zip(cells) {
            for kind in *kinds {
                let served =
                    entries.iter().any(|other| (other.kind, other.family) == (*kind, entry.family));
                let is_marked = cell.trim() == "x" || (cell.trim() == "V" && kind.is_varied());
                assert_eq!(is_marked, served, "{kind}/{}", entry.family);
            }
        }
    }
}
