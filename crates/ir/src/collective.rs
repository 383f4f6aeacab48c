//! What a collective must achieve: which input blocks are combined in each output block.

use std::fmt;
use std::sync::Arc;

use crate::{BufferId, DataType, Rank, Side, limits};
use crate::{counted, spellings};

/// Which collective.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names are the field's own")]
pub enum CollectiveKind {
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
    SendRecv,
    Custom,
}

spellings! {
    CollectiveKind, "collective",
    AllReduce => ["allreduce"],
    AllGather => ["allgather"],
    ReduceScatter => ["reducescatter"],
    All2All => ["all2all", "alltoall"],
    Scatter => ["scatter"],
    Gather => ["gather"],
    Broadcast => ["broadcast", "bcast"],
    Reduce => ["reduce"],
    AllGatherV => ["allgatherv"],
    ReduceScatterV => ["reducescatterv"],
    All2AllV => ["all2allv", "alltoallv"],
    SendRecv => ["sendrecv"],
    Custom => ["custom"],
}

impl CollectiveKind {
    /// Whether it has a root rank.
    pub fn is_rooted(self) -> bool {
        matches!(self, Self::Scatter | Self::Gather | Self::Broadcast | Self::Reduce)
    }

    /// Whether it is a built-in collective that combines blocks.
    pub fn reduces(self) -> bool {
        matches!(self, Self::AllReduce | Self::Reduce | Self::ReduceScatter | Self::ReduceScatterV)
    }

    /// Whether it is a V variant, whose blocks differ in length.
    pub fn is_varied(self) -> bool {
        matches!(self, Self::AllGatherV | Self::ReduceScatterV | Self::All2AllV)
    }
}

/// One block of one rank's input.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Block {
    /// Whose input.
    pub rank: Rank,
    /// Which block of it.
    pub index: u32,
}

/// The input blocks that are combined in one output block.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Contributions<'a> {
    /// A copy of one block.
    One(Block),
    /// The same block of every rank.
    Every {
        /// How many ranks there are.
        ranks: u32,
        /// Which block.
        index: u32,
    },
    /// These, ascending. An empty list leaves the block unspecified, as some imported files do.
    Listed(&'a [Block]),
}

impl<'a> Contributions<'a> {
    /// The blocks, ascending.
    pub fn iter(self) -> impl DoubleEndedIterator<Item = Block> + ExactSizeIterator + 'a {
        let count = match self {
            Self::One(_) => 1,
            Self::Every { ranks, .. } => ranks,
            Self::Listed(blocks) => blocks.len() as u32,
        };
        (0..count).map(move |n| match self {
            Self::One(block) => block,
            Self::Every { index, .. } => Block { rank: n, index },
            Self::Listed(blocks) => blocks[n as usize],
        })
    }
}

/// A collective that cannot exist.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct CollectiveError(String);

/// Returns a [`CollectiveError`] unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(CollectiveError(format!($($message)+)));
        }
    };
}

/// The blocks of a custom or send/receive collective, listed one by one.
#[derive(Debug, PartialEq, Eq)]
struct BlockTable {
    name: String,
    inputs: Vec<u32>,
    outputs: Vec<Vec<Vec<Block>>>,
    pairs: Vec<(Rank, Rank)>,
}

/// A collective among a number of ranks. The built-in ones compute their blocks by formula, so they
/// store no table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Collective {
    kind: CollectiveKind,
    ranks: u32,
    root: Rank,
    in_place: bool,
    table: Option<Arc<BlockTable>>,
}

impl Collective {
    /// A built-in collective other than send/receive. Those without a root ignore `root`.
    pub fn new(
        kind: CollectiveKind,
        ranks: u32,
        root: Rank,
        in_place: bool,
    ) -> Result<Self, CollectiveError> {
        use CollectiveKind::{All2AllV, Custom, SendRecv};
        require!(kind != SendRecv, "sendrecv needs its pairs of ranks");
        require!(kind != Custom, "a custom collective needs its inputs and outputs");
        Self::check_ranks(ranks as usize)?;
        let root = if kind.is_rooted() { root } else { 0 };
        require!(root < ranks, "root {root} is out of range; use a rank from 0 to {}", ranks - 1);
        require!(
            !(in_place && kind == All2AllV),
            "all2allv cannot be in place, as the blocks that a rank sends and receives differ in length"
        );
        Ok(Self { kind, ranks, root, in_place, table: None })
    }

    /// Each `(sender, receiver)` pair moves one block. A rank's input has a block for each pair in
    /// which it sends and its output one for each in which it receives, in the order given.
    pub fn send_recv(ranks: u32, pairs: Vec<(Rank, Rank)>) -> Result<Self, CollectiveError> {
        Self::check_ranks(ranks as usize)?;
        let mut inputs = vec![0; ranks as usize];
        let mut outputs = vec![Vec::new(); ranks as usize];
        for &(from, to) in &pairs {
            require!(
                from < ranks && to < ranks,
                "pair ({from}, {to}) is out of range; use ranks from 0 to {}",
                ranks - 1
            );
            outputs[to as usize].push(vec![Block { rank: from, index: inputs[from as usize] }]);
            inputs[from as usize] += 1;
        }
        let kind = CollectiveKind::SendRecv;
        Self::from_table(kind, BlockTable { name: kind.name().to_owned(), inputs, outputs, pairs })
    }

    /// Rank `r` has `inputs[r]` input blocks, and its output block `j` combines `outputs[r][j]`.
    pub fn custom(
        name: String,
        inputs: Vec<u32>,
        outputs: Vec<Vec<Vec<Block>>>,
    ) -> Result<Self, CollectiveError> {
        Self::from_table(
            CollectiveKind::Custom,
            BlockTable { name, inputs, outputs, pairs: Vec::new() },
        )
    }

    /// Whether it is a custom collective that specifies none of its output blocks. A Plan may then
    /// leave its result anywhere, even in the input.
    pub fn states_no_result(&self) -> bool {
        let is_unspecified = |rank| {
            self.unspecified_blocks(rank).count() == self.blocks(rank, Side::Output) as usize
        };
        self.kind() == CollectiveKind::Custom && (0..self.ranks()).all(is_unspecified)
    }

    /// Whether it combines blocks, so that its result depends on the operator.
    pub fn reduces(&self) -> bool {
        let listed = self.table.iter().flat_map(|table| &table.outputs);
        self.kind.reduces() || listed.flatten().any(|contributions| contributions.len() > 1)
    }

    /// Refuses a type that the collective would have to reduce, but that can only be moved.
    pub fn check_type(&self, dtype: DataType) -> Result<(), CollectiveError> {
        require!(
            !(dtype.is_float8() && self.reduces()),
            "{} cannot reduce {dtype}: as in HCCL, the 8-bit floats can only be moved; use bf16, fp16 or fp32",
            self.name()
        );
        Ok(())
    }

    /// The output blocks of a rank whose contents are not specified. Only a custom collective has any.
    pub fn unspecified_blocks(&self, rank: Rank) -> impl Iterator<Item = u32> {
        let is_custom = self.kind() == CollectiveKind::Custom;
        let blocks = 0..if is_custom { self.blocks(rank, Side::Output) } else { 0 };
        blocks.filter(move |&block| self.contributions(rank, block).iter().len() == 0)
    }

    fn check_ranks(ranks: usize) -> Result<(), CollectiveError> {
        require!(
            (1..=limits::RANKS as usize).contains(&ranks),
            "a collective has from 1 to {} ranks, not {ranks}",
            limits::RANKS
        );
        Ok(())
    }

    fn from_table(kind: CollectiveKind, mut table: BlockTable) -> Result<Self, CollectiveError> {
        let ranks = table.inputs.len();
        Self::check_ranks(ranks)?;
        require!(
            table.outputs.len() == ranks,
            "inputs lists {ranks} ranks but outputs {}; give both one entry for each rank",
            table.outputs.len()
        );
        for (rank, output) in table.outputs.iter_mut().enumerate() {
            let blocks = output.len().max(table.inputs[rank] as usize);
            require!(
                blocks <= limits::BLOCKS as usize,
                "rank {rank} has a buffer of {blocks} blocks; the limit is {}",
                limits::BLOCKS
            );
            for (j, combined) in output.iter_mut().enumerate() {
                combined.sort_unstable();
                for &Block { rank: from, index } in combined.iter() {
                    let has = table.inputs.get(from as usize).copied();
                    let named =
                        || format!("outputs[{rank}][{j}] names block {index} of rank {from}");
                    require!(has.is_some(), "{}, but the ranks are 0 to {}", named(), ranks - 1);
                    let has = has.unwrap_or(0);
                    require!(index < has, "{}, whose input has {}", named(), counted(has, "block"));
                }
                require!(
                    combined.windows(2).all(|pair| pair[0] != pair[1]),
                    "outputs[{rank}][{j}] names a block twice; each contributes once"
                );
            }
        }
        Ok(Self {
            kind,
            ranks: ranks as u32,
            root: 0,
            in_place: false,
            table: Some(Arc::new(table)),
        })
    }

    /// Which collective this is.
    pub fn kind(&self) -> CollectiveKind {
        self.kind
    }

    /// The kind's name, or the user's for their own collective.
    pub fn name(&self) -> &str {
        self.table.as_ref().map_or(self.kind.name(), |table| &table.name)
    }

    /// How many ranks take part.
    pub fn ranks(&self) -> u32 {
        self.ranks
    }

    /// The root, if it has one.
    pub fn root(&self) -> Option<Rank> {
        self.kind.is_rooted().then_some(self.root)
    }

    /// Whether input and output share memory. If so, the input may be overwritten.
    pub fn in_place(&self) -> bool {
        self.in_place
    }

    /// The `(sender, receiver)` pairs of a send/receive; empty for any other collective.
    pub fn pairs(&self) -> &[(Rank, Rank)] {
        self.table.as_ref().map_or(&[], |table| &table.pairs)
    }

    /// The number of blocks in a rank's input or output: 0 if it has none.
    pub fn blocks(&self, rank: Rank, side: Side) -> u32 {
        use CollectiveKind as K;
        let (all, at_root) = (self.ranks, u32::from(rank == self.root));
        let (input, output) = match (&self.table, self.kind) {
            (Some(table), _) => {
                (table.inputs[rank as usize], table.outputs[rank as usize].len() as u32)
            }
            (_, K::AllGather | K::AllGatherV) => (1, all),
            (_, K::ReduceScatter | K::ReduceScatterV) => (all, 1),
            (_, K::All2All | K::All2AllV) => (all, all),
            (_, K::Scatter) => (at_root * all, 1),
            (_, K::Gather) => (1, at_root * all),
            (_, K::Broadcast) => (at_root, 1),
            (_, K::Reduce) => (1, at_root),
            (_, K::AllReduce | K::SendRecv | K::Custom) => (1, 1),
        };
        if side == Side::Input { input } else { output }
    }

    /// What block `index` of a rank's output must hold.
    pub fn contributions(&self, rank: Rank, index: u32) -> Contributions<'_> {
        use CollectiveKind as K;
        let one = |rank, index| Contributions::One(Block { rank, index });
        let every = |index| Contributions::Every { ranks: self.ranks, index };
        match (&self.table, self.kind) {
            (Some(table), _) => {
                Contributions::Listed(&table.outputs[rank as usize][index as usize])
            }
            (_, K::AllGather | K::AllGatherV | K::Gather) => one(index, 0),
            (_, K::ReduceScatter | K::ReduceScatterV) => every(rank),
            (_, K::All2All | K::All2AllV) => one(index, rank),
            (_, K::Scatter) => one(self.root, rank),
            (_, K::Broadcast) => one(self.root, 0),
            (_, K::AllReduce | K::Reduce | K::SendRecv | K::Custom) => every(0),
        }
    }

    /// How many block lengths a call gives: one, but for the V variants. Theirs are numbered by
    /// rank, and for All2AllV as `sender * ranks + receiver`.
    pub fn lengths(&self) -> u32 {
        match self.kind {
            CollectiveKind::All2AllV => self.ranks * self.ranks,
            kind if kind.is_varied() => self.ranks,
            _ => 1,
        }
    }

    /// Which of the call's lengths a block has.
    pub fn length_of(&self, rank: Rank, side: Side, index: u32) -> u32 {
        use CollectiveKind as K;
        match (self.kind, side) {
            (K::AllGatherV, Side::Input) | (K::ReduceScatterV, Side::Output) => rank,
            (K::AllGatherV, Side::Output) | (K::ReduceScatterV, Side::Input) => index,
            (K::All2AllV, Side::Input) => rank * self.ranks + index,
            (K::All2AllV, Side::Output) => index * self.ranks + rank,
            _ => 0,
        }
    }

    /// The buffer that holds a rank's input or output, and the block at which it starts.
    ///
    /// In place, the smaller of the two is the rank's own block of the larger, as in NCCL. Two of
    /// equal size are both called the input, except in a gather among one rank.
    pub fn home(&self, rank: Rank, side: Side) -> (BufferId, u32) {
        let (input, output) = (self.blocks(rank, Side::Input), self.blocks(rank, Side::Output));
        if !self.in_place || input == 0 || output == 0 {
            return (side.into(), 0);
        }
        use CollectiveKind::{AllGather, AllGatherV, Gather};
        let larger = if matches!(self.kind, AllGather | AllGatherV | Gather) {
            Side::Output
        } else {
            Side::Input
        };
        (larger.into(), if side == larger || input == output { 0 } else { rank })
    }

    /// The blocks of the user buffer named after `side`: 0 if that side lives inside the other.
    pub fn buffer_blocks(&self, rank: Rank, side: Side) -> u32 {
        if self.home(rank, side).0 == side.into() { self.blocks(rank, side) } else { 0 }
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.in_place { "in-place " } else { "" };
        write!(f, "{place}{} on {}", self.name(), counted(self.ranks, "rank"))?;
        self.root().map_or(Ok(()), |root| write!(f, ", root {root}"))
    }
}
