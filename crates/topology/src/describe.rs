//! What `hcclang topo` shows.

use std::fmt;

use hcclang_ir::{Rank, counted, rank_list};
use serde::Serialize;

use crate::groups::show_members;
use crate::levels::LevelChains;
use crate::{
    AlgorithmType, Chip, Figure, Layer, Level, Level0Shape, LevelView, MatchError, Matcher,
    MatcherEngine, Routing, Topology, TopologyError,
};

/// The most groups that the text lists.
const GROUPS_SHOWN: usize = 8;

/// The arguments of a matcher.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct MatchRequest {
    /// Which matcher.
    pub matcher: Matcher,
    /// One for each algorithm level, innermost first.
    pub types: Vec<AlgorithmType>,
    /// The engine that runs the transfers.
    pub engine: MatcherEngine,
}

impl MatchRequest {
    /// Reads `concurrent`, or 1 to 3 types such as `mesh,nhr`.
    pub fn parse(spec: &str, engine: MatcherEngine) -> Result<Self, TopologyError> {
        if spec.parse() == Ok(Matcher::Concurrent) {
            let types = vec![AlgorithmType::Mesh, AlgorithmType::Nhr];
            return Ok(Self { matcher: Matcher::Concurrent, types, engine });
        }
        let types = spec.split(',').map(str::parse).collect::<Result<Vec<_>, _>>()?;
        let matcher = Matcher::for_levels(types.len())
            .map_err(|error| TopologyError::Usage(error.to_string()))?;
        Ok(Self { matcher, types, engine })
    }
}

/// A topology as one rank sees it, with a matcher's result if one was requested.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TopologyDescription {
    /// The topology's name.
    pub topology: String,
    /// The ranks' chip.
    pub chip: Chip,
    /// How many ranks there are.
    pub ranks: u32,
    /// The groups that make a call, as ranks of the whole cluster. The rest describes one of them.
    pub members: Vec<Vec<Rank>>,
    /// Each server's ranks.
    pub servers: Vec<Vec<Rank>>,
    /// For each net layer, the sizes of its instances.
    pub layers: Vec<Vec<u32>>,
    /// The number of each entry of `layers`.
    pub net_layers: Vec<u8>,
    /// How a server's ranks are joined.
    pub level0_shape: Level0Shape,
    /// How many directed links are up.
    pub links: usize,
    /// How many switches there are.
    pub switches: u32,
    /// The links taken down.
    pub down: Vec<String>,
    /// The slow links.
    pub slow: Vec<String>,
    /// The ranks that enter late.
    pub late: Vec<String>,
    /// How a transfer uses equal paths.
    pub routing: Routing,
    /// Whether the cluster is taken as a POD.
    pub pod: bool,
    /// The figures from which its bandwidths and latencies are computed.
    pub figures: Vec<Figure>,
    /// Warnings about the file, and the reason if some rank has no levels.
    pub warnings: Vec<String>,
    /// As [`Topology::hccl_accepts`].
    pub hccl_accepts: Option<bool>,
    /// Why HCCL would refuse the table. The first `warnings` repeat these.
    pub refusals: Vec<String>,
    /// `hccl_accepts` as a sentence, if this is a rank table.
    pub acceptance: Option<String>,
    /// The rank that `levels` and `groups` are for.
    pub rank: Rank,
    /// Its physical levels; empty if it has none.
    pub levels: Vec<Level>,
    /// The match request, if there was one.
    pub request: Option<MatchRequest>,
    /// Whether it matched; `None` without a request.
    pub matched: Option<bool>,
    /// The rank's group on each algorithm level. The concurrent matcher gives two groups for its
    /// single level.
    pub groups: Vec<Vec<Rank>>,
    /// For each algorithm level, the indices into `levels` that it uses.
    pub physical: Vec<Vec<usize>>,
    /// Why there is no match, or why there are no levels.
    pub reason: Option<String>,
    /// A code for that reason, such as `gcd_one`.
    pub rule: Option<&'static str>,
    /// The error that `reason` and `rule` come from.
    #[serde(skip)]
    failure: Option<MatchError>,
}

impl Topology {
    /// Describes the topology for one rank. A failed match is part of the description; only a bad
    /// request is an error.
    pub fn describe(
        &self,
        rank: Rank,
        request: Option<&MatchRequest>,
    ) -> Result<TopologyDescription, TopologyError> {
        if rank >= self.ranks() {
            return Err(TopologyError::Usage(format!(
                "{} has ranks 0 to {}, and no rank {rank}",
                self.name(),
                self.ranks() - 1
            )));
        }
        let levels = self.levels(rank);
        let mut chains = LevelChains::new(self.layers());
        let missing_levels = levels
            .as_ref()
            .err()
            .cloned()
            .or_else(|| (0..self.ranks()).find_map(|rank| chains.of(rank).err()));
        let answer = request
            .map(|request| self.matched(rank, request.matcher, &request.types, request.engine));
        let failure = match &answer {
            Some(Err(MatchError::Usage(message))) => {
                return Err(TopologyError::Usage(message.clone()));
            }
            Some(answer) => answer.as_ref().err().cloned(),
            None => levels.as_ref().err().cloned().map(MatchError::from),
        };
        let matched = answer.as_ref().map(Result::is_ok);
        let (groups, physical) = answer
            .and_then(Result::ok)
            .map(|found| (found.groups.concat(), found.physical))
            .unwrap_or_default();
        Ok(TopologyDescription {
            topology: self.name().to_owned(),
            chip: self.chip(),
            ranks: self.ranks(),
            members: self.members().to_vec(),
            servers: self.servers().to_vec(),
            layers: self.layers().iter().map(Layer::sizes).collect(),
            net_layers: self.layers().iter().map(|layer| layer.number).collect(),
            level0_shape: self.level0_shape(),
            links: self.links().len(),
            switches: self.switches(),
            down: self.whole().links_down().to_vec(),
            slow: self.links_slow(),
            late: self.ranks_late(),
            routing: self.routing(),
            pod: self.is_pod(),
            figures: self.figures().to_vec(),
            warnings: self
                .warnings()
                .iter()
                .cloned()
                .chain(missing_levels.map(|why| why.message))
                .collect(),
            hccl_accepts: self.hccl_accepts(),
            refusals: self.refusals().to_vec(),
            acceptance: self.acceptance.as_ref().map(|answer| answer.summary(self.chip())),
            rank,
            levels: levels.unwrap_or_default(),
            request: request.cloned(),
            matched,
            groups,
            physical,
            reason: failure.as_ref().map(MatchError::to_string),
            rule: failure.as_ref().map(MatchError::reason),
            failure,
        })
    }
}

/// Writes sizes as a preset does: `2x8+4`.
fn shape(sizes: &[u32]) -> String {
    let mut runs = sizes.chunk_by(|a, b| a == b).map(|run| match run {
        [size] => size.to_string(),
        _ => format!("{}x{}", run.len(), run[0]),
    });
    let shown = joined(runs.by_ref().take(8), "+");
    if runs.next().is_some() { format!("{shown}+... ({} in all)", sizes.len()) } else { shown }
}

fn joined(items: impl IntoIterator<Item: ToString>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = self.kind.map_or("-", |kind| kind.name());
        let view = if self.view == LevelView::Global { "global" } else { "local" };
        write!(f, "{kind:<6}  layer {}  {view:<6}  {}", self.net_layer, rank_list(&self.ranks))?;
        let mut notes =
            Vec::from_iter(self.location.map(|location| location.name().to_lowercase()));
        notes.extend(self.protocols.iter().map(ToString::to_string));
        if !self.ports.is_empty() {
            notes.push(format!("ports {}", joined(&self.ports, "+")));
        }
        if notes.is_empty() { Ok(()) } else { write!(f, " ({})", notes.join(", ")) }
    }
}

impl fmt::Display for TopologyDescription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = [
            counted(self.ranks, "rank"),
            counted(self.servers.len(), "server"),
            counted(self.switches, "switch"),
            counted(self.links, "directed link"),
        ];
        write!(
            f,
            "{}: chip {}{}, {}",
            self.topology,
            self.chip,
            if self.pod { " (pod)" } else { "" },
            counts.join(", ")
        )?;
        for (nth, members) in self.members.iter().enumerate().take(GROUPS_SHOWN) {
            write!(f, "\ngroup {nth}: {}", show_members(members))?;
        }
        if self.members.len() > GROUPS_SHOWN {
            write!(f, "\n... ({} groups in all)", self.members.len())?;
        }
        for (name, items) in [("down", &self.down), ("slow", &self.slow), ("late", &self.late)] {
            if !items.is_empty() {
                write!(f, "\n{name}: {}", items.join(", "))?;
            }
        }
        if self.routing != Routing::default() {
            write!(f, "\nrouting: {}", self.routing)?;
        }
        for (number, sizes) in self.net_layers.iter().zip(&self.layers) {
            write!(f, "\nlayer {number}: {}", shape(sizes))?;
        }
        write!(f, "\n\nfigures:")?;
        for Figure { name, value, unit, basis, source, .. } in &self.figures {
            write!(f, "\n  {name:<16} {:>6} {:<4}  {basis}: {source}", *value as f32, unit.name())?;
        }
        write!(
            f,
            "\n\nlevels of rank {}:{}",
            self.rank,
            if self.levels.is_empty() { " none" } else { "" }
        )?;
        for (index, level) in self.levels.iter().enumerate() {
            write!(f, "\n  {index}  {level}")?;
        }
        for warning in self.warnings.iter().skip(self.refusals.len()) {
            write!(f, "\nwarning: {warning}")?;
        }
        if let Some(summary) = &self.acceptance {
            write!(f, "\n\n{summary}{}", if self.refusals.is_empty() { "" } else { ":" })?;
        }
        for cause in &self.refusals {
            write!(f, "\n  {cause}")?;
        }
        let Some(MatchRequest { matcher, types, engine }) = &self.request else { return Ok(()) };
        write!(f, "\n\n{matcher} matcher, engine {engine}:")?;
        for (level, (group, kind)) in self.groups.iter().zip(types.iter().cycle()).enumerate() {
            let physical = self.physical.get(level).or(self.physical.last());
            let physical = joined(physical.into_iter().flatten(), " and ");
            write!(f, "\n  {kind} on level {physical}: {}", rank_list(group))?;
        }
        match &self.failure {
            Some(reason @ MatchError::NoMatch { .. }) => write!(f, "\n  {reason}"),
            Some(reason) => write!(f, "\n  no match: {reason}"),
            None => Ok(()),
        }
    }
}
