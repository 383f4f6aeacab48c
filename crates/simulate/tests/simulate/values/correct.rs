//! Correct Plans pass, and give the arrays that a caller expects.

use std::collections::HashSet;

use hcclang_ir::{
    Block, CallSizes, Collective, CollectiveKind as Kind, Counts, DataType, Interrupt, Operator,
    Origin, Piece, Side, Target,
};
use hcclang_simulate::{Inputs, run_values};

use super::{bytes, cases, seeded, sum, try_run};
use crate::plans::{collective, empty, fold, mesh, new_slot, piece, push, ring, star, tree, user};

#[test]
fn every_collective_type_and_operator() {
    let mut collectives = vec![Collective::send_recv(3, vec![(0, 1), (0, 2), (2, 2)]).unwrap()];
    for &kind in Kind::ALL {
        for (ranks, in_place) in [(1, false), (1, true), (3, false), (3, true)] {
            collectives.extend(Collective::new(kind, ranks, ranks / 2, in_place));
        }
    }
    for plan in collectives.into_iter().map(mesh) {
        for ((dtype, op), count) in cases().flat_map(|case| [0, 1, 13].map(|count| (case, count))) {
            let values = seeded(&plan, count, dtype, op);
            assert_eq!(values.fault, None, "{} of {count} {dtype}, {op}", plan.collective);
            for (side, arrays) in [(Side::Input, &values.inputs), (Side::Output, &values.outputs)] {
                for (rank, array) in (0..).zip(arrays) {
                    let elements = u64::from(plan.collective.blocks(rank, side)) * count;
                    assert_eq!(array.len(), elements as usize * dtype.bytes());
                }
            }
        }
    }
}

#[test]
fn rings() {
    for plan in [ring(2, false), ring(5, true), ring(8, false)] {
        for ((dtype, op), count) in
            cases().flat_map(|case| [0, 1, 3, 101].map(|count| (case, count)))
        {
            assert_eq!(seeded(&plan, count, dtype, op).fault, None, "{count} {dtype}, {op}");
        }
    }
    for (dtype, op) in cases() {
        assert_eq!(seeded(&ring(2, true), 40_009, dtype, op).fault, None, "{dtype}, {op}");
    }
}

#[test]
fn small_scratch_or_transfers_force_rounds() {
    let scratch = Target { scratch_bytes: Some(256), ..Target::AICPU };
    let transfers = Target { transfer_bytes: Some(256), ..Target::AICPU };
    for (target, (dtype, op)) in
        [scratch, transfers].into_iter().flat_map(|t| cases().map(move |case| (t, case)))
    {
        let mut plan = ring(3, true);
        let whole = seeded(&plan, 2003, dtype, op);
        plan.target = target;
        let values = seeded(&plan, 2003, dtype, op);
        assert_eq!((&values.fault, whole.rounds), (&None, 1));
        assert_eq!(values.rounds, (2003 * dtype.bytes() as u64).div_ceil(3 * 256));
        assert_eq!(values.outputs, whole.outputs);
    }
}

#[test]
fn seeded_reductions_are_exact_in_any_order_among_thousands() {
    let mut rng = fastrand::Rng::with_seed(1);
    for ranks in [14, 15, 126, 256, 257, 4099] {
        let plans = [star(ranks), tree(ranks, &mut rng)];
        for (dtype, op) in cases() {
            for plan in &plans {
                assert_eq!(seeded(plan, 23, dtype, op).fault, None, "{ranks} ranks, {dtype}, {op}");
            }
        }
    }
}

#[test]
fn own_collectives_whose_reductions_share_blocks() {
    // A prefix reduction that takes a different block from each rank, and leaves one output block
    // unspecified.
    let ranks = 300;
    let prefix = |last| Vec::from_iter((0..=last).map(|rank| Block { rank, index: rank % 2 }));
    let outputs = Vec::from_iter((0..ranks).map(|rank| match rank % 37 {
        3 => vec![prefix(rank), Vec::new(), vec![Block { rank: 0, index: 1 }]],
        _ => Vec::new(),
    }));
    let plan =
        mesh(Collective::custom("scan".to_owned(), vec![2; ranks as usize], outputs).unwrap());
    for (dtype, op) in cases() {
        assert_eq!(seeded(&plan, 31, dtype, op).fault, None, "{dtype}, {op}");
    }
}

#[test]
fn a_seed_fixes_the_inputs_and_copies_use_the_whole_range() {
    let plan = mesh(collective(Kind::Broadcast, 1, false));
    let inputs = |dtype, seed| {
        try_run(&plan, 20_000, dtype, Operator::Sum, Inputs::Seeded(seed)).unwrap().inputs.remove(0)
    };
    for dtype in DataType::REDUCIBLE {
        let input = inputs(dtype, 1);
        assert!(input == inputs(dtype, 1) && input != inputs(dtype, 2));
        for byte in 0..dtype.bytes() {
            let seen = HashSet::<_>::from_iter(input.iter().skip(byte).step_by(dtype.bytes()));
            assert!(seen.len() >= 248, "byte {byte} of {dtype} takes {} values", seen.len());
        }
    }
}

fn varied(lengths: &[u64], input: &[&[u64]], output: &[&[u64]]) -> CallSizes {
    let table =
        |rows: &[&[u64]]| (!rows.is_empty()).then(|| rows.iter().map(|row| row.to_vec()).collect());
    CallSizes {
        element_bytes: 4,
        lengths: lengths.to_vec(),
        input_displacements: table(input),
        output_displacements: table(output),
    }
}

#[test]
fn all_gather_v_leaves_zeros_in_gaps() {
    let call = varied(&[2, 0, 1], &[], &[&[0, 2, 2], &[3, 0, 1], &[1, 1, 4]]);
    for in_place in [false, true] {
        let values =
            sum(&mesh(collective(Kind::AllGatherV, 3, in_place)), &call, &[&[1, 2], &[], &[3]]);
        assert_eq!(values.fault, None);
        assert_eq!(values.outputs, bytes(&[&[1, 2, 3], &[0, 3, 0, 1, 2], &[0, 1, 2, 0, 3]]));
    }
}

#[test]
fn reduce_scatter_v_skips_gaps() {
    let call = varied(&[1, 2], &[&[3, 0], &[1, 2]], &[]);
    let inputs: &[&[i32]] = &[&[1, 2, -1, 3], &[-1, 10, 20, 30]];
    for in_place in [false, true] {
        let values = sum(&mesh(collective(Kind::ReduceScatterV, 2, in_place)), &call, inputs);
        assert_eq!(values.fault, None);
        assert_eq!((values.inputs, values.outputs), (bytes(inputs), bytes(&[&[13], &[21, 32]])));
    }
}

#[test]
fn all2all_v_may_send_an_element_twice() {
    let call = varied(&[1, 2, 0, 1], &[&[1, 0], &[0, 1]], &[&[1, 0], &[2, 0]]);
    let values = sum(&mesh(collective(Kind::All2AllV, 2, false)), &call, &[&[1, 2], &[-1, 3]]);
    assert_eq!((values.fault, values.outputs), (None, bytes(&[&[0, 2], &[3, 0, 1, 2]])));
}

#[test]
fn varied_calls_in_rounds() {
    let mut rng = fastrand::Rng::with_seed(2);
    let kinds = [Kind::AllGatherV, Kind::ReduceScatterV, Kind::All2AllV];
    let collectives =
        kinds.into_iter().flat_map(|kind| [false, true].map(|p| Collective::new(kind, 4, 0, p)));
    for mut plan in collectives.flatten().map(mesh) {
        plan.target = Target { alignment: 16, scratch_bytes: Some(64), ..Target::GENERIC };
        for (dtype, op) in cases() {
            let mut lengths =
                Vec::from_iter((0..plan.collective.lengths()).map(|_| rng.u64(..3) * 47));
            lengths[1] = 97;
            let mut table = |side| {
                let row = |rank| {
                    let blocks = u64::from(plan.collective.blocks(rank, side));
                    let mut row = Vec::from_iter((0..blocks).map(|n| n * 110 + rng.u64(..10)));
                    rng.shuffle(&mut row);
                    row
                };
                (plan.collective.blocks(0, side) > 1).then(|| (0..4).map(row).collect())
            };
            let call = CallSizes {
                element_bytes: dtype.bytes() as u64,
                lengths,
                input_displacements: table(Side::Input),
                output_displacements: table(Side::Output),
            };
            let values =
                run_values(&plan, &call, dtype, op, Inputs::Seeded(3), &Interrupt::default())
                    .unwrap();
            assert_eq!(values.fault, None, "{}, {dtype}, {op}", plan.collective);
            assert!(values.rounds > 1);
        }
    }
}

#[test]
fn seeded_blocks_may_overlap() {
    let plan = mesh(collective(Kind::ReduceScatterV, 40, false));
    let mut rng = fastrand::Rng::with_seed(3);
    let table = Vec::from_iter((0..40).map(|_| Vec::from_iter((0..40).map(|_| rng.u64(..50)))));
    let call = CallSizes {
        input_displacements: Some(table),
        ..CallSizes::uniform(&plan.collective, 200, 2)
    };
    let (inputs, interrupt) = (Inputs::Seeded(0), Interrupt::default());
    let values = run_values(&plan, &call, DataType::Fp16, Operator::Prod, inputs, &interrupt);
    assert_eq!(values.unwrap().fault, None);
}

#[test]
fn the_destination_may_be_any_source_of_a_fold() {
    for position in 0..3 {
        let mut plan = empty(collective(Kind::Reduce, 3, true), 1);
        let mut sources = [1, 0, 2].map(|rank| user(&plan, rank, Side::Input, 0));
        let dst = sources[0];
        sources.swap(0, position);
        push(&mut plan, 1, 0, [fold(piece(0, 1), dst, &sources)]);
        for (dtype, op) in cases() {
            assert_eq!(seeded(&plan, 4099, dtype, op).fault, None, "{dtype}, {op}");
        }
    }
}

#[test]
fn a_piece_may_cover_several_blocks() {
    let mut plan = empty(Collective::send_recv(2, vec![(0, 1); 3]).unwrap(), 11);
    let slot = new_slot(&mut plan, 1, 3, 7);
    for (from, to) in [(0, 4), (4, 11)] {
        let piece = Piece { blocks: 3, ..piece(from, to) };
        let (src, dst) = (user(&plan, 0, Side::Input, from), user(&plan, 1, Side::Output, from));
        push(&mut plan, 1, 0, [fold(piece, slot, &[src]), fold(piece, dst, &[slot])]);
    }
    for count in [0, 1, 5, 11, 97] {
        let values = seeded(&plan, count, DataType::Int16, Operator::Sum);
        assert_eq!((values.fault, &values.outputs[1]), (None, &values.inputs[0]));
    }
}

#[test]
fn flat_plans_move_data_anywhere() {
    // Two blocks of two chunks pass through the wrong place, across the edge of a block.
    let mut plan = empty(Collective::send_recv(2, vec![(0, 1); 2]).unwrap(), 2);
    (plan.counts, plan.origin) = (Counts::Multiples, Origin::Imported);
    let [input, output] = [(0, Side::Input), (1, Side::Output)]
        .map(|(rank, side)| [0, 1, 2, 3].map(|at| user(&plan, rank, side, at)));
    let detour =
        [fold(piece(0, 1), output[3], &[input[0]]), fold(piece(0, 1), output[0], &[output[3]])];
    push(&mut plan, 1, 0, detour.into_iter().chain([fold(piece(0, 3), output[1], &[input[1]])]));
    for count in [0, 2, 26] {
        let values = seeded(&plan, count, DataType::Fp64, Operator::Sum);
        assert_eq!((values.fault, &values.outputs[1]), (None, &values.inputs[0]));
    }
    plan.counts = Counts::Exactly { count: 1, element_bytes: 2, layout: None };
    assert_eq!(seeded(&plan, 1, DataType::Fp16, Operator::Sum).fault, None);
}
