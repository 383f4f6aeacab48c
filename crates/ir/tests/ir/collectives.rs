//! The built-in collectives against their definitions.

use hcclang_ir::{Block, BufferId, Collective, CollectiveKind as Kind, Side, limits};

type Rows = Vec<Vec<u64>>;

fn built_ins() -> impl Iterator<Item = Collective> {
    let kinds = Kind::ALL.iter().filter(|kind| !matches!(kind, Kind::SendRecv | Kind::Custom));
    let shapes = (1..6).flat_map(|ranks| {
        (0..ranks).flat_map(move |root| [(ranks, root, false), (ranks, root, true)])
    });
    let all = kinds.flat_map(move |&kind| shapes.clone().map(move |shape| (kind, shape)));
    all.filter(|&(kind, (.., in_place))| !(kind == Kind::All2AllV && in_place)).map(
        |(kind, (ranks, root, in_place))| Collective::new(kind, ranks, root, in_place).unwrap(),
    )
}

/// A bit of its own for each input block, so that a sum tells its terms.
fn bit(rank: u32, index: u32) -> u64 {
    1 << (8 * rank + index)
}

/// Inputs and outputs as MPI defines them, with one element to a block.
fn definition(kind: Kind, ranks: u32, root: u32) -> (Rows, Rows) {
    let rows = |row: &dyn Fn(u32) -> Vec<u64>| Vec::from_iter((0..ranks).map(row));
    let at_root = |row: Vec<u64>| rows(&|rank| if rank == root { row.clone() } else { Vec::new() });
    let one = rows(&|rank| vec![bit(rank, 0)]);
    let many = rows(&|rank| (0..ranks).map(|index| bit(rank, index)).collect());
    let column = |index: u32| Vec::from_iter(many.iter().map(|row| row[index as usize]));
    let (total, roots) = (one.concat().iter().sum(), &many[root as usize]);
    match kind {
        Kind::AllReduce => (one, rows(&|_| vec![total])),
        Kind::Reduce => (one, at_root(vec![total])),
        Kind::AllGather | Kind::AllGatherV => (one.clone(), rows(&|_| one.concat())),
        Kind::Gather => (one.clone(), at_root(one.concat())),
        Kind::ReduceScatter | Kind::ReduceScatterV => {
            (many.clone(), rows(&|rank| vec![column(rank).iter().sum()]))
        }
        Kind::All2All | Kind::All2AllV => (many.clone(), rows(&column)),
        Kind::Scatter => (at_root(roots.clone()), rows(&|rank| vec![roots[rank as usize]])),
        Kind::Broadcast => (at_root(vec![roots[0]]), rows(&|_| vec![roots[0]])),
        Kind::SendRecv | Kind::Custom => unreachable!(),
    }
}

/// The same, as the collective tells it.
fn evaluate(collective: &Collective) -> (Rows, Rows) {
    let rows = |side, value: &dyn Fn(u32, u32) -> u64| {
        let row =
            |rank| (0..collective.blocks(rank, side)).map(|index| value(rank, index)).collect();
        (0..collective.ranks()).map(row).collect()
    };
    let output = |rank, index| {
        let contributions = collective.contributions(rank, index);
        assert!(contributions.iter().is_sorted());
        let length = collective.length_of(rank, Side::Output, index);
        assert!(length < collective.lengths());
        assert!(contributions.iter().all(|from| collective.length_of(
            from.rank,
            Side::Input,
            from.index
        ) == length));
        contributions.iter().map(|from| bit(from.rank, from.index)).sum()
    };
    (rows(Side::Input, &bit), rows(Side::Output, &output))
}

#[test]
fn outputs_combine_the_right_blocks() {
    for collective in built_ins() {
        let expected =
            definition(collective.kind(), collective.ranks(), collective.root().unwrap_or(0));
        assert_eq!(evaluate(&collective), expected, "{collective}");
    }
}

#[test]
fn in_place_aliases_as_nccl_does() {
    let (input, output) = ((BufferId::INPUT, 0), (BufferId::OUTPUT, 0));
    for collective in built_ins().filter(|collective| collective.ranks() > 1) {
        for rank in 0..collective.ranks() {
            let takes_both = collective.root().is_none_or(|root| root == rank);
            let homes = match collective.kind() {
                _ if !collective.in_place() || !takes_both => [input, output],
                Kind::AllGather | Kind::AllGatherV | Kind::Gather => {
                    [(BufferId::OUTPUT, rank), output]
                }
                Kind::ReduceScatter | Kind::ReduceScatterV | Kind::Scatter => {
                    [input, (BufferId::INPUT, rank)]
                }
                _ => [input, input],
            };
            for (side, home) in [Side::Input, Side::Output].into_iter().zip(homes) {
                assert_eq!(collective.home(rank, side), home, "{collective}, rank {rank}'s {side}");
                let own = if home.0 == side.into() { collective.blocks(rank, side) } else { 0 };
                assert_eq!(collective.buffer_blocks(rank, side), own);
            }
        }
    }
}

#[test]
fn lengths_are_numbered_by_rank_or_by_pair() {
    let of = |kind| Collective::new(kind, 3, 0, false).unwrap();
    assert_eq!(
        [Kind::All2All, Kind::AllGatherV, Kind::All2AllV].map(|kind| of(kind).lengths()),
        [1, 3, 9]
    );
    assert_eq!(of(Kind::AllGatherV).length_of(2, Side::Input, 0), 2);
    assert_eq!(of(Kind::ReduceScatterV).length_of(1, Side::Output, 0), 1);
    assert_eq!(of(Kind::All2AllV).length_of(2, Side::Input, 1), 7);
}

#[test]
fn send_recv_keeps_the_order_of_its_pairs() {
    let collective = Collective::send_recv(3, vec![(2, 0), (0, 1), (0, 0), (2, 0)]).unwrap();
    let inputs = vec![vec![bit(0, 0), bit(0, 1)], vec![], vec![bit(2, 0), bit(2, 1)]];
    let outputs = vec![vec![bit(2, 0), bit(0, 1), bit(2, 1)], vec![bit(0, 0)], vec![]];
    assert_eq!(evaluate(&collective), (inputs, outputs));
}

#[test]
fn impossible_collectives() {
    let custom = |inputs: &[u32], combined: &[(u32, u32)]| {
        let combined = combined.iter().map(|&(rank, index)| Block { rank, index }).collect();
        Collective::custom("own".to_owned(), inputs.to_vec(), vec![vec![], vec![combined]])
    };
    assert_eq!(
        evaluate(&custom(&[2, 1], &[(1, 0), (0, 1)]).unwrap()).1[1],
        [bit(0, 1) + bit(1, 0)]
    );
    for (result, message) in [
        (Collective::new(Kind::AllReduce, 0, 0, false), "ranks, not 0"),
        (Collective::new(Kind::AllReduce, limits::RANKS + 1, 0, false), "ranks, not 16385"),
        (Collective::new(Kind::Gather, 4, 4, false), "root 4 is out of range"),
        (Collective::new(Kind::All2AllV, 4, 0, true), "cannot be in place"),
        (Collective::new(Kind::SendRecv, 4, 0, false), "needs its pairs"),
        (Collective::new(Kind::Custom, 4, 0, false), "needs its inputs and outputs"),
        (Collective::send_recv(2, vec![(0, 2)]), "pair (0, 2) is out of range"),
        (custom(&[1], &[]), "one entry for each rank"),
        (custom(&[1, limits::BLOCKS + 1], &[]), "rank 1 has a buffer of 16385 blocks"),
        (custom(&[1, 1], &[(2, 0)]), "outputs[1][0] names block 0 of rank 2"),
        (custom(&[1, 1], &[(0, 1)]), "outputs[1][0] names block 1 of rank 0"),
        (custom(&[1, 1], &[(0, 0), (1, 0), (0, 0)]), "names a block twice"),
    ] {
        let error = result.unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
}
