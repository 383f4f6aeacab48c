//! Loads a cluster as users name it: by a preset or a file, with options or environment variables.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hcclang_files::{absolute, exists, normalized, read_text};
use hcclang_ir::Rank;

use crate::error::TopologyError;
use crate::groups::{GroupSelection, Layout};
use crate::limits::FILE_BYTES;
use crate::names::Chip;
use crate::read::{ReadOptions, read_calibrated};
use crate::topology::Topology;

/// The environment variables that hold a [`ClusterSpec`], in the order of its fields.
const VARIABLES: [&str; 12] = [
    "HCCLANG_TOPOLOGY",
    "HCCLANG_TOPO_FILE",
    "HCCLANG_CHIP",
    "HCCLANG_DOWN",
    "HCCLANG_FIGURES",
    "HCCLANG_POD",
    "HCCLANG_SLOW",
    "HCCLANG_LATE",
    "HCCLANG_ROUTING",
    "HCCLANG_MEMBERS",
    "HCCLANG_LAYOUT",
    "HCCLANG_GROUP",
];

/// Where a cluster's description comes from.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ClusterSource {
    /// Such as `950:2x8`.
    Preset(String),
    /// A rank table, a root-info file or a cluster file.
    File(PathBuf),
}

impl From<&str> for ClusterSource {
    /// A preset if the name has the form of one, and no file has that name.
    fn from(name: &str) -> Self {
        let family = name.split(':').next().unwrap_or_default();
        let is_word = |c: char| c.is_alphanumeric() || c.is_whitespace() || "_-".contains(c);
        if !family.is_empty() && family.chars().all(is_word) && !exists(name) {
            return Self::Preset(name.to_owned());
        }
        Self::File(name.into())
    }
}

/// All that is needed to load a cluster.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClusterSpec {
    /// The preset or the file.
    pub source: ClusterSource,
    /// The topo file of a version 2.0 rank table.
    pub topo_file: Option<PathBuf>,
    /// `a2`, `a3` or `950`, which a rank table does not say.
    pub chip: Option<String>,
    /// The links that are down, such as `0-1` or `3@1`.
    pub down: Vec<String>,
    /// Bandwidths and latencies to override, as names and values.
    pub figures: Vec<(String, String)>,
    /// Whether it has the POD form factor.
    pub pod: bool,
    /// The links that keep only a share of their bandwidth, such as `77@1=10%`.
    pub slow: Vec<String>,
    /// The ranks that enter each call after the others, such as `5=200us`.
    pub late: Vec<String>,
    /// `spray`, which is the default, or `hash`.
    pub routing: Option<String>,
    /// The ranks that make a call, such as `0,8,16-23`. Several lists are groups that make it at once.
    pub members: Vec<String>,
    /// How the job arranges the cluster's ranks, or else the members, such as `tp=8,dp=64`.
    pub layout: Option<String>,
    /// Which of the layout's groups make the call, all at once, such as `dp`.
    pub group: Option<String>,
}

/// A [`Topology`], and what it was loaded from.
#[derive(Debug, Clone)]
pub struct Cluster {
    topology: Topology,
    spec: Arc<ClusterSpec>,
    /// What a calibrated file is based on.
    base: Option<Arc<ClusterSpec>>,
}

impl ClusterSpec {
    /// A preset or a file, as it is.
    pub fn new(source: impl Into<ClusterSource>) -> Self {
        Self {
            source: source.into(),
            topo_file: None,
            chip: None,
            down: Vec::new(),
            figures: Vec::new(),
            pod: false,
            slow: Vec::new(),
            late: Vec::new(),
            routing: None,
            members: Vec::new(),
            layout: None,
            group: None,
        }
    }

    /// What the [name](Topology::name) of a loaded cluster says: its source, and its groups.
    /// `down` is its [`Topology::links_down`], and `source` finds the preset or the file of a name.
    pub fn of_name(
        name: &str,
        down: &[String],
        source: impl FnOnce(&str) -> ClusterSource,
    ) -> Self {
        let (name, groups) = GroupSelection::split_name(name).unwrap_or((name, <_>::default()));
        Self { down: groups.links_in_whole(down), ..Self::new(source(name)) }.with_selection(groups)
    }

    fn with_selection(self, GroupSelection { members, layout, group }: GroupSelection) -> Self {
        Self { members, layout, group, ..self }
    }

    /// Reads the files, and applies the options.
    pub fn load(&self) -> Result<Cluster, TopologyError> {
        self.load_as(false)
    }

    /// A calibrated file cannot be the base of another, so loading always ends.
    fn load_as(&self, is_base: bool) -> Result<Cluster, TopologyError> {
        let chip = self.chip.as_deref().map(str::parse::<Chip>).transpose()?;
        let (mut spec, mut base) = (self.clone(), None);
        let mut topology = match &self.source {
            ClusterSource::Preset(name) if self.topo_file.is_some() => {
                let cause =
                    format!("a topo file goes with a version 2.0 rank table, not with {name}");
                return Err(TopologyError::Usage(cause));
            }
            ClusterSource::Preset(name) => {
                let preset = Topology::preset(name)?;
                chip.map(|chip| preset.require_chip(chip)).transpose()?;
                spec.chip = None;
                preset
            }
            ClusterSource::File(path) => {
                let text = text_of(path)?;
                let calibrated = read_calibrated(path, &text, |spec| {
                    if is_base {
                        return Err(TopologyError::Usage(
                            "a base cannot have a base itself".into(),
                        ));
                    }
                    let cluster = spec.load_as(true)?;
                    base = Some(cluster.spec);
                    Ok(cluster.topology)
                })?;
                let (topology, topo_file) = match calibrated {
                    Some(topology) => {
                        chip.map(|chip| topology.require_chip(chip)).transpose()?;
                        (topology, None)
                    }
                    None => read(path, &text, self.topo_file.as_deref(), chip)?,
                };
                spec.source = ClusterSource::File(absolute(path));
                spec.topo_file = topo_file.as_deref().map(absolute);
                spec.chip = chip.map(|_| topology.chip().to_string());
                topology
            }
        };
        for (name, value) in &self.figures {
            topology = topology.with_figure(name, value)?;
        }
        if self.pod {
            topology = topology.with_pod()?;
        }
        let changes = [Topology::down, Topology::slow, Topology::late];
        for (change, items) in changes.into_iter().zip([&self.down, &self.slow, &self.late]) {
            if !items.is_empty() {
                topology = change(&topology, &items.join(","))?;
            }
        }
        if let Some(routing) = &self.routing {
            topology = topology.with_routing(routing.parse()?);
        }
        let Self { members, layout, group, .. } = self.clone();
        let topology = GroupSelection { members, layout, group }.apply(&topology)?;
        Ok(Cluster { topology, spec: Arc::new(spec), base })
    }

    /// The environment variables from which [`Cluster::from_environment`] loads this cluster. Those
    /// that are not needed are empty, so that they override what a process inherits.
    pub fn variables(&self) -> Vec<(String, String)> {
        let figures = self.figures.iter().map(|(name, value)| format!("{name}={value}"));
        let values = [
            match &self.source {
                ClusterSource::Preset(name) => name.clone(),
                ClusterSource::File(path) => path.display().to_string(),
            },
            self.topo_file.iter().map(|path| path.display().to_string()).collect(),
            self.chip.clone().unwrap_or_default(),
            self.down.join(","),
            Vec::from_iter(figures).join(","),
            u8::from(self.pod).to_string(),
            self.slow.join(","),
            self.late.join(","),
            self.routing.clone().unwrap_or_default(),
            self.members.join("/"),
            self.layout.clone().unwrap_or_default(),
            self.group.clone().unwrap_or_default(),
        ];
        VARIABLES.map(str::to_owned).into_iter().zip(values).collect()
    }
}

fn text_of(path: &Path) -> Result<String, hcclang_files::FileError> {
    read_text(&normalized(path), FILE_BYTES as u64)
}

/// A file's topology, and the topo file that was given or that the file names.
fn read(
    path: &Path,
    text: &str,
    topo_file: Option<&Path>,
    chip: Option<Chip>,
) -> Result<(Topology, Option<PathBuf>), TopologyError> {
    let name = path.to_string_lossy();
    let topo_path = topo_file.map(Path::to_owned).or_else(|| Topology::topo_file_of(path, text));
    let topo_text = match topo_path.as_deref().map(text_of).transpose() {
        Err(error) if topo_file.is_none() => Err(TopologyError::Usage(format!(
            "{name}: topo_file_path: {error}; copy that file from the host, and give it with \
             --topo-file"
        ))),
        found => found.map_err(TopologyError::from),
    }?;
    let topo_name = topo_path.as_deref().map(Path::to_string_lossy);
    let options = ReadOptions { topo_file: topo_name.as_deref().zip(topo_text.as_deref()), chip };
    Ok((Topology::read_with(&name, text, options)?, topo_path))
}

impl Cluster {
    /// Loads a preset such as `950:2x8`, or a file. [`ClusterSpec`] has more options.
    pub fn load(source: impl Into<ClusterSource>) -> Result<Self, TopologyError> {
        ClusterSpec::new(source).load()
    }

    /// A server for each host of a job, given each rank's host.
    pub fn of_hosts(hosts: &[u32]) -> Result<Self, TopologyError> {
        let topology = Topology::of_hosts(hosts)?;
        let spec = ClusterSpec::new(ClusterSource::Preset(topology.name().to_owned()));
        Ok(Self { topology, spec: Arc::new(spec), base: None })
    }

    /// The cluster that `HCCLANG_TOPOLOGY` and its companions describe, or `None` if none of them
    /// is set. `default` is the preset to take if only the companions are.
    pub fn from_environment(default: &str) -> Result<Option<Self>, TopologyError> {
        let values = VARIABLES.map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()));
        let set = VARIABLES.iter().zip(&values).filter(|(_, value)| value.is_some());
        let set = Vec::from_iter(set.map(|(name, _)| *name)).join(", ");
        if set.is_empty() {
            return Ok(None);
        }
        let [source, topo_file, chip, down, figures, pod, slow, late, routing, groups @ ..] =
            values;
        let [members, layout, group] = groups;
        let items = |list: Option<String>| {
            Vec::from_iter(list.iter().flat_map(|list| list.split(',')).map(str::to_owned))
        };
        let figure = |item: String| {
            let (name, value) = item.split_once('=').unwrap_or((&item, ""));
            (name.to_owned(), value.to_owned())
        };
        let fail = |names: &str, cause: String| TopologyError::Usage(format!("{names}: {cause}"));
        let source = ClusterSource::from(source.as_deref().unwrap_or(default));
        // Beside a preset, the topo file is for a rank table that the program itself opens.
        let topo_file = topo_file.filter(|_| matches!(source, ClusterSource::File(_)));
        let spec = ClusterSpec {
            source,
            topo_file: topo_file.map(PathBuf::from),
            chip,
            down: items(down),
            slow: items(slow),
            late: items(late),
            routing,
            members: Vec::from_iter(members),
            layout,
            group,
            figures: items(figures).into_iter().map(figure).collect(),
            pod: match pod.as_deref() {
                None | Some("0") => false,
                Some("1") => true,
                Some(other) => Err(fail("HCCLANG_POD", format!("{other:?} is neither 0 nor 1")))?,
            },
        };
        spec.load().map(Some).map_err(|error| fail(&set, error.to_string()))
    }

    /// The view of groups that make the same call at once, as [`Topology::on_groups`] gives it.
    pub fn on_groups(&self, groups: &[Vec<Rank>]) -> Result<Self, TopologyError> {
        Ok(self.viewed(self.topology.on_groups(groups)?, GroupSelection::of_groups(groups)))
    }

    /// The same for all groups of one kind in a layout of the whole cluster's ranks.
    pub fn on_layout(&self, layout: &Layout, kind: &str) -> Result<Self, TopologyError> {
        let (layout, group) = (Some(layout.to_string()), Some(kind.to_owned()));
        let selection = GroupSelection { members: Vec::new(), layout, group };
        Ok(self.viewed(selection.apply(self.whole())?, selection))
    }

    /// This cluster, and then one group of each [other shape](Topology::other_shapes).
    pub fn each_shape(&self) -> impl Iterator<Item = Self> {
        let alone =
            |it: &Topology| self.viewed(it.clone(), GroupSelection::of_groups(it.members()));
        std::iter::once(self.clone()).chain(self.other_shapes().iter().map(alone))
    }

    fn viewed(&self, topology: Topology, selection: GroupSelection) -> Self {
        let spec = Arc::new(self.spec().clone().with_selection(selection));
        Self { topology, spec, base: self.base.clone() }
    }

    /// Whether both come from the same loading, so that what was computed for one holds for the other.
    pub fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.spec, &other.spec)
    }

    /// What loads it again, from any working directory.
    pub fn spec(&self) -> &ClusterSpec {
        &self.spec
    }

    /// The same with other values for some figures. Its [spec](Self::spec) does not have them.
    pub fn with_fitted(&self, figures: &[crate::Figure]) -> Result<Self, TopologyError> {
        let spec = Arc::new(self.spec().clone());
        Ok(Self { topology: self.with_figures(figures)?, spec, base: self.base.clone() })
    }

    /// What loads it without the figures of a calibrated file.
    pub(crate) fn base_spec(&self) -> &ClusterSpec {
        self.base.as_ref().unwrap_or(&self.spec)
    }

    /// The files that it was read from.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&self.spec).chain(&self.base).flat_map(|spec| {
            let table = match &spec.source {
                ClusterSource::File(path) => Some(path.as_path()),
                ClusterSource::Preset(_) => None,
            };
            table.into_iter().chain(spec.topo_file.as_deref())
        })
    }
}

impl Deref for Cluster {
    type Target = Topology;

    fn deref(&self) -> &Topology {
        &self.topology
    }
}
