//! Scalar accesses to UB, and accesses through plain pointers.

use hcclang_recording::event::Pipe;

use super::block::{Block, Step};
use super::hazards::{AccessKind, Issued};
use super::polls::Word;
use super::trap::{TrapResult, require};
use super::ub::{Content, Operand, Source};
use crate::abi::Address;

pub fn value_of(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

impl Block {
    pub(super) fn word_bytes(&self, bytes: u32) -> TrapResult<u64> {
        let is_word = matches!(bytes, 1 | 2 | 4 | 8);
        require!(self, is_word, Operand, Pipe::S, "uses an element of {bytes} bytes");
        Ok(bytes.into())
    }

    pub fn read_ub(&mut self, address: Address, bytes: u32) -> TrapResult<Step<u64>> {
        let bytes = self.word_bytes(bytes)?;
        let range = self.ub_range(Pipe::S, address, bytes, bytes)?;
        self.access(Issued { pipe: Pipe::S, serial: 0 }, AccessKind::Read, range.clone())?;
        let value = value_of(self.ub.slice(range.clone()));
        let (part, content) = self.ub.contents.get(range.clone()).next().expect("it is not empty");
        let (load, offset) = match content.moved(address, address) {
            Content::Undefined | Content::Literal | Content::Zero => return Ok(Step::Done(value)),
            Content::Data {
                value: Operand { source: Source::Load(load), offset },
                widened: None,
                ..
            } if part == range && (load.src.address + offset).is_multiple_of(bytes) => {
                (load, offset)
            }
            _ => {
                self.give_up_proof(Pipe::S, "reads a value that is computed from device memory");
                return Ok(Step::Done(value));
            }
        };
        load.is_read.set(true);
        let word = Word { place: load.src.skip(offset), bytes };
        let (snapshot, value) = match &load.snapshot {
            Some(snapshot) => (snapshot.clone(), value),
            None => self.read_word(word),
        };
        let step = self.observe(word, &snapshot, value)?;
        if let Step::Done(value) = step {
            self.fill(range.clone(), value, bytes as u32);
            self.ub.set(range, Content::Literal);
        }
        Ok(step)
    }

    pub fn write_ub(&mut self, address: Address, bytes: u32, value: u64) -> TrapResult {
        let size = self.word_bytes(bytes)?;
        let range = self.ub_range(Pipe::S, address, size, size)?;
        self.write_literal(Pipe::S, range, value, bytes, Content::Literal)
    }

    /// Fills a range of UB with an element of the kernel's own.
    pub(super) fn write_literal(
        &mut self,
        pipe: Pipe,
        range: std::ops::Range<Address>,
        value: u64,
        element_bytes: u32,
        content: Content,
    ) -> TrapResult {
        let element = &value.to_le_bytes()[..element_bytes as usize];
        let is_literal = |it: (_, &Content)| matches!(it.1, Content::Literal | Content::Zero);
        // Writing a flag's value again changes nothing for a store that still reads it. An earlier
        // write of it must still be complete before the next store.
        let is_same = self.ub.contents.get(range.clone()).all(is_literal)
            && self.ub.slice(range.clone()).chunks(element.len()).all(|old| old == element);
        if !is_same {
            let by = self.issue(pipe);
            self.access(by, AccessKind::Write, range.clone())?;
            self.fill(range.clone(), value, element_bytes);
        }
        self.ub.set(range, content);
        Ok(())
    }

    pub(super) fn fill(&mut self, range: std::ops::Range<Address>, value: u64, element_bytes: u32) {
        let element = &value.to_le_bytes()[..element_bytes.clamp(1, 8) as usize];
        let elements = self.ub.slice(range).chunks_exact_mut(element.len());
        elements.for_each(|place| place.copy_from_slice(element));
    }

    /// The kernel's code is about to load or store through a pointer. In device memory it then gets
    /// the newest value, and no one learns what it stores.
    pub fn raw_access(
        &mut self,
        address: Address,
        bytes: u32,
        is_store: bool,
    ) -> TrapResult<Step<()>> {
        let size = u64::from(bytes);
        // A larger or a misaligned access is taken in words.
        let word_bytes = 1 << (address | size | 8).trailing_zeros();
        let words = (address..address.saturating_add(size)).step_by(word_bytes as usize);
        if self.ub.is_near(address) {
            let range = self.ub_range(Pipe::S, address, size, 1)?;
            if is_store {
                let by = self.issue(Pipe::S);
                self.access(by, AccessKind::Write, range.clone())?;
                self.ub.set(range, Content::Literal);
                return Ok(Step::Done(()));
            }
            for word in words {
                if let Step::Again = self.read_ub(word, word_bytes)? {
                    return Ok(Step::Again);
                }
            }
        } else if is_store {
            self.gm_place(Pipe::S, address, size, 1)?;
            self.log_access(AccessKind::Flag, address..address + size);
            self.launch.has_stored.set(true);
            self.give_up_proof(Pipe::S, "stores to device memory through a plain pointer");
        } else {
            let place = self.gm_place(Pipe::S, address, size, 1)?;
            self.log_access(AccessKind::Read, address..address + size);
            self.launch.note_raw_read(place, size, self.index, self.site);
        }
        Ok(Step::Done(()))
    }
}
