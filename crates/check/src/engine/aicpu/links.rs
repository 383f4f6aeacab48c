//! Whether a Plan for the AICPU keeps the rules of a cluster's chip and of its kinds of link.

use std::collections::BTreeSet;

use hcclang_ir::aicpu::{CHANNEL_NOTIFIES, ChannelMap, DEVICE_NOTIFIES};
use hcclang_ir::{
    Action, Fault, FaultCode, Interrupt, Interrupted, Plan, Rank, Step, Target, Transfer,
};
use hcclang_topology::{Protocol, Topology};
use rustc_hash::FxHashMap;

use crate::orbits::{Orbits, Uses};
use crate::tally::{Site, Tally};
use crate::{CheckError, EnqueuedStep, flags};

const RECOMPILE: &str = "compile its source for this cluster, or let `generate` compile it anew";

/// A broken rule, with its details.
type LinkViolation = (FaultCode, &'static str, String);

/// The Plan is proved, and the cluster has its paths.
pub fn check(
    orbits: Orbits,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    let channels = orbits.channels();
    let (mut tally, mut over_roce) = (Tally::default(), BTreeSet::new());
    for (rank, steps) in orbits.listed() {
        let mut uses = Uses::default();
        for here in steps {
            interrupt.poll()?;
            let Some(peer) = here.step.peer(rank) else { continue };
            match &here.step.action {
                Action::Transfer(transfer) => {
                    uses.add((peer, transfer.layer), Some(roce_objection(rank, transfer)), here);
                }
                Action::Signal(flag) | Action::Wait(flag) => {
                    uses.add((peer, channels.layer_of_flag(rank, *flag)), None, here);
                }
                Action::Launch => {}
            }
        }
        let threads = orbits.plan().ranks[rank as usize].queues.iter().enumerate();
        let needed =
            threads.map(|(queue, steps)| super::notifies(rank, queue, steps)).sum::<usize>()
                + uses.subjects().len() * CHANNEL_NOTIFIES as usize;
        // By subject: whether its steps are known to keep the rules of RoCE.
        let mut passed_roce = vec![false; uses.subjects().len()];
        for shift in orbits.shifts() {
            interrupt.poll()?;
            let ends = |peer| [rank, peer].map(|end| orbits.apply(shift, end));
            let protocols = Vec::from_iter(uses.subjects().iter().map(|&(peer, layer)| {
                protocol(
                    topology,
                    ends(peer),
                    layer,
                    other_channels(&channels, [rank, peer], layer),
                )
            }));
            let has_news = |(protocol, &passed): (&Result<_, _>, &bool)| match protocol {
                Ok(protocol) => *protocol == Protocol::Roce && !passed,
                Err(_) => true,
            };
            let is_news = protocols.iter().zip(&passed_roce).any(has_news);
            for (passed, protocol) in passed_roce.iter_mut().zip(&protocols) {
                *passed |= *protocol == Ok(Protocol::Roce);
            }
            for &(nth, objection, here) in if is_news { uses.steps() } else { &[] } {
                let (peer, layer) = uses.subjects()[nth];
                let (code, title, detail) = match (&protocols[nth], objection) {
                    (Ok(Protocol::Roce), Some(objection)) => {
                        over_roce.extend(layer);
                        let Some((title, detail)) = objection else { continue };
                        passed_roce[nth] = false;
                        (FaultCode::RoceUnsupportedTransfer, title, detail)
                    }
                    (Ok(_), _) => continue,
                    (Err((code, title, detail)), _) => (*code, *title, detail.as_str()),
                };
                tally.add((title, [Site::of(Some(here.step)), Site::Unknown]), ends(peer), || {
                    let help = match code {
                        FaultCode::MissingPath => crate::paths::HELP,
                        _ => RECOMPILE,
                    };
                    Fault::new(code, title).label(orbits.label(here, shift)).note(detail).help(help)
                });
            }
            if !topology.chip().is_950() && needed > DEVICE_NOTIFIES as usize {
                let title = "the Plan needs more notifies than the device has";
                tally.add((title, [Site::Unknown; 2]), [orbits.apply(shift, rank)], || {
                    Fault::new(FaultCode::TooManyNotifies, title)
                        .limit(needed as u64, DEVICE_NOTIFIES.into())
                        .note(format!("rank {rank} needs {needed}, and an A2 or A3 has {DEVICE_NOTIFIES} for all of its communicators"))
                        .help("use an algorithm with fewer peers")
                });
            }
        }
    }
    let faults = tally.faults();
    if !faults.is_empty() || over_roce.is_empty() {
        return Ok(faults);
    }
    match check_late_writes(orbits, &over_roce, interrupt) {
        Ok(()) => Ok(Vec::new()),
        Err(CheckError::Interrupted(stop)) => Err(stop),
        Err(CheckError::Faults(faults)) => {
            Ok(faults.into_iter().map(|fault| fault.help(RECOMPILE)).collect())
        }
        Err(error) => Ok(vec![Fault::new(FaultCode::PlanTooLarge, error.to_string())]),
    }
}

/// The layers of a proved Plan that may be RoCE.
pub fn roce_layers(orbits: Orbits, interrupt: &Interrupt) -> Result<BTreeSet<u8>, Interrupted> {
    let (mut layers, mut unfit) = (BTreeSet::new(), BTreeSet::new());
    for (rank, transfer) in orbits.plan().transfers() {
        if transfer.places().any(|place| place.rank != rank) {
            if roce_objection(rank, transfer).is_none() { &mut layers } else { &mut unfit }
                .extend(transfer.layer);
        }
    }
    layers.retain(|layer| !unfit.contains(layer));
    // A lower layer may carry plain writes by chance, without waiting for them as RoCE demands.
    while !layers.is_empty() {
        match check_late_writes(orbits, &layers, interrupt) {
            Ok(()) => break,
            Err(CheckError::Interrupted(stop)) => return Err(stop),
            Err(_) => drop(layers.pop_first()),
        }
    }
    Ok(layers)
}

/// The layers of a pair's channels, other than the one that it takes for `layer`.
fn other_channels(
    channels: &ChannelMap,
    [a, b]: [Rank; 2],
    layer: Option<u8>,
) -> impl Iterator<Item = Option<u8>> {
    let number = move |layer| channels.of_transfer(a, b, layer);
    channels.layers(a, b).iter().copied().filter(move |&other| number(other) != number(layer))
}

/// The protocol of the channel that a pair takes for a layer. It must be none of the `others`.
fn protocol(
    topology: &Topology,
    [a, b]: [Rank; 2],
    layer: Option<u8>,
    mut others: impl Iterator<Item = Option<u8>>,
) -> Result<Protocol, LinkViolation> {
    let channel = topology
        .channel(a, b, layer)
        .map_err(|cause| (FaultCode::MissingPath, crate::paths::TITLE, cause.to_string()))?;
    let is_down = |[from, to]: [Rank; 2]| {
        topology.route(from, to, topology.lowest_common_layer(a, b)).is_err()
    };
    if layer.is_none()
        && !topology.links_down().is_empty()
        && [[a, b], [b, a]].into_iter().any(is_down)
    {
        let detail =
            format!("an operator cannot see that the first link between ranks {a} and {b} is down");
        return Err((
            FaultCode::DefaultLinkDown,
            "a step names no layer, and would take a link that is down",
            detail,
        ));
    }
    if others.any(|other| topology.channel(a, b, other) == Ok(channel)) {
        let (chip, protocol) = (topology.chip(), channel.protocol);
        let detail =
            format!("chip {chip} has one {protocol} channel to a peer, whatever its layer");
        return Err((FaultCode::AliasedLayers, "two layers of a pair are one channel", detail));
    }
    Ok(channel.protocol)
}

/// RoCE carries only plain writes between the HCCL buffers. For any other transfer, gives the title
/// and the detail of the fault.
fn roce_objection(rank: Rank, transfer: &Transfer) -> Option<(&'static str, &'static str)> {
    Some(if transfer.dst.rank == rank {
        ("a read crosses RoCE", "nothing waits for the data of a read over RoCE")
    } else if transfer.sources.len() > 1 {
        ("a reducing write crosses RoCE", "the signal that follows it may overtake the reduction")
    } else if transfer.places().any(|place| place.buffer.side().is_some()) {
        ("a transfer over RoCE uses a user's buffer", "both of its ends must lie in HCCL buffers")
    } else if transfer.layer.is_none() {
        ("a transfer over RoCE names no layer", "an operator uses RoCE only on the layers named")
    } else {
        return None;
    })
}

/// A write over RoCE only starts when its queue comes to it, and is known to be complete once the
/// peer has taken the channel's next signal. The proof has covered the earliest time; this proves
/// the Plan again with each such write at the latest.
fn check_late_writes(
    orbits: Orbits,
    layers: &BTreeSet<u8>,
    interrupt: &Interrupt,
) -> Result<(), CheckError> {
    const NOTE: &str = "a write over RoCE is complete only when the peer has taken a later signal of the same channel";
    let (plan, channels) = (orbits.plan(), orbits.channels());
    let mut events = orbits.events(interrupt)?;
    flags::run(&mut events, interrupt)?;
    let mut late = Plan { target: Target::GENERIC, ..plan.clone() };
    // By the rank, queue and index of a wait: the writes that are complete with it.
    let mut landed = FxHashMap::<_, Vec<Step>>::default();
    let mut tally = Tally::default();
    for (rank, part) in (0..).zip(&mut late.ranks) {
        for (queue, steps) in part.queues.iter_mut().enumerate() {
            let mut next_signals = FxHashMap::default();
            for (index, step) in steps.iter_mut().enumerate().rev() {
                let Some(channel) = EnqueuedStep::of(plan, &channels, rank, queue, index).channel
                else {
                    continue;
                };
                let id = events.at(rank, queue as u32, index as u32);
                let Action::Transfer(write) = &step.action else {
                    next_signals.insert(channel, id);
                    continue;
                };
                let peer = write.dst.rank;
                if peer == rank || write.layer.is_none_or(|layer| !layers.contains(&layer)) {
                    continue;
                }
                // Where a pair's layers count as one channel, its flags are on the first alone.
                let has_flags =
                    channels.count(rank, peer) > 1 || channels.layers(rank, peer)[0] == write.layer;
                let signal = next_signals.get(&channel).filter(|_| has_flags);
                let Some(wait) = signal.and_then(|&signal| events.step(events.get(signal).link))
                else {
                    let title = "no signal follows a write over RoCE on its channel";
                    tally.add((title, [events.site(id), Site::Unknown]), [rank], || {
                        Fault::new(FaultCode::RoceUnsignalledWrite, title)
                            .label(events.label(id, ""))
                            .note(NOTE)
                    });
                    continue;
                };
                let write = std::mem::replace(step, Step { action: Action::Launch, source: None });
                landed
                    .entry((wait.rank, wait.queue, wait.index))
                    .or_default()
                    .push(orbits.seen_from(peer, write));
            }
        }
    }
    tally.finish().map_err(|error| orbits.spread(error))?;
    drop(events);
    for (rank, part) in (0..).zip(&mut late.ranks) {
        for (queue, steps) in part.queues.iter_mut().enumerate() {
            let followed =
                std::mem::take(steps).into_iter().enumerate().flat_map(|(index, step)| {
                    let writes = landed.remove(&(rank, queue, index)).unwrap_or_default();
                    std::iter::once(step).chain(writes.into_iter().rev())
                });
            *steps = followed.collect();
        }
    }
    match orbits.prove(late, interrupt) {
        Err(CheckError::Faults(faults)) => {
            Err(CheckError::Faults(faults.into_iter().map(|fault| fault.note(NOTE)).collect()))
        }
        other => other.map(drop),
    }
}
