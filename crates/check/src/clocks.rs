//! Decides ordering constraints by streaming vector clocks over the run.
//!
//! A clock is kept only for each chain and each pending signal, and has a column only for chains
//! that constraints start in. If there are many such chains, they are processed in batches, which
//! bounds the memory.

use std::rc::Rc;

use hcclang_ir::{Interrupt, Interrupted};
use rustc_hash::FxHashMap;

use crate::events::{EventId, Events, LinkFilter};
use crate::order::Constraint;

/// By column: one more than the last event of that chain known to have happened. Shared until changed.
type Clock = Option<Rc<[u32]>>;

/// About how many steps of a search take as long as [`unmet`] does for so many constraints.
pub fn cost(events: &Events, constraints: usize) -> usize {
    const COLUMNS_IN_A_STEP: usize = 256;
    events.all.len() * constraints.min(events.chains.len()).div_ceil(COLUMNS_IN_A_STEP)
}

/// The constraints that do not hold.
pub fn unmet(
    events: &Events,
    links: LinkFilter,
    mut constraints: Vec<Constraint>,
    interrupt: &Interrupt,
) -> Result<Vec<Constraint>, Interrupted> {
    const ENTRIES: usize = 1 << 26;
    let columns = (ENTRIES / events.chains.len()).clamp(64, 1024);
    constraints.sort_unstable();
    let by_chain =
        Vec::from_iter(constraints.chunk_by(|a, b| events.get(a.0).chain == events.get(b.0).chain));
    let mut unmet = Vec::new();
    for batch in by_chain.chunks(columns) {
        stream(events, links, batch, &mut unmet, interrupt)?;
    }
    Ok(unmet)
}

fn stream(
    events: &Events,
    links: LinkFilter,
    columns: &[&[Constraint]],
    unmet: &mut Vec<Constraint>,
    interrupt: &Interrupt,
) -> Result<(), Interrupted> {
    let time = |id: EventId| events.get(id).time as usize;
    let constraints = || {
        columns.iter().enumerate().flat_map(|(column, constraints)| {
            constraints.iter().map(move |&constraint| (column, constraint))
        })
    };
    // Both latest first, to be popped.
    let mut stamps =
        Vec::from_iter(constraints().map(|(column, constraint)| (time(constraint.0), column)));
    let mut questions = Vec::from_iter(
        constraints().map(|(column, constraint)| (time(constraint.1), column, constraint)),
    );
    stamps.sort_unstable_by(|a, b| b.cmp(a));
    stamps.dedup();
    questions.sort_unstable_by(|a, b| b.cmp(a));
    let window = stamps[stamps.len() - 1].0.min(questions[questions.len() - 1].0)..=questions[0].0;

    let mut clocks: Vec<Clock> = vec![None; events.chains.len()];
    let mut pending: FxHashMap<EventId, Rc<[u32]>> = FxHashMap::default();
    for now in window {
        interrupt.poll()?;
        let id = events.run[now];
        let event = events.get(id);
        let clock = &mut clocks[event.chain as usize];
        if let Some(heard) = links.before(event).and_then(|signal| pending.remove(&signal)) {
            *clock = Some(match clock.take() {
                Some(own) if !Rc::ptr_eq(&own, &heard) => join(own, heard),
                _ => heard,
            });
        }
        if let Some((_, column)) = stamps.pop_if(|stamp| stamp.0 == now) {
            Rc::make_mut(clock.get_or_insert_with(|| vec![0; columns.len()].into()))[column] =
                id + 1;
        }
        while let Some((_, column, constraint)) = questions.pop_if(|question| question.0 == now) {
            if clock.as_ref().is_none_or(|clock| clock[column] <= constraint.0) {
                unmet.push(constraint);
            }
        }
        if let (Some(_), Some(clock)) = (links.after(event), &clock) {
            pending.insert(id, Rc::clone(clock));
        }
        if id + 1 == events.chain(id).events.end {
            *clock = None;
        }
    }
    Ok(())
}

fn join(a: Rc<[u32]>, b: Rc<[u32]>) -> Rc<[u32]> {
    let (mut joined, other) = if Rc::strong_count(&a) == 1 { (a, b) } else { (b, a) };
    for (own, &other) in Rc::make_mut(&mut joined).iter_mut().zip(other.iter()) {
        *own = other.max(*own);
    }
    joined
}
