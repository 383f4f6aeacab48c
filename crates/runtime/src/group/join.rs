//! How ranks find each other.
//!
//! Rank 0 tells whoever connects to its port where its mailbox is, and reads nothing there, so a
//! stray connection can do no harm. The ranks then introduce themselves by mailbox, where the kernel
//! vouches for their user, and rank 0 sends each the addresses of all.

use std::io::{ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use hcclang_ir::Rank;
use rustix::process::{PidfdFlags, getpid, pidfd_open};
use rustix::thread::{CpuSet, sched_getaffinity};

use super::mailbox::{Address, Letter, Mailbox, Undelivered};
use super::{Board, Group, Life, MAX_RANKS, Patience, Peer, Space};
use crate::{Endpoint, Error, Listener, Loss, Region};

/// The version that follows it, padded to [`VERSION_BYTES`], and then rank 0's address make the greeting.
const MAGIC: &[u8; 8] = b"HCCLang\n";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const VERSION_BYTES: usize = 24;
/// The steps of joining. A newcomer has no rank yet, so all sign the first as 0.
const HELLO: u32 = 0;
const WELCOME: u32 = 1;
const PROCESS: u32 = 2;

impl Group {
    /// Joins the job at an endpoint, and returns when all its ranks have. They may start in any order.
    pub fn join(
        endpoint: &Endpoint,
        rank: Rank,
        ranks: u32,
        patience: impl Into<Patience>,
    ) -> Result<Self, Error> {
        require_size(rank, ranks)?;
        if endpoint.port() == 0 {
            return Err(Error::Usage(format!("{endpoint} needs a port from 1 to 65535")));
        }
        if rank == 0 {
            return Self::host(Listener::bind(endpoint)?, ranks, patience);
        }
        let (patience, mailbox, since) = (patience.into(), Mailbox::open()?, Instant::now());
        let host = find_host(endpoint, rank, &patience)?;
        let hello = [&mailbox.address().0[..], &rank.to_le_bytes(), &ranks.to_le_bytes()].concat();
        let refuse = |cause| Error::System(format!("rank {rank} cannot join {endpoint}: {cause}"));
        while let Err(undelivered) = host.send((0, Space::Joining.topic(HELLO)), &hello, &[]) {
            match undelivered {
                Undelivered::Busy => mailbox.pause(None),
                Undelivered::Gone => return Err(refuse("rank 0 has ended, or is on another host")),
                Undelivered::Stranger => return Err(refuse("its rank 0 belongs to another user")),
                Undelivered::Failed(errno) => return Err(refuse(&errno.to_string())),
            }
            patience.check(since, rank, "a turn to join", || vec![0])?;
        }
        // Rank 0 knows who is missing, so let its time-out come first.
        let heard = Instant::now() + Duration::from_secs(1);
        let Letter { bytes, files } = loop {
            let gone = host.is_gone();
            if let Some(letter) = mailbox.collect()?.take(0, Space::Joining.topic(WELCOME)) {
                break letter;
            }
            if gone {
                return Err(Error::Lost { rank: 0, how: Loss::Died });
            }
            patience.check(heard, rank, "the list of ranks", || vec![0])?;
            mailbox.pause(None);
        };
        let Some(board) = files.first() else {
            return Err(Error::Disagreement(String::from_utf8_lossy(&bytes).into_owned()));
        };
        let addresses = bytes.as_chunks().0.iter().copied().map(Address).collect();
        Self::meet(rank, patience, mailbox, Region::map(board)?, addresses)
    }

    /// Joins as rank 0, at an endpoint that is already held.
    pub fn host(
        listener: Listener,
        ranks: u32,
        patience: impl Into<Patience>,
    ) -> Result<Self, Error> {
        require_size(0, ranks)?;
        let (patience, mailbox) = (patience.into(), Mailbox::open()?);
        let board = Region::new(Board::BYTES)?;
        let mut guests = Vec::new();
        let admitted = admit(&listener, ranks, &patience, &mailbox, &mut guests);
        // The port is free before any rank goes on, so the next job can use it.
        drop(listener);
        if let Err(error) = admitted {
            welcome(&guests, format!("the job did not start: {error}").as_bytes(), &[]);
            return Err(error);
        }
        guests.sort_by_key(|guest| guest.0);
        let addresses = Vec::from_iter(
            [mailbox.address()].into_iter().chain(guests.iter().map(|guest| guest.1)),
        );
        let list = Vec::from_iter(addresses.iter().flat_map(|address| address.0));
        welcome(&guests, &list, &[board.file()?]);
        Self::meet(0, patience, mailbox, board.view(), addresses)
    }

    /// Has all ranks swap descriptors of their processes, and the processors that they may use.
    fn meet(
        rank: Rank,
        patience: Patience,
        mailbox: Mailbox,
        board: Region,
        addresses: Vec<Address>,
    ) -> Result<Self, Error> {
        let peers = addresses.into_iter().map(|address| Peer { address, life: Life::Mailbox });
        let (board, peers, process) = (Board::on(board), peers.collect(), std::process::id());
        let mut group = Self { rank, patience, mailbox, board, peers, crowded: false, process };
        let handle = pidfd_open(getpid(), PidfdFlags::empty())
            .map_err(Error::cannot("watch processes, which needs Linux 5.3"))?;
        let allowed = sched_getaffinity(None).map_err(Error::cannot("list the processors"))?;
        let mut processors =
            Vec::from_iter((0..CpuSet::MAX_CPU).map(|n| u8::from(allowed.is_set(n))));
        // Process ids repeat between containers; with an address in this process, they do not.
        let identity = [u64::from(process), MAGIC.as_ptr() as u64].map(u64::to_le_bytes).concat();
        let (topic, others) = (Space::Joining.topic(PROCESS), Vec::from_iter(group.others()));
        let card = [&identity[..], &processors].concat();
        // One peer at a time, so that threads of one process never hold all their descriptors at once.
        for distance in 1..group.ranks() {
            let [to, from] =
                [distance, group.ranks() - distance].map(|step| (rank + step) % group.ranks());
            group.post(to, topic, &card, &[handle.as_fd()])?;
            let mut letter = group.await_letters(&[from], topic, "a greeting")?.remove(0);
            let (theirs, allowed) = letter.bytes.split_at(identity.len().min(letter.bytes.len()));
            processors.iter_mut().zip(allowed).for_each(|(any, allowed)| *any |= allowed);
            let process = letter.files.pop().filter(|_| theirs != identity);
            group.peers[from as usize].life = process.map_or(Life::Shared, Life::Process);
        }
        group.peers[rank as usize].life = Life::Shared;
        group.crowded = others.len() >= processors.iter().filter(|&&any| any != 0).count();
        Ok(group)
    }
}

fn require_size(rank: Rank, ranks: u32) -> Result<(), Error> {
    if !(1..=MAX_RANKS).contains(&ranks) {
        return Err(Error::Usage(format!("a job has from 1 to {MAX_RANKS} ranks, not {ranks}")));
    }
    if rank >= ranks {
        let last = ranks - 1;
        return Err(Error::Usage(format!(
            "rank {rank} is out of range; use a rank from 0 to {last}"
        )));
    }
    Ok(())
}

/// Greets connections until every rank has introduced itself. A refused one is among `guests` too.
fn admit(
    listener: &Listener,
    ranks: u32,
    patience: &Patience,
    mailbox: &Mailbox,
    guests: &mut Vec<(Rank, Address)>,
) -> Result<(), Error> {
    let version = format!("{VERSION:VERSION_BYTES$}");
    let greeting = [&MAGIC[..], version.as_bytes(), &mailbox.address().0].concat();
    let (since, mut patrolled) = (Instant::now(), Instant::now());
    let endpoint = listener.endpoint();
    loop {
        // A bounded number, so that a flood of strays cannot keep the ranks waiting.
        for mut connection in listener.socket.incoming().map_while(Result::ok).take(64) {
            let _ = connection.write_all(&greeting);
        }
        while let Some(hello) = mailbox.collect()?.take(0, Space::Joining.topic(HELLO)) {
            let Some((&address, numbers)) = hello.bytes.split_first_chunk() else { continue };
            let &[rank, theirs] = numbers.as_chunks().0 else { continue };
            let [rank, theirs] = [rank, theirs].map(u32::from_le_bytes);
            let twice = guests.iter().any(|guest| guest.0 == rank);
            guests.push((rank, Address(address)));
            if theirs != ranks {
                return Err(Error::Disagreement(format!(
                    "rank 0 counts {ranks} ranks at {endpoint}, but rank {rank} counts {theirs}"
                )));
            }
            if twice {
                return Err(Error::Disagreement(format!(
                    "two ranks at {endpoint} are rank {rank}"
                )));
            }
        }
        if guests.len() + 1 == ranks as usize {
            return Ok(());
        }
        if patrolled.elapsed() > 10 * super::wait::PATROL {
            patrolled = Instant::now();
            if let Some(&(rank, _)) = guests.iter().find(|guest| guest.1.is_gone()) {
                return Err(Error::Lost { rank, how: Loss::Died });
            }
        }
        let missing =
            || (1..ranks).filter(|&rank| guests.iter().all(|guest| guest.0 != rank)).collect();
        patience.check(since, 0, format_args!("a connection to {endpoint}"), missing)?;
        mailbox.pause(Some(listener.socket.as_fd()));
    }
}

/// Sends each guest the list and the board, or a refusal without one. A guest that this misses
/// finds out by its own wait.
fn welcome(guests: &[(Rank, Address)], bytes: &[u8], board: &[BorrowedFd]) {
    for (_, address) in guests {
        let _ = address.send((0, Space::Joining.topic(WELCOME)), bytes, board);
    }
}

/// Rank 0's mailbox, once rank 0 listens.
fn find_host(endpoint: &Endpoint, rank: Rank, patience: &Patience) -> Result<Address, Error> {
    let (addresses, since) = (endpoint.addresses()?, Instant::now());
    let greeting = loop {
        if let Some(greeting) = addresses.iter().find_map(read_greeting) {
            break greeting;
        }
        patience.check(since, rank, format_args!("an answer at {endpoint}"), || vec![0])?;
        std::thread::sleep(
            (since.elapsed() / 8).clamp(Duration::from_millis(1), 2 * super::wait::PATROL),
        );
    };
    let parts = greeting.strip_prefix(MAGIC).and_then(<[u8]>::split_last_chunk);
    let Some((version, &address)) = parts else {
        return Err(Error::Disagreement(format!("another program listens at {endpoint}")));
    };
    match String::from_utf8_lossy(version).trim_end() {
        VERSION => Ok(Address(address)),
        theirs => Err(Error::Disagreement(format!(
            "rank 0 at {endpoint} runs HCCLang {theirs}, but rank {rank} runs {VERSION}"
        ))),
    }
}

/// What the listener says, if there is one and it speaks soon. Rank 0 may hold its port long before
/// it greets; a connection that is given up meanwhile is one more stray to it.
fn read_greeting(address: &SocketAddr) -> Option<Vec<u8>> {
    const SOON: Duration = Duration::from_millis(500);
    let connection = TcpStream::connect_timeout(address, SOON).ok()?;
    // With nobody listening on a port in the ephemeral range, a socket can connect to itself.
    if connection.local_addr().ok()? == *address {
        rustix::net::sockopt::set_socket_linger(&connection, Some(Duration::ZERO)).ok()?;
        return None;
    }
    connection.set_read_timeout(Some(SOON)).ok()?;
    let mut greeting = Vec::new();
    let length = MAGIC.len() + VERSION_BYTES + size_of::<Address>();
    match connection.take(length as u64).read_to_end(&mut greeting) {
        Err(error) if error.kind() != ErrorKind::WouldBlock => None,
        _ => (!greeting.is_empty()).then_some(greeting),
    }
}
