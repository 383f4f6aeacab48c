//! Settles which link each transfer takes on a known cluster.

use std::collections::BTreeSet;

use hcclang_ir::aicpu::ChannelMap;
use hcclang_ir::{Interrupt, Interrupted, Rank, Shift};
use hcclang_topology::{Protocol, Topology};
use rustc_hash::FxHashMap;

use super::subgroup;
use crate::task::TaskList;

/// The channels that the tasks use, between the representatives and their peers.
pub fn channel_map(work: &TaskList) -> ChannelMap {
    let ends = if work.orbits.is_plain() { 1 } else { 2 };
    let pairs = work.tasks.iter().flat_map(|task| {
        let (rank, peer) = task.ranks();
        let pairs = [(rank, peer), work.orbits.pair(peer, rank)];
        pairs.into_iter().take(ends).map(|(a, b)| (a, b, task.control.layer))
    });
    pairs.collect()
}

/// How a transfer crosses its link.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Crossing {
    /// The layer that it names.
    layer: Option<u8>,
    over_roce: bool,
}

/// Marks the transfers on layers that have RoCE, and names a transfer's layer wherever an operator
/// must know it: on those layers, where a lower link is down, and where the pair's other transfers
/// name theirs. The rest name none, so that the Plan also serves other clusters. A transfer that
/// has no channel is left for the checker to name.
///
/// The images of a transfer may cross different kinds of link. The tasks are then restricted to the
/// shifts that keep the kinds apart. If that makes too many tasks, all images take the highest layer
/// that one of them needs. So do groups that differ in shape.
pub fn resolve(
    work: &mut TaskList,
    topology: &Topology,
    interrupt: &Interrupt,
) -> Result<(), Interrupted> {
    let (named, orbits) = (channel_map(work), work.orbits.clone());
    let shifts = Vec::from_iter(orbits.symmetry.shifts());
    let mut roce_layers = BTreeSet::new();
    // By pair and named layer, then by shift: the channel's layer, and whether it needs no name.
    let mut channels = FxHashMap::default();
    for ((a, b), layers) in named.pairs() {
        let (a, b) = orbits.unordered_pair(a, b);
        for &layer in layers {
            let channel = |&shift: &Shift| {
                let (a, b) = (orbits.apply(shift, a), orbits.apply(shift, b));
                let on_shape = |shape: &Topology| {
                    let channel = shape.channel(a.min(b), a.max(b), layer).ok()?;
                    roce_layers
                        .extend((channel.protocol == Protocol::Roce).then_some(channel.layer));
                    let is_lowest = || shape.lowest_common_layer(a, b) == Some(channel.layer);
                    Some((channel.layer, layers == [None] && is_lowest()))
                };
                let on_shapes = topology.shapes().filter_map(on_shape);
                on_shapes.reduce(|one, other| (one.0.max(other.0), one.1 && other.1))
            };
            interrupt.poll()?;
            let images = || Vec::from_iter(shifts.iter().map(channel));
            channels.entry((a, b, layer)).or_insert_with(images);
        }
    }
    let crossing = |channel: Option<(u8, bool)>, named: Option<u8>| match channel {
        None => Crossing { layer: named, over_roce: false },
        Some((layer, is_default)) => {
            let over_roce = roce_layers.contains(&layer);
            Crossing { layer: (over_roce || !is_default).then_some(layer), over_roce }
        }
    };
    let mut crossings = FxHashMap::from_iter(channels.iter().map(|(&key, images)| {
        (key, Vec::from_iter(images.iter().map(|&channel| crossing(channel, key.2))))
    }));

    let periods = subgroup::periods(&orbits, &shifts, crossings.values());
    if !subgroup::restrict_if_affordable(work, &periods) {
        let is_mixed = |images: &[Crossing]| images.iter().any(|image| *image != images[0]);
        for (key, images) in crossings.iter_mut().filter(|entry| is_mixed(entry.1)) {
            let highest = channels[key].iter().flatten().map(|channel| (channel.0, false)).max();
            images.fill(crossing(highest, key.2));
        }
    }
    for task in work.tasks.iter_mut().filter(|task| !task.is_local()) {
        let ends: [Rank; 2] = task.ranks().into();
        let (a, b) = orbits.unordered_pair(ends[0], ends[1]);
        let first = ends[usize::from(orbits.pair(ends[0], ends[1]) != (a, b))];
        let image = orbits.symmetry.index(orbits.shift_to(first));
        let Crossing { layer, over_roce } = crossings[&(a, b, task.control.layer)][image as usize];
        (task.control.layer, task.over_roce) = (layer, over_roce);
    }
    Ok(())
}
