//! The table of each rank's channels.
//!
//! Both ends must acquire a channel, though only one may post to it, so this lists it at both.

use std::collections::BTreeMap;

use hcclang_ir::{Action, Rank};

use super::compress::TableRow;
use super::rows::{RowBuilder, RowOp, on_layer, row};

/// By listed rank: a row for each peer and layer, with the channel's number among the pair's, and whether
/// it carries data.
pub fn links(builder: &RowBuilder) -> Vec<Vec<TableRow>> {
    let RowBuilder { plan, symmetry, channels, .. } = builder;
    let ranks = plan.collective.ranks();
    // The peers are counted from the rank, so that ranks that are alike share rows.
    let mut all = vec![BTreeMap::<(Option<u8>, Rank), bool>::new(); plan.ranks.len()];
    for (orbit, step) in plan.steps() {
        let rank = symmetry.representative(orbit);
        let Some(peer) = step.peer(rank) else { continue };
        let (layer, carries) = match &step.action {
            Action::Transfer(transfer) => (transfer.layer, true),
            Action::Signal(flag) => (builder.layer_of(rank, *flag), false),
            Action::Wait(_) | Action::Launch => continue,
        };
        for (near, far) in [(rank, peer), symmetry.seen_from(peer, rank)] {
            *all[symmetry.locate(near).0 as usize]
                .entry((layer, (far + ranks - near) % ranks))
                .or_default() |= carries;
        }
    }
    let rows = |(rank, own): (Rank, BTreeMap<_, bool>)| {
        let link = |((layer, distance), carries): ((_, Rank), bool)| {
            let peer = (rank + distance) % ranks;
            let number = channels.of_transfer(rank, peer, layer);
            row(on_layer(RowOp::Link, layer), &[number.into(), peer.into(), carries.into()])
        };
        own.into_iter().map(link).collect()
    };
    builder.listed().zip(all).map(rows).collect()
}
