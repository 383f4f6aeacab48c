//! The library of collective algorithms.
//!
//! [`build`] makes a whole Program from a name in the [`catalog`]. [`all_reduce`] and its siblings
//! add the same algorithms to someone else's Program, in place on one chunk per member. [`on_hosts`]
//! makes the runtime's defaults.
//!
//! An algorithm is written once, as an AllGather: the data is cut into pieces, and each spreads
//! from its owner along a tree. A [`pattern`] gives the trees of one group, [`trees`] composes
//! patterns over the groups of a [`cluster`], and [`design`] says which composition a family is.
//! [`write`] derives the other collectives: a ReduceScatter runs the trees backwards, and a Scatter,
//! a Gather or an All2All follows one branch of each.
#![allow(rustdoc::private_intra_doc_links)]

mod cluster;
mod design;
mod embed;
mod error;
mod family;
mod host;
mod memory;
mod pattern;
mod select;
mod spread;
mod trees;
mod write;

use hcclang_ir::{Collective, DataType, Interrupt, Operator, Program, Rank, Side};
use hcclang_topology::Topology;

use cluster::Cluster;
use design::Design;
pub use embed::{
    Options, all_gather, all_reduce, all_to_all, broadcast, gather, reduce, reduce_scatter, scatter,
};
pub use error::AlgorithmError;
pub use family::{Entry, catalog, is_name};
pub use host::{Manner, on_hosts};
use memory::Buffers;
use select::Call;
use write::Lines;

/// What to build an algorithm for.
#[derive(Debug, Clone, Copy)]
pub struct Request<'a> {
    /// How many ranks take part.
    pub ranks: u32,
    /// The root. Collectives without one ignore it.
    pub root: Rank,
    /// Whether input and output share memory.
    pub in_place: bool,
    /// The cluster, which must have as many ranks. Without one, all ranks are one full mesh.
    pub topology: Option<&'a Topology>,
    /// The size of a rank's larger buffer. Only `hccl` reads it, and takes 64 MiB for `None`.
    pub bytes: Option<u64>,
    /// The type of the elements. Only `hccl` reads it.
    pub dtype: DataType,
    /// The reduction. Only `hccl` reads it.
    pub op: Operator,
}

impl<'a> Request<'a> {
    /// An out-of-place fp32 sum on a full mesh, with root 0.
    pub fn new(ranks: u32) -> Self {
        let Call { bytes, dtype, op } = Call::UNKNOWN;
        Self { ranks, root: 0, in_place: false, topology: None, bytes, dtype, op }
    }

    /// The same on all ranks of a cluster.
    pub fn on(topology: &'a Topology) -> Self {
        Self { topology: Some(topology), ..Self::new(topology.ranks()) }
    }
}

/// Builds the algorithm that `name`, such as `allreduce/ring`, stands for.
///
/// The Program has the catalog's spelling of the name. If another family does the work, because
/// `hccl` picked it or the cluster has no use for a hierarchy, that follows: `allreduce/hccl (nhr)`.
/// Each operation's source is the name, with the number of its step for a line.
pub fn build(
    name: &str,
    request: &Request,
    interrupt: &Interrupt,
) -> Result<Program, AlgorithmError> {
    let &Request { ranks, root, in_place, topology, bytes, dtype, op } = request;
    let (kind, asked) = family::parse(name)?;
    let collective = Collective::new(kind, ranks, root, in_place)?;
    if let Some(topology) = topology.filter(|topology| topology.ranks() != ranks) {
        let (topology, has) = (topology.name().to_owned(), topology.ranks());
        return Err(AlgorithmError::RankCount { ranks, topology, has });
    }
    let root = collective.root().unwrap_or(0) as usize;
    let cluster = Cluster::new(topology, (0..ranks).collect());
    let design = Design::new(kind, asked, &cluster, root, Call { bytes, dtype, op })?;

    let name = format!("{kind}/{asked}");
    let title =
        if design.family == asked { name.clone() } else { format!("{name} ({})", design.family) };
    let mut program = Program::new(title, collective);
    let members = Vec::from_iter((0..ranks).map(|rank| {
        let [input, output] =
            [Side::Input, Side::Output].map(|side| program.buffer(rank, side).ok());
        Buffers { rank, input, output, overwrite_input: in_place && output.is_some() }
    }));
    let lines = Lines::numbered(name);
    write::collective(&mut program, &design, &members, None, lines, interrupt)?;
    Ok(program)
}
