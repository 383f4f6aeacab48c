//! `plugins`.

use std::fmt;

use hcclang_communicator::{
    CollectiveCall, Explanation, ListedAlgorithm, ListedPlugin, Listing, Placement,
    PluginEnvironment, list_plugins,
};
use hcclang_ir::{Collective, CollectiveKind, with_down};
use hcclang_runtime::MAX_RANKS;
use hcclang_topology::Cluster;
use serde::Serialize;

use crate::error::{Result, refuse, usage};
use crate::options::Options;
use crate::text::{as_warnings, row, table};

/// What loaded, what did not, and the latest choice.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PluginReport {
    /// In the order of registration.
    pub plugins: Vec<ListedPlugin>,
    /// Those of the plugins that loaded, in the same order.
    pub algorithms: Vec<ListedAlgorithm>,
    /// What is wrong with the settings, or doubtful in a plugin, as the command prints it.
    pub warnings: Vec<String>,
    /// How the algorithm for the latest call was chosen.
    pub choice: Option<Explanation>,
}

impl From<Listing> for PluginReport {
    fn from(Listing { plugins, algorithms, problems, choice, .. }: Listing) -> Self {
        Self { plugins, algorithms, warnings: as_warnings(&problems), choice }
    }
}

/// A job whose ranks are all of a cluster's, in its order.
pub fn placement_on(cluster: &Cluster) -> Placement {
    Placement::on(cluster, (0..cluster.ranks()).collect(), cluster.spec().variables())
}

/// Refuses a number of ranks that no job on real processes can have.
pub fn require_job_size(ranks: u32) -> Result<()> {
    if !(1..=MAX_RANKS).contains(&ranks) {
        refuse!("a job has from 1 to {MAX_RANKS} ranks, not {ranks}");
    }
    Ok(())
}

/// Loads the plugins as a job would, and says what loaded and what did not.
///
/// Given a collective, it also chooses for the options' call, proves the winner, and explains the
/// choice. Without a cluster, it takes that of the toolkit's variables, or else one server.
pub fn plugins(
    kind: Option<CollectiveKind>,
    environment: PluginEnvironment,
    options: &Options,
) -> Result<PluginReport> {
    let (placement, operation) = kind.map(|kind| call(kind, options)).transpose()?.unzip();
    let list = |it: &_| list_plugins(environment, placement.zip(operation.as_ref()), it);
    Ok(options.context.run("loading plugins", list)?.into())
}

fn call(kind: CollectiveKind, options: &Options) -> Result<(Placement, CollectiveCall<'static>)> {
    let Options { dtype, op, count, .. } = *options;
    options.require_rooted(kind)?;
    let size = options.one_size("")?;
    if size.is_none() == count.is_none() {
        refuse!("a call needs either --size S or --count N");
    }
    options.ranks.map(require_job_size).transpose()?;
    let cluster = match options.cluster()? {
        Some(cluster) => Some(cluster.clone()),
        None => Cluster::from_environment(&format!("950:{}", options.ranks.unwrap_or(8)))?,
    };
    if let Some(cluster) = &cluster {
        options
            .require_ranks(cluster)
            .map_err(|error| usage(format!("HCCLANG_TOPOLOGY: {error}")))?;
    }
    let Some(ranks) = cluster.as_ref().map(|cluster| cluster.ranks()).or(options.ranks) else {
        refuse!("a call needs --ranks N or --topology TOPOLOGY")
    };
    require_job_size(ranks)?;
    let root = options.root.unwrap_or(0);
    if root >= ranks {
        refuse!("root={root} is out of range");
    }
    if kind.reduces() {
        Collective::new(kind, ranks, root, false)?.check_type(dtype)?;
    }
    let count = match size {
        Some(size) => {
            let collective = Collective::new(kind, ranks, root, false)?;
            hcclang_simulate::count_of_size(&collective, size, dtype.bytes() as u64)
        }
        None => count.unwrap_or(0),
    };
    if count == 0 {
        refuse!("no algorithm is chosen for a call without elements; give a size above 0");
    }
    let placement = cluster.as_ref().map_or_else(|| Placement::one_server(ranks), placement_on);
    Ok((placement, CollectiveCall { root, op, ..CollectiveCall::new(kind, dtype, count) }))
}

impl fmt::Display for PluginReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = self.warnings.clone();
        for ListedPlugin { path, fault, disabled, .. } in &self.plugins {
            lines.push(match fault {
                Some(fault) => format!("{path}: set aside: {fault}"),
                None => format!("{path}: {}", if *disabled { "disabled" } else { "loaded" }),
            });
            let own = self.algorithms.iter().filter(|it| it.plugin == *path).map(|it| {
                let place = if it.topologies.is_empty() {
                    "any topology".into()
                } else {
                    it.topologies.join(" or ")
                };
                let state = it
                    .fault
                    .as_ref()
                    .map_or(it.state.to_string(), |fault| format!("{}: {fault}", it.state));
                row![it.name, it.collectives.join(", "), format!("on {place}"), it.executor, state]
            });
            lines.extend(table(own.collect(), &[0, 1, 2, 3, 4]));
        }
        if self.plugins.is_empty() {
            lines.push("no plugin is loaded".to_owned());
        }
        if let Some(choice) = &self.choice {
            let entry = choice.entry.as_ref().map(|name| format!(" ({name})")).unwrap_or_default();
            lines.push(format!("on {}:", with_down(&choice.topology, &choice.down)));
            lines.push(format!("{} runs {}{entry}", choice.call, choice.algorithm));
            let candidates = choice.candidates.iter().map(|it| {
                row![
                    it.name,
                    it.score.map(|score| score.to_string()).unwrap_or_default(),
                    it.outcome
                ]
            });
            lines.extend(table(candidates.collect(), &[0, 2]));
            lines.extend(choice.notes.iter().map(|note| format!("note: {note}")));
        }
        f.write_str(&lines.join("\n"))
    }
}
