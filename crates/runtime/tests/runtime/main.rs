//! Tests of the group and the executor.

mod group;
mod hosts;
mod messages;
mod ranks;
mod signalling;

use std::time::Duration;

use hcclang_runtime::Group;

const TIMEOUT: Duration = Duration::from_secs(60);

/// Runs `body` as every rank, each on a thread, and returns what each gave.
fn on_ranks<T: Send>(ranks: u32, timeout: Duration, body: impl Fn(Group) -> T + Sync) -> Vec<T> {
    ranks::on_hosts(&vec![0; ranks as usize], timeout, body)
}
