//! A proved Plan as the passes that depend on a cluster see it: the ranks that it lists, each of
//! which stands for its images. A plain Plan is the case in which each has only itself.

use std::hash::Hash;

use hcclang_ir::aicpu::ChannelMap;
use hcclang_ir::{Interrupt, Interrupted, Label, Plan, Rank, Shift, Step};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::events::{Events, LocatedStep};
use crate::symmetric::{self, Representatives};
use crate::tally::Site;
use crate::{CheckError, ProofReport, proof};

#[derive(Clone, Copy)]
pub enum Orbits<'a> {
    Plain(&'a Plan),
    Symmetric(&'a Representatives<'a>),
}

impl<'a> Orbits<'a> {
    /// A Plan in which the listed ranks have their queues.
    pub fn plan(self) -> &'a Plan {
        match self {
            Self::Plain(plan) => plan,
            Self::Symmetric(listed) => &listed.sparse,
        }
    }

    /// Each listed rank, with its steps.
    pub fn listed(self) -> impl Iterator<Item = (Rank, impl Iterator<Item = LocatedStep<'a>>)> {
        let parts = (0..).zip(&self.plan().ranks).filter(|(_, part)| !part.queues.is_empty());
        parts.map(|(rank, part)| {
            let steps = part.queues.iter().enumerate().flat_map(move |(queue, steps)| {
                let located = move |(index, step)| LocatedStep { rank, queue, index, step };
                steps.iter().enumerate().map(located)
            });
            (rank, steps)
        })
    }

    pub fn shifts(self) -> Vec<Shift> {
        match self {
            Self::Plain(_) => vec![Shift::NONE],
            Self::Symmetric(listed) => listed.plan.symmetry.shifts().collect(),
        }
    }

    pub fn apply(self, shift: Shift, rank: Rank) -> Rank {
        match self {
            Self::Plain(_) => rank,
            Self::Symmetric(listed) => listed.plan.symmetry.apply(shift, rank),
        }
    }

    /// The image of a step in which `peer` is a listed rank.
    pub fn seen_from(self, peer: Rank, step: Step) -> Step {
        let Self::Symmetric(Representatives { plan, .. }) = self else { return step };
        plan.shift_step(&step, plan.symmetry.inverse(plan.symmetry.locate(peer).1))
    }

    /// The channels of the listed ranks.
    pub fn channels(self) -> ChannelMap {
        match self {
            Self::Plain(plan) => ChannelMap::of(plan),
            Self::Symmetric(listed) => listed.plan.channels(),
        }
    }

    /// The events of the listed ranks, which have not run yet.
    pub fn events(self, interrupt: &Interrupt) -> Result<Events<'a>, Interrupted> {
        match self {
            Self::Plain(plan) => Events::new(plan, interrupt),
            Self::Symmetric(listed) => listed.events(interrupt),
        }
    }

    /// Names an image of a step, and says what it does.
    pub fn label(self, here: LocatedStep, shift: Shift) -> Label {
        let Self::Symmetric(Representatives { plan, .. }) = self else {
            return here.label(self.plan(), &here.action(self.plan()));
        };
        let (rank, step) = (self.apply(shift, here.rank), plan.shift_step(here.step, shift));
        let excerpt = symmetric::excerpt(plan, [], [&step]);
        let image = LocatedStep { rank, step: &step, ..here };
        image.label(&excerpt, &image.action(&excerpt))
    }

    /// Makes the faults of listed ranks those of all their images.
    pub fn spread(self, error: CheckError) -> CheckError {
        match self {
            Self::Plain(_) => error,
            Self::Symmetric(listed) => symmetric::spread(&listed.plan.symmetry, error),
        }
    }

    /// Proves a changed copy of [`plan`](Self::plan).
    pub fn prove(self, changed: Plan, interrupt: &Interrupt) -> Result<ProofReport, CheckError> {
        match self {
            Self::Plain(_) => proof::prove(&changed, interrupt),
            Self::Symmetric(listed) => symmetric::prove(&listed.changed(changed), interrupt),
        }
    }
}

/// What one rank's steps ask of the cluster. Each subject, such as a pair and a layer, is looked up
/// once for each image, however many steps use it.
pub struct Uses<'a, S, K> {
    subjects: Vec<S>,
    numbers: FxHashMap<S, usize>,
    steps: Vec<(usize, K, LocatedStep<'a>)>,
    seen: FxHashSet<(usize, K, Site<'a>)>,
}

impl<S, K> Default for Uses<'_, S, K> {
    fn default() -> Self {
        let (numbers, seen) = Default::default();
        Self { subjects: Vec::new(), numbers, steps: Vec::new(), seen }
    }
}

impl<'a, S: Copy + Eq + Hash, K: Copy + Eq + Hash> Uses<'a, S, K> {
    pub fn add(&mut self, subject: S, kind: K, here: LocatedStep<'a>) {
        let number = *self.numbers.entry(subject).or_insert_with(|| {
            self.subjects.push(subject);
            self.subjects.len() - 1
        });
        if self.seen.insert((number, kind, Site::of(Some(here.step)))) {
            self.steps.push((number, kind, here));
        }
    }

    pub fn subjects(&self) -> &[S] {
        &self.subjects
    }

    /// The first step of each subject, kind and source line, with the position of its subject.
    pub fn steps(&self) -> &[(usize, K, LocatedStep<'a>)] {
        &self.steps
    }
}
