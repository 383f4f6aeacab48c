//! Elements of any type, as the low bits of a `u64`.

use half::{bf16, f16};
use hcclang_ir::{DataType, Operator};

/// The range and precision of a floating-point type.
#[derive(Debug, Clone, Copy)]
pub(super) struct FloatFormat {
    /// Significant bits, the hidden one included.
    pub digits: i32,
    /// The exponent of the largest number. That of the smallest normal one is 1 minus this.
    pub max_exponent: i32,
}

impl FloatFormat {
    /// The bits of +inf. This is also the number of finite values of one sign.
    pub fn infinity(self) -> u64 {
        (2 * self.max_exponent as u64 + 1) << (self.digits - 1)
    }
}

/// How to read and write the elements of one type.
#[derive(Debug, Clone, Copy)]
pub(super) struct ElementCodec {
    pub dtype: DataType,
    pub bytes: usize,
    /// `None` for the 8-bit floats too, whose bits are never interpreted.
    pub float: Option<FloatFormat>,
    /// A mask of all bits of an element.
    pub mask: u64,
    /// The sign bit: 0 in an unsigned type.
    pub sign: u64,
}

/// Evaluates `$body` with `$word` as the unsigned type of `$bytes` bytes.
macro_rules! with_word {
    ($bytes:expr, $word:ident => $body:expr) => {
        match $bytes {
            1 => with_word!(@u8, $word => $body),
            2 => with_word!(@u16, $word => $body),
            4 => with_word!(@u32, $word => $body),
            _ => with_word!(@u64, $word => $body),
        }
    };
    (@$type:ty, $word:ident => $body:expr) => {{
        type $word = $type;
        $body
    }};
}

impl ElementCodec {
    pub fn new(dtype: DataType) -> Self {
        use DataType as T;
        let float = match dtype {
            T::Fp16 => Some(FloatFormat { digits: 11, max_exponent: 15 }),
            T::Bf16 => Some(FloatFormat { digits: 8, max_exponent: 127 }),
            T::Fp32 => Some(FloatFormat { digits: 24, max_exponent: 127 }),
            T::Fp64 => Some(FloatFormat { digits: 53, max_exponent: 1023 }),
            _ => None,
        };
        let bytes = dtype.bytes();
        let mask = u64::MAX >> (64 - 8 * bytes);
        let unsigned = matches!(dtype, T::Uint8 | T::Uint16 | T::Uint32 | T::Uint64);
        Self { dtype, bytes, float, mask, sign: if unsigned { 0 } else { mask / 2 + 1 } }
    }

    /// Calls `visit` on each of `states` with the matching element of `bytes`.
    pub fn zip<S>(self, bytes: &[u8], states: &mut [S], visit: impl Fn(&mut S, u64)) {
        with_word!(self.bytes, Word => {
            for (state, element) in states.iter_mut().zip(bytes.as_chunks().0) {
                visit(state, Word::from_ne_bytes(*element) as _);
            }
        });
    }

    /// The element that `bytes` starts with.
    pub fn first(self, bytes: &[u8]) -> u64 {
        let mut first = [0];
        self.zip(bytes, &mut first, |first, bits| *first = bits);
        first[0]
    }

    /// Sets each element to what `make` gives for its index.
    pub fn fill(self, bytes: &mut [u8], mut make: impl FnMut(usize) -> u64) {
        with_word!(self.bytes, Word => {
            for (index, element) in bytes.as_chunks_mut().0.iter_mut().enumerate() {
                *element = (make(index) as Word).to_ne_bytes();
            }
        });
    }

    /// The value of a floating-point element.
    #[inline(always)]
    pub fn decode(self, bits: u64) -> f64 {
        match self.dtype {
            DataType::Fp16 => f16::from_bits(bits as u16).to_f64(),
            DataType::Bf16 => bf16::from_bits(bits as u16).to_f32().into(),
            DataType::Fp32 => f32::from_bits(bits as u32).into(),
            _ => f64::from_bits(bits),
        }
    }

    /// A floating-point element next to `value`, or equal to it if there is one.
    #[inline(always)]
    pub fn encode(self, value: f64) -> u64 {
        match self.dtype {
            DataType::Fp16 => f16::from_f32(value as f32).to_bits().into(),
            DataType::Bf16 => bf16::from_f32(value as f32).to_bits().into(),
            DataType::Fp32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        }
    }

    /// The value of undefined memory. It never occurs in seeded inputs, and it visibly changes any
    /// reduction of them.
    pub fn poison(self, op: Operator) -> u64 {
        match op {
            // A NaN, except in hif8.
            _ if self.dtype.is_float() => self.mask,
            // Odd, so that few multiples of it wrap to 0.
            Operator::Sum => 0xa5a5_a5a5_a5a5_a5a5 & self.mask,
            // Even, because all seeded factors are odd.
            Operator::Prod => 0x5a5a_5a5a_5a5a_5a5a & self.mask,
            Operator::Max => self.mask ^ self.sign,
            Operator::Min => self.sign,
        }
    }

    /// An element as users write it.
    pub fn show(self, bits: u64) -> String {
        match self.float {
            Some(_) if self.bytes == 8 => format!("{:?}", self.decode(bits)),
            Some(_) => format!("{:?}", self.decode(bits) as f32),
            None if self.dtype.is_float8() => format!("{bits:#04x}"),
            None => (i128::from(bits ^ self.sign) - i128::from(self.sign)).to_string(),
        }
    }
}
