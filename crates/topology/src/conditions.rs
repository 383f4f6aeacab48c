//! What is amiss in a cluster: links that are down or slow, and ranks that enter a call late.

use std::collections::BTreeMap;
use std::sync::Arc;

use hcclang_ir::Rank;

use crate::graph::LinkSpec;
use crate::{FigureUnit, Link, Node, Routing, Topology, TopologyError};

/// Links are kept as the user named them, because a figure can renumber the switches.
#[derive(Debug, Clone, Default)]
pub(crate) struct Conditions {
    down: Vec<String>,
    /// `outages[i]` is what `down[i]` names.
    outages: Vec<Outage>,
    /// The percentage of their bandwidth that these links keep.
    slow: Vec<(String, f64)>,
    /// In microseconds.
    late: BTreeMap<Rank, f64>,
}

impl Conditions {
    /// As a group sees them, given the outages that it has.
    pub fn among(&self, members: &[Rank], outages: Vec<(String, Outage)>) -> Self {
        let (down, outages) = outages.into_iter().unzip();
        let late = (0..).zip(members).filter_map(|(own, rank)| Some((own, *self.late.get(rank)?)));
        Self { down, outages, slow: self.slow.clone(), late: late.collect() }
    }
}

/// Links that are down, in both directions.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outage {
    /// The links between two nodes, the lesser first.
    Between(Node, Node),
    /// A rank's links to the switches of a layer.
    Attachment(Rank, u8),
}

impl Outage {
    fn hits(self, link_spec: &LinkSpec) -> bool {
        let ends = (link_spec.from.min(link_spec.to), link_spec.from.max(link_spec.to));
        match self {
            Self::Between(a, b) => ends == (a, b),
            Self::Attachment(rank, layer) => {
                ends.0 == Node::Rank(rank)
                    && matches!(ends.1, Node::Switch(_))
                    && link_spec.serves(layer)
            }
        }
    }
}

impl Topology {
    /// The links taken down, each as [`Self::down`] takes it. A group's view has only its own, with
    /// its own numbers for the ranks.
    pub fn links_down(&self) -> &[String] {
        &self.conditions.down
    }

    /// The links taken down, in the order of [`Self::links_down`].
    pub fn outages(&self) -> &[Outage] {
        &self.conditions.outages
    }

    /// The slow links, each as [`Self::slow`] takes it.
    pub fn links_slow(&self) -> Vec<String> {
        self.conditions.slow.iter().map(|(link, percent)| format!("{link}={percent}%")).collect()
    }

    /// The late ranks, each as [`Self::late`] takes it.
    pub fn ranks_late(&self) -> Vec<String> {
        self.whole().conditions.late.iter().map(|(rank, us)| format!("{rank}={us}us")).collect()
    }

    /// The seconds after the start of a call at which a rank enters it.
    pub fn entry_time(&self, rank: Rank) -> f64 {
        self.conditions.late.get(&rank).map_or(0.0, |&us| FigureUnit::Microseconds.base(us))
    }

    /// The seconds after the start of a call at which its last rank enters it.
    pub fn last_entry_time(&self) -> f64 {
        let entry = |&rank: &Rank| self.whole().entry_time(rank);
        match self.members() {
            [] => self.conditions.late.keys().map(entry).fold(0.0, f64::max),
            groups => groups.iter().flatten().map(entry).fold(0.0, f64::max),
        }
    }

    /// Whether no link is down or slow, no rank is late, and calls follow one another.
    pub fn is_as_usual(&self) -> bool {
        let Conditions { down, slow, late, .. } = &self.conditions;
        down.is_empty() && slow.is_empty() && late.is_empty() && self.costs().aicpu.wake == 0.0
    }

    /// What changes predicted times but leaves all paths there, such as `slow 3@1=10%`.
    pub fn conditions(&self) -> Vec<String> {
        let slow = self.links_slow().into_iter().map(|link| format!("slow {link}"));
        let late = self.ranks_late().into_iter().map(|rank| format!("late {rank}"));
        let routing = Some(self.routing()).filter(|&routing| routing != Routing::default());
        let routing = routing.map(|routing| format!("routing {routing}"));
        let groups = Some(self.members().len()).filter(|&groups| groups > 1);
        let groups = groups.map(|groups| format!("{groups} groups at once"));
        groups.into_iter().chain(slow).chain(late).chain(routing).collect()
    }

    /// Removes the direct link between two ranks, both ways. Layers and levels stay as they were.
    pub fn without_link(&self, a: Rank, b: Rank) -> Result<Self, TopologyError> {
        self.down(&format!("{a}-{b}"))
    }

    /// Takes links down, in both directions. `0-1` is the link between two ranks, `3@1` is rank 3's
    /// attachment to layer 1, and `leaf-spine` or `3-leaf` names switches. Separate several with
    /// commas.
    pub fn down(&self, spec: &str) -> Result<Self, TopologyError> {
        self.changed(|mut whole| {
            whole.conditions.down.extend(spec.split(',').map(|item| item.trim().to_owned()));
            whole.derived()
        })
    }

    /// Leaves links a share of their bandwidth, in both directions, as in `77@1=10%`. Links are
    /// named as for [`Self::down`]. If one is named twice, the later share counts.
    pub fn slow(&self, spec: &str) -> Result<Self, TopologyError> {
        let mut slow = self.conditions.slow.clone();
        for item in spec.split(',').map(str::trim) {
            let share = item.rsplit_once('=').and_then(|(link, share)| {
                Some((
                    link.trim().to_owned(),
                    FigureUnit::Percent.parse(share).filter(|&it| it > 0.0)?,
                ))
            });
            slow.push(share.ok_or_else(|| {
                self.cannot("slow", item, "write a link and 1% to 100% of its speed, as in 3@1=10%")
            })?);
        }
        self.changed(|mut whole| {
            whole.conditions.slow = slow;
            whole.derived()
        })
    }

    /// Has ranks enter each call after the others, as in `5=200us`. Separate several with commas.
    pub fn late(&self, spec: &str) -> Result<Self, TopologyError> {
        let mut late = self.whole().conditions.late.clone();
        for item in spec.split(',').map(str::trim) {
            let delay = item.split_once('=').and_then(|(rank, time)| {
                Some((rank.trim().parse::<Rank>().ok()?, FigureUnit::Microseconds.parse(time)?))
            });
            let bad = |cause: &str| self.cannot("delay", item, cause);
            let (rank, us) = delay
                .ok_or_else(|| bad("write a rank and a time of up to 1000 s, as in 5=200us"))?;
            self.whole().require_rank(rank).map_err(|cause| bad(&cause))?;
            late.insert(rank, us);
        }
        self.changed(|mut whole| {
            whole.conditions.late = late;
            Ok(whole)
        })
    }

    pub(crate) fn remove_links_down(&mut self) -> Result<(), TopologyError> {
        self.conditions.outages.clear();
        for item in std::mem::take(&mut self.conditions.down) {
            let bad = |cause: String| self.cannot("take down", &item, &cause);
            let outage = self.links_named(&item).map_err(bad)?;
            if !self.conditions.outages.contains(&outage) {
                self.require_links(outage).map_err(bad)?;
                Arc::make_mut(&mut self.link_specs).retain(|link_spec| !outage.hits(link_spec));
                self.conditions.down.push(item);
                self.conditions.outages.push(outage);
            }
        }
        Ok(())
    }

    /// `links` are those of `link_specs`, at full speed.
    pub(crate) fn slow_links(&self, links: &mut [Link]) -> Result<(), TopologyError> {
        let mut percentages = BTreeMap::new();
        for (item, percent) in &self.conditions.slow {
            let bad = |cause: String| self.cannot("slow", item, &cause);
            let named = self.links_named(item).map_err(bad)?;
            if self.conditions.outages.contains(&named) {
                return Err(bad("it is down".into()));
            }
            self.require_links(named).map_err(bad)?;
            let hit = self.link_specs.iter().enumerate().filter(|(_, spec)| named.hits(spec));
            percentages.extend(hit.map(|(id, _)| (id, percent)));
        }
        percentages.into_iter().for_each(|(id, percent)| links[id].bandwidth *= percent / 100.0);
        Ok(())
    }

    fn cannot(&self, action: &str, item: &str, cause: &str) -> TopologyError {
        TopologyError::Usage(format!("cannot {action} {item:?} in {}: {cause}", self.name()))
    }

    fn require_rank(&self, rank: Rank) -> Result<(), String> {
        if rank < self.ranks() {
            Ok(())
        } else {
            Err(format!("its ranks are 0 to {}", self.ranks() - 1))
        }
    }

    fn require_links(&self, named: Outage) -> Result<(), String> {
        match named {
            _ if self.link_specs.iter().any(|link_spec| named.hits(link_spec)) => Ok(()),
            Outage::Between(a, b) => Err(format!(
                "no link joins {} and {} directly; RANK@LAYER names a rank's link to its switch",
                self.node_name(a),
                self.node_name(b)
            )),
            Outage::Attachment(rank, layer) => {
                Err(format!("rank {rank} has no link to a switch on layer {layer}"))
            }
        }
    }

    fn links_named(&self, item: &str) -> Result<Outage, String> {
        let rank = |text: &str| text.trim().parse::<Rank>().ok();
        let node = |text: &str| {
            let switch = || self.switch_names.iter().position(|name| name == text.trim());
            rank(text).map(Node::Rank).or_else(|| Some(Node::Switch(switch()? as u32)))
        };
        let attachment = item
            .split_once('@')
            .and_then(|(a, layer)| Some(Outage::Attachment(rank(a)?, layer.trim().parse().ok()?)));
        // A switch's name may itself contain a dash.
        let mut between = item.match_indices('-').filter_map(|(at, _)| {
            let (a, b) = (node(&item[..at])?, node(&item[at + 1..])?);
            Some(Outage::Between(a.min(b), a.max(b)))
        });
        let named = attachment.or_else(|| between.next()).ok_or(
            "write 0-1 for the link between two ranks, or 3@1 for rank 3's attachment to layer 1",
        )?;
        let ends = match named {
            Outage::Between(a, b) => [a, b],
            Outage::Attachment(rank, _) => [Node::Rank(rank); 2],
        };
        for end in ends {
            if let Node::Rank(rank) = end {
                self.require_rank(rank)?;
            }
        }
        Ok(named)
    }
}
