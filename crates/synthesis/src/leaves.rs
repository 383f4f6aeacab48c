//! The library's algorithms of two levels, with the leaf switches in the place of the servers.
//!
//! A group that has few ranks in each server looks flat to HCCL. But groups share a leaf's links to
//! the spines, so it pays to reduce within a leaf first, and to send each byte out of it once.

use hcclang_algorithms::{BuildRequest, build, catalog};
use hcclang_ir::{ExpansionMode, Interrupted};

use crate::request::SynthesisRequest;
use crate::search::{Candidate, Search};

const TWO_LEVELS: [&str; 4] = ["sequence", "sequence-ring", "sequence-rhd", "pipeline"];

pub fn explore(search: &Search) -> Result<(), Interrupted> {
    let SynthesisRequest { kind, topology, bytes, dtype, op, root, in_place, target, .. } =
        search.problem.request;
    let is_tried = !topology.members().is_empty() && !search.is_near_bound();
    let Some(by_leaf) = is_tried.then(|| topology.with_leaves_as_servers()).flatten() else {
        return Ok(());
    };
    let (bytes, mode) = (Some(bytes), ExpansionMode::of(target.engine));
    let request =
        BuildRequest { root, in_place, bytes, dtype, op, mode, ..BuildRequest::on(&by_leaf) };
    let mut names = Vec::from_iter(TWO_LEVELS.map(|family| format!("{kind}/{family}")));
    names.retain(|name| catalog().iter().any(|entry| entry.name == *name));
    let candidate = |name: &String| {
        let description = format!("It is the library's {name}, with each leaf taken as a server.");
        Ok(Candidate { program: build(name, &request, &search.interrupt)?, description })
    };
    search.submit(&names, candidate).map(drop)
}
