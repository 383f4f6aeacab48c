//! Decides questions of order by streaming vector clocks over the representatives' run.
//!
//! A clock says, for each image of each chain that a question starts in, how much of it has happened.
//! Images are counted from the clock's own rank, so a clock turns as it crosses a link. Clocks of a
//! few nearby images are tried first: they find every path that stays nearby. Clocks of all are exact.

use std::rc::Rc;

use hcclang_ir::{Interrupt, Interrupted, Shift, Symmetry};
use rustc_hash::{FxHashMap, FxHashSet};

use super::quotient::Quotient;
use crate::events::{EventId, LinkFilter, NONE};

/// Whether an image of an event that releases another precedes an event that another releases.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Question {
    pub from: EventId,
    pub to: EventId,
    /// That of `from`.
    pub shift: Shift,
}

/// Questions whose answer is no. There is one if any has that answer.
pub fn unmet(
    quotient: &Quotient,
    links: LinkFilter,
    mut questions: Vec<Question>,
    interrupt: &Interrupt,
) -> Result<Vec<Question>, Interrupted> {
    let (symmetry, events) = (quotient.symmetry(), &quotient.events);
    questions.sort_unstable();
    questions.dedup();
    let unproved = |frames: &mut Frames, questions: &[Question]| {
        Stream { quotient, links, frames, interrupt }.unproved(questions)
    };
    if let Some(mut near) = Frames::near(quotient, &questions) {
        let (asked, mut far): (Vec<_>, _) = questions.iter().partition(|it| near.has(it.shift));
        far.extend(unproved(&mut near, &asked)?);
        far.sort_unstable();
        questions = far;
    }
    if questions.is_empty() {
        return Ok(questions);
    }
    // A wrong Plan is mostly wrong in many places, and a question with a short window is cheap.
    const PROBES: usize = 4;
    let mut all = Frames::new(symmetry, symmetry.shifts().collect());
    let span = |it: &&Question| events.get(it.to).time.saturating_sub(events.get(it.from).time);
    for chain in by_chain(quotient, &questions).take(PROBES) {
        let failed = unproved(&mut all, chain.iter().min_by_key(span).copied().as_slice())?;
        if !failed.is_empty() {
            return Ok(failed);
        }
    }
    unproved(&mut all, &questions)
}

/// About how many steps of a search take as long as clocks of nearby images would for these questions.
pub fn cost(quotient: &Quotient, questions: &[Question]) -> usize {
    const NEAR_ROWS: u32 = 32;
    const ENTRIES_PER_STEP: usize = 512;
    let events = &quotient.events;
    let columns = FxHashSet::from_iter(questions.iter().map(|it| events.get(it.from).chain)).len();
    let rows = quotient.symmetry().order().min(NEAR_ROWS) as usize;
    events.all.len().saturating_mul(columns * rows) / ENTRIES_PER_STEP
}

/// Sorted questions, by the chain that they start in.
fn by_chain<'q>(
    quotient: &Quotient,
    questions: &'q [Question],
) -> impl Iterator<Item = &'q [Question]> {
    let chain = |question: &Question| quotient.events.get(question.from).chain;
    questions.chunk_by(move |a, b| chain(a) == chain(b))
}

/// Rows of a clock that a link moves together: the first, where that goes, and how many.
type RowRun = (usize, usize, usize);

/// The images that a clock has rows for.
struct Frames<'a> {
    symmetry: &'a Symmetry,
    /// Ascending, so that no shift comes first.
    shifts: Vec<Shift>,
    /// By shift: its row, or [`NONE`].
    rows: Vec<u32>,
    turns: FxHashMap<Shift, Vec<RowRun>>,
}

impl<'a> Frames<'a> {
    fn new(symmetry: &'a Symmetry, shifts: Vec<Shift>) -> Self {
        let mut rows = vec![NONE; symmetry.ranks() as usize];
        (0..).zip(&shifts).for_each(|(row, shift)| rows[shift.0 as usize] = row);
        Self { symmetry, shifts, rows, turns: FxHashMap::default() }
    }

    /// The rank itself, its peers and some ranks that are asked about, unless that is most of all.
    fn near(quotient: &Quotient<'a>, questions: &[Question]) -> Option<Self> {
        const ASKED: usize = 16;
        let distinct = |shifts: &mut dyn Iterator<Item = Shift>| {
            let mut shifts = Vec::from_iter(shifts);
            shifts.sort_unstable();
            shifts.dedup();
            shifts
        };
        let asked = distinct(&mut questions.iter().map(|question| question.shift));
        let events = 0..if asked.is_empty() { 0 } else { quotient.events.all.len() as EventId };
        let peers = events.map(|id| quotient.link_shift(id));
        let near = distinct(&mut peers.chain(asked.into_iter().take(ASKED)));
        let is_cheaper = !near.is_empty() && 2 * near.len() <= quotient.symmetry().order() as usize;
        is_cheaper.then(|| Self::new(quotient.symmetry(), near))
    }

    fn has(&self, shift: Shift) -> bool {
        self.rows[shift.0 as usize] != NONE
    }

    /// Where the rows go when a clock comes from the rank at this shift.
    fn turn(&mut self, link: Shift) -> &[RowRun] {
        const KEPT: usize = 256;
        if self.turns.len() >= KEPT && !self.turns.contains_key(&link) {
            self.turns.clear();
        }
        self.turns.entry(link).or_insert_with(|| {
            let mut runs = Vec::<RowRun>::new();
            for (from, &shift) in self.shifts.iter().enumerate() {
                let to = self.rows[self.symmetry.compose(shift, link).0 as usize];
                match runs.last_mut() {
                    _ if to == NONE => {}
                    Some(run) if (run.0 + run.2, run.1 + run.2) == (from, to as usize) => {
                        run.2 += 1
                    }
                    _ => runs.push((from, to as usize, 1)),
                }
            }
            runs
        })
    }
}

/// By row and column: one more than the last event of that image of that chain that is known to have
/// happened. Shared until changed. Signed numbers have a vector maximum on more processors.
type Clock = Rc<[i32]>;

struct Stream<'a, 'b> {
    quotient: &'a Quotient<'a>,
    links: LinkFilter,
    frames: &'a mut Frames<'b>,
    interrupt: &'a Interrupt,
}

impl Stream<'_, '_> {
    /// The sorted questions for which these clocks find no path. Batches of chains bound the memory.
    fn unproved(&mut self, questions: &[Question]) -> Result<Vec<Question>, Interrupted> {
        const ENTRIES: usize = 1 << 24;
        let row = ENTRIES / self.quotient.events.chains.len() / self.frames.shifts.len();
        let mut unproved = Vec::new();
        for batch in Vec::from_iter(by_chain(self.quotient, questions)).chunks(row.clamp(1, 1024)) {
            self.run(batch, &mut unproved)?;
        }
        Ok(unproved)
    }

    fn run(
        &mut self,
        columns: &[&[Question]],
        unproved: &mut Vec<Question>,
    ) -> Result<(), Interrupted> {
        let events = &self.quotient.events;
        let time = |id: EventId| events.get(id).time as usize;
        let (width, size) = (columns.len(), columns.len() * self.frames.shifts.len());
        let all =
            || (0..width).flat_map(|column| columns[column].iter().map(move |&it| (column, it)));
        // Both latest first, to be popped.
        let mut stamps = Vec::from_iter(all().map(|(column, it)| (time(it.from), column)));
        let mut questions = Vec::from_iter(all().map(|(column, it)| (time(it.to), column, it)));
        stamps.sort_unstable_by(|a, b| b.cmp(a));
        stamps.dedup();
        questions.sort_unstable_by(|a, b| b.cmp(a));
        let window =
            stamps[stamps.len() - 1].0.min(questions[questions.len() - 1].0)..=questions[0].0;

        let mut clocks: Vec<Option<Clock>> = vec![None; events.chains.len()];
        let mut pending: FxHashMap<EventId, Clock> = FxHashMap::default();
        let blank = || Clock::from(vec![0; size]);
        for now in window {
            self.interrupt.poll()?;
            let id = events.run[now];
            let event = events.get(id);
            let clock = &mut clocks[event.chain as usize];
            if let Some(heard) = self.links.before(event).and_then(|signal| pending.remove(&signal))
            {
                let link = self.quotient.link_shift(id);
                *clock = Some(match clock.take() {
                    None if link == Shift::NONE => heard,
                    Some(own) if link == Shift::NONE && Rc::ptr_eq(&own, &heard) => own,
                    own => join(own.unwrap_or_else(blank), &heard, self.frames.turn(link), width),
                });
            }
            if let Some((_, column)) = stamps.pop_if(|stamp| stamp.0 == now) {
                Rc::make_mut(clock.get_or_insert_with(blank))[column] = id as i32 + 1;
            }
            while let Some((_, column, question)) = questions.pop_if(|question| question.0 == now) {
                let entry = self.frames.rows[question.shift.0 as usize] as usize * width + column;
                if clock.as_ref().is_none_or(|clock| clock[entry] <= question.from as i32) {
                    unproved.push(question);
                }
            }
            if let (Some(_), Some(clock)) = (self.links.after(event), &clock) {
                pending.insert(id, Rc::clone(clock));
            }
            if id + 1 == events.chain(id).events.end {
                *clock = None;
            }
        }
        Ok(())
    }
}

fn join(mut own: Clock, heard: &[i32], turn: &[RowRun], width: usize) -> Clock {
    let entries = Rc::make_mut(&mut own);
    for &(from, to, rows) in turn {
        let heard = &heard[from * width..(from + rows) * width];
        for (own, &heard) in entries[to * width..].iter_mut().zip(heard) {
            *own = heard.max(*own);
        }
    }
    own
}
