//! The one-sided operations, with threads as ranks.

mod limits;
mod model;
mod ordering;
#[path = "../runtime/ranks.rs"]
mod ranks;
mod teams;
mod turns;

use std::sync::Arc;
use std::time::Duration;

use hcclang_runtime::Group;
use hcclang_runtime::one_sided::{Buffer, Channel, ChannelDesc, Error, Hcomm, Mode, RemoteMem};

type Result<T = ()> = std::result::Result<T, Error>;

fn soak() -> u64 {
    std::env::var("HCCLANG_SOAK").map_or(1, |times| times.parse().unwrap())
}

fn both_modes() -> [Mode; 2] {
    [Mode::Plain, Mode::strict(1)]
}

/// Both modes, on one host and on two.
fn setups(ranks: u32) -> Vec<(Vec<u32>, Mode)> {
    let layouts = [1, 2].map(|hosts| Vec::from_iter((0..ranks).map(|rank| rank * hosts / ranks)));
    let possible = ranks::possible(&[&layouts[0], &layouts[1]]);
    possible.into_iter().flat_map(|hosts| both_modes().map(|mode| (hosts.to_vec(), mode))).collect()
}

fn groups<T: Send>(ranks: u32, timeout: Duration, body: impl Fn(Arc<Group>) -> T + Sync) -> Vec<T> {
    ranks::on_hosts(&vec![0; ranks as usize], timeout, |group| body(Arc::new(group)))
}

/// Runs `body` on every rank, and returns the results.
fn job<T: Send>(ranks: u32, mode: Mode, body: impl Fn(&Hcomm) -> Result<T> + Sync) -> Vec<T> {
    job_on(&vec![0; ranks as usize], mode, body)
}

fn job_on<T: Send>(hosts: &[u32], mode: Mode, body: impl Fn(&Hcomm) -> Result<T> + Sync) -> Vec<T> {
    ranks::on_hosts(hosts, Duration::from_secs(20), |group| {
        body(&Hcomm::with_mode(Arc::new(group), mode).unwrap()).unwrap()
    })
}

/// One of two ranks, each with a registered buffer and a channel to the other.
struct ChannelEnd<'a> {
    hcomm: &'a Hcomm,
    buffer: Buffer,
    channel: Channel,
    remote: RemoteMem,
}

const BYTES: usize = 4096;

fn end(hcomm: &Hcomm, adjust: impl Fn(ChannelDesc) -> ChannelDesc) -> Result<ChannelEnd<'_>> {
    let buffer = hcomm.mem_alloc(BYTES)?;
    hcomm.mem_reg("data", &buffer)?;
    let channel = hcomm.channel_acquire([adjust((1 - hcomm.rank()).into())])?.remove(0);
    let remote = channel.get_remote_mem("data")?;
    Ok(ChannelEnd { hcomm, buffer, channel, remote })
}

/// What `receiver` returns on rank 1, while `sender` runs on rank 0. Neither ends before the other.
fn pair_of<T: Send>(
    mode: Mode,
    adjust: impl Fn(ChannelDesc) -> ChannelDesc + Sync,
    sender: impl Fn(&ChannelEnd) -> Result + Sync,
    receiver: impl Fn(&ChannelEnd) -> Result<T> + Sync,
) -> T {
    let body = |hcomm: &Hcomm| {
        let end = end(hcomm, &adjust)?;
        hcomm.barrier()?;
        let result = match hcomm.rank() {
            0 => sender(&end).map(|()| None),
            _ => receiver(&end).map(Some),
        }?;
        hcomm.barrier()?;
        // Drain the remaining requests, so that strict mode does not delay the end of the test.
        let _ = end.channel.write_value_nbi(end.remote.at(0), 0_u8).and(end.channel.drain());
        Ok(result)
    };
    job(2, mode, body).pop().flatten().unwrap()
}

fn pair<T: Send>(
    mode: Mode,
    sender: impl Fn(&ChannelEnd) -> Result + Sync,
    receiver: impl Fn(&ChannelEnd) -> Result<T> + Sync,
) -> T {
    pair_of(mode, |desc| desc, sender, receiver)
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T>, part: &str) {
    let error = result.unwrap_err();
    assert!(error.to_string().contains(part), "{error}");
    assert_eq!(error.status(), -1);
}
