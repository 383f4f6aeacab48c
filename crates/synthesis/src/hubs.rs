//! Splits a collective into parts. A part's *hub* is the rank that reduces it or broadcasts it.

use std::ops::Range;

use hcclang_ir::{Chunk, CollectiveKind as Kind, Program, ProgramError, Rank, Side};

use crate::problem::Problem;

/// Which phases a collective has, and where each hub's part lies.
pub struct Hubs {
    pub ranks: Vec<Rank>,
    /// Whether all ranks' inputs are reduced at the hub.
    pub reduces: bool,
    /// Whether the hub's part is broadcast to all ranks' outputs.
    pub broadcasts: bool,
    /// The one rank to whose output all hubs send their parts.
    pub sink: Option<Rank>,
    /// Whether each hub has a part of its own, and not all the data.
    pub is_split: bool,
    /// The bytes in a part.
    pub bytes: f64,
}

impl Hubs {
    /// `None` for a collective that only moves blocks from one rank to another.
    pub fn of(problem: &Problem) -> Option<Self> {
        let (all, root) = (0..problem.ranks(), problem.request.root);
        let (ranks, reduces, broadcasts, parts) = match problem.request.kind {
            Kind::ReduceScatter => (all, true, false, 1),
            Kind::AllGather => (all, false, true, 1),
            Kind::AllReduce => (all, true, true, problem.ranks()),
            Kind::Reduce => (root..root + 1, true, false, 1),
            Kind::Broadcast => (root..root + 1, false, true, 1),
            _ => return None,
        };
        let bytes = problem.block / f64::from(parts);
        let (ranks, is_split) = (Vec::from_iter(ranks), !problem.request.kind.is_rooted());
        (problem.ranks() > 1).then_some(Self {
            ranks,
            reduces,
            broadcasts,
            sink: None,
            is_split,
            bytes,
        })
    }

    /// The ways to share a collective's sums among hubs, if it has any. In a Reduce, either the
    /// root adds all the data, or every rank adds a part and sends it to the root.
    pub fn for_sums(problem: &Problem) -> impl Iterator<Item = Self> {
        let is_reduce = problem.request.kind == Kind::Reduce;
        let shared = Self::of(problem).filter(|_| is_reduce).map(|usual| Self {
            ranks: (0..problem.ranks()).collect(),
            sink: Some(problem.request.root),
            is_split: true,
            bytes: problem.block / f64::from(problem.ranks()),
            ..usual
        });
        Self::of(problem).filter(|usual| usual.reduces).into_iter().chain(shared)
    }

    /// For an AllReduce: every rank adds all the data itself.
    pub fn one_shot(problem: &Problem) -> Option<Self> {
        let usual = Self::of(problem).filter(|_| problem.request.kind == Kind::AllReduce)?;
        Some(Self { broadcasts: false, is_split: false, bytes: problem.block, ..usual })
    }

    /// Where a hub adds its part: in its output or, if it has none, in new scratch.
    pub fn accumulator(&self, program: &mut Program, hub: Rank) -> Result<Chunk, ProgramError> {
        if self.sink.is_none_or(|sink| sink == hub) {
            return self.part(program, hub, hub, Side::Output);
        }
        program.scratch(hub, self.part(program, hub, hub, Side::Input)?)
    }

    /// The other hubs that need a hub's part, from the next rank on.
    pub fn receivers(&self, hub: Rank) -> impl Iterator<Item = Rank> {
        let ranks = self.ranks.len() as Rank;
        let others = (1..ranks).map(move |shift| (hub + shift) % ranks);
        others.filter(|&rank| self.broadcasts || self.sink == Some(rank))
    }

    /// A hub's part in a rank's buffer.
    pub fn part(
        &self,
        program: &Program,
        hub: Rank,
        rank: Rank,
        side: Side,
    ) -> Result<Chunk, ProgramError> {
        let buffer = program.buffer(rank, side)?;
        let holds_all = match side {
            Side::Input => self.reduces,
            Side::Output => self.broadcasts || self.sink.is_some(),
        };
        if !holds_all || !self.is_split {
            return Ok(buffer);
        }
        nth(buffer, hub.into(), self.ranks.len() as u64)
    }
}

/// Part `index` of a chunk that is cut into `parts` equal parts.
pub fn nth(chunk: Chunk, index: u64, parts: u64) -> Result<Chunk, ProgramError> {
    cut(chunk, index..index + 1, parts)
}

/// A run of such parts.
pub fn cut(chunk: Chunk, run: Range<u64>, parts: u64) -> Result<Chunk, ProgramError> {
    chunk.split(parts)?.join(run).ok_or(ProgramError::EmptyPart)
}
