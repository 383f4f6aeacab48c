//! The events of the representatives, each of which stands for all its images, and the wording of
//! faults among those images.

use std::collections::BTreeSet;

use hcclang_ir::{
    Action, Fault, Interrupt, Interrupted, Plan, Rank, RankPlan, Shift, Step, SymmetricPlan,
    Symmetry, Verdict,
};

use crate::events::{EventId, Events, NONE};
use crate::flags::Reuse;
use crate::tally::Tally;
use crate::violation::OrderViolation;
use crate::{CheckError, deadlock, flags, messages};

/// An event of the unrolled Plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Image {
    /// The event of a representative.
    pub event: EventId,
    pub shift: Shift,
}

impl Image {
    pub const NONE: Self = Self::of(NONE);

    /// A representative's own event.
    pub const fn of(event: EventId) -> Self {
        Self { event, shift: Shift::NONE }
    }

    pub fn shifted(self, symmetry: &Symmetry, shift: Shift) -> Self {
        Self { shift: symmetry.compose(self.shift, shift), ..self }
    }
}

/// A Plan of all ranks, in which only `ranks` have queues, and only the owners of what `steps`
/// access have slots. That is all that a message needs.
pub fn excerpt<'a>(
    plan: &SymmetricPlan,
    ranks: impl IntoIterator<Item = Rank>,
    steps: impl IntoIterator<Item = &'a Step>,
) -> Plan {
    // Where all ranks are peers, their slots would take ranks squared memory. Messages can do without.
    let mut allowance = 1_usize << 20;
    let mut parts = vec![RankPlan::default(); plan.symmetry.ranks() as usize];
    for rank in BTreeSet::from_iter(ranks) {
        parts[rank as usize] = plan.rank_plan(rank);
    }
    for step in steps {
        let Action::Transfer(transfer) = &step.action else { continue };
        for place in transfer.places().filter(|place| place.buffer.side().is_none()) {
            let known = &mut parts[place.rank as usize].slots;
            if known.is_empty() && allowance > 0 {
                known.clone_from(&plan.part(place.rank).0.slots);
                allowance = allowance.saturating_sub(known.len());
            }
        }
    }
    plan.with_ranks(parts)
}

/// Makes each fault concern all images of its ranks.
pub fn spread(symmetry: &Symmetry, error: CheckError) -> CheckError {
    let CheckError::Faults(mut faults) = error else { return error };
    for fault in &mut faults {
        let orbits = BTreeSet::from_iter(fault.ranks.iter().map(|&rank| symmetry.locate(rank).0));
        let concerned = |&rank: &Rank| orbits.contains(&symmetry.locate(rank).0);
        fault.ranks = (0..symmetry.ranks()).filter(concerned).collect();
    }
    CheckError::Faults(faults)
}

/// A valid Plan's representatives, at their true ranks, so that the plain passes can read them.
pub struct Representatives<'a> {
    pub plan: &'a SymmetricPlan,
    /// The other ranks have no queues.
    pub sparse: Plan,
}

impl<'a> Representatives<'a> {
    pub fn of(plan: &'a SymmetricPlan) -> Self {
        let ranks = (0..plan.symmetry.orbits()).map(|orbit| plan.symmetry.representative(orbit));
        Self { plan, sparse: excerpt(plan, ranks, plan.base.steps().map(|(_, step)| step)) }
    }

    /// Their events. A signal sets the flag that its image sets on a representative.
    pub fn events(&self, interrupt: &Interrupt) -> Result<Events<'_>, Interrupted> {
        let pair = |from, to| {
            let (to, from) = self.plan.symmetry.seen_from(to, from);
            (from, to)
        };
        Events::with_pairs(&self.sparse, pair, interrupt)
    }

    /// The symmetric Plan that a changed copy of [`sparse`](Self::sparse) stands for.
    pub fn changed(&self, mut base: Plan) -> SymmetricPlan {
        let SymmetricPlan { symmetry, slices, slots, .. } = self.plan;
        base.ranks.retain(|part| !part.queues.is_empty());
        SymmetricPlan {
            base,
            symmetry: symmetry.clone(),
            slices: slices.clone(),
            slots: slots.clone(),
        }
    }
}

/// The run in which all images of a step happen at once.
pub struct Quotient<'a> {
    pub plan: &'a SymmetricPlan,
    pub events: Events<'a>,
    /// By event: the shift of the image that it releases, or is released by.
    link_shifts: Vec<Shift>,
}

impl<'a> Quotient<'a> {
    /// Runs the queues to their end, as [`flags::run`] does.
    pub fn run(
        listed: &'a Representatives,
        interrupt: &Interrupt,
    ) -> Result<(Self, Vec<Reuse>), CheckError> {
        let (plan, mut events) = (listed.plan, listed.events(interrupt)?);
        let outcome = flags::run(&mut events, interrupt);
        let link_shift = |id| match events.step(id).map(|located| &located.step.action) {
            Some(Action::Signal(flag) | Action::Wait(flag)) => plan.symmetry.locate(flag.peer).1,
            _ => Shift::NONE,
        };
        let link_shifts = (0..events.all.len() as EventId).map(link_shift).collect();
        let quotient = Self { plan, events, link_shifts };
        match outcome {
            Err(CheckError::Faults(faults)) if faults[0].verdict() == Verdict::Deadlock => {
                Err(CheckError::Faults(quotient.deadlocks(interrupt)?))
            }
            outcome => Ok((quotient, outcome?)),
        }
    }

    pub fn symmetry(&self) -> &'a Symmetry {
        &self.plan.symmetry
    }

    pub fn link_shift(&self, id: EventId) -> Shift {
        self.link_shifts[id as usize]
    }

    /// The other end of a link, given its event.
    pub fn across(&self, from: Image, event: EventId) -> Image {
        Image { event, ..from }.shifted(self.symmetry(), self.link_shift(from.event))
    }

    pub fn entry(&self, rank: Rank) -> Image {
        let shift = self.symmetry().locate(rank).1;
        Image { event: self.events.entry(rank - shift.0), shift }
    }

    pub fn exit(&self, rank: Rank) -> Image {
        let shift = self.symmetry().locate(rank).1;
        Image { event: self.events.exit(rank - shift.0), shift }
    }

    /// Has `word` make a fault from a few events of the unrolled Plan. It gets the events of their
    /// ranks, and the position of each image among those.
    pub fn worded(
        &self,
        images: &[Image],
        interrupt: &Interrupt,
        word: impl FnOnce(&Events, &[EventId]) -> Fault,
    ) -> Result<Fault, Interrupted> {
        let rank =
            |image: &Image| self.symmetry().apply(image.shift, self.events.rank(image.event));
        let step = |image: &Image| {
            Some(self.plan.shift_step(self.events.step(image.event)?.step, image.shift))
        };
        let steps = Vec::from_iter(images.iter().filter_map(step));
        let plan = excerpt(self.plan, images.iter().map(rank), &steps);
        let events = Events::new(&plan, interrupt)?;
        let position = |image: &Image| {
            let id = self.events.in_queue(image.event);
            let chain = self.events.chain(id);
            events.at(rank(image), chain.queue, id - chain.events.start) - 1
        };
        Ok(word(&events, &Vec::from_iter(images.iter().map(position))))
    }

    /// The faults of pairs of events that are not ordered. Their ranks are only representatives.
    pub fn faults(
        &self,
        unordered: impl IntoIterator<Item = (Image, Image)>,
        violation: impl Fn(&Events, EventId, EventId) -> OrderViolation<'static>,
        interrupt: &Interrupt,
    ) -> Result<Vec<Fault>, Interrupted> {
        let case = |(a, b): (Image, Image)| (violation(&self.events, a.event, b.event), [a, b]);
        self.tally(unordered.into_iter().map(case), |_, pair| {
            self.worded(&pair, interrupt, |events, ids| {
                messages::order::fault(events, violation(events, ids[0], ids[1]))
            })
        })
    }

    /// Counts violations among the representatives' events, and has `word` make the first of each kind.
    fn tally<'v, T>(
        &self,
        cases: impl Iterator<Item = (OrderViolation<'v>, T)>,
        word: impl Fn(OrderViolation<'v>, T) -> Result<Fault, Interrupted>,
    ) -> Result<Vec<Fault>, Interrupted> {
        let (mut tally, mut ranks) = (Tally::default(), Vec::new());
        for (violation, case) in cases {
            let key = messages::order::key(&self.events, violation, &mut ranks);
            tally.try_add(key, ranks.drain(..), || word(violation, case))?;
        }
        Ok(tally.faults())
    }

    /// A cycle among the representatives closes in the unrolled Plan once its shifts add up to none.
    fn deadlocks(&self, interrupt: &Interrupt) -> Result<Vec<Fault>, Interrupted> {
        let events = &self.events;
        let next = Vec::from_iter(events.chains.iter().map(|chain| {
            chain.events.clone().find(|&id| events.get(id).time == NONE).unwrap_or(chain.events.end)
        }));
        let causes = deadlock::causes(events, &next);
        self.tally(causes.iter().map(|it| (deadlock::violation(it), it)), |violation, cause| {
            if let OrderViolation::UnsignalledWait(_) = violation {
                return Ok(messages::order::fault(events, violation));
            }
            let (mut images, mut length, mut shift) = (Vec::new(), 0, Shift::NONE);
            while length == 0 || shift != Shift::NONE {
                interrupt.poll()?;
                for &(event, signal) in cause {
                    let wait = Image { event, shift };
                    let signal = self.across(wait, signal);
                    if length < messages::order::SHOWN {
                        images.extend([wait, signal]);
                    }
                    (length, shift) = (length + 1, signal.shift);
                }
            }
            self.worded(&images, interrupt, |events, ids| {
                // The waits that are not shown are only counted.
                let shown = ids.chunks(2).map(|pair| (pair[0], pair[1]));
                let cycle = Vec::from_iter(shown.cycle().take(length));
                messages::order::fault(events, OrderViolation::WaitCycle(&cycle))
            })
        })
    }
}
