//! Verifies a shift on the routes that a workload takes, and on no others.
//!
//! The cluster as a whole may lack a symmetry that the links in use have. A ring over the outermost
//! layer alone sees neither servers nor pods, and a slow link does not matter unless it is used.

use hcclang_ir::Rank;
use hcclang_topology::{LinkId, Route, Topology};

use super::Assignment;
use crate::time::script::{RankScript, Script};

/// A sender, a receiver and a layer.
type Hop = (Rank, Rank, Option<u8>);

/// The most routes of all ranks that are compared.
const MAX_ROUTES: u64 = 1 << 21;

/// Comparing a route takes about as long as simulating so many steps.
const STEPS_PER_ROUTE: u64 = 16;

pub(super) struct UsedRoutes {
    /// By script and listed rank.
    hops: Vec<Vec<Vec<Hop>>>,
}

impl UsedRoutes {
    /// `None` if they are too many, or if simulating so many steps is faster than comparing them.
    pub fn new(assignments: &[Assignment], scripts: &[Script], steps: u64) -> Option<Self> {
        let hops =
            Vec::from_iter(scripts.iter().map(|it| Vec::from_iter(it.ranks.iter().map(hops_of))));
        let routes = assignments.iter().filter_map(|it| {
            let listed: usize = hops[it.script?].iter().map(Vec::len).sum();
            Some(
                (listed * it.groups.len()) as u64 * u64::from(scripts[it.script?].symmetry.order()),
            )
        });
        (routes.sum::<u64>() <= MAX_ROUTES.min(steps / STEPS_PER_ROUTE)).then_some(Self { hops })
    }

    /// Like [`Topology::link_images`], for a permutation that takes the workload to itself. A link
    /// that is not used is its own image.
    pub fn link_images(
        &self,
        assignments: &[Assignment],
        scripts: &[Script],
        topology: &Topology,
        image: impl Fn(Rank) -> Rank,
    ) -> Option<Vec<LinkId>> {
        let mut images = vec![None; topology.links().len()];
        for Assignment { script, groups } in assignments {
            for (group, (own, &rank)) in
                groups.iter().flat_map(|it| (0..).zip(it).map(move |member| (it, member)))
            {
                (topology.entry_time(rank) == topology.entry_time(image(rank))).then_some(())?;
                let Some(script) = *script else { continue };
                let symmetry = &scripts[script].symmetry;
                let (listed, shift) = symmetry.locate(own);
                for &(from, to, layer) in &self.hops[script][listed as usize] {
                    let [from, to] = [from, to].map(|it| group[symmetry.apply(shift, it) as usize]);
                    let route = topology.route(from, to, layer).ok()?;
                    pair(
                        &route,
                        &topology.route(image(from), image(to), layer).ok()?,
                        topology,
                        &mut images,
                    )?;
                }
            }
        }
        Some((0..).zip(images).map(|(link, image)| image.unwrap_or(link)).collect())
    }
}

/// The distinct hops of a rank's signals and transfers.
fn hops_of(own: &RankScript) -> Vec<Hop> {
    let mut hops = Vec::from_iter(own.ways.iter().map(|way| (own.rank, way.peer, way.layer)));
    for shape in &own.shapes {
        let ends = shape.legs.clone().map(|leg| own.legs[leg as usize].ends(own.rank));
        hops.extend(ends.map(|(from, to)| (from, to, shape.model.transfer.layer)));
    }
    hops.retain(|hop| hop.0 != hop.1);
    hops.sort_unstable();
    hops.dedup();
    hops
}

/// Pairs the links of two routes in order. `None` if the routes differ, or a link has another image.
fn pair(
    route: &Route,
    image: &Route,
    topology: &Topology,
    images: &mut [Option<LinkId>],
) -> Option<()> {
    let of_route = |it: &Route| (it.layer, it.latency, it.links.len(), topology.bandwidth_of(it));
    let of_load = |(link, share): (usize, f64)| {
        let id = link as LinkId;
        (
            share,
            topology.capacities()[link],
            topology.is_clos_delivery(id),
            topology.link_figures(id),
        )
    };
    let is_paired = |(own, image): ((usize, f64), (usize, f64))| {
        of_load(own) == of_load(image)
            && *images[own.0].get_or_insert(image.0 as LinkId) == image.0 as LinkId
    };
    (of_route(route) == of_route(image) && route.loads().zip(image.loads()).all(is_paired))
        .then_some(())
}
