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
        let refuse = |cause: String| Err(TopologyError::Usage(cause));
        let lists = self.members.iter().flat_map(|lists| lists.split('/'));
        let lists = lists.map(parse_members).collect::<Result<Vec<_>, _>>()?;
        let layout = self.layout.as_deref().map(str::parse::<Layout>).transpose()?;
        let (layout, kind) = match (layout, &self.group) {
            (None, None) if lists.is_empty() => return Ok(whole.clone()),
            (None, None) => return whole.on_groups(&lists),
            (None, Some(kind)) => {
                return refuse(format!("--group {kind:?} needs --layout, such as tp=8,dp=64"));
            }
            (Some(layout), None) => {
                let names = layout.names().join(", ");
                return refuse(format!("--layout {layout} needs --group, with one of {names}"));
            }
            (Some(layout), Some(kind)) => (layout, kind),
        };
        let mut label = format!("{} of {layout}", layout.kind_name(kind)?);
        let mut groups = layout.groups(kind)?;
        match &lists[..] {
            [] => layout.require_ranks(whole.ranks(), whole.name())?,
            [members] => {
                layout.require_ranks(members.len() as u32, "the list of members")?;
                groups.iter_mut().flatten().for_each(|rank| *rank = members[*rank as usize]);
                label += &format!(" on {}", members_label(&lists));
            }
            _ => return refuse(format!("--layout takes one list of members, not {}", lists.len())),
        }
        whole.on_labelled_groups(groups, label)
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
