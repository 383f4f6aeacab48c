//! Layouts, lists of members, and the views of groups.

use hcclang_topology::{Cluster, ClusterSource, ClusterSpec, Layout, Routing, parse_members};

use super::*;

const SPINES: &str = "a2:8x4,servers_per_leaf=2,oversubscription=4";

fn load(cluster: &str, members: &[&str], layout: &str, group: &str) -> Result<Cluster, String> {
    let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let (members, layout) = (members.iter().map(|&it| it.to_owned()).collect(), given(layout));
    let spec = ClusterSpec { members, layout, group: given(group), ..ClusterSpec::new(cluster) };
    spec.load().map_err(|error| error.to_string())
}

#[test]
fn the_first_name_of_a_layout_varies_fastest() {
    let layout: Layout = " TP = 2, cp=3,dp=2".parse().unwrap();
    assert_eq!(layout.to_string(), "tp=2,cp=3,dp=2");
    let groups = |kind| layout.groups(kind).unwrap();
    assert_eq!(groups("tp")[..2], [[0, 1], [2, 3]]);
    assert_eq!(groups("cp"), [[0, 2, 4], [1, 3, 5], [6, 8, 10], [7, 9, 11]]);
    assert_eq!(groups("DP")[5], [5, 11]);
    assert_eq!(groups("dp+tp"), [[0, 1, 6, 7], [2, 3, 8, 9], [4, 5, 10, 11]]);
    assert_eq!(parse_members("9, 0-2,16-32:8").unwrap(), [9, 0, 1, 2, 16, 24, 32]);
}

#[test]
fn bad_groups_are_named() {
    let cases: [(&[&str], _, _, _); 17] = [
        (&[], "tp=8,dp=3", "dp", "multiplies to 24 ranks, but a2:2x8 has 16"),
        (&[], "tp=4,TP=4", "tp", "tp is given twice, so its groups would overlap"),
        (&[], "tp=8,dp=2", "ep", "no group \"ep\"; use one of tp, dp"),
        (&[], "tp=8,dp=2", "tp,dp", "groups of two kinds overlap"),
        (&[], "tp=8,dp=0", "dp", "the size of dp is \"0\""),
        (&[], "8x2", "dp", "is not NAME=SIZE"),
        (&[], "a=99999999999,b=99999999999", "a", "more than 65536 ranks"),
        (&[], "tp=8,dp=2", "", "needs --group, with one of tp, dp"),
        (&[], "", "dp", "needs --layout"),
        (&["0-3"], "tp=2,dp=3", "dp", "the list of members has 4"),
        (&["0,1,2,1"], "tp=2,dp=2", "tp", "two groups overlap in rank 1"),
        (&["0-3", "3-6"], "", "", "overlap in rank 3: ranks 0-3, and ranks 3-6"),
        (&["0-3", "4-6"], "", "", "one has 4 members (ranks 0-3), and another 3"),
        (&["0,8,0"], "", "", "rank 0 is listed twice"),
        (&["0,16"], "", "", "has ranks 0 to 15, and no member 16"),
        (&["7-3"], "", "", "the range 7-3 is empty"),
        (&["0-4294967295"], "", "", "more than 65536 ranks"),
    ];
    for (members, layout, group, cause) in cases {
        let error = load("a2:2x8", members, layout, group).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_group_has_the_levels_of_the_preset_of_its_shape() {
    let cases = [
        ("a2:4x8", "0,8,16,24", "a2:4x1"),
        ("950:3x8", "4-11,16-17", "950:4+4+2"),
        ("a3:2x2x16", "0-63:8", "a3:2x2x2"),
        ("mesh2d:3x4", "4-7", "950:4"),
    ];
    for (cluster, members, shape) in cases {
        let (view, shape) = (load(cluster, &[members], "", "").unwrap(), preset(shape));
        let levels = |topology: &Topology, rank| {
            let levels = topology.levels(rank).unwrap().into_iter();
            Vec::from_iter(levels.map(|it| (it.ranks, it.kind, it.net_layer, it.protocols)))
        };
        assert_eq!((view.servers(), view.level0_shape()), (shape.servers(), shape.level0_shape()));
        (0..view.ranks()).for_each(|rank| assert_eq!(levels(&view, rank), levels(&shape, rank)));
    }
}

#[test]
fn members_take_the_routes_of_the_whole_cluster() {
    let mut random = fastrand::Rng::with_seed(1);
    let clusters = [SPINES, "torus:4x5", "a3:2x2x4", "h100:4x4,oversubscription=2", "dgx1"];
    for (cluster, routing) in
        clusters.iter().flat_map(|it| [(it, Routing::Spray), (it, Routing::Hash)])
    {
        let whole = preset(cluster).with_routing(routing);
        for _ in 0..20 {
            let mut members = Vec::from_iter(0..whole.ranks());
            random.shuffle(&mut members);
            members.truncate(random.usize(2..7));
            let view = whole.on_groups(&[members.clone()]).unwrap();
            let ranks = 0..view.ranks();
            for (a, b) in ranks.clone().flat_map(|a| ranks.clone().map(move |b| (a, b))) {
                let own = view.route(a, b, None).map(|route| {
                    Vec::from_iter(
                        route.links.iter().map(|&it| view.links_of_group(0)[it as usize]),
                    )
                });
                let expected = whole.route(members[a as usize], members[b as usize], None);
                assert_eq!(own.ok(), expected.ok().map(|it| it.links.to_vec()), "{view:?}");
            }
        }
    }
}

#[test]
fn groups_share_only_the_links_that_their_routes_take() {
    let narrowest = |view: &Topology, to| {
        let links = view.route(0, to, Some(1)).unwrap().links;
        links.iter().map(|&link| view.capacities()[link as usize]).fold(f64::MAX, f64::min)
    };
    // A leaf has 8 ports of 22.5 GB/s, and a quarter of that upwards, for 4 groups.
    let across = load(SPINES, &[], "tp=4,dp=8", "dp").unwrap();
    assert_eq!([1, 2].map(|to| narrowest(&across, to)), [22.5e9, 11.25e9]);
    assert!(across.is_representative());
    let within = load(SPINES, &[], "tp=4,dp=8", "tp").unwrap();
    assert_eq!((narrowest(&within, 1), within.switches()), (22.5e9, 1));

    let slow = across.slow("6@1=10%").unwrap();
    assert_eq!((slow.rank_in_whole(0), slow.is_representative()), (2, false));
    let down = within.down("13-15").unwrap();
    assert_eq!((down.links_down(), down.other_shapes().len()), (&["1-3".to_owned()][..], 1));
}

#[test]
fn the_name_of_a_view_loads_it_again() {
    let cases: [(&[&str], _, _); 4] = [
        (&["0-31:4"], "", ""),
        (&["3,2,1", "8-10"], "", ""),
        (&[], "tp=2,members=4,dp=4", "DP+members"),
        (&["8-23"], "tp=4,dp=4", "dp"),
    ];
    for (members, layout, group) in cases {
        let view = load(SPINES, members, layout, group).unwrap();
        let again = ClusterSpec::of_name(view.name(), &[], |name| ClusterSource::from(name));
        assert_eq!(again.load().unwrap().members(), view.members(), "{}", view.name());
    }
    let view = load("950:2x8", &["8-11"], "", "").unwrap().down("9-11,8@1").unwrap();
    let again = ClusterSpec::of_name(view.name(), view.links_down(), |name| name.into());
    assert_eq!(again.down, ["9-11", "8@1"]);
}
