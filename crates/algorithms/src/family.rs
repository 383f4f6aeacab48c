//! The families, the collectives that each serves, and their names.

use std::fmt;

use hcclang_ir::CollectiveKind::{self, *};

use crate::error::AlgorithmError;

/// A kind of algorithm, such as ring or NHR. Its row in [`FAMILIES`] describes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Hccl,
    Mesh,
    MeshOneShot,
    MeshChunk,
    MeshStrict,
    MeshConcur,
    MeshGrouped,
    Mesh2Die,
    Ring,
    DoubleRing,
    Nhr,
    NhrClos,
    Nb,
    Rhd,
    Doubling,
    Pairwise,
    Star,
    Tree,
    Sequence,
    SequenceRing,
    SequenceRhd,
    SequenceMesh,
    SequenceDoubleRing,
    SequenceConcur,
    Pipeline,
    OmniPipe,
    Parallel,
    Concurrent,
    Mesh2d,
    Ahc,
    Rail,
    RailCombine,
}

struct FamilyRow {
    family: Family,
    /// The main spelling comes first.
    spellings: &'static [&'static str],
    serves: &'static [&'static [CollectiveKind]],
    needs_topology: bool,
    summary: &'static str,
}

/// The collectives that are derived from trees: by running them forwards, backwards or along one
/// branch.
const TREE_COLLECTIVES: &[CollectiveKind] = &[
    AllReduce,
    AllGather,
    ReduceScatter,
    Scatter,
    Gather,
    Broadcast,
    Reduce,
    AllGatherV,
    ReduceScatterV,
];
const ALL_TO_ALLS: &[CollectiveKind] = &[All2All, All2AllV];
const REDUCTIONS: &[CollectiveKind] = &[AllReduce, ReduceScatter, Reduce, ReduceScatterV];
const ROOTED: &[CollectiveKind] = &[Scatter, Gather, Broadcast, Reduce];

macro_rules! rows {
    ($($family:ident $spellings:tt $serves:tt $needs_topology:literal $summary:literal;)+) => {
        &[$(FamilyRow {
            family: Family::$family,
            spellings: &$spellings,
            serves: &$serves,
            needs_topology: $needs_topology,
            summary: $summary,
        }),+]
    };
}

/// In the order of [`Family`].
const FAMILIES: &[FamilyRow] = rows! {
    Hccl ["hccl"] [TREE_COLLECTIVES, ALL_TO_ALLS] false
        "what HCCL's selector picks for the cluster and the size";
    Mesh ["mesh", "mesh-twoshot", "twoshot"] [TREE_COLLECTIVES, ALL_TO_ALLS] false
        "every rank sends each slice straight to the ranks that need it";
    MeshOneShot ["mesh-oneshot", "oneshot"] [&[AllReduce]] false
        "every rank sends all its data to every other, and each reduces it in rank order";
    MeshChunk ["mesh-chunk", "mesh-chunked"] [REDUCTIONS] false
        "mesh in rotating pieces, so that no two senders reduce into one piece at once";
    MeshStrict ["mesh-strict", "strict"] [REDUCTIONS] false
        "mesh that exchanges first, then reduces in rank order";
    MeshConcur ["mesh-concur", "mesh-concurrent"] [TREE_COLLECTIVES, ALL_TO_ALLS] true
        "mesh that sends half of the data through the Clos above";
    MeshGrouped ["mesh-grouped"] [ALL_TO_ALLS] true
        "mesh to 8 peers of the pod at a time, and to one peer outside it";
    Mesh2Die ["mesh-2die"] [REDUCTIONS] true
        "mesh in which each die sums what arrives on its own ports";
    Ring ["ring"] [TREE_COLLECTIVES] false
        "every rank sends only to the next";
    DoubleRing ["double-ring"] [TREE_COLLECTIVES] false
        "half of the data goes round the ring in each direction";
    Nhr ["nhr"] [TREE_COLLECTIVES] false
        "nonuniform hierarchical ring: logarithmic steps, most data to the nearest rank";
    NhrClos ["nhr-clos", "nhr-multilink"] [TREE_COLLECTIVES] true
        "NHR over all links of the Clos, even within a server";
    Nb ["nb", "bruck"] [TREE_COLLECTIVES] false
        "nonuniform Bruck: logarithmic steps at doubling distances";
    Rhd ["rhd"] [TREE_COLLECTIVES] false
        "recursive halving and doubling; ranks past a power of two fold into a neighbour";
    Doubling ["doubling", "recursive-doubling"] [&[AllReduce]] false
        "recursive doubling: in each step, pairs of ranks swap and add all their data";
    Pairwise ["pairwise"] [ALL_TO_ALLS] false
        "one peer at a time: in step k, rank r sends to rank r + k";
    Star ["star"] [&[AllReduce], ROOTED] false
        "the root talks to every rank in one step";
    Tree ["tree", "binomial"] [&[AllReduce], ROOTED] false
        "a binomial tree";
    Sequence ["sequence", "sequence-nhr"] [TREE_COLLECTIVES] true
        "mesh within servers and NHR between them, one level after the other";
    SequenceRing ["sequence-ring"] [TREE_COLLECTIVES] true
        "sequence with a ring between servers";
    SequenceRhd ["sequence-rhd"] [TREE_COLLECTIVES] true
        "sequence with RHD between servers";
    SequenceMesh ["sequence-mesh"] [TREE_COLLECTIVES] true
        "sequence with a mesh between servers";
    SequenceDoubleRing ["sequence-double-ring"] [TREE_COLLECTIVES] true
        "sequence with a double ring within servers";
    SequenceConcur ["sequence-concur"] [TREE_COLLECTIVES] true
        "sequence whose mesh sends half of the data through the Clos above";
    Pipeline ["pipeline"] [TREE_COLLECTIVES, ALL_TO_ALLS] true
        "a ring or pairwise steps between servers, each overlapped with a mesh step";
    OmniPipe ["omnipipe"] [TREE_COLLECTIVES] true
        "mesh and NHR at once, in parts sized by their bandwidths so that neither idles";
    Parallel ["parallel"] [TREE_COLLECTIVES] true
        "half of the data takes mesh then NHR, the other half NHR then mesh";
    Concurrent ["concurrent"] [TREE_COLLECTIVES] true
        "11 parts take the mesh while 10 take NHR over the Clos";
    Mesh2d ["mesh2d", "2d-mesh"] [TREE_COLLECTIVES, ALL_TO_ALLS] true
        "half of the data takes rows then columns, the other half columns then rows";
    Ahc ["ahc"] [TREE_COLLECTIVES] true
        "asymmetric hierarchical concatenate: NHR within and between groups of unequal size";
    Rail ["rail", "rail-aligned", "rail-dispatch", "two-stage"] [&[All2AllV]] true
        "to the rank at the same position in the receiver's group, then on; for hot receivers";
    RailCombine ["rail-combine"] [&[All2AllV]] true
        "within the sender's group, then to the rank at the same position; for hot senders";
};

impl Family {
    /// The main spelling.
    pub fn name(self) -> &'static str {
        FAMILIES[self as usize].spellings[0]
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An algorithm of the library.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CatalogEntry {
    /// The name that [`build`](crate::build) takes: `allreduce/ring`.
    pub name: String,
    /// The collective that it performs.
    pub kind: CollectiveKind,
    /// The name that the in-place patterns take: `ring`.
    pub family: &'static str,
    /// One line on how it works.
    pub summary: &'static str,
    /// Whether it needs a topology to find its groups or fabrics. Without one it runs as a flat family.
    pub needs_topology: bool,
    /// Whether it picks another family by the size, the type and the operator of the call.
    pub is_selector: bool,
    /// Above this many ranks it takes longer to build than all the others together, so comparisons
    /// include it only if it is asked for by name.
    pub max_compared_ranks: u32,
}

impl CatalogEntry {
    /// Looks an algorithm up by any spelling of its name.
    pub fn named(name: &str) -> Result<Self, AlgorithmError> {
        parse(name).map(|(kind, family)| Self::new(kind, &FAMILIES[family as usize]))
    }

    fn new(kind: CollectiveKind, row: &FamilyRow) -> Self {
        let (&FamilyRow { summary, needs_topology, .. }, family) = (row, row.spellings[0]);
        Self {
            name: format!("{kind}/{family}"),
            kind,
            family,
            summary,
            needs_topology,
            is_selector: row.family == Family::Hccl,
            // Its number of transfers is the cube of the number of ranks.
            max_compared_ranks: if row.family == Family::MeshChunk { 32 } else { u32::MAX },
        }
    }
}

/// Every algorithm, by collective.
pub fn catalog() -> Vec<CatalogEntry> {
    let entries = |&kind| serving(kind).map(move |row| CatalogEntry::new(kind, row));
    CollectiveKind::ALL.iter().flat_map(entries).collect()
}

/// Whether `text` has the form `collective/family`, even with an unknown family. A path such as
/// `allreduce/ring.py` does not.
pub fn is_name(text: &str) -> bool {
    text.split_once('/').is_some_and(|(collective, family)| {
        collective.parse::<CollectiveKind>().is_ok()
            && !family.is_empty()
            && family.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
    })
}

/// The collective and the family of a full name.
pub fn parse(name: &str) -> Result<(CollectiveKind, Family), AlgorithmError> {
    const SUGGESTIONS: usize = 4;
    /// Only this many characters are compared. No name is longer.
    const COMPARED: usize = 64;
    let (collective, family) = name.split_once('/').unwrap_or((name, ""));
    if let Ok(kind) = collective.parse()
        && serving(kind).next().is_some()
    {
        return Ok((kind, find(kind, family)?));
    }
    let typed = String::from_iter(normalize(name).chars().take(COMPARED));
    let mut near = catalog();
    near.sort_by_cached_key(|entry| {
        let distance = |known: &str| strsim::damerau_levenshtein(&typed, &normalize(known));
        distance(&entry.name).min(distance(entry.family))
    });
    let near = near.into_iter().take(SUGGESTIONS).map(|entry| entry.name).collect();
    Err(AlgorithmError::UnknownName { name: name.to_owned(), near })
}

/// The family of this name, if it serves the collective.
pub fn find(kind: CollectiveKind, family: &str) -> Result<Family, AlgorithmError> {
    let typed = normalize(family);
    let row = serving(kind).find(|row| row.spellings.iter().any(|known| normalize(known) == typed));
    row.map(|row| row.family).ok_or_else(|| AlgorithmError::UnknownFamily {
        kind,
        family: family.to_owned(),
        known: serving(kind).map(|row| row.spellings[0]).collect(),
    })
}

fn serving(kind: CollectiveKind) -> impl Iterator<Item = &'static FamilyRow> {
    FAMILIES.iter().filter(move |row| row.serves.iter().any(|kinds| kinds.contains(&kind)))
}

fn normalize(name: &str) -> String {
    name.replace(['_', '-', ' '], "").to_lowercase()
}
