//! Checks a call's arguments, and builds its request.

use hcclang_ir::Operator;

use super::error::{CallName, require};
use super::range::aligned;
use super::request::{WorkOp, WorkRequest};
use super::value::bytes_of;
use super::{LocalAddr, MAX_BYTES, REDUCED_TYPES, RemoteAddr, Result, Value};
use crate::shared_memory::{AtomicOp, Reduction};
use crate::transport::MemoryKey;

fn length(call: CallName, len: usize) -> Result {
    require!(call, (1..MAX_BYTES).contains(&len), "moves from 1 byte to under 256 MiB, not {len}");
    Ok(())
}

impl WorkRequest {
    pub fn write(call: CallName, dst: RemoteAddr, src: LocalAddr, len: usize) -> Result<Self> {
        length(call, len)?;
        Ok(Self::new(dst.range(call, len)?, WorkOp::Write(src.range(call, len)?)))
    }

    pub fn read(call: CallName, dst: LocalAddr, src: RemoteAddr, len: usize) -> Result<Self> {
        length(call, len)?;
        Ok(Self::new(src.range(call, len)?, WorkOp::Read(dst.range(call, len)?)))
    }

    pub fn value<T: Value>(call: CallName, dst: RemoteAddr, value: T) -> Result<Self> {
        let mut bytes = [0; 16];
        bytes[..size_of::<T>()].copy_from_slice(bytes_of(&[value]));
        Ok(Self::new(dst.range(call, size_of::<T>())?, WorkOp::Value(bytes)))
    }

    pub fn reduce(
        call: CallName,
        dst: RemoteAddr,
        src: LocalAddr,
        count: usize,
        (dtype, op): Reduction,
    ) -> Result<Self> {
        require!(
            call,
            REDUCED_TYPES.contains(&dtype),
            "takes int8, int16, int32, uint32, fp16, fp32 or bf16, not {dtype}"
        );
        require!(call, op != Operator::Prod, "takes sum, max or min, not {op}");
        let len = count.saturating_mul(dtype.bytes());
        length(call, len)?;
        aligned(call, "remote", dst.offset, dtype.bytes())?;
        Ok(Self::new(dst.range(call, len)?, WorkOp::Reduce(src.range(call, len)?, (dtype, op))))
    }

    /// Adds the store of a notify word.
    pub fn notifying(self, call: CallName, word: RemoteAddr, value: u64) -> Result<Self> {
        let same = |key: &MemoryKey| (key.owner, key.serial);
        require!(
            call,
            same(word.key) == same(&self.remote.key),
            "the data and the notify word must be in one registration"
        );
        Ok(Self { then: Some((word.word(call, 8)?, AtomicOp::Store(value))), blocks: 2, ..self })
    }
}
