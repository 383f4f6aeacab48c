//! Random programs must leave the bytes that a plain model of them leaves.

use half::{bf16, f16};
use hcclang_runtime::one_sided::{ChannelDesc, Config, DataType, Hcomm, Mode, Operator, Protocol};

use crate::{BYTES, Result, end, job, job_on, setups, soak};

const TYPES: [DataType; 7] = {
    use DataType::{Bf16, Fp16, Fp32, Int8, Int16, Int32, Uint32};
    [Int8, Int16, Int32, Uint32, Fp16, Fp32, Bf16]
};

/// A small whole number, which every type holds exactly.
fn encode(dtype: DataType, value: i32) -> Vec<u8> {
    match dtype {
        DataType::Int8 => (value as i8).to_ne_bytes().into(),
        DataType::Int16 => (value as i16).to_ne_bytes().into(),
        DataType::Fp16 => f16::from_f32(value as f32).to_ne_bytes().into(),
        DataType::Bf16 => bf16::from_f32(value as f32).to_ne_bytes().into(),
        DataType::Fp32 => (value as f32).to_ne_bytes().into(),
        _ => value.to_ne_bytes().into(),
    }
}

/// Posts random requests that are ordered, by their flags or by RoCE, on memory that overlaps.
/// Returns what this rank's buffer and the peer's should then hold.
fn random_program(hcomm: &Hcomm, seed: u64, protocol: Protocol) -> Result<[Vec<u8>; 2]> {
    let end = end(hcomm, |desc| ChannelDesc { protocol, depth: 64, ..desc })?;
    let mut random = fastrand::Rng::with_seed(seed);
    let mut memory = [(); 2].map(|()| Vec::from_iter((0..BYTES).map(|_| random.u8(..4))));
    end.buffer.write(0, &memory[hcomm.rank() as usize])?;
    hcomm.barrier()?;
    let (roce, [local, remote]) = (protocol == Protocol::Roce, &mut memory);
    let now = if roce { end.channel.clone() } else { end.channel.with(Config::STRONG) };
    let (later, posting) = (now.deferred(), hcomm.rank() == 0);
    for step in 0..400 {
        let on = if step % 16 != 15 && random.bool() { &later } else { &now };
        let len = random.usize(1..300);
        let [here, there] = [(); 2].map(|()| random.usize(..=BYTES - 300));
        let (word, fetch) = (there & !7, here & !7);
        let (near, far) = (end.buffer.at(here), end.remote.at(there));
        let post = |post: &dyn Fn() -> Result| if posting { post() } else { Ok(()) };
        let old = u64::from_ne_bytes(*remote[word..].first_chunk().unwrap());
        match random.u8(..if roce { 2 } else { 7 }) {
            0 => {
                post(&|| on.write_nbi(far, near, len))?;
                remote[there..][..len].copy_from_slice(&local[here..][..len]);
            }
            1 => {
                post(&|| on.read_nbi(near, far, len))?;
                local[here..][..len].copy_from_slice(&remote[there..][..len]);
            }
            2 => {
                let value = random.u128(..);
                post(&|| on.write_value_nbi(far, value))?;
                remote[there..][..16].copy_from_slice(&value.to_ne_bytes());
            }
            3 => {
                let (notify, value) = (8 * random.usize(..BYTES / 8), random.u64(..));
                post(&|| on.write_with_notify_nbi(far, near, len, end.remote.at(notify), value))?;
                remote[there..][..len].copy_from_slice(&local[here..][..len]);
                remote[notify..][..8].copy_from_slice(&value.to_ne_bytes());
            }
            4 => {
                let (word, fetch, add) = (there & !3, here & !3, random.i32(..));
                post(&|| on.atomic_faa(end.remote.at(word), end.buffer.at(fetch), add))?;
                let old = i32::from_ne_bytes(*remote[word..].first_chunk().unwrap());
                local[fetch..][..4].copy_from_slice(&old.to_ne_bytes());
                remote[word..][..4].copy_from_slice(&old.wrapping_add(add).to_ne_bytes());
            }
            5 => {
                let (compare, swap) = (old ^ random.u64(..2), random.u64(..));
                post(&|| on.atomic_cas(end.remote.at(word), end.buffer.at(fetch), compare, swap))?;
                local[fetch..][..8].copy_from_slice(&old.to_ne_bytes());
                let new = if compare == old { swap } else { old };
                remote[word..][..8].copy_from_slice(&new.to_ne_bytes());
            }
            _ => {
                post(&|| on.write_reduce_nbi(far, near, len, DataType::Int8, Operator::Sum))?;
                for (sum, term) in remote[there..][..len].iter_mut().zip(&local[here..]) {
                    *sum = sum.wrapping_add(*term);
                }
            }
        }
    }
    end.channel.drain()?;
    hcomm.barrier()?;
    Ok([end.buffer.read(0, BYTES)?, memory[hcomm.rank() as usize].clone()])
}

#[test]
fn ordered_requests_act_as_if_executed_in_turn() {
    for seed in 0..5 * soak() {
        for (hosts, mode) in setups(2) {
            let mode = if mode == Mode::Plain { mode } else { Mode::strict(seed) };
            for protocol in [Protocol::Urma, Protocol::Roce] {
                let program = |hcomm: &Hcomm| random_program(hcomm, seed, protocol);
                for [found, expected] in job_on(&hosts, mode, program) {
                    assert!(found == expected, "seed {seed}, {hosts:?}, {mode:?}, {protocol:?}");
                }
            }
        }
    }
}

#[test]
fn reductions_of_every_type_leave_their_neighbours_alone() {
    job(2, Mode::Plain, |hcomm| {
        let (end, mut random) = (end(hcomm, |desc| desc)?, fastrand::Rng::with_seed(7));
        type Fold = fn(i32, i32) -> i32;
        let folds: [(Operator, Fold); 3] =
            [(Operator::Sum, |a, b| a + b), (Operator::Max, i32::max), (Operator::Min, i32::min)];
        for (dtype, (op, fold)) in TYPES.into_iter().flat_map(|dtype| folds.map(|op| (dtype, op))) {
            let (size, least) = (dtype.bytes(), if dtype == DataType::Uint32 { 0 } else { -50 });
            let mut rows =
                [(); 2].map(|()| Vec::from_iter((0..700).map(|_| random.i32(least..50))));
            let bytes = |row: &[i32]| Vec::from_iter(row.iter().flat_map(|&n| encode(dtype, n)));
            end.buffer.write(0, &bytes(&rows[hcomm.rank() as usize]))?;
            let (from, to, count) = (random.usize(..9), random.usize(..9), random.usize(1..690));
            hcomm.barrier()?;
            if hcomm.rank() == 0 {
                let (dst, src) = (end.remote.at(to * size), end.buffer.at(from * size));
                end.channel.write_reduce_nbi(dst, src, count, dtype, op)?;
                end.channel.drain()?;
            }
            hcomm.barrier()?;
            (0..count).for_each(|n| rows[1][to + n] = fold(rows[1][to + n], rows[0][from + n]));
            let expected = bytes(&rows[hcomm.rank() as usize]);
            assert!(end.buffer.read::<u8>(0, expected.len())? == expected, "{op} of {dtype}");
        }
        Ok(())
    });
}

#[test]
fn contended_reductions_and_additions_lose_nothing() {
    const ROUNDS: i32 = 3000;
    for (hosts, mode) in setups(4) {
        let sums = job_on(&hosts, mode, |hcomm| {
            let (buffer, fetched) = (hcomm.mem_alloc(BYTES)?, hcomm.mem_alloc(4)?);
            hcomm.mem_reg("data", &buffer)?;
            let peers = if hcomm.rank() == 0 { 1..4 } else { 0..1 };
            let channel = hcomm.channel_acquire(peers)?.remove(0);
            let remote = channel.get_remote_mem("data")?;
            hcomm.barrier()?;
            if hcomm.rank() != 0 {
                buffer.write(0, &[1_i32; 255])?;
                for _ in 0..ROUNDS {
                    let (dtype, op) = (DataType::Int32, Operator::Sum);
                    channel.write_reduce_nbi(remote.at(4), buffer.at(0), 255, dtype, op)?;
                    channel.atomic_faa(remote.at(0), fetched.at(0), 1_i32)?;
                }
                assert_eq!(channel.drain()?, 2 * ROUNDS as usize);
            }
            hcomm.barrier()?;
            buffer.read::<i32>(0, 256)
        });
        assert_eq!(sums[0], [3 * ROUNDS; 256]);
    }
}

#[test]
fn threads_share_a_channel_under_its_lock() {
    for (hosts, mode) in setups(2) {
        let counts = job_on(&hosts, mode, |hcomm| {
            let (end, word) = (end(hcomm, |desc| desc)?, hcomm.mem_alloc(8)?);
            let increment = |_| {
                end.channel.lock()?;
                end.channel.read_nbi(word.at(0), end.remote.at(0), 8)?;
                end.channel.drain()?;
                end.channel.write_value_nbi(end.remote.at(0), word.load::<u64>(0)? + 1)?;
                end.channel.drain()?;
                end.channel.unlock()
            };
            std::thread::scope(|scope| {
                (0..3).for_each(|_| drop(scope.spawn(|| (0..10).try_for_each(increment).unwrap())));
            });
            hcomm.barrier()?;
            end.buffer.load::<u64>(0)
        });
        assert_eq!(counts, [30, 30]);
    }
}
