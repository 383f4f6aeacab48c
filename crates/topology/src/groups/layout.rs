//! A job's ranks as a grid of named dimensions, such as `tp=8,dp=64`.

use std::fmt;
use std::str::FromStr;

use hcclang_ir::{Rank, counted};

use crate::{TopologyError, limits};

/// How a job arranges its ranks, such as `tp=8,dp=64`. The first dimension varies fastest.
///
/// ```
/// let layout: hcclang_topology::Layout = "tp=2,dp=3".parse()?;
/// assert_eq!(layout.groups("dp")?, [[0, 2, 4], [1, 3, 5]]);
/// # Ok::<(), hcclang_topology::TopologyError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    /// Each one's name, in lower case, and its size.
    dimensions: Vec<(String, u32)>,
}

impl FromStr for Layout {
    type Err = TopologyError;

    fn from_str(text: &str) -> Result<Self, TopologyError> {
        let bad = |cause: String| TopologyError::Usage(format!("bad layout {text:?}: {cause}"));
        let (mut dimensions, mut ranks) = (Vec::<(String, u32)>::new(), 1u64);
        for item in text.split(',').map(str::trim) {
            let is_name = |name: &str| {
                name.starts_with(char::is_alphabetic)
                    && name.chars().all(|c| c.is_alphanumeric() || c == '_')
            };
            let (name, size) = item
                .split_once('=')
                .map(|(name, size)| (name.trim().to_lowercase(), size.trim()))
                .filter(|(name, _)| is_name(name))
                .ok_or_else(|| bad(format!("{item:?} is not NAME=SIZE, as in tp=8,dp=64")))?;
            let size = size.parse::<u64>().ok().filter(|&size| size > 0).ok_or_else(|| {
                bad(format!("the size of {name} is {size:?}; expected a count of 1 or more"))
            })?;
            if dimensions.iter().any(|known| known.0 == name) {
                return Err(bad(format!("{name} is given twice, so its groups would overlap")));
            }
            ranks = ranks.saturating_mul(size);
            if ranks > limits::RANKS.into() {
                return Err(bad(format!("it has more than {} ranks", limits::RANKS)));
            }
            dimensions.push((name, size as u32));
        }
        Ok(Self { dimensions })
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let items = self.dimensions.iter().map(|(name, size)| format!("{name}={size}"));
        f.write_str(&Vec::from_iter(items).join(","))
    }
}

impl Layout {
    /// The product of its sizes.
    pub fn ranks(&self) -> u32 {
        self.dimensions.iter().map(|(_, size)| size).product()
    }

    /// The names of its dimensions, in lower case.
    pub fn names(&self) -> Vec<&str> {
        self.dimensions.iter().map(|(name, _)| name.as_str()).collect()
    }

    /// Fails unless its sizes multiply to `ranks`, which `owner` has.
    pub fn require_ranks(&self, ranks: u32, owner: &str) -> Result<(), TopologyError> {
        if self.ranks() == ranks {
            return Ok(());
        }
        Err(TopologyError::Usage(format!(
            "layout {self} multiplies to {}, but {owner} has {ranks}",
            counted(self.ranks(), "rank")
        )))
    }

    /// The groups of one kind: the ranks that differ only in that dimension, ascending. A kind such
    /// as `cp+dp` spans several dimensions.
    pub fn groups(&self, kind: &str) -> Result<Vec<Vec<Rank>>, TopologyError> {
        let is_spanned = self.spanned(kind)?;
        // The offsets along the other dimensions, and along the spanned ones.
        let (mut offsets, mut stride) = ([vec![0], vec![0]], 1);
        for (&(_, size), is_spanned) in self.dimensions.iter().zip(is_spanned) {
            let offsets = &mut offsets[usize::from(is_spanned)];
            let moved = |step| offsets.iter().map(move |offset| offset + step * stride);
            *offsets = (0..size).flat_map(moved).collect();
            stride *= size;
        }
        let [firsts, within] = offsets;
        Ok(firsts.iter().map(|first| within.iter().map(|it| first + it).collect()).collect())
    }

    /// A kind of group in one spelling: its dimensions in the layout's order, joined by `+`.
    pub(super) fn kind_name(&self, kind: &str) -> Result<String, TopologyError> {
        let names = self.names().into_iter().zip(self.spanned(kind)?);
        Ok(Vec::from_iter(names.filter(|it| it.1).map(|it| it.0)).join("+"))
    }

    /// For each dimension: whether groups of this kind span it.
    fn spanned(&self, kind: &str) -> Result<Vec<bool>, TopologyError> {
        let (names, mut is_spanned) = (self.names(), vec![false; self.dimensions.len()]);
        for name in kind.split('+').map(|name| name.trim().to_lowercase()) {
            let Some(at) = names.iter().position(|known| *known == name) else {
                let both = name.contains(',').then(|| {
                    let joined = name.replace(',', "+");
                    format!("; groups of two kinds overlap, and {joined} is one that spans both")
                });
                return Err(TopologyError::Usage(format!(
                    "layout {self} has no group {name:?}; use one of {}{}",
                    names.join(", "),
                    both.unwrap_or_default()
                )));
            };
            is_spanned[at] = true;
        }
        Ok(is_spanned)
    }
}
