//! Explains accesses that conflict and are not ordered.

use std::ops::Range;

use hcclang_ir::{BufferId, Fault, Rank, Side, Verdict};

use crate::events::{EventId, Events, Kind};
use crate::memory::{Tenant, tenant, user_units};
use crate::order::Demand;
use crate::tally::Tally;
use crate::{CheckError, describe};

pub fn tell(events: &Events, unordered: Vec<Demand>) -> Result<(), CheckError> {
    let mut tally = Tally::default();
    for (earlier, later) in unordered {
        let (title, help) = match (events.get(earlier).kind, events.get(later).kind) {
            (Kind::Start, _) => (
                "an input can be accessed before its rank has entered",
                events.words("wait for a signal that follows the entry: the fork from queue 0, or the peer's ready flag", "earlier work on the caller's stream may still be writing it: first wait for a notify that follows that stream"),
            ),
            (_, Kind::End) => (
                "a buffer can still be accessed after its rank has exited",
                events.words("have that rank's queue 0 wait for a signal that follows the access", "the caller may use its buffers once its stream is done: have the stream wait for a notify that follows the access"),
            ),
            _ => ("two accesses to the same memory are not ordered", "make one wait for the other"),
        };
        let mut sites = [events.site(earlier), events.site(later)];
        sites.sort_unstable();
        tally.add((title, sites), [events.rank(earlier), events.rank(later)], || {
            let mut fault = Fault::new(Verdict::Race, title)
                .label(events.label(later, ""))
                .label(events.label(earlier, ""))
                .help(help);
            fault.labels.sort_by_key(|label| label.source.is_none());
            fault.notes.extend(conflict(events, earlier, later));
            fault
        });
    }
    tally.finish()
}

struct Access {
    buffer: (Rank, BufferId),
    units: Range<u64>,
    tenant: Option<Tenant>,
    writes: bool,
}

fn accesses(events: &Events, id: EventId) -> Vec<Access> {
    let (plan, rank) = (events.plan, events.rank(id));
    let Some(transfer) = events.transfer(id) else {
        let sides = if events.get(id).kind == Kind::Start { &[Side::Input] } else { Side::ALL };
        let whole =
            |(buffer, units)| Access { buffer: (rank, buffer), units, tenant: None, writes: true };
        return sides.iter().map(|&side| whole(user_units(plan, rank, side))).collect();
    };
    let accesses = transfer.places().flat_map(|place| {
        let width = plan.shape(place.rank, place.buffer).map_or(0, |shape| shape.width);
        let (buffer, writes) = ((place.rank, place.buffer), place == transfer.dst);
        let tenant = tenant(plan, transfer.piece, place, width);
        transfer.piece.ranges(place.at, width).map(move |units| Access {
            buffer,
            units,
            tenant,
            writes,
        })
    });
    accesses.collect()
}

/// Where two events clash.
fn conflict(events: &Events, a: EventId, b: EventId) -> Option<String> {
    let others = accesses(events, b);
    accesses(events, a).iter().find_map(|one| {
        others.iter().filter(|other| other.buffer == one.buffer).find_map(|other| {
            let (rank, buffer) = one.buffer;
            if one.tenant != other.tenant {
                return Some(format!("they keep different pieces in rank {rank}'s {buffer}, and a slot is reused only whole"));
            }
            let shared = one.units.start.max(other.units.start)..one.units.end.min(other.units.end);
            let how = if one.writes && other.writes { "both write" } else { "one writes and the other reads" };
            let clash = !shared.is_empty() && (one.writes || other.writes);
            clash.then(|| match events.wording {
                Some(wording) if events.step(a).is_none() || events.step(b).is_none() => {
                    format!("the caller may then be writing {}", wording.memory(rank, buffer, shared))
                }
                Some(wording) => format!("{how} {}", wording.memory(rank, buffer, shared)),
                None => format!("{how} {}", describe::memory(events.plan, rank, buffer, shared)),
            })
        })
    })
}
