//! The rule that turns fractions into bytes.

use std::ops::Range;

use fastrand::Rng;
use hcclang_ir::{
    Action, Binding, BufferId, BufferShape, CallSizes, Collective, CollectiveKind as Kind, Counts,
    Origin, Piece, Place, Plan, RankPlan, Side, Slot, SlotKind, Step, Target, Transfer,
    fraction_start,
};

const AWKWARD_BYTES: u64 = (400 << 20) + 4;

/// Each rank copies every input block, cut at `edges`, to a slot that is as wide as the widest piece.
fn staging(kind: Kind, ranks: u32, edges: &[u64], target: Target) -> Plan {
    let collective = Collective::new(kind, ranks, 0, false).unwrap();
    let grain = edges[edges.len() - 1];
    let width = edges.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap();
    let part = |rank| {
        let mut queue = Vec::new();
        for block in 0..collective.blocks(rank, Side::Input) {
            for pair in edges.windows(2) {
                let length = collective.length_of(rank, Side::Input, block);
                let src =
                    Place { rank, buffer: BufferId::INPUT, at: u64::from(block) * grain + pair[0] };
                let transfer = Transfer {
                    piece: Piece { length, from: pair[0], to: pair[1], blocks: 1 },
                    dst: Place { rank, buffer: BufferId::slot(0), at: 0 },
                    sources: [src][..].into(),
                    layer: None,
                    done: None,
                    atomic: false,
                };
                queue.push(Step { action: Action::Transfer(Box::new(transfer)), source: None });
            }
        }
        let slot = Slot { kind: SlotKind::Scratch, shape: BufferShape { blocks: 1, width } };
        RankPlan { slots: vec![slot], queues: vec![queue] }
    };
    let ranks = (0..ranks).map(part).collect();
    Plan {
        name: "test".to_owned(),
        collective,
        target,
        origin: Origin::Compiled,
        counts: Counts::Any,
        grain,
        ranks,
    }
}

fn random_edges(rng: &mut Rng) -> Vec<u64> {
    let (most, mut edges) = ([2, 12, 1 << 40][rng.usize(..3)], vec![0]);
    for _ in 0..rng.usize(1..6) {
        edges.push(edges[edges.len() - 1] + rng.u64(1..most));
    }
    edges
}

fn size(range: &Range<u64>) -> u64 {
    range.end - range.start
}

/// Checks the rule on a staging Plan, and returns the number of rounds.
fn check(plan: &Plan, call: &CallSizes) -> usize {
    let (binding, target) = (Binding::new(plan, call).unwrap(), plan.target);
    let alignment = target.alignment.max(call.element_bytes);
    let ranks = 0..plan.collective.ranks();
    let blocks =
        |rank| (0..plan.collective.blocks(rank, Side::Input)).map(move |index| (rank, index));
    let blocks = Vec::from_iter(ranks.clone().flat_map(blocks));
    let block = |(rank, index)| binding.block(rank, Side::Input, index);
    let mut reached = Vec::from_iter(blocks.iter().map(|&at| block(at).start));
    for round in binding.rounds() {
        for (rank, transfer) in plan.transfers() {
            let [dst, src] = [transfer.dst, transfer.sources[0]]
                .map(|place| round.range(transfer.piece, place, 0));
            let at = (rank, (transfer.sources[0].at / plan.grain) as u32);
            let reached = &mut reached[blocks.binary_search(&at).unwrap()];
            assert_eq!(src.start, *reached, "pieces and rounds tile a block");
            *reached = src.end;
            assert!(src.is_empty() || (src.start - block(at).start).is_multiple_of(alignment));
            assert_eq!(size(&dst), size(&src));
            assert!(
                dst.end <= binding.buffer_bytes(rank, transfer.dst.buffer),
                "a slot holds its tenant"
            );
            assert!(size(&src) <= target.transfer_bytes.unwrap_or(u64::MAX));
        }
    }
    for (&at, reached) in blocks.iter().zip(reached) {
        let length = call.lengths[plan.collective.length_of(at.0, Side::Input, at.1) as usize];
        assert_eq!((reached, size(&block(at))), (block(at).end, length * call.element_bytes));
    }
    assert!(
        ranks
            .into_iter()
            .all(|rank| binding.scratch_bytes(rank) <= target.scratch_bytes.unwrap_or(u64::MAX))
    );
    binding.rounds().count()
}

#[test]
fn a_fraction_starts_at_the_next_aligned_element() {
    for (grain, elements, alignment) in
        (0..12 * 40 * 9).map(|n| (n % 12 + 1, n / 12 % 40, n / 480 + 1))
    {
        for units in 0..=grain {
            let aligned =
                (0..).map(|n| n * alignment).find(|start| start * grain >= units * elements);
            assert_eq!(
                fraction_start(units, grain, elements, alignment),
                aligned.unwrap().min(elements)
            );
        }
    }
    assert_eq!(fraction_start((1 << 48) - 1, 1 << 48, 1 << 48, 1), (1 << 48) - 1);
}

#[test]
fn random_calls_keep_the_rule() {
    let mut in_rounds = 0;
    for seed in 0..1500 {
        let mut rng = Rng::with_seed(seed);
        let (element_bytes, alignment) = (1 << rng.u32(..4), 1 << rng.u32(..8));
        let most = [3, 1000, AWKWARD_BYTES][rng.usize(..3)];
        let mut limit = || rng.bool().then(|| 128 + rng.u64(most / 8..most));
        let target = Target {
            alignment,
            scratch_bytes: limit(),
            transfer_bytes: limit(),
            ..Target::GENERIC
        };
        let kind = [Kind::AllReduce, Kind::ReduceScatter, Kind::ReduceScatterV, Kind::All2AllV]
            [rng.usize(..4)];
        let plan = staging(kind, rng.u32(1..4), &random_edges(&mut rng), target);
        let mut call = CallSizes::uniform(&plan.collective, 0, element_bytes);
        call.lengths.fill_with(|| rng.u64(..=most));
        in_rounds += u32::from(check(&plan, &call) > 1);
    }
    assert!(in_rounds > 200, "only {in_rounds} calls took several rounds");
}

#[test]
fn awkward_counts_take_the_fewest_rounds() {
    let rounds = |edges: &[u64], target, bytes: u64| {
        let plan = staging(Kind::AllReduce, 2, edges, target);
        check(&plan, &CallSizes::uniform(&plan.collective, bytes / 4, 4))
    };
    let by_scratch = Target { transfer_bytes: None, ..Target::AICPU };
    let sizes = [0, 4, 256 << 20, (256 << 20) + 4, 400 << 20, AWKWARD_BYTES, 2 * AWKWARD_BYTES];
    assert_eq!(sizes.map(|bytes| rounds(&[0, 1], by_scratch, bytes)), [1, 1, 1, 1, 1, 2, 3]);
    assert_eq!(sizes.map(|bytes| rounds(&[0, 1], Target::AICPU, bytes)), [1, 1, 1, 2, 2, 2, 4]);
    assert_eq!(sizes.map(|bytes| rounds(&[0, 4, 11], Target::AICPU, bytes)), [1, 1, 1, 1, 1, 1, 2]);
    assert_eq!(sizes.map(|bytes| rounds(&[0, 4, 11], Target::GENERIC, bytes)), [1; 7]);
}

#[test]
fn parts_of_a_tenant_tile_it_in_every_block_of_a_slot() {
    for seed in 0..500 {
        let mut rng = Rng::with_seed(seed);
        let target =
            Target { alignment: 1 << rng.u32(..6), scratch_bytes: Some(200), ..Target::GENERIC };
        let (from, to) = (rng.u64(1..9), rng.u64(10..23));
        let mut plan = staging(Kind::AllReduce, 1, &[0, from, to, 23], target);
        let shape = &mut plan.ranks[0].slots[0].shape;
        shape.blocks = 3;
        let call = CallSizes::uniform(&plan.collective, rng.u64(..500), 2);
        let binding = Binding::new(&plan, &call).unwrap();
        let stride = binding.scratch_bytes(0) / 3;
        for (round, nth) in binding.rounds().flat_map(|round| [0, 1, 2].map(|nth| (round, nth))) {
            let range = |start, end| {
                let place = Place { rank: 0, buffer: BufferId::slot(0), at: start - from };
                round.range(Piece { length: 0, from: start, to: end, blocks: 3 }, place, nth)
            };
            let cut = rng.u64(from + 1..to);
            let (whole, left, right) = (range(from, to), range(from, cut), range(cut, to));
            assert_eq!([left.start, left.end, right.end], [whole.start, right.start, whole.end]);
            assert!(
                whole.start == u64::from(nth) * stride && size(&whole) <= stride,
                "seed {seed}"
            );
        }
    }
}

#[test]
fn flat_plans_have_equal_units() {
    let mut plan = staging(Kind::ReduceScatter, 2, &[0, 1, 4], Target::GENERIC);
    for (counts, count) in
        [(Counts::Multiples, 12), (Counts::Exactly { count: 1, element_bytes: 4, layout: None }, 1)]
    {
        plan.counts = counts;
        let call = CallSizes::uniform(&plan.collective, count, 4);
        let binding = Binding::new(&plan, &call).unwrap();
        let piece = Piece { length: 0, from: 0, to: 3, blocks: 1 };
        let place = Place { rank: 1, buffer: BufferId::INPUT, at: 2 };
        let ranges = Vec::from_iter(binding.rounds().map(|round| round.range(piece, place, 0)));
        assert_eq!((ranges.len(), &ranges[0]), (1, &(2 * count..5 * count)));
        assert_eq!(binding.scratch_bytes(1), 3 * count);
    }
}

#[test]
fn displacements_place_blocks() {
    let mut plan = staging(Kind::ReduceScatterV, 2, &[0, 1], Target::GENERIC);
    let call = CallSizes {
        lengths: vec![2, 3],
        input_displacements: Some(vec![vec![7, 1], vec![0, 5]]),
        ..CallSizes::uniform(&plan.collective, 0, 4)
    };
    assert_eq!(check(&plan, &call), 1);
    plan.collective = Collective::new(Kind::ReduceScatterV, 2, 0, true).unwrap();
    let binding = Binding::new(&plan, &call).unwrap();
    assert_eq!([0, 1].map(|rank| binding.block(rank, Side::Output, 0)), [28..36, 20..32]);
    let bytes = [BufferId::INPUT, BufferId::OUTPUT].map(|buffer| binding.buffer_bytes(0, buffer));
    assert_eq!(bytes, [36, 0]);
}

#[test]
fn calls_that_are_not_served() {
    let refused = |plan: &Plan, call: CallSizes, message: &str| {
        let error = Binding::new(plan, &call).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    };
    let mut plan = staging(Kind::AllGatherV, 2, &[0, 1, 4], Target::GENERIC);
    let call = CallSizes::uniform(&plan.collective, 6, 4);
    let displaced = |table| CallSizes { output_displacements: Some(table), ..call.clone() };
    refused(&plan, CallSizes { lengths: vec![6], ..call.clone() }, "takes 2 counts, not 1");
    refused(&plan, CallSizes { lengths: vec![6, u64::MAX], ..call.clone() }, "too many");
    refused(&plan, CallSizes { element_bytes: 0, ..call.clone() }, "at least one byte");
    refused(&plan, displaced(vec![vec![0, u64::MAX]; 2]), "too many");
    refused(&plan, displaced(vec![vec![0, 6]]), "must be 2 rows");
    refused(
        &plan,
        displaced(vec![vec![0, 6], vec![5, 0]]),
        "blocks 1 and 0 of rank 1's output overlap",
    );

    plan.target = Target { scratch_bytes: Some(16), ..Target::AICPU };
    refused(&plan, call.clone(), "cannot run it in smaller rounds");
    plan.counts = Counts::Multiples;
    refused(&plan, call.clone(), "use 8 instead of 6");
    refused(
        &plan,
        CallSizes { lengths: vec![4, 8], ..call.clone() },
        "packed blocks of one length",
    );
    refused(
        &plan,
        CallSizes { lengths: vec![8, 8], ..call.clone() },
        "cannot run it in smaller rounds",
    );
    plan.counts = Counts::Exactly { count: 6, element_bytes: 2, layout: None };
    refused(&plan, call.clone(), "only count 6, with elements of 2 bytes");

    let plan = staging(Kind::AllGather, 2, &[0, 1], Target::GENERIC);
    refused(
        &plan,
        CallSizes { lengths: vec![6], ..displaced(vec![vec![0, 6]; 2]) },
        "takes no displacements",
    );
}
