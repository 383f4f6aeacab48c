//! The options `members`, `layout` and `group`, and the name that they give a group's view.

use hcclang_ir::Rank;

use super::members::show_members;
use super::{Layout, parse_members};
use crate::{Topology, TopologyError};

/// Which ranks of a cluster make a call. The fields are those of a
/// [`ClusterSpec`](crate::ClusterSpec).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct GroupSelection {
    pub members: Vec<String>,
    pub layout: Option<String>,
    pub group: Option<String>,
}

impl GroupSelection {
    pub fn of_groups(groups: &[Vec<Rank>]) -> Self {
        Self { members: groups.iter().map(|it| show_members(it)).collect(), ..Self::default() }
    }

    /// The view of the selected groups. Without a selection, the cluster itself.
    pub fn apply(&self, whole: &Topology) -> Result<Topology, TopologyError> {
        if *self == Self::default() {
            return Ok(whole.clone());
        }
        let (groups, label) = self.resolve(|it| it.require_ranks(whole.ranks(), whole.name()))?;
        whole.on_labelled_groups(groups, label)
    }

    /// The groups, and their label. `require_fit` checks a layout of all ranks.
    fn resolve(
        &self,
        require_fit: impl FnOnce(&Layout) -> Result<(), TopologyError>,
    ) -> Result<(Vec<Vec<Rank>>, String), TopologyError> {
        let refuse = |cause: String| Err(TopologyError::Usage(cause));
        let lists = self.members.iter().flat_map(|lists| lists.split('/'));
        let lists = lists.map(parse_members).collect::<Result<Vec<_>, _>>()?;
        let (layout, members) = (self.layout.as_deref(), members_label(&lists));
        let (layout, kind) = match (layout.map(str::parse::<Layout>).transpose()?, &self.group) {
            (None, None) => return Ok((lists, members)),
            (None, Some(kind)) => {
                return refuse(format!("--group {kind:?} needs --layout, such as tp=8,dp=64"));
            }
            (Some(layout), None) => {
                let names = layout.names().join(", ");
                return refuse(format!("--layout {layout} needs --group, with one of {names}"));
            }
            (Some(layout), Some(kind)) => (layout, kind),
        };
        let label = format!("{} of {layout}", layout.kind_name(kind)?);
        let mut groups = layout.groups(kind)?;
        match &lists[..] {
            [] => require_fit(&layout).map(|()| (groups, label)),
            [list] => {
                layout.require_ranks(list.len() as u32, "the list of members")?;
                groups.iter_mut().flatten().for_each(|rank| *rank = list[*rank as usize]);
                Ok((groups, format!("{label} on {members}")))
            }
            _ => refuse(format!("--layout takes one list of members, not {}", lists.len())),
        }
    }

    /// The whole cluster's names of links that each group names in its own numbers.
    pub fn links_in_whole(&self, links: &[String]) -> Vec<String> {
        let groups = self.resolve(|_| Ok(())).map(|it| it.0).unwrap_or_default();
        let renamed = |link: &String, members: &Vec<Rank>| {
            let rank = |own: &str| members.get(own.parse::<usize>().ok()?);
            match (link.split_once('@'), link.split_once('-')) {
                (Some((own, layer)), _) => Some(format!("{}@{layer}", rank(own)?)),
                (None, ends) => Some(format!("{}-{}", rank(ends?.0)?, rank(ends?.1)?)),
            }
        };
        let in_all = |link: &String| {
            let names: Option<Vec<_>> = groups.iter().map(|it| renamed(link, it)).collect();
            names.filter(|names| !names.is_empty()).unwrap_or_else(|| vec![link.clone()])
        };
        links.iter().flat_map(in_all).collect()
    }

    /// Splits the name of a view into its cluster's name and the selection.
    pub fn split_name(name: &str) -> Option<(&str, Self)> {
        let (cluster, label) = name.strip_suffix(']')?.rsplit_once(" [")?;
        let (layout, members) = match label.rsplit_once("members ") {
            Some((before, lists)) if !lists.contains('=') => {
                (before.trim_end_matches(" on "), vec![lists.replace(' ', "/")])
            }
            _ => (label, Vec::new()),
        };
        let (group, layout) =
            layout.split_once(" of ").map(|(a, b)| (a.to_owned(), b.to_owned())).unzip();
        (group.is_some() || !members.is_empty())
            .then_some((cluster, Self { members, layout, group }))
    }
}

/// What follows a cluster's name, in brackets, in the name of a view of these groups.
pub(super) fn members_label(groups: &[Vec<Rank>]) -> String {
    format!("members {}", Vec::from_iter(groups.iter().map(|it| show_members(it))).join(" "))
}
