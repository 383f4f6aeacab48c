//! The algorithms of some submissions to the HCCL contest, as their authors describe them.

use hcclang_ir::{
    Action, Collective, CollectiveKind as K, Origin, Place, Plan, Rank, Side, Transfer,
};
use hcclang_topology::Topology;

use crate::plans::{self, piece, push, signal, user, wait};

/// Starts `dst = src` or `dst += src` on units `from..to` of a block, with this done flag.
fn start(units: (u64, u64), dst: Place, src: Place, reduces: bool, done: u32) -> Action {
    let sources = reduces.then_some(dst).into_iter().chain([src]).collect();
    let piece = piece(units.0, units.1);
    Action::Transfer(Box::new(Transfer {
        piece,
        dst,
        sources,
        layer: None,
        done: Some(done),
        atomic: false,
    }))
}

/// Starts to add `width` units, from `at` on, of `from`'s share to the output of `to`, or to copy them.
fn contribute(
    plan: &Plan,
    (from, to): (Rank, Rank),
    (at, width): (u64, u64),
    adds: bool,
    done: u32,
) -> Action {
    let block = u64::from(to) * plan.grain;
    let (dst, src) = (user(plan, to, Side::Output, at), user(plan, from, Side::Input, block + at));
    start((at, at + width), dst, src, adds, done)
}

/// An empty Plan that is marked as recorded, so the checker proves only a single call of it.
fn open(kind: K, topology: &Topology, grain: u64) -> Plan {
    let mut plan = plans::empty(Collective::new(kind, topology.ranks(), 0, false).unwrap(), grain);
    plan.origin = Origin::Recorded;
    plan
}

fn exchange_flags(peers: &[Rank], flag: u32) -> Vec<Action> {
    let signals = peers.iter().map(|&peer| signal(peer, flag));
    signals.chain(peers.iter().map(|&peer| wait(peer, flag))).collect()
}

fn others(topology: &Topology, rank: Rank) -> Vec<Rank> {
    (0..topology.ranks()).filter(|&peer| peer != rank).collect()
}

/// The root writes each block once its receiver is ready. `relayed` 88ths of every block for
/// another server go through each of the root's neighbours.
pub fn scatter(topology: &Topology, relayed: u64) -> Plan {
    let mut plan = open(K::Scatter, topology, 88);
    let (near, all) = (topology.servers()[0].len() as u32, topology.ranks());
    let helpers = if relayed > 0 { 1..near } else { 0..0 };
    let (mut root, mut ends) = (vec![Action::Launch], Vec::new());
    root.push(contribute(&plan, (0, 0), (0, 88), false, 0));
    root.extend((1..all).map(|peer| wait(peer, 0)));
    for rank in 1..all {
        push(&mut plan, rank, 0, [Action::Launch, signal(0, 0)]);
    }
    for helper in helpers.clone() {
        let units = (u64::from(helper - 1) * relayed, u64::from(helper) * relayed);
        for far in near..all {
            let (slot, done) = (plans::new_slot(&mut plan, helper, 1, relayed), helper * all + far);
            let src = user(&plan, 0, Side::Input, u64::from(far) * 88 + units.0);
            root.push(start(units, slot, src, false, done));
            ends.push((far, [wait(0, done), signal(helper, far)]));
            let forward = start(units, user(&plan, far, Side::Output, units.0), slot, false, 0);
            push(&mut plan, helper, 0, [wait(0, far), forward, wait(helper, 0), signal(far, 0)]);
            push(&mut plan, far, 0, [wait(helper, 0)]);
        }
    }
    for rank in 1..all {
        let at = if rank < near { 0 } else { helpers.len() as u64 * relayed };
        root.push(contribute(&plan, (0, rank), (at, 88 - at), false, rank));
        ends.push((all, [wait(0, rank), signal(rank, 0)]));
        push(&mut plan, rank, 0, [wait(0, 0)]);
    }
    ends.sort_by_key(|end| end.0);
    root.extend(ends.into_iter().flat_map(|end| end.1).chain([wait(0, 0)]));
    push(&mut plan, 0, 0, root);
    plan
}

/// The output has a stripe for each rank. In each round, every stripe reads from another source.
pub fn striped_reads(topology: &Topology) -> Plan {
    let all = topology.ranks();
    let mut plan = open(K::ReduceScatter, topology, all.into());
    for rank in 0..all {
        let mut steps = vec![Action::Launch];
        steps.extend(exchange_flags(&others(topology, rank), 0));
        for round in 0..all {
            steps.extend((0..all).map(|stripe| {
                contribute(
                    &plan,
                    ((stripe + round) % all, rank),
                    (stripe.into(), 1),
                    round > 0,
                    stripe,
                )
            }));
            steps.extend((0..all).map(|stripe| wait(rank, stripe)));
        }
        steps.extend(exchange_flags(&others(topology, rank), 1));
        push(&mut plan, rank, 0, steps);
    }
    plan
}

/// Each rank copies its own share. Then its peers add theirs, to rotating stripes.
pub fn striped_writes(topology: &Topology) -> Plan {
    let (all, stripes) = (topology.ranks(), topology.ranks() - 1);
    let mut plan = open(K::ReduceScatter, topology, stripes.into());
    for rank in 0..all {
        let own = contribute(&plan, (rank, rank), (0, plan.grain), false, 0);
        let mut steps = vec![Action::Launch, own, wait(rank, 0)];
        steps.extend(exchange_flags(&others(topology, rank), 0));
        for round in 0..stripes {
            steps.extend((0..stripes).map(|nth| {
                let stripe = ((nth + round) % stripes).into();
                contribute(&plan, (rank, (rank + 1 + nth) % all), (stripe, 1), true, nth)
            }));
            steps.extend((0..stripes).map(|nth| wait(rank, nth)));
            steps.extend(exchange_flags(&others(topology, rank), round + 1));
        }
        push(&mut plan, rank, 0, steps);
    }
    plan
}

/// For two equal servers. Each die adds its peers' shares to one half of the output, and then to
/// the other: over the mesh in rotating stripes, and over the Clos from one peer at a time.
pub fn direct_pull(topology: &Topology) -> Plan {
    let (all, size) = (topology.ranks(), topology.ranks() / 2);
    let half = u64::from(size - 1);
    let mut plan = open(K::ReduceScatter, topology, 2 * half);
    for (rank, die) in (0..all).flat_map(|rank| [(rank, 0), (rank, 1)]) {
        let mut peers = others(topology, rank);
        peers.retain(|peer| (peer / size != rank / size) == (die == 1));
        let between = |die: u32, phase: u32| all + 2 * phase + die;
        let mut steps = vec![if die == 0 { signal(rank, 2 * all) } else { wait(rank, 2 * all) }];
        for phase in 0..2 {
            let base = u64::from((die + phase) % 2) * half;
            steps.push(Action::Launch);
            if phase == 0 {
                steps.push(contribute(&plan, (rank, rank), (base, half), false, peers[0]));
                steps.extend(exchange_flags(&peers, 0).into_iter().chain([wait(rank, peers[0])]));
            }
            for round in 0..peers.len() as u32 {
                let parts = (0..).zip(&peers).filter_map(|(nth, &peer)| match die {
                    0 => Some((peer, (base + u64::from(nth + round) % half, 1))),
                    _ => ((peer + rank + round) % size == 0).then_some((peer, (base, half))),
                });
                let reads = parts
                    .clone()
                    .map(|(peer, part)| contribute(&plan, (peer, rank), part, true, peer));
                steps.extend(reads.chain(parts.map(|(peer, _)| wait(rank, peer))));
            }
            steps.extend(if phase == 1 { exchange_flags(&peers, 1) } else { Vec::new() });
            steps.extend((phase == 0 || die == 1).then(|| signal(rank, between(die, phase))));
            steps.extend((phase == 0 || die == 0).then(|| wait(rank, between(1 - die, phase))));
        }
        push(&mut plan, rank, die as usize, steps);
    }
    plan
}
