//! The crate, through its public interface.

mod acceptance;
mod automorphisms;
mod bad_input;
mod clusters;
mod corpus;
mod dies;
mod groups;
mod matching;
mod presets;
mod rank_tables;
mod tables;

use hcclang_topology::{Layer, MatchRequest, MatcherEngine, Node, Topology, TopologyError};
use serde_json::{Value, json};

fn preset(spec: &str) -> Topology {
    Topology::preset(spec).unwrap()
}

fn read(file: &Value) -> Result<Topology, TopologyError> {
    Topology::read("t.json", &file.to_string(), None)
}

fn table2(sizes: &[u32]) -> Value {
    let devices = sizes
        .iter()
        .enumerate()
        .flat_map(|(server, &size)| (0..size).map(move |local| (server, local)));
    let entries = Vec::from_iter(
        (0..).zip(devices).map(|(rank, (server, local))| tables::entry2(rank, server, local)),
    );
    json!({"version": "2.0", "rank_count": entries.len(), "rank_list": entries})
}

fn read2(table: &Value, topo_file: &Value) -> Result<Topology, TopologyError> {
    Topology::read("t.json", &table.to_string(), Some(("topo.json", &topo_file.to_string())))
}

fn sizes(topology: &Topology) -> Vec<Vec<u32>> {
    topology.layers().iter().map(Layer::sizes).collect()
}

fn level_sizes(topology: &Topology, rank: u32) -> Vec<usize> {
    topology.levels(rank).unwrap().iter().map(|level| level.ranks.len()).collect()
}

fn request(spec: &str) -> MatchRequest {
    MatchRequest::parse(spec, MatcherEngine::default()).unwrap()
}

/// A route's layer, hops, GB/s and nanoseconds.
type Path = Option<(u8, usize, f64, u64)>;

fn path(topology: &Topology, from: u32, to: u32, layer: Option<u8>) -> Path {
    let route = topology.route(from, to, layer).ok()?;
    let (mut at, mut bandwidth) = (Node::Rank(from), f64::INFINITY);
    for (hop, &id) in route.links.iter().enumerate() {
        let link = topology.links()[id as usize];
        assert_eq!(link.from, at);
        assert!(hop == 0 || matches!(at, Node::Switch(_)), "a rank relays");
        (at, bandwidth) = (link.to, bandwidth.min(link.bandwidth));
    }
    assert_eq!(at, Node::Rank(to));
    Some((route.layer, route.links.len(), bandwidth / 1e9, (route.latency * 1e9).round() as u64))
}

/// Every pair's path, by default and on layer 1.
fn paths(topology: &Topology) -> Vec<Path> {
    let pairs = (0..topology.ranks()).flat_map(|a| (0..topology.ranks()).map(move |b| (a, b)));
    pairs.flat_map(|(a, b)| [None, Some(1)].map(|layer| path(topology, a, b, layer))).collect()
}

#[track_caller]
fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}
