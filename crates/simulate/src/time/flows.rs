//! The time model's sharing of links, applied to arbitrary flows instead of a Plan's.

use std::collections::BTreeSet;

use hcclang_ir::Interrupt;

use super::PredictError;
use super::network::FlowNetwork;
use super::paths::Paths;
use super::sharing::Resource;

/// Bytes that move over some links from a given time on.
#[derive(Debug, Clone, PartialEq)]
pub struct Flow {
    /// In seconds.
    pub start: f64,
    /// How much moves.
    pub bytes: u64,
    /// Indices into the bandwidths: at least one. A repeated one counts once.
    pub links: Vec<u32>,
}

/// When each flow ends, if links of these bandwidths are shared as in [`predict`](super::predict).
pub fn flow_ends(
    bandwidths: &[f64],
    flows: &[Flow],
    interrupt: &Interrupt,
) -> Result<Vec<f64>, PredictError> {
    if let Some(link) = bandwidths.iter().position(|&rate| !(rate.is_normal() && rate > 0.0)) {
        return Err(PredictError::Refused(format!("link {link} needs a positive bandwidth")));
    }
    let (mut paths, mut routes) = (Paths::default(), Vec::new());
    paths
        .resources
        .extend(bandwidths.iter().map(|&capacity| Resource { capacity, congestion_loss: 0.0 }));
    for (index, flow) in flows.iter().enumerate() {
        let known = flow.links.iter().max().is_some_and(|&last| (last as usize) < bandwidths.len());
        if !(known && (0.0..f64::INFINITY).contains(&flow.start)) {
            return Err(PredictError::Refused(format!(
                "flow {index} needs a start from 0 on, and one or more of the {} links",
                bandwidths.len()
            )));
        }
        let links = BTreeSet::from_iter(&flow.links);
        routes.push(paths.add(links.into_iter().map(|&link| (link, 1.0))));
    }
    let mut network = FlowNetwork::new(&paths);
    for (index, (flow, path)) in (0..).zip(flows.iter().zip(routes)) {
        network.add(flow.start, path, flow.bytes as f64, index);
    }
    let mut ends = vec![0.0; flows.len()];
    while let Some(end) = network.next_end(interrupt)? {
        ends[end.token as usize] = end.time;
    }
    Ok(ends)
}
