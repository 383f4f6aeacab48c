//! What a block sees when its code reads a word of device memory.
//!
//! The condition of a wait is hidden in C++. So while recording, a read gets the *oldest* value that
//! the hardware might give it. Only when the block comes back for the same word does it get the
//! next one, and it then follows the store of that value. A stale flag thus ends a wait whatever the
//! timing, and orders nothing.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use hcclang_recording::event::{CellRead, CoreEventKind, LateRead, Pipe};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::block::{Block, Step};
use super::clock::{Clock, Stamp};
use super::copies::reduce;
use super::gm::GmPlace;
use super::journal::CellStore;
use super::launch::Launch;
use super::sites::Site;
use super::trace::Op;
use super::trap::{Location, TrapResult};
use super::ub::ALIGNMENT;
use crate::abi::Address;

/// A loop that stores between its reads of a cell counts as waiting after this many of them.
const BUSY_READS: u32 = 64;
/// The cause of a wait that does not end is sought among this many stores to its cell.
const STORES_SEARCHED: usize = 64;

/// The moment at which a load, or a line of the cache, got its bytes.
#[derive(Clone)]
pub struct Snapshot {
    clock: Rc<Clock>,
    /// The block's last store that was complete by then.
    own: Stamp,
    /// Where the memory's journal ended.
    end: u64,
    /// The stores that a read of one of its words has waited for. Each has arrived in all its words.
    awaited: Rc<RefCell<Vec<Stamp>>>,
}

impl Snapshot {
    /// Copies bytes of device memory, with no store to a cell in between.
    pub fn read(&mut self, launch: &Launch, src: GmPlace, bytes: &mut [u8]) {
        let from = launch.windows.span(src, bytes.len() as u64).readable();
        let journal = launch.windows.get(src).journal.lock();
        self.end = journal.end();
        // SAFETY: the span is mapped and as long as the slice. A race in the program only mixes bytes.
        unsafe { bytes.as_mut_ptr().copy_from(from, bytes.len()) };
    }

    fn follows(&self, store: Stamp) -> bool {
        let is_own = Stamp { serial: self.own.serial, ..store } == self.own;
        (is_own && store.serial <= self.own.serial)
            || self.clock.has(store)
            || self.awaited.borrow().contains(&store)
    }
}

/// A word of device memory, of at most 8 bytes.
#[derive(Clone, Copy)]
pub struct Word {
    pub place: GmPlace,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Polls {
    /// As in [`CellRead::number`].
    numbers: FxHashMap<Address, u32>,
    reads: FxHashMap<(Address, Site), LastRead>,
    latest: Option<(Word, Site)>,
    /// How many stores the block has waited for.
    arrivals: u64,
}

#[derive(Clone, Copy)]
struct LastRead {
    /// As in [`Progress`](super::block::Progress), at that time.
    effects: u64,
    /// As in [`Polls`], just before it.
    arrivals: u64,
    value: u64,
    /// How many reads in a row have got that value.
    repeats: u32,
}

/// The values that a read may get.
struct Versions {
    word: std::ops::Range<u64>,
    read: CellRead,
    /// The stores that need not have arrived yet, oldest last.
    pending: Vec<Arc<CellStore>>,
    /// Whether the read of another word has just let a store to this one arrive.
    is_fresh: bool,
}

impl Versions {
    /// `value`, with the part that a store covers taken from its `bytes`.
    fn overlay(&self, value: u64, store: &CellStore, bytes: &[u8]) -> u64 {
        let mut word = value.to_le_bytes();
        for (byte, offset) in word.iter_mut().zip(self.word.clone()) {
            let stored =
                offset.checked_sub(store.entry.offset).and_then(|at| bytes.get(at as usize));
            *byte = stored.copied().unwrap_or(*byte);
        }
        u64::from_le_bytes(word)
    }

    fn apply(&mut self, store: &CellStore) {
        let (entry, read) = (&store.entry, &self.read);
        let Some((reduction, operand)) = &entry.operand else {
            self.read.value = self.overlay(read.value, store, &entry.after);
            self.read.arrived = store.sequence + 1;
            return self.read.added.clear();
        };
        let mut sum = entry.before.clone();
        for (byte, offset) in read.value.to_le_bytes().into_iter().zip(self.word.clone()) {
            let own = offset.checked_sub(entry.offset).and_then(|at| sum.get_mut(at as usize));
            own.into_iter().for_each(|own| *own = byte);
        }
        reduce(*reduction, &mut sum, operand);
        self.read.value = self.overlay(read.value, store, &sum);
        self.read.added.push(store.sequence);
    }
}

impl Block {
    /// For a read that a pipe is about to make.
    pub(super) fn snapshot(&self, pipe: Pipe) -> Snapshot {
        let own = self.launch.stamp(self.index, self.pipes.before(pipe)[Pipe::Mte3 as usize]);
        Snapshot { clock: self.clock.clone(), own, end: 0, awaited: Rc::default() }
    }

    /// A snapshot of now, with the word's value.
    pub(super) fn read_word(&self, word: Word) -> (Snapshot, u64) {
        let (mut snapshot, mut value) = (self.snapshot(Pipe::S), [0; 8]);
        snapshot.read(&self.launch, word.place, &mut value[..word.bytes as usize]);
        (snapshot, u64::from_le_bytes(value))
    }

    /// Goes back from the value in memory to the oldest that a read at this snapshot may get.
    fn versions(&self, word: Word, snapshot: &Snapshot, value: u64, number: u32) -> Versions {
        let window = self.launch.windows.get(word.place);
        let offset = window.span.offset + (word.place.address - window.span.address());
        let read = CellRead {
            cell: word.place.logged,
            bytes: word.bytes as u8,
            value,
            arrived: snapshot.end,
            added: SmallVec::new(),
            awaited: SmallVec::new(),
            number,
            is_joint: false,
        };
        let mut versions = Versions {
            word: offset..offset + word.bytes,
            read,
            pending: Vec::new(),
            is_fresh: false,
        };
        let (mut journals, mut known) = (self.launch.device.aiv.journals.lock(), Vec::new());
        for store in journals.stores(&window.journal, versions.word.clone(), snapshot.end) {
            let (entry, value) = (&store.entry, versions.read.value);
            let is_known = snapshot.follows(entry.stamp);
            versions.is_fresh |= snapshot.awaited.borrow().contains(&entry.stamp);
            // If the values differ, the host or a copy of data has written the word since.
            if versions.overlay(value, store, &entry.after) != value
                || (entry.operand.is_none() && (is_known || !known.is_empty()))
            {
                break;
            }
            versions.read.value = versions.overlay(value, store, &entry.before);
            versions.read.arrived = store.sequence;
            if is_known { &mut known } else { &mut versions.pending }.push(store.clone());
        }
        known.iter().rev().for_each(|store| versions.apply(store));
        versions
    }

    /// Lets the next store arrive, if there is one.
    fn await_next(&mut self, word: Word, snapshot: &Snapshot, versions: &mut Versions) -> bool {
        let Some(store) = versions.pending.pop() else { return false };
        let started = store.clock(&self.launch.windows.get(word.place).journal);
        self.clock =
            Rc::new(Clock::join([&*self.clock, &started, &Clock::only(store.entry.stamp)]));
        snapshot.awaited.borrow_mut().push(store.entry.stamp);
        versions.apply(&store);
        versions.read.awaited.push(store.sequence);
        true
    }

    /// Whether this run is to keep a value from the block.
    fn is_too_late_for(&self, read: &CellRead) -> bool {
        let (device, launch) = (&self.launch.device, self.launch.kernel.id);
        let (block, cell, value) = (self.index, read.number, read.value);
        device.process.settings.late_read
            == Some(LateRead { device: device.id, launch, block, cell, value })
    }

    /// The value that the code gets for a word, which was `value` at the snapshot.
    pub(super) fn observe(
        &mut self,
        word: Word,
        snapshot: &Snapshot,
        value: u64,
    ) -> TrapResult<Step<u64>> {
        let (site, effects, address) = (self.site, self.progress.effects, word.place.address);
        let fresh = self.polls.numbers.len() as u32;
        let number = *self.polls.numbers.entry(address).or_insert(fresh);
        let last = self.polls.reads.get(&(address, site)).copied();
        let mut versions = self.versions(word, snapshot, value, number);
        let is_same = !versions.is_fresh && last.is_some_and(|it| it.value == versions.read.value);
        let is_retry = last.is_some_and(|last| last.effects == effects);
        let repeats = last.filter(|_| is_same).map_or(0, |last| last.repeats + 1);
        let other = self.polls.latest.replace((word, site)).map(|other| other.0.place.address);
        let is_joint = is_retry && other.is_some_and(|it| it / ALIGNMENT != address / ALIGNMENT);
        // A loop over several cells gets one store at a time, so that it ends with no more than it needs.
        let arrivals = self.polls.arrivals;
        let is_held = is_joint && last.is_some_and(|last| last.arrivals != arrivals);
        let has_arrived = is_same
            && !is_held
            && (is_retry || repeats > BUSY_READS)
            && self.await_next(word, snapshot, &mut versions);
        self.polls.arrivals += u64::from(has_arrived);
        if self.is_too_late_for(&versions.read) {
            let (now, value) = self.read_word(word);
            let awaited = std::mem::take(&mut versions.read.awaited);
            versions = self.versions(word, &now, value, number);
            versions.read.awaited = awaited;
            while self.is_too_late_for(&versions.read) {
                if !self.await_next(word, &now, &mut versions) {
                    return Ok(Step::Again);
                }
            }
        }
        let (value, repeats) = (versions.read.value, if has_arrived { 0 } else { repeats });
        self.polls.reads.insert((address, site), LastRead { effects, arrivals, value, repeats });
        if has_arrived || is_held || !is_same {
            self.progress.steps += 1;
        }
        if has_arrived || !is_same || !is_retry {
            versions.read.is_joint = is_joint;
            self.record(Op::Read(Box::new(versions.read), site))?;
        }
        Ok(Step::Done(value))
    }

    /// The latest stores to a word, newest first.
    fn latest_stores(&self, word: Word, snapshot: &Snapshot) -> Vec<Arc<CellStore>> {
        let (span, window) =
            (self.launch.windows.span(word.place, 0), self.launch.windows.get(word.place));
        let mut journals = self.launch.device.aiv.journals.lock();
        let offsets = span.offset..span.offset + word.bytes;
        journals
            .stores(&window.journal, offsets, snapshot.end)
            .take(STORES_SEARCHED)
            .cloned()
            .collect()
    }

    /// What a block that gets nowhere is waiting for.
    pub(super) fn describe_wait(&self) -> (CoreEventKind, Location) {
        if let Some(what) = self.steps.waits.clone() {
            let kind = CoreEventKind::Polls { last: None, unordered: None };
            return (kind, self.location(Pipe::S, self.site, what));
        }
        let polled = self.polls.latest.and_then(|(word, site)| {
            let last = self.polls.reads.get(&(word.place.address, site))?;
            (last.effects == self.progress.effects).then_some((word, site, last))
        });
        let Some((word, site, last)) = polled else {
            let location =
                self.location(Pipe::S, self.site, "repeats this call for ever".to_owned());
            return (CoreEventKind::Polls { last: None, unordered: None }, location);
        };
        let (now, value) = self.read_word(word);
        let mut what = format!(
            "keeps reading {} from {}",
            last.value,
            self.describe(word.place.range(word.bytes))
        );
        if value != last.value && self.cache.holds(word.place.address) {
            what += &format!(", through the scalar cache; memory holds {value}");
        }
        let (stores, versions) =
            (self.latest_stores(word, &now), self.versions(word, &now, value, 0));
        let show =
            |it: &Arc<CellStore>| (it.entry.origin, versions.overlay(0, it, &it.entry.after));
        let journal = &self.launch.windows.get(word.place).journal;
        if stores
            .first()
            .is_some_and(|last| versions.overlay(value, last, &last.entry.after) != value)
        {
            what += ", which the host or a copy has overwritten";
        }
        let unordered =
            stores.windows(2).map(|pair| [&pair[0], &pair[1]]).rfind(|[later, earlier]| {
                let are_atomic = later.entry.operand.is_some() && earlier.entry.operand.is_some();
                !are_atomic
                    && show(earlier).1 != show(later).1
                    && !later.clock(journal).has(earlier.entry.stamp)
            });
        let unordered = unordered.map(|pair| Box::new(pair.map(show)));
        let kind = CoreEventKind::Polls { last: stores.first().map(show), unordered };
        (kind, self.location(Pipe::S, site, what))
    }
}
