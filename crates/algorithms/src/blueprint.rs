//! An algorithm that is designed for a request, before any of its operations is written.

use hcclang_ir::{Collective, Interrupt, Program, Side};

use crate::cluster::MemberCluster;
use crate::design::{Algorithm, Round};
use crate::error::AlgorithmError;
use crate::locations::MemberBuffers;
use crate::select::SelectorCall;
use crate::write::{self, SourceLines};
use crate::{BuildRequest, family};

/// The trees of an algorithm for one request. It is small, and tells how large its Program would be.
pub struct Blueprint {
    /// The name that was asked for, in the catalog's spelling.
    pub(crate) name: String,
    /// The Program's name.
    title: String,
    collective: Collective,
    pub(crate) algorithm: Algorithm,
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
        Ok(Self { name, title, collective, algorithm })
    }

    /// Its plain Program has at least this many operations.
    pub fn least_operations(&self) -> u64 {
        let of_round = |Round { design, groups }: &Round| design.least_operations() * groups.len();
        self.algorithm.rounds.iter().map(of_round).sum::<usize>() as u64
    }

    /// Writes the operations of every rank.
    pub fn program(&self, interrupt: &Interrupt) -> Result<Program, AlgorithmError> {
        let mut program = Program::new(&self.title, self.collective.clone());
        let (members, lines) = (self.members(&program), SourceLines::numbered(self.name.clone()));
        write::algorithm(&mut program, &self.algorithm, members, None, lines, interrupt)?;
        Ok(program)
    }

    fn members(&self, program: &Program) -> Vec<MemberBuffers> {
        let member = |rank| {
            let [input, output] =
                [Side::Input, Side::Output].map(|side| program.buffer(rank, side).ok());
            let overwrite_input = self.collective.in_place() && output.is_some();
            MemberBuffers { rank, input, output, overwrite_input }
        };
        (0..self.collective.ranks()).map(member).collect()
    }
}
