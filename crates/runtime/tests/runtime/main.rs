//! Tests of the group and the executor.

mod group;
mod signalling;

use std::time::Duration;

use hcclang_runtime::{Endpoint, Group, Listener};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs `body` as every rank, each on a thread, and returns what each gave.
fn on_ranks<T: Send>(ranks: u32, timeout: Duration, body: impl Fn(Group) -> T + Sync) -> Vec<T> {
    let listener = Listener::bind(&Endpoint::loopback()).unwrap();
    let (endpoint, body) = (&listener.endpoint().clone(), &body);
    std::thread::scope(|scope| {
        let guest =
            |rank| scope.spawn(move || body(Group::join(endpoint, rank, ranks, timeout).unwrap()));
        let guests = Vec::from_iter((1..ranks).map(guest));
        let first = body(Group::host(listener, ranks, timeout).unwrap());
        [first].into_iter().chain(guests.into_iter().map(|guest| guest.join().unwrap())).collect()
    })
}
