//! The plain Plan that a SymmetricPlan stands for.

use super::{SymmetricPlan, SymmetryError};
use crate::{Action, Interrupt, Interrupted, Plan, RankPlan, Slot, Step, Transfer, limits};

/// How large the plain Plan is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct UnrolledSize {
    /// The steps of all ranks.
    pub steps: u64,
    /// The memory that the Plan itself takes.
    pub bytes: u64,
}

/// Why there is no plain Plan.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum UnrollError {
    /// Some step has no image.
    #[error(transparent)]
    Invalid(#[from] SymmetryError),
    /// It would have so many steps, which is past the limit.
    #[error("unrolled, the Plan would have {0} steps; the limit is {limit}", limit = limits::STEPS)]
    TooLarge(u64),
    /// The caller gave up.
    #[error(transparent)]
    Interrupted(#[from] Interrupted),
}

impl SymmetricPlan {
    /// How large [`unroll`](Self::unroll) would make it.
    pub fn unrolled_size(&self) -> UnrolledSize {
        let slots: usize = self.base.ranks.iter().map(|part| part.slots.len()).sum();
        let (mut steps, mut bytes) = (0, slots * size_of::<Slot>());
        for (_, step) in self.base.steps() {
            let boxed = matches!(step.action, Action::Transfer(_));
            steps += 1;
            bytes += size_of::<Step>() + usize::from(boxed) * size_of::<Transfer>();
        }
        let images = u64::from(self.symmetry.order());
        UnrolledSize { steps: steps * images, bytes: bytes as u64 * images }
    }

    /// The plain Plan, which is what this one means.
    pub fn unroll(&self, interrupt: &Interrupt) -> Result<Plan, UnrollError> {
        self.validate()?;
        if self.symmetry.axes().is_empty() {
            return Ok(self.base.clone());
        }
        let steps = self.unrolled_size().steps;
        if steps > limits::STEPS as u64 {
            return Err(UnrollError::TooLarge(steps));
        }
        let ranks =
            (0..self.symmetry.ranks()).map(|rank| interrupt.poll().map(|()| self.rank_plan(rank)));
        Ok(self.with_ranks(ranks.collect::<Result<_, _>>()?))
    }

    /// A Plan with this one's header, and these ranks.
    pub fn with_ranks(&self, ranks: Vec<RankPlan>) -> Plan {
        let Plan { name, collective, target, origin, counts, grain, ranks: _ } = &self.base;
        Plan {
            name: name.clone(),
            collective: collective.clone(),
            target: *target,
            origin: *origin,
            counts: counts.clone(),
            grain: *grain,
            ranks,
        }
    }
}
