//! The library of collective algorithms.
//!
//! [`build`] makes a whole Program from a name in the [`catalog`]. [`all_reduce`] and the other
//! patterns append the same algorithms to a caller's Program, in place on one chunk per member.
//! [`build_default`] makes the communicator's defaults.
//!
//! An algorithm is written once, as an AllGather: the data is cut into pieces, and each piece is
//! broadcast from its owner along a tree. A [`pattern`] gives the trees of one group, [`trees`]
//! composes patterns over the groups of a [`cluster`], and [`design`] says which composition a
//! family is. [`mod@write`] derives the other collectives: a ReduceScatter runs the trees
//! backwards, and a Scatter, a Gather or an All2All follows one branch of each tree.
//!
//! Where rotating the ranks takes each tree to another, a [`SymmetricBlueprint`] writes from the same
//! trees only what one rank of each of the [`orbits`] receives.
#![allow(rustdoc::private_intra_doc_links)]

mod blueprint;
mod cluster;
mod design;
mod embed;
mod error;
mod family;
mod hierarchy;
mod host;
mod locations;
mod omnipipe;
mod orbits;
mod pattern;
mod pieces;
mod rail;
mod select;
mod trees;
mod write;

use hcclang_ir::{DataType, ExpansionMode, Interrupt, Operator, Program, Rank};
use hcclang_topology::Topology;

pub use blueprint::{Blueprint, SymmetricBlueprint};
use design::Algorithm;
pub use embed::{
    PatternOptions, all_gather, all_reduce, all_to_all, broadcast, gather, reduce, reduce_scatter,
    scatter,
};
pub use error::AlgorithmError;
pub use family::{CatalogEntry, catalog, is_name};
pub use host::{HostProtocol, build_default};
pub use rail::{Rails, RelaySide};
pub use select::HcclChoice;
use select::SelectorCall;

/// What to build an algorithm for.
#[derive(Debug, Clone, Copy)]
pub struct BuildRequest<'a> {
    /// How many ranks take part.
    pub ranks: u32,
    /// The root. Collectives without one ignore it.
    pub root: Rank,
    /// Whether input and output share memory.
    pub in_place: bool,
    /// The cluster, which must have `ranks` ranks. Without one, all ranks are one full mesh.
    pub topology: Option<&'a Topology>,
    /// The size of a rank's larger buffer. Only `hccl` reads it, and takes 64 MiB for `None`.
    pub bytes: Option<u64>,
    /// The type of the elements. Only `hccl` reads it.
    pub dtype: DataType,
    /// The reduction. Only `hccl` reads it.
    pub op: Operator,
    /// The engine that HCCL would be asked for. Only `hccl` reads it, and takes the AICPU for `None`.
    pub mode: Option<ExpansionMode>,
}

impl<'a> BuildRequest<'a> {
    /// An out-of-place fp32 sum on a full mesh, with root 0.
    pub fn new(ranks: u32) -> Self {
        let SelectorCall { bytes, dtype, op, in_place, mode } = SelectorCall::UNKNOWN;
        Self { ranks, root: 0, in_place, topology: None, bytes, dtype, op, mode }
    }

    /// Like [`Self::new`], for all ranks of a cluster.
    pub fn on(topology: &'a Topology) -> Self {
        Self { topology: Some(topology), ..Self::new(topology.ranks()) }
    }
}

/// A library algorithm, built for one request.
#[derive(Debug, Clone)]
pub struct BuiltAlgorithm {
    /// Its name is `name`, followed by `family` if that is another one: `allreduce/hccl (nhr)`.
    pub program: Program,
    /// The name that was asked for, in the catalog's spelling: `allreduce/hccl`.
    pub name: String,
    /// The family that does the work: `nhr`. It differs from the one in `name` if `hccl` picked it,
    /// or if the cluster has no use for a hierarchy.
    pub family: &'static str,
    /// What HCCL picks, if the name is `hccl`.
    pub hccl: Option<HcclChoice>,
}

/// Like [`build_algorithm`], but returns only the Program.
pub fn build(
    name: &str,
    request: &BuildRequest,
    interrupt: &Interrupt,
) -> Result<Program, AlgorithmError> {
    build_algorithm(name, request, interrupt).map(|built| built.program)
}

/// Builds the algorithm called `name`, such as `allreduce/ring`.
///
/// In each operation's source location, the file is that name and the line is the step number.
pub fn build_algorithm(
    name: &str,
    request: &BuildRequest,
    interrupt: &Interrupt,
) -> Result<BuiltAlgorithm, AlgorithmError> {
    let blueprint = Blueprint::new(name, request)?;
    let program = blueprint.program(interrupt)?;
    let Blueprint { name, algorithm: Algorithm { family, hccl, .. }, .. } = blueprint;
    Ok(BuiltAlgorithm { program, name, family: family.name(), hccl })
}
