//! Reports each fault once, however many ranks have it.

use std::collections::BTreeSet;
use std::convert::Infallible;

use hcclang_ir::{Fault, Rank, Step};

use crate::error::{CheckError, fail_on};

/// Identifies a step in the user's source. Steps of different ranks with one site are reported
/// together.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Site<'a> {
    Unknown,
    Line(&'a str, u32),
    /// An imported file has a line for each rank, but numbers its steps alike.
    Named(&'a str),
}

impl<'a> Site<'a> {
    pub fn of(step: Option<&'a Step>) -> Self {
        match step.and_then(|step| step.source.as_deref()) {
            Some(source) => {
                source.step.as_deref().map_or(Self::Line(&source.file, source.line), Self::Named)
            }
            None => Self::Unknown,
        }
    }
}

/// A kind of fault, and the steps that it involves.
pub type FaultKey<'a> = (&'static str, [Site<'a>; 2]);

/// Faults in the order in which they were found.
#[derive(Default)]
pub struct Tally<'a> {
    reported: Vec<(FaultKey<'a>, BTreeSet<Rank>, Fault)>,
    overflowed: bool,
}

impl<'a> Tally<'a> {
    const MOST: usize = 6;

    /// Counts one occurrence. `evidence` runs only for the first occurrence of each key.
    pub fn add(
        &mut self,
        key: FaultKey<'a>,
        ranks: impl IntoIterator<Item = Rank>,
        evidence: impl FnOnce() -> Fault,
    ) {
        let Ok(()) = self.try_add(key, ranks, || Ok::<_, Infallible>(evidence()));
    }

    /// The same, where gathering the evidence can fail.
    pub fn try_add<E>(
        &mut self,
        key: FaultKey<'a>,
        ranks: impl IntoIterator<Item = Rank>,
        evidence: impl FnOnce() -> Result<Fault, E>,
    ) -> Result<(), E> {
        if let Some(known) = self.reported.iter_mut().find(|known| known.0 == key) {
            known.1.extend(ranks);
        } else if self.reported.len() < Self::MOST {
            self.reported.push((key, ranks.into_iter().collect(), evidence()?));
        } else {
            self.overflowed = true;
        }
        Ok(())
    }

    pub fn faults(self) -> Vec<Fault> {
        let listed =
            |(_, ranks, fault)| Fault { ranks: Vec::from_iter::<BTreeSet<_>>(ranks), ..fault };
        let mut faults = Vec::from_iter(self.reported.into_iter().map(listed));
        if let Some(last) = faults.last_mut().filter(|_| self.overflowed) {
            last.notes.push("there are more faults, at other steps".to_owned());
        }
        faults
    }

    /// Fails if there are any.
    pub fn finish(self) -> Result<(), CheckError> {
        fail_on(self.faults())
    }
}
