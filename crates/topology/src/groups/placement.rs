//! Where groups lie in a cluster: which links they share, and which groups are alike.

use std::hash::Hash;

use hcclang_ir::{Rank, counted, rank_list};
use rustc_hash::FxHashMap;

use super::footprint::Footprints;
use crate::{LinkId, Node, Outage, Routing, Topology, TopologyError};

/// Disjoint groups of one size, which make the same call at the same time.
#[derive(Debug)]
pub(super) struct GroupPlacement {
    pub whole: Topology,
    pub groups: Vec<Vec<Rank>>,
    /// How the user named them.
    pub label: String,
    /// For each group: the links that it can use, ascending.
    pub footprints: Vec<Vec<LinkId>>,
    /// For each link: how many groups can use it.
    pub sharers: Vec<u32>,
    /// The groups by their shape: their servers, their direct links, and their links that are down.
    pub shapes: Vec<Vec<usize>>,
    /// The groups by their shape and also their switches, speeds and late ranks.
    pub classes: Vec<Vec<usize>>,
    /// Whether all groups do the same on every link at every moment of a call.
    pub is_symmetric: bool,
}

/// Fails unless the groups are disjoint, of one size, and made of the cluster's ranks.
pub(super) fn validate(whole: &Topology, groups: &[Vec<Rank>]) -> Result<(), TopologyError> {
    let refuse = |cause: String| Err(TopologyError::Usage(cause));
    let (name, mut group_of) = (whole.name(), vec![None; whole.ranks() as usize]);
    if groups.first().is_none_or(Vec::is_empty) {
        return refuse(format!("a group of {name} needs at least one member"));
    }
    for (nth, members) in groups.iter().enumerate() {
        for &rank in members {
            let Some(known) = group_of.get_mut(rank as usize) else {
                let last = whole.ranks() - 1;
                return refuse(format!("{name} has ranks 0 to {last}, and no member {rank}"));
            };
            match known.replace(nth) {
                None => {}
                Some(other) if other == nth => {
                    return refuse(format!("rank {rank} is listed twice among the members"));
                }
                Some(other) => {
                    let [a, b] = [&groups[other], members].map(|it| rank_list(it));
                    return refuse(format!("two groups overlap in rank {rank}: {a}, and {b}"));
                }
            }
        }
    }
    let Some(other) = groups.iter().find(|other| other.len() != groups[0].len()) else {
        return Ok(());
    };
    let [a, b] = [&groups[0], other]
        .map(|it| format!("{} ({})", counted(it.len(), "member"), rank_list(it)));
    refuse(format!("groups that make one call need one size, but one has {a}, and another {b}"))
}

/// Numbers things in the order in which they first appear.
pub(super) struct Numbering<T>(FxHashMap<T, u32>);

impl<T: Hash + Eq> Numbering<T> {
    pub fn new() -> Self {
        Self(FxHashMap::default())
    }

    pub fn of(&mut self, thing: T) -> u32 {
        let next = self.0.len() as u32;
        *self.0.entry(thing).or_insert(next)
    }
}

/// The indices of equal keys, in order of their first.
fn by_key<K: Hash + Eq>(keys: impl Iterator<Item = K>) -> Vec<Vec<usize>> {
    let (mut numbers, mut sets) = (Numbering::new(), Vec::<Vec<usize>>::new());
    for (nth, key) in keys.enumerate() {
        let number = numbers.of(key) as usize;
        sets.resize(sets.len().max(number + 1), Vec::new());
        sets[number].push(nth);
    }
    sets
}

impl GroupPlacement {
    /// The groups must be [valid](validate).
    pub fn new(whole: Topology, groups: Vec<Vec<Rank>>, label: String) -> Self {
        let mut finder = Footprints::new(&whole);
        let footprints = Vec::from_iter(groups.iter().map(|members| finder.of(members)));
        let mut sharers = vec![0; whole.links().len()];
        footprints.iter().flatten().for_each(|&link| sharers[link as usize] += 1);
        let (shapes, classes, is_symmetric) = (Vec::new(), Vec::new(), true);
        let mut it =
            Self { whole, groups, label, footprints, sharers, shapes, classes, is_symmetric };
        let all = 0..it.groups.len();
        it.shapes = by_key(all.clone().map(|nth| it.shape_key(nth)));
        it.classes = by_key(all.map(|nth| (it.shape_key(nth), it.speed_key(nth))));
        it.is_symmetric = it.classes.len() == 1 && it.shares_links_evenly();
        it
    }

    /// For each link of a group's footprint: its ends as the group numbers them. A rank that only
    /// forwards for the group is a switch to it. Also returns what each of its switches stands for.
    pub fn own_ends(&self, nth: usize) -> (Vec<[Node; 2]>, Vec<Node>) {
        let members = self.groups[nth].iter().zip(0..);
        let mut own =
            FxHashMap::from_iter(members.map(|(&rank, at)| (Node::Rank(rank), Node::Rank(at))));
        let mut switches = Vec::new();
        let mut renumber = |node| {
            *own.entry(node).or_insert_with(|| {
                switches.push(node);
                Node::Switch(switches.len() as u32 - 1)
            })
        };
        let links = self.footprints[nth].iter().map(|&id| self.whole.links()[id as usize]);
        (links.map(|link| [link.from, link.to].map(&mut renumber)).collect(), switches)
    }

    /// The outages that can affect a group, each with its name, and with ranks as the group numbers
    /// them. One at a named switch stays as it is.
    pub fn own_outages(&self, nth: usize) -> Vec<(String, Outage)> {
        let own = |rank| self.groups[nth].iter().position(|&it| it == rank).map(|at| at as Rank);
        let renumbered = |(name, &outage): (&String, &Outage)| match outage {
            Outage::Between(Node::Rank(a), Node::Rank(b)) => {
                let (a, b) = own(a).zip(own(b)).map(|(a, b)| (a.min(b), a.max(b)))?;
                Some((format!("{a}-{b}"), Outage::Between(Node::Rank(a), Node::Rank(b))))
            }
            Outage::Attachment(rank, layer) => {
                own(rank).map(|rank| (format!("{rank}@{layer}"), Outage::Attachment(rank, layer)))
            }
            Outage::Between(Node::Rank(rank), _) => own(rank).map(|_| (name.clone(), outage)),
            Outage::Between(..) => Some((name.clone(), outage)),
        };
        self.whole.links_down().iter().zip(self.whole.outages()).filter_map(renumbered).collect()
    }

    fn shape_key(&self, nth: usize) -> impl Hash + Eq + use<> {
        let instances = self.whole.layers().iter().flat_map(|layer| {
            let mut numbers = Numbering::new();
            self.groups[nth].iter().map(move |&rank| numbers.of(layer.instance_of[rank as usize]))
        });
        let mut direct = self.own_ends(nth).0;
        direct.retain(|ends| matches!(ends, [Node::Rank(_), Node::Rank(_)]));
        direct.sort_unstable();
        let down = self.own_outages(nth).into_iter().map(|(name, _)| name);
        (Vec::from_iter(instances), direct, Vec::from_iter(down))
    }

    fn speed_key(&self, nth: usize) -> impl Hash + Eq + use<> {
        let (whole, mut pools) = (&self.whole, Numbering::new());
        let links = self.footprints[nth].iter().zip(self.own_ends(nth).0).map(|(&id, ends)| {
            let (link, kind) =
                (whole.links()[id as usize], whole.link_specs[id as usize].link_kind);
            let figures = [link.bandwidth, link.latency].map(f64::to_bits);
            let sharing = [pools.of(whole.pool(id)), self.sharers[id as usize]];
            (ends, figures, sharing, [kind.layer, kind.top, kind.die, kind.clos.into()])
        });
        let entries = self.groups[nth].iter().map(|&rank| whole.entry_time(rank).to_bits());
        (Vec::from_iter(links), Vec::from_iter(entries))
    }

    /// Whether groups of one class load each link alike. A shared link must then have the same
    /// place in each footprint, and no hash of the ranks may choose a path.
    fn shares_links_evenly(&self) -> bool {
        let mut places = vec![None; self.sharers.len()];
        let mut links = self.footprints.iter().flat_map(|links| links.iter().enumerate());
        (self.groups.len() == 1 || self.whole.routing() == Routing::Spray)
            && links.all(|(place, &link)| *places[link as usize].get_or_insert(place) == place)
    }

    /// The group that limits an algorithm most: the one with the most links down, then the most
    /// spread, then the slowest, then the latest. Among equals, the first.
    pub fn hardest(&self) -> usize {
        let hardness = |nth: usize| {
            let (whole, members) = (&self.whole, &self.groups[nth]);
            let spread = whole.layers().iter().map(|layer| {
                by_key(members.iter().map(|&rank| layer.instance_of[rank as usize])).len()
            });
            let byte_time = |&link: &LinkId| {
                f64::from(self.sharers[link as usize]) / whole.links()[link as usize].bandwidth
            };
            let slowness: f64 = self.footprints[nth].iter().map(byte_time).sum();
            let entry = members.iter().map(|&rank| whole.entry_time(rank)).fold(0.0, f64::max);
            // Single precision hides the rounding of the sum.
            let delays = [slowness, entry].map(|it| (it as f32).to_bits());
            (self.own_outages(nth).len(), spread.sum::<usize>(), delays)
        };
        let firsts = self.classes.iter().rev().map(|class| class[0]);
        firsts.max_by_key(|&nth| hardness(nth)).unwrap_or(0)
    }
}
