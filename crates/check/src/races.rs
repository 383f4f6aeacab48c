//! Finds the memory on which two unordered events conflict.

use std::ops::Range;

use hcclang_ir::{BufferId, Rank, Side};

use crate::events::{EventId, EventKind, Events};
use crate::memory::{Tenant, tenant, user_units};
use crate::order::Constraint;
use crate::violation::{Conflict, ConflictKind, OrderViolation};

/// The races that the unmet constraints of [`memory::run`](crate::memory::run) amount to.
pub fn violations(unmet: Vec<Constraint>) -> impl Iterator<Item = OrderViolation<'static>> {
    unmet.into_iter().map(|(earlier, later)| OrderViolation::Race { earlier, later })
}

struct RangeAccess {
    buffer: (Rank, BufferId),
    units: Range<u64>,
    tenant: Option<Tenant>,
    writes: bool,
    atomic: bool,
}

fn accesses(events: &Events, id: EventId) -> Vec<RangeAccess> {
    let (plan, rank) = (events.plan, events.rank(id));
    let Some(transfer) = events.transfer(id) else {
        let sides =
            if events.get(id).kind == EventKind::Start { &[Side::Input] } else { Side::ALL };
        let whole = |(buffer, units)| RangeAccess {
            buffer: (rank, buffer),
            units,
            tenant: None,
            writes: true,
            atomic: false,
        };
        return sides.iter().map(|&side| whole(user_units(plan, rank, side))).collect();
    };
    let accesses = transfer.places().flat_map(|place| {
        let width = plan.shape(place.rank, place.buffer).map_or(0, |shape| shape.width);
        let (buffer, writes) = ((place.rank, place.buffer), place == transfer.dst);
        let tenant = tenant(plan, transfer.piece, place, width);
        transfer.piece.ranges(place.at, width).map(move |units| RangeAccess {
            buffer,
            units,
            tenant,
            writes,
            atomic: writes && transfer.atomic,
        })
    });
    accesses.collect()
}

pub fn find_conflict(events: &Events, a: EventId, b: EventId) -> Option<Conflict> {
    let others = accesses(events, b);
    accesses(events, a).iter().find_map(|one| {
        others.iter().filter(|other| other.buffer == one.buffer).find_map(|other| {
            let shared = one.units.start.max(other.units.start)..one.units.end.min(other.units.end);
            let (kind, units) = match (one.writes, other.writes) {
                _ if one.tenant != other.tenant => (ConflictKind::Tenants, one.units.clone()),
                _ if shared.is_empty() || (one.atomic && other.atomic) => return None,
                (false, false) => return None,
                (true, true) => (ConflictKind::WriteWrite, shared),
                _ => (ConflictKind::ReadWrite, shared),
            };
            Some(Conflict { rank: one.buffer.0, buffer: one.buffer.1, units, kind })
        })
    })
}
