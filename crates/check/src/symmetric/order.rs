//! Decides, exactly, whether one event of the unrolled Plan precedes another in every run.
//!
//! That is so if the representatives' events have a path between the two whose links' shifts add up to
//! the shift between them. The methods are those of [the plain order](crate::order), with shifts. In the
//! spanning tree each event has the sum of the shifts from its root, so a path all round a ring still
//! takes one comparison. A short search comes next, then long ones that reuse each other's paths, and
//! [vector clocks](super::clocks) decide the rest.

use std::cmp::Reverse;
use std::collections::VecDeque;

use hcclang_ir::{Interrupt, Interrupted, Shift};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::clocks::{self, Question};
use super::quotient::{Image, Quotient};
use crate::events::{EventId, EventKind, LinkFilter, NONE};
use crate::tree::{self, SpanningTree};

/// An event that must precede another.
pub type Constraint = (Image, Image);

/// By event: a few images that are known to precede it.
type Shortcuts = FxHashMap<EventId, SmallVec<[Image; 2]>>;

/// The links that a short search follows from each end.
const SHORT_SEARCH: usize = 48;

pub struct ShiftedOrder<'a> {
    quotient: &'a Quotient<'a>,
    interrupt: &'a Interrupt,
    tree: SpanningTree,
    /// By event: the shift of its image that descends from its root itself.
    potentials: Vec<Shift>,
    /// By event: the first of its chain from it on that releases another, and the last up to it that
    /// another releases. Paths between chains start and end there.
    next_out: Vec<EventId>,
    last_in: Vec<EventId>,
    /// What the search has said so far. `None` means that it gave up.
    answers: FxHashMap<Question, Option<bool>>,
    /// By image of a chain: how far the current search has come from either end.
    reach: FxHashMap<(u32, Shift), (EventId, Option<EventId>)>,
    forward: VecDeque<Image>,
    backward: VecDeque<Image>,
    undecided: Vec<(Question, Constraint)>,
    unmet: Vec<Constraint>,
}

impl<'a> ShiftedOrder<'a> {
    pub fn new(quotient: &'a Quotient<'a>, links: LinkFilter, interrupt: &'a Interrupt) -> Self {
        let events = &quotient.events;
        let mut potentials = vec![Shift::NONE; events.all.len()];
        for &id in &events.run {
            let Some(parent) = tree::parent(events, links, id) else { continue };
            let is_link = links.before(events.get(id)) == Some(parent);
            let link = if is_link { quotient.link_shift(id) } else { Shift::NONE };
            potentials[id as usize] =
                quotient.symmetry().difference(potentials[parent as usize], link);
        }
        let (mut next_out, mut last_in) =
            (vec![NONE; events.all.len()], vec![NONE; events.all.len()]);
        for chain in &events.chains {
            let (mut next, mut last) = (NONE, NONE);
            for (early, late) in chain.events.clone().zip(chain.events.clone().rev()) {
                last = links.before(events.get(early)).map_or(last, |_| early);
                next = links.after(events.get(late)).map_or(next, |_| late);
                (last_in[early as usize], next_out[late as usize]) = (last, next);
            }
        }
        Self {
            quotient,
            interrupt,
            tree: SpanningTree::new(events, links),
            potentials,
            next_out,
            last_in,
            answers: FxHashMap::default(),
            reach: FxHashMap::default(),
            forward: VecDeque::new(),
            backward: VecDeque::new(),
            undecided: Vec::new(),
            unmet: Vec::new(),
        }
    }

    /// Requires that `earlier` is `later` or precedes it.
    pub fn require(&mut self, earlier: Image, later: Image) {
        let events = &self.quotient.events;
        let from = Image { event: self.completion_wait(earlier.event), ..earlier };
        let in_chain = |it: Image| {
            it.shift == later.shift
                && (events.chain(later.event).events.start..=later.event).contains(&it.event)
        };
        if in_chain(earlier) || in_chain(from) || self.is_ancestor(earlier, later) {
            return;
        }
        let question = Question {
            from: self.next_out[from.event as usize],
            to: self.last_in[later.event as usize],
            shift: self.quotient.symmetry().difference(earlier.shift, later.shift),
        };
        let answer = self.answers.get(&question).copied().unwrap_or_else(|| {
            let answer = self.search(question, &mut { SHORT_SEARCH }, &Shortcuts::default());
            self.answers.insert(question, answer);
            answer
        });
        match answer {
            Some(true) => {}
            Some(false) => self.unmet.push((earlier, later)),
            None => self.undecided.push((question, (earlier, later))),
        }
    }

    /// Constraints since the last call that do not hold, by their later event. There is one if any
    /// fails, but once one is known, the costly search for more is left out.
    pub fn unmet(&mut self) -> Result<Vec<Constraint>, Interrupted> {
        let undecided = std::mem::take(&mut self.undecided);
        let mut unmet = std::mem::take(&mut self.unmet);
        if unmet.is_empty() {
            let failed = self.decide(undecided.iter().map(|asked| asked.0).collect())?;
            let failed = FxHashSet::from_iter(failed);
            unmet.extend(undecided.iter().filter(|it| failed.contains(&it.0)).map(|it| it.1));
        }
        unmet.sort_unstable_by_key(|&(earlier, later)| (later, earlier));
        unmet.dedup();
        Ok(unmet)
    }

    /// Questions whose answer is no. Long searches may cost about as much as the clocks would.
    fn decide(&mut self, mut questions: Vec<Question>) -> Result<Vec<Question>, Interrupted> {
        const SHORTCUTS: usize = 8;
        let time = |id| self.quotient.events.get(id).time;
        questions.sort_unstable_by_key(|it| (time(it.to), Reverse(time(it.from)), it.shift));
        questions.dedup();
        let (mut allowance, mut shortcuts) =
            (clocks::cost(self.quotient, &questions), Shortcuts::default());
        for (nth, &question) in questions.iter().enumerate() {
            self.interrupt.poll()?;
            match self.search(question, &mut allowance, &shortcuts) {
                Some(true) => {
                    let known = shortcuts.entry(question.to).or_default();
                    let from = Image { event: question.from, shift: question.shift };
                    known.extend((known.len() < SHORTCUTS).then_some(from));
                }
                Some(false) => return Ok(vec![question]),
                None => {
                    let rest = questions[nth..].to_vec();
                    return clocks::unmet(self.quotient, self.tree.links, rest, self.interrupt);
                }
            }
        }
        Ok(Vec::new())
    }

    /// The wait for the completion of a transfer, which alone follows it. Any other event stays.
    fn completion_wait(&self, id: EventId) -> EventId {
        let events = &self.quotient.events;
        let chain = &events.chain(id).events;
        let completes = id + 1 == chain.end && events.get(chain.start).kind == EventKind::Begin;
        if completes { events.get(id).link } else { id }
    }

    fn is_ancestor(&self, earlier: Image, later: Image) -> bool {
        let root = |it: Image| {
            self.quotient.symmetry().difference(it.shift, self.potentials[it.event as usize])
        };
        self.tree.is_ancestor(earlier.event, later.event) && root(earlier) == root(later)
    }

    /// Walks on from one end and back from the other, link by link, until they meet or the steps run out.
    fn search(
        &mut self,
        Question { from, to, shift }: Question,
        steps: &mut usize,
        shortcuts: &Shortcuts,
    ) -> Option<bool> {
        if from == NONE || to == NONE {
            return Some(false);
        }
        let (quotient, events) = (self.quotient, &self.quotient.events);
        let (earlier, later) = (Image { event: from, shift }, Image::of(to));
        let window = events.get(from).time..=events.get(to).time;
        // Clearing takes as long as the table is large, and a long search may have grown it.
        if self.reach.capacity() > 8 * (SHORT_SEARCH + self.reach.len()) {
            self.reach = FxHashMap::default();
        }
        self.reach.clear();
        self.forward.clear();
        self.backward.clear();
        if self.enter_forward(earlier) || self.enter_backward(later) {
            return Some(true);
        }
        while *steps > 0 {
            *steps -= 1;
            let (Some(ahead), Some(behind)) = (self.forward.pop_front(), self.backward.pop_front())
            else {
                return Some(false);
            };
            let event = events.get(ahead.event);
            if window.contains(&event.time) {
                let wait = quotient.across(ahead, event.link);
                if self.is_ancestor(wait, later) || self.enter_forward(wait) {
                    return Some(true);
                }
                if ahead.event + 1 < events.chain(ahead.event).events.end {
                    self.go_forward(Image { event: ahead.event + 1, ..ahead });
                }
            }
            let event = events.get(behind.event);
            if window.contains(&event.time) {
                let signal = quotient.across(behind, event.link);
                if self.is_ancestor(earlier, signal) || self.enter_backward(signal) {
                    return Some(true);
                }
                for known in shortcuts.get(&behind.event).into_iter().flatten() {
                    if self.enter_backward(known.shifted(quotient.symmetry(), behind.shift)) {
                        return Some(true);
                    }
                }
                if behind.event > events.chain(behind.event).events.start {
                    self.go_backward(Image { event: behind.event - 1, ..behind });
                }
            }
        }
        None
    }

    fn go_forward(&mut self, from: Image) {
        let event = self.next_out[from.event as usize];
        self.forward.extend((event != NONE).then_some(Image { event, ..from }));
    }

    fn go_backward(&mut self, from: Image) {
        let event = self.last_in[from.event as usize];
        self.backward.extend((event != NONE).then_some(Image { event, ..from }));
    }

    fn reach(&mut self, image: Image) -> &mut (EventId, Option<EventId>) {
        let chain = self.quotient.events.get(image.event).chain;
        self.reach.entry((chain, image.shift)).or_insert((NONE, None))
    }

    /// Returns whether the two ends have met.
    fn enter_forward(&mut self, image: Image) -> bool {
        let (first, last) = self.reach(image);
        let met = *last >= Some(image.event);
        if image.event < *first {
            *first = image.event;
            self.go_forward(image);
        }
        met
    }

    fn enter_backward(&mut self, image: Image) -> bool {
        let (first, last) = self.reach(image);
        let met = *first <= image.event;
        if Some(image.event) > *last {
            *last = Some(image.event);
            self.go_backward(image);
        }
        met
    }
}
