//! Answers whether one point of a Plan precedes another in every run.

use hcclang_ir::{Interrupt, Interrupted, Plan, StepPosition};
use rustc_hash::FxHashSet;

use crate::error::CheckError;
use crate::events::{Events, LinkFilter};
use crate::flags;
use crate::order::HappensBefore;
use crate::tree::SpanningTree;

/// The order of a Plan's steps.
pub struct Precedence<'a> {
    events: Events<'a>,
    tree: SpanningTree,
}

impl<'a> Precedence<'a> {
    /// For a Plan whose flags name ranks that it has. It fails if the queues do not run to their end.
    pub fn new(plan: &'a Plan, interrupt: &Interrupt) -> Result<Self, CheckError> {
        let mut events = Events::new(plan, interrupt)?;
        flags::run(&mut events, interrupt)?;
        let tree = SpanningTree::new(&events, LinkFilter { pacing: false });
        Ok(Self { events, tree })
    }

    /// Whether the first of each pair precedes the second. The two are in different queues. A position
    /// stands for the moment before that step, and may be the queue's length.
    pub fn holds(
        &self,
        pairs: &[[StepPosition; 2]],
        interrupt: &Interrupt,
    ) -> Result<Vec<bool>, Interrupted> {
        let event =
            |(rank, queue, index): StepPosition| self.events.at(rank, queue as u32, index as u32);
        let constraint = |&[earlier, later]: &[StepPosition; 2]| (event(earlier), event(later) - 1);
        let mut order = HappensBefore::new(&self.events, &self.tree, interrupt);
        for (earlier, later) in FxHashSet::from_iter(pairs.iter().map(constraint)) {
            interrupt.poll()?;
            order.require(earlier, later);
        }
        let unmet = FxHashSet::from_iter(order.unmet()?);
        Ok(pairs.iter().map(|pair| !unmet.contains(&constraint(pair))).collect())
    }
}
