//! An algorithm that is designed for a request, before any of its operations is written.

use hcclang_ir::{
    Collective, CollectiveKind, Interrupt, Program, Side, SliceRotation, SymmetricProgram,
};

use crate::cluster::MemberCluster;
use crate::design::{Algorithm, AlgorithmDesign, Round};
use crate::error::AlgorithmError;
use crate::family::Family;
use crate::locations::MemberBuffers;
use crate::pieces::PieceTrees;
use crate::rail::Rails;
use crate::select::SelectorCall;
use crate::write::{self, ProgramBuilder, SourceLines};
use crate::{BuildRequest, family};

/// A Program of so many operations is compiled and proved in a fraction of a second.
const FEW_OPERATIONS: u64 = 1 << 14;

/// The trees of an algorithm for one request. It is small, and tells how large its Program would be.
pub struct Blueprint {
    /// The name that was asked for, in the catalog's spelling.
    pub(crate) name: String,
    /// The Program's name.
    title: String,
    collective: Collective,
    pub(crate) algorithm: Algorithm,
    rails: Option<Rails>,
}

impl Blueprint {
    /// Designs the algorithm called `name`, such as `allreduce/ring`.
    pub fn new(name: &str, request: &BuildRequest) -> Result<Self, AlgorithmError> {
        let &BuildRequest { ranks, root, in_place, topology, bytes, dtype, op, mode } = request;
        let (kind, asked) = family::parse(name)?;
        let collective = Collective::new(kind, ranks, root, in_place)?;
        if let Some(topology) = topology.filter(|topology| topology.ranks() != ranks) {
            let (topology, has) = (topology.name().to_owned(), topology.ranks());
            return Err(AlgorithmError::RankCount { ranks, topology, has });
        }
        let root = collective.root().unwrap_or(0) as usize;
        let cluster = MemberCluster::new(topology, (0..ranks).collect());
        let call = SelectorCall { bytes, dtype, op, in_place, mode };
        let algorithm = Algorithm::new(kind, asked, &cluster, root, call)?;
        let (name, family) = (format!("{kind}/{asked}"), algorithm.family);
        let title = if family == asked { name.clone() } else { format!("{name} ({family})") };
        Ok(Self { name, title, collective, algorithm, rails: Rails::of_family(family, &cluster) })
    }

    /// The family that does the work, which a selector has picked.
    pub fn family(&self) -> &'static str {
        self.algorithm.family.name()
    }

    /// Its plain Program has about this many operations, or more.
    pub fn least_operations(&self) -> u64 {
        let of_round = |Round { design, groups }: &Round| design.least_operations() * groups.len();
        self.algorithm.rounds.iter().map(of_round).sum::<usize>() as u64
    }

    /// How many of those stay transfers of their own: all, unless a message has adjacent pieces,
    /// which the compiler coalesces. Then few do, and this is 0.
    pub fn least_transfers(&self) -> u64 {
        use Family::{
            DoubleRing, Mesh, MeshChunk, MeshOneShot, MeshStrict, Nhr, NhrClos, Pairwise, Pipeline,
            Ring,
        };
        let stays_apart = |Round { design, .. }: &Round| match (design.family, design.kind) {
            (Ring | DoubleRing | Pipeline | Pairwise, _) => true,
            (Mesh | MeshChunk | MeshOneShot | MeshStrict, _) | (_, CollectiveKind::All2All) => true,
            (Nhr | NhrClos, kind) => {
                matches!(kind, CollectiveKind::AllGather | CollectiveKind::ReduceScatter)
            }
            _ => false,
        };
        if self.algorithm.rounds.iter().all(stays_apart) { self.least_operations() } else { 0 }
    }

    /// Writes the operations of every rank.
    pub fn program(&self, interrupt: &Interrupt) -> Result<Program, AlgorithmError> {
        if let Some(rails) = &self.rails {
            return rails.program(&self.title, interrupt);
        }
        let mut program = Program::new(&self.title, self.collective.clone());
        let (members, lines) = (members(&program), SourceLines::numbered(self.name.clone()));
        write::algorithm(&mut program, &self.algorithm, members, None, lines, interrupt)?;
        Ok(program)
    }

    /// The same algorithm for only one rank of each kind, if several ranks are alike in it.
    pub fn symmetric(self) -> Option<SymmetricBlueprint> {
        self.symmetric_within(FEW_OPERATIONS)
    }

    /// The same. If the Program then has at most `operations`, the ranks of a server are not taken
    /// to be alike. Their adjacent blocks then travel together, and are reduced in the order of the
    /// ranks, just as in the plain Program.
    pub fn symmetric_within(self, operations: u64) -> Option<SymmetricBlueprint> {
        use CollectiveKind::{All2All, AllGather, AllReduce, ReduceScatter};
        let Self { name, title, collective, algorithm, .. } = self;
        let [Round { design, groups }] = <[_; 1]>::try_from(algorithm.rounds).ok()?;
        let can = matches!(collective.kind(), AllReduce | AllGather | ReduceScatter | All2All);
        let design = (can && groups.len() == 1 && groups[0].is_sorted()).then_some(design)?;
        Some(SymmetricBlueprint { name, title, collective, design: design.symmetric(operations)? })
    }
}

/// The trees of an algorithm in which many ranks are alike.
pub struct SymmetricBlueprint {
    name: String,
    title: String,
    collective: Collective,
    design: AlgorithmDesign,
}

impl SymmetricBlueprint {
    /// Its Program has at least this many operations, each of which stands for all its images.
    pub fn least_operations(&self) -> u64 {
        self.design.least_operations() as u64
    }

    /// Whether it needs a transfer for each slice where the plain Program needs one for many. NB
    /// gathers runs of slices that start anywhere, and a shift would wrap such a run round.
    pub fn splits_transfers(&self) -> bool {
        self.design.family == Family::Nb && self.design.kind != CollectiveKind::ReduceScatter
    }

    /// Writes the operations that deliver data to the representatives.
    pub fn program(&self, interrupt: &Interrupt) -> Result<SymmetricProgram, AlgorithmError> {
        let mut base = Program::new(&self.title, self.collective.clone());
        let (members, lines) = (members(&base), SourceLines::numbered(self.name.clone()));
        let mut builder = ProgramBuilder::new(&mut base, None, lines, interrupt);
        let images = write::collective(&mut builder, &self.design, &members, interrupt)?;
        let PieceTrees { orbits, pieces, .. } = &self.design.piece_trees;
        let slices = match self.collective.kind() {
            CollectiveKind::AllReduce => orbits.slice_rotation(pieces),
            _ => SliceRotation::NONE,
        };
        let mut program = SymmetricProgram::new(base, orbits.symmetry.clone(), slices);
        for [own, image] in images {
            program.share_scratch(own, image);
        }
        Ok(program)
    }
}

fn members(program: &Program) -> Vec<MemberBuffers> {
    let collective = program.collective();
    let member = |rank| {
        let [input, output] = [Side::Input, Side::Output].map(|it| program.buffer(rank, it).ok());
        let overwrite_input = collective.in_place() && output.is_some();
        MemberBuffers { rank, input, output, overwrite_input }
    };
    (0..collective.ranks()).map(member).collect()
}
