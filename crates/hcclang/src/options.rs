//! The options of all verbs.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hcclang_formats::BlockCounts;
use hcclang_ir::ccu::Cann;
use hcclang_ir::{
    Accumulation, BundleEntry, Collective, CollectiveKind, DataType, ExpansionMode, Operator, Rank,
    Target,
};
use hcclang_topology::{Cluster, ClusterSource};

use crate::context::Context;
use crate::error::{Result, refuse};
use crate::source::AlgorithmSource;
use crate::text::counted;
use crate::verbs::overlap::MatrixProduct;

/// The command's options, under the same names. A verb reads those that it has on the command line.
///
/// Write `Options { ranks: Some(8), ..Options::default() }`, as later releases add fields.
#[derive(Debug, Clone)]
pub struct Options {
    /// What to compile for. Each verb has its own default.
    pub target: Option<Target>,
    /// `tune`: further targets. At each size, the fastest algorithm of any of them wins.
    pub other_targets: Vec<Target>,
    /// The cluster, which gives the ranks. Only `tune`, `bundle` and `emulate` take more than one.
    pub topology: Vec<Cluster>,
    /// How many ranks take part.
    pub ranks: Option<u32>,
    /// The root of a rooted collective.
    pub root: Option<Rank>,
    /// Whether input and output share memory. `None` takes the source as it is.
    pub in_place: Option<bool>,

    /// The bytes of a rank's larger buffer. Their order does not matter.
    pub sizes: Vec<u64>,
    /// Instead of a size: the elements of one block.
    pub count: Option<u64>,
    /// Instead of a size, for a V variant: the elements of each block.
    pub counts: Option<CountsOption>,
    /// The type of the elements; by default fp32.
    pub dtype: DataType,
    /// The reduction; by default the sum.
    pub op: Operator,
    /// `simulate`, `bench`, `generate` and `emulate`: the type of a reduction's partial results.
    pub accumulate: Accumulation,

    /// Decides every random choice.
    pub seed: u64,
    /// A search ends after about this long.
    pub budget: Option<Duration>,
    /// `tune`: whether synthesis supplies candidates too.
    pub synthesis: Option<bool>,
    /// `tune`: whether an element's result must depend on neither the size nor its place.
    pub batch_invariant: bool,
    /// `tune`: times the candidates, instead of the time model.
    pub measure: Option<Timer>,
    /// `predict`, `synthesize` and `tune`: a folder with HCCL's built libraries, whose recorded calls
    /// are then the baseline. It needs [`Options::toolkit_library`].
    pub hccl: Option<PathBuf>,
    /// `bundle`: the most bytes of one block that a transfer may move in a round.
    pub round_size: Option<u64>,
    /// `predict`: a matrix product that the collective should overlap, tile by tile.
    pub product: Option<MatrixProduct>,

    /// The file or folder to write.
    pub output: Option<PathBuf>,
    /// A self-contained page to write.
    pub html: Option<PathBuf>,
    /// A trace for Perfetto to write.
    pub trace: Option<PathBuf>,
    /// `tune`: a file for the rules that HCCL's tuner plugin reads. Its other rules are kept.
    pub rules: Option<PathBuf>,
    /// `compile`: a folder for the compiler's state after each pass.
    pub dump_passes: Option<PathBuf>,
    /// Whether to overwrite files that were edited.
    pub force: bool,

    /// `generate`: a copy of the competition's template, which gets an entrant's files.
    pub into: Option<PathBuf>,
    /// The name that `generate` exports, or that `emulate` calls, instead of the standard one.
    pub symbol: Option<String>,
    /// `generate`: whether to write a plugin in HCCL's own format.
    pub plugin: bool,
    /// The version of CANN whose limits must hold.
    pub cann: Option<Cann>,

    /// `emulate`: a test program and its arguments, to run instead of calling the operator.
    pub command: Vec<OsString>,
    /// `emulate`: what the operator should do; by default, what its name says. Several give a table.
    /// `calibrate`: what the logs measured, where they do not say.
    pub collective: Vec<CollectiveOption>,
    /// `emulate`: the engines to ask for; by default, `HCCL_OP_EXPANSION_MODE` decides.
    pub engine: Vec<ExpansionMode>,
    /// `emulate`: the senders and receivers of a SendRecv; by default each even rank and the next.
    pub pairs: Option<Vec<(Rank, Rank)>>,
    /// `emulate`: whether to keep to `dtype`. Otherwise it tries other types unless a size is given.
    pub fixed_dtype: bool,
    /// `emulate`: the same for `op`.
    pub fixed_op: bool,
    /// `emulate`: whether HCCL never uses the communicator before the operator.
    pub exclusive: bool,
    /// `emulate`: whether data is moved and compared; by default it is.
    pub data: bool,
    /// `emulate`: the calls in a row; by default 2, or 4 if the second differs from the first.
    pub calls: Option<u32>,
    /// `emulate`: code that does not call the toolkit for this long hangs; by default 20 s.
    pub timeout: Duration,
    /// The `libhcomm.so` that `cargo build -p hcclang-sdk` makes from the same
    /// version. By default, the file that `HCCLANG_TOOLKIT_LIBRARY` names.
    pub toolkit_library: Option<PathBuf>,
    /// `emulate`: a folder that has `cmake`, to put first on a build's `PATH`.
    pub cmake_folder: Option<PathBuf>,

    /// Follows the work, and stops it.
    pub context: Context,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            target: None,
            other_targets: Vec::new(),
            topology: Vec::new(),
            ranks: None,
            root: None,
            in_place: None,
            sizes: Vec::new(),
            count: None,
            counts: None,
            dtype: DataType::Fp32,
            op: Operator::Sum,
            accumulate: Accumulation::Native,
            seed: 0,
            budget: None,
            synthesis: None,
            batch_invariant: false,
            measure: None,
            hccl: None,
            round_size: None,
            product: None,
            output: None,
            html: None,
            trace: None,
            rules: None,
            dump_passes: None,
            force: false,
            into: None,
            symbol: None,
            plugin: false,
            cann: None,
            command: Vec::new(),
            collective: Vec::new(),
            engine: Vec::new(),
            pairs: None,
            fixed_dtype: false,
            fixed_op: false,
            exclusive: false,
            data: true,
            calls: None,
            timeout: Duration::from_secs(20),
            toolkit_library: None,
            cmake_folder: None,
            context: Context::default(),
        }
    }
}

/// The collective that an operator should do.
#[derive(Debug, Clone)]
pub enum CollectiveOption {
    /// A built-in one, with the options' ranks, root and placement.
    Kind(CollectiveKind),
    /// This very one.
    Value(Collective),
    /// That of an algorithm, which may be the user's own.
    Source(AlgorithmSource),
}

impl CollectiveOption {
    /// Its kind, if that is known without loading a source.
    pub(crate) fn kind(&self) -> Option<CollectiveKind> {
        match self {
            Self::Kind(kind) => Some(*kind),
            Self::Value(collective) => Some(collective.kind()),
            Self::Source(_) => None,
        }
    }
}

/// The block lengths of a V variant.
#[derive(Debug, Clone)]
pub enum CountsOption {
    /// A counts file.
    File(PathBuf),
    /// The numbers themselves.
    Given(BlockCounts),
    /// Several of those, for `synthesize` and `tune`.
    Samples(Vec<CountsOption>),
}

/// Runs a Plan on real processes at each size, and returns the seconds of one call.
#[derive(Clone)]
pub struct Timer(pub Arc<TimerFn>);

type TimerFn = dyn Fn(&BundleEntry, &[u64]) -> Result<Vec<f64>> + Send + Sync;

impl fmt::Debug for Timer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Timer")
    }
}

impl Options {
    /// The cluster, if one is given. It must have the ranks that are given.
    pub(crate) fn cluster(&self) -> Result<Option<&Cluster>> {
        if self.topology.len() > 1 {
            refuse!("give one topology, not {}", self.topology.len());
        }
        self.topology.first().map(|cluster| self.require_ranks(cluster)).transpose()
    }

    /// The cluster that is given, or else a full mesh of the ranks.
    pub(crate) fn cluster_or_mesh(&self) -> Result<Cluster> {
        match (self.cluster()?, self.ranks) {
            (Some(cluster), _) => Ok(cluster.clone()),
            (None, Some(ranks)) => {
                Ok(Cluster::load(ClusterSource::Preset(format!("950:{ranks}")))?)
            }
            (None, None) => refuse!("give --topology TOPOLOGY, or --ranks N for a full mesh"),
        }
    }

    pub(crate) fn require_ranks<'a>(&self, cluster: &'a Cluster) -> Result<&'a Cluster> {
        match self.ranks.filter(|&ranks| ranks != cluster.ranks()) {
            Some(ranks) => {
                let own = counted(cluster.ranks(), "rank");
                refuse!("{} has {own}, but ranks={ranks}", cluster.name())
            }
            None => Ok(cluster),
        }
    }

    /// Without what describes a call, so that a selector of the library picks as it does for `check`.
    pub(crate) fn without_call(&self) -> Self {
        let Self { sizes, dtype, op, .. } = Self::default();
        Self { sizes, dtype, op, ..self.clone() }
    }

    /// Ascending and distinct.
    pub(crate) fn sorted_sizes(&self) -> Vec<u64> {
        let mut sizes = self.sizes.clone();
        sizes.sort_unstable();
        sizes.dedup();
        sizes
    }

    /// The size, if one is given. `advice` ends the message that refuses several.
    pub(crate) fn one_size(&self, advice: &str) -> Result<Option<u64>> {
        match self.sorted_sizes()[..] {
            [] => Ok(None),
            [size] => Ok(Some(size)),
            ref sizes => refuse!("give one size, not {}{advice}", sizes.len()),
        }
    }

    /// Refuses a root for a collective that has none.
    pub(crate) fn require_rooted(&self, kind: CollectiveKind) -> Result<()> {
        match self.root.filter(|_| !kind.is_rooted()) {
            Some(root) => refuse!("{kind} has no root, but root={root}; leave that out"),
            None => Ok(()),
        }
    }

    /// Refuses outputs that would overwrite a cluster's files, the counts, or one of these sources.
    pub(crate) fn require_not_inputs(
        &self,
        outputs: &[&Path],
        source: Option<&Path>,
    ) -> Result<()> {
        let clusters = self.topology.iter().flat_map(Cluster::files);
        let counts = self.counts.iter().flat_map(CountsOption::each).filter_map(|it| match it {
            CountsOption::File(path) => Some(path.as_path()),
            _ => None,
        });
        let inputs = Vec::from_iter(clusters.chain(counts).chain(source));
        Ok(hcclang_files::require_not_inputs(outputs, &inputs)?)
    }
}

/// Those of the files that are given. Refuses, before long work, what could not be written after it.
pub(crate) fn writable<const N: usize>(files: [&Option<PathBuf>; N]) -> Result<Vec<&Path>> {
    let given = Vec::from_iter(files.into_iter().filter_map(Option::as_deref));
    hcclang_files::require_writable(&given)?;
    Ok(given)
}
