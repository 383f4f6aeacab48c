//! How each family is composed, and which family replaces it on a cluster that lacks the hierarchy
//! or the fabric that it needs.

use hcclang_ir::{Axis, CollectiveKind as Kind};

use crate::cluster::MemberCluster;
use crate::error::{AlgorithmError, BuildResult};
use crate::family::Family;
use crate::hierarchy::Hierarchy;
use crate::omnipipe::OmniPipe;
use crate::pattern::{Pattern, TreeDirection};
use crate::pieces::{Ownership, PieceTrees, WeightedTrees};
use crate::rail::Rails;
use crate::select::{HcclChoice, SelectorCall, select};
use crate::trees::{AhcTrees, AxisPhase, Grid, GroupedMesh, OffMesh, Pipeline, Sequence, Staged};

/// What to build: a family, or a variant of one that HCCL runs.
pub enum Recipe {
    Family(Family),
    Hierarchy(Hierarchy),
    /// `parallel` in stages. In an AllGather, the first weight takes NHR first, and the second the
    /// mesh.
    Parallel([u64; 2]),
    /// An AllReduce of all the data along each axis in turn, by the flat family of that axis.
    AxisByAxis(Grid, Vec<Family>),
}

impl From<Family> for Recipe {
    fn from(family: Family) -> Self {
        Self::Family(family)
    }
}

impl From<Hierarchy> for Recipe {
    fn from(hierarchy: Hierarchy) -> Self {
        Self::Hierarchy(hierarchy)
    }
}

/// An algorithm for one collective on one cluster.
pub struct Algorithm {
    /// The family that does the work.
    pub family: Family,
    /// What HCCL picks, if the algorithm is `hccl`.
    pub hccl: Option<HcclChoice>,
    /// Each round works on the results of the one before. Most algorithms have only one.
    pub rounds: Vec<Round>,
}

/// A design that each of some disjoint groups of members runs.
pub struct Round {
    pub design: AlgorithmDesign,
    pub groups: Vec<Vec<usize>>,
}

impl Algorithm {
    pub fn new(
        kind: Kind,
        family: Family,
        cluster: &MemberCluster,
        root: usize,
        call: SelectorCall,
    ) -> BuildResult<Self> {
        let (recipe, hccl) = if family == Family::Hccl {
            let selection = select(kind, cluster, call);
            (selection.recipe, Some(selection.choice))
        } else {
            (family.into(), None)
        };
        let kind = match kind {
            Kind::AllGatherV => Kind::AllGather,
            Kind::ReduceScatterV => Kind::ReduceScatter,
            Kind::All2AllV => Kind::All2All,
            plain => plain,
        };
        let by_all = |design| vec![Round { design, groups: Grid::line(cluster.size()).groups(0) }];
        let design = |family, composed| AlgorithmDesign::new(kind, family, cluster, root, composed);
        let rounds = match recipe {
            Recipe::Family(family) => by_all(design(family, compose(kind, family, cluster)?)?),
            Recipe::Parallel(weights) => {
                by_all(design(Family::Parallel, staged_parallel(cluster, weights))?)
            }
            Recipe::Hierarchy(hierarchy) => {
                let is_open = matches!(kind, Kind::AllReduce | Kind::Broadcast | Kind::Reduce);
                let owners = if is_open { hierarchy.ownership(root) } else { Ownership::Slices };
                let shares = Composition::Owned(hierarchy.shares(cluster), owners);
                by_all(design(hierarchy.family(), shares)?)
            }
            Recipe::AxisByAxis(grid, families) => {
                let axes = families.into_iter().enumerate().filter(|it| grid.sizes()[it.0] > 1);
                let rounds = axes.map(|(axis, family)| {
                    let group = MemberCluster::full_mesh(grid.sizes()[axis]);
                    let composed = compose(kind, family, &group)?;
                    let design = AlgorithmDesign::new(kind, family, &group, 0, composed)?;
                    Ok(Round { design, groups: grid.groups(axis) })
                });
                rounds.collect::<BuildResult<_>>()?
            }
        };
        Ok(Self { family: rounds[0].design.family, hccl, rounds })
    }
}

/// The trees of a collective within one group of members.
pub struct AlgorithmDesign {
    /// Never a V variant: those run the plain collective's operations on blocks of varying lengths.
    pub kind: Kind,
    /// The family that does the work.
    pub family: Family,
    /// The root's member index; 0 if the collective has no root.
    pub root: usize,
    pub piece_trees: PieceTrees,
    /// For `mesh-2die`: the peers that each member reaches through die 0, if it uses both.
    pub die_0_peers: Vec<Vec<usize>>,
}

/// A family's trees, or the family to use instead.
enum Composition {
    Shares(Vec<WeightedTrees>),
    /// Trees whose owners are not the family's usual ones.
    Owned(Vec<WeightedTrees>, Ownership),
    Fallback(Family),
}

impl AlgorithmDesign {
    fn new(
        kind: Kind,
        family: Family,
        cluster: &MemberCluster,
        root: usize,
        composition: Composition,
    ) -> BuildResult<Self> {
        let (shares, owners) = match composition {
            Composition::Shares(shares) => (shares, ownership(kind, family, root)),
            Composition::Owned(shares, owners) => (shares, owners),
            Composition::Fallback(other) => {
                return Self::new(kind, other, cluster, root, compose(kind, other, cluster)?);
            }
        };
        let piece_trees = PieceTrees::new(cluster.size(), shares, owners)?;
        let with_dies = if family == Family::Mesh2Die { cluster.size() } else { 0 };
        let die_0_peers = (0..with_dies).map(|it| cluster.die_0_peers(it)).collect();
        Ok(Self { kind, family, root, piece_trees, die_0_peers })
    }

    /// The same design for only the representatives of its symmetry, if it has one.
    /// [`Blueprint::symmetric_within`](crate::Blueprint::symmetric_within) explains `operations`.
    pub fn symmetric(self, operations: u64) -> Option<Self> {
        use Family::{Doubling, Mesh2Die, MeshChunk, MeshOneShot, MeshStrict, Pipeline};
        // These depend on the ranks' own numbers or ports, and not only on their distances.
        if matches!(self.family, MeshOneShot | MeshStrict | Mesh2Die | MeshChunk | Doubling) {
            return None;
        }
        // The blocks for one server are relayed in one transfer, so all its ranks are written.
        let relays = (self.kind, self.family) == (Kind::All2All, Pipeline);
        let plain = self.least_operations() as u64;
        let piece_trees = self.piece_trees.symmetric(|axes| match axes {
            [Axis { stride: 1, .. }, outer @ ..] if !outer.is_empty() => {
                let images: u32 = outer.iter().map(|axis| axis.length).product();
                if relays || plain / u64::from(images) <= operations { outer } else { axes }
            }
            _ => axes,
        })?;
        Some(Self { piece_trees, ..self })
    }

    /// About how many hops lie between the root and the pieces' owners, from a sample of the pieces.
    fn hops_to_root(&self) -> usize {
        const SAMPLE: usize = 64;
        let trees = &self.piece_trees;
        let spacing = trees.pieces.len().div_ceil(SAMPLE);
        let hops = |piece| trees.branch(piece, self.root, TreeDirection::FromOwner).count();
        (0..trees.pieces.len() / spacing).map(|nth| hops(nth * spacing) * spacing).sum()
    }

    /// Its Program has about this many operations, or more.
    pub fn least_operations(&self) -> usize {
        let PieceTrees { pieces, members, orbits, .. } = &self.piece_trees;
        let messages = pieces.len() * (members - 1) * orbits.count() / members;
        match (self.kind, self.family) {
            (_, Family::MeshOneShot) => 2 * messages * members,
            (Kind::AllReduce, _) => 2 * messages,
            (Kind::Scatter | Kind::Gather, _) => self.hops_to_root(),
            (Kind::Reduce, _) => messages + self.hops_to_root(),
            _ => messages,
        }
    }
}

fn ownership(kind: Kind, family: Family, root: usize) -> Ownership {
    use Family::{Doubling, MeshChunk, MeshOneShot, Rhd, Ring, Star, Tree};
    match (kind, family) {
        (Kind::AllReduce, MeshOneShot | Doubling | Star | Tree)
        | (Kind::Broadcast | Kind::Reduce, Ring | Star | Tree)
        | (Kind::Broadcast, Rhd) => Ownership::Whole(root),
        (_, MeshChunk) => Ownership::Slices,
        (Kind::AllReduce | Kind::Broadcast | Kind::Reduce, _) => Ownership::Free,
        _ => Ownership::Slices,
    }
}

fn compose(kind: Kind, family: Family, cluster: &MemberCluster) -> BuildResult<Composition> {
    use Composition::{Fallback, Shares};
    use Pattern::{Mesh, Nhr, Ring};
    let size = cluster.size();
    let flat = |weight, pattern, layer| {
        Sequence::weighted(weight, &Grid::line(size), vec![AxisPhase { axis: 0, pattern, layer }])
    };
    let single = |pattern| Shares(vec![flat(1, pattern, None)]);
    let clos = || cluster.layer_above(&[(0..size).collect()]);
    let sequence = |between, flat| in_sequence(cluster, Mesh, between, Family::Mesh, flat);
    Ok(match family {
        Family::Hccl => unreachable!("the selector picks another family"),
        Family::Mesh | Family::MeshOneShot | Family::MeshStrict | Family::Star => single(Mesh),
        Family::Pairwise => single(Pattern::Pairwise),
        Family::Ring | Family::DoubleRing => {
            let ring = Hierarchy::new(cluster.ring(), vec![Ring]);
            let is_double_ring = family == Family::DoubleRing;
            Shares(Hierarchy { is_double_ring, ..ring }.shares(cluster))
        }
        Family::Tree if matches!(kind, Kind::Scatter | Kind::Gather) => single(Pattern::Binomial),
        // Any one tree of NHR is a binomial tree.
        Family::Nhr | Family::Tree => single(Nhr),
        Family::Rhd if kind == Kind::Broadcast => single(Nhr),
        Family::Rhd | Family::Doubling => single(Pattern::Rhd),
        Family::Nb => single(Pattern::Nb),
        Family::NhrClos => match OffMesh::new(cluster, flat(1, Nhr, None).1) {
            Some(trees) => Shares(vec![(1, Box::new(trees))]),
            None => Fallback(Family::Nhr),
        },
        Family::MeshChunk => {
            let turns = (size - 1).max(1);
            AlgorithmError::check_operation_count(size * turns * turns)?;
            Shares((0..turns).map(|turn| flat(1, Pattern::Rotated(turn), None)).collect())
        }
        Family::MeshGrouped => match cluster.pods() {
            pods if pods.len() == 1 && size <= GroupedMesh::PEERS + 1 => Fallback(Family::Mesh),
            pods => Shares(vec![(1, Box::new(GroupedMesh::new(pods)))]),
        },
        Family::Mesh2Die => {
            AlgorithmError::check_operation_count(size * size)?;
            let has_two_dies = (0..size).any(|it| !cluster.die_0_peers(it).is_empty());
            if has_two_dies { single(Mesh) } else { Fallback(Family::Mesh) }
        }
        Family::MeshConcur => match clos() {
            None => Fallback(Family::Mesh),
            layer => Shares(vec![flat(1, Mesh, None), flat(1, Mesh, layer)]),
        },
        Family::Concurrent => match clos() {
            None if cluster.servers().len() > 1 => Fallback(Family::Nhr),
            None => Fallback(Family::Mesh),
            layer => Shares(vec![flat(11, Mesh, None), flat(10, Nhr, layer)]),
        },
        // These are written without trees. The mesh has one for each of their blocks.
        Family::Rail | Family::RailCombine => match Rails::of_family(family, cluster) {
            Some(_) => single(Mesh),
            None => Fallback(Family::Mesh),
        },
        Family::Ahc => match cluster.dividing_layers().pop() {
            Some(groups) if groups.len() < size => {
                Shares(vec![(1, Box::new(AhcTrees::new(groups)?))])
            }
            _ => Fallback(Family::Nhr),
        },
        Family::Sequence => sequence(Nhr, Family::Nhr),
        Family::SequenceRing => sequence(Ring, Family::Ring),
        Family::SequenceRhd => sequence(Pattern::Rhd, Family::Rhd),
        Family::SequenceMesh => sequence(Mesh, Family::Mesh),
        Family::SequenceDoubleRing => {
            in_sequence(cluster, Ring, Nhr, Family::DoubleRing, Family::Nhr)
        }
        Family::SequenceConcur => sequence_concur(cluster),
        Family::Parallel => in_halves(cluster, &cluster.two_levels(), Nhr, Family::Nhr),
        Family::Mesh2d => {
            let grid = cluster.mesh_2d().unwrap_or_else(|| cluster.two_levels());
            in_halves(cluster, &grid, Mesh, Family::Mesh)
        }
        Family::Pipeline if kind == Kind::All2All => {
            pipeline(cluster, Pattern::Pairwise, Family::Pairwise)
        }
        Family::Pipeline => pipeline(cluster, Ring, Family::Ring),
        Family::OmniPipe => {
            let grid = cluster.two_levels();
            without_levels(&grid, Family::Mesh, Family::Nhr)
                .unwrap_or_else(|| Shares(vec![(1, Box::new(OmniPipe::new(cluster, &grid)))]))
        }
    })
}

/// The fallback for a grid that is one group, or whose groups have only one member each.
fn without_levels(grid: &Grid, one_group: Family, flat: Family) -> Option<Composition> {
    match grid.sizes() {
        [_, outer @ ..] if outer.iter().all(|&size| size == 1) => {
            Some(Composition::Fallback(one_group))
        }
        [1, _] => Some(Composition::Fallback(flat)),
        _ => None,
    }
}

/// The pattern `inside` within groups, and `between` on each level above them.
fn levels(cluster: &MemberCluster, inside: Pattern, between: Pattern) -> Hierarchy {
    let grid = cluster.three_levels().unwrap_or_else(|| cluster.two_levels());
    let mut patterns = vec![between; grid.sizes().len()];
    patterns[0] = inside;
    Hierarchy { is_double_ring: inside == Pattern::Ring, ..Hierarchy::new(grid, patterns) }
}

fn in_sequence(
    cluster: &MemberCluster,
    inside: Pattern,
    between: Pattern,
    one_group: Family,
    flat: Family,
) -> Composition {
    let levels = levels(cluster, inside, between);
    without_levels(&levels.grid, one_group, flat)
        .unwrap_or_else(|| Composition::Shares(levels.shares(cluster)))
}

fn sequence_concur(cluster: &MemberCluster) -> Composition {
    let levels = levels(cluster, Pattern::Mesh, Pattern::Nhr);
    let share =
        |layer| levels.share(cluster, AxisPhase { layer, ..AxisPhase::inner(Pattern::Mesh) });
    without_levels(&levels.grid, Family::MeshConcur, Family::Nhr).unwrap_or_else(|| {
        match cluster.layer_above(&levels.grid.groups(0)) {
            None => Composition::Fallback(Family::Sequence),
            layer => Composition::Shares(vec![share(None), share(layer)]),
        }
    })
}

/// The two sequences of a mesh and `between`: that with the mesh last, then that with it first.
fn both_orders(cluster: &MemberCluster, grid: &Grid, between: Pattern) -> [Sequence; 2] {
    let (inner, outer) =
        (AxisPhase::inner(Pattern::Mesh), AxisPhase::outer(cluster, grid, 1, between));
    [vec![outer, inner], vec![inner, outer]].map(|phases| Sequence { grid: grid.clone(), phases })
}

fn in_halves(cluster: &MemberCluster, grid: &Grid, between: Pattern, flat: Family) -> Composition {
    without_levels(grid, Family::Mesh, flat).unwrap_or_else(|| {
        let [first, second] = both_orders(cluster, grid, between);
        Composition::Shares(vec![(1, Box::new(first)), (1, Box::new(second))])
    })
}

fn staged_parallel(cluster: &MemberCluster, weights: [u64; 2]) -> Composition {
    let grid = cluster.two_levels();
    without_levels(&grid, Family::Mesh, Family::Nhr).unwrap_or_else(|| {
        let [first, second] = both_orders(cluster, &grid, Pattern::Nhr).map(Staged).map(Box::new);
        Composition::Shares(vec![(weights[0], first), (weights[1], second)])
    })
}

fn pipeline(cluster: &MemberCluster, between: Pattern, flat: Family) -> Composition {
    let grid = cluster.two_levels();
    without_levels(&grid, Family::Mesh, flat).unwrap_or_else(|| {
        let outer = AxisPhase::outer(cluster, &grid, 1, between);
        let phases = vec![outer, AxisPhase::inner(Pattern::Mesh)];
        Composition::Shares(vec![(1, Box::new(Pipeline(Sequence { grid, phases })))])
    })
}
