//! Finds the rotation of slices that a Program's chunks follow, and checks it.
//!
//! Only the check is trusted: a poor guess can refuse a Program, but never change its meaning.

use std::ops::Range;

use num_integer::gcd;
use smallvec::{SmallVec, smallvec};

use super::chunks::RankedChunk;
use super::index::Digit;
use crate::{
    Axis, ChunkMap, ChunkRange, Fraction, ProgramError, Shift, SliceRotation, SourceId, Stripe,
    SymmetricProgram, SymmetryError, limits,
};

type Ends = [(RankedChunk, SourceId)];

/// A chunk's steps in units: those by whole blocks, or the others.
fn steps(chunk: &RankedChunk, grain: u64, by_blocks: bool) -> impl Iterator<Item = (Digit, u64)> {
    let units = chunk.steps.iter().map(move |&(digit, Fraction(step, denominator))| {
        (digit, (u128::from(step) * u128::from(grain) / u128::from(denominator)) as u64)
    });
    units.filter(move |(_, step)| step.is_multiple_of(grain) == by_blocks)
}

/// The least grain in which every chunk and every step is whole.
fn grain(program: &SymmetricProgram, ends: &Ends) -> Option<u64> {
    let mut denominators = ends.iter().flat_map(|(chunk, _)| {
        let steps = chunk.steps.iter().map(|&(_, Fraction(step, of))| of / gcd(step, of));
        steps.chain(chunk.whole.into_iter().chain([chunk.base.span]).map(|span| span.denominator))
    });
    denominators.try_fold(program.base.grain(), limits::common_grain)
}

/// Makes one stripe of the ranges that overlap as their slices turn.
pub fn infer(program: &SymmetricProgram, ends: &Ends) -> Result<SliceRotation, SymmetryError> {
    let parts = grain(program, ends).ok_or(ProgramError::TooFine)?;
    let mut swept = Vec::new();
    for (chunk, source) in ends.iter().filter(|end| steps(&end.0, parts, false).next().is_some()) {
        let units = chunk.base.span.units(parts);
        let (mut back, mut forth) = (0, 0);
        for (digit, step) in steps(chunk, parts, false) {
            back += u64::from(digit.offset) * step;
            forth += u64::from(digit.length - 1 - digit.offset) * step;
        }
        let from = units.start % parts;
        let range =
            from.checked_sub(back).map(|start| start..from + (units.end - units.start) + forth);
        let range = range.filter(|range| range.end <= parts);
        swept.push((range.ok_or_else(|| stray(program, chunk, *source))?, chunk, *source));
    }
    swept.sort_by_key(|entry| entry.0.start);

    let axes = program.symmetry.axes();
    let mut stripes = Vec::<(Stripe, &RankedChunk, SourceId)>::new();
    for (Range { start, end }, chunk, source) in swept {
        if stripes.last().is_none_or(|last| last.0.end <= start) {
            let strides: SmallVec<_> = smallvec![0; axes.len()];
            stripes.push((Stripe { start, end, strides, reversed: 0 }, chunk, source));
        }
        let stripe = &mut stripes.last_mut().expect("a stripe").0;
        stripe.end = stripe.end.max(end);
        for (digit, step) in steps(chunk, parts, false) {
            // Where two chunks disagree, the first decides, and the check refuses the second.
            let stride = &mut stripe.strides[digit.axis];
            *stride = if *stride == 0 { step } else { *stride };
        }
    }
    for (stripe, chunk, source) in &mut stripes {
        widen_to_whole_turns(stripe, axes);
        let alone = SliceRotation { parts, stripes: vec![stripe.clone()] };
        alone.validate(&program.symmetry, parts).map_err(|_| stray(program, chunk, *source))?;
    }
    Ok(SliceRotation { parts, stripes: stripes.into_iter().map(|entry| entry.0).collect() })
}

/// A Program may use only a part of each step, so its chunks need not reach the stripe's edges.
fn widen_to_whole_turns(stripe: &mut Stripe, axes: &[Axis]) {
    let turns =
        stripe.strides.iter().zip(axes).map(|(stride, axis)| stride * u64::from(axis.length));
    let finest = stripe.strides.iter().copied().filter(|&stride| stride > 0).min().unwrap_or(1);
    let width = (stripe.end - stripe.start).next_multiple_of(turns.max().unwrap_or(1));
    let slack = width - (stripe.end - stripe.start);
    stripe.start -= slack.min(stripe.start % finest);
    stripe.end = stripe.start + width;
}

/// Refuses the Program unless every shift takes every chunk to where its index puts it.
pub fn verify(program: &SymmetricProgram, ends: &Ends) -> Result<(), SymmetryError> {
    let map = program.chunk_map()?;
    let wrong = ends.iter().find(|(chunk, _)| !follows_shifts(chunk, &map));
    wrong.map_or(Ok(()), |(chunk, source)| Err(stray(program, chunk, *source)))
}

/// Both the index and the shifts move a chunk by a sum over the axes. Along one axis, each moves its
/// block, and its place in the block, by equal steps that wrap round once. Two such motions are the
/// same if they agree after one step, and on both sides of the point where one of them wraps.
fn follows_shifts(chunk: &RankedChunk, map: &ChunkMap) -> bool {
    let (motion, grain) = (&map.motion, map.motion.grain);
    let is_rigid = |span: ChunkRange| {
        let (buffer, units) = map.locate(span);
        motion.is_rigid(buffer, units)
    };
    // By how many units a shift moves a chunk: by whole blocks, or else within its block.
    let moved = |span: ChunkRange, shift: Shift, by_blocks: bool| {
        let (buffer, units) = map.locate(span);
        let image = motion.chunk(shift, buffer, units.start, units.end - units.start);
        let part = |at: u64| if by_blocks { at - at % grain } else { at % grain } as i64;
        part(image) - part(units.start)
    };
    let agrees = |axis: usize, by_blocks: bool| {
        let (stride, length) =
            (motion.symmetry.axes()[axis].stride, motion.symmetry.axes()[axis].length);
        let mut own = steps(chunk, grain, by_blocks).filter(|step| step.0.axis == axis);
        let (offset, step) = own.next().map_or((0, 0), |(digit, step)| (digit.offset, step as i64));
        own.next().is_none()
            && [1, length - offset - 1, (length - offset) % length].into_iter().all(|steps| {
                let shift = Shift(steps * stride);
                let whole = chunk.whole.map_or(0, |whole| moved(whole, shift, by_blocks));
                let written = i64::from((offset + steps) % length) - i64::from(offset);
                moved(chunk.base.span, shift, by_blocks) - whole == written * step
            })
    };
    chunk.whole.into_iter().chain([chunk.base.span]).all(is_rigid)
        && (0..motion.symmetry.axes().len()).all(|axis| agrees(axis, true) && agrees(axis, false))
}

fn stray(program: &SymmetricProgram, chunk: &RankedChunk, source: SourceId) -> SymmetryError {
    let advice = if chunk.whole.is_some() {
        "index scratch as you index the chunk that it is like, or make a scratch chunk for each part"
    } else {
        "a block that is named after a rank must follow the rank, and a slice must follow it in \
         every operation or in none"
    };
    program.at_line(source, format!("{} does not turn with the ranks; {advice}", chunk.base))
}
