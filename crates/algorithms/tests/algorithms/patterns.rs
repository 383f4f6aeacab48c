//! The in-place patterns, inside Programs that the tests write.

use hcclang_algorithms::{
    AlgorithmError, PatternOptions, all_gather, all_reduce, all_to_all, broadcast, catalog, gather,
    reduce, reduce_scatter, scatter,
};
use hcclang_ir::{
    Block, Chunk, Collective, CollectiveKind as Kind, OpControl, OpKind, Program, Rank, Side,
    Source, SourceId, Target,
};
use hcclang_topology::{AlgorithmType, MatcherEngine};

use crate::{preset, prove};

fn program(collective: Collective) -> (Program, SourceId) {
    let mut program = Program::new("test", collective);
    let source = program.add_source(Source { file: "test.py".to_owned(), line: 1, step: None });
    (program, source)
}

fn all_reduce_program(ranks: u32) -> (Program, SourceId, Vec<Chunk>) {
    let (program, source) = program(Collective::new(Kind::AllReduce, ranks, 0, true).unwrap());
    let data = (0..ranks).map(|rank| program.buffer(rank, Side::Input).unwrap()).collect();
    (program, source, data)
}

#[test]
fn patterns_compose_into_a_two_level_all_reduce() {
    let cluster = preset("950:8+4");
    let levels = cluster
        .groups(&[AlgorithmType::Mesh, AlgorithmType::Nhr], MatcherEngine::default())
        .unwrap();
    let (mut program, source, data) = all_reduce_program(12);
    let of = |chunks: &[Chunk], ranks: &[Rank]| {
        Vec::from_iter(ranks.iter().map(|&rank| chunks[rank as usize]))
    };
    let (options, mut owned) = (PatternOptions::default(), data.clone());
    for ranks in &levels[0] {
        for part in
            reduce_scatter(&mut program, &of(&data, ranks), "mesh", options, source).unwrap()
        {
            owned[part.rank() as usize] = part;
        }
    }
    let before = program.operations().len();
    for ranks in &levels[1] {
        all_reduce(
            &mut program,
            &of(&owned, ranks),
            "nhr",
            PatternOptions { layer: Some(1), ..options },
            source,
        )
        .unwrap();
    }
    assert!(program.operations().iter().skip(before).all(|op| op.control.layer == Some(1)));
    for ranks in &levels[0] {
        all_gather(&mut program, &of(&data, ranks), "mesh", options, source).unwrap();
    }
    assert!(program.operations().iter().all(|op| op.source == source));
    prove(&program, Target::GENERIC);
    prove(&program, Target::AICPU);
}

/// The slices of member `i` that are results, each with the members and slices that it combines.
fn results(kind: Kind, size: usize, root: usize, i: usize) -> Vec<(usize, Vec<(usize, usize)>)> {
    let sum = |j| (0..size).map(|member| (member, j)).collect();
    let result = |j| match kind {
        Kind::AllReduce => Some(sum(j)),
        Kind::ReduceScatter => (i == j).then(|| sum(j)),
        Kind::Reduce => (i == root).then(|| sum(j)),
        Kind::AllGather => Some(vec![(j, j)]),
        Kind::Gather => (i == root).then(|| vec![(j, j)]),
        Kind::Broadcast => Some(vec![(root, j)]),
        Kind::Scatter => (i == j).then(|| vec![(root, j)]),
        _ => Some(vec![(j, i)]),
    };
    (0..size).filter_map(|j| Some((j, result(j)?))).collect()
}

#[test]
fn every_family_works_on_shuffled_members_of_a_larger_cluster() {
    let cluster = preset("950:4+2+4");
    let mut rng = fastrand::Rng::with_seed(3);
    let entries = catalog().into_iter().filter(|entry| !entry.kind.is_varied());
    for entry in entries.flat_map(|entry| vec![entry; 3]) {
        let mut ranks = Vec::from_iter(0..cluster.ranks());
        rng.shuffle(&mut ranks);
        ranks.truncate(rng.usize(1..=ranks.len()));
        let (size, root) = (ranks.len(), rng.usize(..ranks.len()));

        let mut outputs = vec![Vec::new(); cluster.ranks() as usize];
        for (i, &rank) in ranks.iter().enumerate() {
            let block =
                |&(member, j): &(usize, usize)| Block { rank: ranks[member], index: j as u32 };
            let combined = results(entry.kind, size, root, i).into_iter();
            outputs[rank as usize] =
                combined.map(|(_, parts)| parts.iter().map(block).collect()).collect();
        }
        let inputs = vec![size as u32; outputs.len()];
        let (mut program, source) =
            program(Collective::custom(entry.name, inputs, outputs).unwrap());
        let copy = |program: &mut Program, src, dst| {
            program.push(OpKind::Copy, src, dst, OpControl::default(), source).unwrap();
        };
        let chunks = Vec::from_iter(ranks.iter().map(|&rank| {
            let input = program.buffer(rank, Side::Input).unwrap();
            let chunk = program.scratch(rank, input).unwrap();
            copy(&mut program, input, chunk);
            chunk
        }));

        let options = PatternOptions { root, layer: None, topology: Some(&cluster) };
        let pattern = match entry.kind {
            Kind::AllReduce => all_reduce,
            Kind::AllGather => all_gather,
            Kind::Broadcast => broadcast,
            Kind::Reduce => reduce,
            Kind::Gather => gather,
            Kind::All2All => all_to_all,
            Kind::Scatter => {
                |p: &mut _, c: &_, f: &_, o: PatternOptions, s| scatter(p, c, f, o, s).map(drop)
            }
            _ => |p: &mut _, c: &_, f: &_, o: PatternOptions, s| {
                reduce_scatter(p, c, f, o, s).map(drop)
            },
        };
        pattern(&mut program, &chunks, entry.family, options, source).unwrap();

        for (i, chunk) in chunks.iter().enumerate() {
            let Ok(output) = program.buffer(chunk.rank(), Side::Output) else { continue };
            let (slices, kept) =
                (chunk.split(size as u64).unwrap(), results(entry.kind, size, root, i));
            for (block, &(j, _)) in output.split(kept.len() as u64).unwrap().iter().zip(&kept) {
                copy(&mut program, slices.iter().nth(j).unwrap(), block);
            }
        }
        prove(&program, if rng.bool() { Target::GENERIC } else { Target::AICPU });
    }
}

#[test]
fn equal_sizes_at_different_offsets_are_equal() {
    let (mut program, source, data) = all_reduce_program(2);
    let chunks = [data[0].split(2).unwrap().join(0..1), data[1].split(12).unwrap().join(1..7)];
    broadcast(&mut program, &chunks.map(Option::unwrap), "star", PatternOptions::default(), source)
        .unwrap();
    assert_eq!(program.operations().len(), 1);
}

#[test]
fn misuse_says_what_to_do_and_changes_nothing() {
    let (mut program, source, data) = all_reduce_program(4);
    let half = data[1].split(2).unwrap().join(0..1).unwrap();
    let (small, foreign) = (preset("950:2"), all_reduce_program(4).2[1]);
    let plain = PatternOptions::default();
    for (chunks, family, options, cause) in [
        (&[][..], "ring", plain, "no members; give one chunk for each rank"),
        (&[data[0], half], "ring", plain, "slice them to the same size"),
        (&[data[0], data[1], data[0]], "ring", plain, "rank 0 has two of the chunks"),
        (&[data[0], foreign], "ring", plain, "of another program"),
        (&data, "pairwise", plain, "reduce has no family \"pairwise\"; use one of hccl, mesh,"),
        (
            &data,
            "ring",
            PatternOptions { root: 4, ..plain },
            "the root is member 4, but there are 4",
        ),
        (&data, "ring", PatternOptions { topology: Some(&small), ..plain }, "rank 2 is not in"),
    ] {
        let message =
            reduce(&mut program, chunks, family, options, source).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    program.begin_group().unwrap();
    assert_eq!(
        reduce(&mut program, &data, "ring", plain, source),
        Err(AlgorithmError::InsideGroup)
    );
    assert!(program.begin_group().is_err(), "the caller's group is still open");
    assert!(program.operations().is_empty());
}
