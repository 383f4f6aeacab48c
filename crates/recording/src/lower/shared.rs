//! Maps a recording's memory and channels to a Plan's slots and flags, alike for all ranks.

use std::ops::Range;

use hcclang_ir::{self as ir, BufferId, BufferShape, FlagKind, Rank, Slot, SlotKind};
use rustc_hash::FxHashMap;

use super::lowered::{FlagSeries, LoweredTrace, SlotBacking, TraceScope};
use crate::carried_notifies::EntryId;
use crate::error::JudgeError;
use crate::event::MemoryKind;
use crate::recording::DeviceId;

/// Flags on a peer are numbered in series of this many: one for each channel, as it numbers them.
pub const SERIES: u32 = 1 << 16;

/// The state that all ranks share while a Plan is built.
pub struct SharedLowering<'a, 'b> {
    pub lowered: LoweredTrace<'a>,
    pub scope: TraceScope<'b>,
    ranks: FxHashMap<DeviceId, Rank>,
    slots: FxHashMap<(Rank, SlotBacking), BufferId>,
    /// By pair of ranks, the lower first.
    channels: FxHashMap<(Rank, Rank), Vec<FlagSeries>>,
    /// The flag of each store to a cell and each read that it ends, until both ends have it.
    pub cell_flags: FxHashMap<[EntryId; 2], u32>,
    /// By the rank that signals and the one that waits: how many such flags there are.
    pub cell_counts: FxHashMap<[Rank; 2], u32>,
}

impl<'a, 'b> SharedLowering<'a, 'b> {
    pub fn new(lowered: LoweredTrace<'a>, scope: TraceScope<'b>) -> Self {
        let ranks = (0..)
            .zip(lowered.rank_calls)
            .filter_map(|(rank, rank_call)| Some(((*rank_call)?.0, rank)));
        Self {
            ranks: ranks.collect(),
            lowered,
            scope,
            slots: FxHashMap::default(),
            channels: FxHashMap::default(),
            cell_flags: FxHashMap::default(),
            cell_counts: FxHashMap::default(),
        }
    }

    pub fn rank(&self, device: Option<DeviceId>) -> Result<Rank, JudgeError> {
        device.and_then(|device| self.ranks.get(&device).copied()).ok_or(JudgeError::Unrelated)
    }

    /// Slots grow to what is used of them.
    pub fn slot(
        &mut self,
        rank: Rank,
        key: SlotBacking,
        kind: SlotKind,
        units: Range<u64>,
    ) -> ir::Place {
        let slots = &mut self.lowered.plan.ranks[rank as usize].slots;
        let buffer = *self.slots.entry((rank, key)).or_insert_with(|| {
            self.lowered.provenance[rank as usize].slots.push(key);
            slots.push(Slot { kind, shape: BufferShape { blocks: 1, width: 0 } });
            BufferId::slot(slots.len() as u32 - 1)
        });
        if let Some(slot) = buffer.slot_index() {
            slots[slot].shape.width = slots[slot].shape.width.max(units.end);
        }
        ir::Place { rank, buffer, at: units.start }
    }

    pub fn place(
        &mut self,
        owner: Option<(DeviceId, usize)>,
        bytes: Range<u64>,
    ) -> Result<ir::Place, JudgeError> {
        let (device, holder) = owner.ok_or(JudgeError::Unrelated)?;
        let rank = self.rank(Some(device))?;
        let allocation = &self.lowered.recording.devices[device].allocations[holder];
        match self.scope {
            TraceScope::Flow if allocation.kind == MemoryKind::User => {
                return Ok(ir::Place { rank, buffer: BufferId::INPUT, at: bytes.start });
            }
            TraceScope::Call(_, homes) => {
                for (home, buffer) in
                    homes[rank as usize].iter().zip([BufferId::INPUT, BufferId::OUTPUT])
                {
                    if bytes.start.max(home.start) < bytes.end.min(home.end) {
                        // What starts before the buffer is put at its end, where it is out of range too.
                        let at =
                            bytes.start.checked_sub(home.start).unwrap_or(home.end - home.start);
                        return Ok(ir::Place { rank, buffer, at });
                    }
                }
            }
            _ => {}
        }
        let kind = if matches!(allocation.kind, MemoryKind::OnChip | MemoryKind::Ub) {
            SlotKind::OnChip
        } else {
            SlotKind::Scratch
        };
        let at = bytes.start.saturating_sub(allocation.range.start);
        Ok(self.slot(
            rank,
            SlotBacking::Allocation(holder),
            kind,
            at..at + (bytes.end - bytes.start),
        ))
    }

    pub fn peer_flag(
        &mut self,
        rank: Rank,
        peer: Rank,
        series: FlagSeries,
        index: u32,
    ) -> ir::Flag {
        let all = self.channels.entry((rank.min(peer), rank.max(peer))).or_default();
        let nth = all.iter().position(|&known| known == series).unwrap_or_else(|| {
            all.push(series);
            all.len() - 1
        });
        plain(peer, (nth as u32).wrapping_mul(SERIES).wrapping_add(index))
    }
}

pub fn plain(peer: Rank, index: u32) -> ir::Flag {
    ir::Flag { peer, kind: FlagKind::Plain, index }
}
