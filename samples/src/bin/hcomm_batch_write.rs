//! A multi-channel batch: rank 0 writes to all other ranks with one commit.
//!
//! `hcomm_batch_write tcp://127.0.0.1:29624 4`

use std::process::ExitCode;

use hcclang_runtime::launch::{Launcher, Outcome, Report, expect};
use hcclang_runtime::one_sided::{BLOCK_BYTES, Buffer, Error, Hcomm};

const BYTES: usize = 256;

fn main() -> ExitCode {
    Launcher::new("hcomm_batch_write").max_ranks(16).run(|group| batch_write(&Hcomm::new(group)?))
}

fn pattern(rank: u32) -> Vec<u8> {
    (0..BYTES).map(|index| (53 * rank as usize + index) as u8).collect()
}

fn batch_write(hcomm: &Hcomm) -> Outcome {
    let buffer = hcomm.mem_alloc(2 * BYTES)?;
    // A receiver's own pattern differs from rank 0's in every byte.
    buffer.write(0, &pattern(hcomm.rank()).repeat(2))?;
    hcomm.mem_reg("data", &buffer)?;
    if hcomm.rank() == 0 {
        send(hcomm, &buffer)?;
        hcomm.barrier()?;
        return Ok(Report::Silent);
    }
    let _channel = hcomm.channel_acquire([0])?;
    hcomm.barrier()?;
    expect("the data", &buffer.read(BYTES, BYTES)?, &pattern(0))?;
    Ok(Report::Pass("received and verified data from rank 0".to_owned()))
}

fn send(hcomm: &Hcomm, buffer: &Buffer) -> Result<(), Error> {
    let peers = hcomm.ranks() as usize - 1;
    let channels = hcomm.make_multi_channel_handle(1..hcomm.ranks())?;
    let staging = hcomm.mem_alloc(peers * BLOCK_BYTES)?;
    let mut batch = channels.make_batch_handle(staging.at(0), staging.len())?;
    for index in 0..peers {
        let remote = channels.get_remote_mem(index, "data")?;
        batch.get_handle_ref(index, &remote)?.write_nbi(remote.at(BYTES), buffer.at(0), BYTES)?;
    }
    batch.batch_commit();
    batch.drain()?;
    Ok(())
}
