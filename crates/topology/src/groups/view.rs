//! The topology that one group sees: its own ranks from 0, the net layers that HCCL gives its
//! sub-communicator, and each link at the group's share.

use std::sync::{Arc, OnceLock};

use hcclang_ir::{Rank, rank_list};
use rustc_hash::FxHashMap;

use super::placement::{GroupPlacement, Numbering, validate};
use super::selection::members_label;
use crate::builder::TopologyLayout;
use crate::graph::LinkSpec;
use crate::layers::{TopoInstanceView, sorted};
use crate::{CalibrationData, Layer, Link, LinkId, Route, Topology, TopologyError};

/// What ties a group's view to the whole cluster.
#[derive(Debug)]
pub(crate) struct GroupView {
    placement: Arc<GroupPlacement>,
    /// Which group it is.
    nth: usize,
    /// For each link: the link that stands for its pool.
    pub leaders: Vec<LinkId>,
    /// For each link: the capacity of its pool, at the group's share and whole.
    pub shared_capacities: Vec<f64>,
    pub full_capacities: Vec<f64>,
    other_shapes: OnceLock<Vec<Topology>>,
}

impl GroupView {
    pub fn whole(&self) -> &Topology {
        &self.placement.whole
    }

    /// The whole cluster's route between two members, over the view's links.
    pub fn route(&self, from: Rank, to: Rank, layer: Option<u8>) -> Option<Route> {
        let (members, links) =
            (&self.placement.groups[self.nth], &self.placement.footprints[self.nth]);
        let [from, to] = [from, to].map(|rank| members[rank as usize]);
        let mut route = self.whole().route(from, to, layer).ok()?;
        route.links.iter_mut().for_each(|link| *link = own_link(links, *link));
        Some(route)
    }

    /// The view of the same groups in a changed cluster.
    pub fn moved_to(&self, whole: Topology) -> Topology {
        let GroupPlacement { groups, label, .. } = &*self.placement;
        view_of_hardest(GroupPlacement::new(whole, groups.clone(), label.clone()))
    }
}

fn own_link(footprint: &[LinkId], link: LinkId) -> LinkId {
    footprint.partition_point(|&other| other < link) as LinkId
}

impl Topology {
    /// The view of disjoint groups of one size that make the same call at the same time. Each
    /// lists ranks of the [whole](Self::whole) cluster, in the order of its own ranks.
    ///
    /// One algorithm runs on all groups. If they differ, this is the view of the one that limits an
    /// algorithm most.
    pub fn on_groups(&self, groups: &[Vec<Rank>]) -> Result<Self, TopologyError> {
        validate(self.whole(), groups)?;
        self.on_labelled_groups(groups.to_vec(), members_label(groups))
    }

    pub(super) fn on_labelled_groups(
        &self,
        groups: Vec<Vec<Rank>>,
        label: String,
    ) -> Result<Self, TopologyError> {
        let whole = self.whole().clone();
        validate(&whole, &groups)?;
        if groups[0].iter().copied().eq(0..whole.ranks()) {
            return Ok(whole);
        }
        Ok(view_of_hardest(GroupPlacement::new(whole, groups, label)))
    }

    /// The cluster that a group's view is part of. Any other topology is its own.
    pub fn whole(&self) -> &Self {
        self.view.as_ref().map_or(self, |view| view.whole())
    }

    /// The groups that make the call, as ranks of the whole cluster. Empty unless this is a view.
    pub fn members(&self) -> &[Vec<Rank>] {
        self.view.as_ref().map_or(&[], |view| &view.placement.groups)
    }

    /// The number that one of its ranks has in the whole cluster.
    pub fn rank_in_whole(&self, rank: Rank) -> Rank {
        self.view.as_ref().map_or(rank, |view| view.placement.groups[view.nth][rank as usize])
    }

    /// For one of the [groups](Self::members): the whole cluster's number of each link of its view.
    pub fn links_of_group(&self, nth: usize) -> &[LinkId] {
        self.view.as_ref().map_or(&[], |view| &view.placement.footprints[nth])
    }

    /// Whether a call takes the same time here as on all groups at once. It does if they are alike
    /// and load each shared link alike, and on any topology that is no view.
    pub fn is_representative(&self) -> bool {
        self.view.as_ref().is_none_or(|view| view.placement.is_symmetric)
    }

    /// The groups that have this very view, as indices into [`Self::members`]. The first is the one
    /// whose ranks it names.
    pub fn alike_groups(&self) -> Vec<usize> {
        let class = |own: &GroupView| {
            own.placement.classes.iter().find(|class| class[0] == own.nth).cloned()
        };
        self.view.as_deref().and_then(class).unwrap_or_default()
    }

    /// The views of the groups that are not [alike](Self::alike_groups), each once.
    pub fn other_classes(&self) -> impl Iterator<Item = Self> {
        self.view.iter().flat_map(|own| {
            let others = own.placement.classes.iter().filter(|class| class[0] != own.nth);
            others.map(|class| view(&own.placement, class[0]))
        })
    }

    /// For each shape of group other than this view's: the view of one such group alone.
    pub fn other_shapes(&self) -> &[Self] {
        let Some(own) = &self.view else { return &[] };
        own.other_shapes.get_or_init(|| {
            let GroupPlacement { whole, groups, shapes, .. } = &*own.placement;
            let others = shapes.iter().filter(|shape| !shape.contains(&own.nth));
            let alone = |shape: &Vec<usize>| {
                let group = vec![groups[shape[0]].clone()];
                let label = members_label(&group);
                view_of_hardest(GroupPlacement::new(whole.clone(), group, label))
            };
            others.map(alone).collect()
        })
    }

    /// This topology, and then its [other shapes](Self::other_shapes). One Plan must suit them all.
    pub fn shapes(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(self.other_shapes())
    }

    /// The most that the group can get of each link's pool. That is more than its
    /// [share](Self::capacities) unless the view [is representative](Self::is_representative).
    pub fn peak_capacities(&self) -> &[f64] {
        match &self.view {
            Some(view) if !view.placement.is_symmetric => &view.full_capacities,
            _ => self.capacities(),
        }
    }
}

fn view_of_hardest(placement: GroupPlacement) -> Topology {
    let hardest = placement.hardest();
    view(&Arc::new(placement), hardest)
}

fn view(placement: &Arc<GroupPlacement>, nth: usize) -> Topology {
    let GroupPlacement { whole, label, sharers, .. } = &**placement;
    let (members, footprint) = (&placement.groups[nth], &placement.footprints[nth]);
    let ids = || footprint.iter().map(|&link| link as usize);
    let (ends, switches) = placement.own_ends(nth);
    let switches = Vec::from_iter(switches.into_iter().map(|node| whole.node_name(node)));
    let specs =
        ids().zip(&ends).map(|(id, &[from, to])| LinkSpec { from, to, ..whole.link_specs[id] });
    let links = ids().zip(&ends).map(|(id, &[from, to])| {
        let link = whole.links()[id];
        Link { from, to, bandwidth: link.bandwidth / f64::from(sharers[id]), ..link }
    });
    let capacities = whole.capacities();
    let own = GroupView {
        placement: Arc::clone(placement),
        nth,
        leaders: footprint.iter().map(|&link| own_link(footprint, whole.pool(link))).collect(),
        shared_capacities: ids().map(|id| capacities[id] / f64::from(sharers[id])).collect(),
        full_capacities: ids().map(|id| capacities[id]).collect(),
        other_shapes: OnceLock::new(),
    };
    let own_rank = FxHashMap::from_iter(members.iter().copied().zip(0..));
    let layout = TopologyLayout {
        chip: whole.chip(),
        ranks: members.len() as u32,
        servers: sorted(whole.servers().iter().map(|it| among(it, &own_rank)).collect()),
        layers: whole.layers().iter().map(|it| restricted(it, members, &own_rank)).collect(),
        switches: switches.clone(),
        torus: Vec::new(),
    };
    let mut view = whole.with_links(layout, switches, specs.collect(), links.collect());
    view.name = format!("{} [{label}]", whole.name());
    view.conditions = whole.conditions.among(members, placement.own_outages(nth));
    // Times that were measured on all ranks say nothing of a group.
    view.calibration = whole.calibration.as_ref().map(|data| {
        Arc::new(CalibrationData { library_times: Vec::new(), ..CalibrationData::clone(data) })
    });
    view.warnings.extend(shape_warning(placement, nth));
    view.view = Some(Arc::new(own));
    view
}

/// Those of the ranks that are members, as the group numbers them, ascending.
fn among(ranks: &[Rank], own_rank: &FxHashMap<Rank, Rank>) -> Vec<Rank> {
    let mut found = Vec::from_iter(ranks.iter().filter_map(|rank| own_rank.get(rank).copied()));
    found.sort_unstable();
    found
}

/// A layer as HCCL derives it for a sub-communicator. Each instance keeps its members. A mesh or a
/// Clos in which a member is left alone is gone, unless that member is alone in the net instance.
fn restricted(layer: &Layer, members: &[Rank], own_rank: &FxHashMap<Rank, Rank>) -> Layer {
    let instances = layer.instances.iter().map(|ranks| among(ranks, own_rank));
    let (mut own, mut lists) = (Layer::new(layer.number, instances.collect()), Numbering::new());
    for (rank, &member) in (0..).zip(members) {
        let is_alone = own.instance(rank).len() == 1;
        let seen = &layer.topo_insts[member as usize];
        let innermost = seen.iter().min_by_key(|it| it.kind).map(|it| it.id);
        for topo_inst in seen {
            let rank_list = lists.of(topo_inst.rank_list) as usize;
            if rank_list == own.rank_lists.len() {
                own.rank_lists.push(among(&layer.rank_lists[topo_inst.rank_list], own_rank));
            }
            if own.rank_lists[rank_list].len() > 1 || is_alone && Some(topo_inst.id) == innermost {
                let topo_inst = TopoInstanceView { rank_list, ..topo_inst.clone() };
                own.topo_insts[rank as usize].push(topo_inst);
            }
        }
    }
    own
}

fn shape_warning(placement: &GroupPlacement, nth: usize) -> Option<String> {
    let GroupPlacement { label, groups, shapes, .. } = placement;
    let other = shapes.iter().find(|shape| !shape.contains(&nth))?[0];
    Some(format!(
        "the groups ({label}) have {} different shapes: {} and {} differ in their servers or \
         links. One algorithm is chosen for the first of these and runs on all groups, while HCCL \
         would choose for each; to time one shape alone, name its groups with --members",
        shapes.len(),
        rank_list(&groups[nth]),
        rank_list(&groups[other]),
    ))
}
