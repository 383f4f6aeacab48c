//! Random flows, and their ends in SimGrid. The benchmark shares this file.

use std::path::Path;
use std::process::{Command, Stdio};

use hcclang_simulate::Flow;
use serde_json::{Value, json};

const PYTHON: &str = "/usr/bin/python3";

/// Links of 10 to 200 GB/s, and flows of 0.1 to 10 MB over one to three of them that start within
/// `window` seconds.
pub fn random_flows(seed: u64, links: u32, flows: usize, window: f64) -> (Vec<f64>, Vec<Flow>) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let bandwidths = (0..links).map(|_| f64::from(rng.u32(10..=200)) * 1e9).collect();
    let flow = |_| {
        let hops = rng.usize(1..=3);
        let links = rng.choose_multiple(0..links, hops);
        Flow { start: rng.f64() * window, bytes: rng.u64(100_000..=10_000_000), links }
    };
    (bandwidths, (0..flows).map(flow).collect())
}

/// The flows' ends and the seconds that SimGrid took, or `None` if it is not installed.
pub fn run(bandwidths: &[f64], flows: &[Flow]) -> Option<(Vec<f64>, f64)> {
    if !Path::new(PYTHON).exists() {
        return None;
    }
    let flow = |flow: &Flow| json!({"start": flow.start, "bytes": flow.bytes, "links": flow.links});
    let problem =
        json!({"bandwidths": bandwidths, "flows": Vec::from_iter(flows.iter().map(flow))});
    let mut child = Command::new(PYTHON)
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../benchmarks/simgrid_flows.py"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    serde_json::to_writer(std::io::BufWriter::new(child.stdin.take().unwrap()), &problem).unwrap();
    let output = child.wait_with_output().unwrap();
    if output.status.code() == Some(3) {
        return None;
    }
    assert!(output.status.success(), "SimGrid failed: {}", output.status);
    let mut answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    Some((
        serde_json::from_value(answer["ends"].take()).unwrap(),
        answer["seconds"].as_f64().unwrap(),
    ))
}

/// The largest difference in any flow's end, as a share of the expected one.
pub fn largest_difference(found: &[f64], expected: &[f64]) -> f64 {
    assert_eq!(found.len(), expected.len());
    let differences =
        found.iter().zip(expected).map(|(found, expected)| (found / expected - 1.0).abs());
    differences.max_by(f64::total_cmp).unwrap()
}
