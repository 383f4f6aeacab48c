//! Long runs of mixed calls, against the model.

use std::time::Duration;

use bytemuck::{cast_slice, cast_slice_mut};
use fastrand::Rng;
use hcclang_communicator::{
    Algorithm, BufferCounts, CallBuffers, CallCounts, CollectiveCall, Communicator,
};
use hcclang_ir::CollectiveKind::{self, *};
use hcclang_ir::DataType;

use crate::model::Case;
use crate::{cases, on_hosts, on_ranks, possible};

const KINDS: [CollectiveKind; 11] = [
    AllReduce,
    AllGather,
    ReduceScatter,
    All2All,
    Scatter,
    Gather,
    Broadcast,
    Reduce,
    AllGatherV,
    ReduceScatterV,
    All2AllV,
];
/// Fills what a call must not touch.
const GAP: i32 = 0x5a5a_5a5a;
const LARGE: usize = 300_007;

/// Where a buffer's blocks start, and its length. A V variant gets them backwards, with gaps.
fn spread(blocks: &[Vec<i32>], scattered: bool) -> (Vec<u64>, usize) {
    let (mut starts, mut end) = (vec![0; blocks.len()], 0);
    for nth in 0..blocks.len() {
        let (index, gap) = if scattered { (blocks.len() - 1 - nth, 3) } else { (nth, 0) };
        starts[index] = (end + gap) as u64;
        end += gap + blocks[index].len();
    }
    (starts, end)
}

fn lay(buffer: &mut [i32], blocks: &[Vec<i32>], starts: &[u64]) {
    for (block, &start) in blocks.iter().zip(starts) {
        buffer[start as usize..][..block.len()].copy_from_slice(block);
    }
}

/// Makes the call in `memory`, and checks all of it.
fn call(
    communicator: &mut Communicator,
    case: &Case,
    algorithm: Option<&Algorithm>,
    in_place: bool,
    memory: &mut [i32],
) {
    let (rank, kind) = (communicator.rank() as usize, case.kind);
    let (input, output) = (case.input(rank), case.output(rank));
    let [(in_starts, in_end), (out_starts, out_end)] =
        [&input, &output].map(|blocks| spread(blocks, kind.is_varied() && blocks.len() > 1));
    let [in_counts, out_counts] =
        [&input, &output].map(|blocks| Vec::from_iter(blocks.iter().map(|b| b.len() as u64)));
    let sizes = match kind.is_varied() {
        true => CallCounts::Varied {
            input: BufferCounts { counts: &in_counts, displacements: Some(&in_starts) },
            output: BufferCounts { counts: &out_counts, displacements: Some(&out_starts) },
        },
        false => CallCounts::Count(case.counts[0][0] as u64),
    };
    let operation = CollectiveCall {
        root: case.root as u32,
        op: case.op,
        sizes,
        algorithm,
        ..CollectiveCall::new(kind, DataType::Int32, 0)
    };
    let memory = &mut memory[..in_end + out_end + 1];
    memory.fill(GAP);
    let mut expected = memory.to_vec();
    if in_place && kind != All2AllV {
        let own = |blocks: &[Vec<i32>], starts: &[u64], larger: &[u64]| {
            if blocks.len() == 1 && larger.len() > 1 { vec![larger[rank]] } else { starts.to_vec() }
        };
        let (ins, outs) =
            (own(&input, &in_starts, &out_starts), own(&output, &out_starts, &in_starts));
        let end = in_end.max(out_end);
        lay(memory, &input, &ins);
        communicator
            .run(&operation, CallBuffers::InPlace(cast_slice_mut(&mut memory[..end])))
            .unwrap();
        // What is not output is unspecified.
        expected[..end].copy_from_slice(&memory[..end]);
        lay(&mut expected, &output, &outs);
    } else {
        lay(memory, &input, &in_starts);
        lay(&mut expected, &input, &in_starts);
        lay(&mut expected[in_end..], &output, &out_starts);
        let (input, output) = memory.split_at_mut(in_end);
        let (input, output) = (cast_slice(input), cast_slice_mut(&mut output[..out_end]));
        communicator.run(&operation, CallBuffers::OutOfPlace { input, output }).unwrap();
    }
    assert!(memory == expected, "rank {rank} of {}: {operation}, in place: {in_place}", case.ranks);
}

/// All ranks draw the same calls; each draws its own delays, and now and then its own kind of buffer.
fn mixed_calls(hosts: &[u32], calls: u64) {
    let (library, ranks) = (hcclang_algorithms::catalog(), hosts.len() as u32);
    on_hosts(hosts, |mut communicator| {
        let (mut all, mut own) =
            (Rng::with_seed(ranks.into()), Rng::with_seed(99 + u64::from(communicator.rank())));
        let named = KINDS.map(|kind| {
            let prefix = format!("{kind}/");
            let names = library.iter().filter(|entry| entry.name.starts_with(&prefix));
            Vec::from_iter(names.map(|entry| Algorithm::named(&entry.name)))
        });
        let elements = 2 * ranks as usize * (LARGE + 4);
        let (mut plain, mut window) =
            (vec![0; elements], communicator.window(4 * elements).unwrap());
        for _ in 0..calls {
            let nth = all.usize(..KINDS.len());
            let most = [2, 20, 300, 3000][all.usize(..4)];
            let count = if all.u32(..200) == 0 { LARGE } else { all.usize(..most) };
            let case = Case::new(&mut all, KINDS[nth], ranks as usize, count);
            let algorithm = all.choice(&named[nth]).filter(|_| all.bool());
            let (mut in_place, mut in_window) = (all.bool(), all.bool());
            if all.u32(..8) == 0 {
                (in_place, in_window) = (own.bool(), own.bool());
            }
            match own.u32(..1000) {
                0 => std::thread::sleep(Duration::from_millis(4)),
                1..50 => std::thread::sleep(Duration::from_micros(own.u64(..200))),
                50..200 => std::thread::yield_now(),
                _ => {}
            }
            let memory = if in_window { cast_slice_mut(&mut window[..]) } else { &mut plain[..] };
            call(&mut communicator, &case, algorithm, in_place, memory);
        }
    });
}

#[test]
fn ten_thousand_mixed_calls_are_exact() {
    mixed_calls(&[0; 2], cases(10_000));
    mixed_calls(&[0; 3], cases(10_000));
}

#[test]
fn mixed_calls_are_exact_on_any_number_of_ranks() {
    for ranks in [1, 4, 5, 8] {
        mixed_calls(&vec![0; ranks], cases(400));
    }
}

#[test]
#[ignore = "needs UCX"]
fn over_ucx_mixed_calls_are_exact_on_several_hosts() {
    for hosts in
        possible(&[&[0, 1], &[0, 0, 1, 1], &[0, 1, 0, 1, 1], &[0, 1, 2], &[0, 0, 1, 2, 2, 2]])
    {
        mixed_calls(hosts, cases(400));
    }
}

#[test]
fn calls_too_large_for_the_cache_are_exact() {
    const ELEMENTS: usize = 3_000_001;
    let ring = Algorithm::named("allreduce/ring");
    let calls = |mut communicator: Communicator| {
        let mut rng = Rng::with_seed(3);
        let (mut plain, mut window) =
            (vec![0; 2 * ELEMENTS + 99], communicator.window(8 * ELEMENTS + 396).unwrap());
        for (kind, algorithm) in [
            (AllReduce, None),
            (AllReduce, Some(&ring)),
            (AllGather, None),
            (All2All, None),
            (Reduce, None),
        ] {
            let case = Case::new(
                &mut rng,
                kind,
                3,
                if matches!(kind, AllReduce | Reduce) { ELEMENTS } else { ELEMENTS / 3 },
            );
            call(&mut communicator, &case, algorithm, false, &mut plain[1..]);
            call(&mut communicator, &case, algorithm, false, cast_slice_mut(&mut window[4..]));
            call(&mut communicator, &case, algorithm, true, cast_slice_mut(&mut window[..]));
        }
    };
    possible(&[&[0, 0, 0], &[0, 1, 1]]).into_iter().for_each(|hosts| drop(on_hosts(hosts, calls)));
}

#[test]
fn the_default_sums_by_host_in_rank_order_at_any_size_and_in_any_buffers() {
    let value = |rank: u32, n: usize| {
        Rng::with_seed(u64::from(rank) << 32 | n as u64).f32() * 10_f32.powi(rank as i32 % 3)
    };
    let calls = |mut communicator: Communicator| {
        let hosts = communicator.group().hosts().to_vec();
        let partial = |n, host| {
            (0..5)
                .filter(|&rank| hosts[rank as usize] == host)
                .map(|rank| value(rank, n))
                .reduce(|a, b| a + b)
        };
        let total = |n| (0..5).filter_map(|host| partial(n, host)).reduce(|a, b| a + b);
        let mut window = communicator.window(4 * 70_000).unwrap();
        for (count, in_window) in [(9, false), (70_000, false), (70_000, true)] {
            let mut plain = vec![0.0; count];
            let data = if in_window { cast_slice_mut(&mut window[..]) } else { &mut plain[..] };
            data.iter_mut().enumerate().for_each(|(n, x)| *x = value(communicator.rank(), n));
            let sum = CollectiveCall::new(AllReduce, DataType::Fp32, count as u64);
            communicator.run(&sum, CallBuffers::InPlace(cast_slice_mut(data))).unwrap();
            assert!((0..count).all(|n| Some(data[n]) == total(n)));
        }
    };
    for hosts in possible(&[&[0; 5], &[0, 1, 0, 1, 0], &[0, 0, 1, 2, 2]]) {
        on_hosts(hosts, calls);
    }
}

#[test]
fn a_window_serves_peers_that_have_dropped_theirs() {
    on_ranks(2, |mut communicator| {
        let rank = communicator.rank() as usize;
        let mut windows =
            vec![communicator.window(1 << 16).unwrap(), communicator.window(1 << 16).unwrap()];
        let mut kept = windows.swap_remove(rank);
        drop(windows);
        drop(communicator.window(0).unwrap());
        kept.fill(1 + rank as u8);
        communicator
            .run(
                &CollectiveCall::new(AllReduce, DataType::Uint8, 1 << 16),
                CallBuffers::InPlace(&mut kept),
            )
            .unwrap();
        assert!(kept.iter().all(|&byte| byte == 3));
    });
}
