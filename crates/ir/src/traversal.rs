//! Visits a Plan's steps in one valid execution order.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::{Action, Flag, FlagKind, Interrupt, Interrupted, Plan, Rank, Step, Symmetry};

/// A step's rank, queue and index.
pub type StepPosition = (Rank, usize, usize);

impl Plan {
    /// Visits the steps of a Plan whose flags are proved, each after those that it waits for. A wait
    /// comes with the position of the step that set its flag.
    pub fn walk<'a, E: From<Interrupted>>(
        &'a self,
        interrupt: &Interrupt,
        visit: impl FnMut(StepPosition, &'a Step, Option<StepPosition>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.walk_orbits(&Symmetry::none(self.collective.ranks()), interrupt, visit)
    }

    /// The same for a Plan that lists the representatives of a symmetry, in a run in which all images
    /// of a step happen at once. Positions have an orbit in place of a rank.
    pub fn walk_orbits<'a, E: From<Interrupted>>(
        &'a self,
        symmetry: &Symmetry,
        interrupt: &Interrupt,
        mut visit: impl FnMut(StepPosition, &'a Step, Option<StepPosition>) -> Result<(), E>,
    ) -> Result<(), E> {
        let starts = (0..)
            .zip(&self.ranks)
            .flat_map(|(rank, part)| (0..part.queues.len()).map(move |queue| (rank, queue, 0)));
        let mut runnable = VecDeque::<StepPosition>::from_iter(starts);
        let mut set = FxHashMap::<(Rank, Flag), StepPosition>::default();
        let mut blocked = FxHashMap::<_, Vec<_>>::default();
        while let Some(here @ (orbit, queue, index)) = runnable.pop_front() {
            interrupt.poll()?;
            let Some(step) = self.ranks[orbit as usize].queues[queue].get(index) else { continue };
            let rank = symmetry.representative(orbit);
            let (mut setter, mut signal) = (None, None);
            match &step.action {
                Action::Wait(flag) => {
                    setter = set.remove(&(rank, *flag));
                    if setter.is_none() {
                        blocked.entry((rank, *flag)).or_default().push(here);
                        continue;
                    }
                }
                Action::Signal(flag) => {
                    let (receiver, peer) = symmetry.seen_from(flag.peer, rank);
                    signal = Some((receiver, Flag { peer, ..*flag }));
                }
                Action::Transfer(transfer) => {
                    let done = |index| (rank, Flag { peer: rank, kind: FlagKind::Plain, index });
                    signal = transfer.done.map(done);
                }
                Action::Launch => {}
            }
            visit(here, step, setter)?;
            set.extend(signal.map(|flag| (flag, here)));
            runnable.extend(signal.and_then(|flag| blocked.remove(&flag)).into_iter().flatten());
            runnable.push_back((orbit, queue, index + 1));
        }
        Ok(())
    }
}
