//! The images of links under a renumbering of the ranks, against the routes themselves.

use hcclang_topology::{Routing, Topology};

use super::preset;

/// Whether turning the ranks by so many changes nothing. If so, each route must go to a route.
fn turns_by(topology: &Topology, by: u32) -> bool {
    let ranks = topology.ranks();
    let image = |rank| (rank + by) % ranks;
    let Some(images) = topology.link_images(image) else { return false };
    for (from, to) in (0..ranks).flat_map(|from| (0..ranks).map(move |to| (from, to))) {
        let [own, turned] = [(from, to), (image(from), image(to))]
            .map(|(a, b)| topology.route(a, b, None).unwrap());
        let mut links =
            [own.links.iter().map(|&link| images[link as usize]).collect(), turned.links.to_vec()];
        links.iter_mut().for_each(|links| links.sort_unstable());
        assert_eq!(links[0], links[1]);
        assert_eq!(topology.bandwidth_of(&own), topology.bandwidth_of(&turned));
    }
    true
}

#[test]
fn a_cluster_turns_by_its_largest_part() {
    let fabric = preset("a2:8x4,servers_per_leaf=2,oversubscription=4");
    let cases = [
        (preset("950:8"), Some(1)),
        (preset("950:4x4"), Some(4)),
        (preset("950:4+2+4+2"), Some(6)),
        (preset("a3:3x2x4"), Some(8)),
        (preset("torus:4x3"), Some(3)),
        (preset("h100:3x4"), Some(4)),
        (preset("950:4x4").with_routing(Routing::Hash), Some(4)),
        (fabric.with_routing(Routing::Hash), None),
        (fabric.slow("3@1=50%").unwrap(), None),
        (fabric.slow("3@1=50%,19@1=50%").unwrap(), Some(16)),
        (fabric.down("0-1").unwrap(), None),
        (fabric.late("5=1us").unwrap(), None),
        (fabric, Some(8)),
    ];
    for (topology, least) in cases {
        assert_eq!(
            (1..topology.ranks()).find(|&by| turns_by(&topology, by)),
            least,
            "{topology:?}"
        );
    }
}
