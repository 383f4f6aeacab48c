//! The vector pipe: fills, reductions and conversions in UB.

use std::ops::Range;

use half::{bf16, f16};
use hcclang_ir::{DataType, Operator};
use hcclang_recording::event::{CoreFault, Pipe, ReductionKind};

use super::block::Block;
use super::copies::reduce;
use super::hazards::AccessKind;
use super::scalar::value_of;
use super::trap::{TrapResult, require};
use super::ub::{ALIGNMENT, Content, Operand, Source};
use crate::abi::Address;

/// A longer fold is not followed.
const MAX_OPERANDS: usize = 1 << 10;
/// Without data, only operations up to this size are computed.
const SMALL: u64 = 1 << 10;

/// The first values of `RoundMode`, which round to the nearest or else to even.
const NEAREST_MODES: u32 = 2;

impl Block {
    pub(super) fn data_type(&self, number: u32) -> TrapResult<DataType> {
        let what = || "computes on a type that the toolkit only copies".to_owned();
        let dtype = DataType::REDUCIBLE.get(number as usize).copied();
        dtype.ok_or_else(|| self.trap(CoreFault::Operand, Pipe::S, what()))
    }

    pub(super) fn operator(&self, number: u32) -> TrapResult<Operator> {
        let op = Operator::ALL.get(number as usize).copied();
        op.ok_or_else(|| self.trap(CoreFault::Operand, Pipe::S, format!("uses operator {number}")))
    }

    fn vector(
        &self,
        address: Address,
        element_bytes: usize,
        count: u64,
    ) -> TrapResult<Range<Address>> {
        self.ub_range(Pipe::V, address, count.saturating_mul(element_bytes as u64), ALIGNMENT)
    }

    /// Notes the accesses of one operation. Returns whether its numbers are to be computed.
    fn operate(&mut self, dst: &Range<Address>, sources: &[&Range<Address>]) -> TrapResult<bool> {
        let by = self.issue(Pipe::V);
        sources.iter().try_for_each(|&src| self.access(by, AccessKind::Read, src.clone()))?;
        self.access(by, AccessKind::Write, dst.clone())?;
        Ok(self.launch.device.process.settings.data || dst.end - dst.start <= SMALL)
    }

    pub fn duplicate(
        &mut self,
        dst: Address,
        value: u64,
        element_bytes: u32,
        count: u64,
    ) -> TrapResult {
        let dst = self.vector(dst, self.word_bytes(element_bytes)? as usize, count)?;
        let is_zero = value << (64 - 8 * element_bytes) == 0;
        let content = if is_zero { Content::Zero } else { Content::Literal };
        self.write_literal(Pipe::V, dst, value, element_bytes, content)
    }

    pub fn combine(
        &mut self,
        operands: [Address; 3],
        dtype: u32,
        op: u32,
        count: u64,
    ) -> TrapResult {
        let (dtype, op) = (self.data_type(dtype)?, self.operator(op)?);
        let [dst, left, right] = operands.map(|address| self.vector(address, dtype.bytes(), count));
        let (dst, left, right) = (dst?, left?, right?);
        if self.operate(&dst, &[&left, &right])? {
            let mut result = self.ub.slice(left.clone()).to_vec();
            reduce(ReductionKind::new(dtype, op), &mut result, self.ub.slice(right.clone()));
            self.ub.slice(dst.clone()).copy_from_slice(&result);
        }
        let mut results = Vec::new();
        for (part, first) in self.ub.contents.get(left.clone()) {
            let other =
                right.start + (part.start - left.start)..right.start + (part.end - left.start);
            for (part, second) in self.ub.contents.get(other) {
                let (skip, bytes) = (part.start - right.start, part.end - part.start);
                let to = dst.start + skip;
                let operands = [first.moved(left.start + skip, to), second.moved(part.start, to)];
                results.push((to..to + bytes, combined(operands, dtype, op)));
            }
        }
        results.into_iter().for_each(|(part, content)| self.ub.set(part, content));
        Ok(())
    }

    pub fn cast(
        &mut self,
        dst: (Address, u32),
        src: (Address, u32),
        mode: u32,
        count: u64,
    ) -> TrapResult {
        let (to, from) = (self.data_type(dst.1)?, self.data_type(src.1)?);
        let (dst, src) =
            (self.vector(dst.0, to.bytes(), count)?, self.vector(src.0, from.bytes(), count)?);
        let is_copy = to == from && (mode == 0 || !to.is_float());
        let is_known = to == from || !to.is_float() || mode < NEAREST_MODES;
        require!(
            self,
            is_known,
            Operand,
            Pipe::V,
            "casts to {to} by round mode {mode}, which the toolkit does not implement"
        );
        if self.operate(&dst, &[&src])? {
            let values = self.ub.slice(src.clone()).to_vec();
            convert(self.ub.slice(dst.clone()), to, &values, from, mode);
        }
        let place = |address: Address| {
            dst.start + (address - src.start).div_ceil(from.bytes() as u64) * to.bytes() as u64
        };
        let results = Vec::from_iter(self.ub.contents.get(src.clone()).map(|(part, content)| {
            let content = content.moved(part.start, place(part.start));
            (
                place(part.start)..place(part.end),
                if is_copy { content } else { converted(content, to, from) },
            )
        }));
        results.into_iter().for_each(|(part, content)| self.ub.set(part, content));
        Ok(())
    }
}

/// What a reduction of two contents gives. Both start at the same address.
fn combined(operands: [Content; 2], dtype: DataType, op: Operator) -> Content {
    use Content::*;
    match operands {
        [Zero, other] | [other, Zero] if op == Operator::Sum => other,
        [Literal | Zero, Literal | Zero] => Literal,
        [Undefined, Undefined | Literal | Zero] | [Literal | Zero, Undefined] => Undefined,
        [Data { value: left, start, widened }, Data { value: right, widened: other, .. }]
            if widened == other && (widened.is_none() || dtype == DataType::Fp32) =>
        {
            let reduction = ReductionKind::new(widened.unwrap_or(dtype), op);
            // The operators commute, and a fold is cheapest to record if it grows on the left.
            let is_load = matches!(left.source, Source::Load(_));
            let is_swapped = is_load && !matches!(right.source, Source::Load(_));
            let (left, right) = if is_swapped { (right, left) } else { (left, right) };
            let mut operands = match &left.source {
                Source::Fold(all, own) if *own == reduction => {
                    Vec::from_iter(all.iter().map(|operand| operand.skip(left.offset)))
                }
                _ => vec![left],
            };
            operands.push(right);
            let value = Operand { source: Source::Fold(operands.into(), reduction), offset: 0 };
            let mut loads = 0;
            value.each_load(&mut |_, _| loads += 1);
            if loads > MAX_OPERANDS { Opaque } else { Data { value, start, widened } }
        }
        _ => Opaque,
    }
}

/// Data stays data if it is widened to fp32, or narrowed back to its own type.
fn converted(content: Content, to: DataType, from: DataType) -> Content {
    use DataType::*;
    let Content::Data { value, start, widened } = content else { return content };
    match (widened, from, to) {
        (None, Fp16 | Bf16, Fp32) => Content::Data { value, start, widened: Some(from) },
        (Some(own), Fp32, _) if own == to => Content::Data { value, start, widened: None },
        _ => Content::Opaque,
    }
}

fn convert(dst: &mut [u8], to: DataType, src: &[u8], from: DataType, mode: u32) {
    use DataType::*;
    if to == from && mode == 0 {
        return dst.copy_from_slice(src);
    }
    for (dst, src) in dst.chunks_exact_mut(to.bytes()).zip(src.chunks_exact(from.bytes())) {
        let (bits, unused) = (value_of(src), 64 - 8 * src.len());
        let integer = match from {
            Int8 | Int16 | Int32 | Int64 => i128::from((bits << unused) as i64 >> unused),
            _ => bits.into(),
        };
        let real = match from {
            Fp16 => f16::from_bits(bits as u16).to_f64(),
            Bf16 => bf16::from_bits(bits as u16).to_f64(),
            Fp32 => f32::from_bits(bits as u32).into(),
            Fp64 => f64::from_bits(bits),
            _ => integer as f64,
        };
        let real = if to == from { rounded(real, mode) } else { real };
        let bits = match to {
            Fp16 => f16::from_f32(real as f32).to_bits().into(),
            Bf16 => bf16::from_f32(real as f32).to_bits().into(),
            Fp32 => (real as f32).to_bits().into(),
            Fp64 => real.to_bits(),
            _ => {
                let value = if from.is_float() { rounded(real, mode) as i128 } else { integer };
                let size = 1_i128 << (8 * dst.len());
                let least = if matches!(to, Int8 | Int16 | Int32 | Int64) { -size / 2 } else { 0 };
                value.clamp(least, least + size - 1) as u64
            }
        };
        dst.copy_from_slice(&bits.to_le_bytes()[..to.bytes()]);
    }
}

/// By `RoundMode`: none, rint, floor, ceil, round, trunc.
fn rounded(value: f64, mode: u32) -> f64 {
    match mode {
        2 => value.floor(),
        3 => value.ceil(),
        4 => value.round(),
        5 => value.trunc(),
        _ => value.round_ties_even(),
    }
}
