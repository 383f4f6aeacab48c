//! Lists of ranks, such as `0,8,16-23`.

use hcclang_ir::Rank;

use crate::{TopologyError, limits};

/// Reads ranks and ranges, and keeps their order: `0,8,16-23`. A range includes its end, and
/// `0-24:8` takes every eighth rank of one.
pub fn parse_members(text: &str) -> Result<Vec<Rank>, TopologyError> {
    let bad = |cause: String| TopologyError::Usage(format!("bad members {text:?}: {cause}"));
    let mut members = Vec::new();
    for item in text.split(',').map(str::trim) {
        let (range, stride) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let numbers = [first, last, stride].map(|number| number.trim().parse::<Rank>());
        let [Ok(first), Ok(last), Ok(stride @ 1..)] = numbers else {
            return Err(bad(format!("{item:?} is neither a rank nor a range, as in 0,8,16-23")));
        };
        if first > last {
            return Err(bad(format!("the range {item} is empty; write the lower rank first")));
        }
        if members.len() as u64 + u64::from((last - first) / stride) >= limits::RANKS.into() {
            return Err(bad(format!("they are more than {} ranks", limits::RANKS)));
        }
        members.extend((first..=last).step_by(stride as usize));
    }
    Ok(members)
}

/// A short text that [`parse_members`] reads back.
pub(crate) fn show_members(mut members: &[Rank]) -> String {
    let mut items = Vec::new();
    while let [first, rest @ ..] = members {
        let stride = rest.first().map_or(0, |next| next.saturating_sub(*first));
        let steps = members.windows(2).take_while(|pair| pair[0] + stride == pair[1]).count();
        let (item, taken) = match (stride, steps) {
            (1, 2..) => (format!("{first}-{}", members[steps]), steps + 1),
            (2.., 4..) => (format!("{first}-{}:{stride}", members[steps]), steps + 1),
            _ => (first.to_string(), 1),
        };
        items.push(item);
        members = &members[taken..];
    }
    items.join(",")
}
