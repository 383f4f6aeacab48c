//! Replays the run on the representatives' memory, as [the plain pass](crate::memory) does on all.
//!
//! A step that accesses another rank has one image that accesses that rank's representative. The data
//! is shifted on its way between the two. Each block is moved by itself, as shifts reorder blocks.

use std::ops::Range;

use hcclang_ir::{
    Block, BufferId, Counts, Interrupt, IntervalMap, Piece, Place, Rank, Shift, Side, Transfer,
    Turn, limits,
};
use smallvec::SmallVec;

use super::order::ShiftedOrder;
use super::quotient::{Image, Quotient};
use super::regular::in_blocks;
use super::values::{Term, Terms, Tree, Value};
use crate::CheckError;
use crate::events::{EventId, EventKind, NONE};

/// What an interval holds, and who has touched it. Events are completions.
#[derive(Debug, Clone, Copy)]
pub struct Cell {
    pub value: Value,
    pub writer: Image,
    /// The head of the list of the reads since that write.
    readers: u32,
}

const BLANK: Cell = Cell { value: Value::UNTOUCHED, writer: Image::NONE, readers: NONE };

/// Where a slot's tenant starts in its block, and how shifts move it. Two accesses have one tenant in
/// every image exactly if these are equal.
type Tenant = (u64, SmallVec<[Turn; 1]>);

#[derive(Clone)]
struct Buffer {
    cells: IntervalMap<Cell>,
    tenant: Option<Tenant>,
    /// The last accesses to the previous tenant.
    evicted: Vec<Image>,
}

/// A write to a user's buffer that replaced a sum of more contributions.
pub struct Overwrite {
    pub by: Image,
    /// Within their block.
    pub units: Range<u64>,
    pub tree: Tree,
}

/// Overwrites are kept only to explain a fault, and the first ones are enough for that.
const MAX_OVERWRITES: usize = 1 << 16;

/// Units of one block of a piece, counted from the piece's start, with their value there.
type Run = (Range<u64>, Value);

/// One place of a transfer, and the image of it that lies on a representative.
struct Operand {
    orbit: usize,
    buffer: BufferId,
    /// Takes the representative to the place's rank, and back.
    shift: Shift,
    back: Shift,
    /// The start and the end of the image of the transfer that accesses the representative.
    start: Image,
    end: Image,
    tenant: Option<Tenant>,
    /// The place's first block, the axes that rotate blocks, and the units between two.
    block: u32,
    block_axes: u32,
    stride: u64,
    /// Where the image starts in that block of the representative's buffer.
    offset: u64,
    /// Whether shifts move its data as slices. Data in a flat slot stays.
    has_slices: bool,
    /// The position of the piece's start, at the place and in the image. Where data moves as slices,
    /// positions are units of a block.
    position: u64,
    image_position: u64,
}

pub struct Memory<'a> {
    quotient: &'a Quotient<'a>,
    pub terms: Terms<'a>,
    pub overwrites: Vec<Overwrite>,
    buffers: Vec<Vec<Buffer>>,
    /// Lists that share their tails.
    readers: Vec<(Image, u32)>,
    /// How many more intervals transfers may make than they have blocks.
    allowance: usize,
    runs: [Vec<Run>; 3],
    spare: Vec<Run>,
}

/// Memory at the end of the run. It means something only if `order` then has no unmet constraints.
pub fn run<'a>(
    quotient: &'a Quotient<'a>,
    order: &mut ShiftedOrder,
    interrupt: &Interrupt,
) -> Result<Memory<'a>, CheckError> {
    let (mut memory, events) = (Memory::at_entry(quotient), &quotient.events);
    for &id in &events.run {
        if matches!(events.get(id).kind, EventKind::Transfer | EventKind::Issue) {
            interrupt.poll()?;
            memory.apply(order, id, events.transfer(id).expect("the event is a transfer"))?;
        }
    }
    for (orbit, buffers) in (0..).zip(&memory.buffers) {
        interrupt.poll()?;
        let exit = quotient.exit(quotient.symmetry().representative(orbit));
        for buffer in &buffers[..BufferId::slot(0).index()] {
            memory.last_accesses(&buffer.cells).into_iter().for_each(|it| order.require(it, exit));
        }
    }
    Ok(memory)
}

fn list(readers: &[(Image, u32)], head: u32) -> impl Iterator<Item = Image> {
    let node = |index: u32| readers.get(index as usize);
    std::iter::successors(node(head), move |reader| node(reader.1)).map(|reader| reader.0)
}

impl Operand {
    /// Requires that the access follows a cell's last write or, if it has none, the previous tenant.
    fn follow_writer(&self, order: &mut ShiftedOrder, cell: &Cell, evicted: &[Image]) {
        let last = if cell.writer == Image::NONE { evicted } else { &[cell.writer] };
        self.follow(order, last.iter().copied());
    }

    fn follow(&self, order: &mut ShiftedOrder, earlier: impl Iterator<Item = Image>) {
        earlier.filter(|&it| it != self.end).for_each(|it| order.require(it, self.start));
    }
}

impl<'a> Memory<'a> {
    fn at_entry(quotient: &'a Quotient<'a>) -> Self {
        let (plan, mut terms) = (&quotient.plan.base, Terms::new(quotient.plan));
        let blank = Buffer { cells: IntervalMap::new(BLANK), tenant: None, evicted: Vec::new() };
        let mut buffers = Vec::new();
        for (orbit, part) in (0..).zip(&plan.ranks) {
            let rank = quotient.symmetry().representative(orbit);
            let mut own = vec![blank.clone(); BufferId::slot(0).index() + part.slots.len()];
            let input = &mut own[plan.collective.home(rank, Side::Input).0.index()].cells;
            for index in 0..plan.collective.blocks(rank, Side::Input) {
                let value = terms.leaf(Term::Input(Block { rank, index }));
                let cell = Cell { value, writer: quotient.entry(rank), ..BLANK };
                input.replace(plan.block(rank, Side::Input, index), cell, |_, _| {});
            }
            buffers.push(own);
        }
        Self {
            quotient,
            terms,
            overwrites: Vec::new(),
            buffers,
            readers: Vec::new(),
            allowance: limits::OPERATIONS,
            runs: Default::default(),
            spare: Vec::new(),
        }
    }

    /// The intervals within `units` of a block of a representative's input or output.
    pub fn cells(
        &self,
        (rank, side, block): (Rank, Side, u32),
        units: Range<u64>,
    ) -> impl Iterator<Item = (Range<u64>, &Cell)> {
        let plan = &self.quotient.plan.base;
        let (orbit, start) =
            (self.quotient.symmetry().locate(rank).0, plan.block(rank, side, block).start);
        let buffer = &self.buffers[orbit as usize][plan.collective.home(rank, side).0.index()];
        let cells = buffer.cells.get(start + units.start..start + units.end);
        cells.map(move |(units, cell)| (units.start - start..units.end - start, cell))
    }

    /// Accesses that together follow all others to a buffer, at most one for each image of a chain.
    fn last_accesses(&self, cells: &IntervalMap<Cell>) -> Vec<Image> {
        let (mut last, mut walked) = (Vec::new(), NONE);
        for (_, cell) in cells.get(0..u64::MAX) {
            if cell.readers == NONE {
                last.extend(Some(cell.writer).filter(|&writer| writer != Image::NONE));
            } else if std::mem::replace(&mut walked, cell.readers) != cell.readers {
                last.extend(list(&self.readers, cell.readers));
            }
        }
        last.sort_unstable_by_key(|it| std::cmp::Reverse((it.shift, it.event)));
        last.dedup_by_key(|it| (it.shift, self.quotient.events.get(it.event).chain));
        last
    }

    fn operand(&self, id: EventId, transfer: &Transfer, place: Place) -> Operand {
        let (plan, piece) = (self.quotient.plan, transfer.piece);
        let (orbit, shift) = plan.symmetry.locate(place.rank);
        let back = plan.symmetry.inverse(shift);
        let image_piece = plan.shift_piece(piece, back);
        let image = plan.shift_place(piece, image_piece.from, place, back);
        let width = plan.shape(place.rank, place.buffer).expect("a well-formed Plan").width;
        let (any, is_slot) = (plan.base.counts == Counts::Any, place.buffer.side().is_none());
        let (block, offset, stride, position, image_position) = if any {
            (place.at / width, image.at % width, width, piece.from, image_piece.from)
        } else if is_slot {
            let stride = if in_blocks(plan, transfer) == piece { width } else { plan.base.grain };
            (0, place.at, stride, place.at, place.at)
        } else {
            (place.at / width, image.at % width, width, place.at % width, image.at % width)
        };
        let tenant = (any && is_slot).then(|| {
            let Range { start, end } = plan.tenant_carrier(image_piece, image, offset);
            let turns = plan.slices.turns(&plan.symmetry, plan.base.grain, start, end);
            (image_piece.from - offset, turns.collect())
        });
        Operand {
            orbit: orbit as usize,
            buffer: place.buffer,
            shift,
            back,
            start: Image { event: id, shift: back },
            end: Image { event: self.quotient.events.completion(id), shift: back },
            tenant,
            block: block as u32,
            block_axes: plan.block_axes(place.rank, place.buffer),
            stride,
            offset,
            has_slices: any || !is_slot,
            position,
            image_position,
        }
    }

    fn apply(
        &mut self,
        order: &mut ShiftedOrder,
        id: EventId,
        transfer: &Transfer,
    ) -> Result<(), CheckError> {
        let piece = in_blocks(self.quotient.plan, transfer);
        if piece.width() == 0 {
            return Ok(());
        }
        let dst = self.operand(id, transfer, transfer.dst);
        let source = |&place| (place != transfer.dst).then(|| self.operand(id, transfer, place));
        let sources = SmallVec::<[_; 2]>::from_iter(transfer.sources.iter().map(source));
        let [mut result, mut operand, mut combined] = std::mem::take(&mut self.runs);
        for nth in 0..piece.blocks {
            for (index, source) in sources.iter().enumerate() {
                // The write to the destination makes the constraints of reading it, and stronger ones.
                let order = source.as_ref().map(|_| &mut *order);
                let runs = if index == 0 { &mut result } else { &mut operand };
                self.read(order, source.as_ref().unwrap_or(&dst), piece, nth, runs);
                if index > 0 {
                    self.combine(id, [&result, &operand], &mut combined);
                    std::mem::swap(&mut result, &mut combined);
                }
            }
            self.allowance =
                self.allowance.checked_sub(result.len() - 1).ok_or(CheckError::TooLarge)?;
            self.write(order, &dst, piece, nth, &mut result);
        }
        self.runs = [result, operand, combined];
        Ok(())
    }

    fn combine(&mut self, by: EventId, [left, right]: [&[Run]; 2], combined: &mut Vec<Run>) {
        combined.clear();
        let (mut left, mut right) = (left.iter().peekable(), right.iter().peekable());
        while let (Some(a), Some(b)) = (left.peek(), right.peek()) {
            let (start, end) = (a.0.start.max(b.0.start), a.0.end.min(b.0.end));
            combined.push((start..end, self.terms.combine(a.1, b.1, start, by)));
            left.next_if(|run| run.0.end == end);
            right.next_if(|run| run.0.end == end);
        }
    }

    /// Evicts the slot's tenant if the access is to another. Returns where block `nth` of the piece
    /// starts in the representative's buffer, and the position of that start.
    fn occupy(&mut self, place: &Operand, nth: u32) -> (u64, u64) {
        let buffer = &mut self.buffers[place.orbit][place.buffer.index()];
        if buffer.tenant != place.tenant {
            buffer.tenant.clone_from(&place.tenant);
            let cells = std::mem::replace(&mut buffer.cells, IntervalMap::new(BLANK));
            self.buffers[place.orbit][place.buffer.index()].evicted = self.last_accesses(&cells);
        }
        let symmetry = self.quotient.symmetry();
        let block = symmetry.shift_run(place.back, place.block_axes, place.block + nth, 1);
        let start = u64::from(block) * place.stride + place.offset;
        (start, if place.has_slices { place.image_position } else { start })
    }

    /// Shifts the runs of a piece that starts at position `from`, and whose image starts at `to`.
    fn shift(&mut self, place: &Operand, shift: Shift, [from, to]: [u64; 2], runs: &mut Vec<Run>) {
        let (plan, terms) = (self.quotient.plan, &self.terms);
        if shift == Shift::NONE {
            return;
        }
        // Data at its own fraction stays so. Other data lies within one slice, and so does its origin.
        let image = |value: Value, old: u64, new: u64| Value {
            tree: terms.shifted(value.tree, shift),
            origin: if place.has_slices && value.origin == from as i64 {
                to as i64
            } else {
                terms.shift_unit(value.unit(old), shift).wrapping_sub(new) as i64
            },
        };
        if runs.len() == 1 || !place.has_slices {
            return runs.iter_mut().for_each(|run| run.1 = image(run.1, run.0.start, run.0.start));
        }
        std::mem::swap(runs, &mut self.spare);
        runs.clear();
        for (units, value) in &self.spare {
            let (start, end) = (from + units.start, from + units.end);
            for rigid in plan.slices.rigid_ranges(&plan.symmetry, plan.base.grain, start, end) {
                let at = plan.shift_slice(rigid.clone(), shift) - to;
                runs.push((
                    at..at + (rigid.end - rigid.start),
                    image(*value, rigid.start - from, at),
                ));
            }
        }
        runs.sort_by_key(|run| run.0.start);
    }

    /// Reads block `nth` of a piece. With an order, the read joins the cells' histories.
    fn read(
        &mut self,
        mut order: Option<&mut ShiftedOrder>,
        place: &Operand,
        piece: Piece,
        nth: u32,
        runs: &mut Vec<Run>,
    ) {
        let (start, position) = self.occupy(place, nth);
        let Self { quotient, buffers, readers, terms, .. } = self;
        let Buffer { cells, evicted, .. } = &mut buffers[place.orbit][place.buffer.index()];
        let chain = |image: Image| (quotient.events.get(image.event).chain, image.shift);
        let merges = quotient.plan.base.counts == Counts::Any;
        runs.clear();
        cells.update(start..start + piece.width(), |units, cell| {
            if let Some(order) = &mut order {
                place.follow_writer(order, cell, evicted);
                // A chain's later read stands for its earlier one.
                let rest = match readers.get(cell.readers as usize) {
                    Some(&(last, rest)) if chain(last) == chain(place.end) => rest,
                    _ => cell.readers,
                };
                cell.readers = readers.len() as u32;
                readers.push((place.end, rest));
            }
            let value = match cell.value {
                Value::UNTOUCHED => terms.leaf(Term::Undefined(place.start)),
                value => value,
            };
            let (units, value) =
                (units.start - start..units.end - start, value.moved(position as i64));
            match runs.last_mut() {
                Some(last) if merges && last.1 == value => last.0.end = units.end,
                _ => runs.push((units, value)),
            }
        });
        self.shift(place, place.shift, [position, place.position], runs);
    }

    fn write(
        &mut self,
        order: &mut ShiftedOrder,
        place: &Operand,
        piece: Piece,
        nth: u32,
        runs: &mut Vec<Run>,
    ) {
        let (start, position) = self.occupy(place, nth);
        self.shift(place, place.back, [place.position, position], runs);
        let Self { buffers, readers, terms, overwrites, .. } = self;
        let Buffer { cells, evicted, .. } = &mut buffers[place.orbit][place.buffer.index()];
        debug_assert_eq!(runs.last().map(|run| run.0.end), Some(piece.width()));
        for (units, value) in runs.drain(..) {
            let value = value.moved((position as i64).wrapping_neg());
            let cell = Cell { value, writer: place.end, readers: NONE };
            cells.replace(start + units.start..start + units.end, cell, |units, old| {
                if place.buffer.side().is_some()
                    && overwrites.len() < MAX_OVERWRITES
                    && terms.leaves(value.tree) < terms.leaves(old.value.tree)
                {
                    let units = units.start - start + position..units.end - start + position;
                    overwrites.push(Overwrite { by: place.start, units, tree: value.tree });
                }
                match old.readers {
                    NONE => place.follow_writer(order, old, evicted),
                    head => place.follow(order, list(readers, head)),
                }
            });
        }
    }
}
