//! Threads as ranks. Those that name different hosts reach each other through UCX, on the loopback
//! interface.

use std::sync::OnceLock;
use std::time::Duration;

use hcclang_runtime::{Endpoint, Error, Group, Identity, Listener};

pub fn identity(job: &str, host: u32) -> Identity {
    let mut identity = Identity::default();
    (identity.job, identity.host) = (job.to_owned(), host.to_string());
    identity
}

fn try_on<T: Send>(
    hosts: &[u32],
    timeout: Duration,
    body: impl Fn(Result<Group, Error>) -> T + Sync,
) -> Vec<T> {
    let listener = Listener::bind(&Endpoint::loopback()).unwrap();
    let (endpoint, body, ranks) = (&listener.endpoint().clone(), &body, hosts.len() as u32);
    let own = move |rank: u32| identity("", hosts[rank as usize]);
    std::thread::scope(|scope| {
        let guest = |rank| {
            scope.spawn(move || body(Group::join_as(&own(rank), endpoint, rank, ranks, timeout)))
        };
        let guests = Vec::from_iter((1..ranks).map(guest));
        let first = body(Group::host_as(&own(0), listener, ranks, timeout));
        [first].into_iter().chain(guests.into_iter().map(|guest| guest.join().unwrap())).collect()
    })
}

/// Runs `body` as every rank, given each one's host, and returns what each gave.
pub fn on_hosts<T: Send>(
    hosts: &[u32],
    timeout: Duration,
    body: impl Fn(Group) -> T + Sync,
) -> Vec<T> {
    try_on(hosts, timeout, |group| body(group.unwrap()))
}

/// These, but only those with one host where UCX is not installed.
pub fn possible<'a>(layouts: &[&'a [u32]]) -> Vec<&'a [u32]> {
    static HAS_UCX: OnceLock<bool> = OnceLock::new();
    let has_ucx = *HAS_UCX.get_or_init(|| {
        let error = try_on(&[0, 1], Duration::from_secs(60), Result::err).remove(0);
        let missing = error.filter(|error| error.to_string().contains("needs UCX"));
        missing.inspect(|error| eprintln!("skipped on several hosts: {error}")).is_none()
    });
    layouts.iter().copied().filter(|hosts| has_ucx || hosts.iter().all(|&host| host == 0)).collect()
}
