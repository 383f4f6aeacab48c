//! What a call's elements are, and how two of them combine.

use crate::spellings;

/// The type of an element. The 8-bit floats can be moved but not reduced, as in HCCL.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum DataType {
    Int8,
    Int16,
    Int32,
    Int64,
    Uint8,
    Uint16,
    Uint32,
    Uint64,
    Fp16,
    Bf16,
    Fp32,
    Fp64,
    Hif8,
    Fp8E4m3,
    Fp8E5m2,
    Fp8E8m0,
}

spellings! {
    DataType, "data type",
    Int8 => ["int8", "i8"],
    Int16 => ["int16", "i16"],
    Int32 => ["int32", "i32"],
    Int64 => ["int64", "i64"],
    Uint8 => ["uint8", "u8"],
    Uint16 => ["uint16", "u16"],
    Uint32 => ["uint32", "u32"],
    Uint64 => ["uint64", "u64"],
    Fp16 => ["fp16", "float16", "f16", "half"],
    Bf16 => ["bf16", "bfloat16", "bfp16"],
    Fp32 => ["fp32", "float32", "f32", "float"],
    Fp64 => ["fp64", "float64", "f64", "double"],
    Hif8 => ["hif8", "hifloat8"],
    Fp8E4m3 => ["fp8e4m3", "float8_e4m3fn", "fp8e4m3fn", "f8e4m3", "e4m3"],
    Fp8E5m2 => ["fp8e5m2", "float8_e5m2", "f8e5m2", "e5m2"],
    Fp8E8m0 => ["fp8e8m0", "float8_e8m0fnu", "f8e8m0", "e8m0"],
}

impl DataType {
    /// The types that can be reduced. Each stands at its number in `HcclDataType`.
    pub const REDUCIBLE: [Self; 12] = {
        use DataType::*;
        [Int8, Int16, Int32, Fp16, Fp32, Int64, Uint64, Uint8, Uint16, Uint32, Fp64, Bf16]
    };

    /// Its `HcclDataType`.
    pub fn number(self) -> u8 {
        match self {
            Self::Hif8 => 14,
            Self::Fp8E4m3 => 15,
            Self::Fp8E5m2 => 16,
            Self::Fp8E8m0 => 17,
            _ => Self::REDUCIBLE.iter().take_while(|&&other| other != self).count() as u8,
        }
    }

    /// The type with this `HcclDataType`.
    pub fn from_number(number: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|dtype| u32::from(dtype.number()) == number)
    }

    /// Whether it is an 8-bit float, and so cannot be reduced.
    pub fn is_float8(self) -> bool {
        matches!(self, Self::Hif8 | Self::Fp8E4m3 | Self::Fp8E5m2 | Self::Fp8E8m0)
    }

    /// Whether it is a floating-point type.
    pub fn is_float(self) -> bool {
        self.is_float8() || matches!(self, Self::Fp16 | Self::Bf16 | Self::Fp32 | Self::Fp64)
    }

    /// The size of one element.
    pub fn bytes(self) -> usize {
        match self {
            Self::Int8 | Self::Uint8 => 1,
            Self::Hif8 | Self::Fp8E4m3 | Self::Fp8E5m2 | Self::Fp8E8m0 => 1,
            Self::Int16 | Self::Uint16 | Self::Fp16 | Self::Bf16 => 2,
            Self::Int32 | Self::Uint32 | Self::Fp32 => 4,
            Self::Int64 | Self::Uint64 | Self::Fp64 => 8,
        }
    }
}

/// How a reduction combines two elements. Integers wrap; swapping the operands changes nothing.
///
/// The order is that of `HcclReduceOp`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Operator {
    Sum,
    Prod,
    Max,
    Min,
}

spellings! {
    Operator, "operator",
    Sum => ["sum", "add"],
    Prod => ["prod", "product"],
    Max => ["max", "maximum"],
    Min => ["min", "minimum"],
}

/// The type in which the partial results of a reduction are kept.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Accumulation {
    /// That of the elements, so every step may round.
    #[default]
    Native,
    /// Floats of 16 bits are summed or multiplied in fp32, and rounded once.
    Fp32,
}

spellings! {
    Accumulation, "accumulation",
    Native => ["native"],
    Fp32 => ["fp32", "float32", "f32"],
}

impl Accumulation {
    /// The type of the partial results. A maximum or a minimum never rounds, and keeps its type.
    #[inline]
    pub fn partial_type(self, dtype: DataType, op: Operator) -> DataType {
        match (self, dtype, op) {
            (Self::Fp32, DataType::Fp16 | DataType::Bf16, Operator::Sum | Operator::Prod) => {
                DataType::Fp32
            }
            _ => dtype,
        }
    }
}
