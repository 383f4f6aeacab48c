//! Whether a cluster looks the same after its ranks are renumbered.

use hcclang_ir::Rank;

use crate::router::{Adjacency, Router};
use crate::{Layer, LinkId, Routing, Topology};

impl Topology {
    /// Where a permutation of the ranks takes each link that stands for a [pool](Self::pool), if it
    /// changes neither a route nor a cost. Any other link is its own image.
    ///
    /// It is `None` if the permutation changes something, and may be for an irregular fabric.
    pub fn link_images(&self, image: impl Fn(Rank) -> Rank) -> Option<Vec<LinkId>> {
        let (router, ranks) = (self.router(), 0..self.ranks());
        let is_late_alike = |rank| self.entry_time(rank) == self.entry_time(image(rank));
        // A group takes the whole cluster's routes, which its own links may not explain.
        let has_own_routes = self.view.as_ref().is_none_or(|view| {
            view.leaders == router.pools.leaders && !self.whole().ranks_forward()
        });
        if !has_own_routes
            || !ranks.clone().all(is_late_alike)
            || !self.layers().iter().all(|layer| keeps_instances(layer, &image))
            || (self.routing() == Routing::Hash && self.has_equal_paths())
        {
            return None;
        }
        let mut map = LinkMap {
            topology: self,
            links: (0..self.links().len() as LinkId).collect(),
            switches: vec![None; self.switches() as usize],
            is_image: vec![false; self.switches() as usize],
            reached: Vec::new(),
        };
        for rank in ranks {
            map.pair_by_ends(&router.direct, rank, image(rank), |peer| Some(image(peer)))?;
            map.pair_attachments(&router.up, rank, image(rank))?;
            map.pair_attachments(&router.down, rank, image(rank))?;
        }
        if !self.ranks_forward() {
            map.pair_trunks(router)?;
        }
        Some(map.links)
    }

    /// Whether hashing may have a choice between two ranks.
    fn has_equal_paths(&self) -> bool {
        let router = self.router();
        let has_choice = |row: &[(u32, LinkId)]| {
            self.layers().iter().any(|layer| {
                row.iter().filter(|it| self.link_specs[it.1 as usize].serves(layer.number)).count()
                    > 1
            })
        };
        !router.trunks_out.entries.is_empty()
            || (0..self.ranks())
                .any(|rank| has_choice(router.up.row(rank)) || has_choice(router.down.row(rank)))
    }
}

fn keeps_instances(layer: &Layer, image: impl Fn(Rank) -> Rank) -> bool {
    layer.instances.iter().all(|ranks| {
        let first = image(ranks[0]);
        layer.instance(first).len() == ranks.len()
            && ranks.iter().all(|&it| layer.joins(first, image(it)))
    })
}

/// The images that have been found so far. Every method gives `None` at a mismatch.
struct LinkMap<'a> {
    topology: &'a Topology,
    links: Vec<LinkId>,
    switches: Vec<Option<u32>>,
    is_image: Vec<bool>,
    /// The switches that have an image, in the order in which they got it.
    reached: Vec<u32>,
}

impl LinkMap<'_> {
    fn pair_links(&mut self, link: LinkId, image: LinkId) -> Option<()> {
        let topology = self.topology;
        let traits = |id: LinkId| {
            let (own, kind) =
                (topology.links()[id as usize], topology.link_specs[id as usize].link_kind);
            let rates = (own.bandwidth, topology.capacities()[id as usize], own.latency);
            (rates, (kind.layer, kind.top, kind.clos, kind.die), topology.link_figures(id))
        };
        self.links[link as usize] = image;
        (topology.pool(link) == link && traits(link) == traits(image)).then_some(())
    }

    fn pair_switches(&mut self, switch: u32, image: u32) -> Option<()> {
        if let Some(known) = self.switches[switch as usize] {
            return (known == image).then_some(());
        }
        self.switches[switch as usize] = Some(image);
        self.reached.push(switch);
        (!std::mem::replace(&mut self.is_image[image as usize], true)).then_some(())
    }

    /// Pairs in order, since the order breaks ties between routes.
    fn pair_attachments(&mut self, table: &Adjacency, rank: Rank, image: Rank) -> Option<()> {
        let (own, theirs) = (table.row(rank), table.row(image));
        (own.len() == theirs.len()).then_some(())?;
        own.iter().zip(theirs).try_for_each(|(own, theirs)| {
            self.pair_switches(own.0, theirs.0)?;
            self.pair_links(own.1, theirs.1)
        })
    }

    /// Pairs a node's links with those of its image that lead to the images of their ends.
    fn pair_by_ends(
        &mut self,
        table: &Adjacency,
        node: u32,
        image: u32,
        image_of_end: impl Fn(u32) -> Option<u32>,
    ) -> Option<()> {
        let (own, theirs) = (table.row(node), table.row(image));
        (own.len() == theirs.len()).then_some(())?;
        for parallel in own.chunk_by(|a, b| a.0 == b.0) {
            let end = image_of_end(parallel[0].0)?;
            let first = theirs.partition_point(|entry| entry.0 < end);
            for (own, theirs) in parallel.iter().zip(theirs.get(first..first + parallel.len())?) {
                (theirs.0 == end).then_some(())?;
                self.pair_links(own.1, theirs.1)?;
            }
        }
        Some(())
    }

    /// Switches without ranks are paired in order, as they are reached from those with ranks.
    fn pair_trunks(&mut self, router: &Router) -> Option<()> {
        let mut done = 0;
        while let Some(&switch) = self.reached.get(done) {
            let image = self.switches[switch as usize]?;
            let ends =
                |node| router.trunks_out.row(node).chunk_by(|a, b| a.0 == b.0).map(|it| it[0].0);
            let new =
                Vec::from_iter(ends(switch).filter(|&end| self.switches[end as usize].is_none()));
            let free = Vec::from_iter(ends(image).filter(|&end| !self.is_image[end as usize]));
            new.into_iter()
                .zip(free)
                .try_for_each(|(end, image)| self.pair_switches(end, image))?;
            done += 1;
        }
        let switches = self.switches.clone();
        self.reached.clone().into_iter().try_for_each(|switch| {
            let image_of = |node: u32| switches[node as usize];
            self.pair_by_ends(&router.trunks_out, switch, image_of(switch)?, image_of)
        })
    }
}
