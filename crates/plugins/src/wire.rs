//! The messages between a rank and its helpers, sent as lines of JSON. Both ends come from the same
//! build, so the format is not public. The numeric codes, however, are those of `hcclang/plugin.h`.

use std::path::PathBuf;

use hcclang_ir::CollectiveKind::{self, *};
use hcclang_ir::{Collective, DataType, Operator, Rank};
use serde::{Deserialize, Serialize};

use crate::Cause;

/// The collectives that plugins serve, by the number of their bit.
pub const COLLECTIVES: [CollectiveKind; 11] = [
    AllReduce,
    AllGather,
    ReduceScatter,
    All2All,
    Scatter,
    Gather,
    Broadcast,
    Reduce,
    AllGatherV,
    ReduceScatterV,
    All2AllV,
];

/// The collectives that HCCL's own plugin format serves, each with its name and its `HcclCMDType`
/// there.
pub const HCCL_PLUGIN_COLLECTIVES: [(CollectiveKind, &str, i32); 7] = [
    (Broadcast, "Broadcast", 1),
    (AllReduce, "AllReduce", 2),
    (Reduce, "Reduce", 3),
    (AllGather, "AllGather", 6),
    (ReduceScatter, "ReduceScatter", 7),
    (All2All, "AllToAll", 10),
    (Scatter, "Scatter", 12),
];

/// The most calls that an executor may make of its builder.
pub const MAX_INSTRUCTIONS: usize = 1 << 22;
/// The most algorithms of one library.
pub const MAX_ALGORITHMS: usize = 1024;

/// A collective's bit, or 0 if no plugin can serve it.
pub fn bit(kind: CollectiveKind) -> u64 {
    COLLECTIVES.iter().position(|&known| known == kind).map_or(0, |nth| 1 << nth)
}

/// The arguments of a call that are the same on all ranks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the header explains them")]
pub struct CallContext {
    pub collective: u64,
    pub data_type: u32,
    pub reduce_op: u32,
    pub count: u64,
    pub bytes: u64,
    pub root: Rank,
    pub strict: bool,
    #[serde(rename = "facts")]
    pub cluster_info: ClusterInfo,
}

/// What a plugin learns of the cluster.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ClusterInfo {
    /// The shape of a server, such as `MESH_1D`.
    pub topology: String,
    /// The preset or the file.
    pub cluster: String,
    /// Such as `950`.
    pub chip: String,
    /// Each rank's server. Servers are numbered from 0 without gaps.
    pub server_of: Vec<u32>,
    /// For each net layer, the sizes of its groups.
    pub layers: Vec<Vec<u32>>,
    /// The links that are down among the job's ranks, sorted, and each with its lower rank first.
    pub down: Vec<String>,
}

impl CallContext {
    /// The header's codes for a type and an operator.
    pub fn numbers(dtype: DataType, op: Operator) -> (u32, u32) {
        (dtype.number().into(), op as u32)
    }

    /// Which collective.
    pub fn kind(&self) -> CollectiveKind {
        COLLECTIVES[self.collective.trailing_zeros() as usize]
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DataType {
        DataType::from_number(self.data_type).expect("the number is that of a DataType")
    }

    /// How they are reduced.
    pub fn op(&self) -> Operator {
        Operator::ALL[self.reduce_op as usize]
    }

    /// How many ranks take part.
    pub fn ranks(&self) -> u32 {
        self.cluster_info.server_of.len() as u32
    }

    /// The collective that an executor must perform. All2AllV is never in place.
    pub fn required_collective(&self, in_place: bool) -> Result<Collective, Cause> {
        let (kind, ranks) = (self.kind(), self.ranks());
        Collective::new(kind, ranks, self.root, in_place && kind != All2AllV)
            .map_err(|error| error.to_string())
    }
}

impl ClusterInfo {
    /// How many servers have a rank.
    pub fn servers(&self) -> u32 {
        self.server_of.iter().max().map_or(0, |last| last + 1)
    }
}

/// One algorithm of a plugin.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PluginAlgorithm {
    /// What users call it.
    pub name: String,
    /// The [bits](bit) of its collectives.
    pub collectives: u64,
    /// The topologies on which it applies. Empty means all.
    pub topologies: Vec<String>,
    /// Whether its executor works in place.
    pub in_place: bool,
    /// Whether its executor calls the toolkit, and so must be recorded.
    pub recorded: bool,
}

/// A library's algorithms; for a selector, each with the library that implements it.
pub type RegisteredAlgorithms = Vec<(PluginAlgorithm, Option<PathBuf>)>;

/// One call of the builder API. A chunk's handle is the number, from 1, of the call that made it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum BuilderCall {
    /// A rank, and which of its buffers.
    #[serde(rename = "b")]
    Buffer(Rank, u32),
    /// A rank, and a chunk of the same size.
    #[serde(rename = "n")]
    Scratch(Rank, u32),
    /// A chunk, the index of the first part, the number of parts taken, and the number of parts in
    /// all.
    #[serde(rename = "s")]
    Slice(u32, u64, u64, u64),
    /// The source, the destination and the flags.
    #[serde(rename = "t")]
    Transfer(u32, u32, u32),
    /// The start or the end of a group, or the end of a stage.
    #[serde(rename = "o")]
    Order(u32),
}

/// A request to a helper. An algorithm is identified by its index in the library.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum HelperRequest {
    /// Asks for a library's dependencies, except the system's and the toolkit's.
    Dependencies(PathBuf),
    /// Loads the library. Always the first request. `selector` says that it is in HCCL's format.
    #[expect(missing_docs, reason = "see above")]
    Load { path: PathBuf, selector: bool, allowed: Vec<Vec<PathBuf>>, most_data: u64 },
    /// Asks for a score.
    Score(usize, CallContext),
    /// Runs an executor that describes its transfers.
    Describe(usize, CallContext),
    /// Asks for the root info of a recording.
    #[expect(missing_docs, reason = "see above")]
    Root { device: u32 },
    /// Runs, as one rank, an executor that makes the toolkit's calls.
    #[expect(missing_docs, reason = "see above")]
    Launch { algorithm: usize, context: CallContext, rank: Rank, device: u32, root: Vec<u8> },
    /// Builds a Plan from all ranks' recordings, and checks it. `stuck` says that some rank did not
    /// finish.
    #[expect(missing_docs, reason = "see above")]
    #[serde(rename = "Judge")]
    Verify { algorithm: usize, context: CallContext, stuck: bool },
}

/// A helper's answer.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum HelperReply {
    /// The dependencies' resolved paths. All have passed the allow-list.
    Dependencies(Vec<PathBuf>),
    /// The library's algorithms.
    Loaded(RegisteredAlgorithms),
    /// The score; negative if the algorithm does not apply.
    Score(i32),
    /// An executor's output.
    Made(ExecutorOutput),
    /// The executor does not serve this call.
    Declined,
    /// The root info.
    Root(Vec<u8>),
    /// The rank's stream has finished.
    Launched,
    /// The rank's stream will never finish.
    Stuck,
    /// The plugin is at fault.
    Failed(Cause),
}

/// An algorithm for one call, not yet proved.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ExecutorOutput {
    /// The executor's calls of the builder API.
    Described(Vec<BuilderCall>),
    /// A Plan in JSON.
    Recorded(String),
}
