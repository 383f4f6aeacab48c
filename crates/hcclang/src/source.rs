//! What a verb takes an algorithm from.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hcclang_algorithms::CatalogEntry;
use hcclang_ir::{CollectiveKind, Program, Rank, SymmetricProgram};
use hcclang_topology::Cluster;

use crate::error::Result;
use crate::program::SharedProgram;

/// An algorithm, or where to find one. Make one with `into()` from a name, a path or a Program.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum AlgorithmSource {
    /// A Program for one number of ranks and one root.
    Program(SharedProgram),
    /// A function that makes a Program for the ranks, the root and the cluster that are asked for.
    Builder(Builder),
    /// One of the library's, such as `allreduce/ring`.
    Library(String),
    /// A collective's name. To `predict`, it stands for all of the library's algorithms.
    Collective(String),
    /// A Plan in XML or JSON, a Bundle, or an MSCCL XML file.
    File(PathBuf),
    /// The text of such a file.
    Text(Arc<str>),
}

/// What a [`Builder`] is asked for. What is `None` is its own choice.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct BuildArguments {
    /// How many ranks take part.
    pub ranks: Option<u32>,
    /// The root.
    pub root: Option<Rank>,
    /// Whether input and output share memory.
    pub in_place: Option<bool>,
    /// The cluster.
    pub topology: Option<Cluster>,
}

type BuildFn = dyn Fn(BuildArguments) -> Result<SharedProgram> + Send + Sync;

/// Makes Programs on demand, so that one source can serve every root and every cluster.
#[derive(Clone)]
pub struct Builder {
    pub(crate) name: String,
    pub(crate) file: Option<PathBuf>,
    pub(crate) build: Arc<BuildFn>,
}

impl Builder {
    /// `name` is what results call it, and tells it from other sources.
    pub fn new<P: Into<SharedProgram>>(
        name: impl Into<String>,
        build: impl Fn(BuildArguments) -> Result<P> + Send + Sync + 'static,
    ) -> Self {
        let build = Arc::new(move |arguments| build(arguments).map(Into::into));
        Self { name: name.into(), file: None, build }
    }

    /// Names the file that it runs. Messages name that file, and no output may overwrite it.
    #[must_use]
    pub fn in_file(self, file: PathBuf) -> Self {
        Self { file: Some(file), ..self }
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Builder").field(&self.name).finish()
    }
}

impl From<&str> for AlgorithmSource {
    /// As on the command line. A file wins over a library algorithm of the same name.
    fn from(text: &str) -> Self {
        if text.trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']).starts_with(['<', '{']) {
            Self::Text(text.into())
        } else if hcclang_algorithms::is_name(text) && !hcclang_files::exists(text) {
            Self::Library(text.to_owned())
        } else if text.parse::<CollectiveKind>().is_ok() && !Path::new(text).is_file() {
            Self::Collective(text.to_owned())
        } else {
            Self::File(text.into())
        }
    }
}

impl From<PathBuf> for AlgorithmSource {
    fn from(path: PathBuf) -> Self {
        Self::File(path)
    }
}

impl From<Program> for AlgorithmSource {
    fn from(program: Program) -> Self {
        Self::Program(program.into())
    }
}

impl From<SymmetricProgram> for AlgorithmSource {
    fn from(program: SymmetricProgram) -> Self {
        Self::Program(program.into())
    }
}

impl From<Builder> for AlgorithmSource {
    fn from(builder: Builder) -> Self {
        Self::Builder(builder)
    }
}

impl AlgorithmSource {
    /// Whether it is built anew for each call's ranks, root and cluster.
    pub fn is_parametric(&self) -> bool {
        matches!(self, Self::Builder(_) | Self::Library(_))
    }

    /// Whether it holds Plans, as opposed to a Program that is still to be compiled.
    pub(crate) fn is_saved(&self) -> bool {
        matches!(self, Self::Collective(_) | Self::File(_) | Self::Text(_))
    }

    /// What the user wrote to name it, unless it is a value.
    pub(crate) fn name(&self) -> Option<String> {
        match self {
            Self::Program(_) | Self::Text(_) => None,
            Self::Builder(Builder { name, .. }) | Self::Library(name) | Self::Collective(name) => {
                Some(name.clone())
            }
            Self::File(path) => Some(path.display().to_string()),
        }
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Program(one), Self::Program(other)) => one.is_clone_of(other),
            (Self::Text(one), Self::Text(other)) => one == other,
            _ => self.name().is_some() && self.name() == other.name(),
        }
    }

    /// What the library says of it, if it is the library's.
    pub(crate) fn catalog_entry(&self) -> Result<Option<CatalogEntry>> {
        let Self::Library(name) = self else { return Ok(None) };
        CatalogEntry::named(name).map(Some).map_err(crate::error::usage)
    }

    /// The root to load it with. Among several sources, a library algorithm without a root ignores
    /// the option, unless all of them are such.
    pub(crate) fn root_among(&self, all: &[Self], root: Option<Rank>) -> Option<Rank> {
        let lacks_root = |source: &Self| {
            source.catalog_entry().is_ok_and(|it| it.is_some_and(|entry| !entry.kind.is_rooted()))
        };
        root.filter(|_| !lacks_root(self) || all.iter().all(lacks_root))
    }
}
