//! The communicator, with threads as ranks.

mod calls;
mod faults;
mod model;
mod plans;
mod quiet;
#[path = "../../../compile/tests/compile/random.rs"]
#[allow(dead_code, reason = "shared with the compiler's tests")]
mod random;

use std::sync::Arc;
use std::time::Duration;

use hcclang_communicator::Communicator;
use hcclang_runtime::{Endpoint, Group, Listener};

/// Runs `body` as every rank, each on a thread, and returns what each gave.
fn on_ranks<T: Send>(ranks: u32, body: impl Fn(Communicator) -> T + Sync) -> Vec<T> {
    with_timeout(ranks, Duration::from_secs(120), body)
}

fn with_timeout<T: Send>(
    ranks: u32,
    timeout: Duration,
    body: impl Fn(Communicator) -> T + Sync,
) -> Vec<T> {
    let listener = Listener::bind(&Endpoint::loopback()).unwrap();
    let endpoint = &listener.endpoint().clone();
    let run =
        &|group: Result<Group, _>| body(Communicator::over(Arc::new(group.unwrap())).unwrap());
    std::thread::scope(|scope| {
        let guest = |rank| scope.spawn(move || run(Group::join(endpoint, rank, ranks, timeout)));
        let guests = Vec::from_iter((1..ranks).map(guest));
        let first = run(Group::host(listener, ranks, timeout));
        [first].into_iter().chain(guests.into_iter().map(|guest| guest.join().unwrap())).collect()
    })
}

/// `HCCLANG_SOAK=50` runs fifty times as many random cases.
fn cases(usual: u64) -> u64 {
    usual * std::env::var("HCCLANG_SOAK").map_or(1, |times| times.parse().unwrap())
}
