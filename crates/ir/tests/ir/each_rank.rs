//! A Program that is written for every rank at once means what it means when written rank by rank.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use fastrand::Rng;
use hcclang_ir::{
    BufferId, Chunk, Collective, CollectiveKind, Interrupt, OpControl, OpKind, PerRank, Program,
    Rank, RankIndex, RankedChunk, Side, SourceId, SymmetricBuilder, SymmetryError,
};

/// The levels of the ranks, and how many ranks there are.
const LEVELS: [(&[u32], u32); 6] =
    [(&[3], 3), (&[4], 4), (&[2, 3], 6), (&[4, 2], 8), (&[3], 6), (&[2, 2, 2], 8)];

/// A constant, plus `(position[level] + offset) % size * weight` for some levels.
#[derive(Debug, Clone)]
struct Formula {
    constant: i64,
    terms: Vec<(usize, i64, i64)>,
}

impl Formula {
    /// One that names each of `count` things once, or every few of them. `spoils` makes it go astray.
    fn turning(rng: &mut Rng, sizes: &[u32], count: u32, spoils: bool) -> Self {
        let (mut weight, mut terms) = (i64::from(count), Vec::new());
        for (level, &size) in sizes.iter().enumerate() {
            weight /= i64::from(size);
            terms.push((level, rng.i64(-9..9), weight));
        }
        match rng.usize(..terms.len()) {
            _ if !spoils => {}
            term if rng.bool() => terms[term].2 = rng.i64(-1..3),
            term => terms[term].0 = rng.usize(..sizes.len()),
        }
        Self { constant: rng.i64(0..weight), terms }
    }

    fn value(&self, position: &[i64], sizes: &[u32]) -> i64 {
        let term = |&(level, offset, weight): &(usize, i64, i64)| {
            (position[level] + offset).rem_euclid(sizes[level].into()) * weight
        };
        self.constant + self.terms.iter().map(term).sum::<i64>()
    }

    fn index(&self, builder: &SymmetricBuilder) -> Result<RankIndex, SymmetryError> {
        self.terms.iter().try_fold(
            self.constant.into(),
            |sum: RankIndex, &(level, offset, weight)| {
                let digit =
                    (&builder.positions()[level] + offset).modulo(builder.sizes()[level].into())?;
                sum.plus(&(&digit * weight))
            },
        )
    }
}

/// One part of one rank's input, output or scratch.
#[derive(Debug, Clone)]
struct End {
    rank: Formula,
    buffer: usize,
    part: Formula,
}

/// Each rank's three buffers, of which the last is scratch.
fn buffers(program: &mut Program) -> [Vec<Chunk>; 3] {
    let ranks = 0..program.collective().ranks();
    let [inputs, outputs] = [Side::Input, Side::Output]
        .map(|side| Vec::from_iter(ranks.clone().map(|rank| program.buffer(rank, side).unwrap())));
    let scratch = inputs.iter().map(|&like| program.scratch(like.rank(), like).unwrap()).collect();
    [inputs, outputs, scratch]
}

/// `None` if some rank or part is out of range, or two ranks write the same chunk.
fn rank_by_rank(
    collective: &Collective,
    sizes: &[u32],
    parts: u32,
    moves: &[(OpKind, [End; 2])],
) -> Option<Program> {
    let mut program = Program::new("plain", collective.clone());
    let buffers = buffers(&mut program);
    for (kind, ends) in moves {
        program.begin_group().unwrap();
        for mut rest in 0..sizes.iter().product() {
            let digit = |&size: &u32| {
                let digit = rest % size;
                rest /= size;
                i64::from(digit)
            };
            let position = Vec::from_iter(sizes.iter().map(digit));
            let [src, dst] = ends.each_ref().map(|End { rank, buffer, part }| {
                let [rank, part] =
                    [(rank, collective.ranks()), (part, parts)].map(|(it, count)| {
                        let value = it.value(&position, sizes);
                        u64::try_from(if value < 0 { value + i64::from(count) } else { value }).ok()
                    });
                let whole = buffers[*buffer].get(rank? as usize)?;
                whole.split(parts.into()).unwrap().join(part?..part? + 1)
            });
            program.push(*kind, src?, dst?, OpControl::default(), SourceId(0)).ok()?;
        }
        program.end_group();
    }
    Some(program)
}

fn at_once(
    collective: &Collective,
    sizes: &[u32],
    parts: u32,
    moves: &[(OpKind, [End; 2])],
) -> Result<Program, SymmetryError> {
    let mut builder = SymmetricBuilder::new(Program::new("each", collective.clone()), sizes)?;
    let mut lists = buffers(builder.program_mut()).map(PerRank::from);
    for (kind, ends) in moves {
        let [src, dst] = ends.each_ref().map(
            |End { rank, buffer, part }| -> Result<RankedChunk, SymmetryError> {
                let (rank, part) = (rank.index(&builder)?, part.index(&builder)?);
                let whole = match buffer {
                    0 => builder.buffer(&rank, Side::Input)?,
                    _ => lists[*buffer].chunk(&mut builder, &rank)?,
                };
                whole.split(parts.into())?.get(&part)
            },
        );
        builder.push(*kind, &src?, &dst?, OpControl::default(), SourceId(0))?;
    }
    Ok(builder.build()?.unroll(&Interrupt::default()).unwrap())
}

/// A hash of the history of each unit of the users' buffers that the Program changes.
fn run(program: &Program, grain: u64) -> BTreeMap<(Rank, BufferId, u64), u64> {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let at_first = |cell: (Rank, BufferId, u64)| hasher.hash_one(cell.1.side().map(|_| cell));
    let mut cells = BTreeMap::new();
    for group in program.operations().groups() {
        let before = cells.clone();
        for operation in group {
            let [src, dst] = [operation.src, operation.dst]
                .map(|it| it.units(grain).map(move |unit| (it.rank, it.buffer, unit)));
            for (src, dst) in src.zip(dst) {
                let read = before.get(&src).copied().unwrap_or(at_first(src));
                let cell = cells.entry(dst).or_insert(at_first(dst));
                *cell = if operation.kind == OpKind::Copy {
                    read
                } else {
                    hasher.hash_one((*cell, read))
                };
            }
        }
    }
    cells.retain(|&cell, &mut value| cell.1.side().is_some() && value != at_first(cell));
    cells
}

#[test]
fn what_is_accepted_means_what_it_means_rank_by_rank() {
    let (mut refused, mut accepted_though_spoilt) = (0, 0);
    for seed in 0..3000 {
        let mut rng = Rng::with_seed(seed);
        let (sizes, ranks) = LEVELS[seed as usize % LEVELS.len()];
        let kind = if rng.bool() { CollectiveKind::AllReduce } else { CollectiveKind::All2All };
        let collective = Collective::new(kind, ranks, 0, false).unwrap();
        let (parts, is_spoilt) = (ranks * rng.u32(1..3), rng.bool());
        let mut end = || {
            let [rank, part] = [(ranks, 24), (parts, 6)].map(|(count, odds)| {
                let spoils = is_spoilt && rng.u8(..odds) == 0;
                Formula::turning(&mut rng, sizes, count, spoils)
            });
            End { rank, buffer: rng.usize(..3), part }
        };
        let kinds = [OpKind::Copy, OpKind::Reduce].into_iter().cycle().take(1 + seed as usize % 7);
        let moves = Vec::from_iter(kinds.map(|kind| (kind, [end(), end()])));
        match at_once(&collective, sizes, parts, &moves) {
            Ok(program) => {
                let plain = rank_by_rank(&collective, sizes, parts, &moves).expect("a Program");
                let grain = u64::from(parts);
                assert!(run(&program, grain) == run(&plain, grain), "seed {seed}: {moves:?}");
                accepted_though_spoilt += u32::from(is_spoilt);
            }
            Err(error) => {
                assert!(is_spoilt, "seed {seed}: {error}");
                refused += 1;
            }
        }
    }
    assert!(refused > 300 && accepted_though_spoilt > 300, "{refused}, {accepted_though_spoilt}");
}

#[test]
fn arithmetic_on_a_rank_is_that_of_whole_numbers_or_is_refused() {
    let mut accepted = 0;
    for seed in 0..6000 {
        let mut rng = Rng::with_seed(seed);
        let (sizes, ranks) =
            [(&[8][..], 8), (&[4, 2], 8), (&[2, 3], 6), (&[2, 2, 2], 8)][seed as usize % 4];
        let collective = Collective::new(CollectiveKind::AllReduce, ranks, 0, false).unwrap();
        let mut builder = SymmetricBuilder::new(Program::new("each", collective), sizes).unwrap();
        let digits = builder.positions().into_iter().zip(sizes);
        let rank = digits.fold(RankIndex::from(0), |high, (low, &size)| {
            (&high * size.into()).plus(&low).unwrap()
        });
        let (mut index, mut values) = (Ok(rank.clone()), Vec::from_iter(0..i64::from(ranks)));
        for _ in 0..rng.usize(1..4) {
            let (operator, number) = (rng.u8(..6), rng.i64(1..9));
            index = index.and_then(|it| match operator {
                0 => Ok(&it + number),
                1 => Ok(&it - number),
                2 => Ok(&it * number),
                3 => it.modulo(number),
                4 => it.quotient(number),
                _ => it.xor(number),
            });
            for it in &mut values {
                let (low, high) = (it.rem_euclid(number), it.div_euclid(number));
                *it = [*it + number, *it - number, *it * number, low, high, *it ^ number]
                    [operator as usize];
            }
        }
        // The index shows in the part that each rank copies.
        let part = || {
            let index = &index? + 4096;
            let [src, dst] = [Side::Input, Side::Output]
                .map(|side| builder.buffer(&rank, side)?.split(16384)?.get(&index));
            builder.push(OpKind::Copy, &src?, &dst?, OpControl::default(), SourceId(0))?;
            builder.build()
        };
        let Ok(program) = part() else { continue };
        let program = program.unroll(&Interrupt::default()).unwrap();
        let parts = program.operations().iter().map(|it| it.src.units(16384).start as i64 - 4096);
        assert_eq!(Vec::from_iter(parts), values, "seed {seed}");
        accepted += 1;
    }
    assert!(accepted > 2000, "{accepted}");
}
