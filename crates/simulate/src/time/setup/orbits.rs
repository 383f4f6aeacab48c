//! Finds the shifts of the cluster's ranks that change nothing: not the cluster, not who does what,
//! and not the sizes. Only one rank of each orbit then needs to be simulated.
//!
//! Every shift is verified, and none is taken on trust.

use std::cell::OnceCell;

use hcclang_ir::{Axis, Rank, Shift, Symmetry};
use hcclang_topology::{LinkId, Topology, component_labels};
use rustc_hash::FxHashMap;

use super::Assignment;
use super::used_links::UsedRoutes;
use crate::time::axes::{AxisStep, largest_symmetry};
use crate::time::script::Script;

/// Uneven slices are [levelled](Script::level_sizes) if more steps than this would be simulated with
/// their true sizes.
const MAX_UNEVEN_STEPS: u64 = 1 << 23;

/// The same if some slices are empty, as levelling then changes more.
const MAX_STEPS_WITH_GAPS: u64 = 1 << 29;

pub(in crate::time) struct Orbits {
    pub ranks: Symmetry,
    /// For each link that stands for a pool: the first link of its orbit.
    first_link: Vec<LinkId>,
    /// For each such first link: how many its orbit has.
    link_counts: Vec<u32>,
}

impl Orbits {
    /// `steps` are those of all ranks in all rounds.
    pub(super) fn find(
        assignments: &[Assignment],
        scripts: &mut [Script],
        steps: u64,
        topology: &Topology,
    ) -> Self {
        let positions =
            assignments.iter().map(|it| positions(it.groups, topology.ranks())).collect();
        let mut search = AxisSearch {
            assignments,
            positions,
            topology,
            steps,
            used: OnceCell::new(),
            links: FxHashMap::default(),
        };
        let mut ranks = search.largest(scripts, |script, shift| script.sizes.are_kept_by(shift));
        let has_gaps = scripts.iter().any(|script| script.sizes.have_gaps());
        let most = if has_gaps { MAX_STEPS_WITH_GAPS } else { MAX_UNEVEN_STEPS };
        if scripts.iter().any(|it| it.sizes.are_uneven()) && steps / u64::from(ranks.order()) > most
        {
            let levelled = search.largest(scripts, |_, _| true);
            if levelled.order() > ranks.order() || !has_gaps {
                scripts.iter_mut().for_each(Script::level_sizes);
                ranks = levelled;
            }
        }
        if ranks.order() == 1 {
            return Self { ranks, first_link: Vec::new(), link_counts: Vec::new() };
        }
        let images = ranks.axes().iter().filter_map(|axis| search.links[axis].as_ref());
        let pairs = images.flat_map(|images| (0..).zip(images.iter().copied()));
        let first_link = component_labels(topology.links().len() as u32, pairs);
        let mut link_counts = vec![0; first_link.len()];
        first_link.iter().for_each(|&first| link_counts[first as usize] += 1);
        Self { ranks, first_link, link_counts }
    }

    /// The first link of the orbit of a link that stands for a pool.
    #[inline]
    pub fn first_link(&self, link: LinkId) -> LinkId {
        self.first_link.get(link as usize).copied().unwrap_or(link)
    }

    /// How many flows each link of an orbit carries for one simulated flow on that orbit. It is above
    /// 1 for a link that some shifts leave in place, such as the trunk of a leaf.
    pub fn crowd(&self, first_link: LinkId) -> f64 {
        let links = self.link_counts.get(first_link as usize).copied().unwrap_or(1);
        f64::from(self.ranks.order()) / f64::from(links)
    }
}

/// For each of the cluster's ranks: its group, and its rank there.
type Positions = Vec<Option<(u32, Rank)>>;

fn positions(groups: &[Vec<Rank>], ranks: u32) -> Positions {
    let mut positions = vec![None; ranks as usize];
    for (group, members) in (0..).zip(groups) {
        (0..).zip(members).for_each(|(own, &rank)| positions[rank as usize] = Some((group, own)));
    }
    positions
}

struct AxisSearch<'a> {
    assignments: &'a [Assignment<'a>],
    positions: Vec<Positions>,
    topology: &'a Topology,
    steps: u64,
    used: OnceCell<Option<UsedRoutes>>,
    /// For the axes that the cluster was asked about: where one step takes each link.
    links: FxHashMap<Axis, Option<Vec<LinkId>>>,
}

impl AxisSearch<'_> {
    /// The symmetry with the most shifts. `allows` says whether a script may be shifted so.
    fn largest(&mut self, scripts: &[Script], allows: impl Fn(&Script, Shift) -> bool) -> Symmetry {
        largest_symmetry(self.topology.ranks(), |step| self.keeps_all(step, scripts, &allows))
    }

    fn keeps_all(
        &mut self,
        step: &AxisStep,
        scripts: &[Script],
        allows: impl Fn(&Script, Shift) -> bool,
    ) -> bool {
        let (topology, axis, step) = (self.topology, step.axis, |rank| step.image(rank));
        let keeps_work = |(assignment, positions): (&Assignment, &Positions)| {
            let image = |&rank: &Rank| positions[step(rank) as usize];
            let Some(script) = assignment.script.map(|index| &scripts[index]) else {
                return assignment.groups.iter().flatten().all(|rank| image(rank).is_some());
            };
            let mut allowed = Shift::NONE;
            assignment.groups.iter().all(|members| {
                let Some((group, first)) = image(&members[0]) else { return false };
                let (orbit, shift) = script.symmetry.locate(first);
                let shifted = |own| Some((group, script.symmetry.apply(shift, own)));
                orbit == 0
                    && (0..).zip(members).all(|(own, rank)| image(rank) == shifted(own))
                    && (std::mem::replace(&mut allowed, shift) == shift || allows(script, shift))
            })
        };
        let link_images = || {
            topology.link_images(step).or_else(|| {
                let used = self
                    .used
                    .get_or_init(|| UsedRoutes::new(self.assignments, scripts, self.steps));
                used.as_ref()?.link_images(self.assignments, scripts, topology, step)
            })
        };
        self.assignments.iter().zip(&self.positions).all(keeps_work)
            && self.links.entry(axis).or_insert_with(link_images).is_some()
    }
}
