//! Lowers the cells of vector kernels. Each pair of a store and a read that has waited for it becomes
//! a flag of its own.

use hcclang_ir::{self as ir, Action, BufferId, Rank, SlotKind};
use smallvec::smallvec;

use super::lowered::{LoweredTrace, SlotBacking, StepRole, TraceScope};
use super::rank::{RankLowering, UNKNOWN, ZEROS, transfer_action};
use super::shared::{SERIES, plain};
use crate::carried_notifies::EntryId;
use crate::error::JudgeError;
use crate::event::{CommId, DeviceAddress, LiteralStore, QueueId};

impl LoweredTrace<'_> {
    /// For a call that sums: lets the proof take the zeros that it stores for what they are.
    pub fn know_zeros(&mut self) {
        for (rank, provenance) in (0..).zip(&self.provenance) {
            let slot = provenance.slots.iter().position(|&it| it == SlotBacking::Host(ZEROS));
            self.zeros.extend(slot.map(|slot| (rank, BufferId::slot(slot as u32))));
        }
    }
}

impl RankLowering<'_, '_, '_> {
    /// The place that a transfer reads, which for memory that is always zero stands for that.
    pub fn source(
        &mut self,
        place: DeviceAddress,
        bytes: u64,
        index: usize,
    ) -> Result<ir::Place, JudgeError> {
        let cells = &self.shared.lowered.recording.cells;
        if place.channel.is_none() && cells.is_zero(self.id, place.address..place.address + bytes) {
            return Ok(self.shared.slot(
                self.rank,
                SlotBacking::Host(ZEROS),
                SlotKind::Scratch,
                0..bytes,
            ));
        }
        self.place(place, bytes, index)
    }

    pub fn store_literal(
        &mut self,
        queue: QueueId,
        store: &LiteralStore,
        index: usize,
    ) -> Result<(), JudgeError> {
        let (cells, own) = (&self.shared.lowered.recording.cells, (self.id, index));
        if cells.data_store(own).is_some() {
            let dst = self.place(store.dst, store.bytes, index)?;
            // The step blocks its queue, so a proof may rely on it only if no flag can overtake it.
            let is_known = store.is_zero
                && store.atomic.is_none()
                && !self.shared.lowered.recording.is_overtaken(own, store);
            let values = SlotBacking::Host(if is_known { ZEROS } else { UNKNOWN });
            let src = self.shared.slot(self.rank, values, SlotKind::Scratch, 0..store.bytes);
            let action = transfer_action(dst, smallvec![src], store.bytes, None, None);
            self.push(Some(queue), action, StepRole::Op(index));
        }
        for &read in cells.partners(own) {
            if let Some(reader) = self.rank_in_scope(read) {
                let flag = self.cell_flag([own, read], [self.rank, reader], reader);
                self.push(Some(queue), Action::Signal(flag), StepRole::Op(index));
            }
        }
        Ok(())
    }

    pub fn read_cell(&mut self, queue: QueueId, index: usize) -> Result<(), JudgeError> {
        let own = (self.id, index);
        for &store in self.shared.lowered.recording.cells.partners(own) {
            if let Some(writer) = self.rank_in_scope(store) {
                let flag = self.cell_flag([store, own], [writer, self.rank], writer);
                self.push(Some(queue), Action::Wait(flag), StepRole::Op(index));
            }
        }
        Ok(())
    }

    /// The rank of an entry, if the Plan holds it. A Plan of one call leaves out the flags that another
    /// call stores or reads, and the Plan of all calls has them.
    fn rank_in_scope(&self, (device, entry): EntryId) -> Option<Rank> {
        let (rank, lowered) = (self.shared.rank(Some(device)).ok()?, &self.shared.lowered);
        let call = lowered.recording.devices[device].entries[entry].call;
        let is_history = matches!(self.shared.scope, TraceScope::History);
        (is_history || lowered.rank_calls[rank as usize] == Some((device, call))).then_some(rank)
    }

    fn cell_flag(&mut self, pair: [EntryId; 2], ranks: [Rank; 2], peer: Rank) -> ir::Flag {
        if let Some(index) = self.shared.cell_flags.remove(&pair) {
            return plain(peer, index);
        }
        let flag = if peer == self.rank {
            self.fresh_flag()
        } else {
            let count = self.shared.cell_counts.entry(ranks).or_default();
            let nth = std::mem::replace(count, *count + 1);
            // No communicator has this id.
            let series = (CommId::MAX, Some((nth / SERIES).into()));
            self.shared.peer_flag(self.rank, peer, series, nth % SERIES)
        };
        self.shared.cell_flags.insert(pair, flag.index);
        flag
    }
}
