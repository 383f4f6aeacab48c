//! The links and memories that a workload uses, as resources of the network.
//!
//! An orbit of links is one resource, and so is an orbit of memories.

use hcclang_ir::Rank;
use hcclang_topology::{LinkId, Route, Topology};
use smallvec::SmallVec;

use super::Orbits;
use crate::time::paths::Paths;
use crate::time::sharing::Resource;

const UNUSED: u32 = u32::MAX;

/// Resources, each with the share of a flow that it carries.
pub(super) type Loads = SmallVec<[(u32, f64); 4]>;

pub(in crate::time) struct Resources<'a> {
    pub topology: &'a Topology,
    pub orbits: Orbits,
    pub paths: Paths,
    /// By the first link of an orbit, and by orbit of ranks.
    of_link: Vec<u32>,
    of_memory: Vec<u32>,
    /// For each resource that is an orbit of links: the first of them.
    links: Vec<Option<LinkId>>,
}

impl<'a> Resources<'a> {
    pub(super) fn new(topology: &'a Topology, orbits: Orbits) -> Self {
        Self {
            topology,
            paths: Paths::default(),
            of_link: vec![UNUSED; topology.links().len()],
            of_memory: vec![UNUSED; orbits.ranks.orbits() as usize],
            links: Vec::new(),
            orbits,
        }
    }

    /// The capacity of a memory. Work that takes one second is a flow of this amount.
    pub(super) fn memory_capacity(&self) -> f64 {
        self.topology.costs().copy.min(self.topology.costs().reduce)
    }

    /// Adds a resource that is no link.
    pub(super) fn add_local(&mut self, capacity: f64) -> u32 {
        self.links.push(None);
        self.paths.add_resource(Resource { capacity, congestion_loss: 0.0 })
    }

    pub(super) fn memory(&mut self, rank: Rank) -> u32 {
        let orbit = self.orbits.ranks.locate(rank).0 as usize;
        if self.of_memory[orbit] == UNUSED {
            self.of_memory[orbit] = self.add_local(self.memory_capacity());
        }
        self.of_memory[orbit]
    }

    pub(super) fn loads(&mut self, route: &Route) -> Loads {
        let mut loads = Loads::new();
        for (link, share) in route.loads() {
            let resource = self.link(link as LinkId);
            let may_repeat = self.orbits.ranks.order() > 1;
            match loads.iter_mut().take_while(|_| may_repeat).find(|load| load.0 == resource) {
                Some(load) => load.1 += share,
                None => loads.push((resource, share)),
            }
        }
        loads
    }

    fn link(&mut self, link: LinkId) -> u32 {
        let (first, topology) = (self.orbits.first_link(link), self.topology);
        if self.of_link[first as usize] == UNUSED {
            let loss =
                if topology.is_clos_delivery(first) { topology.costs().congestion } else { 0.0 };
            let capacity = topology.capacities()[first as usize] / self.orbits.crowd(first);
            self.links.push(Some(first));
            self.of_link[first as usize] =
                self.paths.add_resource(Resource { capacity, congestion_loss: loss });
        }
        self.of_link[first as usize]
    }

    /// The resource of a link that stands for a pool, if it is used.
    pub fn of_link(&self, link: LinkId) -> Option<u32> {
        Some(self.of_link[self.orbits.first_link(link) as usize]).filter(|&it| it != UNUSED)
    }

    /// The first link of a resource, if it is one of links.
    pub fn first_link(&self, resource: u32) -> Option<LinkId> {
        self.links[resource as usize]
    }
}
