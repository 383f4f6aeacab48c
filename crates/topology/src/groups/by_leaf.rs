//! A cluster's leaf switches as a level of its hierarchy, which HCCL's net layers do not show.

use std::sync::Arc;

use hcclang_ir::Rank;

use crate::builder::TopologyLayout;
use crate::layers::TopoInstanceView;
use crate::names::Protocols;
use crate::{Layer, Link, Node, TopoType, Topology, component_labels, rank_components};

impl Topology {
    /// The ranks that reach each other without a link between two switches, if there are such links.
    pub fn leaves(&self) -> Option<Vec<Vec<Rank>>> {
        let is_trunk = |it: &Link| matches!((it.from, it.to), (Node::Switch(_), Node::Switch(_)));
        let (ranks, others) = (self.ranks(), self.links().iter().filter(|link| !is_trunk(link)));
        let edges = others.map(|link| (link.from.index(ranks), link.to.index(ranks)));
        let leaves = || rank_components(&component_labels(ranks + self.switches(), edges), ranks);
        self.links().iter().any(is_trunk).then(leaves)
    }

    /// The same links, with each [leaf](Self::leaves) presented as a server. It serves only to lay
    /// out an algorithm. `None` unless there are several leaves, and one has several servers.
    pub fn with_leaves_as_servers(&self) -> Option<Self> {
        let leaves = self.leaves().filter(|it| (2..self.servers().len()).contains(&it.len()))?;
        let [lowest, .., top] = self.layers() else { return None };
        let mut inner = Layer::new(lowest.number, leaves.clone());
        for leaf in &leaves {
            inner.add(
                leaf.clone(),
                TopoInstanceView::new(0, TopoType::Mesh1d, Protocols::default()),
            );
        }
        let mut changed = self.clone();
        changed.layout = Arc::new(TopologyLayout {
            chip: self.chip(),
            ranks: self.ranks(),
            servers: leaves,
            layers: vec![inner, top.clone()],
            switches: self.layout.switches.clone(),
            torus: Vec::new(),
        });
        Some(changed)
    }
}
