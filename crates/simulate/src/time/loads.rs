//! The bytes that a run puts on the links.

use hcclang_topology::{LinkId, Topology};
use rustc_hash::FxHashMap;

use super::run::{Member, Outcome};
use super::script::{Leg, Op, RankScript};
use super::setup::Setup;

/// What one item does on one resource of links.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    /// On each pool of the resource.
    pub bytes: f64,
    /// How long flows took that the resource limited.
    pub seconds: f64,
}

/// The loads of an item by resource, ascending. `times` is how often its run repeats.
pub(super) fn of_item(
    setup: &Setup,
    outcome: &Outcome,
    item: usize,
    times: f64,
) -> Vec<(u32, Load)> {
    let (resources, mut loads) = (&setup.resources, FxHashMap::<u32, Load>::default());
    let mut shares_of_block = FxHashMap::default();
    for member @ Member { seat, .. } in outcome.members.of_item(item) {
        let (Some(script), Some(own)) = (member.script, member.own()) else { continue };
        // Levelled sizes are the largest, and the links carry the mean.
        let mean = script.sizes.is_levelled.then(|| {
            let launches = member.round_ends.len() as u32;
            let unit =
                script.sizes.block_bytes(script.plan, launches) as f64 / script.plan.grain as f64;
            (unit, &*shares_of_block.entry(seat.listed).or_insert_with(|| units_by_shape(own)))
        });
        for (nth, shape) in own.shapes.iter().enumerate() {
            let bytes = mean
                .map_or(outcome.bytes[member.first_shape + nth], |(unit, units)| unit * units[nth]);
            let moves =
                |&leg: &u32| bytes > 0.0 && !matches!(own.legs[leg as usize], Leg::Memory { .. });
            for leg in shape.legs.clone().filter(moves).map(|leg| &seat.legs[leg as usize]) {
                let narrowest = resources.paths.narrowest(leg.path);
                for (resource, share) in resources.paths.loads(leg.path) {
                    let Some(link) = resources.first_link(resource) else { continue };
                    let load = loads.entry(resource).or_default();
                    load.bytes += times * resources.orbits.crowd(link) * share * bytes;
                    if narrowest == Some(resource) {
                        load.seconds += bytes * leg.amount / leg.path.rate;
                    }
                }
            }
        }
    }
    let mut loads = Vec::from_iter(loads);
    loads.sort_unstable_by_key(|load| load.0);
    for (resource, load) in &mut loads {
        load.seconds += outcome.lost.get(&(item as u32, *resource)).unwrap_or(&0.0);
    }
    loads
}

fn units_by_shape(own: &RankScript) -> Vec<f64> {
    let mut units = vec![0.0; own.shapes.len()];
    for op in own.queues.iter().flat_map(|queue| &queue.ops) {
        if let Op::Transfer { shape, piece, .. } = *op {
            let piece = own.pieces[piece as usize];
            units[shape as usize] += piece.width() as f64 * f64::from(piece.blocks);
        }
    }
    units
}

/// For each resource: its links, with those of their pools.
pub(super) fn links_by_resource(setup: &Setup) -> Vec<Vec<LinkId>> {
    let mut links = vec![Vec::new(); setup.resources.paths.resources.len()];
    for link in 0..setup.topology.links().len() as LinkId {
        if let Some(resource) = setup.resources.of_link(setup.topology.pool(link)) {
            links[resource as usize].push(link);
        }
    }
    links
}

/// The seconds for which the bytes of a link's pool keep it busy, and the link's own bytes.
pub(super) fn share_of_pool(topology: &Topology, link: LinkId, pool_bytes: f64) -> (f64, u64) {
    let seconds = pool_bytes / topology.capacities()[topology.pool(link) as usize];
    // A sprayed share of the bytes need not be whole, and is rounded up.
    (seconds, (seconds * topology.links()[link as usize].bandwidth - 1e-3).ceil() as u64)
}
