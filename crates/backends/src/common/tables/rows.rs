//! The rows that the generated code interprets, as far as all engines share them.
//!
//! Queues become threads, and the ready flag is notify 0 of a channel. Slots become cells, grouped
//! by width.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use hcclang_ir::aicpu::ChannelMap;
use hcclang_ir::{
    BufferId, CollectiveKind, Flag, FlagKind, Place, Plan, Rank, RankPlan, SlotRotation,
    SymmetricPlan, Symmetry, Transfer,
};
use hcclang_transform::placement::covered_input;

use super::compress::{COLUMNS, RowSyntax, TableRow};
use super::progression::ColumnKind;
use crate::common::operator::InPlaceMode;

/// The first column of a row, in the order of `OPS`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RowOp {
    Record,
    Wait,
    LocalRecord,
    LocalWait,
    Copy,
    Reduce,
    Write,
    WriteReduce,
    Read,
    ReadReduce,
    Merge,
    Stage,
    Cells,
    Offer,
    Take,
    Release,
    Done,
    Source,
    Fold,
    Launch,
    Buffers,
    Link,
    GuardRecord,
    GuardWait,
}

const OPS: [&str; 24] = [
    "RECORD",
    "WAIT",
    "LOCAL_RECORD",
    "LOCAL_WAIT",
    "COPY",
    "REDUCE",
    "WRITE",
    "WRITE_REDUCE",
    "READ",
    "READ_REDUCE",
    "MERGE",
    "STAGE",
    "CELLS",
    "OFFER",
    "TAKE",
    "RELEASE",
    "DONE",
    "SOURCE",
    "FOLD",
    "LAUNCH",
    "BUFFERS",
    "LINK",
    "GUARD_RECORD",
    "GUARD_WAIT",
];
const LAYER: i64 = 256;
pub const SCRATCH: i64 = 2;

/// The numbers at which a Plan's columns wrap around.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Moduli {
    pub ranks: u32,
    pub grain: u64,
    /// The most blocks in a user buffer.
    pub blocks: u32,
}

impl RowSyntax for Moduli {
    fn columns(&self, row: &TableRow) -> [ColumnKind; COLUMNS] {
        use ColumnKind::{Name, Plain, Wraps};
        let is = |ops: &[RowOp]| ops.iter().any(|&op| op as i64 == row[0] % LAYER);
        let flags = is(&[
            RowOp::Record,
            RowOp::Wait,
            RowOp::Release,
            RowOp::Link,
            RowOp::GuardRecord,
            RowOp::GuardWait,
        ]);
        let reaches = is(&[
            RowOp::Write,
            RowOp::WriteReduce,
            RowOp::Read,
            RowOp::ReadReduce,
            RowOp::Offer,
            RowOp::Take,
        ]);
        let mut columns = [Plain; COLUMNS];
        columns[..3].copy_from_slice(&[
            Name,
            Plain,
            if flags || reaches { Wraps(self.ranks.into()) } else { Plain },
        ]);
        if reaches
            || is(&[
                RowOp::Copy,
                RowOp::Reduce,
                RowOp::Merge,
                RowOp::Stage,
                RowOp::Source,
                RowOp::Fold,
            ])
        {
            let units = Wraps(self.grain as i64);
            let block = |buffer| if buffer < SCRATCH { Wraps(self.blocks.into()) } else { Plain };
            columns[3..11].copy_from_slice(&[
                units,
                Plain,
                Name,
                block(row[5]),
                Name,
                block(row[7]),
                units,
                units,
            ]);
        }
        columns
    }

    fn name(&self, column: usize, value: i64) -> String {
        match (column, value) {
            (0, ..LAYER) => OPS[value as usize].to_owned(),
            (0, _) => format!("{} + LAYER * {}", OPS[(value % LAYER) as usize], value / LAYER),
            (_, ..=SCRATCH) => ["INPUT", "OUTPUT", "SCRATCH"][value as usize].to_owned(),
            _ => format!("SCRATCH + {}", value - SCRATCH),
        }
    }
}

pub fn row(op: i64, rest: &[i64]) -> TableRow {
    let mut row = [0; COLUMNS];
    row[0] = op;
    row[1..=rest.len()].copy_from_slice(rest);
    row
}

/// One rank's scratch.
struct ScratchLayout {
    /// Each group's width and cells, widest first, and how shifts move data in them.
    groups: Vec<(u64, u64, SlotRotation)>,
    /// Each slot's group and first cell, and last those of the staged input.
    slots: Vec<(usize, u64)>,
}

/// Gives the layer of the channel that carries a rank's remote flag, and its notify unless it is the
/// ready flag.
pub type FlagRouter = fn(&ChannelMap, Rank, Flag) -> (Option<u8>, u32);

/// A Plan that is being turned into rows.
pub struct RowBuilder<'a> {
    /// It lists the representatives of `symmetry`.
    pub plan: &'a Plan,
    pub symmetry: Symmetry,
    pub in_place: InPlaceMode,
    /// Whether each rank numbers the counts of an All2AllV for itself.
    pairwise: bool,
    /// By orbit.
    layouts: Vec<ScratchLayout>,
    pub channels: ChannelMap,
    route_flag: FlagRouter,
}

impl<'a> RowBuilder<'a> {
    /// `plan` is the base of `symmetric`, if there is one.
    pub fn new(
        plan: &'a Plan,
        symmetric: Option<&SymmetricPlan>,
        in_place: InPlaceMode,
        pairwise: bool,
        route_flag: FlagRouter,
    ) -> Self {
        let mut builder = Self {
            plan,
            in_place,
            pairwise,
            layouts: Vec::new(),
            symmetry: symmetric
                .map_or(Symmetry::none(plan.collective.ranks()), |it| it.symmetry.clone()),
            channels: symmetric.map_or_else(|| ChannelMap::of(plan), SymmetricPlan::channels),
            route_flag,
        };
        builder.layouts = builder.listed().map(|rank| builder.layout(rank, symmetric)).collect();
        builder
    }

    /// The ranks that have rows of their own.
    pub fn listed(&self) -> impl Iterator<Item = Rank> {
        (0..self.symmetry.orbits()).map(|orbit| self.symmetry.representative(orbit))
    }

    /// The part of a rank's representative.
    pub fn part(&self, rank: Rank) -> &'a RankPlan {
        &self.plan.ranks[self.symmetry.locate(rank).0 as usize]
    }

    fn scratch(&self, rank: Rank) -> &ScratchLayout {
        &self.layouts[self.symmetry.locate(rank).0 as usize]
    }

    fn staged_blocks(&self, rank: Rank) -> u32 {
        if self.in_place == InPlaceMode::Staged {
            covered_input(&self.plan.collective, rank).1
        } else {
            0
        }
    }

    fn layout(&self, rank: Rank, symmetric: Option<&SymmetricPlan>) -> ScratchLayout {
        let slots = (0..).zip(&self.part(rank).slots).map(|(index, slot)| {
            let rotation = symmetric.map(|it| it.slot_rotation(rank, BufferId::slot(index)));
            (slot.shape.width, slot.shape.blocks, rotation.unwrap_or_default())
        });
        let staged = (self.plan.grain, self.staged_blocks(rank), SlotRotation::NONE);
        let shapes = slots.chain(Some(staged).filter(|shape| shape.1 > 0));
        let key =
            |width, rotation: SlotRotation| (Reverse(width), rotation.tenant, rotation.blocks);
        let kinds = BTreeSet::from_iter(shapes.clone().map(|shape| key(shape.0, shape.2)));
        let mut groups = Vec::from_iter(
            kinds
                .into_iter()
                .map(|(width, tenant, blocks)| (width.0, 0, SlotRotation { tenant, blocks })),
        );
        let slots = shapes.map(|(width, blocks, rotation)| {
            let group =
                groups.partition_point(|group| key(group.0, group.2) < key(width, rotation));
            let cells = &mut groups[group].1;
            (group, std::mem::replace(cells, *cells + u64::from(blocks)))
        });
        ScratchLayout { slots: slots.collect(), groups }
    }

    /// Whether some pair of ranks names two layers, and so may need two channels.
    pub fn doubles_channels(&self) -> bool {
        let distinct = |layers: &[Option<u8>]| {
            BTreeSet::from_iter(layers.iter().map(|layer| layer.unwrap_or(0))).len()
        };
        self.channels.pairs().any(|(_, layers)| distinct(layers) > 1)
    }

    pub fn cells(&self, rank: Rank) -> Vec<TableRow> {
        let cells = |&(width, cells, SlotRotation { tenant, blocks }): &(u64, u64, _)| {
            row(RowOp::Cells as i64, &[width as i64, cells as i64, tenant as i64, blocks.into()])
        };
        self.scratch(rank).groups.iter().map(cells).collect()
    }

    pub fn stage(&self, rank: Rank) -> Option<TableRow> {
        let more_blocks = self.staged_blocks(rank).checked_sub(1)?.into();
        let first = covered_input(&self.plan.collective, rank).0;
        let &(group, cell) = self.scratch(rank).slots.last()?;
        let length =
            self.length(rank, self.plan.collective.length_of(rank, hcclang_ir::Side::Input, first));
        let (grain, dst) = (self.plan.grain as i64, SCRATCH + group as i64);
        Some(row(
            RowOp::Stage as i64,
            &[0, 0, 0, grain, 0, first.into(), dst, cell as i64, 0, 0, more_blocks, length],
        ))
    }

    /// The layer of a flag's channel.
    pub fn layer_of(&self, rank: Rank, flag: Flag) -> Option<u8> {
        (self.route_flag)(&self.channels, rank, flag).0
    }

    pub fn remote_flag(&self, op: RowOp, rank: Rank, thread: i64, flag: &Flag) -> TableRow {
        let (layer, notify) = (self.route_flag)(&self.channels, rank, *flag);
        let notify = if flag.kind == FlagKind::Ready { 0 } else { notify };
        row(on_layer(op, layer), &[thread, flag.peer.into(), notify.into()])
    }

    pub fn transfer(
        &self,
        rank: Rank,
        thread: i64,
        transfer: &Transfer,
        is_fused: bool,
    ) -> Option<TableRow> {
        let (piece, dst, &src) = (transfer.piece, transfer.dst, transfer.sources.last()?);
        let reduces = transfer.sources.len() > 1;
        let (op, peer) = match (dst.rank != rank, src.rank != rank) {
            _ if piece.width() == 0 => return None,
            _ if is_fused => (RowOp::Merge as i64, 0),
            (true, _) => (
                on_layer(if reduces { RowOp::WriteReduce } else { RowOp::Write }, transfer.layer),
                dst.rank,
            ),
            (_, true) => (
                on_layer(if reduces { RowOp::ReadReduce } else { RowOp::Read }, transfer.layer),
                src.rank,
            ),
            _ => (if reduces { RowOp::Reduce } else { RowOp::Copy } as i64, 0),
        };
        let ([src, src_block, src_offset], [dst, dst_block, dst_offset]) =
            (self.place(src), self.place(dst));
        let (from, width) = (piece.from as i64, piece.width() as i64);
        let (more_blocks, length) = (i64::from(piece.blocks) - 1, self.length(rank, piece.length));
        Some([
            op,
            thread,
            peer.into(),
            from,
            width,
            src,
            src_block,
            dst,
            dst_block,
            src_offset,
            dst_offset,
            more_blocks,
            length,
        ])
    }

    /// The buffer, the block or cell, and the offset in the cell.
    pub fn place(&self, Place { rank, buffer, at }: Place) -> [i64; 3] {
        let Some(slot) = buffer.slot_index() else {
            return [buffer.index() as i64, (at / self.plan.grain) as i64, 0];
        };
        let layout = self.scratch(rank);
        let (group, first) = layout.slots[slot];
        let width = layout.groups[group].0;
        [SCRATCH + group as i64, (first + at / width) as i64, (at % width) as i64]
    }

    /// Where a rank finds a block length among its counts: the input's, the output's, the matrix.
    fn length(&self, rank: Rank, length: u32) -> i64 {
        let ranks = self.plan.collective.ranks();
        i64::from(match self.plan.collective.kind() {
            CollectiveKind::AllGatherV => ranks + length,
            CollectiveKind::All2AllV if !self.pairwise => 2 * ranks + length,
            CollectiveKind::All2AllV if length / ranks == rank => length % ranks,
            CollectiveKind::All2AllV => ranks + length / ranks,
            _ => length,
        })
    }
}

pub fn on_layer(op: RowOp, layer: Option<u8>) -> i64 {
    op as i64 + layer.map_or(0, |layer| LAYER * (i64::from(layer) + 1))
}
