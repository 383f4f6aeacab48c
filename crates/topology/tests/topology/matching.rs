use hcclang_ir::{DataType, Operator};
use hcclang_topology::{
    AlgorithmAttributes, AlgorithmType::*, CallAttributes, Level0Shape, Matcher,
};

use super::*;

fn layered(ranks: u32, layers: &[&[(&str, &[u32])]]) -> Topology {
    let all = Vec::from_iter(0..ranks);
    let layers = Vec::from_iter(layers.iter().enumerate().map(|(number, scopes)| {
        let scopes = scopes
            .iter()
            .enumerate()
            .map(|(id, (kind, ranks))| json!({"id": id, "type": kind, "ranks": ranks}));
        json!({"net_layer": number, "instances": [all], "topo_instances": Value::from_iter(scopes)})
    }));
    read(&json!({"rank_count": ranks, "layers": layers})).unwrap()
}

#[test]
fn two_levels_cut_random_servers_at_their_gcd() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let scale = random.u32(1..4);
        let sizes = Vec::from_iter((0..random.u32(2..5)).map(|_| scale * random.u32(1..5)));
        let topology =
            preset(&format!("950:{}", Vec::from_iter(sizes.iter().map(u32::to_string)).join("+")));
        let inner = (1..=12).rfind(|divisor| sizes.iter().all(|size| size % divisor == 0)).unwrap();
        let Ok(groups) = topology.groups(&[Mesh, Nhr], MatcherEngine::default()) else {
            assert_eq!(inner, 1);
            continue;
        };
        assert!(inner > 1);
        for rank in 0..topology.ranks() {
            let those =
                |test: &dyn Fn(&u32) -> bool| Vec::from_iter((0..topology.ranks()).filter(test));
            let expected = [
                those(&|other| other / inner == rank / inner),
                those(&|other| other % inner == rank % inner),
            ];
            let found = topology
                .matched(rank, Matcher::TwoLevel, &[Mesh, Nhr], MatcherEngine::default())
                .unwrap();
            assert_eq!(found.groups.concat(), expected);
            assert!(groups[0].contains(&expected[0]) && groups[1].contains(&expected[1]));
            assert!(expected[0].iter().all(|&other| topology.route(rank, other, Some(0)).is_ok()));
        }
        assert!(groups.iter().all(|level| level.concat().len() == topology.ranks() as usize));
    }
}

#[test]
fn three_levels_follow_pods() {
    let groups = preset("950:2x2x2").groups(&[Mesh, Nhr, Nhr], MatcherEngine::default()).unwrap();
    let expected = json!([
        [[0, 1], [2, 3], [4, 5], [6, 7]],
        [[0, 2], [1, 3], [4, 6], [5, 7]],
        [[0, 4], [1, 5], [2, 6], [3, 7]]
    ]);
    assert_eq!(json!(groups), expected);
}

#[test]
fn groups_that_would_be_wrong_are_refused() {
    let why = |topology: Topology, types: &[_]| {
        topology.groups(types, MatcherEngine::default()).unwrap_err()
    };
    let all: &[u32] = &[0, 1, 2, 3, 4, 5];
    let crossed = layered(4, &[&[("1DMESH", &[0, 2]), ("1DMESH", &[1, 3]), ("CLOS", &all[..4])]]);
    assert_eq!(why(crossed, &[Mesh, Nhr]).reason(), "layout");
    let unequal = layered(6, &[&[("1DMESH", &[0, 1]), ("1DMESH", &all[2..]), ("CLOS", all)]]);
    assert_says(why(unequal, &[Mesh, Nhr]), &["rank 0 matches, but rank 2", "does not divide"]);
    let squeezed =
        layered(6, &[&[("CLOS", &[0, 1]), ("1DMESH", &[0, 1, 2]), ("1DMESH", all), ("CLOS", all)]]);
    assert_eq!(why(squeezed, &[Mesh, Nhr, Mesh]).reason(), "no_room");
    let servers = read(
        &json!({"format": "hcclang-cluster", "version": 1, "chip": "950", "servers": [[0, 2], [1, 3]], "mesh": {}, "fabric": {}}),
    );
    assert_says(why(servers.unwrap(), &[Mesh, Nhr]), &["ranks 0, 2", "not consecutive"]);
    assert_says(why(preset("dgx1"), &[Nhr]), &["no single mesh or Clos"]);
    assert_says(why(preset("950:8"), &[Mesh; 4]), &["not 4"]);
    assert!(
        preset("950:2x8")
            .matched(0, Matcher::ThreeLevel, &[Mesh, Nhr], MatcherEngine::default())
            .is_err()
    );
}

#[test]
fn attributes_reject_with_a_reason() {
    let rejects = |spec, attributes: &AlgorithmAttributes, needs| {
        preset(spec).admits(attributes, needs).err().map(|why| why.attribute)
    };
    let (plain, nothing) = (AlgorithmAttributes::default, CallAttributes::default());
    assert_eq!(rejects("950:8+4", &plain(), nothing), None);
    assert_eq!(rejects("950:8+3", &plain(), nothing), Some("coprime_servers"));
    assert_eq!(rejects("a2:16", &plain(), nothing), Some("level0_shapes"));
    let mixed = AlgorithmAttributes { level0_shapes: vec![Level0Shape::Mesh1dClos], ..plain() };
    assert_eq!(rejects("a2:16", &mixed, nothing), Some("pcie_mix"));
    assert_eq!(
        rejects(
            "a2:16",
            &AlgorithmAttributes { pcie_mix: true, needs_whole_mesh: true, ..mixed },
            nothing
        ),
        Some("needs_whole_mesh")
    );
    let needs = CallAttributes {
        data_type: Some(DataType::Fp64),
        operator: Some(Operator::Prod),
        in_place: true,
    };
    assert_eq!(rejects("950:2x8", &plain(), needs), None);
    for (attributes, name) in [
        (AlgorithmAttributes { level_counts: 1..=1, ..plain() }, "level_counts"),
        (AlgorithmAttributes { host_dpu_only: true, ..plain() }, "host_dpu_only"),
        (AlgorithmAttributes { chips: Vec::new(), ..plain() }, "chips"),
        (AlgorithmAttributes { excluded_types: vec![DataType::Fp64], ..plain() }, "excluded_types"),
        (AlgorithmAttributes { prod: false, ..plain() }, "prod"),
        (AlgorithmAttributes { in_place: false, ..plain() }, "in_place"),
    ] {
        assert_eq!(rejects("950:2x8", &attributes, needs), Some(name));
    }
    let one_die = AlgorithmAttributes { two_die_mesh: false, ..plain() };
    let moved =
        |file: Value| serde_json::from_str(&file.to_string().replace("1/7", "0/7")).unwrap();
    assert!(
        read2(&table2(&[8, 8]), &tables::topo_file2()).unwrap().admits(&one_die, nothing).is_ok()
    );
    assert_says(
        read2(&moved(table2(&[8, 8])), &moved(tables::topo_file2()))
            .unwrap()
            .admits(&one_die, nothing)
            .unwrap_err(),
        &["two dies"],
    );
}

#[test]
fn descriptions_have_the_commands_keys() {
    let describe =
        |spec, rank, asked| json!(preset(spec).describe(rank, Some(&request(asked))).unwrap());
    let found = describe("950:8+4", 5, "mesh,nhr");
    assert_eq!(
        json!([
            found["ranks"],
            found["layers"],
            found["groups"],
            found["physical"],
            found["matched"]
        ]),
        json!([12, [[8, 4], [12]], [[4, 5, 6, 7], [1, 5, 9]], [[0], [1]], true])
    );
    assert_eq!(describe("950:2", 0, "Concurrent")["groups"], json!([[0, 1], [0, 1]]));
    let found = describe("950:8+3", 0, "mesh,nhr");
    assert_eq!(
        json!([found["matched"], found["rule"], found["groups"]]),
        json!([false, "gcd_one", []])
    );
    assert_says(preset("950:8").describe(8, None).unwrap_err(), &["no rank 8"]);
    assert_says(
        MatchRequest::parse("mesh,ring", MatcherEngine::default()).unwrap_err(),
        &["\"ring\"", "NHR"],
    );
}

#[test]
fn the_largest_description_is_short() {
    let text =
        preset("950:8192x8").describe(65_535, Some(&request("mesh,nhr"))).unwrap().to_string();
    assert_says(&text, &["8192x8", "ranks 65528-65535", "8192 in all"]);
    // The figures are as many for any number of ranks.
    let others = text.split("\n\n").filter(|part| !part.starts_with("figures:"));
    assert!(others.map(str::len).sum::<usize>() < 600, "{text}");
}
