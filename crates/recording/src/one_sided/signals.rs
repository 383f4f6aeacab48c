//! The words that kernels wait for, and what a wait may conclude from them.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::clock::{Clock, Epoch};
use super::requests::{RequestId, Requests};
use crate::event::{GlobalBytes, MAX_SIGNAL_BYTES};
use crate::stacks::StackId;

/// A change of a word by a request.
struct Change {
    by: RequestId,
    before: u64,
    /// Whether its value builds on the one before.
    adds: bool,
}

/// A wait with a known condition.
struct Wait {
    stack: StackId,
    /// The requests that have ended it, and that its block did not know to be complete.
    needed: Vec<RequestId>,
}

#[derive(Default)]
struct Word {
    end: u64,
    /// In the order of their landing.
    changes: Vec<Change>,
    /// The clock of the blocks that have stored it themselves.
    stored: Option<(Clock, Epoch)>,
    last_wait: Option<Wait>,
}

#[derive(Default)]
pub struct Signals {
    /// By process and address. Data that overwrites a word ends its history.
    words: FxHashMap<u32, BTreeMap<u64, Word>>,
    /// The waits that other signals could have ended.
    pub ambiguous: BTreeSet<StackId>,
    /// The reads whose condition is unknown, and which have given their block some order.
    pub trusted: BTreeSet<StackId>,
}

/// The requests whose values are in a word after these changes.
fn contributors(changes: &[Change]) -> impl Iterator<Item = RequestId> {
    let first = changes.iter().rposition(|change| !change.adds).unwrap_or(0);
    changes[first..].iter().map(|change| change.by)
}

impl Wait {
    /// Whether a signal that it has not needed can land before those that it has.
    fn is_overtaken_by(&self, other: RequestId, requests: &Requests) -> bool {
        !self.needed.iter().all(|&id| requests.all[other].waits_for(&requests.all[id]))
    }
}

impl Signals {
    fn word(&mut self, bytes: &GlobalBytes) -> &mut Word {
        let word = self.words.entry(bytes.process).or_default().entry(bytes.addresses.start);
        let word = word.or_default();
        word.end = word.end.max(bytes.addresses.end);
        word
    }

    fn overlapping(&self, bytes: &GlobalBytes) -> impl Iterator<Item = (&u64, &Word)> {
        let (start, end) = (bytes.addresses.start, bytes.addresses.end);
        let words = self.words.get(&bytes.process).into_iter();
        let near = words.flat_map(move |it| it.range(start.saturating_sub(MAX_SIGNAL_BYTES)..end));
        near.filter(move |word| word.1.end > start)
    }

    /// Whether no signal or store has reached these bytes since data was last written to them.
    pub fn is_untouched(&self, bytes: &GlobalBytes) -> bool {
        self.overlapping(bytes).all(|(_, word)| word.changes.is_empty() && word.stored.is_none())
    }

    pub fn overwrite(&mut self, bytes: &GlobalBytes) {
        let starts = Vec::from_iter(self.overlapping(bytes).map(|word| *word.0));
        for start in starts {
            self.words.entry(bytes.process).or_default().remove(&start);
        }
    }

    /// A block stores a value of its own.
    pub fn store(&mut self, bytes: &GlobalBytes, clock: &Clock, now: Epoch) {
        let word = self.word(bytes);
        let mut joined = word.stored.take().map(|stored| stored.0).unwrap_or_default();
        joined.join(clock);
        word.stored = Some((joined, now));
    }

    /// A request lands on a word.
    pub fn change(
        &mut self,
        bytes: &GlobalBytes,
        (by, before, adds): (RequestId, u64, bool),
        requests: &mut Requests,
    ) {
        let word = self.word(bytes);
        let request = &requests.all[by];
        let is_news = |&id: &RequestId| !request.waits_for(&requests.all[id]);
        let seen = match request.posted.fetches_signal {
            true => Vec::from_iter(contributors(&word.changes).filter(is_news)),
            false => Vec::new(),
        };
        word.changes.push(Change { by, before, adds });
        let overtaken = word.last_wait.as_ref().filter(|wait| wait.is_overtaken_by(by, requests));
        let overtaken = overtaken.map(|wait| wait.stack);
        self.ambiguous.extend(overtaken);
        self.trusted.extend((!seen.is_empty()).then_some(request.origin.stack));
        requests.all[by].has_seen = seen;
    }

    /// A block reads some bytes. It is taken to have waited for the signals that they hold by now.
    pub fn poll(
        &mut self,
        bytes: &GlobalBytes,
        stack: StackId,
        (clock, now): (&mut Clock, Epoch),
        requests: &mut Requests,
    ) {
        let mut has_learnt = false;
        for (_, word) in self.overlapping(bytes) {
            let is_news = |&id: &RequestId| !requests.all[id].is_known(clock);
            let news = Vec::from_iter(contributors(&word.changes).filter(is_news));
            has_learnt |= !news.is_empty();
            requests.learn(&news, clock, now);
            if let Some((stored, last)) = &word.stored {
                has_learnt |= !clock.has(*last);
                clock.join(stored);
            }
        }
        self.trusted.extend(has_learnt.then_some(stack));
    }

    /// A block has waited for a word. It follows only the signals up to the first that was enough.
    pub fn wait(
        &mut self,
        bytes: &GlobalBytes,
        is_enough: impl Fn(u64) -> bool,
        stack: StackId,
        (clock, now): (&mut Clock, Epoch),
        requests: &mut Requests,
    ) {
        let word = self.word(bytes);
        if word.stored.is_some() {
            return self.poll(bytes, stack, (clock, now), requests);
        }
        let spare = word.changes.iter().rev().take_while(|change| is_enough(change.before)).count();
        let (first, later) = word.changes.split_at(word.changes.len() - spare);
        let is_news = |&id: &RequestId| !requests.all[id].is_known(clock);
        let wait = Wait { stack, needed: contributors(first).filter(is_news).collect() };
        requests.learn(&wait.needed, clock, now);
        let is_ambiguous = later.iter().any(|change| wait.is_overtaken_by(change.by, requests));
        if !wait.needed.is_empty() {
            word.last_wait = Some(wait);
        }
        self.ambiguous.extend(is_ambiguous.then_some(stack));
    }
}
