//! Scalar accesses to device memory. They go through a cache that nothing keeps coherent.

use std::collections::BTreeMap;
use std::rc::Rc;

use hcclang_recording::event::Pipe;

use super::block::{Block, Step};
use super::clock::Clock;
use super::gm::GmPlace;
use super::hazards::{AccessKind, Issued};
use super::polls::{Snapshot, Word};
use super::sites::Site;
use super::trace::Op;
use super::trap::TrapResult;
use crate::abi::Address;

const LINE: u64 = 64;

/// By the address of the line. It never runs out of room, so a stale line stays stale.
#[derive(Default)]
pub struct ScalarCache(BTreeMap<Address, Line>);

struct Line {
    /// The part of the line that lies in the window.
    place: GmPlace,
    bytes: Vec<u8>,
    snapshot: Snapshot,
    /// A bit for each byte that the code has read or written.
    used: u64,
    /// The last store, if there was one.
    dirtied_at: Option<Site>,
}

impl ScalarCache {
    pub fn holds(&self, address: Address) -> bool {
        self.0.contains_key(&(address / LINE * LINE))
    }
}

impl Line {
    /// The bytes of a word, and their bits in `used`.
    fn word(&mut self, word: Word) -> (&mut [u8], u64) {
        let at = (word.place.address - self.place.address) as usize;
        (&mut self.bytes[at..at + word.bytes as usize], ((1 << word.bytes) - 1) << at)
    }

    fn set(&mut self, word: Word, value: u64) {
        let (bytes, bits) = self.word(word);
        bytes.copy_from_slice(&value.to_le_bytes()[..word.bytes as usize]);
        self.used |= bits;
    }
}

impl Block {
    pub(super) fn gm_word(&self, address: Address, bytes: u32) -> TrapResult<Word> {
        let bytes = self.word_bytes(bytes)?;
        Ok(Word { place: self.gm_place(Pipe::S, address, bytes, bytes)?, bytes })
    }

    fn line(&mut self, word: Word) -> &mut Line {
        let (start, launch) = (word.place.address / LINE * LINE, &self.launch);
        if !self.cache.holds(start) {
            let span = &launch.windows.get(word.place).span;
            let (first, end) =
                (span.address().max(start), (span.address() + span.bytes).min(start + LINE));
            let place = launch.windows.find(first, end - first).expect("it is in the window");
            let (mut snapshot, mut bytes) =
                (self.snapshot(Pipe::S), vec![0; (end - first) as usize]);
            snapshot.read(launch, place, &mut bytes);
            self.cache.0.insert(start, Line { place, bytes, snapshot, used: 0, dirtied_at: None });
        }
        self.cache.0.get_mut(&start).expect("it was just filled")
    }

    pub fn read_gm(&mut self, address: Address, bytes: u32) -> TrapResult<Step<u64>> {
        let word = self.gm_word(address, bytes)?;
        if !self.cache.holds(address) && self.progress.is_repeat(self.site, address) {
            return Ok(Step::Again);
        }
        let line = self.line(word);
        let (bytes, bits) = line.word(word);
        let value = super::scalar::value_of(bytes);
        if line.used & bits != 0 {
            return Ok(Step::Done(value));
        }
        let snapshot = line.snapshot.clone();
        self.access(
            Issued { pipe: Pipe::S, serial: 0 },
            AccessKind::Read,
            word.place.range(word.bytes),
        )?;
        let step = self.observe(word, &snapshot, value)?;
        if let Step::Done(value) = step {
            self.line(word).set(word, value);
        }
        Ok(step)
    }

    pub fn write_gm(&mut self, address: Address, bytes: u32, value: u64) -> TrapResult {
        let (word, site) = (self.gm_word(address, bytes)?, self.site);
        self.progress.steps += 1;
        let line = self.line(word);
        line.set(word, value);
        line.dirtied_at = Some(site);
        Ok(())
    }

    /// Writes back and drops the line of an address, or else all lines.
    pub fn flush_cache(&mut self, address: Option<Address>) -> TrapResult {
        let lines = match address {
            Some(address) => Vec::from_iter(self.cache.0.remove(&(address / LINE * LINE))),
            None => std::mem::take(&mut self.cache.0).into_values().collect(),
        };
        for line in lines {
            let Some(site) = line.dirtied_at else { continue };
            self.site = site;
            self.write_back(line)?;
        }
        Ok(())
    }

    /// The store is numbered among those of MTE3, but S waits for it, and it follows only what S has
    /// waited for.
    fn write_back(&mut self, line: Line) -> TrapResult {
        let complete = self.pipes.before(Pipe::S);
        let last_flag = self.trace.iter().rev().find_map(Op::as_flag);
        if last_flag
            .is_some_and(|it| it.follows[1..].iter().zip(&complete[1..]).any(|it| it.0 > it.1))
        {
            self.give_up_proof(Pipe::S, "stores a flag that may overtake one which MTE3 stores");
        }
        self.log_access(AccessKind::Flag, line.place.range(line.bytes.len() as u64));
        let serial = self.pipes.issue(Pipe::Mte3);
        self.store_flag(Pipe::S, serial, line.place, line.bytes, None)?;
        let own = Clock::only(self.launch.stamp(self.index, serial));
        self.clock = Rc::new(Clock::join([&*self.clock, &own]));
        Ok(())
    }
}
