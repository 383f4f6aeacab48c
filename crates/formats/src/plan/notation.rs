//! How fractions, places and flags are written and parsed.

use hcclang_ir::{
    BufferId, Flag, FlagKind, Piece, Place, Plan, Rank, RankPlan, Side, Symmetry, limits,
};

use crate::file::{quoted, whole_number};

#[inline]
pub fn push_number(out: &mut String, number: impl itoa::Integer) {
    // Most numbers have a digit or two, for which a call to `memcpy` costs more than it saves.
    for &digit in itoa::Buffer::new().format(number).as_bytes() {
        out.push(char::from(digit & 0x7f));
    }
}

/// Writes units as a fraction of a block: `3/8`, `2`.
pub fn push_fraction(out: &mut String, plan: &Plan, units: u64) {
    let (numerator, denominator) = plan.fraction(units);
    push_number(out, numerator);
    if denominator != 1 {
        out.push('/');
        push_number(out, denominator);
    }
}

pub fn parse_fraction(text: &str, grain: u64) -> Result<u64, String> {
    let (numerator, denominator) = text.split_once('/').unwrap_or((text, "1"));
    let (Some(numerator), Some(denominator @ 1..)) =
        (whole_number(numerator), whole_number(denominator))
    else {
        return Err(format!("expected a fraction such as 3/8, not {}", quoted(text)));
    };
    let scaled = u128::from(numerator) * u128::from(grain);
    if !scaled.is_multiple_of(denominator.into()) {
        return Err(format!(
            "{numerator}/{denominator} of a block is not a whole number of units, as `grain` is {grain}"
        ));
    }
    within_buffer_limit(scaled / u128::from(denominator))
}

pub fn within_buffer_limit(units: u128) -> Result<u64, String> {
    let limit = limits::BUFFER_UNITS;
    let fits = u64::try_from(units).ok().filter(|&units| units <= limit);
    fits.ok_or_else(|| format!("{units} units are too many; a buffer has at most {limit}"))
}

pub fn push_range(out: &mut String, plan: &Plan, piece: Piece) {
    push_fraction(out, plan, piece.from);
    out.push_str("..");
    push_fraction(out, plan, piece.to);
}

pub fn parse_range(text: &str, grain: u64) -> Result<(u64, u64), String> {
    let (from, to) = text
        .split_once("..")
        .ok_or_else(|| format!("expected a piece such as 1/8..1/4, not {}", quoted(text)))?;
    Ok((parse_fraction(from, grain)?, parse_fraction(to, grain)?))
}

/// The units from one block of a place's buffer to the next. A wrong Plan may name a slot that does
/// not exist, which then counts as wide as a user's block.
pub fn stride(ranks: &[RankPlan], symmetry: &Symmetry, grain: u64, place: Place) -> u64 {
    let slot = || {
        let slot = place.buffer.slot_index()?;
        let listed =
            if symmetry.axes().is_empty() { place.rank } else { symmetry.orbit_of(place.rank)? };
        ranks.get(listed as usize)?.slots.get(slot)
    };
    slot().map_or(grain, |slot| slot.shape.width)
}

/// The offset in its block of a place that gives none.
pub fn default_offset(buffer: BufferId, piece: Piece) -> u64 {
    if buffer.side().is_some() { piece.from } else { 0 }
}

pub fn push_block(out: &mut String, rank: Rank, buffer: BufferId, block: u64) {
    push_number(out, rank);
    match buffer.slot_index() {
        Some(slot) => {
            out.push_str(":slot");
            push_number(out, slot);
            out.push('[');
        }
        None if buffer == BufferId::INPUT => out.push_str(":input["),
        None => out.push_str(":output["),
    }
    push_number(out, block);
    out.push(']');
}

pub fn push_place(out: &mut String, plan: &Plan, symmetry: &Symmetry, piece: Piece, place: Place) {
    let stride = stride(&plan.ranks, symmetry, plan.grain, place);
    let block = place.at.checked_div(stride).unwrap_or(0);
    push_block(out, place.rank, place.buffer, block);
    let offset = place.at - block * stride;
    if offset != default_offset(place.buffer, piece) {
        out.push('+');
        push_fraction(out, plan, offset);
    }
}

/// A place as it is written: `rank:buffer[block]+offset`.
pub struct WrittenPlace<'a> {
    pub rank: Rank,
    pub buffer: BufferId,
    pub block: u64,
    pub offset: Option<&'a str>,
}

pub fn parse_place(text: &str) -> Result<WrittenPlace<'_>, String> {
    let parts = || {
        let (rank, rest) = text.trim().split_once(':')?;
        let (buffer, rest) = rest.split_once('[')?;
        let (block, rest) = rest.split_once(']')?;
        Some(WrittenPlace {
            rank: rank.parse().ok()?,
            buffer: parse_buffer(buffer)?,
            block: block.parse().ok()?,
            offset: if rest.is_empty() { None } else { Some(rest.strip_prefix('+')?) },
        })
    };
    parts().ok_or_else(|| {
        format!(
            "expected a place such as 0:input[2], 1:output[0] or 1:slot3[0]+1/8, not {}",
            quoted(text)
        )
    })
}

fn parse_buffer(text: &str) -> Option<BufferId> {
    if let Some(&side) = Side::ALL.iter().find(|side| text.eq_ignore_ascii_case(side.name())) {
        return Some(side.into());
    }
    let (word, index) = text.split_at_checked("slot".len())?;
    let index: u32 = index.parse().ok()?;
    let buffer = BufferId::slot(index);
    let exact = buffer.slot_index() == Some(index as usize);
    (word.eq_ignore_ascii_case("slot") && exact).then_some(buffer)
}

pub fn push_flag(out: &mut String, flag: Flag) {
    match flag.kind {
        FlagKind::Plain => {}
        FlagKind::Ready if flag.index == 0 => return out.push_str("ready"),
        FlagKind::Ready => out.push_str("ready:"),
        FlagKind::Pacing => out.push_str("pacing:"),
    }
    push_number(out, flag.index);
}

pub fn parse_flag(text: &str, peer: Rank) -> Result<Flag, String> {
    let is = |word: &str, name| word.trim().eq_ignore_ascii_case(name);
    let (kind, index) = match text.split_once(':') {
        Some((word, index)) if is(word, "pacing") => (FlagKind::Pacing, index),
        Some((word, index)) if is(word, "ready") => (FlagKind::Ready, index),
        _ if is(text, "ready") => (FlagKind::Ready, "0"),
        _ => (FlagKind::Plain, text),
    };
    match whole_number(index).and_then(|index| index.try_into().ok()) {
        Some(index) => Ok(Flag { peer, kind, index }),
        None => Err(format!("expected a flag such as 3, ready or pacing:3, not {}", quoted(text))),
    }
}
