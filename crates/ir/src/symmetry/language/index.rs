//! A number that depends on the rank in a way that shifts keep.

use std::fmt;
use std::ops::{Add, Mul, RangeInclusive, Sub};

use smallvec::SmallVec;

use crate::symmetry::SymmetryError;

/// A rank's position on one axis, plus an offset that wraps round.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Digit {
    pub axis: usize,
    pub length: u32,
    /// Its value where the position is 0.
    pub offset: u32,
}

/// A whole number that has a value on every rank: a constant, plus a multiple of a digit of the
/// rank for some axes. It has no comparison, so a program cannot treat one rank differently.
///
/// `+`, `-` and `*` take an `i64`, and panic on overflow.
#[derive(Debug, Clone)]
pub struct RankIndex {
    pub(super) constant: i64,
    /// Each with its weight, which is not 0. An axis has at most one.
    pub(super) digits: SmallVec<[(Digit, i64); 3]>,
}

impl From<i64> for RankIndex {
    fn from(constant: i64) -> Self {
        Self { constant, digits: SmallVec::new() }
    }
}

impl RankIndex {
    /// No weight or constant is larger, so that no sum of terms overflows.
    const LARGEST: i64 = 1 << 44;

    /// Its value, if that is the same on all ranks.
    pub fn as_constant(&self) -> Option<i64> {
        self.digits.is_empty().then_some(self.constant)
    }

    /// Whether it is below 0 on some rank.
    pub fn can_be_negative(&self) -> bool {
        *self.bounds().start() < 0
    }

    /// As an index of `count` entries, where a negative one counts from the end. An index that is out
    /// of range on some rank stays as it is.
    pub(super) fn among(&self, count: i64) -> Result<Self, SymmetryError> {
        let bounds = self.bounds();
        let wraps = (-count..0).contains(bounds.start()) && *bounds.end() < count;
        if wraps { self.modulo(count) } else { Ok(self.clone()) }
    }

    /// Its value where the position on every axis is 0.
    pub(super) fn base(&self) -> i64 {
        let terms = self.digits.iter().map(|(digit, weight)| weight * i64::from(digit.offset));
        self.constant + terms.sum::<i64>()
    }

    /// Its least and its greatest value.
    pub(super) fn bounds(&self) -> RangeInclusive<i64> {
        let ends = self.digits.iter().map(|(digit, weight)| weight * i64::from(digit.length - 1));
        let (below, above) = (ends.clone().map(|end| end.min(0)), ends.map(|end| end.max(0)));
        self.constant + below.sum::<i64>()..=self.constant + above.sum::<i64>()
    }

    /// The quotient by `divisor`, if that is the same on all ranks.
    fn fixed_quotient(&self, divisor: i64) -> Option<i64> {
        let bounds = self.bounds();
        Some(bounds.start().div_euclid(divisor))
            .filter(|&it| it == bounds.end().div_euclid(divisor))
    }

    fn with_digits(&self, keep: impl Fn(Digit, i64) -> bool) -> Self {
        let digits = self.digits.iter().copied().filter(|&(digit, weight)| keep(digit, weight));
        Self { constant: self.constant, digits: digits.collect() }
    }

    fn checked(self) -> Result<Self, SymmetryError> {
        let mut numbers = self.digits.iter().map(|term| term.1).chain([self.constant]);
        if numbers.all(|number| (-Self::LARGEST..=Self::LARGEST).contains(&number)) {
            return Ok(self.with_digits(|_, weight| weight != 0));
        }
        Err(SymmetryError("a number in the arithmetic on a rank is too large".to_owned()))
    }

    fn refuse(&self, operator: &str, operand: impl fmt::Display) -> SymmetryError {
        SymmetryError(format!(
            "({self}) {operator} {operand} is not the same step on every rank; a rank's index may only \
             turn along a whole axis, so give each_rank the size of every level that you step along"
        ))
    }

    /// The sum of two.
    pub fn plus(&self, other: &Self) -> Result<Self, SymmetryError> {
        let mut sum =
            Self { constant: self.constant.saturating_add(other.constant), ..self.clone() };
        for &(digit, weight) in &other.digits {
            match sum.digits.iter_mut().find(|term| term.0.axis == digit.axis) {
                Some(term) if term.0 == digit => term.1 += weight,
                Some(_) => return Err(self.refuse("+", other)),
                None => sum.digits.push((digit, weight)),
            }
        }
        sum.checked()
    }

    /// The product with a number.
    pub fn times(&self, factor: i64) -> Result<Self, SymmetryError> {
        let digits = self.digits.iter().map(|&(digit, it)| (digit, it.saturating_mul(factor)));
        Self { constant: self.constant.saturating_mul(factor), digits: digits.collect() }.checked()
    }

    /// The remainder, which is never negative. It may wrap round one axis.
    pub fn modulo(&self, divisor: i64) -> Result<Self, SymmetryError> {
        let refusal = || self.refuse("%", divisor);
        if !(1..=Self::LARGEST).contains(&divisor) {
            return Err(refusal());
        }
        let mut low = self.with_digits(|_, weight| weight % divisor != 0);
        if let Some(quotient) = low.fixed_quotient(divisor) {
            low.constant -= quotient * divisor;
            return Ok(low);
        }
        let wraps = |&(digit, weight): &(Digit, i64)| weight * i64::from(digit.length) == divisor;
        let (mut top, weight) = low.digits.iter().copied().find(wraps).ok_or_else(refusal)?;
        let mut rest = low.with_digits(|digit, _| digit != top);
        let steps = rest.fixed_quotient(weight).ok_or_else(refusal)?;
        top.offset = (i64::from(top.offset) + steps).rem_euclid(top.length.into()) as u32;
        rest.constant -= steps * weight;
        rest.digits.push((top, weight));
        Ok(rest)
    }

    /// The quotient, rounded down. It may only drop whole axes.
    pub fn quotient(&self, divisor: i64) -> Result<Self, SymmetryError> {
        let low = (divisor > 0).then(|| self.with_digits(|_, weight| weight % divisor != 0));
        let constant = low.and_then(|low| low.fixed_quotient(divisor));
        let constant = constant.ok_or_else(|| self.refuse("//", divisor))?;
        let high = self.digits.iter().filter(|term| term.1 % divisor == 0);
        let digits = high.map(|&(digit, weight)| (digit, weight / divisor)).collect();
        Ok(Self { constant, digits })
    }

    /// The exclusive or. It may flip an axis of two steps, or the highest bit of a longer one.
    pub fn xor(&self, mask: i64) -> Result<Self, SymmetryError> {
        let (mut result, mut taken) = (self.clone(), self.constant);
        result.constant ^= mask;
        for (digit, weight) in &mut result.digits {
            let (length, half) = (i64::from(digit.length), digit.length / 2);
            let bits = *weight * (length - 1);
            let is_field = *weight > 0 && (*weight * length).count_ones() == 1 && taken & bits == 0;
            if !is_field || ![0, *weight * i64::from(half)].contains(&(mask & bits)) {
                return Err(self.refuse("^", mask));
            }
            digit.offset = (digit.offset + u32::from(mask & bits != 0) * half) % digit.length;
            result.constant &= !bits;
            taken |= bits;
        }
        result.checked()
    }
}

impl fmt::Display for RankIndex {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term = |&(Digit { axis, length, offset }, weight): &(Digit, i64)| {
            let digit = match offset {
                0 => format!("axis{axis}"),
                _ => format!("(axis{axis} + {offset}) % {length}"),
            };
            if weight == 1 { digit } else { format!("{digit} * {weight}") }
        };
        let constant = (self.constant != 0 || self.digits.is_empty()).then_some(self.constant);
        let terms = self.digits.iter().map(term).chain(constant.map(|it| it.to_string()));
        f.write_str(&Vec::from_iter(terms).join(" + ").replace("+ -", "- "))
    }
}

impl Add<i64> for &RankIndex {
    type Output = RankIndex;

    fn add(self, number: i64) -> RankIndex {
        self.plus(&number.into()).expect("no overflow")
    }
}

impl Sub<i64> for &RankIndex {
    type Output = RankIndex;

    fn sub(self, number: i64) -> RankIndex {
        self.plus(&number.saturating_neg().into()).expect("no overflow")
    }
}

impl Mul<i64> for &RankIndex {
    type Output = RankIndex;

    fn mul(self, number: i64) -> RankIndex {
        self.times(number).expect("no overflow")
    }
}
