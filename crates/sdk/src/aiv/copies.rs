//! Copies between device memory and UB.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use hcclang_ir::{DataType, Operator};
use hcclang_recording::event::{CoreEventKind, LiteralStore, Pipe, ReductionKind, StoreOrigin};

use super::block::{Block, Step};
use super::clock::Clock;
use super::gm::GmPlace;
use super::hazards::AccessKind;
use super::journal::Entry;
use super::trace::{Load, Op, Store, Stored};
use super::trap::{TrapResult, require};
use super::ub::{ALIGNMENT, Content, Operand, Source};
use crate::abi::Address;

const MAX_ROWS: u32 = 4095;
const MAX_ROW_BYTES: u64 = (2 << 20) - 1;
/// A store of at most this size is all a flag if the kernel's code has set any of it. The rest of a
/// cell is whatever was in UB.
const CELL_BYTES: u64 = 512;
/// A larger store of the kernel's own values is no flag, and a larger load from a context is no table.
const CONTROL_BYTES: u64 = 16 << 10;

/// An `HcclangAivCopy`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct CopyParams {
    gm: Address,
    ub: Address,
    bytes: u64,
    gm_gap: u64,
    ub_gap: u64,
    pad_value: u64,
    rows: u32,
    element_bytes: u32,
    left_pad: u32,
    right_pad: u32,
    pads: u8,
    is_exact: u8,
}

/// One row of a copy.
struct Row {
    gm: GmPlace,
    /// With the padding.
    ub: Range<Address>,
    data: Range<Address>,
}

impl Block {
    fn rows(&self, pipe: Pipe, copy: &CopyParams) -> TrapResult<Vec<Row>> {
        let &CopyParams { rows, mut bytes, .. } = copy;
        let element = u64::from(copy.element_bytes.clamp(1, 8));
        if copy.is_exact == 0 && !bytes.is_multiple_of(ALIGNMENT) {
            let kept = bytes / ALIGNMENT * ALIGNMENT;
            let what = format!("copies only {kept} of {bytes} bytes, as DataCopy rounds down");
            self.launch.remark(CoreEventKind::RoundsDown, &self.location(pipe, self.site, what));
            bytes = kept;
        }
        require!(
            self,
            rows <= MAX_ROWS,
            Operand,
            pipe,
            "copies {rows} rows, and the limit is {MAX_ROWS}"
        );
        require!(
            self,
            bytes <= MAX_ROW_BYTES,
            Operand,
            pipe,
            "copies a row of {bytes} bytes, and the limit is {MAX_ROW_BYTES}"
        );
        let [left, right] = [copy.left_pad, copy.right_pad].map(|pad| u64::from(pad) * element);
        require!(
            self,
            left.max(right) <= ALIGNMENT,
            Operand,
            pipe,
            "pads a row by more than {ALIGNMENT} bytes"
        );
        let width = (left + bytes + right).next_multiple_of(ALIGNMENT);
        let row = |nth: u64| {
            let start = |first: Address, bytes: u64, gap| {
                first.saturating_add(nth.saturating_mul(bytes.saturating_add(gap)))
            };
            let ub = self.ub_range(pipe, start(copy.ub, width, copy.ub_gap), width, ALIGNMENT)?;
            let gm = self.gm_place(pipe, start(copy.gm, bytes, copy.gm_gap), bytes, element)?;
            Ok(Row { gm, data: ub.start + left..ub.start + left + bytes, ub })
        };
        (0..if bytes == 0 { 0 } else { rows.into() }).map(row).collect()
    }

    /// Whether the bytes of a range are moved. Without data, only those that may be control are.
    fn moves(&self, place: GmPlace, bytes: u64) -> bool {
        let (launch, windows) = (&self.launch, &self.launch.windows);
        match windows.get(place).may_be_context {
            true => launch.device.process.settings.data || bytes <= CONTROL_BYTES,
            false => launch.device.has_data(&windows.span(place, bytes)),
        }
    }

    pub fn load(&mut self, copy: &CopyParams) -> TrapResult<Step<()>> {
        if self.progress.is_repeat(self.site, copy.gm) {
            return Ok(Step::Again);
        }
        let (launch, by) = (self.launch.clone(), self.issue(Pipe::Mte2));
        for Row { gm, ub, data } in self.rows(Pipe::Mte2, copy)? {
            let bytes = data.end - data.start;
            self.access(by, AccessKind::Read, gm.range(bytes))?;
            self.access(by, AccessKind::Write, ub.clone())?;
            for padding in [ub.start..data.start, data.end..ub.end] {
                if copy.pads != 0 && copy.left_pad + copy.right_pad > 0 {
                    self.fill(padding.clone(), copy.pad_value, copy.element_bytes);
                }
                self.ub.set(padding, Content::Undefined);
            }
            let (moves, mut snapshot) = (self.moves(gm, bytes), self.snapshot(Pipe::Mte2));
            if moves {
                snapshot.read(&launch, gm, self.ub.slice(data.clone()));
            }
            let load = Load {
                src: gm,
                bytes,
                site: self.site,
                position: self.trace.len(),
                serial: by.serial,
                snapshot: moves.then_some(snapshot),
                open_flag: self.open_flag(gm.range(bytes)),
                is_read: Cell::new(false),
            };
            let value = Operand { source: Source::Load(Rc::new(load)), offset: 0 };
            self.ub.set(data.clone(), Content::Data { value, start: data.start, widened: None });
        }
        Ok(Step::Done(()))
    }

    pub fn store(&mut self, copy: &CopyParams) -> TrapResult {
        let copy = &CopyParams { left_pad: 0, right_pad: 0, ..*copy };
        for Row { gm, data, .. } in self.rows(Pipe::Mte3, copy)? {
            if let Some(ReductionKind { dtype, .. }) = self.atomic {
                let (dtype, bytes) = (self.data_type(dtype.into())?, data.end - data.start);
                let is_whole = (gm.address | bytes).is_multiple_of(dtype.bytes() as u64);
                require!(
                    self,
                    is_whole,
                    Operand,
                    Pipe::Mte3,
                    "stores a part of an element, in the atomic mode for {dtype}"
                );
            }
            let is_opaque = |it: (_, &Content)| {
                matches!(it.1, Content::Opaque | Content::Data { widened: Some(_), .. })
            };
            let parts = self.parts(data.clone());
            let is_cell =
                matches!(parts[..], [(_, Content::Literal)]) && data.end - data.start <= CELL_BYTES;
            if !is_cell && self.ub.contents.get(data.clone()).any(is_opaque) {
                self.give_up_proof(
                    Pipe::Mte3,
                    "stores data that is neither a copy nor a reduction of its own type",
                );
            }
            for (part, content) in parts {
                self.store_part(gm.skip(part.start - data.start), part, &content)?;
            }
        }
        Ok(())
    }

    /// Cuts a range of UB into runs of data and runs of other bytes.
    fn parts(&self, range: Range<Address>) -> Vec<(Range<Address>, Content)> {
        let mut contents = self.ub.contents.get(range.clone());
        if range.end - range.start <= CELL_BYTES && contents.any(|it| it.1.is_control()) {
            return vec![(range, Content::Literal)];
        }
        let mut parts: Vec<(Range<Address>, Content)> = Vec::new();
        for (part, content) in self.ub.contents.get(range) {
            let content = match content {
                _ if content.is_control() => Content::Literal,
                Content::Data { widened: None, .. } => content.moved(part.start, part.start),
                _ => Content::Undefined,
            };
            match (parts.last_mut(), content) {
                (Some((last, kind @ Content::Undefined)), Content::Literal) => {
                    (last.end, *kind) = (part.end, Content::Literal);
                }
                (
                    Some((last, Content::Literal | Content::Undefined)),
                    Content::Literal | Content::Undefined,
                ) => last.end = part.end,
                (_, content) => parts.push((part, content)),
            }
        }
        parts
    }

    fn store_part(&mut self, dst: GmPlace, src: Range<Address>, content: &Content) -> TrapResult {
        let (by, bytes, atomic) = (self.issue(Pipe::Mte3), src.end - src.start, self.atomic);
        let is_flag = matches!(content, Content::Literal) && bytes <= CONTROL_BYTES;
        let kind = atomic.map_or(AccessKind::Write, AccessKind::Atomic);
        self.access(by, AccessKind::Read, src.clone())?;
        self.access(by, if is_flag { AccessKind::Flag } else { kind }, dst.range(bytes))?;
        if is_flag {
            let value = self.ub.slice(src).to_vec();
            return self.store_flag(Pipe::Mte3, by.serial, dst, value, atomic);
        }
        let launch = self.launch.clone();
        let (window, span) = (launch.windows.get(dst), launch.windows.span(dst, bytes));
        let is_own_value = !matches!(content, Content::Data { .. });
        if let Some(from) = self.unmoved_source(content, dst).filter(|_| atomic.is_none()) {
            span.copy_from(&launch.windows.span(from, bytes));
        } else if self.moves(dst, bytes) || (is_own_value && window.may_be_context) {
            let _lock = atomic.map(|_| window.journal.lock());
            write(&span, self.ub.slice(src.clone()), atomic);
        }
        let value = match content {
            Content::Data { value, .. } => {
                self.require_settled(value)?;
                Stored::Data(value.clone(), atomic)
            }
            _ => Stored::Literal(Box::new(LiteralStore {
                dst: dst.logged,
                bytes,
                value: Vec::new(),
                is_zero: content.is_control() && is_zero(self.ub.slice(src)),
                sequence: None,
                atomic,
                overtakers: 0,
                pipe: Pipe::Mte3,
            })),
        };
        self.record_store(Pipe::Mte3, by.serial, dst, bytes, value)
    }

    /// Without data, a large copy within one context must still be made, since it may clear flags.
    fn unmoved_source(&self, content: &Content, dst: GmPlace) -> Option<GmPlace> {
        let Content::Data { value: Operand { source: Source::Load(load), offset }, .. } = content
        else {
            return None;
        };
        let is_within =
            load.src.window == dst.window && self.launch.windows.get(dst).may_be_context;
        (load.snapshot.is_none() && is_within).then(|| load.src.skip(*offset))
    }

    /// Stores values of the kernel's own, which another block may wait for.
    pub(super) fn store_flag(
        &mut self,
        pipe: Pipe,
        serial: u32,
        dst: GmPlace,
        value: Vec<u8>,
        atomic: Option<ReductionKind>,
    ) -> TrapResult {
        let (launch, bytes) = (self.launch.clone(), value.len() as u64);
        let (span, device) = (launch.windows.span(dst, bytes), &launch.device);
        let site = launch.sites.borrow_mut().logged(self.site, &device.event_log);
        let journal = launch.windows.get(dst).journal.lock();
        let before = span.to_vec();
        write(&span, &value, atomic);
        let mut sequence = None;
        if let Some(site) = site {
            let origin = StoreOrigin {
                process: device.process.id,
                device: device.id,
                launch: launch.kernel.id,
                block: self.index,
                site,
            };
            let entry = Entry {
                offset: span.offset,
                stamp: launch.stamp(self.index, serial),
                origin,
                before,
                after: span.to_vec(),
                operand: atomic.map(|reduction| (reduction, value.clone())),
            };
            let complete = self.pipes.before(pipe)[Pipe::Mte3 as usize];
            let own = Clock::up_to(launch.stamp(self.index, complete));
            sequence = journal.append(&entry, &Clock::join([&*self.clock, &own]));
            require!(
                self,
                sequence.is_some(),
                Endless,
                pipe,
                "stores more flags than a recording can hold"
            );
        }
        drop(journal);
        let is_zero = is_zero(&value);
        let store = LiteralStore {
            dst: dst.logged,
            bytes,
            value,
            is_zero,
            sequence,
            atomic,
            overtakers: 0,
            pipe,
        };
        self.record_store(pipe, serial, dst, bytes, Stored::Literal(Box::new(store)))
    }

    fn record_store(
        &mut self,
        pipe: Pipe,
        serial: u32,
        dst: GmPlace,
        bytes: u64,
        value: Stored,
    ) -> TrapResult {
        self.progress.store();
        self.launch.has_stored.set(true);
        let follows = self.pipes.before(pipe);
        self.record(Op::Store(Store { dst, bytes, value, site: self.site, serial, follows }))
    }

    pub fn set_atomic(&mut self, dtype: u32, op: u32) -> TrapResult {
        use DataType::*;
        let (dtype, op) = (self.data_type(dtype)?, self.operator(op)?);
        let exists =
            matches!(dtype, Int8 | Int16 | Int32 | Fp16 | Bf16 | Fp32) && op != Operator::Prod;
        require!(
            self,
            exists,
            Operand,
            Pipe::S,
            "asks for an atomic {op} of {dtype}, which the hardware lacks"
        );
        self.atomic = Some(ReductionKind::new(dtype, op));
        Ok(())
    }

    pub fn clear_atomic(&mut self) {
        self.atomic = None;
    }
}

fn is_zero(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |all, byte| all | byte) == 0
}

/// Combines `src` into `dst`, by a reduction that has been checked.
pub fn reduce(reduction: ReductionKind, dst: &mut [u8], src: &[u8]) {
    let (dtype, op) = reduction.data_type().zip(reduction.operator()).expect("it was checked");
    hcclang_kernels::reduce(dtype, op, dst, src);
}

fn write(dst: &crate::memory::DeviceSpan, value: &[u8], atomic: Option<ReductionKind>) {
    let Some(reduction) = atomic else { return dst.write(value) };
    // SAFETY: the span is mapped and as long as the value. A race in the program only mixes bytes.
    reduce(
        reduction,
        unsafe { std::slice::from_raw_parts_mut(dst.readable(), value.len()) },
        value,
    );
}
