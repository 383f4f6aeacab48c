//! Contention: all other ranks draw tickets from rank 0, add to its sums, and count under a lock
//! there. Each then sends its tickets with a notify word, for which rank 0 waits.
//!
//! `hcomm_contended_atomics tcp://127.0.0.1:29628 4`

use std::process::ExitCode;
use std::thread;

use hcclang_runtime::launch::{Failure, Launcher, Outcome, Report, expect};
use hcclang_runtime::one_sided::{Channel, Config, DataType, Hcomm, Operator};

/// Each rank works on this many channels at once, so that even one rank contends.
const WORKERS: usize = 2;
const ROUNDS: usize = 8;
const SUMS: usize = 64;
// Rank 0's buffer. A mailbox for each worker follows: its tickets, and then its notify word.
const TICKET: usize = 0;
const LOCK: usize = 8;
const COUNT: usize = 16;
const SUM: usize = 24;
const MAILBOXES: usize = SUM + 4 * SUMS;
const MAILBOX: usize = 8 * ROUNDS + 8;

fn main() -> ExitCode {
    Launcher::new("hcomm_contended_atomics").max_ranks(16).run(|group| {
        let hcomm = Hcomm::new(group)?;
        if hcomm.rank() == 0 { serve(&hcomm) } else { contend(&hcomm) }
    })
}

fn serve(hcomm: &Hcomm) -> Outcome {
    let workers = WORKERS * (hcomm.ranks() as usize - 1);
    let (buffer, total) = (hcomm.mem_alloc(MAILBOXES + workers * MAILBOX)?, workers * ROUNDS);
    hcomm.mem_reg("shared", &buffer)?;
    let channels = hcomm.channel_acquire((1..hcomm.ranks()).flat_map(|peer| [peer; WORKERS]))?;

    let mut tickets = Vec::new();
    for (worker, channel) in channels.iter().enumerate() {
        let mailbox = MAILBOXES + worker * MAILBOX;
        // No barrier is needed: whoever sees the notify word sees the data before it.
        channel.wait_until(buffer.at(mailbox + 8 * ROUNDS), |notify: u64| notify == 1)?;
        tickets.extend(buffer.read::<u64>(mailbox, ROUNDS)?);
    }

    tickets.sort_unstable();
    expect("sorted tickets", &tickets, &Vec::from_iter(0..total as u64))?;
    expect("the count", &[buffer.load(COUNT)?], &[total as u64])?;
    expect("sum", &buffer.read(SUM, SUMS)?, &[total as f32; SUMS])?;
    Ok(Report::Pass(format!("{total} tickets, locked increments and sums verified")))
}

fn contend(hcomm: &Hcomm) -> Outcome {
    let channels = hcomm.channel_acquire([0; WORKERS])?;
    let workers = channels.iter().zip(WORKERS * (hcomm.rank() as usize - 1)..);
    thread::scope(|scope| {
        let threads =
            workers.map(|(channel, worker)| scope.spawn(move || work(hcomm, channel, worker)));
        Vec::from_iter(threads).into_iter().try_for_each(|thread| thread.join().expect("no panic"))
    })?;
    Ok(Report::Pass(format!("contended for rank 0's words {} times", WORKERS * ROUNDS)))
}

fn work(hcomm: &Hcomm, channel: &Channel, worker: usize) -> Result<(), Failure> {
    let shared = channel.get_remote_mem("shared")?;
    let (tickets, word) = (hcomm.mem_alloc(8 * ROUNDS)?, hcomm.mem_alloc(8)?);
    let ones = hcomm.mem_alloc(4 * SUMS)?;
    ones.write(0, &[1.0_f32; SUMS])?;
    for round in 0..ROUNDS {
        channel.atomic_faa(shared.at(TICKET), tickets.at(8 * round), 1_u64)?;
        channel.write_reduce_nbi(
            shared.at(SUM),
            ones.at(0),
            SUMS,
            DataType::Fp32,
            Operator::Sum,
        )?;
        loop {
            word.store(0, u64::MAX)?;
            channel.atomic_cas(shared.at(LOCK), word.at(0), 0_u64, 1)?;
            channel.drain()?;
            match word.load::<u64>(0)? {
                0 => break,
                held => expect("the lock", &[held], &[1])?,
            }
            thread::yield_now();
        }
        channel.read_nbi(word.at(0), shared.at(COUNT), 8)?;
        channel.drain()?;
        channel.write_value_nbi(shared.at(COUNT), word.load::<u64>(0)? + 1)?;
        // The unlock is strong, so it overtakes nothing and nothing overtakes it.
        channel.with(Config::STRONG).write_value_nbi(shared.at(LOCK), 0_u64)?;
    }
    let mailbox = MAILBOXES + worker * MAILBOX;
    let notify = shared.at(mailbox + 8 * ROUNDS);
    channel.write_with_notify_nbi(shared.at(mailbox), tickets.at(0), 8 * ROUNDS, notify, 1)?;
    Ok(())
}
