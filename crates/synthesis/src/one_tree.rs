//! Reductions that add up every element by one and the same tree, wherever it lies in the buffer.
//!
//! Several of them share each tree, and suit different sizes. So a Bundle can change from one to
//! another without changing a bit of any result.

use hcclang_ir::{
    Chunk, Collective, CollectiveKind as Kind, Initiator, OpControl, OpKind, Program, ProgramError,
    Rank, Side, Source, SourceId,
};

use crate::hubs::nth;
use crate::pairs::add_in_pairs;
use crate::request::SynthesisRequest;
use crate::wiring;

/// The most ranks among which all pairs exchange parts of the data, and all of it.
const MAX_GROUP: [usize; 2] = [128, 32];

/// The slices of the data that follow one another through a spanning tree.
const PIPELINE_SLICES: [u64; 2] = [1, 16];

/// Disjoint groups of equal size that cover the ranks.
type Level = Vec<Vec<Rank>>;

/// The order in which the terms of one group are added.
#[derive(Clone, Copy)]
enum SumOrder {
    /// `((0 + 1) + 2) + 3`.
    Chain,
    /// `(0 + 1) + (2 + 3)`.
    Pairs,
}

/// Direct exchanges among all ranks, and first within servers and then between them. The request must
/// be for a collective that reduces.
pub fn one_tree_programs(
    request: &SynthesisRequest,
    collective: &Collective,
) -> Result<Vec<Program>, ProgramError> {
    let servers = request.topology.servers();
    let (size, mut shapes) = (servers[0].len(), vec![vec![vec![servers.concat()]]]);
    shapes[0][0][0].sort_unstable();
    if servers.len() > 1 && size > 1 && servers.iter().all(|server| server.len() == size) {
        let rail = |position: usize| servers.iter().map(|server| server[position]).collect();
        shapes.push(vec![servers.to_vec(), (0..size).map(rail).collect()]);
    }
    let mut programs = Vec::new();
    for (levels, order) in
        shapes.iter().flat_map(|it| [(it, SumOrder::Chain), (it, SumOrder::Pairs)])
    {
        let fewest = if collective.kind() == Kind::AllReduce { 0 } else { levels.len() };
        for split in fewest..=levels.len() {
            let fits = |(nth, level): (usize, &Level)| {
                level[0].len() <= MAX_GROUP[usize::from(nth >= split)]
            };
            if levels.iter().enumerate().all(fits) {
                let name = name(order, levels.len(), split);
                let mut writer = SumWriter::new(request, collective, &name, order);
                match collective.kind() {
                    Kind::AllReduce | Kind::Reduce => writer.slices(levels, split)?,
                    _ => writer.blocks(levels)?,
                }
                programs.push(writer.program);
            }
        }
    }
    Ok(programs)
}

/// Reductions along one spanning tree. They are slow, but run on any cluster whose links go both ways.
pub fn spanning_tree_programs(
    request: &SynthesisRequest,
    collective: &Collective,
) -> Result<Vec<Program>, ProgramError> {
    let leads = |from, to| !wiring::usable(request, from, to).is_empty();
    let edges = request.topology.reach(|near, far| leads(near, far) && leads(far, near));
    let is_whole = matches!(collective.kind(), Kind::AllReduce | Kind::Reduce);
    let counts = if is_whole { &PIPELINE_SLICES[..] } else { &[collective.ranks().into()] };
    let program = |&parts: &u64| {
        let name = if is_whole && parts > 1 { "spanning-tree-sliced" } else { "spanning-tree" };
        let mut writer = SumWriter::new(request, collective, name, SumOrder::Chain);
        (0..parts).try_for_each(|part| writer.along_tree(&edges, part, parts, is_whole))?;
        Ok(writer.program)
    };
    counts.iter().map(program).collect()
}

fn name(order: SumOrder, levels: usize, split: usize) -> String {
    let order = match order {
        SumOrder::Chain => "in-order",
        SumOrder::Pairs => "in-pairs",
    };
    let shots = match (levels, split) {
        (1, 0) => "-oneshot",
        (1, _) => "",
        (_, 0) => "-by-server-oneshot",
        (_, 1) => "-by-server-oneshot-between",
        _ => "-by-server",
    };
    format!("{order}{shots}")
}

/// A sum whose terms have been sent to its rank.
struct PendingSum {
    terms: Vec<Chunk>,
    /// The position of the rank's own term, which is not a copy.
    own: usize,
    dst: Chunk,
}

struct SumWriter {
    program: Program,
    source: SourceId,
    order: SumOrder,
    /// Whether the compiler joins reductions into one chunk.
    folds: bool,
}

impl SumWriter {
    fn new(
        request: &SynthesisRequest,
        collective: &Collective,
        name: &str,
        order: SumOrder,
    ) -> Self {
        let file = format!("{}/{name}", collective.kind());
        let mut program = Program::new(&file, collective.clone());
        let source = program.add_source(Source { file, line: 1, step: None });
        Self { program, source, order, folds: request.target.folds }
    }

    fn push(&mut self, kind: OpKind, src: Chunk, dst: Chunk) -> Result<(), ProgramError> {
        self.program.push(kind, src, dst, OpControl::default(), self.source)
    }

    /// Copies a chunk to new scratch on a rank.
    fn stage(&mut self, src: Chunk, rank: Rank) -> Result<Chunk, ProgramError> {
        let staged = self.program.scratch(rank, src)?;
        let by = (src.rank() != rank).then_some(Initiator::Src);
        let control = OpControl { by, ..OpControl::default() };
        self.program.push(OpKind::Copy, src, staged, control, self.source)?;
        Ok(staged)
    }

    fn gather(&mut self, mut terms: Vec<Chunk>, dst: Chunk) -> Result<PendingSum, ProgramError> {
        let own = terms.iter().position(|term| term.rank() == dst.rank()).unwrap_or(0);
        for term in terms.iter_mut().filter(|term| term.rank() != dst.rank()) {
            *term = self.stage(*term, dst.rank())?;
        }
        Ok(PendingSum { terms, own, dst })
    }

    fn add(&mut self, PendingSum { mut terms, own, dst }: PendingSum) -> Result<(), ProgramError> {
        if let (SumOrder::Pairs, false) = (self.order, self.folds) {
            self.push(OpKind::Copy, terms[own], dst)?;
            terms[own] = dst;
            return add_in_pairs(&mut self.program, terms, own as Rank, self.source);
        }
        if terms[own] == dst {
            terms[own] = self.stage(dst, dst.rank())?;
        }
        // Each pair gets a chunk of its own. In a longer fold, some engines would round less often.
        while matches!(self.order, SumOrder::Pairs) && terms.len() > 2 {
            let pair_sum = |pair: &[Chunk]| match *pair {
                [first, second] => {
                    let sum = self.stage(first, dst.rank())?;
                    self.push(OpKind::Reduce, second, sum).map(|()| sum)
                }
                _ => Ok(pair[0]),
            };
            terms = terms.chunks(2).map(pair_sum).collect::<Result<_, _>>()?;
        }
        self.push(OpKind::Copy, terms[0], dst)?;
        terms[1..].iter().try_for_each(|&term| self.push(OpKind::Reduce, term, dst))
    }

    fn buffers(&self, side: Side) -> impl Iterator<Item = Result<Chunk, ProgramError>> {
        (0..self.program.collective().ranks()).map(move |rank| self.program.buffer(rank, side))
    }

    /// An AllReduce or a Reduce. On the first `split` levels, each member of a group adds one slice
    /// of what the group holds. On the others, each adds all of it.
    fn slices(&mut self, levels: &[Level], split: usize) -> Result<(), ProgramError> {
        let mut values = self.buffers(Side::Input).collect::<Result<Vec<_>, _>>()?;
        let mut homes = Vec::new();
        for (rank, &input) in (0..).zip(&values) {
            let output = self.program.buffer(rank, Side::Output);
            homes.push(output.or_else(|_| self.program.scratch(rank, input))?);
        }
        let mut outer_homes = Vec::new();
        for (depth, level) in levels.iter().enumerate() {
            outer_homes.push(homes.clone());
            let mut sums = Vec::new();
            for group in level {
                for (position, &hub) in (0..).zip(group) {
                    let share = |chunk: Chunk| match depth < split {
                        true => nth(chunk, position, group.len() as u64),
                        false => Ok(chunk),
                    };
                    let terms = group.iter().map(|&rank| share(values[rank as usize]));
                    homes[hub as usize] = share(homes[hub as usize])?;
                    sums.push(self.gather(terms.collect::<Result<_, _>>()?, homes[hub as usize])?);
                }
            }
            sums.into_iter().try_for_each(|sum| self.add(sum))?;
            values.clone_from(&homes);
        }
        // The ranks that need all of what their groups hold, on each level from the innermost.
        let mut needs = vec![Vec::from_iter(self.buffers(Side::Output).map(|it| it.is_ok()))];
        for level in &levels[..split] {
            let mut next = needs[needs.len() - 1].clone();
            for group in level {
                let is_needed = group.iter().any(|&rank| next[rank as usize]);
                group.iter().for_each(|&rank| next[rank as usize] = is_needed);
            }
            needs.push(next);
        }
        for depth in (0..split).rev() {
            for group in &levels[depth] {
                for (position, &hub) in (0..).zip(group) {
                    let slice = |rank: Rank| {
                        nth(outer_homes[depth][rank as usize], position, group.len() as u64)
                    };
                    for &rank in group.iter().filter(|&&rank| needs[depth][rank as usize]) {
                        self.push(OpKind::Copy, slice(hub)?, slice(rank)?)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// A ReduceScatter. In each group, a block is added by the member that has the position of the
    /// block's owner.
    fn blocks(&mut self, levels: &[Level]) -> Result<(), ProgramError> {
        let ranks = self.program.collective().ranks();
        // For each rank and block: its partial sum, if it has one.
        let mut values = Vec::new();
        for input in self.buffers(Side::Input) {
            values.push(Vec::from_iter(input?.split(ranks.into())?.iter().map(Some)));
        }
        for (depth, level) in levels.iter().enumerate() {
            let owners = level.iter().flat_map(|group| group.iter().copied().enumerate());
            let mut sums = Vec::new();
            for (position, owner) in owners {
                for group in level {
                    let terms =
                        group.iter().map(|&rank| values[rank as usize][owner as usize].take());
                    let Some(terms) = terms.collect::<Option<Vec<_>>>() else { continue };
                    let hub = group[position];
                    let dst = match depth + 1 == levels.len() {
                        true => self.program.buffer(hub, Side::Output)?,
                        false => self.program.scratch(hub, terms[0])?,
                    };
                    values[hub as usize][owner as usize] = Some(dst);
                    sums.push(self.gather(terms, dst)?);
                }
            }
            sums.into_iter().try_for_each(|sum| self.add(sum))?;
        }
        Ok(())
    }

    /// Adds one part of the data towards rank 0, and takes the sum to the ranks that need it. Each
    /// edge leads from a parent to a child, and comes after the parent's own.
    fn along_tree(
        &mut self,
        edges: &[(Rank, Rank)],
        part: u64,
        parts: u64,
        is_slice: bool,
    ) -> Result<(), ProgramError> {
        let inputs = self.buffers(Side::Input).map(|input| nth(input?, part, parts));
        let mut values = inputs.collect::<Result<Vec<_>, _>>()?;
        let output = |(rank, output): (u64, Result<Chunk, _>)| match is_slice {
            true => output.and_then(|it| nth(it, part, parts)).ok(),
            false => output.ok().filter(|_| rank == part),
        };
        let outputs = Vec::from_iter((0..).zip(self.buffers(Side::Output)).map(output));
        let mut needs = Vec::from_iter(outputs.iter().map(Option::is_some));
        for &(parent, child) in edges.iter().rev() {
            let sum = self.stage(values[child as usize], parent)?;
            self.push(OpKind::Reduce, values[parent as usize], sum)?;
            values[parent as usize] = sum;
            needs[parent as usize] |= needs[child as usize];
        }
        for &(parent, child) in edges.iter().filter(|edge| needs[edge.1 as usize]) {
            values[child as usize] = self.stage(values[parent as usize], child)?;
        }
        let mut results = values.into_iter().zip(outputs);
        results.try_for_each(|(sum, it)| it.map_or(Ok(()), |it| self.push(OpKind::Copy, sum, it)))
    }
}
