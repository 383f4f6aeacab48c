//! Other people's kernels for the vector cores, as their descriptions say that they move data.
//! These Plans are only timed, so all their transfers name the start of one buffer.

use hcclang_ir::{
    Action, BufferId, BufferShape, CallSizes, Collective, CollectiveKind, Counts, Flag, FlagKind,
    Interrupt, Origin, Piece, Place, Plan, Rank, RankPlan, Slot, SlotKind, Step, Target, Transfer,
};
use hcclang_simulate::time_of;
use hcclang_topology::Topology;

fn moved(from: Rank, to: Rank, bytes: u64) -> Action {
    let place = |rank, at| Place { rank, buffer: BufferId::slot(0), at };
    let (piece, dst) = (Piece { length: 0, from: 0, to: bytes, blocks: 1 }, place(to, 1));
    let sources = [place(from, 0)][..].into();
    let transfer = Transfer { piece, dst, sources, layer: None, done: None, atomic: false };
    Action::Transfer(Box::new(transfer))
}

fn flag(peer: Rank, index: u32) -> Flag {
    Flag { peer, kind: FlagKind::Plain, index }
}

/// The microseconds of one launch on buffers of so many bytes. `steps` gives those of a block, from
/// the ranks, its rank and its index.
fn launch_us(
    cluster: &str,
    blocks: u32,
    bytes: u64,
    steps: impl Fn(u32, Rank, u32) -> Vec<Action>,
) -> f64 {
    let topology = Topology::preset(cluster).unwrap();
    let ranks = topology.ranks();
    let part = |rank| {
        let [start, end] = [1, 2].map(|nth| move |block| flag(rank, nth * 1000 + block));
        let starts = (0..blocks).map(start).map(Action::Signal);
        let stream = [Action::Launch].into_iter().chain(starts);
        let stream = Vec::from_iter(stream.chain((0..blocks).map(end).map(Action::Wait)));
        let block = |block| {
            let own = steps(ranks, rank, block);
            [vec![Action::Wait(start(block))], own, vec![Action::Signal(end(block))]].concat()
        };
        let step = |action| Step { action, source: None };
        let queues = [stream].into_iter().chain((0..blocks).map(block));
        let shape = BufferShape { blocks: 1, width: bytes + 1 };
        RankPlan {
            slots: vec![Slot { kind: SlotKind::Scratch, shape }],
            queues: queues.map(|actions| actions.into_iter().map(step).collect()).collect(),
        }
    };
    let plan = Plan {
        name: "kernel".to_owned(),
        collective: Collective::new(CollectiveKind::AllReduce, ranks, 0, false).unwrap(),
        target: Target::AIV_RECORDED,
        origin: Origin::Recorded,
        counts: Counts::Exactly { count: bytes, element_bytes: 1, layout: None },
        grain: bytes,
        ranks: (0..ranks).map(part).collect(),
    };
    let call = CallSizes::uniform(&plan.collective, bytes, 1);
    time_of(&plan, &call, &topology, &Interrupt::default()).unwrap().0 * 1e6
}

pub fn empty_us(cluster: &str, blocks: u32) -> f64 {
    launch_us(cluster, blocks, 1, |_, _, _| Vec::new())
}

/// The kernel reads its own clock, so its launch does not count.
pub fn tiled_read_us(cluster: &str, tiles: u64) -> f64 {
    let steps = |_, rank, _| vec![moved(1, 0, 4096); if rank == 0 { tiles as usize } else { 0 }];
    launch_us(cluster, 1, tiles * 4096, steps) - empty_us(cluster, 1)
}

/// 24 blocks add 258 tiles of 64 KiB to their owners. After a barrier, each owner's blocks write its
/// tiles to all peers.
pub fn all_reduce_us(cluster: &str) -> f64 {
    const BLOCKS: u32 = 24;
    const TILES: u32 = 258;
    const TILE: u64 = 64 << 10;
    launch_us(cluster, BLOCKS, u64::from(TILES) * TILE, |ranks, rank, block| {
        let tiles = block * TILES / BLOCKS..(block + 1) * TILES / BLOCKS;
        let mut steps = Vec::from_iter(tiles.map(|tile| moved(rank, tile % ranks, TILE)));
        let peers = (1..ranks).map(|shift| (rank + shift) % ranks);
        steps.push(Action::Signal(flag(rank, block)));
        if block == 0 {
            steps.extend((0..BLOCKS).map(|other| Action::Wait(flag(rank, other))));
            steps.extend(peers.clone().map(|peer| Action::Signal(flag(peer, 0))));
            steps.extend(peers.clone().map(|peer| Action::Wait(flag(peer, 0))));
            steps.extend((0..BLOCKS).map(|other| Action::Signal(flag(rank, BLOCKS + other))));
        }
        steps.push(Action::Wait(flag(rank, BLOCKS + block)));
        // Each tile goes to each peer in turn, and the blocks share these bytes equally.
        let all =
            u64::from((rank..TILES).step_by(ranks as usize).len() as u32 * (ranks - 1)) * TILE;
        let [start, end] = [block, block + 1].map(|nth| all * u64::from(nth) / u64::from(BLOCKS));
        let writes = (0..)
            .zip(peers.cycle())
            .take(end.div_ceil(TILE) as usize)
            .skip((start / TILE) as usize);
        steps.extend(writes.map(|(nth, peer): (u64, _)| {
            moved(rank, peer, end.min((nth + 1) * TILE) - start.max(nth * TILE))
        }));
        steps
    })
}

/// Each of 48 blocks writes its part of the tokens to every rank, and copies out what its
/// counterparts wrote. The ranks get equal shares, and no arithmetic is counted.
pub fn exchange_us(cluster: &str, bytes: u64) -> f64 {
    const BLOCKS: u32 = 48;
    launch_us(cluster, BLOCKS, bytes, |ranks, rank, block| {
        let (peers, share) =
            ((0..ranks).map(|nth| (block + nth) % ranks), bytes / u64::from(BLOCKS));
        let write =
            |peer| [moved(rank, peer, share / u64::from(ranks)), Action::Signal(flag(peer, block))];
        let waits = peers.clone().map(|peer| Action::Wait(flag(peer, block)));
        peers.flat_map(write).chain(waits).chain([moved(rank, rank, share)]).collect()
    })
}
