//! Which Plans can live on one communicator.
//!
//! A peer has one channel, so Plans that reach it on different layers cannot. Those that can share
//! each die's kernel, and must fit in it together.

use std::collections::BTreeMap;

use hcclang_ir::Rank;
use hcclang_ir::ccu::{Demand, Windows};

use crate::family::Family;
use crate::operator::Prepared;
use crate::{Error, refuse};

/// By pair of ranks, the lower first: the layer of its channel.
type Layers = BTreeMap<(Rank, Rank), Option<u8>>;

struct Wiring<'a> {
    members: Vec<&'a Prepared<'a>>,
    layers: Layers,
}

/// Whether two Plans may be meant for one cluster.
fn meet(one: &Prepared, other: &Prepared) -> bool {
    let shape = |one: &Prepared| one.scope.cluster.as_ref().map(hcclang_ir::Cluster::shape);
    one.proved.plan().ranks.len() == other.proved.plan().ranks.len()
        && shape(one).zip(shape(other)).is_none_or(|(one, other)| one == other)
}

/// Gives each family its wiring, and warns where a cluster has several.
pub fn assign(prepared: &[Prepared], families: &mut [Family]) -> Result<Option<String>, Error> {
    let (mut wirings, mut warning) = (Vec::<Wiring>::new(), None);
    for (roots, family) in prepared.chunk_by(Family::continues).zip(families) {
        let layers = Layers::from_iter(roots.iter().flat_map(|one| {
            one.proved.plan().transfers().filter_map(|(rank, transfer)| {
                let peer =
                    transfer.places().map(|place| place.rank).find(|&other| other != rank)?;
                Some(((rank.min(peer), rank.max(peer)), transfer.layer))
            })
        }));
        let near = |wiring: &Wiring| wiring.members.iter().any(|other| meet(&roots[0], other));
        let agrees = |wiring: &Wiring| {
            layers
                .iter()
                .all(|(pair, layer)| wiring.layers.get(pair).is_none_or(|own| own == layer))
        };
        family.wiring =
            wirings.iter().position(|one| near(one) && agrees(one)).unwrap_or(wirings.len());
        if family.wiring == wirings.len() {
            if let Some(other) = wirings.iter().find(|wiring| near(wiring)) {
                warning.get_or_insert(format!(
                    "{:?} and {} reach a peer on different layers, and a peer has one channel; a communicator keeps to the layers of its first call, and runs the nearest Plan that has them",
                    other.members[0].proved.plan().name,
                    family.name
                ));
            }
            wirings.push(Wiring { members: Vec::new(), layers: Layers::new() });
        }
        wirings[family.wiring].members.extend(roots);
        wirings[family.wiring].layers.extend(layers);
    }
    wirings.iter().try_for_each(|wiring| check_quota(&wiring.members))?;
    Ok(warning)
}

/// The Plans that reduce have one kernel on a die, and the others a second.
fn check_quota(members: &[&Prepared]) -> Result<(), Error> {
    let demands = Vec::from_iter(members.iter().map(|one| {
        let (plan, windows) = (one.proved.plan(), Windows::of(one.proved.plan()));
        let reduces = plan.transfers().any(|(_, transfer)| transfer.sources.len() > 1);
        // Which die a queue gets is known only on the cluster.
        let of_rank = |(rank, part): (Rank, &hcclang_ir::RankPlan)| {
            let queues =
                (0..part.queues.len()).map(|queue| Demand::of(plan, &windows, rank, queue));
            queues.fold(Demand::default(), Demand::max)
        };
        (reduces, Vec::from_iter((0..).zip(&plan.ranks).map(of_rank)))
    }));
    for (nth, one) in members.iter().enumerate() {
        let together = || members[..=nth].iter().zip(&demands).filter(|other| meet(one, other.0));
        for rank in 0..one.proved.plan().ranks.len() {
            let kernel = |reducing| {
                let own = together().filter(|(_, demand)| demand.0 == reducing);
                own.map(|(_, demand)| demand.1[rank]).reduce(Demand::and)
            };
            let kernels = Vec::from_iter([false, true].into_iter().filter_map(kernel));
            if let Some(excess) = Demand::excess(&kernels) {
                return refuse(format!(
                    "with {:?}, the {} Plans for one cluster do not fit in a CCU together: rank {rank} {excess}; use fewer Plans, or one root",
                    one.proved.plan().name,
                    together().count()
                ));
            }
        }
    }
    Ok(())
}
