//! What flags, posts and successive calls require of the order, asked of the representatives' events.

use hcclang_ir::{Fault, Interrupt, Interrupted};

use super::order::ShiftedOrder;
use super::quotient::{Image, Quotient};
use crate::engine::aicpu::enqueue;
use crate::error::{CheckError, fail_on};
use crate::events::Events;
use crate::flags::Reuse;
use crate::sequence::{self, Limit};
use crate::violation::OrderViolation;
use crate::{AicpuKernelRun, messages};

/// As [`flags::check_reuse`](crate::flags::check_reuse). The two signals of a flag come from one
/// rank and its two waits are on one rank, so the representatives' own events show each fault.
pub fn check_reuse(
    quotient: &Quotient,
    reuses: &[Reuse],
    order: &mut ShiftedOrder,
) -> Result<(), CheckError> {
    let events: &Events = &quotient.events;
    let signal = |wait| events.get(wait).link;
    for &(earlier, later) in reuses {
        order.require(Image::of(earlier), quotient.across(Image::of(later), signal(later)));
    }
    let set_twice = |(wait, second): (Image, Image)| OrderViolation::SetTwice {
        first: signal(wait.event),
        second: second.event,
    };
    fail_on(messages::order::faults(events, order.unmet()?.into_iter().map(set_twice)))?;

    for &(earlier, later) in reuses {
        order.require(Image::of(earlier), Image::of(later - 1));
    }
    let competing = |(earlier, arrival): (Image, Image)| OrderViolation::CompetingWaits {
        earlier: earlier.event,
        later: arrival.event + 1,
    };
    fail_on(messages::order::faults(events, order.unmet()?.into_iter().map(competing)))
}

/// As [`enqueue::check_posts`].
pub fn check_posts(
    quotient: &Quotient,
    kernels: &[AicpuKernelRun],
    order: &mut ShiftedOrder,
) -> Result<(), CheckError> {
    let require = |earlier, later| order.require(Image::of(earlier), Image::of(later));
    enqueue::successive_posts(&quotient.events, kernels, require);
    let unordered = order.unmet()?.into_iter().map(|(earlier, later)| (earlier.event, later.event));
    enqueue::fail_on_posts(&quotient.events, unordered)
}

/// As [`sequence::check`], for an engine that does not need every exit to follow every entry.
pub fn check_sequence(
    quotient: &Quotient,
    order: &mut ShiftedOrder,
    interrupt: &Interrupt,
) -> Result<Vec<Fault>, Interrupted> {
    sequence::limits(&quotient.events, interrupt, |limit| match limit {
        Limit::AfterEntry(id, rank) => order.require(quotient.entry(rank), Image::of(id)),
        Limit::BeforeExit(id, rank) => order.require(Image::of(id), quotient.exit(rank)),
    })?;
    quotient.faults(order.unmet()?, sequence::violation, interrupt)
}
