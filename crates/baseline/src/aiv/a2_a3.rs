//! The kernels of the A2 and the A3. A rank stages its data in its own buffer, and its peers read it
//! from there. They reduce by atomic stores, in any order.

use hcclang_ir::{Rank, Side};

use super::launch::{Block, Cell, Launch};
use crate::stage::Address;

/// What a core moves through its own memory at once.
pub const TILE: u64 = 190 << 10;
/// A kernel for large calls announces its progress after so many bytes.
const BATCH: u64 = 4 * TILE;

const STAGE: Address = Address::ccl(0);

/// How a kernel divides its work.
#[derive(Clone, Copy)]
struct Division {
    /// The blocks that read from one peer, each a slice.
    cores: u32,
    /// The bytes between two flags.
    batch: u64,
    /// The first block that reads. Unless it is 0, those before it only stage.
    first_reader: Block,
    /// Whether it ends with a handshake. The others alternate between two banks instead.
    closes: bool,
}

/// A run of bytes that has flags of its own.
#[derive(Clone, Copy)]
struct Batch {
    core: u32,
    start: u64,
    bytes: u64,
    flag: u32,
}

impl Division {
    const SMALL: Self = Self { cores: 1, batch: u64::MAX, first_reader: 0, closes: false };

    fn large(launch: &Launch) -> Self {
        Self { batch: BATCH, first_reader: launch.ranks, closes: true, ..Self::SMALL }
    }

    /// All blocks are spread over the peers.
    fn spread(launch: &Launch) -> Self {
        Self { cores: (launch.blocks / launch.ranks).max(1), closes: true, ..Self::SMALL }
    }

    /// Each core's slice has at least one, as its flags are set even if it is empty.
    fn batches(self, launch: &Launch, bytes: u64) -> Vec<Batch> {
        let cut = launch.cut(bytes, self.cores);
        let of_core = |core| {
            let length = cut.bytes(core);
            (0..length.div_ceil(self.batch).max(1)).map(move |nth| Batch {
                core,
                start: cut.start(core) + nth * self.batch,
                bytes: self.batch.min(length - nth * self.batch),
                flag: nth as u32 * self.cores + core,
            })
        };
        (0..self.cores).flat_map(of_core).collect()
    }

    fn stager(self, launch: &Launch, peer: Rank, core: u32) -> Block {
        (peer * self.cores + core) % launch.blocks
    }

    fn reader(self, launch: &Launch, peer: Rank, core: u32) -> Block {
        self.first_reader + self.stager(launch, peer, core)
    }

    fn close(self, launch: &mut Launch) {
        let cores = if self.closes { 0..self.cores } else { 0..0 };
        let pairs = launch.peers().flat_map(|peer| cores.clone().map(move |core| (peer, core)));
        for (peer, core) in pairs.clone() {
            launch.set(self.reader(launch, peer, core), peer, Cell::Done, core);
        }
        for (peer, core) in pairs {
            launch.wait(self.stager(launch, peer, core), peer, Cell::Done, core);
        }
    }
}

pub fn small_all_gather(launch: &mut Launch) {
    all_gather(launch, Division::SMALL, None);
}

/// One more block copies the rank's own data.
pub fn large_all_gather(launch: &mut Launch) {
    let division = Division { first_reader: 0, ..Division::large(launch) };
    all_gather(launch, division, Some(launch.ranks));
}

pub fn spread_all_gather(launch: &mut Launch) {
    all_gather(launch, Division::spread(launch), None);
}

fn all_gather(launch: &mut Launch, division: Division, own_copier: Option<Block>) {
    let (rank, (input, bytes)) = (launch.rank, launch.user(Side::Input, 0));
    let batches = division.batches(launch, bytes);
    for &Batch { core, start, bytes, flag } in &batches {
        let block = division.stager(launch, rank, core);
        launch.copy(block, (rank, input + start), (rank, STAGE + start), bytes);
        launch.peers().for_each(|peer| launch.set(block, peer, Cell::Staged, flag));
    }
    for peer in 0..launch.ranks {
        let (output, bytes) = launch.user(Side::Output, peer);
        if let Some(block) = own_copier.filter(|_| peer == rank) {
            // In place, the data is there already.
            let bytes = if launch.is_in_place() { 0 } else { bytes };
            launch.copy(block, (rank, input), (rank, output), bytes);
            continue;
        }
        for Batch { core, start, bytes, flag } in division.batches(launch, bytes) {
            let block = division.reader(launch, peer, core);
            if peer != rank {
                launch.wait(block, peer, Cell::Staged, flag);
            }
            launch.copy(block, (peer, STAGE + start), (rank, output + start), bytes);
        }
    }
    division.close(launch);
}

/// Copies what the rank has for each peer to a region for that peer, and tells it so.
fn stage_for_peers(
    launch: &mut Launch,
    division: Division,
    part: impl Fn(&Launch, Rank) -> (Address, u64),
) {
    for peer in launch.peers() {
        let (input, bytes) = part(launch, peer);
        for Batch { core, start, bytes, flag } in division.batches(launch, bytes) {
            let block = division.stager(launch, peer, core);
            launch.copy(
                block,
                launch.own(input + start),
                launch.own(Address::ccl(peer) + start),
                bytes,
            );
            launch.set(block, peer, Cell::Staged, flag);
        }
    }
}

/// Copies the rank's own term to `sum`, and adds the terms that its peers have staged for it.
fn add_staged(launch: &mut Launch, division: Division, (own, bytes): (Address, u64), sum: Address) {
    let (rank, ranks, batches) = (launch.rank, launch.ranks, division.batches(launch, bytes));
    for &Batch { core, start, bytes, flag } in &batches {
        let block = division.reader(launch, rank, core);
        launch.copy(block, (rank, own + start), (rank, sum + start), bytes);
        launch.peers().for_each(|peer| launch.set(block, rank, Cell::Seeded, flag * ranks + peer));
    }
    for peer in launch.peers() {
        for &Batch { core, start, bytes, flag } in &batches {
            let block = division.reader(launch, peer, core);
            launch.wait(block, rank, Cell::Seeded, flag * ranks + peer);
            launch.wait(block, peer, Cell::Staged, flag);
            launch.add(block, (peer, Address::ccl(rank) + start), (rank, sum + start), bytes);
        }
    }
}

pub fn small_reduce_scatter(launch: &mut Launch) {
    reduce_scatter(launch, Division::SMALL);
}

pub fn large_reduce_scatter(launch: &mut Launch) {
    reduce_scatter(launch, Division::large(launch));
}

pub fn spread_reduce_scatter(launch: &mut Launch) {
    reduce_scatter(launch, Division::spread(launch));
}

fn reduce_scatter(launch: &mut Launch, division: Division) {
    stage_for_peers(launch, division, |launch, peer| launch.user(Side::Input, peer));
    let (own, output) = (launch.user(Side::Input, launch.rank), launch.user(Side::Output, 0).0);
    add_staged(launch, division, own, output);
    division.close(launch);
}

pub fn large_all_to_all(launch: &mut Launch) {
    all_to_all(launch, Division::large(launch));
}

pub fn spread_all_to_all(launch: &mut Launch) {
    all_to_all(launch, Division::spread(launch));
}

fn all_to_all(launch: &mut Launch, division: Division) {
    stage_for_peers(launch, division, |launch, peer| launch.user(Side::Input, peer));
    let (rank, own) = (launch.rank, launch.user(Side::Input, launch.rank).0);
    for peer in 0..launch.ranks {
        let (output, bytes) = launch.user(Side::Output, peer);
        for Batch { core, start, bytes, flag } in division.batches(launch, bytes) {
            let block = division.reader(launch, peer, core);
            let from = if peer == rank { own } else { Address::ccl(rank) };
            if peer != rank {
                launch.wait(block, peer, Cell::Staged, flag);
            }
            launch.copy(block, (peer, from + start), (rank, output + start), bytes);
        }
    }
    division.close(launch);
}

/// Every rank adds every peer's whole buffer to its output.
pub fn one_shot_all_reduce(launch: &mut Launch) {
    let (rank, bytes, output) = (launch.rank, launch.bytes, launch.own(Address::OUTPUT));
    launch.copy(rank, (rank, Address::INPUT), (rank, STAGE), bytes);
    launch.peers().for_each(|peer| launch.set(rank, peer, Cell::Staged, 0));
    launch.copy(rank, (rank, Address::INPUT), output, bytes);
    for peer in launch.peers() {
        launch.set(rank, rank, Cell::Seeded, peer);
        launch.wait(peer, peer, Cell::Staged, 0);
        launch.wait(peer, rank, Cell::Seeded, peer);
        launch.add(peer, (peer, STAGE), output, bytes);
    }
}

pub fn two_shot_all_reduce(launch: &mut Launch) {
    all_reduce(launch, Division::SMALL);
}

pub fn large_all_reduce(launch: &mut Launch) {
    all_reduce(launch, Division::large(launch));
}

pub fn spread_all_reduce(launch: &mut Launch) {
    all_reduce(launch, Division::spread(launch));
}

/// Each rank sums one slice in its own buffer, and its peers read the sum from there.
fn all_reduce(launch: &mut Launch, division: Division) {
    let (rank, cut) = (launch.rank, launch.cut(launch.bytes, launch.ranks));
    let slice = |_: &Launch, owner| (Address::INPUT + cut.start(owner), cut.bytes(owner));
    stage_for_peers(launch, division, slice);
    add_staged(launch, division, slice(launch, rank), Address::ccl(rank));
    // The adders raise a counter. The rank's own block stands for it, as a flag has only one sender.
    let own = division.stager(launch, rank, 0);
    for peer in launch.peers() {
        launch.set(division.reader(launch, peer, 0), rank, Cell::Added, peer);
    }
    launch.peers().for_each(|peer| launch.wait(own, rank, Cell::Added, peer));
    launch.set_for_all(own, Cell::Reduced, 0);
    for owner in 0..launch.ranks {
        let block = division.stager(launch, owner, 0);
        launch.wait(block, owner, Cell::Reduced, 0);
        let output = launch.own(Address::OUTPUT + cut.start(owner));
        launch.copy(block, (owner, Address::ccl(owner)), output, cut.bytes(owner));
    }
    Division { first_reader: 0, ..division }.close(launch);
}

/// One block of each rank reads the root's whole buffer.
pub fn small_broadcast(launch: &mut Launch) {
    let (rank, root, bytes) = (launch.rank, launch.root, launch.bytes);
    if rank == root {
        launch.copy(0, (root, Address::INPUT), (root, STAGE), bytes);
        launch.peers().for_each(|peer| launch.set(0, peer, Cell::Staged, 0));
        launch.peers().for_each(|peer| launch.wait(0, peer, Cell::Done, 0));
    } else {
        launch.wait(0, root, Cell::Staged, 0);
        launch.copy(0, (root, STAGE), (rank, Address::OUTPUT), bytes);
        launch.set(0, root, Cell::Done, 0);
    }
}

/// The root's peers take its tiles in turn, and the others read each tile from the one that took it.
/// Of two ranks, both blocks read from the root.
pub fn large_broadcast(launch: &mut Launch) {
    let (rank, root, others) = (launch.rank, launch.root, launch.ranks - 1);
    let (blocks, relay_of) = (others.max(2), |block: Block| {
        let nth = block % others;
        nth + u32::from(nth >= root)
    });
    for tile in 0..launch.bytes.div_ceil(TILE) as u32 {
        let (block, start) = (tile % blocks, u64::from(tile) * TILE);
        let (relay, bytes) = (relay_of(block), TILE.min(launch.bytes - start));
        let (staged, output) = (STAGE + start, launch.own(Address::OUTPUT + start));
        if rank == root {
            launch.copy(block, (root, Address::INPUT + start), (root, staged), bytes);
            launch.set(block, relay, Cell::Staged, tile);
            continue;
        }
        let from = if rank == relay { root } else { relay };
        launch.wait(block, from, Cell::Staged, tile);
        if rank == relay && others > 1 {
            launch.copy(block, (root, staged), (rank, staged), bytes);
            for peer in launch.peers().filter(|&peer| peer != root) {
                launch.set(block, peer, Cell::Staged, tile);
            }
            launch.copy(block, (rank, staged), output, bytes);
        } else {
            launch.copy(block, (from, staged), output, bytes);
        }
    }
    for (block, relay) in (0..blocks).map(|block| (block, relay_of(block))) {
        if rank == root {
            launch.wait(block, relay, Cell::Done, block);
        } else if rank == relay {
            for peer in launch.peers().filter(|&peer| peer != root) {
                launch.wait(block, peer, Cell::Done, block);
            }
            launch.set(block, root, Cell::Done, block);
        } else {
            launch.set(block, relay, Cell::Done, block);
        }
    }
}
