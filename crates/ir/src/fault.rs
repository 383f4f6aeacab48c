//! What is wrong with an algorithm, as data.

use std::fmt;
use std::sync::Arc;

use crate::{Rank, Source};

/// The kind of a fault, in the order in which a proof looks for them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    /// A range, peer or limit is wrong, or data does not fit where it is put.
    Malformed,
    /// A wait can never end.
    Deadlock,
    /// A flag can be set twice before a wait, or is left set.
    LostSignal,
    /// Two things that conflict are not ordered.
    Race,
    /// A buffer does not end with the right contents.
    WrongResult,
    /// An operator's code died. Like the next two, this comes from a run and never from a proof.
    Crash,
    /// An operator's code did not return.
    Hang,
    /// An operator, or the program around it, reported a failure.
    Failed,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Malformed => "malformed",
            Self::Deadlock => "deadlock",
            Self::LostSignal => "lost-signal",
            Self::Race => "race",
            Self::WrongResult => "wrong-result",
            Self::Crash => "crash",
            Self::Hang => "hang",
            Self::Failed => "failed",
        })
    }
}

/// One step's part in a fault.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Label {
    /// The line to show, if the step has one.
    pub source: Option<Arc<Source>>,
    /// Names the step and says what it does.
    pub text: String,
}

/// A fault with its evidence, which is taken from the first place where it occurs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    /// Its kind.
    pub verdict: Verdict,
    /// One line that says what is wrong.
    pub title: String,
    /// Every rank on which it occurs, ascending.
    pub ranks: Vec<Rank>,
    /// The steps involved, the most telling first.
    pub labels: Vec<Label>,
    /// Further evidence, a line each.
    pub notes: Vec<String>,
    /// What to do about it.
    pub help: Option<String>,
}

impl Fault {
    /// A fault with no evidence yet.
    pub fn new(verdict: Verdict, title: impl Into<String>) -> Self {
        let title = title.into();
        Self {
            verdict,
            title,
            ranks: Vec::new(),
            labels: Vec::new(),
            notes: Vec::new(),
            help: None,
        }
    }

    /// Adds a step.
    #[must_use]
    pub fn label(mut self, label: Label) -> Self {
        self.labels.push(label);
        self
    }

    /// Adds a line of evidence.
    #[must_use]
    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    /// Says what to do.
    #[must_use]
    pub fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}
