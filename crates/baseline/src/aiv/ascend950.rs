//! The kernels of the 950. All reduce in a fixed order. Each opens with a meeting of its blocks, which
//! have read the call's number, and most close with a barrier of all ranks.

use hcclang_ir::{Rank, Side};

use super::launch::{Block, Cell, Launch};
use crate::stage::Address;

/// Up to this size of a block, a call is small.
pub const SMALL_BYTES: u64 = 512 << 10;
/// Small calls of up to so many bytes in all alternate between two banks, and need no barrier.
const BANK_BYTES: u64 = 8 << 20;

/// A rank's buffer has a region for what it stages for each peer, and one for what it has of each.
fn outbox(launch: &Launch, peer: Rank) -> Address {
    Address::ccl(launch.ranks + peer)
}

fn inbox(peer: Rank) -> Address {
    Address::ccl(peer)
}

fn close(launch: &mut Launch) {
    launch.meet();
    launch.handshake_with_all(Cell::Closing);
}

fn close_unless_banked(launch: &mut Launch) {
    if launch.bytes > SMALL_BYTES || launch.bytes * u64::from(launch.ranks) > BANK_BYTES {
        close(launch);
    }
}

/// The blocks that read from each peer, where one more for each stages the data.
fn readers(launch: &Launch) -> u32 {
    launch.blocks / launch.ranks - 1
}

fn reader(launch: &Launch, peer: Rank, core: u32) -> Block {
    launch.ranks + peer * readers(launch) + core
}

pub fn small_all_gather(launch: &mut Launch) {
    launch.meet();
    let (rank, bytes, blocks) = (launch.rank, launch.bytes, launch.blocks.min(launch.ranks));
    let cut = launch.cut(bytes, blocks);
    for (block, start) in (0..blocks).map(|block| (block, cut.start(block))) {
        launch.copy(
            block,
            (rank, Address::INPUT + start),
            (rank, inbox(0) + start),
            cut.bytes(block),
        );
    }
    launch.meet();
    launch.peers().for_each(|peer| launch.set(peer % blocks, peer, Cell::Staged, 0));
    for peer in 0..launch.ranks {
        if peer != rank {
            launch.wait(peer % blocks, peer, Cell::Staged, 0);
        }
        launch.copy(
            peer % blocks,
            (peer, inbox(0)),
            (rank, launch.user(Side::Output, peer).0),
            bytes,
        );
    }
    launch.handshake_with_all(Cell::Done);
    close_unless_banked(launch);
}

/// Each staging block has a slice, and each reader takes its part of every slice.
pub fn large_all_gather(launch: &mut Launch) {
    launch.meet();
    let (rank, ranks, cores) = (launch.rank, launch.ranks, readers(launch));
    let cut = launch.cut(launch.bytes, ranks * cores);
    for (part, start) in (0..ranks * cores).map(|part| (part, cut.start(part))) {
        let block = part / cores;
        launch.copy(
            block,
            (rank, Address::INPUT + start),
            (rank, inbox(0) + start),
            cut.bytes(part),
        );
        launch.set_for_all(block, Cell::Staged, part);
    }
    for peer in 0..ranks {
        let output = launch.user(Side::Output, peer).0;
        for part in (0..ranks * cores).map(|nth| (nth + rank * cores) % (ranks * cores)) {
            let (block, start) = (reader(launch, peer, part % cores), cut.start(part));
            launch.wait(block, peer, Cell::Staged, part);
            launch.copy(block, (peer, inbox(0) + start), (rank, output + start), cut.bytes(part));
        }
    }
    close_unless_banked(launch);
}

/// Every rank writes its whole buffer to every other, and one block adds them all.
pub fn one_shot_all_reduce(launch: &mut Launch) {
    launch.meet();
    let (rank, bytes, adder) = (launch.rank, launch.bytes, launch.blocks - 1);
    for (peer, block) in (0..launch.ranks).zip((0..launch.blocks).cycle()) {
        launch.copy(block, (rank, Address::INPUT), (peer, inbox(rank)), bytes);
        launch.set(block, peer, Cell::Staged, 0);
    }
    launch.meet();
    for peer in 0..launch.ranks {
        launch.wait(adder, peer, Cell::Staged, 0);
        let put = if peer == 0 { Launch::copy } else { Launch::add };
        put(launch, adder, (rank, inbox(peer)), (rank, Address::OUTPUT), bytes);
    }
    close(launch);
}

/// Stages a part for each rank, and fetches the rank's own part from each into an inbox. `fetches`
/// says which are fetched. A reader then sets a flag for the one that adds.
fn stage_and_fetch(
    launch: &mut Launch,
    part: impl Fn(&Launch, Rank) -> (Address, u64),
    fetches: impl Fn(Rank) -> bool,
) {
    let (rank, cores) = (launch.rank, readers(launch));
    for peer in 0..launch.ranks {
        let (input, bytes) = part(launch, peer);
        let (cut, staged) = (launch.cut(bytes, cores), outbox(launch, peer));
        for (core, start) in (0..cores).map(|core| (core, cut.start(core))) {
            launch.copy(peer, (rank, input + start), (rank, staged + start), cut.bytes(core));
            launch.set(peer, peer, Cell::Staged, core);
        }
    }
    let (cut, staged) = (launch.cut(part(launch, rank).1, cores), outbox(launch, rank));
    for (peer, core) in (0..launch.ranks).flat_map(|peer| (0..cores).map(move |core| (peer, core)))
    {
        let (block, start) = (reader(launch, peer, core), cut.start(core));
        launch.wait(block, peer, Cell::Staged, core);
        if fetches(peer) {
            launch.copy(
                block,
                (peer, staged + start),
                (rank, inbox(peer) + start),
                cut.bytes(core),
            );
        }
        launch.set(block, rank, Cell::Added, block);
    }
}

pub fn two_shot_all_reduce(launch: &mut Launch) {
    launch.meet();
    let (rank, cores, slices) =
        (launch.rank, readers(launch), launch.cut(launch.bytes, launch.ranks));
    stage_and_fetch(
        launch,
        |_, owner| (Address::INPUT + slices.start(owner), slices.bytes(owner)),
        |_| true,
    );
    let cut = launch.cut(slices.bytes(rank), cores);
    for (core, start) in (0..cores).map(|core| (core, cut.start(core))) {
        let block = reader(launch, rank, core);
        for peer in 0..launch.ranks {
            launch.wait(block, rank, Cell::Added, reader(launch, peer, core));
            if peer != rank {
                launch.add(
                    block,
                    (rank, inbox(peer) + start),
                    (rank, inbox(rank) + start),
                    cut.bytes(core),
                );
            }
        }
        launch.set_for_all(block, Cell::Reduced, core);
    }
    for owner in 0..launch.ranks {
        let (cut, output) =
            (launch.cut(slices.bytes(owner), cores), Address::OUTPUT + slices.start(owner));
        for (core, start) in (0..cores).map(|core| (core, cut.start(core))) {
            let block = reader(launch, owner, core);
            launch.wait(block, owner, Cell::Reduced, core);
            launch.copy(
                block,
                (owner, inbox(owner) + start),
                (rank, output + start),
                cut.bytes(core),
            );
        }
    }
    close(launch);
}

/// Each rank writes a slice of its input to each owner, and the owner's last blocks add them in
/// the first inbox. `takers` then read the sums.
fn push_and_add(launch: &mut Launch, takers: std::ops::Range<Rank>) {
    launch.meet();
    let (rank, ranks) = (launch.rank, launch.ranks);
    let (cores, slices) = ((launch.blocks / (ranks + 1)).max(1), launch.cut(launch.bytes, ranks));
    let parts = (0..ranks).flat_map(|owner| (0..cores).map(move |core| (owner, core)));
    let parts = Vec::from_iter(parts.map(|(owner, core)| {
        let cut = launch.cut(slices.bytes(owner), cores);
        (owner, core, (owner * cores + core) % launch.blocks, cut.start(core), cut.bytes(core))
    }));
    for &(owner, core, block, start, bytes) in &parts {
        let input = Address::INPUT + slices.start(owner) + start;
        launch.copy(block, (rank, input), (owner, inbox(rank) + start), bytes);
        launch.set(block, owner, Cell::Staged, core);
    }
    for &(_, core, _, start, bytes) in parts.iter().filter(|part| part.0 == rank) {
        let block = (ranks * cores + core).min(launch.blocks - 1);
        for peer in 0..ranks {
            launch.wait(block, peer, Cell::Staged, core);
            if peer > 0 {
                launch.add(block, (rank, inbox(peer) + start), (rank, inbox(0) + start), bytes);
            }
        }
        takers.clone().for_each(|taker| launch.set(block, taker, Cell::Reduced, core));
    }
    for &(owner, core, block, start, bytes) in parts.iter().filter(|_| takers.contains(&rank)) {
        launch.wait(block, owner, Cell::Reduced, core);
        let output = Address::OUTPUT + slices.start(owner) + start;
        launch.copy(block, (owner, inbox(0) + start), (rank, output), bytes);
    }
}

/// For more ranks than leave two blocks for each.
pub fn pushed_all_reduce(launch: &mut Launch) {
    push_and_add(launch, 0..launch.ranks);
    close(launch);
}

pub fn reduce(launch: &mut Launch) {
    push_and_add(launch, launch.root..launch.root + 1);
    launch.meet();
    close(launch);
}

/// Fetches all terms, and adds them in pairs.
pub fn small_reduce_scatter(launch: &mut Launch) {
    launch.meet();
    let (rank, bytes, blocks) = (launch.rank, launch.bytes, launch.blocks);
    for peer in 0..launch.ranks {
        let input = launch.user(Side::Input, peer).0;
        launch.copy(peer % blocks, (rank, input), (rank, outbox(launch, peer)), bytes);
        launch.set(peer % blocks, peer, Cell::Staged, 0);
    }
    for peer in 0..launch.ranks {
        launch.wait(peer % blocks, peer, Cell::Staged, 0);
        launch.copy(peer % blocks, (peer, outbox(launch, rank)), (rank, inbox(peer)), bytes);
        launch.set(peer % blocks, peer, Cell::Done, 0);
    }
    launch.meet();
    let mut terms = launch.ranks;
    while terms > 1 {
        let half = terms.next_power_of_two() / 2;
        for back in half..terms {
            let front = back - half;
            if terms < launch.ranks {
                launch.set(back % blocks, rank, Cell::Added, back);
                launch.wait(front % blocks, rank, Cell::Added, back);
            }
            launch.add(front % blocks, (rank, inbox(back)), (rank, inbox(front)), bytes);
        }
        terms = half;
    }
    launch.copy(0, (rank, inbox(0)), (rank, Address::OUTPUT), bytes);
    (0..launch.ranks).for_each(|peer| launch.wait(peer % blocks, peer, Cell::Done, 0));
    close_unless_banked(launch);
}

/// The readers of rank 0 copy its term to the output, and add the others' there.
pub fn large_reduce_scatter(launch: &mut Launch) {
    launch.meet();
    stage_and_fetch(launch, |launch, peer| launch.user(Side::Input, peer), |peer| peer > 0);
    let (rank, cores) = (launch.rank, readers(launch));
    let cut = launch.cut(launch.bytes, cores);
    for (core, start) in (0..cores).map(|core| (core, cut.start(core))) {
        let (block, output) = (reader(launch, 0, core), launch.own(Address::OUTPUT + start));
        for peer in 0..launch.ranks {
            launch.wait(block, rank, Cell::Added, reader(launch, peer, core));
            match peer {
                0 => launch.copy(block, (0, outbox(launch, rank) + start), output, cut.bytes(core)),
                _ => launch.add(block, (rank, inbox(peer) + start), output, cut.bytes(core)),
            }
        }
    }
    close(launch);
}

/// Each block writes to one peer, and copies out what that peer wrote.
pub fn small_all_to_all(launch: &mut Launch) {
    launch.meet();
    let (rank, bytes) = (launch.rank, launch.bytes);
    for peer in 0..launch.ranks {
        launch.copy(peer, (rank, launch.user(Side::Input, peer).0), (peer, inbox(rank)), bytes);
        launch.handshake(peer, peer, Cell::Staged, 0);
        launch.copy(peer, (rank, inbox(peer)), (rank, launch.user(Side::Output, peer).0), bytes);
    }
    close_unless_banked(launch);
}

pub fn large_all_to_all(launch: &mut Launch) {
    launch.meet();
    exchange_slices(launch);
    close_unless_banked(launch);
}

/// Each pair of blocks first shakes hands twice.
pub fn all_to_all_v(launch: &mut Launch) {
    launch.meet();
    for cell in [Cell::Entered, Cell::Done] {
        for (block, peer, core) in slices(launch) {
            launch.set(block, peer, cell, core);
        }
        for (block, peer, core) in slices(launch) {
            launch.wait(block, peer, cell, core);
        }
    }
    exchange_slices(launch);
    launch.meet();
    close(launch);
}

/// The blocks that serve one peer in an All2All.
fn cores_for_peer(launch: &Launch) -> u32 {
    (launch.blocks / launch.ranks).max(1)
}

/// Each slice of an All2All, as its block, its peer and its index among that peer's.
fn slices(launch: &Launch) -> impl Iterator<Item = (Block, Rank, u32)> + use<> {
    let (blocks, cores) = (launch.blocks, cores_for_peer(launch));
    (0..launch.ranks * cores).map(move |nth| (nth % blocks, nth / cores, nth % cores))
}

/// Each block stages a slice for one peer, and reads a slice from it.
fn exchange_slices(launch: &mut Launch) {
    let (rank, cores) = (launch.rank, cores_for_peer(launch));
    for (block, peer, core) in slices(launch) {
        let (input, bytes) = launch.user(Side::Input, peer);
        let (cut, staged) = (launch.cut(bytes, cores), outbox(launch, peer));
        let start = cut.start(core);
        launch.copy(block, (rank, input + start), (rank, staged + start), cut.bytes(core));
        launch.set(block, peer, Cell::Staged, core);
    }
    for (block, peer, core) in slices(launch) {
        let (output, bytes) = launch.user(Side::Output, peer);
        let (cut, staged) = (launch.cut(bytes, cores), outbox(launch, rank));
        let start = cut.start(core);
        launch.wait(block, peer, Cell::Staged, core);
        launch.copy(block, (peer, staged + start), (rank, output + start), cut.bytes(core));
    }
}

pub fn scatter(launch: &mut Launch) {
    launch.meet();
    let (rank, root, bytes, blocks) = (launch.rank, launch.root, launch.bytes, launch.blocks);
    for peer in (0..launch.ranks).filter(|_| rank == root) {
        launch.copy(
            peer % blocks,
            (root, launch.user(Side::Input, peer).0),
            (peer, inbox(0)),
            bytes,
        );
    }
    launch.handshake_with_all(Cell::Staged);
    launch.copy(root % blocks, (rank, inbox(0)), (rank, Address::OUTPUT), bytes);
    close(launch);
}

/// The root writes a slice to each rank, and all read each slice from there. Up to two blocks share one.
pub fn broadcast(launch: &mut Launch) {
    launch.meet();
    let (rank, root, blocks) = (launch.rank, launch.root, launch.blocks);
    let cores = (blocks / launch.ranks).clamp(1, 2);
    let (parts, cut) = (0..launch.ranks * cores, launch.cut(launch.bytes, launch.ranks * cores));
    for (part, start) in parts.clone().filter(|_| rank == root).map(|it| (it, cut.start(it))) {
        let (block, owner) = (part % blocks, part / cores);
        launch.copy(
            block,
            (root, Address::INPUT + start),
            (owner, inbox(0) + start),
            cut.bytes(part),
        );
        (0..launch.ranks)
            .for_each(|to| launch.set(block, owner, Cell::Staged, to * cores + part % cores));
    }
    for part in parts.clone() {
        launch.wait(part % blocks, root, Cell::Staged, part);
        launch.set(part % blocks, part / cores, Cell::Reduced, part % cores);
    }
    for (part, start) in parts.map(|part| (part, cut.start(part))) {
        let (block, owner) = (part % blocks, part / cores);
        launch.wait(block, owner, Cell::Reduced, part % cores);
        launch.copy(
            block,
            (owner, inbox(0) + start),
            (rank, Address::OUTPUT + start),
            cut.bytes(part),
        );
    }
    close(launch);
}
