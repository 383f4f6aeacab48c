//! Consecutive transfers of one kind are timed together while they meet no others. That must change
//! no time.

use hcclang_ir::{CallSizes, CollectiveKind, Interrupt, Plan, Side};
use hcclang_simulate::predict;

use super::{assert_close, preset};
use crate::plans::{collective, empty, fold, piece, push, signal, user};

/// Runs of random transfers on two queues of each rank. With `parts`, a signal that costs nothing
/// follows each transfer, so that no two are consecutive.
fn random_runs(seed: u64, parts: bool) -> Plan {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut plan = empty(collective(CollectiveKind::AllReduce, 4, false), 64);
    for _ in 0..rng.usize(2..12) {
        let (rank, peer, queue) = (rng.u32(..4), rng.u32(..4), rng.usize(..2));
        let (from, to) = if rng.bool() { (rank, peer) } else { (peer, rank) };
        let (src, dst) = (user(&plan, from, Side::Input, 0), user(&plan, to, Side::Output, 0));
        let sources = if rng.bool() { vec![src] } else { vec![dst, src] };
        for _ in 0..rng.usize(1..100) {
            push(&mut plan, rank, queue, [fold(piece(0, rng.u64(..64)), dst, &sources)]);
            push(&mut plan, rank, queue, parts.then(|| signal(rank, 0)));
        }
    }
    plan
}

#[test]
fn a_run_of_transfers_takes_as_long_as_the_same_one_by_one() {
    for seed in 0..300 {
        let topology = preset(["950:4x1", "a2:2x2", "a3:4"][seed as usize % 3]);
        let [together, apart] = [false, true].map(|parts| {
            let plan = random_runs(seed, parts);
            let call = CallSizes::uniform(&plan.collective, 100_003, 4);
            predict(&plan, &call, &topology, true, &Interrupt::default()).unwrap()
        });
        assert_close(together.time, apart.time);
        assert_eq!(
            together.links.iter().map(|it| it.bytes).sum::<u64>(),
            apart.links.iter().map(|it| it.bytes).sum::<u64>()
        );
        assert_eq!(together.timeline.len(), apart.timeline.len());
        together.timeline.iter().zip(&apart.timeline).for_each(|(a, b)| assert_close(a.end, b.end));
    }
}
